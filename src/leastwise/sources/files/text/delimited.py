"""Delimited text: checked here for its shape, and parsed by Polars."""

import io
import lzma
import re
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import closing
from copy import copy
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Integers
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.notes import note
from leastwise.sources.cells.spellings import COMMA, POINT, QUOTED, is_number, shown_marks
from leastwise.sources.files import grid
from leastwise.sources.files.datafile import DataFile, EmptyFile, Wanted, have_leading_zeros, narrowed
from leastwise.sources.files.paths import Source
from leastwise.sources.files.text import records
from leastwise.sources.files.text.dialect import cells, find_layout
from leastwise.sources.files.text.records import Block, Decoder, by_signature, record_blocks, unix_lines
from leastwise.sources.indexes import unnamed_index
from leastwise.sources.names import ROW_NAMES
from leastwise.sources.reading import Reading
from leastwise.sources.store import overlapped
from leastwise.sources.totals.search import FEW, NAMES
from leastwise.sources.totals.summaries import EDGE

_FAULTS = (EOFError, zlib.error, lzma.LZMAError, pl.exceptions.PolarsError)
_HEAD_BYTES = 2**19
_SAMPLE_ROWS = 1000  # of a large file, from which its plain columns are first learnt
_NOT_TABLES = {rb"\s*<(!doctype|html|\?xml|table)": "HTML or XML", rb'\s*(\[\s*)?\{\s*"': "JSON", rb"%pdf": "a PDF"}

# Columns that have been plain numbers so far, with their one marker for missing. Polars parses these itself, which is
# much faster than casting text, and fails on any other cell.
_Plain = dict[str, tuple[pl.DataType, str | None]]


class Window(NamedTuple):
    """Whole records of a file, by their bytes, for one worker to parse."""

    start: int
    stop: int
    lines: int  # before them


