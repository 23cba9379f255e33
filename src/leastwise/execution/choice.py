"""The choice of an executor, from the option `threads` and from where a table's rows are."""

from leastwise.errors import whole_number
from leastwise.execution.reduction import Executor
from leastwise.execution.threads import Threads, available_cores
from leastwise.sources.dask.scheduler import Workers
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Table

_MOST_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """Return the number of threads that was asked for, or else one for each core."""
    if threads is None:
        return available_cores()
    return whole_number("threads", threads, 1, _MOST_THREADS)


def executor_for(table: Table, threads: int | None) -> Executor:
    """Return Dask's workers if they hold the table's rows, and otherwise threads on this machine."""
    if isinstance(table, StreamTable) and isinstance(table.store, Workers):
        from leastwise.execution.workers import Distributed

        return Distributed(table.store, table.columns)
    return Threads(thread_count(threads))
