"""Which records of a text file are rows of data, and the refusal of those that do not fit the header."""

import numpy as np

from leastwise.arrays import Flags, Integers
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.notes import Note, note
from leastwise.sources.cells.spellings import is_number
from leastwise.sources.files import grid
from leastwise.sources.files.text.decoding import unix_lines
from leastwise.sources.files.text.dialect import Dialect
from leastwise.sources.files.text.record_block import RecordBlock
from leastwise.sources.files.text.splitting import split_records

_QUICK_TAIL_ROWS = 10  # These show whether there is a footer at all.
_EMPTY_IN_QUOTES = b'""\n'  # how pandas writes a missing value on a line of its own


class RowChecker:
    """The judge of one file's records. It adds what it skips to the list of `remarks` that it is given."""

    def __init__(self, dialect: Dialect, file_name: str, every_row: bool, remarks: list[Note]) -> None:
        self._dialect = dialect
        self._file_name = file_name
        self._every_row = every_row  # whether a record of empty cells is a row
        self._remarks = remarks

    def find_rows(self, block: RecordBlock, lines: Integers, ends_file: bool) -> Flags:
        """Return, for each record before any footer, whether it is a row. `lines` has the first line of each record."""
        count = self._count_before_footer(block) if ends_file else len(block.ends)
        is_row = self._not_blank(block, count)
        self._drop_comments(block, is_row)
        if is_row.any():
            self._check_fields(block, is_row, lines)
            self._check_quotes(block, count, lines)
        return is_row

    def _split(self, text: bytes) -> list[list[str]]:
        return split_records(text, self._dialect.sep).rows

    def _count_before_footer(self, block: RecordBlock) -> int:
        """Return how many records of the last block come before its footer, and before the blank lines at its end."""
        dialect = self._dialect
        stop = int(np.flatnonzero(~block.are_blank()).max(initial=-1)) + 1
        if dialect.field_count == 1:
            while stop < len(block.ends) and block.text_between(stop, stop + 1) == _EMPTY_IN_QUOTES:
                stop += 1
            if stop and block.text_between(stop - 1, stop) == _EMPTY_IN_QUOTES:
                return stop
        if not stop:
            return 0
        for count in (_QUICK_TAIL_ROWS, grid.TAIL_ROWS):
            first = max(stop - count, 0)
            tail = self._split(block.text_between(first, stop))
            end, remarks = grid.find_data_end(tail, dialect.header, dialect.body, "line")
            if not remarks and (not tail or grid.has_number(tail[-1])):
                break
        self._remarks += remarks
        return first + end

    def _not_blank(self, block: RecordBlock, count: int) -> Flags:
        """Return which of the first `count` records are not to be skipped as blank."""
        width = self._dialect.field_count
        if width <= 1:  # In a single column an empty line is a missing value.
            return np.ones(count, np.bool_)
        is_blank = block.are_blank()[:count]
        if is_blank.any():
            field_counts = block.field_counts()[:count]
            if self._every_row:
                is_blank &= field_counts != width
            elif (field_counts[is_blank] > 1).any():
                self._remarks.append(note("empty_lines", "skipped lines of empty cells"))
        return ~is_blank

    def _drop_comments(self, block: RecordBlock, is_row: Flags) -> None:
        """Clear the flags of the records that are comments."""
        hashed = block.hashed()
        hashed = hashed[hashed < len(is_row)]
        if not len(hashed):
            return
        rows = self._split(unix_lines(b"".join(block.text_of_each(hashed))))
        is_row[hashed] = [not self._dialect.is_comment(row) for row in rows]
        if not is_row[hashed].all():
            self._remarks.append(note("comments", "skipped comments that begin with #"))

    def _check_fields(self, block: RecordBlock, is_row: Flags, lines: Integers) -> None:
        """Refuse a row that lacks a named field, or has more fields than empty ones at its end can explain."""
        dialect = self._dialect
        usual = dialect.field_count
        named = grid.named_width(dialect.header)
        spare = usual - len(dialect.header)
        is_odd = block.field_counts() != usual
        if spare > 0:
            is_odd |= ~block.end_in_empty_fields(spare)
        # Where the last column may be empty, a spare empty field could be that column, pushed along by a stray comma.
        last_is_always_filled = all(any(row[named - 1 :]) for row in dialect.body if len(row) == usual)
        for record in np.flatnonzero(is_odd[: len(is_row)] & is_row).tolist():
            row = self._split(block.text_between(record, record + 1))[0]
            may_be_shifted = not last_is_always_filled and len(row) > max(len(dialect.header), usual)
            if len(row) < named or any(row[named:]) or may_be_shifted:
                advice = "Quote any cell that holds the separator" if len(row) > named else "Complete or remove it"
                raise LeastwiseError(
                    f"Line {lines[record]} of {self._file_name} has {counted(len(row), 'field')} where the header has "
                    f"{named}: {quoted(dialect.sep.join(row), 60)}. {advice}, or set sep or skip."
                )

    def _check_quotes(self, block: RecordBlock, count: int, lines: Integers) -> None:
        """Refuse a quoted cell whose lines are each a row of the table, as between two ditto marks."""
        width = self._dialect.field_count
        line_counts = block.line_counts[:count]
        if width < 2 or line_counts.max() < 2:
            return
        is_suspect = (line_counts > 1) & (block.quoted_sep_counts()[:count] >= width - 1)
        first_row = self._dialect.body[0] if self._dialect.body else []
        numeric_columns = [position for position, cell in enumerate(first_row[:width]) if is_number(cell)]
        for record in np.flatnonzero(is_suspect).tolist():
            unquoted = block.text_between(record, record + 1).replace(b'"', b"")
            rows = [row for row in self._split(unquoted) if any(row)]
            complete = [row for row in rows if len(row) == width]
            are_mostly_complete = len(complete) > max(1, len(rows) / 2)
            if are_mostly_complete and any(all(is_number(row[at]) for row in complete) for at in numeric_columns):
                last_line = lines[record] + line_counts[record] - 1
                raise LeastwiseError(
                    f"A quote at line {lines[record]} of {self._file_name} makes one cell of all up to line "
                    f"{last_line}, though those lines look like rows. Remove the stray quotes."
                )
