"""Cutting records into cells, in Python. This is for the few that are looked at one by one, such as the header."""

import re
from typing import NamedTuple

import numpy as np

from leastwise.sources.cells.spellings import PADDING
from leastwise.sources.files.text.decoding import unix_lines
from leastwise.sources.reading import SPACES

QUOTED_TEXT = r'(?:[^"]++|"")*+'  # what stands between a field's quotes, where a quote is written twice

# A quoted field, which the first group keeps; spaces that begin a line; and spaces before a space or a line's end.
_SPARE_SPACES = rb'((?<![^ \n])"[^"\n]*")|(?<![^\n]) +| +(?=[ \n])'


class SplitRecords(NamedTuple):
    """Records as lists of cells, without their quotes or padding."""

    rows: list[list[str]]
    lines_before: list[int]  # for each record, and then for the end of the last


def split_records(data: bytes, sep: str) -> SplitRecords:
    """Cut lines that end in a line feed into records and cells."""
    if sep == SPACES:
        data = single_spaced(data)
    text = data.decode(errors="replace")
    if '"' in text:
        return _split_quoted(text, sep)
    lines = text.split("\n")[:-1]
    rows = [[cell.strip(PADDING) for cell in line.split(sep)] for line in lines]
    return SplitRecords(rows, list(range(len(lines) + 1)))


def _split_quoted(text: str, sep: str) -> SplitRecords:
    """Cut text in which a quoted field may hold separators and line feeds."""
    field_ends = re.escape(sep) + r"\n"
    field = rf"(?:{quoted_field(sep)}|([^{field_ends}]*+))([{field_ends}])"
    rows = []
    row = []
    lines_before = [0]
    lines = 0
    for in_quotes, unquoted, end in re.findall(field, text):
        cell = unquoted or in_quotes.replace('""', '"')
        row.append(cell.strip(PADDING))
        lines += in_quotes.count("\n")
        if end == "\n":
            rows.append(row)
            row = []
            lines += 1
            lines_before.append(lines)
    return SplitRecords(rows, lines_before)


def quoted_field(sep: str) -> str:
    """Return a pattern for a whole field in quotes, with one group for its text."""
    padding = "" if sep == SPACES else " *+"
    return rf'{padding}"({QUOTED_TEXT})"{padding}(?=[{re.escape(sep)}\n])'


def single_spaced(data: bytes) -> bytes:
    """Return the lines with one space for each run of blanks between fields, and none at either end."""
    data = unix_lines(data).replace(b"\t", b" ")
    has_spare_spaces = data.startswith(b" ") or b"  " in data or b" \n" in data or b"\n " in data
    if not has_spare_spaces:
        return data
    if b'"' in data:
        return re.sub(_SPARE_SPACES, rb"\1", data)
    array = np.frombuffer(data, np.uint8)
    following = array[1:]
    is_spare = (array[:-1] == ord(" ")) & ((following == ord(" ")) | (following == ord("\n")))
    kept = bytes(array[np.append(~is_spare, True)])
    return kept.replace(b"\n ", b"\n").removeprefix(b" ")
