"""The public estimators for balanced panels, with CR2 by unit, for many samples at once. A unit's rows are adjacent."""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.simulation.batched.estimators import Estimate, dot


class Within:
    """One regressor beside unit effects, and perhaps period effects."""

    def __init__(self, x: Floats, periods: int, two_way: bool = False) -> None:
        self.periods, self.two_way, self.x_mean = periods, two_way, x.mean(axis=1, keepdims=True)
        self.x = self._demeaned(x)
        squares = np.vecdot(self.x, self.x)
        total = squares.sum(axis=1, keepdims=True)
        self.linear_weights = self.x / total[..., None]
        # A unit's x is an eigenvector of its block of the hat matrix, so CR2 only rescales it.
        shared = 1 / squares.shape[1] if two_way else 0.0
        self.adjusted = self.linear_weights / np.sqrt(1 - shared - squares / total)[..., None]
        # Bell and McCaffrey's matrix for the units is diag(own) − FF′, and has the trace 1 / total.
        along = np.vecdot(self.adjusted, self.x) / np.sqrt(total)
        f = np.concatenate([np.sqrt(shared) * self.adjusted, along[..., None]], axis=2)
        own, moments = np.vecdot(self.adjusted, self.adjusted), (f.mT @ f).reshape(len(f), -1)
        self.df = 1 / total**2 / (dot(own, own - 2 * np.vecdot(f, f)) + dot(moments, moments))

    def _demeaned(self, column: Floats) -> Floats:
        table = column.reshape(len(column), -1, self.periods)
        within: Floats = table - table.mean(axis=2, keepdims=True)
        return within - within.mean(axis=1, keepdims=True) if self.two_way else within

    def fit(self, y: Floats) -> Estimate:
        within = self._demeaned(y)
        slope = np.vecdot(self.linear_weights, within).sum(axis=1, keepdims=True)
        scores = np.vecdot(self.adjusted, within - slope[..., None] * self.x)
        intercept = y.mean(axis=1, keepdims=True) - slope * self.x_mean
        return Estimate(slope, np.sqrt(dot(scores, scores)), self.df, intercept)


def cohort_contrasts(firsts: Sequence[int], sizes: Sequence[int], periods: int) -> Floats:
    """An event study's average, as weights on each cohort's mean in each period, and last on the controls'."""
    weights = np.zeros((len(firsts), periods))
    for row, first, size in zip(weights, firsts, sizes, strict=False):
        row[first - 1 :] = size
        row[first - 2] = -row.sum()
    weights /= weights.clip(0).sum()
    return np.vstack([weights, -weights.sum(axis=0)])


def group_means(y: Floats, contrasts: Floats, sizes: Sequence[int]) -> Estimate:
    """The sum over groups of a contrast of their means. CR2 is then Welch's variance."""
    counts = np.array(sizes)
    values = np.vecdot(y.reshape(len(y), counts.sum(), -1), np.repeat(contrasts, counts, axis=0))
    groups = np.split(values, counts.cumsum()[:-1], axis=1)
    means, variances = np.array([(group.mean(axis=1), group.var(axis=1, ddof=1)) for group in groups]).swapaxes(0, 1)
    working = np.vecdot(contrasts, contrasts) / counts
    df = working.sum() ** 2 / (working**2 / (counts - 1)).sum()
    return Estimate(means.sum(axis=0)[:, None], np.sqrt(variances.T @ (1 / counts))[:, None], df)
