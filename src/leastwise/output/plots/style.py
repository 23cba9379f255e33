"""The one look of every picture. It lasts only while drawing: the user's settings and backend are never changed."""

import io
import math
import os
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib._pylab_helpers import Gcf
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from leastwise.errors import LeastwiseError, choice, printable, quoted
from leastwise.writing import PathLike, replacing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"

INK = "#222222"
GREY = "#6B7280"
FAINT = "#E5E7EB"

PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
MARKERS = ("o", "s", "D", "^", "v", "P", "X")  # so that series differ in print too
SIZE = (6.4, 4.2)  # inches
FORMATS = ("png", "svg", "pdf")

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-5, 7),
    "axes.formatter.offset_threshold": 6,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # text stays text, which the viewer can set in any script
    "svg.hashsalt": "leastwise",  # the same picture gives the same file
    "text.color": INK,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}
# The groups of settings that go back to Matplotlib's defaults while we draw.
_RESET = {"axes", "figure", "font", "grid", "legend", "lines", "patch", "savefig", "text", "xtick", "ytick"}
# The user's choice of typeface stays, since it may be what shows their script.
_KEPT = ("font.family", "font.sans-serif", "font.serif", "figure.hooks")
# Matplotlib's own typeface has no Chinese, Japanese or Korean. These fill in, where they are installed.
_FALLBACKS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")

# Matplotlib's settings belong to the process, so threads take turns. Else one would save, and later put back, the
# style that another had set. A fork waits its turn too, or the child would inherit a lock that nobody releases.
_TURN = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


class _TitledAxes(Axes):
    """Axes on which a later title, as from plt.title, takes the place of the first, above the small print."""

    _title_pad: float | None = None

    def set_title(
        self, label: str, fontdict: Any = None, loc: Any = None, pad: float | None = None, **text: Any
    ) -> Text:
        """Set the title in our style, as far above the axes as the last one was."""
        if pad is not None:
            self._title_pad = pad
        with styled():
            return super().set_title(label, fontdict, loc, self._title_pad, **text)


class Picture(Figure):
    """A figure that needs no closing unless it is handed to pyplot. A notebook shows it once."""

    description = ""  # what it shows, in words for those who cannot see it

    def add_subplot(self, *place: Any, **options: Any) -> Any:
        """Add axes as Matplotlib does, of a kind that keeps its title clear of the small print."""
        if not options.keys() & {"axes_class", "polar", "projection"}:
            options["axes_class"] = _TitledAxes
        return super().add_subplot(*place, **options)

    def svg(self) -> bytes:
        """Return the picture as the bytes of an SVG file, the same that saving it to a path would write.

        Examples
        --------
        >>> fit.plot().svg().startswith(b"<?xml")
        True
        """
        return rendered(self, "svg")

    def to_bytes(self, format: str) -> bytes:
        """Return the contents of the picture's file in the format "png", "svg" or "pdf".

        Examples
        --------
        >>> fit.plot().to_bytes("pdf")[:4]
        b'%PDF'
        """
        return rendered(self, choice("format", format, FORMATS))

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)

    def _ipython_display_(self) -> None:
        _take_from_pyplot(self)
        _display({"image/png": self._repr_png_(), "text/plain": repr(self)}, raw=True)

    def hand_to_pyplot(self) -> None:
        """Make it pyplot's current figure."""
        from matplotlib import pyplot

        if self.canvas.manager:
            return
        _make_room_in_pyplot()
        pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]

    def show(self, warn: bool = True) -> None:
        """Open it in a window, as pyplot would."""
        self.hand_to_pyplot()
        sys.modules["matplotlib.pyplot"].show()


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _display(shown: object, raw: bool = False) -> None:
    """Show something in IPython, which is no dependency of ours and is there whenever this is called."""
    import_module("IPython.display").display(shown, raw=raw)


def _pyplot_figures() -> list[Figure]:
    """Return the figures that pyplot holds open, the oldest first."""
    return [manager.canvas.figure for manager in Gcf.get_all_fig_managers()]


def _make_room_in_pyplot() -> None:
    """Close our oldest figure if pyplot is full: a loop that never closes its plots must not fill the memory."""
    held = _pyplot_figures()
    ours = [figure for figure in held if isinstance(figure, Picture)]
    limit = matplotlib.rcParams["figure.max_open_warning"] or math.inf
    if not ours or len(held) < limit:
        return
    if _in_notebook():
        ours[0]._ipython_display_()  # Showing it closes it.
    else:
        Gcf.destroy_fig(ours[0])


