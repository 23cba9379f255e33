"""Estimates with their intervals: by term, or along a column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.markers import CARETLEFT, CARETRIGHT

from leastwise.output.plots.draw import frame
from leastwise.output.plots.draw.clouds import MOST_VECTOR_POINTS
from leastwise.output.plots.records import BinnedChart, CoefficientChart, LinesChart
from leastwise.output.plots.style import INK, VERMILION, legend_label, literal, series_look
from leastwise.output.sets import pieces_of

_MOST_MARKED_POINTS = 12  # of a line, up to which each is marked


class _IntervalBar(NamedTuple):
    """One piece of a confidence set in a coefficient plot. Either end may be infinite."""

    height: float
    low: float
    high: float
    colour: str


def _paint_bars(ax: Axes, bars: Sequence[_IntervalBar]) -> None:
    """Draw horizontal bars. An open end is an arrow, beyond every end that is not."""
    if not bars:
        return
    heights, lows, highs, colours = zip(*bars, strict=True)
    ends = np.array([lows, highs])  # 2 × bars
    finite = np.array([0.0, *ends[np.isfinite(ends)], *ax.dataLim.intervalx])
    overshoot = 0.15 * (np.ptp(finite) or 1.0)
    drawn = ends.clip(finite.min() - overshoot, finite.max() + overshoot)
    ax.hlines(heights, drawn[0], drawn[1], list(colours), zorder=1.9)
    for side, bar in np.argwhere(np.isinf(ends)):
        arrow = CARETRIGHT if side else CARETLEFT
        ax.plot(drawn[side, bar], heights[bar], marker=arrow, color=colours[bar], markersize=8)


def paint_coefficients(ax: Axes, chart: CoefficientChart, is_alone: bool) -> None:
    """Draw the terms from the top down, with the models' marks one under another at each."""
    count = len(chart.models)
    gap = min(0.2, 0.7 / count)  # between models, where terms are 1 apart
    if chart.has_zero_rule:
        ax.axvline(0, color=INK, linewidth=0.8)
    bars = []
    for index, (heading, rows) in enumerate(chart.models.items()):
        colour, marker = series_look(index)
        shift = gap * (index - (count - 1) / 2)
        row_at = {place + shift: rows[term] for place, term in enumerate(chart.terms) if term in rows}
        for height, row in row_at.items():
            bars += [_IntervalBar(height, low, high, colour) for low, high in pieces_of(row) or ()]
        estimates = [row.estimate for row in row_at.values()]
        label = legend_label(heading) if count > 1 else ""
        ax.plot(estimates, list(row_at), marker, color=colour, markersize=5, label=label)
    _paint_bars(ax, bars)

    width, _ = frame.inches(ax)
    labels = [literal(label, int(width * 5)) for label in chart.terms.values()]  # about a third of the width
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    ax.set(xlabel=literal(chart.x_label, 50), ylabel=literal(chart.y_label))
    longest = max(len(line) for label in labels for line in label.split("\n"))
    labels_inches = longest / 16
    frame.add_title(ax, chart, room=1 - labels_inches / width)
    frame.add_legend(ax, is_alone)


def paint_lines(ax: Axes, chart: LinesChart, is_alone: bool) -> None:
    """Draw each line in its band. Where x counts groups, the lines become marks and bars that stand side by side."""
    if chart.has_zero_rule:
        ax.axhline(0, color=INK, linewidth=0.8)
    for index, (label, line) in enumerate(chart.lines.items()):
        colour, marker = series_look(index)
        if line.points is not None:
            rows = line.points
            is_image = len(rows.x) > MOST_VECTOR_POINTS
            ax.scatter(rows.x, rows.y, 12, colour, marker=marker, alpha=0.35, linewidths=0, rasterized=is_image)
        if chart.groups:
            x = line.x + 0.5 * ((index + 0.5) / len(chart.lines) - 0.5)
            ax.vlines(x, line.low, line.high, colour)
            line_format = marker
        else:
            x = line.x
            ax.fill_between(x, line.low, line.high, color=colour, alpha=0.2, linewidth=0)
            line_format = f"{marker}-" if len(x) <= _MOST_MARKED_POINTS else "-"
        ax.plot(x, line.y, line_format, color=colour, markersize=5, label=legend_label(label))
    frame.add_frame(ax, chart, is_alone)


def paint_binned(ax: Axes, chart: BinnedChart, is_alone: bool) -> None:
    """Draw each group's means with any intervals, over its line."""
    for index, (label, group) in enumerate(chart.series.items()):
        colour, marker = series_look(index)
        means = group.means
        if group.line:
            ax.plot(group.line.x, group.line.y, color=colour if label else VERMILION, linewidth=1.4)
        if group.margins is not None:
            ax.vlines(means.x, means.y - group.margins, means.y + group.margins, colour, linewidth=1.2)
        ax.plot(means.x, means.y, marker, color=colour, markersize=5, label=legend_label(label))
    frame.add_frame(ax, chart, is_alone)
