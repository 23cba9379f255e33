"""Reductions on Dask: each worker reduces its parts of the table, and the summaries merge in a tree.

Work and summaries pass between tasks as bytes. A merge may change its operands, and a task that is run again after
a worker's death must find its inputs as they were.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import cloudpickle
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.execution.progress import progress
from leastwise.execution.reduction import R, Reduction, S, Span, first_answer, spans
from leastwise.execution.threads import serial_blas
from leastwise.sources.cells.columns import ColumnConversion, partition
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.table import Table

FAN_IN = 8  # summaries that one task merges

_DaskTask = Any  # a Delayed, which gives bytes
_SpanWorker = Callable[[Any, Iterator[Span]], Any]  # takes a job's work and the spans of one part


class _WorkerJob(NamedTuple):
    """What all the tasks of one pass share."""

    columns: Mapping[str, ColumnConversion]
    span_rows: int
    work: Any  # a reduction, or a function of a span


@dataclass(frozen=True)
class Distributed:
    """The `Executor` for rows that Dask's workers hold."""

    workers: Workers
    columns: Mapping[str, ColumnConversion]
    threads = 1
    local = False

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        """Return the reduction's result, or None if the table has no rows."""
        job = self._pack_job(rows, reduction)
        tasks = self._part_tasks(_reduce_spans, job)
        if not tasks:
            return None
        while len(tasks) > FAN_IN:
            batches = [tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN)]
            tasks = [delayed(partial(_merge, finish=False), job, *batch) for batch in batches]
        result: R
        [result] = self._compute([delayed(partial(_merge, finish=True), job, *tasks)])
        return result

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        """Return the task's answer for the first span for which that is not None."""
        tasks = self._part_tasks(_search_spans, self._pack_job(rows, task))
        answers: Iterator[R | None] = self._compute_in_order(tasks)
        return first_answer(answers)

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        """Yield the task's answer for each span, in row order."""
        tasks = self._part_tasks(_map_spans, self._pack_job(rows, task))
        return chain.from_iterable(self._compute_in_order(tasks))

    def _pack_job(self, rows: int, work: Any) -> _DaskTask:
        """Return a task that gives the pickled job, which is then in the graph only once."""
        job = _WorkerJob(self.columns, rows, work)
        return delayed(partial(bytes, cloudpickle.dumps(job)))

    def _part_tasks(self, span_worker: _SpanWorker, job: _DaskTask) -> list[_DaskTask]:
        """Return a task for each part of the table that has rows."""
        tasks = []
        offset = 0
        for part, size in zip(self.workers.parts, self.workers.sizes, strict=False):
            if size:
                tasks.append(delayed(partial(_work_on_part, span_worker, offset, size), job, part))
            offset += size
        return tasks

    def _compute(self, tasks: list[_DaskTask]) -> list[Any]:
        with progress("Computing") as report:
            answers = self.workers.compute(tasks, partial(report, None))
            return [pickle.loads(answer) for answer in answers]

    def _compute_in_order(self, tasks: list[_DaskTask]) -> Iterator[Any]:
        """Yield the answers: first one, which is often all that is wanted, and then enough to keep the workers busy."""
        yield from self._compute(tasks[:1])
        client = self.workers.client
        worker_threads = sum(client.nthreads().values()) if client else 0
        batch = max(2 * worker_threads, FAN_IN)
        for start in range(1, len(tasks), batch):
            yield from self._compute(tasks[start : start + batch])


# The functions below run on the workers.


def _work_on_part(span_worker: _SpanWorker, offset: int, size: int, pickled_job: bytes, frame: pl.DataFrame) -> bytes:
    """Return the pickled answer for one part, which should have `size` rows and begins at row `offset` of the table."""
    job: _WorkerJob = pickle.loads(pickled_job)
    if frame.height != size:
        raise LeastwiseError("The data has changed since it was first read. Fit the model again.")
    with serial_blas():
        part_spans = spans([partition(frame, job.columns)], job.span_rows, offset)
        return bytes(cloudpickle.dumps(span_worker(job.work, part_spans)))


def _reduce_spans(reduction: Reduction[Span, S, R], part_spans: Iterator[Span]) -> S | None:
    return reduction.combine(map(reduction.summarise, part_spans))


def _search_spans(task: Callable[[Span], R | None], part_spans: Iterator[Span]) -> R | None:
    return first_answer(map(task, part_spans))


def _map_spans(task: Callable[[Span], R], part_spans: Iterator[Span]) -> list[R]:
    return list(map(task, part_spans))


def _merge(pickled_job: bytes, *summaries: bytes, finish: bool) -> bytes:
    """Return the pickled merge of these summaries or, at the root of the tree, the reduction's result."""
    reduction = pickle.loads(pickled_job).work
    with serial_blas():
        summary = reduction.combine(map(pickle.loads, summaries))
        return bytes(cloudpickle.dumps(reduction.finish(summary) if finish else summary))
