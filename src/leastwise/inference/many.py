"""Several formulas, on all rows or on each group, from one reading of the data."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from leastwise.design.first_pass import standardisers
from leastwise.design.groupings import learn_groupings
from leastwise.design.inputs import Sampling, distinct, open_formulas
from leastwise.design.inputs.subsets import condition_of, split
from leastwise.design.problem import Plan, Problem
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.iv import IV
from leastwise.estimators.ols import OLS
from leastwise.estimators.outcomes import Outcomes, fit_outcomes
from leastwise.estimators.registry import estimate
from leastwise.execution import executor_for
from leastwise.execution.reduction import Executor, Span
from leastwise.formula.expansion import parse_formula
from leastwise.inference.infer import contrasts_asked, infer
from leastwise.model.model import Model, Origin
from leastwise.notes import Note, note
from leastwise.options import reading_of
from leastwise.sources.table import Table
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.leverage.variances import CR2, HC2

_WORTH_SHARING = 60_000  # rows, below which a pass costs little beside the rest of a fit
_MOST_OUTCOMES = 16  # in one pass, whose cross-products grow with their square
_MOST_STACKED = 64  # coefficients of all the outcomes, for the same reason


class Attempt(NamedTuple):
    formula: str
    by: Mapping[str, str]
    outcome: Model | str  # the fit, or why there is none


def _on_the_same_rows(plans: Sequence[Plan], table: Table, executor: Executor) -> list[Plan]:
    numbers = distinct(*(plan.selection.numbers for plan in plans))
    coded = distinct(*(plan.selection.coded for plan in plans))
    effects = {effect.columns: effect._replace(slopes=()) for plan in plans for effect in plan.formula.absorbed}
    whole = replace(plans[0].selection, numbers=numbers, coded=coded)
    common = learn_groupings(list(effects.values()), table, whole, executor)[1].accompanied if effects else None
    return [
        replace(plan, selection=replace(plan.selection, numbers=numbers, coded=coded, common=common)) for plan in plans
    ]


def _incomplete(plans: Sequence[Plan], table: Table, executor: Executor) -> frozenset[str]:
    """The columns of numbers that have gaps, which are all that can make two formulas' rows differ."""
    whole = replace(plans[0].selection, numbers=distinct(*(plan.selection.numbers for plan in plans)), where=None)

    def gaps(span: Span, known: RowCounts | None) -> tuple[RowCounts, frozenset[str]]:
        return RowCounts(rows=1), whole(span)[0].gaps

    return frozenset(Passes(table, executor, gaps, len(whole.numbers)).total(list))


def _rows_and_effects(plan: Plan, gaps: frozenset[str]) -> Hashable:
    effects = tuple(effect.names for effect in plan.formula.absorbed)
    return effects, gaps.intersection(plan.selection.numbers), frozenset(plan.selection.coded)


def _right_side(plan: Plan) -> Hashable:
    """The terms tell what a dot stands for, and the outcome's own center() or scale() is part of the design."""
    formula = plan.formula
    terms = tuple(term.name for term in formula.terms)
    return formula.text.partition("~")[2].strip(), terms, frozenset(standardisers(formula))


def _covariances(outcomes: Outcomes, vcov: Vcov) -> Sequence[Covariance | None]:
    """Leverages and degrees of freedom do not depend on the outcome, so only the meat is found for each.

    None leaves a fit to find its own.
    """
    fits, unshared = outcomes.fits, [None] * len(outcomes.fits)
    first, k = fits[0], fits[0].scores.k
    solutions = [fit.solution for fit in fits]
    alike = all(own.ss_residual and own.coefficients.kept.all() and not own.basis.precise for own in solutions)
    if not alike or vcov.variance not in (HC2, CR2):
        return unshared
    stacked = first.scores.effects is not None and len(fits) * k <= _MOST_STACKED
    found = vcov.estimate(outcomes.scores() if stacked else first.scores, contrasts_asked(first, vcov))
    if found.leverage_one is not None:  # What stands in for it depends on the outcome.
        return unshared
    if stacked:
        meats = [found.matrix[at : at + k, at : at + k] for at in range(0, len(fits) * k, k)]
    else:
        bare = replace(vcov, df="residual")
        meats = [found.matrix, *(bare.estimate(fit.scores, Contrasts.none(k)).matrix for fit in fits[1:])]
    return [replace(found, matrix=meat) for meat in meats]


