"""The binned scatter: the outcome's mean in bins of one regressor, net of the other terms and the effects.

The means come from one regression on the bins' dummies and the other terms, which are then held at their means.
Taking those terms out of x and y first would distort any curve (Cattaneo, Crump, Farrell and Feng 2024).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve
from leastwise.estimators.steps.least_squares import absorber_of
from leastwise.execution.quantiles import Brackets, Ranked
from leastwise.formula.tree import COMPARISON, Node
from leastwise.inference.combinations import every_coefficient
from leastwise.inference.margins.averages import Quantity, average
from leastwise.inference.margins.axes import Axis, axes_of, extent_of, path_along
from leastwise.inference.margins.groups import RowGroups
from leastwise.inference.margins.regressors import NO_INPUTS, Inputs, Regressors, regressor_variables
from leastwise.inference.margins.settings import InputColumns
from leastwise.inference.margins.user_values import pick
from leastwise.inference.scatter import Points
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.standard_errors import normalised, standard_errors
from leastwise.model.model import Model
from leastwise.variance.covariance import Contrasts

MOST_BINS = 200
_USUAL_BINS = 20
_FEWEST_ROWS = 5  # in a bin, unless the user asks for more bins
_FEW_VALUES = 30  # up to which each value of x has a bin of its own
_LINE_POINTS = 40


class BinnedGroup(NamedTuple):
    """One group's means in its bins, and the fit along its own range of x."""

    means: Points
    margins: Floats | None  # the half-widths of their intervals
    line: Points | None


class BinnedMeans(NamedTuple):
    """All that a binned scatter shows."""

    axis: Axis
    groups: Mapping[str, BinnedGroup]  # by label, which is empty where there is only one
    has_controls: bool  # whether any term or effect is held fixed


class _Grouping(NamedTuple):
    """The groups that are binned apart."""

    columns: InputColumns
    labels: Sequence[str]
    group_of: Callable[[Inputs], Integers | None]  # gives each row's group, or None if there is one for all
    settings: Sequence[Inputs]  # for each group, what makes a row one of its own, if the fit goes by that
    inputs: set[str]  # the columns that those set


def _truth_of(regressors: Regressors, condition: Node, rows: Inputs) -> Integers:
    """Return 1 in the rows that meet a condition, and else 0."""
    return np.asarray(regressors.evaluator(rows)(condition), dtype=np.int64)


def _grouping(model: Model, by: str | None, data: object, most: int) -> _Grouping:
    """Return the groups of a column, or of a condition among the regressors such as I(x >= 0)."""
    columns = InputColumns.of(model, [], data)
    if by is None:
        return _Grouping(columns, [""], lambda rows: None, [NO_INPUTS], set())
    regressors = columns.regressors
    for variable in regressor_variables(regressors.design):
        node = variable.value.node
        is_condition = node.is_call("I") and node.operands[0].precedence <= COMPARISON
        if is_condition and variable.name.replace(" ", "") == by.replace(" ", ""):
            labels = [f"{variable.name} = {value}" for value in (0, 1)]
            return _Grouping(columns, labels, partial(_truth_of, regressors, node), [NO_INPUTS] * 2, set())

    columns = InputColumns.of(model, [by], data)
    (name,) = columns.by
    groups = columns.groups()
    if groups.count > most:
        raise LeastwiseError(
            f"A plot tells up to {most} groups apart, and {quoted(name)} has {groups.count:,}.", option="by"
        )
    values = groups.labels[name]
    settings = [columns.setting(name, value).inputs if name in columns.names else NO_INPUTS for value in values]
    return _Grouping(columns, [f"{name} = {value}" for value in values], groups.index, settings, {name})


@dataclass(frozen=True, eq=False)
class _Places:
    """The function from a block to its rows' positions on the axis, and their groups. It holds no data."""

    regressors: Regressors
    axis: Axis
    group_of: Callable[[Inputs], Integers | None]

    def __call__(self, block: Block) -> tuple[Floats, Integers]:
        rows = Inputs.of(block)
        groups = self.group_of(rows)
        x = np.broadcast_to(self.axis.position(self.regressors, rows), block.rows.size)
        return x, np.zeros(len(x), dtype=np.int64) if groups is None else groups

    def is_in(self, group: int) -> Callable[[Block], Flags]:
        """Return the test that a row is in one group."""
        return lambda block: self(block)[1] == group


