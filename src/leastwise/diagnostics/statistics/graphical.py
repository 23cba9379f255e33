"""The numbers behind the plots that check a fit: residuals, their spread, their shape, and the rows with most pull."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, log_ndtr, ndtri, ndtri_exp

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, whole_number
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.margins.fitted_values import Inputs, Regressors, pick
from leastwise.inference.scatter import MOST_POINTS, Marks, Points, Scatter, scatter
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.model import Model

_BINS, _REACH = 1 << 13, 12.0  # of asinh(residual), for the quantiles of many rows


@dataclass(frozen=True, eq=False)
class ResidualScatter:
    scatter: Scatter
    trend: Points | None
    against: str | None = None  # None for the fit
    projected: bool = False  # whether that is the fit's projection on the instruments
    dates: bool = False  # whether it counts days since 1970
    lost: int = 0  # rows with no residual to show


@dataclass(frozen=True, eq=False)
class NormalQuantiles:
    points: Points
    scores: Floats  # where the 95% pointwise band was worked out
    low: Floats
    high: Floats
    lost: int


@dataclass(frozen=True, eq=False)
class LeverageScatter:
    scatter: Scatter
    contour: Points  # of Cook's distance, in two branches with NaN between them
    distance: str  # the contour's: 0.5 or 4/n
    lost: int  # rows of leverage 1
    first_lost: str  # where up to three of them are


def _noise_scale(block: Block) -> Floats | float:
    """What makes the errors alike. Sampling weights have no part in that."""
    return 1.0 if block.weights is None else np.sqrt(block.precisions)


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Puts each estimator's residuals on a scale where, if the model holds, they are alike. It holds no data."""

    basis: Basis
    sigma: float
    leverage: Callable[[Block, Floats], Floats] | None
    bounds: tuple[float, float] | None

    @staticmethod
    def of(fitted: Estimation) -> "_Residuals":
        estimates, basis = fitted.estimates, fitted.estimates.coefficients.basis
        sigma = float(np.sqrt(estimates.sigma**2 + estimates.input_noise))  # Residuals hold the regressors' noise too.
        return _Residuals(basis, sigma, fitted.scores.leverage if estimates.least_squares else None, estimates.bounds)

    def __call__(self, block: Block, standardise: bool) -> tuple[Floats, Floats, Floats]:
        """Fitted values, residuals and leverages, the last only for standardised least squares."""
        z, scale = self.basis.unweighted(block), _noise_scale(block)
        fitted, residual, leverage = block.observed[-1] - z[-1], z[-1] * scale * bool(self.sigma), np.zeros(1)
        if self.bounds:
            low, high = ((bound - fitted) * scale / self.sigma for bound in self.bounds)
            return fitted, _quantile_residuals(residual / self.sigma, low, high), leverage
        if standardise and self.leverage:
            leverage = self.leverage(block, z[:-1] if block.scale is None else z[:-1] * block.scale)
            residual /= np.sqrt(np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan))
        return fitted, residual / self.sigma if standardise else residual, leverage


def _quantile_residuals(z: Floats, low: Floats, high: Floats) -> Floats:
    """The normal score of each row's place in its own truncated distribution (Dunn and Smyth 1996)."""
    # Work in the lower tail, where the logarithm of the distribution function keeps its digits.
    flip = low > -high
    far, at, near = (log_ndtr(np.where(flip, -b, a)) for a, b in ((low, high), (z, z), (high, low)))
    with np.errstate(all="ignore"):
        log_share = at + np.log(-np.expm1(far - at)) - near - np.log(-np.expm1(far - near))
    scores: Floats = np.where(flip, -1, 1) * ndtri_exp(log_share)
    return scores


def _rows_with_spread(model: Model, purpose: str) -> Estimation:
    fitted = model.rows(purpose)
    if not model.estimates.sigma:
        raise LeastwiseError(f"The fit is perfect, and {purpose} needs residuals that are not all 0. Plot the fit.")
    return fitted


