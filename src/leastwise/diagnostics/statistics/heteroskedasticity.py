"""Tests of equal variances, which are all regressions of the squared residuals."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.diagnostics.statistics.gram import NEGLIGIBLE, NOTHING_TO_TEST, LagrangeTest, gram_of, lagrange_test
from leastwise.diagnostics.statistics.residuals import FitResiduals
from leastwise.inference.auxiliary import Addition, added_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.scores import summable

_MOST_PRODUCTS = 400  # of regressors, in White's test
# Fitted values are tallied in narrow bins, within so many standard deviations of their mean.
_BINS = 4000
_REACH = 5.0
_BIN_OFFSET = 0.318  # It keeps round values, such as those of a balanced dummy, off the edges of bins.
# The bins are joined into groups of about equal size, unless they are so few that each can be a group.
_MOST_GROUPS = 5
_ROWS_PER_GROUP = 10
_FEW_BINS = 8

SpreadTest = LagrangeTest | Addition  # χ² for independent rows, and F for others
# What the squared residuals are regressed on, from the standardised regressors (slope, row) and fitted values (row).
_Explanatory = Callable[[Floats, Floats], Iterable[Floats]]


def _squared_residuals(residuals: FitResiduals, explanatory: _Explanatory, width: int) -> Sample:
    """Return the sample of a constant, the explanatory columns and e², which are at most `width` columns."""
    standard_rows = residuals.standard_rows
    slopes = residuals.standardiser.slopes.T * residuals.standardiser.scale

    def columns(block: Block) -> Block:
        rows = standard_rows(block)
        x = explanatory(slopes @ rows.q, rows.fitted)
        return block.with_columns([ones(block.rows.size), *x, rows.residual**2])

    return residuals.sample.derive(columns, width)


def _test_squared_residuals(residuals: FitResiduals, explanatory: _Explanatory, width: int) -> SpreadTest:
    """Test whether e² varies with the explanatory columns."""
    sample = _squared_residuals(residuals, explanatory, width)
    if residuals.dependence:
        return added_columns("equal variances", sample, 1, residuals.dependence)
    return lagrange_test(gram_of(sample), residuals.estimates.n)


def design_effect(residuals: FitResiduals, kurtosis: float) -> float:
    """Return how many times dependence multiplies the variance of the mean squared residual, and at least 1.

    For normal errors that is a sum of squared correlations, which bounds the sums of their third and fourth powers
    that inflate the skewness and the kurtosis.
    """
    if not residuals.dependence or not kurtosis > 1:
        return 1.0
    on_constant = _squared_residuals(residuals, lambda x, fitted: (), 2)
    mean_square = added_columns("", on_constant, 0, residuals.dependence)
    variance = mean_square.variances[0][0, 0]
    # Among independent rows, the mean square has a relative variance of (kurtosis − 1) / n.
    ratio = variance * residuals.estimates.n / mean_square.values[0] ** 2 / (kurtosis - 1)
    return max(float(ratio), 1.0)


def breusch_pagan_test(residuals: FitResiduals) -> SpreadTest:
    """Test e² on the regressors, in Koenker's (1981) form, which does not assume normal errors."""
    return _test_squared_residuals(residuals, lambda x, fitted: x, residuals.estimates.k + 2)


class WhiteTest(NamedTuple):
    """White's test, in its full form or its short one."""

    test: SpreadTest
    is_short: bool  # whether it uses only the fitted values and their square


def white_test(residuals: FitResiduals) -> WhiteTest:
    """Test e² on the regressors, their squares and their products (White 1980).

    Where those would be too many to test, the fitted values and their square stand for them.
    """
    n = residuals.estimates.n
    first, second = np.triu_indices(residuals.estimates.overall.shape[1])

    def with_products(x: Floats, fitted: Floats) -> list[Floats]:
        products = (x[i] * x[j] for i, j in zip(first, second, strict=True))
        return [*x, *products]

    if len(first) <= _MOST_PRODUCTS and not residuals.dependence:
        sample = _squared_residuals(residuals, with_products, 2 * len(first) + 2)
        full = lagrange_test(gram_of(sample), n)
        if full.df < n - 2:
            return WhiteTest(full, is_short=False)
    short = _test_squared_residuals(residuals, lambda x, fitted: np.array([fitted, fitted**2]), 4)
    return WhiteTest(short, is_short=True)


