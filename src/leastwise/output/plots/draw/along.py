"""Estimates with their intervals along a numeric axis: several fits' side by side, or an event study's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from leastwise.output.plots.draw import frame
from leastwise.output.plots.draw.clouds import CURVE_LOOKS
from leastwise.output.plots.records import AxisChart, EventChart, Marks
from leastwise.output.plots.style import GREY, INK, VERMILION, legend_label, literal, series_look

_STUDY_STEP = 0.16  # periods, by which a further event study steps aside
_HOLLOW_STEP = 0.24  # the same for an unrestricted fit
_BAND_WIDTH = 0.2  # periods
_MOST_TICKS = 16  # up to which every whole number has one


def _paint_marks(ax: Axes, marks: Marks, aside: float, label: str, base_label: str = "", **look: Any) -> Line2D:
    """Draw estimates and their intervals, moved aside by so much, and a hollow mark at 0 for each base."""
    width, _ = frame.inches(ax)
    size = float(np.clip(width * 40 / max(len(marks.points), 1), 2, 5))
    look = {"markersize": size, "zorder": 4, "linestyle": "none", **look}
    x = np.array(list(marks.points)) + aside
    rows = marks.points.values()
    lows = [row.conf_low for row in rows]
    highs = [row.conf_high for row in rows]
    ax.vlines(x, lows, highs, look["color"], linewidth=size / 3.5, zorder=3)
    (dots,) = ax.plot(x, [row.estimate for row in rows], label=label, **look)
    if marks.bases:
        bases = np.array(marks.bases) + aside
        look["markerfacecolor"] = "white"
        ax.plot(bases, np.zeros_like(bases), label=base_label, **look)
    return dots


def _set_number_ticks(ax: Axes, numbers: Iterable[float], end_labels: Mapping[float, str]) -> None:
    """Mark the axis at whole numbers where the terms are at such, and say which ends stand for all beyond them."""
    places = sorted(set(numbers))
    ax.grid(False, axis="x")
    ax.ticklabel_format(axis="x", useOffset=False)
    if not all(place.is_integer() for place in places):
        return
    locator = MaxNLocator(_MOST_TICKS if places[-1] < 100 else "auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    ax.xaxis.set_major_locator(locator)
    if end_labels:
        usual = [tick for tick in locator.tick_values(places[0], places[-1]) if places[0] <= tick <= places[-1]]
        ticks = sorted({*usual, *end_labels})
        ax.set_xticks(ticks, [end_labels.get(tick, f"{tick:g}".replace("-", "−")) for tick in ticks])


def paint_axis(ax: Axes, chart: AxisChart, is_alone: bool) -> None:
    """Draw each series in a colour of its own, and a little aside from the others so that it hides no interval."""
    numbers = {float(number) for marks in chart.series.values() for number in (*marks.points, *marks.bases)}
    spacing = min(np.diff(sorted(numbers)), default=1.0)
    count = len(chart.series)
    step = spacing * min(0.18, 0.6 / count)
    ax.axhline(0, color=INK, linewidth=0.8)
    if chart.start is not None:
        ax.axvline(chart.start, **CURVE_LOOKS["guide"])
    for index, (label, marks) in enumerate(chart.series.items()):
        colour, marker = series_look(index)
        aside = step * (index - (count - 1) / 2)
        _paint_marks(ax, marks, aside, legend_label(label) if count > 1 else "", color=colour, marker=marker)
    if any(marks.bases for marks in chart.series.values()):
        ax.plot([], [], "o", color=GREY, markerfacecolor="white", markersize=5, label="base, set to 0")
    _set_number_ticks(ax, numbers, chart.end_labels)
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

    def once(label: str) -> str:
        return "" if earlier else label

    dots = _paint_marks(
        ax, chart.marks, aside, f"{chart.level} interval", once("reference"), color=colour, marker=marker
    )
    if chart.band:
        lows, highs = np.array(list(chart.band.values())).T
        x = np.array(list(chart.band)) + aside
        label = once(f"{chart.level} band for all terms at once")
        bars = ax.bar(x, highs - lows, _BAND_WIDTH, lows, color=colour, alpha=0.22, linewidth=0, label=label)
        for bar in bars:
            bar.sticky_edges.y.clear()  # or else the axis would end at the foot of a bar
    if chart.unrestricted:
        # These have another reference than the estimates, so the two are never joined.
        hollow = {"color": colour if earlier else GREY, "marker": marker, "markerfacecolor": "white"}
        _paint_marks(ax, chart.unrestricted, aside - _HOLLOW_STEP, once("unrestricted"), **hollow)

    times = np.array(list(chart.marks.points))
    if not (times >= 0).any():
        return _DrawnStudy(chart, ref(dots), None)
    ends = [max(chart.start, times.min() - 0.5), times.max() + 0.5]
    (average,) = ax.plot(ends, [chart.average] * 2, color=VERMILION, linewidth=1.2, label=once("average after"))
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
        dots.set_label(f"{legend_label(name)}, {study.chart.level} interval")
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

    if chart.groups:
        frame.set_group_ticks(ax, chart.groups)
    else:
        all_marks = [chart.marks, chart.unrestricted] if chart.unrestricted else [chart.marks]
        times = [time for marks in all_marks for time in (*marks.points, *marks.bases)]
        if min(times) <= 0 <= max(times):
            ax.axvline(chart.start, **CURVE_LOOKS["guide"], label="start")
        _set_number_ticks(ax, times, chart.end_labels)
    _, height = frame.inches(ax)
    ax.set(xlabel=literal(chart.x_label), ylabel=literal(chart.y_label, int(height * frame.Y_LABEL_LETTERS)))
    frame.add_title(ax, chart)
    frame.add_legend(ax, is_alone, first=all_dots)
