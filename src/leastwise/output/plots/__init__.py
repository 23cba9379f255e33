"""Pictures. Each is first a chart, a record of numbers and words, which `draw` then puts on Matplotlib's axes.

- `records` defines the charts.
- `charts`, `density_chart`, `estimate_charts`, `margin_plots`, `hypothesis_plot` and `data_plots` make them.
- `plotting` lists the kinds of plot of a fit, and checks their options.
- `draw` paints them, and `style` holds their look and the figure that users get.

Matplotlib is imported only by the modules of this package, and only when a picture is drawn.
"""
