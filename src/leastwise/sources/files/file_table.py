"""One file or several, as one table."""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, counted
from leastwise.notes import Note, note
from leastwise.sources import names, totals
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.levels import RUN
from leastwise.sources.cells.profile import Profile, add_run, add_types
from leastwise.sources.cells.spellings import POINT
from leastwise.sources.files.datafile import DataFile, EmptyFile, WantedColumn
from leastwise.sources.files.formats import open_file
from leastwise.sources.files.narrowing import Narrowing, narrowed
from leastwise.sources.files.paths import Source
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, Scan, Store, ahead, pick, run_length, streamed
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Request

T = TypeVar("T")

_LARGE_BYTES = 2**25  # in a larger file, one run is stored while the next is read
_DIGITS_ONLY_FORMAT = "(%[a-zA-Z])+"  # a date format such as %Y%m%d, whose dates look like integers


class Selected(NamedTuple):
    """What the table takes from one file: columns that it stores, and constants for those that it does not."""

    wanted: Mapping[str, WantedColumn]
    added: Sequence[pl.Expr]

    def runs(self, file: DataFile) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """Yield the file's runs, with all the table's columns."""
        with closing(file.runs(self.wanted)) as runs:
            for run in runs:
                yield run.with_columns(self.added) if self.added else run


class _WholeFile(NamedTuple):
    """A file that workers may have read in several parts, and the rows of the table that came from it."""

    parts: Sequence[DataFile]
    start: int
    stop: int


