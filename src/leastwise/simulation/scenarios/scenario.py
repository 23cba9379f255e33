"""What a named scenario is, and the parameters that many of them share."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import NamedTuple

from leastwise.simulation.experiment import Experiment
from leastwise.simulation.parameters import Parameter, Stops, by_ratios, evenly, one_of, positive
from leastwise.simulation.random_numbers import SHAPES

Setting = SimpleNamespace  # n, seed and the scenario's parameters, by name
Build = Callable[[Setting], Experiment]


class Scenario(NamedTuple):
    """A named model with parameters, which builds an experiment for any setting of them."""

    name: str
    title: str
    place: str  # where the two texts have it
    lesson: str
    model: str  # how a sample comes about, in the parameters' names
    parameters: Mapping[str, Parameter]
    lead: str  # the parameter that makes the point, or "n"
    n: int  # the usual sample size
    sizes: Stops  # those of its slider, which ends where 1,000 samples still come at once
    grows: bool  # whether it runs at smaller sizes on the way to n
    build: Build


_USUAL_SIZES = by_ratios(10, 500)


def scenario(
    *,
    title: str,
    place: str,
    lesson: str,
    model: str,
    parameters: Mapping[str, Parameter],
    lead: str,
    n: int = 100,
    sizes: Stops = _USUAL_SIZES,
    grows: bool = False,
) -> Callable[[Build], Scenario]:
    """Return a decorator that makes a function a scenario, named as the function is but with hyphens."""

    def decorate(build: Build) -> Scenario:
        name = build.__name__.replace("_", "-")
        return Scenario(name, title, place, lesson, model, parameters, lead, n, sizes, grows, build)

    return decorate


def _about(value: float) -> Stops:
    """Return even stops from 0 to twice a value."""
    return evenly(0, 2 * value, value / 10)


def line_parameters(
    *, intercept: float, slope: float, sigma: float, x_mean: float, x_sd: float
) -> dict[str, Parameter]:
    """Return the parameters of `LINE_MODEL`, with these defaults."""
    return {
        "intercept": Parameter("Intercept", intercept, "of the true line", _about(intercept)),
        "slope": Parameter("Slope", slope, "of the true line", _about(slope), effect=True),
        "sigma": positive("Size of the errors", sigma, "standard deviation of the errors"),
        "x_mean": Parameter("Mean of x", x_mean, "mean of x", _about(x_mean)),
        "x_sd": positive("Spread of x", x_sd, "standard deviation of x"),
    }


LINE_MODEL = "y = intercept + slope·x + e"
LINE = line_parameters(intercept=2, slope=1.5, sigma=3, x_mean=5, x_sd=2)
WIDE_LINE = line_parameters(intercept=1220, slope=4, sigma=50, x_mean=50, x_sd=20)
WIDE_LINE["intercept"] = WIDE_LINE["intercept"].with_default(1220, evenly(1100, 1340, 20))
WIDE_LINE["x_mean"] = WIDE_LINE["x_mean"].with_default(50, evenly(20, 80, 5))
ERRORS = one_of("Shape of the errors", "shape of the errors", *SHAPES)
SPREAD = Parameter(
    "Unequal spread", 0.5, "rise in log sigma for each x_sd of x", evenly(0, 0.8, 0.05), holds=0, least=-2, most=2
)
