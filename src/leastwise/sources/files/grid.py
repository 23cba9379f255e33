"""Rows of cells, as text files and sheets have them, and where their data end and a footer begins."""

import re
from collections.abc import Sequence

from leastwise.errors import counted, quoted
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.spellings import EXCEL_ERROR, is_number

Row = Sequence[str]  # cells without padding; an empty cell is ""

HEAD_ROWS = 2000  # how far down a header is looked for
BODY_ROWS = 100  # the first rows of data, which are kept to show what the others should be like
TAIL_ROWS = 200  # how far up a footer is looked for

# Text that begins as a note does, has a colon, has three words, or has no letter or digit.
_PROSE = re.compile(r"^[#*(\[©`]|:|\S+\s+\S+\s+\S+|^[\W_]+$")
_TIME_OF_DAY = re.compile(r"[\d\-/.T ]+:\d\d")  # with any date before it


def has_number(row: Row) -> bool:
    """Say whether any cell of the row reads as a number."""
    return any(map(is_number, row))


def count_filled(row: Row) -> int:
    """Return how many cells of the row are not empty."""
    return len(row) - row.count("")


def is_hashed(row: Row) -> bool:
    """Return whether a row begins as a comment does, and not with one of Excel's errors, such as #N/A."""
    return row[0].startswith("#") and not re.fullmatch(f"(?i){EXCEL_ERROR}", row[0])


def named_width(header: Row) -> int:
    """Return the number of columns up to the last that has a name."""
    return max((count for count, name in enumerate(header, start=1) if name), default=0)


def find_data_end(tail: Sequence[Row], header: Row, body: Sequence[Row], unit: str) -> tuple[int, list[Note]]:
    """Return how many of the last rows, the `tail`, come before any footer, and a remark if there is one.

    `body` holds the first rows of data. `unit` is what the remark calls a row: "row" or "line".
    """
    width = named_width(header)
    end = len(tail)
    while end:
        row = tail[end - 1]
        if any(row) and not _is_footnote(row, tail[: end - 1], width, body):
            break
        end -= 1
    footer = [row for row in tail[end:] if any(row)]
    if not footer:
        return end, []
    first_text = next(cell for cell in footer[0] if cell)
    start = Private(f" ({quoted(first_text, 30)})", "")
    return end, [note("footer", "skipped a footer of {lines}{start}", lines=counted(len(footer), unit), start=start)]


def _is_footnote(row: Row, above: Sequence[Row], width: int, body: Sequence[Row]) -> bool:
    """Return whether a row is a footnote. A row that might be data is not, so that it is read or refused."""
    column, text = next((position, cell) for position, cell in enumerate(row) if cell)
    if is_number(text):
        return False
    is_apart = _ends_in_gap(above)
    is_prose = bool(_PROSE.search(text)) and not _TIME_OF_DAY.match(text)
    if width < 2:
        return is_prose and (is_apart or text.startswith(("#", "`")))

    filled = count_filled(row)
    is_short = len(row) < width
    is_among_numbers = _is_mostly_numbers(body, column)
    if filled == 1:
        is_word_below_numbers = column == 0 and is_among_numbers and not text[0].isdigit()
        return is_short or is_apart or is_word_below_numbers or text.startswith("#") or ": " in text
    if text.endswith(":") or text.startswith("# "):
        return filled < width or is_among_numbers
    if has_number(row) or not any(map(has_number, body)):
        return False
    return ": " in text or (filled < width and is_apart) or (is_short and is_prose)


def _ends_in_gap(rows: Sequence[Row]) -> bool:
    """Return whether a blank row comes after the last row of numbers, and so sets apart what follows."""
    for row in reversed(rows):
        if not any(row):
            return True
        if has_number(row):
            return False
    return False


def _is_mostly_numbers(rows: Sequence[Row], column: int) -> bool:
    """Return whether most of a column's filled cells are numbers, or begin with a digit as dates do."""
    cells = [row[column] for row in rows if len(row) > column and row[column]]
    numbers = sum(is_number(cell) or cell[0].isdigit() for cell in cells)
    return 2 * numbers > len(cells)
