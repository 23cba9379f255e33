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
from leastwise.estimators.ols import absorber_of, estimation, solve_columns
from leastwise.estimators.solver.solve import squared
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.scores import Influence, Scores


@dataclass(frozen=True, eq=False)
class Outcomes:
    fits: Sequence[Estimation]
    sample: Sample  # the regressors and then every outcome, with any effects taken out

    def scores(self) -> Scores:
        """Whose variance has each fit's on its diagonal. The fits must keep every regressor, and share a basis."""
        first, count = self.fits[0].solution, len(self.fits)
        k, basis = first.k, first.basis  # Workers are sent these, and cannot be sent a solution.
        leftover = np.vstack(
            [np.array([fit.solution.basis.matrix.high[:-1, -1] for fit in self.fits]).T, np.eye(count)]
        )
        shift = np.append(basis.shift[:-1], [fit.solution.basis.shift[-1] for fit in self.fits])

        def rows(block: Block) -> MappedRows:
            return basis.rows(block.pick(range(k + 1)))

        def residuals(block: Block) -> Floats:
            return kernels.transform(MappedRows(block.columns, shift, leftover, block.scale))

        def scores(block: Block, z: Floats) -> tuple[Floats, Floats]:
            return z[:-1] * residuals(block)[:, None], z[:0]

        plain = Scores(self.sample, rows, first.scores.classical, first.df_residual, effects=first.effects)
        return Influence(plain, scores, np.eye(count * k), residuals=residuals).as_scores(np.eye(count * k))


def fit_outcomes(problems: Sequence[Problem]) -> Outcomes | None:
    """None where the columns are too ill conditioned, or too extreme, for their cross-products to be shared."""
    first, sample = problems[0], with_outcomes(problems)
    regressors, effects = list(range(len(first.design.columns))), absorber_of(first)
    within = effects.within(sample, outcomes=len(problems)) if effects else None
    known = within.squares if within else squared(sample, first.design.formula.intercept)
    if known is None:
        return None
    fits = []
    for place, problem in enumerate(problems, start=len(regressors)):
        problem.sample.memory.row_counts = sample.row_counts
        own = within and within.part(problem.sample, [*regressors, place])
        solution = solve_columns(problem, within=own, known=known.pick([*regressors, place]))
        fits.append(estimation(problem, solution, own))
    return Outcomes(fits, within.sample if within else sample)
