"""Functions of many symmetric blocks at once, applied to a few vectors by Lanczos's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers

_EXHAUSTED = 1e-11


class Stopping(NamedTuple):
    """When the steps end."""

    steps: int  # at the most
    tolerance: float  # of a block's relative error
    stragglers: float  # the share of the blocks that may be left above it


def applied(
    times: Callable[[Floats], Floats],
    v: Floats,
    sizes: Integers,
    functions: Callable[[Floats], Floats],
    stopping: Stopping,
) -> tuple[Floats, Floats]:
    """f(H_g) v_g for each function, as (function, vector, row); and each block's relative error (Saad 1992).

    `times` multiplies vectors by the blocks, which have these sizes. `functions` stacks its values on a new first axis.
    """
    starts, steps = sizes.cumsum() - sizes, stopping.steps

    def dots(a: Floats, b: Floats) -> Floats:
        return np.add.reduceat(a * b, starts, axis=1)

    def scaled(a: Floats, factors: Floats) -> Floats:
        return a * np.repeat(factors, sizes, axis=-1)

    basis: list[Floats] = []
    tridiagonal, w = np.zeros((len(v), len(sizes), steps, steps)), v
    beta = length = np.sqrt(dots(v, v))
    residual, pivot = np.ones(beta.shape), np.full(beta.shape, np.inf)
    for step in range(steps):
        basis.append(scaled(w, 1 / np.where(beta > 0, beta, np.inf)))
        w = times(basis[-1])
        if step:
            tridiagonal[..., step, step - 1] = beta
            w -= scaled(basis[-2], beta)
        tridiagonal[..., step, step] = alpha = dots(w, basis[-1])
        w -= scaled(basis[-1], alpha)
        for earlier in basis if steps > 9 else ():
            w -= scaled(earlier, dots(w, earlier))
        pivot = np.maximum(1 - alpha - beta**2 / pivot, _EXHAUSTED)
        beta = np.sqrt(dots(w, w))
        beta[beta < _EXHAUSTED] = 0.0
        # This is the residual of conjugate gradients for (I − H_g)⁻¹v, and no lower power converges more slowly.
        residual = np.minimum(residual * beta / pivot, 1 / _EXHAUSTED)
        if (residual > stopping.tolerance).any(axis=0).mean() <= stopping.stragglers:
            break
    values, vectors = np.linalg.eigh(tridiagonal[..., : len(basis), : len(basis)])
    weights = np.einsum("cgij,fcgj->ifcg", vectors, functions(values) * vectors[..., 0, :])
    found = np.zeros((weights.shape[1], *v.shape))
    for function in np.flatnonzero(weights.any(axis=(0, 2, 3))):
        for part, weight in zip(basis, weights[:, function], strict=True):
            found[function] += scaled(part, weight * length)
    return found, (beta * np.abs(weights[-1])).max(axis=(0, 1))
