"""What an estimator returns for a batch of samples: its estimates, their standard errors and their confidence sets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.model.contrasts.distributions import critical_value


class ConfidenceSets(NamedTuple):
    """The outer ends of each replication's confidence set.

    A set that is in pieces, or empty, leaves out more than its ends say. `excludes` tells where that befalls a value.
    """

    low: Floats
    high: Floats
    excludes: Callable[[float], Flags | bool] = lambda value: False


class BatchEstimate(NamedTuple):
    """One estimator's answer in each replication. What it does not give is NaN."""

    value: Floats
    std_error: Floats | float = np.nan
    df: Floats | float = np.nan
    intercept: Floats | float = np.nan  # of the fitted line, where the value is its slope
    sets_at: Callable[[Floats], ConfidenceSets] | None = None  # from the critical value, where they are not Wald's

    def confidence_sets(self, level: float) -> ConfidenceSets:
        """Return the estimator's own sets if it has any, and else Wald's intervals."""
        critical = critical_value(np.asarray(self.df, dtype=np.float64), level)
        if self.sets_at:
            return self.sets_at(critical)
        margin = critical * self.std_error
        return ConfidenceSets(self.value - margin, self.value + margin)
