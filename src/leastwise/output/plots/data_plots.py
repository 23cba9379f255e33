"""The pictures of the data alone: a scatter plot and a histogram."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.descriptive.exploration import Look, edges_of
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.inference.scatter import MOST_POINTS, Points
from leastwise.output.numbers import number
from leastwise.output.plots.draw import picture
from leastwise.output.plots.records import GroupedScatterChart, HistogramChart, ScatterChart
from leastwise.writing import PathLike


def _rows_clause(look: Look) -> str:
    """Return the count of the rows that are shown, and of those that a missing value keeps out."""
    dropped = sum(count for cause, count in look.sample.row_counts.dropped.items() if cause != "where")
    clause = counted(look.rows, "row")
    if dropped:
        clause += f", and {dropped:,} more with a missing value"
    return clause


def _scatter_chart(look: Look) -> ScatterChart | GroupedScatterChart:
    """Return the second column against the first, split by any third."""
    x, y, *by = look.names
    x_levels, y_levels, *_ = look.levels
    if y_levels:
        raise LeastwiseError(f"{quoted(y)} holds levels, which go on the horizontal axis. Swap x and y.")
    clouds = look.clouds()
    _, _, covariance = look.moments()

    note = _rows_clause(look)
    if not x_levels and covariance[0, 0] > 0 and covariance[1, 1] > 0:
        correlation = covariance[0, 1] / np.sqrt(covariance[0, 0]) / np.sqrt(covariance[1, 1])
        note += f"; correlation {correlation:.3f}"
    note += f". About {MOST_POINTS:,} are drawn." if by and look.rows > MOST_POINTS else "."
    title = f"{y} {'by' if x_levels else 'against'} {x}"
    dates = (look.dates[0], look.dates[1])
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
        count=min(look.rows, MOST_POINTS),
    )


def _histogram_chart(look: Look, bins: int | None) -> HistogramChart:
    """Return the counts of the first column's values or levels, split by any second column."""
    name, *by = look.names
    levels = look.levels[0]
    is_date = look.dates[0]
    ends, means, covariance = look.moments()
    low, high, is_whole = ends[:, 0]
    if levels:
        edges = np.arange(-0.5, len(levels), dtype=np.float64)
    else:
        edges = edges_of(low, high, bool(is_whole), look.rows, bins)

    counts = look.counts(edges)  # groups × bins
    if by:
        heights = {f"{by[0]} = {level}": row / row.sum() for level, row in zip(look.levels[1], counts, strict=True)}
    else:
        heights = {"": counts[0]}

    note = _rows_clause(look)
    if not levels and not is_date:
        sd = float(np.sqrt(covariance[0, 0]))
        note += f"; mean {number(means[0])}, standard deviation {number(sd)}"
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
        is_whole=bool(is_whole),
    )


def plot_scatter(look: Look, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw one column against another, with the user's captions in `texts`."""
    return picture(_scatter_chart(look), texts, ax, path)


def plot_histogram(
    look: Look, bins: int | None, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None
) -> Figure:
    """Draw one column's histogram, with the user's captions in `texts`."""
    return picture(_histogram_chart(look, bins), texts, ax, path)
