"""What the order of the rows, or of their times, gives away: neighbours that are alike, and shared trends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.diagnostics.statistics.gram import gram_of, regress_on_gram
from leastwise.diagnostics.statistics.influence import slopes_of_interest
from leastwise.diagnostics.statistics.residuals import FitResiduals, total_weight
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.reduction import Reduction
from leastwise.inference.auxiliary import added_columns
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.ranges import number_columns
from leastwise.variance.covariance import Vcov
from leastwise.variance.series.time_order import Series, Windows, periods_in

_MOST_CONTRARY_STEPS = 0.03  # as a share of all steps, in an outcome that counts as sorted
_FEWEST_TO_SEEM_SORTED = 150  # rows. Shorter series that wander often look sorted.
_SORTED_CORRELATION = 0.9  # of the outcome with the row's place
# Partial correlations of the fit with the row's place, given the outcome, below which the order goes by the outcome.
_SLIGHT_PARTIAL = 0.33
_SLIGHT_PARTIAL_IF_SORTED = 0.45
# Months of unequal length leave a trend in the model a small part of a step away from the places.
_PART_OF_A_STEP = 0.05
_ROUNDING = 1e-13  # in the mean square of what the regressors leave of a trend

_Place = Callable[[Block], Floats | Integers]  # gives each row's place in the file, or its period


class Neighbours(NamedTuple):
    """The first autocorrelations of the residuals and of the most persistent regressor."""

    residuals: float
    term: str  # the regressor whose own variation is the most persistent
    regressor: float  # for that variation
    net_of_outcome: float  # for the part of it that is unrelated to the outcome
    is_sorted: bool  # whether the outcome all but always steps the same way


def _series_to_correlate(estimates: Estimates, slopes: list[int]) -> Floats:
    """Return the combinations of [Q e] that `neighbours` looks at, as (k + 1, 2 × slopes + 1).

    They are each slope's own variation, the same net of the outcome, and the residuals.
    """
    _, contrasts = estimates.coefficients.each()
    directions, _ = normalised(contrasts[:, slopes])
    regressors = np.vstack([directions, np.zeros(len(slopes))])
    explained = estimates.overall @ estimates.overall_values
    length = np.sqrt(explained @ explained + estimates.ss_residual)
    outcome = np.append(explained, 1.0) / length
    net_of_outcome = regressors - np.outer(outcome, explained @ directions / length)
    residuals = np.append(np.zeros(estimates.k), 1 / estimates.sigma)
    return np.column_stack([regressors, net_of_outcome, residuals])


def neighbours(residuals: FitResiduals, time: str | None) -> Neighbours:
    """Measure how alike neighbouring rows are, in time or else in the order of the rows."""
    estimates = residuals.estimates
    basis = residuals.standardiser.basis
    slopes = slopes_of_interest(estimates)
    combinations = _series_to_correlate(estimates, slopes)

    def columns(block: Block) -> Floats:
        rows = basis.rows(block)
        series = kernels.transform(rows._replace(matrix=rows.matrix @ combinations))
        return np.vstack([series, block.observed[-1]])

    def window_sums(window: Floats) -> Floats:
        """Return Σ s_t s_(t−1) over Σ s_t² for each series, and then the outcome's rises over its falls."""
        now = window[:-1, 1:]
        before = window[:-1, :-1]
        products = [np.vecdot(now, before), np.vecdot(now, now)]
        steps = np.diff(window[-1])
        return np.column_stack([products, [np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)]])

    sums = Windows(1, window_sums, pad_end=False).over(Series.of(residuals.sample, time), columns)
    products, squares = sums[:, :-1]
    rises, falls = sums[:, -1]
    correlations = products / squares
    of_regressors, net_of_outcome = correlations[:-1].reshape(2, -1)
    most_persistent = int(of_regressors.argmax())
    return Neighbours(
        residuals=float(correlations[-1]),
        term=estimates.terms[slopes[most_persistent]],
        regressor=float(of_regressors[most_persistent]),
        net_of_outcome=float(net_of_outcome[most_persistent]),
        is_sorted=bool(min(rises, falls) <= _MOST_CONTRARY_STEPS * (rises + falls)),
    )


def durbin_watson(estimation: Estimation) -> float:
    """Return Σ (e_t − e_(t−1))² / Σ e_t² for the weighted residuals (Durbin and Watson 1950)."""
    estimates = estimation.estimates
    if estimates.sampling.panel:
        raise LeastwiseError("Durbin–Watson is for one series. For a panel, check tests the correlation within units.")
    basis = estimates.coefficients.basis
    sigma = estimates.sigma or np.nan

    def residuals(block: Block) -> Floats:
        rows = basis.rows(block)
        return kernels.transform(rows._replace(matrix=rows.matrix[:, -1:] / sigma))

    def squared_steps(window: Floats) -> Floats:
        return np.array([np.square(np.diff(window[0])).sum()])

    def first_square(piece: tuple[int, Floats]) -> float:
        start, values = piece
        return values[0, 0] ** 2 if start == 0 else 0.0

    # The windows start from a residual of 0, so the first step is taken off again.
    series = Series.of(estimation.sample, estimates.sampling.time)
    first_step: float = series.run(residuals, Reduction(first_square))
    (all_steps,) = Windows(1, squared_steps, pad_end=False).over(series, residuals)
    if not estimates.sigma:
        return np.nan
    return float((all_steps - first_step) * sigma**2 / estimates.ss_residual)


