"""A result laid out once, as paragraphs and grids, and then written as 80 columns of text or as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from html import escape
from typing import Any, Protocol

from leastwise.errors import printable
from leastwise.model.results import Record
from leastwise.notes import Note
from leastwise.output.spacing import WIDTH, align_left, align_right, width, wrap

# The cells that are kept for a grid's names. With fewer than the first left, it stops aligning decimal points to save
# room. With fewer than the second, further columns go into another panel.
_ROOMY_NAMES = 12
_CRAMPED_NAMES = 6

# The rules for the classes in a page's HTML, which has no styles of its own, so that a strict site can show it.
STYLE = """\
.leastwise table .left { text-align: left; }
.leastwise table .right { text-align: right; }
.leastwise table th[scope=row] { font-weight: normal; }
.leastwise .formulas { margin-left: 1.5em; }
.leastwise .formulas math { margin: 0.3em 0; }"""


def html_text(text: str) -> str:
    """Return text as HTML that shows it as it is."""
    # A notebook would typeset what stands between two dollar signs, unless each is in an element of its own.
    return escape(printable(text)).replace("$", "<span>$</span>")


def html_document(title: str, body: str, style: str = "") -> str:
    """Return a fragment of HTML as a whole page, with any rules of CSS."""
    style_element = f"<style>{style}</style>\n" if style else ""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(printable(title))}</title>\n{style_element}</head>\n"
        f"<body>\n{body}\n</body>\n</html>"
    )


def _pad_decimals(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that aligning on the right lines up the decimal points."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _total_width(columns: Iterable[Sequence[str]]) -> int:
    """Return the width of padded columns side by side."""
    return sum(width(column[0]) for column in columns)


def _split_into_panels(columns: Sequence[list[str]], room: int) -> list[list[list[str]]]:
    """Return the columns in runs that each fit in `room` cells. A run has at least one, however wide."""
    panels: list[list[list[str]]] = [[]]
    for column in columns:
        if panels[-1] and _total_width([*panels[-1], column]) > room:
            panels.append([])
        panels[-1].append(column)
    return panels


@dataclass(frozen=True)
class Grid:
    """Rows of cells under a header, which is left out if it is all empty. The first column holds the rows' names.

    `align` has a character for each column: "l" for left, "r" for right, "." for the decimal point, or "(" for a close
    companion to the column before, as a standard error is to its estimate.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str

    def _padded_column(self, index: int, on_points: bool) -> list[str]:
        """Return a column's heading and cells, all of one width, which includes the gap before them."""
        align = self.align[index]
        cells = [printable(row[index]) for row in self.rows]
        if align == "." and on_points:
            cells = _pad_decimals(cells)
        cells.insert(0, printable(self.header[index]))
        size = max(map(width, cells))
        gap = " " if align == "(" else "  "
        pad = align_left if align in "l(" else align_right
        return [gap + pad(cell, size) for cell in cells]

    def lines(self) -> list[str]:
        """Return the grid as lines of text. Columns that would pass the margin go into another panel below."""
        names = [printable(row[0]) for row in (self.header, *self.rows)]
        longest = max(map(width, names))
        indices = range(1, len(self.align))
        columns = [self._padded_column(index, on_points=True) for index in indices]
        if _total_width(columns) + min(longest, _ROOMY_NAMES) > WIDTH:
            columns = [self._padded_column(index, on_points=False) for index in indices]

        lines: list[str] = []
        for panel in _split_into_panels(columns, WIDTH - min(longest, _CRAMPED_NAMES)):
            if lines:
                lines.append("")
            room = max(min(longest, WIDTH - _total_width(panel)), 0)
            for name, *cells in zip(names, *panel, strict=True):
                if width(name) > room:  # A long name gets a line of its own.
                    lines += wrap(name)
                    name = ""
                lines.append((align_left(name, room) + "".join(cells)).rstrip())
        return lines if any(self.header) else lines[1:]

    def _html_row(self, cells: Sequence[str], is_header: bool) -> str:
        """Return one row of the HTML table. Headings and the rows' names are header cells, unless they are blank."""
        parts = []
        for index, (cell, align) in enumerate(zip(cells, self.align, strict=True)):
            side = "left" if align in "l(" else "right"
            if cell.strip() and (is_header or index == 0):
                scope = "col" if is_header else "row"
                parts.append(f'<th scope="{scope}" class="{side}">{html_text(cell)}</th>')
            else:
                parts.append(f'<td class="{side}">{html_text(cell)}</td>')
        return f"<tr>{''.join(parts)}</tr>"

    def html(self) -> str:
        """Return the grid as an HTML table."""
        head = f"<thead>{self._html_row(self.header, is_header=True)}</thead>" if any(self.header) else ""
        body = "".join(self._html_row(cells, is_header=False) for cells in self.rows)
        return f"<table>{head}<tbody>{body}</tbody></table>"