def _inner_edges(sample: Sample, places: _Places, group: int, bins: int | None) -> Floats | None:
    """Return the values of x at which one group's bins end, but for the last, or None if it has no rows.

    The bins hold equal numbers of rows, as far as ties allow.
    """

    def ranked(block: Block) -> list[Ranked]:
        x, groups = places(block)
        is_own = groups == group
        return [Ranked.of(x[is_own], None if block.counts is None else block.counts[is_own])] if is_own.any() else []

    def survey(block: Block) -> tuple[list[Floats], list[Floats]]:
        runs = ranked(block)
        distinct = [run.values[np.flatnonzero(np.diff(run.values, prepend=-np.inf))[: MOST_BINS + 1]] for run in runs]
        return [run.grid() for run in runs], distinct

    grids, distinct = sample.total(survey)
    if not grids:
        return None
    values = np.unique(np.concatenate(distinct))
    if len(values) <= (bins or _FEW_VALUES):
        return values[:-1]
    rows = round(sum(counts.sum() for _, counts in grids))
    count = bins or max(min(_USUAL_BINS, rows // _FEWEST_ROWS), 2)
    brackets = Brackets.of(grids, np.arange(1, count) / count)
    return np.unique(brackets.quantiles(sample.total(lambda block: list(map(brackets.near, ranked(block))))))


@dataclass(frozen=True, eq=False)
class _Bins:
    """The function from a block to its rows' bins, which are numbered through all the groups. It holds no data."""

    places: _Places
    edges: Mapping[int, Floats]  # by group

    @property
    def starts(self) -> list[int]:
        """Each group's first bin, and then the number of all. A further bin has the rows that are in no group."""
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges.values())]).tolist()

    def __call__(self, block: Block) -> tuple[Floats, Integers]:
        x, groups = self.places(block)
        bins = np.full(len(x), self.starts[-1])
        for start, (group, edges) in zip(self.starts, self.edges.items(), strict=False):
            is_own = groups == group
            bins[is_own] = start + edges.searchsorted(x[is_own])
        return x, bins


def _regress_on_bins(estimation: Estimation, bins: _Bins, dummies: Integers, controls: Sequence[int]) -> Solution:
    """Return least squares on these bins' dummies, on the regressors at these positions, and on any effects."""

    def with_dummies(block: Block) -> Block:
        _, own_bins = bins(block)
        columns = [*(own_bins == dummies[:, None]).astype(np.float64), *(block.columns[at] for at in controls)]
        return block.with_columns([*columns, block.columns[-1]], weighted=True)

    problem = estimation.problem
    sample = problem.sample.derive(with_dummies, problem.sample.width + len(dummies))
    absorber = absorber_of(problem)
    within = absorber.within(sample) if absorber else None
    solution = solve(within.sample if within else sample, intercept=False, within=within, each_digit=False)
    if not solution.coefficients.kept[: len(dummies)].all():
        raise LeastwiseError("The absorbed effects leave some bins or groups nothing to be told apart by.")
    return solution


def _margins(model: Model, solution: Solution, weights: Floats, level: float) -> Floats:
    """Return the half-widths of the intervals for some combinations of coefficients, under the fit's variance."""
    _, contrasts = solution.coefficients.combination(weights)
    directions, lengths = normalised(contrasts)
    covariance = model.vcov.estimate(solution.scores, Contrasts(directions, directions[:, :0]))
    df = covariance.singles.df if covariance.singles else np.full(len(lengths), float(covariance.df))
    return standard_errors(covariance, directions).values * lengths * critical_value(df, level)


def _line(grouping: _Grouping, places: _Places, group: int) -> Points | None:
    """Return the fit's average prediction along one group's own range of x, unless it has none."""
    columns = grouping.columns
    estimates = columns.model.estimates
    regressors = columns.regressors
    axis = places.axis
    moved = regressors.made_from({*axis.inputs, *grouping.inputs})
    if estimates.is_conditional or not estimates.coefficients.kept[moved].all():
        return None
    assert columns.estimation
    path = path_along(regressors, extent_of(columns.estimation, regressors, axis, among=places.is_in(group)), axis)
    x = axis.position(regressors, path)
    steps = np.unique(np.linspace(0, len(x) - 1, _LINE_POINTS).round().astype(np.intp))
    steps = steps[x[steps].argsort()]
    settings = [grouping.settings[group].taking(path.at_rows(step), axis.inputs) for step in steps]
    no_groups = RowGroups.of(None, ())
    if not estimates.link.is_identity:
        means = average(columns, list(map(Quantity, settings)), no_groups, estimates.link, bool(estimates.absorbed))
        assert means.values is not None
        return Points(x[steps], means.values)

    # The line is the outcome's mean, moved as far as the regressors' means are. Most of them do not move along it.
    first = settings[0]
    quantities = [Quantity(), Quantity(first), *(Quantity(setting, against=first) for setting in settings)]
    observed, at_first, *changes = average(columns, quantities, no_groups, estimates.link).gradients.T
    b = every_coefficient(estimates.coefficients)
    if not estimates.absorbed:
        return Points(x[steps], (at_first + np.array(changes)) @ b)
    return Points(x[steps], estimates.mean_outcome + (at_first - observed + np.array(changes)) @ b)


