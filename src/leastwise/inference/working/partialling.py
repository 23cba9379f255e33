"""Taking the other regressors out of X and Y, by two auxiliary regressions."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.estimators.solver.solve import solve


def position_of(estimates: Estimates, term: str | None) -> int:
    """Return the position among the coefficients of the one that is named, or else of the first regressor's."""
    terms = estimates.terms
    name = estimates.leading_term if term is None else str(term).strip("`")
    if name in estimates.aliased:
        raise LeastwiseError(f"{quoted(name)} was dropped as collinear, so it has no coefficient.", option="term")
    if name not in terms:
        raise LeastwiseError(f"There is no coefficient {quoted(name)}. {suggestion(name, terms)}", option="term")
    position = terms.index(name)
    if estimates.coefficients.undetermined[position]:
        raise LeastwiseError(f"{quoted(name)} has no estimate, as terms overlap in part.", option="term")
    return position


@dataclass(frozen=True, eq=False)
class Partialled:
    """One column less its regression on some others. It holds no row, so workers can be sent a copy."""

    column: int  # its position in a block
    others: list[int]
    coefficients: Floats  # of the others
    basis: Basis | None  # of that regression, unless there are no others

    @staticmethod
    def of(estimation: Estimation, column: int, others: list[int]) -> "Partialled":
        """Regress a column on the others, under the fit's weights and with its absorbed effects taken out."""
        if not others:
            return Partialled(column, others, np.empty(0), None)
        has_intercept = estimation.estimates.design.formula.intercept and others[0] == 0
        solution = solve(estimation.sample.pick([*others, column]), has_intercept)
        values, _ = solution.coefficients.each()
        coefficients = np.zeros(len(others))
        coefficients[solution.coefficients.kept] = values
        return Partialled(column, others, coefficients, solution.basis)

    def __call__(self, block: Block) -> Floats:
        """Return what is left of the column in each row of a block."""
        if self.basis is None:
            return block.columns[self.column]
        return self.basis.unweighted(block.pick([*self.others, self.column]))[-1]
