"""Estimates with their intervals: by term, along a column, or by event time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.markers import CARETLEFT, CARETRIGHT
from matplotlib.ticker import MaxNLocator

from leastwise.output.plots.draw import frame
from leastwise.output.plots.draw.clouds import CURVE_LOOKS, MOST_VECTOR_POINTS
from leastwise.output.plots.records import CoefficientChart, EventChart, LinesChart
from leastwise.output.plots.style import INK, VERMILION, legend_label, literal, series_look
from leastwise.output.sets import pieces_of

_MOST_MARKED_POINTS = 12  # of a line, up to which each is marked
_STUDY_STEP = 0.16  # periods, by which a further event study steps aside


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


class _DrawnStudy(NamedTuple):
    """An event study that is on some axes. Its lines are held weakly, so that the figure can be freed."""

    chart: EventChart
    dots: ref[Line2D]
    average: ref[Line2D] | None


_STUDIES: WeakKeyDictionary[Axes, list[_DrawnStudy]] = WeakKeyDictionary()


def _paint_study(ax: Axes, chart: EventChart, earlier: int) -> _DrawnStudy:
    """Draw a study after `earlier` others. Each has a look of its own, and steps aside so as to hide no interval."""
    colour, marker = series_look(earlier)
    direction = 1 if earlier % 2 else -1
    aside = _STUDY_STEP * math.ceil(earlier / 2) * direction
    times = np.array(list(chart.rows))
    estimates, lows, highs = np.array([(row.estimate, row.conf_low, row.conf_high) for row in chart.rows.values()]).T
    width, _ = frame.inches(ax)
    size = float(np.clip(width * 40 / len(times), 2, 5))
    look: dict[str, Any] = {"color": colour, "markersize": size, "zorder": 4}

    ax.vlines(times + aside, lows, highs, colour, linewidth=size / 3.5, zorder=3)
    (dots,) = ax.plot(times + aside, estimates, marker, label=chart.interval_label, **look)
    if chart.reference is not None:
        ax.plot(chart.reference + aside, 0, marker, mfc="white", label="" if earlier else "reference", **look)
    if times.max() < 0:
        return _DrawnStudy(chart, ref(dots), None)
    ends = [max(chart.start, times.min() - 0.5), times.max() - chart.start]
    label = "" if earlier else "average after"
    (average,) = ax.plot(ends, [chart.average, chart.average], color=VERMILION, linewidth=1.2, label=label)
    return _DrawnStudy(chart, ref(dots), ref(average))


def _tell_apart(studies: Sequence[_DrawnStudy]) -> None:
    """Name each study for the legend, and give each average its study's colour."""
    names = [study.chart.name for study in studies]
    for place, study in enumerate(studies, start=1):
        dots = study.dots()
        if dots is None:
            continue
        name = study.chart.name
        if names.count(name) > 1:
            name = f"({place}) {name}"
        dots.set_label(f"{legend_label(name)}, {study.chart.interval_label}")
        average = study.average() if study.average else None
        if average is not None:
            average.set_color(dots.get_color())


def paint_events(ax: Axes, chart: EventChart, is_alone: bool) -> None:
    """Draw an event study, beside any that the axes show already."""
    studies = [study for study in _STUDIES.get(ax, []) if study.dots() in ax.lines]
    if not studies:
        ax.axhline(0, color=INK, linewidth=0.8)
    studies.append(_paint_study(ax, chart, len(studies)))
    _STUDIES[ax] = studies
    all_dots = [study.dots() for study in studies]

    if len(studies) > 1:
        frame.hide_small_print(ax)  # It gives one study's variance and test, and would pass for that of all.
        _tell_apart(studies)
        frame.redraw_legend(ax, first=all_dots)
        return

    if min(chart.rows) <= 0 <= max(chart.rows):
        ax.axvline(chart.start, **CURVE_LOOKS["guide"], label="start")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.grid(False, axis="x")
    _, height = frame.inches(ax)
    ax.set(xlabel=literal(chart.x_label), ylabel=literal(chart.y_label, int(height * frame.Y_LABEL_LETTERS)))
    frame.add_title(ax, chart)
    frame.add_legend(ax, is_alone, first=all_dots)
