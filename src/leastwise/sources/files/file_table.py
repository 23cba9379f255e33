"""One file or several, as one table."""

import re
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, counted
from leastwise.notes import Note, note
from leastwise.sources import names
from leastwise.sources.cells.decisions import Origin, decide
from leastwise.sources.cells.levels import RUN
from leastwise.sources.cells.profile import Profile, add_run, add_types
from leastwise.sources.cells.spellings import POINT
from leastwise.sources.files.datafile import DataFile, EmptyFile, Narrowing, Wanted, narrowed
from leastwise.sources.files.formats import open_file
from leastwise.sources.files.paths import Source
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, Scan, Store, ahead, pick, run_length, streamed
from leastwise.sources.streams import StreamTable
from leastwise.sources.table import Request
from leastwise.sources.totals import search as totals

_LARGE_BYTES = 2**25  # in a larger file, one run is stored while the next is read


class Selected(NamedTuple):
    """A file's own columns that are wanted, and those that its folders give."""

    wanted: Mapping[str, Wanted]
    added: Sequence[pl.Expr]

    def runs(self, file: DataFile) -> Generator[pl.DataFrame | pl.LazyFrame]:
        with closing(file.runs(self.wanted)) as runs:
            for run in runs:
                yield run.with_columns(self.added) if self.added else run


