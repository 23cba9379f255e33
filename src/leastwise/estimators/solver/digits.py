"""How coarsely a column was rounded before it reached us, as far as its digits show."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.sources.table import SINGLE_ROUNDING

_FEWEST_DIGITS = 6  # Values with fewer digits may well be exact.
_MOST_DIGITS = 13  # Values with more are as good as doubles.
_FINEST_COUNTED = 1e-3  # Amounts in cents or grams are counts, however many digits they have.


def _are_multiples(values: Floats, unit: Floats | float) -> bool:
    """Say whether every value is a whole number of units, but for float64's own rounding."""
    steps = values / unit
    return bool((np.abs(steps - np.rint(steps)) <= 1e-15 * steps).all())


def _significant_digits(values: Floats, leading_places: Floats) -> int | None:
    """Return the fewest digits in which all the values can be written, or None if that takes too many."""
    for digits in range(1, _MOST_DIGITS + 1):
        if _are_multiples(values, leading_places * 10.0 ** (1 - digits)):
            return digits
    return None


def _were_float32(values: Floats, units: Floats) -> bool:
    """Say whether the values are float32's, written to their last place or with the fewest digits that tell them."""
    singles = values.astype(np.float32)
    if (np.abs(values - singles) <= 0.51 * units).all():
        return True
    return bool((singles.astype(str).astype(float) == values).all())


def last_place(column: Floats) -> Floats:
    """Return the unit of each value's last digit, if they were written with few digits or held in float32, else 0."""
    sizes = np.abs(column)
    values = sizes[(sizes > 1e-30) & (sizes < 1e30)]
    if not len(values) or _are_multiples(values, _FINEST_COUNTED):
        return np.zeros(1)
    leading_places = 10.0 ** np.floor(np.log10(values))
    float32_units = 2 * SINGLE_ROUNDING * values
    digits = _significant_digits(values, leading_places)
    if digits is None:
        are_float32 = (values == values.astype(np.float32)).all()
        return float32_units if are_float32 else np.zeros(len(values))
    if digits < _FEWEST_DIGITS:
        return np.zeros(1)

    # They were written either to a fixed number of decimals, or to a fixed number of significant digits.
    last_decimal = leading_places.max() * 10.0 ** (1 - digits)
    if _are_multiples(values, last_decimal):
        units = np.full(len(values), last_decimal)
    else:
        units = leading_places * 10.0 ** (1 - digits)
    return np.maximum(units, float32_units) if _were_float32(values, units) else units
