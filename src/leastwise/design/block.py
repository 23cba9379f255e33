"""A block of design rows, and how a span of the table becomes one."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.design import Column, Design, column_values
from leastwise.design.expressions.evaluate import Evaluator, Exact, PreciseEvaluator, jittered
from leastwise.design.selection import RowCounts, Rows, Selection
from leastwise.design.slots import Slots
from leastwise.errors import listed, quoted
from leastwise.execution.reduction import Span
from leastwise.formula.expressions import Expression
from leastwise.formula.terms import Variable
from leastwise.kernels.doubled import Double
from leastwise.kernels.mapped_rows import SparseColumns
from leastwise.sources.table import DOUBLE_ROUNDING, Schema, level_codes, level_names

_ONE = np.ones(1)
_ONE.flags.writeable = False


def ones(size: int) -> Floats:
    """A column of ones that takes no memory."""
    return np.ndarray((size,), np.float64, _ONE, 0, (0,))


@dataclass(frozen=True, slots=True)
class Block:
    columns: Sequence[Floats]  # the regressors, then the outcome
    rows: Rows
    weights: Floats | None = None
    counts: Floats | None = None
    exact: Exact | None = None  # the columns in double-double, where float64 has rounded them
    sampling: Floats | None = None  # the factor of the weights that is sampling weights, with a mean of 1
    original: Sequence[Floats] | None = None  # the columns before any effects were taken out of them

    @property
    def observed(self) -> Sequence[Floats]:
        """The columns with any effects still in them."""
        return self.original or self.columns

    @property
    def precisions(self) -> Floats:
        """The factor of the weights that says how noisy a row is."""
        weights = ones(self.rows.size) if self.weights is None else self.weights
        return weights if self.sampling is None else weights / self.sampling

    @property
    def population_weights(self) -> Floats:
        """How much of the population each row stands for."""
        return self.frequencies if self.sampling is None else self.frequencies * self.sampling

    @property
    def scale(self) -> Floats | None:
        """What each row is multiplied by."""
        return None if self.weights is None else np.sqrt(self.weights)

    @property
    def total_weights(self) -> Floats | None:
        """What each row's square is multiplied by in a sum over the sample."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return self.weights * self.counts

    @property
    def root_total_weights(self) -> Floats | None:
        return None if (mass := self.total_weights) is None else np.sqrt(mass)

    @property
    def total_weights_or_ones(self) -> Floats:
        """The mass of each row, which is 1 if there are no weights."""
        return ones(self.rows.size) if (mass := self.total_weights) is None else mass

    @property
    def frequencies(self) -> Floats:
        """How often each row occurs."""
        return ones(self.rows.size) if self.counts is None else self.counts

    def total(self, values: Floats) -> float:
        """With each row's mass."""
        return float(values.sum() if (mass := self.total_weights) is None else values @ mass)

    def doubles(self, jitter: bool = False) -> Double:
        """The columns stacked in double-double, and on request moved by about the rounding of their inputs."""
        if self.exact:
            parts = self.exact(jitter)
        else:
            random = np.random.default_rng(0)
            parts = [jittered(c, DOUBLE_ROUNDING, random) if jitter else Double.of(c) for c in self.columns]
        high, low = np.empty((2, len(parts), self.rows.size))
        for index, part in enumerate(parts):
            high[index], low[index] = part.high, part.low
        return Double(high, low)

    def pick(self, indices: Sequence[int]) -> "Block":
        exact = self.exact

        def picked(jitter: bool) -> list[Double]:
            assert exact
            parts = exact(jitter)
            return [parts[index] for index in indices]

        columns, original = (part and [part[index] for index in indices] for part in (self.columns, self.original))
        return replace(self, columns=columns or [], exact=picked if exact else None, original=original)

    def with_columns(self, columns: Sequence[Floats] | Floats, weighted: bool = False) -> "Block":
        """The same rows with other columns, which as a rule carry the weights' scale already."""
        if weighted:
            return replace(self, columns=list(columns), exact=None, original=None)
        return Block(list(columns), self.rows, None, self.counts)


def outcome_column(outcome: Expression) -> Column:
    return Column(outcome.name, None, (Variable(outcome.name, outcome),))


