"""The panels that set a sampling distribution beside its curve in theory, and that of many samples' lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from leastwise.arrays import Floats
from leastwise.output.plots.style import BLUE, INK, literal
from leastwise.simulation.experiment import normal_density
from leastwise.simulation.marks import DASHES, TRUTH, add_legend, histogram, symbol
from leastwise.simulation.panels import fitted_lines
from leastwise.simulation.records import SimulationFields, main_run
from leastwise.simulation.runner import Run

_MOST_SIZES = 6
_MOST_LINES = 40  # of each estimator
_ROW_HEIGHT = 0.88  # of the tallest bar or curve, where the rows stand 1 apart
_REACH = 4  # of a normal curve, in standard deviations
_TAIL_REACH = 4.5


class _Ridge(NamedTuple):
    """The estimates at one sample size, and the normal distribution that they are set against."""

    n: int
    estimates: Floats
    mean: float
    sd: float


def _shown_runs(result: SimulationFields) -> list[Run]:
    """Return the runs at a few sizes, from the smallest to the largest."""
    places = np.unique(np.linspace(0, len(result.runs) - 1, _MOST_SIZES).round().astype(int))
    return [result.runs[place] for place in places]


def _finite_estimates(run: Run, name: str) -> Floats:
    estimates = run.draws[name].estimate
    return estimates[np.isfinite(estimates)]


def _draw_ridges(ax: Axes, ridges: Sequence[_Ridge], bars_label: str, curve_label: str) -> None:
    """Draw a histogram under its normal curve for each size, in rows that are scaled to one height."""
    z = np.linspace(-_REACH, _REACH, 161)
    bases = range(len(ridges) - 1, -1, -1)
    for base, ridge in zip(bases, ridges, strict=True):
        heights, edges = histogram(ridge.estimates)
        curve = normal_density(z) / ridge.sd if ridge.sd > 0 else np.zeros_like(z)
        scale = _ROW_HEIGHT / (max(heights.max(), curve.max()) or 1)
        is_first = ridge is ridges[0]
        label = bars_label if is_first else None
        ax.stairs(base + scale * heights, edges, baseline=base, fill=True, color=BLUE, alpha=0.45, label=label)
        label = curve_label if is_first else None
        ax.plot(ridge.mean + ridge.sd * z, base + scale * curve, color=INK, linewidth=1.1, label=label)
    ax.set_yticks(bases, [f"n = {ridge.n:,}" for ridge in ridges], va="bottom")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(0, len(ridges))
    ax.grid(False, axis="x")


def draw_sizes(ax: Axes, result: SimulationFields, name: str) -> None:
    """Draw one estimator's distribution at each size on one scale, under the normal curve that theory gives it.

    Where theory lacks a mean or a standard deviation at any size, the curves have those that were found.
    """
    runs = _shown_runs(result)
    theories = [run.experiment.methods[name].theory for run in runs]
    has_theory = all(math.isfinite(theory.mean + theory.sd) for theory in theories)
    ridges = []
    for run, theory in zip(runs, theories, strict=True):
        estimates = _finite_estimates(run, name)
        if has_theory or not len(estimates):
            ridges.append(_Ridge(run.experiment.n, estimates, theory.mean, theory.sd))
        else:
            ridges.append(_Ridge(run.experiment.n, estimates, estimates.mean(), estimates.std()))
    _draw_ridges(ax, ridges, literal(name, 30, 1), "normal, in theory" if has_theory else "normal, fitted")
    row = {**result.estimators, **result.others}[name]
    if not math.isnan(row.truth):
        ax.axvline(row.truth, label="truth", **TRUTH)
    ax.set(title="The sampling distribution at each n", xlabel=literal(row.target))
    add_legend(ax)


def draw_shapes(ax: Axes, result: SimulationFields) -> None:
    """Draw the standardised estimates of ols at each size, under the standard normal curve."""
    ridges = []
    for run in _shown_runs(result):
        estimates = _finite_estimates(run, "ols")
        ridges.append(_Ridge(run.experiment.n, (estimates - result.truth) / estimates.std(), mean=0.0, sd=1.0))
    _draw_ridges(ax, ridges, "ols", "normal")
    ax.set(title="The shape as n grows", xlabel="ols less the truth, in standard deviations", xlim=(-_REACH, _REACH))
    add_legend(ax)


def draw_tails(ax: Axes, result: SimulationFields) -> None:
    """Draw how often each statistic lies beyond a critical value, as found and under its distribution in theory."""
    run = main_run(result)
    grid = np.linspace(0, _TAIL_REACH, 91)
    marked = grid[5::5]
    for dashes, (name, distribution) in zip(DASHES, run.experiment.distributions.items(), strict=False):
        if name in run.draws:
            colour, marker = symbol(result, name)
            sizes = np.sort(np.abs(_finite_estimates(run, name)))
            shares = 1 - sizes.searchsorted(marked) / len(sizes)
            ax.plot(marked[shares > 0], shares[shares > 0], marker, color=colour, markersize=5, label=name)
        ax.plot(grid, distribution.beyond(grid), label=distribution.label, color=INK, linestyle=dashes, linewidth=1.3)
    ax.set(yscale="log", ylim=(0.001, 1.1), xlim=(0, _TAIL_REACH))
    ax.set_yticks([0.001, 0.01, 0.05, 0.1, 0.5, 1])
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set(title="How often a true slope is rejected", xlabel="critical value, to either side of 0")
    add_legend(ax)


def draw_lines(ax: Axes, result: SimulationFields) -> None:
    """Draw the lines that each estimator fits to the first samples, about the true one."""
    experiment = main_run(result).experiment
    scene = experiment.scene
    assert scene
    count = min(result.reps, _MOST_LINES)
    x = result.batch(1)["x"]
    ends = np.array([x.min(), x.max()])
    for rep in range(1, count + 1):
        for name, line in fitted_lines(experiment, scene, result.batch(rep)).items():
            colour, _ = symbol(result, name)
            ax.plot(ends, line(ends), color=colour, linewidth=0.8, alpha=0.45, zorder=2.1 if name == "ols" else 2)
            if rep == 1:
                ax.plot([], [], color=colour, label=name)
    for label, curve in scene.truths.items():
        ax.plot(ends, curve(ends), label=label, zorder=3, **TRUTH)
    x_label, y_label = scene.axes
    ax.set(title=f"The lines of {count} samples", xlabel=x_label, ylabel=y_label)
    add_legend(ax)
