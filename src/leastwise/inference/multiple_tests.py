"""p-values that allow for testing one term in several fits."""

import numpy as np

from leastwise.arrays import Floats

# The name of each method as it is printed, by the value of the option `adjust`.
ADJUSTMENTS = {"holm": "Holm", "bonferroni": "Bonferroni", "bh": "Benjamini and Hochberg"}


def adjust_p_values(p_values: Floats, method: str) -> Floats:
    """Return the p-values adjusted by Holm (1979), Bonferroni, or Benjamini and Hochberg (1995).

    A missing value is no test, so it is not counted and stays missing.
    """
    count = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:count]  # NaN sorts last.
    ascending = p_values[order]
    ranks = np.arange(1, count + 1)

    adjusted = p_values.copy()
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(ascending * ranks[::-1])
    elif method == "bonferroni":
        adjusted[order] = ascending * count
    else:
        from_the_largest = (ascending * count / ranks)[::-1]
        adjusted[order] = np.minimum.accumulate(from_the_largest)[::-1]
    return np.minimum(adjusted, 1.0)
