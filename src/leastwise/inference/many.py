"""Several formulas, on all rows or on each group, from one reading of the data."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leastwise.design.first_pass import standardisers
from leastwise.design.groupings import learn_groupings
from leastwise.design.inputs import Sampling, distinct, open_formulas
from leastwise.design.inputs.subsets import condition_of, split
from leastwise.design.problem import Plan, Problem
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import Estimation, Estimator
from leastwise.estimators.iv import IV
from leastwise.estimators.ols import OLS
from leastwise.estimators.outcomes import Outcomes, fit_outcomes
from leastwise.estimators.registry import estimate
from leastwise.execution import executor_for
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.expansion import parse_formula
from leastwise.inference.infer import contrasts_asked, infer
from leastwise.model.model import DataOrigin, Model
from leastwise.notes import Note, note
from leastwise.options import reading_of
from leastwise.sources.table import Table
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.leverage.variances import CR2, HC2

_WORTH_SHARING = 60_000  # rows, below which a pass costs little beside the rest of a fit
_MOST_OUTCOMES = 16  # in one pass, whose cross-products grow with their square
_MOST_STACKED = 64  # coefficients of all the outcomes, for the same reason


class Attempt(NamedTuple):
    """One formula, tried on one group."""

    formula: str
    by: Mapping[str, str]  # the group's level in each column
    outcome: Model | str  # the fit, or why there is none


def fit_all(
    texts: Sequence[str],
    data: object,
    by: Sequence[str],
    same_sample: bool,
    sampling: Sampling,
    vcov: Vcov,
    level: float,
    origin: DataOrigin,
    estimator: Estimator,
    parameters: Mapping[str, Any],
) -> tuple[list[Attempt], list[Note]]:
    """Return the attempts, by formula and then by group, and the notes that concern them all.

    `parameters` are the values of the estimator's own options. Under `ols`, a formula with instruments gets `iv`.
    """
    formulas = [parse_formula(text) for text in texts]
    threads = origin.options.get("threads")
    opened = open_formulas(formulas, data, sampling, reading_of(origin.options), threads, by)
    groups: Sequence[tuple[Mapping[str, str], Table]] = [({}, opened.table)]
    notes = []
    if by:
        groups, ungrouped = split(opened, by)
        opened = replace(opened, derived=())
        if groups:
            _, first_table = groups[0]
            opened = replace(opened, executor=executor_for(first_table, threads))
        if ungrouped:
            notes.append(_ungrouped_note(ungrouped, by))
    if same_sample and len(texts) > 1:  # No call on the whole data would give such a fit again.
        origin = origin._replace(path=None, name=None)
    plans = [Plan.of(formula, opened, sampling, by) for formula in formulas]

    def fit_group(levels: Mapping[str, str], table: Table) -> Sequence[Model | str]:
        group_origin = origin
        if by:
            group_origin = origin._replace(where=condition_of(levels, table, sampling.where))
        fitter = _TableFitter(table, opened.executor, vcov, level, group_origin, estimator, parameters)
        try:
            return fitter.fit(_on_the_same_rows(plans, table, opened.executor) if same_sample else plans)
        except LeastwiseError as error:
            return [str(error)] * len(plans)

    fits_by_group = [(levels, fit_group(levels, table)) for levels, table in groups]
    attempts = [
        Attempt(text, levels, fits[index]) for index, text in enumerate(texts) for levels, fits in fits_by_group
    ]
    return attempts, notes


def _ungrouped_note(rows: int, by: Sequence[str]) -> Note:
    template = "{rows} with a missing {columns} are in no group."
    columns = listed(map(quoted, by), last="or")
    return note("no group", template, rows=counted(rows, "row"), columns=columns)


def _on_the_same_rows(plans: Sequence[Plan], table: Table, executor: Executor) -> list[Plan]:
    """Return the plans, each kept to the rows that all of them can use."""
    numbers = distinct(*(plan.selection.numbers for plan in plans))
    coded = distinct(*(plan.selection.coded for plan in plans))
    effects = {effect.columns: effect._replace(slopes=()) for plan in plans for effect in plan.formula.absorbed}
    common = None
    if effects:
        complete_rows = replace(plans[0].selection, numbers=numbers, coded=coded)
        common = learn_groupings(list(effects.values()), table, complete_rows, executor)[1].accompanied
    return [
        replace(plan, selection=replace(plan.selection, numbers=numbers, coded=coded, common=common)) for plan in plans
    ]


@dataclass(frozen=True, eq=False)
class _TableFitter:
    """Fits formulas to one table, and shares what work it can among them.

    Plans with the same *rows key* have the same rows and absorbed effects. A *family* of plans has the same right side
    too, and differs only in the outcome.
    """

    table: Table
    executor: Executor
    vcov: Vcov
    level: float
    origin: DataOrigin
    estimator: Estimator
    parameters: Mapping[str, Any]
    _problems: dict[Hashable, Problem] = field(default_factory=dict)  # that were fitted, by their rows key

    def fit(self, plans: Sequence[Plan]) -> list[Model | str]:
        """Return each plan's model, or why there is none."""
        incomplete = self._incomplete_columns(plans) if len(plans) > 1 else frozenset()
        families: dict[tuple[Hashable, Hashable], list[int]] = {}
        for index, plan in enumerate(plans):
            key = (_rows_key(plan, incomplete), _right_side_key(plan))
            families.setdefault(key, []).append(index)
        results: dict[int, Model | str] = {}
        for (rows_key, _), family in families.items():
            for start in range(0, len(family), _MOST_OUTCOMES):
                members = family[start : start + _MOST_OUTCOMES]
                fits = self._fit_family([plans[index] for index in members], rows_key)
                results.update(zip(members, fits, strict=True))
        return [results[index] for index in range(len(plans))]

    def _incomplete_columns(self, plans: Sequence[Plan]) -> frozenset[str]:
        """Return the columns of numbers that have gaps, which are all that can make two formulas' rows differ."""
        numbers = distinct(*(plan.selection.numbers for plan in plans))
        selection = replace(plans[0].selection, numbers=numbers, where=None)

        def gaps(span: Span, known: RowCounts | None) -> tuple[RowCounts, frozenset[str]]:
            row_counts, _ = selection(span)
            return RowCounts(rows=1), row_counts.gaps

        return frozenset(Passes(self.table, self.executor, gaps, len(numbers)).total(list))

    def _fit_family(self, plans: Sequence[Plan], rows_key: Hashable) -> Sequence[Model | str]:
        """Fit a family in shared passes, if that pays. After a refusal each is tried alone, to tell whose it is."""
        is_large = self.table.size is None or self.table.size > _WORTH_SHARING
        if len(plans) > 1 and is_large and self._estimator_for(plans[0]) is OLS:
            with suppress(LeastwiseError):
                first = self._build_problem(plans[0], rows_key)
                others = [plan.build_problem(self.table, self.executor, first, same_design=True) for plan in plans[1:]]
                if outcomes := fit_outcomes([first, *others]):
                    covariances = _shared_covariances(outcomes, self.vcov)
                    pairs = zip(outcomes.fits, covariances, strict=True)
                    return [self._infer(fitted, rows_key, covariance) for fitted, covariance in pairs]
        return [self._fit_alone(plan, rows_key) for plan in plans]

    def _estimator_for(self, plan: Plan) -> Estimator:
        return IV if self.estimator is OLS and plan.formula.instrumented else self.estimator

    def _fit_alone(self, plan: Plan, rows_key: Hashable) -> Model | str:
        """Return one formula's model, or the message with which it was refused."""
        try:
            problem = self._build_problem(plan, rows_key)
            estimation = estimate(self._estimator_for(plan), problem, self.parameters)
            self._problems[rows_key] = problem
            return infer(estimation, self.vcov, self.level, self.origin)
        except LeastwiseError as error:
            return str(error)

    def _build_problem(self, plan: Plan, rows_key: Hashable) -> Problem:
        earlier = self._problems.get(rows_key) if plan.formula.absorbed else None
        return plan.build_problem(self.table, self.executor, earlier)

    def _infer(self, estimation: Estimation, rows_key: Hashable, known: Covariance | None) -> Model:
        self._problems[rows_key] = estimation.problem
        return infer(estimation, self.vcov, self.level, self.origin, known)


