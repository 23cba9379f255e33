"""Columns as lines over time."""

import numpy as np
from matplotlib.axes import Axes

from leastwise.arrays import Flags, Floats
from leastwise.output.plots.draw.frame import add_frame
from leastwise.output.plots.records import MOST_NAMED_PATHS, PathsChart
from leastwise.output.plots.style import BLUE, PALETTE, legend_label, series_look

_MOST_MARKED_TIMES = 12
_DASHES = ("-", "--")  # for the first round of the colours, and for the second


def _stands_alone(values: Floats) -> Flags:
    """Say which values have no neighbour to be joined to, so that a line alone would not show them."""
    is_known = np.pad(np.isfinite(values), 1)
    return is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]


def paint_paths(ax: Axes, chart: PathsChart, is_alone: bool) -> None:
    """Draw a line for each path. Too many to tell apart are drawn alike, and go unnamed."""
    are_named = len(chart.paths) <= MOST_NAMED_PATHS
    for index, (label, path) in enumerate(chart.paths.items()):
        colour, marker = series_look(index) if are_named else (BLUE, ".")
        is_marked = _stands_alone(path.means) | (len(path.times) <= _MOST_MARKED_TIMES)
        (line,) = ax.plot(path.times, path.means, color=colour, linewidth=1.5)
        if is_marked.any():
            line.set(marker=marker, markersize=4, markevery=is_marked)
        if are_named:
            line.set(label=legend_label(label), linestyle=_DASHES[index // len(PALETTE)])
        else:
            line.set(linewidth=0.8, alpha=0.4)
        if chart.has_ranges:
            ax.fill_between(path.times, path.lows, path.highs, color=colour, alpha=0.2, linewidth=0)
    if all((path.times == path.times.round()).all() for path in chart.paths.values()):
        ax.locator_params("x", integer=True, steps=[1, 2, 5, 10])
    add_frame(ax, chart, is_alone)
