"""A `Panel` as a figure in HTML. It takes about a millisecond, where Matplotlib takes a hundred."""

from functools import cache
from typing import NamedTuple

import jinja2
import numpy as np
from matplotlib.ticker import MaxNLocator

from leastwise.arrays import Floats
from leastwise.output.plots.panel import Limits, Look, Mark, Panel, Scale
from leastwise.output.plots.style import FAINT, INK

# Sizes are in the picture's own units, which are about a pixel.
_USUAL_HEIGHT = 190  # of the axes
_TOP = 10
_RIGHT = 14
_BOTTOM = 44  # for the ticks and the label of the horizontal axis
_LABEL_ROOM = 24  # for the label of the vertical axis
_LETTER_WIDTH = 7.2
_LEAST_TICK_LETTERS = 4  # Room for so many is always kept, so that the axes seldom shift.
_UNITS_PER_POINT = 1.2
_FAR = 1e4  # A point is drawn at most so far from the picture, since browsers cannot draw a line to any distance.

_DASHES = {"-": "none", "--": "6 4", ":": "1.5 3", "-.": "7 3 1.5 3"}
# Each marker's path from its centre, in which {0} is its radius and {1} its diameter.
_MARKERS = {
    "o": "m-{0} 0a{0} {0} 0 1 0 {1} 0a{0} {0} 0 1 0-{1} 0",
    "s": "m-{0}-{0}h{1}v{1}h-{1}z",
    "D": "m0-{0}l{0} {0}-{0} {0}-{0}-{0}z",
    "^": "m0-{0}l{0} {1}h-{1}z",
    "v": "m0 {0}l{0}-{1}h-{1}z",
    "P": "m-{0} 0h{1}m-{0}-{0}v{1}",
    "X": "m-{0}-{0}l{1} {1}m0-{1}l-{1} {1}",
    "x": "m-{0}-{0}l{1} {1}m0-{1}l-{1} {1}",
    "|": "m0-{0}v{1}",
}
_STROKED_MARKERS = "PXx|"  # which have no inside to fill


class _Tick(NamedTuple):
    position: float
    text: str


class _Ruler(NamedTuple):
    """An axis as it lies in the picture."""

    scale: Scale
    limits: Limits
    start: float  # where its first limit lies
    length: float  # negative upwards

    def place(self, values: Floats) -> Floats:
        """Return where these values lie in the picture."""
        low, high = np.log(self.limits) if self.scale.is_log else self.limits
        if self.scale.is_log:
            values = np.log(np.where(values > 0, values, np.nan))
        positions = self.start + self.length * (values - low) / (high - low)
        return positions.clip(-_FAR, _FAR).round(1)

    @property
    def ticks(self) -> list[_Tick]:
        texts = _tick_texts(self.scale, self.limits)
        positions = self.place(np.array(list(texts), float))
        return list(map(_Tick, positions.tolist(), texts.values()))


def _tick_texts(scale: Scale, limits: Limits) -> dict[float, str]:
    """Return the text at each tick that lies within the limits."""
    low, high = sorted(limits)
    ticks = scale.ticks
    if ticks is None:
        values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = {value: f"{value:z.0%}" if scale.is_percent else f"{value:z,.10g}" for value in values}
    return {
        value: text.replace("-", "−") if scale.ticks is None else text
        for value, text in ticks.items()
        if low <= value <= high
    }


class _Shape(NamedTuple):
    """An element `path` of SVG."""

    path: str
    fill: str
    stroke: str
    stroke_width: float
    dashes: str
    opacity: float


def _through(x: Floats, y: Floats, closing: str) -> str:
    """Return the path through some points, which starts a new piece after each gap."""
    is_drawn = np.isfinite(x) & np.isfinite(y)
    starts_piece = ~np.r_[False, is_drawn[:-1]][is_drawn]
    points = zip(x[is_drawn].tolist(), y[is_drawn].tolist(), starts_piece.tolist(), strict=True)
    path = "".join(f"{closing}M{across} {up}" if starts else f"L{across} {up}" for across, up, starts in points)
    return path.removeprefix(closing) + closing if path else ""