class FileTable(StreamTable):
    def __init__(self, sources: Sequence[Source], request: Request | None, reading: Reading, subject: str) -> None:
        """Without a request, every column is read for showing. `subject` is what the user called the data."""
        self._sources, self._request, self._reading = sources, request, reading
        as_written: set[str] = set()
        while True:
            self._profiles = {}
            self._load(as_written)
            self.by_hand = any(file.by_hand for file in self._files)
            origin = self._origin(self._skip_totals())
            self.columns = decide(self._profiles, origin)
            # Runs that were made numbers before their column proved to be text have lost their spelling.
            text = (n for n, column in self.columns.items() if column.levels and column.levels.keys.dtype == pl.String)
            lost = {n for n in text if any(dtype.is_numeric() for dtype in self._profiles[n].dtypes)} - as_written
            if not lost or not self.by_hand:
                break
            as_written |= lost
        self._settle(subject, origin)

    def _skip_totals(self) -> list[Note]:
        """Each file has its own totals. Those of a set are alike, so the first and last speak for all."""
        begins = [at for at, file in enumerate(self._files) if not file.continues]
        starts = [*self._starts, self.size]
        spans = [(self._files[a:b], starts[a], starts[b]) for a, b in pairwise([*begins, len(self._files)])]
        if not any(_gives_cause(parts, stop - start) for parts, start, stop in spans if parts[0].keeps_ends):
            return []
        skipped, remarks = [], []
        for (first, *_), start, _ in spans:
            file = self._open(first.source)
            with self._guard(file), closing(file.first_runs()) as runs:
                frames = (streamed(run, RUN) if isinstance(run, pl.LazyFrame) else [run] for run in runs)
                cells = (frame.get_columns() for frame in chain.from_iterable(frames))
                rows, said = totals.rows_to_skip(cells, partial(self._place, start=start), self._request, self._reading)
            skipped.append(start + rows)
            remarks += said
        self._skip(np.concatenate(skipped))
        return remarks

    def _open(self, source: Source) -> DataFile:
        asked = self._request.names if self._request else ()
        file = open_file(source, [name for name in asked if not names.holds(source.constants, [name])], self._reading)
        file.every_row = bool(self._request and self._request.every_row)
        outer = source is self._sources[0] or source is self._sources[-1]
        file.examined = totals.examined(file.names, self._request, self._reading)
        file.keeps_ends = outer and bool(file.examined)
        return file

    def _opened(self, as_written: Set[str]) -> Iterator[tuple[DataFile, Selected]]:
        """Each file that is not empty, and what to take from it. The first one starts the profiles."""
        self._files: list[DataFile] = []
        refusal = None
        for source in self._sources:
            try:
                file = self._open(source)
            except EmptyFile as empty:
                refusal = empty
                continue
            # An index that is not stored is there only to be named, and is not shown among the columns.
            shown = self._request is None or self._request.verbatim
            columns = file.names if shown else names.with_index(file.names, file.index)
            constants = {key: value for key, value in source.constants.items() if key not in columns}
            positions = self._positions(file, [*columns, *constants])
            self._files.append(file)
            yield file, self._selected(file, positions, dict(enumerate(constants.values(), len(columns))), as_written)
        if refusal and not self._files:
            raise refusal
        self._empty = len(self._sources) - len(self._files)

    def _load(self, as_written: Set[str]) -> None:
        self.store, self._starts, self.size = Store(), list[int](), 0
        total, done = sum(source.size for source in self._sources), 0
        for file, selected in self._opened(as_written):
            source, reader = file.source, selected.runs(file)
            self._starts.append(self.size)
            runs = ahead(reader) if source.size > _LARGE_BYTES else reader
            with self._guard(file), closing(reader), closing(runs):
                for run in runs:
                    self.size += self._add(run, file)
                    if self._reading.progress:
                        self._reading.progress((done + file.done * source.packed_size) / total)
            source.check(needed=False)
            done += source.packed_size
        if self._reading.progress:
            self._reading.progress(1.0)

    def _positions(self, file: DataFile, columns: list[str]) -> dict[str, int]:
        """Where this file has each column. The first file settles which columns there are."""
        if self._files:
            every = self._request is None or self._request.verbatim
            keys = list(names.select_all(columns)[0]) if every else columns
            # A column that is only passed through may be absent from a later file.
            optional = self._request is not None and self._request.verbatim
            present = (name for name in self._profiles if not optional or names.holds(keys, [name]))
            return {name: names.position(name, keys, file.source.name) for name in present}
        positions, roles = names.select(self._request, columns, file.index, file.source.name)
        for name, position in positions.items():
            self._profiles[name] = Profile(name, roles[name], self._reading, file.value_labels.get(position))
        self.descriptions = {n: file.descriptions[i] for n, i in positions.items() if i in file.descriptions}
        self.ordered = frozenset(name for name, i in positions.items() if i in file.ordered)
        self.periods = {name: file.periods[i] for name, i in positions.items() if i in file.periods}
        self.value_labels = {name: profile.value_labels for name, profile in self._profiles.items()}
        return positions

    def _selected(
        self, file: DataFile, positions: Mapping[str, int], constants: Mapping[int, str | None], as_written: Set[str]
    ) -> Selected:
        wanted, added = {}, []
        digits_are_dates = re.fullmatch("(%[a-zA-Z])+", self._reading.date_format or "")
        for name, position in positions.items():
            profile = self._profiles[name]
            narrowing = Narrowing.INTEGERS if profile.levels_asked else Narrowing.NUMBERS
            if name in as_written or digits_are_dates or "verbatim" in profile.roles:
                narrowing = Narrowing.NONE
            if position not in constants:
                wanted[name] = Wanted(position, narrowing)
                if order := file.categories(position):
                    profile.add_type(order, 0)
            else:
                value = pl.Series([constants[position]], dtype=pl.String)
                value = narrowed(value, min(narrowing, Narrowing.INTEGERS), (), None)
                added.append(pl.lit(value[0], value.dtype).alias(name))
        added += [pl.lit(None).alias(name) for name in self._profiles if name not in positions]
        return Selected(wanted, added)

    def _add(self, run: pl.DataFrame | pl.LazyFrame, file: DataFile) -> int:
        if isinstance(run, pl.DataFrame):
            if run.height:
                add_run(self._profiles, run)
                self.store.add(run)
            return run.height
        height, rows = file.height, run_length(len(self._profiles))
        if self.store.has_room(height * len(self._profiles)):
            return sum(self._add(part, file) for part in run.collect().iter_slices(rows))
        needed = add_types(self._profiles, run.collect_schema(), height)
        for part in streamed(pick(run, needed), rows) if needed else ():
            add_run(self._profiles, part)
        self.store.add(Scan(run, rows, partial(self._guard, file)))
        return height

    @staticmethod
    def _guard(file: DataFile) -> AbstractContextManager[None]:
        return file.source.guard(file.kind, *POLARS_FAULTS)

    def _origin(self, remarks: list[Note]) -> Origin:
        files = self._files
        remarks = [*(remark for file in files for remark in file.remarks), *remarks]
        if self._empty:
            remarks.append(note("empty_files", "skipped {files}", files=counted(self._empty, "empty file")))
        return Origin(
            self._cells,
            self.locate,
            by_hand=self.by_hand,
            comma_separated=all(file.comma_separated for file in files),
            marks={POINT for file in files if file.shows_point},
            other_marks=lambda: {mark for file in files for mark in file.other_marks()},
            remarks=remarks,
        )

    def _check(self) -> None:
        for source in self._sources:
            source.check(needed=False)  # a file that is gone is refused when its rows are wanted

    def _place(self, row: int, start: int = 0) -> str:
        index = bisect_right(self._starts, start + row) - 1
        place = self._files[index].locate(start + row - self._starts[index])
        return place if len(self._sources) == 1 else f"{place} of {self._files[index].source.name}"


def _gives_cause(parts: Sequence[DataFile], size: int) -> bool:
    try:
        ends = totals.ends_of(run for part in parts for run in part.ends())
    except (LeastwiseError, *POLARS_FAULTS):  # A column that the model does not use is no cause for a refusal.
        return False
    return totals.gives_cause(ends.get_columns(), size)