class FileTable(StreamTable):
    """The rows of files, one file after another. They are read once here, to learn what each column holds."""

    _files: list[DataFile]  # those that are not empty
    _starts: list[int]  # the row of the table at which each begins

    def __init__(self, sources: Sequence[Source], request: Request | None, reading: Reading, subject: str) -> None:
        """Without a request, every column is read for showing. `subject` is what the user called the data."""
        self._sources = sources
        self._request = request
        self._reading = reading
        as_written: set[str] = set()  # the columns that must not be narrowed
        while True:
            self._profiles = {}
            self._load(as_written)
            self.sheets = self._files[0].sheets
            self.may_be_hand_typed = any(file.may_be_hand_typed for file in self._files)
            origin = self._origin(self._skip_totals())
            self.columns = decide(self._profiles, origin)
            to_read_again = self._wrongly_narrowed() - as_written
            if not to_read_again or not self.may_be_hand_typed:
                break
            as_written |= to_read_again
        self._settle(subject, origin)

    @property
    def _takes_every_column(self) -> bool:
        return self._request is None or self._request.verbatim

    def _wrongly_narrowed(self) -> set[str]:
        """Return the columns that proved to be text after some runs were made numbers, and so lost their spelling."""
        wrong = set()
        for name, column in self.columns.items():
            is_text = column.levels and column.levels.keys.dtype == pl.String
            if is_text and any(dtype.is_numeric() for dtype in self._profiles[name].dtypes):
                wrong.add(name)
        return wrong

    def _load(self, as_written: Set[str]) -> None:
        """Read every file into the store, and profile its columns."""
        self.store = Store()
        self.size = 0
        self._starts = []
        total_bytes = sum(source.size for source in self._sources)
        bytes_read = 0
        for file, selected in self._opened(as_written):
            source = file.source
            self._starts.append(self.size)
            reader = selected.runs(file)
            runs = ahead(reader) if source.size > _LARGE_BYTES else reader
            with self._guard(file), closing(reader), closing(runs):
                for run in runs:
                    self.size += self._add_run(run, file)
                    if self._reading.progress:
                        self._reading.progress((bytes_read + file.share_read * source.packed_size) / total_bytes)
            source.check(needed=False)
            bytes_read += source.packed_size
        if self._reading.progress:
            self._reading.progress(1.0)

    def _add_run(self, run: pl.DataFrame | pl.LazyFrame, file: DataFile) -> int:
        """Profile and store a run, and return its height. A lazy run stays in its file unless it fits in memory."""
        if isinstance(run, pl.DataFrame):
            if run.height:
                add_run(self._profiles, run)
                self.store.add(run)
            return run.height
        width = len(self._profiles)
        run_rows = run_length(width)
        if self.store.has_room(file.height * width):
            return sum(self._add_run(part, file) for part in run.collect().iter_slices(run_rows))
        to_profile = add_types(self._profiles, run.collect_schema(), file.height)
        if to_profile:
            for part in streamed(pick(run, to_profile), run_rows):
                add_run(self._profiles, part)
        self.store.add(Scan(run, run_rows, partial(self._guard, file)))
        return file.height

    def _opened(self, as_written: Set[str]) -> Iterator[tuple[DataFile, Selected]]:
        """Yield each file that is not empty, and what to take from it. The first settles which columns there are."""
        self._files = []
        refusal = None
        for source in self._sources:
            try:
                file = self._open(source)
            except EmptyFile as empty:
                refusal = empty
                continue
            # An index that is not stored is there only to be named, and is not shown among the columns.
            in_file = file.names if self._takes_every_column else names.with_index(file.names, file.index)
            from_folders = {name: value for name, value in source.constants.items() if name not in in_file}
            columns = [*in_file, *from_folders]
            positions = self._find_columns(file, columns) if self._files else self._choose_columns(file, columns)
            self._files.append(file)
            constants = dict(enumerate(from_folders.values(), start=len(in_file)))
            yield file, self._select(file, positions, constants, as_written)
        if refusal and not self._files:
            raise refusal
        self._empty_count = len(self._sources) - len(self._files)

    def _open(self, source: Source) -> DataFile:
        """Return the source's reader, set up for the request and for the search for totals."""
        requested = self._request.names if self._request else ()
        sought_in_file = [name for name in requested if not names.holds(source.constants, [name])]
        file = open_file(source, sought_in_file, self._reading)
        file.every_row = bool(self._request and self._request.every_row)
        file.total_search_columns = totals.examined_columns(file.names, self._request, self._reading)
        is_first_or_last = source is self._sources[0] or source is self._sources[-1]
        file.keeps_ends = is_first_or_last and bool(file.total_search_columns)
        return file

    def _choose_columns(self, file: DataFile, columns: list[str]) -> dict[str, int]:
        """Start a profile for each of the table's columns, and return where the first file has them."""
        positions, roles = names.select(self._request, columns, file.index, file.source.name)
        for name, position in positions.items():
            self._profiles[name] = Profile(name, roles[name], self._reading, file.value_labels.get(position))
        self.descriptions = _by_name(file.descriptions, positions)
        self.periods = _by_name(file.periods, positions)
        self.ordered = frozenset(name for name, position in positions.items() if position in file.ordered)
        self.value_labels = {name: profile.value_labels for name, profile in self._profiles.items()}
        return positions

    def _find_columns(self, file: DataFile, columns: list[str]) -> dict[str, int]:
        """Return where a later file has the table's columns."""
        if self._takes_every_column:
            distinct_names, _ = names.select_all(columns)
            columns = list(distinct_names)
        sought = list(self._profiles)
        if self._request is not None and self._request.verbatim:  # A column that is only passed through may be absent.
            sought = [name for name in sought if names.holds(columns, [name])]
        return {name: names.position(name, columns, file.source.name) for name in sought}

    def _select(
        self, file: DataFile, positions: Mapping[str, int], constants: Mapping[int, str | None], as_written: Set[str]
    ) -> Selected:
        """Return what to take from a file. `constants` are the values that its folders give, by position."""
        digits_are_dates = re.fullmatch(_DIGITS_ONLY_FORMAT, self._reading.date_format or "")
        wanted = {}
        added = []
        for name, position in positions.items():
            profile = self._profiles[name]
            if name in as_written or digits_are_dates or "verbatim" in profile.roles:
                narrowing = Narrowing.NONE
            elif profile.levels_asked:
                narrowing = Narrowing.INTEGERS
            else:
                narrowing = Narrowing.NUMBERS

            if position in constants:
                added.append(_folder_constant(constants[position], narrowing).alias(name))
            else:
                wanted[name] = WantedColumn(position, narrowing)
                if declared_order := file.categories(position):
                    profile.add_type(declared_order, 0)
        added += [pl.lit(None).alias(name) for name in self._profiles if name not in positions]
        return Selected(wanted, added)

    def _skip_totals(self) -> list[Note]:
        """Take out rows of totals, and return what to say of them.

        Each file has its own totals. Those of a set are alike, so the first and last show whether to search them all.
        """
        whole_files = self._whole_files()
        if not any(map(_may_have_totals, whole_files)):
            return []
        skipped = []
        remarks = []
        for whole in whole_files:
            file = self._open(whole.parts[0].source)
            locate = partial(self._place, start=whole.start)
            with self._guard(file), closing(file.first_runs()) as runs:
                rows, file_remarks = totals.rows_to_skip(_columns_of(runs), locate, self._request, self._reading)
            skipped.append(whole.start + rows)
            remarks += file_remarks
        self._skip(np.concatenate(skipped))
        return remarks

    def _whole_files(self) -> list[_WholeFile]:
        """Return the files, with the parts of each gathered together."""
        first_parts = [index for index, file in enumerate(self._files) if not file.continues]
        bounds = pairwise([*first_parts, len(self._files)])
        starts = [*self._starts, self.size]
        return [_WholeFile(self._files[first:stop], starts[first], starts[stop]) for first, stop in bounds]

    def _origin(self, remarks_on_totals: list[Note]) -> Origin:
        """Return what the decisions about columns need to know of the files."""
        files = self._files
        remarks = [remark for file in files for remark in file.remarks]
        remarks += remarks_on_totals
        if self._empty_count:
            remarks.append(note("empty_files", "skipped {files}", files=counted(self._empty_count, "empty file")))
        return Origin(
            self._cells,
            self.locate,
            may_be_hand_typed=self.may_be_hand_typed,
            comma_separated=all(file.comma_separated for file in files),
            marks={POINT for file in files if file.saw_decimal_point},
            decimal_marks_in_head=lambda: {mark for file in files for mark in file.decimal_marks_in_head()},
            remarks=remarks,
        )

    @staticmethod
    def _guard(file: DataFile) -> AbstractContextManager[None]:
        return file.source.guard(file.kind, *POLARS_FAULTS)

    def _check(self) -> None:
        for source in self._sources:
            source.check(needed=False)  # A file that is gone is refused when its rows are wanted.

    def _place(self, row: int, start: int = 0) -> str:
        """Return where the user would find a row, which is counted from row `start` of the table."""
        index = bisect_right(self._starts, start + row) - 1
        file = self._files[index]
        place = file.locate(start + row - self._starts[index])
        return place if len(self._sources) == 1 else f"{place} of {file.source.name}"


