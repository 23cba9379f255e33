"""Reductions on this machine, a thread per core."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice
from typing import Any

from leastwise.execution.progress import progress
from leastwise.execution.reduction import ROWS_PER_GROUP, R, Reduction, S, Span, spans
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.table import Table

_lock = threading.Lock()
_holders = 0
_restore: list[tuple[Any, int]] = []
_pool = lru_cache(1)(ThreadPoolExecutor)  # Starting a thread costs as much as a block does.
if hasattr(os, "register_at_fork"):  # A child lacks the pool's threads, and any that holds the lock.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _limit(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    if hasattr(library, "clear_controlling_thread"):  # From threadpoolctl 3.8, no other thread could set it after us.
        library.clear_controlling_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, whose own threads would fight ours and would make results depend on their number."""
    global _holders
    with _lock:
        if not _holders:
            _restore[:] = [(library, library.get_num_threads()) for library in _blas_libraries()]
            for library, _ in _restore:
                _limit(library, 1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                for library, threads in _restore:
                    _limit(library, threads)


def ordered_map(task: Callable[[S], R], items: Iterable[S], threads: int) -> Iterator[R]:
    """`map` on threads. Only a few items are in flight, so memory is flat and Ctrl-C waits for one of them at most.

    The caller is one of the threads. If it only waited, it would take the interpreter from the others at each answer.
    And since it takes up what no other has begun, a task may call this too.
    """
    items = iter(items)
    head = list(islice(items, 2))
    if threads == 1 or len(head) < 2:
        yield from map(task, chain(head, items))
        return
    pool, items = _pool(threads - 1), chain(head, items)
    pending: deque[tuple[Future[R], S]] = deque()
    try:
        while True:
            pending.extend((pool.submit(task, item), item) for item in islice(items, 2 * threads + 1 - len(pending)))
            if not pending:
                return
            for place in range(len(pending)):
                future, item = pending[place]
                if pending[0][0].done():
                    break
                if future.cancel():
                    pending[place] = (future := Future()), item
                    try:
                        future.set_result(task(item))
                    except Exception as error:  # An earlier item's error must come first.
                        future.set_exception(error)
            answer = pending[0][0].result()
            pending.popleft()
            yield answer
    finally:
        wait([future for future, _ in pending if not future.cancel()])


def _spans(table: Table, rows: int) -> Iterator[Span]:
    if not isinstance(table, MemoryTable):  # It may have been opened before a fork.
        require_polars()
    return spans(table.partitions(), rows)


def _stretches(table: Table, rows: int, groups: int) -> Iterator[list[Span]]:
    """Spans that one thread takes in turn, with enough rows to be worth an accumulator of their own.

    They depend on the data alone, so that threads change no digit.
    """
    stretch: list[Span] = []
    for span in _spans(table, rows):
        stretch.append(span)
        size = span.partition.size
        count = size // (2 * ROWS_PER_GROUP * groups) * 2 if groups else 0
        if not count or span.stop * count // size > span.start * count // size:
            yield stretch
            stretch = []


@dataclass(frozen=True)
class Threads:
    threads: int
    local = True

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        def summarise(stretch: list[Span]) -> Any:
            return reduction.combine(map(reduction.summarise, stretch))

        with serial_blas(), closing(self._map(table, _stretches(table, rows, reduction.groups), summarise)) as found:
            summary = reduction.combine(found)
            return None if summary is None else reduction.finish(summary)

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        return next((answer for answer in map(task, _spans(table, rows)) if answer is not None), None)

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        return self._map(table, _stretches(table, rows, 0), lambda stretch: task(stretch[0]))

    def _map(
        self, table: Table, stretches: Iterable[list[Span]], task: Callable[[list[Span]], R]
    ) -> Generator[R, None, None]:
        with serial_blas(), progress("Computing") as report:
            for done, answer in ordered_map(lambda s: (s[-1].offset + s[-1].stop, task(s)), stretches, self.threads):
                yield answer
                report(done / table.size if table.size else None)
