"""Distributions: a column's histogram, and that of a test's statistic."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from leastwise.output.plots.draw.frame import add_frame
from leastwise.output.plots.records import HistogramChart, HypothesisChart
from leastwise.output.plots.style import BLUE, INK, VERMILION, legend_label, series_look

# Each level has a stretch of 1 on the axis. Its bars share the middle of that.
_BARS_WIDTH = 0.8
_BARS_MARGIN = 0.1


def paint_histogram(ax: Axes, chart: HistogramChart, is_alone: bool) -> None:
    """Draw bars. The groups of a column of numbers are outlines instead, so that none hides another."""
    starts = chart.edges[:-1]
    if chart.is_split:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    for index, (name, heights) in enumerate(chart.heights.items()):
        colour, _ = series_look(index)
        label = legend_label(name)
        if chart.groups:
            width = _BARS_WIDTH / len(chart.heights)
            ax.bar(starts + _BARS_MARGIN + index * width, heights, width, align="edge", color=colour, label=label)
        elif chart.is_split:
            ax.stairs(heights, chart.edges, fill=True, color=colour, alpha=0.15)
            ax.stairs(heights, chart.edges, color=colour, label=label, linewidth=1.5)
        else:
            widths = np.diff(chart.edges)
            ax.bar(starts, heights, widths, align="edge", color=colour, edgecolor="white", linewidth=0.5)
    ax.grid(False, axis="x")
    if chart.is_whole and not chart.groups:
        ax.locator_params("x", integer=True)
    add_frame(ax, chart, is_alone)


def paint_hypothesis(ax: Axes, chart: HypothesisChart, is_alone: bool) -> None:
    """Draw the density, shade where the test rejects, hatch the p-value, and mark the statistic."""
    curve = chart.distribution
    ax.plot(curve.x, curve.density, color=INK, linewidth=1.3, label=curve.label)
    for rejecting, beyond in chart.tails:
        ax.fill_between(rejecting.x, rejecting.density, color=VERMILION, alpha=0.3, linewidth=0, label=rejecting.label)
        ax.fill_between(
            beyond.x, beyond.density, facecolor="none", edgecolor=BLUE, hatch="////", linewidth=0, label=beyond.label
        )

    _, reach = chart.x_limits
    if abs(chart.statistic) < reach:
        ax.axvline(chart.statistic, color=BLUE, label=chart.statistic_label)
    else:
        edge = math.copysign(reach, chart.statistic)
        arrow = ">" if chart.statistic > 0 else "<"
        label = f"{chart.statistic_label}, off the scale"
        ax.plot(edge, 0, arrow, color=BLUE, clip_on=False, label=label, markersize=9, zorder=5)
    ax.set(xlim=chart.x_limits, ylim=(0, None), yticks=[])
    ax.grid(False)
    add_frame(ax, chart, is_alone)
