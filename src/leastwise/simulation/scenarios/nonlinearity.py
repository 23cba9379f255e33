"""The scenario of a line through a curved mean, which trades bias against variance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import counted
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.experiment import (
    Columns,
    Curve,
    Experiment,
    Measures,
    Method,
    SampleBatch,
    Scene,
    Theory,
    TradeOff,
)
from leastwise.simulation.parameters import Parameter, by_ratios, evenly
from leastwise.simulation.random_numbers import draw_standard
from leastwise.simulation.scenarios.parts import WITH_DEFAULT_INTERVAL, linear_theory
from leastwise.simulation.scenarios.scenario import ERRORS, LINE, Setting, scenario

# x is years of schooling.
_LOWEST = 7
_HIGHEST = 20
_MIDDLE = 13.5


class _Predictor(NamedTuple):
    """A way to estimate the mean of y at one x."""

    method: Method
    squared_error: Curve  # its mean squared error in theory, as a function of the curvature


@scenario(
    title="A curved mean",
    place="chapter 5.3, example 5.4",
    lesson="A line through a curved mean is biased, yet it can predict better than the mean of the rows at one x.",
    model="y = intercept + slope·x + curvature·(x − 13.5)² + e, with x fixed and even over 7, 8, …, 20",
    parameters={
        "intercept": Parameter("Intercept", 1.2, "of the true mean", evenly(0, 2.4, 0.1)),
        "slope": Parameter("Slope", 0.11, "of the true mean, at x = 13.5", evenly(0, 0.2, 0.01)),
        "curvature": Parameter("Curvature", 0.004, "of the true mean", evenly(0, 0.016, 0.001), holds=0),
        "sigma": LINE["sigma"].with_default(0.5, by_ratios(0.1, 2)),
        "errors": ERRORS,
        "at": Parameter(
            "Predict at", 16, "the x at which to predict", evenly(7, 20, 1), least=_LOWEST, most=_HIGHEST, whole=True
        ),
    },
    n=540,
    lead="curvature",
    sizes=by_ratios(30, 1000),
)
def nonlinearity(p: Setting) -> Experiment:
    """Return the experiment that predicts at one x by a line, by the local mean and by a parabola."""
    # The rows are dealt to the values of x in turn. Beginning with `at` gives it rows in the smallest of samples.
    turns = p.at - _LOWEST + np.arange(p.n, dtype=np.float64)
    x = np.sort(_LOWEST + turns % (_HIGHEST - _LOWEST + 1))[None]
    is_local = x[0] == p.at

    def true_mean(x: Floats) -> Floats:
        return p.intercept + p.slope * x + p.curvature * (x - _MIDDLE) ** 2

    def draw(random: np.random.Generator, reps: int) -> Columns:
        return {"x": x, "y": true_mean(x) + p.sigma * draw_standard(random, p.errors, (reps, p.n))}

    def fitted_curves(batch: SampleBatch) -> dict[str, Curve]:
        y = batch["y"][0]
        return {
            "ols": np.polynomial.Polynomial.fit(x[0], y, 1),
            "local-mean": lambda grid: np.where(np.abs(grid - p.at) < 0.5, y[is_local].mean(), np.nan),
        }

    truth = float(true_mean(np.array(p.at)))
    predictors = _predictors(p, x, is_local, truth)
    squared_errors = {name: predictor.squared_error for name, predictor in predictors.items()}
    break_even = _break_even_curvature(line=squared_errors["ols"], local_mean=squared_errors["local-mean"])
    remarks = ["'Prediction error' is the root mean squared error for a new row at this x, whose own noise is in it."]
    trade_off = None
    if np.isfinite(break_even):
        remarks.append(f"The line predicts better than the local mean while the curvature is within ±{break_even:.3g}.")
        trade_off = TradeOff(1.5 * max(break_even, abs(p.curvature)), squared_errors)
    return Experiment(
        p.n,
        truth,
        draw,
        methods={name: predictor.method for name, predictor in predictors.items()},
        scene=Scene({"true mean": true_mean}, curves=fitted_curves),
        target=f"mean of y at x = {p.at}",
        remarks=remarks,
        measures=_prediction_measures(truth, p.sigma),
        trade_off=trade_off,
    )


def _predictors(p: Setting, x: Floats, is_local: Flags, truth: float) -> Mapping[str, _Predictor]:
    """Return the three predictors. With x measured from `at`, the constant's coefficient is the prediction there."""
    gap = x - p.at

    def predictor(
        meaning: str, columns: Sequence[Floats | None], rows: Flags | slice = slice(None), biased: bool = False
    ) -> _Predictor:
        # The fit to the squared term alone gives the bias for each unit of curvature.
        curvature_fit = LeastSquares((gap**2)[:, rows], columns)
        unit_bias = curvature_fit.coefficients[-1].item() if biased else 0.0
        theory = linear_theory(truth + p.curvature * unit_bias, curvature_fit.linear_weights, p.sigma)
        method = Method(meaning, lambda batch: LeastSquares(batch["y"][:, rows], columns).estimate(), theory)
        return _Predictor(method, lambda curvature: theory.sd**2 + (curvature * unit_bias) ** 2)

    local_rows = counted(is_local.sum(), "row")
    return {
        "ols": predictor(f"the fitted line's value there, {WITH_DEFAULT_INTERVAL}", (gap, CONSTANT), biased=True),
        "local-mean": predictor(f"the mean of y at this x, from {local_rows}", (CONSTANT,), rows=is_local),
        "quadratic": predictor("the value of a fitted parabola, which is the true form", (gap, gap**2, CONSTANT)),
    }


def _break_even_curvature(line: Curve, local_mean: Curve) -> float:
    """Return the curvature at which these two mean squared errors are equal. It is not finite if there is none."""
    zero = np.zeros(1)
    variance_saved = local_mean(zero) - line(zero)
    squared_unit_bias = line(np.ones(1)) - line(zero)
    with np.errstate(all="ignore"):
        return np.sqrt(variance_saved / squared_unit_bias).item()


def _prediction_measures(truth: float, sigma: float) -> Measures:
    """Return the parts of the mean squared error, and its root for a new row as simulated and in theory."""

    def prediction_error(estimates: Floats, _: Theory) -> float:
        return float(np.sqrt(sigma**2 + np.mean((estimates - truth) ** 2)))

    return {
        "squared_bias": lambda estimates, _: float(estimates.mean() - truth) ** 2,
        "variance": lambda estimates, _: float(estimates.var()),
        "prediction_error": prediction_error,
        "theory_error": lambda _, theory: float(np.linalg.norm([sigma, theory.mean - truth, theory.sd])),
    }
