"""Choosing the source for whatever was passed as data."""

import os
import sys
from dataclasses import replace
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.arrow_types import is_native
from leastwise.sources.examples import example
from leastwise.sources.files.file_table import FileTable
from leastwise.sources.files.folders import expand, folder_columns
from leastwise.sources.files.paths import Source, nameless_file
from leastwise.sources.forking import require_polars
from leastwise.sources.frames.lazy import LazyTable
from leastwise.sources.frames.libraries import PolarsFrame, in_memory
from leastwise.sources.frames.lineage import DATA_ENDINGS, dask_files, polars_files, protect_behind
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.indexes import saved_index
from leastwise.sources.reading import Reading
from leastwise.sources.table import Request, Table
from leastwise.writing import protect_unlisted

_UNSET = Reading()


class _Example(MemoryTable):
    """Named like a file, and so with its rows counted from 1."""

    def _place(self, row: int) -> str:
        return f"row {row + 1}"


def open_table(data: Any, request: Request | None, reading: Reading = _UNSET) -> Table:
    """The requested columns of the data. With no request, all of them, and a doubtful one stays text."""
    frame = in_memory(data)
    if frame is None or request is None or request.factors or request.keys or reading.na is not None:
        require_polars()
    if isinstance(data, str) and data.startswith("example:") and reading.scheduler is None:
        return _Example(PolarsFrame(example(data.removeprefix("example:"))), request, reading)
    scheduler = reading.scheduler
    if scheduler is not None:
        reading = replace(reading, scheduler=None)
    if type(data).__module__.startswith("dask") and hasattr(data, "columns"):
        from leastwise.sources.dask.frames import DaskTable

        protect_behind(data, dask_files)
        return DaskTable(data, request, reading, scheduler)
    paths = list(data) if isinstance(data, list | tuple) else [data]
    are_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
    if scheduler is not None and (not are_paths or data == "-" or str(data).startswith("example:")):
        raise LeastwiseError("scheduler applies to files that the workers can read, and to Dask frames. Leave it out.")
    if frame:
        return MemoryTable(frame, request, reading)
    if isinstance(data, pl.LazyFrame):
        protect_behind(data, polars_files)
        return LazyTable(data, request, reading)
    if (isinstance(data, str) and data == "-") or hasattr(data, "readline"):
        source = Source(sys.stdin if isinstance(data, str) else data)
        return FileTable([source], request, reading, source.name)
    if are_paths:
        sources = [Source(file, folder_columns(file, path)) for path in paths for file in expand(path)]
        subject = sources[0].name if len(sources) == 1 else "the files"
        if scheduler is not None:
            from leastwise.sources.dask.files import RemoteFileTable

            return RemoteFileTable(sources, request, reading, subject, scheduler)
        return FileTable(sources, request, reading, subject)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return _from_stream(data, request, reading)
    raise LeastwiseError(
        f"Cannot read data from a {quoted(type(data).__name__)}. "
        "Give a pandas, Polars, Arrow or Dask table, a dict of columns, or a path."
    )


def _from_stream(data: Any, request: Request | None, reading: Reading) -> Table:
    import pyarrow as pa

    protect_unlisted(DATA_ENDINGS)
    try:
        batches = pa.RecordBatchReader.from_stream(data)
        native = all(is_native(kind) and not pa.types.is_dictionary(kind) for kind in batches.schema.types)
        if native and not saved_index(batches.schema).names:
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
    """The whole table as it is read for a fit, less any titles, footers and blank rows."""
    frame = pl.concat(open_table(data, None, Reading(**reading)).frames())
    # Text gives dates and times alike, and only the whole column shows that there are no times.
    stamps = (cells for cells in frame if cells.dtype == pl.Datetime("us") and cells.count())
    return frame.with_columns(cells.dt.date() for cells in stamps if (cells == cells.dt.truncate("1d")).all())
