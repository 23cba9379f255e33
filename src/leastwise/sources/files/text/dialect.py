"""The separator and header of a text file, from its first lines. Each likely separator is tried, and the best kept."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from leastwise.notes import Note, note
from leastwise.sources.cells.spellings import COMMA, is_number, shown_marks
from leastwise.sources.files import grid, headers
from leastwise.sources.files.grid import Row
from leastwise.sources.files.text.splitting import split_records
from leastwise.sources.names import holds
from leastwise.sources.reading import SPACES, Reading

_ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SEPARATORS = "\t;|,"  # a comma comes last, since it also stands in numbers and names
_QUICK_LINES = 100  # These are tried first, and are enough if they hold a convincing table.
_CONVINCING_ROWS = 20  # with numbers


@dataclass
class Dialect:
    """How a text file is laid out: its separator, its header, and what its rows are like."""

    sep: str
    header: list[str]
    header_lines: int  # down to the end of the header and any labels
    body: list[list[str]]  # the first rows that are not blank
    remarks: list[Note]

    @cached_property
    def field_count(self) -> int:
        """How many fields the rows have. A separator at the end of each row, or of the header alone, is harmless."""
        width = len(self.header)
        named_width = grid.named_width(self.header)
        counts = Counter(len(row) for row in self.body if len(row) >= named_width)
        usual = max(counts, key=lambda count: (counts[count], count == width), default=width)
        fills_spare_fields = any(any(row[width:]) for row in self.body if len(row) == usual)
        return width if fills_spare_fields else usual

    @cached_property
    def implies_point(self) -> bool:
        """Whether the decimal mark must be a point, because commas separate fields and no quoted number has one."""
        with_commas = (column for column in self._body_columns() if "," in "".join(column))
        return self.sep == "," and COMMA not in shown_marks(with_commas)

    def decimal_marks(self) -> Set[str]:
        """Return the decimal marks that the first rows show."""
        return shown_marks(self._body_columns())

    def _body_columns(self) -> Iterator[Sequence[str]]:
        return zip(*(row for row in self.body if len(row) == self.field_count), strict=True)

    def is_comment(self, row: Row) -> bool:
        """Return whether a record is a comment.

        One that begins with # is data where it fits the table, and the first column holds text such as #12.
        """
        if not grid.is_hashed(row):
            return False
        fits = len(row) == self.field_count and (grid.has_number(row[1:]) or self._hashes_are_data)
        return not fits or self._first_column_is_numbers

    @cached_property
    def _hashes_are_data(self) -> bool:
        return 2 * sum(map(grid.is_hashed, self.body)) > len(self.body)

    @cached_property
    def _first_column_is_numbers(self) -> bool:
        if self._hashes_are_data:
            return False
        return all(not row[0] or grid.is_hashed(row) or is_number(row[0]) for row in self.body)


class _Candidate(NamedTuple):
    """The dialect that one separator gives, and the evidence for it."""

    dialect: Dialect
    has_names: bool  # whether its header holds the names that the model uses
    is_table: bool  # whether it has several columns, and the rows agree with the header
    agreeing_rows: int

    @property
    def fits(self) -> bool:
        return self.has_names and self.is_table

    def rank(self) -> tuple[int, ...]:
        """Return a key that is larger for the likelier of two candidates."""
        dialect = self.dialect
        if dialect.sep == _ONE_COLUMN:
            is_one_name = not any(sep in dialect.header[0] for sep in _SEPARATORS)
            return self.has_names, False, is_one_name, 0
        # Of two that fit, the one that needs no spaces keeps a header with years in it.
        skips_with_spaces = dialect.sep == SPACES and bool(dialect.remarks)
        return self.has_names, self.is_table, self.is_table and not skips_with_spaces, self.agreeing_rows


def find_dialect(start: bytes, names: Sequence[str], reading: Reading) -> Dialect | None:
    """Return the likeliest dialect, or None if the lines are blank. `start` is whole lines that end in line feeds."""
    skip = reading.skip or 0
    lines = start.split(b"\n", min(skip + grid.HEAD_ROWS, len(start)))[skip:-1]
    best = _best_candidate(lines[:_QUICK_LINES], names, reading)
    if len(lines) > _QUICK_LINES and not _is_convincing(best):
        best = _best_candidate(lines[: grid.HEAD_ROWS], names, reading)
    if best is None:
        return None
    del best.dialect.body[grid.BODY_ROWS :]
    return best.dialect


def _is_convincing(candidate: _Candidate | None) -> bool:
    if candidate is None or not candidate.fits:
        return False
    return sum(map(grid.has_number, candidate.dialect.body)) > _CONVINCING_ROWS


def _best_candidate(lines: Sequence[bytes], names: Sequence[str], reading: Reading) -> _Candidate | None:
    """Return the best reading of these lines, with the user's separator or else with any that they hold."""
    head = b"\n".join([*lines, b""])

    def try_each(seps: Iterable[str]) -> list[_Candidate]:
        tried = (_try_separator(head, sep, names, reading) for sep in seps)
        return [candidate for candidate in tried if candidate is not None]

    if reading.sep:
        candidates = try_each(reading.sep)
    else:
        candidates = try_each(sep for sep in _SEPARATORS if sep.encode() in head)
        # Words in a title or a name look like fields too, so spaces are a last resort.
        if not any(candidate.fits and not grid.has_number(candidate.dialect.header) for candidate in candidates):
            candidates += try_each([SPACES, _ONE_COLUMN])
    return max(candidates, key=_Candidate.rank, default=None)


