"""The choice of a source for whatever was passed as data."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.arrow_types import is_native
from leastwise.sources.examples import example
from leastwise.sources.files.file_table import FileTable
from leastwise.sources.files.folders import expand, folder_columns
from leastwise.sources.files.paths import Source, nameless_file
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.adapters import PolarsAdapter, adapter_for
from leastwise.sources.frames.lazy import LazyTable
from leastwise.sources.frames.lineage import DATA_ENDINGS, dask_files, polars_files, protect_files_behind
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.indexes import saved_index
from leastwise.sources.reading import Reading
from leastwise.sources.table import Request, Table
from leastwise.writing import protect_unlisted

_DEFAULT_READING = Reading()


@dataclass(frozen=True)
class HeldRows:
    """The rows of a file, held in memory, with the way in which the file names them."""

    frame: pl.DataFrame
    locate: Callable[[int], str]  # from a row's position in the frame


class _HeldTable(MemoryTable):
    """A table in memory whose rows are named as in the file that they came from."""

    def __init__(self, held: HeldRows, request: Request | None, reading: Reading) -> None:
        self._locate_in_file = held.locate
        super().__init__(PolarsAdapter(held.frame), request, reading)

    def _place(self, row: int) -> str:
        return self._locate_in_file(row)


def _counted_from_one(row: int) -> str:
    """Return the name of a row of a bundled data set, which is named like a file and counted like one."""
    return f"row {row + 1}"


def open_table(data: Any, request: Request | None, reading: Reading = _DEFAULT_READING) -> Table:
    """Return the requested columns of the data. With no request it has all of them, and a doubtful one stays text."""
    if isinstance(data, HeldRows):
        require_polars()
        return _HeldTable(data, request, reading)
    frame = adapter_for(data)
    if frame is None or request is None or request.factors or request.keys or reading.na is not None:
        require_polars()  # Only plain numbers in memory can do without its threads.
    scheduler = reading.scheduler
    if scheduler is not None:
        reading = replace(reading, scheduler=None)
    elif isinstance(data, str) and data.startswith("example:"):
        rows = example(data.removeprefix("example:"))
        return _HeldTable(HeldRows(rows, _counted_from_one), request, reading)

    if type(data).__module__.startswith("dask") and hasattr(data, "columns"):
        from leastwise.sources.dask.frames import DaskTable

        protect_files_behind(data, dask_files)
        return DaskTable(data, request, reading, scheduler)

    paths = _as_paths(data)
    if scheduler is not None and (not paths or data == "-" or str(data).startswith("example:")):
        raise LeastwiseError("scheduler applies to files that the workers can read, and to Dask frames. Leave it out.")
    if frame is not None:
        return MemoryTable(frame, request, reading)
    if isinstance(data, pl.LazyFrame):
        protect_files_behind(data, polars_files)
        return LazyTable(data, request, reading)
    is_standard_input = isinstance(data, str) and data == "-"
    if is_standard_input or hasattr(data, "readline"):
        source = Source(sys.stdin if isinstance(data, str) else data)
        return FileTable([source], request, reading, source.name)
    if paths:
        return _open_paths(paths, request, reading, scheduler)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return _open_arrow_stream(data, request, reading)
    raise LeastwiseError(
        f"Cannot read data from a {quoted(type(data).__name__)}. "
        "Give a pandas, Polars, Arrow or Dask table, a dict of columns, or a path."
    )


def _as_paths(data: Any) -> list[Any]:
    """Return the data as a list of paths, which is empty if they are anything else."""
    paths = list(data) if isinstance(data, list | tuple) else [data]
    return paths if all(isinstance(path, str | os.PathLike) for path in paths) else []


def _open_paths(paths: Sequence[Any], request: Request | None, reading: Reading, scheduler: Any) -> Table:
    """Return the files at these paths as one table. A path may be a folder or a pattern."""
    sources = [Source(file, folder_columns(file, path)) for path in paths for file in expand(path)]
    subject = sources[0].name if len(sources) == 1 else "the files"
    if scheduler is None:
        return FileTable(sources, request, reading, subject)
    from leastwise.sources.dask.files import RemoteFileTable

    return RemoteFileTable(sources, request, reading, subject, scheduler)


def _open_arrow_stream(data: Any, request: Request | None, reading: Reading) -> Table:
    """Return the table of any object that offers Arrow's C stream interface."""
    import pyarrow as pa

    protect_unlisted(DATA_ENDINGS)
    try:
        batches = pa.RecordBatchReader.from_stream(data)
        suits_polars = all(is_native(kind) and not pa.types.is_dictionary(kind) for kind in batches.schema.types)
        if suits_polars and not saved_index(batches.schema).names:
            return LazyTable(pl.scan_arrow_c_stream(batches), request, reading)
        # Polars would fail at these types, or lose the order of categories or pandas' index.
        with nameless_file() as copy, pa.ipc.new_stream(copy, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    except (pa.ArrowException, OSError) as error:
        raise LeastwiseError(f"The Arrow stream failed: {quoted(error, 200)}.") from error
    with copy:
        copy.seek(0)
        return FileTable([Source(copy)], request, reading, "the data")


def read(data: Any, **reading: Any) -> pl.DataFrame:
    """Return the whole table as it is read for a fit, less any titles, footers and blank rows."""
    table = open_table(data, None, Reading(**reading))
    frame = pl.concat(table.frames())
    # Text gives dates and times alike, and only the whole column shows that there are no times.
    return frame.with_columns(cells.dt.date() for cells in frame if _holds_only_dates(cells))


def _holds_only_dates(cells: pl.Series) -> bool:
    """Say whether a column holds times that are all at midnight."""
    if cells.dtype != pl.Datetime("us") or not cells.count():
        return False
    return (cells == cells.dt.truncate("1d")).all()
