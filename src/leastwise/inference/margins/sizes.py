"""Yardsticks for the estimates, and the curve that terms in one column trace. A saved model is enough for both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.estimators.estimates import is_binary
from leastwise.formula.terms import Variable
from leastwise.formula.tree import COMPARISON
from leastwise.inference.margins.averages import NOTHING, Quantity
from leastwise.inference.margins.fitted_values import Inputs, Regressors
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest


@dataclass(frozen=True)
class Moments:
    """Weighted as the fit is. Without an intercept nothing is known, and what is not known is NaN or left out."""

    sds: Mapping[str, float]  # of the regressors
    binary: frozenset[str]  # the regressors whose mean and variance are those of a column of 0 and 1
    outcome_sd: float  # after truncated regression, that of the errors
    binary_outcome: bool


class Step(NamedTuple):
    start: float
    end: float
    change: Contrast


@dataclass(frozen=True)
class FittedCurve:
    terms: Sequence[str]
    steps: Sequence[Step]  # over the thirds of the column's range, between round values
    test: JointTest  # that the terms are all 0
    turns: Mapping[str, float]  # where it is "highest" and "lowest", if that is inside the range
    decimals: int  # to which the steps' ends are rounded
    notes: Sequence[str]


def moments_of(model: Model) -> Moments:
    """From X = QR, where the first column of Q is constant."""
    estimates, live = model.estimates, model.live
    if not estimates.design.formula.intercept:
        binary = frozenset(estimates.absorbed.binary if estimates.absorbed else ())
        return Moments({}, binary, np.nan, binary_outcome=estimates.design.formula.outcome.name in binary)
    contrasts = (live.solution if live else estimates).coefficients.each()[1]
    with np.errstate(all="ignore"):
        units = np.abs(contrasts[1:, 1:]).max(axis=0, initial=0)
        root = np.linalg.inv(contrasts[1:, 1:] / units) / units[:, None]
        mass = float(contrasts[0, 0] ** -2)  # the sum of the weights
        means = dict(zip(estimates.terms[1:], (-root @ contrasts[1:, 0]).tolist(), strict=True))
        variances = dict(zip(estimates.terms[1:], ((root**2).sum(axis=1) / mass).tolist(), strict=True))
    if not live:  # A saved 2SLS fit holds an endogenous regressor only as the instruments fit it.
        unknown = {column.name for column in estimates.design.regressors if column.role == "endogenous"}
        variances = {name: variance for name, variance in variances.items() if name not in unknown}
    correction = estimates.n / (estimates.n - 1)
    total = estimates.sigma**2 * estimates.n / correction if estimates.bounds else estimates.ss_total
    mean = estimates.coefficients.each()[0] @ [means.get(term, 1.0) for term in estimates.terms]
    return Moments(
        sds={name: float(np.sqrt(variance * correction)) for name, variance in variances.items()},
        binary=frozenset(name for name, variance in variances.items() if is_binary(means[name], variance)),
        outcome_sd=float(np.sqrt(total / mass * correction)),
        binary_outcome=is_binary(mean, estimates.ss_total / mass),
    )


def reach(model: Model, variable: Variable) -> tuple[float, float]:
    """Of a variable that depends on one column: how near to 0 it comes over that column's range, and its own span."""
    name = variable.value.numbers[0]
    grid = np.linspace(*model.ranges[name], 201)
    with np.errstate(all="ignore"):
        values = Evaluator({name: grid}, {}, {}, model.estimates.design.constants)(variable.value.node)
    return float(np.abs(values).min()), float(np.ptp(values))


def fitted_curve(model: Model, name: str, variables: Sequence[Variable]) -> FittedCurve:
    """`variables` are all those that depend on the column `name`, and they depend on no other."""
    coefficients, regressors = model.estimates.coefficients, model.estimates.design.regressors
    places = [index for index, column in enumerate(regressors) if set(column.numbers) & set(variables)]
    low, high = model.ranges[name]

    evaluable = Regressors.saved(model.estimates.design)

    def design(grid: Floats) -> Floats:
        matrix = np.zeros((len(regressors), len(grid)))
        matrix[places] = Quantity(Inputs({name: grid}, {})).values(evaluable, places, NOTHING)
        return matrix

    decimals = 1 - int(np.floor(np.log10(high - low)))
    inner = np.linspace(np.ceil(low * 10.0**decimals), np.floor(high * 10.0**decimals), 4).round() / 10.0**decimals
    moves = np.diff(design(inner))
    usable = np.isfinite(moves).all(axis=0)
    ends = list(compress(pairwise(inner), np.ravel(usable)))
    changes: Sequence[Contrast] = ()
    notes: Sequence[str] = ()
    if ends:
        values, contrasts = coefficients.combination(moves[:, usable])
        spread = model.uncertainty(contrasts, moves[:, usable][coefficients.kept] != 0)
        changes, notes = model.t_tests([name] * len(ends), values, spread, model.level), spread.notes
    picks = np.eye(len(regressors))[:, places]
    values, contrasts = coefficients.combination(picks)
    grid = np.linspace(low, high, 2001)
    line = values @ design(grid)[places]
    smooth = np.isfinite(line).all() and not any(
        node.precedence == COMPARISON for variable in variables for node in variable.value.node.walk()
    )
    extremes = {"highest": line.argmax(), "lowest": line.argmin()}
    return FittedCurve(
        terms=[regressors[index].name for index in places],
        steps=[Step(start, end, change) for (start, end), change in zip(ends, changes, strict=True)],
        test=model.joint_test(name, contrasts, values, picks[coefficients.kept] != 0),
        turns={word: float(grid[index]) for word, index in extremes.items() if smooth and 0 < index < len(grid) - 1},
        decimals=decimals,
        notes=notes,
    )
