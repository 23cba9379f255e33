"""Functions of many symmetric blocks at once, applied to a few vectors by Lanczos's method (Saad 1992).

This is the twin of the C kernel. It is slower, but copes with any eigenvalue.
"""

from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats, Integers

_EXHAUSTED = 1e-11  # the length of a new vector, below which the earlier ones span all that can be reached
_STAYS_ORTHOGONAL = 9  # steps


def applied(
    times: Callable[[Floats], Floats],
    vectors: Floats,
    sizes: Integers,
    functions: Callable[[Floats], Floats],
    steps: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Return f(H_g) v_g for each function, as (function, vector, row), and each block's relative error.

    `times` multiplies vectors by the blocks, which have these sizes. `functions` stacks its values on a new first axis.
    """
    starts = sizes.cumsum() - sizes

    def dots(left: Floats, right: Floats) -> Floats:
        return np.add.reduceat(left * right, starts, axis=1)

    def scaled(values: Floats, factors: Floats) -> Floats:
        return values * np.repeat(factors, sizes, axis=-1)

    basis: list[Floats] = []
    tridiagonal = np.zeros((len(vectors), len(sizes), steps, steps))
    image = vectors
    beta = length = np.sqrt(dots(vectors, vectors))
    residual = np.ones(beta.shape)
    pivot = np.full(beta.shape, np.inf)
    for step in range(steps):
        basis.append(scaled(image, 1 / np.where(beta > 0, beta, np.inf)))
        image = times(basis[-1])
        if step:
            tridiagonal[..., step, step - 1] = beta
            image -= scaled(basis[-2], beta)
        tridiagonal[..., step, step] = alpha = dots(image, basis[-1])
        image -= scaled(basis[-1], alpha)
        for earlier in basis if steps > _STAYS_ORTHOGONAL else ():
            image -= scaled(earlier, dots(image, earlier))
        pivot = np.maximum(1 - alpha - beta**2 / pivot, _EXHAUSTED)
        beta = np.sqrt(dots(image, image))
        beta[beta < _EXHAUSTED] = 0.0
        # This is the residual of conjugate gradients for (I − H_g)⁻¹v, and no lower power converges more slowly.
        residual = np.minimum(residual * beta / pivot, 1 / _EXHAUSTED)
        if residual.max() <= tolerance:
            break
    values, axes = np.linalg.eigh(tridiagonal[..., : len(basis), : len(basis)])
    weights = np.einsum("cgij,fcgj->ifcg", axes, functions(values) * axes[..., 0, :])
    images = np.zeros((weights.shape[1], *vectors.shape))
    for part, weight in zip(basis, weights, strict=True):
        images += scaled(part, weight * length)
    return images, (beta * np.abs(weights[-1])).max(axis=(0, 1))
