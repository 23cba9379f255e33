"""The ranges of the regressors' columns of numbers, and how they are rounded for a saved model."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction


def number_columns(design: Design) -> list[str]:
    """Return the data's columns of numbers that the regressors use, in order of first use."""
    variables = (variable for regressor in design.regressors for variable in regressor.numbers)
    return list(dict.fromkeys(name for variable in variables for name in variable.value.numbers))


def ranges_of(estimation: Estimation) -> dict[str, tuple[float, float]]:
    """Return the least and the greatest value of each of those columns, from one pass over the rows."""
    names = number_columns(estimation.estimates.design)

    def extremes(block: Block) -> Floats:
        # The least is negated, so that the maximum merges both.
        return np.array([(-block.rows.numbers[name].min(), block.rows.numbers[name].max()) for name in names])

    ends: Floats = estimation.problem.sample.over_rows(Reduction(extremes, np.maximum))
    return {name: (-float(minus_low), float(high)) for name, (minus_low, high) in zip(names, ends, strict=True)}


def _one_digit(value: Decimal, rounding: str) -> Decimal:
    return Context(prec=1, rounding=rounding).plus(value)


def rounded_outward(low: float, high: float) -> tuple[float, float]:
    """Return a range that holds this one, since each exact end is one person's value.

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
