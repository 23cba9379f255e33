"""The fitted line as a textbook writes it, with each standard error beneath its coefficient."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any, NamedTuple

from leastwise.design.design import INTERCEPT
from leastwise.errors import choice, listed, printable
from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.output.captions import on_index_scale, variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.markup import escaped
from leastwise.output.numbers import fixed, share
from leastwise.output.sets import set_sentence, weak_iv_robust_rows
from leastwise.output.spacing import WIDTH, width, wrap
from leastwise.output.tables.number_style import checked_digits, estimate_places

_USUAL_PLACES = 2
_DEEPEST_INDENT = 16  # of the lines after the first


class EquationTerm(NamedTuple):
    """One term of the equation, as text."""

    sign: str
    size: str  # the coefficient without its sign
    std_error: str
    name: str  # empty for the intercept


def equation_terms(summary: Summary, labels: Mapping[str, str], digits: int | None) -> list[EquationTerm]:
    """Return the terms of the right side, in order."""
    terms = []
    for name, row in summary.coefficients.items():
        places = estimate_places(row, digits, _USUAL_PLACES)
        term = EquationTerm(
            sign="-" if row.estimate < 0 else "+",
            size=fixed(abs(row.estimate), places),
            std_error=fixed(row.std_error, places),
            name="" if name == INTERCEPT else printable(labels.get(name, name)),
        )
        terms.append(term)
    return terms


def _digits_before_point(text: str) -> int:
    return text.index(".") if "." in text else len(text)


def _with_term(above: str, below: str, lead: str, term: EquationTerm) -> tuple[str, str]:
    """Return a line and the line of standard errors under it, with one more term. `lead` is its sign, with spaces."""
    # The decimal points line up, so the standard error and its parenthesis start this far left of the coefficient.
    overhang = _digits_before_point(term.std_error) + 1 - _digits_before_point(term.size)
    # The term moves right if the standard error before it is in the way.
    start = max(width(above + lead) - overhang, len(below) + 1)
    above += lead.rjust(start + overhang - width(above))
    return f"{above}{term.size} {term.name}".rstrip(), f"{below.ljust(start)}({term.std_error})"


def _equation_lines(outcome: str, terms: Sequence[EquationTerm]) -> list[str]:
    """Return lines of terms that fit the page, each followed by its line of standard errors."""
    above = f"{outcome} ="
    below = ""
    indent = " " * min(width(above) - 1, _DEEPEST_INDENT)
    lines = []
    for index, term in enumerate(terms):
        if index == 0:
            lead = " -" if term.sign == "-" else " "
        else:
            lead = f" {term.sign} "
            if width(above + lead + term.name) + max(len(term.size), len(term.std_error)) + 2 > WIDTH:
                lines += [above, below]
                above = indent
                below = ""
        above, below = _with_term(above, below, lead, term)
    return [*lines, above, below]


def _left_side(summary: Summary, labels: Mapping[str, str]) -> str:
    return on_index_scale(summary, labels.get(summary.outcome, summary.outcome))


def _offsets(summary: Summary) -> list[str]:
    """Return the terms whose coefficient is set to 1."""
    forms = {"offset": "{}", "exposure": "log({})"}
    return [form.format(summary.parameters[name]) for name, form in forms.items() if name in summary.parameters]


def _remarks(summary: Summary, labels: Mapping[str, str], digits: int | None) -> Iterator[str]:
    """Yield what is said under the equation: the effects, the fit, the variance, and any robust sets."""
    if _offsets(summary):
        yield printable(f"plus {listed(_offsets(summary))}")
    if summary.absorbed:
        yield f"plus effects for {listed(summary.absorbed, 99)}"
    measure = "R²" if summary.centred else "uncentred R²"
    fit = "" if math.isnan(summary.r_squared) else f", {measure} = {share(summary.r_squared)}"
    if summary.likelihood:
        fit = f", pseudo R² = {share(summary.likelihood.pseudo_r_squared)}"
    yield f"n = {summary.n:,}{fit}; {variance_clause(summary)}"
    for row in weak_iv_robust_rows(summary):
        show = partial(fixed, places=estimate_places(row, digits, _USUAL_PLACES))
        yield set_sentence(row, printable(labels.get(row.name, row.name)), show)


def _as_text(summary: Summary, labels: Mapping[str, str], digits: int | None) -> str:
    """Return the equation as plain text, followed by the remarks on it."""
    outcome = printable(_left_side(summary, labels))
    lines = _equation_lines(outcome, equation_terms(summary, labels, digits))
    for remark in _remarks(summary, labels, digits):
        lines += wrap(remark)
    return "\n".join(lines)


def _latex_number(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else text


def _as_latex(summary: Summary, labels: Mapping[str, str], digits: int | None) -> str:
    """Return the equation for math mode. It needs no package."""
    parts = [rf"\widehat{{\textrm{{{escaped(_left_side(summary, labels))}}}}} ="]
    for index, term in enumerate(equation_terms(summary, labels, digits)):
        if index > 0 or term.sign == "-":
            parts.append(term.sign)
        coefficient = rf"\mathop{{{_latex_number(term.size)}}}\limits_{{({_latex_number(term.std_error)})}}"
        name = rf"\textrm{{{escaped(term.name)}}}" if term.name else ""
        parts.append(coefficient + name)
    for offset in _offsets(summary):
        parts.append(rf"+ \textrm{{{escaped(offset)}}}")
    for effect in summary.absorbed:
        parts.append(rf"+ \textrm{{{escaped(labels.get(effect, effect))} effects}}")
    return " ".join(parts)


class _Preformatted(NamedTuple):
    """Text whose spacing matters, and which has no notes."""

    lines: str
    style: str = ""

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
    """Return a model's equation as "text", or as "latex" for math mode."""
    write = _as_text if choice("format", format, ("text", "latex")) == "text" else _as_latex
    return Equation(write(model.summary, checked_labels(labels, [model]), checked_digits(digits)))
