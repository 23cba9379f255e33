"""How the range of a regressor's column is rounded for a saved model."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal


def _one_digit(value: Decimal, rounding: str) -> Decimal:
    return Context(prec=1, rounding=rounding).plus(value)


def rounded_outward(low: float, high: float) -> tuple[float, float]:
    """A range that holds this one, since each exact end is one person's value.

    Each end moves by less than a tenth of the width, to a multiple of 1, 2 or 5 times a power of ten. It keeps its
    sign, so that a logarithm stays defined.
    """
    if low == high:
        return low, high
    start = Decimal(repr(low))
    end = Decimal(repr(high))
    tenth = (end - start) / 10
    steps = (Decimal(digit).scaleb(tenth.adjusted()) for digit in (5, 2, 1))
    step = next(step for step in steps if step <= tenth)
    below = (start / step).to_integral_value(ROUND_FLOOR) * step or _one_digit(start, ROUND_FLOOR)
    above = (end / step).to_integral_value(ROUND_CEILING) * step or _one_digit(end, ROUND_CEILING)
    return float(below), float(above)
