"""Data that are in memory already, as one partition that converts rows only when they are read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.notes import Note
from leastwise.sources import names, totals
from leastwise.sources.cells.coding import LevelCoding
from leastwise.sources.cells.columns import ColumnConversion, build_schema, slice_reader
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.levels import RUN, decoded, dictionary_encode, is_declared
from leastwise.sources.cells.profile import Profile
from leastwise.sources.examples import codebook_entries
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.adapters import FrameAdapter
from leastwise.sources.frames.columns import MemoryColumn, from_dictionary, from_polars
from leastwise.sources.frames.table_ends import ExaminedColumns
from leastwise.sources.reading import Reading
from leastwise.sources.table import Partition, Request, Result, Table

_COPIED_BYTES = 2**23  # Up to here, columns that their owner could change are copied. Larger ones are borrowed.
_NUMBER_BYTES = 8
_VIEWED_RUNS = 8  # that are profiled at once where they are a view of an array, and so take no memory
_NUMBER_ROLES = {"numbers", "either", "rest", "shown"}  # in which a column of numbers is read as numbers


class MemoryTable(Table):
    """The requested columns of a table in memory. Without a request, every column is read for showing."""

    size: int

    def __init__(self, frame: FrameAdapter, request: Request | None, reading: Reading) -> None:
        positions, roles = names.select(request, frame.names, frame.index(request))
        # `_cells` has the columns as they lie in memory, and `_columns` has the way in which each is read.
        self._cells = {name: _pick_column(frame, name, position) for name, position in positions.items()}
        self.size = frame.height(self._cells)
        self._library = frame.library()
        self.ordered = frozenset(name for name, cells in self._cells.items() if cells.ordered)
        remarks = self._skip_totals(frame, request, reading)
        self._copy_or_borrow()
        self._columns = self._decide_columns(roles, reading, remarks)
        rest = [name for name in positions if "rest" in roles[name]]
        self.schema = build_schema(self._columns, rest, "the data", remarks)
        self._partition = self._build_partition()
        self.codebook = codebook_entries(self._partition)

    def _skip_totals(self, frame: FrameAdapter, request: Request | None, reading: Reading) -> list[Note]:
        """Take out any rows of totals, and return the notes that tell of them."""
        positions = totals.examined_columns(frame.names, request, reading)
        if not positions:
            return []
        size = self.size
        examined = ExaminedColumns(frame.data, positions, size)
        if not examined.give_cause():
            return []
        runs = (examined.rows(slice(start, start + RUN)) for start in range(0, size, RUN))
        self.skipped, remarks = totals.rows_to_skip(runs, self.locate, request, reading)
        if len(self.skipped):
            kept = np.delete(np.arange(size), self.skipped)
            self._cells = {name: from_polars(cells.take(0, size).gather(kept)) for name, cells in self._cells.items()}
            self.size = len(kept)
        return remarks

    def _copy_or_borrow(self) -> None:
        """Copy the columns that their owner could change, or mark the table as borrowed if they are too large."""
        exposed_count = sum(cells.exposed for cells in self._cells.values())
        self.borrowed = _NUMBER_BYTES * self.size * exposed_count > _COPIED_BYTES
        if exposed_count and not self.borrowed:
            self._cells = {name: cells.protected() for name, cells in self._cells.items()}

    def _decide_columns(
        self, roles: Mapping[str, set[str]], reading: Reading, remarks: list[Note]
    ) -> dict[str, ColumnConversion]:
        """Return how each usable column is read. Only those whose type leaves a doubt are profiled."""
        decided = {}
        profiles = {}
        for name, cells in list(self._cells.items()):
            if reading.na is None and (column := _evident_reading(cells, roles[name])):
                decided[name] = column
            else:
                profiles[name] = Profile(name, roles[name], reading)
                self._fill_profile(profiles[name])
        if profiles:
            decided |= decide(profiles, Origin(self._runs, self.locate, remarks=remarks))
        return {name: decided[name] for name in self._cells if name in decided}

    def _fill_profile(self, profile: Profile) -> None:
        """Show a profile as much of its column as it needs: the type, the distinct values or every row."""
        name = profile.name
        cells = self._cells[name]
        dtype = cells.dictionary.values.dtype if cells.dictionary else cells.take(0, 0).dtype
        if cells.dictionary is None and (dtype == pl.String or is_declared(dtype)):
            # Text is hashed once, here. From then on its rows are small integers.
            positions, values = dictionary_encode(self._runs(name), self.size)
            cells = from_dictionary(positions, values)
            self._cells[name] = cells
        if cells.dictionary is not None:
            profile.add(cells.dictionary.values, are_distinct=True)
        elif not profile.needs_values(dtype):
            profile.add_type(dtype, self.size)
        else:
            for run in self._runs(name, RUN if cells.array is None else _VIEWED_RUNS * RUN):
                profile.add(run)

    def _runs(self, name: str, rows: int = RUN) -> Iterator[pl.Series]:
        for start in range(0, self.size, rows):
            yield self._cells[name].take(start, min(start + rows, self.size))

    def _build_partition(self) -> Partition:
        """Return all the rows, with a reader of numbers, of codes or of both for each column."""
        numbers = {}
        codes = {}
        for name, column in self._columns.items():
            if column.rounding is not None:
                numbers[name] = _number_reader(self._cells[name], column)
            if column.levels is not None:
                codes[name] = _code_reader(self._cells[name], column.levels)
        return Partition(self.size, numbers, codes, memo={})

    def partitions(self) -> Iterator[Partition]:
        """Yield the one partition, which has all the rows."""
        yield self._partition

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield runs of rows in their own types. A table with no rows yields one empty frame."""
        require_polars()
        for start in range(0, max(self.size, 1), RUN):
            stop = min(start + RUN, self.size)
            values = {name: self._typed_values(name, start, stop) for name in self._columns}
            yield pl.DataFrame(values) if values else pl.DataFrame(height=stop - start)

    def whole_columns(self) -> dict[str, Any]:
        """Return all the rows of each column. Plain numbers stay in NumPy, which works in a forked process too."""
        columns = {}
        for name, column in self._columns.items():
            array = self._cells[name].array
            is_plain = array is not None and not column.missing
            columns[name] = array.copy() if is_plain else self._typed_values(name, 0, self.size)
        return columns

    def _typed_values(self, name: str, start: int, stop: int) -> pl.Series:
        """Return some rows of a column in its own type. Encoded levels are looked up by their codes."""
        column = self._columns[name]
        cells = self._cells[name]
        if column.levels is None or column.rounding is not None or cells.dictionary is None:
            return column.values(cells.take(start, stop))
        labels = column.levels.labels
        if column.dtype is not None:
            labels = labels.cast(column.dtype)
        return decoded(self._partition.codes[name](start, stop), labels)

    def _place(self, row: int) -> str:
        return self._library.locate(row)

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        return self._library.export(frame, None if rows is None else self._in_data(rows))


