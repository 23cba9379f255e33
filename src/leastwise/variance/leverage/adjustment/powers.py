"""(I − H_gg)^−power v_g for each cluster, by whichever method is quickest for its size and can cope with its leverage.

Where I − H_gg is singular this is the pseudo-inverse, and the part of v_g that lies in its null space is lost.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import MOST_GUESSED
from leastwise.absorb.sorting import bounds_of, cuts
from leastwise.arrays import Flags, Floats, Integers
from leastwise.errors import LeastwiseError
from leastwise.kernels import blocks as kernel
from leastwise.kernels.cell_table import LANES
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.adjustment import lanczos
from leastwise.variance.leverage.adjustment.own_blocks import OwnBlocks, feature_leverages

SERIES_LIMIT = 0.1  # the norm of a block up to which the binomial series is quicker than its eigenvectors
_LEAST_EIGENVALUE = 2e-5  # of I − H_gg, that the kernel takes on
_NUMPY_STEPS = (4, 9, 27, 81, 243)
_ROUNDING_WHEN_NEARLY_SINGULAR = 1e-7  # the relative error that no number of steps may get below
_SOLVED_DENSE = 200  # rows, up to which one solve for each column gives a cluster its whole block
_ROOM = 1 << 22  # values


class Powers(NamedTuple):
    """Some vectors, as (vector, row), after the correction."""

    adjusted: Floats
    seen: Floats  # the part of them that is not lost


class Request(NamedTuple):
    """Which power is wanted, and with what relative error at most."""

    power: float
    tolerance: float


_Method = Callable[[OwnBlocks, Floats, Request], tuple[Powers, Flags]]  # The flags are the unsettled clusters.


def _functions(power: float, has_stand_in: bool, leverages: Floats) -> Floats:
    """Return, for eigenvalues of H_gg, the factors that give the adjusted vector and the part that is seen."""
    is_full = leverages >= FULL_LEVERAGE
    if has_stand_in:  # An approximate leverage may pass 1, and then says only that the true one is high.
        is_full &= leverages <= 2 - FULL_LEVERAGE
        leverages = np.minimum(leverages, MOST_GUESSED)
    room = np.where(is_full, 1.0, 1 - leverages)
    return np.array([~is_full * room**-power, ~is_full])


def _by_series(blocks: Floats, power: float, terms: int) -> Floats:
    """Return the binomial series of (I − block)^−power, by Horner's rule."""
    coefficients = np.cumprod([1.0, *((power + order) / (order + 1) for order in range(terms))])
    total = blocks * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        np.einsum("gii->gi", total)[:] += coefficient
        total = blocks @ total
    np.einsum("gii->gi", total)[:] += 1.0
    return np.asarray(total)


def matrix_powers(
    blocks: Floats, power: float, tolerance: float = 1e-16, has_stand_in: bool = False
) -> tuple[Floats, Floats | None]:
    """Return (I − block)^−power for a stack of blocks, and the projections on what is seen unless all is."""
    norms = np.sqrt(np.einsum("gij,gij->g", blocks, blocks))
    is_slight = norms < SERIES_LIMIT
    powers = np.empty(blocks.shape)
    if is_slight.any():
        terms = int(np.log(tolerance) / np.log(max(norms[is_slight].max(), tolerance))) + 1
        if is_slight.all():
            return _by_series(blocks, power, terms), None
        powers[is_slight] = _by_series(blocks[is_slight], power, terms)
    values, vectors = np.linalg.eigh(blocks[~is_slight])
    factors, is_seen = _functions(power, has_stand_in, values)
    powers[~is_slight] = vectors * factors[:, None] @ vectors.mT
    if is_seen.all():
        return powers, None
    projections = np.tile(np.eye(blocks.shape[1]), (len(blocks), 1, 1))
    projections[~is_slight] -= vectors * (1 - is_seen[:, None]) @ vectors.mT
    return powers, projections


def _by_dense_blocks(blocks: OwnBlocks, vectors: Floats, request: Request) -> tuple[Powers, Flags]:
    """Form each block, and take its power by a series or by its eigenvectors."""
    adjusted, seen = np.empty(vectors.shape), vectors
    for stack, dense in blocks.dense():
        powers, projections = matrix_powers(dense, request.power, request.tolerance / 100, blocks.has_stand_in)
        stacked = stack.of(vectors)
        stack.put(stacked @ powers, adjusted)
        if projections is not None:
            seen = vectors.copy() if seen is vectors else seen
            stack.put(stacked @ projections, seen)
    return Powers(adjusted, seen), np.zeros(len(blocks.piece.names), np.bool_)


def _by_kernel(blocks: OwnBlocks, vectors: Floats, request: Request) -> tuple[Powers, Flags]:
    """Take Lanczos's steps in C. A cluster where some part is lost, or nearly so, is left unsettled."""
    least = 1 - MOST_GUESSED if blocks.has_stand_in else _LEAST_EIGENVALUE
    adjusted, is_unsettled = kernel.inverse_power(blocks.for_kernel, vectors, *request, least)
    return Powers(adjusted, vectors), is_unsettled


def _by_kernel_on_what_is_seen(blocks: OwnBlocks, vectors: Floats, request: Request) -> tuple[Powers, Flags]:
    """Take the same steps once the null space is projected out, which is solving (I − H_gg) x = (I − H_gg) v."""
    exactly = Request(1.0, min(request.tolerance, 1e-13))
    (seen, _), is_unsolved = _by_kernel(blocks, vectors - blocks.times(vectors), exactly)
    seen[:, is_unsolved[blocks.piece.groups]] = 0.0
    powers, is_unsettled = _by_kernel(blocks, seen, request)
    return powers, is_unsolved | is_unsettled


