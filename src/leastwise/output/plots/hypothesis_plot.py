"""A test's picture: the distribution under the hypothesis, where it rejects, and where the statistic fell."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from leastwise.errors import LeastwiseError, quoted
from leastwise.model.contrasts.distributions import with_critical_value
from leastwise.model.results import Contrast, JointTest
from leastwise.output.numbers import degrees, p_clause, significance_percent, statistic
from leastwise.output.plots.draw import picture
from leastwise.output.plots.records import DensityCurve, HypothesisChart, Tail
from leastwise.writing import PathLike

_CURVE_POINTS = 400
_TAIL_POINTS = 200
# The signs of the tails in which a t test rejects.
_SIDES = {"less": (-1.0,), "greater": (1.0,), "two-sided": (-1.0, 1.0)}


class _NullDistribution(NamedTuple):
    """The distribution of a test's statistic, if the hypothesis is true."""

    letter: str  # the statistic's
    name: str
    law: Any  # SciPy's frozen distribution
    sides: tuple[float, ...]  # the signs of the tails in which the test rejects


def _null_distribution(test: Contrast | JointTest) -> _NullDistribution:
    """Return the distribution of the test's statistic when the hypothesis is true."""
    if isinstance(test, JointTest):
        if math.isfinite(test.df_den):
            law = stats.f(test.df_num, test.df_den)
        else:
            law = stats.chi2(test.df_num, scale=1 / test.df_num)
        return _NullDistribution("F", f"F({test.df_num}, {degrees(test.df_den)})", law, _SIDES["greater"])
    sides = _SIDES[test.alternative]
    if math.isfinite(test.df):
        return _NullDistribution("t", f"t({degrees(test.df)})", stats.t(test.df), sides)
    return _NullDistribution("z", "normal", stats.t(test.df), sides)


def _reach(test: Contrast | JointTest) -> float:
    """Return how far from 0 the axis runs: well past the critical value, and a little past the statistic.

    A statistic far beyond the critical value would flatten the curve, so an arrow stands for it.
    """
    least = max(1.7 * abs(test.critical_value), 3.5)
    return float(np.clip(1.15 * abs(test.statistic), least, 2.5 * least))


def _hypothesis_chart(test: Contrast | JointTest) -> HypothesisChart:
    """Return the chart of a statistic against its null distribution, or refuse a test that has none."""
    test = with_critical_value(test, test.level)
    if math.isnan(test.statistic):
        raise LeastwiseError(f"The test of {quoted(test.name)} has no statistic, so there is nothing to draw.")
    if math.isnan(test.critical_value):
        raise LeastwiseError(
            f"The p-value of {quoted(test.name)} is not from a t distribution. Test with method='wald'."
        )

    null = _null_distribution(test)
    reach = _reach(test)
    is_joint = isinstance(test, JointTest)
    is_two_sided = len(null.sides) == 2
    # The density of F may be infinite at 0, so its curve starts just after.
    grid = np.linspace(reach / 200 if is_joint else -reach, reach, _CURVE_POINTS)
    observed = abs(test.statistic) if is_two_sided else test.statistic * null.sides[0]

    def area(label: str, side: float, start: float) -> DensityCurve:
        x = side * np.linspace(min(start, reach), reach, _TAIL_POINTS)
        # The legend names the areas of the first side alone.
        return DensityCurve(label if side == null.sides[0] else "", x, null.law.pdf(x))

    sign = "±" if is_two_sided else ""
    rejection = f"rejects at {significance_percent(test.level)}: beyond {sign}{statistic(test.critical_value)}"
    tails = [
        Tail(
            rejecting=area(rejection, side, abs(test.critical_value)),
            beyond=area(p_clause(test.p_value), side, max(observed, grid[0])),
        )
        for side in null.sides
    ]
    return HypothesisChart(
        title=f"Test of {test.name}",
        x_label=null.letter,
        y_label="density",
        note=f"Under {test.vcov}.",
        distribution=DensityCurve(f"{null.name}, if the hypothesis is true", grid, null.law.pdf(grid)),
        tails=tails,
        statistic=test.statistic,
        statistic_label=f"{null.letter} = {statistic(test.statistic)}",
        x_limits=(0 if is_joint else -reach, reach),
    )


def plot_test(test: Contrast | JointTest, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw a test, with the user's captions in `texts`."""
    return picture(_hypothesis_chart(test), texts, ax, path)
