"""The pass that checks the outcome and the exposure, and sums what depends on them alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.inputs import Sampling
from leastwise.design.problem import Problem
from leastwise.design.selection import NO_POSITIONS
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.estimators.glm.families import Family


class OutcomeSums(NamedTuple):
    """Sums over the rows, under the user's weights. The lists have an entry for each block."""

    weight: float
    total: float  # of the outcome
    saturated: float  # the log likelihood where μ is y
    log_normaliser: float
    fractions: int  # the rows strictly between the bounds of a binary outcome
    ranges: list[tuple[float, float]]
    outside: list[Integers]  # the positions of the rows whose outcome is out of bounds
    bad_exposures: list[Integers]
    unexposed: list[Integers]  # those with an exposure of 0, and so an outcome of 0

    @property
    def mean(self) -> float:
        """The mean of the outcome."""
        return self.total / self.weight

    @property
    def varies(self) -> bool:
        """Whether the outcome has more than one value."""
        return bool(np.ptp(self.ranges) > 0)


def _summarise(family: Family, sampling: Sampling, block: Block) -> OutcomeSums:
    outcome = block.columns[-1]
    least = float(outcome.min())
    most = float(outcome.max())
    outside = bad_exposures = unexposed = NO_POSITIONS
    if least < 0 or most > family.upper:
        outside = block.rows.positions[(outcome < 0) | (outcome > family.upper)]
        outcome = outcome.clip(0, family.upper)
    if sampling.exposure and block.rows.numbers[sampling.exposure].min() <= 0:
        exposure = block.rows.numbers[sampling.exposure]
        is_unexposed = (exposure == 0) & (outcome == 0)
        unexposed = block.rows.positions[is_unexposed]
        bad_exposures = block.rows.positions[(exposure <= 0) & ~is_unexposed]

    fractions = np.count_nonzero(outcome * (1 - outcome)) if family.is_binary else 0
    is_all_at_bounds = family.is_binary and not fractions
    weights = block.total_weights
    return OutcomeSums(
        weight=block.rows.size if weights is None else float(weights.sum()),
        total=block.total(outcome),
        saturated=0.0 if is_all_at_bounds else block.total(family.saturated(outcome)),
        log_normaliser=block.total(family.log_normaliser(outcome)) if family.log_normaliser else 0.0,
        fractions=int(fractions),
        ranges=[(least, most)],
        outside=[outside],
        bad_exposures=[bad_exposures],
        unexposed=[unexposed],
    )


def sum_outcome(problem: Problem, family: Family) -> OutcomeSums:
    """Return the sums of a problem's outcome, and refuse an outcome or an exposure that the model cannot have."""
    sample = problem.sample.in_slots or problem.sample
    sums = OutcomeSums(*sample.total(partial(_summarise, family, problem.sampling)))
    outcome = quoted(problem.design.formula.outcome.name)
    outside = np.concatenate(sums.outside)
    if len(outside):
        raise LeastwiseError(_out_of_bounds(problem, family, outside, np.array(sums.ranges)))
    bad_exposures = np.concatenate(sums.bad_exposures)
    if len(bad_exposures):
        raise LeastwiseError(
            f"The exposure {quoted(problem.sampling.exposure)} is 0 or less in {_rows(problem, bad_exposures)}. "
            f"An exposure must be above 0, or else 0 where {outcome} is 0 too.",
            option="exposure",
        )
    return sums


def refuse_constant(problem: Problem, family: Family, sums: OutcomeSums) -> None:
    """Refuse an outcome that has one value. Against an offset, a constant count is still a rate that varies."""
    value = sums.ranges[0][0]
    has_rates = value > 0 and not family.is_binary and bool(problem.sampling.offset_columns)
    if not sums.varies and not has_rates:
        outcome = quoted(problem.design.formula.outcome.name)
        raise LeastwiseError(f"The outcome {outcome} is {value:g} in every row, so there is nothing to explain.")


def _rows(problem: Problem, positions: Integers) -> str:
    return f"{counted(len(positions), 'row')}, first in {problem.sample.locate(positions[:1])}"


def _out_of_bounds(problem: Problem, family: Family, positions: Integers, ranges: Floats) -> str:
    """Return the refusal of an outcome that lies beyond the model's bounds in these rows."""
    name = problem.design.formula.outcome.name
    where = _rows(problem, positions)
    if not family.is_binary:
        return f"The outcome {quoted(name)} is negative in {where}. poisson needs one from 0 up. Use ols."
    least = ranges.min()
    most = ranges.max()
    advice = f"For 1 where it is {most:g} and 0 elsewhere, write I({name} == {most:g})."
    if least >= 0 and most == 100:
        advice = f"If it is in percent, write I({name} / 100)."
    fault = f"{family.name} needs an outcome between 0 and 1, and {quoted(name)} runs from {least:g} to {most:g}."
    return f"{fault} {advice}"
