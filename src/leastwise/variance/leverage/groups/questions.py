"""A sum over pairs of groups as a *question* that is put to every piece, and the bounds that their *replies* give.

Replies add up. So a question can go along with the first pass, or have a pass to itself.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.variance.degrees import JointSums
from leastwise.variance.leverage.adjustment.adjusted import AdjustedPiece
from leastwise.variance.leverage.groups.adjusted_pieces import AdjustedPieces
from leastwise.variance.leverage.groups.cluster_features import cluster_features, fewest_loadings
from leastwise.variance.leverage.groups.cluster_pairs import between_clusters
from leastwise.variance.leverage.groups.cluster_points import ClusterPoints
from leastwise.variance.leverage.groups.diagonal_sums import DiagonalSums, diagonal_sums
from leastwise.variance.leverage.groups.row_pairs import between_rows, row_features
from leastwise.variance.leverage.route import Bounds, TestKind

SLIGHT_NOISE = 5e-4  # the eigenvalue of Ψ up to which an error of half its size moves the shrunk F by under 0.1%


class PairQuestion(NamedTuple):
    """Some whitened contrasts, and what is wanted for them."""

    contrasts: Floats  # (k, contrast)
    test: TestKind
    with_pairs: bool  # whether the part between groups is to be summed, and not only bounded
    by_traces: bool = False  # whether the shrunk F's noise is so slight that a bound on it will do


class PairReply(NamedTuple):
    """The reply of some pieces to a question."""

    sums: DiagonalSums
    features: list[Any]  # the `RowFeatures` or `ClusterFeatures` of each piece that has heavy groups


def reply_to(pieces: AdjustedPieces, question: PairQuestion, adjusted: AdjustedPiece) -> PairReply:
    """Return one piece's diagonal sums, and on request the features of its heavy groups."""
    correction = pieces.correction
    piece = adjusted.piece
    contrasts = question.contrasts
    loadings = adjusted.loadings(contrasts)
    sums = diagonal_sums(
        piece, contrasts.T @ adjusted.seen, loadings, correction.power, question.test, question.by_traces
    )
    if not question.with_pairs:
        return PairReply(sums, [])
    if question.test is TestKind.SHRUNK and piece.bounds is not None:
        loadings = fewest_loadings(piece, loadings, pieces.source.largest_group)
    shares = piece.sums(loadings, loadings)  # (contrast, group)
    heavy = np.flatnonzero((piece.times_copies(shares) > correction.floor).any(axis=0))
    if not len(heavy):
        return PairReply(sums, [])
    blocks = adjusted.blocks.take(heavy)
    if len(heavy) < piece.group_count:
        loadings = loadings.take(piece.rows_of(heavy), axis=1)
        shares = shares[:, heavy]
    if piece.bounds is None:
        return PairReply(sums, [row_features(blocks.piece, loadings)])
    return PairReply(sums, [cluster_features(blocks, loadings, shares)])


def ask(pieces: AdjustedPieces, question: PairQuestion) -> Bounds | JointSums:
    """Make a pass for one question, and return what `conclude` makes of the replies."""
    replies = pieces.map(partial(reply_to, pieces, question))
    return conclude(pieces, question, reduce(add, replies))


def conclude(pieces: AdjustedPieces, question: PairQuestion, reply: tuple[Any, list[Any]]) -> Bounds | JointSums:
    """Return bounds on the sums over pairs, or for the shrunk F all its sums, from the total of all pieces' replies."""
    fields, features = reply  # Adding has made plain tuples of them.
    sums = DiagonalSums(*fields)
    bounds = _bounds(pieces, question, sums, features)
    if question.test is not TestKind.SHRUNK:
        return bounds
    least = float(bounds.least[0]) if bounds.is_sure else 0.0
    joint_sums = sums.for_shrunk_f(least, float(bounds.most[0]))
    if not question.by_traces:
        return joint_sums
    if np.linalg.eigvalsh(joint_sums.noise)[-1] > SLIGHT_NOISE:  # The noise was expected to be slight, and is not.
        return ask(pieces, question._replace(by_traces=False))
    q = question.contrasts.shape[1]
    return joint_sums._replace(least=least / q)  # By traces, the diagonal part may be q times too large.


def _bounds(pieces: AdjustedPieces, question: PairQuestion, sums: DiagonalSums, features: list[Any]) -> Bounds:
    """Return bounds on the sums over pairs. They are equal if the part between groups could be summed."""
    between = _sum_between(pieces, question, sums.diagonal, features)
    if between is None:
        # Under sampling weights I − H is no projection, and the bound is only a guide.
        return Bounds(sums.diagonal, sums.diagonal + sums.between_bound, is_sure=not pieces.correction.is_sampled)
    whole = sums.diagonal + between
    return Bounds(whole, whole)


def _sum_between(
    pieces: AdjustedPieces, question: PairQuestion, diagonal: Floats, features: list[Any]
) -> Floats | None:
    """Return the part between groups, or None if it was not asked for or would take too long."""
    correction = pieces.correction
    if not question.with_pairs:
        return None
    if not features:  # No group is heavy.
        return np.zeros(len(diagonal))
    if not correction.clusters:
        return between_rows(features, question.test, diagonal, pieces.threads)
    clusters = ClusterPoints.of(features, pieces.source.hat, is_paired=correction.is_sampled)
    return between_clusters(clusters, question.test, diagonal, correction.floor, pieces.threads)
