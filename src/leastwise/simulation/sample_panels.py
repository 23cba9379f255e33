"""The panels of a simulation's samples: the rows of one, and the lines of many."""

import math
from collections.abc import Mapping

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import listed
from leastwise.output.numbers import number, percent
from leastwise.output.plots import style
from leastwise.output.plots.panel import Look, Mark, Panel, Scale, band, dots, line, range_of
from leastwise.simulation.experiment import Curve, Experiment, SampleBatch, Scene, straight_line
from leastwise.simulation.marks import DASHES, TRUTH, layered, look_of
from leastwise.simulation.records import SimulationFields, main_run

_MOST_POINTS = 3000
_MANY_POINTS = 300  # from which they are paler
_MOST_LINES = 40  # of each estimator


def _fitted_lines(experiment: Experiment, scene: Scene, batch: SampleBatch) -> dict[str, Curve]:
    """Return the lines of ols and of the scene's other estimators. At one x, each gives a value for each sample."""
    lines = {}
    for name in ("ols", *scene.fits):
        if name in experiment.methods:
            with np.errstate(all="ignore"):
                estimate = experiment.methods[name].compute(batch)
            lines[name] = straight_line(estimate.intercept, estimate.value)
    return lines


def _clouds(result: SimulationFields, scene: Scene, batch: SampleBatch) -> list[Mark]:
    """Return the points of one sample. A second cloud is set apart by crosses."""
    marks = []
    for index, cloud in enumerate(scene.clouds):
        x_name, y_name = cloud.columns
        is_shown = np.broadcast_to(cloud.rows(batch), batch[y_name].shape) != 0
        x = batch[x_name][is_shown]
        y = batch[y_name][is_shown]
        if not len(x):
            continue
        if index == 0:
            look = Look(style.GREY, cloud.label, opacity=0.7 if len(x) < _MANY_POINTS else 0.4, layer=1)
        else:
            look = Look(style.PURPLE, cloud.label, marker="x", width=1.2, size=5, layer=1)
        if cloud.estimator:
            look = look._replace(colour=look_of(result, cloud.estimator).colour)
        stride = math.ceil(len(x) / _MOST_POINTS)
        marks.append(dots(x[::stride], y[::stride], look))
    return marks


def _bands(grid: Floats, fitted: Floats, margins: Mapping[str, Curve], level: float) -> list[Mark]:
    """Return the bands about the line of ols, of which the first is the darker."""
    marks = []
    for opacity, (purpose, margin) in zip((0.28, 0.09), margins.items(), strict=True):
        look = Look(style.BLUE, f"{percent(level)} {purpose}", opacity=opacity, layer=0.5)
        marks.append(band(grid, fitted - margin(grid), fitted + margin(grid), look))
    return marks


def sample_panel(result: SimulationFields, rep: int) -> Panel:
    """Return one replication's rows, the lines fitted to them, and the truth."""
    experiment = main_run(result).experiment
    scene = experiment.scene
    assert scene
    batch = result.batch(rep)
    marks = _clouds(result, scene, batch)
    grid = np.linspace(*range_of([mark.x for mark in marks], margin=1e-9), 100)
    curves = scene.curves(batch) if scene.curves else _fitted_lines(experiment, scene, batch)
    if scene.margins:
        marks += _bands(grid, curves["ols"](grid), scene.margins(batch, result.level), result.level)
    # A wild line runs off the picture, and does not flatten the points.
    y_limits = range_of([mark.y for mark in marks], margin=0.1)

    names = [name for name in curves if name in result.estimators]
    for index, name in enumerate(names):
        marks.append(line(grid, curves[name](grid), layered(look_of(result, name), index)))
    for dashes, (label, curve) in zip(DASHES, scene.truths.items(), strict=False):
        marks.append(line(grid, curve(grid), TRUTH._replace(label=label, dashes=dashes, width=1.1, layer=2.85)))

    draws = main_run(result).draws
    estimates = listed(f"{number(draws[name].estimate[rep - 1], 3)} by {name}" for name in names)
    x_label, y_label = scene.axes
    x = Scale(x_label, is_steady=True)
    y = Scale(y_label, y_limits, is_steady=True)
    return Panel(f"Sample {rep:,}", x, y, marks, f"In this sample the estimate is {estimates}.")


def lines_panel(result: SimulationFields) -> Panel:
    """Return the lines that each estimator fits to the first samples, about the true one."""
    experiment = main_run(result).experiment
    scene = experiment.scene
    assert scene
    count = min(result.reps, _MOST_LINES, experiment.reps_per_stream)
    batch = experiment.batch(result.seed, first=0, count=count)
    left = batch["x"][0].min()
    right = batch["x"][0].max()
    gaps = np.full(count, np.nan)

    marks = []
    lines = _fitted_lines(experiment, scene, batch)
    for name, fitted in lines.items():
        look = look_of(result, name)._replace(width=0.8, opacity=0.55, layer=2.1 if name == "ols" else 2)
        heights = np.column_stack([fitted(left), fitted(right), gaps]).ravel()
        marks.append(line(np.tile([left, right, np.nan], count), heights, look))
    ends = np.array([left, right])
    marks += [line(ends, curve(ends), TRUTH._replace(label=label)) for label, curve in scene.truths.items()]
    spreads = listed(f"{number(result.estimators[name].sd, 3)} for {name}" for name in lines)
    x_label, y_label = scene.axes
    y = Scale(y_label, is_steady=True)
    return Panel(
        f"The lines of {count} samples", Scale(x_label), y, marks, f"The slopes' standard deviation is {spreads}."
    )
