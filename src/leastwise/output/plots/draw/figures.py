"""From a chart to a figure. A new kind of chart needs a painter, and a line in `_PAINTERS`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.output.plots import records, style
from leastwise.output.plots.draw import along, clouds, densities, distributions, estimates, paths
from leastwise.output.plots.records import Chart, CoefficientChart, ScatterChart
from leastwise.writing import PathLike

# A painter takes the axes, the chart, and whether the axes are alone in their figure, which then holds the legend.
_PAINTERS: Mapping[type[Chart], Callable[[Axes, Any, bool], None]] = {
    records.ScatterChart: clouds.paint_scatter,
    records.GroupedScatterChart: clouds.paint_grouped_scatter,
    records.DensitiesChart: densities.paint_densities,
    records.PathsChart: paths.paint_paths,
    records.CoefficientChart: estimates.paint_coefficients,
    records.LinesChart: estimates.paint_lines,
    records.BinnedChart: estimates.paint_binned,
    records.AxisChart: along.paint_axis,
    records.EventChart: along.paint_events,
    records.HistogramChart: distributions.paint_histogram,
    records.HypothesisChart: distributions.paint_hypothesis,
}
_PANEL_WIDTH = 4.8  # inches
_PANEL_HEIGHT = 3.8


def _coefficients_height(chart: CoefficientChart) -> float:
    """Return the inches that the words, any legend and a line for each term need."""
    words = 1.6
    legend = 0.3 if len(chart.models) > 1 else 0.0
    line = max(0.32, 0.14 * len(chart.models))
    return words + legend + line * len(chart.terms)


def draw(chart: Chart, ax: Axes | None = None, size: tuple[float, float] = style.SIZE) -> Figure:
    """Draw a chart on `ax`, or else on a new figure of `size` inches, and return the figure."""
    width, height = size
    if isinstance(chart, CoefficientChart):
        height = _coefficients_height(chart)
    paint = _PAINTERS[type(chart)]
    with style.drawing(ax, (width, height)) as axes:
        paint(axes, chart, ax is None)
        return style.figure_of(axes)


def draw_panels(charts: Sequence[ScatterChart], title: str | None) -> Figure:
    """Draw charts side by side on a new figure, or four of them in a square."""
    rows, columns = (2, 2) if len(charts) == 4 else (1, len(charts))
    with style.styled():
        figure = style.new_figure((_PANEL_WIDTH * columns, _PANEL_HEIGHT * rows))
        panels = figure.subplots(rows, columns, squeeze=False)
        for ax, chart in zip(panels.flat, charts, strict=True):
            clouds.paint_scatter(ax, chart, is_alone=False)
        if title:
            figure.suptitle(style.literal(title, 90))
    return figure


def picture(
    chart: Chart | list[ScatterChart], captions: Mapping[str, Any], ax: Axes | None, path: PathLike | None
) -> Figure:
    """Draw a chart, or a list of panels, under the user's captions. Save the figure to any path, and return it."""
    if isinstance(chart, list):
        figure = draw_panels(chart, captions.get("title"))
        description = " ".join(panel.description for panel in chart)
    else:
        captioned = replace(chart, **captions)
        figure = draw(captioned, ax)
        description = captioned.description
    if isinstance(figure, style.Picture):
        figure.description = description
    return style.handed_over(figure, path)
