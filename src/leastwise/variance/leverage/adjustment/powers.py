"""(I − H_gg)^−power v_g for each cluster, by whichever method is quickest for its size and can cope with its leverage.

The methods are tried in turn. Each takes the clusters that suit it, and leaves *unsettled* those that it cannot finish.
Where I − H_gg is singular the power is the pseudo-inverse's, and the part of v_g that lies in its null space is lost.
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
from leastwise.variance.leverage.adjustment import lanczos
from leastwise.variance.leverage.adjustment.costs import prefers_dense
from leastwise.variance.leverage.adjustment.dense_powers import matrix_powers, spectral_factors
from leastwise.variance.leverage.adjustment.diagonal_blocks import DiagonalBlocks

_LEAST_EIGENVALUE = 2e-5  # the least eigenvalue of I − H_gg that the kernel takes on
_PROJECTION_TOLERANCE = 1e-13  # the relative error in a vector's seen part, so that no lost part stays in it
# Projecting and then adjusting takes about as long as so many usual runs of the kernel to this tolerance.
_PROJECTION_RUNS = 10
_PROJECTION_RUN_TOLERANCE = 1e-12
_SLACK = 100.0  # for a second attempt at that, which still leaves about eight digits
_LARGE_CLUSTER = 2000  # the rows past which a cluster gets that second attempt
_NUMPY_STEPS = (4, 9, 27, 81, 243)  # Each attempt in NumPy starts afresh, with more steps than the one before.
_ROUNDING_WHEN_NEARLY_SINGULAR = 1e-7  # the relative error that no number of steps may get below
_CHUNK_VALUES = 1 << 22  # about the most values that a method may hold at once
_DENSE_ARRAYS = 4  # the arrays of a block's size that the dense method holds
_LANCZOS_ARRAYS = 16  # the arrays of the vectors' size that are allowed for NumPy's Lanczos


class AdjustedVectors(NamedTuple):
    """Some vectors after the correction, as (vector, row)."""

    adjusted: Floats
    seen: Floats  # The part that is not lost. Callers know that nothing was lost if this is the very array they gave.


class PowerRequest(NamedTuple):
    """A request says which power is wanted, and with what relative error at most."""

    power: float
    tolerance: float
    may_slacken: bool = False  # whether fewer digits will do where the tolerance is hard to reach


_Attempt = tuple[AdjustedVectors, Flags]  # The flags mark the unsettled clusters, whose values mean nothing.


def _by_dense_blocks(blocks: DiagonalBlocks, vectors: Floats, request: PowerRequest) -> _Attempt:
    """Form each block, and take its power by a series or by its eigenvectors. That settles every cluster."""
    adjusted = np.empty(vectors.shape)
    seen = vectors
    for stack, dense in blocks.dense():
        powers, projections = matrix_powers(dense, request.power, request.tolerance / 100, blocks.has_stand_in)
        stacked = stack.of(vectors)
        stack.put(stacked @ powers, adjusted)
        if projections is not None:
            if seen is vectors:
                seen = vectors.copy()
            stack.put(stacked @ projections, seen)
    return AdjustedVectors(adjusted, seen), np.zeros(blocks.piece.group_count, np.bool_)


def _by_kernel(blocks: DiagonalBlocks, vectors: Floats, request: PowerRequest) -> _Attempt:
    """Take Lanczos's steps in C. A cluster where some part is lost, or nearly so, is left unsettled."""
    least = 1 - MOST_GUESSED if blocks.has_stand_in else _LEAST_EIGENVALUE
    adjusted, is_unsettled = kernel.inverse_power(blocks.for_kernel, vectors, request.power, request.tolerance, least)
    return AdjustedVectors(adjusted, vectors), is_unsettled


def _by_kernel_on_what_is_seen(
    slack: float, blocks: DiagonalBlocks, vectors: Floats, request: PowerRequest
) -> _Attempt:
    """Take the same steps once the null space is projected out.

    The seen part of v is the shortest x with (I − H_gg) x = (I − H_gg) v. That right side has no part in the null
    space, so the kernel can solve for it. Rounding leaves a trace of one, which grows with the cluster, and which steps
    to a tight tolerance will find. `slack` loosens each of the two solves by that factor beyond its input.
    """
    solve = PowerRequest(1.0, min(request.tolerance, _PROJECTION_TOLERANCE) * slack)
    request = request._replace(tolerance=max(request.tolerance, solve.tolerance * slack))
    (seen, _), is_unsolved = _by_kernel(blocks, vectors - blocks.times(vectors), solve)
    seen[:, is_unsolved[blocks.piece.group_of_row]] = 0.0
    powers, is_unsettled = _by_kernel(blocks, seen, request)
    return powers, is_unsolved | is_unsettled


