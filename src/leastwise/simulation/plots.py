"""The figures of simulations: which panels they have, and how those are laid out."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import LeastwiseError, choice, listed
from leastwise.output.plots import style
from leastwise.output.plots.style import MARKERS, PALETTE, literal
from leastwise.simulation import panels, sampling_panels
from leastwise.simulation.records import DesignSimulationFields, SimulationFields, main_run
from leastwise.writing import PathLike

# Sizes are in inches.
_PANEL_WIDTH = 5.4
_PANEL_HEIGHT = 3.9
_TITLE_HEIGHT = 0.7
_LEGEND_HEIGHT = 0.4
_VARIANCE_HEIGHT = 0.36  # for each variance's row of coverages
_FULL_GRIDS = (3, 4, 6)  # the numbers of panels that leave no gap

_DrawPanel = Callable[[Axes, SimulationFields], None]


def _applicable_panels(result: SimulationFields, rep: int, estimator: str) -> dict[str, _DrawPanel]:
    """Return the panels that this simulation has, by kind."""
    experiment = main_run(result).experiment
    kinds: dict[str, _DrawPanel] = {}
    if experiment.scene:
        kinds["sample"] = partial(panels.draw_sample, rep=rep)
    kinds["distribution"] = panels.draw_distributions
    if experiment.scene and experiment.scene.compares_lines:
        kinds["lines"] = sampling_panels.draw_lines
    if result.others:
        kinds["others"] = partial(panels.draw_distributions, others=True)
    if experiment.distributions.keys() & result.others.keys():
        kinds["tails"] = sampling_panels.draw_tails
    if any(not math.isnan(row.coverage) for row in result.estimators.values()):
        kinds["coverage"] = panels.draw_coverage
    if not math.isnan({**result.estimators, **result.others}[estimator].coverage):
        kinds["intervals"] = partial(panels.draw_intervals, name=estimator)
    if result.sizes:
        is_about_normality = "distance" in result.estimators["ols"].measures
        kinds["growth"] = sampling_panels.draw_shapes if is_about_normality else panels.draw_growth
        kinds["sizes"] = partial(sampling_panels.draw_sizes, name=estimator)
    if result.power:
        kinds["power"] = panels.draw_power
    if experiment.trade_off:
        kinds["trade-off"] = panels.draw_trade_off
    return kinds


def _grid_of_axes(count: int, title: str, height: float = _PANEL_HEIGHT) -> list[Axes]:
    """Return the axes of a new figure, in rows of up to three, or in a square if there are four."""
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = style.new_figure((max(_PANEL_WIDTH * columns, style.SIZE[0]), height * rows + _TITLE_HEIGHT))
    figure.suptitle(literal(title, 55 * columns), x=0.01, ha="left")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def plot_simulation(
    result: SimulationFields, kind: str | None, path: PathLike | None, rep: int, estimator: str, ax: Axes | None
) -> Figure:
    """Draw one panel, or with no kind all that apply. `Simulation.plot` describes the options."""
    kinds = _applicable_panels(result, rep, choice("estimator", estimator, [*result.estimators, *result.others]))
    if kind is not None:
        if kind not in kinds:
            way_out = "Give n a list of sizes, or choose" if kind in ("growth", "sizes") else "Choose"
            raise LeastwiseError(f"This simulation has no {kind} plot. {way_out} from {listed(kinds, last='or')}.")
        width, height = style.SIZE
        with style.drawing(ax, (width, height + _LEGEND_HEIGHT)) as panel:
            kinds[kind](panel, result)
        return style.handed_over(style.figure_of(panel), path)

    if len(kinds) not in _FULL_GRIDS:
        kinds.pop("intervals", None)  # It comes unasked only where it fills the grid.
    if ax is not None:
        raise LeastwiseError(f"ax holds one panel. Name its kind: {listed(kinds, last='or')}.")
    with style.styled():
        axes = _grid_of_axes(len(kinds), f"Simulation: {result.scenario}")
        for panel, draw in zip(axes, kinds.values(), strict=True):
            draw(panel, result)
    return style.handed_over(style.figure_of(axes[0]), path)


def plot_design(result: DesignSimulationFields, path: PathLike | None) -> Figure:
    """Draw a panel for each term, with a row for each variance and a marker for each pattern of errors."""
    with style.styled():
        height = max(_PANEL_HEIGHT, _VARIANCE_HEIGHT * max(map(len, result.coverage.values())))
        axes = _grid_of_axes(len(result.coverage), f"Coverage on the design of {result.formula}", height)
        offsets = np.linspace(-0.2, 0.2, len(result.patterns))
        for ax, (term, variances) in zip(axes, result.coverage.items(), strict=True):
            for pattern, offset, colour, marker in zip(result.patterns, offsets, PALETTE, MARKERS, strict=False):
                shares = [row[pattern] for row in variances.values()]
                ax.plot(shares, np.arange(len(shares)) + offset, marker, color=colour, label=pattern, zorder=3)
            labels = [literal(name, 24, 1) + (" (yours)" if name == result.vcov else "") for name in variances]
            panels.mark_level(ax, result.level, result.reps, labels)
            ax.set_title(literal(term, 45))
        figure = style.figure_of(axes[0])
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(result.patterns))
    return style.handed_over(figure, path)
