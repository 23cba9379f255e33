"""Mathematics that is typed once, in Unicode, and comes out as text, as MathML and as LaTeX.

Only our own symbols and numbers go into a formula. A name from the data stands in a sentence, where it is escaped.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from leastwise.output.markup import Latex, joined
from leastwise.output.spacing import WIDTH, width

_TOKEN = re.compile(
    r"""
    (?: (?P<number> \d+ (?:\.\d+)? ) (?: e (?P<exponent> [+-]\d+ ) )?
      | (?P<word> [A-Za-z]{2,} )
      | (?P<letter> [A-Za-zβεσ] ) (?P<accent> [\u0302-\u0304] )?
      | (?P<operator> \S )
    ) (?P<subscript> [ᵢⱼ₀₁] )? (?P<superscript> [²⁴] )?
    """,
    re.VERBOSE,
)
_LATEX_SYMBOLS = {"β": r"\beta", "ε": r"\epsilon", "σ": r"\sigma", "Σ": r"\sum", "×": r"\times", "±": r"\pm", "−": "-"}
# For each combining accent, its command in LaTeX and its character in MathML.
_ACCENTS = {"\u0302": ("hat", "^"), "\u0303": ("tilde", "~"), "\u0304": ("bar", "‾")}
_INDENT = "  "
_LATEX_LINE = 70  # the characters of text up to which a calculation fits on one line of a page


class Math(NamedTuple):
    """A piece of mathematics, in each of the three ways to write it."""

    text: str
    mathml: str
    latex: str


Piece = Math | str  # A text is read by `symbols`.


def _base(token: re.Match[str]) -> tuple[str, str]:
    """Return a token's MathML and LaTeX, without any subscript or superscript."""
    if number := token["number"]:
        if not token["exponent"]:
            return f"<mn>{number}</mn>", number
        power = int(token["exponent"])
        power_of_ten = f"<msup><mn>10</mn><mn>{power}</mn></msup>"
        return f"<mrow><mn>{number}</mn><mo>×</mo>{power_of_ten}</mrow>", rf"{number} \times 10^{{{power}}}"
    if word := token["word"]:
        return f"<mi>{word}</mi>", rf"\mathrm{{{word}}}"
    if letter := token["letter"]:
        mathml = f"<mi>{letter}</mi>"
        latex = _LATEX_SYMBOLS.get(letter, letter)
        if not token["accent"]:
            return mathml, latex
        command, mark = _ACCENTS[token["accent"]]
        return f'<mover accent="true">{mathml}<mo stretchy="false">{mark}</mo></mover>', rf"\{command}{{{latex}}}"
    operator = token["operator"]
    if operator == "-":  # the sign of a number, where "−" subtracts
        return '<mo lspace="0" rspace="0">−</mo>', operator
    shown = "∑" if operator == "Σ" else operator
    return f'<mo stretchy="false">{escape(shown)}</mo>', _LATEX_SYMBOLS.get(operator, operator)


def _with_scripts(token: re.Match[str]) -> tuple[str, str]:
    """Return a token's MathML and LaTeX."""
    mathml, latex = _base(token)
    tag = "m"
    for group, name, mark in (("subscript", "sub", "_"), ("superscript", "sup", "^")):
        if token[group]:
            script = unicodedata.normalize("NFKD", token[group])  # the same letter or digit, on the line
            mathml += f"<mn>{script}</mn>" if script.isdigit() else f"<mi>{script}</mi>"
            latex += mark + script
            tag += name
    return (mathml if tag == "m" else f"<{tag}>{mathml}</{tag}>"), latex


def symbols(*pieces: Piece) -> Math:
    """Return pieces side by side. In a text, a run of letters is one word, so a product needs spaces."""
    parts = [piece if isinstance(piece, Math) else _read(piece) for piece in pieces]
    return Math(
        "".join(part.text for part in parts),
        "".join(part.mathml for part in parts),
        " ".join(part.latex for part in parts),
    )


def _read(text: str) -> Math:
    text = unicodedata.normalize("NFD", text)  # This parts each accent from its letter.
    tokens = [_with_scripts(token) for token in _TOKEN.finditer(text)]
    return Math(text, "".join(mathml for mathml, _ in tokens), " ".join(latex for _, latex in tokens))


def _grouped(text: str, operators: str) -> str:
    """Return a text in parentheses if one of these operators stands in it outside any."""
    depth = 0
    for character in text:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth == 0 and character in operators:
            return f"({text})"
    return text


def fraction(numerator: Piece, denominator: Piece) -> Math:
    """Return one piece over another."""
    top = symbols(numerator)
    bottom = symbols(denominator)
    return Math(
        f"{_grouped(top.text, '+−')} / {_grouped(bottom.text, '+−×/')}",
        f"<mfrac><mrow>{top.mathml}</mrow><mrow>{bottom.mathml}</mrow></mfrac>",
        rf"\frac{{{top.latex}}}{{{bottom.latex}}}",
    )


def root(piece: Piece) -> Math:
    """Return the square root of a piece."""
    body = symbols(piece)
    return Math(f"√{_grouped(body.text, '+−×/ e')}", f"<msqrt>{body.mathml}</msqrt>", rf"\sqrt{{{body.latex}}}")


def sentence(template: str, **names: object) -> str:
    """Return a sentence in which mathematics stands between dollar signs, with these names in its braces."""
    parts: list[str] = []
    for index, part in enumerate(template.split("$")):
        if index % 2:
            inline = symbols(part)
            parts.append(Latex(f"${inline.latex}$", inline.text))
        else:
            parts.append(part.format(**names))
    return joined(parts)


@dataclass(frozen=True)
class Calculations:
    """Some chains of equal things. As a rule each is a symbol, its formula, that with the numbers, and the result."""

    chains: Sequence[Sequence[Piece]]

    @property
    def _chains(self) -> list[list[Math]]:
        return [[symbols(side) for side in chain] for chain in self.chains]

    def lines(self) -> list[str]:
        """Return each chain on a line or, if it is too long, with its equals signs one below another."""
        lines = []
        for left, first, *others in self._chains:
            whole = _INDENT + " = ".join(side.text for side in (left, first, *others))
            if width(whole) <= WIDTH:
                lines.append(whole)
                continue
            lines.append(f"{_INDENT}{left.text} = {first.text}")
            margin = _INDENT + " " * width(left.text)
            lines += [f"{margin} = {side.text}" for side in others]
        return lines

    def html(self) -> str:
        """Return each chain as MathML. Each side is an element of its own, so that a narrow page can wrap them."""
        paragraphs = []
        for left, *others in self._chains:
            sides = [left.mathml, *(f'<mo form="infix">=</mo>{side.mathml}' for side in others)]
            elements = "".join(f'<math displaystyle="true">{side}</math>' for side in sides)
            paragraphs.append(f'<p class="formulas">{elements}</p>')
        return "".join(paragraphs)

    def latex(self) -> str:
        """Return each chain as a displayed formula, which needs no package."""
        displays = []
        for chain in self._chains:
            left, *others = chain
            if sum(width(side.text) for side in chain) <= _LATEX_LINE:
                displays.append(rf"\[ {' = '.join(side.latex for side in chain)} \]")
                continue
            rows = " \\\\[2ex]\n".join(rf"& \displaystyle {{}} = {side.latex}" for side in others)
            displays.append(f"\\[ \\begin{{array}}{{r@{{}}l}}\n{left.latex} {rows}\n\\end{{array}} \\]")
        return "\n".join(displays)
