"""The note on a lagged outcome beside unit effects."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from leastwise.design.problem import Problem
from leastwise.errors import quoted
from leastwise.estimators.solver import Solution
from leastwise.notes import Note, note


def lagged_outcome_notes(problem: Problem, solution: Solution) -> Iterator[Note]:
    """Nickell (1981, equation 17), at the ρ for which the estimate is what would be expected."""
    design, panel = problem.design, problem.sampling.panel
    units = [g.count for g in problem.groupings if g.effect.columns == (panel,)] or [
        len(design.levels.get(panel or "", ()))
    ]
    own, outcome = design.formula.outcome.shifts, design.formula.outcome.name
    spellings = (
        f"lag({outcome}, 1)",
        *(outcome.replace(f"({n})", f"(lag({n}, 1))") for n in design.formula.outcome.numbers if not own),
    )
    kept = compress(design.regressors, solution.coefficients.kept)
    for column, value in zip(kept, solution.coefficients.each()[0], strict=True) if units[0] else ():
        if column.name in spellings and column.role == "exogenous":
            periods = solution.sample.census.rows / units[0]
            template = (
                "Beside unit effects, the coefficient of {term} is biased by about {bias:.2g} with {periods:.3g} "
                "periods for each unit (Nickell 1981), and more units do not help. Difference the model, and "
                "instrument the lag."
            )
            rho, count = np.linspace(-0.95, 0.99, 98), max(round(periods), 2)
            share = (1 - (1 - rho**count) / (count * (1 - rho))) / (count - 1)
            biases = -(1 + rho) * share / (1 - 2 * rho * share / (1 - rho))
            bias = float(np.interp(value, rho + biases, biases))
            yield note("Nickell", template, term=quoted(column.name), bias=bias, periods=periods)
