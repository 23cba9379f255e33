"""Data that are in memory already, as one partition that converts rows only when they are read."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.notes import Note
from leastwise.sources import names
from leastwise.sources.cells.coding import LevelCoding
from leastwise.sources.cells.columns import Column, build_schema, slice_reader
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.levels import RUN, decoded, dictionary_encode, is_declared
from leastwise.sources.cells.profile import Profile
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.libraries import Frame
from leastwise.sources.frames.series import Cells, from_polars
from leastwise.sources.frames.table_ends import at_ends, has_named_rows, is_quiet, margin
from leastwise.sources.reading import Reading
from leastwise.sources.table import Partition, Request, Result, Table
from leastwise.sources.totals import search as totals
from leastwise.sources.totals.summaries import EDGE

_COPIED_BYTES = 2**23
_NUMBER_ROLES = {"numbers", "either", "rest", "shown"}


class MemoryTable(Table):
    def __init__(self, frame: Frame, request: Request | None, reading: Reading) -> None:
        """Without a request, every column is read for showing."""
        columns = frame.names()
        positions, roles = names.select(request, columns, frame.index(columns, request))
        self._cells = {name: _picked(frame, name, position) for name, position in positions.items()}
        self.size = self._size = size = frame.height(self._cells)
        self._library = frame.library()
        self.ordered = frozenset(name for name, cells in self._cells.items() if cells.ordered)
        remarks = self._skip_totals(frame.data, columns, request, reading)
        size = self._size
        exposed = [cells for cells in self._cells.values() if cells.exposed]
        self.borrowed = 8 * size * len(exposed) > _COPIED_BYTES
        if exposed and not self.borrowed:
            self._cells = {name: cells.copy() for name, cells in self._cells.items()}

        evident = {n: _evident(c, roles[n]) for n, c in self._cells.items() if reading.na is None}
        decided = {name: column for name, column in evident.items() if column}
        if profiles := {n: self._profile(Profile(n, roles[n], reading)) for n in positions if n not in decided}:
            decided |= decide(profiles, Origin(self._runs, self.locate, remarks=remarks))
        self._columns = {name: decided[name] for name in positions if name in decided}
        self.schema = build_schema(self._columns, [n for n in positions if "rest" in roles[n]], "the data", remarks)
        self._partition = Partition(
            size,
            {n: _number_reader(self._cells[n], c) for n, c in self._columns.items() if c.rounding is not None},
            {n: _code_reader(self._cells[n], c.levels) for n, c in self._columns.items() if c.levels is not None},
            memo={},
        )

    def _skip_totals(self, data: Any, columns: list[str], request: Request | None, reading: Reading) -> list[Note]:
        size = self._size
        if not (examined := totals.examined(columns, request, reading)):
            return []
        rows = partial(margin, data, examined, size)
        quiet = is_quiet(data, examined, size)
        all_seen = size <= (totals.SHORT if quiet else 2 * EDGE)
        named = not all_seen and has_named_rows(data, examined)
        if not named and (quiet or not totals.gives_cause(rows(at_ends(size)), size)):
            return []
        runs = (rows([slice(start, start + RUN)]) for start in range(0, size, RUN))
        self.skipped, remarks = totals.rows_to_skip(runs, self.locate, request, reading)
        if len(self.skipped):
            kept = np.delete(np.arange(size), self.skipped)
            self._cells = {name: from_polars(cells.take(0, size).gather(kept)) for name, cells in self._cells.items()}
            self.size = self._size = len(kept)
        return remarks

    def _profile(self, profile: Profile) -> Profile:
        cells = self._cells[profile.name]
        dtype = cells.dictionary[1].dtype if cells.dictionary else cells.take(0, 0).dtype
        if cells.dictionary is None and (dtype == pl.String or is_declared(dtype)):
            # Text is hashed once, here. From then on its rows are small integers.
            cells = self._cells[profile.name] = Cells.coded(*dictionary_encode(self._runs(profile.name), self._size))
        if cells.dictionary is not None:
            profile.add(cells.dictionary[1], are_distinct=True)
        elif not profile.needs_values(dtype):
            profile.add_type(dtype, self._size)
        else:
            for run in self._runs(profile.name, RUN if cells.array is None else 8 * RUN):
                profile.add(run)
        return profile

    def _runs(self, name: str, rows: int = RUN) -> Iterator[pl.Series]:
        for start in range(0, self._size, rows):
            yield self._cells[name].take(start, min(start + rows, self._size))

    def partitions(self) -> Iterator[Partition]:
        yield self._partition

    def frames(self) -> Iterator[pl.DataFrame]:
        require_polars()
        for start in range(0, max(self._size, 1), RUN):
            stop = min(start + RUN, self._size)
            values = {name: self._values(name, start, stop) for name in self._columns}
            yield pl.DataFrame(values) if values else pl.DataFrame(height=stop - start)

    def _values(self, name: str, start: int, stop: int) -> pl.Series:
        column, cells = self._columns[name], self._cells[name]
        if column.levels is None or column.rounding is not None or cells.dictionary is None:
            return column.values(cells.take(start, stop))
        labels = column.levels.labels if column.dtype is None else column.levels.labels.cast(column.dtype)
        return decoded(self._partition.codes[name](start, stop), labels)

    def _place(self, row: int) -> str:
        return self._library.locate(row)

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        return self._library.export(frame, None if rows is None else self._in_data(rows))


def _picked(frame: Frame, name: str, position: int) -> Cells:
    try:
        return frame.cells(position)
    except LeastwiseError:
        raise
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise LeastwiseError(f"Cannot read column {quoted(name)} as numbers or text: {quoted(error)}.") from error


def _evident(cells: Cells, roles: set[str]) -> Column | None:
    """Floats and integers that are wanted as numbers leave nothing to decide, and nor do categories as levels."""
    if cells.plain:
        return Column(cells.plain) if roles <= _NUMBER_ROLES else None
    if cells.dictionary and len(values := cells.dictionary[1]) and roles.isdisjoint(("numbers", "verbatim")):
        return Column.of_categories(dtype) if isinstance(dtype := values.dtype, pl.Enum) else None
    return None


def _number_reader(cells: Cells, column: Column) -> Callable[[int, int], Floats]:
    array = cells.array
    if array is not None and not column.missing:
        if array.dtype == np.float64:
            return slice_reader(array)
        return lambda start, stop: array[start:stop].astype(np.float64)
    if cells.dictionary is not None:
        positions, values = cells.dictionary
        numbers = np.append(column.numbers(values), np.nan)
        return lambda start, stop: numbers.take(positions[start:stop])
    return lambda start, stop: column.numbers(cells.take(start, stop))


def _code_reader(cells: Cells, levels: LevelCoding) -> Callable[[int, int], Integers]:
    if cells.dictionary is not None:
        positions, recoding = cells.dictionary[0], levels.recoding(cells.dictionary[1])
        if recoding.dtype == positions.dtype and np.array_equal(recoding[:-1], np.arange(len(recoding) - 1)):
            return slice_reader(positions)

    def encode(start: int, stop: int) -> Integers:
        if cells.dictionary is not None:
            return recoding.take(positions[start:stop])
        whole = cells.array is not None and cells.array.dtype.kind == "i"
        codes = levels.encode_integers(cells.array[start:stop]) if whole else None
        return levels.encode(cells.take(start, stop)) if codes is None else codes

    # Keeping the codes saves later passes the work, and keeps later edits out.
    known, done = np.empty(cells.size, levels.codes.dtype), np.zeros(cells.size, np.bool_)

    def remembered(start: int, stop: int) -> Integers:
        if not done[start:stop].all():
            known[start:stop], done[start:stop] = encode(start, stop), True
        return known[start:stop]

    return remembered
