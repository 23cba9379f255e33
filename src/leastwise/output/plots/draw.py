"""Charts onto Matplotlib's axes."""

import math
from collections.abc import Sequence
from datetime import UTC
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from leastwise.inference.scatter import Density, Named, Points
from leastwise.output.numbers import number
from leastwise.output.plots import style
from leastwise.output.plots.charts import Band, Chart, Curve, Forest
from leastwise.output.plots.event_chart import EventChart
from leastwise.output.plots.style import BLUE, GREY, INK, VERMILION, literal
from leastwise.output.sets import pieces_of

_CURVES: dict[str, dict[str, Any]] = {
    "fit": {"color": BLUE, "linewidth": 2},
    "trend": {"color": VERMILION},
    "truth": {"color": VERMILION, "linestyle": "--"},
    "rival": {"color": INK, "linestyle": "-.", "linewidth": 1.1},
    "guide": {"color": GREY, "linestyle": "--", "linewidth": 1},
}
# It starts well short of white, so that a cell with one stray row can be seen.
_SHADES = LinearSegmentedColormap.from_list("rows", ["#C2C6CD", "#30343B"])
_MOST_VECTOR_POINTS = 1_000
_MOST_TICKS = 50
_DASHES = ("-", "-.", ":", "--")
_NAMES: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()  # of the fitted lines, for when another joins them
_SMALL_PRINT = "small-print"


class _Study(NamedTuple):
    """An event study that is on some axes. Its lines are held weakly, so that the figure can be freed."""

    chart: EventChart
    dots: ref[Line2D]
    average: ref[Line2D] | None


_STUDIES: WeakKeyDictionary[Axes, list[_Study]] = WeakKeyDictionary()


def _inches(ax: Axes) -> tuple[float, float]:
    box, (width, height) = ax.get_position(), style.figure_of(ax).get_size_inches()
    return box.width * width, box.height * height


def points(ax: Axes, cloud: Points, count: int, colour: str = "#4B5563", marker: str = "o", label: str = "") -> None:
    """`count` is that of all the points in the picture."""
    size, many = float(np.clip(300 / math.sqrt(count or 1), 5, 26)), count > _MOST_VECTOR_POINTS
    sizes = size if cloud.weights is None else np.clip(size * cloud.weights / cloud.weights.mean(), 2, 12 * size)
    if cloud.fitted is not None:
        ax.vlines(cloud.x, cloud.fitted, cloud.y, GREY, linewidth=0.7, alpha=0.7, label="residuals", rasterized=many)
    look: dict[str, Any] = {"alpha": np.clip(9 / math.sqrt(count or 1), 0.25, 0.85), "marker": marker, "label": label}
    ax.scatter(cloud.x, cloud.y, sizes, colour, linewidths=0, zorder=2, rasterized=many, **look)


def _density(ax: Axes, density: Density) -> None:
    norm = LogNorm(1, max(density.counts.max(), 10))
    counts = np.ma.masked_equal(density.counts, 0)
    image = ax.imshow(
        counts, _SHADES, norm, aspect="auto", interpolation="nearest", origin="lower", extent=density.extent, zorder=1
    )
    ax.use_sticky_edges = False
    ax.autoscale()
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0.2, 0.022, 0.6)), format=StrMethodFormatter("{x:,.0f}"))
    bar.ax.set_title("rows", fontsize=8, loc="left")
    bar.ax.tick_params(labelsize=8, which="both", length=0)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    bar.ax.spines[:].set_visible(False)


