"""A table as HTML."""

from collections.abc import Callable, Sequence
from html import escape

from leastwise.output.page import html_text
from leastwise.output.tables.layout import Cell, Layout, Row, Span

STYLE = """\
.leastwise-table table { border-collapse: collapse; border-top: 2px solid; font-variant-numeric: tabular-nums; }
.leastwise-table table tr { background: none; }
.leastwise-table table :is(th, td) { padding: 0.1em 0.8em; border: 0; text-align: center; font-weight: normal; }
.leastwise-table table :is(th[scope=row], tfoot td) { text-align: left; }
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


def _cell(cell: Cell, padding: Callable[[Cell], tuple[str, str]]) -> str:
    if not cell.numeric:
        return f"<td>{html_text(cell.text)}</td>"
    before, after = map(escape, padding(cell))
    return f'<td data-before="{before}" data-after="{after}">{escape(cell.text)}{cell.stars}</td>'


def _span(span: Span) -> str:
    ruled = ' class="span"' if span.text.strip() else ""
    return f'<th scope="col" colspan="{span.size}"{ruled}>{html_text(span.text)}</th>'


def fragment(layout: Layout) -> str:
    paddings = layout.paddings()

    def body(rows: Sequence[Row]) -> str:
        lines = (
            f'<tr><th scope="row">{html_text(row.label)}</th>{"".join(map(_cell, row.cells, paddings))}</tr>'
            for row in rows
        )
        return "\n".join(["<tbody>", *lines, "</tbody>"])

    head = ["".join(map(_span, spans)) for spans in layout.spans]
    head.append("".join(f'<th scope="col">{html_text(cell.text)}</th>' for cell in layout.head.cells))
    notes = (f'<tr><td colspan="{len(paddings) + 1}">{html_text(note)}</td></tr>' for note in layout.notes)
    return "\n".join(
        [
            f'<div class="leastwise-table tex2jax_ignore mathjax_ignore">\n<style>\n{STYLE}\n</style>\n<table>',
            *([f"<caption>{html_text(layout.title)}</caption>"] if layout.title else []),
            f"<thead>{''.join(f'<tr><td></td>{cells}</tr>' for cells in head)}</thead>",
            *map(body, filter(None, [layout.body, layout.foot])),
            f"<tfoot>{''.join(notes)}</tfoot>\n</table>\n</div>",
        ]
    )


def document(layout: Layout) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(layout.title or 'Table')}</title>\n</head>\n"
        f"<body>\n{fragment(layout)}\n</body>\n</html>"
    )
