"""The table of files that Dask's workers read.

A columnar file is read anew on each pass, a slice to a task. Any other file is parsed once, whole or in windows, and
the cluster keeps its runs.
"""

from collections.abc import Sequence, Set
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.cells.profile import add_types
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.dask.windows import cut_into_windows
from leastwise.sources.files.columnar import ColumnarFile
from leastwise.sources.files.datafile import DataFile
from leastwise.sources.files.file_table import FileTable, Selected
from leastwise.sources.files.paths import Source
from leastwise.sources.files.text.delimited import TextFile, Window
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, pick, run_length
from leastwise.sources.table import Request

_RUNS_IN_A_SLICE = 4  # of a columnar file


class _FileTasks(NamedTuple):
    """The tasks that give the rows of one file, or of one window of a text file."""

    file: DataFile
    parts: list[Any]
    to_profile: list[Any]  # tasks for the cells that the profiles need to see
    sizes: list[int] | None  # of the parts; None if the parts themselves are profiled, which will tell


class _ParsedFile(NamedTuple):
    """What a worker keeps of a file or a window that it has parsed."""

    runs: list[pl.DataFrame]
    file: DataFile  # with what the parsing has taught it, such as its remarks


class RemoteFileTable(FileTable):
    """Files that the client and the workers see at the same paths. The client reads only their headers."""

    store: Workers

    def __init__(
        self, sources: Sequence[Source], request: Request | None, reading: Reading, subject: str, scheduler: Any
    ) -> None:
        if not all(source.path for source in sources):
            raise LeastwiseError("Workers cannot read a pipe. Save the data where they can all see it.")
        self._scheduler = scheduler
        super().__init__(sources, request, replace(reading, progress=None), subject)

    def _load(self, as_written: Set[str]) -> None:
        """Make the tasks for every file, and have the workers fill the profiles."""
        self.store = Workers(self._scheduler)
        file_tasks = self._make_tasks(list(self._opened(as_written)))
        to_profile = [task for tasks in file_tasks for task in tasks.to_profile]
        profiled_sizes = iter(self.store.profile_parts(to_profile, self._profiles))
        file_sizes = []
        for tasks in file_tasks:
            counted_sizes = list(islice(profiled_sizes, len(tasks.to_profile)))
            sizes = counted_sizes if tasks.sizes is None else tasks.sizes
            self.store.parts += tasks.parts
            self.store.sizes += sizes
            file_sizes.append(sum(sizes))
        self._files = [tasks.file for tasks in file_tasks]
        *self._starts, self.size = accumulate(file_sizes, initial=0)

    def _make_tasks(self, opened: Sequence[tuple[DataFile, Selected]]) -> list[_FileTasks]:
        """Return the tasks of each file or window in order. All that need parsing are parsed side by side."""
        parsings = [self._start_parsing(file, selected) for file, selected in opened]
        outlines = iter(self.store.compute([delayed(_outline, parsing) for tasks in parsings for parsing in tasks]))
        file_tasks = []
        for (file, selected), tasks in zip(opened, parsings, strict=True):
            if isinstance(file, ColumnarFile):
                file_tasks.append(self._slice_columnar(file, selected))
            for parsing in tasks:
                run_count, parsed_file = next(outlines)
                parts = [delayed(partial(_take_run, run), parsing) for run in range(run_count)]
                file_tasks.append(_FileTasks(parsed_file, parts, to_profile=parts, sizes=None))
        return file_tasks

    def _start_parsing(self, file: DataFile, selected: Selected) -> list[Any]:
        """Return a kept task that parses each window of a file. A columnar file needs none."""
        if isinstance(file, ColumnarFile):
            return []
        windows = cut_into_windows(file, self.store)
        return self.store.keep([delayed(partial(_parse, file, selected, window)) for window in windows])

    def _slice_columnar(self, file: DataFile, selected: Selected) -> _FileTasks:
        """Return the tasks of a columnar file. Only the columns whose types leave a doubt are read to be profiled."""
        with self._guard(file):
            rows = next(selected.runs(file)).lazy()
            height = file.height
            dtypes = rows.collect_schema()
        doubtful = add_types(self._profiles, dtypes, height)
        step = _RUNS_IN_A_SLICE * run_length(len(self._profiles))
        starts = range(0, height, step)

        def slices(query: pl.LazyFrame) -> list[Any]:
            return [delayed(partial(_collect, file.source, file.kind, query.slice(start, step))) for start in starts]

        return _FileTasks(
            file,
            parts=slices(rows),
            to_profile=slices(pick(rows, doubtful)) if doubtful else [],
            sizes=[min(step, height - start) for start in starts],
        )


# The functions below run on the workers.


def _collect(source: Source, kind: str, query: pl.LazyFrame) -> pl.DataFrame:
    """Return the rows of a query on a file, and refuse a file that has changed."""
    with source.guard(kind, *POLARS_FAULTS):
        frame = query.collect()
    source.check(needed=True)
    return frame


def _parse(file: DataFile, selected: Selected, window: Window | None) -> _ParsedFile:
    """Return the selected columns of a file, or of one window of it."""
    file = deepcopy(file)
    if isinstance(file, TextFile):
        file.window = window
        file.continues = bool(window and window.start)
    with file.source.guard(file.kind, *POLARS_FAULTS):
        runs = [run.collect() if isinstance(run, pl.LazyFrame) else run for run in selected.runs(file)]
    file.source.check(needed=True)
    return _ParsedFile(runs, file)


def _outline(parsed: _ParsedFile) -> tuple[int, DataFile]:
    """Return what the client needs of a parsed file: the number of its runs, and the file without its rows."""
    return len(parsed.runs), parsed.file


def _take_run(index: int, parsed: _ParsedFile) -> pl.DataFrame:
    return parsed.runs[index]
