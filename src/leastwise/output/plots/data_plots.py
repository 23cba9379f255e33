"""The pictures of the data alone: a scatter plot and a histogram."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.descriptive.exploration import PlottedColumns, bin_edges
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.inference.scatter import MOST_POINTS, Points
from leastwise.output.numbers import number
from leastwise.output.plots.draw import picture
from leastwise.output.plots.records import GroupedScatterChart, HistogramChart, ScatterChart
from leastwise.writing import PathLike


def _rows_clause(plotted: PlottedColumns) -> str:
    """Return the count of the rows that are shown, and of those that a missing value keeps out."""
    dropped = sum(count for cause, count in plotted.sample.row_counts.dropped.items() if cause != "where")
    clause = counted(plotted.rows, "row")
    if dropped:
        clause += f", and {dropped:,} more with a missing value"
    return clause


def _scatter_chart(plotted: PlottedColumns) -> ScatterChart | GroupedScatterChart:
    """Return the second column against the first, split by any third."""
    x, y, *by = plotted.names
    x_levels, y_levels, *_ = plotted.levels
    if y_levels:
        raise LeastwiseError(f"{quoted(y)} holds levels, which go on the horizontal axis. Swap x and y.")
    clouds = plotted.clouds()
    covariance = plotted.statistics().covariance

    note = _rows_clause(plotted)
    if not x_levels and covariance[0, 0] > 0 and covariance[1, 1] > 0:
        correlation = covariance[0, 1] / np.sqrt(covariance[0, 0]) / np.sqrt(covariance[1, 1])
        note += f"; correlation {correlation:.3f}"
    note += f". About {MOST_POINTS:,} are drawn." if by and plotted.rows > MOST_POINTS else "."
    title = f"{y} {'by' if x_levels else 'against'} {x}"
    dates = (plotted.dates[0], plotted.dates[1])
    if not by:
        return ScatterChart(
            title=title, x_label=x, y_label=y, note=note, groups=x_levels, dates=dates, cloud=clouds[""]
        )

    labelled = {}
    for level, points in clouds.items():
        assert isinstance(points, Points)  # Rows in groups are thinned, and never shaded.
        labelled[f"{by[0]} = {level}"] = points
    return GroupedScatterChart(
        title=title,
        x_label=x,
        y_label=y,
        note=note,
        groups=x_levels,
        dates=dates,
        clouds=labelled,
        count=min(plotted.rows, MOST_POINTS),
    )


def _histogram_chart(plotted: PlottedColumns, bins: int | None) -> HistogramChart:
    """Return the counts of the first column's values or levels, split by any second column."""
    name, *by = plotted.names
    levels = plotted.levels[0]
    is_date = plotted.dates[0]
    statistics = plotted.statistics()
    is_whole = bool(statistics.are_whole[0])
    if levels:
        edges = np.arange(-0.5, len(levels), dtype=np.float64)
    else:
        edges = bin_edges(statistics.lows[0], statistics.highs[0], is_whole, plotted.rows, bins)

    counts = plotted.counts(edges)  # groups × bins
    if by:
        heights = {f"{by[0]} = {level}": row / row.sum() for level, row in zip(plotted.levels[1], counts, strict=True)}
    else:
        heights = {"": counts[0]}

    note = _rows_clause(plotted)
    if not levels and not is_date:
        sd = float(np.sqrt(statistics.covariance[0, 0]))
        note += f"; mean {number(statistics.means[0])}, standard deviation {number(sd)}"
    return HistogramChart(
        title=f"{name} by {by[0]}" if by else name,
        x_label=name,
        y_label="share of its group" if by else "rows",
        note=f"{note}.",
        groups=levels,
        dates=(is_date, False),
        edges=edges,
        heights=heights,
        is_split=bool(by),
        is_whole=is_whole,
    )


def plot_scatter(plotted: PlottedColumns, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw one column against another, with the user's captions in `texts`."""
    return picture(_scatter_chart(plotted), texts, ax, path)


def plot_histogram(
    plotted: PlottedColumns, bins: int | None, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None
) -> Figure:
    """Draw one column's histogram, with the user's captions in `texts`."""
    return picture(_histogram_chart(plotted, bins), texts, ax, path)
