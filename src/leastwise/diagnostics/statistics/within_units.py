"""Breusch–Godfrey in a panel, where a residual's lags are those of its own unit."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.diagnostics.statistics.residuals import Lagrange
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.variance.clustering import Clusters, cell_keys
from leastwise.variance.series.time_order import Series, Windows, periods_in


def breusch_godfrey_within(fitted: Estimation, panel: str, time: str, order: int) -> tuple[Lagrange, float]:
    """The test, and the first autocorrelation. A lag across a gap, or before a unit's start, is 0.

    Taking out a unit's mean gives its T residuals a correlation of −1 / (T − 1), which is added back (Born and Breitung
    2016).
    """
    sample, design, rows, k = fitted.sample, fitted.estimates.design, fitted.scores.rows, fitted.scores.k
    own = [effect for effect in design.formula.absorbed if panel in effect.columns]
    if any(effect.slopes or len(effect.columns) > 1 for effect in own):
        raise LeastwiseError("Trends or several effects for each unit correlate the residuals by themselves.")
    units, (periods, count) = Clusters.of(sample, panel), periods_in(sample, time)
    sizes = units.sizes(sample)
    built_in = float(bool(own) or panel in design.levels) / np.maximum(sizes - 1, 1)

    def clock(block: Block) -> Floats:
        return np.asarray(units(block) * float(count + order) + periods(block) + order + 1)

    def within(z: Floats) -> Floats:
        now, size = z[:, order:], max(z.shape[1] - order, 0)
        lags = np.zeros((order, size))
        has_lag = np.zeros(size, dtype=bool)  # This goes by the periods, since a residual may itself be 0.
        for back in range(1, order + 1):
            before = z[:, order - back : order - back + size]
            is_lag = now[-1] - before[-1] == np.arange(1, order + 1)[:, None]
            lags += before[k] * is_lag
            has_lag |= is_lag.any(axis=0)
        stacked: Floats = np.vstack([now[:k], lags, now[k] + now[k + 1] * lags.sum(axis=0)]) * has_lag
        sums = np.pad(stacked @ stacked.T, (0, 1))
        sums[-1, -1] = np.count_nonzero(has_lag)  # The corner counts the rows that have a lag.
        return sums

    def columns(block: Block) -> Floats:
        return np.vstack([kernels.transform(rows(block)), built_in[units(block)], clock(block)])

    sums = Windows(order, within, pad_end=False).over(Series.of(sample, time, clock), columns)
    gram, used = sums[:-1, :-1], sums[-1, -1]
    if not gram[k, k] or not gram[-1, -1]:
        raise LeastwiseError("No unit has rows in neighbouring periods.")
    scales = np.sqrt([1.0] * k + [gram[-1, -1]] * (order + 1))
    gram = gram / scales / scales[:, None]
    # The rows that have a lag are not orthogonal to the regressors, so only what the lags add is counted.
    whole, base = (gram[-1, :n] @ np.linalg.lstsq(gram[:n, :n], gram[:n, -1], rcond=None)[0] for n in (k + order, k))
    share = float((whole - base) / (1 - base))
    return Lagrange(used * share, order, share), float(gram[-1, k] / np.sqrt(gram[k, k]))


def clusters_hold_units(sample: Sample, panel: str, column: str) -> bool:
    """Whether all the rows of each unit are in one cluster."""
    if column == panel:
        return True
    units, clusters = Clusters.of(sample, panel), Clusters.of(sample, column)
    cells: Integers = sample.run(Reduction(lambda block: np.unique(cell_keys(units, clusters, block)), np.union1d))
    return len(np.unique(cells // clusters.count)) == len(cells)
