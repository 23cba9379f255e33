"""Users' text as LaTeX. It is spelled out, unless it is marked as LaTeX already."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Self

from leastwise.errors import LeastwiseError, printable, quoted

_FLAT = "0123456789-"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SYMBOLS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "×": "times", "±": "pm", "√": "surd"}


def _greek_command(letter: str) -> str:
    """Return the name of a Greek letter's command, which is its name in Unicode but for one spelling."""
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name if letter.islower() else name.capitalize()


_SPELLINGS = {
    **{mark: "\\" + mark for mark in "#$%&_{}"},
    # After \\ or a rule, these would be read as the start of an option.
    **{mark: "{" + mark + "}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "—": "---",
    "−": "$-$",
    "\xa0": "~",
    **{mark: f"$\\{name}$" for mark, name in _SYMBOLS.items()},
    **{letter: f"$\\{_greek_command(letter)}$" for letter in _GREEK},
}
# What LaTeX's default fonts can set, besides letters with the accents below.
_KNOWN = set("ßæÆœŒøØłŁı£€¥°§©®µ…‘’“”¡¿·")
# The command for each combining accent.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}


def _spell_character(character: str) -> str:
    """Return LaTeX that sets one character."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii() or character in _KNOWN:
        return character
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
    # pdfLaTeX would stop at any other character, so there its code stands in.
    return rf"\ifdefined\Umathchar {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"


class Latex(str):
    r"""A label, heading, cell, title or note that goes into LaTeX as it is written. Any other text is escaped.

    Parameters
    ----------
    source
        For text mode, so mathematics needs its dollar signs.
    text
        What the other formats show, if not the source.

    Examples
    --------
    >>> import leastwise as lw
    >>> size = lw.Latex(r"Class size, $s_i$", "Class size")
    >>> "$s_i$" in lw.table(lw.ols("testscr ~ str", lw.example("caschool")), labels={"str": size}).render("latex")
    True
    """

    source: str

    def __new__(cls, source: str, text: str | None = None) -> Self:
        if not isinstance(source, str):
            raise LeastwiseError(f"Latex takes a text, not {quoted(source)}.")
        marked = super().__new__(cls, printable(str(source if text is None else text)))
        marked.source = source
        return marked


def escaped(text: str) -> str:
    """Return LaTeX that sets the text as it reads. Text that is marked as LaTeX gives its source."""
    if isinstance(text, Latex):
        return text.source
    composed = unicodedata.normalize("NFC", printable(text))
    spelled = []
    for part in re.findall(f"[{_RAISED}]+|.", composed):  # a whole superscript, or else one character
        if part[0] in _RAISED:
            exponent = part.translate(str.maketrans(_RAISED, _FLAT))
            spelled.append(f"$^{{{exponent}}}$")
        elif part == "-" and "--" in text:  # LaTeX would join the hyphens into a dash.
            spelled.append("-{}")
        else:
            spelled.append(_spell_character(part))
    return "".join(spelled)


def as_text(value: object) -> str:
    """Return a value as a str, without dropping the mark of `Latex` as str() would."""
    return value if isinstance(value, Latex) else str(value)


def joined(parts: Iterable[str], between: str = "") -> str:
    """Join texts as str.join does, but so that a part that is LaTeX stays so, and the rest stay text."""
    parts = list(parts)
    if not any(isinstance(part, Latex) for part in parts):
        return between.join(parts)
    return Latex(escaped(between).join(map(escaped, parts)), between.join(parts))


def superscript(number: int) -> str:
    """Return a whole number in Unicode's raised digits."""
    return str(number).translate(str.maketrans(_FLAT, _RAISED))