def _rows_key(plan: Plan, incomplete: frozenset[str]) -> Hashable:
    effects = tuple(effect.names for effect in plan.formula.absorbed)
    return effects, incomplete.intersection(plan.selection.numbers), frozenset(plan.selection.coded)


def _right_side_key(plan: Plan) -> Hashable:
    """Return what plans with the same regressors have in common.

    The terms tell what a dot stands for, and the outcome's own center() or scale() is part of the design.
    """
    formula = plan.formula
    _, _, right_side = formula.text.partition("~")
    terms = tuple(term.name for term in formula.terms)
    return right_side.strip(), terms, frozenset(standardisers(formula))


def _shared_covariances(outcomes: Outcomes, vcov: Vcov) -> Sequence[Covariance | None]:
    """Return the covariance of each outcome's fit, or None to leave a fit to find its own.

    Leverages and degrees of freedom do not depend on the outcome, so only the meat is found for each.
    """
    fits = outcomes.fits
    unshared = [None] * len(fits)
    if vcov.variance not in (HC2, CR2) or not all(map(_is_ordinary, fits)):
        return unshared
    first = fits[0]
    k = first.scores.k
    is_stacked = first.scores.effects is not None and len(fits) * k <= _MOST_STACKED
    scores = outcomes.scores() if is_stacked else first.scores
    shared = vcov.estimate(scores, contrasts_asked(first, vcov))
    if shared.leverage_one is not None:  # What stands in for it depends on the outcome.
        return unshared
    if is_stacked:
        parts = [slice(start, start + k) for start in range(0, len(fits) * k, k)]
        meats = [shared.matrix[part, part] for part in parts]
    else:
        without_df = replace(vcov, df="residual")
        meats = [shared.matrix]
        meats += [without_df.estimate(fit.scores, Contrasts.none(k)).matrix for fit in fits[1:]]
    return [replace(shared, matrix=meat) for meat in meats]


def _is_ordinary(estimation: Estimation) -> bool:
    """Say whether a fit has residuals, dropped no regressor, and needed no extra precision."""
    solution = estimation.solution
    return bool(solution.ss_residual and solution.coefficients.kept.all() and not solution.basis.precise)
