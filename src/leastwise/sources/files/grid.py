"""Finding the table among the rows of a text file or sheet: its header, and where its data end."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from leastwise.errors import counted, quoted
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.spellings import EXCEL_ERROR, MISSING, is_number
from leastwise.sources.names import holds

Row = Sequence[str]  # cells without padding; an empty cell is ""

HEAD_ROWS = 2000  # how far down a header is looked for
TAIL_ROWS = 200
_LABEL_ROWS = 4
# What a row of data may hold in place of a number.
_STAND_IN = re.compile(r"(?i)[<>~≈+\-−]?\W?\d[\d.,]*\W|[<>~≈]\d|([-–—?:*]+|n\.? ?[ad]\.?|none|missing|unknown)$")
_YEAR = re.compile(r"(1[89]|20)\d\d([.,]0+)?")
_HEADING = re.compile(r"(?i)\b(geo|time|period|years?|jahr|année|año|country|region|name)\b")
_PROSE = re.compile(r"^[#*(\[©`]|:|\S+\s+\S+\s+\S+|^[\W_]+$")


def has_number(row: Row) -> bool:
    return any(map(is_number, row))


def is_hashed(row: Row) -> bool:
    """Whether a row begins as a comment does."""
    return row[0].startswith("#") and not re.fullmatch(f"(?i){EXCEL_ERROR}", row[0])


def named_width(header: Row) -> int:
    return max((i + 1 for i, name in enumerate(header) if name), default=0)


def find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """The row that holds the names, else the one that looks like a header. None if all are blank."""
    # An empty first cell counts as filled, since row names have no heading.
    margin = any(row and row[0] for row in rows)
    filled = [(count := len(row) - row.count("")) and count + (margin and not row[0]) for row in rows]
    if not any(filled):
        return None
    widths = Counter(count for count, row in zip(filled, rows, strict=True) if count and not is_hashed(row))
    widths = widths or Counter(filled)
    typical = max(widths, key=lambda width: (width - 0.9) * sum(n for w, n in widths.items() if w >= width))
    full = [i for i, count in enumerate(filled) if 2 * count > typical]
    guess = _guess_header(rows, filled, full, typical)
    # A comment may list the names too.
    with_columns = (
        i
        for i in (guess, *full, *range(len(rows)))
        if filled[i] and holds([*rows[i], rows[i][0].removeprefix("# ")], names)
    )
    first = next(with_columns, guess)
    return (
        next((i for i in with_columns if i > first and not is_hashed(rows[i])), first)
        if names and is_hashed(rows[first])
        else first
    )


def _guess_header(rows: Sequence[Row], filled: Sequence[int], full: Sequence[int], typical: int) -> int:
    wide = [i for i in full if filled[i] >= typical]
    numeric = (i for i in wide if has_number(rows[i]))
    data = next((i for i in numeric if not rows[i][0].startswith("# ") and rows[i][0] != "#"), None)
    if data is None:
        return wide[0]
    above = [i for i in full if i < data and not has_number(rows[i])]
    # The fullest row of words; of equals, the first after the last blank row, since a row of units may follow it.
    best = max(
        above,
        key=lambda i: (min(filled[i], typical), not is_hashed(rows[i]), filled[i], filled[:i].count(0), -i),
        default=data,
    )
    years = all(_YEAR.fullmatch(cell) for cell in rows[data] if is_number(cell))
    return data if years and filled[best] < filled[data] and not all(filled[best:data]) else best


def label_rows(header: Row, below: Sequence[Row], na: Sequence[str]) -> int:
    """How many of the rows below the header hold labels or units: words or years, above columns of numbers."""

    def is_empty(cell: str) -> bool:
        return cell in na or bool(re.match(MISSING, cell))

    def filled_columns(rows: Sequence[Row]) -> list[list[str]]:
        return [[cell for cell in column if not is_empty(cell)] for column in zip_longest(*rows[:50], fillvalue="")]

    count = 0
    while count < len(below) and not any(is_number(cell) and not is_empty(cell) for cell in below[count]):
        count += 1
    if count > _LABEL_ROWS or len(header) < 2:
        return 0
    if count < len(below):
        numbers = {at: cell for at, cell in enumerate(below[count]) if is_number(cell) and not is_empty(cell)}
        rest = below[count + 1 :]
        if all(map(_YEAR.fullmatch, numbers.values())) and _heads_columns(below[count], header, filled_columns(rest)):
            return count + 1 + label_rows(header, rest, na)
    if not count:
        return 0
    columns = filled_columns(below[count:])
    numeric = [
        at for at, cells in enumerate(columns) if 2 * sum(bool(re.match(r"\W?\d", c)) for c in cells) > len(cells)
    ]
    last = 0
    for number, row in enumerate(below[:count], 1):
        # A word that recurs below marks a missing value, and a single plain one may be a slip.
        words = [row[at] for at in numeric if at < len(row) and not is_empty(row[at]) and row[at] not in columns[at]]
        words = [word for word in words if not _STAND_IN.match(word)]
        is_heading = last == number - 1 > 0 and row[0] in words  # the name of pandas' index
        is_rule = bool(re.fullmatch("[-–—=]+", "".join(row)))
        if len(words) > 1 or is_heading or is_rule or (words and (re.search(r"[ (\[%/$€]", words[0]) or not all(row))):
            last = number
    return last


def _heads_columns(row: Row, header: Row, columns: Sequence[Sequence[str]]) -> bool:
    """Whether a row whose numbers could all be years is a second header, given the cells below it."""
    places = [at for at, cell in enumerate(row[: min(len(header), len(columns))]) if _YEAR.fullmatch(cell)]
    years = [int(row[at][:4]) for at in places]
    cells = [cell for at in places for cell in columns[at]]
    if not cells:
        return False
    share_like_years = sum(bool(_YEAR.fullmatch(cell)) for cell in cells) / len(cells)
    # A name may hold its year in full or in part, as gdp_2010 and gdp10 do.
    spelt = (re.search(rf"(?<!\d)({row[at][:2]})?{row[at][2:4]}(?!\d)", header[at]) for at in places)
    if all(spelt):
        return len(set(years)) > 1 or not share_like_years
    if share_like_years > 0.5 or len(set(years)) < 2:
        return False
    steps = {later - earlier for earlier, later in pairwise(dict.fromkeys(years))}
    if len(set(years)) > 2 and len(steps) == 1 and abs(min(steps)) <= 10:
        return True
    # Years at uneven steps must be in order and unlike all below them, and if they are few, need a heading too.
    in_order = min(steps) > 0 or max(steps) < 0
    has_heading = not row[0] or row[0].casefold() == header[0].casefold() or bool(_HEADING.search(row[0]))
    return in_order and not share_like_years and (has_heading or len(set(years)) > 3)


def header_remarks(rows: Sequence[Row], header: int, labels: int, names: Sequence[str], unit: str) -> list[Note]:
    remarks = []
    if above := sum(map(any, rows[:header])):
        remarks.append(note("title", "skipped {lines} above the header", lines=counted(above, unit)))
    if not names and all(is_number(cell) for cell in rows[header] if cell):
        remarks.append(note("numeric_header", "took a {unit} of numbers for the header", unit=unit))
    if labels:
        remarks.append(note("labels", "skipped {lines} of labels below the header", lines=counted(labels, unit)))
    return remarks


def find_end(tail: Sequence[Row], header: Row, head: Sequence[Row], unit: str) -> tuple[int, list[Note]]:
    """How many of the last rows are data rather than a footer. `head` are the first rows of data."""
    width, end = named_width(header), len(tail)
    while end and (not any(tail[end - 1]) or _is_remark(tail[:end], width, head)):
        end -= 1
    if not (footer := [row for row in tail[end:] if any(row)]):
        return end, []
    start = Private(f" ({quoted(next(filter(None, footer[0])), 30)})", "")
    return end, [note("footer", "skipped a footer of {lines}{start}", lines=counted(len(footer), unit), start=start)]


def _is_remark(rows: Sequence[Row], width: int, head: Sequence[Row]) -> bool:
    """Whether the last row is a footnote. A row that might be data is not, so that it is read or refused."""
    row = rows[-1]
    column, first = next((i, cell) for i, cell in enumerate(row) if cell)
    count = len(row) - row.count("")
    if is_number(first):
        return False
    # What follows a blank row counts as set apart only for as long as no numbers come between.
    before = next((other for other in reversed(rows[:-1]) if not any(other) or has_number(other)), None)
    apart = before is not None and not any(before)
    prose = bool(_PROSE.search(first)) and not re.match(r"[\d\-/.T ]+:\d\d", first)
    if width < 2:
        return prose and (apart or first.startswith(("#", "`")))
    cells = [other[column] for other in head if len(other) > column and other[column]]
    among_numbers = 2 * sum(is_number(cell) or cell[0].isdigit() for cell in cells) > len(cells)
    if count == 1:
        return (
            len(row) < width
            or apart
            or (column == 0 and among_numbers and not first[0].isdigit())
            or first.startswith("#")
            or ": " in first
        )
    if first.endswith(":") or first.startswith("# "):
        return count < width or among_numbers
    wordy = not has_number(row) and any(map(has_number, head))
    return wordy and (": " in first or (count < width and apart) or (len(row) < width and prose))