@dataclass(frozen=True, eq=False)
class _Fitter:
    """Fits formulas to one table."""

    table: Table
    executor: Executor
    vcov: Vcov
    level: float
    origin: Origin
    _problems: dict[Hashable, Problem] = field(default_factory=dict)  # that were fitted, by their rows and effects

    def _build_problem(self, plan: Plan, rows: Hashable) -> Problem:
        return plan.build_problem(
            self.table, self.executor, self._problems.get(rows) if plan.formula.absorbed else None
        )

    def _inferred(self, fitted: Estimation, rows: Hashable, known: Covariance | None = None) -> Model:
        self._problems[rows] = fitted.problem
        return infer(fitted, self.vcov, self.level, self.origin, known)

    def _alone(self, plan: Plan, rows: Hashable) -> Model | str:
        try:
            return self._inferred(
                estimate(IV if plan.formula.instrumented else OLS, self._build_problem(plan, rows), {}), rows
            )
        except LeastwiseError as error:
            return str(error)

    def _together(self, plans: Sequence[Plan], rows: Hashable) -> Sequence[Model | str]:
        """Formulas that differ only in their outcome. After a refusal each is tried alone, to tell whose it is."""
        large = self.table.size is None or self.table.size > _WORTH_SHARING
        if len(plans) > 1 and large and not plans[0].formula.instrumented:
            with suppress(LeastwiseError):
                first = self._build_problem(plans[0], rows)
                others = (plan.build_problem(self.table, self.executor, first, same_design=True) for plan in plans[1:])
                if outcomes := fit_outcomes([first, *others]):
                    pairs = zip(outcomes.fits, _covariances(outcomes, self.vcov), strict=True)
                    return [self._inferred(fit, rows, known) for fit, known in pairs]
        return [self._alone(plan, rows) for plan in plans]

    def __call__(self, plans: Sequence[Plan]) -> list[Model | str]:
        gaps = _incomplete(plans, self.table, self.executor) if len(plans) > 1 else frozenset()
        families: dict[tuple[Hashable, Hashable], list[int]] = {}
        for index, plan in enumerate(plans):
            families.setdefault((_rows_and_effects(plan, gaps), _right_side(plan)), []).append(index)
        found: dict[int, Model | str] = {}
        for (rows, _), family in families.items():
            for start in range(0, len(family), _MOST_OUTCOMES):
                members = family[start : start + _MOST_OUTCOMES]
                found.update(zip(members, self._together([plans[index] for index in members], rows), strict=True))
        return [found[index] for index in range(len(plans))]


def fit_all(
    texts: Sequence[str],
    data: object,
    by: Sequence[str],
    same_sample: bool,
    sampling: Sampling,
    vcov: Vcov,
    level: float,
    origin: Origin,
) -> tuple[list[Attempt], list[Note]]:
    """By formula, and then by group."""
    formulas, threads = list(map(parse_formula, texts)), origin.options.get("threads")
    opened = open_formulas(formulas, data, sampling, reading_of(origin.options), threads, by)
    groups: Sequence[tuple[Mapping[str, str], Table]] = [({}, opened.table)]
    notes = []
    if by:
        groups, lost = split(opened, by)
        executor = executor_for(groups[0][1], threads) if groups else opened.executor
        opened = replace(opened, derived=(), executor=executor)
        if lost:
            template = "{rows} with a missing {columns} are in no group."
            columns = listed(map(quoted, by), last="or")
            notes.append(note("no group", template, rows=counted(lost, "row"), columns=columns))
    if same_sample and len(texts) > 1:  # No call on the whole data would give such a fit again.
        origin = origin._replace(path=None)
    plans = [Plan.of(formula, opened, sampling, by) for formula in formulas]
    found: list[Sequence[Model | str]] = []
    for levels, table in groups:
        own = origin._replace(where=condition_of(levels, table, sampling.where)) if by else origin
        try:
            chosen = _on_the_same_rows(plans, table, opened.executor) if same_sample else plans
            found.append(_Fitter(table, opened.executor, vcov, level, own)(chosen))
        except LeastwiseError as error:
            found.append([str(error)] * len(plans))
    attempts = [
        Attempt(text, levels, fits[index])
        for index, text in enumerate(texts)
        for (levels, _), fits in zip(groups, found, strict=True)
    ]
    return attempts, notes
