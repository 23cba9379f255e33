"""Pictures of the data alone: a scatter plot and a histogram."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leastwise.descriptive.exploration import Look, edges_of
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.inference.scatter import MOST_POINTS, Points
from leastwise.output.numbers import number
from leastwise.output.plots import draw, style
from leastwise.output.plots.charts import Chart
from leastwise.writing import PathLike


def _rows(look: Look) -> str:
    dropped = sum(count for cause, count in look.sample.row_counts.dropped.items() if cause != "where")
    return counted(look.rows, "row") + (f", and {dropped:,} more with a missing value" if dropped else "")


def plot_scatter(look: Look, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    x, y, *by = look.names
    if look.levels[1]:
        raise LeastwiseError(f"{quoted(y)} holds levels, which go on the horizontal axis. Swap x and y.")
    clouds, covariance, note = look.clouds(), look.moments()[2], _rows(look)
    if not look.levels[0] and (covariance.diagonal()[:2] > 0).all():
        note += f"; correlation {covariance[0, 1] / np.sqrt(covariance[0, 0]) / np.sqrt(covariance[1, 1]):.3f}"
    note += f". About {MOST_POINTS:,} are drawn." if by and look.rows > MOST_POINTS else "."
    title, cloud = f"{y} {'by' if look.levels[0] else 'against'} {x}", clouds.get("", Points(np.empty(0), np.empty(0)))
    chart = Chart(title, x, y, cloud, groups=look.levels[0], dates=(look.dates[0], look.dates[1]), note=note)
    with style.drawing(ax) as axes:
        for (level, points), colour, marker in zip(
            clouds.items() if by else (), style.PALETTE, style.MARKERS, strict=False
        ):
            assert isinstance(points, Points)
            draw.points(
                axes, points, min(look.rows, MOST_POINTS), colour, marker, style.literal(f"{by[0]} = {level}", 40, 1)
            )
        draw.chart_on(axes, replace(chart, **texts), alone=ax is None)  # type: ignore[arg-type]
    return style.handed_over(style.figure_of(axes), path)


def plot_histogram(
    look: Look, bins: int | None, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None
) -> Figure:
    (name, *by), levels = look.names, look.levels[0]
    ends, means, covariance = look.moments()
    low, high, whole = ends[:, 0]
    edges = (
        np.arange(-0.5, len(levels), dtype=np.float64) if levels else edges_of(low, high, bool(whole), look.rows, bins)
    )
    counts, note = look.counts(edges), _rows(look)
    if not levels and not look.dates[0]:
        note += f"; mean {number(means[0])}, standard deviation {number(float(np.sqrt(covariance[0, 0])))}"
    words = {
        "title": f"{name} by {by[0]}" if by else name,
        "x_label": name,
        "y_label": "share of its group" if by else "rows",
    }
    with style.drawing(ax) as axes:
        for index, (own, colour) in enumerate(zip(counts, style.PALETTE, strict=False)):
            heights, label = own, ""
            if by:
                heights, label = own / own.sum(), style.literal(f"{by[0]} = {look.levels[1][index]}", 40, 1)
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            if levels:
                width = 0.8 / len(counts)
                axes.bar(edges[:-1] + 0.1 + index * width, heights, width, align="edge", color=colour, label=label)
            elif by:
                axes.stairs(heights, edges, fill=True, color=colour, alpha=0.15)
                axes.stairs(heights, edges, color=colour, label=label, linewidth=1.5)
            else:
                axes.bar(
                    edges[:-1], heights, np.diff(edges), align="edge", color=colour, edgecolor="white", linewidth=0.5
                )
        axes.grid(False, axis="x")
        if whole and not levels:
            axes.locator_params("x", integer=True)
        draw.finish(
            axes, **words | dict(texts), note=f"{note}.", alone=ax is None, groups=levels, dated=(look.dates[0], False)
        )
    return style.handed_over(style.figure_of(axes), path)
