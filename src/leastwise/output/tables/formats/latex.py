"""A table as LaTeX that needs only booktabs, and compiles under pdfLaTeX and LuaLaTeX."""

import re
from collections.abc import Sequence

from leastwise.output.markup import Latex, escaped
from leastwise.output.tables.layout import Cell, ColumnSpan, PointAligner, Row, TableLayout

# The letters past which a column's heading and a row's label wrap.
_LONGEST_HEADING = 15
_LONGEST_LABEL = 46
_LETTER_WIDTH = 0.46  # em
_MINUS = re.compile(r"(?<![^ }])-(?=\d)")  # a hyphen that starts a number


def _text(text: str) -> str:
    """Return LaTeX for any text, with true minus signs."""
    return text.source if isinstance(text, Latex) else _MINUS.sub("$-$", escaped(text))


def _wrapped(text: str, room: int, align: str) -> str:
    """Return the text, in a box that wraps it if it is well over `room` letters.

    The box's last line is level with the row, so that an estimate stays next to its standard error.
    """
    room = max([room, *(len(word) + 1 for word in text.split())])
    if len(text) <= room + 2 or isinstance(text, Latex):
        return _text(text)
    return rf"\parbox[b]{{{room * _LETTER_WIDTH:.1f}em}}{{{align}\strut {_text(text)}\strut}}"


def _number(text: str) -> str:
    """Return LaTeX for a number, or for its padding, with any stars raised after it."""
    digits = escaped(text.replace("*", "").replace("-", "−"))
    stars = "*" * text.count("*")
    return digits + f"$^{{{stars}}}$" if stars else digits


def _phantom(padding: str) -> str:
    return rf"\hphantom{{{_number(padding)}}}" if padding else ""


def _cell(cell: Cell, aligner: PointAligner) -> str:
    """Return a cell's LaTeX. A number has unseen padding that lines up its decimal point."""
    if not cell.is_number:
        return _text(cell.text)
    padding = aligner.padding(cell)
    return _phantom(padding.before) + _number(cell.text + cell.stars) + _phantom(padding.after)


def _heading(text: str, columns: int = 1) -> str:
    text = _wrapped(text, _LONGEST_HEADING * columns, r"\centering")
    return rf"\multicolumn{{{columns}}}{{c}}{{{text}}}" if columns > 1 else text


def _line(label: str, cells: Sequence[str]) -> str:
    if label.startswith(("(", "[", "*")):  # Right after a rule or a line's end, these would be taken for its option.
        label = "{}" + label
    return " & ".join([label, *cells]) + r" \\"


def _span_lines(spans: Sequence[ColumnSpan]) -> list[str]:
    """Return a row of spans, and the rules under them. LaTeX counts columns from 1, which is that of the labels."""
    rules = [rf"\cmidrule(lr){{{span.start + 2}-{span.stop + 1}}}" for span in spans if not span.is_blank]
    return [_line("", [_heading(span.text, span.size) for span in spans]), " ".join(rules)]


def _row_line(row: Row, aligners: Sequence[PointAligner]) -> str:
    label = _wrapped(row.label, _LONGEST_LABEL, r"\raggedright")
    return _line(label, list(map(_cell, row.cells, aligners)))


def latex(layout: TableLayout) -> str:
    """Return the table with its notes, as a float with a caption if it has a title."""
    aligners = layout.aligners()
    rows = []
    for spans in layout.spans:
        rows += _span_lines(spans)
    rows.append(_line("", [_heading(cell.text) for cell in layout.head.cells]))
    for part in (layout.body, layout.foot):
        if part:
            rows.append(r"\midrule")
            rows += [_row_line(row, aligners) for row in part]

    # The table is measured in a box, so that its notes wrap to its own width.
    table = [
        r"\leavevmode\begingroup\setbox0=\hbox{%",
        rf"\begin{{tabular}}{{l{'c' * len(aligners)}}}",
        r"\toprule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth\setbox0=\hbox{\resizebox{\linewidth}{!}{\box0}}\fi\fi",
        r"\begin{minipage}{\ifdim\wd0<16em 16em\else\wd0\fi}",
        r"\centerline{\box0}\smallskip\footnotesize\raggedright",
        *(rf"{_text(note)}\par" for note in layout.notes),
        r"\end{minipage}\endgroup",
    ]
    if layout.title:
        caption = rf"\caption{{{escaped(layout.title)}}}"
        table = [r"\begin{table}[htbp]", r"\centering", caption, r"\medskip", *table, r"\end{table}"]
    return "\n".join([r"% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit.", *table])
