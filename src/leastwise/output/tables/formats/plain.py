"""A table as text, as Markdown and as CSV."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import polars as pl

from leastwise.errors import printable
from leastwise.output.page import WIDTH, width
from leastwise.output.spreadsheet import inert_frame
from leastwise.output.tables.figures import fixed
from leastwise.output.tables.layout import Cell, Layout, Row, Span

_GAP = "   "
# Besides markup: what would start a link, an emoji or a heading unasked.
_MARKDOWN = re.compile(r"[\\`*_\[\]|$~^#{}@]|(?<=www)\.|:(?=\S)|^[-+]|(?<=^\d)[.)]", re.IGNORECASE)


def _centred(text: str, size: int, fill: str = " ") -> str:
    gap = size - width(text)
    return fill * (gap // 2) + text + fill * (gap - gap // 2)


def _aligned(column: Sequence[Cell]) -> list[str]:
    halves = [cell.halves() for cell in column if cell.numeric]
    left, right = (max((len(pair[side]) for pair in halves), default=0) for side in (0, 1))
    texts = [c.halves()[0].rjust(left) + c.halves()[1].ljust(right) if c.numeric else c.text for c in column]
    size = max(map(width, texts))
    return [_centred(text, size) for text in texts]


def _padded(labels: Sequence[str]) -> list[str]:
    size = max(map(width, labels))
    return [label + " " * (size - width(label)) for label in labels]


def text(layout: Layout) -> str:
    labels, columns = _padded([row.label for row in layout.rows]), [*map(_aligned, layout.columns)]
    sizes = [width(column[0]) for column in columns]

    def room(span: Span) -> int:
        return sum(sizes[span.start : span.stop]) + len(_GAP) * (span.size - 1)

    def ruled(span: Span) -> str:
        return f"- {span.text} -" if span.size > 1 and span.text.strip() else span.text

    for span in (span for spans in reversed(layout.spans) for span in spans):
        for extra in range(width(ruled(span)) - room(span)):
            sizes[span.start + extra % span.size] += 1
    above = (
        [" " * width(labels[0]), *(_centred(ruled(s), room(s), " " if ruled(s) == s.text else "-") for s in spans)]
        for spans in layout.spans
    )
    rows = ([label, *map(_centred, cells, sizes)] for label, *cells in zip(labels, *columns, strict=True))
    head, *rest = map(_GAP.join, rows)
    rule, body, foot = "-" * width(head), rest[: len(layout.body)], rest[len(layout.body) :]
    notes = [
        line
        for note in layout.notes
        for line in textwrap.wrap(note, min(max(len(rule), 60), WIDTH), break_on_hyphens=False)
    ]
    lines = [rule, *map(_GAP.join, above), head, rule, *body, rule, *([*foot, rule] if foot else []), *notes]
    return "\n".join(line.rstrip() for line in [*filter(None, [layout.title]), *lines])


def _markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", text.strip())
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(layout: Layout) -> str:
    """Markdown cannot align on a point, so the source is aligned and the columns are centred. Spans are repeated."""

    def escaped(cell: Cell) -> Cell:
        return Cell(cell.text if cell.numeric else _markdown(cell.text), cell.stars.replace("*", r"\*"), cell.numeric)

    above = [Row("", [Cell(span.text) for span in spans for _ in range(span.size)]) for spans in layout.spans]
    rows = [*above, *layout.rows]
    columns = [_padded([_markdown(row.label) for row in rows])]
    columns += [_aligned([*map(escaped, column)]) for column in zip(*(row.cells for row in rows), strict=True)]
    first, *rest = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    rule = (
        "|:" + "-" * (width(columns[0][0]) + 1) + "".join(f"|:{'-' * max(width(c[0]), 1)}:" for c in columns[1:]) + "|"
    )
    title = [f"**{_markdown(layout.title)}**"] if layout.title.strip() else []
    return "\n\n".join([*title, "\n".join([first, rule, *rest]), *map(_markdown, layout.notes)])


def csv_number(value: float, digits: int | None) -> str:
    return repr(float(value)) if digits is None else fixed(value, digits)


def csv(records: Iterable[Sequence[object]], digits: int | None) -> str:
    """A number to a cell, with no stars or parentheses: a spreadsheet would read (0.52) as -0.52."""

    def cell(value: object) -> str | None:
        if isinstance(value, float):
            return None if math.isnan(value) else csv_number(value, digits)
        return None if value in (None, "") else printable(str(value))

    cells = [[cell(value) for value in record] for record in records]
    frame = pl.DataFrame(cells, schema={f"c{i}": pl.String for i in range(len(cells[0]))}, orient="row")
    return inert_frame(frame).write_csv(include_header=False).rstrip("\n")
