"""The table of a lazy Polars frame."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.profile import add_run
from leastwise.sources.frames.lineage import can_seek
from leastwise.sources.frames.queries import QueryTable
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, Store, run_length, streamed
from leastwise.sources.table import Request
from leastwise.sources.totals.columns import floats_and_strings
from leastwise.sources.totals.ends import ends_of, scanned_ends


class LazyTable(QueryTable):
    """The requested columns of a lazy frame, which are streamed into a store."""

    def __init__(self, frame: pl.LazyFrame, request: Request | None, reading: Reading) -> None:
        self._frame = frame
        self._repeatable = can_seek(frame)
        with _refusing_failures():
            schema = frame.collect_schema()
        super().__init__(schema.names(), {}, request, reading)
        dtypes = schema.dtypes()
        self.ordered = frozenset(name for name, position in self._positions.items() if dtypes[position] == pl.Enum)
        del self._frame

    def _execute(self, every_row: bool) -> Iterable[pl.DataFrame]:
        """Fill the store and the profiles, and return every row of the examined columns or else their ends."""
        if every_row:
            examined_rows = Store()
            for run in self._store_runs(self._examined):
                examined_rows.add(floats_and_strings(run))
            return examined_rows.frames()
        if not (self._examined and self._repeatable):
            return [ends_of(self._store_runs(self._examined))]
        # This query can begin at any row, so the unused columns of numbers need be read only at the ends.
        for _ in self._store_runs([]):
            pass
        with _refusing_failures():
            return [ends_of(scanned_ends(self._select(self._examined), self.size))]

    def _store_runs(self, examined: Sequence[int]) -> Iterator[pl.DataFrame]:
        """Store and profile each run of the requested columns, and yield the same run of these others."""
        self.store = Store()
        self.size = 0
        positions = sorted({*self._positions.values(), *examined})
        query = self._select(positions or [0])  # It takes a column to count the rows.
        with _refusing_failures():
            for run in streamed(query, run_length(len(self._positions))):
                columns = {name: run.get_column(str(position)) for name, position in self._positions.items()}
                requested = pl.DataFrame(columns) if columns else pl.DataFrame(height=run.height)
                add_run(self._profiles, requested)
                self.store.add(requested)
                self.size += run.height
                yield pl.DataFrame([run.get_column(str(position)) for position in examined])

    def _select(self, positions: Sequence[int]) -> pl.LazyFrame:
        """Return the query for the columns at these positions, each named by its position."""
        return self._frame.select(pl.nth(position).alias(str(position)) for position in positions)


@contextmanager
def _refusing_failures() -> Iterator[None]:
    """Turn a failure of the query into a refusal that quotes its first line."""
    try:
        yield
    except (OSError, *POLARS_FAULTS) as error:
        reason = quoted(str(error).partition("\n")[0], 200)
        raise LeastwiseError(f"The lazy frame's query failed: {reason}.") from error
