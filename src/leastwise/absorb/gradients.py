"""Preconditioned conjugate gradients (Hestenes and Stiefel 1952), for four right sides at a time."""

from collections.abc import Callable

import numpy as np

from leastwise.arrays import Floats
from leastwise.kernels.cell_table import LANES

Operator = Callable[[Floats], Floats]  # a matrix's product with an array of (unknown, lane)


def dots(left: Floats, right: Floats) -> Floats:
    """Return the inner product of two such arrays in each lane."""
    return (left.T @ right).diagonal()


def conjugate_gradients(
    times: Operator, precondition: Operator, solution: Floats, residual: Floats, goals: Floats, steps: int
) -> bool:
    """Improve a solution and its residual r in place, and say whether r′M⁻¹r came below the goal in every lane."""
    direction = precondition(residual)
    size = dots(residual, direction)
    for _ in range(steps):
        is_open = size > goals
        if not is_open.any():
            break
        image = times(direction)
        curvature = dots(direction, image)
        # A product with a diagonal matrix scales four lanes faster than NumPy broadcasts over so short an axis.
        length = np.diag(np.divide(size, curvature, out=np.zeros(LANES), where=is_open & (curvature > 0)))
        solution += direction @ length
        residual -= image @ length
        preconditioned = precondition(residual)
        size_before = size
        size = dots(residual, preconditioned)
        direction = preconditioned + direction @ np.diag(
            np.divide(size, size_before, out=np.zeros(LANES), where=is_open)
        )
    return bool((size <= goals).all())
