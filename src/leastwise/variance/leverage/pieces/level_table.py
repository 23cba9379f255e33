"""The rows of some whole levels of A, and the products between Φ and B that they give.

B̃ is never formed, since it is far less sparse than B. It is used as B − Φ (Φ′B), and a level's rows of Φ′B are sums
over all of that level's rows, in whichever groups they lie.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.arrays import Floats, Integers
from leastwise.kernels.cell_table import Cells
from leastwise.kernels.sparse import matrices


def scaled_rows(matrix: Any, factors: Floats) -> Any:
    """Return a sparse matrix with each row multiplied by its factor."""
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


class _EffectMatrices(NamedTuple):
    """The effects in a table's rows, as sparse matrices."""

    phi_transposed: Any  # Φ′
    b: Any  # B


@dataclass(frozen=True, eq=False)
class LevelTable:
    """The rows of some whole levels of A, with a *run* of adjacent rows for each level.

    Its columns of Φ go level by level, so rank j of run r is column r × ranks + j.
    """

    cells: Cells
    levels: Integers  # (run,): the level of A that each run holds
    weights: Floats | None  # (row,): the sampling weights

    @property
    def unweighted(self) -> "LevelTable":
        """The same table without its sampling weights."""
        return LevelTable(self.cells, self.levels, None)

    @cached_property
    def matrices(self) -> _EffectMatrices:
        """The sparse matrices Φ′ and B."""
        phi, b = matrices(self.cells)
        return _EffectMatrices(phi.T.tocsr(), b)

    @cached_property
    def cross(self) -> Any:
        """The sparse matrix Φ′B."""
        return self.matrices.phi_transposed @ self.matrices.b

    @cached_property
    def weighted_a(self) -> Any:
        """The sparse matrix Φ′WΦ, which has a block on its diagonal for each level."""
        assert self.weights is not None
        phi_transposed = self.matrices.phi_transposed
        return phi_transposed @ scaled_rows(phi_transposed.T.tocsr(), self.weights)

    @cached_property
    def weighted_cross(self) -> Any:
        """The sparse matrix Φ′WB̃ = Φ′WB − Φ′WΦ Φ′B."""
        assert self.weights is not None
        phi_transposed, b = self.matrices
        return phi_transposed @ scaled_rows(b, self.weights) - self.weighted_a @ self.cross