def _band(ax: Axes, band: Band, grouped: bool, colour: str = BLUE) -> None:
    inner, label = band.role == "inner", literal(band.label)
    if grouped:
        width, opacity = (4, 1) if inner else (1.2, 0.7)
        ax.vlines(band.x, band.low, band.high, colour, linewidth=width, alpha=opacity, label=label, zorder=3)
    elif inner:
        ax.fill_between(band.x, band.low, band.high, color=colour, alpha=0.28, linewidth=0, label=label, zorder=2.5)
    else:
        ax.fill_between(band.x, band.low, band.high, color=colour, alpha=0.05, linewidth=0, zorder=0.9)
        ax.plot(band.x, band.low, ":", color=colour, linewidth=1.2, label=label)
        ax.plot(band.x, band.high, ":", color=colour, linewidth=1.2)


def _to_the_edge(ax: Axes, band: Band) -> Band:
    """With the axes fixed as they are, and infinite ends beyond them."""
    ax.autoscale_view()
    ends = np.array([band.low, band.high])
    far = np.abs([*ax.set_ylim(ax.get_ylim()), *ends[np.isfinite(ends)]]).max()
    return band._replace(low=band.low.clip(-far, far), high=band.high.clip(-far, far))


def _curve(ax: Axes, curve: Curve, chart: Chart, **own: str) -> None:
    look: dict[str, Any] = (
        _CURVES[curve.role]
        | own
        | {
            "label": literal(curve.label),
            "zorder": 1.5 if curve.role == "guide" else 4,
        }
    )
    if chart.groups:
        half = 0.3 if curve.role == "fit" else 0.36
        drawn: Artist = ax.hlines(curve.y, curve.x - half, curve.x + half, **look)
        if curve.role == "fit" and len(chart.groups) <= 4 and not chart.dates[1]:
            for x, y in zip(curve.x, curve.y, strict=True):
                text = number(y, beside=float(np.ptp(curve.y)) * 10 or None)
                ax.annotate(
                    text, (x + half, y), (3, 0), textcoords="offset points", va="center", size=9, color=look["color"]
                )
    elif curve.role == "guide":  # A guide yields to the data, and does not stretch the axes.
        ax.autoscale_view()
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        (drawn,) = ax.plot(curve.x, curve.y, **look)
        ax.set(**limits)
    else:
        (drawn,) = ax.plot(curve.x, curve.y, **look)
    if chart.name and curve.role == "fit":
        _NAMES[drawn] = literal(chart.name)


def _names(ax: Axes, named: Sequence[Named]) -> None:
    """Each name goes on the side with more room, at the nearest height that no other name or named point has."""
    ax.autoscale_view()
    size = np.array(_inches(ax)) * 72
    places = [ax.transLimits.transform((point.x, point.y)) * size for point in named]
    taken = [(x - 3, x + 3, y) for x, y in places]
    for point, (x, y) in zip(named, places, strict=True):
        text = literal(point.name, 30, 1)
        length, side = 5.0 * len(text), 1 if x < 0.7 * size[0] else -1
        left, right = sorted((x + 7 * side, x + (7 + length) * side))
        free = (
            rise
            for rise in (0, 10, -10, 20, -20, 30, -30, 40, -40, 50, -50)
            if 3 < y + rise < size[1] - 3
            and not any(left < end and start < right and abs(y + rise - height) < 9 for start, end, height in taken)
        )
        rise = next(free, 0)
        taken.append((left, right, y + rise))
        tie = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "relpos": (side < 0, 0.5)}
        ax.annotate(
            text,
            (point.x, point.y),
            (7 * side, rise),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size=8,
            zorder=6,
            arrowprops=tie if rise else None,
            bbox={"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0.5},
        ).set_in_layout(False)
    ax.scatter([point.x for point in named], [point.y for point in named], 22, VERMILION, linewidths=0, zorder=5)


def _group_ticks(ax: Axes, groups: Sequence[str]) -> None:
    step = math.ceil(len(groups) / _MOST_TICKS)
    room = int(_inches(ax)[0] * 13 / len(groups))
    upright = max(len(word) for label in groups for word in [*label.split(), ""]) <= room
    labels = [literal(label, room) if upright else literal(label, 22, 1) for label in groups[::step]]
    slant: dict[str, Any] = {} if upright else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(groups), step), labels, size=9 if len(groups) < 20 else 7, **slant)
    ax.set_xlim(-0.6, len(groups) - 0.3)
    ax.grid(False, axis="x")


