"""Reductions over a table's rows, and who runs them: threads on this machine, or Dask's workers on many.

A table comes in partitions, and a span is a run of rows within one. A reduction summarises each span, merges the
summaries in row order, and finishes. The merges follow a tree that the data fix, so threads change no digit.

    reduction  `Reduction`, `Span`, and the `Executor` protocol
    threads    the executor on this machine, `ordered_map`, and the limit on BLAS's own threads
    workers    the executor on Dask
    choice     which executor a table gets
    sums       `GroupSums`, a summary that sums products of columns within groups
    quantiles  exact quantiles in two passes
    lazy       results that are computed when they are first wanted
    progress   reports of how much of a pass is done
"""

from leastwise.execution.choice import executor_for, thread_count

__all__ = ["executor_for", "thread_count"]
