"""How much each regressor overlaps with the others."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.design import Design
from leastwise.diagnostics.findings import Inflation
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.steps.constant import complement, constant_direction
from leastwise.inference.margins.products import expand_stored_products
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model

HIGH_INFLATION = 10.0  # the usual rule of thumb


class Collinearity(NamedTuple):
    """The overlap among a fit's regressors."""

    factors: dict[str, float]  # each slope's variance inflation, 1 / (1 − R²) on the other regressors
    condition_number: float  # of the columns at length 1, centred if they span a constant


def _centred_columns(estimation: Estimation) -> tuple[Floats, Floats]:
    """Return short columns of length 1 that have the regressors' correlations, and the regressors' lengths."""
    first_slope = int(estimation.estimates.design.formula.intercept)
    constant = constant_direction(estimation.problem, estimation.solution)
    centring = complement(constant, estimation.estimates.k).T
    return normalised(centring @ estimation.solution.root[:-1, first_slope:-1])


def variance_inflation(estimation: Estimation) -> Collinearity:
    """Return each slope's variance inflation factor, and the condition number."""
    if not estimation.estimates.overall.size:
        return Collinearity({}, 1.0)
    first_slope = int(estimation.estimates.design.formula.intercept)
    columns, column_lengths = _centred_columns(estimation)
    _, contrasts = estimation.solution.coefficients.each()
    _, contrast_lengths = normalised(contrasts[:, first_slope:])
    # The factor is Σ (x_j − x̄_j)² times the j-th diagonal element of (X′X)⁻¹.
    factors = np.maximum((column_lengths * contrast_lengths) ** 2, 1.0)
    by_name = dict(zip(estimation.estimates.terms[first_slope:], factors.tolist(), strict=True))
    return Collinearity(by_name, float(np.linalg.cond(columns)))


def _data_columns(design: Design, index: int) -> frozenset[str]:
    """Return the names of the data columns that one regressor is made of."""
    column = design.regressors[index]
    numbers = [name for variable in column.numbers for name in variable.value.numbers]
    factors = [name for name, _ in column.dummies]
    return frozenset(numbers + factors)


def _among_unrelated(model: Model, estimation: Estimation, slopes: list[int], factors: Floats) -> Floats:
    """Return the factors, with each high one found again among the regressors that share no data column with it."""
    high = np.flatnonzero(factors > HIGH_INFLATION).tolist()
    if not high:
        return factors
    columns, _ = _centred_columns(estimation)
    design = expand_stored_products(model).estimates.design
    sources = [_data_columns(design, index) for index in slopes]
    among_unrelated = factors.copy()
    for source in {sources[position] for position in high}:
        alike = [position for position in high if sources[position] == source]
        unrelated = columns[:, [source.isdisjoint(other) for other in sources]]
        if unrelated.shape[1] < len(sources) - 1:
            coefficients = np.linalg.lstsq(unrelated, columns[:, alike], rcond=None)[0]
            unexplained = ((columns[:, alike] - unrelated @ coefficients) ** 2).sum(axis=0)
            among_unrelated[alike] = 1 / np.maximum(unexplained, 1 / factors[alike])
    return among_unrelated


def inflation_by_term(model: Model, factors: Mapping[str, float]) -> dict[str, Inflation]:
    """Return each term's largest factor among its columns; and where that is high, the same among unrelated terms.

    The columns of a polynomial, a spline, a factor or an interaction overlap by construction. That depends on where
    the origin or the base level lies, and costs no precision in the curve or the contrasts that they make up.
    """
    estimation = model.require_estimation("check")
    if not factors:
        return {}
    design = model.estimates.design
    slopes = np.flatnonzero(model.estimates.coefficients.kept)[design.formula.intercept :].tolist()
    among_unrelated = _among_unrelated(model, estimation, slopes, np.array(list(factors.values())))
    terms: dict[str, Inflation] = {}
    for index, factor, unrelated in zip(slopes, factors.values(), among_unrelated.tolist(), strict=True):
        term = design.regressors[index].term
        assert term
        name = ":".join(variable.spline or variable.name for variable in term.variables)
        so_far = terms.get(name, Inflation(1.0, 1.0))
        terms[name] = Inflation(max(factor, so_far.factor), max(unrelated, so_far.among_unrelated))
    return terms
