"""Reductions on Dask: each worker reduces its parts, and the summaries merge in a tree."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import cloudpickle
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.execution.progress import progress
from leastwise.execution.reduction import R, Reduction, S, Span, spans
from leastwise.execution.threads import serial_blas
from leastwise.sources.cells.columns import Column, partition
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.table import Table

FAN_IN = 8

# Work and summaries pass between tasks as bytes. A merge may change its operands, and a task that is run again after
# a worker's death must find its inputs as they were.


def _spans(columns: Mapping[str, Column], rows: int, offset: int, size: int, frame: pl.DataFrame) -> Iterator[Span]:
    if frame.height != size:
        raise LeastwiseError("The data has changed since it was first read. Fit the model again.")
    return spans([partition(frame, columns)], rows, offset)


def _on_part(
    how: Callable[[Any, Iterator[Span]], Any], offset: int, size: int, job: bytes, frame: pl.DataFrame
) -> bytes:
    columns, rows, work = pickle.loads(job)
    with serial_blas():
        return bytes(cloudpickle.dumps(how(work, _spans(columns, rows, offset, size, frame))))


def _reduce(reduction: Reduction[Span, S, R], pieces: Iterator[Span]) -> S | None:
    return reduction.combine(map(reduction.summarise, pieces))


def _first(task: Callable[[Span], R | None], pieces: Iterator[Span]) -> R | None:
    return next((answer for answer in map(task, pieces) if answer is not None), None)


def _each(task: Callable[[Span], R], pieces: Iterator[Span]) -> list[R]:
    return list(map(task, pieces))


def _merge(last: bool, job: bytes, *summaries: bytes) -> bytes:
    reduction = pickle.loads(job)[2]
    with serial_blas():
        summary = reduction.combine(map(pickle.loads, summaries))
        return bytes(cloudpickle.dumps(reduction.finish(summary) if last else summary))


@dataclass(frozen=True)
class Distributed:
    workers: Workers
    columns: Mapping[str, Column]
    threads = 1
    local = False

    def _tasks(self, how: Callable[[Any, Iterator[Span]], Any], rows: int, work: Any) -> tuple[Any, list[Any]]:
        job = delayed(partial(bytes, cloudpickle.dumps((self.columns, rows, work))))
        places = zip(self.workers.parts, accumulate(self.workers.sizes, initial=0), self.workers.sizes, strict=False)
        return job, [delayed(partial(_on_part, how, offset, size), job, part) for part, offset, size in places if size]

    def _answers(self, tasks: list[Any]) -> list[Any]:
        with progress("Computing") as report:
            return [pickle.loads(answer) for answer in self.workers.compute(tasks, partial(report, None))]

    def run(self, table: Table, rows: int, reduction: Reduction[Span, S, R]) -> R | None:
        job, tasks = self._tasks(_reduce, rows, reduction)
        while len(tasks) > FAN_IN:
            groups = (tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN))
            tasks = [delayed(partial(_merge, False), job, *group) for group in groups]
        result: R | None = self._answers([delayed(partial(_merge, True), job, *tasks)])[0] if tasks else None
        return result

    def first(self, table: Table, rows: int, task: Callable[[Span], R | None]) -> R | None:
        return next(
            (answer for answer in self._in_order(self._tasks(_first, rows, task)[1]) if answer is not None), None
        )

    def map(self, table: Table, rows: int, task: Callable[[Span], R]) -> Iterator[R]:
        return (answer for answers in self._in_order(self._tasks(_each, rows, task)[1]) for answer in answers)

    def _in_order(self, tasks: list[Any]) -> Iterator[Any]:
        """One task first, which is often all that is wanted, and then enough at a time to keep the workers busy."""
        yield from self._answers(tasks[:1])
        step = 2 * sum(self.workers.client.nthreads().values()) if self.workers.client else 0
        for start in range(1, len(tasks), step := max(step, FAN_IN)):
            yield from self._answers(tasks[start : start + step])
