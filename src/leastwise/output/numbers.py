"""Numbers with as many digits as mean something. One that is not zero never prints as zero."""

import math

MISSING = "n/a"
_SMALLEST_P = 1e-4  # below which only that bound is printed
_SURE_DIGITS = 15  # of a float


def exponent_of(value: float) -> int:
    """Return the power of ten of a number's first digit. The number is finite and not zero."""
    return math.floor(math.log10(abs(value)))


def number(value: float, digits: int = 4, beside: float | None = None) -> str:
    """Return a number to `digits` significant digits, or, `beside` a standard error, to the last of its `digits`."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"

    exponent = exponent_of(value)
    needed = 0  # the digits that bring it within a tenth of the standard error
    if beside is not None and 0 < beside < math.inf:
        needed = min(2 + exponent - exponent_of(beside), _SURE_DIGITS)
        matching = digits + needed - 2  # These end where the standard error's do.
        digits = max(min(matching, 9), needed, 2)
    elif beside is not None:  # The standard error is no guide.
        digits += 2

    if -5 < exponent < max(digits, 9):
        places = max(digits - 1 - exponent, 0)
        return f"{value:.{places}f}"
    places = max(min(digits, 6), needed) - 1
    return f"{value:.{places}e}"


def statistic(value: float) -> str:
    """Return a test's statistic, to two decimal places unless it is very small or very large."""
    return f"{value:.2f}" if 0.01 <= abs(value) < 1e5 else number(value, 2)


def p_value(value: float) -> str:
    """Return a p-value for a cell, as "0.0312" or "<0.0001"."""
    if math.isnan(value):
        return MISSING
    return f"<{_SMALLEST_P}" if value < _SMALLEST_P else f"{value:.4f}"


def p_clause(value: float) -> str:
    """Return a p-value for a sentence, as "p = 0.0312" or "p < 0.0001"."""
    return f"p < {_SMALLEST_P}" if value < _SMALLEST_P else f"p = {p_value(value)}"


def degrees(value: float) -> str:
    """Return degrees of freedom, with one decimal place where they are few and not whole."""
    if not 0.1 <= value < 1e10:
        return number(value, 2)
    is_whole = abs(value - round(value)) < 1e-9
    return f"{value:.0f}" if value >= 100 or is_whole else f"{value:.1f}"


def share(value: float) -> str:
    """Return a number up to 1, such as R², which prints as 1 only if it is."""
    if 0.9999 < value < 1:
        places = min(1 - exponent_of(1 - value), _SURE_DIGITS + 1)
        return f"{value:.{places}f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 1e4 else number(value, 2)


def percent(level: float) -> str:
    """Return a share as a percentage: "95%" for 0.95."""
    return f"{100 * level:.10g}%"


def significance_percent(level: float) -> str:
    """Return the size of the test that goes with a confidence level: "5%" for 0.95."""
    return percent(round(1 - level, 12))
