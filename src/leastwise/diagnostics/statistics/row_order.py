"""What the order of the rows, or of their times, gives away: shared trends, and neighbours that are alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.diagnostics.statistics.influence import slopes_of_interest
from leastwise.diagnostics.statistics.residuals import Residuals, gram_of
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.reduction import Reduction
from leastwise.inference.auxiliary import added_columns
from leastwise.model.predictive import number_columns
from leastwise.model.wald import normalised
from leastwise.variance.covariance import Vcov
from leastwise.variance.series.time_order import Series, Windows, periods_in


class Neighbours(NamedTuple):
    residuals: float  # the first autocorrelation
    term: str  # the regressor whose own variation is the most persistent,
    regressor: float  # its first autocorrelation,
    net_of_outcome: float  # and that of the part of it which is unrelated to the outcome
    sorted: bool  # whether the outcome all but always steps the same way


class Trend(NamedTuple):
    correlation: float  # of the outcome with the row's place
    p_value: float  # for that place as one more regressor
    changes: Floats  # that it would bring to the coefficients


def _series_of(estimates: Estimates, focus: list[int]) -> Floats:
    """As combinations of [Q e]: each slope's own variation, the same net of the outcome, and the residuals."""
    directions = normalised(estimates.coefficients.each()[1][:, focus])[0]
    regressors = np.vstack([directions, np.zeros(len(focus))])
    explained = estimates.overall @ estimates.overall_values
    length = np.sqrt(explained @ explained + estimates.ss_residual)
    outcome = np.append(explained, 1.0) / length
    net = regressors - np.outer(outcome, explained @ directions / length)
    residuals = np.append(np.zeros(estimates.k), 1 / estimates.sigma)
    return np.column_stack([regressors, net, residuals])


def neighbours(residuals: Residuals, time: str | None) -> Neighbours:
    """How alike neighbouring rows are, in time or else in the order of the rows."""
    estimates, basis = residuals.estimates, residuals.rows.basis
    focus = slopes_of_interest(estimates)
    picking = _series_of(estimates, focus)

    def columns(block: Block) -> Floats:
        rows = basis.rows(block)
        return np.vstack([kernels.transform(rows._replace(matrix=rows.matrix @ picking)), block.observed[-1]])

    def within(z: Floats) -> Floats:
        steps = np.diff(z[-1])
        products = [np.vecdot(z[:-1, 1:], z[:-1, lag : z.shape[1] - 1 + lag]) for lag in (0, 1)]
        return np.column_stack([products, [np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)]])

    sums = Windows(1, within, pad_end=False).over(Series.of(residuals.sample, time), columns)
    correlations = sums[0, :-1] / sums[1, :-1]
    regressors, net = correlations[:-1].reshape(2, -1)
    most = int(regressors.argmax())
    moves = sums[:, -1]
    return Neighbours(
        residuals=float(correlations[-1]),
        term=estimates.terms[focus[most]],
        regressor=float(regressors[most]),
        net_of_outcome=float(net[most]),
        sorted=bool(moves.min() <= 0.03 * moves.sum()),
    )


def durbin_watson(fitted: Estimation) -> float:
    """Durbin and Watson (1950), of the weighted residuals."""
    estimates, sampling = fitted.estimates, fitted.estimates.sampling
    if sampling.panel:
        raise LeastwiseError("Durbin–Watson is for one series. For a panel, check tests the correlation within units.")
    basis, sigma = estimates.coefficients.basis, estimates.sigma or np.nan

    def residuals(block: Block) -> Floats:
        rows = basis.rows(block)
        return kernels.transform(rows._replace(matrix=rows.matrix[:, -1:] / sigma))

    def squares(z: Floats) -> Floats:
        return np.array([np.square(np.diff(z[0])).sum()])

    # The windows start from a residual of 0, so the first step is taken off again.
    series = Series.of(fitted.sample, sampling.time)
    first: float = series.run(residuals, Reduction(lambda piece: piece[1][0, 0] ** 2 * (piece[0] == 0)))
    steps = Windows(1, squares, pad_end=False).over(series, residuals)[0] - first
    return float(steps * sigma**2 / estimates.ss_residual) if estimates.sigma else np.nan


def _with_place(residuals: Residuals, place: Callable[[Block], Floats | Integers]) -> tuple[float, float, float]:
    """The correlations of the row's place with the fit and with the outcome, and of those two."""
    values, estimates = residuals.values, residuals.estimates
    n, mean, unit = estimates.n, estimates.mean_outcome, np.sqrt(estimates.ss_total)

    def drifting(block: Block) -> Block:
        return block.with_columns(
            [ones(block.rows.size), place(block) / n, values(block).fitted, (block.observed[-1] - mean) / unit]
        )

    gram = gram_of(residuals.sample.derive(drifting))
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    if not (centred.diagonal() > 0).all():
        return 0.0, 0.0, 0.0
    found = centred / np.sqrt(np.outer(centred.diagonal(), centred.diagonal()))
    return found[0, 1], found[0, 2], found[1, 2]


def _positions(block: Block) -> Integers:
    return block.rows.positions


def trends_by_way_of_outcome(residuals: Residuals, most: float = 0.33) -> bool:
    """Whether the fit, given the outcome, correlates by under `most` with the row's place.

    That correlation is 0 in a file whose order goes by the outcome alone, whether sorted or in blocks.
    """
    fit, outcome, both = _with_place(residuals, _positions)
    return bool((fit - outcome * both) ** 2 < most**2 * (1 - outcome**2) * (1 - both**2))


def seems_sorted(residuals: Residuals) -> bool:
    """Whether the file seems to be sorted on something that is close to the outcome."""
    if residuals.estimates.n < 150:  # Shorter series that wander often look so.
        return False
    return abs(_with_place(residuals, _positions)[1]) > 0.9 and trends_by_way_of_outcome(residuals, 0.45)


def shared_trend(residuals: Residuals, time: str | None, vcov: Vcov, least: float) -> Trend | None:
    """None unless the outcome and the fit both correlate by `least` with the row's place, and the model lacks it."""
    values, effects, estimates, k = residuals.values, residuals.effects, residuals.estimates, residuals.estimates.k
    if time in number_columns(estimates.design):
        return None
    place, n = periods_in(residuals.sample, time)[0] if time else _positions, estimates.n
    fit, outcome, _ = _with_place(residuals, place)
    if min(abs(fit), abs(outcome)) < least:
        return None

    def trended(block: Block) -> Block:
        q, _, _, unweighted = values(block)
        return block.with_columns([*q, place(block) / n, unweighted], weighted=True)

    sample = residuals.sample.derive(trended, k + 2)
    within = effects.within(sample) if effects else None
    gram = gram_of(within.sample if within else sample)
    slopes = np.linalg.lstsq(gram[:k, :k], gram[:k, k], rcond=None)[0]
    # Months of unequal length leave a trend in the model a small part of a step away from the places.
    own, mass = (
        gram[k, k] - gram[k, :k] @ slopes,
        residuals.sample.total(lambda block: block.total_weights_or_ones.sum()),
    )
    if own / mass < max((0.05 / n) ** 2, 1e-13):
        return None
    changes = -slopes @ estimates.coefficients.each()[1] * (gram[k, -1] / own * estimates.sigma)
    return Trend(float(outcome), added_columns("a trend", within or sample, k, vcov).test.p_value, changes)
