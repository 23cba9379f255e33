"""A table as text, as Markdown and as CSV."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import polars as pl

from leastwise.errors import printable
from leastwise.output.numbers import fixed
from leastwise.output.spacing import WIDTH, align_left, centre, width
from leastwise.output.spreadsheet import inert_frame
from leastwise.output.tables.layout import (
    Cell,
    ColumnSpan,
    PointAligner,
    Row,
    TableLayout,
    span_of_each_column,
    text_row,
)

CsvLine = Sequence[object]  # texts, numbers, and None for an empty cell

_GAP = "   "  # between columns
_NARROWEST_NOTES = 60  # Notes wrap to the table's width, within this and the page's.
# Markdown's markup, and what would start a link, an emoji or a heading unasked.
_MARKDOWN = re.compile(r"[\\`*_\[\]|$~^#{}@]|(?<=www)\.|:(?=\S)|^[-+]|(?<=^\d)[.)]", re.IGNORECASE)


def _aligned_column(column: Sequence[Cell]) -> list[str]:
    """Return a column's texts at one width. Its numbers line up on their points, and are centred as a block."""
    aligner = PointAligner(column)
    texts = [aligner.spaced(cell) if cell.is_number else cell.text for cell in column]
    size = max(map(width, texts))
    return [centre(text, size) for text in texts]


def _aligned_labels(labels: Sequence[str]) -> list[str]:
    size = max(map(width, labels))
    return [align_left(label, size) for label in labels]


def _room(span: ColumnSpan, sizes: Sequence[int]) -> int:
    """Return the width of a span's columns and the gaps between them, given each column's."""
    return sum(sizes[span.start : span.stop]) + len(_GAP) * (span.size - 1)


def _span_text(span: ColumnSpan, room: int = 0) -> str:
    """Return a span's text, centred in `room` cells if it is shorter. Over several columns, dashes show its reach."""
    if span.size > 1 and not span.is_blank:
        return centre(f"- {span.text} -", room, "-")
    return centre(span.text, room)


def _column_sizes(layout: TableLayout, columns: Sequence[Sequence[str]]) -> list[int]:
    """Return each column's width. The columns under a span that is too long for them widen in turn."""
    sizes = [width(column[0]) for column in columns]
    for spans in reversed(layout.spans):
        for span in spans:
            for extra in range(width(_span_text(span)) - _room(span, sizes)):
                sizes[span.start + extra % span.size] += 1
    return sizes


def text(layout: TableLayout) -> str:
    """Return the table as plain text, with rules of hyphens."""
    labels = _aligned_labels(["" if row.is_title else row.label for row in layout.rows])
    columns = [_aligned_column(column) for column in layout.columns]
    sizes = _column_sizes(layout, columns)
    rows = []
    for row, label, *cells in zip(layout.rows, labels, *columns, strict=True):
        rows.append(row.label if row.is_title else _GAP.join([label, *map(centre, cells, sizes)]))
    head, *rest = rows
    rule = "-" * max(map(width, rows))

    lines = [layout.title, rule] if layout.title else [rule]
    no_label = " " * width(labels[0])
    for spans in layout.spans:
        lines.append(_GAP.join([no_label, *(_span_text(span, _room(span, sizes)) for span in spans)]))
    lines.append(head)
    rules = layout.rules
    for position, line in enumerate(rest):
        lines += [rule, line] if position in rules else [line]
    lines.append(rule)
    notes_width = min(max(len(rule), _NARROWEST_NOTES), WIDTH)
    for note in layout.notes:
        lines += textwrap.wrap(note, notes_width, break_on_hyphens=False)
    return "\n".join(line.rstrip() for line in lines)


def _markdown_text(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", text.strip())
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_label(row: Row) -> str:
    return f"*{_markdown_text(row.label)}*" if row.is_title else _markdown_text(row.label)


def _markdown_cell(cell: Cell) -> Cell:
    text = cell.text if cell.is_number else _markdown_text(cell.text)
    return cell._replace(text=text, stars=cell.stars.replace("*", r"\*"))


def markdown(layout: TableLayout) -> str:
    """Return the table as Markdown, which has neither decimal alignment nor spans.

    So the source is aligned and the columns are centred, and a span's text is repeated over each of its columns.
    """
    span_rows = [text_row("", (span.text for span in span_of_each_column(spans))) for spans in layout.spans]
    rows = [*span_rows, *layout.rows]
    labels = _aligned_labels([_markdown_label(row) for row in rows])
    cells_by_row = [[_markdown_cell(cell) for cell in row.cells] for row in rows]
    columns = [_aligned_column(column) for column in zip(*cells_by_row, strict=True)]
    head, *body = [f"| {' | '.join(cells)} |" for cells in zip(labels, *columns, strict=True)]

    left_rule = "|:" + "-" * (width(labels[0]) + 1)
    centred_rules = [f"|:{'-' * max(width(column[0]), 1)}:" for column in columns]
    rule = "".join([left_rule, *centred_rules, "|"])

    paragraphs = [f"**{_markdown_text(layout.title)}**"] if layout.title.strip() else []
    paragraphs.append("\n".join([head, rule, *body]))
    paragraphs += [_markdown_text(note) for note in layout.notes]
    return "\n\n".join(paragraphs)


def csv_number(value: float, digits: int | None) -> str:
    """Return a number in full, unless `digits` is given."""
    return repr(float(value)) if digits is None else fixed(value, digits)


def _csv_cell(value: object, digits: int | None) -> str | None:
    if isinstance(value, float):
        return None if math.isnan(value) else csv_number(value, digits)
    return None if value in (None, "") else printable(str(value))


def csv(lines: Iterable[CsvLine], digits: int | None) -> str:
    """Return CSV with a number to a cell. It has no stars or parentheses: a spreadsheet would read (0.52) as -0.52."""
    cells = [[_csv_cell(value, digits) for value in line] for line in lines]
    schema = {f"c{index}": pl.String for index in range(len(cells[0]))}
    frame = pl.DataFrame(cells, schema=schema, orient="row")
    return inert_frame(frame).write_csv(include_header=False).rstrip("\n")
