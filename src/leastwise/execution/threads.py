"""Reductions on this machine, with a thread for each core."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice
from typing import Any, Generic

from leastwise.execution.progress import progress
from leastwise.execution.reduction import ROWS_PER_GROUP, R, Reduction, S, Span, first_answer, spans
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.table import Table

_Stretch = list[Span]  # neighbouring spans, which one thread takes in turn

_blas_lock = threading.Lock()  # for the two variables below
_blas_holders = 0  # calls of `serial_blas` that are under way
_usual_blas_threads: list[tuple[Any, int]] = []  # each library, with the number of threads to give back to it

_shared_pool = lru_cache(1)(ThreadPoolExecutor)  # Starting a thread costs as much as a block does.

if hasattr(os, "register_at_fork"):  # A child lacks the pool's threads, and any that holds the lock.
    os.register_at_fork(after_in_child=_shared_pool.cache_clear)
    os.register_at_fork(
        before=_blas_lock.acquire, after_in_parent=_blas_lock.release, after_in_child=_blas_lock.release
    )


@dataclass(frozen=True)
class Threads:
    """The `Executor` for rows that are on this machine."""

    threads: int
    local = True

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        """Return the reduction's result, or None if the table has no rows."""

        def summarise(stretch: _Stretch) -> Any:
            return reduction.combine(map(reduction.summarise, stretch))

        stretches = _stretches(table, rows, reduction.groups)
        with serial_blas(), closing(self._map_stretches(table, stretches, summarise)) as summaries:
            summary = reduction.combine(summaries)
            return None if summary is None else reduction.finish(summary)

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        """Return the task's answer for the first span for which that is not None."""
        return first_answer(map(task, _spans(table, rows)))

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        """Yield the task's answer for each span, in row order."""
        single_spans = _stretches(table, rows, groups=0)
        return self._map_stretches(table, single_spans, lambda stretch: task(stretch[0]))

    def _map_stretches(
        self, table: Table, stretches: Iterable[_Stretch], task: Callable[[_Stretch], R]
    ) -> Generator[R, None, None]:
        """Yield the task's answer for each stretch, and report the progress."""

        def with_rows_done(stretch: _Stretch) -> tuple[R, int]:
            last = stretch[-1]
            return task(stretch), last.offset + last.stop

        with serial_blas(), progress("Computing") as report:
            for answer, rows_done in ordered_map(with_rows_done, stretches, self.threads):
                yield answer
                report(rows_done / table.size if table.size else None)


def _spans(table: Table, rows: int) -> Iterator[Span]:
    if not isinstance(table, MemoryTable):  # It may have been opened before a fork.
        require_polars()
    return spans(table.partitions(), rows)


def _stretches(table: Table, rows: int, groups: int) -> Iterator[_Stretch]:
    """Yield the spans in stretches, each with enough rows to be worth an accumulator for so many groups.

    They depend on the data alone, so that threads change no digit.
    """
    stretch: _Stretch = []
    for span in _spans(table, rows):
        stretch.append(span)
        if _ends_stretch(span, groups):
            yield stretch
            stretch = []


def _ends_stretch(span: Span, groups: int) -> bool:
    """Return whether the span reaches a cut, when its partition is cut into an even number of equal stretches."""
    if not groups:
        return True
    size = span.partition.size
    count = 2 * (size // (2 * ROWS_PER_GROUP * groups))
    if not count:
        return True
    return span.stop * count // size > span.start * count // size


def available_cores() -> int:
    """Return the number of cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass
class _Pending(Generic[S, R]):
    """An item whose answer has not yet been handed on."""

    item: S
    future: Future[R]


def ordered_map(task: Callable[[S], R], items: Iterable[S], threads: int) -> Iterator[R]:
    """Yield the task's answer for each item, as `map` does, but computed on threads.

    Only a few items are in flight, so memory is flat and Ctrl-C waits for one of them at most.

    The caller is one of the threads. If it only waited, it would take the interpreter from the others at each answer.
    And since it takes up what no other has begun, a task may call this too.
    """
    items = iter(items)
    first_two = list(islice(items, 2))
    items = chain(first_two, items)
    if threads == 1 or len(first_two) < 2:
        yield from map(task, items)
        return

    pool = _shared_pool(threads - 1)
    most_in_flight = 2 * threads + 1
    queue: deque[_Pending[S, R]] = deque()
    try:
        while True:
            for item in islice(items, most_in_flight - len(queue)):
                queue.append(_Pending(item, pool.submit(task, item)))
            if not queue:
                return
            _work_while_waiting(task, queue)
            answer = queue[0].future.result()
            queue.popleft()
            yield answer
    finally:
        begun = [pending.future for pending in queue if not pending.future.cancel()]
        wait(begun)


def _work_while_waiting(task: Callable[[S], R], queue: deque[_Pending[S, R]]) -> None:
    """Until the first answer is ready, do on this thread the items that no other has begun."""
    for pending in queue:
        if queue[0].future.done():
            return
        if pending.future.cancel():
            pending.future = Future()
            try:
                pending.future.set_result(task(pending.item))
            except Exception as error:  # An earlier item's error must come first.
                pending.future.set_exception(error)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own threads would fight ours, and would make results depend on their number."""
    global _blas_holders
    with _blas_lock:
        if not _blas_holders:
            _usual_blas_threads[:] = [(library, library.get_num_threads()) for library in _blas_libraries()]
            for library in _blas_libraries():
                _set_blas_threads(library, 1)
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if not _blas_holders:
                for library, threads in _usual_blas_threads:
                    _set_blas_threads(library, threads)


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    if hasattr(library, "clear_controlling_thread"):  # From threadpoolctl 3.8, no other thread could set it after us.
        library.clear_controlling_thread()
