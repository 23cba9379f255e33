"""The diagonal part of the sums over pairs of groups, and a bound on the part between groups.

For one group, let Γ = C′P′(I − H_gg)PC and Λ = C′P′PC. With Z = LC for the seen loadings on the contrasts, Γ is Z′Z if
the power is ½, and Z′PC if it is 1. So neither needs H_gg again.

Without sampling weights I − H is a projection, and then the pairs between groups add at most Σ tr Γ (tr Λ − tr Γ), by
the inequality of the arithmetic and the geometric mean.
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
from leastwise.variance.leverage.route import TestKind
from leastwise.variance.leverage.stacks import Stack, stacks_of


class DiagonalSums(NamedTuple):
    """Sums over some groups. The first two have a value for each single contrast, or one for a set of contrasts."""

    diagonal: Floats  # the terms g = h of the sum over pairs
    between_bound: Floats  # the most that the other terms can add
    # Only the shrunk F needs these q × q matrices.
    noise: Floats | None = None  # Ψ = Σ (Γ² + Γ tr Γ)
    leverage: Floats | None = None  # J = Σ Λ
    seen: Floats | None = None  # R = Σ Γ

    def for_shrunk_f(self, least: float, most: float) -> JointSums:
        """Return the shrunk F's sums, with these bounds on the one over pairs."""
        assert self.noise is not None
        assert self.leverage is not None
        assert self.seen is not None
        return JointSums(self.noise, self.leverage, self.seen, least, most)


def _sum_squared_gammas(piece: Piece, left: Floats, right: Floats) -> Floats:
    """Return the q × q matrix Σ Γ² over clusters, where Γ = left right′ over a cluster's rows and is symmetric."""
    assert piece.bounds is not None
    q = len(left)

    def sum_stack(stack: Stack) -> Floats:
        lefts = stack.of(left)  # (cluster, contrast, row)
        rights = lefts if right is left else stack.of(right)
        clusters, _, rows = lefts.shape
        if rows > q:
            gammas = (lefts @ rights.mT).reshape(-1, q)  # one above another
            return gammas.T @ gammas
        # In a small cluster the products between rows are the fewer, so Γ² is taken as left (right′right) left′.
        products = np.empty((q, clusters, rows))
        np.matmul(lefts, rights.mT @ rights, out=products.swapaxes(0, 1))
        return products.reshape(q, -1) @ lefts.swapaxes(0, 1).reshape(q, -1).T

    return reduce(add, map(sum_stack, stacks_of(piece.bounds, 3 * q)))


def _gram(columns: Floats, scale: Floats | None) -> Floats:
    """Return the cross-products of (column, row) values, with each row multiplied by its scale."""
    return kernels.gram(MappedRows.of(columns, scale))


def diagonal_sums(
    piece: Piece, seen: Floats, adjusted: Floats, power: float, test: TestKind, by_traces: bool
) -> DiagonalSums:
    """Return a piece's sums, from its loadings on the contrasts before and after the correction, as (contrast, row).

    `by_traces` puts Γ tr Γ for Γ² in the shrunk F's sums, which is far quicker and at most q times too large.
    """
    right = seen if power < 1 else adjusted
    # These are Γ and Λ as (contrast, group), or for a set of contrasts their traces as (1, group).
    if test is TestKind.SINGLE:
        gammas = piece.sums(seen, right)
        lambdas = piece.sums(adjusted, adjusted)
    else:
        gammas = piece.sums(np.einsum("si,si->i", seen, right)[None])
        lambdas = piece.squared_norms(adjusted)[None]
    counted_gammas = piece.times_copies(gammas)
    squared_traces = np.vecdot(counted_gammas, gammas)
    lambdas -= gammas  # This and the next line work in place, since the array may be large.
    between_bound = np.vecdot(counted_gammas, np.abs(lambdas, out=lambdas))
    if test is TestKind.SINGLE:
        return DiagonalSums(squared_traces, between_bound)

    are_rows = piece.bounds is None  # A single row's Γ has rank 1, so that Γ² = Γ tr Γ.
    if test is TestKind.HOTELLING:
        if are_rows:
            return DiagonalSums(squared_traces, between_bound)
        return DiagonalSums((squared_traces + _sum_squared_gammas(piece, seen, right).trace()) / 2, between_bound)

    # The shrunk F has the power ½, so Γ is Z′Z.
    trace_of_row = counted_gammas[0] if are_rows else counted_gammas[0].repeat(piece.sizes)
    gammas_times_traces = _gram(seen, np.sqrt(trace_of_row))
    squared_gammas = gammas_times_traces if are_rows or by_traces else _sum_squared_gammas(piece, seen, seen)
    root_copies = None if piece.copies is None else np.sqrt(piece.copies)
    return DiagonalSums(
        diagonal=np.array([squared_gammas.trace()]),
        between_bound=between_bound,
        noise=gammas_times_traces + squared_gammas,
        leverage=_gram(adjusted, root_copies),
        seen=_gram(seen, root_copies),
    )


def largest_lambda(piece: Piece, adjusted: Floats) -> float:
    """Return the largest Λ of any group and any contrast of length 1, given all (k, row) adjusted loadings.

    That is the largest eigenvalue of any P_g′P_g.
    """
    if piece.bounds is None:
        return float(np.einsum("ji,ji->i", adjusted, adjusted).max())
    largest = 0.0
    for stack in stacks_of(piece.bounds, len(adjusted)):
        loadings = stack.of(adjusted)
        _, k, rows = loadings.shape
        grams = loadings @ loadings.mT if rows > k else loadings.mT @ loadings  # Both have the same eigenvalues.
        norms = np.sqrt(np.einsum("gij,gij->g", grams, grams))
        # Only a matrix whose Frobenius norm passes the largest eigenvalue so far can have a larger one.
        largest = max(largest, float(np.linalg.eigvalsh(grams[norms.argmax()])[-1]))
        largest = max(largest, float(np.linalg.eigvalsh(grams[norms > largest]).max(initial=0.0)))
    return largest
