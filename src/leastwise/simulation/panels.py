"""The panels of a simulation's figure. Each `draw_` function fills one pair of axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from leastwise.arrays import Floats
from leastwise.output.numbers import percent
from leastwise.output.plots import style
from leastwise.output.plots.style import GREY, INK, literal
from leastwise.simulation.experiment import Curve, Experiment, SampleBatch, Scene, straight_line
from leastwise.simulation.marks import DASHES, TRUTH, add_legend, histogram, layer, symbol
from leastwise.simulation.records import SimulationFields, main_run

_MOST_POINTS = 3000
_MOST_INTERVALS = 100
_MOST_SIZE_TICKS = 7
_STATISTIC_REACH = 5


def _distinct_estimators(result: SimulationFields) -> list[str]:
    """Return the estimators of the main target, without those that differ from another only in their interval."""
    methods = main_run(result).experiment.methods
    return [name for name in result.estimators if not methods[name].same_as]


def draw_sample(ax: Axes, result: SimulationFields, rep: int) -> None:
    """Draw one replication's rows, the lines fitted to them, and the truth."""
    experiment = main_run(result).experiment
    scene = experiment.scene
    assert scene
    batch = result.batch(rep)
    x_ends = []
    for index, cloud in enumerate(scene.clouds):
        x_name, y_name = cloud.columns
        is_shown = np.broadcast_to(cloud.rows(batch), batch[y_name].shape) != 0
        x = batch[x_name][is_shown]
        y = batch[y_name][is_shown]
        if not len(x):
            continue
        look: dict[str, Any]
        if index == 0:
            look = {"color": GREY, "s": 16, "alpha": 0.7 if len(x) < 300 else 0.35, "linewidths": 0}
        else:
            look = {"color": style.PURPLE, "marker": "x", "linewidths": 1.2, "s": 24}
        if cloud.estimator:
            look["color"] = symbol(result, cloud.estimator).colour
        stride = math.ceil(len(x) / _MOST_POINTS)
        ax.scatter(x[::stride], y[::stride], label=cloud.label, **look)
        x_ends += [x.min(), x.max()]
    curves = scene.curves(batch) if scene.curves else fitted_lines(experiment, scene, batch)
    grid = np.linspace(min(x_ends), max(x_ends), 200)
    ax.margins(y=0.1)
    limits_of_points = ax.get_ylim()
    for index, name in enumerate(name for name in curves if name in result.estimators):
        ax.plot(grid, curves[name](grid), color=symbol(result, name).colour, label=name, **layer(index))
    if scene.margins:
        _draw_bands(ax, grid, curves["ols"](grid), scene.margins(batch, result.level), result.level)
        limits_of_points = ax.get_ylim()
    for dashes, (label, curve) in zip(DASHES, scene.truths.items(), strict=False):
        ax.plot(grid, curve(grid), label=label, color=INK, linestyle=dashes, linewidth=1.1, zorder=2.85)
    x_label, y_label = scene.axes
    ax.set(title=f"Sample {rep:,}", xlabel=x_label, ylabel=y_label, ylim=limits_of_points)
    add_legend(ax)


def _draw_bands(ax: Axes, grid: Floats, line: Floats, margins: Mapping[str, Curve], level: float) -> None:
    """Draw bands about the line of ols, of which the first is the darker."""
    for opacity, (purpose, margin) in zip((0.28, 0.09), margins.items(), strict=True):
        half_width = margin(grid)
        label = f"{percent(level)} {purpose}"
        ax.fill_between(grid, line - half_width, line + half_width, color=style.BLUE, alpha=opacity, lw=0, label=label)


def fitted_lines(experiment: Experiment, scene: Scene, batch: SampleBatch) -> dict[str, Curve]:
    """Return the lines of ols and of the scene's other estimators, on a batch of one sample."""
    lines = {}
    for name in ("ols", *scene.fits):
        if name in experiment.methods:
            with np.errstate(all="ignore"):
                estimate = experiment.methods[name].compute(batch)
            lines[name] = straight_line(estimate.intercept, estimate.value)
    return lines


def _draw_density(ax: Axes, estimates: Floats, label: str, colour: str, index: int) -> None:
    """Draw a histogram as a faint area with an outline, which lies under those of a lower index."""
    if np.isfinite(estimates).any():
        heights, edges = histogram(estimates)
        ax.stairs(heights, edges, fill=True, color=colour, alpha=0.15)
        ax.stairs(heights, edges, color=colour, label=label, linewidth=1.3, zorder=2 - index / 100)
    ax.set(yticks=[], ylabel="density")
    ax.grid(False)


