"""What a design must learn from the sample before the fit: the levels that occur, and means and spreads."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block, undefined
from leastwise.design.design import Design
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.expressions.evaluate import Constants, Evaluator
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Rows, Selection
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.quantiles import Brackets, Ranked
from leastwise.execution.reduction import Executor, Reduction, Span
from leastwise.formula.expressions import STANDARDISERS
from leastwise.formula.terms import MAX_COLUMNS, Formula, too_many_levels
from leastwise.formula.tree import Node, spell
from leastwise.kernels.absorbing import sizes_of
from leastwise.kernels.doubled import power_of_two
from leastwise.sources.table import Table, level_names


class _Spread(NamedTuple):
    mass: float
    mean: float
    root: float  # of the weighted sum of squares about the mean

    @staticmethod
    def of(values: Floats, masses: Floats | None) -> "_Spread":
        mass = len(values) if masses is None else masses.sum()
        mean = values[0] + np.average(values - values[0], weights=masses)
        unit = power_of_two(np.abs(values - mean).max())
        return _Spread(mass, mean, unit * np.sqrt(mass * np.average(((values - mean) / unit) ** 2, weights=masses)))

    def merge(self, other: "_Spread") -> "_Spread":
        """Chan, Golub and LeVeque (1979)."""
        mass, gap = self.mass + other.mass, other.mean - self.mean
        between = gap * np.sqrt(self.mass * (other.mass / mass))
        return _Spread(mass, self.mean + gap * (other.mass / mass), np.hypot(np.hypot(self.root, other.root), between))


def standardisers(formula: Formula) -> dict[str, Node]:
    roots = (formula.outcome.node, *(variable.value.node for variable in formula.variables))
    return _standardisers(root for root in roots if root.kind != "name")


def _standardisers(roots: Iterable[Node]) -> dict[str, Node]:
    nodes = (node for root in roots for node in root.walk())
    return {
        spell(node, backticks=True): node
        for node in nodes
        if node.kind == "call" and node.word in (*STANDARDISERS, "spline")
    }


def _arguments(
    selection: Selection, constants: Constants, calls: list[Node], span: Span, known: RowCounts | None
) -> tuple[RowCounts, tuple[Rows, list[Floats]] | None]:
    row_counts, rows = selection(span, known)
    if not rows.size or row_counts.faults:
        return row_counts, None
    evaluate = Evaluator(rows.numbers, rows.codes, selection.signs, constants, selection.rounding)
    with np.errstate(all="ignore"):
        values = [np.broadcast_to(evaluate(call.operands[0]), rows.size) for call in calls]
    for call, value in zip(calls, values, strict=True):
        row_counts.blame(undefined(spell(call.operands[0])), ~np.isfinite(value), rows)
    return row_counts, None if row_counts.faults else (rows, values)


def _summariser(sizes: dict[str, int], selection: Selection) -> Callable[[tuple[Rows, list[Floats]]], "_Found"]:
    def summarise(found: tuple[Rows, list[Floats]]) -> _Found:
        rows, values = found
        block = Block(values, rows, *selection.weights_of(rows))
        tallies = {name: sizes_of(rows.codes[name], block.counts, size) for name, size in sizes.items()}
        return tallies, [_Spread.of(value, block.total_weights) for value in values]

    return summarise


_Found = tuple[dict[str, Floats], list[_Spread]]


def _merge(left: _Found, right: _Found) -> _Found:
    return {name: left[0][name] + right[0][name] for name in left[0]}, list(map(_Spread.merge, left[1], right[1]))


def _knots(
    call: Node, passes: Passes[tuple[Rows, list[Floats]]], selection: Selection, index: int
) -> tuple[float, ...]:
    layout, name = call.operands[1], quoted(spell(call.operands[0]))
    shares = np.linspace(0, 1, 2 if layout.operands else int(layout.word) + 1)

    def ranked(found: tuple[Rows, list[Floats]]) -> Ranked:
        return Ranked.of(found[1][index], selection.weights_of(found[0])[1])

    brackets = Brackets.of(passes.total(lambda found: [ranked(found).grid()]), shares)
    low, *inner, high = brackets.quantiles(passes.total(lambda found: [brackets.near(ranked(found))]))
    knots = np.array([low, *inner, *(float(knot.word) for knot in layout.operands), high])
    if (np.diff(knots) <= 0).any():
        if layout.operands:
            raise LeastwiseError(f"The knots of a spline must lie inside the range of {name}, {low:.6g} to {high:.6g}.")
        advice = "Take fewer columns, or give the knots, as in spline(x, knots=(10, 20))."
        raise LeastwiseError(f"The quantiles of {name} coincide, so they cannot be a spline's knots. {advice}")
    return tuple(knots.tolist())


def learn_design(
    formula: Formula, table: Table, selection: Selection, scales: Scales, executor: Executor
) -> tuple[Design, dict[str, Floats]]:
    """The design, and the size of each level. This takes no pass unless there is something to learn."""
    schema = table.schema
    text = frozenset(v.name for v in formula.variables if v.column and v.column not in schema.rounding)
    factors = {v.name: len(schema.labels[v.name]) for v in formula.variables if v.factor or v.column in text}
    waiting = standardisers(formula)
    constants: dict[str, tuple[float, ...]] = {}
    levels, sizes = {}, {}
    while factors or waiting:
        # center(center(x)^2) takes one pass for each layer.
        ready = {key: call for key, call in waiting.items() if _standardisers(call.operands).keys() <= constants.keys()}
        build = partial(_arguments, selection, dict(constants), list(ready.values()))
        passes: Passes[tuple[Rows, list[Floats]]] = Passes(table, executor, build, len(selection.numbers) + 1)
        found: _Found = passes.run(Reduction(_summariser(factors, selection), _merge))
        for name, tally in found[0].items():
            present = np.flatnonzero(tally)
            if len(present) > MAX_COLUMNS:
                raise too_many_levels(name, len(present))
            levels[name], sizes[name] = tuple(level_names(schema.labels[name], present)), tally[present]
        for index, ((key, call), (mass, mean, root)) in enumerate(zip(ready.items(), found[1], strict=True)):
            if call.word == "scale" and not root:
                raise LeastwiseError(f"{quoted(spell(call))} is undefined, because its argument does not vary.")
            # With weights, this is the standard deviation of Stata's summarize, which rescales them to sum to n.
            spread = root / np.sqrt(mass - mass / passes.row_counts.n) if call.word == "scale" else 1.0
            constants[key] = (
                _knots(call, passes, selection, index) if call.word == "spline" else (float(mean), float(spread))
            )
            del waiting[key]
        factors = {}
    return Design(formula, levels, text, constants, scales), sizes
