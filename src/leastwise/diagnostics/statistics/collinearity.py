"""How much each regressor overlaps with the others."""

from collections.abc import Mapping

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.design import Design
from leastwise.diagnostics.findings import Inflation
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.ols import complement, constant_direction
from leastwise.inference.margins.products import expand_stored_products
from leastwise.model.model import Model
from leastwise.model.wald import normalised

HIGH_INFLATION = 10.0


def _centred(fitted: Estimation) -> tuple[Floats, Floats]:
    """Columns of length 1 with the regressors' correlations, and the regressors' lengths."""
    first = int(fitted.estimates.design.formula.intercept)
    constant = constant_direction(fitted.problem, fitted.solution)
    return normalised(complement(constant, fitted.estimates.k).T @ fitted.solution.root[:-1, first:-1])


def variance_inflation(fitted: Estimation) -> tuple[dict[str, float], float]:
    """Each slope's factor, and the condition number of the scaled columns, centred if they span a constant."""
    first = int(fitted.estimates.design.formula.intercept)
    if not fitted.estimates.overall.size:
        return {}, 1.0
    columns, sizes = _centred(fitted)
    spreads = normalised(fitted.solution.coefficients.each()[1][:, first:])[1]
    factors = np.maximum((sizes * spreads) ** 2, 1.0).tolist()
    return dict(zip(fitted.estimates.terms[first:], factors, strict=True)), float(np.linalg.cond(columns))


def _sources(design: Design, columns: list[int]) -> list[frozenset[str]]:
    """The data columns that each is made of."""
    return [
        frozenset([*(name for v in column.numbers for name in v.value.numbers), *(name for name, _ in column.dummies)])
        for column in (design.regressors[index] for index in columns)
    ]


def inflation_by_term(model: Model, factors: Mapping[str, float]) -> dict[str, Inflation]:
    """For each term, the largest factor among its columns; and where that is high, the same among unrelated terms.

    The columns of a polynomial, a spline, a factor or an interaction overlap by construction. That depends on where
    the origin or the base level lies, and costs no precision in the curve or the contrasts that they make up.
    """
    fitted, estimates, whole = model.rows("check"), model.estimates, np.array(list(factors.values()))
    if not factors:
        return {}
    indices = np.flatnonzero(estimates.coefficients.kept)[estimates.design.formula.intercept :].tolist()
    high, apart, columns = np.flatnonzero(whole > HIGH_INFLATION).tolist(), whole.copy(), _centred(fitted)[0]
    sources = _sources((expand_stored_products(model) if high else model).estimates.design, indices)
    for source in {sources[at] for at in high}:
        own = [at for at in high if sources[at] == source]
        others = columns[:, [not source & other for other in sources]]
        if others.shape[1] < len(sources) - 1:
            left = columns[:, own] - others @ np.linalg.lstsq(others, columns[:, own], rcond=None)[0]
            apart[own] = 1 / np.maximum((left**2).sum(axis=0), 1 / whole[own])
    terms: dict[str, Inflation] = {}
    for index, factor, unrelated in zip(indices, whole.tolist(), apart.tolist(), strict=True):
        term = estimates.design.regressors[index].term
        assert term
        name = ":".join(variable.spline or variable.name for variable in term.variables)
        before = terms.get(name, Inflation(1.0, 1.0))
        terms[name] = Inflation(max(factor, before.factor), max(unrelated, before.among_unrelated))
    return terms
