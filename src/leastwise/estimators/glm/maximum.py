"""From a problem to the maximum of its likelihood, by way of dropping any rows that are separated."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.inputs import Sampling
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.design.selection import NoRows, Rows, at_positions
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import SEPARATED
from leastwise.estimators.glm import separation
from leastwise.estimators.glm.conditional import ConditionalLogit
from leastwise.estimators.glm.families import Family
from leastwise.estimators.glm.levels import LevelMatcher
from leastwise.estimators.glm.newton import MOST_STEPS, Index, Iterate, Newton, Terms, by_row, kept_for_steps
from leastwise.estimators.glm.outcome import OutcomeSums, refuse_constant, sum_outcome
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.estimators.solver.orthogonalisation import NoEstimate
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.least_squares import absorber_of

# Newton's method squares its error, so after a step this small the next is below 10⁻⁷. That one is still made.
SMALL_STEP = 1e-4
_SMALL_CONDITIONAL_STEP = 1e-7  # With an approximate information the error only falls by a factor.
_SMALL_NULL_STEP = 1e-7  # in the null model's intercept, which leaves only its square in the likelihood
_CLOSE_ENOUGH_TO_START = 0.02
_ROWS_TO_START_FROM = 1 << 14
_LEAST_STRIDE = 8
_MOST_STARTING_STEPS = 8
_USUAL_STEPS = 12  # After more, the weights may be so uneven as to hide a column, so the rank is checked.


@dataclass(frozen=True, eq=False)
class Maximum:
    """The maximum of the likelihood on the rows that are not separated, with the last step's regression."""

    problem: Problem
    sums: OutcomeSums
    index: Index
    terms: Terms
    log_likelihood: float  # without its terms in y alone
    iterations: int
    solution: Solution
    within: Within | None
    conditional: ConditionalLogit | None = None


def does_not_converge(family: Family) -> LeastwiseError:
    return LeastwiseError(
        f"{family.name} did not converge in {MOST_STEPS} steps. Some regressors may all but predict the outcome, as "
        "they do where there are few rows for each. Use fewer, or look for extreme values."
    )


def _every_nth_row(stride: int, names: Sequence[str], block: Block) -> Block:
    """Return a thinned copy of a block, with only what a step needs."""

    def thinned(values: Floats) -> Floats:
        return values[::stride].copy()

    columns = list(map(thinned, block.columns))
    weights = block.total_weights
    rows = Rows(
        block.rows.first, len(columns[0]), None, {name: thinned(block.rows.numbers[name]) for name in names}, {}
    )
    return Block(columns, rows, None if weights is None else thinned(weights))


def _starting_index(problem: Problem, sample: Sample, start: Index) -> Index:
    """Return the index from a fit to a few of a large sample's rows, which saves half of the steps on all of them."""
    stride = problem.sample.row_counts.rows // _ROWS_TO_START_FROM
    if stride < _LEAST_STRIDE or not sample.executor.local:
        return start
    with sample.derive(partial(_every_nth_row, stride, problem.sampling.offset_columns)).kept(shortens=False) as few:
        try:
            for iterate in Newton(problem, few, None, by_row(start.family.observed)).iterates(start):
                if iterate.movement.largest < _CLOSE_ENOUGH_TO_START:
                    return iterate.index
                if iterate.number == _MOST_STARTING_STEPS:
                    break
        except LeastwiseError:  # These rows are no guide, and the whole sample will say if anything is wrong.
            pass
    return start


class _Search:
    """One attempt at the maximum, on rows that may yet turn out to be separated."""

    def __init__(self, problem: Problem, sums: OutcomeSums, family: Family, sample: Sample) -> None:
        self._problem = problem
        self._sums = sums
        self._family = family
        self._sample = sample  # the problem's, with its blocks held for these many passes
        self._absorber = absorber_of(problem)
        self._start = Index(family, problem.sampling, None, sums.mean)

    def _newton(self, terms_at: Callable[[Index], Terms]) -> Newton:
        return Newton(self._problem, self._sample, self._absorber, terms_at)

    def plain(self) -> Maximum | Integers:
        """Return the maximum, or else the positions of some separated rows."""
        newton = self._newton(by_row(self._family.observed))
        cleared = 0  # the number of rows that last looked separated, and were not
        for iterate in self._plain_iterates(newton):
            if iterate.movement.relative < SMALL_STEP:
                return self._finish(newton, iterate)
            suspects = separation.separated_by_step(self._problem, iterate)
            if len(suspects) not in (0, cleared):
                if self._rank_falls_without(suspects):
                    return suspects
                cleared = len(suspects)
        raise does_not_converge(self._family)

    def _plain_iterates(self, newton: Newton) -> Iterator[Iterate]:
        """Return the steps from the best start that comes cheaply."""
        if not self._absorber:
            return newton.iterates(_starting_index(self._problem, self._sample, self._start))
        if self._family.is_binary or self._problem.design.formula.effect_slopes:
            return newton.iterates(self._start)
        match_levels = LevelMatcher(self._sample, tuple(self._absorber.layout.groupings))
        return newton.iterates(match_levels(self._at_zero()), match_levels)

    def _at_zero(self) -> Index:
        """Return the index in which every coefficient and effect is 0."""
        assert self._absorber
        regressors = len(self._problem.design.regressors)
        return replace(self._start, predictor=LinearPredictor.zero(regressors, self._absorber.layout))

    def conditional(self) -> Maximum | Integers:
        """Return the maximum of the conditional likelihood, or else the positions of some separated rows."""
        assert self._absorber
        conditional = ConditionalLogit.of(self._sample, self._absorber.layout.groupings[0])
        newton = self._newton(conditional.terms_at)
        has_looked = False
        for iterate in newton.iterates(self._at_zero()):
            if iterate.movement.relative < _SMALL_CONDITIONAL_STEP:
                return replace(self._finish(newton, iterate), conditional=conditional)
            if iterate.number >= _USUAL_STEPS and iterate.movement.largest > SMALL_STEP and not has_looked:
                # The same rows are separated with and without conditioning, and the plain steps can find them.
                has_looked = True
                if not isinstance(found := self.plain(), Maximum):
                    return found
        raise does_not_converge(self._family)

    def _rank(self, problem: Problem) -> int:
        return separation.rank_in(problem, separation.plain_solution(problem))

    def _rank_falls_without(self, positions: Integers) -> bool:
        whole = self._rank(self._problem)
        try:
            return self._rank(self._problem.excluding(at_positions(SEPARATED, positions))) < whole
        except LeastwiseError:  # Nothing can be fitted without them.
            return True

    def _finish(self, newton: Newton, iterate: Iterate) -> Maximum:
        """Make the last regression, whose weights are the expected information."""
        problem = self._problem
        log_likelihood = iterate.log_likelihood
        if self._family.observed is not self._family.expected:
            at_maximum = newton.regress(iterate, self._sample).solution.linear_predictor
            newton = self._newton(by_row(self._family.expected))
            iterate = newton.survey(iterate.number, replace(iterate.index, predictor=at_maximum), step=None)
        solution, within = newton.regress(iterate, problem.sample, is_last=True)
        if iterate.number > _USUAL_STEPS and separation.rank_in(problem, solution) != self._rank(problem):
            raise does_not_converge(self._family)
        return Maximum(
            problem, self._sums, iterate.index, iterate.terms, log_likelihood, iterate.number + 1, solution, within
        )