def _date_ticks(axis: Axis) -> None:
    """Matplotlib counts days from 1970 too, unless the user has moved that, and knows the years 1 to 9999."""
    low, high = axis.get_view_interval()
    epoch = dates.get_epoch()  # type: ignore[no-untyped-call]
    if epoch.startswith("1970-01-01") and -719_000 < low < high < 2_932_000:
        locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]


def _caption(ax: Axes, title: str, note: str, alone: bool, room: float = 1.0) -> None:
    """`room` is the share of the axes' present width that will be left once the labels have taken theirs."""
    width = _inches(ax)[0] * room
    note = literal(note, int(width * 17.5), 4)
    if note:
        ax.annotate(
            note, (0, 1), (0, 5), "axes fraction", "offset points", va="bottom", size=8, color=GREY, gid=_SMALL_PRINT
        )
    ax.set_title(literal(title, int(width * 12)), loc="left", pad=8 + 11 * len(note.splitlines()))
    _legend(ax, alone)


def _legend(ax: Axes, alone: bool) -> None:
    studies = [study.dots() for study in _STUDIES.get(ax, [])]
    handles = sorted(ax.get_legend_handles_labels()[0], key=lambda handle: handle not in studies)
    labels = [str(handle.get_label()) for handle in handles]
    if handles and alone:
        widths = [0.65 + 0.068 * len(label) for label in labels]
        figure = style.figure_of(ax)
        columns = len(labels) if sum(widths) < figure.get_figwidth() else int(figure.get_figwidth() / max(widths))
        figure.legend(handles, labels, loc="outside lower center", ncols=max(columns, 1), columnspacing=1.2)
    elif handles:
        ax.legend(handles, labels, fontsize=8, frameon=True, framealpha=0.8, edgecolor="none")


def chart_on(ax: Axes, chart: Chart, alone: bool) -> None:
    if chart.name and (earlier := [line for line in (*ax.lines, *ax.collections) if line in _NAMES]):
        return _another_fit(ax, chart, earlier)
    if isinstance(chart.cloud, Points):
        points(ax, chart.cloud, len(chart.cloud.x))
    else:
        _density(ax, chart.cloud)
    before = {*ax.lines, *ax.collections}
    for label, height in chart.rules:
        ax.axhline(height, color=INK, linewidth=0.8, linestyle="--" if label else "-", label=literal(label), zorder=1.6)
    endless = any(np.isinf([band.low, band.high]).any() for band in chart.bands)
    for band in () if endless else chart.bands:
        _band(ax, band, bool(chart.groups))
    for curve in chart.curves:
        _curve(ax, curve, chart)
    for band in chart.bands if endless else ():
        _band(ax, _to_the_edge(ax, band), bool(chart.groups))
    for line in {*ax.lines, *ax.collections} - before if isinstance(chart.cloud, Density) else ():
        if isinstance(line, Line2D | LineCollection):  # A white edge lifts it off the dark cells.
            line.set_path_effects([withStroke(linewidth=np.max(line.get_linewidth()) + 1.5, foreground="white")])
    if chart.named:
        _names(ax, chart.named)
    if chart.x_limits:
        ax.set_xlim(chart.x_limits)
    return finish(ax, chart.title, chart.x_label, chart.y_label, chart.note, alone, chart.groups, chart.dates)


