"""Small linear algebra on contrasts, which are always the columns of an array with k rows."""

import numpy as np

from leastwise.arrays import Flags, Floats

# A contrast leans on some directions if more than this share of its squared length lies in them.
LEANING = 1e-14
_NULL_EIGENVALUE = 1e-14  # the share of the largest eigenvalue below which one counts as 0
_NULL_SINGULAR_VALUE = 1e-6  # of a matrix whose columns have length 1


def variances_of(matrix: Floats, contrasts: Floats) -> Floats:
    """Return c′Vc for each contrast c, where V is the matrix."""
    variances: Floats = np.einsum("ij,ij->j", matrix @ contrasts, contrasts)
    return variances


def leans_on(leverage_one: Floats | None, contrasts: Floats, share: float = LEANING) -> Flags:
    """Say for each contrast of length 1 whether more than this share of it lies in the directions of leverage one."""
    if leverage_one is None:
        return np.zeros(contrasts.shape[1], dtype=bool)
    overlap = leverage_one.T @ contrasts
    leaning: Flags = (overlap**2).sum(axis=0) > share
    return leaning


def visible_part(leverage_one: Floats | None, joint: Floats, share: float = LEANING) -> Floats:
    """Return orthonormal combinations of the orthonormal contrasts `joint` that lean on no direction of leverage one.

    If that is all of them, the very same array comes back, which callers test for with `is`.
    """
    if leverage_one is None or not joint.size:
        return joint
    overlap = leverage_one.T @ joint
    if (overlap**2).sum() <= share:
        return joint
    # Eigenvalues are several times as quick as singular values, and just sharp enough.
    squares, axes = np.linalg.eigh(overlap.T @ overlap)
    visible: Floats = joint @ axes[:, squares < share]
    return joint if visible.shape == joint.shape else visible


def span_of(directions: Floats) -> Floats | None:
    """Return orthogonal columns scaled to length 1, or None if there are none."""
    if not directions.size:
        return None
    return directions / np.linalg.norm(directions, axis=0)


def joined_span(*directions: Floats) -> Floats:
    """Return orthonormal columns that span all these sets of directions."""
    axes, sizes, _ = np.linalg.svd(np.hstack(directions), full_matrices=False)
    spanning: Floats = axes[:, sizes > _NULL_SINGULAR_VALUE]
    return spanning


def symmetric_power(matrix: Floats, power: float) -> Floats:
    """Return a power of a symmetric matrix that has no negative eigenvalue, leaving out its null space."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _NULL_EIGENVALUE * values.max(initial=0.0)
    result: Floats = vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T
    return result


def whitened(contrasts: Floats, expected: Floats | None, jointly: bool) -> Floats:
    """Rescale contrasts so that their estimated variances have mean 1, and if `jointly` their covariances mean 0.

    `expected` is the mean of the estimated variance of θ. None stands for the identity, and changes nothing.
    """
    if expected is None:
        return contrasts
    if jointly:
        return contrasts @ symmetric_power(contrasts.T @ expected @ contrasts, -0.5)
    scaled: Floats = contrasts / np.sqrt(variances_of(expected, contrasts))
    return scaled
