"""Having Polars parse the rows of a block, as text or, where that is known to be safe, as numbers.

A column is *plain* if so far it has held only numbers and one marker for missing values. Polars parses such a column
itself, which is much faster than casting text, and fails on any other cell. The block is then parsed again as text.
In the frames here, a column's name is its position in the file, as text.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags
from leastwise.sources.cells.spellings import POINT, QUOTED
from leastwise.sources.files.datafile import WantedColumn, run_of
from leastwise.sources.files.narrowing import Narrowing, have_leading_zeros, narrowed
from leastwise.sources.files.text.dialect import Dialect
from leastwise.sources.files.text.record_block import RecordBlock
from leastwise.sources.reading import Reading

_SAMPLE_ROWS = 1000  # of a large file, from which its plain columns are first learnt


class _PlainColumn(NamedTuple):
    dtype: pl.DataType
    missing_marker: str | None


class BlockParser:
    """The parser for one pass over a file. If it `learns`, it remembers which columns are plain."""

    def __init__(self, dialect: Dialect, reading: Reading, learns: bool, saw_decimal_point: bool) -> None:
        self._dialect = dialect
        self._reading = reading
        self._plain: dict[str, _PlainColumn] = {}
        self.learns = learns
        self.saw_decimal_point = saw_decimal_point  # whether a number that was narrowed had a decimal point

    def learn_from_sample(self, block: RecordBlock, is_row: Flags, wanted: Mapping[str, WantedColumn]) -> None:
        """Learn from a block's first rows which columns are plain, so that even that block is parsed quickly."""
        positions = {column.position for column in wanted.values()}
        showed_point = self.saw_decimal_point
        self.narrow(self.parse(block, is_row[:_SAMPLE_ROWS], positions), wanted)
        self.saw_decimal_point = showed_point  # The rows below may belie the sample's decimal point.

    def parse(self, block: RecordBlock, is_row: Flags, positions: Set[int]) -> pl.DataFrame:
        """Return the block's rows, with the columns at these positions. Any thread may call this."""
        if not positions:
            return pl.DataFrame(height=int(np.count_nonzero(is_row)))
        try:
            return self._read(block, is_row, positions, self._plain.copy())
        except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
            self._plain = {}
            return self._read(block, is_row, positions, plain={})

    def _read(
        self, block: RecordBlock, is_row: Flags, positions: Set[int], plain: Mapping[str, _PlainColumn]
    ) -> pl.DataFrame:
        """Return the rows with their `plain` columns as numbers, and fail if one of those proves not to be plain."""
        record_count = len(is_row)
        data = block.data[: block.ends[record_count - 1] + 1]
        reads_text = any(str(position) not in plain for position in positions)
        # "NA" in quotes may be text, such as Namibia's code. Polars forgets the quotes, so a mark stands for them.
        if self._reading.na is None and reads_text and block.has_quotes and block.holds(b'"NA"'):
            data = data.replace(b'"NA"', f'"NA{QUOTED}"'.encode())

        # Polars would make 7 of 007, so integers are cast only once their text has been seen.
        integers = pl.col([name for name, column in plain.items() if column.dtype == pl.Int64])
        zeros = pl.any_horizontal(False, have_leading_zeros(integers)).alias("zeros")
        columns = scan_records(data, self._dialect, plain).select(map(str, sorted(positions)))
        records = columns.with_columns(integers.cast(pl.Int64), zeros).collect()
        if records.drop_in_place("zeros").any():
            raise pl.exceptions.ComputeError("its integers have leading zeros")
        if records.height != record_count:
            raise pl.exceptions.ComputeError("its quotes do not pair up")
        rows = records if is_row.all() else records.filter(pl.Series(is_row))
        return rows.rechunk()  # The store wants one chunk, and here the copy is made in parallel.

    def narrow(self, parsed: pl.DataFrame, wanted: Mapping[str, WantedColumn]) -> pl.DataFrame:
        """Return the wanted columns of what `parse` gave, under their own names and narrowed as far as each may be."""
        columns = {}
        for name, column in wanted.items():
            cells = parsed.get_column(str(column.position))
            if cells.dtype == pl.String:
                cells = self._narrow_text(cells, column.narrowing)
            self.saw_decimal_point |= cells.dtype == pl.Float64
            columns[name] = cells
        return run_of(columns, parsed.height)

    def _narrow_text(self, text: pl.Series, narrowing: Narrowing) -> pl.Series:
        """Return one column of text, narrowed with the decimal mark that is known so far."""
        decimal_mark: str | None = self._reading.decimal
        if not decimal_mark and (self.saw_decimal_point or self._dialect.implies_point):
            decimal_mark = POINT
        cells = narrowed(text, narrowing, tuple(self._reading.na or ()), decimal_mark)
        if self.learns and cells.dtype != pl.String:
            self._learn(text, cells)
        return cells

    def _learn(self, text: pl.Series, numbers: pl.Series) -> None:
        """Take a column for plain if Polars can read all its numbers, and its other cells are one marker."""
        is_unread = text.cast(numbers.dtype, strict=False).is_null()
        markers = text.filter(is_unread).drop_nulls().unique()
        # A number with padding is unread too, and must not be taken for a marker.
        if len(markers) <= 1 and not numbers.filter(is_unread).count():
            marker = markers[0] if len(markers) else None
            self._plain.setdefault(text.name, _PlainColumn(numbers.dtype, marker))


def scan_records(data: bytes, dialect: Dialect, plain: Mapping[str, _PlainColumn]) -> pl.LazyFrame:
    """Return Polars' scan of records whose fields have been checked. All but plain columns of floats come as text."""
    floats = {name for name, column in plain.items() if column.dtype == pl.Float64}
    markers = {name: column.missing_marker for name, column in plain.items() if column.missing_marker is not None}
    names = map(str, range(dialect.field_count))
    return pl.scan_csv(
        data,
        has_header=False,
        separator=dialect.sep,
        schema={name: pl.Float64 if name in floats else pl.String for name in names},
        null_values=markers or None,
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
