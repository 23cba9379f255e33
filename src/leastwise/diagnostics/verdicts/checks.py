"""The assumptions in the texts' order, each with its evidence, a verdict, its meaning for this fit and a next step.

With many rows every test rejects, so a departure is a problem only if it makes a printed estimate or interval mislead.
"""

from dataclasses import replace

from leastwise.diagnostics.findings import NOTHING, Check, Checks, GroupSpread
from leastwise.diagnostics.statistics.examination import Examination, outcome
from leastwise.diagnostics.statistics.influence import estimates_without
from leastwise.diagnostics.statistics.residuals import Bin
from leastwise.diagnostics.verdicts import dependence, exogeneity, mean_and_errors, rows_and_columns
from leastwise.errors import LeastwiseError
from leastwise.inference.call_text import Replication
from leastwise.model.model import Model

_VERDICTS = {
    "reset": mean_and_errors.reset,
    "breusch_pagan": mean_and_errors.breusch_pagan,
    "white": mean_and_errors.white,
    "spread_by_group": mean_and_errors.spread_by_group,
    "jarque_bera": mean_and_errors.jarque_bera,
    "influence": rows_and_columns.influential_rows,
    "heavy_tails": rows_and_columns.heavy_tails,
    "breusch_godfrey": dependence.independence,
    "variance_inflation": rows_and_columns.inflation,
}


def _run(exam: Examination, name: str) -> Check:
    estimator = exam.estimates.estimator
    if name != "variance_inflation":
        if not exam.estimates.sigma:
            return outcome(name, "untested", "The fit is perfect, so there are no residuals to examine.")
        if not estimator.least_squares and not (estimator.shows_errors and name in ("jarque_bera", "heavy_tails")):
            return outcome(
                name, "untested", f"This check is for least squares, and does not hold after {estimator.name}."
            )
    try:
        return _VERDICTS[name](exam)
    except LeastwiseError as error:  # One check that these data are too few for leaves the others standing.
        return outcome(name, "untested", "Cannot be tested here.", str(error))


def _caveat(model: Model, problems: bool) -> list[str]:
    """What the headline must add, so that silence is not taken for an all-clear."""
    estimator = model.estimates.estimator
    if estimator.caveats.checks:
        return [estimator.caveats.checks]
    if not model.estimates.least_squares:
        return [f"Most checks do not hold after {estimator.name}, and were not run. Run them on the ols fit."]
    if not model.estimates.sigma:
        return ["The fit is perfect, so there are no residuals to examine."]
    return [] if problems else ["The checks find nothing that harms this fit. They cannot test exogeneity."]


def check(calls: Replication) -> Checks:
    """The advice repeats the fit's call, with changes."""
    fitted = calls.model.rows("check")
    with fitted.sample.kept() as sample:
        return _checks(Examination(calls, fitted.on(sample)))


def _checks(examination: Examination) -> Checks:
    model, calls, estimates = examination.model, examination.calls, examination.estimates
    checks = {name: _run(examination, name) for name in _VERDICTS} | exogeneity.checks(model, calls)
    checks = {
        name: replace(
            found, advice=found.advice or NOTHING, needs_action=found.needs_action or found.status == "problem"
        )
        for name, found in checks.items()
    }
    # A cut, a stray row or a wandering series can make the mean look curved, so those are named first.
    causes = ("exogeneity", "influence", "breusch_godfrey")
    ordered = sorted(checks.values(), key=lambda found: found.name not in causes)
    pressing = [found for found in ordered if found.status == "problem"] or [f for f in ordered if f.needs_action]
    problems = list(dict.fromkeys(found.verdict for found in pressing))
    examined = estimates.least_squares and bool(estimates.sigma)
    without = estimates_without(estimates, examination.named).tolist() if examination.named else []
    return Checks(
        formula=estimates.design.formula.text,
        n=estimates.n,
        vcov=model.covariance.name,
        verdict=" ".join([*problems, *_caveat(model, bool(problems))]),
        checks=checks,
        influential_rows=tuple(examination.rows.rows) if examined else (),
        estimates_without=dict(zip(estimates.terms, without, strict=False)),
        spread_by_group=tuple(_groups(model, examination.spread[0])) if examined else (),
        variance_inflation=examination.inflation[0],
        inflation_by_term=examination.inflation_by_term,
        condition_number=examination.inflation[1],
        notes=(*model.summary.notes, *examination.notes),
    )


def _groups(model: Model, bins: list[Bin]) -> list[GroupSpread]:
    names = [f"fit {b.low:.5g}" + f" to {b.high:.5g}" * (b.high != b.low) for b in bins]
    if len(model.estimates.groups) == len(bins):
        names = [group.label for group in sorted(model.estimates.groups, key=lambda group: group.mean)]
    return [GroupSpread(name, group.rows, group.sd) for name, group in zip(names, bins, strict=True)]
