"""Scenarios for failures that the data can reveal: unequal variances, outliers and clusters."""

from functools import partial

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.clusters import ClusteredFit
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares, dot
from leastwise.simulation.experiment import (
    Columns,
    Experiment,
    Method,
    PointCloud,
    SampleBatch,
    SampleTally,
    Scene,
    Theory,
)
from leastwise.simulation.parameters import Parameter, by_ratios, evenly, positive
from leastwise.simulation.random_numbers import draw_standard
from leastwise.simulation.scenarios.parts import (
    fgls,
    fixed_x,
    linear_theory,
    ols,
    other_intervals,
    true_line,
    unequal_sd,
    wls,
)
from leastwise.simulation.scenarios.scenario import ERRORS, LINE, LINE_MODEL, SPREAD, Setting, scenario
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CR2, HC2, HC3
from leastwise.variance.liang_zeger import CR0, CR1
from leastwise.variance.robust import HC0, HC1

_WIDTHS = ("mean_std_error", "mean_width")  # These lessons are about intervals, so their sizes are printed too.


@scenario(
    title="Unequal variances",
    place="chapter 5.6.1; slide 66",
    lesson="Unequal variances leave least squares unbiased, but the classical interval no longer covers as it says.",
    model=f"{LINE_MODEL}, where the spread of e changes with x",
    parameters={**LINE, "errors": ERRORS, "spread": SPREAD},
    lead="spread",
)
def heteroskedasticity(p: Setting) -> Experiment:
    """Return the experiment that compares the robust intervals, and weighting by estimated and by true weights."""

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = p.x_mean + p.x_sd * random.standard_normal((reps, p.n))
        sd = unequal_sd(p, x)
        y = p.intercept + p.slope * x + sd * draw_standard(random, p.errors, x.shape)
        return {"x": x, "y": y, "weight": 1 / sd**2}

    # For standard normal z, E[z² exp(2sz)] = (1 + 4s²) exp(2s²).
    homoskedastic_sd = p.sigma / p.x_sd / np.sqrt(p.n)
    unweighted = Theory(p.slope, homoskedastic_sd * np.sqrt(1 + 4 * p.spread**2), exact_sd=False)
    weighted = Theory(p.slope, homoskedastic_sd * np.exp(-2 * p.spread**2), exact_sd=False)
    methods = {
        "ols": ols(unweighted),
        **other_intervals(unweighted, CLASSICAL, HC0, HC1, HC3),
        "fgls": fgls(p, weighted),
        "wls": wls(
            "with the true weights, which only a simulation knows", lambda batch: np.sqrt(batch["weight"]), weighted
        ),
    }
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p), fits=["fgls"]), shown=_WIDTHS)


@scenario(
    title="Outliers",
    place="slides 19 and 20",
    lesson="One wrong row far out in x can pull the whole line.",
    model=f"{LINE_MODEL}, with x fixed, and shift added to y in the outliers",
    parameters={
        **LINE,
        "errors": ERRORS,
        "outliers": Parameter(
            "Outliers", 1, "how many rows are wrong", evenly(0, 5, 1), holds=0, least=0, most=1_000_000, whole=True
        ),
        "distance": Parameter(
            "Distance in x", 4, "their x, in x_sd from x_mean", evenly(0, 8, 0.5), least=-1000, most=1000
        ),
        "shift": Parameter("Mistake in y", -25, "the mistake in their y", evenly(-40, 40, 2.5), holds=0),
        "cook": positive("Limit of Cook's distance", 1, "Cook's distance at which to drop a row"),
    },
    n=50,
    lead="shift",
)
def outliers(p: Setting) -> Experiment:
    """Return the experiment whose first rows are wrong. It keeps them, drops them by Cook's distance, or knows them."""
    if p.outliers > p.n - 4:
        raise LeastwiseError(f"outliers is {p.outliers:,}, which leaves fewer than 4 sound rows. Lower it, or raise n.")
    wrong = np.where(np.arange(p.n) < p.outliers, 1.0, 0.0)[None]
    sound = 1 - wrong
    x = np.where(wrong, p.x_mean + p.distance * p.x_sd, fixed_x(p))

    def draw(random: np.random.Generator, reps: int) -> Columns:
        y = p.intercept + p.slope * x + p.shift * wrong + p.sigma * draw_standard(random, p.errors, (reps, p.n))
        return {"x": x, "y": y, "outlier": wrong}

    def kept_by_cook(batch: SampleBatch) -> Floats:
        return np.where(batch.fit().cooks_distance > p.cook, 0.0, 1.0)

    shift_fit = LeastSquares(p.shift * wrong, (CONSTANT, x))  # Its slope is the bias.
    pulled = linear_theory(p.slope + shift_fit.coefficients[-1].item(), shift_fit.linear_weights, p.sigma)
    clean = linear_theory(p.slope, LeastSquares(x, (CONSTANT, x), scale=sound).linear_weights, p.sigma)
    methods = {
        "ols": ols(pulled),
        **other_intervals(pulled, CLASSICAL),
        "trimmed": wls(f"without the rows whose Cook's distance is above {p.cook:g}", kept_by_cook, Theory()),
        "clean": wls("without the rows that really are wrong, which only a simulation knows", lambda _: sound, clean),
    }
    clouds = [PointCloud("sound rows", lambda _: sound), PointCloud("outliers", lambda _: wrong)]
    scene = Scene(true_line(p), fits=["trimmed"], clouds=clouds)
    remarks = []
    tallies = {}
    if p.outliers:
        remarks.append("Where ols still covers, the outlier has widened its interval. The bias remains.")
        tallies["outliers_found"] = SampleTally(
            lambda batch: 1 - dot(kept_by_cook(batch), wrong) / p.outliers,
            "Cook's distance named {:.1%} of the outliers.",
        )
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=remarks, tallies=tallies, shown=_WIDTHS)


