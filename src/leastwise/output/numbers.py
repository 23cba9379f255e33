"""Numbers with as many digits as mean something. One that is not zero never prints as zero."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from leastwise.options import user_defaults

MISSING = "n/a"
_USUAL_P_PLACES = 4
_SURE_DIGITS = 15  # of a float


MOST_PLACES = 7  # past which a power of ten is easier to read
_FEWEST_P_PLACES = 3  # With fewer, a p-value could not be set against 0.05 and 0.01.

# The decimal places that the user wants on the page which is being laid out, or None for as many as mean something.
_places: ContextVar[int | None] = ContextVar("places", default=None)


@contextmanager
def decimal_places(digits: int | None) -> Iterator[None]:
    """Within the block, write numbers to so many places, or else to those of the user's default if there is one."""
    token = _places.set(user_defaults().digits if digits is None else digits)
    try:
        yield
    finally:
        _places.reset(token)


def fixed(value: float, places: int) -> str:
    """Return a number to `places` decimals, in a form that a program can read. Only 0 prints as zero."""
    if not math.isfinite(value):
        return number(value)
    if abs(value) >= 1e12 or (places > MOST_PLACES and 0 < abs(value) < 1e-4):
        return f"{value:.2e}"
    text = f"{value + 0.0:.{places}f}"  # Adding 0.0 drops the sign of -0.0.
    if float(text) != 0 or value == 0:
        return text
    one_digit = f"{value:.0e}"
    _, exponent = one_digit.split("e")
    needed = -int(exponent)
    return f"{value:.{needed}f}" if needed <= MOST_PLACES else one_digit


def exponent_of(value: float) -> int:
    """Return the power of ten of a number's first digit. The number is finite and not zero."""
    return math.floor(math.log10(abs(value)))


def number(value: float, digits: int = 4, beside: float | None = None) -> str:
    """Return a number to `digits` significant digits, or, `beside` a standard error, to the last of its `digits`."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if (wanted_places := _places.get()) is not None:
        return fixed(value, wanted_places)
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
    return f"{value:.2f}" if 0.01 <= abs(value) < 1e5 and _places.get() is None else number(value, 2)


def p_value(value: float) -> str:
    """Return a p-value for a cell, as "0.0312" or "<0.0001"."""
    if math.isnan(value):
        return MISSING
    wanted_places = _places.get()
    places = _USUAL_P_PLACES if wanted_places is None else max(wanted_places, _FEWEST_P_PLACES)
    smallest = 10.0**-places  # below which only that bound is printed
    return f"<{smallest:.{places}f}" if value < smallest else f"{value:.{places}f}"


def p_clause(value: float) -> str:
    """Return a p-value for a sentence, as "p = 0.0312" or "p < 0.0001"."""
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def degrees(value: float) -> str:
    """Return degrees of freedom, with one decimal place where they are few and not whole."""
    if not 0.1 <= value < 1e10:
        return number(value, 2)
    is_whole = abs(value - round(value)) < 1e-9
    return f"{value:.0f}" if value >= 100 or is_whole else f"{value:.1f}"


def share(value: float) -> str:
    """Return a number up to 1, such as R², which prints as 1 only if it is."""
    wanted_places = _places.get()
    if wanted_places is not None and not value < 1 == round(value, wanted_places):
        return number(value)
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