def _another_fit(ax: Axes, chart: Chart, earlier: Sequence[Artist]) -> None:
    """The words stay the first fit's, and the legend now tells the fits apart."""
    colour = style.PALETTE[len(earlier) % len(style.PALETTE)]
    if isinstance(cloud := chart.cloud, Points):
        own, drawn = np.c_[cloud.x, cloud.y], (np.asarray(other.get_offsets()) for other in ax.collections)
        if not any(other.shape == own.shape and np.allclose(other, own, 1e-9, 0) for other in drawn):
            points(ax, cloud, len(own), colour, style.MARKERS[len(earlier) % len(style.MARKERS)])
    earlier[0].set_label(_NAMES.get(earlier[0]))
    for band in chart.bands:
        _band(ax, band._replace(label=""), bool(chart.groups), colour)
    _curve(ax, chart.curves[0]._replace(label=chart.name), chart, color=colour, linestyle=_DASHES[len(earlier) % 4])
    _redraw_legend(ax)


def _redraw_legend(ax: Axes) -> None:
    if alone := isinstance(figure := style.figure_of(ax), style.Picture) and len(figure.legends) == 1:
        figure.legends[0].remove()
    _legend(ax, alone)


def finish(
    ax: Axes,
    title: str,
    x_label: str,
    y_label: str,
    note: str,
    alone: bool,
    groups: Sequence[str],
    dated: tuple[bool, bool],
) -> None:
    """Ticks, labels, title and legend."""
    if groups:
        _group_ticks(ax, groups)
    for axis in compress((ax.xaxis, ax.yaxis), dated):
        _date_ticks(axis)
    width, height = _inches(ax)
    ax.set_xlabel(literal(x_label, int(width * 13)))
    ax.set_ylabel(literal(y_label, int(height * 12)))
    _caption(ax, title, note, alone, 1.05 if alone and width > 4 else 1.0)


def _bars(ax: Axes, bars: Sequence[tuple[float, float, float, str]]) -> None:
    """Each has a height, two ends and a colour. An open end is an arrow, beyond every end that is not."""
    if not bars:
        return
    heights, lows, highs, colours = zip(*bars, strict=True)
    ends = np.array([lows, highs])
    known = np.array([0.0, *ends[np.isfinite(ends)], *ax.dataLim.intervalx])
    room = 0.15 * (np.ptp(known) or 1.0)
    drawn = ends.clip(known.min() - room, known.max() + room)
    ax.hlines(heights, drawn[0], drawn[1], list(colours), zorder=1.9)
    for side, bar in np.argwhere(np.isinf(ends)):
        ax.plot(drawn[side, bar], heights[bar], marker=(4, 5)[side], color=colours[bar], markersize=8)


def _forest(ax: Axes, forest: Forest, alone: bool) -> None:
    count = len(forest.models)
    gap = min(0.2, 0.7 / count)
    if forest.zero:
        ax.axvline(0, color=INK, linewidth=0.8)
    bars: list[tuple[float, float, float, str]] = []
    for index, (heading, rows) in enumerate(forest.models.items()):
        shown = [(place, rows[term]) for place, term in enumerate(forest.terms) if term in rows]
        heights = [place + gap * (index - (count - 1) / 2) for place, _ in shown]
        colour, marker = (series[index % len(series)] for series in (style.PALETTE, style.MARKERS))
        for height, (_, row) in zip(heights, shown, strict=True):
            bars += [(height, low, high, colour) for low, high in pieces_of(row) or ()]
        label = literal(heading, 40, 1) if count > 1 else ""
        ax.plot([row.estimate for _, row in shown], heights, marker, color=colour, markersize=5, label=label)
    _bars(ax, bars)
    labels = [literal(label, int(_inches(ax)[0] * 5)) for label in forest.terms.values()]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    ax.set(xlabel=literal(forest.x_label, 50), ylabel=literal(forest.y_label))
    longest = max(len(line) for label in labels for line in label.split("\n"))
    _caption(ax, forest.title, forest.note, alone, 1 - longest / 16 / _inches(ax)[0])


