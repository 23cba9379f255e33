"""How coarsely a column was rounded before it reached us, as far as its digits show."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.sources.table import SINGLE_ROUNDING

_FEWEST, _MOST = 6, 13  # Values with fewer digits may well be exact, and those with more are as good as doubles.
_FINEST_COUNTED = 1e-3  # Amounts in cents or grams are counts, however many digits they have.


def _on_grid(values: Floats, unit: Floats | float) -> bool:
    steps = values / unit
    return bool((np.abs(steps - np.rint(steps)) <= 1e-15 * steps).all())


def last_place(column: Floats) -> Floats:
    """The unit of each value's last digit, where they were written with few digits or held in float32. Else 0."""
    values = np.abs(column[(np.abs(column) > 1e-30) & (np.abs(column) < 1e30)])
    if not len(values) or _on_grid(values, _FINEST_COUNTED):
        return np.zeros(1)
    leading, singles = 10.0 ** np.floor(np.log10(values)), values.astype(np.float32)
    digits = next((d for d in range(1, _MOST + 1) if _on_grid(values, leading * 10.0 ** (1 - d))), None)
    if digits is None:
        return np.asarray(2 * SINGLE_ROUNDING * values * (values == singles).all())
    if digits < _FEWEST:
        return np.zeros(1)
    fixed = leading.max() * 10.0 ** (1 - digits)
    unit = np.full(len(values), fixed) if _on_grid(values, fixed) else leading * 10.0 ** (1 - digits)
    # A float32 is written out to a fixed number of digits, or with the fewest that tell it from its neighbours.
    was_single = (np.abs(values - singles) <= 0.51 * unit).all() or (singles.astype(str).astype(float) == values).all()
    return np.maximum(unit, 2 * SINGLE_ROUNDING * values) if was_single else unit