def _draw_statistics_curves(ax: Axes, result: SimulationFields) -> None:
    """Finish a panel of test statistics with the densities that theory gives them."""
    grid = np.linspace(-_STATISTIC_REACH, _STATISTIC_REACH, 201)
    for dashes, distribution in zip(DASHES, main_run(result).experiment.distributions.values(), strict=False):
        ax.plot(grid, distribution.density(grid), label=distribution.label, color=INK, linestyle=dashes, linewidth=1.3)
    title = f"Statistics from {result.reps:,} samples of {result.n:,}"
    ax.set(title=title, xlabel="estimate less the truth, in standard errors", xlim=(grid[0], grid[-1]))
    add_legend(ax)


def draw_distributions(ax: Axes, result: SimulationFields, others: bool = False) -> None:
    """Draw the estimates of the main target, or of the last of the others, with the truth and theory marked."""
    experiment = main_run(result).experiment
    performances = result.others if others else result.estimators
    rows = [row for name, row in performances.items() if experiment.methods[name].same_as not in performances]
    rows = [row for row in rows if row.target == rows[-1].target]
    draws = main_run(result).draws
    colours = {row.name: symbol(result, row.name).colour for row in rows}
    for index, (name, colour) in enumerate(colours.items()):
        _draw_density(ax, draws[name].estimate, literal(name, 30, 1), colour, index)
    if colours.keys() & experiment.distributions.keys():
        _draw_statistics_curves(ax, result)
        return
    if not math.isnan(rows[0].truth):
        ax.axvline(rows[0].truth, label="truth", **TRUTH)
    for row in reversed(rows):
        ax.plot(row.theory, 0, "^", color=colours[row.name], markersize=9, clip_on=False, zorder=4, mec="white")
    if any(not math.isnan(row.theory) for row in rows):
        ax.plot([], [], "^", color=GREY, label="theory")
    ax.set(title=f"Estimates from {result.reps:,} samples of {result.n:,}", xlabel=literal(rows[0].target))
    add_legend(ax)


def mark_level(ax: Axes, level: float, reps: int, labels: list[str]) -> None:
    """Finish a panel of coverages: label its rows, and mark the level with its 95% Monte Carlo margin."""
    margin = 1.96 * math.sqrt(level * (1 - level) / reps)
    ax.axvspan(level - margin, min(level + margin, 1), color=style.FAINT, zorder=0)
    ax.axvline(level, **TRUTH)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"coverage, with {percent(level)} and its Monte Carlo margin marked")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left, _ = ax.get_xlim()
    ax.set_xlim(max(min(left, level - 0.05), -0.03), 1.0 + 0.02 * (1 - left))


def draw_coverage(ax: Axes, result: SimulationFields) -> None:
    """Draw the coverage of each estimator that has intervals."""
    rows = [row for row in (*result.estimators.values(), *result.others.values()) if not math.isnan(row.coverage)]
    for place, row in enumerate(rows):
        colour, marker = symbol(result, row.name)
        ax.plot(row.coverage, place, marker, color=colour, markersize=7, zorder=3)
        ax.plot(row.theory_coverage, place, "|", color=INK, markersize=15, zorder=2.5)
    if any(not math.isnan(row.theory_coverage) for row in rows):
        ax.plot([], [], "|", color=INK, markersize=10, label="theory")
        add_legend(ax)
    ax.margins(x=0.12)
    mark_level(ax, result.level, result.reps, [f"{literal(row.name, 24, 1)}  {row.coverage:.1%}" for row in rows])
    ax.set_title("How often the interval holds the truth")


def draw_intervals(ax: Axes, result: SimulationFields, name: str) -> None:
    """Draw one estimator's first intervals, coloured by whether they hold the truth."""
    draws = main_run(result).draws[name]
    estimates = draws.estimate[:_MOST_INTERVALS]
    lows = draws.conf_low[:_MOST_INTERVALS]
    highs = draws.conf_high[:_MOST_INTERVALS]
    row = {**result.estimators, **result.others}[name]
    truth = row.truth
    samples = np.arange(1, len(estimates) + 1)
    limits = _interval_limits(np.concatenate([lows, highs]), truth)
    holds = (lows <= truth) & (truth <= highs)
    for chosen, colour, width, verb in ((holds, style.BLUE, 1, "hold it"), (~holds, style.VERMILION, 1.8, "miss it")):
        bottoms = lows[chosen].clip(*limits)
        tops = highs[chosen].clip(*limits)
        ax.vlines(samples[chosen], bottoms, tops, colour, linewidth=width, label=f"{chosen.sum()} {verb}")
        ax.plot(samples[chosen], estimates[chosen], ".", color=colour, markersize=3)
    ax.axhline(truth, label="truth", **TRUTH)
    title = f"{percent(result.level)} intervals of {name} in {len(samples)} samples"
    ax.set(title=literal(title), xlabel="sample", ylabel=literal(row.target), ylim=limits)
    ax.grid(False)
    add_legend(ax)


