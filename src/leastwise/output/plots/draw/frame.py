"""What surrounds a picture's marks: ticks, labels, the title, the small print and the legend."""

import math
from collections.abc import Collection, Sequence
from datetime import UTC
from typing import Any

from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from leastwise.output.plots import style
from leastwise.output.plots.records import Chart
from leastwise.output.plots.style import GREY, literal

_SMALL_PRINT = "small-print"  # the id of its artist
_MOST_TICKS = 50
# Matplotlib knows the years 1 to 9999. These days since 1970 lie just within them.
_FIRST_DAY = -719_000
_LAST_DAY = 2_932_000

# About how many letters fit in an inch.
_TITLE_LETTERS = 12
_X_LABEL_LETTERS = 13
Y_LABEL_LETTERS = 12
_SMALL_PRINT_LETTERS = 17.5


def inches(ax: Axes) -> tuple[float, float]:
    """Return the width and the height of the axes, before the layout makes room for their labels."""
    box = ax.get_position()
    width, height = style.figure_of(ax).get_size_inches()
    return box.width * width, box.height * height


def set_group_ticks(ax: Axes, groups: Sequence[str]) -> None:
    """Name the groups along x: upright if every word fits under its group, and else at a slant."""
    width, _ = inches(ax)
    room = int(width * _X_LABEL_LETTERS / len(groups))
    longest_word = max((len(word) for label in groups for word in label.split()), default=0)
    step = math.ceil(len(groups) / _MOST_TICKS)
    slant: dict[str, Any] = {}
    if longest_word <= room:
        labels = [literal(label, room) for label in groups[::step]]
    else:
        labels = [literal(label, 22, lines=1) for label in groups[::step]]
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(groups), step), labels, size=9 if len(groups) < 20 else 7, **slant)
    ax.set_xlim(-0.6, len(groups) - 0.3)
    ax.grid(False, axis="x")


def _set_date_ticks(axis: Axis) -> None:
    """Mark an axis with dates. Matplotlib counts days from 1970 too, unless the user has moved that."""
    low, high = axis.get_view_interval()
    epoch = dates.get_epoch()  # type: ignore[no-untyped-call]
    if epoch.startswith("1970-01-01") and _FIRST_DAY < low < high < _LAST_DAY:
        locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]


def add_title(ax: Axes, chart: Chart, room: float = 1.0) -> None:
    """Set the title, with the small print under it.

    `room` is the share of the axes' present width that will be left once the labels have taken theirs.
    """
    width, _ = inches(ax)
    width *= room
    note = literal(chart.note, int(width * _SMALL_PRINT_LETTERS), lines=4)
    if note:
        ax.annotate(
            note,
            xy=(0, 1),
            xytext=(0, 5),
            xycoords="axes fraction",
            textcoords="offset points",
            va="bottom",
            size=8,
            color=GREY,
            gid=_SMALL_PRINT,
        )
    clearance = 8 + 11 * len(note.splitlines())
    ax.set_title(literal(chart.title, int(width * _TITLE_LETTERS)), loc="left", pad=clearance)


def hide_small_print(ax: Axes) -> None:
    """Hide the small print that an earlier chart put on these axes."""
    for text in ax.texts:
        if text.get_gid() == _SMALL_PRINT:
            text.set_visible(False)


def add_legend(ax: Axes, is_alone: bool, first: Collection[object] = ()) -> None:
    """Add the legend: under the axes if they are alone in their figure, and else within them.

    The artists in `first` lead it.
    """
    handles, _ = ax.get_legend_handles_labels()
    if not handles:
        return
    handles = sorted(handles, key=lambda handle: handle not in first)
    labels = [str(handle.get_label()) for handle in handles]
    if not is_alone:
        ax.legend(handles, labels, fontsize=8, frameon=True, framealpha=0.8, edgecolor="none")
        return
    figure = style.figure_of(ax)
    room = figure.get_figwidth()
    widths = [0.65 + 0.068 * len(label) for label in labels]  # inches, for the sample and then each letter
    columns = len(labels) if sum(widths) < room else int(room / max(widths))
    figure.legend(handles, labels, loc="outside lower center", ncols=max(columns, 1), columnspacing=1.2)


def redraw_legend(ax: Axes, first: Collection[object] = ()) -> None:
    """Make the legend anew where it was, after another chart has joined the axes."""
    figure = style.figure_of(ax)
    is_alone = isinstance(figure, style.Picture) and len(figure.legends) == 1
    if is_alone:
        figure.legends[0].remove()
    add_legend(ax, is_alone, first)


def add_frame(ax: Axes, chart: Chart, is_alone: bool) -> None:
    """Add the ticks, the labels, the title and the legend, as most charts have them."""
    if chart.groups:
        set_group_ticks(ax, chart.groups)
    for axis, is_date in zip((ax.xaxis, ax.yaxis), chart.dates, strict=True):
        if is_date:
            _set_date_ticks(axis)
    width, height = inches(ax)
    ax.set_xlabel(literal(chart.x_label, int(width * _X_LABEL_LETTERS)))
    ax.set_ylabel(literal(chart.y_label, int(height * Y_LABEL_LETTERS)))
    # The layout will widen axes that have a wide figure to themselves.
    add_title(ax, chart, room=1.05 if is_alone and width > 4 else 1.0)
    add_legend(ax, is_alone)
