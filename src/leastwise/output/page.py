"""A result laid out once, as paragraphs and grids, and then written as 80 columns of text or as HTML."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from html import escape
from typing import Any

from leastwise.errors import printable
from leastwise.model.results import Record
from leastwise.notes import Note

WIDTH = 80


def width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def wrapped(text: str, indent: str = "", hang: str = "  ") -> list[str]:
    text = printable(text)
    if len(indent) + len(text) <= WIDTH:
        return [indent + text]
    return textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent + hang, break_on_hyphens=False)


def _on_points(cells: Sequence[str]) -> list[str]:
    """Pad on the right, so that aligning on the right lines up the decimal points."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # for each column: l, r, or . for the decimal point; or ( for a close companion to the one before

    def _columns(self, points: bool) -> list[list[str]]:
        columns = []
        for index, align in enumerate(self.align):
            cells = [printable(row[index]) for row in self.rows]
            cells = [printable(self.header[index]), *(_on_points(cells) if align == "." and points else cells)]
            widths = list(map(width, cells))
            size = max(widths) if index else 0
            pads = [" " * (size - own) for own in widths]
            gap = " " if align == "(" else "  " if index else ""
            columns.append([gap + (c + pad if align in "l(" else pad + c) for c, pad in zip(cells, pads, strict=True)])
        return columns

    def lines(self) -> list[str]:
        names, *columns = self._columns(points=True)
        longest = max(map(width, names))
        if sum(width(column[0]) for column in columns) + min(longest, 12) > WIDTH:
            names, *columns = self._columns(points=False)
        # Columns that would pass the margin go into a second grid below.
        panels, used = [[]], 0  # type: ignore[var-annotated]
        for column in columns:
            if used + width(column[0]) > WIDTH - min(longest, 6) and panels[-1]:
                panels, used = [*panels, []], 0
            panels[-1].append(column)
            used += width(column[0])
        lines = []
        for panel in panels:
            room = max(min(longest, WIDTH - sum(width(column[0]) for column in panel)), 0)
            for name, *cells in zip(names, *panel, strict=True):
                if width(name) > room:  # A long name gets a line of its own.
                    lines += wrapped(name)
                    name = ""
                lines.append((name + " " * (room - width(name)) + "".join(cells)).rstrip())
            lines.append("")
        return lines[:-1] if any(self.header) else lines[1:-1]

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if align in "l(" else "right" for align in self.align)
            pairs = zip(cells, sides, strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{side}">{html_text(c)}</{tag}>' for c, side in pairs)
                + "</tr>"
            )

        head = f"<thead>{row(self.header, 'th')}</thead>" if any(self.header) else ""
        return f"<table>{head}<tbody>{''.join(row(cells, 'td') for cells in self.rows)}</tbody></table>"


def html_text(text: str) -> str:
    # A notebook would typeset what stands between two dollar signs, unless each is in an element of its own.
    return escape(printable(text)).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Lines:
    """A paragraph whose lines each start afresh."""

    texts: Sequence[str]
    heading: str = ""
    hang: str = "  "

    def lines(self) -> list[str]:
        indent = "  " if self.heading else ""
        body = []
        for text in self.texts:  # An indented line is a call, which must survive being copied.
            body += [indent + printable(text)] if text.startswith("  ") else wrapped(text, indent, self.hang)
        return [*wrapped(self.heading), *body] if self.heading else body

    def html(self) -> str:
        heading = [f"<strong>{html_text(self.heading)}</strong>"] if self.heading else []
        body = (
            f"<code>{html_text(text.strip())}</code>" if text.startswith("  ") else html_text(text)
            for text in self.texts
        )
        return f"<p>{'<br>'.join([*heading, *body])}</p>"


@dataclass(frozen=True)
class Page:
    parts: Sequence[Grid | Lines]
    notes: Sequence[str] = field(default=())

    def _all(self, notes: bool) -> list[Grid | Lines]:
        return [*self.parts, note_lines(self.notes)] if notes and self.notes else list(self.parts)

    def text(self, notes: bool = True) -> str:
        return "\n\n".join("\n".join(part.lines()) for part in self._all(notes))

    def html(self, notes: bool = True) -> str:
        return (
            f'<div class="leastwise tex2jax_ignore mathjax_ignore">{"".join(p.html() for p in self._all(notes))}</div>'
        )


@singledispatch
def view(record: object) -> Page:
    """The page for a record. Each module of pages registers its own."""
    raise NotImplementedError(type(record))


def note_lines(notes: Sequence[str]) -> Lines:
    return Lines([f"Note: {note}" for note in dict.fromkeys(notes)])


def public(value: Any) -> Any:
    """The same, with every note in it, at any depth, in the form that names no row."""
    if isinstance(value, Note):
        return value.public
    if value is None or isinstance(value, (float, int, str)):
        return value
    if isinstance(value, Record):
        return replace(value, **public(vars(value)))  # type: ignore[type-var]
    if isinstance(value, Mapping):
        return {key: public(item) for key, item in value.items()}
    return tuple(map(public, value)) if type(value) is tuple else value
