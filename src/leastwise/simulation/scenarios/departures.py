"""Scenarios for the failures that the data can reveal: a curved mean, unequal variances, outliers and clusters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, counted
from leastwise.simulation.batched.estimators import Clustered, Estimate, LeastSquares, dot
from leastwise.simulation.experiment import Batch, Columns, Curve, Experiment, Method, Points, Scene, Tally, Theory
from leastwise.simulation.parameters import ERRORS, LINE, SPREAD, Parameter, positive, standard
from leastwise.simulation.scenarios.catalogue import (
    DEFAULT,
    MODEL,
    Setting,
    linear_theory,
    ols,
    others,
    scenario,
    true_line,
    wls,
)
from leastwise.simulation.scenarios.theorems import fgls, fixed_x, unequal_sd
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CR2, HC2, HC3
from leastwise.variance.liang_zeger import CR0, CR1
from leastwise.variance.robust import HC0, HC1

_LOWEST, _HIGHEST, _MIDDLE = 7, 20, 13.5  # years of schooling
_WIDTHS = ("mean_std_error", "mean_width")


@scenario(
    "A line through a curved mean is biased, yet it can predict better than the mean of the rows at one x.",
    "y = intercept + slope·x + curvature·(x − 13.5)² + e, with x fixed and even over 7, 8, …, 20",
    {},
    n=540,
    intercept=Parameter(1.2, "of the true mean"),
    slope=Parameter(0.11, "of the true mean, at x = 13.5"),
    curvature=Parameter(0.004, "of the true mean"),
    sigma=LINE["sigma"].at(0.5),
    errors=ERRORS,
    at=Parameter(16, "the x at which to predict", _LOWEST, _HIGHEST, whole=True),
)
def nonlinearity(p: Setting) -> Experiment:
    # Counting from `at` gives it rows in the smallest of samples.
    x = np.sort(_LOWEST + (p.at - _LOWEST + np.arange(p.n, dtype=np.float64)) % (_HIGHEST - _LOWEST + 1))[None]
    gap, here = x - p.at, x[0] == p.at

    def mean(x: Floats) -> Floats:
        values: Floats = p.intercept + p.slope * x + p.curvature * (x - _MIDDLE) ** 2
        return values

    # With x measured from `at`, the constant's coefficient is the prediction there.
    fits = {
        "ols": (f"the fitted line's value there, {DEFAULT}", slice(None), (gap, None)),
        "local-mean": (f"the mean of y at this x, from {counted(here.sum(), 'row')}", here, (None,)),
        "quadratic": ("the value of a fitted parabola, which is the true form", slice(None), (gap, gap**2, None)),
    }
    truth = float(mean(np.array(p.at)))

    def method(name: str) -> tuple[Method, Curve]:
        meaning, rows, columns = fits[name]
        bend = LeastSquares((gap**2)[:, rows], columns)
        bias = bend.coefficients[-1].item() if name == "ols" else 0.0  # for each unit of curvature
        theory = linear_theory(truth + p.curvature * bias, bend.linear_weights, p.sigma)
        found = Method(meaning, lambda batch: LeastSquares(batch["y"][:, rows], columns).under(), theory)
        return found, lambda curvature: theory.sd**2 + (curvature * bias) ** 2

    methods, errors = {}, {}
    for name in fits:
        methods[name], errors[name] = method(name)
    line, local = errors["ols"], errors["local-mean"]
    flat, unit = np.zeros(1), np.ones(1)
    with np.errstate(all="ignore"):
        even = float(np.sqrt((local(flat) - line(flat)) / (line(unit) - line(flat)))[0])

    def curves(batch: Batch) -> dict[str, Curve]:
        return {
            "ols": np.polynomial.Polynomial.fit(x[0], batch["y"][0], 1),
            "local-mean": lambda grid: np.where(np.abs(grid - p.at) < 0.5, batch["y"][0, here].mean(), np.nan),
        }

    def draw(random: np.random.Generator, reps: int) -> Columns:
        return {"x": x, "y": mean(x) + p.sigma * standard(random, p.errors, (reps, p.n))}

    remarks = ["'Prediction error' is the root mean squared error for a new row at this x, whose own noise is in it."]
    if np.isfinite(even):
        remarks.append(f"The line predicts better than the local mean while the curvature is within ±{even:.3g}.")
    measures: dict[str, Callable[[Floats, Theory], float]] = {
        "squared_bias": lambda estimates, _: float(estimates.mean() - truth) ** 2,
        "variance": lambda estimates, _: float(estimates.var()),
        "prediction_error": lambda estimates, _: float(np.sqrt(p.sigma**2 + np.mean((estimates - truth) ** 2))),
        "theory_error": lambda _, theory: float(np.linalg.norm([p.sigma, theory.mean - truth, theory.sd])),
    }
    scene, target = Scene({"true mean": mean}, curves=curves), f"mean of y at x = {p.at}"
    trade_off = (1.5 * max(even, abs(p.curvature)), errors) if np.isfinite(even) else None
    return Experiment(p.n, truth, draw, methods, scene, target, remarks, measures=measures, trade_off=trade_off)


@scenario(
    "Unequal variances leave least squares unbiased, but the classical interval no longer covers as it says.",
    f"{MODEL}, where the spread of e changes with x",
    LINE,
    errors=ERRORS,
    spread=SPREAD,
)
def heteroskedasticity(p: Setting) -> Experiment:
    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = p.x_mean + p.x_sd * random.standard_normal((reps, p.n))
        sd = unequal_sd(p, x)
        return {"x": x, "y": p.intercept + p.slope * x + sd * standard(random, p.errors, x.shape), "weight": 1 / sd**2}

    # For standard normal z, E[z² exp(2sz)] = (1 + 4s²) exp(2s²).
    equal = p.sigma / p.x_sd / np.sqrt(p.n)
    plain = Theory(p.slope, equal * np.sqrt(1 + 4 * p.spread**2), exact_sd=False)
    weighted = Theory(p.slope, equal * np.exp(-2 * p.spread**2), exact_sd=False)
    methods = {
        "ols": ols(plain),
        **others(plain, CLASSICAL, HC0, HC1, HC3),
        "fgls": fgls(p, weighted),
        "wls": wls("with the true weights, which only a simulation knows", lambda b: np.sqrt(b["weight"]), weighted),
    }
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p), ["fgls"]), shown=_WIDTHS)


@scenario(
    "One wrong row far out in x can pull the whole line.",
    f"{MODEL}, with x fixed, and shift added to y in the outliers",
    LINE,
    n=50,
    errors=ERRORS,
    outliers=Parameter(1, "how many rows are wrong", 0, 1_000_000, whole=True),
    distance=Parameter(4, "their x, in x_sd from x_mean", -1000, 1000),
    shift=Parameter(-25, "the mistake in their y"),
    cook=positive(1, "Cook's distance at which to drop a row"),
)
def outliers(p: Setting) -> Experiment:
    if p.outliers > p.n - 4:
        raise LeastwiseError(f"outliers is {p.outliers:,}, which leaves fewer than 4 sound rows. Lower it, or raise n.")
    wrong = 1.0 * (np.arange(p.n) < p.outliers)[None]
    x = np.where(wrong, p.x_mean + p.distance * p.x_sd, fixed_x(p))

    def draw(random: np.random.Generator, reps: int) -> Columns:
        y = p.intercept + p.slope * x + p.shift * wrong + p.sigma * standard(random, p.errors, (reps, p.n))
        return {"x": x, "y": y, "outlier": wrong}

    def sound(batch: Batch) -> Floats:
        return np.where(batch.fit().cooks_distance > p.cook, 0.0, 1.0)

    pull = LeastSquares(p.shift * wrong, (None, x))
    pulled = linear_theory(p.slope + pull.coefficients[-1].item(), pull.linear_weights, p.sigma)
    clean = linear_theory(p.slope, LeastSquares(x, (None, x), 1 - wrong).linear_weights, p.sigma)
    meaning = "without the rows that really are wrong, which only a simulation knows"
    methods = {
        "ols": ols(pulled),
        **others(pulled, CLASSICAL),
        "trimmed": wls(f"without the rows whose Cook's distance is above {p.cook:g}", sound, Theory()),
        "clean": wls(meaning, lambda _: 1 - wrong, clean),
    }
    scene = Scene(
        true_line(p), ["trimmed"], [Points("sound rows", lambda _: 1 - wrong), Points("outliers", lambda _: wrong)]
    )
    if not p.outliers:
        return Experiment(p.n, p.slope, draw, methods, scene, shown=_WIDTHS)
    found = Tally(lambda b: 1 - dot(sound(b), wrong) / p.outliers, "Cook's distance named {:.1%} of the outliers.")
    tallies = {"outliers_found": found}
    remarks = ["Where ols still covers, the outlier has widened its interval. The bias remains."]
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=remarks, tallies=tallies, shown=_WIDTHS)


@scenario(
    "Rows that share a shock say less than their number suggests. Only clustered intervals allow for that.",
    f"{MODEL}, where x and e each have a part that the cluster shares",
    LINE,
    n=200,
    errors=ERRORS,
    clusters=Parameter(20, "how many there are", 3, 1_000_000, whole=True),
    correlation=Parameter(0.5, "of the errors within a cluster", 0, 1),
    x_correlation=Parameter(0.8, "of x within a cluster", 0, 1),
    imbalance=Parameter(1, "largest cluster over smallest, roughly", 1, 1e6),
)
def clustering(p: Setting) -> Experiment:
    if p.clusters > p.n:
        raise LeastwiseError(f"clusters is {p.clusters:,}, but n is only {p.n:,}. Lower clusters, or raise n.")
    shares = np.cumsum(np.geomspace(1, p.imbalance, p.clusters))
    sizes = 1 + np.diff(np.rint(shares / shares[-1] * (p.n - p.clusters)).astype(np.int64), prepend=0)
    codes, starts = np.repeat(np.arange(p.clusters), sizes), sizes.cumsum() - sizes

    def draw(random: np.random.Generator, reps: int) -> Columns:
        def correlated(share: float, shape: str) -> Floats:
            common, own = (standard(random, shape, (reps, count)) for count in (p.clusters, p.n))
            mixed: Floats = np.sqrt(share) * common[:, codes] + np.sqrt(1 - share) * own
            return mixed

        x = p.x_mean + p.x_sd * correlated(p.x_correlation, "normal")
        y = p.intercept + p.slope * x + p.sigma * correlated(p.correlation, p.errors)
        return {"x": x, "y": y, "cluster": codes[None] + 1}

    # Moulton (1986)
    factor = 1 + (sizes @ sizes / p.n - 1) * p.x_correlation * p.correlation
    theory = Theory(p.slope, p.sigma / p.x_sd * np.sqrt(factor / p.n), exact_sd=False)

    def clustered(variance: Variance, batch: Batch) -> Estimate:
        return batch.shared("clusters", lambda: Clustered(batch.fit(), starts)).under(variance)

    methods = {
        "ols": Method(f"least squares, with {CR2.name}, the default for clusters", partial(clustered, CR2), theory),
        **others(theory, CLASSICAL, HC2),
        **others(theory, CR0, CR1, CR3, compute=clustered),
    }
    remark = f"In large samples, clustering multiplies the slope's variance by {factor:.3g} (Moulton's factor)."
    last = 1.0 * (codes == codes[-1])
    scene = Scene(
        true_line(p), clouds=[Points("other clusters", lambda _: 1 - last), Points("one cluster", lambda _: last)]
    )
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark], shown=_WIDTHS)
