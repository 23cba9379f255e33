"""Least squares among a problem's columns, with its effects absorbed and its refusals in the user's terms."""

from dataclasses import replace
from functools import partial

from leastwise.absorb.absorber import Absorber, Within
from leastwise.design.fingerprint import FirstCrossProducts
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.errors import listed, quoted
from leastwise.estimators.solver.aliasing import choose_columns
from leastwise.estimators.solver.orthogonalisation import NothingLeft, too_few_rows
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve

_FEW_ROWS_PER_COLUMN = 10  # With so few in the table, the sample's rows are counted before any other work.


def absorber_of(problem: Problem) -> Absorber | None:
    """Return the absorber of a problem's effects under the user's weights, or None if it has no effects.

    For other weights, call its `reweighted`.
    """
    if not problem.groupings:
        return None
    return problem.shared.setdefault("effects", Absorber.of(problem.groupings, problem.sample))


def absorb(problem: Problem) -> Within | None:
    """Return a problem's columns with its effects taken out, or None if it has no effects."""
    absorber = absorber_of(problem)
    return absorber.within(problem.sample) if absorber else None


def solve_columns(
    problem: Problem,
    indices: list[int] | None = None,
    sample: Sample | None = None,
    within: Within | None = None,
    first_pass: FirstCrossProducts | None = None,
    each_digit: bool = True,
) -> Solution:
    """Regress the last of a problem's columns on the others.

    Args:
        problem: What is to be fitted.
        indices: The positions of the columns to use, if not all of them.
        sample: The problem's rows under other weights, or with another outcome.
        within: The same with the effects taken out, which then takes its place.
        first_pass: The columns' cross-products, if they are known.
        each_digit: Whether a coefficient that is next to 0 needs all its digits.
    """
    sample = within.sample if within else sample or problem.sample
    columns = problem.columns
    rounding = problem.rounding
    computed = problem.computed
    if indices is not None:
        sample = sample.pick(indices)
        within = within.pick(indices) if within else None
        columns = tuple(columns[index] for index in indices)
        rounding = rounding[indices]
        computed = computed[indices]
    are_regressors = columns[:-1] == problem.design.regressors
    choose = partial(choose_columns, problem.design) if are_regressors else None

    # Too few rows are refused before any work where that is possible, and in any case before blaming the regressors.
    k = len(columns) - 1
    if sample.table.size is not None and sample.table.size <= _FEW_ROWS_PER_COLUMN * len(columns):
        _require_rows(sample, k)
    try:
        solution = solve(
            sample, problem.design.formula.intercept, rounding, computed, choose, within, first_pass, each_digit
        )
    except NothingLeft:
        if not within:
            raise
        what = "regressor" if are_regressors else "instrument"
        names = listed(quoted(column.name) for column in columns[:-1])
        raise NothingLeft(f"No {what} is left: the absorbed effects span {names}.") from None
    _require_rows(sample, k)

    if within and not solution.ss_residual:
        # What the effects leave of an outcome that they span is rounding error, and so are its coefficients.
        resolution = max(solution.coefficients.resolution, float(within.floor(rounding)[-1]))
        solution = replace(solution, coefficients=replace(solution.coefficients, resolution=resolution))
    return solution


def _require_rows(sample: Sample, k: int) -> None:
    if sample.row_counts.n <= k:
        raise too_few_rows(sample.row_counts.n, k)
