"""The result of one least-squares solve."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import EffectTables
from leastwise.arrays import Floats
from leastwise.design.fingerprint import DataFingerprint
from leastwise.design.sample import Sample
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.estimators.solver.linear_predictor import LinearPredictor
from leastwise.kernels.doubled import Double
from leastwise.variance.scores import Scores


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """The regression of a sample's last column on its others."""

    sample: Sample  # with any effects taken out of its columns
    fingerprint: DataFingerprint
    coefficients: Coefficients
    root: Floats  # (k + 1, k + 1), the triangular R of the shifted [X y], less the columns that were dropped
    ss_residual: float  # exactly 0 for a perfect fit
    is_well_conditioned: bool  # whether the columns may be squared as they stand, with no change of basis
    rows_need_float64_only: bool  # whether Q and e do, even if a coefficient next to 0 needed double-double
    effects: Absorber | None
    effect_tables: EffectTables  # what was taken out of each column, where that is at hand

    @property
    def basis(self) -> Basis:
        """The map from [X y] to [Q e]."""
        return self.coefficients.basis

    @property
    def k(self) -> int:
        """The number of regressors that were kept."""
        return len(self.root) - 1

    @property
    def theta(self) -> Floats:
        """The coefficients in the basis, Q′y, for the shifted y."""
        return self.root[:-1, -1]

    @property
    def df_residual(self) -> int:
        """The number of rows less those of coefficients and of absorbed effects that are not redundant."""
        absorbed = self.effects.rank if self.effects else 0
        return self.sample.row_counts.n - self.k - absorbed

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors, estimated on the residual degrees of freedom."""
        return float(np.sqrt(self.ss_residual / self.df_residual))

    @property
    def linear_predictor(self) -> LinearPredictor:
        """The fitted values as a function of a block, from the coefficients and the effects alone."""
        values, _ = self.coefficients.each()
        coefficients = np.zeros(len(self.coefficients.kept))
        coefficients[self.coefficients.kept] = values
        if not self.effects:
            return LinearPredictor(coefficients)
        assert self.effect_tables, "A choice among absorbed columns needs `Within.part` to keep their effects."
        return LinearPredictor.with_effects(coefficients, self.effects.layout, self.effect_tables)

    @property
    def scores(self) -> Scores:
        """The rows of [Q e], from which any variance is found."""
        basis = replace(self.basis, precise=False) if self.rows_need_float64_only else self.basis
        if not self.ss_residual:  # The residuals of a perfect fit are rounding error, and are set to 0.
            basis = basis.then(np.diag([1.0] * self.k + [0.0]))
        unmapped = None
        if self.is_well_conditioned and self.ss_residual:
            matrix = self.basis.matrix.high
            regressors = np.eye(len(matrix), len(matrix) - 1)
            regressors_and_residual = Double.of(np.column_stack([regressors, matrix[:, -1]]))
            unmapped = (replace(self.basis, matrix=regressors_and_residual).rows, matrix[:-1, :-1])
        return Scores(
            self.sample,
            basis.rows,
            self.sigma**2 * np.eye(self.k),
            self.df_residual,
            effects=self.effects,
            unmapped=unmapped,
            slotted=bool(unmapped and self.sample.in_slots),
        )
