"""The pictures of the data alone: a scatter plot, a histogram and a line plot over time."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.descriptive.exploration import PlottedColumns, bin_edges
from leastwise.descriptive.paths import STRETCHES, Paths
from leastwise.design.selection import RowCounts
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.inference.scatter import MOST_POINTS, Points
from leastwise.output.numbers import number
from leastwise.output.plots.draw import picture
from leastwise.output.plots.records import (
    MOST_NAMED_PATHS,
    GroupedScatterChart,
    HistogramChart,
    PathsChart,
    ScatterChart,
)
from leastwise.writing import PathLike

_MOST_FULL_LABELS = 4  # lines, past which a legend that repeated the name of `by` would crowd out the picture


def _rows_clause(counts: RowCounts) -> str:
    """Return the count of the rows that are shown, and of those that a missing value keeps out."""
    dropped = sum(count for cause, count in counts.dropped.items() if cause != "where")
    clause = counted(counts.rows, "row")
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

    note = _rows_clause(plotted.sample.row_counts)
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

    note = _rows_clause(plotted.sample.row_counts)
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


def _paths_chart(series: Paths, time: str, by: str | None) -> PathsChart:
    """Return a line for each column and group, which is named by whichever of the two tells it from the others."""
    columns = list(dict.fromkeys(path.column for path in series.paths))
    labelled = {}
    for path in series.paths:
        parts = [path.column] if len(columns) > 1 else []
        if by:
            parts.append(f"{by} = {path.group}" if len(series.paths) <= _MOST_FULL_LABELS else path.group)
        labelled[", ".join(parts)] = path

    notes = [f"{_rows_clause(series.row_counts)}."]
    if series.is_pooled:
        notes.append(f"The mean in each of {STRETCHES} stretches of time, with its range shaded.")
    elif series.is_averaged:
        notes.append("Where rows share a time, the line goes through their mean.")
    if any(np.isnan(path.means).any() for path in series.paths):
        notes.append("Missing values are left blank.")
    if len(labelled) > MOST_NAMED_PATHS:
        notes.append(f"The {len(labelled)} lines are too many to name.")
    title = f"{listed(columns)} over time"
    return PathsChart(
        title=f"{title}, by {by}" if by else title,
        x_label=time,
        y_label=columns[0] if len(columns) == 1 else "",
        note=" ".join(notes),
        dates=series.are_dates,
        paths=labelled,
        has_ranges=series.is_pooled,
    )


def plot_scatter(plotted: PlottedColumns, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw one column against another, with the user's captions in `texts`."""
    return picture(_scatter_chart(plotted), texts, ax, path)


def plot_histogram(
    plotted: PlottedColumns, bins: int | None, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None
) -> Figure:
    """Draw one column's histogram, with the user's captions in `texts`."""
    return picture(_histogram_chart(plotted, bins), texts, ax, path)


def plot_paths(
    paths: Paths, time: str, by: str | None, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None
) -> Figure:
    """Draw columns as lines over the column `time`, with the user's captions in `texts`."""
    return picture(_paths_chart(paths, time, by), texts, ax, path)
