"""The reader of delimited text, which takes a file through each step from its bytes to runs of rows."""

import io
import lzma
import re
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Integers
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.notes import note
from leastwise.sources.cells.spellings import QUOTED
from leastwise.sources.files.archives import by_signature
from leastwise.sources.files.datafile import DataFile, EmptyFile, WantedColumn
from leastwise.sources.files.paths import Source
from leastwise.sources.files.text import records
from leastwise.sources.files.text.decoding import Decoder, unix_lines
from leastwise.sources.files.text.dialect import find_dialect
from leastwise.sources.files.text.parsing import BlockParser, scan_records
from leastwise.sources.files.text.record_block import RecordBlock
from leastwise.sources.files.text.row_checks import RowChecker
from leastwise.sources.indexes import unnamed_index
from leastwise.sources.names import ROW_NAMES
from leastwise.sources.reading import Reading
from leastwise.sources.store import overlapped
from leastwise.sources.totals.ends import END_ROWS
from leastwise.sources.totals.labels import MOST_NAMED_ROWS, TOTAL_WORDS

_FAULTS = (EOFError, zlib.error, lzma.LZMAError, pl.exceptions.PolarsError)
_HEAD_BYTES = 2**19  # The header is looked for in two blocks of this size.
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

# Files of other kinds show themselves within their first bytes.
_SNIFFED_BYTES = 4096
_NOT_TABLES = {rb"\s*<(!doctype|html|\?xml|table)": "HTML or XML", rb'\s*(\[\s*)?\{\s*"': "JSON", rb"%pdf": "a PDF"}
_CONTROL_BYTES = rb"[\x01-\x08\x0e-\x19]|\0{16}"
_BYTES_PER_CONTROL = 20  # With fewer, the file is binary.

_CheckedBlock = tuple[RecordBlock, Flags]  # with whether each of its records before any footer is a row


class Window(NamedTuple):
    """Whole records of a file, by their bytes, for one worker to parse."""

    start: int
    stop: int
    lines: int  # before them


class TextFile(DataFile):
    """A file of delimited text. Opening it reads only enough to find its separator and header."""

    may_be_hand_typed = True
    window: Window | None = None  # None for the whole file

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._reading = reading
        block_bytes = _HEAD_BYTES if reading.skip is None else records.BLOCK_BYTES
        with source.guard("text", *_FAULTS), source.open() as stream:
            decoder = Decoder(stream, reading.encoding, source.name)
            with closing(decoder.blocks(block_bytes)) as blocks:
                start = _clean_start(b"".join(islice(blocks, 2)))
        self._encoding = decoder.encoding
        self.can_be_cut = decoder.can_be_cut

        other_kind = _other_kind(start[:_SNIFFED_BYTES])
        if other_kind and not reading.sep:
            raise LeastwiseError(f"Cannot read {source.name}: it is {other_kind}, not a table. Save the data as CSV.")
        dialect = find_dialect(start if start.endswith(b"\n") else start + b"\n", names, reading)
        if dialect is None and reading.skip and start.strip():
            raise LeastwiseError(f"Nothing is left of {source.name} after {counted(reading.skip, 'line')}. Lower skip.")
        if dialect is None:
            raise EmptyFile.at(source)

        self._dialect = dialect
        self.names = dialect.header[: dialect.field_count]
        self.index = unnamed_index(self.names, dialect.body)
        self.sep = dialect.sep
        self.header_lines = dialect.header_lines
        self.comma_separated = dialect.sep == ","

    @property
    def _has_row_names(self) -> bool:
        return self.names[0] in ROW_NAMES

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield a run for each block of the file, or of its window."""
        self.remarks = list(self._dialect.remarks)
        self._line_numbers = _LineNumbers()
        self._end_rows = _EndRows()
        self._row_names = pl.Series(dtype=pl.String)  # those of the first block

        positions = {column.position for column in wanted.values()}
        is_large = self.source.size > records.BLOCK_BYTES // 4
        each_is_wanted_once = len(positions) == len(wanted)
        parser = BlockParser(self._dialect, self._reading, is_large and each_is_wanted_once, self.saw_decimal_point)
        if self._has_row_names:
            positions.add(0)

        with self.source.guard("text", *_FAULTS), self.source.open() as stream:
            decoder = Decoder(self._within_window(stream), self._encoding, self.source.name)
            with closing(decoder.blocks(records.BLOCK_BYTES)) as lines:
                blocks = self._checked_blocks(lines)
                if parser.learns:
                    blocks = self._after_sampling(blocks, parser, wanted)
                tasks = (partial(parser.parse, block, is_row, positions) for block, is_row in blocks)
                with closing(overlapped(tasks, is_large)) as parsed_blocks:
                    for parsed in parsed_blocks:
                        if self._has_row_names and self._row_names.is_empty():
                            self._row_names = parsed.get_column("0").cast(pl.String)
                        run = parser.narrow(parsed, wanted)
                        self.saw_decimal_point = parser.saw_decimal_point
                        self.share_read = stream.tell() / self.source.size
                        yield run
        if decoder.encoding == "cp1252" and not self._reading.encoding:
            self.remarks.append(note("encoding", "read the text as Windows-1252"))

    def _within_window(self, stream: IO[bytes]) -> IO[bytes]:
        """Return a stream of the window's bytes, or of the whole file if there is no window."""
        if self.window is None:
            return stream
        stream.seek(self.window.start)
        return io.BytesIO(stream.read(self.window.stop - self.window.start))

    def _checked_blocks(self, lines: Iterator[bytes]) -> Iterator[_CheckedBlock]:
        """Yield each block below the header that has rows, and note those rows' lines and any that may be totals."""
        window = self.window or Window(0, self.source.size, lines=0)
        header_lines = 0 if window.start else self.header_lines
        lines = chain(map(_clean_start, islice(lines, 1)), lines)
        blocks = records.record_blocks(_skip_lines(lines, header_lines), self.sep, self.source.name)
        checker = RowChecker(self._dialect, self.source.name, self.every_row, self.remarks)
        next_line = window.lines + header_lines + 1
        for block, is_last in blocks:
            first_lines = next_line + np.cumsum(block.line_counts) - block.line_counts  # of each record
            next_line += int(block.line_counts.sum())
            ends_file = is_last and window.stop == self.source.size
            is_row = checker.find_rows(block, first_lines, ends_file)
            if not is_row.any():
                continue
            if self.keeps_ends:
                self._end_rows.add(block, np.flatnonzero(is_row), ends_file)
            self._line_numbers.add(first_lines[: len(is_row)][is_row])
            yield block, is_row

    def _after_sampling(
        self, blocks: Iterator[_CheckedBlock], parser: BlockParser, wanted: Mapping[str, WantedColumn]
    ) -> Iterator[_CheckedBlock]:
        """Yield the same blocks, once the parser has learnt from the first which columns are plain."""
        for block, is_row in islice(blocks, 1):
            if self._has_row_names:  # They are quoted in messages as they were written.
                wanted = {name: column for name, column in wanted.items() if column.position > 0}
            parser.learn_from_sample(block, is_row, wanted)
            yield block, is_row
        yield from blocks

    def ends(self) -> Iterator[pl.DataFrame]:
        """Yield the rows that `runs` kept for the search for totals, and let them go."""
        data = self._end_rows.text()
        self._end_rows = _EndRows()
        if data:
            yield scan_records(data, self._dialect, plain={}).select(map(str, self.total_search_columns)).collect()

    def locate(self, row: int) -> str:
        """Return the row's line, with its name if that is known and is more than a number."""
        line = self._line_numbers.line_of(row)
        name = self._row_names[row] if row < len(self._row_names) else None
        if name and not name.isdigit():
            return f"line {line} ({quoted(name.replace(QUOTED, ''))})"
        return f"line {line}"

    def decimal_marks_in_head(self) -> Set[str]:
        return self._dialect.decimal_marks()


