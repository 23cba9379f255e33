"""The numbers behind the plots that check a fit: residuals, their spread, their shape, and the rows with most pull."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, log_ndtr, ndtri, ndtri_exp

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.inputs import Sampling
from leastwise.errors import LeastwiseError, whole_number
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.margins.axes import axes_of
from leastwise.inference.margins.regressors import Inputs, Regressors
from leastwise.inference.margins.user_values import pick
from leastwise.inference.scatter import MOST_POINTS, Marks, Points, Scatter, scatter
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.model import Model

# For the quantiles of many rows, asinh(residual) is tallied in so many bins, which reach so far to each side of 0.
_BINS = 1 << 13
_REACH = 12.0
_BAND_POINTS = 80  # at which the band of a Q-Q plot is worked out
_CONTOUR_POINTS = 100
_USUAL_DISTANCE = 0.5  # the Cook's distance that is commonly called large
_MOST_NAMED = 30
_MOST_LOCATED = 3  # rows of leverage 1


@dataclass(frozen=True, eq=False)
class ResidualScatter:
    """The points of a residual plot or a scale-location plot, and a smooth curve through them."""

    scatter: Scatter
    trend: Points | None
    against: str | None = None  # the column on the horizontal axis, or None for the fit
    projected: bool = False  # whether that is the fit's projection on the instruments
    dates: bool = False  # whether it counts days since 1970
    lost: int = 0  # rows with no residual to show


@dataclass(frozen=True, eq=False)
class NormalQuantiles:
    """The points of a Q-Q plot, and the 95% pointwise band in which normal residuals would lie."""

    points: Points
    scores: Floats  # where the band was worked out
    low: Floats
    high: Floats
    lost: int  # rows with no residual to show


@dataclass(frozen=True, eq=False)
class LeverageScatter:
    """The points of an influence plot, which are standardised residuals against leverage."""

    scatter: Scatter
    contour: Points  # of Cook's distance, in two branches with NaN between them
    distance: str  # the contour's: 0.5 or 4/n
    lost: int  # rows of leverage 1
    first_lost: str  # where up to three of them are


def _noise_scale(block: Block) -> Floats | float:
    """Return the factor that gives every row's error the same variance. Sampling weights have no part in that."""
    return 1.0 if block.weights is None else np.sqrt(block.precisions)


def _quantile_residuals(z: Floats, low: Floats, high: Floats) -> Floats:
    """Return the normal score of each row's place in its own truncated distribution (Dunn and Smyth 1996).

    That is Φ⁻¹((Φ(z) − Φ(low)) / (Φ(high) − Φ(low))), where the residual z and its bounds are in units of σ.
    """
    # Work in the lower tail, where the logarithm of the distribution function keeps its digits.
    is_mirrored = low > -high
    log_far = log_ndtr(np.where(is_mirrored, -high, low))
    log_at = log_ndtr(np.where(is_mirrored, -z, z))
    log_near = log_ndtr(np.where(is_mirrored, -low, high))
    with np.errstate(all="ignore"):
        log_below = log_at + np.log(-np.expm1(log_far - log_at))
        log_share = log_below - log_near - np.log(-np.expm1(log_far - log_near))
    return np.where(is_mirrored, -1, 1) * ndtri_exp(log_share)


class _PlottedRows(NamedTuple):
    """One block's values, as the plots show them."""

    fitted: Floats
    residual: Floats
    leverage: Floats  # only for the standardised residuals of least squares


