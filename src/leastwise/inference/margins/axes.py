"""The axis of a plot: one variable moves from end to end of its range, while the other inputs are held still."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.formula.tree import Node
from leastwise.inference.margins.regressors import Inputs, Regressors, regressor_variables

# The points of a line, as shares of the way along its axis. Even steps make it look smooth, and more crowd towards both
# ends, where a logarithm or a reciprocal moves fastest.
_NEAR_AN_END = np.geomspace(1e-7, 0.1, 25)
_STEPS = np.unique([*np.linspace(0, 1, 121), *_NEAR_AN_END, *(1 - _NEAR_AN_END)])


class Axis(NamedTuple):
    """What a plot has along its horizontal axis."""

    name: str
    node: Node | None  # the expression for a position on it, or None where it counts the levels of a factor
    inputs: tuple[str, ...]  # the columns that move along it

    def position(self, regressors: Regressors, inputs: Inputs) -> Floats:
        """Return where these inputs lie along the axis."""
        if self.node is None:
            return np.asarray(regressors.lookups[self.name][inputs.codes[self.name]], dtype=float)
        with np.errstate(all="ignore"):
            return np.asarray(regressors.evaluator(inputs)(self.node), dtype=float)


def axes_of(regressors: Regressors) -> dict[str, Axis]:
    """Return the axes by name, with the default first.

    An axis must be able to move alone. So it is a column, or an expression whose columns are used in no other variable.
    """
    variables = regressor_variables(regressors.design)
    uses = Counter(name for variable in variables for name in variable.inputs)
    uses.update(bands.column for bands in regressors.bands)
    axes = {}
    for variable in variables:
        inputs = variable.inputs
        if not variable.column and all(uses[name] == 1 for name in inputs):
            axes[variable.name] = Axis(variable.name, variable.value.node, inputs)
        if not variable.bands:
            for name in inputs:
                if name in regressors.lookups or name in regressors.numbers:
                    axes[name] = _column_axis(regressors, name)
        elif variable.bands.column not in regressors.numbers:
            # A column that is used only in bands stands for them.
            axes[variable.bands.column] = axes[variable.name] = Axis(variable.name, None, inputs)
    return axes


def _column_axis(regressors: Regressors, name: str) -> Axis:
    """Return the axis of one column, whose bands move with it."""
    its_bands = [bands.name for bands in regressors.bands if bands.column == name]
    node = None if name in regressors.lookups else Node("name", 0, name)
    return Axis(name, node, (name, *its_bands))


class AxisEnd(NamedTuple):
    """A row at one end of an axis."""

    position: float
    inputs: Inputs


class Extent(NamedTuple):
    """Where the rows lie: the ends of an axis, and the totals that typical values come from."""

    low: AxisEnd
    high: AxisEnd
    binary: bool  # whether every position is 0 or 1
    sums: Mapping[str, Floats]  # of each column of numbers, or for a column of levels the rows at each code
    numbers_by_code: Mapping[str, Floats]  # for a column that is used both as numbers and as levels

    def merge(self, other: "Extent") -> "Extent":
        """Return the extent of the rows of both."""
        return Extent(
            other.low if other.low.position < self.low.position else self.low,
            other.high if other.high.position > self.high.position else self.high,
            self.binary and other.binary,
            {name: total + other.sums[name] for name, total in self.sums.items()},
            {name: np.fmax(values, other.numbers_by_code[name]) for name, values in self.numbers_by_code.items()},
        )


def extent_of(
    estimation: Estimation,
    regressors: Regressors,
    axis: Axis,
    offsets: Sequence[str] = (),
    among: Callable[[Block], Flags] | None = None,
) -> Extent:
    """Return the extent of a fit's rows, in one pass. The columns in `offsets` are averaged too.

    With `among`, the two ends are those of the rows that it flags. The totals are still those of all rows.
    """
    averaged = [*regressors.numbers, *offsets]
    if estimation.estimates.sampling.weights:
        averaged.append(estimation.estimates.sampling.weights)

    def summarise(block: Block) -> Extent:
        inputs = Inputs.of(block)
        x = np.broadcast_to(axis.position(regressors, inputs), block.rows.size)
        lows, highs = (np.where(among(block), x, beyond) for beyond in (np.inf, -np.inf)) if among else (x, x)
        low = AxisEnd(float(lows.min()), inputs.at_rows(lows.argmin()))
        high = AxisEnd(float(highs.max()), inputs.at_rows(highs.argmax()))
        is_binary = bool(((x == 0) | (x == 1)).all())
        sums = {name: np.asarray((block.frequencies * inputs.numbers[name]).sum()) for name in averaged}
        numbers_by_code = {}
        for name, label_count in regressors.label_counts.items():
            sums[name] = np.bincount(inputs.codes[name], block.frequencies, label_count)
            if name in averaged:
                numbers_by_code[name] = np.full(label_count, np.nan)
                numbers_by_code[name][inputs.codes[name]] = inputs.numbers[name]
        return Extent(low, high, is_binary, sums, numbers_by_code)

    return estimation.sample.run(Reduction(summarise, Extent.merge))


def typical_inputs(regressors: Regressors, extent: Extent, n: int) -> Inputs:
    """Return the inputs with numbers at their means, and levels at the most common one."""
    numbers = {name: float(total) / n for name, total in extent.sums.items() if total.ndim == 0}
    codes = {name: int(extent.sums[name].argmax()) for name in regressors.label_counts}
    for name, values in extent.numbers_by_code.items():
        numbers[name] = values[codes[name]]
    return regressors.with_bands(Inputs(numbers, codes))


def path_along(regressors: Regressors, extent: Extent, axis: Axis) -> Inputs:
    """Return values of the axis's own columns that take it from one end to the other."""
    if axis.node is None:
        present = np.flatnonzero(extent.sums[axis.name])
        in_order = present[regressors.lookups[axis.name][present].argsort()]
        numbers = {}
        if axis.name in extent.numbers_by_code:
            numbers[axis.name] = extent.numbers_by_code[axis.name][in_order]
        return regressors.with_bands(Inputs(numbers, {axis.name: in_order}))

    steps = np.array([0.0, 1.0]) if extent.binary else _STEPS
    low = extent.low.inputs
    high = extent.high.inputs
    numbers = {name: low.numbers[name] * (1 - steps) + high.numbers[name] * steps for name in low.numbers}
    codes = {name: np.where(steps > 0, high.codes[name], low.codes[name]) for name in low.codes}
    return regressors.with_bands(Inputs(numbers, codes))
