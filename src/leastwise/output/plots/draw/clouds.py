"""Rows as points or as shades, with curves, bands and names over them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, LinearSegmentedColormap, LogNorm
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from leastwise.inference.scatter import Density, Named, Points
from leastwise.output.numbers import number
from leastwise.output.plots import style
from leastwise.output.plots.draw.frame import add_frame, inches, redraw_legend
from leastwise.output.plots.records import Band, Curve, GroupedScatterChart, ScatterChart
from leastwise.output.plots.style import BLUE, GREY, INK, VERMILION, legend_label, literal

# The look of a curve in each role.
CURVE_LOOKS: dict[str, dict[str, Any]] = {
    "fit": {"color": BLUE, "linewidth": 2},
    "trend": {"color": VERMILION},
    "truth": {"color": VERMILION, "linestyle": "--"},
    "rival": {"color": INK, "linestyle": "-.", "linewidth": 1.1},
    "guide": {"color": GREY, "linestyle": "--", "linewidth": 1},
}
MOST_VECTOR_POINTS = 1_000  # past which they are drawn as one image, to keep an SVG or a PDF small

_SLATE = "#4B5563"
_PALE_SLATE = "#9CA3AF"
# It starts well short of white, so that a cell with a single outlier can be seen.
_SHADES = LinearSegmentedColormap.from_list("rows", ["#C2C6CD", "#30343B"])
_PALE_SHADES = LinearSegmentedColormap.from_list("faint rows", ["#DDE0E5", "#868D99"])
_DASHES = ("-", "-.", ":", "--")
_BACKING = {"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 0.5}  # behind text that may lie over other marks
_MOST_NUMBERED_GROUPS = 4  # up to which there is room for each mean's value beside its mark

# For placing the names of points.
_RISES = (0, 10, -10, 20, -20, 30, -30, 40, -40, 50, -50)  # above its point, in the order that they are tried
_NAME_GAP = 7
_NAME_HEIGHT = 9
_LETTER_WIDTH = 5.0
_POINT_RADIUS = 3

_FIT_NAMES: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()  # of the fitted lines, for when another joins them


def _paint_points(
    ax: Axes, cloud: Points, count: int, colour: str = _SLATE, marker: str = "o", label: str = ""
) -> None:
    """Draw points, smaller and fainter the larger `count` is, which is that of all the points in the picture."""
    crowding = math.sqrt(count or 1)
    size = float(np.clip(300 / crowding, 5, 26))
    opacity = np.clip(9 / crowding, 0.25, 0.85)
    is_image = count > MOST_VECTOR_POINTS
    sizes = size if cloud.weights is None else np.clip(size * cloud.weights / cloud.weights.mean(), 2, 12 * size)
    if cloud.fitted is not None:
        ax.vlines(
            cloud.x, cloud.fitted, cloud.y, GREY, linewidth=0.7, alpha=0.7, label="residuals", rasterized=is_image
        )
    look: dict[str, Any] = {"alpha": opacity, "marker": marker, "label": label}
    ax.scatter(cloud.x, cloud.y, sizes, colour, linewidths=0, zorder=2, rasterized=is_image, **look)


def _paint_density(ax: Axes, density: Density, shades: Colormap) -> None:
    """Shade each cell by the logarithm of its count of rows, and add a key at the right."""
    norm = LogNorm(1, max(density.counts.max(), 10))
    counts = np.ma.masked_equal(density.counts, 0)
    image = ax.imshow(
        counts, shades, norm, aspect="auto", interpolation="nearest", origin="lower", extent=density.extent, zorder=1
    )
    ax.use_sticky_edges = False
    ax.autoscale()

    key_axes = ax.inset_axes((1.02, 0.2, 0.022, 0.6))
    key = ax.figure.colorbar(image, cax=key_axes, format=StrMethodFormatter("{x:,.0f}"))
    key.ax.set_title("rows", fontsize=8, loc="left")
    key.ax.tick_params(labelsize=8, which="both", length=0)
    key.ax.yaxis.set_minor_formatter(NullFormatter())
    key.ax.spines[:].set_visible(False)


def _paint_band(ax: Axes, band: Band, chart: ScatterChart, colour: str = BLUE) -> None:
    """Draw a band as bars over groups, or else as shading. An outer band is fainter, and has dotted edges."""
    label = literal(band.label)
    is_inner = band.role == "inner"
    if chart.groups:
        width, opacity = (4, 1) if is_inner else (1.2, 0.7)
        ax.vlines(band.x, band.low, band.high, colour, linewidth=width, alpha=opacity, label=label, zorder=3)
    elif is_inner:
        ax.fill_between(band.x, band.low, band.high, color=colour, alpha=0.28, linewidth=0, label=label, zorder=2.5)
    else:
        ax.fill_between(band.x, band.low, band.high, color=colour, alpha=0.05, linewidth=0, zorder=0.9)
        ax.plot(band.x, band.low, ":", color=colour, linewidth=1.2, label=label)
        ax.plot(band.x, band.high, ":", color=colour, linewidth=1.2)


def _clip_to_edge(ax: Axes, band: Band) -> Band:
    """Fix the vertical axis as it is, and return the band with its infinite ends moved to beyond that."""
    ax.autoscale_view()
    limits = ax.set_ylim(ax.get_ylim())
    ends = np.array([band.low, band.high])
    far = np.abs([*limits, *ends[np.isfinite(ends)]]).max()
    return band._replace(low=band.low.clip(-far, far), high=band.high.clip(-far, far))


def _paint_group_marks(ax: Axes, curve: Curve, chart: ScatterChart, look: dict[str, Any]) -> Artist:
    """Draw a curve over groups as a short horizontal mark for each, and return the marks."""
    is_fit = curve.role == "fit"
    half = 0.3 if is_fit else 0.36
    marks = ax.hlines(curve.y, curve.x - half, curve.x + half, **look)
    _, is_y_date = chart.dates
    if is_fit and len(chart.groups) <= _MOST_NUMBERED_GROUPS and not is_y_date:
        resolution = float(np.ptp(curve.y)) * 10 or None  # so that the digits tell the means apart
        for x, y in zip(curve.x, curve.y, strict=True):
            text = number(y, beside=resolution)
            style_of_text: dict[str, Any] = {
                "va": "center",
                "size": 9,
                "color": look["color"],
                "zorder": look["zorder"],
            }
            ax.annotate(text, (x + half, y), (3, 0), textcoords="offset points", bbox=_BACKING, **style_of_text)
    return marks


def _paint_curve(ax: Axes, curve: Curve, chart: ScatterChart, **other_look: str) -> None:
    """Draw a curve in the look of its role, which `other_look` can change."""
    look: dict[str, Any] = CURVE_LOOKS[curve.role] | other_look
    look["label"] = literal(curve.label)
    look["zorder"] = 1.5 if curve.role == "guide" else 4
    if chart.groups:
        drawn = _paint_group_marks(ax, curve, chart, look)
    elif curve.role == "guide":  # A guide yields to the data, and does not stretch the axes.
        ax.autoscale_view()
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        (drawn,) = ax.plot(curve.x, curve.y, **look)
        ax.set(**limits)
    else:
        (drawn,) = ax.plot(curve.x, curve.y, **look)
    if chart.name and curve.role == "fit":
        _FIT_NAMES[drawn] = literal(chart.name)


class _TakenPlace(NamedTuple):
    """The stretch that a point or a name covers, from the lower left corner of the axes."""

    left: float
    right: float
    height: float

    def overlaps(self, other: "_TakenPlace") -> bool:
        """Return whether text in one would run into the other."""
        return self.left < other.right and other.left < self.right and abs(self.height - other.height) < _NAME_HEIGHT


def _free_rise(place: _TakenPlace, taken: Sequence[_TakenPlace], top: float) -> int:
    """Return the least move up or down that keeps a name within the axes and clear of all others, or else 0."""
    for rise in _RISES:
        moved = place._replace(height=place.height + rise)
        is_inside = _POINT_RADIUS < moved.height < top - _POINT_RADIUS
        if is_inside and not any(map(moved.overlaps, taken)):
            return rise
    return 0


def _paint_names(ax: Axes, named: Sequence[Named]) -> None:
    """Put each name on the side with more room, at the nearest height that no other name or named point has."""
    ax.autoscale_view()
    size = np.array(inches(ax)) * 72
    width, height = size
    places = [ax.transLimits.transform((point.x, point.y)) * size for point in named]
    taken = [_TakenPlace(x - _POINT_RADIUS, x + _POINT_RADIUS, y) for x, y in places]
    for point, (x, y) in zip(named, places, strict=True):
        text = literal(point.name, 30, lines=1)
        length = _LETTER_WIDTH * len(text)
        side = 1 if x < 0.7 * width else -1
        left, right = sorted((x + _NAME_GAP * side, x + (_NAME_GAP + length) * side))
        rise = _free_rise(_TakenPlace(left, right, y), taken, height)
        taken.append(_TakenPlace(left, right, y + rise))

        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "relpos": (side < 0, 0.5)}
        annotation = ax.annotate(
            text,
            (point.x, point.y),
            (_NAME_GAP * side, rise),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            size=8,
            zorder=6,
            arrowprops=leader if rise else None,
            bbox=_BACKING,
        )
        annotation.set_in_layout(False)
    ax.scatter([point.x for point in named], [point.y for point in named], 22, VERMILION, linewidths=0, zorder=5)


def _paint_overlays(ax: Axes, chart: ScatterChart) -> None:
    """Draw the rules, the bands and the curves."""
    for label, height in chart.rules:
        dashes = "--" if label else "-"
        ax.axhline(height, color=INK, linewidth=0.8, linestyle=dashes, label=literal(label), zorder=1.6)
    # A band without an end runs to the edge, so it waits until the curves have settled where that is.
    is_endless = any(np.isinf([band.low, band.high]).any() for band in chart.bands)
    if not is_endless:
        for band in chart.bands:
            _paint_band(ax, band, chart)
    for curve in chart.curves:
        _paint_curve(ax, curve, chart)
    if is_endless:
        for band in chart.bands:
            _paint_band(ax, _clip_to_edge(ax, band), chart)


def _has_points(ax: Axes, cloud: Points) -> bool:
    """Return whether the axes show these very points already."""
    places = np.column_stack([cloud.x, cloud.y])
    for collection in ax.collections:
        drawn = np.asarray(collection.get_offsets())
        if drawn.shape == places.shape and np.allclose(drawn, places, rtol=1e-9, atol=0):
            return True
    return False


def _join_earlier_fits(ax: Axes, chart: ScatterChart, earlier: Sequence[Artist]) -> None:
    """Add a fit to axes that show others. The words stay the first fit's, and the legend now tells the fits apart."""
    colour, marker = style.series_look(len(earlier))
    dashes = _DASHES[len(earlier) % len(_DASHES)]
    if isinstance(chart.cloud, Points) and not _has_points(ax, chart.cloud):
        _paint_points(ax, chart.cloud, len(chart.cloud.x), colour, marker)
    earlier[0].set_label(_FIT_NAMES.get(earlier[0]))
    for band in chart.bands:
        _paint_band(ax, band._replace(label=""), chart, colour)
    fitted_line = chart.curves[0]._replace(label=chart.name)
    _paint_curve(ax, fitted_line, chart, color=colour, linestyle=dashes)
    redraw_legend(ax)