def _pick_column(frame: FrameAdapter, name: str, position: int) -> MemoryColumn:
    """Return a frame's column, or refuse it by name if its library fails to convert it."""
    try:
        return frame.column(position)
    except LeastwiseError:
        raise
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise LeastwiseError(f"Cannot read column {quoted(name)} as numbers or text: {quoted(error)}.") from error


def _evident_reading(cells: MemoryColumn, roles: set[str]) -> ColumnConversion | None:
    """Return how a column is read if its type leaves nothing to decide, and otherwise None.

    That is so of floats and integers that are wanted as numbers, and of categories that are wanted as levels.
    """
    if cells.rounding:
        return ColumnConversion(cells.rounding) if roles <= _NUMBER_ROLES else None
    if cells.dictionary and len(cells.dictionary.values) and roles.isdisjoint(("numbers", "verbatim")):
        dtype = cells.dictionary.values.dtype
        if isinstance(dtype, pl.Enum):
            return ColumnConversion.of_categories(dtype)
    return None


def _number_reader(cells: MemoryColumn, column: ColumnConversion) -> Callable[[int, int], Floats]:
    """Return the function that gives a column's rows from a start to a stop as float64, with NaN where missing."""
    array = cells.array
    if array is not None and not column.missing:
        if array.dtype == np.float64:
            return slice_reader(array)
        return lambda start, stop: array[start:stop].astype(np.float64)
    if cells.dictionary is not None:
        positions, values = cells.dictionary
        numbers = np.append(column.numbers(values), np.nan)  # The position -1 takes the NaN.
        return lambda start, stop: numbers.take(positions[start:stop])
    return lambda start, stop: column.numbers(cells.take(start, stop))


def _code_reader(cells: MemoryColumn, levels: LevelCoding) -> Callable[[int, int], Integers]:
    """Return the function that gives a column's rows from a start to a stop as codes, with -1 where missing."""
    if cells.dictionary is not None:
        positions, values = cells.dictionary
        recoding = levels.recoding(values)  # Its last entry is for the position -1.
        is_identity = recoding.dtype == positions.dtype and np.array_equal(recoding[:-1], np.arange(len(recoding) - 1))
        if is_identity:
            return slice_reader(positions)
        return _remembering(lambda start, stop: recoding.take(positions[start:stop]), cells.size, levels)

    def encode(start: int, stop: int) -> Integers:
        if cells.array is not None and cells.array.dtype.kind == "i":
            codes = levels.encode_integers(cells.array[start:stop])
            if codes is not None:
                return codes
        return levels.encode(cells.take(start, stop))

    return _remembering(encode, cells.size, levels)


def _remembering(
    encode: Callable[[int, int], Integers], size: int, levels: LevelCoding
) -> Callable[[int, int], Integers]:
    """Return a reader that encodes each row only once. That saves later passes the work, and keeps later edits out."""
    codes = np.empty(size, levels.codes.dtype)
    is_encoded = np.zeros(size, np.bool_)

    def read(start: int, stop: int) -> Integers:
        if not is_encoded[start:stop].all():
            codes[start:stop] = encode(start, stop)
            is_encoded[start:stop] = True
        return codes[start:stop]

    return read
