"""What lazy Polars frames and Dask frames share: a query whose rows all come from one execution of it."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.notes import Note
from leastwise.sources import names, totals
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.profile import Profile
from leastwise.sources.reading import Reading
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Request


class QueryTable(StreamTable):
    """The stored result of a query.

    A second execution of a join, a grouping or a sample may give other rows, so no two executions are ever mixed. If
    the search for totals needs another, the store is filled anew as well.
    """

    _repeatable = False  # whether the ends come from an execution of their own

    def __init__(self, columns: Sequence[str], index: names.Index, request: Request | None, reading: Reading) -> None:
        self._positions, self._roles = names.select(request, columns, index)
        self._reading = reading
        self._examined = totals.examined_columns(columns, request, reading)
        ends = self._load_with_ends(len(columns))
        remarks = self._skip_totals(ends, request)
        origin = Origin(self._cells, self.locate, remarks=remarks)
        self.columns = decide(self._profiles, origin)
        self._settle("the data", origin)

    @abstractmethod
    def _execute(self, every_row: bool) -> Iterable[pl.DataFrame]:
        """Fill the store and the profiles. Return runs of the examined columns: every row, or at least the ends."""

    def _load(self, every_row: bool) -> Iterable[pl.DataFrame]:
        """Execute the query, and forget what any earlier execution showed."""
        self._profiles = {name: Profile(name, self._roles[name], self._reading) for name in self._positions}
        return self._execute(every_row)

    def _load_with_ends(self, width: int) -> pl.DataFrame:
        """Execute the query, and return the ends of the examined columns.

        A column that the model does not use is no cause for a refusal, so after a failure it tries without those.
        """
        try:
            return totals.ends_of(self._load(every_row=False))
        except LeastwiseError:
            used = sorted({position for position in self._positions.values() if position < width})
            if set(self._examined) <= set(used):
                raise
            self._examined = [position for position in self._examined if position in used] or used[:1]
            ends = totals.ends_of(self._load(every_row=False))
            if not self.size:  # a stream that the first execution used up
                raise
            return ends

    def _skip_totals(self, ends: pl.DataFrame, request: Request | None) -> list[Note]:
        """Take out any rows of totals, and return the notes that tell of them."""
        if not totals.gives_cause(ends.get_columns(), self.size):
            return []
        ends_are_the_stored_rows = ends.height == self.size and not self._repeatable
        runs = [ends] if ends_are_the_stored_rows else self._load(every_row=True)
        if not self.size:
            raise LeastwiseError(
                "The ends of this stream suggest rows of totals, and it cannot be read again to find them. "
                "Collect it first, or set totals to 'keep'."
            )
        rows, remarks = totals.rows_to_skip((run.get_columns() for run in runs), self._place, request, self._reading)
        self._skip(rows)
        return remarks
