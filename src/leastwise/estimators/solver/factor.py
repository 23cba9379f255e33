"""One step of orthogonalisation, from a matrix of cross-products."""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats

# A pivot's rounding error, as a share of the squared length of its combination of unit columns.
_PIVOT_ERROR = 1e-14
_RESOLVED = 1e3 * _PIVOT_ERROR


class Step(NamedTuple):
    """Z @ matrix is orthonormal, but for columns that are only made orthogonal to the earlier sound ones."""

    matrix: Floats
    inverse: Floats
    growth: float  # by how much the step magnifies the cross-products' rounding
    weak: Flags  # too nearly dependent for these cross-products to say more
    vanishing: Flags  # dependent to within the noise


def factor(gram: Floats, noise: Floats) -> Step:
    """`noise` holds the cross-products of the error in the same columns."""
    present = gram.diagonal() > 0
    sizes = np.sqrt(np.where(present, gram.diagonal(), 1.0))
    gram, noise = gram / sizes / sizes[:, None], noise / sizes / sizes[:, None]
    try:
        root = np.linalg.cholesky(gram).T
        matrix = np.linalg.inv(root)
        growth = np.einsum("ij,ij->j", matrix, matrix).max()
        if growth * _RESOLVED < 1 and np.einsum("ij,ij->j", noise @ matrix, matrix).max() < 0.5:
            return Step(matrix / sizes[:, None], root * sizes, growth, ~present, ~present)
    except np.linalg.LinAlgError:
        pass
    transposed, weak, vanishing = _gram_schmidt(gram, noise, present)
    return Step(transposed.T / sizes[:, None], np.linalg.inv(transposed.T) * sizes, np.inf, weak, vanishing)


def _gram_schmidt(gram: Floats, noise: Floats, present: Flags) -> tuple[Floats, Flags, Flags]:
    """Column by column in the formula's order, so that of dependent columns it is the later one that vanishes."""
    size = len(gram)
    sound, rows = np.zeros((size, size)), np.eye(size)
    weak, vanishing = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool)
    loudest = noise.diagonal().sum()
    for j in range(size):
        overlaps = sound[:j, :j] @ gram[j, :j]
        combination = rows[j, : j + 1]
        combination[:j] = -overlaps @ sound[:j, :j]
        pivot, length = gram[j, j] - overlaps @ overlaps, combination**2 @ present[: j + 1]
        at_most = pivot + _PIVOT_ERROR * length
        if (
            at_most <= loudest * (combination @ combination)
            and at_most <= combination @ noise[: j + 1, : j + 1] @ combination
        ):
            vanishing[j] = True
        elif pivot < _RESOLVED * length:
            weak[j] = True
        else:
            combination /= np.sqrt(pivot)
            sound[j] = rows[j]
    return rows, weak, vanishing
