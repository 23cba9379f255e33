"""A table as HTML."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

from leastwise.model.display import styled
from leastwise.output.page import html_document, html_text
from leastwise.output.tables.layout import Cell, ColumnSpan, PointAligner, Row, TableLayout

STYLE = """\
.leastwise-table table { border-collapse: collapse; border-top: 2px solid; font-variant-numeric: tabular-nums; }
.leastwise-table table tr { background: none; }
.leastwise-table table :is(th, td) { padding: 0.1em 0.8em; border: 0; text-align: center; font-weight: normal; }
.leastwise-table table :is(th[scope=row], tfoot td) { text-align: left; }
.leastwise-table table th[scope=rowgroup] { text-align: left; font-style: italic; }
.leastwise-table table .span { position: relative; }
.leastwise-table table .span::after { content: ""; position: absolute; inset: auto 0.5em 0; border-top: 1px solid; }
.leastwise-table table :is(th, td) { vertical-align: bottom; }
.leastwise-table table tbody { border-top: 1px solid; }
.leastwise-table table tfoot { border-top: 2px solid; font-size: 0.85em; }
.leastwise-table table tfoot td { max-width: 0; }
.leastwise-table table caption { caption-side: top; text-align: left; font-weight: bold; padding-bottom: 0.4em; }
.leastwise-table [data-before] { white-space: nowrap; }
.leastwise-table [data-before]::before { content: attr(data-before); visibility: hidden; }
.leastwise-table [data-after]::after { content: attr(data-after); visibility: hidden; }"""


def _cell(cell: Cell, aligner: PointAligner) -> str:
    """Return a cell. The style sheet sets a number's padding invisibly, so that it is not copied with the text."""
    if not cell.is_number:
        return f"<td>{html_text(cell.text)}</td>"
    before, after = map(escape, aligner.padding(cell))
    return f'<td data-before="{before}" data-after="{after}">{escape(cell.text)}{cell.stars}</td>'


def _span(span: ColumnSpan) -> str:
    ruled = "" if span.is_blank else ' class="span"'
    return f'<th scope="col" colspan="{span.size}"{ruled}>{html_text(span.text)}</th>'


def _head(layout: TableLayout) -> str:
    """Return the table's head: any rows of spans, and then the headings."""
    rows = ["".join(map(_span, spans)) for spans in layout.spans]
    rows.append("".join(f'<th scope="col">{html_text(cell.text)}</th>' for cell in layout.head.cells))
    html = "".join(f"<tr><td></td>{cells}</tr>" for cells in rows)
    return f"<thead>{html}</thead>"


def _body_lines(rows: Sequence[Row], aligners: Sequence[PointAligner]) -> list[str]:
    """Return the lines of one tbody element that holds these rows."""
    lines = []
    for row in rows:
        if row.is_title:
            lines.append(f'<tr><th scope="rowgroup" colspan="{len(aligners) + 1}">{html_text(row.label)}</th></tr>')
            continue
        cells = "".join(map(_cell, row.cells, aligners))
        label = f'<th scope="row">{html_text(row.label)}</th>' if row.label else "<td></td>"
        lines.append(f"<tr>{label}{cells}</tr>")
    return ["<tbody>", *lines, "</tbody>"]


def unstyled(layout: TableLayout) -> str:
    """Return the table alone, for a page that has the rules of `STYLE`."""
    aligners = layout.aligners()
    lines = ['<div class="leastwise-table tex2jax_ignore mathjax_ignore">\n<table>']
    if layout.title:
        lines.append(f"<caption>{html_text(layout.title)}</caption>")
    lines.append(_head(layout))
    _, *rows = layout.rows
    for start, stop in pairwise([*sorted(layout.rules), len(rows)]):
        lines += _body_lines(rows[start:stop], aligners)
    notes = "".join(f'<tr><td colspan="{len(aligners) + 1}">{html_text(note)}</td></tr>' for note in layout.notes)
    lines.append(f"<tfoot>{notes}</tfoot>\n</table>\n</div>")
    return "\n".join(lines)


def fragment(layout: TableLayout) -> str:
    """Return the table with its style sheet, to be set in any page."""
    return styled(unstyled(layout), STYLE)


def document(layout: TableLayout) -> str:
    """Return the table as a whole page."""
    return html_document(layout.title or "Table", fragment(layout))
