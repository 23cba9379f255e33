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

from leastwise.errors import LeastwiseError, printable, quoted
from leastwise.writing import PathLike, replacing

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#222222", "#6B7280", "#E5E7EB"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
MARKERS = ("o", "s", "D", "^", "v", "P", "X")  # so that series differ in print too
SIZE = (6.4, 4.2)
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
_DRAWING = {"axes", "figure", "font", "grid", "legend", "lines", "patch", "savefig", "text", "xtick", "ytick"}
# Matplotlib's own typeface has no Chinese, Japanese or Korean. These fill in, where they are installed.
_FALLBACKS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic")

# Matplotlib's settings belong to the process, so threads take turns. Else one would save, and later put back, the
# style that another had set. A fork waits its turn too, or the child would inherit a lock that nobody releases.
_TURN = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


class _Panel(Axes):
    """A later title, as from plt.title, takes the place of the first, above the line of small print."""

    _title_pad: float | None = None

    def set_title(
        self, label: str, fontdict: Any = None, loc: Any = None, pad: float | None = None, **text: Any
    ) -> Text:
        if pad is not None:
            self._title_pad = pad
        with styled():
            return super().set_title(label, fontdict, loc, self._title_pad, **text)


class Picture(Figure):
    """A figure that needs no closing unless it is handed to pyplot. A notebook shows it once."""

    def add_subplot(self, *place: Any, **options: Any) -> Any:
        if not options.keys() & {"axes_class", "polar", "projection"}:
            options["axes_class"] = _Panel
        return super().add_subplot(*place, **options)

    def svg(self) -> bytes:
        """Return the picture as the bytes of an SVG file, the same that saving it to a path would write.

        Examples
        --------
        >>> fit.plot().svg().startswith(b"<?xml")
        True
        """
        return rendered(self, "svg")

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)

    def _ipython_display_(self) -> None:
        _taken_from_pyplot(self)
        shown = {"image/png": self._repr_png_(), "text/plain": repr(self)}
        import_module("IPython.display").display(shown, raw=True)

    def adopted(self) -> None:
        """Make it pyplot's current figure."""
        from matplotlib import pyplot

        if not self.canvas.manager:
            # A loop that never closes its plots must not fill the memory, so the oldest of ours makes room.
            held = [manager.canvas.figure for manager in Gcf.get_all_fig_managers()]
            ours = [figure for figure in held if isinstance(figure, Picture)]
            if ours and len(held) >= (matplotlib.rcParams["figure.max_open_warning"] or math.inf):
                ours[0]._ipython_display_() if _in_notebook() else Gcf.destroy_fig(ours[0])
            pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]

    def show(self, warn: bool = True) -> None:
        """Open it in a window, as pyplot would."""
        self.adopted()
        sys.modules["matplotlib.pyplot"].show()


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _taken_from_pyplot(figure: Figure) -> None:
    """As a cell ends, pyplot would show the figure again, and only then the pictures that were drawn before it."""
    waiting = [manager.canvas.figure for manager in Gcf.get_all_fig_managers()]
    if figure in waiting:
        for earlier in waiting[: waiting.index(figure)]:
            if isinstance(earlier, Picture):
                earlier._ipython_display_()
        Gcf.destroy_fig(figure)


def _show_once(figure: Figure) -> None:
    """For a figure of the user's own, which keeps the notebook's formats."""
    del vars(figure)["_ipython_display_"]
    Gcf.destroy_fig(figure)
    import_module("IPython.display").display(figure)


def _settings() -> dict[Any, Any]:
    # The user's choice of typeface stays, since it may be what shows their script.
    kept = ("font.family", "font.sans-serif", "font.serif", "figure.hooks")
    plain = {k: v for k, v in matplotlib.rcParamsDefault.items() if k.split(".")[0] in _DRAWING and k not in kept}
    installed = {font.name for font in fontManager.ttflist}
    families = [*matplotlib.rcParams["font.family"], *(name for name in _FALLBACKS if name in installed)]
    plain["font.family"] = list(dict.fromkeys(families))
    return plain | _STYLE


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this."""
    with _TURN, matplotlib.rc_context(_settings()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def literal(text: object, width: int = 70, lines: int = 2) -> str:
    """Text from the data as a label: never mathtext, never hidden from a legend, and short enough to fit."""
    shown = printable(str(text))
    if len(shown) > width:
        parts = textwrap.wrap(shown[: 2 * width * lines], width, break_on_hyphens=False)
        shown = "\n".join(parts[:lines]) + "…" * (len(parts) > lines)
    # A legend leaves out a label that starts with an underscore.
    return ("\u200b" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    return Picture(figsize=size, layout="constrained")


@contextmanager
def drawing(ax: Axes | None = None, size: tuple[float, float] = SIZE) -> Iterator[Axes]:
    """The user's axes, or those of a new figure, with the style in force."""
    if ax is not None and not isinstance(ax, Axes):
        raise LeastwiseError(f"ax takes one Matplotlib Axes, not a value of type {type(ax).__name__}.")
    with styled():
        yield new_figure(size).add_subplot() if ax is None else ax


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # the whole figure, even from within a subfigure


def format_of(path: PathLike) -> str:
    """Call this before long work, to refuse a bad name at once."""
    suffix = Path(str(path)).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise LeastwiseError(f"Cannot tell the picture's format from {quoted(path)}. End it in .png, .svg or .pdf.")
    return suffix


def rendered(figure: Figure, format: str, dpi: int = 200) -> bytes:
    undated: dict[str, Any] = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=format, dpi=dpi, metadata=undated.get(format))
    return buffer.getvalue()


def handed_over(figure: Figure, path: PathLike | None) -> Figure:
    """Saved if there is a path. In a notebook, or else if the program uses pyplot, plt.title and the like reach it."""
    if path is not None:
        format = format_of(path)
        with replacing(path) as scratch:
            scratch.write_bytes(rendered(figure, format))
    notebook = _in_notebook()
    wanted = notebook or (path is None and "matplotlib.pyplot" in sys.modules)
    if wanted and isinstance(figure, Picture) and threading.current_thread() is threading.main_thread():
        figure.adopted()
    elif (
        notebook and figure.canvas.manager and "inline" in matplotlib.get_backend() and not isinstance(figure, Picture)
    ):
        vars(figure)["_ipython_display_"] = partial(_show_once, figure)
    return figure
