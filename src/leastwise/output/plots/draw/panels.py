"""The drawing of a `Panel` on Matplotlib's axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from leastwise.output.plots import style
from leastwise.output.plots.panel import Mark, Panel, Scale
from leastwise.output.plots.style import literal
from leastwise.writing import PathLike

_STROKED_MARKERS = ("x", "|")  # which have no inside to fill


def _draw_mark(ax: Axes, mark: Mark) -> None:
    look = mark.look
    shared: dict[str, Any] = {"color": look.colour, "alpha": look.opacity, "zorder": look.layer}
    if look.label:
        shared["label"] = literal(look.label, 40, lines=1)
    if mark.kind == "line":
        ax.plot(mark.x, mark.y, linewidth=look.width, linestyle=look.dashes, **shared)
    elif mark.kind == "dots":
        stroke = look.width if look.marker in _STROKED_MARKERS else 0
        ax.scatter(mark.x, mark.y, s=np.square(look.size), marker=look.marker, linewidths=stroke, **shared)
    else:
        polygons = [np.column_stack([piece.x, piece.y]) for piece in mark.pieces()]
        ax.add_collection(PolyCollection(polygons, linewidths=0, **shared))


def _set_scale(axis: Axis, scale: Scale) -> None:
    axis.set_label_text(literal(scale.label))
    if scale.ticks is not None:
        axis.set_ticks(list(scale.ticks), [literal(text, 34, lines=1) for text in scale.ticks.values()])
    elif scale.is_percent:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axis.set_minor_locator(NullLocator())
    axis.grid(scale.has_grid)


def _add_legend(ax: Axes) -> None:
    """Put the legend below the panel, where it can hide nothing, in as many columns as its labels leave room for."""
    _, labels = ax.get_legend_handles_labels()
    lengths = [len(label) for label in labels]
    if not lengths:
        return
    if len(lengths) == 4 and sum(lengths) < 36:
        columns = 4
    elif max(lengths) > 17:
        columns = 2
    else:
        columns = 3
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=columns, columnspacing=1.2)


def draw_panel(ax: Axes, panel: Panel) -> None:
    """Draw a panel with its title and its legend."""
    ax.set(xscale="log" if panel.x.is_log else "linear", yscale="log" if panel.y.is_log else "linear")
    for mark in panel.framed_marks():
        _draw_mark(ax, mark)
    _set_scale(ax.xaxis, panel.x)
    _set_scale(ax.yaxis, panel.y)
    ax.set(title=literal(panel.title), xlim=panel.x_limits, ylim=panel.y_limits)
    ax.set_box_aspect(panel.aspect)
    _add_legend(ax)


def panel_figure(panel: Panel, size: tuple[float, float], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw a panel on the user's axes or on a new figure of `size` inches, and save it to any path."""
    with style.drawing(ax, size) as axes:
        draw_panel(axes, panel)
    figure = style.figure_of(axes)
    if isinstance(figure, style.Picture):
        figure.description = panel.description
    return style.handed_over(figure, path)
