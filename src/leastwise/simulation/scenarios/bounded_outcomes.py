"""The scenarios of an outcome with a bound: a count that is often 0, and an outcome that is 0 or 1.

In both, x is uniform on −2 to 2, and the theory is that of large samples, summed over a fine grid of x.
"""

import numpy as np
from scipy.special import expit, gammaln

from leastwise.arrays import Floats
from leastwise.estimators.glm.families import LOGIT_FAMILY, POISSON_FAMILY
from leastwise.simulation.batched.estimate import BatchEstimate, ConfidenceSets
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.batched.likelihood import last_step
from leastwise.simulation.experiment import Columns, Curve, Experiment, Method, SampleBatch, SampleTally, Scene, Theory
from leastwise.simulation.parameters import Parameter, by_ratios, evenly
from leastwise.simulation.scenarios.parts import WITH_DEFAULT_INTERVAL, large_sample_theory
from leastwise.simulation.scenarios.scenario import Setting, scenario
from leastwise.variance.leverage.variances import JACKKNIFE

_REACH = 2.0  # of x, to each side of 0
_POINTS = 400
_GRID = _REACH * (2 * (np.arange(_POINTS) + 0.5) / _POINTS - 1)  # the midpoints of equal steps
_SDS_OF_COUNTS = 12  # The theory sums over counts up to so many standard deviations above the largest mean.


def _line_limit(contrast: tuple[float, float], weight: Floats, first: Floats, second: Floats, n: int) -> Theory:
    """Return the limit of a contrast of the intercept and slope under least squares, with its sandwich deviation.

    At each x of the grid, `weight` is the chance that a row is used, and `first` and `second` are the means of the
    outcome and of its square, where a row that is not used counts as 0.
    """
    regressors = np.array([np.ones(_POINTS), _GRID])
    bread = np.linalg.inv((regressors * weight) @ regressors.T / _POINTS)
    coefficients = bread @ regressors @ first / _POINTS
    line = coefficients @ regressors
    squared_errors = second - 2 * line * first + line**2 * weight
    influence = np.array(contrast) @ bread @ regressors
    variance = np.mean(influence**2 * squared_errors) / n
    return large_sample_theory(float(np.dot(contrast, coefficients)), float(np.sqrt(variance)))


def _likelihood_sd(gradient: tuple[float, float], information: Floats, n: int) -> float:
    """Return the large-sample standard deviation of a function of the coefficients, from the information at each x."""
    regressors = np.array([np.ones(_POINTS), _GRID])
    variance = np.linalg.inv(n * (regressors * information) @ regressors.T / _POINTS)
    return float(np.sqrt(np.array(gradient) @ variance @ gradient))


def _draw_x(random: np.random.Generator, reps: int, n: int) -> Floats:
    return random.uniform(-_REACH, _REACH, (reps, n))


def _first_line(fit: LeastSquares) -> Curve:
    """Return the line of the first replication, from a fit on a constant and x."""
    intercept, slope = (coefficient.flat[0] for coefficient in fit.coefficients)
    return lambda x: intercept + slope * x


def _chances_of_counts(means: Floats) -> tuple[Floats, Floats]:
    """Return the counts that can occur, and Poisson's chance of each at each mean, as (mean, count)."""
    largest = means.max()
    counts = np.arange(np.ceil(largest + _SDS_OF_COUNTS * (np.sqrt(largest) + 1)))
    return counts, np.exp(np.outer(np.log(means), counts) - means[:, None] - gammaln(counts + 1))


@scenario(
    title="Zeros under a logarithm",
    place="beyond the texts, after Santos Silva and Tenreyro 2006",
    lesson="Dropping the zeros of y, or adding 1, before taking logs flattens the slope. Poisson does not.",
    model="y is a Poisson count with the mean typical·exp(slope·x), and x is uniform on −2 to 2",
    parameters={
        "typical": Parameter("Typical count", 1.5, "mean of y at x = 0", by_ratios(0.5, 100), least=0.05, most=100),
        "slope": Parameter(
            "Slope", 0.5, "of the log of the mean", evenly(0, 1, 0.05), least=-1.5, most=1.5, effect=True
        ),
    },
    lead="typical",
    sizes=by_ratios(30, 200),
)
def zeros_in_logs(p: Setting) -> Experiment:
    """Return the experiment that sets Poisson regression against two ways of taking the log of a count."""

    def true_mean(x: Floats) -> Floats:
        return p.typical * np.exp(p.slope * x)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = _draw_x(random, reps, p.n)
        return {"x": x, "y": random.poisson(true_mean(x)).astype(np.float64)}

    def in_logs(batch: SampleBatch) -> LeastSquares:
        is_positive = (batch["y"] > 0).astype(np.float64)
        return LeastSquares(np.log(np.maximum(batch["y"], 1)), (CONSTANT, batch["x"]), is_positive)

    def plus_one(batch: SampleBatch) -> LeastSquares:
        return LeastSquares(np.log1p(batch["y"]), (CONSTANT, batch["x"]))

    def poisson(batch: SampleBatch) -> LeastSquares:
        return last_step(POISSON_FAMILY, batch["y"], np.ones((1, p.n)), batch["x"])

    def fitted_curves(batch: SampleBatch) -> dict[str, Curve]:
        logs, logs_plus_one, log_mean = (_first_line(fit(batch)) for fit in (in_logs, plus_one, poisson))
        return {
            "ols": lambda x: np.exp(logs(x)),
            "plus-one": lambda x: np.expm1(logs_plus_one(x)),
            "poisson": lambda x: np.exp(log_mean(x)),
        }

    means = true_mean(_GRID)
    counts, chances = _chances_of_counts(means)

    def limit(is_used: Floats, outcome: Floats) -> Theory:
        return _line_limit((0, 1), chances @ is_used, chances @ outcome, chances @ outcome**2, p.n)

    methods = {
        "ols": Method(
            f"least squares of log(y) on the rows where y is above 0, {WITH_DEFAULT_INTERVAL}",
            lambda batch: in_logs(batch).estimate(),
            limit(np.sign(counts), np.log(np.maximum(counts, 1))),
        ),
        "plus-one": Method(
            "least squares of log(1 + y) on all rows",
            lambda batch: plus_one(batch).estimate(),
            limit(np.ones_like(counts), np.log1p(counts)),
        ),
        "poisson": Method(
            "Poisson regression of y itself, with its default jackknife interval",
            lambda batch: poisson(batch).estimate(JACKKNIFE),
            large_sample_theory(p.slope, _likelihood_sd((0, 1), means, p.n)),
        ),
    }
    return Experiment(
        p.n,
        p.slope,
        draw,
        methods,
        Scene({"true mean": true_mean}, curves=fitted_curves),
        target="slope of the log of the mean",
        remarks=[f"On average y is 0 in {chances[:, 0].mean():.1%} of the rows."],
    )


