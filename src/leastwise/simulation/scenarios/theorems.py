"""Scenarios in which the textbook's assumptions hold, and so do its theorems."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched import estimators as batched
from leastwise.simulation.batched.estimators import Estimate, Instrumented, LeastSquares
from leastwise.simulation.experiment import Batch, Columns, Draw, Experiment, Measures, Method, Scene, Theory, stream
from leastwise.simulation.parameters import ERRORS, LINE, SHAPES, SPREAD, positive, standard, words
from leastwise.simulation.scenarios.catalogue import (
    MODEL,
    Setting,
    linear_theory,
    normal_theory,
    ols,
    others,
    scenario,
    true_line,
    wls,
)
from leastwise.sources import example
from leastwise.variance.classical import CLASSICAL

_KURTOSIS = {"normal": 3, "skewed": 9, "heavy": 9}


def fixed_x(p: Setting) -> Floats:
    """Normal regressors for all replications. Ten of them are the ten of the bundled example_5_2."""
    z = (example("example_5_2")["X"].to_numpy() - 5) / 2 if p.n == 10 else stream(p.seed, 0, p.n).standard_normal(p.n)
    x: Floats = p.x_mean + p.x_sd * z[None]
    return x


def draw_line(p: Setting, x: Floats | None = None) -> Draw:
    def draw(random: np.random.Generator, reps: int) -> Columns:
        size = (reps, p.n)
        own = p.x_mean + p.x_sd * standard(random, getattr(p, "x_shape", "normal"), size) if x is None else x
        return {"x": own, "y": p.intercept + p.slope * own + p.sigma * standard(random, p.errors, size)}

    return draw


def unequal_sd(p: Setting, x: Floats) -> Floats:
    """Over normal x, the mean of its square is sigma²."""
    rate = p.spread / p.x_sd
    sd: Floats = np.exp(rate * x + (np.log(p.sigma) - rate * p.x_mean - p.spread**2))
    return sd


def fgls(p: Setting, limit: Theory, y: str = "y") -> Method:
    theory = limit._replace(exact_mean=p.errors != "skewed")  # Kakwani (1967)
    return Method("with weights estimated from the residuals", lambda batch: batched.fgls(batch.fit(y)), theory)


def _chapter_samples(p: Setting) -> Columns:
    for name, value in {"n": 10, **{key: known.default for key, known in unbiasedness.parameters.items()}}.items():
        if name != "samples" and getattr(p, name) != value:
            raise LeastwiseError(f"The chapter's samples were drawn with {name} = {value}. Leave {name} at that.")
    table = example("example_5_3")
    return {name: table[name.upper()].to_numpy().reshape(-1, 10) for name in "xy"}


@scenario(
    "Least squares is right on average, and so is its estimate of the error variance.",
    MODEL,
    LINE,
    n=10,
    errors=ERRORS,
    design=words("x from sample to sample", "fixed", "redrawn"),
    samples=words("chapter replays example_5_3", "random", "chapter"),
)
def unbiasedness(p: Setting) -> Experiment:
    n, variance, x = p.n, p.sigma**2, fixed_x(p) if p.design == "fixed" else None
    slope = normal_theory(p.slope, p.sigma, p.x_sd, n)
    intercept = Theory(p.intercept, np.sqrt(variance / n + (p.x_mean**2 + p.x_sd**2 / n) * slope.sd**2))
    variance_sd = variance * np.sqrt(2 / (n - 2)) if p.errors == "normal" else np.nan
    if x is not None:
        design = LeastSquares(x, (None, x))
        slope = linear_theory(p.slope, design.linear_weights, p.sigma)
        intercept = Theory(p.intercept, np.sqrt(variance / n + x.mean() ** 2 * slope.sd**2))
        # The variance of the quadratic form e′Me is σ⁴ (2 tr M + (kurtosis − 3) Σ Mᵢᵢ²).
        excess = (_KURTOSIS[p.errors] - 3) * ((1 - design.leverage) ** 2).sum()
        variance_sd = variance * np.sqrt(2 * (n - 2) + excess) / (n - 2)

    def of_variance(meaning: str, divisor: int) -> Method:
        theory = Theory(variance * (n - 2) / divisor, variance_sd * (n - 2) / divisor)
        return Method(meaning, lambda b: Estimate(b.fit().ss_residual / divisor), theory, "error variance", variance)

    def constant(batch: Batch) -> Estimate:
        return LeastSquares(batch["y"], (batch["x"], None)).under()

    methods = {
        "ols": ols(slope),
        **others(slope, CLASSICAL),
        "intercept": Method("by least squares", constant, intercept, "intercept", p.intercept),
        "sigma2": of_variance("the sum of squared residuals over n − 2, which is unbiased", n - 2),
        "sigma2-over-n": of_variance("the same sum over n, which is too small", n),
    }
    experiment = Experiment(n, p.slope, draw_line(p, x), methods, Scene(true_line(p)))
    if p.samples == "random":
        return experiment
    given = _chapter_samples(p)
    return replace(experiment, draw=lambda random, reps: given, fixed_reps=len(given["y"]))


@scenario(
    "As the sample grows the estimates close in on the truth, even with skewed errors.",
    MODEL,
    LINE,
    n=1000,
    grows=True,
    errors=ERRORS.at("skewed"),
    tolerance=positive(0.1, "how near the truth counts as close"),
)
def consistency(p: Setting) -> Experiment:
    methods = {
        "ols": ols(normal_theory(p.slope, p.sigma, p.x_sd, p.n)),
        "first-ten": Method(
            "least squares on the first ten rows only: unbiased, but not consistent",
            lambda batch: LeastSquares(batch["y"][:, :10], (None, batch["x"][:, :10])).under(),
            normal_theory(p.slope, p.sigma, p.x_sd, min(p.n, 10)),
        ),
    }

    def close(estimates: Floats, _: Theory) -> float:
        return float(np.mean(np.abs(estimates - p.slope) <= p.tolerance))

    scene = Scene(true_line(p), ["first-ten"])
    remark = f"'Close' is the share of estimates within {p.tolerance:g} of the truth."
    return Experiment(p.n, p.slope, draw_line(p), methods, scene, remarks=[remark], measures={"close": close})


def _standardised(estimates: Floats) -> Floats:
    z: Floats = (estimates - estimates.mean()) / estimates.std()
    return z


def _moment(order: int, estimates: Floats, _: Theory) -> float:
    return float(np.mean(_standardised(estimates) ** order))


def _distance(estimates: Floats, _: Theory) -> float:
    """Kolmogorov's, from the normal of the same mean and spread."""
    gaps = np.arange(1, len(estimates) + 1) / len(estimates) - ndtr(np.sort(_standardised(estimates)))
    return float(max(gaps.max(), 1 / len(estimates) - gaps.min()))


