"""Runs of rows that are kept for further passes: in memory while they are few, then in a nameless temporary file."""

import io
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, NamedTuple, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.profile import Profile, add_run

T = TypeVar("T")

HELD_BYTES = 2**26  # that a store keeps in memory
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

_OVERLAP = 2  # tasks that are under way at once
_RUN_CELLS = 2**21  # that a run aims to hold
_SHORTEST_RUN = 2**12  # rows
_LONGEST_RUN = 2**19
_NUMBER_BYTES = 8
_STRING_POINTER_BYTES = 16  # for each string, which Polars' estimate of a frame's size leaves out


@dataclass(frozen=True)
class Scan:
    """Rows that stay in their file, and are read from it on each pass."""

    frame: pl.LazyFrame
    rows: int  # in a run
    guard: Callable[[], AbstractContextManager[None]]  # turns a failure to read into a refusal


class _SpooledRun(NamedTuple):
    """Where a run lies in the temporary file, in bytes."""

    offset: int
    length: int


class Store:
    """The runs of rows of one table, in order. Each is in memory, in a temporary file, or still in its own file."""

    def __init__(self) -> None:
        self._entries: list[pl.DataFrame | Scan | _SpooledRun] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def in_memory(self) -> bool:
        """Whether every run is in memory."""
        return all(isinstance(entry, pl.DataFrame) for entry in self._entries)

    @property
    def scans(self) -> bool:
        """Whether some rows are read from their own file on each pass."""
        return any(isinstance(entry, Scan) for entry in self._entries)

    def has_room(self, cells: int) -> bool:
        """Say whether so many more numbers would still be kept in memory."""
        return self._held_bytes + _NUMBER_BYTES * cells <= HELD_BYTES

    def add(self, rows: pl.DataFrame | Scan) -> None:
        """Append rows, which go to the temporary file if memory has no room for them."""
        if isinstance(rows, Scan):
            self._entries.append(rows)
            return
        strings = rows.height * rows.dtypes.count(pl.String())
        size = int(rows.estimated_size()) + _STRING_POINTER_BYTES * strings
        if not size or self._held_bytes + size <= HELD_BYTES:
            self._held_bytes += size
            self._entries.append(rows.rechunk())
        else:
            self._entries.append(self._spool(rows))

    def _spool(self, rows: pl.DataFrame) -> _SpooledRun:
        """Write a run at the end of the temporary file."""
        import tempfile

        try:
            if self._file is None:
                # The file has no name, so no one else can open it and it is gone however the process ends.
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, io.SEEK_END)
            rows.rechunk().write_ipc(self._file, record_batch_size=rows.height)
            stop = self._file.seek(0, io.SEEK_END)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise LeastwiseError(
                f"Cannot keep the rows in a temporary file ({quoted(error)}). Set TMPDIR to a folder with more room."
            ) from error
        return _SpooledRun(start, stop - start)

    def profile(self, profiles: Mapping[str, Profile]) -> None:
        """Add every run to the profiles of its columns."""
        for frame in self.frames():
            add_run(profiles, frame)

    def without(self, rows: Integers) -> "Store":
        """Return a store of the same rows, less those at these positions."""
        remaining = Store()
        start = 0
        for frame in self.frames():
            remaining.add(drop_rows(rows - start, frame))
            start += frame.height
        return remaining

    def frames(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the runs in order. Each has at least the named columns, or all of them if none are named."""
        for entry in self._entries:
            if isinstance(entry, Scan):
                with entry.guard():
                    query = entry.frame if names is None else pick(entry.frame, names)
                    yield from streamed(query, entry.rows)
            elif isinstance(entry, pl.DataFrame):
                yield entry
            elif self._file is not None:
                with self._lock:
                    self._file.seek(entry.offset)
                    data = self._file.read(entry.length)
                yield pl.read_ipc(data)


def run_length(columns: int) -> int:
    """Return how many rows a run of so many columns should have."""
    rows = _RUN_CELLS // max(columns, 1)
    return min(max(rows, _SHORTEST_RUN), _LONGEST_RUN)


def streamed(frame: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """Yield a query's result in runs of exactly so many rows but for the last, however Polars' threads deliver them."""
    pending = None
    for batch in frame.collect_batches(chunk_size=rows, engine="streaming"):
        pending = batch if pending is None or pending.is_empty() else pl.concat([pending, batch])
        while pending.height >= rows:
            yield pending.head(rows)
            pending = pending.slice(rows)
    if pending is not None and pending.height:
        yield pending


def drop_rows(rows: Integers, frame: pl.DataFrame) -> pl.DataFrame:
    """Return a frame without the rows at these positions. Positions outside it do not count."""
    is_kept = pl.Series(~np.isin(np.arange(frame.height), rows))
    if not frame.width:
        return pl.DataFrame(height=int(is_kept.sum()))
    return frame.filter(is_kept)


def pick(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """Return the named columns. They are selected by position, since Polars takes names such as * for patterns."""
    columns = frame.collect_schema().names()
    return frame.select(pl.nth(columns.index(name)) for name in names)


def ahead(items: Iterator[T]) -> Generator[T]:
    """Yield the same items, each made on another thread while the one before it is in use. None may be None."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while True:
            item = coming.result()
            if item is None:
                return
            coming = pool.submit(next, items, None)
            yield item


def overlapped(tasks: Iterator[Callable[[], T]], worthwhile: bool) -> Generator[T]:
    """Yield the tasks' results in order, with the next ones under way to use the cores that each leaves idle."""
    if not worthwhile:
        yield from (task() for task in tasks)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(_OVERLAP) as pool:
        pending: list[Future[T]] = []
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) > _OVERLAP:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)
