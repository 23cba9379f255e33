"""The methods, the theory and the regressors that several scenarios share."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import stdtr

from leastwise.arrays import Floats
from leastwise.model.contrasts.distributions import critical_value
from leastwise.simulation.batched import remedies
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.experiment import (
    Columns,
    Curve,
    Draw,
    Method,
    SampleBatch,
    SampleTally,
    Theory,
    straight_line,
)
from leastwise.simulation.random_numbers import StreamUse, draw_standard, stream
from leastwise.simulation.scenarios.scenario import Setting
from leastwise.sources import example
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.variances import HC2

WITH_DEFAULT_INTERVAL = f"with the default {HC2.name} interval"
CHAPTER_ROWS = 10  # in the bundled example_5_2, and in each sample of example_5_3
R_SQUARED = SampleTally(lambda batch: batch.fit().r_squared, "The R² of ols averages {:.2f}.")


def ols(theory: Theory, meaning: str = f"least squares, {WITH_DEFAULT_INTERVAL}", y: str = "y", x: str = "x") -> Method:
    """Return least squares of one column on a constant and another."""
    return Method(meaning, lambda batch: batch.fit(y, x).estimate(), theory)


def wls(meaning: str, scale: Callable[[SampleBatch], Floats], theory: Theory, y: str = "y") -> Method:
    """Return least squares on rows that are multiplied by the scale. Those where it is 0 are left out."""

    def compute(batch: SampleBatch) -> BatchEstimate:
        return LeastSquares(batch[y], (CONSTANT, batch["x"]), scale(batch)).estimate()

    return Method(meaning, compute, theory)


def fgls(p: Setting, limit: Theory, y: str = "y") -> Method:
    """Return feasible GLS, which is exactly unbiased if the errors are symmetric (Kakwani 1967)."""
    theory = limit._replace(exact_mean=p.errors != "skewed")
    return Method("with weights estimated from the residuals", lambda batch: remedies.fgls(batch.fit(y)), theory)


def other_intervals(
    theory: Theory,
    *variances: Variance,
    of: str = "ols",
    compute: Callable[[Variance, SampleBatch], BatchEstimate] = lambda variance, batch: batch.fit().estimate(variance),
) -> dict[str, Method]:
    """Return an estimator again under variances that are not its default, by names such as "ols-HC1"."""
    methods = {}
    for variance in variances:
        meaning = f"the same estimates, with the {variance.name} interval"
        methods[f"{of}-{variance.name}"] = Method(meaning, partial(compute, variance), theory, same_as=of)
    return methods


def normal_theory(slope: float, error_sd: float, x_sd: float, n: int, k: int = 2) -> Theory:
    """Return the theory of least squares on normal regressors, where E[1 / Σ(x − x̄)²] = 1 / ((n − k − 1) x_sd²).

    With more regressors, `x_sd` is the spread that the others leave in x.
    """
    return Theory(slope, error_sd / x_sd / np.sqrt(n - k - 1) if n > k + 1 else np.nan)


def linear_theory(mean: float, weights: Floats, error_sd: Floats | float) -> Theory:
    """Return the theory of the estimator Σ weights·y, on regressors that are fixed."""
    return Theory(mean, float(np.linalg.norm(weights * error_sd)))


def large_sample_theory(mean: float, sd: float) -> Theory:
    """Return a theory of which neither part is exact."""
    return Theory(mean, sd, exact_mean=False, exact_sd=False)


def exact_coverage(p: Setting, df: float, claimed_df: float, width: float = 1.0) -> Callable[[float], float] | None:
    """Return an interval's coverage at any level, which is known only if the errors are normal.

    Its statistic has `df` degrees of freedom, its critical value has `claimed_df`, and its standard error is `width`
    times the right one.
    """

    def coverage(level: float) -> float:
        critical = critical_value(np.asarray(claimed_df, dtype=np.float64), level)
        return float(1 - 2 * stdtr(df, -width * critical))

    return coverage if p.errors == "normal" else None


def true_line(p: Setting, label: str = "true line") -> dict[str, Curve]:
    """Return the line of `intercept` and `slope`, under its label in the picture of a sample."""
    return {label: straight_line(p.intercept, p.slope)}


def fixed_x(p: Setting) -> Floats:
    """Return a normal regressor for all replications, as (1, n). Ten rows are those of the bundled example_5_2."""
    if p.n == CHAPTER_ROWS:
        standardised = (example("example_5_2")["X"].to_numpy() - 5) / 2  # They were drawn with mean 5 and sd 2.
    else:
        standardised = stream(p.seed, StreamUse.FIXED_X, p.n).standard_normal(p.n)
    return p.x_mean + p.x_sd * standardised[None]


def line_draw(p: Setting, fixed: Floats | None = None, x_shape: str = "normal") -> Draw:
    """Return the draw of samples about the true line, on a fixed x or else on a new one each time."""

    def draw(random: np.random.Generator, reps: int) -> Columns:
        size = (reps, p.n)
        x = p.x_mean + p.x_sd * draw_standard(random, x_shape, size) if fixed is None else fixed
        y = p.intercept + p.slope * x + p.sigma * draw_standard(random, p.errors, size)
        return {"x": x, "y": y}

    return draw


def unequal_sd(p: Setting, x: Floats) -> Floats:
    """Return each error's standard deviation, whose log is linear in x. Over normal x, its mean square is sigma²."""
    rate = p.spread / p.x_sd
    log_sd_at_zero = np.log(p.sigma) - rate * p.x_mean - p.spread**2
    return np.exp(rate * x + log_sd_at_zero)
