"""The panels of a simulation's figure. Each `draw_` function fills one pair of axes."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from leastwise.arrays import Floats
from leastwise.output.numbers import percent
from leastwise.output.plots import style
from leastwise.output.plots.style import GREY, INK, MARKERS, PALETTE, literal
from leastwise.simulation.experiment import Curve, Experiment, SampleBatch, Scene, straight_line
from leastwise.simulation.records import SimulationFields, main_run

_MOST_POINTS = 3000
_MOST_INTERVALS = 100
_MOST_SIZE_TICKS = 7
_TRUTH: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1.3}
_DASHES = ("--", ":", "-.")


class _Symbol(NamedTuple):
    """How an estimator is marked, which is the same in every panel."""

    colour: str
    marker: str


def _symbol(result: SimulationFields, name: str) -> _Symbol:
    """Return an estimator's symbol. Those with estimates of their own get the first colours."""
    methods = main_run(result).experiment.methods
    names = sorted(methods, key=lambda key: bool(methods[key].same_as))
    index = names.index(name) if name in names else len(names)
    return _Symbol(PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)])


def _distinct_estimators(result: SimulationFields) -> list[str]:
    """Return the estimators of the main target, without those that differ from another only in their interval."""
    methods = main_run(result).experiment.methods
    return [name for name in result.estimators if not methods[name].same_as]


def _add_legend(ax: Axes) -> None:
    """Put the legend below the panel, where it can hide nothing, in as many columns as its labels leave room for."""
    _, labels = ax.get_legend_handles_labels()
    lengths = [len(label) for label in labels]
    if len(lengths) == 4 and sum(lengths) < 36:
        columns = 4
    elif max(lengths, default=0) > 17:
        columns = 2
    else:
        columns = 3
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=columns, columnspacing=1.2)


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
        stride = math.ceil(len(x) / _MOST_POINTS)
        ax.scatter(x[::stride], y[::stride], label=cloud.label, **look)
        x_ends += [x.min(), x.max()]
    curves = scene.curves(batch) if scene.curves else _fitted_lines(experiment, scene, batch)
    grid = np.linspace(min(x_ends), max(x_ends), 200)
    ax.margins(y=0.1)
    limits_of_points = ax.get_ylim()
    for name, curve in curves.items():
        if name in result.estimators:
            ax.plot(grid, curve(grid), color=_symbol(result, name).colour, label=name)
    for dashes, (label, curve) in zip(_DASHES, scene.truths.items(), strict=False):
        ax.plot(grid, curve(grid), label=label, color=INK, linestyle=dashes, linewidth=1.3)
    x_label, y_label = scene.axes
    ax.set(title=f"Sample {rep:,}", xlabel=x_label, ylabel=y_label, ylim=limits_of_points)
    _add_legend(ax)


def _fitted_lines(experiment: Experiment, scene: Scene, batch: SampleBatch) -> dict[str, Curve]:
    """Return the lines of ols and of the scene's other estimators, on a batch of one sample."""
    lines = {}
    for name in ("ols", *scene.fits):
        if name in experiment.methods:
            with np.errstate(all="ignore"):
                estimate = experiment.methods[name].compute(batch)
            lines[name] = straight_line(estimate.intercept, estimate.value)
    return lines


def _draw_density(ax: Axes, estimates: Floats, label: str, colour: str) -> None:
    """Draw a histogram that leaves out the far tails, since an estimator may have no finite variance."""
    bins = int(np.clip(2 * len(estimates) ** (1 / 3), 5, 80))
    values = estimates[np.isfinite(estimates)]
    if len(values):
        lowest, lower_quartile, upper_quartile, highest = np.quantile(values, [0.001, 0.25, 0.75, 0.999])
        reach = 3 * (upper_quartile - lower_quartile)
        span = (max(lowest, lower_quartile - reach), min(highest, upper_quartile + reach))
        counts, edges = np.histogram(values, bins, span)
        heights = counts / len(values) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=colour, alpha=0.15)
        ax.stairs(heights, edges, color=colour, label=label, linewidth=1.3)
    ax.set(yticks=[], ylabel="density")
    ax.grid(False)