class _PlaceCorrelations(NamedTuple):
    """The correlations among a row's place, its fitted value and its outcome."""

    place_with_fit: float
    place_with_outcome: float
    fit_with_outcome: float


def _correlate_with_place(residuals: FitResiduals, place: _Place) -> _PlaceCorrelations:
    """Return the three correlations, or zeros if one of the variables is constant."""
    standard_rows = residuals.standard_rows
    n = residuals.estimates.n
    mean = residuals.estimates.mean_outcome
    length = np.sqrt(residuals.estimates.ss_total)

    def columns(block: Block) -> Block:
        outcome = (block.observed[-1] - mean) / length
        return block.with_columns([ones(block.rows.size), place(block) / n, standard_rows(block).fitted, outcome])

    gram = gram_of(residuals.sample.derive(columns))
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    squares = centred.diagonal()
    if not (squares > 0).all():
        return _PlaceCorrelations(0.0, 0.0, 0.0)
    correlations = centred / np.sqrt(np.outer(squares, squares))
    return _PlaceCorrelations(correlations[0, 1], correlations[0, 2], correlations[1, 2])


def _place_in_file(block: Block) -> Integers:
    return block.rows.positions


def trends_by_way_of_outcome(residuals: FitResiduals, limit: float = _SLIGHT_PARTIAL) -> bool:
    """Say whether the fit, given the outcome, has a partial correlation of under `limit` with the row's place.

    That correlation is 0 in a file whose order goes by the outcome alone, whether sorted or in blocks.
    """
    with_fit, with_outcome, fit_with_outcome = _correlate_with_place(residuals, _place_in_file)
    covariance = with_fit - with_outcome * fit_with_outcome
    return bool(covariance**2 < limit**2 * (1 - with_outcome**2) * (1 - fit_with_outcome**2))


def seems_sorted(residuals: FitResiduals) -> bool:
    """Say whether the file seems to be sorted on something that is close to the outcome."""
    if residuals.estimates.n < _FEWEST_TO_SEEM_SORTED:
        return False
    with_outcome = _correlate_with_place(residuals, _place_in_file).place_with_outcome
    return abs(with_outcome) > _SORTED_CORRELATION and trends_by_way_of_outcome(residuals, _SLIGHT_PARTIAL_IF_SORTED)


class SharedTrend(NamedTuple):
    """A trend in both the outcome and the fitted values, which the model leaves out."""

    correlation: float  # of the outcome with the row's place
    p_value: float  # for that place as one more regressor
    changes: Floats  # that it would bring to the k coefficients


def shared_trend(residuals: FitResiduals, time: str | None, vcov: Vcov, least: float) -> SharedTrend | None:
    """Test a linear trend as one more regressor.

    The result is None unless the outcome and the fit both correlate by `least` with the trend, and the model lacks it.
    """
    estimates = residuals.estimates
    standard_rows = residuals.standard_rows
    n = estimates.n
    k = estimates.k
    if time in number_columns(estimates.design):
        return None
    place: _Place = _place_in_file
    if time:
        place, _ = periods_in(residuals.sample, time)
    with_fit, with_outcome, _ = _correlate_with_place(residuals, place)
    if min(abs(with_fit), abs(with_outcome)) < least:
        return None

    def with_trend(block: Block) -> Block:
        rows = standard_rows(block)
        return block.with_columns([*rows.q, place(block) / n, rows.unweighted_residual], weighted=True)

    sample = residuals.sample.derive(with_trend, k + 2)
    within = residuals.effects.within(sample) if residuals.effects else None
    gram = gram_of(within.sample if within else sample)
    trend_on_q = regress_on_gram(gram, k, k)
    mean_square_left = trend_on_q.unexplained / total_weight(residuals.sample)
    if mean_square_left < max((_PART_OF_A_STEP / n) ** 2, _ROUNDING):
        return None

    # This is the formula for an omitted variable: its coefficient, times its slopes on the regressors.
    _, contrasts = estimates.coefficients.each()
    trend_coefficient = gram[k, -1] / trend_on_q.unexplained * estimates.sigma
    changes = -trend_on_q.slopes @ contrasts * trend_coefficient
    test = added_columns("a trend", within or sample, k, vcov).test
    return SharedTrend(float(with_outcome), test.p_value, changes)
