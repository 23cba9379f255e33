"""Which sheet of a workbook holds the data. A `book` here is fastexcel's reader."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from leastwise.errors import LeastwiseError, counted, quoted, suggestion
from leastwise.sources.cells.spellings import PADDING
from leastwise.sources.files import grid, headers
from leastwise.sources.files.datafile import EmptyFile
from leastwise.sources.files.paths import Source
from leastwise.sources.files.sheets.sheet_xml import Merged, inspect_sheet
from leastwise.sources.names import holds
from leastwise.sources.reading import Reading

_JUDGED_ROWS = 10  # below a header, which show whether it heads a table of numbers


class Sheet(NamedTuple):
    """A sheet that has been read as text, and whose header has been found."""

    name: str
    text: pl.DataFrame  # every cell, from the sheet's first row
    head: list[list[str]]  # the first rows of that, without padding
    header_row: int
    merged: Merged
    is_visible: bool


def choose_sheet(source: Source, book: Any, names: Sequence[str], reading: Reading) -> Sheet:
    """Return the first visible sheet whose header holds the names and heads a table of numbers, else the likeliest."""

    def merit(sheet: Sheet) -> tuple[bool, bool, bool]:
        return holds(sheet.head[sheet.header_row], names), sheet.is_visible, _has_table_of_numbers(sheet)

    candidates = book.sheet_names if reading.sheet is None else [_named_sheet(source, book.sheet_names, reading.sheet)]
    sheets = []
    for name in candidates:
        sheet = _read_sheet(source, book, name, names, reading.skip)
        if sheet is None:
            continue
        if all(merit(sheet)):
            return sheet
        sheets.append(sheet)
    if not sheets and reading.skip:
        raise LeastwiseError(f"Nothing is left of {source.name} after {counted(reading.skip, 'row')}. Lower skip.")
    if not sheets:
        raise EmptyFile.at(source)
    return max(sheets, key=merit)


def _named_sheet(source: Source, sheets: list[str], wanted: str | int) -> str:
    """Return the sheet that has this name in any letter case, or else this number, counted from 1."""
    text = str(wanted)
    if isinstance(wanted, str):
        for sheet in sheets:
            if sheet.strip().casefold() == text.strip().casefold():
                return sheet
    for number, sheet in enumerate(sheets, start=1):
        if str(number) == text:
            return sheet
    raise LeastwiseError(f"There is no sheet {quoted(text)} in {source.name}. {suggestion(text, sheets)}")


def _read_sheet(source: Source, book: Any, sheet: str, names: Sequence[str], skip: int | None) -> Sheet | None:
    """Read a sheet as text and find its header. Return None if it is blank below the rows to `skip`."""
    merged = inspect_sheet(source, sheet)
    loaded = load_sheet(book, sheet, "string")
    text = loaded.to_polars()
    head = stripped_rows(text.head(min((skip or 0) + grid.HEAD_ROWS, text.height)))
    if skip is None:
        header_row = headers.find_header(head, names)
    else:
        header_row = next((index for index in range(skip, len(head)) if any(head[index])), None)
    if header_row is None:
        return None
    return Sheet(sheet, text, head, header_row, merged, is_visible=loaded.visible == "visible")


def _has_table_of_numbers(sheet: Sheet) -> bool:
    """Return whether the header has several names, and at least half of the first rows below it have a number."""
    header, *below = sheet.head[sheet.header_row : sheet.header_row + 1 + _JUDGED_ROWS]
    numeric_rows = sum(map(grid.has_number, below))
    return grid.count_filled(header) > 1 and numeric_rows > 1 and 2 * numeric_rows >= len(below)


def load_sheet(book: Any, sheet: str, dtype: Literal["string", "float", "boolean", "duration"]) -> Any:
    """Return fastexcel's sheet with every cell in one type, and null where a cell cannot be had as that."""
    # With skip_rows=0 the empty rows at the top are kept, so that positions are the sheet's row numbers.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def stripped_rows(text: pl.DataFrame) -> list[list[str]]:
    """Return the rows of a sheet as text, without padding. An empty cell is an empty text."""
    return [[(cell or "").strip(PADDING) for cell in row] for row in text.iter_rows()]
