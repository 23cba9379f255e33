"""Scenarios in which the textbook's assumptions hold, and so do its theorems."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.batched.remedies import TwoStageFit
from leastwise.simulation.experiment import Columns, Experiment, Method, SampleBatch, Scene, Theory
from leastwise.simulation.parameters import by_ratios, one_of, positive
from leastwise.simulation.random_numbers import KURTOSIS, SHAPES, draw_standard
from leastwise.simulation.scenarios.parts import (
    CHAPTER_ROWS,
    fgls,
    fixed_x,
    line_draw,
    linear_theory,
    normal_theory,
    ols,
    other_intervals,
    true_line,
    unequal_sd,
    wls,
)
from leastwise.simulation.scenarios.scenario import ERRORS, LINE, LINE_MODEL, SPREAD, Setting, scenario
from leastwise.sources import example
from leastwise.variance.classical import CLASSICAL


@scenario(
    title="Right on average",
    place="chapter 5.2.1, example 5.3; slides 22 to 27 and 52",
    lesson="Least squares is right on average, and so is its estimate of the error variance.",
    model=LINE_MODEL,
    parameters={
        **LINE,
        "errors": ERRORS,
        "design": one_of("The values of x", "x from sample to sample", "fixed", "redrawn"),
        "samples": one_of("Samples", "chapter replays example_5_3", "random", "chapter"),
    },
    n=CHAPTER_ROWS,
    lead="n",
    sizes=by_ratios(5, 300),
)
def unbiasedness(p: Setting) -> Experiment:
    """Return the experiment on the slope, the intercept and two estimates of the error variance."""
    n = p.n
    variance = p.sigma**2
    if p.design == "fixed":
        x = fixed_x(p)
        design = LeastSquares(x, (CONSTANT, x))
        slope_theory = linear_theory(p.slope, design.linear_weights, p.sigma)
        squared_x_mean = x.mean() ** 2
        # The variance of the quadratic form e′Me is σ⁴ (2 tr M + (kurtosis − 3) Σ Mᵢᵢ²).
        excess = (KURTOSIS[p.errors] - 3) * ((1 - design.leverage) ** 2).sum()
        sigma2_sd = variance * np.sqrt(2 * (n - 2) + excess) / (n - 2)
    else:
        x = None
        slope_theory = normal_theory(p.slope, p.sigma, p.x_sd, n)
        squared_x_mean = p.x_mean**2 + p.x_sd**2 / n  # in expectation
        sigma2_sd = variance * np.sqrt(2 / (n - 2)) if p.errors == "normal" else np.nan
    intercept_theory = Theory(p.intercept, np.sqrt(variance / n + squared_x_mean * slope_theory.sd**2))

    def error_variance(meaning: str, divisor: int) -> Method:
        return Method(
            meaning,
            lambda batch: BatchEstimate(batch.fit().ss_residual / divisor),
            Theory(variance * (n - 2) / divisor, sigma2_sd * (n - 2) / divisor),
            other_target="error variance",
            truth=variance,
        )

    def intercept(batch: SampleBatch) -> BatchEstimate:
        return LeastSquares(batch["y"], (batch["x"], CONSTANT)).estimate()

    methods = {
        "ols": ols(slope_theory),
        **other_intervals(slope_theory, CLASSICAL),
        "intercept": Method(
            "by least squares", intercept, intercept_theory, other_target="intercept", truth=p.intercept
        ),
        "sigma2": error_variance("the sum of squared residuals over n − 2, which is unbiased", n - 2),
        "sigma2-over-n": error_variance("the same sum over n, which is too small", n),
    }
    experiment = Experiment(n, p.slope, line_draw(p, x), methods, Scene(true_line(p)))
    if p.samples == "random":
        return experiment
    samples = _chapter_samples(p)
    return replace(experiment, draw=lambda random, reps: samples, fixed_reps=len(samples["y"]))


def _chapter_samples(p: Setting) -> Columns:
    """Return the samples of example_5_3, and refuse any setting but the one from which they were drawn."""
    defaults = {name: parameter.default for name, parameter in unbiasedness.parameters.items() if name != "samples"}
    for name, value in {"n": CHAPTER_ROWS, **defaults}.items():
        if getattr(p, name) != value:
            raise LeastwiseError(f"The chapter's samples were drawn with {name} = {value}. Leave {name} at that.")
    table = example("example_5_3")
    return {
        "x": table["X"].to_numpy().reshape(-1, CHAPTER_ROWS),
        "y": table["Y"].to_numpy().reshape(-1, CHAPTER_ROWS),
    }


@scenario(
    title="Closing in on the truth",
    place="chapter 5.5; slides 34, 35 and 37",
    lesson="As the sample grows the estimates close in on the truth, even with skewed errors.",
    model=LINE_MODEL,
    parameters={
        **LINE,
        "errors": ERRORS.with_default("skewed"),
        "tolerance": positive("Tolerance", 0.1, "how near the truth counts as close"),
    },
    n=1000,
    grows=True,
    lead="n",
    sizes=by_ratios(30, 1000),
)
def consistency(p: Setting) -> Experiment:
    """Return the experiment that sets least squares against an estimator that does not use the added rows."""
    methods = {
        "ols": ols(normal_theory(p.slope, p.sigma, p.x_sd, p.n)),
        "first-ten": Method(
            "least squares on the first ten rows only: unbiased, but not consistent",
            lambda batch: LeastSquares(batch["y"][:, :10], (CONSTANT, batch["x"][:, :10])).estimate(),
            normal_theory(p.slope, p.sigma, p.x_sd, min(p.n, 10)),
        ),
    }

    def share_close(estimates: Floats, _: Theory) -> float:
        return float(np.mean(np.abs(estimates - p.slope) <= p.tolerance))

    scene = Scene(true_line(p), fits=["first-ten"])
    remark = f"'Close' is the share of estimates within {p.tolerance:g} of the truth."
    return Experiment(p.n, p.slope, line_draw(p), methods, scene, remarks=[remark], measures={"close": share_close})


@scenario(
    title="Turning normal",
    place="chapter 5.5; slides 36 and 38",
    lesson="As the sample grows the estimates become normal, even with skewed errors.",
    model=LINE_MODEL,
    parameters={
        **LINE,
        "errors": ERRORS.with_default("skewed"),
        # On a symmetric x the slope is symmetric whatever the errors, and there would be little to watch.
        "x_shape": one_of("Shape of x", "shape of x", *SHAPES).with_default("skewed"),
    },
    n=1000,
    grows=True,
    lead="n",
    sizes=by_ratios(30, 1000),
)
def normality(p: Setting) -> Experiment:
    """Return the experiment that measures how far the estimates are from normal."""
    if p.x_shape == "normal":
        theory = normal_theory(p.slope, p.sigma, p.x_sd, p.n)
    else:
        theory = Theory(p.slope, p.sigma / p.x_sd / np.sqrt(p.n), exact_sd=False)
    methods = {"ols": ols(theory), **other_intervals(theory, CLASSICAL)}
    remark = (
        "A normal distribution has skewness 0 and kurtosis 3. 'Distance' is the largest gap between the "
        "estimates' distribution function and a normal one."
    )
    return Experiment(
        p.n,
        p.slope,
        line_draw(p, x_shape=p.x_shape),
        methods,
        Scene(true_line(p)),
        remarks=[remark],
        measures={
            "skewness": lambda estimates, _: float(np.mean(_standardised(estimates) ** 3)),
            "kurtosis": lambda estimates, _: float(np.mean(_standardised(estimates) ** 4)),
            "distance": lambda estimates, _: _distance_from_normal(estimates),
        },
    )


def _standardised(estimates: Floats) -> Floats:
    return (estimates - estimates.mean()) / estimates.std()


def _distance_from_normal(estimates: Floats) -> float:
    """Return Kolmogorov's distance from the normal of the same mean and spread."""
    count = len(estimates)
    # The empirical distribution function less the normal one, just after each of its steps of 1 / count.
    gaps = np.arange(1, count + 1) / count - ndtr(np.sort(_standardised(estimates)))
    return float(max(gaps.max(), 1 / count - gaps.min()))


