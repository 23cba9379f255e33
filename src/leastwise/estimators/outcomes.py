"""Least squares of several outcomes on the same rows and regressors, from one first pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem, with_outcomes
from leastwise.design.sample import Sample
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.ols import ols_estimation
from leastwise.estimators.solver.passes import shared_first_pass
from leastwise.estimators.steps.least_squares import absorber_of, solve_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.scores import Influence, Scores


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The fits of m outcomes on the same k regressors."""

    fits: Sequence[Estimation]
    sample: Sample  # the regressors and then every outcome, with any effects taken out

    def scores(self) -> Scores:
        """Return the scores of all m × k coefficients, whose variance has each fit's as a block on its diagonal.

        The fits must keep every regressor, and so share one Q.
        """
        first = self.fits[0].solution
        k = first.k
        basis = first.basis  # Workers can be sent a basis, but not a solution.
        bases = [fit.solution.basis for fit in self.fits]
        shift = np.append(basis.shift[:-1], [each.shift[-1] for each in bases])
        negative_coefficients = np.column_stack([each.matrix.high[:-1, -1] for each in bases])
        to_residuals = np.vstack([negative_coefficients, np.eye(len(bases))])

        def first_rows(block: Block) -> MappedRows:
            return basis.rows(block.pick(range(k + 1)))

        def residuals(block: Block) -> Floats:
            return kernels.transform(MappedRows(block.columns, shift, to_residuals, block.scale))

        def scores(block: Block, q_and_e: Floats) -> tuple[Floats, Floats]:
            return q_and_e[:-1] * residuals(block)[:, None], q_and_e[:0]

        of_first = Scores(self.sample, first_rows, first.scores.classical, first.df_residual, effects=first.effects)
        identity = np.eye(len(bases) * k)
        return Influence(of_first, scores, identity, residuals=residuals).as_scores(identity)


def fit_outcomes(problems: Sequence[Problem]) -> Outcomes | None:
    """Fit problems that differ only in their outcome.

    Return None where the columns are too ill conditioned, or too extreme, for their cross-products to be shared.
    """
    design = problems[0].design
    sample = with_outcomes(problems)
    absorber = absorber_of(problems[0])
    within = absorber.within(sample, outcomes=len(problems)) if absorber else None
    first_pass = within.squares if within else shared_first_pass(sample, design.formula.intercept)
    if first_pass is None:
        return None

    regressors = range(len(design.columns))
    fits = []
    for outcome, problem in enumerate(problems, start=len(regressors)):
        columns = [*regressors, outcome]
        problem.sample.memory.row_counts = sample.row_counts  # so that no pass is made to count them again
        its_within = within.part(problem.sample, columns) if within else None
        solution = solve_columns(problem, within=its_within, first_pass=first_pass.pick(columns))
        fits.append(ols_estimation(problem, solution, its_within))
    return Outcomes(fits, within.sample if within else sample)
