"""Scenarios with rows in time: series that wander, and a treatment that starts at different times."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.estimators import LeastSquares
from leastwise.simulation.batched.panels import Within, cohort_contrasts, group_means
from leastwise.simulation.experiment import (
    Batch,
    Columns,
    Curve,
    Experiment,
    Method,
    Points,
    Scene,
    Tally,
    Theory,
    straight,
)
from leastwise.simulation.parameters import LINE, Parameter, positive
from leastwise.simulation.scenarios.catalogue import MODEL, Setting, normal_theory, ols, others, scenario, true_line
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.leverage.variances import CR2, HC2

_MOST_ROWS = 2_000_000


@scenario(
    "Two series that wander seem related even when they are not, however long they run.",
    f"{MODEL}, where x and e are independent random walks",
    {},
    intercept=LINE["intercept"],
    slope=LINE["slope"].at(0),
    sigma=positive(1, "standard deviation of each step of e"),
    x_sd=positive(1, "standard deviation of each step of x"),
)
def spurious_regression(p: Setting) -> Experiment:
    def draw(random: np.random.Generator, reps: int) -> Columns:
        x, errors = (random.normal(0, sd, (reps, p.n)).cumsum(axis=1) for sd in (p.x_sd, p.sigma))
        return {"x": x, "y": p.intercept + p.slope * x + errors, "period": np.arange(1.0, p.n + 1)[None]}

    methods = {
        "ols": ols(Theory(p.slope)),
        **others(Theory(p.slope), CLASSICAL),
        "differences": Method(
            f"diff(y) on diff(x), with the {HC2.name} interval",
            lambda batch: LeastSquares(np.diff(batch["y"]), (None, np.diff(batch["x"]))).under(),
            normal_theory(p.slope, p.sigma, p.x_sd, p.n - 1),
        ),
    }
    tallies = {"r_squared": Tally(lambda batch: batch.fit().r_squared, "The R² of ols averages {:.2f}.")}
    remark = "The spread of ols does not shrink as n grows, though its intervals do (Granger and Newbold 1974)."
    return Experiment(p.n, p.slope, draw, methods, Scene(true_line(p)), remarks=[remark], tallies=tallies)


def _cohort_sizes(p: Setting) -> list[int]:
    """Of the early, the late and those never treated."""
    if not p.early < p.late <= p.periods:
        raise LeastwiseError(
            f"early ({p.early}) must be below late ({p.late}), and that at most periods ({p.periods})."
        )
    if p.n < 6 or p.n * p.periods > _MOST_ROWS:
        raise LeastwiseError(f"Here n counts units, and runs from 6 to {_MOST_ROWS // p.periods:,}.")
    never = min(max(round(p.never * p.n), 2), p.n - 4)
    early = (p.n - never) // 2
    return [early, p.n - never - early, never]


@scenario(
    "Where treatment starts at different times and its effect grows, the two-way regression is biased.",
    "y = unit effect + period effect + treatment effect + e for each of n units, and x is 1 once a unit is treated",
    {},
    n=50,
    effect=Parameter(2, "averaged over all treated rows", effect=True),
    growth=Parameter(1, "rise in the effect each period, over its first", 0, 1000),
    periods=Parameter(10, "how many there are", 3, 100, whole=True),
    early=Parameter(3, "first treated period of one cohort", 2, 100, whole=True),
    late=Parameter(7, "and of the other", 3, 100, whole=True),
    never=Parameter(0.2, "share of the units never treated", 0, 1),
    sigma=LINE["sigma"].at(1),
    persistence=Parameter(0.5, "correlation of a unit's neighbouring errors", -0.99, 0.99),
)
def staggered_adoption(p: Setting) -> Experiment:
    sizes, times = _cohort_sizes(p), np.arange(1.0, p.periods + 1)
    firsts = np.repeat([p.early, p.late, np.nan], sizes)[:, None]
    since = times - firsts
    treated = since >= 0
    scale = p.effect / (1 + p.growth * since[treated]).mean()
    path = straight(scale, scale * p.growth)
    effects = np.where(treated, path(since), 0.0)
    correlations = p.persistence ** np.abs(np.subtract.outer(np.arange(p.periods), np.arange(p.periods)))
    root = p.sigma * np.linalg.cholesky(correlations)
    fixed = {
        "x": 1.0 * treated,
        "unit": np.arange(1, p.n + 1)[:, None],
        "period": times,
        "first": firsts,
        "since": since,
    }
    design = {name: np.broadcast_to(column, since.shape).reshape(1, -1) for name, column in fixed.items()}

    def draw(random: np.random.Generator, reps: int) -> Columns:
        gain = effects + random.standard_normal((reps, *since.shape)) @ root.T
        levels = random.standard_normal((reps, p.n, 1)) + random.standard_normal((reps, 1, p.periods))
        return {"y": (levels + gain).reshape(reps, -1), **design, "gain": gain.reshape(reps, -1)}

    def theory(weights: Floats) -> Theory:
        return Theory(float((weights * effects).sum()), float(np.linalg.norm(weights @ root)))

    two_way, contrasts = (
        Within(design["x"], p.periods, two_way=True),
        cohort_contrasts([p.early, p.late], sizes, p.periods),
    )
    methods = {
        "ols": Method(
            f"y ~ x with unit and period effects, and {CR2.name} by unit",
            lambda batch: two_way.fit(batch["y"]),
            theory(two_way.linear_weights[0]),
        ),
        "event-study": Method(
            "the average of an event study, with its default interval",
            lambda batch: group_means(batch["y"], contrasts, sizes),
            theory(np.repeat(contrasts / np.array(sizes)[:, None], sizes, axis=0)),
        ),
    }

    def levels(batch: Batch) -> dict[str, Curve]:
        return {name: straight(method.compute(batch).value, 0.0) for name, method in methods.items()}

    cloud = Points("treated rows", lambda batch: batch["x"], ("since", "gain"))
    axes = ("periods since treatment started", "y less the unit and period effects")
    scene = Scene({"true effect": path}, clouds=[cloud], axes=axes, curves=levels)
    remark = "ols also takes the early cohort as a control for the late one, while its effect is still growing."
    return Experiment(p.n, p.effect, draw, methods, scene, "average effect", [remark], rows_each=p.periods)
