"""Functions of many symmetric blocks at once, applied to a few vectors by Lanczos's method (Saad 1992).

After m steps from a vector v, the columns of U are an orthonormal basis of v, Hv, …, H^(m−1) v, and T = U′HU is
tridiagonal, with α on its diagonal and β beside it. Then f(H) v is about ‖v‖ U f(T) e₁. Every vector in every block
has a separate U and T, and all take their steps together.

This is the twin of the C kernel. It is slower, but copes with any eigenvalue.
"""

from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats, Integers

_EXHAUSTED = 1e-11  # the length of a new vector, below which the earlier ones span all that can be reached
_STAYS_ORTHOGONAL = 9  # the most steps in which the basis stays orthogonal without being made so again


def apply_functions(
    times: Callable[[Floats], Floats],
    vectors: Floats,
    sizes: Integers,
    functions: Callable[[Floats], Floats],
    steps: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Return f(H_g) v_g for each function, as (function, vector, row), and an estimate of each block's relative error.

    `times` multiplies (vector, row) arrays by the blocks, which have these sizes. `functions` takes eigenvalues and
    stacks its values on a new first axis. The steps end early once every block is within the tolerance.
    """
    starts = sizes.cumsum() - sizes

    def dots(left: Floats, right: Floats) -> Floats:
        """Return the inner products within each block, as (vector, block)."""
        return np.add.reduceat(left * right, starts, axis=1)

    def scaled(values: Floats, factors: Floats) -> Floats:
        """Return (vector, row) values times factors that stand as (…, vector, block)."""
        return values * np.repeat(factors, sizes, axis=-1)

    basis: list[Floats] = []  # a (vector, row) array for each step
    tridiagonal = np.zeros((len(vectors), len(sizes), steps, steps))  # `eigh` reads only its lower triangle.
    lengths = np.sqrt(dots(vectors, vectors))
    direction = vectors
    beta = lengths
    residual = np.ones(beta.shape)
    pivot = np.full(beta.shape, np.inf)
    for step in range(steps):
        basis.append(scaled(direction, 1 / np.where(beta > 0, beta, np.inf)))
        direction = times(basis[-1])
        if step:
            tridiagonal[..., step, step - 1] = beta
            direction -= scaled(basis[-2], beta)
        alpha = dots(direction, basis[-1])
        tridiagonal[..., step, step] = alpha
        direction -= scaled(basis[-1], alpha)
        if steps > _STAYS_ORTHOGONAL:
            for earlier in basis:
                direction -= scaled(earlier, dots(direction, earlier))
        pivot = np.maximum(1 - alpha - beta**2 / pivot, _EXHAUSTED)  # the latest of Gaussian elimination on I − T
        beta = np.sqrt(dots(direction, direction))
        beta[beta < _EXHAUSTED] = 0.0
        # This is the residual of conjugate gradients for (I − H_g)⁻¹v, and no lower power converges more slowly.
        residual = np.minimum(residual * beta / pivot, 1 / _EXHAUSTED)
        if residual.max() <= tolerance:
            break

    taken = len(basis)
    eigenvalues, eigenvectors = np.linalg.eigh(tridiagonal[..., :taken, :taken])
    # These are f(T) e₁, as (step, function, vector, block).
    coefficients = np.einsum("vgij,fvgj->ifvg", eigenvectors, functions(eigenvalues) * eigenvectors[..., 0, :])
    images = np.zeros((coefficients.shape[1], *vectors.shape))
    for basis_vector, coefficient in zip(basis, coefficients, strict=True):
        images += scaled(basis_vector, coefficient * lengths)
    errors = (beta * np.abs(coefficients[-1])).max(axis=(0, 1))
    return images, errors
