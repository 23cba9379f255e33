"""Scenarios on how precise a slope is: what the spread of x does for it, and what estimating sigma costs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import betaln, ndtr, stdtr

from leastwise.arrays import Floats
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.experiment import (
    Columns,
    Distribution,
    Experiment,
    Method,
    PointCloud,
    SampleBatch,
    Scene,
    Theory,
    normal_density,
)
from leastwise.simulation.parameters import Parameter, evenly
from leastwise.simulation.random_numbers import draw_standard
from leastwise.simulation.scenarios.parts import (
    CHAPTER_ROWS,
    WITH_DEFAULT_INTERVAL,
    exact_coverage,
    fixed_x,
    line_draw,
    linear_theory,
    ols,
    true_line,
)
from leastwise.simulation.scenarios.scenario import ERRORS, LINE, LINE_MODEL, Setting, scenario
from leastwise.variance.classical import CLASSICAL

_STANDARD_NORMAL = Distribution("normal", normal_density, beyond=lambda size: 2 * ndtr(-size))
_T_TARGET = "centre of the t statistic"


@scenario(
    title="The spread of x",
    place="chapter 5.2.1; slide 30",
    lesson="The more x is spread out, the less the slope varies from sample to sample.",
    model=f"{LINE_MODEL}, on a fixed x and again on that x drawn in towards x_mean",
    parameters={
        "narrowing": Parameter(
            "Narrowing",
            4,
            "how many times less x is spread in the narrow sample",
            evenly(1, 6, 0.25),
            least=1,
            most=100,
        ),
        **LINE,
        "errors": ERRORS,
    },
    n=50,
    lead="narrowing",
)
def spread_of_x(p: Setting) -> Experiment:
    """Return the experiment on two samples that have the same errors, and differ only in the spread of x."""
    wide = fixed_x(p)
    narrow = p.x_mean + (wide - p.x_mean) / p.narrowing

    def draw(random: np.random.Generator, reps: int) -> Columns:
        errors = p.sigma * draw_standard(random, p.errors, (reps, p.n))
        return {
            "x": wide,
            "y": p.intercept + p.slope * wide + errors,
            "x_narrow": narrow,
            "y_narrow": p.intercept + p.slope * narrow + errors,
        }

    def theory(x: Floats) -> Theory:
        return linear_theory(p.slope, LeastSquares(x, (CONSTANT, x)).linear_weights, p.sigma)

    methods = {
        "ols": ols(theory(wide), f"least squares on the wide sample, {WITH_DEFAULT_INTERVAL}"),
        "narrow": ols(theory(narrow), "the same on the narrow sample", y="y_narrow", x="x_narrow"),
    }
    clouds = (
        PointCloud("wide sample", estimator="ols"),
        PointCloud("narrow sample", columns=("x_narrow", "y_narrow"), estimator="narrow"),
    )
    scene = Scene(true_line(p), fits=["narrow"], clouds=clouds, compares_lines=True)
    remark = (
        "The slope's standard deviation is sigma / √Σ(x − x̄)². Both samples have the same size and the same errors, "
        f"so that of the narrow one is {p.narrowing:g} times that of the wide one."
    )
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark], shown=["mean_std_error", "mean_width"])


def _student(df: int) -> Distribution:
    """Return Student's t distribution."""

    def density(t: Floats) -> Floats:
        return np.exp(-(df + 1) / 2 * np.log1p(t**2 / df) - betaln(0.5, df / 2)) / np.sqrt(df)

    return Distribution(f"Student's t({df:,})", density, beyond=lambda size: 2 * stdtr(df, -size))


@scenario(
    title="Student's t",
    place="chapter 5.4",
    lesson="Because sigma is estimated, the t statistic has heavier tails than the normal curve. In a small sample, "
    "normal critical values reject a true hypothesis too often.",
    model=f"{LINE_MODEL}, with x fixed",
    parameters={**LINE, "errors": ERRORS},
    n=CHAPTER_ROWS,
    lead="n",
    sizes=(4, 5, 6, 7, 8, 10, 15, 20, 30, 50, 100, 200),
)
def t_distribution(p: Setting) -> Experiment:
    """Return the experiment on the t statistic of the true slope, and on intervals from its critical values."""
    x = fixed_x(p)
    df = p.n - 2
    slope_theory = linear_theory(p.slope, LeastSquares(x, (CONSTANT, x)).linear_weights, p.sigma)

    def classical(batch: SampleBatch) -> BatchEstimate:
        return batch.fit().estimate(CLASSICAL)

    def with_normal_critical_value(batch: SampleBatch) -> BatchEstimate:
        return classical(batch)._replace(df=np.inf)

    def with_true_sigma(batch: SampleBatch) -> BatchEstimate:
        return classical(batch)._replace(std_error=slope_theory.sd, df=np.inf)

    def statistic(estimator: Callable[[SampleBatch], BatchEstimate], batch: SampleBatch) -> BatchEstimate:
        estimate = estimator(batch)
        return BatchEstimate((estimate.value - p.slope) / estimate.std_error)

    if p.errors == "normal":
        t_theory = Theory(0.0, np.sqrt(df / (df - 2)) if df > 2 else np.nan)  # Below that it is infinite.
    else:
        t_theory = Theory(0.0, 1.0, exact_mean=False, exact_sd=False)
    interval = partial(Method, theory=slope_theory, same_as="ols")
    standardised = partial(Method, other_target=_T_TARGET, truth=0.0)
    methods = {
        "ols": ols(slope_theory),
        "ols-classical": interval(
            "the classical standard error, with Student's critical value", classical, coverage=exact_coverage(p, df, df)
        ),
        "ols-normal": interval(
            "the classical standard error, with the normal critical value",
            with_normal_critical_value,
            coverage=exact_coverage(p, df, np.inf),
        ),
        "ols-true-sigma": interval(
            "the true sigma in place of its estimate, with the normal critical value",
            with_true_sigma,
            coverage=exact_coverage(p, np.inf, np.inf),
        ),
        "t": standardised(
            "the estimate less the true slope, over its classical standard error",
            partial(statistic, classical),
            t_theory,
        ),
        "z": standardised("the same, with the true sigma", partial(statistic, with_true_sigma), Theory(0.0, 1.0)),
    }
    remark = (
        f"With normal errors, t follows Student's distribution with n − 2 = {df:,} degrees of freedom, and z the "
        "normal. A two-sided test rejects the true slope just when the interval misses it."
    )
    return Experiment(
        p.n,
        p.slope,
        line_draw(p, x),
        methods,
        Scene(true_line(p)),
        remarks=[remark],
        shown=["theory_coverage", "coverage", "mean_width"],
        distributions={"t": _student(df), "z": _STANDARD_NORMAL},
    )
