"""Newton's method on a log likelihood, in which each step is one weighted regression.

One pass does three things at a new index: it measures the step that led there, sums the log likelihood, and takes the
cross-products for the next step. It stops on the size of a step, and never on the likelihood, which has units and
settles under separation too.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from leastwise import kernels
from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.fingerprint import DataFingerprint, FirstCrossProducts
from leastwise.design.inputs import Sampling
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.estimators.glm.families import Family, RowTerms
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.starting_values import StartingValues, starting_values
from leastwise.estimators.steps.least_squares import solve_columns
from leastwise.execution.reduction import Reduction
from leastwise.kernels.mapped_rows import MappedRows

MOST_STEPS = 60
LARGE_STEP = 0.1  # A separating direction keeps some row's step above this.

_MOST_HALVINGS = 40
_LARGEST_RESIDUAL = 1e8  # The information is raised where s / w would pass this, which leaves the score as it is.
_ROUNDING = 1e-11  # the relative fall in the log likelihood that may be only rounding
_IMPROVED_STEPS = 2
_FIRST_PRECISE_STEP = 10  # By then separation is likely, and finding it takes every digit of the effects.


class Terms(Protocol):
    """The function from a block and its index to each row's score, information and log likelihood."""

    def __call__(self, block: Block, index: Floats, /) -> RowTerms: ...


def _of_outcome(terms: Callable[[Floats, Floats], RowTerms], block: Block, index: Floats) -> RowTerms:
    return terms(block.columns[-1], index)


def by_row(terms: Callable[[Floats, Floats], RowTerms]) -> Callable[["Index"], Terms]:
    """Return the terms at any index, for a model in which each row's depend on that row alone."""
    return lambda index: partial(_of_outcome, terms)


@dataclass(frozen=True, eq=False)
class Index:
    """The index η as a function of a block. It holds no row, so workers can be sent a copy."""

    family: Family
    sampling: Sampling
    predictor: LinearPredictor | None  # None before the first step
    mean_outcome: float

    def __call__(self, block: Block) -> tuple[Floats, Floats]:
        """Return η, and η less the offset. Before the first step, μ lies halfway from each outcome to their mean."""
        offset = self.sampling.offset_of(block.rows.numbers)
        if self.predictor is None:
            index = self.family.link.function((block.columns[-1] + self.mean_outcome) / 2)
            return index, index if offset is None else index - offset
        fitted = self.predictor(block)
        return fitted if offset is None else fitted + offset, fitted


def _as_regression(block: Block, fitted: Floats, terms: RowTerms) -> Block:
    """Return the block of one step's regression, with the working outcome z in place of y."""
    information = np.maximum(terms.information, np.abs(terms.scores) * (1 / _LARGEST_RESIDUAL))
    weights = information if block.weights is None else information * block.weights
    return replace(block.with_outcome(fitted + terms.scores / information), weights=weights)


def working_block(index: Index, terms: Terms, block: Block) -> Block:
    """Return the block of the regression that makes a step from this index."""
    whole, fitted = index(block)
    return _as_regression(block, fitted, terms(block, whole))


class Movement(NamedTuple):
    """How far a step has moved the rows' index, at the most."""

    largest: float = np.inf
    relative: float = np.inf  # to the index where that is over 1, since a remote row's cannot be known as closely
    inward: float = np.inf  # away from the bound that a row is at, or either way for a row at neither


class _Summary(NamedTuple):
    log_likelihood: float
    movement: Movement
    gram: Floats | None


def _merge(left: _Summary, right: _Summary) -> _Summary:
    movement = Movement(*np.maximum(left.movement, right.movement).tolist())
    gram = None if left.gram is None or right.gram is None else left.gram + right.gram
    return _Summary(left.log_likelihood + right.log_likelihood, movement, gram)


def _gram(shift: Floats, block: Block) -> Floats:
    return kernels.gram(MappedRows(block.columns, shift, np.eye(len(shift)), block.root_total_weights))


@dataclass(frozen=True, eq=False)
class _Survey:
    """The function from a block to its part of one pass."""

    index: Index
    terms: Terms
    step: LinearPredictor | None  # that led to this index
    shift: Floats | None  # of the columns, if their cross-products are wanted
    watches_bounds: bool

    def __call__(self, block: Block) -> _Summary:
        whole, fitted = self.index(block)
        terms = self.terms(block, whole)
        gram = None if self.shift is None else _gram(self.shift, _as_regression(block, fitted, terms))
        return _Summary(block.total(terms.log_likelihood), self._movement(block, fitted), gram)

    def _movement(self, block: Block, fitted: Floats) -> Movement:
        if self.step is None:
            return Movement()
        changes = self.step(block)
        largest = float(max(changes.max(), -changes.min()))
        if not self.watches_bounds:
            return Movement(largest, relative=largest)
        sizes = np.abs(changes)
        sides = self.index.family.sides(block.columns[-1])
        inward = np.where(sides == 0, sizes, -sides * changes)
        return Movement(largest, float((sizes / np.maximum(np.abs(fitted), 1)).max()), float(inward.max()))


