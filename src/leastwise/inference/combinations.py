"""Linear combinations of a fit's coefficients, on the way from their weights to their tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.estimators.solver.basis import Coefficients
from leastwise.model.contrasts.uncertainty import Uncertainty
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest


def every_coefficient(coefficients: Coefficients) -> Floats:
    """Return a coefficient for each regressor, with 0 for one that was dropped."""
    kept_values, _ = coefficients.each()
    values = np.zeros(len(coefficients.kept))
    values[coefficients.kept] = kept_values
    return values


class Combinations(NamedTuple):
    """The q combinations a′b of a model's coefficients."""

    model: Model
    values: Floats  # (q,)
    contrasts: Floats  # (k, q)
    involved: Flags  # (k, q): which of the kept coefficients each one draws on

    @staticmethod
    def of(model: Model, weights: Floats) -> "Combinations":
        """Return the combinations with these weights, which have a row for every regressor, dropped or not."""
        coefficients = model.estimates.coefficients
        values, contrasts = coefficients.combination(weights)
        return Combinations(model, values, contrasts, weights[coefficients.kept] != 0)

    def uncertainty(self) -> Uncertainty:
        """Return each one's standard error and degrees of freedom."""
        return self.model.uncertainty(self.contrasts, self.involved)

    def joint_test(self, name: str) -> JointTest:
        """Return the test that they are all 0. They must be linearly independent."""
        return self.model.joint_test(name, self.contrasts, self.values, self.involved)


def running_sums(model: Model, terms: Sequence[str], level: float) -> dict[str, Contrast]:
    """Return, under each of some regressors' names, the sum of its coefficient and those of the ones before it."""
    names = [column.name for column in model.estimates.design.regressors]
    each_term = np.eye(len(names))[:, [names.index(term) for term in terms]]
    sums = Combinations.of(model, each_term.cumsum(axis=1))
    return {row.name: row for row in model.t_tests(terms, sums.values, sums.uncertainty(), level)}
