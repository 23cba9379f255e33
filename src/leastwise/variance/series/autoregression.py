"""Products with the powers of an AR(1) coefficient ρ, by matrix products in place of a loop over time."""

from functools import lru_cache

import numpy as np

from leastwise.arrays import Floats

CHUNK = 16  # the number of consecutive values that one small matrix filters
_NEGLIGIBLE = 1e-30  # a power far below rounding


@lru_cache(32)
def powers_of(rho: float, size: int) -> Floats:
    """Return 1, ρ, … ρ^(size − 1). Negligible powers are 0, since subnormal numbers are slow."""
    powers = rho ** np.arange(size)
    return np.where(powers > _NEGLIGIBLE, powers, 0.0)


@lru_cache(32)
def _filter_matrix(rho: float, size: int) -> Floats:
    """Return the lower triangular matrix of ρ^(row − column)."""
    times = np.arange(size)
    lags = times[:, None] - times
    return np.where(lags < 0, 0.0, powers_of(rho, size)[lags])


def filter_backward(values: Floats, rho: float) -> Floats:
    """Return u_t = x_t + ρ u_(t+1) along the last axis of the values x, which may be overwritten."""
    *shape, size = values.shape
    if size > CHUNK:
        if size % CHUNK:
            values = np.concatenate([values, np.zeros((*shape, -size % CHUNK))], axis=-1)
        values = values.reshape(*shape, -1, CHUNK)
        # The values of u at the chunks' starts follow the same recursion, in ρ^CHUNK. Once each is carried into the
        # last x of the chunk before it, every chunk can be filtered by itself.
        chunk_sums = (values.reshape(-1, CHUNK) @ powers_of(rho, CHUNK)).reshape(*shape, -1)
        at_starts = filter_backward(chunk_sums, rho**CHUNK)
        values[..., :-1, -1] += rho * at_starts[..., 1:]
    chunk = min(size, CHUNK)
    filtered: Floats = values.reshape(-1, chunk) @ _filter_matrix(rho, chunk)
    return filtered.reshape(*shape, -1)[..., :size]
