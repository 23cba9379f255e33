"""The fitted line as a textbook writes it, with each standard error beneath its coefficient."""

import math
from collections.abc import Mapping
from functools import partial
from html import escape
from itertools import chain
from typing import Any, NamedTuple

from leastwise.errors import choice, listed, printable
from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.output.captions import variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.markup import escaped
from leastwise.output.numbers import share
from leastwise.output.page import WIDTH, width, wrapped
from leastwise.output.sets import set_sentence, weak_iv_robust_rows
from leastwise.output.tables.figures import checked_digits, decimals, fixed

Piece = tuple[str, str, str, str]  # a sign, a size, its standard error and the term's name


def pieces(summary: Summary, labels: Mapping[str, str], digits: int | None) -> list[Piece]:
    pieces = []
    for term, row in summary.coefficients.items():
        places = decimals(row, digits, 2)
        name = "" if term == "Intercept" else printable(labels.get(term, term))
        pieces.append(("+-"[row.estimate < 0], fixed(abs(row.estimate), places), fixed(row.std_error, places), name))
    return pieces


def as_text(summary: Summary, labels: Mapping[str, str], digits: int | None) -> str:
    start = f"{printable(labels.get(summary.outcome, summary.outcome))} ="
    indent = " " * min(width(start) - 1, 16)
    lines = [[start, ""]]
    for index, (sign, size, error, name) in enumerate(pieces(summary, labels, digits)):
        lead = f" {sign} " if index else " -" if sign == "-" else " "
        if index and width(lines[-1][0] + lead + name) + max(len(size), len(error)) + 2 > WIDTH:
            lines.append([indent, ""])
        above, below = lines[-1]
        # The points line up, and the term moves right if the standard error before it is in the way.
        overhang = len(error.partition(".")[0]) + 1 - len(size.partition(".")[0])
        place = max(width(above + lead) - overhang, len(below) + 1)
        above += lead.rjust(place + overhang - width(above))
        lines[-1] = [f"{above}{size} {name}".rstrip(), f"{below.ljust(place)}({error})"]
    remarks = [f"plus effects for {listed(summary.absorbed, 99)}"] if summary.absorbed else []
    measure = "R²" if summary.centred else "uncentred R²"
    fit = "" if math.isnan(summary.r_squared) else f", {measure} = {share(summary.r_squared)}"
    remarks.append(f"n = {summary.n:,}{fit}; {variance_clause(summary)}")
    for row in weak_iv_robust_rows(summary):
        show = partial(fixed, places=decimals(row, digits, 2))
        remarks.append(set_sentence(row, printable(labels.get(row.name, row.name)), show))
    return "\n".join(chain(*lines, *map(wrapped, remarks)))


def _math(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else text


def as_latex(summary: Summary, labels: Mapping[str, str], digits: int | None) -> str:
    """For math mode. It needs no package."""
    parts = [rf"\widehat{{\textrm{{{escaped(labels.get(summary.outcome, summary.outcome))}}}}} ="]
    for index, (sign, size, error, name) in enumerate(pieces(summary, labels, digits)):
        term = rf"\mathop{{{_math(size)}}}\limits_{{({_math(error)})}}"
        term += rf"\textrm{{{escaped(name)}}}" if name else ""
        parts.append(f"{sign} {term}" if index or sign == "-" else term)
    return " ".join(
        [*parts, *(rf"+ \textrm{{{escaped(labels.get(name, name))} effects}}" for name in summary.absorbed)]
    )


class _Preformatted(NamedTuple):
    """Text whose spacing matters, and which has no notes."""

    lines: str

    def text(self, notes: bool = True) -> str:
        return self.lines

    def html(self, notes: bool = True) -> str:
        return f"<pre>{escape(self.lines)}</pre>"


class Equation(Result, str):
    """A fitted line, with each standard error beneath its coefficient.

    It is a `str`, which a prompt or a notebook shows as it is, without quotes.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.ols("testscr ~ str", lw.example("caschool")).equation()
    testscr = 698.93 - 2.28 str
              (10.40) (0.52)
    n = 420, R² = 0.0512; HC2 variance, Bell–McCaffrey df
    """

    def _page(self) -> Printable:
        return _Preformatted(str(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the text under "equation", beside "notes", of which an equation has none.

        Examples
        --------
        >>> fit.equation().to_dict()["equation"].splitlines()[0]
        'testscr = 698.93 - 2.28 str'
        """
        return {"equation": str(self), "notes": []}


def equation(model: Model, *, digits: int | None = None, labels: LabelOption = None, format: str = "text") -> Equation:
    """As "text", or as "latex" for math mode."""
    write = as_text if choice("format", format, ("text", "latex")) == "text" else as_latex
    return Equation(write(model.summary, checked_labels(labels, [model]), checked_digits(digits)))
