"""What lazy Polars frames and Dask frames share: a query whose rows are those of one run."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.notes import Note
from leastwise.sources import names
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.profile import Profile
from leastwise.sources.reading import Reading
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Request
from leastwise.sources.totals import search as totals


class QueryTable(StreamTable):
    """A second run of a join, a grouping or a sample may give other rows, so no two runs are ever mixed."""

    _repeatable = False  # whether the ends come from a run of their own

    def __init__(self, columns: Sequence[str], index: names.Index, request: Request | None, reading: Reading) -> None:
        self._positions, roles = names.select(request, columns, index)

        def run(first: Sequence[int], whole: bool) -> Iterable[pl.DataFrame]:
            self._profiles = {name: Profile(name, roles[name], reading) for name in self._positions}
            return self._run(self._positions, first, whole)

        first = totals.examined(columns, request, reading)
        try:
            ends = totals.ends_of(run(first, whole=False))
        except LeastwiseError:  # A column that the model does not use is no cause for a refusal.
            used = sorted(at for at in set(self._positions.values()) if at < len(columns))
            if set(first) <= set(used):
                raise
            ends = totals.ends_of(run(first := [at for at in first if at in used] or used[:1], whole=False))
            if not self.size:  # a stream that the first run used up
                raise
        remarks: list[Note] = []
        if totals.gives_cause(ends.get_columns(), self.size):
            runs = [ends] if ends.height == self.size and not self._repeatable else run(first, whole=True)
            if not self.size:
                raise LeastwiseError(
                    "The ends of this stream suggest rows of totals, and it cannot be read again to find them. "
                    "Collect it first, or set totals to 'keep'."
                )
            rows, remarks = totals.rows_to_skip((run.get_columns() for run in runs), self._place, request, reading)
            self._skip(rows)
        origin = Origin(self._cells, self.locate, remarks=remarks)
        self.columns = decide(self._profiles, origin)
        self._settle("the data", origin)

    @abstractmethod
    def _run(self, positions: Mapping[str, int], first: Sequence[int], whole: bool) -> Iterable[pl.DataFrame]:
        """Fill the store and the profiles. Give the `first` columns of those rows, `whole` or their ends."""