def _is_call(text: str) -> bool:
    """Return whether a line is code to copy, which advice marks by indenting it."""
    return text.startswith("  ")


@dataclass(frozen=True)
class Lines:
    """A paragraph whose texts each start a new line, indented under the heading if there is one."""

    texts: Sequence[str]
    heading: str = ""
    hang: str = "  "  # the further indent of a text that runs over

    def lines(self) -> list[str]:
        """Return the paragraph as lines of text."""
        indent = "  " if self.heading else ""
        lines = wrap(self.heading) if self.heading else []
        for text in self.texts:
            if _is_call(text):  # It must survive being copied, so it is not wrapped.
                lines.append(indent + printable(text))
            else:
                lines += wrap(text, indent, self.hang)
        return lines

    def html(self) -> str:
        """Return the paragraph as HTML."""
        lines = [f"<strong>{html_text(self.heading)}</strong>"] if self.heading else []
        for text in self.texts:
            lines.append(f"<code>{html_text(text.strip())}</code>" if _is_call(text) else html_text(text))
        return f"<p>{'<br>'.join(lines)}</p>"


def note_lines(notes: Sequence[str]) -> Lines:
    """Return the paragraph that gives each note once."""
    return Lines([f"Note: {note}" for note in dict.fromkeys(notes)])


class PagePart(Protocol):
    """A grid, a paragraph, or anything else that can stand on a page."""

    def lines(self) -> list[str]: ...

    def html(self) -> str: ...


@dataclass(frozen=True)
class Page:
    """All that a result prints: its grids and paragraphs, and then its notes."""

    parts: Sequence[PagePart]
    notes: Sequence[str] = ()
    style = STYLE

    def _shown_parts(self, with_notes: bool) -> Sequence[PagePart]:
        return [*self.parts, note_lines(self.notes)] if with_notes and self.notes else self.parts

    def text(self, notes: bool = True) -> str:
        """Return the page as text, with or without its notes."""
        return "\n\n".join("\n".join(part.lines()) for part in self._shown_parts(notes))

    def html(self, notes: bool = True) -> str:
        """Return the page as a fragment of HTML, with or without its notes."""
        body = "".join(part.html() for part in self._shown_parts(notes))
        return f'<div class="leastwise tex2jax_ignore mathjax_ignore">{body}</div>'


@singledispatch
def view(record: object) -> Page:
    """Return the page for a record. Each module of pages registers its own, with `@view.register`."""
    raise NotImplementedError(type(record))


def public(value: Any) -> Any:
    """Return the value with every note in it, at any depth, in the form that names no row."""
    if isinstance(value, Note):
        return value.public
    if value is None or isinstance(value, (float, int, str)):  # These are by far the most, so they leave early.
        return value
    if isinstance(value, Record):
        return replace(value, **public(vars(value)))  # type: ignore[type-var]
    if isinstance(value, Mapping):
        return {key: public(item) for key, item in value.items()}
    return tuple(map(public, value)) if type(value) is tuple else value
