"""HAR: equal-weighted cosines (Lazarus, Lewis, Stock and Watson 2018), calibrated for errors that follow an AR(1).

One pass over the rows chooses the AR(1)'s ρ and the number of cosines, and a second sums the scores. The rule that
chooses is ours, and its constants were tuned by simulation. docs/methods.md has its steps, under the numbers used here,
and tests/support/har_definition.py has the whole variance on dense matrices.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import counted
from leastwise.variance.covariance import Contrasts, Covariance, Persistence, Variance, Vcov, attach_degrees
from leastwise.variance.expanded import expanded
from leastwise.variance.leverage.driver import find_leverage_one
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Scores
from leastwise.variance.series.cosine_sums import cosine_reduction
from leastwise.variance.series.cosines import Cosines
from leastwise.variance.series.time_order import Series, Windows

LAGS = (1, 2, 3, 4, 12)  # The first four show persistence that noise hides from one lag, and the last two seasons.
_FEWEST_COSINES = 4
_MOST_COSINES = 64
_USUAL_GUARD = 0.7  # the persistence that the published count of cosines is tuned to
_LEAST_GUARD = 0.1  # the least persistence that is guarded against
_SHORT = 100  # rows, below which a series can hide much persistence
_LONG = 10_000  # values of n (1 − ρ) for each term, past which the rule looks at the residuals alone
_NO_VARIANCE = 1e-9  # the share of the working variance below which a direction's expected variance counts as 0


def _har(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Σ s_j s_j′ over the cosines, with the calibration that rescales each contrast's variance."""
    series = Series.of(scores.sample, vcov.time)
    with_dummies = expanded(scores.least_squares, "HAR", "Use vcov='HAC', or clusters.")
    persistence = vcov.persistence or _estimate_persistence(with_dummies, series)
    basis = with_dummies.rows
    influence = scores.rows if scores.influence else None

    def rows(block: Block) -> Floats:
        """Return [Q e]′ of least squares, and below it the influence function of any other estimator."""
        z = kernels.transform(basis(block))
        return np.vstack([z, *influence(block).columns[:-1]]) if influence else z

    count = min(persistence.cosines, with_dummies.df_residual)
    cosines = Cosines(n=scores.n, k=with_dummies.k, terms=scores.least_squares.k, count=count, rho=persistence.rho)
    moments = series.run(rows, cosine_reduction(cosines))
    if moments.is_coarse:
        moments = series.run(rows, cosine_reduction(replace(cosines, sloped=True)))

    order = f", in order of {vcov.time}" if vcov.time else ""
    covariance = Covariance(
        name=vcov.name,
        label=f"HAR ({counted(count, 'cosine')}{order})",
        matrix=(moments.scores.T @ moments.scores)[: scores.k, : scores.k],
        df=count,
        df_label="Satterthwaite",
        refuses_leverage_one=True,
        notes=tuple(series.notes),
        calibration=(moments.working, moments.expected),
        persistence=persistence,
    )
    # A row of leverage 1 leaves a direction with no expected variance, unless absorbed effects have a part in it.
    if scores.least_squares.effects or np.linalg.eigvalsh(moments.expected)[0] < _NO_VARIANCE * moments.working.trace():
        leverage_one, cause = find_leverage_one(Correction(scores, None, 1.0))
        covariance = replace(covariance, leverage_one=leverage_one, cause=cause)
    return covariance if vcov.df else attach_degrees(moments, asked, covariance)


HAR = Variance("HAR", _har, serial=True, small_sample=True, shrinks=True)


def _estimate_persistence(scores: Scores, series: Series) -> Persistence:
    """Apply the rule to a fit. A long series has the most cosines anyway, and can do with its residuals alone."""
    rows = scores.rows
    k = scores.k
    n = scores.n
    windows = Windows(LAGS[-1], lagged_products, pad_end=False)

    def residuals(block: Block) -> Floats:
        mapped = rows(block)
        return kernels.transform(mapped._replace(matrix=mapped.matrix[:, -1:]))

    def with_scores(block: Block) -> Floats:
        z = kernels.transform(rows(block))
        return np.vstack([z, z[:-1] * z[-1]])

    def by_rule(of_residuals: Floats, of_scores: Floats, of_design: Floats) -> Persistence:
        rho, count = persistence_rule(of_residuals, of_scores, of_design, n, scores.df_residual)
        return Persistence(float(rho[0]), int(count[0]))

    if n > _LONG * k:
        products = windows.over(series, residuals)
        persistence = by_rule(products, np.zeros_like(products), np.zeros(len(products)))
        if n * (1 - persistence.rho) > _LONG * k:
            return persistence
    of_design, of_residuals, of_scores = np.split(windows.over(series, with_scores), [k, k + 1], axis=1)
    return by_rule(of_residuals, of_scores.sum(axis=1, keepdims=True), of_design.sum(axis=1))


