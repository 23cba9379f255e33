"""The screen of the line, whose points can be dragged, added and removed.

The section "line" has the points as texts, the frame that they started in, and the heights of the user's own line at
its two handles.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import polars as pl

from leastwise import api
from leastwise.app.forms import Field
from leastwise.app.screen import Context, File, Screen, panel_width
from leastwise.app.screens.data import chosen_column, number_columns
from leastwise.app.screens.starting_points import MOST_POINTS, OWN_DATA, STARTS, Points, points_in
from leastwise.app.state import Changes, Refusal, State
from leastwise.app.workspace import Unfinished, Workspace
from leastwise.errors import LeastwiseError, choice, quoted
from leastwise.options import read_value

_FEWEST_POINTS = 3
_LARGEST = 1e15
_FILE_NAME = "points.csv"
_VARIANCE = "classical"  # as in the chapter, and defined even where a point has a leverage of 1
_HANDLE_PLACES = (0.15, 0.85)  # across the frame
_STEPS_ACROSS = 100  # A point moves in round steps, of which the frame has at least so many.
_PANEL_WIDTH = 720
_FIRST_START = next(iter(STARTS))
# Each switch's label, and whether it starts on.
_SWITCHES = {
    "squares": ("Squares", True),
    "leverage": ("Leverage", True),
    "band": ("Band", True),
    "mine": ("My line", False),
    "means": ("Means and sums", False),
}

Limits = tuple[float, float]

screen = Screen("line.html")


def _number(name: str, text: str, what: str, place: int | None = None) -> float:
    """Return the number in a box, or refuse it."""
    value = read_value(text)
    if not isinstance(value, int | float) or not abs(value) < _LARGEST:
        raise Refusal(f"{what} must be a number of a usual size, not {quoted(text)}.", "line", name, place)
    return value


@cache
def _first_points() -> Points:
    return STARTS[_FIRST_START].points()


def _texts(state: State) -> tuple[list[str], list[str]]:
    """Return the coordinates as they stand in the table. Until they are touched, they are those of the first start."""
    x, y = (
        state.texts(name) if name in state.values else _spelt(first)
        for name, first in zip(("line.x", "line.y"), _first_points(), strict=True)
    )
    count = min(len(x), len(y), MOST_POINTS)
    return x[:count], y[:count]


def _spelt(values: Sequence[float]) -> list[str]:
    return [f"{value:.15g}" for value in values]


def _points(state: State) -> Points:
    coordinates = []
    for axis, texts in zip("xy", _texts(state), strict=True):
        name = f"line.{axis}"
        coordinates.append([_number(name, text, f"The {axis} of point {i + 1}", i) for i, text in enumerate(texts)])
    return Points(*coordinates)


def _first_frame(state: State) -> tuple[Limits, Limits]:
    """Return the limits of the axes as they were at the start."""
    ends = [_number("line.frame", text, "A limit") for text in state.texts("line.frame")]
    if len(ends) != 4:
        return api.frame_about(*_first_points())
    left, right, bottom, top = ends
    return (left, right), (bottom, top)


def _frame(state: State, points: Points) -> tuple[Limits, Limits]:
    """Return the limits of the axes, which move only to take in a point that was typed beyond them."""
    across, up = (
        limits
        if all(limits[0] <= value <= limits[1] for value in values)
        else api.frame_about([*limits, *values], [])[0]
        for limits, values in zip(_first_frame(state), points, strict=True)
    )
    return across, up


def _step(limits: Limits) -> float:
    low, high = limits
    return 10.0 ** math.floor(math.log10((high - low) / _STEPS_ACROSS))


def _rounded(limits: Limits, share: float) -> float:
    """Return the round number that lies about this share of the way across some limits."""
    low, high = limits
    step = _step(limits)
    return float(f"{round((low + share * (high - low)) / step) * step:.15g}")


class Handle(NamedTuple):
    """A place at which the user's line is held."""

    name: str  # of the control that has its height
    x: float
    text: str


def _is_on(state: State, switch: str) -> bool:
    _, starts_on = _SWITCHES[switch]
    return bool(state.text(f"line.{switch}", "on" if starts_on else ""))


def _handles(state: State) -> list[Handle]:
    """Return the two handles of the user's line, which starts level, or none if that is not shown."""
    if not _is_on(state, "mine"):
        return []
    across, up = _first_frame(state)
    level = f"{_rounded(up, 0.5):.15g}"
    places = zip(("line.left", "line.right"), _HANDLE_PLACES, strict=True)
    return [Handle(name, _rounded(across, share), state.text(name, level)) for name, share in places]


def _own_line(handles: Sequence[Handle]) -> tuple[float, float] | None:
    """Return the intercept and the slope of the line through the handles."""
    if not handles:
        return None
    left, right = handles
    left_height, right_height = (_number(handle.name, handle.text, "The height") for handle in handles)
    slope = (right_height - left_height) / (right.x - left.x)
    return float(f"{left_height - slope * left.x:.10g}"), float(f"{slope:.10g}")


