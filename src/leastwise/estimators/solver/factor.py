"""One step of orthogonalisation, from the matrix of cross-products of some columns Z."""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats

# A pivot's rounding error, as a share of the squared length of its combination of unit columns.
_PIVOT_ERROR = 1e-14
_LEAST_SOUND_PIVOT = 1e3 * _PIVOT_ERROR


class BasisStep(NamedTuple):
    """A triangular change of basis after which Z is orthonormal.

    A weak or a vanishing column is only made orthogonal to the sound ones before it, and keeps its length.
    """

    matrix: Floats  # The new columns are Z @ matrix.
    inverse: Floats
    growth: float  # by how much the step magnifies the cross-products' rounding
    weak: Flags  # the columns that are too nearly dependent for these cross-products to say more
    vanishing: Flags  # the columns that are dependent to within the noise


def factor(gram: Floats, noise: Floats) -> BasisStep:
    """Return the step for the cross-products Z′Z. `noise` holds those of the errors in the same columns."""
    is_nonzero = gram.diagonal() > 0
    lengths = np.sqrt(np.where(is_nonzero, gram.diagonal(), 1.0))
    gram = gram / lengths / lengths[:, None]
    noise = noise / lengths / lengths[:, None]
    try:
        root = np.linalg.cholesky(gram).T
        matrix = np.linalg.inv(root)
        growth = np.einsum("ij,ij->j", matrix, matrix).max()
        if growth * _LEAST_SOUND_PIVOT < 1 and _largest_noise(matrix, noise) < 0.5:
            return BasisStep(matrix / lengths[:, None], root * lengths, growth, ~is_nonzero, ~is_nonzero)
    except np.linalg.LinAlgError:
        pass
    matrix, weak, vanishing = _gram_schmidt(gram, noise, is_nonzero)
    return BasisStep(matrix / lengths[:, None], np.linalg.inv(matrix) * lengths, np.inf, weak, vanishing)


def _largest_noise(matrix: Floats, noise: Floats) -> float:
    """Return the largest share of a new column's sum of squares that is noise."""
    return np.einsum("ij,ij->j", noise @ matrix, matrix).max()


def _gram_schmidt(gram: Floats, noise: Floats, is_nonzero: Flags) -> tuple[Floats, Flags, Flags]:
    """Return the step's matrix, and its weak and vanishing columns, for cross-products with a unit diagonal.

    It goes column by column in the formula's order, so that of dependent columns it is the later one that vanishes.
    """
    size = len(gram)
    combinations = np.eye(size)  # Row j gives the new column j.
    sound = np.zeros((size, size))  # the same rows, for the columns that were made orthonormal
    weak = np.zeros(size, dtype=bool)
    vanishing = np.zeros(size, dtype=bool)
    total_noise = noise.diagonal().sum()
    for j in range(size):
        overlaps = sound[:j, :j] @ gram[j, :j]
        combination = combinations[j, : j + 1]
        combination[:j] = -overlaps @ sound[:j, :j]
        pivot = gram[j, j] - overlaps @ overlaps
        squared_length = combination**2 @ is_nonzero[: j + 1]
        largest_pivot = pivot + _PIVOT_ERROR * squared_length
        # The trace bounds the noise, and mostly spares us the quadratic form.
        may_be_noise = largest_pivot <= total_noise * (combination @ combination)
        if may_be_noise and largest_pivot <= combination @ noise[: j + 1, : j + 1] @ combination:
            vanishing[j] = True
        elif pivot < _LEAST_SOUND_PIVOT * squared_length:
            weak[j] = True
        else:
            combination /= np.sqrt(pivot)
            sound[j] = combinations[j]
    return combinations.T, weak, vanishing