@scenario(
    title="Clusters",
    place="slide 18",
    lesson="Rows that share a shock say less than their number suggests. Only clustered intervals allow for that.",
    model=f"{LINE_MODEL}, where x and e each have a part that the cluster shares",
    parameters={
        **LINE,
        "errors": ERRORS,
        "clusters": Parameter(
            "Clusters", 20, "how many there are", (3, 4, 5, 7, 10, 15, 20, 30, 50), least=3, most=1_000_000, whole=True
        ),
        "correlation": Parameter(
            "Correlation of the errors",
            0.5,
            "of the errors within a cluster",
            evenly(0, 0.95, 0.05),
            holds=0,
            least=0,
            most=1,
        ),
        "x_correlation": Parameter(
            "Correlation of x", 0.8, "of x within a cluster", evenly(0, 1, 0.05), holds=0, least=0, most=1
        ),
        "imbalance": Parameter(
            "Imbalance", 1, "largest cluster over smallest, roughly", by_ratios(1, 30), least=1, most=1e6
        ),
    },
    n=200,
    lead="correlation",
    sizes=by_ratios(50, 500),
)
def clustering(p: Setting) -> Experiment:
    """Return the experiment that compares CR0 to CR3 with the intervals that ignore clusters."""
    sizes = _cluster_sizes(p)
    codes = np.repeat(np.arange(p.clusters), sizes)
    starts = sizes.cumsum() - sizes

    def draw(random: np.random.Generator, reps: int) -> Columns:
        def draw_correlated(correlation: float, shape: str) -> Floats:
            by_cluster = draw_standard(random, shape, (reps, p.clusters))
            by_row = draw_standard(random, shape, (reps, p.n))
            return np.sqrt(correlation) * by_cluster[:, codes] + np.sqrt(1 - correlation) * by_row

        x = p.x_mean + p.x_sd * draw_correlated(p.x_correlation, "normal")
        y = p.intercept + p.slope * x + p.sigma * draw_correlated(p.correlation, p.errors)
        return {"x": x, "y": y, "cluster": codes[None] + 1}

    def clustered(variance: Variance, batch: SampleBatch) -> BatchEstimate:
        return batch.cached("clusters", lambda: ClusteredFit(batch.fit(), starts)).estimate(variance)

    moulton_factor = 1 + (sizes @ sizes / p.n - 1) * p.x_correlation * p.correlation  # Moulton (1986)
    theory = Theory(p.slope, p.sigma / p.x_sd * np.sqrt(moulton_factor / p.n), exact_sd=False)
    methods = {
        "ols": Method(f"least squares, with {CR2.name}, the default for clusters", partial(clustered, CR2), theory),
        **other_intervals(theory, CLASSICAL, HC2),
        **other_intervals(theory, CR0, CR1, CR3, compute=clustered),
    }
    in_last = np.where(codes == codes[-1], 1.0, 0.0)
    clouds = [PointCloud("other clusters", lambda _: 1 - in_last), PointCloud("one cluster", lambda _: in_last)]
    remark = f"In large samples, clustering multiplies the slope's variance by {moulton_factor:.3g} (Moulton's factor)."
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p), clouds=clouds), remarks=[remark], shown=_WIDTHS)


def _cluster_sizes(p: Setting) -> Integers:
    """Return sizes that sum to n. Each cluster gets one row, and the rest go in shares that rise geometrically."""
    if p.clusters > p.n:
        raise LeastwiseError(f"clusters is {p.clusters:,}, but n is only {p.n:,}. Lower clusters, or raise n.")
    cumulative_shares = np.cumsum(np.geomspace(1, p.imbalance, p.clusters))
    spare_rows = p.n - p.clusters
    cumulative_rows = np.rint(cumulative_shares / cumulative_shares[-1] * spare_rows).astype(np.int64)
    return 1 + np.diff(cumulative_rows, prepend=0)
