"""Finding the header among the rows of a text file or sheet, and any rows of labels or units below it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from leastwise.errors import counted
from leastwise.notes import Note, note
from leastwise.sources.cells.spellings import MISSING, is_number
from leastwise.sources.files.grid import Row, count_filled, has_number, is_hashed
from leastwise.sources.names import folded, holds

_FIRST_CELL_DISCOUNT = 0.9  # A line of prose fills one cell too, so a row's first cell is little sign of a table.
_MOST_LABEL_ROWS = 4  # More rows of words than this are data.
_COMPARED_ROWS = 50  # of data, against which a row of labels is judged
_LONGEST_YEAR_STEP = 10  # between columns, as between censuses

# What a row of data may hold in place of a number, such as 12%, <5 or n.a.
_STAND_IN = re.compile(r"(?i)[<>~≈+\-−]?\W?\d[\d.,]*\W|[<>~≈]\d|([-–—?:*]+|n\.? ?[ad]\.?|none|missing|unknown)$")
_LIKE_NUMBER = re.compile(r"\W?\d")
_LIKE_LABEL = re.compile(r"[ (\[%/$€]")  # several words, or a unit
_RULE = re.compile("[-–—=]+")
_YEAR = re.compile(r"(1[89]|20)\d\d([.,]0+)?")
_HEADING = re.compile(r"(?i)\b(geo|time|period|years?|jahr|année|año|country|region|name)\b")


def find_header(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """Return the row that holds the names, or else the one that looks like a header. Return None if all are blank."""
    widths = _widths(rows)
    if not any(widths):
        return None
    table_width = _table_width(rows, widths)
    well_filled = [index for index, width in enumerate(widths) if 2 * width > table_width]
    guess = _guess_header(rows, widths, well_filled, table_width)

    wanted = list(map(folded, names))
    likeliest_first = (guess, *well_filled, *range(len(rows)))
    with_names = (index for index in likeliest_first if widths[index] and _holds_names(rows[index], wanted))
    header = next(with_names, guess)
    if names and is_hashed(rows[header]):  # A comment may list the names too.
        return next((index for index in with_names if index > header and not is_hashed(rows[index])), header)
    return header


def _holds_names(row: Row, names: Sequence[str]) -> bool:
    """Say whether a row has all these folded names. Its text as a whole rules out most rows, and is far quicker."""
    text = folded(" ".join(row))
    return all(name in text for name in names) and holds([*row, row[0].removeprefix("# ")], names)


def _widths(rows: Sequence[Row]) -> list[int]:
    """Return how many cells each row fills. An empty first cell counts, since row names have no heading."""
    first_column_is_used = any(row and row[0] for row in rows)
    widths = []
    for row in rows:
        width = count_filled(row)
        if width and first_column_is_used and not row[0]:
            width += 1
        widths.append(width)
    return widths


def _table_width(rows: Sequence[Row], widths: Sequence[int]) -> int:
    """Return the width for which the rows that are at least as wide make the largest table."""
    counts = Counter(width for width, row in zip(widths, rows, strict=True) if width and not is_hashed(row))
    counts = counts or Counter(widths)

    def area(width: int) -> float:
        height = sum(count for other, count in counts.items() if other >= width)
        return (width - _FIRST_CELL_DISCOUNT) * height

    return max(counts, key=area)


def _guess_header(rows: Sequence[Row], widths: Sequence[int], well_filled: Sequence[int], table_width: int) -> int:
    """Return the row that looks most like a header: as a rule, the fullest row of words above the numbers."""
    full = [index for index in well_filled if widths[index] >= table_width]
    first_data = next((index for index in full if _is_like_data(rows[index])), None)
    if first_data is None:
        return full[0]

    def merit(index: int) -> tuple[int, ...]:
        # Of equals, the first after the last blank row is best, since a row of units may follow the header.
        blank_rows_above = widths[:index].count(0)
        return min(widths[index], table_width), not is_hashed(rows[index]), widths[index], blank_rows_above, -index

    rows_of_words = [index for index in well_filled if index < first_data and not has_number(rows[index])]
    best = max(rows_of_words, key=merit, default=first_data)
    # Years may be the header themselves, below a narrower title and a blank row.
    has_only_years = all(_YEAR.fullmatch(cell) for cell in rows[first_data] if is_number(cell))
    is_title = widths[best] < widths[first_data] and 0 in widths[best:first_data]
    return first_data if has_only_years and is_title else best


def _is_like_data(row: Row) -> bool:
    return has_number(row) and not row[0].startswith("# ") and row[0] != "#"


def count_label_rows(header: Row, below: Sequence[Row], na: Sequence[str]) -> int:
    """Return how many of the rows below the header hold labels or units: words or years, above columns of numbers."""
    rows_of_words = 0
    for row in below:
        if any(_is_known_number(cell, na) for cell in row):
            break
        rows_of_words += 1
    if rows_of_words > _MOST_LABEL_ROWS or len(header) < 2:
        return 0

    if rows_of_words < len(below):
        first_numeric, *rest = below[rows_of_words:]
        has_only_years = all(_YEAR.fullmatch(cell) for cell in first_numeric if _is_known_number(cell, na))
        if has_only_years and _years_head_columns(first_numeric, header, _known_cells_by_column(rest, na)):
            return rows_of_words + 1 + count_label_rows(header, rest, na)
    if not rows_of_words:
        return 0
    return _count_labels_among(below[:rows_of_words], _known_cells_by_column(below[rows_of_words:], na), na)


def _is_missing(cell: str, na: Sequence[str]) -> bool:
    return cell in na or bool(re.match(MISSING, cell))


def _is_known_number(cell: str, na: Sequence[str]) -> bool:
    return is_number(cell) and not _is_missing(cell, na)


def _known_cells_by_column(rows: Sequence[Row], na: Sequence[str]) -> list[list[str]]:
    columns = zip_longest(*rows[:_COMPARED_ROWS], fillvalue="")
    return [[cell for cell in column if not _is_missing(cell, na)] for column in columns]


def _count_labels_among(rows: Sequence[Row], columns: Sequence[Sequence[str]], na: Sequence[str]) -> int:
    """Return how many of these rows without numbers are labels. `columns` holds the cells of the data below them."""
    numeric_columns = {position: cells for position, cells in enumerate(columns) if _look_like_numbers(cells)}
    label_rows = 0
    for index, row in enumerate(rows):
        # A word that recurs below marks a missing value.
        words = [row[at] for at, cells in numeric_columns.items() if at < len(row) and row[at] not in cells]
        words = [word for word in words if not _is_missing(word, na) and not _STAND_IN.match(word)]
        # A single plain word may be a slip.
        has_labels = len(words) > 1 or (words and (_LIKE_LABEL.search(words[0]) or not all(row)))
        follows_labels = index > 0 and label_rows == index
        names_pandas_index = follows_labels and row[0] in words
        if has_labels or names_pandas_index or _RULE.fullmatch("".join(row)):
            label_rows = index + 1
    return label_rows


def _look_like_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_LIKE_NUMBER.match(cell)) for cell in cells) > len(cells)


def _years_head_columns(row: Row, header: Row, columns: Sequence[Sequence[str]]) -> bool:
    """Return whether a row whose numbers could all be years is a second header, given the cells below it."""
    width = min(len(header), len(columns))
    positions = [position for position, cell in enumerate(row[:width]) if _YEAR.fullmatch(cell)]
    cells_below = [cell for position in positions for cell in columns[position]]
    if not cells_below:
        return False
    share_like_years = sum(bool(_YEAR.fullmatch(cell)) for cell in cells_below) / len(cells_below)
    years = list(dict.fromkeys(int(row[position][:4]) for position in positions))  # distinct, in the row's order
    if all(_name_holds_year(header[position], row[position]) for position in positions):
        return len(years) > 1 or not share_like_years
    if share_like_years > 0.5 or len(years) < 2:
        return False

    steps = {later - earlier for earlier, later in pairwise(years)}
    if len(years) > 2 and len(steps) == 1 and abs(min(steps)) <= _LONGEST_YEAR_STEP:
        return True
    # Years at uneven steps must be in order and unlike all below them, and if they are few, need a heading too.
    in_order = min(steps) > 0 or max(steps) < 0
    has_heading = not row[0] or row[0].casefold() == header[0].casefold() or bool(_HEADING.search(row[0]))
    return in_order and not share_like_years and (has_heading or len(years) > 3)


def _name_holds_year(name: str, year: str) -> bool:
    """Return whether a column's name has the year in full or in part, as gdp_2010 and gdp10 do."""
    return bool(re.search(rf"(?<!\d)({year[:2]})?{year[2:4]}(?!\d)", name))


def header_remarks(rows: Sequence[Row], header: int, label_rows: int, names: Sequence[str], unit: str) -> list[Note]:
    """Return what to tell the user of the header that was chosen. `unit` is what to call a row: "row" or "line"."""
    remarks = []
    title_rows = sum(any(row) for row in rows[:header])
    if title_rows:
        remarks.append(note("title", "skipped {lines} above the header", lines=counted(title_rows, unit)))
    if not names and all(is_number(cell) for cell in rows[header] if cell):
        remarks.append(note("numeric_header", "took a {unit} of numbers for the header", unit=unit))
    if label_rows:
        remarks.append(note("labels", "skipped {lines} of labels below the header", lines=counted(label_rows, unit)))
    return remarks