@dataclass(frozen=True, eq=False)
class Iterate:
    """One index on the way to the maximum, and how it was reached."""

    number: int
    index: Index
    terms: Terms
    log_likelihood: float  # without its terms in y alone
    step: LinearPredictor | None
    movement: Movement
    gram: Floats | None  # of the columns of the regression from here, unless there are effects


def kept_for_steps(problem: Problem, sample: Sample) -> AbstractContextManager[Sample]:
    """Hold a sample's blocks for several passes, if the problem's columns, codes and weights are few enough."""
    return sample.kept(shortens=False, columns=len(problem.columns) + len(problem.groupings) + 1)


class Regression(NamedTuple):
    """The regression that makes a step."""

    solution: Solution
    within: Within | None


class Newton:
    """The steps on one sample of a problem's columns."""

    def __init__(
        self,
        problem: Problem,
        sample: Sample,
        absorber: Absorber | None,
        terms_at: Callable[[Index], Terms],
        solver: Callable[..., Solution] | None = None,
    ) -> None:
        """`solver` takes the place of `solve_columns`, for a sample whose columns are not the problem's."""
        self._solve = solver or partial(solve_columns, problem, each_digit=False)
        self._problem = problem
        self._sample = sample
        self._absorber = absorber
        self._terms_at = terms_at
        self._scales: StartingValues | None = None
        self._last_within: Within | None = None

    def iterates(self, start: Index, improve: Callable[[Index], Index] | None = None) -> Iterator[Iterate]:
        """Yield the index after each step, until the caller has seen enough or the steps run out.

        `improve` is a cheap way to raise the likelihood, which follows each of the first few steps.
        """
        current = self.survey(0, start, step=None)
        for number in range(1, MOST_STEPS + 1):
            target = self.regress(current, self._sample).solution.linear_predictor
            following = self._advance(number, current, target, improve if number <= _IMPROVED_STEPS else None)
            if following is None:
                return
            current = following
            yield current

    def _advance(
        self, number: int, current: Iterate, target: LinearPredictor, improve: Callable[[Index], Index] | None
    ) -> Iterate | None:
        """Return the iterate at the target, or as far towards it as the likelihood does not fall."""
        origin = current.index.predictor
        if origin is None:
            return self.survey(number, replace(current.index, predictor=target), step=None)
        step = target.plus(origin, -1.0)
        lowest = current.log_likelihood - _ROUNDING * abs(current.log_likelihood)
        watches_bounds = number > 2 and current.movement.largest > LARGE_STEP / 100
        for halvings in range(_MOST_HALVINGS):
            index = replace(current.index, predictor=origin.plus(step, 0.5**halvings))
            if improve:
                index = improve(index)
            # It is the whole step that is measured, so that halving cannot pass for convergence.
            following = self.survey(number, index, step, watches_bounds)
            if following.log_likelihood >= lowest or following.movement.largest < LARGE_STEP:
                return following
        return None

    def survey(self, number: int, index: Index, step: LinearPredictor | None, watches_bounds: bool = False) -> Iterate:
        """Make the pass at an index."""
        terms = self._terms_at(index)
        if self._absorber and step is None and index.predictor is None:  # There is nothing to measure yet.
            return Iterate(number, index, terms, -np.inf, None, Movement(), None)
        survey = _Survey(index, terms, step, self._shift(index, terms), watches_bounds)
        summary: _Summary = self._sample.run(Reduction(survey, _merge))
        return Iterate(number, index, terms, summary.log_likelihood, step, summary.movement, summary.gram)

    def _shift(self, index: Index, terms: Terms) -> Floats | None:
        """Return what comes off the columns before they are squared, or None if the solver must square them itself."""
        if self._absorber:
            return None
        if self._scales is None:
            working = self._sample.derive(partial(working_block, index, terms))
            self._scales = working.on_first_rows(partial(starting_values, self._problem.design.formula.intercept))
        return None if self._scales.is_rescaled else self._scales.shift

    def regress(self, iterate: Iterate, sample: Sample, is_last: bool = False) -> Regression:
        """Return the regression from an iterate. The last is made on a sample that outlasts these steps."""
        working = sample.reweighted(partial(working_block, iterate.index, iterate.terms))
        if not self._absorber:
            first_pass = None
            if iterate.gram is not None and self._scales is not None:
                squaring: Reduction[Block, Floats, Floats] = Reduction(partial(_gram, self._scales.shift))
                fingerprint = DataFingerprint.of(working, squaring, iterate.gram)
                first_pass = FirstCrossProducts(self._scales.shift, iterate.gram, fingerprint)
            solution = self._solve(sample=working, first_pass=first_pass)
            return Regression(solution, None)

        with nullcontext(working) if is_last else kept_for_steps(self._problem, working) as held:
            is_precise = iterate.number >= _FIRST_PRECISE_STEP
            within = self._absorber.reweighted(held).within(held, precise=is_precise, start=self._last_within)
            self._last_within = within
            return Regression(self._solve(within=within), within)