@scenario(
    "As the sample grows the estimates become normal, even with skewed errors.",
    MODEL,
    LINE,
    n=1000,
    grows=True,
    errors=ERRORS.at("skewed"),
    # On a symmetric x the slope is symmetric whatever the errors, and there would be little to watch.
    x_shape=words("shape of x", *SHAPES).at("skewed"),
)
def normality(p: Setting) -> Experiment:
    theory = Theory(p.slope, p.sigma / p.x_sd / np.sqrt(p.n), exact_sd=False)
    if p.x_shape == "normal":
        theory = normal_theory(p.slope, p.sigma, p.x_sd, p.n)
    methods, scene = {"ols": ols(theory), **others(theory, CLASSICAL)}, Scene(true_line(p))
    remark = (
        "A normal distribution has skewness 0 and kurtosis 3. 'Distance' is the largest gap between the "
        "estimates' distribution function and a normal one."
    )
    measures: Measures = {"skewness": partial(_moment, 3), "kurtosis": partial(_moment, 4), "distance": _distance}
    return Experiment(p.n, p.slope, draw_line(p), methods, scene, remarks=[remark], measures=measures)


@scenario(
    "With equal variances no linear unbiased estimator varies less than least squares. Once they differ, "
    "weighting does better.",
    f"{MODEL}, with x fixed",
    LINE,
    n=50,
    errors=ERRORS,
    spread=SPREAD,
)
def gauss_markov(p: Setting) -> Experiment:
    x = fixed_x(p)
    sd = unequal_sd(p, x)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        mean, noise = p.intercept + p.slope * x, standard(random, p.errors, (reps, p.n))
        return {"x": x, "y": mean + p.sigma * noise, "y_unequal": mean + sd * noise, "weight": sd**-2}

    def contrast(meaning: str, z: Floats) -> Method:
        # Each linear unbiased estimator is an instrumental one, with its weights as the instrument.
        z = z - z.mean()
        theory = linear_theory(p.slope, z / np.sum(z * x), p.sigma)
        return Method(meaning, lambda batch: Instrumented(batch["y"], x, z).under(CLASSICAL), theory)

    plain, tilted = LeastSquares(x, (None, x)).linear_weights, LeastSquares(x, (None, x), 1 / sd).linear_weights / sd
    limit, needless = linear_theory(p.slope, tilted, sd), linear_theory(p.slope, tilted, p.sigma)
    unequal = {
        "ols-unequal": ols(linear_theory(p.slope, plain, sd), "least squares", "y_unequal"),
        "wls-unequal": wls(
            "the same weights as wls, which are now the right ones", lambda _: 1 / sd, limit, "y_unequal"
        ),
        "fgls-unequal": fgls(p, limit._replace(exact_sd=False), "y_unequal"),
    }
    upper, extremes = np.where(x > np.median(x), 1.0, 0.0), 1.0 * (x == x.max()) - (x == x.min())
    methods = {
        "ols": ols(linear_theory(p.slope, plain, p.sigma)),
        "wls": wls("weighted, although the variances are equal", lambda _: 1 / sd, needless),
        "halves": contrast("the line through the means of the lower and upper half of x", upper),
        "endpoints": contrast("the line through the rows with the least and most x", extremes),
        **{name: replace(method, topic="slope once variances differ") for name, method in unequal.items()},
    }
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p), ["halves", "endpoints"]))