def _try_separator(head: bytes, sep: str, names: Sequence[str], reading: Reading) -> _Candidate | None:
    """Return the dialect that the first lines would have with this separator, or None if they would be blank."""
    rows, lines_before = split_records(head, sep)
    first_filled = next((index for index, row in enumerate(rows) if any(row)), None)
    header_row = first_filled if reading.skip is not None else headers.find_header(rows, names)
    if header_row is None:
        return None
    header = rows[header_row]
    below = _rows_below(rows, header_row)
    label_rows = headers.count_label_rows(header, [rows[index] for index in below], reading.na or ())
    body = [rows[index] for index in below[label_rows:]]
    last_of_header = below[label_rows - 1] if label_rows else header_row
    header_lines = lines_before[last_of_header + 1]
    remarks = headers.header_remarks(rows, header_row, label_rows, names, "line")

    uncommented = [header[0].removeprefix("# "), *header[1:]]
    if sep == SPACES and header[0] == "#" and body and len(body[0]) == len(header) - 1:  # NumPy's savetxt
        header = header[1:]
    elif uncommented != header and not holds(header, names) and holds(uncommented, names):
        header = uncommented
    elif body and _has_row_names(header, body, sep, first_line=head.split(b"\n")[header_lines]):
        header = ["", *header]
        remarks.append(note("row_names", "took the first field of each line for a row name"))

    dialect = Dialect(sep, header, (reading.skip or 0) + header_lines, body, remarks)
    return _judge(dialect, names, has_title=header_row != first_filled)


def _rows_below(rows: Sequence[Row], header_row: int) -> list[int]:
    """Return the rows below the header that are not blank.

    Comments that hold no number are left out here. Others are told from data once the table is known.
    """
    filled = [index for index in range(header_row + 1, len(rows)) if any(rows[index])]
    may_be_data = [index for index in filled if not grid.is_hashed(rows[index]) or grid.has_number(rows[index][1:])]
    return may_be_data or filled


def _judge(dialect: Dialect, names: Sequence[str], has_title: bool) -> _Candidate:
    """Return the dialect with the evidence for it. `has_title` is whether it skips lines above its header."""
    header = dialect.header
    body = dialect.body
    named_width = grid.named_width(header)
    agreeing_rows = sum(named_width <= len(row) <= len(header) + 1 for row in body)
    # Fields that only the rows below the first line have are decimal commas or words, unless a header names them.
    splits_numbers = has_title and not names and all(map(is_number, header))
    splits_words = has_title and dialect.sep == SPACES and not any(map(grid.has_number, body))
    is_table = len(header) > 1 and 2 * agreeing_rows >= len(body) and not splits_numbers and not splits_words
    return _Candidate(dialect, holds(header, names), is_table, agreeing_rows)


def _has_row_names(header: Row, body: Sequence[Row], sep: str, first_line: bytes) -> bool:
    """Return whether R or pandas left the row names out of the header, rather than a stray comma adding a field."""
    all_but_last = body[:-1] or body  # The last may be a footer.
    if any(len(row) != len(header) + 1 for row in all_but_last) or not any(row[-1] for row in body):
        return False
    first_cells = [row[0] for row in body]
    count = len(first_cells)
    if len(set(first_cells)) < count:
        return False
    is_quoted = first_line.startswith(b'"')
    if sep == ",":
        return is_quoted and count > 2 and all(map(str.isdigit, first_cells))
    counts_rows = count > 2 and any(first_cells == list(map(str, range(first, first + count))) for first in (0, 1))
    return is_quoted or counts_rows or not grid.has_number(first_cells)
