"""Tables that are read once for their types and levels, and then passed over in runs of rows."""

from collections.abc import Iterator

import polars as pl

from leastwise.arrays import Integers
from leastwise.sources.cells.columns import ColumnConversion, build_schema, partition, typed_frame
from leastwise.sources.cells.decisions import Origin
from leastwise.sources.cells.profile import Profile
from leastwise.sources.store import Store, ahead
from leastwise.sources.table import Partition, Table


class StreamTable(Table):
    """A table whose cells lie in a `Store`, and are converted a run at a time on each pass.

    A subclass fills `store` and `_profiles`, calls `_skip` with any totals, decides the `columns`, and calls `_settle`.
    """

    size: int
    store: Store
    columns: dict[str, ColumnConversion]
    _profiles: dict[str, Profile]  # emptied once the schema is fixed
    _kept: list[Partition] | None = None  # the converted runs, if the store is in memory

    def _check(self) -> None:
        """Refuse data that are no longer what was first read."""

    def _cells(self, name: str) -> Iterator[pl.Series]:
        """Return one column's cells as they are stored, run by run."""
        return (frame.get_column(name) for frame in self.store.frames([name]))

    def _skip(self, rows: Integers) -> None:
        """Take rows out. What their cells taught, such as that a column of years holds text, is forgotten."""
        self.skipped = rows
        if not len(rows):
            return
        self.store = self.store.without(rows)
        self.size -= len(rows)
        self._profiles = {name: profile.blank() for name, profile in self._profiles.items()}
        self.store.profile(self._profiles)

    def _settle(self, subject: str, origin: Origin) -> None:
        """Fix the schema, and let the profiles go. `subject` is what the user called the data."""
        rest = [name for name, profile in self._profiles.items() if "rest" in profile.roles]
        self.schema = build_schema(self.columns, rest, subject, origin.remarks)
        self._parse_stored_text()
        self._profiles = {}

    def _parse_stored_text(self) -> None:
        """Parse the numbers that lie in a temporary file as text, so that later passes need not."""
        text_columns = {
            name: column
            for name, column in self.columns.items()
            if column.spelling and column.levels is None and pl.String in self._profiles[name].dtypes
        }
        if not text_columns or self.store.in_memory or self.store.scans:
            return
        parsed = Store()
        for frame in self.store.frames():
            values = [column.values(frame.get_column(name)) for name, column in text_columns.items()]
            parsed.add(frame.with_columns(values))
        self.store = parsed

    def partitions(self) -> Iterator[Partition]:
        """Yield each stored run as numbers and codes."""
        self._check()
        converted = (partition(frame, self.columns) for frame in self.store.frames())
        if self.store.in_memory:
            if self._kept is None:
                self._kept = list(converted)
            yield from self._kept
        else:
            yield from ahead(converted)
            self._check()

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield each stored run in its own types. A table with no rows yields one empty frame."""
        self._check()
        if not self.size:
            no_cells = {name: pl.Series(dtype=pl.String) for name in self.columns}
            yield typed_frame(no_cells, 0, self.columns)
        for frame in self.store.frames():
            yield typed_frame(frame.to_dict(), frame.height, self.columns)
        self._check()
