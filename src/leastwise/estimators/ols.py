"""Ordinary and weighted least squares."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.design.design import Design
from leastwise.design.fingerprint import Squares
from leastwise.design.outcome_cuts import cut_notes
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.estimates import Absorbed, Estimates, Estimation, Estimator, Group, is_binary
from leastwise.estimators.lagged_outcome import lagged_outcome_notes
from leastwise.estimators.solver.aliasing import choose_columns
from leastwise.estimators.solver.basis import Coefficients
from leastwise.estimators.solver.solve import NothingLeft, Solution, solve, too_few
from leastwise.notes import Note, note


def absorber_of(problem: Problem) -> Absorber | None:
    if not problem.groupings:
        return None
    effects: Absorber = problem.shared.setdefault("effects", Absorber.of(problem.groupings, problem.sample))
    return effects


def absorb(problem: Problem) -> Within | None:
    effects = absorber_of(problem)
    return effects.within(problem.sample) if effects else None


def solve_columns(
    problem: Problem,
    indices: list[int] | None = None,
    sample: Sample | None = None,
    within: Within | None = None,
    known: Squares | None = None,
) -> Solution:
    """Least squares among the problem's columns, the last of them as the outcome."""
    sample = within.sample if within else sample or problem.sample
    rounding, computed = problem.rounding, problem.computed
    columns = problem.columns if indices is None else tuple(problem.columns[index] for index in indices)
    choose = partial(choose_columns, problem.design) if columns[:-1] == problem.design.regressors else None
    if indices is not None:
        sample, rounding, computed = sample.pick(indices), rounding[indices], computed[indices]
        within = within and within.pick(indices)
    # Refuse before any work where that is possible, and in any case before blaming the regressors.
    if sample.table.size is not None and sample.table.size <= 10 * len(rounding):
        _require_rows(sample, len(rounding) - 1)
    try:
        solution = solve(sample, problem.design.formula.intercept, rounding, computed, choose, within, known)
    except NothingLeft as error:
        what = "regressor" if choose else "instrument"
        spanned = f"No {what} is left: the absorbed effects span {listed(quoted(c.name) for c in columns[:-1])}."
        raise LeastwiseError(spanned if within else str(error)) from None
    _require_rows(sample, len(rounding) - 1)
    if within and not solution.ss_residual:  # What the effects leave of an outcome that they span is rounding error.
        resolution = max(solution.coefficients.resolution, float(within.floor(rounding)[-1]))
        solution = replace(solution, coefficients=replace(solution.coefficients, resolution=resolution))
    return solution


def _require_rows(sample: Sample, k: int) -> None:
    if sample.row_counts.n <= k:
        raise too_few(sample.row_counts.n, k)


def constant_direction(problem: Problem, solution: Solution) -> Floats | None:
    """The constant's coordinates in the basis, with length 1, if the regressors span it."""
    if problem.design.formula.intercept:
        return np.eye(1, solution.k).ravel()
    if solution.effects:
        return None
    basis = solution.basis
    on_basis = solution.sample.derive(
        lambda block: block.with_columns([*basis.unweighted(block)[:-1], ones(block.rows.size)], weighted=True)
    )

    def sums(block: Block) -> Floats:
        totals: Floats = np.array(block.columns) @ block.total_weights_or_ones
        return totals

    *direction, mass = on_basis.total(sums)
    length = np.linalg.norm(direction)
    if not problem.design.spans_constant_by_dummies:
        # Only a nearly constant combination needs the solver's verdict.
        if length**2 < (1 - 1e-8) * mass:
            return None
        constant = solution.sample.derive(lambda b: b.with_columns([*b.columns[:-1], ones(b.rows.size)], weighted=True))
        if solve(constant, intercept=False).ss_residual:
            return None
    return np.array([part / length for part in direction])


def complement(direction: Floats | None, k: int) -> Floats:
    """Orthonormal contrasts for all but one direction."""
    if direction is None or direction[0] == 1:
        return np.eye(k)[:, 0 if direction is None else 1 :]
    return np.linalg.qr(direction[:, None], mode="complete")[0][:, 1:]


def _rank_notes(design: Design, coefficients: Coefficients) -> Iterator[Note]:
    if coefficients.kept.all():
        return
    aliased = [quoted(column.name) for column in compress(design.regressors, ~coefficients.kept)]
    one, intercept = len(aliased) == 1, design.formula.intercept
    if coefficients.kept.sum() == intercept:
        raise LeastwiseError(
            f"No regressor is left: {listed(aliased)} {'does' if one else 'do'} not vary in the sample."
        )
    why, flat = "collinear with other terms", coefficients.null[intercept:].any(axis=1).sum() == len(aliased)
    if design.formula.absorbed:
        why = "collinear with the absorbed effects" + ("" if flat else " and other terms")
    elif intercept and flat:
        why = "constant in the sample, so collinear with the intercept"
    yield note("aliased", "{terms} " + f"{'is' if one else 'are'} {why}, and dropped.", terms=listed(aliased))
    if coefficients.undetermined.any():
        kept = compress(design.regressors, coefficients.kept)
        yield note(
            "undetermined",
            "The terms overlap in part, so there is no estimate for {terms}: it would depend on which column went.",
            terms=listed(quoted(column.name) for column in compress(kept, coefficients.undetermined)),
        )


def mean_outcome(problem: Problem, solution: Solution) -> float:
    if problem.design.formula.intercept:
        return float(solution.basis.shift[-1] + solution.root[0, -1] / solution.root[0, 0])
    total, mass = solution.sample.total(
        lambda block: (block.total_weights_or_ones @ block.columns[-1], block.total_weights_or_ones.sum())
    )
    return float(total / mass)


