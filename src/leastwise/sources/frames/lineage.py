"""What the plan of a lazy Polars frame or a Dask frame reads. No output may replace those files.

Neither library promises to keep its plans as they are, so any failure to read a plan gives the cautious answer.
"""

from collections.abc import Callable, Iterator
from typing import Any

from leastwise.sources.files.formats import FAMILIES
from leastwise.sources.store import POLARS_FAULTS
from leastwise.writing import protect, protect_unlisted

DATA_ENDINGS = (*FAMILIES, ".txt", ".json", ".jsonl", ".ndjson")


def protect_files_behind(frame: Any, list_files: Callable[[Any], Iterator[str | None]]) -> None:
    """Keep output from replacing the files that a frame reads.

    `list_files` gives None for a step that may read files and does not say which. Then all data files are protected.
    """
    try:
        paths = list(list_files(frame))
    except (Exception, *POLARS_FAULTS):
        paths = [None]
    protect(path.removeprefix("file://") for path in paths if path)
    if None in paths:
        protect_unlisted(DATA_ENDINGS)


def polars_files(frame: Any) -> Iterator[str | None]:
    """Yield the paths that a lazy frame reads, and None for each source that does not tell."""
    for cursor in _walk_plan(frame):
        if cursor.get_inputs():
            continue
        source = cursor.view_current_node()
        if type(source).__name__ != "DataFrameScan":
            yield from getattr(source, "paths", [None])


def dask_files(frame: Any) -> Iterator[str | None]:
    """Yield the paths that a Dask frame reads, and None for each source that does not tell."""
    from dask.dataframe.dask_expr import io
    from dask.dataframe.dask_expr.io.parquet import ReadParquet

    for step in frame.expr.walk():
        if step.dependencies() or isinstance(step, io.FromPandas | io.FromArray):
            continue
        if isinstance(step, ReadParquet):
            yield from step._dataset_info["ds"].files
        elif isinstance(step, io.FromMap) and step.label == "read-csv":
            yield from (block.args[0].path for block in step.iterables[0])
        else:
            yield None


def can_seek(frame: Any) -> bool:
    """Say whether a lazy frame gives any slice of its rows without making those before it or calling user code."""
    try:
        steps = (cursor.view_current_node() for cursor in _walk_plan(frame))
        return all(map(_step_can_seek, steps)) and "python_udf" not in frame.explain()
    except (Exception, *POLARS_FAULTS):
        return False


def _step_can_seek(step: Any) -> bool:
    """Say whether a step is an unfiltered scan of columnar data, or only picks and adds columns."""
    kind = type(step).__name__
    if kind == "Scan":
        return step.scan_type[0] in ("parquet", "ipc") and step.predicate is None
    return kind in ("DataFrameScan", "SimpleProjection", "Select", "HStack")


def _walk_plan(frame: Any) -> Iterator[Any]:
    """Yield one cursor, which stands at each step of a lazy frame's plan in turn."""
    cursor = frame._ldf.visit()
    waiting = [cursor.get_node()]
    while waiting:
        cursor.set_node(waiting.pop())
        waiting += cursor.get_inputs()
        yield cursor