class FittedRange(NamedTuple):
    """The rows whose fitted values lie between two ends, and the standard deviation of their residuals."""

    low: float
    high: float
    rows: int
    sd: float


class SpreadByFit(NamedTuple):
    """The residuals' spread in groups of rows by fitted value, and the test that it is the same in all."""

    groups: list[FittedRange]
    test: SpreadTest


def _bin_of(fitted: Floats) -> Integers:
    """Return the bin of each standardised fitted value."""
    position = (fitted + _REACH) * (_BINS / 2 / _REACH) + _BIN_OFFSET
    return np.clip(position, 0, _BINS - 1).astype(np.intp)


def _sums_by_bin(residuals: FitResiduals) -> Floats:
    """Return the sums of 1, ŷ, e, e² and e⁴ in each bin of the fitted values, as (5, bin). Here e is in units of σ."""
    standardiser = residuals.standardiser
    standard_rows = residuals.standard_rows
    mean_outcome = None
    if residuals.effects:  # The groups follow the slopes alone, so their fitted values hold the effects at their mean.
        total, weight = residuals.sample.total(
            lambda block: (block.observed[-1] @ block.total_weights_or_ones, block.total_weights_or_ones.sum())
        )
        mean_outcome = total / weight

    def sums(block: Block) -> Floats:
        rows = standard_rows(block)
        if mean_outcome is None:
            fitted = block.observed[-1] - rows.unweighted_residual * standardiser.sigma
        else:
            fitted = mean_outcome + rows.fitted * (np.linalg.norm(standardiser.slope_values) / standardiser.scale)
        columns = MappedRows.of([ones(block.rows.size), fitted, rows.residual, rows.residual**2])
        # Each sum is of the product of two of those columns.
        left = [0, 0, 0, 2, 3]
        right = [0, 1, 2, 2, 3]
        table = np.zeros((_BINS, len(left)))
        kernels.scatter(summable(columns, block), table, _bin_of(rows.fitted), left, right)
        return table.T

    return residuals.sample.total(sums)


def _group_starts(counts: Floats, n: int) -> Integers:
    """Return the first bin of each group, from the number of rows in each bin."""
    if len(counts) <= _FEW_BINS:
        return np.arange(len(counts))
    groups = min(_MOST_GROUPS, max(n // _ROWS_PER_GROUP, 2))
    middle_ranks = counts.cumsum() - counts / 2
    return np.flatnonzero(np.diff(middle_ranks * groups // n, prepend=-1))


def spread_by_fit(residuals: FitResiduals) -> SpreadByFit:
    """Compare the residuals' spread among fifths of the fitted values, or among their values if there are few."""
    n = residuals.estimates.n
    sums = _sums_by_bin(residuals)
    occupied = np.flatnonzero(sums[0])
    sums = sums[:, occupied]
    counts, fitted_sums, *_ = sums
    mean_fitted = fitted_sums / counts
    starts = _group_starts(counts, n)
    ends = np.append(starts[1:], len(counts)) - 1

    sizes, _, first, second, fourth = np.add.reduceat(sums, starts, axis=1)
    variances = np.maximum(second - first**2 / sizes, 0) / np.where(sizes > 1, sizes - 1, np.nan)
    sds = residuals.estimates.sigma * np.sqrt(variances)
    groups = [
        FittedRange(float(low), float(high), int(size), float(sd))
        for low, high, size, sd in zip(mean_fitted[starts], mean_fitted[ends], sizes, sds, strict=True)
    ]

    # The test is an analysis of the variance of e², within and between the groups.
    of_mean = second.sum() ** 2 / n
    total = fourth.sum() - of_mean
    if not 1 < len(groups) < n or total < NEGLIGIBLE * of_mean:
        return SpreadByFit(groups, NOTHING_TO_TEST)
    if residuals.dependence:
        edges = occupied[starts[1:], None]

        def steps(x: Floats, fitted: Floats) -> Floats:
            return (_bin_of(fitted) >= edges).astype(float)

        return SpreadByFit(groups, _test_squared_residuals(residuals, steps, len(groups) + 1))
    between = (second**2 / sizes).sum() - of_mean
    r_squared = float(between / total)
    return SpreadByFit(groups, LagrangeTest(n * r_squared, len(groups) - 1, r_squared))