def _take_from_pyplot(figure: Figure) -> None:
    """Close a figure that is about to be shown, after showing the pictures that were drawn before it.

    As a cell ends, pyplot would show the figure again, and only then the earlier ones.
    """
    waiting = _pyplot_figures()
    if figure not in waiting:
        return
    for earlier in waiting[: waiting.index(figure)]:
        if isinstance(earlier, Picture):
            earlier._ipython_display_()
    Gcf.destroy_fig(figure)


def _show_once(figure: Figure) -> None:
    """Show and close a figure of the user's own, which keeps the notebook's formats."""
    del vars(figure)["_ipython_display_"]
    Gcf.destroy_fig(figure)
    _display(figure)


def _settings() -> dict[Any, Any]:
    """Return Matplotlib's settings while we draw: its defaults, the user's typefaces, and our style over both."""
    defaults = {
        name: value
        for name, value in matplotlib.rcParamsDefault.items()
        if name.split(".")[0] in _RESET and name not in _KEPT
    }
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for name in _FALLBACKS if name in installed]
    defaults["font.family"] = list(dict.fromkeys([*matplotlib.rcParams["font.family"], *fallbacks]))
    return defaults | _STYLE


@contextmanager
def styled() -> Iterator[None]:
    """Put the style in force, for one thread at a time. All drawing is done inside this."""
    with _TURN, matplotlib.rc_context(_settings()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def series_look(index: int) -> tuple[str, str]:
    """Return the colour and the marker of a picture's series, counted from 0."""
    return PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)]


def literal(text: object, width: int = 70, lines: int = 2) -> str:
    """Return text from the data as a label: never mathtext, never hidden from a legend, and short enough to fit."""
    shown = printable(str(text))
    if len(shown) > width:
        parts = textwrap.wrap(shown[: 2 * width * lines], width, break_on_hyphens=False)
        shown = "\n".join(parts[:lines])
        if len(parts) > lines:
            shown += "…"
    if shown.startswith("_"):  # A legend would leave it out, so a space of no width goes first.
        shown = "\u200b" + shown
    return shown.replace("$", r"\$")


def legend_label(text: str) -> str:
    """Return the name of a group or a model as one short line of a legend."""
    return literal(text, 40, lines=1)


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    """Return an empty `Picture` of `size` inches."""
    return Picture(figsize=size, layout="constrained")


@contextmanager
def drawing(ax: Axes | None = None, size: tuple[float, float] = SIZE) -> Iterator[Axes]:
    """Yield the user's axes, or those of a new figure, with the style in force."""
    if ax is not None and not isinstance(ax, Axes):
        raise LeastwiseError(f"ax takes one Matplotlib Axes, not a value of type {type(ax).__name__}.", option="ax")
    with styled():
        yield new_figure(size).add_subplot() if ax is None else ax


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure that the axes are in, even from within a subfigure."""
    return ax.figure.figure


def format_of(path: PathLike) -> str:
    """Return the format that a path's ending implies. Call this before long work, to refuse a bad name at once."""
    suffix = Path(str(path)).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise LeastwiseError(f"Cannot tell the picture's format from {quoted(path)}. End it in .png, .svg or .pdf.")
    return suffix


def rendered(figure: Figure, format: str, dpi: int = 200) -> bytes:
    """Return the bytes of a figure's file. They hold no date, so the same picture gives the same file."""
    undated: dict[str, Any] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=format, dpi=dpi, metadata=undated.get(format))
    return buffer.getvalue()


def handed_over(figure: Figure, path: PathLike | None) -> Figure:
    """Save the figure if there is a path, and return it.

    In a notebook, or else if the program uses pyplot, plt.title and the like then reach it.
    """
    if path is not None:
        format = format_of(path)
        with replacing(path) as scratch:
            scratch.write_bytes(rendered(figure, format))
    in_notebook = _in_notebook()
    if isinstance(figure, Picture):
        uses_pyplot = path is None and "matplotlib.pyplot" in sys.modules
        if (in_notebook or uses_pyplot) and threading.current_thread() is threading.main_thread():
            figure.hand_to_pyplot()
    elif in_notebook and figure.canvas.manager and "inline" in matplotlib.get_backend():
        vars(figure)["_ipython_display_"] = partial(_show_once, figure)
    return figure
