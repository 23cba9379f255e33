"""Charts onto Matplotlib's axes. Lengths are in points, unless a name says inches.

- `figures` has `picture`, the one way from a chart to a captioned and saved figure, and lists each chart's painter.
- `clouds` paints rows as points or shades, with curves and bands over them.
- `densities` paints the outcome's distribution at several places along a fitted line.
- `paths` paints columns as lines over time.
- `estimates` paints estimates with their intervals: by term, or along a column.
- `along` paints them against the numbers in their terms, such as event times.
- `distributions` paints histograms, and the distribution of a test's statistic.
- `frame` adds what surrounds the marks: ticks, labels, the title and the legend.
"""

from leastwise.output.plots.draw.figures import draw, draw_panels, picture

__all__ = ["draw", "draw_panels", "picture"]
