"""One regressor's part in a fit: partial residuals along it, and the added-variable regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import INTERCEPT
from leastwise.design.expressions.computed import inputs_behind
from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.tree import Node
from leastwise.inference.margins.fitted_values import (
    Axis,
    End,
    Extent,
    Inputs,
    as_days,
    as_number,
    date_text,
    every_coefficient,
    extent_of,
    path,
    pick,
    typical_inputs,
)
from leastwise.inference.margins.settings import Columns
from leastwise.inference.prediction.predict import Wanted, predict
from leastwise.inference.scatter import MOST_POINTS, Density, Marks, Points, jitter, scatter
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary
from leastwise.sources import Reading
from leastwise.sources.table import level_names

_NO_AXIS = Axis("", Node("number", 0, "0"), ())


class Interval(NamedTuple):
    """Pointwise, along a line."""

    level: float
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class PartialResiduals:
    axis: Axis
    cloud: Points | Density
    line: Points
    intervals: Mapping[str, Interval]  # by kind: confidence or prediction
    least_squares: Floats | None  # its line, beside another estimator's with one regressor
    groups: Sequence[str]  # where the axis counts groups
    held: Mapping[str, float | str]  # the other columns' values; a level or a date is text
    weight: float | None  # of a new row
    extrapolates: bool
    dates: tuple[bool, bool]  # whether the axis, and whether the outcome, counts days since 1970


@dataclass(frozen=True, eq=False)
class AddedVariable:
    coefficient: Contrast
    cloud: Points | Density
    line: Points
    least_squares: Floats | None  # its line, beside another estimator's


def _predicted(model: Model, inputs: Inputs, size: int, wanted: Wanted) -> dict[str, Floats]:
    labels = model.rows("a plot").sample.table.schema.labels
    data: dict[str, Any] = {n: level_names(labels[n], np.full(size, c)) for n, c in inputs.codes.items()}
    data |= {name: np.full(size, values) for name, values in inputs.numbers.items()}
    pieces = [
        columns for _, columns in predict(model, data or {"row": np.zeros(size)}, wanted, Reading(), 1, as_given=True)
    ]
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}


def _held_values(model: Model, held: Inputs, names: Sequence[str]) -> dict[str, float | str]:
    schema = model.rows("a plot").sample.table.schema

    def value(name: str) -> float | str:
        if name in held.codes:
            return level_names(schema.labels[name], [held.codes[name]])[0]
        number: float = held.numbers[name]
        return date_text(number, np.ptp(model.ranges[name])) if name in schema.dates else number

    return {name: value(name) for name in names}


def _between(found: Extent, axis: Axis, ends: Sequence[Any], dated: bool) -> Extent:
    if not axis.node or axis.node.kind != "name":
        advice = (
            f"Choose one with x, such as {quoted(axis.inputs[0])}." if axis.node and axis.inputs else "Leave it out."
        )
        raise LeastwiseError(f"xlim applies where the axis is a column of numbers. {advice}")
    values = [(as_days if dated else as_number)(axis.name, end) for end in ends]
    if len(values) != 2 or values[0] >= values[1]:
        raise LeastwiseError("xlim takes the axis's two ends, the lower one first.")
    low, high = (End(value, found.low.inputs.updated(Inputs({axis.name: value}, {}))) for value in values)
    return found._replace(low=low, high=high, binary=False)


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
    """With other regressors, each point is the prediction at its x plus its residual (Breheny and Burchett 2017).

    `only` is a column in `at`, whose other rows are left out.
    """
    fitted, estimates = model.rows("a plot of the data"), model.estimates
    if estimates.absorbed:
        raise LeastwiseError("With absorbed effects each level has a line of its own. Use the added-variable plot.")
    kinds: Sequence[str | None] = intervals
    wanted = [Wanted.of(model, kind, level, None, noise) for kind in kinds or [None]]
    if segments and fitted.sample.row_counts.rows > MOST_POINTS:
        raise LeastwiseError(f"Residual segments are drawn for at most {MOST_POINTS:,} rows. Leave out segments.")
    columns = Columns(model, fitted)
    regressors = columns.regressors
    axes = {name: axis for name, axis in regressors.axes().items() if only not in axis.inputs}
    axis = next(iter(axes.values()), _NO_AXIS) if x is None else axes[pick("x", x, [*axes])]
    found = seen = extent_of(fitted, regressors, axis)
    if xlim is not None:
        found = _between(found, axis, xlim, axis.name in fitted.sample.table.schema.dates)
    given = columns.held(at, axis.inputs, [weights] if (weights := estimates.sampling.weights) else [])
    typical = typical_inputs(regressors, found, estimates.n)
    held = typical.taking(given, [*typical.numbers, *typical.codes])
    # Weights that are made of the regressors follow them along the line.
    if (
        weights
        and weights not in given.numbers
        and {*(inputs_behind(weights) or [""])} <= {*regressors.numbers} - {weights}
    ):
        held = Inputs({name: value for name, value in held.numbers.items() if name != weights}, held.codes)
    others = [name for name in dict.fromkeys((*regressors.numbers, *regressors.sizes)) if name not in axis.inputs]

    b, route = every_coefficient(estimates.coefficients), held.taking(path(regressors, found, axis), axis.inputs)
    places = np.atleast_1d(regressors.position(axis, route))
    usable = (places >= found.low.position) & (places <= found.high.position)
    steps = np.flatnonzero(usable & np.isfinite(regressors.combined(b, route)))
    steps = steps[places[steps].argsort()]
    places = places[steps]
    route = Inputs(*({k: v[steps] if np.ndim(v) else v for k, v in part.items()} for part in route))
    lines = [_predicted(model, route, len(steps), one) for one in wanted] if len(steps) else []
    if not lines or np.isnan(lines[0]["fit"]).all() or (np.isnan(lines[0]["fit"]).mean() > 0.5 and axis.node):
        raise LeastwiseError(
            f"There is no prediction along {quoted(axis.name)} with the other columns held still, as some terms are "
            "collinear or undefined there. Choose another x, other values with at, or the added-variable plot."
        )

    groups: Sequence[str] = ()
    if axis.node is None:
        groups = estimates.design.levels[axis.name]
    elif found.binary:
        groups = ["0", "1"] if axis.inputs else ["all rows"]
    basis, grouped = estimates.coefficients.basis, bool(groups)

    def marks(block: Block) -> Marks:
        inputs, outcome = held.taking(Inputs.of(block), axis.inputs), block.columns[-1]
        across = np.broadcast_to(regressors.position(axis, inputs), len(outcome))
        across = across + jitter(block) if grouped else across
        if only:
            part = int(only in held.codes)
            across = np.where(Inputs.of(block)[part][only] == held[part][only], across, np.nan)
        if not others and not segments:
            return Marks(across, outcome)
        line = np.broadcast_to(regressors.combined(b, inputs), len(outcome))
        return Marks(across, line + basis.unweighted(block)[-1] if others else outcome, line)

    plain = None
    if not estimates.least_squares and not others:
        plain = np.broadcast_to(
            regressors.combined(every_coefficient(fitted.solution.coefficients), route), places.shape
        )
    dates = fitted.sample.table.schema.dates
    return PartialResiduals(
        axis=axis,
        cloud=scatter(fitted.sample, marks, segments=segments).cloud,
        line=Points(places, lines[0]["fit"]),
        intervals={
            kind: Interval(one.level, line["low"], line["high"])
            for kind, one, line in zip(intervals, wanted, lines, strict=False)
        },
        least_squares=plain,
        groups=groups,
        held=_held_values(model, held, others),
        weight=held.numbers.get(weights or ""),
        extrapolates=found.low.position < seen.low.position or found.high.position > seen.high.position,
        dates=(axis.name in dates and not grouped, model.summary.outcome in dates),
    )


def added_variable(model: Model, x: str | None, summary: Summary) -> AddedVariable:
    """The outcome and one term, each less its regression on the other terms (Frisch and Waugh 1933)."""
    fitted, terms = model.rows("an added-variable plot"), model.estimates.terms
    slopes = [*(fitted.stages.endogenous if fitted.stages else ()), *(term for term in terms if term != INTERCEPT)]
    term = [*slopes, *terms][0] if x is None else pick("x", x, terms)
    row, basis = summary.coefficients[term], fitted.solution.basis
    values, contrasts = fitted.solution.coefficients.each()
    slope, contrast = values[terms.index(term)], contrasts[:, terms.index(term)]
    # The coefficient is x̃′y / x̃′x̃ and also c′Q′y, so x̃ = Qc / c′c, with no further regression.
    unit = np.abs(contrast).max()
    direction = contrast / unit / ((contrast / unit) ** 2).sum() / unit

    def marks(block: Block) -> Marks:
        z = basis.unweighted(block)
        partial = direction @ z[:-1]
        return Marks(partial, slope * partial + z[-1])

    found = scatter(fitted.sample, marks)
    places = np.unique([*found.span, np.clip(0.0, *found.span)])
    return AddedVariable(
        coefficient=row,
        cloud=found.cloud,
        line=Points(places, row.estimate * places),
        least_squares=None if model.estimates.least_squares else slope * places,
    )