@dataclass(frozen=True, eq=False)
class _ResidualScaler:
    """The function that puts an estimator's residuals on a scale where they are alike if the model holds.

    It holds no data, so workers can be sent a copy.
    """

    basis: Basis
    sigma: float
    leverage: Callable[[Block, Floats], Floats] | None
    bounds: tuple[float, float] | None  # of a truncated outcome
    sampling: Sampling

    @staticmethod
    def of(estimation: Estimation) -> "_ResidualScaler":
        """Return the scaler that suits a fit's estimator."""
        estimates = estimation.as_least_squares.estimates
        return _ResidualScaler(
            basis=estimates.coefficients.basis,
            sigma=float(np.sqrt(estimates.sigma**2 + estimates.input_noise)),  # They hold the regressors' noise too.
            leverage=estimation.scores.leverage if estimates.has_leverages else None,
            bounds=estimates.bounds,
            sampling=estimates.sampling,
        )

    def __call__(self, block: Block, standardise: bool) -> _PlottedRows:
        z = self.basis.unweighted(block)
        scale = _noise_scale(block)
        fitted = block.observed[-1] - z[-1]
        if self.sampling.offset_columns:
            fitted = fitted + self.sampling.offset_of(block.rows.numbers)
        residual = z[-1] * scale
        if not self.sigma:  # What a perfect fit leaves is rounding error.
            residual *= 0.0
        leverage = np.zeros(1)
        if self.bounds:
            low, high = ((bound - fitted) * scale / self.sigma for bound in self.bounds)
            return _PlottedRows(fitted, _quantile_residuals(residual / self.sigma, low, high), leverage)
        if not standardise:
            return _PlottedRows(fitted, residual, leverage)
        if self.leverage:
            q = z[:-1] if block.scale is None else z[:-1] * block.scale
            leverage = self.leverage(block, q)
            residual /= np.sqrt(np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan))
        return _PlottedRows(fitted, residual / self.sigma, leverage)


def _rows_with_spread(model: Model, purpose: str) -> Estimation:
    """Return the model's live fit, and refuse one whose residuals cannot be standardised."""
    estimation = model.require_estimation(purpose)
    if not model.estimates.sigma:
        raise LeastwiseError(f"The fit is perfect, and {purpose} needs residuals that are not all 0. Plot the fit.")
    return estimation


def _height(residual: Floats, spread: bool) -> Floats:
    return np.sqrt(np.abs(residual)) if spread else residual


def _scatter_against_projection(model: Model, estimation: Estimation, spread: bool) -> ResidualScatter:
    """Return the residuals of 2SLS against the fit's projection on the instruments.

    They are unrelated to that, and not to the fit itself.
    """
    stages = estimation.stages
    assert stages
    coefficients = model.estimates.coefficients
    unit = model.estimates.sigma if spread else 1.0
    values, _ = coefficients.each()
    weights = stages.projection @ stages.coordinates @ values
    offset = coefficients.basis.shift[:-1][coefficients.kept] @ values

    def marks(block: Block) -> Marks:
        projection = offset + weights @ np.array(block.columns[: len(weights)])
        residual = block.columns[-1] * _noise_scale(block) / unit
        return Marks(projection, _height(residual, spread))

    points = scatter(stages.sample, marks)
    return ResidualScatter(points, points.trend(), projected=True)


def residual_scatter(model: Model, x: str | None, spread: bool) -> ResidualScatter:
    """Return the residuals, or with `spread` the roots of their standardised sizes, against the fit or `x`."""
    estimation = (
        _rows_with_spread(model, "a scale-location plot") if spread else model.require_estimation("a residual plot")
    )
    if x is None and estimation.stages:
        return _scatter_against_projection(model, estimation, spread)

    scaler = _ResidualScaler.of(estimation)
    regressors = Regressors.of(estimation)
    schema = estimation.sample.table.schema
    # x may be a design column, a variable that the terms are made of, or the time.
    columns = [column.name for column in model.estimates.design.regressors]
    axes = {name: axis for name, axis in axes_of(regressors).items() if axis.node}
    time = model.estimates.sampling.time
    times = [time] if time and time in schema.rounding else []
    name = None if x is None else pick("x", x, list(dict.fromkeys((*columns, *axes, *times))))

    def marks(block: Block) -> Marks:
        rows = scaler(block, standardise=spread)
        if name is None:
            across = rows.fitted
        elif name in columns:
            across = block.observed[columns.index(name)]
        elif name in axes:
            across = axes[name].position(regressors, Inputs.of(block))
        else:
            across = block.rows.numbers[name]
        return Marks(across, _height(rows.residual, spread))

    points = scatter(estimation.sample, marks)
    lost = round(model.estimates.n - points.rows)
    return ResidualScatter(points, points.trend(), name, dates=name in schema.dates, lost=lost)