def _by_numpy_lanczos(steps: int, blocks: OwnBlocks, vectors: Floats, request: Request) -> tuple[Powers, Flags]:
    """Take so many of Lanczos's steps in NumPy, with the eigenvectors of their tridiagonal matrices."""
    functions = partial(_functions, request.power, blocks.has_stand_in)
    sizes = blocks.piece.sizes
    images, errors = lanczos.applied(blocks.symmetric_times, vectors, sizes, functions, steps, request.tolerance)
    accepted = request.tolerance
    if blocks.has_stand_in and steps > _NUMPY_STEPS[0]:
        accepted = np.inf  # What is that slow is in doubt anyway.
    elif steps == _NUMPY_STEPS[-1]:
        accepted = max(accepted, _ROUNDING_WHEN_NEARLY_SINGULAR)
    return Powers(*images), errors > accepted


def prefers_dense(blocks: OwnBlocks, vectors: int, tolerance: float, kernel_runs: int = 1) -> Flags:
    """Say for which clusters the dense block is quicker than Lanczos's steps. The times are in microseconds."""
    piece = blocks.piece
    if blocks.has_kernel and vectors * kernel_runs <= 2 * LANES:
        return np.zeros(len(piece.names), np.bool_)
    rows = piece.sizes.astype(np.float64)
    width = len(piece.features)
    steps = np.minimum(-0.6 * np.log10(tolerance), rows)
    by_effects: Floats | float = 0.0  # one product with the effects' part, for one vector
    is_slight: Flags | bool = False
    if piece.effects and piece.effects.hat.solves:
        equations = piece.effects.hat.effects.equations
        return np.asarray(rows <= (_SOLVED_DENSE if equations and equations.anchors is not None else steps * vectors))
    if piece.effects:
        touched = np.minimum(rows * len(piece.effects.columns), piece.effects.hat.width)
        by_effects = (rows / 500 + touched**2 / 12_000) * (3 if piece.is_paired else 1)
    else:
        is_slight = np.abs(piece.sums(feature_leverages(piece)[None])[0]) < 3 * SERIES_LIMIT
    by_power = np.where(is_slight, 1.5 * steps * (0.1 + rows**3 / 15_000), rows**2 / 10 + rows**3 / 5000)
    by_dense = 1 + rows * by_effects + rows * (width + vectors) * (1 / 400 + rows / 15_000) + by_power
    by_step = by_effects + rows * (width + 8) / 6000 + 0.02
    if blocks.has_kernel:
        by_steps = kernel_runs * steps * LANES * -(-vectors // LANES) * by_step
    else:
        by_steps = steps * (vectors * (5 * by_step + rows / 50 + steps / 10) + 500 / len(rows))
    return np.asarray(by_dense + 100 / len(rows) < by_steps)


def _chunks(blocks: OwnBlocks, groups: Integers, method: _Method, vectors: int) -> list[Integers]:
    """Split some clusters into parts that take a method little memory."""
    piece = blocks.piece
    sizes = piece.sizes[groups]
    if method is _by_dense_blocks:
        vectors = int(sizes.max())
    elif not isinstance(method, partial):
        return [groups]
    values = sizes * vectors * (4 if method is _by_dense_blocks else 16)
    if piece.effects and not blocks.has_kernel:
        hat = piece.effects.hat
        values = values + vectors * (hat.width if hat.solves else len(hat.metric[0]))
    return [groups[low:high] for low, high in cuts(bounds_of(values), _ROOM)]


def _methods(blocks: OwnBlocks, vectors: int, tolerance: float) -> list[tuple[_Method, Callable[[], Flags] | None]]:
    """Return the methods in the order in which they are tried, each with what tells the clusters that it suits."""
    methods: list[tuple[_Method, Callable[[], Flags] | None]]
    methods = [(_by_dense_blocks, partial(prefers_dense, blocks, vectors, tolerance))]
    if blocks.has_kernel:
        methods.append((_by_kernel, None))
        methods.append((_by_dense_blocks, partial(prefers_dense, blocks, vectors, 1e-12, kernel_runs=10)))
        if not blocks.has_stand_in:
            methods.append((_by_kernel_on_what_is_seen, None))
    return methods + [(partial(_by_numpy_lanczos, steps), None) for steps in _NUMPY_STEPS]


def inverse_powers(blocks: OwnBlocks, vectors: Floats, request: Request) -> Powers:
    """Return vectors that stand as (vector, row), adjusted within each cluster."""
    piece = blocks.piece
    is_waiting = np.ones(len(piece.names), np.bool_)
    adjusted: Floats | None = None
    seen = vectors
    for method, suits in _methods(blocks, len(vectors), request.tolerance):
        chosen = np.flatnonzero(is_waiting & suits() if suits else is_waiting)
        for groups in _chunks(blocks, chosen, method, len(vectors)) if len(chosen) else ():
            if len(groups) == len(piece.names):
                (adjusted, seen), is_waiting = method(blocks, vectors, request)
                continue
            rows = piece.rows_of(groups)
            own = vectors.take(rows, axis=1)
            powers, is_waiting[groups] = method(blocks.take(groups), own, request)
            adjusted = np.empty(vectors.shape) if adjusted is None else adjusted
            adjusted[:, rows] = powers.adjusted
            if powers.seen is not own or seen is not vectors:
                seen = vectors.copy() if seen is vectors else seen
                seen[:, rows] = powers.seen
        if adjusted is not None and not is_waiting.any():
            return Powers(adjusted, seen)
    raise LeastwiseError("The clusters' leverages did not converge. Use vcov='CR1'.")