def _interval_limits(ends: Floats, truth: float) -> tuple[float, float]:
    """Return the axis's limits. A wild or endless interval runs off the picture, and does not flatten the rest."""
    ends = ends[np.isfinite(ends)]
    low_decile, high_decile = np.quantile(ends, [0.1, 0.9]) if len(ends) else (truth - 1, truth + 1)
    bottom = max(ends.min(initial=truth), min(2 * low_decile - high_decile, truth))
    top = min(ends.max(initial=truth), max(2 * high_decile - low_decile, truth))
    margin = 0.04 * ((top - bottom) or 1.0)
    return bottom - margin, top + margin


def _middle_quantiles(estimates: Floats) -> Floats:
    values = estimates[np.isfinite(estimates)]
    return np.quantile(values, [0.05, 0.5, 0.95]) if len(values) else np.full(3, np.nan)


def draw_growth(ax: Axes, result: SimulationFields) -> None:
    """Draw each estimator's median and middle 90% against the sample size."""
    sizes = [size.n for size in result.sizes]
    for index, name in enumerate(_distinct_estimators(result)):
        colour, marker = symbol(result, name)
        low, median, high = np.transpose([_middle_quantiles(run.draws[name].estimate) for run in result.runs])
        ax.fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
        ax.plot(sizes, median, color=colour, marker=marker, markersize=4, label=literal(name, 30, 1), **layer(index))
    if not math.isnan(result.truth):
        ax.axhline(result.truth, label="truth", **TRUTH)
    ax.set(title="Median and middle 90% as n grows", xscale="log", xlabel="n", ylabel=literal(result.target))
    ticks = sizes[:: math.ceil(len(sizes) / _MOST_SIZE_TICKS)]
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    add_legend(ax)


def draw_power(ax: Axes, result: SimulationFields) -> None:
    """Draw the power of every estimator at the largest size, and that of ols at the smaller sizes."""
    largest, *smaller = sorted({row.n for row in result.power}, reverse=True)
    curves = [(name, largest) for name in result.estimators] + [("ols", n) for n in smaller]
    for index, (name, n) in enumerate(curves):
        rows = [row for row in result.power if row.n == n]
        rejection = [row.rejection[name] for row in rows]
        if np.isnan(rejection).all():
            continue
        colour, marker = symbol(result, name)
        label = literal(name, 30, 1) + (f", n = {n:,}" if smaller else "")
        dashes = "-" if n == largest else DASHES[index % len(DASHES)]
        effects = [row.effect for row in rows]
        look = layer(min(index, 1)) if n == largest else {}
        ax.plot(effects, rejection, color=colour, marker=marker, markersize=4, linestyle=dashes, label=label, **look)
    ax.axhline(1 - result.level, label=percent(1 - result.level), **TRUTH)
    ax.set(title=f"How often the test rejects {result.null:g}", xlabel="true effect", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax)


def draw_trade_off(ax: Axes, result: SimulationFields) -> None:
    """Draw each estimator's mean squared error against the curvature in theory, and mark the simulated one."""
    trade_off = main_run(result).experiment.trade_off
    assert trade_off
    grid = np.linspace(0, trade_off.most_curvature, 100)
    curvature = abs(result.parameters["curvature"])
    for name, squared_error in trade_off.squared_errors.items():
        if name in result.estimators:
            colour, marker = symbol(result, name)
            ax.plot(grid, squared_error(grid), color=colour, label=name)
            ax.plot(curvature, result.estimators[name].rmse ** 2, marker, color=colour, mec="white", markersize=8)
    ax.plot([], [], "o", color=GREY, label="simulated")
    ax.set(title="Squared bias plus variance, in theory", xlabel="size of the curvature", ylabel="mean squared error")
    ax.set_ylim(bottom=0)
    add_legend(ax)