def _chance_by_logit(batch: SampleBatch, at: float) -> BatchEstimate:
    """Return the fitted chance at one x, with the interval that is made for the log odds and mapped back."""
    ones = np.ones((1, batch["y"].shape[-1]))
    log_odds = last_step(LOGIT_FAMILY, batch["y"], batch["x"] - at, ones).estimate()

    def sets_at(critical: Floats) -> ConfidenceSets:
        margin = critical * log_odds.std_error
        return ConfidenceSets(expit(log_odds.value - margin), expit(log_odds.value + margin))

    std_error = LOGIT_FAMILY.link.slope(log_odds.value) * log_odds.std_error
    return BatchEstimate(expit(log_odds.value), std_error, log_odds.df, sets_at=sets_at)


def _share_out_of_range(batch: SampleBatch) -> Floats:
    fitted = batch["y"] - batch.fit().residual
    return 100 * np.mean((fitted < 0) | (fitted > 1), axis=-1, keepdims=True)


@scenario(
    title="A line through chances",
    place="beyond the texts",
    lesson="A line through 0s and 1s runs past both bounds, and misses the chance near them. Logit does not.",
    model="y is 1 with the log odds intercept + slope·x and else 0, and x is uniform on −2 to 2",
    parameters={
        "intercept": Parameter("Intercept", 0, "of the true log odds", evenly(-1, 1, 0.1), least=-3, most=3),
        "slope": Parameter("Slope", 1.5, "of the true log odds", evenly(0, 2, 0.1), holds=0, least=-4, most=4),
        "at": Parameter("Predict at", 2, "the x at which to predict", evenly(-2, 2, 0.25), least=-_REACH, most=_REACH),
    },
    lead="slope",
    n=150,
    sizes=by_ratios(50, 200),
)
def linear_probability(p: Setting) -> Experiment:
    """Return the experiment that predicts the chance of a 1 at one x, by a line and by logit."""

    def true_chance(x: Floats) -> Floats:
        return expit(p.intercept + p.slope * x)

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = _draw_x(random, reps, p.n)
        return {"x": x, "y": (random.random(x.shape) < true_chance(x)).astype(np.float64)}

    def fitted_curves(batch: SampleBatch) -> dict[str, Curve]:
        log_odds = _first_line(last_step(LOGIT_FAMILY, batch["y"], np.ones((1, p.n)), batch["x"]))
        return {"ols": _first_line(batch.fit()), "logit": lambda x: expit(log_odds(x))}

    chances = true_chance(_GRID)
    truth = float(true_chance(np.array(p.at)))
    steepness = truth * (1 - truth)
    logit_sd = _likelihood_sd((steepness, steepness * p.at), chances * (1 - chances), p.n)
    methods = {
        "ols": Method(
            f"the fitted line's value there, {WITH_DEFAULT_INTERVAL}",
            lambda batch: LeastSquares(batch["y"], (batch["x"] - p.at, CONSTANT)).estimate(),
            _line_limit((1, p.at), np.ones(_POINTS), chances, chances, p.n),
        ),
        "logit": Method(
            "the chance that logit fits there",
            lambda batch: _chance_by_logit(batch, p.at),
            large_sample_theory(truth, logit_sd),
        ),
    }
    outside = SampleTally(_share_out_of_range, "On average the line leaves 0 to 1 in {:.1f}% of the rows.")
    return Experiment(
        p.n,
        truth,
        draw,
        methods,
        Scene({"true chance": true_chance}, curves=fitted_curves),
        target=f"chance that y is 1 at x = {p.at:g}",
        tallies={"percent_outside": outside},
    )
