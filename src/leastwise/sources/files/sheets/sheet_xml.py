"""What fastexcel does not tell of a sheet in an .xlsx file: how far it reaches, and what is merged."""

import re
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.files.paths import Source

# By column, the first and last row of cells that are merged downwards. All are counted from 0.
Merged = dict[int, list[tuple[int, int]]]

# A sheet may span so many cells, or so many for each one that is filled, whichever is more.
MOST_CELLS = 2**20
MOST_EMPTY = 50

_PIECE_BYTES = 2**22
_MOST_CARRIED = 2**16  # bytes, from the end of one piece to the next
_FILLED_CELL = r"""<(?:\w+:)?c\s[^>]*?\br=["'][A-Z]+\d+["'](?:[^>]*[^/>])?><[^/]"""  # as <c r="B7"><v
_MERGED_RANGE = rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"'


def inspect_sheet(source: Source, sheet: str) -> Merged:
    """Return the sheet's merged cells, and refuse it if it has a stray cell far from the others.

    That must be done before fastexcel reads it, which makes room for every cell up to the furthest.
    """
    import zipfile

    with source.open() as stream:
        try:
            book = zipfile.ZipFile(stream)
            xml = book.open(_path_of_sheet(book, sheet))
        except (zipfile.BadZipFile, KeyError, StopIteration):  # It is not an .xlsx file.
            return {}
        with xml:
            return _scan_sheet(xml, f"Sheet {quoted(sheet)} of {source.name}")


def _path_of_sheet(book: Any, sheet: str) -> str:
    """Return where a zip archive keeps the sheet of this name. The workbook gives it an id, and the id a path."""
    from xml.etree.ElementTree import fromstring

    entries = fromstring(book.read("xl/workbook.xml")).iterfind("*/{*}sheet")
    entry = next(entry for entry in entries if entry.get("name") == sheet)
    link_id = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _scan_sheet(xml: IO[bytes], name: str) -> Merged:
    """Search a sheet's XML for its filled and merged cells. `name` is what a refusal calls it."""
    merged: Merged = {}
    filled = 0
    last_row = 0
    last_column = "A"
    for piece in _pieces(xml):
        cells = pl.Series([piece.decode("latin-1")]).str.extract_all(_FILLED_CELL)[0]
        filled += len(cells)
        row_of_last_cell = cells.tail(1).str.extract(r"\br=.[A-Z]+(\d+)").cast(pl.Int64)
        last_row = max([last_row, *row_of_last_cell])
        columns = cells.str.extract(r"\br=.([A-Z]+)").unique()
        last_column = max([last_column, *columns], key=_column_number)
        for column, top, bottom in re.findall(_MERGED_RANGE, piece):
            if top != bottom:
                position = _column_number(column.decode()) - 1
                merged.setdefault(position, []).append((int(top) - 1, int(bottom) - 1))
    if last_row * _column_number(last_column) > max(MOST_CELLS, MOST_EMPTY * filled):
        raise LeastwiseError(
            f"{name} reaches to column {last_column} and row {last_row}, though only {filled:,} cells are filled. "
            "Delete the stray cells beyond the table, or save it as CSV."
        )
    return merged


def _pieces(xml: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML in pieces, each cut after a cell or an empty tag where one is near its end."""
    carried = b""
    while block := xml.read(_PIECE_BYTES):
        text = carried + block
        cut = max(text.rfind(b"c>"), text.rfind(b"/>"), len(text) - _MOST_CARRIED) + len(b"/>")
        yield text[:cut]
        carried = text[cut:]


def _column_number(letters: str) -> int:
    """Return 1 for column A, 26 for Z, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
