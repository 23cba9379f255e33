"""Which statistics of a fit apply to its estimator. One that does not is NaN on the model, and is left out.

NaN can also mean that a statistic applies but these data do not give it, and then the reader is told so.
"""

import math

from leastwise.model.results import Summary


def has_sigma(summary: Summary) -> bool:
    """Return whether the model's errors have a standard deviation."""
    return not math.isnan(summary.sigma)


def has_sums_of_squares(summary: Summary) -> bool:
    """Return whether the sums of squares apply, and with them each R². That of a constant outcome is still NaN."""
    return not any(map(math.isnan, (summary.ss_explained, summary.ss_residual, summary.ss_total)))


def has_overall_test(summary: Summary) -> bool:
    """Return whether the F test of all the slopes applies. An event study has its own test instead."""
    test = summary.f_test
    is_perfect_fit = summary.sigma == 0
    if not test.df_num or is_perfect_fit or summary.average:
        return False
    if not math.isnan(test.statistic):
        return True
    # A test that applies but is not estimable has a note that says why, unless there is no variance at all.
    has_variance = any(row.std_error > 0 for row in summary.coefficients.values())
    return bool(test.notes) or not has_variance
