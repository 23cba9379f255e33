"""Keeping runs of rows for further passes: in memory while they are few, then in a nameless temporary file."""

import io
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.profile import Profile, add_run

T = TypeVar("T")

HELD_BYTES = 2**26
_OVERLAP = 2
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def ahead(items: Iterator[T]) -> Generator[T]:
    """The same items, each made on another thread while the one before it is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def overlapped(tasks: Iterator[Callable[[], T]], worthwhile: bool) -> Generator[T]:
    """The tasks' results in order, with the next ones under way to use the cores that each leaves idle at its end."""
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


def run_length(columns: int) -> int:
    return min(max(2**21 // max(columns, 1), 2**12), 2**19)


def streamed(frame: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """In runs of exactly so many rows but for the last, however Polars' threads deliver them."""
    pending = None
    for batch in frame.collect_batches(chunk_size=rows, engine="streaming"):
        pending = batch if pending is None or pending.is_empty() else pl.concat([pending, batch])
        while pending.height >= rows:
            yield pending.head(rows)
            pending = pending.slice(rows)
    if pending is not None and pending.height:
        yield pending


@dataclass(frozen=True)
class Scan:
    """Rows that stay in their file, and are read from it on each pass."""

    frame: pl.LazyFrame
    rows: int  # in a run
    guard: Callable[[], AbstractContextManager[None]]


class Store:
    def __init__(self) -> None:
        self._entries: list[pl.DataFrame | Scan | tuple[int, int]] = []  # or an offset and length in the file
        self._held = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    @property
    def in_memory(self) -> bool:
        return all(isinstance(entry, pl.DataFrame) for entry in self._entries)

    @property
    def scans(self) -> bool:
        return any(isinstance(entry, Scan) for entry in self._entries)

    def has_room(self, cells: int) -> bool:
        return self._held + 8 * cells <= HELD_BYTES

    def add(self, rows: pl.DataFrame | Scan) -> None:
        if isinstance(rows, Scan):
            self._entries.append(rows)
            return
        # Polars' estimate leaves out the 16 bytes that point to each string.
        size = int(rows.estimated_size()) + 16 * rows.height * rows.dtypes.count(pl.String())
        if not size or self._held + size <= HELD_BYTES:
            self._held += size
            self._entries.append(rows.rechunk())
        else:
            self._entries.append(self._spool(rows))

    def _spool(self, rows: pl.DataFrame) -> tuple[int, int]:
        import tempfile

        try:
            if self._file is None:
                # The file has no name, so no one else can open it and it is gone however the process ends.
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, io.SEEK_END)
            rows.rechunk().write_ipc(self._file, record_batch_size=rows.height)
            return start, self._file.seek(0, io.SEEK_END) - start
        except (OSError, pl.exceptions.PolarsError) as error:
            raise LeastwiseError(
                f"Cannot keep the rows in a temporary file ({quoted(error)}). Set TMPDIR to a folder with more room."
            ) from error

    def profile(self, profiles: Mapping[str, Profile]) -> None:
        for frame in self.frames():
            add_run(profiles, frame)

    def without(self, rows: Integers) -> "Store":
        """The same less the rows at these positions."""
        left, start = Store(), 0
        for frame in self.frames():
            left.add(drop_rows(rows - start, frame))
            start += frame.height
        return left

    def frames(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        for entry in self._entries:
            if isinstance(entry, Scan):
                with entry.guard():
                    yield from streamed(entry.frame if names is None else pick(entry.frame, names), entry.rows)
            elif isinstance(entry, pl.DataFrame):
                yield entry
            elif self._file is not None:
                with self._lock:
                    self._file.seek(entry[0])
                    data = self._file.read(entry[1])
                yield pl.read_ipc(data)


def drop_rows(rows: Integers, frame: pl.DataFrame) -> pl.DataFrame:
    """Positions outside the frame do not count."""
    kept = pl.Series(~np.isin(np.arange(frame.height), rows))
    return frame.filter(kept) if frame.width else pl.DataFrame(height=int(kept.sum()))


def pick(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """By position, since Polars takes names such as * and ^a$ for patterns."""
    columns = frame.collect_schema().names()
    return frame.select(pl.nth(columns.index(name)) for name in names)
