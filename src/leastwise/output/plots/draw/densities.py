"""Densities that lie on their sides along a fitted line, over the rows."""

import numpy as np
from matplotlib.axes import Axes

from leastwise.output.plots.draw.clouds import paint_rows_and_overlays
from leastwise.output.plots.draw.frame import add_frame, inches
from leastwise.output.plots.records import DensitiesChart, SidewaysDensity
from leastwise.output.plots.style import GREY, INK, ORANGE, VERMILION

_CAPTION_LETTERS = 16  # about how many fit in an inch
_FILLED = 0.8  # the share of the room beside it that the highest density takes
_MOST_ROOM = 0.2  # beside a density, as a share of the line's length
_LEAST_ROOM = 0.08
_GROUP_ROOM = 0.7  # where groups stand 1 apart
_HEADROOM = 0.12  # for the captions, as a share of the vertical axis


def _least_gap(chart: DensitiesChart) -> float:
    """Return the distance between the two densities that stand closest, which is infinite if there is only one."""
    return float(np.diff([density.x for density in chart.densities]).min(initial=np.inf))


def _room(chart: DensitiesChart) -> float:
    """Return the stretch of the horizontal axis that each density may take."""
    if chart.groups:
        return _GROUP_ROOM
    length = float(np.ptp(chart.curves[0].x)) or 1.0
    return float(np.clip(_least_gap(chart), _LEAST_ROOM * length, _MOST_ROOM * length))


def _scale(chart: DensitiesChart) -> float:
    """Return the horizontal length of a density of 1. It is the same for all, so that all curves have one area.

    A slice whose rows nearly agree has a spike, which may not shrink the other curves past half their size.
    """
    normal_peak = max(density.normal.density.max() for density in chart.densities)
    observed_peak = max(
        (density.observed.density.max() for density in chart.densities if density.observed), default=0.0
    )
    return float(_FILLED * _room(chart) / np.clip(observed_peak, normal_peak, 2 * normal_peak))


def _paint_density(ax: Axes, density: SidewaysDensity, scale: float, room: float) -> None:
    """Draw one slice's curves to the right of an upright base. The legend names each kind of mark once."""
    _, named = ax.get_legend_handles_labels()

    def once(label: str) -> str:
        return "" if label in named else label

    x, _, normal, observed, mean = density
    ends = normal.x[[0, -1]]
    if observed:
        outline = x + np.minimum(scale * observed.density, room)
        ax.fill_betweenx(observed.x, x, outline, color=ORANGE, alpha=0.5, lw=0, label=once(observed.label), zorder=3)
        ax.plot(outline, observed.x, color=VERMILION, linewidth=1.1, zorder=3.1)
        ax.plot(x, mean, "o", color=VERMILION, mec="white", markersize=7, label=once("observed mean"), zorder=5)
        ends = np.append(ends, observed.x[[0, -1]])
    ax.plot(x + scale * normal.density, normal.x, "--", color=INK, linewidth=1.1, label=once(normal.label), zorder=3.2)
    ax.plot([x, x], [ends.min(), ends.max()], color=GREY, linewidth=0.8, zorder=3)


def _captions_fit(ax: Axes, chart: DensitiesChart) -> bool:
    """Say whether the captions can stand side by side without running into each other."""
    width, _ = inches(ax)
    longest = max(len(line) for density in chart.densities for line in density.caption.splitlines())
    return bool(_least_gap(chart) / np.ptp(ax.get_xlim()) * width * _CAPTION_LETTERS >= longest)


def _add_captions(ax: Axes, chart: DensitiesChart) -> None:
    """Write each slice's caption above it, in room that is added at the top of the axes."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + _HEADROOM * (high - low))
    for density in chart.densities:
        ax.text(density.x, 0.99, density.caption, transform=ax.get_xaxis_transform(), ha="center", va="top", size=8)


def paint_densities(ax: Axes, chart: DensitiesChart, is_alone: bool) -> None:
    """Draw the rows faintly, the line, and each slice's densities."""
    paint_rows_and_overlays(ax, chart, is_faint=True)
    for density in chart.densities:
        _paint_density(ax, density, _scale(chart), _room(chart))
    if _captions_fit(ax, chart):
        _add_captions(ax, chart)
    ax.grid(False, axis="x")
    add_frame(ax, chart, is_alone)