def draw_distributions(ax: Axes, result: SimulationFields, others: bool = False) -> None:
    """Draw the estimates of the main target, or of the last of the others, with the truth and theory marked."""
    rows = (
        list(result.others.values()) if others else [result.estimators[name] for name in _distinct_estimators(result)]
    )
    rows = [row for row in rows if row.target == rows[-1].target]
    draws = main_run(result).draws
    colours = {row.name: _symbol(result, row.name).colour for row in rows}
    for name, colour in colours.items():
        _draw_density(ax, draws[name].estimate, literal(name, 30, 1), colour)
    if not math.isnan(rows[0].truth):
        ax.axvline(rows[0].truth, label="truth", **_TRUTH)
    for row in reversed(rows):
        ax.plot(row.theory, 0, "^", color=colours[row.name], markersize=9, clip_on=False, zorder=4, mec="white")
    if any(not math.isnan(row.theory) for row in rows):
        ax.plot([], [], "^", color=GREY, label="theory")
    ax.set(title=f"Estimates from {result.reps:,} samples of {result.n:,}", xlabel=literal(rows[0].target))
    _add_legend(ax)


def mark_level(ax: Axes, level: float, reps: int, labels: list[str]) -> None:
    """Finish a panel of coverages: label its rows, and mark the level with its 95% Monte Carlo margin."""
    margin = 1.96 * math.sqrt(level * (1 - level) / reps)
    ax.axvspan(level - margin, min(level + margin, 1), color=style.FAINT, zorder=0)
    ax.axvline(level, **_TRUTH)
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
        colour, marker = _symbol(result, row.name)
        ax.plot(row.coverage, place, marker, color=colour, markersize=7, zorder=3)
    ax.margins(x=0.12)
    mark_level(ax, result.level, result.reps, [f"{literal(row.name, 24, 1)}  {row.coverage:.1%}" for row in rows])
    ax.set_title("How often the interval holds the truth")


def draw_intervals(ax: Axes, result: SimulationFields, name: str) -> None:
    """Draw one estimator's first intervals, coloured by whether they hold the truth."""
    draws = main_run(result).draws[name]
    estimates = draws.estimate[:_MOST_INTERVALS]
    lows = draws.conf_low[:_MOST_INTERVALS]
    highs = draws.conf_high[:_MOST_INTERVALS]
    truth = result.estimators[name].truth
    samples = np.arange(1, len(estimates) + 1)
    limits = _interval_limits(np.concatenate([lows, highs]), truth)
    holds = (lows <= truth) & (truth <= highs)
    for chosen, colour, width, verb in ((holds, style.BLUE, 1, "hold it"), (~holds, style.VERMILION, 1.8, "miss it")):
        bottoms = lows[chosen].clip(*limits)
        tops = highs[chosen].clip(*limits)
        ax.vlines(samples[chosen], bottoms, tops, colour, linewidth=width, label=f"{chosen.sum()} {verb}")
        ax.plot(samples[chosen], estimates[chosen], ".", color=colour, markersize=3)
    ax.axhline(truth, label="truth", **_TRUTH)
    title = f"{percent(result.level)} intervals of {name} in {len(samples)} samples"
    ax.set(title=literal(title), xlabel="sample", ylabel=literal(result.estimators[name].target), ylim=limits)
    ax.grid(False)
    _add_legend(ax)


def _interval_limits(ends: Floats, truth: float) -> tuple[float, float]:
    """Return the axis's limits. A wild or endless interval runs off the picture, and does not flatten the rest."""
    ends = ends[np.isfinite(ends)]
    low_decile, high_decile = np.quantile(ends, [0.1, 0.9]) if len(ends) else (truth - 1, truth + 1)
    bottom = max(ends.min(initial=truth), min(2 * low_decile - high_decile, truth))
    top = min(ends.max(initial=truth), max(2 * high_decile - low_decile, truth))
    margin = 0.04 * ((top - bottom) or 1.0)
    return bottom - margin, top + margin


