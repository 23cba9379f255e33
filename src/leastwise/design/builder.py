"""How a span of the table becomes a block: select its rows, and compute the design's columns for them."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.design import Column, Design, column_values
from leastwise.design.expressions.evaluate import Evaluator, PreciseEvaluator
from leastwise.design.selection import RowCounts, Rows, Selection, undefined
from leastwise.design.slots import Slots
from leastwise.errors import listed, quoted
from leastwise.execution.reduction import Span
from leastwise.kernels.doubled import Double
from leastwise.kernels.mapped_rows import SparseColumns
from leastwise.sources.table import Schema, level_codes, level_names

_FOR_ZEROS_IN_LOGS = (
    "The log of 0 does not exist. Fit poisson to the outcome itself: it models the log of the mean, and keeps those "
    "rows. Leaving them out with where= can bias the slopes."
)


def _is_transformed(column: Column) -> bool:
    """Say whether a column is a product or a function of numbers, which may not be finite where they are."""
    return len(column.numbers) > 1 or any(variable.value.node.kind != "name" for variable in column.numbers)


def _is_logged_outcome(column: Column) -> bool:
    if column.term or not column.numbers:
        return False
    node = column.numbers[0].value.node
    return node.kind == "call" and node.word in ("log", "log2", "log10")


class Builder:
    """The function from a span of one table to a block of the given design columns.

    It holds no data, so workers can be sent a copy.
    """

    def __init__(self, design: Design, columns: Sequence[Column], selection: Selection, schema: Schema) -> None:
        self.columns = columns
        self.selection = selection
        self.constants = design.constants
        self.levels = design.levels
        self.slots = Slots.of(columns, design.levels)
        self.transformed = [index for index, column in enumerate(columns) if _is_transformed(column)]

        factors = dict.fromkeys(name for column in columns for name, _ in column.dummies)
        self.labels = {name: schema.labels[name] for name in factors}
        # For each factor, from the table's code to a position among the design's levels, or −1 for a new level.
        self.lookups = {
            name: np.array(level_codes(self.labels[name], design.levels[name]), np.int16) for name in factors
        }
        # The factors whose codes are those positions already.
        self.as_coded = {name for name, lookup in self.lookups.items() if (lookup == np.arange(len(lookup))).all()}

    @property
    def bare(self) -> frozenset[str]:
        """The data columns that are design columns as they stand, and are neither weights nor transformed too."""
        plain: set[str] = set()
        used_otherwise = {self.selection.weights, self.selection.freq_weights}
        for column in self.columns:
            if not column.dummies:
                plain.update(column.inputs)
        for index in self.transformed:
            used_otherwise.update(self.columns[index].inputs)
        return frozenset(plain - used_otherwise)

    def without_columns(self, span: Span, known: RowCounts | None) -> tuple[RowCounts, Block | None]:
        """Return a span's row counts, and a block that has its selected rows but no columns or weights."""
        row_counts, rows = self.selection(span, known)
        return row_counts, Block([], rows) if rows.size else None

    def __call__(
        self, span: Span, known: RowCounts | None = None, trusted: Container[str] = ()
    ) -> tuple[RowCounts, Block | None]:
        """Return a span's row counts and its block, which is None if no row is selected or some row is at fault.

        `known` and `trusted` spare checks, as they do in `Selection`.
        """
        selection = self.selection
        row_counts, rows = selection(span, known, trusted)
        if not rows.size or row_counts.faults:
            return row_counts, None

        levels = {
            name: rows.codes[name] if name in self.as_coded else lookup.take(rows.codes[name])
            for name, lookup in self.lookups.items()
        }
        inputs = (rows.numbers, rows.codes, selection.signs, self.constants, selection.rounding)
        stored = self.slots.columns if self.slots else self.columns
        with np.errstate(all="ignore"):
            values = column_values(stored, Evaluator(*inputs), levels)
        columns: Sequence[Floats] = [value if value.ndim else ones(rows.size) for value in values]
        if self.slots:
            columns = self.slots.filled(columns, levels)

        if not known:
            self._check_finite(columns, rows, row_counts)
            self._check_levels(levels, rows, row_counts)
        if row_counts.faults:
            return row_counts, None

        def exact(jitter: bool) -> list[Double]:
            with np.errstate(all="ignore"):
                return column_values(self.columns, PreciseEvaluator(*inputs, jitter), levels)

        weights, counts = selection.weights_of(rows)
        return row_counts, Block(columns, rows, weights, counts, exact)

    def _check_finite(self, columns: Sequence[Floats], rows: Rows, row_counts: RowCounts) -> None:
        """Record as faults the rows in which a transformed column is infinite or undefined."""
        if isinstance(columns, SparseColumns):
            # The dummies are made only if a slot shows that there is a fault to name.
            slots = set(columns.owners[self.transformed].tolist())
            if all(kernels.all_finite(columns.values[slot]) for slot in slots):
                return
        for index in self.transformed:
            if not kernels.all_finite(columns[index]):
                fault = undefined(self.columns[index].name)
                row_counts.blame(fault, ~np.isfinite(columns[index]), rows)
                if _is_logged_outcome(self.columns[index]) and not np.isnan(columns[index]).any():
                    row_counts.remedies[fault] = _FOR_ZEROS_IN_LOGS

    def _check_levels(self, levels: Mapping[str, Integers], rows: Rows, row_counts: RowCounts) -> None:
        """Record as faults the rows of each factor's first level that the fit did not have."""
        for name, positions in levels.items():
            if positions.min() >= 0:
                continue
            code = int(rows.codes[name][positions.argmin()])
            level = level_names(self.labels[name][code : code + 1])[0]
            fitted_levels = listed(map(quoted, self.levels[name]))
            fault = f"{quoted(name)} had only {fitted_levels} in the fit, but is {quoted(level)}"
            row_counts.blame(fault, rows.codes[name] == code, rows)
