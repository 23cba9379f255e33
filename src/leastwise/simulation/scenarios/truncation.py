"""The scenario of a sample that is cut on the outcome, with the large-sample theory of both its estimators."""

from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.truncated import truncated_moments
from leastwise.simulation.batched.truncated import TruncatedEstimates, truncated
from leastwise.simulation.experiment import KEPT, Columns, Experiment, Method, PointCloud, SampleBatch, Scene, Theory
from leastwise.simulation.parameters import Parameter, by_ratios, evenly
from leastwise.simulation.scenarios.parts import (
    WITH_DEFAULT_INTERVAL,
    large_sample_theory,
    normal_theory,
    ols,
    other_intervals,
    true_line,
    wls,
)
from leastwise.simulation.scenarios.scenario import LINE_MODEL, WIDE_LINE, Setting, scenario
from leastwise.variance.robust import HC1

_FEWEST_KEPT = 5
_NEGLIGIBLE_LOG_MASS = -100  # An x whose rows are kept less often than this adds no information.


@scenario(
    title="A truncated sample",
    place="chapter 5.6.2, example 5.6",
    lesson="A sample that is cut on the outcome flattens the line.",
    model=f"{LINE_MODEL}, and rows with y outside the bounds are never seen",
    parameters={
        **WIDE_LINE,
        "lower": Parameter(
            "Lower bound", None, "rows with y below this are lost", evenly(1100, 1400, 20), optional=True
        ),
        "upper": Parameter(
            "Upper bound",
            1500,
            "rows with y above this are lost",
            (*evenly(1380, 1700, 20), 2000),
            holds=2000,
            optional=True,
        ),
    },
    lead="upper",
    sizes=by_ratios(30, 150),
)
def truncation(p: Setting) -> Experiment:
    """Return the experiment that compares least squares on the kept rows with maximum likelihood."""
    lower = -np.inf if p.lower is None else p.lower
    upper = np.inf if p.upper is None else p.upper
    if lower >= upper:
        raise LeastwiseError(f"lower ({lower:g}) must be below upper ({upper:g}). Set upper to none to cut only below.")
    if p.lower is None and p.upper is None:
        raise LeastwiseError("truncation needs a bound at which to cut the sample: give lower, upper or both.")
    outcome = _cut_outcome(p, lower, upper)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = random.normal(p.x_mean, p.x_sd, (reps, p.n))
        y = p.intercept + p.slope * x + random.normal(0, p.sigma, x.shape)
        is_kept = (y >= lower) & (y <= upper)
        return {"x": x, "y": y, KEPT: is_kept.astype(np.float64)}

    def maximum_likelihood(batch: SampleBatch) -> TruncatedEstimates:
        return batch.cached("truncated", lambda: truncated(batch["y"], batch["x"], lower, upper))

    likelihood_theory = _likelihood_theory(p, lower, upper)
    methods = {
        "ols": wls(
            f"least squares on the rows that are kept, {WITH_DEFAULT_INTERVAL}",
            lambda batch: batch[KEPT],
            _least_squares_theory(p, outcome),
        ),
        "truncated": Method(
            "maximum likelihood on the same rows, which allows for the cut",
            lambda batch: maximum_likelihood(batch).default,
            likelihood_theory,
        ),
        **other_intervals(
            likelihood_theory, HC1, of="truncated", compute=lambda _, batch: maximum_likelihood(batch).hc1
        ),
        "uncut": ols(
            normal_theory(p.slope, p.sigma, p.x_sd, p.n), "least squares on all rows, which only a simulation sees"
        ),
    }
    clouds = [PointCloud("kept", lambda batch: batch[KEPT]), PointCloud("cut off", lambda batch: 1 - batch[KEPT])]
    scene = Scene(true_line(p), fits=["truncated", "uncut"], clouds=clouds)
    remark = f"The cut keeps {outcome.share_kept:.1%} of the n rows on average."
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark])


