"""The test of Breusch (1978) and Godfrey (1978): n R² of the residuals on the regressors and their own lags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.sample import Sample
from leastwise.diagnostics.statistics.gram import LagrangeTest, regress_on_gram
from leastwise.diagnostics.statistics.residuals import FitResiduals
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.notes import Note
from leastwise.variance.clustering import Clusters, cell_keys
from leastwise.variance.series.time_order import Series, Windows, periods_in


class SerialCorrelation(NamedTuple):
    """The Breusch–Godfrey test, with the residuals' first autocorrelation."""

    test: LagrangeTest
    correlation: float
    notes: Sequence[Note] = ()  # on the times, such as that they have gaps


def _with_unit_residuals(gram: Floats, k: int) -> Floats:
    """Rescale the Gram matrix of [Q, lags of e, e] so that e has length 1, as the columns of Q do."""
    lengths = np.ones(len(gram))
    lengths[k:] = np.sqrt(gram[-1, -1])
    return gram / lengths / lengths[:, None]


def breusch_godfrey(residuals: FitResiduals, time: str | None, order: int) -> SerialCorrelation:
    """Test `order` lags in one series, with zeros for the lags before its start."""
    basis = residuals.standardiser.basis
    k = residuals.estimates.k

    def cross_products(z: Floats) -> Floats:
        # The first `order` rows of a window are there only as lags of the others.
        q = z[:-1]
        e = z[-1]
        size = max(len(e) - order, 0)
        lags = [e[order - lag : order - lag + size] for lag in range(1, order + 1)]
        columns = np.vstack([q[:, order:], *lags, e[order:]])
        return columns @ columns.T

    # The same blocks are declared wider, to leave room for the lags.
    series = Series.of(residuals.sample.widened(k + order), time)
    windows = Windows(order, cross_products, pad_end=False)
    gram = windows.over(series, lambda block: kernels.transform(basis.rows(block)))
    gram = _with_unit_residuals(gram, k)
    r_squared = float(regress_on_gram(gram, k + order, -1).explained)
    test = LagrangeTest(residuals.estimates.n * r_squared, order, r_squared)
    return SerialCorrelation(test, float(gram[-1, k]), series.notes)


def _has_unit_means(design: Design, panel: str) -> bool:
    """Say whether the model takes out each unit's mean, and refuse one that takes out more."""
    unit_effects = [effect for effect in design.formula.absorbed if panel in effect.columns]
    if any(effect.slopes or len(effect.columns) > 1 for effect in unit_effects):
        raise LeastwiseError("Trends or several effects for each unit correlate the residuals by themselves.")
    return bool(unit_effects) or panel in design.levels


def breusch_godfrey_within(estimation: Estimation, panel: str, time: str, order: int) -> SerialCorrelation:
    """Test `order` lags within the units of a panel. A lag across a gap, or before a unit's start, is 0.

    Taking out a unit's mean gives its T residuals a correlation of −1 / (T − 1), which is added back (Born and Breitung
    2016).
    """
    sample = estimation.sample
    score_rows = estimation.scores.rows
    k = estimation.scores.k
    has_unit_means = _has_unit_means(estimation.estimates.design, panel)
    units = Clusters.of(sample, panel)
    periods, period_count = periods_in(sample, time)
    sizes = units.sizes(sample)
    corrections = 1 / np.maximum(sizes - 1, 1) if has_unit_means else np.zeros(len(sizes))

    def clock(block: Block) -> Floats:
        """Put the units end to end in time, too far apart for a lag to reach from one into the next."""
        return np.asarray(units(block) * float(period_count + order) + periods(block) + order + 1)

    def columns(block: Block) -> Floats:
        return np.vstack([kernels.transform(score_rows(block)), corrections[units(block)], clock(block)])

    def cross_products(window: Floats) -> Floats:
        q = window[:k]
        e, correction, times = window[k:]
        size = max(len(e) - order, 0)
        now = slice(order, None)
        lags = np.zeros((order, size))
        has_lag = np.zeros(size, dtype=bool)  # This goes by the periods, since a residual may itself be 0.
        for rows_back in range(1, order + 1):
            before = slice(order - rows_back, order - rows_back + size)
            is_lag = times[now] - times[before] == np.arange(1, order + 1)[:, None]
            lags += e[before] * is_lag
            has_lag |= is_lag.any(axis=0)
        corrected = e[now] + correction[now] * lags.sum(axis=0)
        stacked = np.vstack([q[:, now], lags, corrected]) * has_lag
        sums = np.pad(stacked @ stacked.T, (0, 1))
        sums[-1, -1] = np.count_nonzero(has_lag)  # The corner counts the rows that have a lag.
        return sums

    sums = Windows(order, cross_products, pad_end=False).over(Series.of(sample, time, clock), columns)
    gram = sums[:-1, :-1]
    rows_with_lag = sums[-1, -1]
    if not gram[k, k] or not gram[-1, -1]:
        raise LeastwiseError("No unit has rows in neighbouring periods.")
    gram = _with_unit_residuals(gram, k)
    # The rows that have a lag are not orthogonal to the regressors, so only what the lags add is counted.
    with_lags = regress_on_gram(gram, k + order, -1).explained
    without_lags = regress_on_gram(gram, k, -1).explained
    r_squared = float((with_lags - without_lags) / (1 - without_lags))
    test = LagrangeTest(rows_with_lag * r_squared, order, r_squared)
    return SerialCorrelation(test, float(gram[-1, k] / np.sqrt(gram[k, k])))


def clusters_hold_units(sample: Sample, panel: str, column: str) -> bool:
    """Say whether all the rows of each unit are in one cluster, which then allows for their correlation."""
    if column == panel:
        return True
    units = Clusters.of(sample, panel)
    clusters = Clusters.of(sample, column)
    cells: Integers = sample.run(Reduction(lambda block: np.unique(cell_keys(units, clusters, block)), np.union1d))
    unit_of_cell = cells // clusters.count
    return len(np.unique(unit_of_cell)) == len(cells)
