"""Statistics of the residuals, each one reduction. Under precision weights they are those of the scaled rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.auxiliary import Addition, added_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import SMALL_SAMPLE
from leastwise.variance.scores import summable
from leastwise.variance.series.time_order import Series, Windows

_MOST_PRODUCTS = 400
_BINS, _REACH = 4000, 5.0  # fitted values are tallied within this many standard deviations of their mean
_GROUPS = 5


class Lagrange(NamedTuple):
    """n R² of an auxiliary regression."""

    statistic: float
    df: int
    share: float

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic)) if self.df else np.nan


SpreadTest = Lagrange | Addition


class Moments(NamedTuple):
    skewness: float
    kurtosis: float


class Bin(NamedTuple):
    low: float
    high: float
    rows: int
    sd: float


def _place(fitted: Floats) -> Integers:
    """The offset keeps round values, such as those of a balanced dummy, off the edges of bins."""
    return np.clip((fitted + _REACH) * (_BINS / 2 / _REACH) + 0.318, 0, _BINS - 1).astype(np.intp)


def _lagrange(gram: Floats, n: int) -> Lagrange:
    """From the cross-products of a constant, regressors that may be dependent, and an outcome."""
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram = gram / sizes / sizes[:, None]
    gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
    spectrum, axes = np.linalg.eigh(gram[:-1, :-1])
    real = spectrum > 1e-11
    if not real.any() or gram[-1, -1] < 1e-11:
        return Lagrange(np.nan, 0, np.nan)
    share = float(((gram[-1, :-1] @ axes[:, real]) ** 2 / spectrum[real]).sum() / gram[-1, -1])
    return Lagrange(n * share, int(real.sum()), share)


def power_sums(values: Floats, counts: Floats | None) -> Floats:
    """Of the first four powers."""
    squares = values * values
    once, twice = (values, squares) if counts is None else (values * counts, squares * counts)
    return np.array([once.sum(), once @ values, twice @ values, twice @ squares])


class _Values(NamedTuple):
    q: Floats  # unweighted
    fitted: Floats  # less their mean
    residual: Floats  # weighted
    unweighted: Floats


@dataclass(frozen=True, eq=False)
class _Rows:
    """A fit's row-level values in standard units. It holds no data, so workers can be sent a copy."""

    basis: Basis
    slopes: Floats  # contrasts for all directions but the constant's
    values: Floats
    root_total_weights: float
    sigma: float
    centre: Floats  # of the regressors

    def __call__(self, block: Block) -> _Values:
        z = self.basis.unweighted(block)
        # Where effects were absorbed, a curve or a change in spread goes with the regressors as they were.
        q = (
            z[:-1]
            if block.original is None
            else self.basis.matrix.high[:-1, :-1].T @ (block.original[:-1] - self.centre[:, None])
        )
        fitted = (self.slopes @ self.values) @ q * (self.root_total_weights / (np.linalg.norm(self.values) or 1.0))
        unweighted = z[-1] / self.sigma
        weighted = unweighted if block.weights is None else unweighted * np.sqrt(block.precisions)
        return _Values(q, fitted, weighted, unweighted)