def _choose_axis(grouping: _Grouping, x: str | None) -> Axis:
    """Return the number that x names, or else the first that is more than a dummy."""
    columns = grouping.columns
    axes = axes_of(columns.regressors)
    axes = {name: axis for name, axis in axes.items() if axis.node and grouping.inputs.isdisjoint(axis.inputs)}
    if x is not None and axes:
        return axes[pick("x", x, list(axes))]
    for name, axis in axes.items():
        if not (name in columns.regressors.numbers and columns.is_binary(name)):
            return axis
    raise LeastwiseError("A binned scatter needs a regressor that is a number, and this fit has none.")


def binned_means(
    model: Model, x: str | None, by: str | None, bins: int | None, level: float | None, data: object, most_groups: int
) -> BinnedMeans:
    """Return the means in bins of x within each group. They have intervals only if a level is given."""
    model.require_estimation("a binned scatter")
    if model.instrumented or model.study:
        advice = "Draw its first_stage() or its reduced_form()." if model.instrumented else "Draw its event plot."
        raise LeastwiseError(f"Means in bins would not show what this fit estimates. {advice}")
    grouping = _grouping(model, by, data, most_groups)
    estimation = grouping.columns.estimation
    assert estimation
    regressors = grouping.columns.regressors
    places = _Places(regressors, _choose_axis(grouping, x), grouping.group_of)
    sample = estimation.problem.sample
    all_edges = {group: _inner_edges(sample, places, group, bins) for group in range(len(grouping.labels))}
    binning = _Bins(places, {group: edges for group, edges in all_edges.items() if edges is not None})

    moved = regressors.made_from({*places.axis.inputs, *grouping.inputs})
    design = regressors.design
    kept = np.flatnonzero(estimation.estimates.coefficients.kept).tolist()
    controls = [position for position in kept if position not in moved and design.regressors[position].term]
    count = binning.starts[-1] + 1

    def sums(block: Block) -> tuple[Any, Any, Floats]:
        positions, own_bins = binning(block)
        weights = block.total_weights_or_ones
        totals = np.array([np.dot(block.columns[at], weights) for at in (*controls, -1)])
        return np.bincount(own_bins, weights, count), np.bincount(own_bins, weights * positions, count), totals

    bin_weights, x_sums, totals = sample.total(sums)
    *control_means, outcome_mean = totals / bin_weights.sum()
    filled = np.flatnonzero(bin_weights)
    if estimation.problem.groupings:
        # The effects span the constant, so the first bin has no dummy, and the bins average to the outcome's mean.
        solution = _regress_on_bins(estimation, binning, filled[1:], controls)
        from_mean = np.eye(len(filled)) - bin_weights[filled, None] / bin_weights.sum()
        weights = np.vstack([from_mean[1:], np.zeros((len(controls), len(filled)))])
        origin = outcome_mean
    else:
        solution = _regress_on_bins(estimation, binning, filled, controls)
        weights = np.vstack([np.eye(len(filled)), np.outer(control_means, np.ones(len(filled)))])
        origin = 0.0
    means = origin + every_coefficient(solution.coefficients) @ weights
    margins = None if level is None else _margins(model, solution, weights, level)

    groups = {}
    for group, start, stop in zip(binning.edges, binning.starts, binning.starts[1:], strict=False):
        is_own = (filled >= start) & (filled < stop)
        own = filled[is_own]
        points = Points(x_sums[own] / bin_weights[own], means[is_own])
        own_margins = None if margins is None else margins[is_own]
        groups[grouping.labels[group]] = BinnedGroup(points, own_margins, _line(grouping, places, group))
    return BinnedMeans(places.axis, groups, bool(controls or estimation.problem.groupings))
