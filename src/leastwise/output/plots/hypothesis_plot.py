"""A test's picture: the distribution under the hypothesis, where it rejects, and where the statistic fell."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from leastwise.errors import LeastwiseError, quoted
from leastwise.model.results import Contrast, JointTest
from leastwise.model.wald import with_critical_value
from leastwise.output.numbers import degrees, percent, statistic
from leastwise.output.plots import draw, style
from leastwise.output.text.summary import p_clause
from leastwise.writing import PathLike


def plot_test(test: Contrast | JointTest, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    test = with_critical_value(test, test.level)
    if math.isnan(test.statistic):
        raise LeastwiseError(f"The test of {quoted(test.name)} has no statistic, so there is nothing to draw.")
    if math.isnan(critical := test.critical_value):
        raise LeastwiseError(
            f"The p-value of {quoted(test.name)} is not from a t distribution. Test with method='wald'."
        )
    if isinstance(test, JointTest):
        letter, sides, shape = "F", [1.0], f"F({test.df_num}, {degrees(test.df_den)})"
        law = (
            stats.f(test.df_num, test.df_den)
            if math.isfinite(test.df_den)
            else stats.chi2(test.df_num, scale=1 / test.df_num)
        )
    else:
        letter, sides = (
            "t" if math.isfinite(test.df) else "z",
            {"less": [-1.0], "greater": [1.0]}.get(test.alternative, [-1.0, 1.0]),
        )
        law, shape = stats.t(test.df), f"t({degrees(test.df)})" if math.isfinite(test.df) else "normal"
    # A statistic far beyond the critical value would flatten the curve, so an arrow stands for it.
    least = max(1.7 * abs(critical), 3.5)
    reach = float(np.clip(1.15 * abs(test.statistic), least, 2.5 * least))
    grid = np.linspace(reach / 200 if letter == "F" else -reach, reach, 400)
    observed = test.statistic * sides[0] if len(sides) == 1 else abs(test.statistic)
    with style.drawing(ax) as axes:
        axes.plot(grid, law.pdf(grid), color=style.INK, linewidth=1.3, label=f"{shape}, if the hypothesis is true")
        for side in sides:
            first = side == sides[0]
            rejecting, beyond = (
                side * np.linspace(min(start, reach), reach, 200) for start in (abs(critical), max(observed, grid[0]))
            )
            label = (
                f"rejects at {percent(round(1 - test.level, 12))}: beyond {'±' * (len(sides) - 1)}{statistic(critical)}"
            )
            axes.fill_between(
                rejecting, law.pdf(rejecting), color=style.VERMILION, alpha=0.3, linewidth=0, label=label * first
            )
            axes.fill_between(
                beyond,
                law.pdf(beyond),
                facecolor="none",
                edgecolor=style.BLUE,
                hatch="////",
                linewidth=0,
                label=p_clause(test.p_value) * first,
            )
        label = f"{letter} = {statistic(test.statistic)}"
        if abs(test.statistic) < reach:
            axes.axvline(test.statistic, color=style.BLUE, label=label)
        else:
            marker = ">" if test.statistic > 0 else "<"
            axes.plot(
                math.copysign(reach, test.statistic),
                0,
                marker,
                color=style.BLUE,
                clip_on=False,
                label=f"{label}, off the scale",
                markersize=9,
                zorder=5,
            )
        axes.set(xlim=(0 if letter == "F" else -reach, reach), ylim=(0, None), yticks=[])
        axes.grid(False)
        words = {"title": f"Test of {test.name}", "x_label": letter, "y_label": "density"} | dict(texts)
        draw.finish(axes, **words, note=f"Under {test.vcov}.", alone=ax is None, groups=(), dated=(False, False))
    return style.handed_over(style.figure_of(axes), path)
