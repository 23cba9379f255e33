"""The estimators for balanced panels, with CR2 by unit, for a batch of samples. A unit's rows are adjacent."""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import dot


class WithinRegression:
    """One regressor beside unit effects, and perhaps period effects. Its tables are (reps, units, periods)."""

    def __init__(self, x: Floats, periods: int, two_way: bool = False) -> None:
        self.periods = periods
        self.two_way = two_way
        self.x_mean = x.mean(axis=1, keepdims=True)
        self.x = self._demeaned(x)
        unit_squares = np.vecdot(self.x, self.x)
        total_squares = unit_squares.sum(axis=1, keepdims=True)
        self.linear_weights = self.x / total_squares[..., None]
        # A unit's x is an eigenvector of its block of the hat matrix, so CR2 only rescales it.
        units = unit_squares.shape[1]
        period_leverage = 1 / units if two_way else 0.0
        room = 1 - period_leverage - unit_squares / total_squares
        self.adjusted_weights = self.linear_weights / np.sqrt(room)[..., None]
        self.df = self._bell_mccaffrey_df(total_squares, period_leverage)

    def _bell_mccaffrey_df(self, total_squares: Floats, period_leverage: float) -> Floats:
        """Return (tr M)² / |M|², for Bell and McCaffrey's matrix M = D − FF′ with a row for each unit.

        D is diagonal, F has a column for each period's effect and one for x, and the trace is 1 / Σx².
        """
        adjusted = self.adjusted_weights
        along_x = np.vecdot(adjusted, self.x) / np.sqrt(total_squares)
        f = np.concatenate([np.sqrt(period_leverage) * adjusted, along_x[..., None]], axis=2)
        d = np.vecdot(adjusted, adjusted)
        cross_products = (f.mT @ f).reshape(len(f), -1)
        squared_norm = dot(d, d - 2 * np.vecdot(f, f)) + dot(cross_products, cross_products)
        return 1 / total_squares**2 / squared_norm

    def _demeaned(self, column: Floats) -> Floats:
        table = column.reshape(len(column), -1, self.periods)
        within = table - table.mean(axis=2, keepdims=True)
        return within - within.mean(axis=1, keepdims=True) if self.two_way else within

    def estimate(self, y: Floats) -> BatchEstimate:
        """Return the slope of a column of outcomes, under CR2 by unit."""
        within = self._demeaned(y)
        slope = np.vecdot(self.linear_weights, within).sum(axis=1, keepdims=True)
        scores = np.vecdot(self.adjusted_weights, within - slope[..., None] * self.x)
        intercept = y.mean(axis=1, keepdims=True) - slope * self.x_mean
        return BatchEstimate(slope, np.sqrt(dot(scores, scores)), self.df, intercept)


def cohort_contrasts(first_periods: Sequence[int], sizes: Sequence[int], periods: int) -> Floats:
    """Return an event study's average as weights on each cohort's mean in each period, as (cohorts + 1, periods).

    Periods count from 1. Each cohort's treated periods are set against its last untreated one. The last row is for
    the controls, whose size is not used.
    """
    weights = np.zeros((len(first_periods), periods))
    for row, first, size in zip(weights, first_periods, sizes, strict=False):
        row[first - 1 :] = size
        row[first - 2] = -row.sum()
    treated_rows = weights.clip(0).sum()
    weights /= treated_rows
    return np.vstack([weights, -weights.sum(axis=0)])


def contrast_of_means(y: Floats, contrasts: Floats, sizes: Sequence[int]) -> BatchEstimate:
    """Return the sum over groups of a contrast of their means by period, for which CR2 is Welch's variance.

    `contrasts` is (groups, periods), and `sizes` counts each group's units, which are adjacent.
    """
    counts = np.array(sizes)
    table = y.reshape(len(y), counts.sum(), -1)
    unit_values = np.vecdot(table, np.repeat(contrasts, counts, axis=0))
    groups = np.split(unit_values, counts.cumsum()[:-1], axis=1)
    means = np.array([group.mean(axis=1) for group in groups])
    variances = np.array([group.var(axis=1, ddof=1) for group in groups])
    std_error = np.sqrt(variances.T @ (1 / counts))
    # Satterthwaite's degrees of freedom, from each mean's variance under independent errors of variance 1.
    working_variances = np.vecdot(contrasts, contrasts) / counts
    df = working_variances.sum() ** 2 / (working_variances**2 / (counts - 1)).sum()
    return BatchEstimate(means.sum(axis=0)[:, None], std_error[:, None], df)
