"""The curve that the terms in one column trace over that column's range. A saved model is enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.formula.terms import Variable
from leastwise.formula.tree import COMPARISON
from leastwise.inference.combinations import Combinations
from leastwise.inference.margins.regressors import Inputs, Regressors
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest

_STEPS = 3  # that a column's range is read in
_POINTS_FOR_REACH = 201
_POINTS_FOR_TURNS = 2001  # enough to place a turn to the three digits that are printed


class CurveStep(NamedTuple):
    """The change in the fit as a column goes from one value to another."""

    start: float
    end: float
    change: Contrast


@dataclass(frozen=True)
class FittedCurve:
    """What there is to say of the terms in one column."""

    terms: Sequence[str]
    steps: Sequence[CurveStep]  # over the thirds of the column's range, between round values
    test: JointTest  # that the terms are all 0
    turns: Mapping[str, float]  # where it is "highest" and "lowest", if that is inside the range
    decimals: int  # to which the steps' ends are rounded
    notes: Sequence[str]


def reach(model: Model, variable: Variable) -> tuple[float, float]:
    """Return how near to 0 a variable of one column comes over that column's range, and the span of its values."""
    name = variable.value.numbers[0]
    grid = np.linspace(*model.ranges[name], _POINTS_FOR_REACH)
    evaluate = Evaluator({name: grid}, {}, {}, model.estimates.design.constants)
    with np.errstate(all="ignore"):
        values = evaluate(variable.value.node)
    return float(np.abs(values).min()), float(np.ptp(values))


def fitted_curve(model: Model, name: str, variables: Sequence[Variable]) -> FittedCurve:
    """Return the curve in a column. `variables` are all those that depend on it, and they depend on no other."""
    design = model.estimates.design
    regressors = Regressors.saved(design)
    positions = [index for index, column in enumerate(design.regressors) if set(column.numbers) & set(variables)]
    low, high = model.ranges[name]

    def regressors_at(grid: Floats) -> Floats:
        """Return the K regressors at each point, with 0 for those that are not in the curve."""
        matrix = np.zeros((len(design.regressors), len(grid)))
        matrix[positions] = regressors.columns(Inputs({name: grid}, {}), positions)
        return matrix

    # The steps' ends are rounded inward, to the second significant digit of the range.
    decimals = 1 - int(np.floor(np.log10(high - low)))
    scale = 10.0**decimals
    ends = np.linspace(np.ceil(low * scale), np.floor(high * scale), _STEPS + 1).round() / scale
    steps, notes = _steps_between(model, name, ends, regressors_at(ends))

    terms = Combinations.of(model, np.eye(len(design.regressors))[:, positions])
    grid = np.linspace(low, high, _POINTS_FOR_TURNS)
    curve = terms.values @ regressors_at(grid)[positions]
    has_jumps = any(node.precedence == COMPARISON for variable in variables for node in variable.value.node.walk())
    return FittedCurve(
        terms=[design.regressors[position].name for position in positions],
        steps=steps,
        test=terms.joint_test(name),
        turns={} if has_jumps else _turns(grid, curve),
        decimals=decimals,
        notes=notes,
    )


def _steps_between(model: Model, name: str, ends: Floats, at_ends: Floats) -> tuple[list[CurveStep], Sequence[str]]:
    """Return the steps from each end to the next, where the regressors are finite, and the notes on their errors."""
    moves = np.diff(at_ends)
    is_finite = np.ravel(np.isfinite(moves).all(axis=0))
    intervals = list(compress(pairwise(ends), is_finite))
    if not intervals:
        return [], ()
    combinations = Combinations.of(model, moves[:, is_finite])
    uncertainty = combinations.uncertainty()
    changes = model.t_tests([name] * len(intervals), combinations.values, uncertainty, model.level)
    steps = [CurveStep(start, end, change) for (start, end), change in zip(intervals, changes, strict=True)]
    return steps, uncertainty.notes


def _turns(grid: Floats, curve: Floats) -> dict[str, float]:
    """Return where a curve is highest and lowest, leaving out either if it is at an end."""
    if not np.isfinite(curve).all():
        return {}
    extremes = {"highest": curve.argmax(), "lowest": curve.argmin()}
    return {word: float(grid[index]) for word, index in extremes.items() if 0 < index < len(grid) - 1}
