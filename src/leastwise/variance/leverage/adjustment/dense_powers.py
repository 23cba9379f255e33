"""(I − H_gg)^−power for stacks of dense blocks: by the binomial series if leverage is slight, or by eigenvectors."""

from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import MOST_GUESSED
from leastwise.arrays import Floats
from leastwise.kernels.mapped_rows import FULL_LEVERAGE

SERIES_LIMIT = 0.1  # the norm of a block up to which the binomial series is quicker than its eigenvectors


class MatrixPowers(NamedTuple):
    """Two matrices for each block, as (group, row, row)."""

    powers: Floats  # (I − H_gg)^−power, which is 0 in any direction of leverage one
    projections: Floats | None  # on the directions that are seen, or None if all are


def spectral_factors(power: float, has_stand_in: bool, leverages: Floats) -> Floats:
    """Return two factors for each eigenvalue h of H_gg, on a new first axis: (1 − h)^−power, and 1.

    The first gives the adjusted vector, and the second the part of it that is seen. At leverage one both are 0.
    """
    is_one = leverages >= FULL_LEVERAGE
    if has_stand_in:  # An approximate leverage may pass 1, and then says only that the true one is high.
        is_one &= leverages <= 2 - FULL_LEVERAGE
        leverages = np.minimum(leverages, MOST_GUESSED)
    complements = np.where(is_one, 1.0, 1 - leverages)
    return np.array([np.where(is_one, 0.0, complements**-power), ~is_one])


def _binomial_series(blocks: Floats, power: float, terms: int) -> Floats:
    """Return I + c₁H + … + c_terms H^terms by Horner's rule, where c_(j+1) = c_j (power + j) / (j + 1)."""
    ratios = [(power + order) / (order + 1) for order in range(terms)]
    coefficients = np.cumprod([1.0, *ratios])
    total = blocks * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        np.einsum("gii->gi", total)[:] += coefficient
        total = blocks @ total
    np.einsum("gii->gi", total)[:] += 1.0
    return total


def matrix_powers(blocks: Floats, power: float, tolerance: float = 1e-16, has_stand_in: bool = False) -> MatrixPowers:
    """Return (I − block)^−power for a (group, row, row) stack of blocks, and the projections on what is seen."""
    norms = np.sqrt(np.einsum("gij,gij->g", blocks, blocks))  # Frobenius's norm bounds the eigenvalues.
    is_slight = norms < SERIES_LIMIT
    powers = np.empty(blocks.shape)
    if is_slight.any():
        largest_norm = max(norms[is_slight].max(), tolerance)
        terms = int(np.log(tolerance) / np.log(largest_norm)) + 1  # so that largest_norm^terms < tolerance
        if is_slight.all():
            return MatrixPowers(_binomial_series(blocks, power, terms), None)
        powers[is_slight] = _binomial_series(blocks[is_slight], power, terms)
    eigenvalues, eigenvectors = np.linalg.eigh(blocks[~is_slight])
    factors, is_seen = spectral_factors(power, has_stand_in, eigenvalues)
    powers[~is_slight] = eigenvectors * factors[:, None] @ eigenvectors.mT
    if is_seen.all():
        return MatrixPowers(powers, None)
    projections = np.tile(np.eye(blocks.shape[1]), (len(blocks), 1, 1))
    projections[~is_slight] -= eigenvectors * (1 - is_seen[:, None]) @ eigenvectors.mT
    return MatrixPowers(powers, projections)
