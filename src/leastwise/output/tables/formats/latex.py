"""A table as LaTeX that needs only booktabs, and compiles under pdfLaTeX and LuaLaTeX."""

import re
from collections.abc import Callable, Sequence

from leastwise.output.markup import Latex, escaped
from leastwise.output.tables.layout import Cell, Layout, Row, Span

_HEADING, _LABEL = 15, 46  # letters, past which a column's heading and a row's label wrap
_LETTER = 0.46  # em


def _text(text: str) -> str:
    return text.source if isinstance(text, Latex) else re.sub(r"(?<![^ }])-(?=\d)", "$-$", escaped(text))


def _wrapped(text: str, room: int, align: str) -> str:
    """Its last line is level with the row, so that an estimate stays next to its standard error."""
    room = max([room, *(len(word) + 1 for word in text.split())])
    if len(text) <= room + 2 or isinstance(text, Latex):
        return _text(text)
    return rf"\parbox[b]{{{room * _LETTER:.1f}em}}{{{align}\strut {_text(text)}\strut}}"


def _digits(text: str) -> str:
    stars = text.count("*")
    return escaped(text.replace("*", "").replace("-", "−")) + (f"$^{{{'*' * stars}}}$" if stars else "")


def _cell(cell: Cell, padding: Callable[[Cell], tuple[str, str]]) -> str:
    if not cell.numeric:
        return _text(cell.text)
    before, after = (rf"\hphantom{{{_digits(text)}}}" if text else "" for text in padding(cell))
    return before + _digits(cell.text + cell.stars) + after


def _heading(text: str, size: int = 1) -> str:
    text = _wrapped(text, _HEADING * size, r"\centering")
    return rf"\multicolumn{{{size}}}{{c}}{{{text}}}" if size > 1 else text


def _line(label: str, cells: Sequence[str]) -> str:
    # Right after a rule or a line's end, these would be taken for its option.
    return " & ".join(["{}" + label if label.startswith(("(", "[", "*")) else label, *cells]) + r" \\"


def _spans(spans: Sequence[Span]) -> list[str]:
    rules = " ".join(rf"\cmidrule(lr){{{span.start + 2}-{span.stop + 1}}}" for span in spans if span.text.strip())
    return [_line("", [_heading(span.text, span.size) for span in spans]), rules]


def latex(layout: Layout) -> str:
    paddings = layout.paddings()

    def part(rows: Sequence[Row]) -> list[str]:
        labels = (_wrapped(row.label, _LABEL, r"\raggedright") for row in rows)
        cells = ([*map(_cell, row.cells, paddings)] for row in rows)
        return [r"\midrule", *map(_line, labels, cells)] if rows else []

    # The table is measured in a box, so that its notes wrap to its own width.
    table = [
        r"\leavevmode\begingroup\setbox0=\hbox{%",
        rf"\begin{{tabular}}{{l{'c' * len(paddings)}}}",
        r"\toprule",
        *(line for spans in layout.spans for line in _spans(spans)),
        _line("", [_heading(cell.text) for cell in layout.head.cells]),
        *part(layout.body),
        *part(layout.foot),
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
