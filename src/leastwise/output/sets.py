"""Confidence sets, which under weak instruments may be unbounded, split or empty, in brackets and in words."""

import math
from collections.abc import Callable, Sequence

from leastwise.model.contrasts.reduced_form import Pieces
from leastwise.model.results import Contrast, Summary
from leastwise.output.markup import joined
from leastwise.output.numbers import number, percent

Show = Callable[[float], str]  # writes one end of an interval


def weak_iv_robust_rows(summary: Summary) -> list[Contrast]:
    """Return the coefficients whose interval and p-value are not Wald's."""
    return [row for row in summary.coefficients.values() if row.wald]


def pieces_of(row: Contrast) -> Pieces | None:
    """Return the intervals that make up any confidence interval or set, or None if it is not estimable."""
    if row.wald:
        return row.conf_set
    return None if math.isnan(row.conf_low) else ((row.conf_low, row.conf_high),)


def irregularity(row: Contrast) -> str:
    """Return "empty", "unbounded" or "split" for a set that two numbers would misstate, and else nothing."""
    if row.conf_set is None:
        return ""
    if not row.conf_set:
        return "empty"
    if math.isinf(row.conf_high - row.conf_low):
        return "unbounded"
    return "split" if len(row.conf_set) > 1 else ""


def in_brackets(pieces: Sequence[tuple[float, float]], show: Show = number) -> str:
    """Return a set as "(-inf, 1.2] and [3.4, inf)"."""
    intervals = []
    for low, high in pieces:
        opening = "(" if math.isinf(low) else "["
        closing = ")" if math.isinf(high) else "]"
        intervals.append(f"{opening}{show(low)}, {show(high)}{closing}")
    return " and ".join(intervals) or "empty"


def _piece_in_words(low: float, high: float, show: Show) -> str:
    if math.isinf(low):
        return "every number" if math.isinf(high) else f"{show(high)} or less"
    return f"{show(low)} or more" if math.isinf(high) else f"{show(low)} to {show(high)}"


def in_words(pieces: Pieces | None, show: Show = number) -> str:
    """Return what follows "the set is", such as "1.2 or less, and 3.4 or more"."""
    if pieces is None:
        return "not estimable"
    return ", and ".join(_piece_in_words(low, high, show) for low, high in pieces) or "empty"


def set_sentence(row: Contrast, name: str, show: Show = number) -> str:
    """Return the sentence that gives a robust set, for wherever a standard error would suggest Wald's interval."""
    opening = f"Allowing for weak instruments, the {percent(row.level)} set for "
    return joined([opening, name, f" is {in_words(row.conf_set, show)}."])
