"""The panels that set a sampling distribution beside its curve in theory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import listed
from leastwise.output.numbers import number
from leastwise.output.plots.panel import Look, Mark, Panel, Scale, dots, filled, line, steps, vertical_rule
from leastwise.output.plots.style import BLUE
from leastwise.simulation.experiment import normal_density
from leastwise.simulation.marks import DASHES, TRUTH, histogram, look_of
from leastwise.simulation.panels import spread_by_size
from leastwise.simulation.records import SimulationFields, main_run
from leastwise.simulation.runner import Run

_MOST_SIZES = 6
_ROW_HEIGHT = 0.88  # of the tallest bar or curve, where the rows stand 1 apart
_REACH = 4  # of a normal curve, in standard deviations
_TAIL_REACH = 4.5
_NORMAL_CRITICAL_VALUE = 1.96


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


def _ridge_marks(ridges: Sequence[_Ridge], bars_label: str, curve_label: str) -> tuple[list[Mark], Scale]:
    """Return a histogram under its normal curve for each size, in rows of one height, and the axis of those rows."""
    z = np.linspace(-_REACH, _REACH, 81)
    marks = []
    ticks = {}
    for base, ridge in zip(range(len(ridges) - 1, -1, -1), ridges, strict=True):
        heights, edges = histogram(ridge.estimates)
        curve = normal_density(z) / ridge.sd if ridge.sd > 0 else np.zeros_like(z)
        scale = _ROW_HEIGHT / (max(heights.max(), curve.max()) or 1)
        is_first = ridge is ridges[0]
        bars = steps(scale * heights, edges, Look(BLUE, bars_label if is_first else "", layer=1), baseline=base)
        marks.append(filled(bars, opacity=0.45))
        look = Look(label=curve_label if is_first else "", width=1.1)
        marks.append(line(ridge.mean + ridge.sd * z, base + scale * curve, look))
        ticks[base + _ROW_HEIGHT / 3] = f"n = {ridge.n:,}"
    return marks, Scale(limits=(0, len(ridges)), ticks=ticks, has_grid=False)


def sizes_panel(result: SimulationFields, name: str) -> Panel:
    """Return one estimator's distribution at each size on one scale, under the normal curve that theory gives it.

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
    marks, y = _ridge_marks(ridges, name, "normal, in theory" if has_theory else "normal, fitted")
    row = {**result.estimators, **result.others}[name]
    if not math.isnan(row.truth):
        marks.append(vertical_rule(row.truth, TRUTH))
    x = Scale(row.target, has_grid=False, is_steady=True)
    return Panel("The sampling distribution at each n", x, y, marks, spread_by_size(result, name))


def shapes_panel(result: SimulationFields) -> Panel:
    """Return the standardised estimates of ols at each size, under the standard normal curve."""
    ridges = []
    for run in _shown_runs(result):
        estimates = _finite_estimates(run, "ols")
        ridges.append(_Ridge(run.experiment.n, (estimates - result.truth) / estimates.std(), mean=0.0, sd=1.0))
    marks, y = _ridge_marks(ridges, "ols", "normal")
    x = Scale("ols less the truth, in standard deviations", (-_REACH, _REACH), has_grid=False)
    ends = (size.estimators["ols"] for size in (result.sizes[0], result.sizes[-1]))
    distances = listed(f"{number(row.measures['distance'], 2)} at n = {row.n:,}" for row in ends)
    return Panel("The shape as n grows", x, y, marks, f"The distance from the normal distribution is {distances}.")


def tails_panel(result: SimulationFields) -> Panel:
    """Return how often each statistic lies beyond a critical value, as found and under its distribution in theory."""
    run = main_run(result)
    grid = np.linspace(0, _TAIL_REACH, 91)
    marked = grid[5::5]
    marks = []
    beyond_normal = []
    for dashes, (name, distribution) in zip(DASHES, run.experiment.distributions.items(), strict=False):
        if name in run.draws:
            sizes = np.sort(np.abs(_finite_estimates(run, name)))
            shares = 1 - sizes.searchsorted(marked) / len(sizes)
            marks.append(dots(marked[shares > 0], shares[shares > 0], look_of(result, name)._replace(size=5, layer=3)))
            beyond_normal.append(f"{(sizes > _NORMAL_CRITICAL_VALUE).mean():.1%} for {name}")
        marks.append(line(grid, distribution.beyond(grid), TRUTH._replace(label=distribution.label, dashes=dashes)))
    x = Scale("critical value, to either side of 0", (0, _TAIL_REACH))
    ticks = {share: f"{100 * share:g}%" for share in (0.001, 0.01, 0.05, 0.1, 0.5, 1)}
    y = Scale(limits=(0.001, 1.1), ticks=ticks, is_log=True)
    description = f"The share of samples beyond ±{_NORMAL_CRITICAL_VALUE} is {listed(beyond_normal)}."
    return Panel("How often a true slope is rejected", x, y, marks, description)