class Residuals:
    """The χ² tests need independent rows. Where `vcov` says that they are not, its family's default takes over."""

    def __init__(self, fitted: Estimation, vcov: Vcov) -> None:
        self.sample, self.estimates, self.dependence = fitted.sample, fitted.estimates, None
        if vcov.cluster or vcov.variance.serial:
            variance = SMALL_SAMPLE.suiting(vcov.cluster, None) if vcov.cluster else SMALL_SAMPLE.series
            self.dependence = Vcov(vcov.variance if vcov.variance.repeats else variance, vcov.cluster, vcov.time)
        estimates = self.estimates
        mass = self.sample.total(lambda block: float(block.total_weights_or_ones.sum()))
        basis = estimates.coefficients.basis
        self.rows = rows = _Rows(
            basis, estimates.overall, estimates.overall_values, mass**0.5, estimates.sigma, basis.shift[:-1]
        )
        self.effects = fitted.scores.effects
        if self.effects:
            rows = replace(
                rows,
                centre=self.sample.total(lambda block: np.array(block.observed[:-1]) @ block.total_weights_or_ones)
                / mass,
            )
            spread = self.sample.total(lambda block: rows(block)[1] ** 2 @ block.total_weights_or_ones) / mass
            self.rows = replace(rows, root_total_weights=float(np.sqrt(mass / (spread or 1.0))))
        self.values = self.sample.remembering(self.rows)

    def reset(self, vcov: Vcov, damps: bool = False) -> Addition:
        """Ramsey (1969). Centring the fitted values changes nothing where the regressors span a constant."""
        values, k = self.values, self.estimates.k

        def columns(block: Block) -> Block:
            q, fitted, _, unweighted = values(block)
            return block.with_columns([*q, squares := fitted**2, squares * fitted, unweighted], weighted=True)

        return self.added("linearity", self.sample.derive(columns, k + 3), vcov, damps)

    def added(self, name: str, sample: Sample, vcov: Vcov, damps: bool = False) -> Addition:
        """Tests the columns between Q and the residuals. `damps` gives less weight to rows that are far out in x.

        Any weights that follow x leave a test of the mean valid. Without these, a far row with a large error of its own
        passes for a curve, even under a robust variance.
        """
        k, mass = self.estimates.k, self.rows.root_total_weights**2

        def damped(block: Block) -> Block:
            scale = 1 / np.sqrt(1 + mass / k * kernels.lengths(MappedRows.of(block.columns[:k])))
            return block.with_columns([column * scale for column in block.columns], weighted=True)

        if self.effects:  # They were solved for under the fit's own weights.
            return added_columns(name, self.effects.within(sample), k, vcov)
        return added_columns(name, sample.derive(damped) if damps else sample, k, vcov)

    def _squares(self, regressors: Callable[[Floats, Floats], Iterable[Floats]], width: int) -> Sample:
        """Blocks of a constant, the regressors and the squared residuals."""
        values, slopes = self.values, self.rows.slopes.T * self.rows.root_total_weights

        def columns(block: Block) -> Block:
            q, fitted, residual, _ = values(block)
            x = regressors(slopes @ q, fitted)
            return block.with_columns([ones(block.rows.size), *x, residual**2])

        return self.sample.derive(columns, width)

    def _squares_on(self, regressors: Callable[[Floats, Floats], Floats], width: int) -> SpreadTest:
        sample = self._squares(regressors, width)
        if self.dependence:
            return added_columns("equal variances", sample, 1, self.dependence)
        return _lagrange(gram_of(sample), self.estimates.n)

    def design_effect(self, kurtosis: float) -> float:
        """How many times dependence multiplies the variance of the mean squared residual, and at least 1.

        For normal errors that is a sum of squared correlations, which bounds the sums of their third and fourth powers
        that inflate the skewness and the kurtosis.
        """
        if not self.dependence or not kurtosis > 1:
            return 1.0
        found = added_columns("", self._squares(lambda x, fitted: x[:0], 2), 0, self.dependence)
        return max(float(found.variances[0][0, 0] * self.estimates.n / found.values[0] ** 2 / (kurtosis - 1)), 1.0)

    def breusch_pagan(self) -> SpreadTest:
        """Koenker's (1981) form, which does not assume normal errors."""
        return self._squares_on(lambda x, fitted: x, self.estimates.k + 2)

    def white(self) -> tuple[SpreadTest, bool]:
        """White (1980); or, where the products would be too many to test, the fit and its square. True in that case."""
        left, right = np.triu_indices(self.estimates.overall.shape[1])
        if len(left) <= _MOST_PRODUCTS and not self.dependence:
            squares = self._squares(
                lambda x, fitted: [*x, *(x[a] * x[b] for a, b in zip(left, right, strict=True))], 2 * len(left) + 2
            )
            full = _lagrange(gram_of(squares), self.estimates.n)
            if full.df < self.estimates.n - 2:
                return full, False
        return self._squares_on(lambda x, fitted: np.array([fitted, fitted**2]), 4), True

    def spread_by_fit(self) -> tuple[list[Bin], SpreadTest]:
        """Residual spread in fifths of the fitted values, or at each value if there are few."""
        rows, values, average = self.rows, self.values, None
        if self.effects:  # The groups follow the slopes alone, so their fitted values hold the effects at their mean.
            total, mass = self.sample.total(
                lambda block: (block.observed[-1] @ block.total_weights_or_ones, block.total_weights_or_ones.sum())
            )
            average = total / mass

        def tally(block: Block) -> Floats:
            _, fitted, residual, unweighted = values(block)
            if average is None:
                level = block.observed[-1] - unweighted * rows.sigma
            else:
                level = average + fitted * (np.linalg.norm(rows.values) / rows.root_total_weights)
            place, terms = _place(fitted), [ones(block.rows.size), level, residual, residual**2]
            table = np.zeros((_BINS, 5))
            kernels.scatter(summable(MappedRows.of(terms), block), table, place, [0, 0, 0, 2, 3], [0, 1, 2, 2, 3])
            return table.T

        table = self.sample.total(tally)
        places = np.flatnonzero(table[0])
        table = table[:, places]
        counts, levels, n = table[0], table[1] / table[0], self.estimates.n
        wanted = min(_GROUPS, max(n // 10, 2))
        group = np.arange(len(counts)) if len(counts) <= 8 else (counts.cumsum() - counts / 2) * wanted // n
        starts = np.flatnonzero(np.diff(group, prepend=-1))
        size, _, first, second, fourth = np.add.reduceat(table, starts, axis=1)
        sds = self.estimates.sigma * np.sqrt(
            np.maximum(second - first**2 / size, 0) / np.where(size > 1, size - 1, np.nan)
        )
        ends = levels[np.append(starts[1:], len(counts)) - 1]
        bins = [
            Bin(float(a), float(b), int(c), float(sd))
            for a, b, c, sd in zip(levels[starts], ends, size, sds, strict=True)
        ]
        common = second.sum() ** 2 / n
        if not 1 < len(bins) < n or fourth.sum() - common < 1e-11 * common:
            return bins, Lagrange(np.nan, 0, np.nan)
        if self.dependence:
            edges = places[starts[1:], None]
            return bins, self._squares_on(lambda x, fitted: (_place(fitted) >= edges).astype(float), len(bins) + 1)
        share = float(((second**2 / size).sum() - common) / (fourth.sum() - common))
        return bins, Lagrange(n * share, len(bins) - 1, share)

    def moments(self, columns: list[int]) -> list[Moments]:
        """Of the residuals, then of the chosen design columns."""
        rows, values, sizes = self.rows, self.values, self.estimates.coefficients.sizes / self.rows.root_total_weights

        def sums(block: Block) -> Floats:
            chosen = ((block.observed[index] - rows.centre[index]) / sizes[index] for index in columns)
            return np.transpose([power_sums(column, block.counts) for column in (values(block).residual, *chosen)])

        mean, second, third, fourth = self.sample.total(sums) / self.estimates.n
        variance = second - mean**2
        variance[variance <= 0] = np.nan
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return list(map(Moments, skewness.tolist(), kurtosis.tolist()))

    def breusch_godfrey(self, time: str | None, order: int) -> tuple[Lagrange, float, list[Note]]:
        """Breusch (1978) and Godfrey (1978), with zeros for lags before the start; and the first autocorrelation."""
        basis, k = self.rows.basis, self.estimates.k

        def within(z: Floats) -> Floats:
            size = max(z.shape[1] - order, 0)
            lags = [z[-1, order - lag : order - lag + size] for lag in range(1, order + 1)]
            stacked: Floats = np.vstack([z[:-1, order:], *lags, z[-1, order:]])
            return stacked @ stacked.T

        windows = Windows(order, within, pad_end=False)
        series = Series.of(self.sample.derive(replace, k + order), time)
        gram = windows.over(series, lambda block: kernels.transform(basis.rows(block)))
        sizes = np.sqrt([1.0] * k + [gram[-1, -1]] * (order + 1))
        gram = gram / sizes / sizes[:, None]
        share = float(gram[-1, :-1] @ np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=None)[0])
        return Lagrange(self.estimates.n * share, order, share), float(gram[-1, k]), series.notes


def gram_of(sample: Sample) -> Floats:
    return sample.total(lambda b: kernels.gram(MappedRows.of(b.columns, b.root_total_weights)))