class _CutOutcome(NamedTuple):
    """What the cut does to the distribution of y."""

    uncut_sd: float
    share_kept: float
    variance: float  # after the cut, in units of `uncut_sd`
    fourth_moment: float  # about the mean after the cut, in the same units


def _cut_outcome(p: Setting, lower: float, upper: float) -> _CutOutcome:
    """Return the moments of y between the bounds, and refuse bounds that would keep too few rows."""
    y_mean = p.intercept + p.slope * p.x_mean
    y_sd = np.hypot(p.slope * p.x_sd, p.sigma)
    with np.errstate(all="ignore"):
        log_mass, moments = truncated_moments((np.array([lower]) - y_mean) / y_sd, (np.array([upper]) - y_mean) / y_sd)
    share = float(np.exp(log_mass[0]))
    if not share * p.n >= _FEWEST_KEPT:
        raise LeastwiseError(
            f"lower and upper would keep only about {share * p.n:.1f} of the {p.n:,} rows, as y has mean {y_mean:g} "
            f"and standard deviation {y_sd:.4g}. Move them, or raise n."
        )
    m1, m2, m3, m4 = (moment.item() for moment in moments)
    return _CutOutcome(y_sd, share, variance=m2 - m1**2, fourth_moment=m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4)


def _least_squares_theory(p: Setting, outcome: _CutOutcome) -> Theory:
    """Return the limit of least squares on the kept rows (Goldberger 1981), with its sandwich standard deviation.

    In standard units, with t for y about its mean after the cut, x = ρt + v. The cut leaves the normal v as it was.
    The line that least squares aims at has slope b, and leaves u = rt − bv. A name such as x2u2 stands for E[x²u²].
    """
    t2 = outcome.variance
    t4 = outcome.fourth_moment
    rho = p.slope * p.x_sd / outcome.uncut_sd
    v2 = (p.sigma / outcome.uncut_sd) ** 2
    x2 = rho**2 * t2 + v2
    b = rho * t2 / x2
    r = v2 / x2
    x2u2 = (rho * r) ** 2 * t4 + ((rho * b) ** 2 + r**2 - 4 * rho * r * b) * t2 * v2 + 3 * (b * v2) ** 2
    slope_unit = outcome.uncut_sd / p.x_sd
    return large_sample_theory(slope_unit * b, slope_unit * np.sqrt(x2u2 / (outcome.share_kept * p.n)) / x2)


def _likelihood_theory(p: Setting, lower: float, upper: float) -> Theory:
    """Return the limit of maximum likelihood, from the expected information summed over a fine grid of x."""
    z = np.linspace(-8, 8, 4001)  # x in standard units
    mean = p.intercept + p.slope * (p.x_mean + p.x_sd * z)
    with np.errstate(all="ignore"):
        log_mass, (m1, m2, m3, m4) = truncated_moments((lower - mean) / p.sigma, (upper - mean) / p.sigma)
        kept_rows = p.n * (z[1] - z[0]) * np.exp(log_mass - z**2 / 2) / np.sqrt(2 * np.pi)
        kept_rows = np.where(log_mass > _NEGLIGIBLE_LOG_MASS, kept_rows, 0.0)
        # The information at each x is the covariance of the standardised error and its square.
        on_mean = np.nan_to_num(kept_rows * (m2 - m1**2))
        on_both = np.nan_to_num(kept_rows * (m3 - m1 * m2))
        on_scale = np.nan_to_num(kept_rows * (m4 - m2**2))
        regressors = np.array([np.ones_like(z), z])
        cross = regressors @ on_both
        # What is left for the intercept and the slope, once σ is estimated too.
        information = (regressors * on_mean) @ regressors.T - np.outer(cross, cross) / on_scale.sum()
        sd = p.sigma / p.x_sd * np.sqrt(information[0, 0] / np.linalg.det(information))
    return large_sample_theory(p.slope, sd)
