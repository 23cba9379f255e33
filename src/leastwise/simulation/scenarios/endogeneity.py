"""Scenarios in which x is correlated with the error, and an instrument is a remedy."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.remedies import TwoStageFit, eiv
from leastwise.simulation.experiment import (
    Columns,
    Experiment,
    Method,
    PointCloud,
    SampleBatch,
    SampleTally,
    Scene,
    Theory,
    straight_line,
)
from leastwise.simulation.parameters import Parameter, by_ratios, evenly, one_of, positive
from leastwise.simulation.scenarios.parts import large_sample_theory, normal_theory, ols, other_intervals, true_line
from leastwise.simulation.scenarios.scenario import LINE_MODEL, WIDE_LINE, Setting, scenario
from leastwise.variance.robust import HC1

_NO_MEAN = "With one instrument, iv has no finite mean or variance. If it is weak, go by the median and the coverage."
_STRONG_FIRST_STAGE = 20  # in n times the first stage's R². Below it, iv's median is shown beside its mean.
_LEAST_SLOPE_GAP = 1e-6  # between supply and demand, relative to the steeper slope


def _two_stage_fit(batch: SampleBatch, instrument: str) -> TwoStageFit:
    return batch.cached("iv", lambda: TwoStageFit(batch["y"], batch["x"], batch[instrument]))


def _iv(meaning: str, instrument: str, theory: Theory) -> Method:
    return Method(meaning, lambda batch: _two_stage_fit(batch, instrument).anderson_rubin(), theory)


@scenario(
    title="Measurement error",
    place="chapter 5.6.2, example 5.7",
    lesson="Noise in a regressor pulls its slope towards zero. Noise in the outcome does not.",
    model=f"{LINE_MODEL}, and then noise is added to x or to y",
    parameters={
        **WIDE_LINE,
        "sigma": WIDE_LINE["sigma"].with_default(10, by_ratios(2, 50)),
        "noise_sd": Parameter(
            "Size of the noise", 10, "standard deviation of the noise", evenly(0, 20, 1), holds=0, least=0
        ),
        "noise_in": one_of("Noise in", "what is measured with noise", "x", "y"),
    },
    lead="noise_sd",
)
def measurement_error(p: Setting) -> Experiment:
    """Return the experiment with noise in x, or the one with noise in y."""
    return _noise_in_x(p) if p.noise_in == "x" else _noise_in_y(p)


def _draw_without_noise(p: Setting, random: np.random.Generator, reps: int) -> tuple[Floats, Floats]:
    """Return the true x and y."""
    x = random.normal(p.x_mean, p.x_sd, (reps, p.n))
    y = p.intercept + p.slope * x + random.normal(0, p.sigma, x.shape)
    return x, y


def _exact_ols(p: Setting, x: str, y: str) -> Method:
    meaning = f"least squares on the true {p.noise_in}, which only a simulation sees"
    return ols(normal_theory(p.slope, p.sigma, p.x_sd, p.n), meaning, y=y, x=x)


def _noise_scene(p: Setting, true_columns: tuple[str, str]) -> Scene:
    clouds = [PointCloud("as measured"), PointCloud("without the noise", columns=true_columns)]
    return Scene(true_line(p), fits=["eiv"], clouds=clouds)


def _noise_in_y(p: Setting) -> Experiment:
    """Return the experiment in which the noise only adds to the error."""

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x, y_true = _draw_without_noise(p, random, reps)
        return {"x": x, "y": y_true + random.normal(0, p.noise_sd, x.shape), "y_true": y_true}

    methods = {
        "ols": ols(normal_theory(p.slope, np.hypot(p.sigma, p.noise_sd), p.x_sd, p.n)),
        "exact": _exact_ols(p, x="x", y="y_true"),
    }
    remark = "Noise in y joins the error, so it costs precision and brings no bias."
    return Experiment(p.n, p.slope, draw, methods, _noise_scene(p, ("x", "y_true")), remarks=[remark])


def _noise_in_x(p: Setting) -> Experiment:
    """Return the experiment in which the slope is attenuated, and is mended by the reliability or a second reading."""

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x_true, y = _draw_without_noise(p, random, reps)
        x = x_true + random.normal(0, p.noise_sd, y.shape)
        x_again = x_true + random.normal(0, p.noise_sd, y.shape)
        return {"x": x, "y": y, "x_again": x_again, "x_true": x_true}

    measured_sd = np.hypot(p.x_sd, p.noise_sd)
    reliability = float(p.x_sd / measured_sd) ** 2
    # All is jointly normal, so y given the noisy x is itself a classical regression, and the limit is the mean.
    residual_sd = np.sqrt(p.sigma**2 + reliability * (p.slope * p.noise_sd) ** 2)
    attenuated = normal_theory(p.slope * reliability, residual_sd, measured_sd, p.n)
    iv_sd = np.hypot(p.sigma, p.slope * p.noise_sd) / (reliability * measured_sd * np.sqrt(p.n))
    methods = {
        "ols": ols(attenuated),
        "eiv": Method(
            "corrected with the true reliability",
            lambda batch: eiv(batch.fit(), reliability),
            Theory(p.slope, attenuated.sd / reliability),
        ),
        "iv": _iv("with a second noisy reading of x as the instrument", "x_again", large_sample_theory(p.slope, iv_sd)),
        "exact": _exact_ols(p, x="x_true", y="y"),
    }
    refused = SampleTally(
        lambda batch: np.where(batch.fit().r_squared >= reliability, 1.0, 0.0),
        "In {:.1%} of the samples R² is above the reliability, which a single eiv fit refuses. They count here, "
        "since leaving them out would bias the mean.",
        report_zero=False,
    )
    remarks = [f"The reliability of x is {reliability:.4g}, and least squares finds that share of the slope."]
    shown = []
    if p.n * reliability**2 < _STRONG_FIRST_STAGE:
        remarks.append(_NO_MEAN)
        shown.append("median")
    scene = _noise_scene(p, ("x_true", "y"))
    return Experiment(
        p.n, p.slope, draw, methods, scene, remarks=remarks, tallies={"eiv_refused": refused}, shown=shown
    )


@scenario(
    title="Supply and demand",
    place="chapter 5.6.2, example 5.8",
    lesson="Where supply meets demand, a regression of quantity on price finds neither curve.",
    model="quantity y is linear in price x along each curve, each curve has a shock, and the market clears",
    parameters={
        "demand_intercept": Parameter("Intercept of demand", 10, "of the demand curve", evenly(6, 14, 0.5)),
        "demand_slope": Parameter("Slope of demand", -1, "of the demand curve", evenly(-3, -0.25, 0.25), effect=True),
        "demand_sd": positive("Shocks to demand", 1, "standard deviation of its shock").with_default(
            1, evenly(0.1, 2, 0.1)
        ),
        "supply_intercept": Parameter("Intercept of supply", 4, "of the supply curve", evenly(0, 8, 0.5)),
        "supply_slope": Parameter("Slope of supply", 0.5, "of the supply curve", evenly(0.25, 3, 0.25)),
        "supply_sd": positive("Shocks to supply", 1, "standard deviation of its shock"),
        "strength": Parameter(
            "Strength of the instrument",
            0.8,
            "correlation of z with the supply shock",
            evenly(0.05, 1, 0.05),
            least=0.001,
            most=1,
        ),
    },
    n=500,
    lead="demand_sd",
    sizes=by_ratios(20, 700),
)
def simultaneity(p: Setting) -> Experiment:
    """Return the experiment on a market's demand slope, with a shifter of supply as the instrument."""
    gap = p.supply_slope - p.demand_slope
    if gap < _LEAST_SLOPE_GAP * max(abs(p.demand_slope), abs(p.supply_slope), _LEAST_SLOPE_GAP):
        raise LeastwiseError(
            f"demand_slope ({p.demand_slope:g}) must be below supply_slope ({p.supply_slope:g}) for a stable market."
        )

    def draw(random: np.random.Generator, reps: int) -> Columns:
        taste, z, unseen_cost = random.standard_normal((3, reps, p.n))
        demand_shock = p.demand_sd * taste
        supply_shock = p.supply_sd * (p.strength * z + np.sqrt(1 - p.strength**2) * unseen_cost)
        price = (p.demand_intercept - p.supply_intercept + demand_shock - supply_shock) / gap
        return {"x": price, "y": p.demand_intercept + p.demand_slope * price + demand_shock, "z": z}

    shocks_sd = np.hypot(p.demand_sd, p.supply_sd)
    supply_weight = (p.demand_sd / shocks_sd) ** 2  # Shifts of demand trace out the supply curve.
    residual_sd = p.demand_sd * p.supply_sd / shocks_sd
    iv_theory = large_sample_theory(p.demand_slope, p.demand_sd * gap / (p.strength * p.supply_sd * np.sqrt(p.n)))
    methods = {
        "ols": ols(normal_theory(p.demand_slope + supply_weight * gap, residual_sd, shocks_sd / gap, p.n)),
        "iv": _iv("with z, which shifts supply and not demand, as the instrument", "z", iv_theory),
        **other_intervals(
            iv_theory, HC1, of="iv", compute=lambda variance, batch: _two_stage_fit(batch, "z").estimate(variance)
        ),
    }
    curves = {
        "demand": straight_line(p.demand_intercept, p.demand_slope),
        "supply": straight_line(p.supply_intercept, p.supply_slope),
    }
    remark = (
        f"Least squares finds a mixture: {1 - supply_weight:.1%} of the demand slope and {supply_weight:.1%} of the "
        "supply slope."
    )
    return Experiment(
        p.n,
        p.demand_slope,
        draw,
        methods,
        Scene(curves, fits=["iv"], clouds=[PointCloud("markets")], axes=("price (x)", "quantity (y)")),
        target="demand slope",
        remarks=[remark, _NO_MEAN],
        tallies={"first_stage_f": SampleTally(_first_stage_f, "The first-stage F averages {:.1f}.")},
        shown=["median"],
    )


def _first_stage_f(batch: SampleBatch) -> Floats:
    first_stage = batch.fit(y="x", x="z").estimate()
    return (first_stage.value / first_stage.std_error) ** 2
