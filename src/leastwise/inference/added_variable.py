"""The added-variable regression: one term's part in a fit, net of all the others."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import INTERCEPT
from leastwise.inference.margins.user_values import pick
from leastwise.inference.scatter import Density, Marks, Points, scatter
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary


@dataclass(frozen=True, eq=False)
class AddedVariable:
    """The outcome against one term, both net of the others, and the line whose slope is that term's coefficient."""

    coefficient: Contrast
    cloud: Points | Density
    line: Points
    least_squares: Floats | None  # its line, beside another estimator's


def added_variable(model: Model, x: str | None, summary: Summary) -> AddedVariable:
    """Return the outcome and one term, each less its regression on the other terms (Frisch and Waugh 1933)."""
    estimation = model.require_estimation("an added-variable plot")
    terms = model.estimates.terms
    if x is None:
        endogenous = estimation.stages.endogenous if estimation.stages else ()
        slope_terms = [term for term in terms if term != INTERCEPT and term in summary.coefficients]
        term = [*endogenous, *slope_terms, *terms][0]
    else:
        term = pick("x", x, list(summary.coefficients))
    basis = estimation.solution.basis
    values, contrasts = estimation.solution.coefficients.each()
    least_squares_slope = values[terms.index(term)]
    contrast = contrasts[:, terms.index(term)]
    # The coefficient is x̃′y / x̃′x̃ and also c′Q′y, so x̃ = Qc / c′c, with no further regression.
    unit = np.abs(contrast).max()  # which keeps c′c from overflowing
    direction = contrast / unit / ((contrast / unit) ** 2).sum() / unit

    def marks(block: Block) -> Marks:
        rows = basis.unweighted(block)  # [Q e]′
        net_term = direction @ rows[:-1]
        return Marks(net_term, least_squares_slope * net_term + rows[-1])

    points = scatter(estimation.sample, marks)
    positions = np.unique([*points.span, np.clip(0.0, *points.span)])
    coefficient = summary.coefficients[term]
    return AddedVariable(
        coefficient=coefficient,
        cloud=points.cloud,
        line=Points(positions, coefficient.estimate * positions),
        least_squares=None if model.estimates.has_leverages else least_squares_slope * positions,
    )
