"""The assumptions in the texts' order, each with its evidence, a verdict, its meaning for this fit and a next step.

With many rows every test rejects, so a departure is a problem only if it makes a printed estimate or interval mislead.
"""

from collections.abc import Iterable
from dataclasses import replace

from leastwise.diagnostics.findings import NOTHING, Check, Checks, GroupSpread
from leastwise.diagnostics.statistics.heteroskedasticity import FittedRange
from leastwise.diagnostics.statistics.influence import estimates_without
from leastwise.diagnostics.verdicts import error_distribution
from leastwise.diagnostics.verdicts.dependence import check_independence
from leastwise.diagnostics.verdicts.dispersion import check_dispersion
from leastwise.diagnostics.verdicts.examination import Examination, new_check, untestable
from leastwise.diagnostics.verdicts.exogeneity import check_exogeneity, check_instruments
from leastwise.diagnostics.verdicts.influential_rows import check_influence
from leastwise.diagnostics.verdicts.linearity import check_linearity
from leastwise.diagnostics.verdicts.overlap import check_overlap
from leastwise.diagnostics.verdicts.wording import suggestions_in
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import CHECKS_OF_REGRESSORS, EVERY_CHECK
from leastwise.inference.call_text import Replication
from leastwise.model.model import Model

_CHECKS = {
    "reset": check_linearity,
    "breusch_pagan": error_distribution.check_breusch_pagan,
    "white": error_distribution.check_white,
    "spread_by_group": error_distribution.check_spread_by_group,
    "jarque_bera": error_distribution.check_normality,
    "influence": check_influence,
    "heavy_tails": error_distribution.check_tails,
    "breusch_godfrey": check_independence,
    "variance_inflation": check_overlap,
}
# A cut, an outlier or a wandering series can make the mean look curved, so the headline names those first.
_ROOT_CAUSES = ("exogeneity", "influence", "breusch_godfrey")
_PERFECT_FIT = "The fit is perfect, so there are no residuals to examine."


def _reason_to_skip(exam: Examination, name: str) -> str | None:
    """Return why a check does not apply to this fit, or None if it does."""
    estimator = exam.estimates.estimator
    if name in CHECKS_OF_REGRESSORS:
        return None
    if not exam.estimates.sigma:
        return _PERFECT_FIT
    if name in estimator.checks:
        return None
    if not estimator.link.is_identity:
        return f"{estimator.title} does not assume normal errors with equal variances, so this check does not apply."
    return f"This check is for least squares, and does not hold after {estimator.name}."


def _run_check(exam: Examination, name: str) -> Check:
    if name == "breusch_pagan" and exam.estimates.likelihood_fit and not exam.model.vcov.variance.robust:
        return check_dispersion(exam)  # That is this model's own assumption about the variances.
    if reason := _reason_to_skip(exam, name):
        return new_check(name, "untested", reason)
    try:
        return _CHECKS[name](exam)
    except LeastwiseError as error:  # One check that these data are too few for leaves the others standing.
        return untestable(name, str(error))


def _completed(check: Check) -> Check:
    """Return the check with some advice, and marked as needing action if it is a problem."""
    needs_action = check.needs_action or check.status == "problem"
    suggestions = suggestions_in(check.advice)
    return replace(check, advice=str(check.advice) or NOTHING, needs_action=needs_action, suggestions=suggestions)


def _caveats(model: Model, has_problems: bool) -> list[str]:
    """Return what the headline must add, so that silence is not taken for an all-clear."""
    estimator = model.estimates.estimator
    if estimator.caveats.checks:
        return [estimator.caveats.checks]
    if not estimator.link.is_identity:
        if has_problems:
            return []
        return ["The checks that apply find nothing that harms this fit. They cannot test exogeneity."]
    if estimator.checks != EVERY_CHECK:
        return [f"Most checks do not hold after {estimator.name}, and were not run. Run them on the ols fit."]
    if not model.estimates.sigma:
        return [_PERFECT_FIT]
    if has_problems:
        return []
    return [
        (
            "The checks find nothing that harms this fit. They cannot test whether the errors are unrelated to the "
            "regressors (exogeneity)."
        )
    ]


def _headline(model: Model, checks: Iterable[Check]) -> str:
    """Return the verdicts of the problems or, if there are none, of whatever else needs action."""
    ordered = sorted(checks, key=lambda check: check.name not in _ROOT_CAUSES)
    pressing = [check for check in ordered if check.status == "problem"]
    if not pressing:
        pressing = [check for check in ordered if check.needs_action]
    verdicts = dict.fromkeys(check.verdict for check in pressing)
    return " ".join([*verdicts, *_caveats(model, has_problems=bool(verdicts))])


def _range_label(group: FittedRange) -> str:
    label = f"fit {group.low:.5g}"
    return label if group.high == group.low else f"{label} to {group.high:.5g}"


def _labelled_spreads(model: Model, ranges: list[FittedRange]) -> tuple[GroupSpread, ...]:
    """Name each range of fitted values by its ends or, if the model compares groups, by its group."""
    groups = model.estimates.groups
    if len(groups) == len(ranges):
        labels = [group.label for group in sorted(groups, key=lambda group: group.mean)]
    else:
        labels = [_range_label(group) for group in ranges]
    return tuple(GroupSpread(label, group.rows, group.sd) for label, group in zip(labels, ranges, strict=True))


def _run_all(exam: Examination) -> Checks:
    model = exam.model
    estimates = exam.estimates
    results = [_run_check(exam, name) for name in _CHECKS]
    results.append(check_exogeneity(model, exam.calls))
    if model.instruments:
        results += check_instruments(model.instruments, exam.calls)
    checks = {result.name: _completed(result) for result in results}

    without_named_rows = {}
    if exam.named_rows:
        values = estimates_without(estimates, exam.named_rows).tolist()
        by_term = zip(estimates.terms, values, strict=False)
        without_named_rows = {term: value for term, value in by_term if term not in estimates.separated}
    has_influence = not _reason_to_skip(exam, "influence")
    has_spreads = not _reason_to_skip(exam, "spread_by_group")
    return Checks(
        formula=estimates.design.formula.text,
        n=estimates.n,
        vcov=model.covariance.name,
        verdict=_headline(model, checks.values()),
        checks=checks,
        influential_rows=tuple(exam.influence.rows) if has_influence else (),
        estimates_without=without_named_rows,
        spread_by_group=_labelled_spreads(model, exam.spread.groups) if has_spreads else (),
        variance_inflation=exam.collinearity.factors,
        inflation_by_term=exam.inflation_by_term,
        condition_number=exam.collinearity.condition_number,
        notes=(*model.summary.notes, *exam.notes),
    )


def check(calls: Replication) -> Checks:
    """Run every check on the model of `calls`, which also writes the changed calls that the advice shows."""
    estimation = calls.model.require_estimation("check")
    with estimation.sample.kept() as sample:
        return _run_all(Examination(calls, estimation.on(sample, calls.model.estimates).as_least_squares))
