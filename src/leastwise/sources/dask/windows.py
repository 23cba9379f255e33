"""The cutting of a large text file into windows of whole records, which the workers can read side by side."""

from functools import partial
from typing import NamedTuple

from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.files.datafile import DataFile
from leastwise.sources.files.paths import Source
from leastwise.sources.files.text.delimited import TextFile, Window
from leastwise.sources.files.text.records import LONGEST_FIELD, record_end

PART_BYTES = 2**26  # that a window aims to hold


class _WindowEnd(NamedTuple):
    """Where some records end, in bytes, and how many lines they take."""

    stop: int
    lines: int


def cut_into_windows(file: DataFile, workers: Workers) -> list[Window | None]:
    """Return the windows of a file, which are cut at ends of lines but never within quotes. None is a whole file."""
    source = file.source
    if not isinstance(file, TextFile) or source.size < 2 * PART_BYTES or not file.can_be_cut:
        return [None]
    windows: list[Window | None] = []
    start = 0
    lines_before = 0
    lines_so_far = file.header_lines
    for end in _find_window_ends(file, workers):
        lines_so_far += end.lines
        if start < end.stop < source.size:
            windows.append(Window(start, end.stop, lines_before))
            start = end.stop
            lines_before = lines_so_far
    return [*windows, Window(start, source.size, lines_before)]


def _find_window_ends(file: TextFile, workers: Workers) -> list[_WindowEnd]:
    """Return the end of each window but the last.

    A stray quote, as in 12" pipe, opens nothing, so counting quotes cannot tell whether a cut is within one. Each
    window is read as if a record began with it, and again if the window before proves to run past that.
    """
    source = file.source
    with source.guard(), source.open() as stream:
        body_start = sum(len(stream.readline()) for _ in range(file.header_lines))
        targets = range(body_start + PART_BYTES, source.size - PART_BYTES // 2, PART_BYTES)
        cuts = sorted({stream.seek(target) + len(stream.readline()) for target in targets})

    known_ends: dict[tuple[int, int], _WindowEnd] = {}  # by start and cut
    stops = cuts
    while True:
        spans = list(zip([body_start, *stops], cuts, strict=False))
        unread = [span for span in spans if span not in known_ends]
        if not unread:
            return [known_ends[span] for span in spans]
        tasks = [delayed(partial(_read_window_end, source, file.sep, start, cut)) for start, cut in unread]
        known_ends.update(zip(unread, workers.compute(tasks), strict=True))
        stops = [known_ends[span].stop for span in spans]


def _read_window_end(source: Source, sep: str, start: int, cut: int) -> _WindowEnd:
    """Return where the records from `start` first end at or after the cut. This runs on a worker."""
    if start >= cut:
        return _WindowEnd(start, 0)
    with source.guard(), source.open() as stream:
        stream.seek(start)
        data = stream.read(cut - start + LONGEST_FIELD) + stream.readline()
    length = cut - start
    if data.find(b'"', 0, length) >= 0:
        length = record_end(data + b"\n", sep, length)
    return _WindowEnd(min(start + length, source.size), data.count(b"\n", 0, length))