def _study(ax: Axes, chart: EventChart, earlier: int) -> _Study:
    """Draws the estimates. Each further study has a look of its own, and steps aside so as to hide no interval."""
    colour, marker = (series[earlier % len(series)] for series in (style.PALETTE, style.MARKERS))
    aside = 0.16 * math.ceil(earlier / 2) * (1 if earlier % 2 else -1)
    times = np.array(list(chart.rows))
    estimates, lows, highs = np.array([(row.estimate, row.conf_low, row.conf_high) for row in chart.rows.values()]).T
    size = float(np.clip(_inches(ax)[0] * 40 / len(times), 2, 5))
    look: dict[str, Any] = {"color": colour, "markersize": size, "zorder": 4}
    ax.vlines(times + aside, lows, highs, colour, linewidth=size / 3.5, zorder=3)
    (dots,) = ax.plot(times + aside, estimates, marker, label=chart.interval_label, **look)
    if chart.reference is not None:
        ax.plot(chart.reference + aside, 0, marker, mfc="white", label="" if earlier else "reference", **look)
    average = None
    if times.max() >= 0:
        ends = [max(chart.start, times.min() - 0.5), times.max() - chart.start]
        label = "" if earlier else "average after"
        (average,) = ax.plot(ends, [chart.average] * 2, color=VERMILION, linewidth=1.2, label=label)
    return _Study(chart, ref(dots), ref(average) if average else None)


def _tell_apart(ax: Axes, studies: Sequence[_Study]) -> None:
    """The legend names each study, and each average takes its study's colour."""
    names = [study.chart.name for study in studies]
    for place, study in enumerate(studies):
        if not (dots := study.dots()):
            continue
        name = names[place] if names.count(names[place]) == 1 else f"({place + 1}) {names[place]}"
        dots.set_label(f"{literal(name, 40, 1)}, {study.chart.interval_label}")
        if study.average and (average := study.average()):
            average.set_color(dots.get_color())
    _redraw_legend(ax)


def _events(ax: Axes, chart: EventChart, alone: bool) -> None:
    studies = [study for study in _STUDIES.get(ax, []) if study.dots() in ax.lines]
    if not studies:
        ax.axhline(0, color=INK, linewidth=0.8)
    studies.append(_study(ax, chart, len(studies)))
    _STUDIES[ax] = studies
    if len(studies) > 1:
        for text in ax.texts:  # The small print gives one study's variance and test, and would pass for that of all.
            if text.get_gid() == _SMALL_PRINT:
                text.set_visible(False)
        _tell_apart(ax, studies)
        return
    if min(chart.rows) <= 0 <= max(chart.rows):
        ax.axvline(chart.start, **_CURVES["guide"], label="start")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.grid(False, axis="x")
    ax.set(xlabel=literal(chart.x_label), ylabel=literal(chart.y_label, int(_inches(ax)[1] * 12)))
    _caption(ax, chart.title, chart.note, alone)


def draw(chart: Chart | EventChart | Forest, ax: Axes | None = None, size: tuple[float, float] = style.SIZE) -> Figure:
    if isinstance(chart, Forest):
        line = max(0.32, 0.14 * len(chart.models))
        size = (size[0], 1.6 + 0.3 * (len(chart.models) > 1) + line * len(chart.terms))
    with style.drawing(ax, size) as axes:
        if isinstance(chart, Forest):
            _forest(axes, chart, ax is None)
        elif isinstance(chart, EventChart):
            _events(axes, chart, ax is None)
        else:
            chart_on(axes, chart, ax is None)
        return style.figure_of(axes)


def draw_panels(charts: Sequence[Chart], title: str | None) -> Figure:
    rows, columns = (2, 2) if len(charts) == 4 else (1, len(charts))
    with style.styled():
        figure = style.new_figure((4.8 * columns, 3.8 * rows))
        for ax, chart in zip(figure.subplots(rows, columns, squeeze=False).flat, charts, strict=True):
            chart_on(ax, chart, alone=False)
        if title:
            figure.suptitle(literal(title, 90))
    return figure