def is_computed(column: Column) -> bool:
    """Whether float64 rounds the column in a way that double-double would not."""
    return len(column.numbers) > 1 or any(_is_arithmetic(variable.value) for variable in column.numbers)


def _is_arithmetic(value: Expression) -> bool:
    node = value.node
    while node.kind == "prefix" or (node.kind == "call" and node.word in ("I", "abs")):
        node = node.operands[0]
    return node.operators[0] in "+-*/^" if node.kind == "chain" else node.word == "scale" and node.kind == "call"


class Builder:
    """Makes blocks of the given design columns from one table. It holds no data, so workers can be sent a copy."""

    def __init__(self, design: Design, columns: Sequence[Column], selection: Selection, schema: Schema) -> None:
        self.columns, self.selection, self.constants = columns, selection, design.constants
        factors = dict.fromkeys(name for column in columns for name, _ in column.dummies)
        self.levels = design.levels
        self.labels = {name: schema.labels[name] for name in factors}
        self.lookups = {
            name: np.array(level_codes(self.labels[name], design.levels[name]), np.int16) for name in factors
        }
        self.as_coded = {name for name, lookup in self.lookups.items() if (lookup == np.arange(len(lookup))).all()}
        self.slots = Slots.of(columns, design.levels)
        self.transformed = [
            index
            for index, column in enumerate(columns)
            if len(column.numbers) > 1 or any(variable.value.node.kind != "name" for variable in column.numbers)
        ]

    @property
    def bare(self) -> frozenset[str]:
        """The data columns that are design columns as they stand, and nothing else."""
        inputs = [{name for v in column.numbers for name in v.value.numbers} for column in self.columns]
        others = {self.selection.weights, self.selection.freq_weights}.union(*(inputs[i] for i in self.transformed))
        return frozenset(
            name for c, names in zip(self.columns, inputs, strict=True) if not c.dummies for name in names - others
        )

    def without_columns(self, span: Span, known: RowCounts | None) -> tuple[RowCounts, Block | None]:
        row_counts, rows = self.selection(span, known)
        return row_counts, Block([], rows) if rows.size else None

    def __call__(
        self, span: Span, known: RowCounts | None = None, trusted: Container[str] = ()
    ) -> tuple[RowCounts, Block | None]:
        row_counts, rows = self.selection(span, known, trusted)
        if not rows.size or row_counts.faults:
            return row_counts, None
        levels = {
            name: rows.codes[name] if name in self.as_coded else lookup.take(rows.codes[name])
            for name, lookup in self.lookups.items()
        }
        inputs = (rows.numbers, rows.codes, self.selection.signs, self.constants, self.selection.rounding)
        with np.errstate(all="ignore"):
            values = column_values(self.slots.columns if self.slots else self.columns, Evaluator(*inputs), levels)
        columns: Sequence[Floats] = [value if value.ndim else ones(rows.size) for value in values]
        if self.slots:
            columns = self.slots.filled(columns, levels)
        if not known:
            self._check(columns, levels, rows, row_counts)

        def exact(jitter: bool) -> list[Double]:
            with np.errstate(all="ignore"):
                return column_values(self.columns, PreciseEvaluator(*inputs, jitter), levels)

        weights, counts = self.selection.weights_of(rows)
        return row_counts, None if row_counts.faults else Block(columns, rows, weights, counts, exact)

    def _check(
        self, columns: Sequence[Floats], levels: Mapping[str, Integers], rows: Rows, row_counts: RowCounts
    ) -> None:
        finite = isinstance(columns, SparseColumns) and all(
            kernels.all_finite(columns.values[slot]) for slot in set(columns.owners[self.transformed].tolist())
        )
        for index in () if finite else self.transformed:
            if not kernels.all_finite(columns[index]):
                row_counts.blame(undefined(self.columns[index].name), ~np.isfinite(columns[index]), rows)
        for name, positions in levels.items():
            if positions.min() < 0:
                code = int(rows.codes[name][positions.argmin()])
                level = level_names(self.labels[name][code : code + 1])[0]
                fault = (
                    f"{quoted(name)} had only {listed(map(quoted, self.levels[name]))} in the fit, but is "
                    f"{quoted(level)}"
                )
                row_counts.blame(fault, rows.codes[name] == code, rows)


def undefined(name: str) -> str:
    return f"{quoted(name)} is infinite or undefined"