class _BlockLines(NamedTuple):
    """The lines of one block's rows. A row's line is its position in the block, plus the offset at the last change."""

    first_row: int  # in the file
    changes: Integers  # positions in the block
    offsets: Integers


class _LineNumbers:
    """The line at which each row begins. Only the rows that do not begin on the next line after the last take room."""

    def __init__(self) -> None:
        self._blocks: list[_BlockLines] = []
        self._row_count = 0

    def add(self, lines: Integers) -> None:
        """Note the lines of the next block's rows."""
        offsets = lines - np.arange(len(lines))
        changes = np.flatnonzero(np.diff(offsets, prepend=-1))
        self._blocks.append(_BlockLines(self._row_count, changes, offsets[changes]))
        self._row_count += len(lines)

    def line_of(self, row: int) -> int:
        """Return the line, counted from 1, of a row that is counted from 0."""
        block = self._blocks[bisect_right(self._blocks, row, key=lambda block: block.first_row) - 1]
        position = row - block.first_row
        last_change = np.searchsorted(block.changes, position, side="right") - 1
        return int(position + block.offsets[last_change])


class _EndRows:
    """The text of a file's first and last rows, and of any between them that speak of a total."""

    def __init__(self) -> None:
        self._first_and_named: list[bytes] = []
        self._last: deque[bytes] = deque(maxlen=END_ROWS)

    def add(self, block: RecordBlock, rows: Integers, ends_file: bool) -> None:
        """Keep what is needed of the next block, in which these records are the rows."""
        room = max(END_ROWS - len(self._first_and_named), 0)
        later = rows[room:]
        middle = later[:-END_ROWS] if ends_file else later
        self._first_and_named += block.text_of_each(rows[:room])
        self._first_and_named += block.text_of_each(_named_like_totals(block, middle))
        self._last += block.text_of_each(later[-END_ROWS:])

    def text(self) -> bytes:
        return b"".join([*self._first_and_named, *self._last])


def _named_like_totals(block: RecordBlock, rows: Integers) -> Integers:
    """Return those of these records that speak of a total, if they are few."""
    if not len(rows):
        return rows
    positions: list[int] = []
    for name in TOTAL_WORDS:
        ending = name[1:]  # Its first letter may be in either case.
        for spelling in (ending, ending.upper()):
            positions += islice(block.occurrences(spelling.encode()), MOST_NAMED_ROWS + 1)
    if not 0 < len(positions) <= MOST_NAMED_ROWS:
        return rows[:0]
    return np.intersect1d(rows, np.searchsorted(block.ends, positions))


def _other_kind(start: bytes) -> str | None:
    """Return what to call a file that begins like this, if it is plainly not a table."""
    if _BYTES_PER_CONTROL * len(re.findall(_CONTROL_BYTES, start)) > len(start):
        return "binary"
    return by_signature(_NOT_TABLES, start.lower())


def _clean_start(block: bytes) -> bytes:
    return unix_lines(block.removeprefix(_BYTE_ORDER_MARK))


def _skip_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    """Yield the blocks less their first `count` lines."""
    for block in blocks:
        if count:
            *skipped, block = unix_lines(block).split(b"\n", count)
            count -= len(skipped)
        if block and not count:
            yield block
