"""The panel of a fitted line, with a square on each residual."""

from collections.abc import Collection, Sequence

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import counted
from leastwise.inference.working.squares import SquaresFields
from leastwise.output.numbers import number, percent
from leastwise.output.plots.panel import (
    Limits,
    Look,
    Mark,
    Panel,
    Scale,
    band,
    boxes,
    dots,
    filled,
    horizontal_rule,
    line,
    range_of,
    vertical_rule,
)
from leastwise.output.plots.style import BLUE, GREEN, GREY, VERMILION

LAYERS = ("squares", "leverage", "band", "means")  # what the panel can show beside the points and the lines
USUAL_LAYERS = ("squares", "leverage", "band")

Frame = tuple[Limits, Limits]  # of the horizontal axis and of the vertical one

_ASPECT = 0.66
_MARGIN = 0.2  # of the points' range, which leaves room for the squares
_POINT = Look(size=8.0, layer=3)
_FULL_LEVERAGE_SIZE = 24  # in points, of the dot of a point that decides its own fitted value
_LEAST_SIZE = 4


def frame_about(x: Sequence[float], y: Sequence[float]) -> Frame:
    """Return the limits of axes that hold some points, with room around them.

    Examples
    --------
    >>> from leastwise import api
    >>> api.frame_about([0, 10], [0, 5])
    ((-2.0, 12.0), (-1.0, 6.0))
    """
    return range_of([np.asarray(x, float)], _MARGIN), range_of([np.asarray(y, float)], _MARGIN)


def points_panel(x: Sequence[float], y: Sequence[float], frame: Frame, names: Sequence[str] = "xy") -> Panel:
    """Return some points that have no line yet, on the axes that `Squares.panel` would give them.

    Examples
    --------
    >>> from leastwise import api
    >>> api.points_panel([1, 2], [3, 5], ((0, 3), (0, 6))).description
    'There is no line through these 2 points.'
    """
    description = f"There is no line through these {counted(len(x), 'point')}."
    marks = [dots(x, y, _POINT)]
    return Panel("The points", Scale(names[0], frame[0]), Scale(names[1], frame[1]), marks, description, _ASPECT)


def _squares(x: Floats, y: Floats, on_line: Floats, slope: float, frame: Frame, look: Look) -> list[Mark]:
    """Return a square on each gap between a point and a line. It lies on the side where the line does not cross it."""
    (left, right), (bottom, top) = frame
    sides = (y - on_line) * _ASPECT * (right - left) / (top - bottom)
    outlines = boxes(x, x - np.copysign(1, slope) * sides, y, on_line, look._replace(width=0.7, layer=1))
    return [filled(outlines, opacity=0.15), outlines._replace(look=outlines.look._replace(label=""))]


def _description(squares: SquaresFields) -> str:
    words = (
        f"The line through {len(squares.points)} points has the slope {number(squares.slope, 3)}. "
        f"Its squared residuals add up to {number(squares.ss_residual)}."
    )
    if squares.given_line:
        words += f" Those about your line add up to {number(squares.given_line.ss_residual)}."
    return words


def squares_panel(squares: SquaresFields, layers: Collection[str], frame: Frame | None) -> Panel:
    """Return the points with the fitted line, any given line, and the chosen `LAYERS`."""
    x, y, fitted, _, leverage, _ = np.transpose(squares.points)
    frame = frame or frame_about(x, y)
    ends = np.array(frame[0])
    marks = [line(ends, squares.intercept + squares.slope * ends, Look(BLUE, "least squares", width=2.2))]
    if "band" in layers:
        look = Look(GREY, f"{percent(squares.level)} band for the mean", opacity=0.14, layer=0.5)
        grid, low, high = np.transpose(squares.band)
        marks.append(band(grid, low, high, look))
    if "squares" in layers:
        marks += _squares(x, y, fitted, squares.slope, frame, Look(BLUE, "its squares"))

    if given := squares.given_line:
        marks.append(line(ends, given.intercept + given.slope * ends, Look(VERMILION, "your line", 2.2, "--")))
        if "squares" in layers:
            on_line = given.intercept + given.slope * x
            marks += _squares(x, y, on_line, given.slope, frame, Look(VERMILION, "your squares", dashes="--"))
    if "means" in layers:
        guide = Look(GREEN, width=1, dashes=":")
        marks += [vertical_rule(squares.x_mean, guide), horizontal_rule(squares.y_mean, guide)]
        marks.append(dots(squares.x_mean, squares.y_mean, Look(GREEN, "point of means", marker="D", size=12, layer=4)))

    look = _POINT
    if "leverage" in layers:
        sizes = np.maximum(_FULL_LEVERAGE_SIZE * np.sqrt(leverage), _LEAST_SIZE)
        look = look._replace(label="area shows leverage", size=sizes)
    marks.append(dots(x, y, look))
    across = Scale(squares.regressor, frame[0])
    up = Scale(squares.outcome, frame[1])
    return Panel("The line and its residuals", across, up, marks, _description(squares), _ASPECT)
