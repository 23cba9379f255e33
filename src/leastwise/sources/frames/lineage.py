"""The files behind a lazy Polars frame or a Dask frame, which no output may replace."""

from collections.abc import Callable, Iterator
from typing import Any

from leastwise.sources.files.formats import FAMILIES
from leastwise.sources.store import POLARS_FAULTS
from leastwise.writing import protect, protect_unlisted

DATA_ENDINGS = (*FAMILIES, ".txt", ".json", ".jsonl", ".ndjson")


def protect_files_behind(frame: Any, files: Callable[[Any], Iterator[str | None]]) -> None:
    """`files` gives None for a step that may read files and does not say which."""
    try:
        found = list(files(frame))
    except (Exception, *POLARS_FAULTS):  # Neither library promises to keep its plans as they are.
        found = [None]
    protect(path.removeprefix("file://") for path in found if path)
    if None in found:
        protect_unlisted(DATA_ENDINGS)


def _steps(frame: Any) -> Iterator[Any]:
    """A cursor that stands at each step of a lazy frame's plan in turn."""
    plan = frame._ldf.visit()
    waiting = [plan.get_node()]
    while waiting:
        plan.set_node(waiting.pop())
        waiting += plan.get_inputs()
        yield plan


def polars_files(frame: Any) -> Iterator[str | None]:
    for leaf in (plan.view_current_node() for plan in _steps(frame) if not plan.get_inputs()):
        if type(leaf).__name__ != "DataFrameScan":
            yield from getattr(leaf, "paths", [None])


def can_seek(frame: Any) -> bool:
    """Whether a lazy frame gives any slice of its rows without making those before it, or calling the user's code."""

    def seeks(step: Any) -> bool:
        if (kind := type(step).__name__) == "Scan":
            return step.scan_type[0] in ("parquet", "ipc") and step.predicate is None
        return kind in ("DataFrameScan", "SimpleProjection", "Select", "HStack")

    try:
        return all(seeks(plan.view_current_node()) for plan in _steps(frame)) and "python_udf" not in frame.explain()
    except (Exception, *POLARS_FAULTS):
        return False


def dask_files(frame: Any) -> Iterator[str | None]:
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
