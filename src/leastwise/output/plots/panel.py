"""A panel: a picture as plain numbers, which Matplotlib draws for a file and a template draws for a page.

A panel has only three kinds of mark: lines, dots and areas. In a mark's coordinates, NaN parts one piece from the next,
and an infinite value stands for the edge of the panel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.output.plots.style import INK

Limits = tuple[float, float]  # the values at the left and the right end of an axis, or at its bottom and its top

_MARGIN = 0.05  # of the marks' range, left free at each end of an axis


class Look(NamedTuple):
    """How a mark is drawn. Sizes are in points."""

    colour: str = INK
    label: str = ""  # in the legend
    width: float = 1.8  # of a line
    dashes: str = "-"  # as Matplotlib spells them
    opacity: float = 1.0
    marker: str = "o"  # the shape of a dot, as Matplotlib spells it
    size: float | Floats = 4.0  # the diameter of every dot, or of each
    layer: float = 2.0  # A mark covers those of a lower layer.


class Mark(NamedTuple):
    """A line through some points, a dot at each of them, or the area that they enclose."""

    kind: Literal["line", "dots", "area"]
    x: Floats
    y: Floats
    look: Look

    def pieces(self) -> list["Mark"]:
        """Return a mark for each piece that has any points."""
        corners = np.column_stack([self.x, self.y])
        runs = (run[~np.isnan(run).any(axis=1)] for run in np.split(corners, np.flatnonzero(np.isnan(self.x))))
        return [self._replace(x=run[:, 0], y=run[:, 1]) for run in runs if len(run)]


def line(x: Any, y: Any, look: Look) -> Mark:
    """Return the line through these points. Either coordinate may be one number for them all."""
    across, up = np.broadcast_arrays(np.atleast_1d(np.asarray(x, float)), np.asarray(y, float))
    return Mark("line", across, up, look)


def dots(x: Any, y: Any, look: Look) -> Mark:
    """Return a dot at each of these points."""
    return line(x, y, look)._replace(kind="dots")


def vertical_rule(x: float, look: Look) -> Mark:
    """Return a line from the bottom of the panel to its top."""
    return line(x, [-np.inf, np.inf], look)


def horizontal_rule(y: float, look: Look) -> Mark:
    """Return a line from the left of the panel to its right."""
    return line([-np.inf, np.inf], y, look)


def _in_pieces(*corners: Any) -> Floats:
    """Return one coordinate of many pieces, given that of each piece's first corner, of its second, and so on."""
    return np.column_stack(np.broadcast_arrays(*corners, np.nan)).ravel()


def vertical_segments(x: Floats, bottom: Floats, top: Floats, look: Look) -> Mark:
    """Return a vertical line at each x."""
    return line(_in_pieces(x, x), _in_pieces(bottom, top), look)


def boxes(left: Any, right: Any, bottom: Any, top: Any, look: Look) -> Mark:
    """Return the outline of one rectangle, or of several."""
    return line(_in_pieces(left, right, right, left, left), _in_pieces(bottom, bottom, top, top, bottom), look)


def band(x: Any, low: Floats, high: Floats, look: Look) -> Mark:
    """Return the area between two curves."""
    across = np.asarray(x, float)
    return Mark("area", np.r_[across, across[::-1]], np.r_[low, high[::-1]], look)


def steps(heights: Floats, edges: Floats, look: Look, baseline: float = 0.0) -> Mark:
    """Return the outline of a histogram, from its baseline and back to it."""
    return line(edges.repeat(2), baseline + np.r_[0, heights.repeat(2), 0], look)


def filled(outline: Mark, opacity: float) -> Mark:
    """Return the area within a line."""
    return outline._replace(kind="area", look=outline.look._replace(opacity=opacity))


def range_of(values: Sequence[Floats], margin: float = _MARGIN) -> Limits:
    """Return limits that hold every finite value, with this share of their range to spare at each end."""
    everything = np.concatenate([np.zeros(0), *values])
    finite = everything[np.isfinite(everything)]
    if not len(finite):
        return 0.0, 1.0
    low = float(finite.min())
    high = float(finite.max())
    spare = margin * (high - low) or margin * abs(low) or 1.0
    return low - spare, high + spare


class Scale(NamedTuple):
    """One axis of a panel."""

    label: str = ""
    limits: Limits | None = None  # None for the range of the marks
    ticks: Mapping[float, str] | None = None  # None for round numbers
    is_log: bool = False
    is_percent: bool = False
    has_grid: bool = True
    is_steady: bool = False  # whether it shows the effect of a parameter, and so should stay put as that changes


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes with its marks, and a sentence that says what they show."""

    title: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]
    description: str
    aspect: float | None = None  # the height of the axes over their width, where a mark's shape depends on it

    @property
    def x_limits(self) -> Limits:
        """The ends of the horizontal axis."""
        return self.x.limits or range_of([mark.x for mark in self.marks])

    @property
    def y_limits(self) -> Limits:
        """The ends of the vertical axis."""
        return self.y.limits or range_of([mark.y for mark in self.marks])

    def framed_marks(self) -> list[Mark]:
        """Return the marks with the panel's edges in place of their infinite coordinates."""
        left, right = self.x_limits
        bottom, top = self.y_limits
        marks = []
        for mark in self.marks:
            x = np.nan_to_num(mark.x, nan=np.nan, neginf=left, posinf=right)
            y = np.nan_to_num(mark.y, nan=np.nan, neginf=bottom, posinf=top)
            marks.append(mark._replace(x=x, y=y))
        return marks

    def holding(self, other: "Panel") -> Self:
        """Return the panel with its steady axes widened to hold those of another."""
        x = self.x._replace(limits=_union(self.x_limits, other.x_limits)) if self.x.is_steady else self.x
        y = self.y._replace(limits=_union(self.y_limits, other.y_limits)) if self.y.is_steady else self.y
        return replace(self, x=x, y=y)


def _union(limits: Limits, others: Limits) -> Limits:
    return min(limits[0], others[0]), max(limits[1], others[1])
