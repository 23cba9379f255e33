"""The separator and header of a text file, from its first lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from leastwise.notes import Note, note
from leastwise.sources.cells.spellings import PADDING, is_number
from leastwise.sources.files import grid
from leastwise.sources.files.text.records import split
from leastwise.sources.names import holds
from leastwise.sources.reading import SPACES, Reading

ONE_COLUMN = "\x1f"  # a separator that text does not hold
_SEPARATORS = "\t;|,"  # a comma comes last, since it also stands in numbers and names


def cells(data: bytes, sep: str) -> tuple[list[list[str]], list[int]]:
    rows, before = split(data, sep)
    return [[cell.strip(PADDING) for cell in row] for row in rows], before


@dataclass
class Layout:
    sep: str
    header: list[str]
    lines: int  # down to the end of the header and any labels
    body: list[list[str]]  # the first rows that are not blank
    remarks: list[Note]
    merit: tuple[bool, bool, int]  # whether it holds the names, whether the rows agree with it, and how many do

    def is_comment(self, row: grid.Row) -> bool:
        """A line that begins with # is data where it fits the table, and the first column holds text such as #12."""
        if not grid.is_hashed(row):
            return False
        fits = len(row) == self.fields and (grid.has_number(row[1:]) or self._hashes_are_data)
        return not fits or self._begins_with_numbers

    @cached_property
    def _hashes_are_data(self) -> bool:
        return 2 * sum(map(grid.is_hashed, self.body)) > len(self.body)

    @cached_property
    def _begins_with_numbers(self) -> bool:
        return not self._hashes_are_data and all(grid.is_hashed(row) or is_number(row[0] or "0") for row in self.body)

    @cached_property
    def fields(self) -> int:
        """How many fields the rows have. A separator at the end of each row, or of the header alone, is harmless."""
        least = grid.named_width(self.header)
        counts = Counter(len(row) for row in self.body if len(row) >= least)
        usual = max(counts, key=lambda count: (counts[count], count == len(self.header)), default=len(self.header))
        spare = any(any(row[len(self.header) :]) for row in self.body if len(row) == usual)
        return len(self.header) if spare else usual


def find_layout(start: bytes, names: Sequence[str], reading: Reading) -> Layout | None:
    """`start` is whole lines that end in line feeds. None if they are blank."""
    skip = reading.skip or 0
    lines = start.split(b"\n", min(skip + grid.HEAD_ROWS, len(start)))[skip:-1]
    best = None
    for count in (100, grid.HEAD_ROWS):
        head = b"\n".join([*lines[:count], b""])
        seps = reading.sep or [sep for sep in _SEPARATORS if sep.encode() in head]
        found = [layout for sep in seps if (layout := _layout(head, sep, names, reading))]
        # Words in a title or a name look like fields too, so spaces are a last resort.
        if not reading.sep and not any(all(one.merit[:2]) and not grid.has_number(one.header) for one in found):
            found += [layout for sep in (SPACES, ONE_COLUMN) if (layout := _layout(head, sep, names, reading))]
        best = max(found, key=_rank, default=None)
        if len(lines) <= count or (best and all(best.merit[:2]) and sum(map(grid.has_number, best.body)) > 20):
            break
    return best


def _rank(layout: Layout) -> tuple[object, ...]:
    has_names, agrees, rows = layout.merit
    if layout.sep == ONE_COLUMN:
        whole = not any(sep in layout.header[0] for sep in _SEPARATORS)
        return has_names, False, whole, 0
    # Of two that fit, the one that needs no spaces keeps a header with years in it.
    spaced_title = layout.sep == SPACES and bool(layout.remarks)
    return has_names, agrees, agrees and not spaced_title, rows


def _layout(head: bytes, sep: str, names: Sequence[str], reading: Reading) -> Layout | None:
    rows, before = cells(head, sep)
    first = next((i for i, row in enumerate(rows) if any(row)), None)
    at = first if reading.skip is not None else grid.find_header(rows, names)
    if at is None:
        return None
    # Comments that hold no number are left out here. Others are told from data once the table is known.
    filled = [i for i in range(at + 1, len(rows)) if any(rows[i])]
    below = [i for i in filled if not grid.is_hashed(rows[i]) or grid.has_number(rows[i][1:])] or filled
    labels = grid.label_rows(rows[at], [rows[i] for i in below], reading.na or ())
    header, body, end = rows[at], [rows[i] for i in below[labels:]], below[labels - 1] + 1 if labels else at + 1
    remarks = grid.header_remarks(rows, at, labels, names, "line")
    if sep == SPACES and header[0] == "#" and body and len(body[0]) == len(header) - 1:  # NumPy's savetxt
        header = header[1:]
    elif header[0].startswith("# ") and not holds(header, names) and holds([header[0][2:], *header[1:]], names):
        header = [header[0][2:], *header[1:]]
    elif body and _has_row_names(header, body, sep, head.split(b"\n")[before[end]]):
        header = ["", *header]
        remarks.append(note("row_names", "took the first field of each line for a row name"))
    least = grid.named_width(header)
    agreeing = sum(least <= len(row) <= len(header) + 1 for row in body)
    # Fields that only the rows below the first line have are decimal commas or words, unless a header names them.
    unnamed = at != first and not names and all(map(is_number, header))
    wordy = sep == SPACES and at != first and not any(map(grid.has_number, body))
    agrees = len(header) > 1 and 2 * agreeing >= len(body) and not unnamed and not wordy
    lines = (reading.skip or 0) + before[end]
    return Layout(sep, header, lines, body, remarks, (holds(header, names), agrees, agreeing))


def _has_row_names(header: grid.Row, body: Sequence[grid.Row], sep: str, line: bytes) -> bool:
    """Whether R or pandas left the row names out of the header, rather than a stray comma adding a field."""
    if any(len(row) != len(header) + 1 for row in body[:-1] or body) or not any(row[-1] for row in body):
        return False
    first = [row[0] for row in body]
    if len(set(first)) < len(first):
        return False
    if sep == ",":
        return line.startswith(b'"') and len(first) > 2 and all(map(str.isdigit, first))
    counting = len(first) > 2 and any(first == [str(i + base) for i in range(len(first))] for base in (0, 1))
    return line.startswith(b'"') or counting or not grid.has_number(first)