def _by_name(by_position: Mapping[int, T], positions: Mapping[str, int]) -> dict[str, T]:
    return {name: by_position[position] for name, position in positions.items() if position in by_position}


def _folder_constant(text: str | None, narrowing: Narrowing) -> pl.Expr:
    """Return a column that holds the value in a folder's name, as an integer or as text."""
    cell = pl.Series([text], dtype=pl.String)
    cell = narrowed(cell, min(narrowing, Narrowing.INTEGERS), na=(), decimal_mark=None)
    return pl.lit(cell[0], cell.dtype)


def _columns_of(runs: Iterable[pl.DataFrame | pl.LazyFrame]) -> Iterator[list[pl.Series]]:
    """Yield each run's columns, reading a lazy run a piece at a time."""
    for run in runs:
        frames = streamed(run, RUN) if isinstance(run, pl.LazyFrame) else [run]
        for frame in frames:
            yield frame.get_columns()


def _may_have_totals(whole: _WholeFile) -> bool:
    """Return whether the file kept its first and last rows, and those are reason to search it."""
    if not whole.parts[0].keeps_ends:
        return False
    try:
        ends = totals.ends_of(run for part in whole.parts for run in part.ends())
    except (LeastwiseError, *POLARS_FAULTS):  # A column that the model does not use is no cause for a refusal.
        return False
    return totals.gives_cause(ends.get_columns(), whole.stop - whole.start)
