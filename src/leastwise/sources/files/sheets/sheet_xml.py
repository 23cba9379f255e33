"""What the reader of workbooks does not tell of a sheet in an .xlsx file: how far it reaches, and what is merged."""

import re
from typing import IO

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.files.paths import Source

Merged = dict[int, list[tuple[int, int]]]  # by column, the first and last row of cells that are merged downwards

MOST_CELLS, MOST_EMPTY = 2**20, 50  # A sheet may span so many cells, or so many for each one that is filled.
_FILLED = r"""<(?:\w+:)?c\s[^>]*?\br=["'][A-Z]+\d+["'](?:[^>]*[^/>])?><[^/]"""


def inspect_sheet(source: Source, sheet: str) -> Merged:
    """The reader makes room for every cell up to the furthest, so a stray one far away is refused first."""
    import zipfile
    from xml.etree.ElementTree import fromstring

    with source.open() as stream:
        try:
            book = zipfile.ZipFile(stream)
            sheets = fromstring(book.read("xl/workbook.xml")).iterfind("*/{*}sheet")
            entry = next(entry for entry in sheets if entry.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            links = fromstring(book.read("xl/_rels/workbook.xml.rels"))
            target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
            part = book.open(target[1:] if target.startswith("/") else f"xl/{target}")
        except (zipfile.BadZipFile, KeyError, StopIteration):  # not an .xlsx file
            return {}
        with part:
            return _scan(part, f"Sheet {quoted(sheet)} of {source.name}")


def _scan(part: IO[bytes], name: str) -> Merged:
    merged: Merged = {}
    filled, lowest, letters, rest = 0, 0, "A", b""
    while block := part.read(2**22):
        text = rest + block
        cut = max(text.rfind(b"c>"), text.rfind(b"/>"), len(text) - 2**16) + 2
        text, rest = text[:cut], text[cut:]
        tags = pl.Series([text.decode("latin-1")]).str.extract_all(_FILLED)[0]
        filled += len(tags)
        lowest = max([lowest, *tags.tail(1).str.extract(r"""\br=.[A-Z]+(\d+)""").cast(pl.Int64)])
        letters = max([letters, *tags.str.extract(r"\br=.([A-Z]+)").unique()], key=_column)
        for column, top, bottom in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"', text):
            if top != bottom:
                merged.setdefault(_column(column.decode()), []).append((int(top) - 1, int(bottom) - 1))
    if lowest * (_column(letters) + 1) > max(MOST_CELLS, MOST_EMPTY * filled):
        raise LeastwiseError(
            f"{name} reaches to column {letters} and row {lowest}, though only {filled:,} cells are filled. "
            "Delete the stray cells beyond the table, or save it as CSV."
        )
    return merged


def _column(letters: str) -> int:
    return int(sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))) - 1