def lagged_products(rows: Floats) -> Floats:
    """Return the sums of each series' products with itself, at lag 0 and then at `LAGS`, as (lag, series).

    `rows` is (series, time). Its first 12 times serve only as lags.
    """
    longest = LAGS[-1]
    size = max(rows.shape[1] - longest, 0)
    current = rows[:, longest:]
    return np.array([np.vecdot(current, rows[:, longest - lag :][:, :size]) for lag in (0, *LAGS)])


def persistence_rule(
    residuals: Floats, scores: Floats, design: Floats, n: int, df_residual: int
) -> tuple[Floats, Integers]:
    """Return the AR(1) coefficient to calibrate to, and the number of cosines, for each of some residual series.

    The arrays are `lagged_products`: of the residuals and of their scores as (lag, series), and of Q summed over its
    columns as (lag,).
    """
    # Step 1: the ρ that each lag implies, once its autocorrelation r is corrected for bias.
    r = _autocorrelations(residuals)
    s = design[1:, None]
    lags = np.array(LAGS)[:, None]
    implied = np.maximum(r + (s * (1 + r) + 3 * lags * r) / df_residual, 0.0) ** (1 / lags)
    boost = min(max(_SHORT / n, 1.0), 2.0)
    in_residuals = _signs_of_persistence(r + s / df_residual, n, boost)
    candidates = [implied[LAGS.index(1)], in_residuals.weight * implied[LAGS.index(4)], in_residuals.seasonal]
    rho = np.minimum(np.max(candidates, axis=0), 1 - 1 / n)

    # Step 2: the persistence to guard against.
    k = n - df_residual
    in_scores = _signs_of_persistence(_autocorrelations(scores), n * k)
    candidates = [rho, _USUAL_GUARD * in_residuals.weight, _USUAL_GUARD * in_scores.weight, in_scores.seasonal]
    guard = np.maximum(np.max(candidates, axis=0), _LEAST_GUARD)

    # Step 3: the published 0.4 n^(2/3) at the usual guard, fewer at a higher one, and more at a lower one.
    length = n * (1 - guard) / (1 - _USUAL_GUARD)
    count = 0.4 * length ** (2 / 3) * (_USUAL_GUARD / np.minimum(guard, _USUAL_GUARD)) ** (1 / 3)
    count = np.clip(count + 1e-9, _FEWEST_COSINES, _MOST_COSINES)  # A whole number must not be rounded down.
    return rho, np.minimum(count, df_residual).astype(np.int64)


def _autocorrelations(products: Floats) -> Floats:
    """Return the autocorrelations at `LAGS`, as (lag, series). Those of a series of zeros are 0."""
    correlations: Floats = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    return correlations


class _PersistenceSigns(NamedTuple):
    """What each series' autocorrelations show, as w and g in docs/methods.md."""

    weight: Floats  # from 0 to 1, as the first four are together more clearly positive
    seasonal: Floats  # the ρ that lag 4 or lag 12 implies, beyond two standard errors


def _signs_of_persistence(correlations: Floats, count: int, boost: float = 1.0) -> _PersistenceSigns:
    """Weigh autocorrelations at `LAGS` that rest on `count` numbers."""
    weight = np.clip(boost * np.sqrt(count) * correlations[:4].sum(axis=0) / 3, 0.0, 1.0)
    quarterly, monthly = np.maximum(correlations[3:] - 2 / np.sqrt(count), 0.0)
    return _PersistenceSigns(weight, np.maximum(quarterly ** (1 / 4), monthly ** (1 / 12)))