def _by_numpy_lanczos(steps: int, blocks: DiagonalBlocks, vectors: Floats, request: PowerRequest) -> _Attempt:
    """Take so many of Lanczos's steps in NumPy, with the eigenvectors of their tridiagonal matrices."""
    functions = partial(spectral_factors, request.power, blocks.has_stand_in)
    (adjusted, seen), errors = lanczos.apply_functions(
        blocks.symmetric_times, vectors, blocks.piece.sizes, functions, steps, request.tolerance
    )
    accepted_error = request.tolerance
    if blocks.has_stand_in and steps > _NUMPY_STEPS[0]:
        accepted_error = np.inf  # A cluster that converges so slowly has a high leverage, which is in doubt anyway.
    elif steps == _NUMPY_STEPS[-1]:
        accepted_error = max(accepted_error, _ROUNDING_WHEN_NEARLY_SINGULAR)
    return AdjustedVectors(adjusted, seen), errors > accepted_error


class _PowerMethod(NamedTuple):
    """One way to adjust vectors."""

    attempt: Callable[[DiagonalBlocks, Floats, PowerRequest], _Attempt]
    suits: Callable[[], Flags] | None = None  # gives the clusters that it should take, unless that is all of them
    arrays: int = 0  # how many large arrays it holds, or 0 if its memory needs no limit


def _methods(blocks: DiagonalBlocks, vectors: int, request: PowerRequest) -> list[_PowerMethod]:
    """Return the methods in the order in which they are tried."""
    beats_lanczos = partial(prefers_dense, blocks, vectors, request.tolerance)
    methods = [_PowerMethod(_by_dense_blocks, beats_lanczos, _DENSE_ARRAYS)]
    if blocks.has_kernel:
        methods.append(_PowerMethod(_by_kernel))
        # What the kernel leaves has a leverage near 1. Its steps cost more there, so the dense block gets another turn.
        beats_projecting = partial(
            prefers_dense, blocks, vectors, _PROJECTION_RUN_TOLERANCE, kernel_runs=_PROJECTION_RUNS
        )
        methods.append(_PowerMethod(_by_dense_blocks, beats_projecting, _DENSE_ARRAYS))
        if not blocks.has_stand_in:
            methods.append(_PowerMethod(partial(_by_kernel_on_what_is_seen, 1.0)))
        if request.may_slacken and not blocks.has_stand_in:
            loosely = partial(_by_kernel_on_what_is_seen, _SLACK)
            methods.append(_PowerMethod(loosely, lambda: blocks.piece.sizes > _LARGE_CLUSTER))
    # Where each step solves the effects' equations, a short attempt that fails costs more than a long one's upkeep.
    effects = blocks.piece.effects
    attempts = _NUMPY_STEPS[2:] if effects and effects.hat.solves else _NUMPY_STEPS
    for steps in attempts:
        methods.append(_PowerMethod(partial(_by_numpy_lanczos, steps), arrays=_LANCZOS_ARRAYS))
    return methods


def _chunks(blocks: DiagonalBlocks, groups: Integers, method: _PowerMethod, vectors: int) -> list[Integers]:
    """Split some clusters into chunks for which a method needs little memory."""
    if not len(groups):
        return []
    if not method.arrays:
        return [groups]
    piece = blocks.piece
    sizes = piece.sizes[groups]
    if method.attempt is _by_dense_blocks:
        vectors = int(sizes.max())  # A block is formed from its products with the columns of I.
    values = sizes * vectors * method.arrays
    if piece.effects and not blocks.has_kernel:
        # SciPy's product with G takes a dense right side for each cluster and vector.
        hat = piece.effects.hat
        values = values + vectors * (hat.width if hat.solves else hat.border)
    return [groups[low:high] for low, high in cuts(bounds_of(values), _CHUNK_VALUES)]


def inverse_powers(blocks: DiagonalBlocks, vectors: Floats, request: PowerRequest) -> AdjustedVectors:
    """Return (vector, row) vectors, adjusted within each cluster."""
    piece = blocks.piece
    is_unsettled = np.ones(piece.group_count, np.bool_)
    adjusted: Floats | None = None
    seen = vectors
    for method in _methods(blocks, len(vectors), request):
        is_chosen = is_unsettled & method.suits() if method.suits else is_unsettled
        for groups in _chunks(blocks, np.flatnonzero(is_chosen), method, len(vectors)):
            if len(groups) == piece.group_count:  # This is the usual case, and needs no copies.
                (adjusted, seen), is_unsettled = method.attempt(blocks, vectors, request)
                continue
            rows = piece.rows_of(groups)
            chunk_vectors = vectors.take(rows, axis=1)
            chunk, is_unsettled[groups] = method.attempt(blocks.take(groups), chunk_vectors, request)
            if adjusted is None:
                adjusted = np.empty(vectors.shape)
            adjusted[:, rows] = chunk.adjusted
            if seen is vectors and chunk.seen is not chunk_vectors:
                seen = vectors.copy()
            if seen is not vectors:
                seen[:, rows] = chunk.seen
        if adjusted is not None and not is_unsettled.any():
            return AdjustedVectors(adjusted, seen)
    raise LeastwiseError("The clusters' leverages did not converge. Use vcov='CR1'.")
