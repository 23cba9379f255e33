"""Partial residuals: the fit along one axis with the other inputs held still, and the rows around that line."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.expressions.computed import inputs_behind
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.links import LOG
from leastwise.formula.tree import Node
from leastwise.inference.combinations import every_coefficient
from leastwise.inference.margins.axes import Axis, AxisEnd, Extent, axes_of, extent_of, path_along, typical_inputs
from leastwise.inference.margins.offsets import Offsets
from leastwise.inference.margins.regressors import Inputs, Regressors
from leastwise.inference.margins.settings import InputColumns
from leastwise.inference.margins.user_values import as_days, as_number, date_text, pick
from leastwise.inference.prediction.observations import Observer
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.inference.prediction.predict import predict
from leastwise.inference.scatter import MOST_POINTS, Density, Marks, Points, jitter, scatter
from leastwise.model.model import Model
from leastwise.sources import Reading
from leastwise.sources.table import level_names

_NO_AXIS = Axis("", Node("number", 0, "0"), ())  # for a fit with only an intercept


class PointwiseInterval(NamedTuple):
    """The ends of an interval at each point of a line."""

    level: float
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class PartialResiduals:
    """The fit along one axis with the other inputs held still, and the rows around it."""

    axis: Axis
    cloud: Points | Density
    exact_marks: Callable[[Block], Marks]  # places rows with no jitter, and gives the line's height at each
    line: Points
    intervals: Mapping[str, PointwiseInterval]  # by kind: confidence or prediction
    least_squares: Floats | None  # its line, beside another estimator's with one regressor
    groups: Sequence[str]  # where the axis counts groups
    held: Mapping[str, float | str]  # the other columns' values; a level or a date is text
    weight: float | None  # of a new row
    extrapolates: bool
    dates: tuple[bool, bool]  # whether the axis, and whether the outcome, counts days since 1970


def partial_residuals(
    model: Model,
    x: str | None,
    at: Mapping[str, object],
    *,
    intervals: Sequence[str],
    level: float | None,
    noise: str | None,
    segments: bool,
    only: str | None = None,
    xlim: Sequence[object] | None = None,
) -> PartialResiduals:
    """Return the fit along x, and the rows around it.

    With other regressors, each point is the prediction at its x plus its residual (Breheny and Burchett 2017). `only`
    is a column in `at`, whose other rows are left out, and to whose own range the line then keeps.
    """
    estimation = model.require_estimation("a plot of the data")
    estimates = model.estimates
    if estimates.absorbed:
        raise LeastwiseError("With absorbed effects each level has a line of its own. Use the added-variable plot.")
    kinds: Sequence[Any] = intervals or [None]
    line_options = [PredictionOptions.of(model, interval=kind, level=level, noise=noise) for kind in kinds]
    if segments and estimation.sample.row_counts.rows > MOST_POINTS:
        raise LeastwiseError(f"Residual segments are drawn for at most {MOST_POINTS:,} rows. Leave out segments.")

    columns = InputColumns(model, estimation)
    regressors = columns.regressors
    dates = estimation.sample.table.schema.dates
    axis = _choose_axis(regressors, x, only)
    of_rows = extent_of(estimation, regressors, axis, columns.offsets.own_inputs)
    if only and axis.node and not of_rows.binary:
        # A line beyond a group's own rows would hide a jump where one group ends and the next begins.
        own_value = columns.setting(only, at[only]).inputs
        of_rows = extent_of(estimation, regressors, axis, columns.offsets.own_inputs, partial(_is_at, own_value, only))
    extent = of_rows if xlim is None else _with_limits(of_rows, axis, xlim, axis.name in dates)
    held = _held_inputs(columns, at, axis, extent)
    others = [name for name in _input_names(columns) if name not in axis.inputs]

    positions, path = _points_of_line(model, regressors, axis, extent, held)
    lines = _predict_lines(model, axis, path, len(positions), line_options)
    bands = {}
    for kind, options, line in zip(intervals, line_options, lines, strict=False):
        bands[kind] = PointwiseInterval(options.level, line["low"], line["high"])
    least_squares = None
    if not estimates.has_leverages and not others:
        least_squares_b = every_coefficient(estimation.solution.coefficients)
        least_squares = np.broadcast_to(regressors.linear_predictor(least_squares_b, path), positions.shape)

    groups = _group_labels(model, axis, extent)
    b = every_coefficient(estimates.coefficients)
    observer = Observer.of(estimation, leverage=False)
    place_rows = _RowPlacer(
        regressors, b, columns.offsets, observer, axis, held, only, bool(groups), bool(others), segments
    )
    return PartialResiduals(
        axis=axis,
        cloud=scatter(estimation.sample, place_rows, segments=segments).cloud,
        exact_marks=replace(place_rows, is_grouped=False, segments=True),
        line=Points(positions, lines[0]["fit"]),
        intervals=bands,
        least_squares=least_squares,
        groups=groups,
        held={name: _held_value(model, held, name) for name in others},
        weight=held.numbers.get(estimates.sampling.weights or ""),
        extrapolates=extent.low.position < of_rows.low.position or extent.high.position > of_rows.high.position,
        dates=(axis.name in dates and not groups, model.summary.outcome in dates),
    )


def _is_at(values: Inputs, name: str, block: Block) -> Flags:
    """Flag the rows in which a column has its one value among these."""
    if name in values.codes:
        return block.rows.codes[name] == values.codes[name]
    return block.rows.numbers[name] == values.numbers[name]


def _input_names(columns: InputColumns) -> list[str]:
    regressors = columns.regressors
    return list(dict.fromkeys((*regressors.numbers, *regressors.label_counts, *columns.offsets.own_inputs)))


def _choose_axis(regressors: Regressors, x: str | None, only: str | None) -> Axis:
    """Return the axis that x names, or the default one, among those that leave the column `only` still."""
    axes = {name: axis for name, axis in axes_of(regressors).items() if only not in axis.inputs}
    if x is None:
        return next(iter(axes.values()), _NO_AXIS)
    return axes[pick("x", x, list(axes))]


def _with_limits(extent: Extent, axis: Axis, xlim: Sequence[object], is_dated: bool) -> Extent:
    """Return the extent with the ends that the user chose."""
    if not axis.node or axis.node.kind != "name":
        has_columns = axis.node and axis.inputs
        advice = f"Choose one with x, such as {quoted(axis.inputs[0])}." if has_columns else "Leave it out."
        raise LeastwiseError(f"xlim applies where the axis is a column of numbers. {advice}")
    read = as_days if is_dated else as_number
    limits = [read(axis.name, end) for end in xlim] if isinstance(xlim, Iterable) else []
    if len(limits) != 2 or limits[0] >= limits[1]:
        raise LeastwiseError("xlim takes the axis's two ends, the lower one first.")
    low, high = (AxisEnd(limit, extent.low.inputs.updated(Inputs({axis.name: limit}, {}))) for limit in limits)
    return extent._replace(low=low, high=high, binary=False)


def _held_inputs(columns: InputColumns, at: Mapping[str, object], axis: Axis, extent: Extent) -> Inputs:
    """Return the value of each input and of the weight: the one in `at`, or else a typical one."""
    estimates = columns.model.estimates
    weights = estimates.sampling.weights
    given = columns.held(at, moving=axis.inputs, also_settable=[weights] if weights else [])
    typical = typical_inputs(columns.regressors, extent, estimates.n)
    held = typical.taking(given, [*typical.numbers, *typical.codes])
    if not weights or weights in given.numbers:
        return held
    # Weights that are made of the regressors are not held, and so follow them along the line.
    sources = set(inputs_behind(weights))
    if sources and sources <= set(columns.regressors.numbers) - {weights}:
        return Inputs({name: value for name, value in held.numbers.items() if name != weights}, held.codes)
    return held


def _held_value(model: Model, held: Inputs, name: str) -> float | str:
    """Return the value that an input is held at, as text if it is a level or a date."""
    schema = model.require_estimation("a plot").sample.table.schema
    if name in held.codes:
        return level_names(schema.labels[name], [held.codes[name]])[0]
    if name in schema.dates:
        return date_text(held.numbers[name], np.ptp(model.ranges[name]))
    return held.numbers[name]


def _points_of_line(
    model: Model, regressors: Regressors, axis: Axis, extent: Extent, held: Inputs
) -> tuple[Floats, Inputs]:
    """Return the rising positions on the axis at which the fit is finite, and the inputs there."""
    path = held.taking(path_along(regressors, extent, axis), axis.inputs)
    positions = np.atleast_1d(axis.position(regressors, path))
    is_inside = (positions >= extent.low.position) & (positions <= extent.high.position)
    fit = regressors.linear_predictor(every_coefficient(model.estimates.coefficients), path)
    usable = np.flatnonzero(is_inside & np.isfinite(fit))
    in_order = usable[positions[usable].argsort()]
    return positions[in_order], path.at_rows(in_order)


def _predict_lines(
    model: Model, axis: Axis, path: Inputs, size: int, line_options: Sequence[PredictionOptions]
) -> list[dict[str, Floats]]:
    """Return the predictions along the path under each set of options. Refuse a line that is mostly missing."""
    if size:
        lines = [_predict_at(model, path, size, options) for options in line_options]
        missing_share = np.isnan(lines[0]["fit"]).mean()
        # One level of a factor is worth showing, but a line with more gaps than points is not.
        is_usable = missing_share <= 0.5 if axis.node else missing_share < 1
        if is_usable:
            return lines
    raise LeastwiseError(
        f"There is no prediction along {quoted(axis.name)} with the other columns held still, as some terms are "
        "collinear or undefined there. Choose another x, other values with at, or the added-variable plot."
    )


def _predict_at(model: Model, inputs: Inputs, size: int, options: PredictionOptions) -> dict[str, Floats]:
    """Return the columns of predictions for `size` rows with these inputs."""
    labels = model.require_estimation("a plot").sample.table.schema.labels
    data: dict[str, Any] = {}
    for name, codes in inputs.codes.items():
        data[name] = level_names(labels[name], np.full(size, codes))
    for name, values in inputs.numbers.items():
        data[name] = np.full(size, values)
    if not data:  # A table needs a column to have rows.
        data["row"] = np.zeros(size)
    pieces = [columns for _, columns in predict(model, data, options, Reading(), threads=1, as_given=True)]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def _group_labels(model: Model, axis: Axis, extent: Extent) -> Sequence[str]:
    """Return the labels of the groups that an axis counts. An axis of numbers has none."""
    if axis.node is None:
        return model.estimates.design.levels[axis.name]
    if not extent.binary:
        return ()
    return ["0", "1"] if axis.inputs else ["all rows"]


@dataclass(frozen=True, eq=False)
class _RowPlacer:
    """The function from a block to its rows' places in the plot. It holds no data."""

    regressors: Regressors
    b: Floats  # (K,)
    offsets: Offsets
    observer: Observer  # gives the rows' own fitted means and residuals
    axis: Axis
    held: Inputs
    only: str | None
    is_grouped: bool
    has_other_inputs: bool
    segments: bool

    def __call__(self, block: Block) -> Marks:
        rows = Inputs.of(block)
        inputs = self.held.taking(rows, self.axis.inputs)
        outcome = block.columns[-1] if block.response is None else block.response
        across = np.broadcast_to(self.axis.position(self.regressors, inputs), len(outcome))
        if self.is_grouped:
            across = across + jitter(block)
        if self.only:
            across = np.where(_is_at(self.held, self.only, block), across, np.nan)
        if not self.has_other_inputs and not self.segments:
            return Marks(across, outcome)
        line = np.broadcast_to(self._mean_at(inputs), len(outcome))
        if not self.has_other_inputs:
            return Marks(across, outcome, line)
        own = self.observer(block)
        if self.observer.link.name == LOG.name:  # The others multiply the mean, so a row keeps its ratio to that.
            return Marks(across, line * outcome / own["fitted"], line)
        return Marks(across, line + own["residual"], line)

    def _mean_at(self, inputs: Inputs) -> Floats:
        index = self.regressors.linear_predictor(self.b, inputs)
        return self.observer.link.inverse(index + self.offsets.value(inputs))