@scenario(
    title="The best linear estimator",
    place="chapter 5.2.1; slides 76 to 79",
    lesson="With equal variances no linear unbiased estimator varies less than least squares. Once they differ, "
    "weighting does better.",
    model=f"{LINE_MODEL}, with x fixed",
    parameters={**LINE, "errors": ERRORS, "spread": SPREAD},
    n=50,
    lead="spread",
)
def gauss_markov(p: Setting) -> Experiment:
    """Return the experiment on linear unbiased estimators, with the same noise scaled equally and unequally."""
    x = fixed_x(p)
    sd = unequal_sd(p, x)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        mean = p.intercept + p.slope * x
        noise = draw_standard(random, p.errors, (reps, p.n))
        return {"x": x, "y": mean + p.sigma * noise, "y_unequal": mean + sd * noise, "weight": sd**-2}

    def linear_unbiased(meaning: str, weights: Floats) -> Method:
        # Each linear unbiased estimator is an instrumental one, with its weights as the instrument.
        z = weights - weights.mean()
        theory = linear_theory(p.slope, z / np.sum(z * x), p.sigma)
        return Method(meaning, lambda batch: TwoStageFit(batch["y"], x, z).estimate(CLASSICAL), theory)

    ols_weights = LeastSquares(x, (CONSTANT, x)).linear_weights
    wls_weights = LeastSquares(x, (CONSTANT, x), scale=1 / sd).linear_weights / sd
    needless_weighting = linear_theory(p.slope, wls_weights, p.sigma)
    upper_half = np.where(x > np.median(x), 1.0, 0.0)
    endpoints = np.select([x == x.max(), x == x.min()], [1.0, -1.0])
    methods = {
        "ols": ols(linear_theory(p.slope, ols_weights, p.sigma)),
        "wls": wls("weighted, although the variances are equal", lambda _: 1 / sd, needless_weighting),
        "halves": linear_unbiased("the line through the means of the lower and upper half of x", upper_half),
        "endpoints": linear_unbiased("the line through the rows with the least and most x", endpoints),
    }

    efficient = linear_theory(p.slope, wls_weights, sd)
    unequal = {
        "ols-unequal": ols(linear_theory(p.slope, ols_weights, sd), "least squares", y="y_unequal"),
        "wls-unequal": wls(
            "the same weights as wls, which are now the right ones", lambda _: 1 / sd, efficient, y="y_unequal"
        ),
        "fgls-unequal": fgls(p, efficient._replace(exact_sd=False), y="y_unequal"),
    }
    for name, method in unequal.items():
        methods[name] = replace(method, other_target="slope once variances differ")
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p), fits=["halves", "endpoints"]))
