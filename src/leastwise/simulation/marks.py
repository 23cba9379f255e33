"""What the panels of a simulation share: each estimator's look, and the histogram's bins."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.output.plots.panel import Look
from leastwise.output.plots.style import INK, series_look
from leastwise.simulation.records import SimulationFields, main_run

TRUTH = Look(INK, "truth", width=1.3, dashes="--", layer=2.95)
DASHES = ("--", ":", "-.")


def look_of(result: SimulationFields, name: str) -> Look:
    """Return an estimator's look, which is the same in every panel. Those with estimates of their own come first."""
    methods = main_run(result).experiment.methods
    names = sorted(methods, key=lambda key: bool(methods[key].same_as))
    colour, marker = series_look(names.index(name) if name in names else len(names))
    return Look(colour, name, marker=marker)


def layered(look: Look, index: int) -> Look:
    """Return the look of a panel's line, counted from 0.

    Estimators often agree. So each line lies under those before it, and is paler and wider, to show on either side.
    """
    if index == 0:
        return look._replace(layer=2.9)
    return look._replace(width=3.8 if index == 1 else 5.2, opacity=0.5, layer=2.9 - index / 100)


def unlabelled(look: Look) -> Look:
    """Return the look for a further mark of something that the legend has already."""
    return look._replace(label="")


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
