"""Scenarios with rows in time: series that wander, and a treatment that starts at different times."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.batched.panels import WithinRegression, cohort_contrasts, contrast_of_means
from leastwise.simulation.experiment import (
    Columns,
    Curve,
    Experiment,
    Method,
    PointCloud,
    SampleBatch,
    Scene,
    Theory,
    straight_line,
)
from leastwise.simulation.parameters import Parameter, by_ratios, evenly, positive
from leastwise.simulation.scenarios.parts import R_SQUARED, normal_theory, ols, other_intervals, true_line
from leastwise.simulation.scenarios.scenario import LINE, LINE_MODEL, Setting, scenario
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.leverage.variances import CR2, HC2

_MOST_ROWS = 2_000_000
_FEWEST_IN_COHORT = 2  # which its variance needs


@scenario(
    title="Spurious regression",
    place="slide 18",
    lesson="Two series that wander seem related even when they are not, however long they run.",
    model=f"{LINE_MODEL}, where x and e are independent random walks",
    parameters={
        "intercept": LINE["intercept"],
        "slope": LINE["slope"].with_default(0),
        "sigma": positive("Steps of the error", 1, "standard deviation of each step of e"),
        "x_sd": positive("Steps of x", 1, "standard deviation of each step of x"),
    },
    lead="n",
    sizes=by_ratios(10, 200),
)
def spurious_regression(p: Setting) -> Experiment:
    """Return the experiment that regresses one random walk on another, in levels and in differences."""

    def draw(random: np.random.Generator, reps: int) -> Columns:
        x = random.normal(0, p.x_sd, (reps, p.n)).cumsum(axis=1)
        errors = random.normal(0, p.sigma, (reps, p.n)).cumsum(axis=1)
        return {"x": x, "y": p.intercept + p.slope * x + errors, "period": np.arange(1.0, p.n + 1)[None]}

    methods = {
        "ols": ols(Theory(p.slope)),
        **other_intervals(Theory(p.slope), CLASSICAL),
        "differences": Method(
            f"diff(y) on diff(x), with the {HC2.name} interval",
            lambda batch: LeastSquares(np.diff(batch["y"]), (CONSTANT, np.diff(batch["x"]))).estimate(),
            normal_theory(p.slope, p.sigma, p.x_sd, p.n - 1),
        ),
    }
    remark = "The spread of ols does not shrink as n grows, though its intervals do (Granger and Newbold 1974)."
    scene = Scene(true_line(p))
    return Experiment(p.n, p.slope, draw, methods, scene, remarks=[remark], tallies={"r_squared": R_SQUARED})


@scenario(
    title="Staggered treatment",
    place="beyond the two texts",
    lesson="Where treatment starts at different times and its effect grows, the two-way regression is biased.",
    model="y = unit effect + period effect + treatment effect + e for each of n units, "
    "and x is 1 once a unit is treated",
    parameters={
        "effect": Parameter("Average effect", 2, "averaged over all treated rows", evenly(0, 4, 0.25), effect=True),
        "growth": Parameter(
            "Growth of the effect",
            1,
            "rise in the effect each period, over its first",
            evenly(0, 2, 0.1),
            holds=0,
            least=0,
            most=1000,
        ),
        "periods": Parameter("Periods", 10, "how many there are", evenly(8, 20, 1), least=3, most=100, whole=True),
        "early": Parameter(
            "Start of the early cohort",
            3,
            "first treated period of one cohort",
            evenly(2, 6, 1),
            least=2,
            most=100,
            whole=True,
        ),
        "late": Parameter(
            "Start of the late cohort", 7, "and of the other", evenly(4, 10, 1), least=3, most=100, whole=True
        ),
        "never": Parameter(
            "Share never treated", 0.2, "share of the units never treated", evenly(0, 0.8, 0.1), least=0, most=1
        ),
        "sigma": LINE["sigma"].with_default(1),
        "persistence": Parameter(
            "Persistence of the errors",
            0.5,
            "correlation of a unit's neighbouring errors",
            evenly(0, 0.9, 0.1),
            least=-0.99,
            most=0.99,
        ),
    },
    n=50,
    lead="growth",
    sizes=by_ratios(20, 150),
)
def staggered_adoption(p: Setting) -> Experiment:
    """Return the experiment that compares two-way fixed effects with an event study, on a balanced panel."""
    panel = _StaggeredPanel(p)
    two_way = WithinRegression(panel.fixed_columns["x"], p.periods, two_way=True)
    contrasts = cohort_contrasts([p.early, p.late], panel.sizes, p.periods)
    event_study_weights = np.repeat(contrasts / np.array(panel.sizes)[:, None], panel.sizes, axis=0)
    methods = {
        "ols": Method(
            f"y ~ x with unit and period effects, and {CR2.name} by unit",
            lambda batch: two_way.estimate(batch["y"]),
            panel.theory(two_way.linear_weights[0]),
        ),
        "event-study": Method(
            "the average of an event study, with its default interval",
            lambda batch: contrast_of_means(batch["y"], contrasts, panel.sizes),
            panel.theory(event_study_weights),
        ),
    }

    def flat_lines(batch: SampleBatch) -> dict[str, Curve]:
        return {name: straight_line(method.compute(batch).value, 0.0) for name, method in methods.items()}

    scene = Scene(
        {"true effect": panel.effect_path},
        clouds=[PointCloud("treated rows", lambda batch: batch["x"], columns=("since", "gain"))],
        axes=("periods since treatment started", "y less the unit and period effects"),
        curves=flat_lines,
    )
    remark = "ols also takes the early cohort as a control for the late one, while its effect is still growing."
    return Experiment(
        p.n, p.effect, panel.draw, methods, scene, target="average effect", remarks=[remark], rows_per_unit=p.periods
    )


class _StaggeredPanel:
    """Two treated cohorts and a control group, with AR(1) errors in each unit. Its tables are (units, periods)."""

    def __init__(self, p: Setting) -> None:
        self.sizes = _cohort_sizes(p)
        period = np.arange(1.0, p.periods + 1)
        first_treated = np.repeat([p.early, p.late, np.nan], self.sizes)[:, None]
        since = period - first_treated
        is_treated = since >= 0
        columns = {
            "x": is_treated.astype(np.float64),
            "unit": np.arange(1, p.n + 1)[:, None],
            "period": period,
            "first": first_treated,
            "since": since,
        }
        self.fixed_columns = {
            name: np.broadcast_to(table, since.shape).reshape(1, -1) for name, table in columns.items()
        }

        # The effect in the first treated period is set so that the average over all treated rows is `effect`.
        first_effect = p.effect / (1 + p.growth * since[is_treated]).mean()
        self.effect_path = straight_line(first_effect, first_effect * p.growth)
        self.effects = np.where(is_treated, self.effect_path(since), 0.0)

        lags = np.abs(np.subtract.outer(np.arange(p.periods), np.arange(p.periods)))
        self.error_root = p.sigma * np.linalg.cholesky(p.persistence**lags)

    def draw(self, random: np.random.Generator, reps: int) -> Columns:
        """Return a batch of samples. "gain" is the treatment effect plus the error."""
        units, periods = self.effects.shape
        gain = self.effects + random.standard_normal((reps, units, periods)) @ self.error_root.T
        unit_effects = random.standard_normal((reps, units, 1))
        period_effects = random.standard_normal((reps, 1, periods))
        y = unit_effects + period_effects + gain
        return {"y": y.reshape(reps, -1), **self.fixed_columns, "gain": gain.reshape(reps, -1)}

    def theory(self, weights: Floats) -> Theory:
        """Return the theory of the estimator Σ weights·y, whose weights cancel the unit and period effects."""
        return Theory(float((weights * self.effects).sum()), float(np.linalg.norm(weights @ self.error_root)))


def _cohort_sizes(p: Setting) -> list[int]:
    """Return how many units are treated early, late and never."""
    if not p.early < p.late <= p.periods:
        raise LeastwiseError(
            f"early ({p.early}) must be below late ({p.late}), and that at most periods ({p.periods})."
        )
    if p.n < 3 * _FEWEST_IN_COHORT or p.n * p.periods > _MOST_ROWS:
        raise LeastwiseError(f"Here n counts units, and runs from 6 to {_MOST_ROWS // p.periods:,}.")
    never = max(round(p.never * p.n), _FEWEST_IN_COHORT)
    never = min(never, p.n - 2 * _FEWEST_IN_COHORT)
    early = (p.n - never) // 2
    return [early, p.n - never - early, never]
