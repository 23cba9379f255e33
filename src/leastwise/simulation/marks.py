"""What the panels of a simulation share: each estimator's look, the histogram's bins and the legend."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from leastwise.arrays import Floats
from leastwise.output.plots.style import INK, MARKERS, PALETTE
from leastwise.simulation.records import SimulationFields, main_run

TRUTH: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1.3}
DASHES = ("--", ":", "-.")


class Symbol(NamedTuple):
    """How an estimator is marked, which is the same in every panel."""

    colour: str
    marker: str


def symbol(result: SimulationFields, name: str) -> Symbol:
    """Return an estimator's symbol. Those with estimates of their own get the first colours."""
    methods = main_run(result).experiment.methods
    names = sorted(methods, key=lambda key: bool(methods[key].same_as))
    index = names.index(name) if name in names else len(names)
    return Symbol(PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)])


def add_legend(ax: Axes) -> None:
    """Put the legend below the panel, where it can hide nothing, in as many columns as its labels leave room for."""
    _, labels = ax.get_legend_handles_labels()
    lengths = [len(label) for label in labels]
    if len(lengths) == 4 and sum(lengths) < 36:
        columns = 4
    elif max(lengths, default=0) > 17:
        columns = 2
    else:
        columns = 3
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=columns, columnspacing=1.2)


def layer(index: int) -> dict[str, Any]:
    """Return the look of a panel's line, counted from 0.

    Estimators often agree. So each line lies under those before it, and is paler and wider, to show on either side.
    """
    if index == 0:
        return {"linewidth": 1.8, "zorder": 2.9}
    return {"linewidth": 3.8 if index == 1 else 5.2, "alpha": 0.5, "zorder": 2.9 - index / 100}


def histogram(estimates: Floats) -> tuple[Floats, Floats]:
    """Return the heights and the edges of bins. The far tails are left out, since a variance may be infinite."""
    values = estimates[np.isfinite(estimates)]
    if not len(values):
        return np.zeros(1), np.zeros(2)
    bins = int(np.clip(2 * len(estimates) ** (1 / 3), 5, 80))
    lowest, lower_quartile, upper_quartile, highest = np.quantile(values, [0.001, 0.25, 0.75, 0.999])
    reach = 3 * (upper_quartile - lower_quartile)
    span = (max(lowest, lower_quartile - reach), min(highest, upper_quartile + reach))
    counts, edges = np.histogram(values, bins, span)
    return counts / len(values) / np.diff(edges), edges
