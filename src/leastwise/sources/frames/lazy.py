"""Lazy Polars frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.profile import add_run
from leastwise.sources.frames.lineage import can_seek
from leastwise.sources.frames.queries import QueryTable
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, Store, run_length, streamed
from leastwise.sources.table import Request
from leastwise.sources.totals.scans import scanned_ends
from leastwise.sources.totals.search import ends_of, joinable


class LazyTable(QueryTable):
    def __init__(self, frame: pl.LazyFrame, request: Request | None, reading: Reading) -> None:
        self._frame, self._repeatable = frame, can_seek(frame)
        with _guard():
            types = frame.collect_schema()
        super().__init__(types.names(), {}, request, reading)
        dtypes = types.dtypes()
        self.ordered = frozenset(name for name, position in self._positions.items() if dtypes[position] == pl.Enum)
        del self._frame

    def _run(self, positions: Mapping[str, int], first: Sequence[int], whole: bool) -> Iterable[pl.DataFrame]:
        if first and not whole and self._repeatable:  # The unused columns of numbers need be read only at the ends.
            deque(self._stored(positions, []), maxlen=0)
            with _guard():
                examined = self._frame.select(pl.nth(at).alias(str(at)) for at in first)
                return [ends_of(scanned_ends(examined, self.size))]
        runs = self._stored(positions, first)
        if not whole:
            return [ends_of(runs)]
        kept = Store()
        for run in runs:
            kept.add(joinable(run))
        return kept.frames()

    def _stored(self, positions: Mapping[str, int], first: Sequence[int]) -> Iterator[pl.DataFrame]:
        self.store, self.size = Store(), 0
        selected = self._frame.select(pl.nth(at).alias(str(at)) for at in sorted({*positions.values(), *first} or {0}))
        with _guard():
            for run in streamed(selected, run_length(len(positions))):
                columns = {name: run.get_column(str(at)) for name, at in positions.items()}
                used = pl.DataFrame(columns) if columns else pl.DataFrame(height=run.height)
                add_run(self._profiles, used)
                self.store.add(used)
                self.size += run.height
                yield pl.DataFrame([run.get_column(str(at)) for at in first])


@contextmanager
def _guard() -> Iterator[None]:
    try:
        yield
    except (OSError, *POLARS_FAULTS) as error:
        reason = quoted(str(error).partition("\n")[0], 200)
        raise LeastwiseError(f"The lazy frame's query failed: {reason}.") from error
