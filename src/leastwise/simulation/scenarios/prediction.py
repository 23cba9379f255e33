"""Scenarios on prediction: the interval for a new row, and the way back from logs to levels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.model.contrasts.distributions import critical_value
from leastwise.simulation.batched.estimate import BatchEstimate, ConfidenceSets
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.experiment import (
    KEPT,
    Columns,
    Curve,
    Experiment,
    Method,
    PointCloud,
    SampleBatch,
    Scene,
    Theory,
    straight_line,
)
from leastwise.simulation.parameters import Parameter, by_ratios, evenly, one_of
from leastwise.simulation.random_numbers import draw_standard
from leastwise.simulation.scenarios.parts import (
    WITH_DEFAULT_INTERVAL,
    exact_coverage,
    fixed_x,
    large_sample_theory,
    linear_theory,
    true_line,
)
from leastwise.simulation.scenarios.scenario import ERRORS, LINE, LINE_MODEL, Setting, line_parameters, scenario
from leastwise.variance.classical import CLASSICAL

_AT = Parameter("Predict at", 8, "the x at which to predict", evenly(0, 14, 0.5))
_SLOPE = Parameter(
    "Slope", 1.5, "of the true line", evenly(0, 3, 0.15)
)  # It is no effect to test here, since the target is a prediction.
_FARTHEST = 1e6  # from x_mean to `at`, in x_sd. Farther still, the spread of x would be lost in rounding.
_LARGEST_LOG = 100  # Squares of y stay well within float64.


def _fit_at(p: Setting, x: Floats, y: Floats) -> LeastSquares:
    """Return least squares with x measured from `at`, so that the last coefficient is the prediction there."""
    if abs(p.at - p.x_mean) > _FARTHEST * p.x_sd:
        raise LeastwiseError(f"at is over {_FARTHEST:,.0f} times x_sd from x_mean. Bring it nearer.")
    return LeastSquares(y, (x - p.at, CONSTANT))


def _line_of(p: Setting, fit: LeastSquares) -> Curve:
    """Return the line of a `_fit_at` on one sample."""
    slope, prediction = fit.coefficients
    return straight_line(prediction - slope * p.at, slope)


@scenario(
    title="Predicting a new row",
    place="chapter 5.3",
    lesson="A new row misses the prediction by its own error, and by the fitted line's miss too. An interval that "
    "allows for only one of the two holds the new row too seldom.",
    model=f"{LINE_MODEL}, with x fixed, and one new row at x = at",
    parameters={"at": _AT, **LINE, "slope": _SLOPE, "errors": ERRORS},
    n=20,
    lead="at",
    sizes=by_ratios(5, 500),
)
def prediction_interval(p: Setting) -> Experiment:
    """Return the experiment on intervals for the mean at one x, and for a new row there.

    The new row differs from sample to sample. An interval about the prediction holds it just when the same interval
    about the prediction's miss holds 0, so the miss is what those methods estimate.
    """
    x = fixed_x(p)
    df = p.n - 2
    truth = p.intercept + p.slope * p.at
    mean_theory = linear_theory(truth, _fit_at(p, x, x).linear_weights, p.sigma)
    leverage = (mean_theory.sd / p.sigma) ** 2  # 1/n + (at − x̄)² / Σ(x − x̄)²
    miss_theory = Theory(0.0, p.sigma * np.sqrt(1 + leverage))  # the chapter's equation 5.22
    all_x = np.append(x, p.at)[None]
    is_in_sample = np.append(np.ones(p.n), 0.0)[None]

    def draw(random: np.random.Generator, reps: int) -> Columns:
        errors = p.sigma * draw_standard(random, p.errors, (reps, p.n + 1))
        return {"x": all_x, "y": p.intercept + p.slope * all_x + errors, KEPT: is_in_sample}

    def fit(batch: SampleBatch) -> LeastSquares:
        return batch.cached("fit at", lambda: _fit_at(p, x, batch["y"][:, :-1]))

    def for_new_row(meaning: str, variance_factor: float, same_as: str = "") -> Method:
        def compute(batch: SampleBatch) -> BatchEstimate:
            miss = fit(batch).coefficients[-1] - batch["y"][:, -1:]
            return BatchEstimate(miss, np.sqrt(variance_factor * fit(batch).error_variance), df)

        coverage = exact_coverage(p, df, df, width=np.sqrt(variance_factor / (1 + leverage)))
        target = "mean of the prediction less the new y"
        return Method(meaning, compute, miss_theory, target, truth=0.0, same_as=same_as, coverage=coverage)

    def margins(batch: SampleBatch, level: float) -> dict[str, Curve]:
        unit = critical_value(np.asarray(float(df)), level) * np.sqrt(fit(batch).error_variance.item())

        def margin(own_variance: float, grid: Floats) -> Floats:
            return unit * np.sqrt(own_variance + (1 + (grid - x.mean()) ** 2 / x.var()) / p.n)

        return {"for the mean": partial(margin, 0.0), "for a new row": partial(margin, 1.0)}

    methods = {
        "ols": Method(
            f"the fitted line's value at this x, {WITH_DEFAULT_INTERVAL} for the mean",
            lambda batch: fit(batch).estimate(),
            mean_theory,
        ),
        "ols-classical": Method(
            "the same estimates, with the classical interval for the mean",
            lambda batch: fit(batch).estimate(CLASSICAL),
            mean_theory,
            same_as="ols",
            coverage=exact_coverage(p, df, df),
        ),
        "prediction": for_new_row("the classical prediction interval, which allows for both", 1 + leverage),
        "error-only": for_new_row("allows for the new row's error, as if the line were known", 1.0, "prediction"),
        "line-only": for_new_row("the interval for the mean, mistaken for one for a new row", leverage, "prediction"),
    }
    scene = Scene(
        true_line(p),
        clouds=(PointCloud("sample", lambda batch: batch[KEPT]), PointCloud("new row", lambda batch: 1 - batch[KEPT])),
        curves=lambda batch: {"ols": _line_of(p, fit(batch))},
        margins=margins,
    )
    remarks = [
        "For prediction, error-only and line-only, coverage is how often the interval holds the new y.",
        f"The prediction misses the new y with standard deviation sigma·√(1 + h), where h = 1/n + (at − x̄)² / "
        f"Σ(x − x̄)² = {leverage:.3g}. More rows bring h towards 0, but the new row's own error remains.",
    ]
    return Experiment(
        p.n,
        truth,
        draw,
        methods,
        scene,
        target=f"mean of y at x = {p.at:g}",
        remarks=remarks,
        shown=["theory_coverage", "coverage", "mean_width"],
    )


def _log_mean_of_exp(shape: str, scales: Floats | float) -> float:
    """Return log E exp(Σ scale·e) for independent draws e of this shape, or NaN where that is infinite."""
    scales = np.asarray(scales)
    if shape == "normal":
        return float(np.sum(scales**2) / 2)
    return float(np.sum(-scales - np.log1p(-scales))) if scales.max() < 1 else np.nan


def _theory_from_log_moments(first: float, second: float) -> Theory:
    """Return the theory of an estimator from the logs of its mean and of its mean square."""
    with np.errstate(over="ignore"):
        mean = np.exp(first)
        sd = mean * np.sqrt(np.expm1(max(second - 2 * first, 0.0)))
    return Theory(mean if np.isfinite(mean) else np.nan, sd if np.isfinite(sd) else np.nan)


def _log_mean_of_normal_factor(variance: float, df: int, power: int) -> float:
    """Return log E exp(power·s²/2), where df·s²/variance is chi-squared, or NaN where that is infinite."""
    share = power * variance / df
    return -df / 2 * np.log1p(-share) if share < 1 else np.nan


def _refuse_unbounded_levels(p: Setting, x: Floats) -> None:
    """Refuse a setting in which y has no mean, or is too large or too small to work with."""
    if p.errors == "skewed" and p.sigma >= 1:
        raise LeastwiseError("With skewed errors, y has a mean only while sigma is below 1. Make it smaller.")
    largest = np.abs(p.intercept + p.slope * np.append(x, p.at)).max()
    if largest > _LARGEST_LOG:
        raise LeastwiseError(
            f"The size of log(y) would reach {largest:.3g}. Choose a line that keeps it within {_LARGEST_LOG}."
        )


@scenario(
    title="From logs to levels",
    place="chapter 5.3",
    lesson="exp of a predicted log falls short of the mean of y, however large the sample. A factor for the spread "
    "of the errors corrects it.",
    model="log(y) = intercept + slope·x + e, with x fixed",
    parameters={
        **line_parameters(intercept=1.2, slope=0.11, sigma=0.6, x_mean=13.5, x_sd=2.5),
        "slope": _SLOPE.with_default(0.11, evenly(0, 0.2, 0.01)),
        "sigma": Parameter(
            "Size of the errors", 0.6, "standard deviation of the errors", evenly(0.1, 0.9, 0.05), least=1e-6, most=3
        ),
        # With heavy tails y would have no mean.
        "errors": one_of("Shape of the errors", "shape of the errors", "normal", "skewed"),
        "at": _AT.with_default(16, evenly(8, 20, 0.5)),
    },
    n=200,
    lead="sigma",
)
def log_to_levels(p: Setting) -> Experiment:
    """Return the experiment that predicts the mean of y from a regression of its log, in three ways."""
    x = fixed_x(p)
    _refuse_unbounded_levels(p, x)
    log_mean = straight_line(p.intercept, p.slope)
    log_at = p.intercept + p.slope * p.at
    true_factor = np.exp(_log_mean_of_exp(p.errors, p.sigma))
    truth = float(np.exp(log_at) * true_factor)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        log_y = log_mean(x) + p.sigma * draw_standard(random, p.errors, (reps, p.n))
        return {"x": x, "y": np.exp(log_y), "log_y": log_y}

    def fit(batch: SampleBatch) -> LeastSquares:
        return batch.cached("fit at", lambda: _fit_at(p, x, batch["log_y"]))

    def uncorrected(batch: SampleBatch) -> BatchEstimate:
        log = fit(batch).estimate()

        def sets_at(critical: Floats) -> ConfidenceSets:
            margin = critical * log.std_error
            return ConfidenceSets(np.exp(log.value - margin), np.exp(log.value + margin))

        return BatchEstimate(np.exp(log.value), df=log.df, sets_at=sets_at)

    factors: dict[str, Callable[[SampleBatch], Floats]] = {
        "ols": lambda batch: np.ones(1),
        "normal": lambda batch: np.exp(fit(batch).error_variance / 2),
        "smearing": lambda batch: np.exp(fit(batch).residual).mean(axis=-1, keepdims=True),
    }

    def corrected(name: str, batch: SampleBatch) -> BatchEstimate:
        return BatchEstimate(np.exp(fit(batch).coefficients[-1]) * factors[name](batch))

    def fitted_curves(batch: SampleBatch) -> dict[str, Curve]:
        line = _line_of(p, fit(batch))

        def curve(name: str, grid: Floats) -> Floats:
            return np.exp(line(grid)) * factors[name](batch).item()

        return {name: partial(curve, name) for name in factors}

    # The fitted log is log_at + Σ weights·e. With normal errors, s² is independent of it.
    weights = _fit_at(p, x, x).linear_weights
    first = log_at + _log_mean_of_exp(p.errors, p.sigma * weights)
    second = 2 * log_at + _log_mean_of_exp(p.errors, 2 * p.sigma * weights)
    if p.errors == "normal":
        log_factor = partial(_log_mean_of_normal_factor, p.sigma**2, p.n - 2)
        normal_theory = _theory_from_log_moments(first + log_factor(1), second + log_factor(2))
    else:
        normal_theory = large_sample_theory(np.exp(log_at + p.sigma**2 / 2), np.nan)
    methods = {
        "ols": Method(
            "exp of the fitted log, and of the ends of its default interval",
            uncorrected,
            _theory_from_log_moments(first, second),
        ),
        "normal": Method(
            "that times exp(s²/2), which suits normal errors", partial(corrected, "normal"), normal_theory
        ),
        "smearing": Method(
            "that times the mean of exp(residual), which suits errors of any one shape",
            partial(corrected, "smearing"),
            large_sample_theory(truth, np.nan),
        ),
    }
    truths: dict[str, Curve] = {"true mean": lambda grid: np.exp(log_mean(grid)) * true_factor}
    remark = (
        f"The mean of y is {true_factor:.4g} times exp of the mean of log(y), so in a large sample ols falls "
        f"{100 * (1 - 1 / true_factor):.3g}% short. s² is the estimate of the errors' variance."
    )
    scene = Scene(truths, curves=fitted_curves)
    return Experiment(p.n, truth, draw, methods, scene, target=f"mean of y at x = {p.at:g}", remarks=[remark])
