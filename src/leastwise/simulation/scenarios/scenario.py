"""What a named scenario is, and the parameters that many of them share."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import NamedTuple

from leastwise.simulation.experiment import Experiment
from leastwise.simulation.parameters import Parameter, one_of, positive
from leastwise.simulation.random_numbers import SHAPES

Setting = SimpleNamespace  # n, seed and the scenario's parameters, by name
Build = Callable[[Setting], Experiment]


class Scenario(NamedTuple):
    """A named model with parameters, which builds an experiment for any setting of them."""

    name: str
    lesson: str
    model: str  # how a sample comes about, in the parameters' names
    parameters: Mapping[str, Parameter]
    n: int  # the usual sample size
    grows: bool  # whether it runs at smaller sizes on the way to n
    build: Build


def scenario(
    *, lesson: str, model: str, parameters: Mapping[str, Parameter], n: int = 100, grows: bool = False
) -> Callable[[Build], Scenario]:
    """Return a decorator that makes a function a scenario, named as the function is but with hyphens."""

    def decorate(build: Build) -> Scenario:
        return Scenario(build.__name__.replace("_", "-"), lesson, model, parameters, n, grows, build)

    return decorate


def line_parameters(
    *, intercept: float, slope: float, sigma: float, x_mean: float, x_sd: float
) -> dict[str, Parameter]:
    """Return the parameters of `LINE_MODEL`, with these defaults."""
    return {
        "intercept": Parameter(intercept, "of the true line"),
        "slope": Parameter(slope, "of the true line", effect=True),
        "sigma": positive(sigma, "standard deviation of the errors"),
        "x_mean": Parameter(x_mean, "mean of x"),
        "x_sd": positive(x_sd, "standard deviation of x"),
    }


LINE_MODEL = "y = intercept + slope·x + e"
LINE = line_parameters(intercept=2, slope=1.5, sigma=3, x_mean=5, x_sd=2)
WIDE_LINE = line_parameters(intercept=1220, slope=4, sigma=50, x_mean=50, x_sd=20)
ERRORS = one_of("shape of the errors", *SHAPES)
SPREAD = Parameter(0.5, "rise in log sigma for each x_sd of x", least=-2, most=2)
