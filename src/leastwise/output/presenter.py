"""The functions through which the records of `model` print and plot.

`import leastwise` registers them, so that a record prints even in a process that has only unpickled it. That import
must stay quick, so each function imports what it needs when it is called.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from leastwise.model.display import Presenter, Printable, register_presenter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.model.margin_records import Margins
    from leastwise.model.results import Contrast, JointTest, Record
    from leastwise.writing import PathLike


def _page(record: "Record") -> Printable:
    from leastwise.output.text.pages import page_of

    return page_of(record)


def _plot(
    record: "Contrast | JointTest | Margins", captions: Mapping[str, str], ax: "Axes | None", path: "PathLike | None"
) -> "Figure":
    """Return the picture of slopes or means, or else of a test."""
    from leastwise.model.margin_records import Margins

    if isinstance(record, Margins):
        from leastwise.output.plots.margin_plots import plot_margins

        return plot_margins(record, captions, ax, path)

    from leastwise.output.plots.hypothesis_plot import plot_test

    return plot_test(record, captions, ax, path)


def register() -> None:
    """Have every record print and plot through this layer."""
    register_presenter(Presenter(page=_page, plot=_plot))
