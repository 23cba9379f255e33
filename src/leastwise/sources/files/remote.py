"""Files that Dask's workers read. Each worker profiles its parts, and the usual decisions follow."""

import re
from collections.abc import Sequence, Set
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.cells.profile import add_types
from leastwise.sources.files.columnar import ColumnarFile
from leastwise.sources.files.datafile import DataFile
from leastwise.sources.files.delimited import TextFile, Window
from leastwise.sources.files.file_table import FileTable, Selected
from leastwise.sources.files.paths import Source
from leastwise.sources.reading import Reading
from leastwise.sources.scheduler import Workers, delayed
from leastwise.sources.store import POLARS_FAULTS, pick, run_length
from leastwise.sources.table import Request

PART_BYTES = 2**26  # of text
PART_RUNS = 4  # of a columnar file


def _slice(source: Source, kind: str, rows: pl.LazyFrame) -> pl.DataFrame:
    with source.guard(kind, *POLARS_FAULTS):
        frame = rows.collect()
    source.check(needed=True)
    return frame


def _counts(source: Source, start: int, stop: int) -> tuple[int, int, int, int]:
    """The quotes and lines here, and the bytes and lines to the end of the record if this is within quotes."""
    with source.guard(), source.open() as stream:
        stream.seek(start)
        data = stream.read(stop - start)
    match = re.match(rb'[^"]*+"(?:[^"\n]++|"[^"]*+")*+\n', data)
    rest = match[0] if match else b""
    return data.count(b'"'), data.count(b"\n"), len(rest), rest.count(b"\n")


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
            marks = range(PART_BYTES, source.size - PART_BYTES // 2, PART_BYTES)
            cuts = sorted({0, source.size, *(stream.seek(mark) + len(stream.readline()) for mark in marks)})
        counts = self.store.compute([delayed(partial(_counts, source, a, b)) for a, b in pairwise(cuts)])
        starts, quotes, lines = [], 0, 0
        for cut, (more_quotes, more_lines, rest, rest_lines) in zip(cuts, counts, strict=False):
            if quotes % 2 == 0:
                starts.append((cut, lines))
            elif rest and cut + rest < source.size:
                starts.append((cut + rest, lines + rest_lines))
            quotes += more_quotes
            lines += more_lines
        edges = pairwise([*dict.fromkeys(starts), (source.size, lines)])
        return [Window(start, stop, before) for (start, before), (stop, _) in edges]
