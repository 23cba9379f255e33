"""Confidence sets, which under weak instruments may be unbounded, split or empty, in brackets and in words."""

import math
from collections.abc import Callable, Sequence

from leastwise.model.reduced_form import Pieces
from leastwise.model.results import Contrast, Summary
from leastwise.output.markup import joined
from leastwise.output.numbers import number, percent

Show = Callable[[float], str]


def weak_iv_robust_rows(summary: Summary) -> list[Contrast]:
    """The coefficients whose interval and p-value are not Wald's."""
    return [row for row in summary.coefficients.values() if row.wald]


def pieces_of(row: Contrast) -> Pieces | None:
    """Of any interval or set, and None if it is not estimable."""
    if row.wald:
        return row.conf_set
    return None if math.isnan(row.conf_low) else ((row.conf_low, row.conf_high),)


def oddity(row: Contrast) -> str:
    """The word for a set that two numbers would misstate, and else nothing."""
    if row.conf_set is None:
        return ""
    if not row.conf_set:
        return "empty"
    return "unbounded" if math.isinf(row.conf_high - row.conf_low) else "split" if len(row.conf_set) > 1 else ""


def in_brackets(pieces: Sequence[tuple[float, float]], show: Show = number) -> str:
    def piece(low: float, high: float) -> str:
        return f"{'(' if math.isinf(low) else '['}{show(low)}, {show(high)}{')' if math.isinf(high) else ']'}"

    return " and ".join(piece(*ends) for ends in pieces) or "empty"


def in_words(pieces: Pieces | None, show: Show = number) -> str:
    """What follows "the set is"."""

    def piece(low: float, high: float) -> str:
        if math.isinf(low):
            return "every number" if math.isinf(high) else f"{show(high)} or less"
        return f"{show(low)} or more" if math.isinf(high) else f"{show(low)} to {show(high)}"

    return "not estimable" if pieces is None else ", and ".join(piece(*ends) for ends in pieces) or "empty"


def set_sentence(row: Contrast, name: str, show: Show = number) -> str:
    """For wherever a standard error would suggest Wald's interval."""
    return joined(
        [
            f"Allowing for weak instruments, the {percent(row.level)} set for ",
            name,
            f" is {in_words(row.conf_set, show)}.",
        ]
    )
