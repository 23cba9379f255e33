"""What a design must learn from the sample before the fit: the levels that occur, means and spreads, and knots."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.expressions.evaluate import Constants, Evaluator
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Selection, undefined
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.quantiles import Brackets, Ranked
from leastwise.execution.reduction import Executor, Reduction, Span
from leastwise.formula.expressions import STANDARDISERS
from leastwise.formula.terms import MAX_COLUMNS, Formula, too_many_levels
from leastwise.formula.tree import Node, spell
from leastwise.kernels.absorbing import sizes_of
from leastwise.kernels.doubled import power_of_two
from leastwise.sources.table import Table, level_names

_LEARNT_CALLS = (*STANDARDISERS, "spline")  # the functions whose constants come from the sample


class _MeanAndSpread(NamedTuple):
    """The weighted mean of some values, and their spread about it."""

    weight: float  # in all
    mean: float
    root: float  # of the weighted sum of squares about the mean, which itself might overflow

    @staticmethod
    def of(values: Floats, weights: Floats | None) -> "_MeanAndSpread":
        """Summarise one block's values."""
        weight = len(values) if weights is None else weights.sum()
        # Measured from the first value, a constant's mean is exact.
        mean = values[0] + np.average(values - values[0], weights=weights)
        deviations = values - mean
        unit = power_of_two(np.abs(deviations).max())
        mean_square = np.average((deviations / unit) ** 2, weights=weights)
        return _MeanAndSpread(weight, mean, unit * np.sqrt(weight * mean_square))

    def merge(self, other: "_MeanAndSpread") -> "_MeanAndSpread":
        """Return the summary of both sets of values, by the rule of Chan, Golub and LeVeque (1979)."""
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = other.mean - self.mean
        within = np.hypot(self.root, other.root)
        between = gap * np.sqrt(self.weight * share)
        return _MeanAndSpread(weight, self.mean + gap * share, np.hypot(within, between))


class _DesignSums(NamedTuple):
    """What one pass sums over the blocks."""

    label_sizes: dict[str, Floats]  # for each factor, the rows that have each of its labels
    spreads: list[_MeanAndSpread]  # of each call's argument

    @staticmethod
    def of(label_counts: Mapping[str, int], block: Block) -> "_DesignSums":
        """Summarise a block of the calls' arguments, given how many labels each factor has."""
        sizes = {name: sizes_of(block.rows.codes[name], block.counts, count) for name, count in label_counts.items()}
        spreads = [_MeanAndSpread.of(column, block.total_weights) for column in block.columns]
        return _DesignSums(sizes, spreads)

    def merge(self, other: "_DesignSums") -> "_DesignSums":
        """Return the sums over both sets of rows."""
        sizes = {name: size + other.label_sizes[name] for name, size in self.label_sizes.items()}
        spreads = list(map(_MeanAndSpread.merge, self.spreads, other.spreads))
        return _DesignSums(sizes, spreads)


def standardisers(formula: Formula) -> dict[str, Node]:
    """Return the formula's calls of center(), scale() and spline(), keyed by their spelling."""
    roots = [formula.outcome.node, *(variable.value.node for variable in formula.variables)]
    return _learnt_calls(root for root in roots if root.kind != "name")


def _learnt_calls(roots: Iterable[Node]) -> dict[str, Node]:
    """Return the calls in these trees whose constants come from the sample, keyed by their spelling."""
    calls = {}
    for root in roots:
        for node in root.walk():
            if node.kind == "call" and node.word in _LEARNT_CALLS:
                calls[spell(node, backticks=True)] = node
    return calls


def _build_arguments(
    selection: Selection, constants: Constants, calls: Sequence[Node], span: Span, known: RowCounts | None
) -> tuple[RowCounts, Block | None]:
    """Return a span's row counts, and a block whose columns are the calls' arguments."""
    row_counts, rows = selection(span, known)
    if not rows.size or row_counts.faults:
        return row_counts, None
    evaluate = Evaluator(rows.numbers, rows.codes, selection.signs, constants, selection.rounding)
    arguments = [call.operands[0] for call in calls]
    with np.errstate(all="ignore"):
        columns = [np.broadcast_to(evaluate(argument), rows.size) for argument in arguments]
    for argument, column in zip(arguments, columns, strict=True):
        row_counts.blame(undefined(spell(argument)), ~np.isfinite(column), rows)
    if row_counts.faults:
        return row_counts, None
    weights, counts = selection.weights_of(rows)
    return row_counts, Block(columns, rows, weights, counts)


def _quantiles(passes: Passes[Block], index: int, shares: Floats) -> Iterable[float]:
    """Return exact quantiles of one of the blocks' columns. One pass brackets them, and another finds them."""

    def ranked(block: Block) -> Ranked:
        return Ranked.of(block.columns[index], block.counts)

    grids = passes.total(lambda block: [ranked(block).grid()])
    brackets = Brackets.of(grids, shares)
    near = passes.total(lambda block: [brackets.near(ranked(block))])
    return brackets.quantiles(near)


