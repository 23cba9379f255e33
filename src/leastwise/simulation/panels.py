"""The panels of a simulation's estimates: their distribution, their intervals, and how those change with n."""

import math
from collections.abc import Mapping

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import listed
from leastwise.output.numbers import number, percent
from leastwise.output.plots import style
from leastwise.output.plots.panel import (
    Limits,
    Look,
    Mark,
    Panel,
    Scale,
    band,
    boxes,
    dots,
    filled,
    horizontal_rule,
    line,
    steps,
    vertical_rule,
    vertical_segments,
)
from leastwise.simulation.marks import DASHES, TRUTH, histogram, layered, look_of, unlabelled
from leastwise.simulation.records import Performance, SimulationFields, main_run

_OUTLINES = ("-", "-.", ":", "--")  # so that histograms differ by more than colour
_MOST_INTERVALS = 100
_MOST_SIZE_TICKS = 7
_STATISTIC_REACH = 5


def _distinct(result: SimulationFields, performances: Mapping[str, Performance]) -> list[Performance]:
    """Return some estimators, without those that differ from another of them only in their interval."""
    methods = main_run(result).experiment.methods
    return [row for name, row in performances.items() if methods[name].same_as not in performances]


def _histograms(result: SimulationFields, rows: list[Performance]) -> list[Mark]:
    """Return each estimator's histogram as a faint area with an outline. The first lies on top."""
    marks = []
    for index, row in enumerate(rows):
        estimates = main_run(result).draws[row.name].estimate
        if np.isfinite(estimates).any():
            dashes = _OUTLINES[index % len(_OUTLINES)]
            look = look_of(result, row.name)._replace(width=1.3, dashes=dashes, layer=2 - index / 100)
            outline = steps(*histogram(estimates), look)
            marks += [filled(outline._replace(look=unlabelled(look)), opacity=0.15), outline]
    return marks


def _density_scale(marks: list[Mark]) -> Scale:
    tallest = max((float(mark.y.max()) for mark in marks), default=0.0)
    return Scale("density", limits=(0, 1.05 * tallest or 1), ticks={}, has_grid=False)


def distribution_panel(result: SimulationFields, others: bool = False) -> Panel:
    """Return the estimates of the main target, or of the last of the others, with the truth and theory marked."""
    rows = _distinct(result, result.others if others else result.estimators)
    rows = [row for row in rows if row.target == rows[-1].target]
    marks = _histograms(result, rows)
    samples = f"{result.reps:,} samples of {result.n:,}"
    summaries = listed(f"{number(row.mean, 3)} ({number(row.sd, 3)}) for {row.name}" for row in rows)
    description = f"The mean (standard deviation) is {summaries}."

    distributions = main_run(result).experiment.distributions
    if any(row.name in distributions for row in rows):
        grid = np.linspace(-_STATISTIC_REACH, _STATISTIC_REACH, 201)
        for dashes, distribution in zip(DASHES, distributions.values(), strict=False):
            marks.append(
                line(grid, distribution.density(grid), TRUTH._replace(label=distribution.label, dashes=dashes))
            )
        x = Scale("estimate less the truth, in standard errors", (grid[0], grid[-1]), has_grid=False)
        return Panel(f"Statistics from {samples}", x, _density_scale(marks), marks, description)

    y = _density_scale(marks)
    assert y.limits
    if not math.isnan(rows[0].truth):
        marks.append(vertical_rule(rows[0].truth, TRUTH))
        description += f" The truth is {number(rows[0].truth, 3)}."
    with_theory = [row for row in rows if not math.isnan(row.theory)]
    pointer = Look(style.GREY, marker="^", size=9, layer=4)
    for row in reversed(with_theory):
        marks.append(dots(row.theory, 0.025 * y.limits[1], pointer._replace(colour=look_of(result, row.name).colour)))
    if with_theory:
        marks.append(dots([], [], pointer._replace(label="theory")))
    x = Scale(rows[0].target, has_grid=False, is_steady=True)
    return Panel(f"Estimates from {samples}", x, y, marks, description)


