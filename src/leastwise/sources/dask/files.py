"""Files that Dask's workers read. Each worker profiles its parts, and the usual decisions follow."""

from collections.abc import Sequence, Set
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.cells.profile import add_types
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.files.columnar import ColumnarFile
from leastwise.sources.files.datafile import DataFile
from leastwise.sources.files.file_table import FileTable, Selected
from leastwise.sources.files.paths import Source
from leastwise.sources.files.text.delimited import TextFile, Window
from leastwise.sources.files.text.records import LONGEST_FIELD, record_end
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, pick, run_length
from leastwise.sources.table import Request

PART_BYTES = 2**26  # of text
PART_RUNS = 4  # of a columnar file


def _slice(source: Source, kind: str, rows: pl.LazyFrame) -> pl.DataFrame:
    with source.guard(kind, *POLARS_FAULTS):
        frame = rows.collect()
    source.check(needed=True)
    return frame


def _window_end(source: Source, sep: str, start: int, cut: int) -> tuple[int, int]:
    """Where the records from `start` first end at or after the cut, and how many lines they take."""
    if start >= cut:
        return start, 0
    with source.guard(), source.open() as stream:
        stream.seek(start)
        data = stream.read(cut - start + LONGEST_FIELD) + stream.readline()
    end = cut - start
    if data.find(b'"', 0, end) >= 0:
        end = record_end(data + b"\n", sep, end)
    return min(start + end, source.size), data.count(b"\n", 0, end)


def _parse(file: DataFile, selected: Selected, window: Window | None) -> tuple[list[pl.DataFrame], DataFile]:
    file = deepcopy(file)
    if isinstance(file, TextFile):
        file.window, file.continues = window, bool(window and window.start)
    with file.source.guard(file.kind, *POLARS_FAULTS):
        runs = [run.lazy().collect() if isinstance(run, pl.LazyFrame) else run for run in selected.runs(file)]
    file.source.check(needed=True)
    return runs, file


def _about(parsed: tuple[list[pl.DataFrame], DataFile]) -> tuple[int, DataFile]:
    return len(parsed[0]), parsed[1]


def _run(index: int, parsed: tuple[list[pl.DataFrame], DataFile]) -> pl.DataFrame:
    return parsed[0][index]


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
        self.store = workers = Workers(self._scheduler)
        opened = list(self._opened(as_written))
        parsing = {
            index: workers.keep([delayed(partial(_parse, file, selected, window)) for window in self._windows(file)])
            for index, (file, selected) in enumerate(opened)
            if not isinstance(file, ColumnarFile)
        }
        about = iter(workers.compute([delayed(_about, task) for tasks in parsing.values() for task in tasks]))
        self._files, firsts, profiled, sizes = [], [], list[Any](), list[int | None]()
        for index, (file, selected) in enumerate(opened):
            for task in parsing.get(index, [None]):
                firsts.append(len(sizes))
                if task is None:
                    parts, heights, needed = self._slices(file, selected)
                    self._files.append(file)
                    profiled += needed
                else:
                    count, parsed = next(about)
                    parts, heights = [delayed(partial(_run, run), task) for run in range(count)], [None] * count
                    self._files.append(parsed)
                    profiled += parts
                workers.parts += parts
                sizes += heights
        found = dict(zip((part.key for part in profiled), workers.profile_parts(profiled, self._profiles), strict=True))
        workers.sizes = [found[p.key] if size is None else size for p, size in zip(workers.parts, sizes, strict=True)]
        starts = np.cumsum([0, *workers.sizes]).tolist()
        self._starts, self.size = [starts[first] for first in firsts], starts[-1]

    def _slices(self, file: DataFile, selected: Selected) -> tuple[list[Any], Sequence[int | None], list[Any]]:
        """Tasks that read a columnar file anew on each pass, their heights, and tasks for the cells to be profiled."""
        with self._guard(file):
            rows = next(selected.runs(file)).lazy()
            height, dtypes = file.height, rows.collect_schema()
        needed = add_types(self._profiles, dtypes, height)
        step = PART_RUNS * run_length(len(self._profiles))
        starts = range(0, height, step)

        def tasks(frame: pl.LazyFrame) -> list[Any]:
            return [delayed(partial(_slice, file.source, file.kind, frame.slice(start, step))) for start in starts]

        return tasks(rows), [min(step, height - start) for start in starts], tasks(pick(rows, needed)) if needed else []

    def _windows(self, file: DataFile) -> list[Window | None]:
        """Cut a large text file at ends of lines, but never within quotes."""
        source = file.source
        if not isinstance(file, TextFile) or source.size < 2 * PART_BYTES or not file.can_be_cut:
            return [None]
        with source.guard(), source.open() as stream:
            body = sum(len(stream.readline()) for _ in range(file.header_lines))
            marks = range(body + PART_BYTES, source.size - PART_BYTES // 2, PART_BYTES)
            cuts = sorted({stream.seek(mark) + len(stream.readline()) for mark in marks})
        # A stray quote, as in 12" pipe, opens nothing, so counting quotes cannot tell whether a cut is within one.
        # Each part is read as if a record began with it, and again if the part before proves to run past that.
        starts, ends = [body, *cuts], dict[tuple[int, int], tuple[int, int]]()
        while unread := [part for part in zip(starts, cuts, strict=False) if part not in ends]:
            tasks = [delayed(partial(_window_end, source, file.sep, *part)) for part in unread]
            ends.update(zip(unread, self.store.compute(tasks), strict=True))
            starts = [body, *(ends[part][0] for part in zip(starts, cuts, strict=False))]
        windows: list[Window | None] = []
        start, lines_before, lines = 0, 0, file.header_lines
        for stop, more_lines in map(ends.__getitem__, zip(starts, cuts, strict=False)):
            lines += more_lines
            if start < stop < source.size:
                windows.append(Window(start, stop, lines_before))
                start, lines_before = stop, lines
        return [*windows, Window(start, source.size, lines_before)]
