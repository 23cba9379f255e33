"""The catalogue of scenarios, and the parts that several of them share."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.simulation.batched.estimators import Estimate, LeastSquares
from leastwise.simulation.experiment import Batch, Curve, Experiment, Method, Theory, straight
from leastwise.simulation.parameters import Parameter
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.variances import HC2

MODEL = "y = intercept + slope·x + e"
DEFAULT = f"with the default {HC2.name} interval"

Setting = SimpleNamespace  # n, seed and the scenario's parameters, by name
Build = Callable[[Setting], Experiment]


class Scenario(NamedTuple):
    lesson: str
    model: str  # how a sample comes about, in the parameters' names
    n: int
    parameters: Mapping[str, Parameter]
    build: Build
    grows: bool  # whether it runs at smaller sizes on the way to n


SCENARIOS: dict[str, Scenario] = {}


def scenario(
    lesson: str, model: str, common: Mapping[str, Parameter], *, n: int = 100, grows: bool = False, **own: Parameter
) -> Callable[[Build], Scenario]:
    """Enter a function in the catalogue, under its own name with hyphens."""
    return lambda build: SCENARIOS.setdefault(
        build.__name__.replace("_", "-"), Scenario(lesson, model, n, {**common, **own}, build, grows)
    )


def ols(theory: Theory, meaning: str = f"least squares, {DEFAULT}", y: str = "y", x: str = "x") -> Method:
    return Method(meaning, lambda batch: batch.fit(y, x).under(), theory)


def wls(meaning: str, scale: Callable[[Batch], Floats], theory: Theory, y: str = "y") -> Method:
    """Rows are multiplied by the scale, and those where it is 0 are left out."""
    return Method(meaning, lambda batch: LeastSquares(batch[y], (None, batch["x"]), scale(batch)).under(), theory)


def others(
    theory: Theory,
    *variances: Variance,
    of: str = "ols",
    compute: Callable[[Variance, Batch], Estimate] = lambda variance, batch: batch.fit().under(variance),
) -> dict[str, Method]:
    """An estimator again, under variances that are not its default."""
    meaning = "the same estimates, with the {} interval".format
    return {f"{of}-{v.name}": Method(meaning(v.name), partial(compute, v), theory, same_as=of) for v in variances}


def normal_theory(slope: float, noise: float, signal: float, n: int, k: int = 2) -> Theory:
    """Least squares on normal regressors, where E[1 / Σ(x − x̄)²] = 1 / ((n − k − 1) signal²)."""
    return Theory(slope, noise / signal / np.sqrt(n - k - 1) if n > k + 1 else np.nan)


def true_line(p: Setting, label: str = "true line") -> dict[str, Curve]:
    return {label: straight(p.intercept, p.slope)}


def linear_theory(mean: float, weights: Floats, sd: Floats | float) -> Theory:
    """Of Σ weights·y, on regressors that are fixed."""
    return Theory(mean, float(np.linalg.norm(weights * sd)))