def draw_shapes(ax: Axes, result: SimulationFields) -> None:
    """Draw the standardised estimates of ols at the smallest, middle and largest size, against the normal."""
    places = sorted({0, len(result.runs) // 2, len(result.runs) - 1})
    colours = (style.ORANGE, style.GREEN, style.BLUE)[-len(places) :]
    for place, colour in zip(places, colours, strict=True):
        run = result.runs[place]
        estimates = run.draws["ols"].estimate
        _draw_density(ax, (estimates - result.truth) / np.nanstd(estimates), f"n = {run.experiment.n:,}", colour)
    z = np.linspace(-4, 4, 200)
    ax.plot(z, np.exp(-(z**2) / 2) / math.sqrt(math.tau), label="normal", **_TRUTH)
    ax.set(title="The shape as n grows", xlabel="ols less the truth, in standard deviations", xlim=(-4, 4))
    _add_legend(ax)


def _middle_quantiles(estimates: Floats) -> Floats:
    values = estimates[np.isfinite(estimates)]
    return np.quantile(values, [0.05, 0.5, 0.95]) if len(values) else np.full(3, np.nan)


def draw_growth(ax: Axes, result: SimulationFields) -> None:
    """Draw each estimator's median and middle 90% against the sample size."""
    sizes = [size.n for size in result.sizes]
    for name in _distinct_estimators(result):
        colour, marker = _symbol(result, name)
        low, median, high = np.transpose([_middle_quantiles(run.draws[name].estimate) for run in result.runs])
        ax.fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
        ax.plot(sizes, median, color=colour, marker=marker, markersize=4, label=literal(name, 30, 1))
    if not math.isnan(result.truth):
        ax.axhline(result.truth, label="truth", **_TRUTH)
    ax.set(title="Median and middle 90% as n grows", xscale="log", xlabel="n", ylabel=literal(result.target))
    ticks = sizes[:: math.ceil(len(sizes) / _MOST_SIZE_TICKS)]
    ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    _add_legend(ax)


def draw_power(ax: Axes, result: SimulationFields) -> None:
    """Draw the power of every estimator at the largest size, and that of ols at the smaller sizes."""
    largest, *smaller = sorted({row.n for row in result.power}, reverse=True)
    curves = [(name, largest) for name in result.estimators] + [("ols", n) for n in smaller]
    for index, (name, n) in enumerate(curves):
        rows = [row for row in result.power if row.n == n]
        rejection = [row.rejection[name] for row in rows]
        if np.isnan(rejection).all():
            continue
        colour, marker = _symbol(result, name)
        label = literal(name, 30, 1) + (f", n = {n:,}" if smaller else "")
        dashes = "-" if n == largest else _DASHES[index % len(_DASHES)]
        effects = [row.effect for row in rows]
        ax.plot(effects, rejection, color=colour, marker=marker, markersize=4, linestyle=dashes, label=label)
    ax.axhline(1 - result.level, label=percent(1 - result.level), **_TRUTH)
    ax.set(title=f"How often the test rejects {result.null:g}", xlabel="true effect", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(ax)


def draw_trade_off(ax: Axes, result: SimulationFields) -> None:
    """Draw each estimator's mean squared error against the curvature in theory, and mark the simulated one."""
    trade_off = main_run(result).experiment.trade_off
    assert trade_off
    grid = np.linspace(0, trade_off.most_curvature, 100)
    curvature = abs(result.parameters["curvature"])
    for name, squared_error in trade_off.squared_errors.items():
        if name in result.estimators:
            colour, marker = _symbol(result, name)
            ax.plot(grid, squared_error(grid), color=colour, label=name)
            ax.plot(curvature, result.estimators[name].rmse ** 2, marker, color=colour, mec="white", markersize=8)
    ax.plot([], [], "o", color=GREY, label="simulated")
    ax.set(title="Squared bias plus variance, in theory", xlabel="size of the curvature", ylabel="mean squared error")
    ax.set_ylim(bottom=0)
    _add_legend(ax)