def _markers(x: Floats, y: Floats, look: Look) -> str:
    """Return the path of a marker at each point."""
    is_drawn = np.isfinite(x) & np.isfinite(y)
    radii = np.broadcast_to(np.round(_UNITS_PER_POINT * np.asarray(look.size) / 2, 1), x.shape)[is_drawn].tolist()
    outlines = {radius: _MARKERS[look.marker].format(radius, 2 * radius) for radius in set(radii)}
    points = zip(x[is_drawn].tolist(), y[is_drawn].tolist(), radii, strict=True)
    return "".join(f"M{across} {up}{outlines[radius]}" for across, up, radius in points)


def _shape(mark: Mark) -> _Shape:
    """Return the element for a mark whose coordinates are the picture's."""
    look = mark.look
    # Black and the faintest grey follow the colour of the text, so that they show on a dark page too.
    colour = "currentColor" if look.colour in (INK, FAINT) else look.colour
    opacity = 0.1 if look.colour == FAINT else look.opacity
    width = round(_UNITS_PER_POINT * look.width, 1)
    if mark.kind == "line":
        return _Shape(_through(mark.x, mark.y, ""), "none", colour, width, _DASHES[look.dashes], opacity)
    if mark.kind == "area":
        return _Shape(_through(mark.x, mark.y, "z"), colour, "none", 0, "none", opacity)
    stroke_width = width if look.marker in _STROKED_MARKERS else 0
    return _Shape(_markers(mark.x, mark.y, look), colour, colour, stroke_width, "none", opacity)


def _swatch(mark: Mark) -> _Shape:
    """Return a small sample of a mark, for the legend. It is 24 wide and 12 high."""
    corners = {"line": ([0, 24], [6, 6]), "dots": ([12], [6]), "area": ([2, 22, 22, 2], [0, 0, 12, 12])}
    x, y = np.array(corners[mark.kind], float)
    look = mark.look._replace(size=7.0, opacity=max(mark.look.opacity, 0.2))
    return _shape(Mark(mark.kind, x, y, look))


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("panel.html")


def panel_html(panel: Panel, width: int = 520) -> str:
    """Return a panel as a figure in HTML, with its picture in SVG, its legend and its sentence.

    Parameters
    ----------
    width
        In pixels, of the space that it is laid out for. It stretches, with its text, to fill any other.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> panels = lw.simulate("unbiasedness", reps=50, seed=1).panels()
    >>> api.panel_html(panels["coverage"]).startswith("<figure")
    True
    """
    letters = max(map(len, _tick_texts(panel.y, panel.y_limits).values()), default=0)
    left = _LABEL_ROOM * bool(panel.y.label) + 8 + round(_LETTER_WIDTH * max(letters, _LEAST_TICK_LETTERS))
    inner_width = width - left - _RIGHT
    inner_height = round(inner_width * panel.aspect if panel.aspect else _USUAL_HEIGHT)
    x = _Ruler(panel.x, panel.x_limits, start=left, length=inner_width)
    y = _Ruler(panel.y, panel.y_limits, start=_TOP + inner_height, length=-inner_height)

    # Each piece of an area is an element of its own, so that where two overlap it shows.
    marks = [piece for mark in panel.framed_marks() for piece in (mark.pieces() if mark.kind == "area" else [mark])]
    marks.sort(key=lambda mark: mark.look.layer)
    return _template().render(
        panel=panel,
        width=width,
        height=_TOP + inner_height + _BOTTOM,
        x=x,
        y=y,
        shapes=[_shape(mark._replace(x=x.place(mark.x), y=y.place(mark.y))) for mark in marks],
        legend=[(_swatch(mark), mark.look.label) for mark in panel.marks if mark.look.label],
    )
