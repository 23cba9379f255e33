"""Each group's own part of the sums over pairs, and a bound on the part between groups.

For a group, let Γ = C′P′(I − H_gg)PC and Λ = C′P′PC. Without sampling weights I − H is a projection, and then the pairs
between groups add at most Σ tr Γ (tr Λ − tr Γ), by the inequality of the arithmetic and the geometric mean.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.degrees import JointSums
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Test
from leastwise.variance.leverage.stacks import stacks_of


class OwnSums(NamedTuple):
    """Sums over some groups. The first two have a value for each single contrast, or one for a set."""

    own: Floats
    between: Floats  # the bound
    matrices: Floats | None  # the shrunk F's Ψ, J and R


def _squared_blocks(piece: Piece, left: Floats, right: Floats) -> Floats:
    """Return Σ Γ_g² over clusters, where Γ_g is the product of these two arrays over a cluster's rows."""
    assert piece.bounds is not None
    q = len(left)

    def of_stack(own_left: Floats, own_right: Floats) -> Floats:
        if own_left.shape[2] > q:
            blocks = (own_left @ own_right.mT).reshape(-1, q)
            return blocks.T @ blocks
        # In a small cluster, the products between its rows are the fewer.
        spread = np.empty((q, len(own_left), own_left.shape[2]))
        np.matmul(own_left, own_right.mT @ own_right, out=spread.swapaxes(0, 1))
        return np.asarray(spread.reshape(q, -1) @ own_left.swapaxes(0, 1).reshape(q, -1).T)

    stacked = ((stack.of(left), stack) for stack in stacks_of(piece.bounds, 3 * q))
    squares = (of_stack(own, own if right is left else stack.of(right)) for own, stack in stacked)
    total: Floats = reduce(add, squares)
    return total


def own_sums(piece: Piece, seen: Floats, adjusted: Floats, power: float, test: Test, by_traces: bool) -> OwnSums:
    """Return a piece's sums, from its loadings on the contrasts before and after the correction, as (contrast, row).

    `by_traces` puts Γ tr Γ for Γ² in the shrunk F's sums, which is far quicker and at most q times too large.
    """
    right = seen if power < 1 else adjusted
    if test is Test.SINGLE:
        gammas = piece.sums(seen, right)
        lambdas = piece.sums(adjusted, adjusted)
    else:  # These are their traces.
        gammas = piece.sums(np.einsum("si,si->i", seen, right)[None])
        lambdas = piece.lengths(adjusted)[None]
    counted = gammas if piece.copies is None else gammas * piece.copies
    squared_traces = np.vecdot(counted, gammas)
    lambdas -= gammas
    between = np.vecdot(counted, np.abs(lambdas, out=lambdas))
    if test is Test.SINGLE or (test is Test.HOTELLING and piece.bounds is None):
        return OwnSums(squared_traces, between, None)
    if test is Test.HOTELLING:
        return OwnSums((squared_traces + _squared_blocks(piece, seen, right).trace()) / 2, between, None)
    noise = _gram(seen, np.sqrt(counted[0] if piece.bounds is None else counted[0].repeat(piece.sizes)))
    squares = noise if piece.bounds is None or by_traces else _squared_blocks(piece, seen, seen)
    scale = None if piece.copies is None else np.sqrt(piece.copies)
    matrices = np.array([noise + squares, _gram(adjusted, scale), _gram(seen, scale)])
    return OwnSums(np.array([squares.trace()]), between, matrices)


def _gram(columns: Floats, scale: Floats | None) -> Floats:
    return kernels.gram(MappedRows.of(columns, scale))


def as_joint_sums(sums: OwnSums, least: float, most: float) -> JointSums:
    """Return the shrunk F's sums, with these bounds on the one over pairs."""
    assert sums.matrices is not None
    noise, leverage, seen = sums.matrices
    return JointSums(noise, leverage, seen, least, most)


def largest_share(piece: Piece, adjusted: Floats) -> float:
    """Return a bound on every group's Λ for a contrast of length 1, given all the adjusted loadings."""
    if piece.bounds is None:
        return float(np.einsum("ji,ji->i", adjusted, adjusted).max())
    largest = 0.0
    for stack in stacks_of(piece.bounds, len(adjusted)):
        own = stack.of(adjusted)
        blocks = own @ own.mT if own.shape[2] > own.shape[1] else own.mT @ own
        norms = np.sqrt(np.einsum("gij,gij->g", blocks, blocks))
        # Only a block whose Frobenius norm passes the largest eigenvalue so far can have a larger one.
        largest = max(largest, float(np.linalg.eigvalsh(blocks[norms.argmax()])[-1]))
        largest = max(largest, float(np.linalg.eigvalsh(blocks[norms > largest]).max(initial=0.0)))
    return largest