def coverage_frame(title: str, level: float, reps: int, labels: list[str], marks: list[Mark], words: str) -> Panel:
    """Return a panel with a row of coverages for each label, and with the level and its Monte Carlo margin marked."""
    margin = 1.96 * math.sqrt(level * (1 - level) / reps)
    guides = [
        filled(boxes(level - margin, min(level + margin, 1), -np.inf, np.inf, Look(style.FAINT, layer=0)), opacity=1),
        vertical_rule(level, unlabelled(TRUTH)),
    ]
    lowest = min(float(np.nanmin(mark.x, initial=level - 0.04)) for mark in marks)
    spare = 0.06 * (1 - lowest)
    x_label = f"coverage; grey is {percent(level)} ± chance"
    x = Scale(x_label, (lowest - spare, 1 + spare / 3), is_percent=True, is_steady=True)
    y = Scale(limits=(len(labels) - 0.5, -0.5), ticks=dict(enumerate(labels)))
    return Panel(title, x, y, [*marks, *guides], words)


def coverage_panel(result: SimulationFields) -> Panel:
    """Return the coverage of each estimator that has intervals."""
    rows = [row for row in (*result.estimators.values(), *result.others.values()) if not math.isnan(row.coverage)]
    marks = []
    for place, row in enumerate(rows):
        marks.append(dots(row.coverage, place, look_of(result, row.name)._replace(label="", size=7, layer=3)))
    in_theory = np.array([row.theory_coverage for row in rows])
    if np.isfinite(in_theory).any():
        marks.append(dots(in_theory, np.arange(len(rows)), Look(label="theory", marker="|", size=15, width=1)))
    labels = [f"{row.name} {row.coverage:.1%}" for row in rows]
    least = min(rows, key=lambda row: row.coverage)
    words = (
        f"The intervals claim {percent(result.level)}. The least coverage is {least.coverage:.1%}, for {least.name}."
    )
    return coverage_frame("How often the interval holds the truth", result.level, result.reps, labels, marks, words)


def intervals_panel(result: SimulationFields, name: str) -> Panel:
    """Return one estimator's first intervals, coloured by whether they hold the truth."""
    draws = main_run(result).draws[name]
    estimates = draws.estimate[:_MOST_INTERVALS]
    lows = draws.conf_low[:_MOST_INTERVALS]
    highs = draws.conf_high[:_MOST_INTERVALS]
    row = {**result.estimators, **result.others}[name]
    samples = np.arange(1.0, len(estimates) + 1)
    holds = (lows <= row.truth) & (row.truth <= highs)

    marks = [horizontal_rule(row.truth, TRUTH)]
    hit = Look(style.BLUE, f"{holds.sum()} hold it", width=1, size=2.5)
    miss = Look(style.VERMILION, f"{(~holds).sum()} miss it", width=1.8, marker="D", size=4)
    for chosen, look in ((holds, hit), (~holds, miss)):
        marks.append(vertical_segments(samples[chosen], lows[chosen], highs[chosen], look))
        marks.append(dots(samples[chosen], estimates[chosen], unlabelled(look)))
    x = Scale("sample", (-1, len(samples) + 2), has_grid=False)
    y = Scale(row.target, _interval_limits(np.concatenate([lows, highs]), row.truth), has_grid=False, is_steady=True)
    title = f"{percent(result.level)} intervals of {name} in {len(samples)} samples"
    return Panel(title, x, y, marks, f"Of the first {len(samples)} intervals, {holds.sum()} hold the truth.")


def _interval_limits(ends: Floats, truth: float) -> Limits:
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


