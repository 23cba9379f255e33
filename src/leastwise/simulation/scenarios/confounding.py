"""Scenarios in which a third variable z moves with x and with y, and the regression leaves it out."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.clusters import ClusteredFit
from leastwise.simulation.batched.panels import WithinRegression
from leastwise.simulation.experiment import Columns, Experiment, Method, SampleBatch, SampleTally, Scene, Theory
from leastwise.simulation.parameters import Parameter, by_ratios, evenly, positive
from leastwise.simulation.scenarios.parts import R_SQUARED, normal_theory, ols, true_line
from leastwise.simulation.scenarios.scenario import LINE, Setting, scenario
from leastwise.variance.leverage.variances import CR2

_CONFOUNDER = {
    "z_slope": Parameter("Effect of z", 2, "the coefficient of z", evenly(-3, 3, 0.25), holds=0),
    "z_sd": positive("Spread of z", 2, "standard deviation of z"),
}


def _controlled(theory: Theory) -> Method:
    return Method("with z in the regression too", lambda batch: batch.fit(controls=["z"]).estimate(), theory)


@scenario(
    title="An omitted variable",
    place="chapter 5.6.2, example 5.9; slide 16",
    lesson="A regressor takes the credit for whatever is left out and moves with it.",
    model="y = intercept + slope·x + z_slope·z + e",
    parameters={
        **LINE,
        **_CONFOUNDER,
        "correlation": Parameter(
            "Correlation of x and z", 0.6, "of x and z", evenly(-0.9, 0.9, 0.1), holds=0, least=-0.9999, most=0.9999
        ),
        "periods": Parameter(
            "Periods",
            1,
            "rows of each unit, in which z stays the same",
            (1, 2, 4, 5, 10),
            least=1,
            most=1000,
            whole=True,
        ),
    },
    lead="correlation",
    sizes=by_ratios(20, 500),
)
def omitted_variable(p: Setting) -> Experiment:
    """Return the experiment that leaves z out or controls for it. In a panel, unit effects remove it too."""
    if p.n % p.periods or p.n < 4 * p.periods:
        raise LeastwiseError(f"n ({p.n:,}) must be a multiple of periods ({p.periods:,}), for 4 units or more.")
    is_panel = p.periods > 1
    units = np.arange(p.n) // p.periods
    unshared_sd = np.sqrt(1 - p.correlation**2)  # of x given z, or of z given x, in standard units

    def draw(random: np.random.Generator, reps: int) -> Columns:
        shared, unshared, noise = random.standard_normal((3, reps, p.n))
        if is_panel:
            standard_z = shared[:, units]
            standard_x = p.correlation * standard_z + unshared_sd * unshared
        else:
            standard_x = shared
            standard_z = p.correlation * standard_x + unshared_sd * unshared
        x = p.x_mean + p.x_sd * standard_x
        z = p.z_sd * standard_z
        columns = {"x": x, "y": p.intercept + p.slope * x + p.z_slope * z + p.sigma * noise, "z": z}
        if is_panel:
            columns["unit"] = units[None] + 1.0
        return columns

    z_on_x = p.correlation * p.z_sd / p.x_sd
    bias = p.z_slope * z_on_x
    short_residual_sd = np.hypot(p.sigma, p.z_slope * p.z_sd * unshared_sd)
    methods = {
        "ols": ols(normal_theory(p.slope + bias, short_residual_sd, p.x_sd, p.n)),
        "controlled": _controlled(normal_theory(p.slope, p.sigma, p.x_sd * unshared_sd, p.n, k=3)),
    }
    if is_panel:
        starts = np.arange(0, p.n, p.periods)
        methods["ols"] = Method(
            f"least squares, with {CR2.name} by unit",
            lambda batch: ClusteredFit(batch.fit(), starts).estimate(CR2),
            Theory(p.slope + bias, exact_mean=False),
        )
        methods["unit-effects"] = Method(
            f"with an effect for each unit, which needs no z, and {CR2.name} by unit",
            lambda batch: WithinRegression(batch["x"], p.periods).estimate(batch["y"]),
            normal_theory(p.slope, p.sigma, p.x_sd * unshared_sd, p.n, k=len(starts) + 1),
        )
    scene = Scene(true_line(p, "true line, at z = 0"), fits=["controlled", "unit-effects"])
    remark = f"The bias is z_slope times the slope of z on x: {p.z_slope:g} × {z_on_x:.4g} = {bias:.4g}."
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark])


@scenario(
    title="A common cause",
    place="chapter 5.6.2, example 5.10",
    lesson="When z drives both x and y, x predicts y well even if changing x does nothing.",
    model="x = z + noise, and y = intercept + slope·x + z_slope·z + e",
    parameters={
        "intercept": LINE["intercept"],
        "slope": Parameter("Effect of x", 0, "what x itself does to y", evenly(-2, 2, 0.25), effect=True),
        "sigma": LINE["sigma"].with_default(1),
        **_CONFOUNDER,
        "noise_sd": positive("Noise in x", 1, "standard deviation of the noise in x"),
    },
    lead="z_slope",
)
def common_cause(p: Setting) -> Experiment:
    """Return the experiment that observes x, beside one on the same rows that sets x at random."""
    x_sd = np.hypot(p.z_sd, p.noise_sd)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        cause, x_noise, y_noise, lottery = random.standard_normal((4, reps, p.n))
        z = p.z_sd * cause
        x = z + p.noise_sd * x_noise
        x_set = x_sd * lottery
        y_at_zero = p.intercept + p.z_slope * z + p.sigma * y_noise
        return {"x": x, "y": y_at_zero + p.slope * x, "z": z, "x_set": x_set, "y_set": y_at_zero + p.slope * x_set}

    observed_slope = p.slope + p.z_slope * (p.z_sd / x_sd) ** 2
    observed_residual_sd = np.hypot(p.sigma, p.z_slope * p.z_sd * p.noise_sd / x_sd)
    randomised_residual_sd = np.hypot(p.sigma, p.z_slope * p.z_sd)
    methods = {
        "ols": ols(normal_theory(observed_slope, observed_residual_sd, x_sd, p.n)),
        "controlled": _controlled(normal_theory(p.slope, p.sigma, p.noise_sd, p.n, k=3)),
        "randomised": ols(
            normal_theory(p.slope, randomised_residual_sd, x_sd, p.n),
            "least squares in an experiment that sets x at random",
            y="y_set",
            x="x_set",
        ),
    }
    tallies = {
        "r_squared": R_SQUARED,
        "prediction_error": _prediction_error(
            "On new rows its line has a root mean squared error of",
            p.intercept,
            observed_slope,
            observed_residual_sd,
            x_sd,
        ),
        "prediction_error_if_set": _prediction_error(
            "If x is set at random instead, that error is", p.intercept, p.slope, randomised_residual_sd, x_sd
        ),
    }
    scene = Scene(true_line(p, "mean of y if x is set"), fits=["controlled"])
    target = "change in y from setting x one higher"
    return Experiment(p.n, p.slope, draw, methods, scene, target=target, tallies=tallies)


def _prediction_error(opening: str, intercept: float, slope: float, residual_sd: float, x_sd: float) -> SampleTally:
    """Return the tally of each fit's root mean squared error, in a population with this line and x of mean 0."""

    def root_mean_squared_error(batch: SampleBatch) -> Floats:
        fitted_intercept, fitted_slope = batch.fit().coefficients
        return np.sqrt(residual_sd**2 + (fitted_intercept - intercept) ** 2 + ((fitted_slope - slope) * x_sd) ** 2)

    y_sd = np.hypot(residual_sd, slope * x_sd)
    return SampleTally(root_mean_squared_error, f"{opening} {{:.3g}}, against {y_sd:.3g} for ignoring x.")
