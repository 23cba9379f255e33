"""Text measured, padded and wrapped in the cells of a terminal, where a Chinese letter takes two and an accent none."""

import textwrap
import unicodedata

from leastwise.errors import printable

WIDTH = 80  # of a page


def _letter_width(letter: str) -> int:
    if unicodedata.combining(letter):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1


def width(text: str) -> int:
    """Return the number of cells that the text takes."""
    return len(text) if text.isascii() else sum(map(_letter_width, text))


def align_left(text: str, size: int) -> str:
    """Return the text with spaces after it, to fill `size` cells."""
    return text + " " * (size - width(text))


def align_right(text: str, size: int) -> str:
    """Return the text with spaces before it, to fill `size` cells."""
    return " " * (size - width(text)) + text


def centre(text: str, size: int, fill: str = " ") -> str:
    """Return the text in the middle of `size` cells. An odd one goes to the right."""
    gap = size - width(text)
    return fill * (gap // 2) + text + fill * (gap - gap // 2)


def wrap(text: str, indent: str = "", hang: str = "  ") -> list[str]:
    """Return the text as lines that fit the page. All start with `indent`, and the later ones with `hang` too."""
    text = printable(text)
    if len(indent) + len(text) <= WIDTH:
        return [indent + text]
    return textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent + hang, break_on_hyphens=False)
