"""The standard errors of contrasts, and the cases in which rounding or the design leaves none."""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.covariance import Covariance
from leastwise.variance.directions import symmetric_power, variances_of

CANCELLED = 1e-13  # A variance below this share of the terms that make it up is rounding error.
_ZERO = 1e-26  # of V's largest entry. Residuals that should be 0 come out near 1e-16 of the others.
_MANY = 300  # contrasts, beyond which a Cholesky factor of V pays
_WELL_CONDITIONED = 1e-8  # V's least eigenvalue as a share of its trace, above which nothing can cancel
_IN_SPAN = 1e-12  # the distance within which a direction lies among the quiet ones
_SAFE_LENGTHS = (1e-140, 1e140)  # whose squares neither underflow nor overflow


class StandardErrors(NamedTuple):
    """The standard errors of some contrasts of length 1, with an entry for each."""

    values: Floats  # NaN where there is none
    leverage_one: Flags  # where the contrast leans on a direction of leverage one
    negative: Flags  # where its variance is negative, as a two-way one can be


def normalised(contrasts: Floats) -> tuple[Floats, Floats]:
    """Return the columns scaled to length 1, and the lengths that they had."""
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->j", contrasts, contrasts))
    shortest, longest = _SAFE_LENGTHS
    if lengths.min(initial=1.0) > shortest and lengths.max(initial=1.0) < longest:
        return contrasts / lengths, lengths
    # Each column is first divided by its largest entry. A column of zeros stays as it is.
    largest = np.abs(contrasts).max(axis=0)
    scaled = contrasts / np.where(largest > 0, largest, 1.0)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), 1.0)
    return scaled / lengths, lengths * largest


def quadratic(matrix: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """Return c′Vc for each column c, and |c|′|V||c|, which is the size of the terms that make it up."""
    return variances_of(matrix, directions), variances_of(np.abs(matrix), np.abs(directions))


def exceeds(variance: Floats, noise: float) -> bool:
    """Say whether every eigenvalue of a symmetric matrix is above `noise`."""
    try:
        np.linalg.cholesky(variance - noise * np.eye(len(variance)))
    except np.linalg.LinAlgError:
        return False
    return True


def standard_errors(covariance: Covariance, directions: Floats, is_perfect: bool = False) -> StandardErrors:
    """Return the standard errors of contrasts of length 1. `is_perfect` says that every residual is 0."""
    if directions.shape[1] > _MANY and _is_ordinary(covariance):
        return _by_cholesky(covariance.matrix, directions)

    variances, term_sizes = quadratic(covariance.matrix, directions)
    if covariance.quiet:
        axes, quiet_variance = covariance.quiet
        is_quiet = np.abs(directions - axes @ (axes.T @ directions)).max(axis=0) < _IN_SPAN
        variances[is_quiet], term_sizes[is_quiet] = quadratic(quiet_variance, axes.T @ directions[:, is_quiet])
    for floor in covariance.floors:
        variances = np.maximum(variances, variances_of(floor, directions))

    is_zero = term_sizes <= _ZERO * np.abs(covariance.matrix).max()
    is_negative = ~is_zero & (variances < -CANCELLED * term_sizes)
    is_missing = ~is_zero & (variances <= CANCELLED * term_sizes)
    leverage_one = covariance.leans_on_leverage_one(directions)
    if not is_perfect:
        # Where the residuals cannot see the error, a variance of 0 says nothing.
        is_missing |= leverage_one & (covariance.refuses_leverage_one | is_zero)

    if covariance.calibration:
        working, expected = (variances_of(matrix, directions) for matrix in covariance.calibration)
        variances = variances * working / np.where(expected > 0, expected, np.inf)
    errors = np.sqrt(np.abs(variances))
    errors[is_zero] = 0.0
    errors[is_missing] = np.nan
    return StandardErrors(errors, leverage_one, is_negative)


def _is_ordinary(covariance: Covariance) -> bool:
    """Say whether every standard error is simply √(c′Vc), with no cancellation in it."""
    if covariance.leverage_one is not None or covariance.floors or covariance.calibration or covariance.quiet:
        return False
    return exceeds(covariance.matrix, _WELL_CONDITIONED * covariance.matrix.trace())


def _by_cholesky(matrix: Floats, directions: Floats) -> StandardErrors:
    """Return ‖L′c‖ for each direction, where V = LL′."""
    k, count = directions.shape
    root = np.linalg.cholesky(matrix).astype(np.float64)
    variances = kernels.lengths(MappedRows(list(directions), np.zeros(k), root, None))
    return StandardErrors(np.sqrt(variances), np.zeros(count, dtype=bool), np.zeros(count, dtype=bool))


def calibrating(covariance: Covariance, directions: Floats) -> Floats:
    """Return the q × q matrix A for which A C′VC A′ is unbiased under the working model."""
    if not covariance.calibration:
        return np.eye(directions.shape[1])
    working, expected = (directions.T @ matrix @ directions for matrix in covariance.calibration)
    whitening = symmetric_power(working, -0.5)
    return working @ whitening @ symmetric_power(whitening @ expected @ whitening, -0.5) @ whitening
