"""Phrases that the checks share."""

import re

from scipy.special import chdtrc

from leastwise.model.results import JointTest

SIGNIFICANT = 0.05
CLEAR = 0.01  # A problem needs more evidence than a note, since a sound model faces several tests.
ERROR_RATIO = 1.2  # With a standard error this many times too small, a 95% interval covers 90%.


def _p(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.4f}"


def p_text(value: float) -> str:
    """In short."""
    return "p < 0.001" if value < 1e-3 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def chi_square(statistic: float, df: int) -> str:
    return f"chi²({df}) = {statistic:.4g}, {_p(float(chdtrc(df, statistic)))}"


def f_evidence(test: JointTest) -> str:
    df = f"{test.df_den:.0f}" if test.df_den >= 100 else f"{test.df_den:.3g}"
    return f"F({test.df_num}, {df}) = {test.statistic:.4g} under {test.vcov}, {_p(test.p_value)}"


def written(column: str) -> str:
    """A column's name as a formula needs it."""
    return column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`"


def next_step(sentence: str, *calls: str | None) -> str:
    lines = [f"  {call}" for call in calls if call]
    return "\n".join([sentence + (":" if lines else "."), *lines])