def _log_likelihood(problem: Problem, solution: Solution) -> float:
    """Under normal errors, as R's logLik.lm has it. Sampling weights give no likelihood."""
    if problem.sampling.sampling_weights or not solution.ss_residual:
        return np.nan
    row_counts = solution.sample.row_counts
    return (
        float(row_counts.log_weights - row_counts.n * (np.log(2 * np.pi * solution.ss_residual / row_counts.n) + 1)) / 2
    )


def describe_fit(estimator: Estimator, problem: Problem, solution: Solution, within: Within | None = None) -> Estimates:
    design = problem.design
    notes = [
        *problem.notes,
        *_rank_notes(design, solution.coefficients),
        *lagged_outcome_notes(problem, solution.coefficients.kept),
    ]
    if solution.sample.row_counts.dropped["where"]:
        notes += cut_notes(design.formula, problem.selection.where)
    if not solution.ss_residual:
        perfect = "The fit is perfect: every residual is 0, so the standard errors are 0 and there are no p-values."
        notes.append(note("perfect fit", perfect))
    constant = constant_direction(problem, solution)
    overall = complement(constant, solution.k)
    values = overall.T @ solution.theta
    explained = float(values @ values)
    if not solution.ss_residual and explained**0.5 <= max(
        1e-14 * float(np.linalg.norm(solution.theta)), solution.coefficients.resolution
    ):
        explained = 0.0
    row_counts, absorbed = solution.sample.row_counts, None
    if within:
        levels = {name: grouping.count for grouping in problem.groupings for name in grouping.effect.names}
        moments = zip(problem.columns, within.means, within.lengths, strict=True)
        binary = tuple(
            c.name for c, mean, length in moments if length < 1e99 and is_binary(mean, length**2 / within.mass)
        )
        absorbed = Absorbed(levels, explained + solution.ss_residual, binary)
        explained = max(float(within.lengths[-1]) ** 2 - solution.ss_residual, 0.0)
        if within.effects.equations and not within.effects.equations.rank.is_exact:
            template = "Some effects may be redundant, so the residual degrees of freedom are a lower bound."
            notes.append(note("bounded rank", template))
    return Estimates(
        estimator=estimator,
        link=estimator.link,
        design=design,
        sampling=problem.sampling,
        coefficients=solution.coefficients,
        n=row_counts.n,
        df_residual=solution.df_residual,
        dropped=dict(row_counts.dropped),
        ss_total=explained + solution.ss_residual,
        ss_explained=explained,
        ss_residual=solution.ss_residual,
        sigma=solution.sigma,
        centred=constant is not None or bool(within),
        absorbed=absorbed,
        classical=solution.sigma**2 * np.eye(solution.k),
        overall=overall,
        overall_values=values,
        notes=tuple(notes),
        groups=_groups(problem, solution) if estimator is OLS else (),
        lone_bases=tuple(_lone_bases(problem)),
        mean_outcome=float(within.means[-1]) if within else mean_outcome(problem, solution),
        log_likelihood=_log_likelihood(problem, solution) if estimator is OLS else np.nan,
        descriptions=problem.sample.table.descriptions,
    )


def _lone_bases(problem: Problem) -> Iterator[Note]:
    design = problem.design
    for variable in filter(design.is_factor, design.formula.variables):
        sizes, levels, base = problem.level_sizes[variable.name], design.levels[variable.name], design.base(variable)
        if sizes[base] == 1 < sizes.max():
            better = f"C({variable.name}, ref={quoted(levels[int(sizes.argmax())])})"
            template = "The base level {level} has one row, and each dummy is set against it. Try {better}."
            yield note("lone base", template, level=quoted(levels[base]), better=better)


def _groups(problem: Problem, solution: Solution) -> tuple[Group, ...]:
    """The two groups of a lone 0/1 regressor."""
    if len(problem.design.regressors) != 2 or not problem.design.formula.intercept:
        return ()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = solution.basis.shift[1] + solution.root[0, 1] / solution.root[0, 0]
        if not abs((solution.root[1, 1] / solution.root[0, 0]) ** 2 - mean * (1 - mean)) < 1e-9:
            return ()
    column = problem.design.regressors[1]
    if len(column.dummies) == 1 and not column.numbers:
        name, position = column.dummies[0]
        labels = [f"{name} = {problem.design.levels[name][index]}" for index in (1 - position, position)]
        sizes = problem.level_sizes[name][[1 - position, position]]
    else:
        labels = [f"{column.name} = 0", f"{column.name} = 1"]
        sizes = solution.sample.total(lambda b: np.array([b.frequencies @ (b.columns[1] == value) for value in (0, 1)]))
    if sizes.sum() != solution.sample.row_counts.n:
        return ()
    means = solution.coefficients.combination(np.array([[1.0, 1.0], [0.0, 1.0]]))[0]
    return tuple(Group(label, int(size), float(mean)) for label, size, mean in zip(labels, sizes, means, strict=True))


def estimation(problem: Problem, solution: Solution, within: Within | None) -> Estimation:
    return Estimation(describe_fit(OLS, problem, solution, within), problem, solution.scores, solution)


def _ols(problem: Problem) -> Estimation:
    within = absorb(problem)
    return estimation(problem, solve_columns(problem, within=within), within)


OLS = Estimator(
    name="ols",
    title="OLS",
    abbreviation="OLS",
    purpose="Fit a regression by least squares.",
    fit=_ols,
    least_squares=True,
    absorbs=True,
)