class TextFile(DataFile):
    by_hand = True
    window: Window | None = None

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._reading = reading
        with source.guard("text", *_FAULTS), source.open() as stream:
            decoder = Decoder(stream, reading.encoding, source.name)
            with closing(decoder.blocks(_HEAD_BYTES if reading.skip is None else records.BLOCK_BYTES)) as blocks:
                start = _opening(b"".join(islice(blocks, 2)))
        self._encoding, self.can_be_cut = decoder.encoding, decoder.can_be_cut
        self._refuse_other_kinds(start[:4096])
        layout = find_layout(start if start.endswith(b"\n") else start + b"\n", names, reading)
        if layout is None and reading.skip and start.strip():
            raise LeastwiseError(f"Nothing is left of {source.name} after {counted(reading.skip, 'line')}. Lower skip.")
        if layout is None:
            raise EmptyFile.at(source)
        del layout.body[100:]
        self._layout, self._fields = layout, layout.fields
        self.names = layout.header[: self._fields]
        self.index = unnamed_index(self.names, layout.body)
        self.sep = layout.sep
        self.header_lines = layout.lines
        self.comma_separated = layout.sep == ","

    def _refuse_other_kinds(self, start: bytes) -> None:
        kind = by_signature(_NOT_TABLES, start.lower())
        if 20 * len(re.findall(rb"[\x01-\x08\x0e-\x19]|\0{16}", start)) > len(start) > 0:
            kind = "binary"
        if kind and not self._reading.sep:
            raise LeastwiseError(f"Cannot read {self.source.name}: it is {kind}, not a table. Save the data as CSV.")

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        self.remarks = list(self._layout.remarks)
        # A row's line is its position plus an offset, which changes only at blank lines and rows of several lines.
        self._changes: list[tuple[int, Integers, Integers]] = []
        self._row_names = pl.Series(dtype=pl.String)
        self._plain: _Plain = {}
        self._head, self._tail = list[bytes](), deque[bytes](maxlen=EDGE)
        positions = {column.position for column in wanted.values()}
        large = self.source.size > records.BLOCK_BYTES // 4
        learning, naming = large and len(positions) == len(wanted), self.names[0] in ROW_NAMES
        positions |= {0} if naming else set()
        with self.source.guard("text", *_FAULTS), self.source.open() as stream:
            start, stop, before = self.window or Window(0, self.source.size, 0)
            stream.seek(start)
            part = io.BytesIO(stream.read(stop - start)) if self.window else stream
            decoder, header = Decoder(part, self._encoding, self.source.name), 0 if start else self._layout.lines
            with closing(decoder.blocks(records.BLOCK_BYTES)) as blocks:
                lines = _below(header, chain(map(_opening, islice(blocks, 1)), blocks))
                found = record_blocks(lines, self._layout.sep, self.source.name)
                checked = self._checked(((b, last and stop == self.source.size) for b, last in found), before + header)
                checked = self._sampled(checked, wanted) if learning else checked
                tasks = (partial(self._parse, block, kept, positions) for block, kept in checked)
                with closing(overlapped(tasks, large)) as frames:
                    for frame in frames:
                        if naming and self._row_names.is_empty():
                            self._row_names = frame.get_column("0").cast(pl.String)
                        self.done = stream.tell() / self.source.size
                        yield self._narrowed(frame, wanted, learning)
        if decoder.encoding == "cp1252" and not self._reading.encoding:
            self.remarks.append(note("encoding", "read the text as Windows-1252"))

    def ends(self) -> Iterator[pl.DataFrame]:
        data = b"".join([*self._head, *self._tail])
        self._head, self._tail = [], deque()
        if data:
            yield self._scan(data, {}).select(map(str, self.examined)).collect()

    def _checked(self, blocks: Iterator[tuple[Block, bool]], lines_before: int) -> Iterator[tuple[Block, Flags]]:
        """Each block, and which of its records up to any footer are rows."""
        row, line = 0, lines_before + 1
        for block, last in blocks:
            spans = block.lines()
            lines = line + np.cumsum(spans) - spans
            line += int(spans.sum())
            count = self._without_footer(block) if last else len(spans)
            kept = self._rows_among(block, count)
            if not kept.any():
                continue
            self._check_fields(block, kept, lines)
            self._check_quotes(block, spans[:count], lines)
            if self.keeps_ends:
                rows, room = np.flatnonzero(kept), max(EDGE - len(self._head), 0)
                self._head += block.each(rows[:room])
                self._head += block.each(_named(block, rows[room : -EDGE if last else None]))
                self._tail += block.each(rows[room:][-EDGE:])
            offsets = lines[:count][kept] - np.arange(np.count_nonzero(kept))
            changes = np.flatnonzero(np.diff(offsets, prepend=-1))
            self._changes.append((row, changes, offsets[changes]))
            row += len(offsets)
            yield block, kept

    def _sampled(
        self, blocks: Iterator[tuple[Block, Flags]], wanted: Mapping[str, Wanted]
    ) -> Iterator[tuple[Block, Flags]]:
        """The same blocks, after learning from the first rows which columns are plain."""
        for block, kept in islice(blocks, 1):
            # Row names are quoted in messages as they were written.
            first = int(self.names[0] in ROW_NAMES)
            columns = {name: column for name, column in wanted.items() if column.position >= first}
            sample = self._parse(block, kept[:_SAMPLE_ROWS], {column.position for column in columns.values()})
            # A shallow copy shares the plain columns, but not a decimal point, which the rows below may belie.
            copy(self)._narrowed(sample, columns, learning=True)
            yield block, kept
        yield from blocks

    def _rows_among(self, block: Block, count: int) -> Flags:
        """Which of the first records are neither blank nor comments."""
        layout = self._layout
        # In a single column an empty line is a missing value.
        kept = ~block.blank(layout.sep)[:count] if self._fields > 1 else np.ones(count, np.bool_)
        if not kept.all() and self.every_row:
            kept |= block.fields()[:count] == self._fields
        elif not kept.all() and (block.fields()[:count][~kept] > 1).any():
            self.remarks.append(note("empty_lines", "skipped lines of empty cells"))
        hashed = block.hashed()
        if len(hashed := hashed[hashed < count]):
            rows = cells(unix_lines(b"".join(block.each(hashed))), layout.sep)[0]
            kept[hashed] = [not layout.is_comment(row) for row in rows]
            if not kept[hashed].all():
                self.remarks.append(note("comments", "skipped comments that begin with #"))
        return kept

    def _check_quotes(self, block: Block, spans: Integers, lines: Integers) -> None:
        """Refuse a quoted cell whose lines are each a row of the table, as between two ditto marks."""
        if self._fields < 2 or spans.max() < 2:
            return
        sep = self._layout.sep
        numeric = [
            at for at, cell in enumerate(next(iter(self._layout.body), ())) if is_number(cell) and at < self._fields
        ]
        for at in np.flatnonzero((spans > 1) & (block.quoted_seps()[: len(spans)] >= self._fields - 1)).tolist():
            rows = [row for row in cells(block.records(at, at + 1).replace(b'"', b""), sep)[0] if any(row)]
            whole = [row for row in rows if len(row) == self._fields]
            if len(whole) > max(1, len(rows) / 2) and any(all(is_number(row[i]) for row in whole) for i in numeric):
                raise LeastwiseError(
                    f"A quote at line {lines[at]} of {self.source.name} makes one cell of all up to line "
                    f"{lines[at] + spans[at] - 1}, though those lines look like rows. Remove the stray quotes."
                )

    def _without_footer(self, block: Block) -> int:
        layout = self._layout
        stop = int(np.flatnonzero(~block.blank(layout.sep)).max(initial=-1)) + 1
        if self._fields == 1:  # pandas writes a missing value on a line of its own as ""
            while stop < len(block.ends) and block.records(stop, stop + 1) == b'""\n':
                stop += 1
            if stop and block.records(stop - 1, stop) == b'""\n':
                return stop
        if not stop:
            return 0
        for count in (10, grid.TAIL_ROWS):  # the last few lines show whether there is a footer at all
            first = max(stop - count, 0)
            tail = cells(block.records(first, stop), layout.sep)[0]
            end, remarks = grid.find_end(tail, layout.header, layout.body, "line")
            if not remarks and all(map(grid.has_number, tail[-1:])):
                break
        self.remarks += remarks
        return first + end

    def _check_fields(self, block: Block, kept: Flags, lines: Integers) -> None:
        layout, fields = self._layout, block.fields()[: len(kept)]
        named, width = grid.named_width(layout.header), len(layout.header)
        odd = fields != self._fields
        if self._fields > width:
            odd |= ~block.ends_empty(self._fields - width, layout.sep)[: len(kept)]
        # Where the last column may be empty, a spare empty field could be that column, pushed along by a stray comma.
        never_empty = all(any(row[named - 1 :]) for row in layout.body if len(row) == self._fields)
        for at in np.flatnonzero(odd & kept).tolist():
            row = cells(block.records(at, at + 1), layout.sep)[0][0]
            if len(row) < named or any(row[named:]) or not (never_empty or len(row) <= max(width, self._fields)):
                advice = "Quote any cell that holds the separator" if len(row) > named else "Complete or remove it"
                raise LeastwiseError(
                    f"Line {lines[at]} of {self.source.name} has {counted(len(row), 'field')} where the header has "
                    f"{named}: {quoted(layout.sep.join(row), 60)}. {advice}, or set sep or skip."
                )

    def _parse(self, block: Block, kept: Flags, positions: Set[int]) -> pl.DataFrame:
        """The columns at these positions, named by them. Any thread may call this."""
        if not positions:
            return pl.DataFrame(height=int(np.count_nonzero(kept)))
        try:
            return self._read(block, kept, positions, self._plain.copy())
        except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
            self._plain = {}
            return self._read(block, kept, positions, {})

    def _narrowed(self, frame: pl.DataFrame, wanted: Mapping[str, Wanted], learning: bool) -> pl.DataFrame:
        columns = {}
        for name, (position, narrowing) in wanted.items():
            columns[name] = text = frame.get_column(str(position))
            if text.dtype == pl.String:
                mark = self._reading.decimal or (POINT if self.shows_point or self._implies_point else None)
                columns[name] = narrowed(text, narrowing, tuple(self._reading.na or ()), mark)
                if learning and columns[name].dtype != pl.String:
                    self._learn(text, columns[name])
            self.shows_point |= columns[name].dtype == pl.Float64
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=frame.height)

    def _learn(self, text: pl.Series, numbers: pl.Series) -> None:
        """Take a column for plain if Polars can read all its numbers, and its other cells are one marker."""
        is_unread = text.cast(numbers.dtype, strict=False).is_null()
        markers = text.filter(is_unread).drop_nulls().unique()
        # A number with padding is unread too, and must not be taken for a marker.
        if len(markers) <= 1 and not numbers.filter(is_unread).count():
            self._plain.setdefault(text.name, (numbers.dtype, markers[0] if len(markers) else None))

    def _read(self, block: Block, kept: Flags, positions: Set[int], plain: _Plain) -> pl.DataFrame:
        data = block.data[: block.ends[len(kept) - 1] + 1]
        reads_text = any(str(at) not in plain for at in positions)
        if self._reading.na is None and reads_text and block.has_quotes and block.holds(b'"NA"'):
            data = data.replace(b'"NA"', f'"NA{QUOTED}"'.encode())
        # Polars would make 7 of 007, so integers are cast only once their text has been seen.
        integers = pl.col([name for name, (dtype, _) in plain.items() if dtype == pl.Int64])
        zeros = pl.any_horizontal(False, have_leading_zeros(integers)).alias("zeros")
        columns = self._scan(data, plain).select(map(str, sorted(positions)))
        rows = columns.with_columns(integers.cast(pl.Int64), zeros).collect()
        if rows.drop_in_place("zeros").any():
            raise pl.exceptions.ComputeError("its integers have leading zeros")
        if rows.height != len(kept):
            raise pl.exceptions.ComputeError("its quotes do not pair up")
        # The store wants one chunk, and here the copy is made in parallel.
        return (rows if kept.all() else rows.filter(pl.Series(kept))).rechunk()

    def _scan(self, data: bytes, plain: _Plain) -> pl.LazyFrame:
        floats = {name for name, (dtype, _) in plain.items() if dtype == pl.Float64}
        return pl.scan_csv(
            data,
            has_header=False,
            separator=self._layout.sep,
            schema={name: pl.Float64 if name in floats else pl.String for name in map(str, range(self._fields))},
            null_values={name: marker for name, (_, marker) in plain.items() if marker is not None} or None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )

    def locate(self, row: int) -> str:
        first, changes, offsets = self._changes[bisect_right(self._changes, row, key=lambda entry: entry[0]) - 1]
        line = row - first + offsets[np.searchsorted(changes, row - first, side="right") - 1]
        name = self._row_names[row] if row < len(self._row_names) else None
        return f"line {line} ({quoted(name.replace(QUOTED, ''))})" if name and not name.isdigit() else f"line {line}"

    @cached_property
    def _implies_point(self) -> bool:
        """A comma as separator does, unless quoted numbers have a decimal comma."""
        commas = (column for column in self._columns() if "," in "".join(column))
        return self.comma_separated and COMMA not in shown_marks(commas)

    def other_marks(self) -> Set[str]:
        return shown_marks(self._columns())

    def _columns(self) -> Iterator[Sequence[str]]:
        return zip(*(row for row in self._layout.body if len(row) == self._fields), strict=True)


def _named(block: Block, rows: Integers) -> Integers:
    """Those of these records that speak of a total, if they are few."""
    words = (word.encode() for name in NAMES for word in (name[1:], name[1:].upper()))
    places = [place for word in words if len(rows) for place in islice(block.occurrences(word), FEW + 1)]
    return np.intersect1d(rows, np.searchsorted(block.ends, places)) if 0 < len(places) <= FEW else rows[:0]


def _opening(block: bytes) -> bytes:
    return unix_lines(block.removeprefix(b"\xef\xbb\xbf"))


def _below(lines: int, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The blocks less their first lines."""
    for block in blocks:
        if lines:
            *above, block = unix_lines(block).split(b"\n", lines)
            lines -= len(above)
        if block and not lines:
            yield block
