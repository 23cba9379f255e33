"""What least squares makes least: the squared residuals about the fitted line, and about any other."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.estimators.ols import OLS
from leastwise.inference.prediction.observations import Observer
from leastwise.model.model import Model
from leastwise.model.results import Record
from leastwise.notes import Note

MOST_POINTS = 1000
_LARGEST = 1e100  # Squares of such numbers stay within float64.
_BAND_POINTS = 41


class Point(NamedTuple):
    """One observation, and its part in the fit."""

    x: float
    y: float
    fitted: float
    residual: float
    leverage: float
    cooks_distance: float


class BandPoint(NamedTuple):
    """The confidence interval for the mean of the outcome at one value of the regressor."""

    x: float
    low: float
    high: float


class GivenLine(NamedTuple):
    """A line of the user's choice, and the sum of the squared residuals about it."""

    intercept: float
    slope: float
    ss_residual: float


@dataclass(frozen=True, repr=False)
class SquaresFields(Record):
    """The numbers of a `Squares`, which describes them. They stand apart so that its page and plot can import them."""

    outcome: str
    regressor: str
    vcov: str
    level: float
    intercept: float
    slope: float
    std_error: float
    r_squared: float
    x_mean: float
    y_mean: float
    sum_of_residuals: float
    sum_of_products: float
    ss_total: float
    ss_explained: float
    ss_residual: float
    given_line: GivenLine | None
    points: tuple[Point, ...]
    band: tuple[BandPoint, ...]
    notes: tuple[Note, ...]


def _refuse_all_but_a_line(model: Model) -> None:
    """Refuse a fit that is not one straight line through a few points, each of which counts once."""
    estimates = model.estimates
    sampling = estimates.sampling
    is_line = estimates.design.formula.intercept and estimates.k == 2 and not estimates.absorbed
    is_weighted = sampling.weights or sampling.sampling_weights or sampling.freq_weights
    if estimates.estimator is not OLS or not is_line or is_weighted:
        raise LeastwiseError(
            "The squares are shown for ols with an intercept, one regressor that varies, and no weights. "
            "For other fits, see anova."
        )
    if estimates.n > MOST_POINTS:
        raise LeastwiseError(f"The squares are shown for at most {MOST_POINTS:,} rows. Choose some with where=.")


def _read_line(line: object) -> tuple[float, float]:
    """Return the intercept and the slope that the user gave."""
    values: list[Any] = list(line) if isinstance(line, Iterable) else []
    if len(values) != 2 or not all(isinstance(value, Real) and abs(float(value)) < _LARGEST for value in values):
        raise LeastwiseError("line takes two numbers: an intercept and a slope.", option="line")
    return float(values[0]), float(values[1])


def _points(model: Model) -> tuple[Point, ...]:
    estimation = model.require_estimation("squares")
    observe = Observer.of(estimation)
    regressor = np.flatnonzero(model.estimates.coefficients.kept)[1]

    def points_of(block: Block) -> Floats:
        results = observe(block, dfbetas=False)
        measures = [results[name] for name in ("fitted", "residual", "leverage", "cooks_distance")]
        return np.column_stack([block.columns[regressor], block.columns[-1], *measures])

    rows = np.concatenate(list(estimation.sample.each(points_of)))
    return tuple(map(Point._make, rows.tolist()))


def _band(model: Model, x: Floats) -> tuple[BandPoint, ...]:
    """Return the intervals for the mean, at even steps over the range of the regressor."""
    coefficients = model.estimates.coefficients
    grid = np.linspace(x.min(), x.max(), _BAND_POINTS)
    weights = np.zeros((len(coefficients.kept), len(grid)))
    weights[coefficients.kept] = [np.ones_like(grid), grid]
    means, contrasts = coefficients.combination(weights)
    involved = weights[coefficients.kept] != 0
    low, high = model.interval_ends(means, model.uncertainty(contrasts, involved), model.level)
    return tuple(map(BandPoint, grid.tolist(), low.tolist(), high.tolist()))


def _sum_or_zero(terms: Floats, sizes: Floats) -> float:
    """Return a sum, or 0 if it is within the rounding of terms that were computed from numbers of these sizes."""
    total = math.fsum(terms)
    return total if abs(total) > 16 * np.finfo(float).eps * np.abs(sizes).sum() else 0.0


def find_squares(model: Model, line: object) -> SquaresFields:
    """Return each point's residual and leverage, and the sums of squares about the fitted line and any given one."""
    _refuse_all_but_a_line(model)
    estimates = model.estimates
    points = _points(model)
    x, y, fitted, residuals, *_ = np.transpose(points)
    given_line = None
    if line is not None:
        given_intercept, given_slope = _read_line(line)
        misses = y - given_intercept - given_slope * x
        given_line = GivenLine(given_intercept, given_slope, float(misses @ misses))

    intercept, slope = model.table.values()
    sizes = np.abs(y) + np.abs(fitted) + np.abs(slope.estimate * x)
    return SquaresFields(
        outcome=estimates.design.formula.outcome.name,
        regressor=estimates.terms[1],
        vcov=model.covariance.name,
        level=model.level,
        intercept=intercept.estimate,
        slope=slope.estimate,
        std_error=slope.std_error,
        r_squared=estimates.r_squared,
        x_mean=float(x.mean()),
        y_mean=float(y.mean()),
        sum_of_residuals=_sum_or_zero(residuals, sizes),
        sum_of_products=_sum_or_zero(x * residuals, x * sizes),
        ss_total=estimates.ss_total,
        ss_explained=estimates.ss_explained,
        ss_residual=estimates.ss_residual,
        given_line=given_line,
        points=points,
        band=_band(model, x),
        notes=model.summary.notes,
    )