def growth_panel(result: SimulationFields) -> Panel:
    """Return each estimator's median and middle 90% against the sample size."""
    sizes = [size.n for size in result.sizes]
    marks = []
    for index, row in enumerate(_distinct(result, result.estimators)):
        look = layered(look_of(result, row.name), index)
        low, median, high = np.transpose([_middle_quantiles(run.draws[row.name].estimate) for run in result.runs])
        marks.append(band(sizes, low, high, Look(look.colour, opacity=0.15, layer=1)))
        marks += [line(sizes, median, look), dots(sizes, median, unlabelled(look))]
    if not math.isnan(result.truth):
        marks.append(horizontal_rule(result.truth, TRUTH))
    ticks = {float(size): f"{size:,}" for size in sizes[:: math.ceil(len(sizes) / _MOST_SIZE_TICKS)]}
    x = Scale("n", (sizes[0] / 1.2, sizes[-1] * 1.2), ticks, is_log=True)
    y = Scale(result.target, is_steady=True)
    return Panel("Median and middle 90% as n grows", x, y, marks, spread_by_size(result, "ols"))


def spread_by_size(result: SimulationFields, name: str) -> str:
    """Return a sentence on an estimator's standard deviation at the smallest and at the largest size."""
    ends = ({**size.estimators, **size.others}[name] for size in (result.sizes[0], result.sizes[-1]))
    spreads = listed(f"{number(row.sd, 3)} at n = {row.n:,}" for row in ends)
    return f"The standard deviation of {name} is {spreads}."


def power_panel(result: SimulationFields) -> Panel:
    """Return the power of every estimator at the largest size, and that of ols at the smaller sizes."""
    largest, *smaller = sorted({row.n for row in result.power}, reverse=True)
    curves = [(name, largest) for name in result.estimators] + [("ols", n) for n in smaller]
    marks = []
    for index, (name, n) in enumerate(curves):
        rows = [row for row in result.power if row.n == n]
        rejection = [row.rejection[name] for row in rows]
        if np.isnan(rejection).all():
            continue
        look = look_of(result, name)._replace(label=f"{name}, n = {n:,}" if smaller else name)
        look = layered(look, min(index, 1)) if n == largest else look._replace(dashes=DASHES[index % len(DASHES)])
        effects = [row.effect for row in rows]
        marks += [line(effects, rejection, look), dots(effects, rejection, unlabelled(look))]
    marks.append(horizontal_rule(1 - result.level, TRUTH._replace(label=percent(1 - result.level))))
    shares = (f"{row.rejection['ols']:.0%} at {row.effect:g}" for row in result.power if row.n == largest)
    description = f"By the true effect, the test of ols rejects {listed(shares)}."
    y = Scale(limits=(0, 1.03), is_percent=True)
    return Panel(f"How often the test rejects {result.null:g}", Scale("true effect"), y, marks, description)


def trade_off_panel(result: SimulationFields) -> Panel:
    """Return each estimator's mean squared error against the curvature in theory, with the simulated one marked."""
    trade_off = main_run(result).experiment.trade_off
    assert trade_off
    grid = np.linspace(0, trade_off.most_curvature, 100)
    curvature = abs(result.parameters["curvature"])
    simulated = {
        name: result.estimators[name].rmse ** 2 for name in trade_off.squared_errors if name in result.estimators
    }
    marks = []
    for name, squared_error in simulated.items():
        look = look_of(result, name)
        marks.append(line(grid, trade_off.squared_errors[name](grid), look))
        marks.append(dots(curvature, squared_error, look._replace(label="", size=8, layer=3)))
    y = Scale("mean squared error", (0, 1.05 * max(float(mark.y.max()) for mark in marks)))
    marks.append(dots([], [], Look(style.GREY, "simulated", size=7)))
    errors = listed(f"{number(squared_error, 2)} for {name}" for name, squared_error in simulated.items())
    description = f"The simulated mean squared error is {errors}."
    return Panel("Squared bias plus variance, in theory", Scale("size of the curvature"), y, marks, description)