def _without(problem: Problem, positions: Integers) -> Problem:
    """Return the problem without some separated rows."""
    try:
        narrower = problem.excluding(at_positions(SEPARATED, positions))
        _ = narrower.sample.row_counts
    except NoRows:
        raise separation.nothing_left(problem) from None
    return narrower


def checked_problem(problem: Problem, family: Family) -> tuple[Problem, OutcomeSums]:
    """Return the problem without any rows that have no exposure, and the sums of its checked outcome."""
    sums = sum_outcome(problem, family)
    unexposed = np.concatenate(sums.unexposed)
    if len(unexposed):
        problem = problem.excluding(at_positions("zero exposure", unexposed))
        sums = sum_outcome(problem, family)
    refuse_constant(problem, family, sums)
    return problem, sums


def maximise(whole: Problem, sums: OutcomeSums, family: Family, is_conditional: bool) -> Maximum:
    """Return the maximum of the likelihood, dropping separated rows and starting again until there is one."""
    problem = whole
    while True:
        while len(positions := separation.separated_by_levels(problem, family)):
            problem = _without(problem, positions)
        if problem is not whole:
            sums = sum_outcome(problem, family)
            if problem.sample.row_counts.n <= len(problem.design.regressors):
                raise separation.too_few_left(problem)
        with kept_for_steps(problem, problem.sample) as sample:
            search = _Search(problem, sums, family, sample)
            try:
                found = search.conditional() if is_conditional else search.plain()
            except NoEstimate:
                if problem is whole:
                    raise
                separation.plain_solution(whole)  # If that has no estimate either, separation is not the cause.
                raise separation.nothing_left(problem) from None
        if isinstance(found, Maximum):
            return found
        problem = _without(problem, found)


def _constant_and_outcome(block: Block) -> Block:
    return block.with_columns([ones(block.rows.size), block.columns[-1]], weighted=True)


def _log_likelihood_at(index: Index, terms: Terms, block: Block) -> float:
    return block.total(terms(block, index(block)[0]).log_likelihood)


def _score_and_information(index: Index, block: Block) -> tuple[float, float, float]:
    terms = index.family.observed(block.columns[-1], index(block)[0])
    return block.total(terms.scores), block.total(terms.information), block.total(terms.log_likelihood)


def _total_offset(sampling: Sampling, block: Block) -> float:
    offset = sampling.offset_of(block.rows.numbers)
    return 0.0 if offset is None else block.total(offset)


def null_log_likelihood(maximum: Maximum) -> float:
    """Return the most that an intercept and the offset alone can make the log likelihood, on the same rows."""
    problem = maximum.problem
    family = maximum.index.family
    sums = maximum.sums
    sample = problem.sample.derive(_constant_and_outcome)
    if maximum.conditional:  # Conditioning takes the intercept out too.
        at_zero = replace(maximum.index, predictor=LinearPredictor.zero(1))
        terms = replace(maximum.conditional, sample=sample).terms_at(at_zero)
        return sample.total(partial(_log_likelihood_at, at_zero, terms))

    mean = np.array([sums.mean])
    intercept = family.link.function(mean)
    if not problem.sampling.offset_columns:  # The log likelihood is linear in y, so the mean row stands for all.
        return float(sums.weight * family.expected(mean, intercept).log_likelihood[0])

    intercept -= sample.total(partial(_total_offset, problem.sampling)) / sums.weight
    for _ in range(10 * MOST_STEPS):
        index = replace(maximum.index, predictor=LinearPredictor(intercept))
        score, information, log_likelihood = sample.total(partial(_score_and_information, index))
        if abs(score) < _SMALL_NULL_STEP * information:
            return log_likelihood
        intercept = intercept + np.clip(score / information, -1, 1)
    return np.nan