@screen.part("data", "start")
def start_form(workspace: Workspace, state: State) -> Context:
    """Show the sets of points to start from, with two columns of the user's data among them if there are any."""
    starts = {name: start.title for name, start in STARTS.items()}
    columns = _own_columns(workspace, state)
    if columns:
        starts[OWN_DATA] = "Two columns of my data"
    chosen = state.text("start.name", _FIRST_START)
    form = [Field("start.name", "Start from", [chosen], choices=starts)]
    if columns and chosen == OWN_DATA:
        choices = {name: name for name in columns}
        x, y = _chosen_columns(state, columns)
        form += [
            Field("start.x", "Column for x", [x], choices=choices),
            Field("start.y", "Column for y", [y], choices=choices),
        ]
    is_thinned = len(form) > 1 and workspace.data(state).table.height > MOST_POINTS
    return {"form": form, "most_points": MOST_POINTS if is_thinned else None}


def _own_columns(workspace: Workspace, state: State) -> list[str]:
    """Return the columns of numbers in the open data, if there are at least two."""
    try:
        columns = number_columns(workspace.data(state))
    except (Unfinished, Refusal):
        return []
    return columns if len(columns) > 1 else []


def _chosen_columns(state: State, columns: list[str]) -> tuple[str, str]:
    return chosen_column(state, "start.x", columns), chosen_column(state, "start.y", columns, usual=1)


@screen.action
def restart_line(workspace: Workspace, state: State, _: str) -> Changes:
    """Put the chosen set of points in place of those that there are."""
    chosen = choice("start", state.text("start.name", _FIRST_START), [*STARTS, OWN_DATA])
    if chosen in STARTS:
        points = STARTS[chosen].points()
    elif columns := _own_columns(workspace, state):
        points = points_in(workspace.data(state).table, *_chosen_columns(state, columns))
    else:
        raise LeastwiseError("Open data that have two columns of numbers first.")
    across, up = api.frame_about(*points)
    kept = {"line.x": _spelt(points.x), "line.y": _spelt(points.y), "line.frame": _spelt([*across, *up])}
    return {**kept, "line.point": None, "line.left": None, "line.right": None}


@screen.action
def add_point(workspace: Workspace, state: State, _: str) -> Changes:
    """Add a point in the middle of the frame, and choose it."""
    x, y = _texts(state)
    if len(x) == MOST_POINTS:
        raise LeastwiseError(f"There can be at most {MOST_POINTS} points.")
    new_x, new_y = _spelt([_rounded(limits, 0.5) for limits in _first_frame(state)])
    return {"line.x": [*x, new_x], "line.y": [*y, new_y], "line.point": str(len(x))}


@screen.action
def remove_point(workspace: Workspace, state: State, position: str) -> Changes:
    """Remove the point at a position."""
    x, y = ([text for index, text in enumerate(texts) if str(index) != position] for texts in _texts(state))
    return {"line.x": x, "line.y": y}


@screen.part("line")
def line_form(workspace: Workspace, state: State) -> Context:
    """Show the switches, and the heights of the user's line."""
    switches = [
        Field(f"line.{name}", label, ["on" if _is_on(state, name) else ""], is_switch=True)
        for name, (label, _) in _SWITCHES.items()
    ]
    heights = [Field(handle.name, f"y at x = {handle.x:.15g}", [handle.text]) for handle in _handles(state)]
    return {"switches": switches, "heights": heights}


@screen.part("line", stage=1)
def point_table(workspace: Workspace, state: State) -> Context:
    """Show the coordinates in boxes, which edit the same points."""
    return {"pairs": list(zip(*_texts(state), strict=True))}


def _why_no_line(points: Points) -> str | None:
    if len(points.x) < _FEWEST_POINTS:
        return "Add more points: a line and its standard error need at least three."
    if len(set(points.x)) == 1:
        return "Move a point sideways: a line needs more than one value of x."
    return None


@screen.part("line", "window")
def scatter(workspace: Workspace, state: State) -> Context:
    """Draw the points with their line, and show its numbers and those of the chosen point."""
    points = _points(state)
    frame = _frame(state, points)
    handles = _handles(state)
    chosen = state.count("line.point", most=len(points.x) + len(handles) - 1)
    context = {
        # This is what the script needs to move the points.
        "scene": {
            "x": points.x,
            "y": points.y,
            "handles": [{"name": handle.name, "x": handle.x, "y": read_value(handle.text)} for handle in handles],
            "chosen": chosen,
            "steps": list(map(_step, frame)),
            "mostPoints": MOST_POINTS,
        },
        "chosen": chosen,
        "shows_means": _is_on(state, "means"),
    }
    own_line = _own_line(handles)
    width = panel_width(state, _PANEL_WIDTH)
    try:
        if reason := _why_no_line(points):
            raise LeastwiseError(reason)
        squares = api.ols("y ~ x", points._asdict(), vcov=_VARIANCE, totals="keep").squares(own_line)
    except LeastwiseError as error:
        figure = api.panel_html(api.points_panel(*points, frame), width)
        return {**context, "figure": figure, "request": str(error)}

    panel = squares.panel([name for name in _SWITCHES if name != "mine" and _is_on(state, name)], frame)
    return {
        **context,
        "figure": api.panel_html(panel, width),
        "said": panel.description,
        "figures": squares.figures(),
        "point": squares.figures(chosen) if chosen < len(points.x) else None,
        "notes": squares.notes,
        "calls": api.squares_calls(points._asdict(), _FILE_NAME, own_line, vcov=_VARIANCE, totals="keep"),
    }


@screen.download
def points_file(workspace: Workspace, state: State, _: str) -> File:
    """Return the points as the file that the shell command reads."""
    table = pl.DataFrame(_points(state)._asdict(), schema={"x": pl.Float64, "y": pl.Float64}, strict=False)
    return File(_FILE_NAME, api.csv_bytes(table))