def _knots(call: Node, passes: Passes[Block], index: int) -> tuple[float, ...]:
    """Return a spline's knots: the ends of its argument's range, and between them quantiles or those it was given."""
    # The layout is a list of knots, or the number of columns.
    argument = call.operands[0]
    layout = call.operands[1]
    given = [float(knot.word) for knot in layout.operands]
    quantile_count = 2 if given else int(layout.word) + 1
    low, *inner, high = _quantiles(passes, index, np.linspace(0, 1, quantile_count))
    knots = np.array([low, *inner, *given, high])
    if (np.diff(knots) <= 0).any():
        name = quoted(spell(argument))
        if given:
            raise LeastwiseError(f"The knots of a spline must lie inside the range of {name}, {low:.6g} to {high:.6g}.")
        advice = "Take fewer columns, or give the knots, as in spline(x, knots=(10, 20))."
        raise LeastwiseError(f"The quantiles of {name} coincide, so they cannot be a spline's knots. {advice}")
    return tuple(knots.tolist())


def _centre_and_divisor(call: Node, spread: _MeanAndSpread, n: int) -> tuple[float, float]:
    """Return what a call of center() or scale() subtracts, and what it then divides by."""
    if call.word != "scale":
        return float(spread.mean), 1.0
    if not spread.root:
        raise LeastwiseError(f"{quoted(spell(call))} is undefined, because its argument does not vary.")
    # With weights, this is the standard deviation of Stata's summarize, which rescales them to sum to n.
    deviation = spread.root / np.sqrt(spread.weight - spread.weight / n)
    return float(spread.mean), float(deviation)


def design_in_fewer_rows(
    design: Design, table: Table, selection: Selection, executor: Executor
) -> tuple[Design, dict[str, Floats]]:
    """Return a design for some of the rows that it was learnt on, and the size of each factor's levels there.

    It has the same regressors, except that a factor's first levels go last if they have no row, so the base has some.
    """
    if not design.levels:
        return design, {}
    labels = table.schema.labels
    passes: Passes[Block] = Passes(
        table, executor, partial(_build_arguments, selection, {}, []), len(selection.numbers) + 1
    )
    label_counts = {name: len(labels[name]) for name in design.levels}
    sums: _DesignSums = passes.run(Reduction(partial(_DesignSums.of, label_counts), _DesignSums.merge))
    levels = {}
    level_sizes = {}
    for name, label_sizes in sums.label_sizes.items():
        present = np.flatnonzero(label_sizes)
        size_of = dict(zip(level_names(labels[name], present), label_sizes[present], strict=True))
        names = design.levels[name]
        first = next(position for position, level in enumerate(names) if level in size_of)
        levels[name] = (*names[first:], *names[:first])
        level_sizes[name] = np.array([size_of.get(level, 0.0) for level in levels[name]])
    return design if levels == design.levels else replace(design, levels=levels), level_sizes


def learn_design(
    formula: Formula, table: Table, selection: Selection, scales: Scales, executor: Executor
) -> tuple[Design, dict[str, Floats]]:
    """Return the design, and the size of each factor's levels. No pass is made unless there is something to learn."""
    schema = table.schema
    text = frozenset(
        variable.name for variable in formula.variables if variable.column and variable.column not in schema.rounding
    )
    label_counts = {
        variable.name: len(schema.labels[variable.name])
        for variable in formula.variables
        if variable.factor or variable.column in text
    }
    waiting = standardisers(formula)
    constants: dict[str, tuple[float, ...]] = {}
    levels = {}
    level_sizes = {}
    # center(center(x)^2) takes one pass for each layer. The levels come with the first.
    while label_counts or waiting:
        ready = {key: call for key, call in waiting.items() if _learnt_calls(call.operands).keys() <= constants.keys()}
        build = partial(_build_arguments, selection, dict(constants), list(ready.values()))
        passes: Passes[Block] = Passes(table, executor, build, len(selection.numbers) + 1)
        sums: _DesignSums = passes.run(Reduction(partial(_DesignSums.of, label_counts), _DesignSums.merge))

        for name, sizes in sums.label_sizes.items():
            present = np.flatnonzero(sizes)
            if len(present) > MAX_COLUMNS:
                raise too_many_levels(name, len(present))
            levels[name] = tuple(level_names(schema.labels[name], present))
            level_sizes[name] = sizes[present]
        label_counts = {}

        for index, (key, call) in enumerate(ready.items()):
            if call.word == "spline":
                constants[key] = _knots(call, passes, index)
            else:
                constants[key] = _centre_and_divisor(call, sums.spreads[index], passes.row_counts.n)
            del waiting[key]
    return Design(formula, levels, text, constants, scales), level_sizes