def paint_rows_and_overlays(ax: Axes, chart: ScatterChart, is_faint: bool = False) -> None:
    """Draw the rules, bands and curves over the rows, which are faint if still more is to lie over them."""
    if isinstance(chart.cloud, Points):
        _paint_points(ax, chart.cloud, len(chart.cloud.x), _PALE_SLATE if is_faint else _SLATE)
        _paint_overlays(ax, chart)
    else:
        _paint_density(ax, chart.cloud, _PALE_SHADES if is_faint else _SHADES)
        before = {*ax.lines, *ax.collections}
        _paint_overlays(ax, chart)
        for line in {*ax.lines, *ax.collections} - before:
            if isinstance(line, Line2D | LineCollection):  # A white edge lifts it off the dark cells.
                edge = withStroke(linewidth=np.max(line.get_linewidth()) + 1.5, foreground="white")
                line.set_path_effects([edge])


def paint_scatter(ax: Axes, chart: ScatterChart, is_alone: bool) -> None:
    """Draw the rows and all that lies over them. A fit joins any that the axes show already."""
    earlier_fits = [line for line in (*ax.lines, *ax.collections) if line in _FIT_NAMES]
    if chart.name and earlier_fits:
        _join_earlier_fits(ax, chart, earlier_fits)
        return

    paint_rows_and_overlays(ax, chart)
    if chart.named:
        _paint_names(ax, chart.named)
    if chart.x_limits:
        ax.set_xlim(chart.x_limits)
    add_frame(ax, chart, is_alone)


def paint_grouped_scatter(ax: Axes, chart: GroupedScatterChart, is_alone: bool) -> None:
    """Draw each group's rows in a colour and a marker of its own."""
    for index, (label, points) in enumerate(chart.clouds.items()):
        colour, marker = style.series_look(index)
        _paint_points(ax, points, chart.count, colour, marker, legend_label(label))
    add_frame(ax, chart, is_alone)
