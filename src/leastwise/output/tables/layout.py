"""A table as cells of text, from which each format is written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leastwise.errors import printable

_WHOLE_PART = re.compile(r"[(\[{<-]*[\d,]*")


class Halves(NamedTuple):
    """Two texts, for the two sides of a decimal point."""

    before: str
    after: str


class Cell(NamedTuple):
    """One cell's text, and any stars of significance that follow it."""

    text: str = ""
    stars: str = ""
    is_number: bool = False  # then it is aligned on its decimal point, and else centred

    def halves(self) -> Halves:
        """Return a number's text before its decimal point, and from the point on, with the stars."""
        whole = _WHOLE_PART.match(self.text)
        assert whole  # The pattern matches the empty text too.
        return Halves(whole.group(), self.text[whole.end() :] + self.stars)


class Row(NamedTuple):
    """One line of a table: its label, and a cell for each column."""

    label: str
    cells: Sequence[Cell]
    is_title: bool = False  # whether it opens a panel, and so has a label that runs across empty cells


class ColumnSpan(NamedTuple):
    """A heading over the columns from `start` up to `stop`. They are counted from 0, without that of the labels."""

    text: str
    start: int
    stop: int

    @property
    def size(self) -> int:
        """The number of its columns."""
        return self.stop - self.start

    @property
    def is_blank(self) -> bool:
        """Whether it only fills a gap, and so has no rule under it."""
        return not self.text.strip()


def text_row(label: str, texts: Iterable[str]) -> Row:
    """Return a row of centred texts."""
    return Row(label, [Cell(text) for text in texts])


def spanning(sizes: Sequence[tuple[str, int]]) -> list[ColumnSpan]:
    """Return spans from the left, given each one's text and its number of columns."""
    spans = []
    start = 0
    for text, size in sizes:
        spans.append(ColumnSpan(printable(text), start, start + size))
        start += size
    return spans


def span_of_each_column(spans: Sequence[ColumnSpan]) -> list[ColumnSpan]:
    """Return the span that stands over each column."""
    return [span for span in spans for _ in range(span.size)]


def stacked(label: str, stacks: Sequence[Sequence[Cell]]) -> Iterator[Row]:
    """Yield the rows that hold each column's stack of cells, such as an estimate over its standard error."""
    for depth in range(max(map(len, stacks))):
        cells = [stack[depth] if depth < len(stack) else Cell() for stack in stacks]
        yield Row(label if depth == 0 else "", cells)


def _glyphs(text: str) -> Counter[str]:
    """Count a text's characters. All digits are equally wide, so each counts as a 0."""
    return Counter(re.sub(r"\d", "0", text))


def _lacking(most: Counter[str], text: str) -> str:
    """Return the characters that the text lacks to have as many of each as `most`."""
    return "".join(sorted((most - _glyphs(text)).elements()))


class PointAligner:
    """What lines up the decimal points of one column's numbers, in a terminal or in any typeface."""

    def __init__(self, column: Iterable[Cell]) -> None:
        numbers = [cell.halves() for cell in column if cell.is_number]
        # The most characters that a number has on each side of its point.
        self.width_before = max((len(number.before) for number in numbers), default=0)
        self.width_after = max((len(number.after) for number in numbers), default=0)
        self._glyphs_before = Counter[str]()
        self._glyphs_after = Counter[str]()
        for number in numbers:
            self._glyphs_before |= _glyphs(number.before)
            self._glyphs_after |= _glyphs(number.after)

    def spaced(self, cell: Cell) -> str:
        """Return a number with spaces on both sides, which aligns it where all characters are equally wide."""
        before, after = cell.halves()
        return before.rjust(self.width_before) + after.ljust(self.width_after)

    def padding(self, cell: Cell) -> Halves:
        """Return the characters that a number lacks on each side. Set invisibly, they align it in any typeface."""
        before, after = cell.halves()
        return Halves(_lacking(self._glyphs_before, before), _lacking(self._glyphs_after, after))


def _printable_row(row: Row) -> Row:
    cells = [cell._replace(text=printable(cell.text)) for cell in row.cells]
    return row._replace(label=printable(row.label), cells=cells)


@dataclass(kw_only=True)
class TableLayout:
    """A whole table, from the top down. Control characters in its texts are spelled out as it is made."""

    title: str
    spans: Sequence[Sequence[ColumnSpan]]  # rows above the headings, each of which covers every column
    head: Row
    body: Sequence[Row]
    foot: Sequence[Row]
    notes: Sequence[str]
    label: str = ""  # by which LaTeX refers to it

    def __post_init__(self) -> None:
        self.title = printable(self.title)
        self.head = _printable_row(self.head)
        self.body = [_printable_row(row) for row in self.body]
        self.foot = [_printable_row(row) for row in self.foot]
        self.notes = [printable(note) for note in self.notes]

    @property
    def rows(self) -> list[Row]:
        """The head, the body and the foot."""
        return [self.head, *self.body, *self.foot]

    @property
    def rules(self) -> set[int]:
        """The positions, among the rows of the body and the foot, of those that have a rule above them."""
        titles = {position for position, row in enumerate(self.body) if row.is_title}
        return {0, *titles, *([len(self.body)] if self.foot else [])}

    @property
    def columns(self) -> list[Sequence[Cell]]:
        """The cells of those rows, by column and without the labels."""
        return list(zip(*(row.cells for row in self.rows), strict=True))

    def aligners(self) -> list[PointAligner]:
        """Return an aligner for each column."""
        return [PointAligner(column) for column in self.columns]
