"""Scenarios in which x is correlated with the error, so that least squares estimates something else."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.truncated import truncated_moments
from leastwise.simulation.batched import estimators as batched
from leastwise.simulation.batched.estimators import Clustered, Estimate, Instrumented
from leastwise.simulation.batched.likelihood import truncated
from leastwise.simulation.batched.panels import Within
from leastwise.simulation.experiment import (
    KEPT,
    Batch,
    Columns,
    Experiment,
    Method,
    Points,
    Scene,
    Tally,
    Theory,
    straight,
)
from leastwise.simulation.parameters import LINE, Parameter, line, positive, words
from leastwise.simulation.scenarios.catalogue import (
    DEFAULT,
    MODEL,
    Setting,
    normal_theory,
    ols,
    others,
    scenario,
    true_line,
    wls,
)
from leastwise.variance.leverage.variances import CR2
from leastwise.variance.robust import HC1

_FEWEST_KEPT = 5
_WIDE = line(1220, 4, 50, 50, 20)
_Z = {"z_slope": Parameter(2, "the coefficient of z"), "z_sd": positive(2, "standard deviation of z")}
_NO_MEAN = "With one instrument, iv has no finite mean or variance. If it is weak, go by the median and the coverage."


def _after_cut(p: Setting, lower: float, upper: float) -> tuple[float, Theory]:
    """The share of rows kept, and the limit of least squares on them (Goldberger 1981)."""
    y_mean, y_sd = p.intercept + p.slope * p.x_mean, np.hypot(p.slope * p.x_sd, p.sigma)
    with np.errstate(all="ignore"):
        log_mass, moments = truncated_moments(*((np.array([bound]) - y_mean) / y_sd for bound in (lower, upper)))
    share, (m1, m2, m3, m4) = float(np.exp(log_mass[0])), (float(moment[0]) for moment in moments)
    if not share * p.n >= _FEWEST_KEPT:
        raise LeastwiseError(
            f"lower and upper would keep only about {share * p.n:.1f} of the {p.n:,} rows, as y has mean {y_mean:g} "
            f"and standard deviation {y_sd:.4g}. Move them, or raise n."
        )
    # In standard units, with t for y about its mean after the cut, x = ρt + v. The cut leaves the normal v as it was.
    t2, t4 = m2 - m1**2, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    rho, v2 = p.slope * p.x_sd / y_sd, (p.sigma / y_sd) ** 2
    x2 = rho**2 * t2 + v2
    b, r = rho * t2 / x2, v2 / x2  # The line that least squares aims at leaves u = rt − bv.
    x2u2 = (rho * r) ** 2 * t4 + ((rho * b) ** 2 + r**2 - 4 * rho * r * b) * t2 * v2 + 3 * (b * v2) ** 2
    unit = y_sd / p.x_sd
    return share, Theory(unit * b, unit * np.sqrt(x2u2 / (share * p.n)) / x2, False, False)


def _likelihood_theory(p: Setting, lower: float, upper: float) -> Theory:
    """From the expected information, summed over a fine grid of x."""
    z = np.linspace(-8, 8, 4001)
    mean = p.intercept + p.slope * (p.x_mean + p.x_sd * z)
    with np.errstate(all="ignore"):
        log_mass, (m1, m2, m3, m4) = truncated_moments((lower - mean) / p.sigma, (upper - mean) / p.sigma)
        rows = np.where(log_mass > -100, p.n * (z[1] - z[0]) * np.exp(log_mass - z**2 / 2) / np.sqrt(2 * np.pi), 0.0)
        level, mixed, scale = (np.nan_to_num(rows * part) for part in (m2 - m1**2, m3 - m1 * m2, m4 - m2**2))
        q = np.array([np.ones_like(z), z])
        information = (q * level) @ q.T - np.outer(q @ mixed, q @ mixed) / scale.sum()
        sd = p.sigma / p.x_sd * np.sqrt(information[0, 0] / np.linalg.det(information))
    return Theory(p.slope, sd, False, False)


@scenario(
    "A sample that is cut on the outcome flattens the line.",
    f"{MODEL}, and rows with y outside the bounds are never seen",
    _WIDE,
    lower=Parameter(None, "rows with y below this are lost", optional=True),
    upper=Parameter(1500, "rows with y above this are lost", optional=True),
)
def truncation(p: Setting) -> Experiment:
    lower, upper = -np.inf if p.lower is None else p.lower, np.inf if p.upper is None else p.upper
    if lower >= upper:
        raise LeastwiseError(f"lower ({lower:g}) must be below upper ({upper:g}). Set upper to none to cut only below.")
    if p.lower is None and p.upper is None:
        raise LeastwiseError("truncation needs a bound at which to cut the sample: give lower, upper or both.")
    share, theory = _after_cut(p, lower, upper)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = random.normal(p.x_mean, p.x_sd, (reps, p.n))
        y = p.intercept + p.slope * x + random.normal(0, p.sigma, x.shape)
        return {"x": x, "y": y, KEPT: 1.0 * ((y >= lower) & (y <= upper))}

    def likeliest(batch: Batch) -> tuple[Estimate, Estimate]:
        return batch.shared("truncated", lambda: truncated(batch["y"], batch["x"], lower, upper))

    limit, uncut = _likelihood_theory(p, lower, upper), normal_theory(p.slope, p.sigma, p.x_sd, p.n)
    meaning = "maximum likelihood on the same rows, which allows for the cut"
    methods = {
        "ols": wls(f"least squares on the rows that are kept, {DEFAULT}", lambda batch: batch[KEPT], theory),
        "truncated": Method(meaning, lambda batch: likeliest(batch)[0], limit),
        **others(limit, HC1, of="truncated", compute=lambda _, batch: likeliest(batch)[1]),
        "uncut": ols(uncut, "least squares on all rows, which only a simulation sees"),
    }
    clouds = Points("kept", lambda batch: batch[KEPT]), Points("cut off", lambda batch: 1 - batch[KEPT])
    scene = Scene(true_line(p), ["truncated", "uncut"], clouds)
    remark = f"The cut keeps {share:.1%} of the n rows on average."
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark])


def _iv(meaning: str, instrument: str, theory: Theory) -> Method:
    return Method(meaning, lambda batch: _instrumented(batch, instrument).anderson_rubin(), theory)


def _instrumented(batch: Batch, instrument: str) -> Instrumented:
    return batch.shared("iv", lambda: Instrumented(batch["y"], batch["x"], batch[instrument]))


@scenario(
    "Noise in a regressor pulls its slope towards zero. Noise in the outcome does not.",
    f"{MODEL}, and then noise is added to x or to y",
    _WIDE,
    sigma=_WIDE["sigma"].at(10),
    noise_sd=Parameter(10, "standard deviation of the noise", 0),
    noise_in=words("what is measured with noise", "x", "y"),
)
def measurement_error(p: Setting) -> Experiment:
    noisy = p.noise_in
    exact = {"x": "x", "y": "y", noisy: f"{noisy}_true"}

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = random.normal(p.x_mean, p.x_sd, (reps, p.n))
        true = {"x": x, "y": p.intercept + p.slope * x + random.normal(0, p.sigma, x.shape)}
        readings = ("x", "x_again") if noisy == "x" else ("y",)
        seen = {name: true[noisy] + random.normal(0, p.noise_sd, x.shape) for name in readings}
        return {**true, **seen, exact[noisy]: true[noisy]}

    methods = {"ols": ols(normal_theory(p.slope, np.hypot(p.sigma, p.noise_sd), p.x_sd, p.n))}
    remarks, tallies = ["Noise in y joins the error, so it costs precision and brings no bias."], {}
    if noisy == "x":
        seen_sd = np.hypot(p.x_sd, p.noise_sd)
        reliability = float(p.x_sd / seen_sd) ** 2
        # All is jointly normal, so y given the noisy x is itself a classical regression, and the limit is the mean.
        noise = np.sqrt(p.sigma**2 + reliability * (p.slope * p.noise_sd) ** 2)
        attenuated = normal_theory(p.slope * reliability, noise, seen_sd, p.n)
        instrumented = np.hypot(p.sigma, p.slope * p.noise_sd) / (reliability * seen_sd * np.sqrt(p.n))
        corrected, limit = Theory(p.slope, attenuated.sd / reliability), Theory(p.slope, instrumented, False, False)
        methods = {
            "ols": ols(attenuated),
            "eiv": Method(
                "corrected with the true reliability", lambda b: batched.eiv(b.fit(), reliability), corrected
            ),
            "iv": _iv("with a second noisy reading of x as the instrument", "x_again", limit),
        }
        remarks = [f"The reliability of x is {reliability:.4g}, and least squares finds that share of the slope."]
        remarks += [_NO_MEAN] if p.n * reliability**2 < 20 else []
        tallies["eiv_refused"] = Tally(
            lambda batch: np.where(batch.fit().r_squared >= reliability, 1.0, 0.0),
            "In {:.1%} of the samples R² is above the reliability, which a single eiv fit refuses. They count here, "
            "since leaving them out would bias the mean.",
            always=False,
        )
    meaning = f"least squares on the true {noisy}, which only a simulation sees"
    methods["exact"] = ols(normal_theory(p.slope, p.sigma, p.x_sd, p.n), meaning, exact["y"], exact["x"])
    scene = Scene(
        true_line(p), ["eiv"], [Points("as measured"), Points("without the noise", columns=(exact["x"], exact["y"]))]
    )
    shown = ["median"] if _NO_MEAN in remarks else []
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=remarks, tallies=tallies, shown=shown)


@scenario(
    "Where supply meets demand, a regression of quantity on price finds neither curve.",
    "quantity y is linear in price x along each curve, each curve has a shock, and the market clears",
    {},
    n=500,
    demand_intercept=Parameter(10, "of the demand curve"),
    demand_slope=Parameter(-1, "of the demand curve", effect=True),
    demand_sd=positive(1, "standard deviation of its shock"),
    supply_intercept=Parameter(4, "of the supply curve"),
    supply_slope=Parameter(0.5, "of the supply curve"),
    supply_sd=positive(1, "standard deviation of its shock"),
    strength=Parameter(0.8, "correlation of z with the supply shock", 0.001, 1),
)
def simultaneity(p: Setting) -> Experiment:
    demand, supply, gap = p.demand_slope, p.supply_slope, p.supply_slope - p.demand_slope
    if gap < 1e-6 * max(abs(demand), abs(supply), 1e-6):
        raise LeastwiseError(f"demand_slope ({demand:g}) must be below supply_slope ({supply:g}) for a stable market.")

    def draw(random: np.random.Generator, reps: int) -> Columns:
        taste, z, rest = random.standard_normal((3, reps, p.n))
        shock = p.supply_sd * (p.strength * z + np.sqrt(1 - p.strength**2) * rest)
        price = (p.demand_intercept - p.supply_intercept + p.demand_sd * taste - shock) / gap
        return {"x": price, "y": p.demand_intercept + demand * price + p.demand_sd * taste, "z": z}

    total = np.hypot(p.demand_sd, p.supply_sd)
    weight = (p.demand_sd / total) ** 2
    limit = Theory(demand, p.demand_sd * gap / (p.strength * p.supply_sd * np.sqrt(p.n)), False, False)
    methods = {
        "ols": ols(normal_theory(demand + weight * gap, p.demand_sd * p.supply_sd / total, total / gap, p.n)),
        "iv": _iv("with z, which shifts supply and not demand, as the instrument", "z", limit),
        **others(limit, HC1, of="iv", compute=lambda variance, batch: _instrumented(batch, "z").under(variance)),
    }

    def first_stage(batch: Batch) -> Floats:
        found = batch.fit("x", "z").under()
        return (found.value / found.std_error) ** 2

    truths = {"demand": straight(p.demand_intercept, demand), "supply": straight(p.supply_intercept, supply)}
    scene = Scene(truths, ["iv"], [Points("markets")], ("price (x)", "quantity (y)"))
    remark = (
        f"Least squares finds a mixture: {1 - weight:.1%} of the demand slope and {weight:.1%} of the supply slope."
    )
    tallies = {"first_stage_f": Tally(first_stage, "The first-stage F averages {:.1f}.")}
    return Experiment(p.n, demand, draw, methods, scene, "demand slope", [remark, _NO_MEAN], tallies, shown=["median"])


def _controlled(theory: Theory) -> Method:
    return Method("with z in the regression too", lambda batch: batch.fit(controls=["z"]).under(), theory)


@scenario(
    "A regressor takes the credit for whatever is left out and moves with it.",
    "y = intercept + slope·x + z_slope·z + e",
    LINE | _Z,
    correlation=Parameter(0.6, "of x and z", -0.9999, 0.9999),
    periods=Parameter(1, "rows of each unit, in which z stays the same", 1, 1000, whole=True),
)
def omitted_variable(p: Setting) -> Experiment:
    if p.n % p.periods or p.n < 4 * p.periods:
        raise LeastwiseError(f"n ({p.n:,}) must be a multiple of periods ({p.periods:,}), for 4 units or more.")
    apart, units = np.sqrt(1 - p.correlation**2), np.arange(p.n) // p.periods

    def draw(random: np.random.Generator, reps: int) -> Columns:
        first, second, noise = random.standard_normal((3, reps, p.n))
        x, z, labels = first, p.correlation * first + apart * second, {}
        if p.periods > 1:
            z, labels = first[:, units], {"unit": units[None] + 1.0}
            x = p.correlation * z + apart * second
        x, z = p.x_mean + p.x_sd * x, p.z_sd * z
        return {"x": x, "y": p.intercept + p.slope * x + p.z_slope * z + p.sigma * noise, "z": z, **labels}

    auxiliary = p.correlation * p.z_sd / p.x_sd
    bias = p.z_slope * auxiliary
    methods = {
        "ols": ols(normal_theory(p.slope + bias, np.hypot(p.sigma, p.z_slope * p.z_sd * apart), p.x_sd, p.n)),
        "controlled": _controlled(normal_theory(p.slope, p.sigma, p.x_sd * apart, p.n, 3)),
    }
    if p.periods > 1:
        starts = np.arange(0, p.n, p.periods)
        methods["ols"] = Method(
            f"least squares, with {CR2.name} by unit",
            lambda batch: Clustered(batch.fit(), starts).under(CR2),
            Theory(p.slope + bias, exact_mean=False),
        )
        methods["unit-effects"] = Method(
            f"with an effect for each unit, which needs no z, and {CR2.name} by unit",
            lambda batch: Within(batch["x"], p.periods).fit(batch["y"]),
            normal_theory(p.slope, p.sigma, p.x_sd * apart, p.n, len(starts) + 1),
        )
    scene = Scene(true_line(p, "true line, at z = 0"), ["controlled", "unit-effects"])
    remark = f"The bias is z_slope times the slope of z on x: {p.z_slope:g} × {auxiliary:.4g} = {bias:.4g}."
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark])


@scenario(
    "When z drives both x and y, x predicts y well even if changing x does nothing.",
    "x = z + noise, and y = intercept + slope·x + z_slope·z + e",
    {},
    intercept=LINE["intercept"],
    slope=Parameter(0, "what x itself does to y", effect=True),
    sigma=LINE["sigma"].at(1),
    z_slope=_Z["z_slope"],
    z_sd=_Z["z_sd"],
    noise_sd=positive(1, "standard deviation of the noise in x"),
)
def common_cause(p: Setting) -> Experiment:
    x_sd = np.hypot(p.z_sd, p.noise_sd)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        cause, own, noise, lottery = random.standard_normal((4, reps, p.n))
        z = p.z_sd * cause
        x, x_set, rest = z + p.noise_sd * own, x_sd * lottery, p.intercept + p.z_slope * z + p.sigma * noise
        return {"x": x, "y": rest + p.slope * x, "z": z, "x_set": x_set, "y_set": rest + p.slope * x_set}

    seen = p.slope + p.z_slope * (p.z_sd / x_sd) ** 2
    noise = np.hypot(p.sigma, p.z_slope * p.z_sd * p.noise_sd / x_sd)
    unexplained = np.hypot(p.sigma, p.z_slope * p.z_sd)
    meaning = "least squares in an experiment that sets x at random"
    methods = {
        "ols": ols(normal_theory(seen, noise, x_sd, p.n)),
        "controlled": _controlled(normal_theory(p.slope, p.sigma, p.noise_sd, p.n, 3)),
        "randomised": ols(normal_theory(p.slope, unexplained, x_sd, p.n), meaning, "y_set", "x_set"),
    }

    def new_rows(slope: float, sd: float, sentence: str) -> Tally:
        def error(batch: Batch) -> Floats:
            """Of each fitted line, over a population where y on x has this slope and leaves this spread."""
            a, b = batch.fit().coefficients
            return np.asarray(np.sqrt(sd**2 + (a - p.intercept) ** 2 + ((b - slope) * x_sd) ** 2))

        return Tally(error, f"{sentence} {{:.3g}}, against {np.hypot(sd, slope * x_sd):.3g} for ignoring x.")

    tallies = {
        "r_squared": Tally(lambda batch: batch.fit().r_squared, "The R² of ols averages {:.2f}."),
        "prediction_error": new_rows(seen, noise, "On new rows its line has a root mean squared error of"),
        "prediction_error_if_set": new_rows(p.slope, unexplained, "If x is set at random instead, that error is"),
    }
    scene = Scene(true_line(p, "mean of y if x is set"), ["controlled"])
    return Experiment(p.n, p.slope, draw, methods, scene, "change in y from setting x one higher", tallies=tallies)
