"""HAR: equal-weighted cosines (Lazarus, Lewis, Stock and Watson 2018), calibrated for errors that follow an AR(1)."""

from dataclasses import replace

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import counted
from leastwise.variance.covariance import Contrasts, Covariance, Persistence, Variance, Vcov, answered
from leastwise.variance.expanded import expanded
from leastwise.variance.leverage.driver import find_leverage_one
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Scores
from leastwise.variance.series.cosines import Cosines
from leastwise.variance.series.time_order import Series, Windows

LAGS = (1, 2, 3, 4, 12)  # The first four show persistence that noise hides from one lag, and the last two seasons.
_FEWEST, _MOST = 4, 64  # cosines
_USUAL_GUARD = 0.7  # the persistence that the published count of cosines is tuned to
_LEAST_GUARD = 0.1
_SHORT = 100  # rows, below which a series can hide much persistence
_LONG = 10_000  # values of n (1 − ρ) for each term


def lagged_products(rows: Floats) -> Floats:
    """Return each row's products with itself at lag 0 and at the other lags, as (lag, row)."""
    size = max(rows.shape[1] - LAGS[-1], 0)
    return np.array([np.vecdot(rows[:, LAGS[-1] :], rows[:, LAGS[-1] - lag :][:, :size]) for lag in (0, *LAGS)])


def _correlations(products: Floats) -> Floats:
    correlations: Floats = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    return correlations


def _evidence(correlations: Floats, count: int, boost: float = 1.0) -> tuple[Floats, Floats]:
    """From autocorrelations that rest on so many numbers, return a weight in [0, 1] and a seasonal persistence."""
    weight = np.clip(boost * np.sqrt(count) * correlations[:4].sum(axis=0) / 3, 0.0, 1.0)
    quarterly, monthly = np.maximum(correlations[3:] - 2 / np.sqrt(count), 0.0)
    return weight, np.maximum(quarterly ** (1 / 4), monthly ** (1 / 12))


def persistence_rule(
    residuals: Floats, scores: Floats, design: Floats, n: int, df_residual: int
) -> tuple[Floats, Integers]:
    """Return the AR(1) coefficient to calibrate to, and the number of cosines, for each of some residual series.

    It takes lagged products: of the residuals and of their scores as (lag, series), and those of Q summed over its
    columns. docs/methods.md has the steps.
    """
    r = _correlations(residuals)
    s = design[1:, None]
    lags = np.array(LAGS)[:, None]
    implied = np.maximum(r + (s * (1 + r) + 3 * lags * r) / df_residual, 0.0) ** (1 / lags)  # step 1
    weight, seasonal = _evidence(r + s / df_residual, n, min(max(_SHORT / n, 1.0), 2.0))
    rho = np.minimum(np.max([implied[0], weight * implied[3], seasonal], axis=0), 1 - 1 / n)
    scores_weight, scores_seasonal = _evidence(_correlations(scores), n * (n - df_residual))  # step 2
    guard = np.max([rho, _USUAL_GUARD * weight, _USUAL_GUARD * scores_weight, scores_seasonal], axis=0)
    guard = np.maximum(guard, _LEAST_GUARD)
    length = n * (1 - guard) / (1 - _USUAL_GUARD)  # step 3
    count = 0.4 * length ** (2 / 3) * (_USUAL_GUARD / np.minimum(guard, _USUAL_GUARD)) ** (1 / 3)
    return rho, np.minimum(np.clip(count + 1e-9, _FEWEST, _MOST), df_residual).astype(np.int64)


def _persistence(scores: Scores, series: Series) -> Persistence:
    """Apply the rule to a fit. A long series has the most cosines anyway, and can do with its residuals alone."""
    rows, k, n = scores.rows, scores.k, scores.n
    windows = Windows(LAGS[-1], lagged_products, pad_end=False)

    def residuals(block: Block) -> Floats:
        linear = rows(block)
        return kernels.transform(linear._replace(matrix=linear.matrix[:, -1:]))

    def with_scores(block: Block) -> Floats:
        z = kernels.transform(rows(block))
        return np.vstack([z, z[:-1] * z[-1]])

    if n > _LONG * k:
        products = windows.over(series, residuals)
        rho, count = persistence_rule(products, 0 * products, 0 * products[:, 0], n, scores.df_residual)
        if n * (1 - rho[0]) > _LONG * k:
            return Persistence(float(rho[0]), int(count[0]))
    design, own, scored = np.split(windows.over(series, with_scores), [k, k + 1], axis=1)
    rho, count = persistence_rule(own, scored.sum(axis=1, keepdims=True), design.sum(axis=1), n, scores.df_residual)
    return Persistence(float(rho[0]), int(count[0]))


def _har(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    series, k = Series.of(scores.sample, vcov.time), scores.least_squares.k
    plain = expanded(scores.least_squares, "HAR", "Use vcov='HAC', or clusters.")
    persistence = vcov.persistence or _persistence(plain, series)
    basis, other = plain.rows, scores.rows if scores.influence else None

    def rows(block: Block) -> Floats:
        z = kernels.transform(basis(block))
        return np.vstack([z, *other(block).columns[:-1]]) if other else z

    count = min(persistence.cosines, plain.df_residual)
    moments = series.run(rows, Cosines(scores.n, plain.k, k, count, persistence.rho).reduction)
    if moments.coarse:
        moments = series.run(rows, replace(moments.cosines, sloped=True).reduction)
    result = Covariance(
        name=vcov.name,
        label=f"HAR ({counted(count, 'cosine')}{f', in order of {vcov.time}' if vcov.time else ''})",
        matrix=(moments.scores.T @ moments.scores)[: scores.k, : scores.k],
        df=count,
        df_label="Satterthwaite",
        refuses_leverage_one=True,
        notes=tuple(series.notes),
        calibration=(moments.working, moments.expected),
        persistence=persistence,
    )
    # A row of leverage 1 leaves a direction with no expected variance, unless absorbed effects have a part in it.
    if scores.least_squares.effects or np.linalg.eigvalsh(moments.expected)[0] < 1e-9 * moments.working.trace():
        leverage_one, cause = find_leverage_one(Correction(scores, None, 1.0))
        result = replace(result, leverage_one=leverage_one, cause=cause)
    return result if vcov.df else answered(moments, asked, result)


HAR = Variance("HAR", _har, serial=True, small_sample=True, shrinks=True)
