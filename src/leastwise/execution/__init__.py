"""Who runs a reduction: threads on this machine, or workers on many."""

from leastwise.errors import whole_number
from leastwise.execution.reduction import Executor
from leastwise.execution.threads import Threads, available_cores
from leastwise.sources.dask.scheduler import Workers
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Table


def thread_count(threads: int | None) -> int:
    return available_cores() if threads is None else whole_number("threads", threads, 1, 1024)


def executor_for(table: Table, threads: int | None) -> Executor:
    if isinstance(table, StreamTable) and isinstance(table.store, Workers):
        from leastwise.execution.workers import Distributed

        return Distributed(table.store, table.columns)
    return Threads(thread_count(threads))