def residual_scatter(model: Model, x: str | None, spread: bool) -> ResidualScatter:
    """Residuals, or with `spread` the roots of their standardised sizes, against the fit or `x`."""
    fitted = _rows_with_spread(model, "a scale-location plot") if spread else model.rows("a residual plot")

    def height(residual: Floats) -> Floats:
        return np.sqrt(np.abs(residual)) if spread else residual

    if x is None and (stages := fitted.stages):
        # 2SLS leaves its residuals unrelated to the fit's projection on the instruments, and not to the fit itself.
        coefficients, unit = model.estimates.coefficients, model.estimates.sigma if spread else 1.0
        b = coefficients.each()[0]
        weights, offset = (
            stages.projection @ stages.coordinates @ b,
            coefficients.basis.shift[:-1][coefficients.kept] @ b,
        )

        def projected(block: Block) -> Marks:
            residual = block.columns[-1] * _noise_scale(block) / unit
            return Marks(offset + weights @ np.array(block.columns[: len(weights)]), height(residual))

        found = scatter(stages.sample, projected)
        return ResidualScatter(found, found.trend(), projected=True)

    residuals, regressors = _Residuals.of(fitted), Regressors.of(fitted)
    axes = {name: axis for name, axis in regressors.axes().items() if axis.node}
    columns, time = [column.name for column in model.estimates.design.regressors], model.estimates.sampling.time
    times = [time] if time and time in fitted.sample.table.schema.rounding else []
    name = None if x is None else pick("x", x, list(dict.fromkeys((*columns, *axes, *times))))

    def marks(block: Block) -> Marks:
        across, residual, _ = residuals(block, spread)
        if name in columns:
            across = block.observed[columns.index(name)]
        elif name is not None:
            across = regressors.position(axes[name], Inputs.of(block)) if name in axes else block.rows.numbers[name]
        return Marks(across, height(residual))

    found, dates = scatter(fitted.sample, marks), name in fitted.sample.table.schema.dates
    return ResidualScatter(found, found.trend(), name, dates=dates, lost=round(model.estimates.n - found.rows))


def normal_quantiles(model: Model) -> NormalQuantiles:
    """Many rows go into narrow bins, each drawn at its middle rank. Far in the tails a bin holds one row."""
    fitted = _rows_with_spread(model, "a Q-Q plot")
    residuals = _Residuals.of(fitted)

    def rows(block: Block) -> list[Floats]:
        residual = residuals(block, True)[1]
        return [np.array([residual, block.frequencies])[:, np.isfinite(residual)]]

    def bins(block: Block) -> Floats:
        residual, times = rows(block)[0]
        index = np.clip((np.arcsinh(residual) / _REACH + 1) * (_BINS / 2), 0, _BINS - 1).astype(int)
        return np.array([np.bincount(index, value, _BINS) for value in (times * residual, times)])

    if fitted.sample.row_counts.rows <= MOST_POINTS:
        values, counts = np.hstack(fitted.sample.total(rows))
        values, counts = values[values.argsort()], counts[values.argsort()]
    else:
        sums, counts = fitted.sample.total(bins)
        values, counts = sums[counts > 0] / counts[counts > 0], counts[counts > 0]
    n, rank = counts.sum(), counts.cumsum() - (counts - 1) / 2
    scores = ndtri((rank - 0.5) / n)
    # The i-th smallest of n uniform draws has a beta distribution.
    some = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], 80)))
    low, high = (ndtri(betaincinv(rank[some], n + 1 - rank[some], tail)) for tail in (0.025, 0.975))
    return NormalQuantiles(Points(scores, values), scores[some], low, high, round(model.estimates.n - n))


def leverage_scatter(model: Model, names: int) -> LeverageScatter:
    """Standardised residuals against leverage, with the `names` rows of largest Cook's distance named."""
    fitted, estimates = _rows_with_spread(model, "an influence plot"), model.estimates
    if not estimates.least_squares:
        raise LeastwiseError(
            f"Leverage belongs to least squares, and {estimates.estimator.name} has none. Plot an ols fit."
        )
    residuals, k = _Residuals.of(fitted), estimates.n - estimates.df_residual

    def marks(block: Block) -> Marks:
        _, residual, leverage = residuals(block, True)
        residual = residual if block.sampling is None else residual * np.sqrt(block.sampling)  # as Cook's distance is
        return Marks(leverage, residual, residual**2 * leverage / (k * (1 - leverage)))

    def exact(block: Block) -> list[int]:
        return [int(row) for row in block.rows.positions[np.isnan(residuals(block, True)[1])][:3]]

    found = scatter(fitted.sample, marks, whole_number("names", names, 0, 30))
    lost = round(estimates.n - found.rows)
    first_lost = fitted.sample.locate(fitted.sample.total(exact)[:3]) if lost else ""
    # One contour of Cook's distance: the usual 0.5 if a row comes near it, else the screening value 4/n.
    largest = max((row.y**2 * row.x / (k * (1 - row.x)) for row in found.named), default=0.0)
    distance, label = (0.5, "0.5") if largest > 0.25 else (4 / estimates.n, "4/n")
    leverage = np.geomspace(found.span[0] / 2 or 1e-3 * found.span[1], min(1.2 * found.span[1], 0.999), 100)
    height = np.sqrt(distance * k * (1 - leverage) / leverage)
    contour = Points(np.concatenate([leverage, [np.nan], leverage]), np.concatenate([height, [np.nan], -height]))
    return LeverageScatter(found, contour, label, lost, first_lost)