def _ordered_residuals(estimation: Estimation) -> tuple[Floats, Floats]:
    """Return the standardised residuals in ascending order, and how many rows each stands for.

    Many rows go into narrow bins, each of which gives its mean. Far in the tails a bin holds one row.
    """
    scaler = _ResidualScaler.of(estimation)

    def with_frequencies(block: Block) -> Floats:
        residual = scaler(block, standardise=True).residual
        return np.array([residual, block.frequencies])[:, np.isfinite(residual)]

    def sums_by_bin(block: Block) -> Floats:
        residual, frequencies = with_frequencies(block)
        bins = np.clip((np.arcsinh(residual) / _REACH + 1) * (_BINS / 2), 0, _BINS - 1).astype(int)
        return np.array([np.bincount(bins, frequencies * residual, _BINS), np.bincount(bins, frequencies, _BINS)])

    if estimation.sample.row_counts.rows <= MOST_POINTS:
        values, counts = np.hstack(estimation.sample.total(lambda block: [with_frequencies(block)]))
        order = values.argsort()
        return values[order], counts[order]
    sums, counts = estimation.sample.total(sums_by_bin)
    is_occupied = counts > 0
    return sums[is_occupied] / counts[is_occupied], counts[is_occupied]


def normal_quantiles(model: Model) -> NormalQuantiles:
    """Return the standardised residuals against the normal scores of their ranks."""
    values, counts = _ordered_residuals(_rows_with_spread(model, "a Q-Q plot"))
    n = counts.sum()
    middle_ranks = counts.cumsum() - (counts - 1) / 2
    scores = ndtri((middle_ranks - 0.5) / n)
    in_band = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _BAND_POINTS)))
    ranks = middle_ranks[in_band]
    # The i-th smallest of n uniform draws has a beta distribution.
    low, high = (ndtri(betaincinv(ranks, n + 1 - ranks, tail)) for tail in (0.025, 0.975))
    return NormalQuantiles(Points(scores, values), scores[in_band], low, high, round(model.estimates.n - n))


def _cook_contour(points: Scatter, n: int, k: int) -> tuple[Points, str]:
    """Return a contour of Cook's distance, and its label: 0.5 if a row comes near that, else the screening value."""
    largest = max((row.y**2 * row.x / (k * (1 - row.x)) for row in points.named), default=0.0)
    is_near = largest > _USUAL_DISTANCE / 2
    distance = _USUAL_DISTANCE if is_near else 4 / n
    # The contour runs a little past the points, but it is infinite at leverage 0 and closes at 1.
    start = points.span[0] / 2 or 1e-3 * points.span[1]
    stop = min(1.2 * points.span[1], 0.999)
    leverage = np.geomspace(start, stop, _CONTOUR_POINTS)
    height = np.sqrt(distance * k * (1 - leverage) / leverage)
    contour = Points(np.concatenate([leverage, [np.nan], leverage]), np.concatenate([height, [np.nan], -height]))
    return contour, "0.5" if is_near else "4/n"


def leverage_scatter(model: Model, names: int) -> LeverageScatter:
    """Return standardised residuals against leverage, with the `names` rows of largest Cook's distance named."""
    fitted = _rows_with_spread(model, "an influence plot")
    estimates = model.estimates
    if not estimates.has_leverages:
        raise LeastwiseError(
            f"Leverage belongs to least squares, and {estimates.estimator.name} has none. Plot an ols fit."
        )
    scaler = _ResidualScaler.of(fitted)
    k = estimates.n - estimates.df_residual  # with any absorbed effects

    def marks(block: Block) -> Marks:
        _, residual, leverage = scaler(block, standardise=True)
        if block.sampling is not None:  # Cook's distance is weighted so too.
            residual = residual * np.sqrt(block.sampling)
        cooks_distance = residual**2 * leverage / (k * (1 - leverage))
        return Marks(leverage, residual, cooks_distance)

    def rows_of_leverage_one(block: Block) -> list[int]:
        is_lost = np.isnan(scaler(block, standardise=True).residual)
        return [int(row) for row in block.rows.positions[is_lost][:_MOST_LOCATED]]

    points = scatter(fitted.sample, marks, whole_number("names", names, 0, _MOST_NAMED))
    lost = round(estimates.n - points.rows)
    first_lost = fitted.sample.locate(fitted.sample.total(rows_of_leverage_one)[:_MOST_LOCATED]) if lost else ""
    contour, label = _cook_contour(points, estimates.n, k)
    return LeverageScatter(points, contour, label, lost, first_lost)
