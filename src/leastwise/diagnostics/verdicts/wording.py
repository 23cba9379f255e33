"""The thresholds and phrases that the checks share."""

import re

from scipy.special import chdtrc

from leastwise.inference.call_text import Suggestion
from leastwise.model.results import JointTest

SIGNIFICANT = 0.05
CLEAR = 0.01  # A problem needs more evidence than a note, since a sound model faces several tests.
ERROR_RATIO = 1.2  # With a standard error this many times too small, a 95% interval covers 90%.
CANNOT_BE_TESTED = "Cannot be tested here."


def _full_p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.4f}"


def p_text(p_value: float) -> str:
    """Return a p-value in short, as in "p = 0.032"."""
    if p_value < 1e-3:
        return "p < 0.001"
    decimals = 3 if p_value < 0.1 else 2
    return f"p = {p_value:.{decimals}f}"


def chi_square_evidence(statistic: float, df: int) -> str:
    """Return a χ² test as text, with its p-value."""
    p_value = float(chdtrc(df, statistic))
    return f"chi²({df}) = {statistic:.4g}, {_full_p_text(p_value)}"


def f_evidence(test: JointTest) -> str:
    """Return an F test as text, with its variance and its p-value."""
    df = f"{test.df_den:.0f}" if test.df_den >= 100 else f"{test.df_den:.3g}"
    return f"F({test.df_num}, {df}) = {test.statistic:.4g} under {test.vcov}, {_full_p_text(test.p_value)}"


def reasons_for_no_test(test: JointTest) -> str:
    """Return the notes of an F test that has no p-value, as one text."""
    return " ".join(note.public for note in test.notes)


def as_in_formula(column: str) -> str:
    """Return a column's name as a formula needs it, which may be in backticks."""
    return column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`"


class Advice(str):
    """The text of some advice, which keeps the suggestions that it spells out until its check is complete."""

    suggestions: tuple[Suggestion, ...] = ()


def next_step(sentence: str, *suggestions: Suggestion | None) -> Advice:
    """Return advice as a sentence, and then an indented line for the call of each suggestion that is not None."""
    made = tuple(suggestion for suggestion in suggestions if suggestion)
    ending = ":" if made else "."
    advice = Advice("\n".join([sentence + ending, *(f"  {suggestion.call}" for suggestion in made)]))
    advice.suggestions = made
    return advice


def suggestions_in(advice: str) -> tuple[Suggestion, ...]:
    """Return the suggestions of some advice, of which a plain sentence has none."""
    return advice.suggestions if isinstance(advice, Advice) else ()


def joined(*parts: str) -> Advice:
    """Return several pieces of advice as one, without those that are empty."""
    advice = Advice("\n".join(filter(None, parts)))
    advice.suggestions = tuple(suggestion for part in parts for suggestion in suggestions_in(part))
    return advice
