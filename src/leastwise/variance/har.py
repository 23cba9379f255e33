"""HAR: equal-weighted cosines (Lazarus, Lewis, Stock and Watson 2018), calibrated for errors that follow an AR(1)."""

from dataclasses import replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import counted
from leastwise.variance.absorbed.expanded import Padded, expanded
from leastwise.variance.blind import rows_of_leverage_one
from leastwise.variance.cosines import Cosines
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov, answered
from leastwise.variance.scores import Scores
from leastwise.variance.series import Series, Windows

LAGS = (1, 4)  # The fourth sees persistence that noise hides from the first.
_FEWEST, _MOST = 4, 64
_LONG = 10_000  # values of n (1 − ρ) for each term


def lagged_products(rows: Floats) -> Floats:
    """For each column of [Q e], its products with itself at lag 0 and at the other lags."""
    size = max(rows.shape[1] - LAGS[-1], 0)
    return np.array([np.vecdot(rows[:, LAGS[-1] :], rows[:, LAGS[-1] - lag :][:, :size]) for lag in (0, *LAGS)])


def implied_persistence(residuals: Floats, design: Floats, n: int, df_residual: int) -> Floats:
    """The AR(1) coefficient that residuals imply, with their autocorrelations corrected for the fit's bias.

    It takes the lagged products of any number of residual series, and those of Q.
    """
    correlations = residuals[1:] / np.where(residuals[0] > 0, residuals[0], np.inf)
    found = [
        np.maximum(r + (s * (1 + r) + 3 * lag * r) / df_residual, 0.0) ** (1 / lag)
        for lag, r, s in zip(LAGS, correlations, design[1:].sum(axis=1), strict=True)
    ]
    return np.asarray(np.minimum(np.max(found, axis=0), 1 - 1 / n))


def _persistence(scores: Scores, series: Series) -> float:
    """The correction that needs Q is at most 2k / n, which a long series can do without."""
    rows, long = scores.rows, _LONG * scores.k

    def implied(first: int) -> float:
        def columns(block: Block) -> Floats:
            linear = rows(block)
            return kernels.transform(linear._replace(matrix=linear.matrix[:, first:]))

        products = Windows(LAGS[-1], lagged_products, pad_end=False).over(series, columns)
        return float(implied_persistence(products[:, -1], products[:, :-1], scores.n, scores.df_residual))

    return rho if scores.n > long and scores.n * (1 - (rho := implied(scores.k))) > long else implied(0)


def cosine_count(n: int, df_residual: int, rho: Floats | float) -> Integers:
    """Their rule, 0.4 n^(2/3), which is tuned to ρ = 0.7. Past that a series counts as shorter."""
    count = np.clip(0.4 * (n * np.minimum(1.0, (1 - rho) / 0.3)) ** (2 / 3) + 1e-9, _FEWEST, _MOST)
    return np.asarray(np.minimum(count, df_residual), dtype=np.int64)


def _har(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    series, k = Series.of(scores.sample, vcov.time), scores.least_squares.k
    plain = expanded(scores.least_squares, "HAR", "Use vcov='HAC', or clusters.")
    rho = _persistence(plain, series) if vcov.persistence is None else vcov.persistence
    basis, other = plain.rows, scores.rows if scores.influence else None

    def rows(block: Block) -> Floats:
        z = kernels.transform(basis(block))
        return np.vstack([z, *other(block).columns[:-1]]) if other else z

    count = int(cosine_count(scores.n, plain.df_residual, rho))
    moments = series.run(rows, Cosines(scores.n, plain.k, count, rho).reduction)
    if moments.coarse:
        moments = series.run(rows, replace(moments.cosines, sloped=True).reduction)
    result = Covariance(
        name=vcov.name,
        label=f"HAR ({counted(count, 'cosine')}{f', in order of {vcov.time}' if vcov.time else ''})",
        matrix=(moments.scores.T @ moments.scores)[: scores.k, : scores.k],
        df=count,
        df_label="Satterthwaite",
        refuses_blind=True,
        notes=tuple(series.notes),
        calibration=(moments.working[:k, :k], moments.expected[:k, :k]),
        persistence=rho,
    )
    if np.linalg.eigvalsh(moments.expected)[0] < 1e-9 * moments.working.trace():
        blind, cause, _ = rows_of_leverage_one(scores.least_squares)
        result = replace(result, blind=blind, cause=cause)
    return result if vcov.df else answered(Padded(moments, plain.k), asked, result)


HAR = Variance("HAR", _har, serial=True, small_sample=True)
