"""A table as a plain LaTeX tabular that a person can edit. It needs only booktabs, under pdfLaTeX or LuaLaTeX."""

import re
import textwrap
from collections.abc import Sequence

from leastwise.output.markup import Latex, escaped
from leastwise.output.tables.layout import Cell, ColumnSpan, Row, TableLayout

# The letters past which a column's heading and a row's label wrap.
_LONGEST_HEADING = 15
_LONGEST_LABEL = 46
# Widths in ems, from which that of the whole table is judged.
_LETTER_WIDTH = 0.46
_COLUMN_GAP = 1.15
_NARROWEST_NOTES = 18
# The smaller types, each for a table that is wider than so many ems. The text of a usual paper is 36 to 40 across.
_SMALLER_TYPES = ((46, r"\scriptsize"), (40, r"\footnotesize"), (36, r"\small"))
_LONGEST_PADDED = 40  # characters of a cell, up to which the source is padded so that its columns line up
_PLAINER = {"{[}": "[", "{]}": "]", r"\textless{}": "$<$", r"\textgreater{}": "$>$", r"\textquotesingle{}s ": "'s "}
_MINUS = re.compile(r"(?<![^ }\[(=])-(?=\d)")  # a hyphen that starts a number


def _plainly(source: str) -> str:
    """Return escaped text as a person would type it in a table, where `_guarded` sees to an opening bracket."""
    for escape, plain in _PLAINER.items():
        source = source.replace(escape, plain)
    return source


def _text(text: str) -> str:
    """Return LaTeX for any text, with true minus signs."""
    return text.source if isinstance(text, Latex) else _MINUS.sub("$-$", _plainly(escaped(text)))


def _cell(cell: Cell) -> str:
    """Return a cell's LaTeX, with any stars raised after it."""
    text = _plainly(escaped(cell.text.replace("-", "−"))) if cell.is_number else _text(cell.text)
    return f"{text}$^{{{cell.stars}}}$" if cell.stars else text


def _lines_of(heading: str, columns: int) -> list[str]:
    """Return a heading in lines that suit so many columns. One that is LaTeX is left as it is."""
    room = _LONGEST_HEADING * columns
    if len(heading) <= room + 2 or isinstance(heading, Latex):
        return [heading]
    return textwrap.wrap(heading, room, break_long_words=False, break_on_hyphens=False)


def _guarded(text: str) -> str:
    """Return text that may follow a rule or a line's end, which would take some first characters for its option."""
    return "{}" + text if text.startswith(("(", "[", "*")) else text


def _heading(text: str, columns: int = 1) -> str:
    first, *others = map(_text, _lines_of(text, columns))
    source = r"\shortstack{" + r"\\".join([first, *map(_guarded, others)]) + "}" if others else first
    return rf"\multicolumn{{{columns}}}{{c}}{{{source}}}" if columns > 1 else source


def _span_lines(spans: Sequence[ColumnSpan]) -> list[str]:
    """Return a row of spans, and the rules under them. LaTeX counts columns from 1, which is that of the labels."""
    headings = " & ".join(_heading(span.text, span.size) for span in spans)
    rules = [rf"\cmidrule(lr){{{span.start + 2}-{span.stop + 1}}}" for span in spans if not span.is_blank]
    return [rf" & {headings} \\", " ".join(rules)]


def _row_lines(layout: TableLayout) -> list[str]:
    """Return the line of the head, and then one for each row of the body and the foot."""
    cells = [["", *(_heading(cell.text) for cell in layout.head.cells)]]
    for row in layout.rows[1:]:
        cells.append([] if row.is_title else [_guarded(_text(row.label)), *map(_cell, row.cells)])
    columns = zip(*filter(None, cells), strict=True)
    sizes = [max((len(text) for text in column if len(text) <= _LONGEST_PADDED), default=0) for column in columns]

    def line(row: Row, texts: Sequence[str]) -> str:
        if row.is_title:
            return rf"\multicolumn{{{len(sizes)}}}{{l}}{{\textit{{{_text(row.label)}}}}} \\"
        return " & ".join(map(str.ljust, texts, sizes)) + r" \\"

    return list(map(line, layout.rows, cells))


def _width(layout: TableLayout, label_letters: int) -> float:
    """Return about how many ems the table is across, without its notes."""
    letters = []
    for heading, *cells in layout.columns:
        lengths = [len(cell.text) + len(cell.stars) for cell in cells]
        letters.append(max(*map(len, _lines_of(heading.text, 1)), *lengths))
    for spans in layout.spans:
        for span in spans:
            longest = max(map(len, _lines_of(span.text, span.size)))
            letters[span.stop - 1] += max(longest - sum(letters[span.start : span.stop]) - 2 * (span.size - 1), 0)
    return (label_letters + sum(letters)) * _LETTER_WIDTH + _COLUMN_GAP * len(letters)


def latex(layout: TableLayout) -> str:
    """Return the tabular with its notes, within a float if it has a title or a label."""
    longest_label = max(len(row.label) for row in layout.rows if not row.is_title)
    label_letters = min(longest_label, _LONGEST_LABEL)
    label_column = "l" if longest_label <= _LONGEST_LABEL else f"p{{{_LONGEST_LABEL * _LETTER_WIDTH:.0f}em}}"
    width = _width(layout, label_letters)
    count = len(layout.head.cells)

    head, *row_lines = _row_lines(layout)
    lines = [rf"\begin{{tabular}}{{{label_column}{'c' * count}}}", r"\toprule"]
    for spans in layout.spans:
        lines += _span_lines(spans)
    lines.append(head)
    rules = layout.rules
    for position, line in enumerate(row_lines):
        lines += [r"\midrule", line] if position in rules else [line]
    lines.append(r"\bottomrule")
    notes_column = f"p{{{max(width, _NARROWEST_NOTES):.0f}em}}"
    for note in layout.notes:
        lines.append(rf"\multicolumn{{{count + 1}}}{{{notes_column}}}{{\footnotesize\raggedright {_text(note)}}} \\")
    lines.append(r"\end{tabular}")

    smaller = [size for least_width, size in _SMALLER_TYPES if width > least_width][:1]
    if layout.title or layout.label:
        opening = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escaped(layout.title)}}}"]
        if layout.label:
            opening.append(rf"\label{{{layout.label}}}")
        lines = [*opening, r"\smallskip", *smaller, *lines, r"\end{table}"]
    elif smaller:
        lines = ["{" + smaller[0], *lines, "}"]
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines])
