"""The figures of simulations: which panels they have, and how those are laid out."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import LeastwiseError, choice, listed
from leastwise.output.plots import style
from leastwise.output.plots.draw.panels import draw_panel, panel_figure
from leastwise.output.plots.panel import Look, Panel, dots
from leastwise.simulation import panels, sample_panels, sampling_panels
from leastwise.simulation.records import DesignSimulationFields, SimulationFields, main_run
from leastwise.writing import PathLike

# Sizes are in inches.
_PANEL_WIDTH = 5.4
_PANEL_HEIGHT = 3.9
_TITLE_HEIGHT = 0.7
_LEGEND_HEIGHT = 0.4
_VARIANCE_HEIGHT = 0.42  # for each variance's row of coverages
_FULL_GRIDS = (3, 4, 6)  # the numbers of panels that leave no gap

_MakePanel = Callable[[SimulationFields], Panel]


def applicable_panels(result: SimulationFields, rep: int, estimator: str) -> dict[str, _MakePanel]:
    """Return the function that makes each panel that this simulation has, by kind."""
    performances = {**result.estimators, **result.others}
    estimator = choice("estimator", estimator, list(performances))
    experiment = main_run(result).experiment
    kinds: dict[str, _MakePanel] = {}
    if experiment.scene:
        kinds["sample"] = partial(sample_panels.sample_panel, rep=rep)
    kinds["distribution"] = panels.distribution_panel
    if experiment.scene and experiment.scene.compares_lines:
        kinds["lines"] = sample_panels.lines_panel
    if result.others:
        kinds["others"] = partial(panels.distribution_panel, others=True)
    if experiment.distributions.keys() & result.others.keys():
        kinds["tails"] = sampling_panels.tails_panel
    if any(not math.isnan(row.coverage) for row in result.estimators.values()):
        kinds["coverage"] = panels.coverage_panel
    if not math.isnan(performances[estimator].coverage):
        kinds["intervals"] = partial(panels.intervals_panel, name=estimator)
    if result.sizes:
        is_about_normality = "distance" in result.estimators["ols"].measures
        kinds["growth"] = sampling_panels.shapes_panel if is_about_normality else panels.growth_panel
        kinds["sizes"] = partial(sampling_panels.sizes_panel, name=estimator)
    if result.power:
        kinds["power"] = panels.power_panel
    if experiment.trade_off:
        kinds["trade-off"] = panels.trade_off_panel
    return kinds


def _figure_of_panels(shown: Sequence[Panel], title: str, height: float, path: PathLike | None) -> Figure:
    """Draw panels in rows of up to three, or in a square if there are four."""
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    with style.styled():
        figure = style.new_figure((max(_PANEL_WIDTH * columns, style.SIZE[0]), height * rows + _TITLE_HEIGHT))
        figure.suptitle(style.literal(title, 55 * columns), x=0.01, ha="left")
        for place, panel in enumerate(shown, start=1):
            draw_panel(figure.add_subplot(rows, columns, place), panel)
    return style.handed_over(figure, path)


def plot_simulation(
    result: SimulationFields, kind: str | None, path: PathLike | None, rep: int, estimator: str, ax: Axes | None
) -> Figure:
    """Draw one panel, or with no kind all that apply. `Simulation.plot` describes the options."""
    kinds = applicable_panels(result, rep, estimator)
    if kind is not None:
        if kind not in kinds:
            way_out = "Give n a list of sizes, or choose" if kind in ("growth", "sizes") else "Choose"
            raise LeastwiseError(f"This simulation has no {kind} plot. {way_out} from {listed(kinds, last='or')}.")
        width, height = style.SIZE
        return panel_figure(kinds[kind](result), (width, height + _LEGEND_HEIGHT), ax, path)

    if len(kinds) not in _FULL_GRIDS:
        kinds.pop("intervals", None)  # It comes unasked only where it fills the grid.
    if ax is not None:
        raise LeastwiseError(f"ax holds one panel. Name its kind: {listed(kinds, last='or')}.")
    shown = [make(result) for make in kinds.values()]
    return _figure_of_panels(shown, f"Simulation: {result.scenario}", _PANEL_HEIGHT, path)


def _design_panel(result: DesignSimulationFields, term: str) -> Panel:
    """Return one term's coverages, with a row for each variance and a marker for each pattern of errors."""
    variances = result.coverage[term]
    offsets = np.linspace(-0.2, 0.2, len(result.patterns))
    marks = []
    for index, (pattern, offset) in enumerate(zip(result.patterns, offsets, strict=True)):
        colour, marker = style.series_look(index)
        shares = [row[pattern] for row in variances.values()]
        look = Look(colour, pattern, marker=marker, size=6, layer=3)
        marks.append(dots(shares, np.arange(len(shares)) + offset, look))
    labels = [f"{name} (yours)" if name == result.vcov else name for name in variances]
    words = f"It shows how often each kind of interval for {term} holds the truth."
    return panels.coverage_frame(term, result.level, result.reps, labels, marks, words)


def plot_design(result: DesignSimulationFields, path: PathLike | None) -> Figure:
    """Draw a panel of coverages for each term."""
    height = max(_PANEL_HEIGHT, _VARIANCE_HEIGHT * max(map(len, result.coverage.values())))
    shown = [_design_panel(result, term) for term in result.coverage]
    return _figure_of_panels(shown, f"Coverage on the design of {result.formula}", height, path)
