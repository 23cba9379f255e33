"""Exact leverages for the groups that matter, where a diagonal stands in for G in the others.

The first pass measures the doubt in each variance. If that matters, groups are drawn with chances in proportion to
their doubt, and corrected again by solving the effects' equations. Each one's change to the meat, divided by its
chance, adds up to an estimate of the change that solving for all would make (Horvitz and Thompson 1952).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import add
from leastwise.variance.leverage.adjustment.adjusted import AdjustedPiece, adjust_piece
from leastwise.variance.leverage.pieces.effects_hat import TINY, EffectsHat
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Correction

_TOLERATED = 0.007  # the relative error in a variance that a stand-in may risk
_DEVIATIONS = 3  # the standard deviations of a random error that must fit within that

# The budget is about how many groups are solved for, for each coordinate of θ. These are its limits.
_SOLVED_ROWS = 1000
_SOLVED_CLUSTERS = 250
# Solves are quicker in a sample of fewer rows than this, so the limits grow in proportion, up to so many times.
_SLOW_ROWS = 200_000
_MOST_EXTRA = 4
_FIRST_SHARE = 0.08  # the first budget, as a share of the limit
_LEAST_GROWTH = 3  # Each budget is at least so many times the one before.

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly
_AT_ONCE = 1 << 22  # the values of right sides that are solved for together

_MapOverPieces = Callable[[Callable[[AdjustedPiece], Any]], Iterator[Any]]


class Doubts(NamedTuple):
    """Sums over groups for each coordinate of θ, where d is the doubtful part of a group's squared loadings a."""

    variances: Floats  # Σ a, the variance under the working model
    total: Floats  # Σ d
    squares: Floats  # Σ d²
    curvature: Floats  # Σ d² / a

    @staticmethod
    def of(adjusted: AdjustedPiece) -> "Doubts":
        """Return one piece's part of the sums."""
        piece = adjusted.piece
        doubts = adjusted.doubts()
        squared_loadings = piece.sums(piece.loadings, piece.loadings)
        return Doubts(
            variances=squared_loadings.sum(axis=1),
            total=doubts.sum(axis=1),
            squares=np.vecdot(doubts, doubts),
            curvature=np.vecdot(doubts, doubts / (squared_loadings + TINY)),
        )

    @property
    def matter(self) -> bool:
        """Whether the stand-in bears much on some variance, or on few groups, so that it may not average out.

        Errors of about d with either sign add up to about √Σd². Their second-order terms all have one sign.
        """
        risk = _DEVIATIONS * np.sqrt(self.squares) + self.curvature / 2
        return bool((risk > _TOLERATED * self.variances).any())


class Refinement(NamedTuple):
    """The changes that exact solves in a sample of the groups make to the first pass."""

    meat: Floats
    hidden: Floats  # to the part of θ's variance that the residuals cannot see
    lone: list[int]  # the groups that turn out to hide some of it
    noise: Floats  # the variance, over such samples, of the change in each of the meat's diagonal entries


def _adjust_exactly(correction: Correction, exact_hat: EffectsHat, piece: Piece) -> AdjustedPiece:
    """Return a piece adjusted by its exact leverages, for the meat alone."""
    assert piece.effects
    piece = replace(piece, effects=piece.effects._replace(hat=exact_hat))
    return adjust_piece(piece, replace(correction, with_df=False, is_calibrated=False))


def _uniform_draws(names: Integers) -> Floats:
    """Return a number between 0 and 1 for each group. It depends on the group's name alone, and not on the pieces."""
    return (names.astype(np.uint64) + np.uint64(1)) * _GOLDEN / 2.0**64  # The product wraps around at 2⁶⁴.


def _refine_piece(
    correction: Correction, exact_hat: EffectsHat, doubts: Doubts, budget: float, adjusted: AdjustedPiece
) -> list[Refinement]:
    """Return a piece's parts of the refinement, if about `budget` groups in all are solved for each coordinate."""
    piece = adjusted.piece
    # These are the groups' shares of each coordinate's doubt. A coordinate with little doubt draws fewer groups.
    shares = adjusted.doubts() / np.maximum(doubts.total, _TOLERATED * doubts.variances)[:, None]
    all_chances = np.minimum(budget * shares.max(axis=0), 1.0)
    chosen = np.flatnonzero(_uniform_draws(piece.names) < all_chances)
    if not len(chosen):
        return []
    approximate_scores = adjusted.scores()
    batches = min(math.ceil(len(chosen) * exact_hat.width / _AT_ONCE), len(chosen))
    parts = []
    for groups in np.array_split(chosen, batches):
        solved = _adjust_exactly(correction, exact_hat, piece.take(groups))
        before = approximate_scores[:, groups]
        after = solved.scores()
        chances = all_chances[groups]
        hidden, lone = solved.hidden()
        if adjusted.lost is not None:  # The first pass has counted this much already.
            lost = adjusted.lost[:, piece.rows_of(groups)]
            hidden = hidden - lost @ lost.T
        meat = after / chances @ after.T - before / chances @ before.T
        changes = np.square(after) - np.square(before)
        noise = np.square(changes) @ ((1 - chances) / np.square(chances))
        parts.append(Refinement(meat, hidden, lone, noise))
    return parts


def _relative_noise(refinement: Refinement | None, meat: Floats) -> float:
    """Return the largest sampling error that a refinement risks in a variance, over the error that is tolerated."""
    if refinement is None:
        return np.inf
    return (_DEVIATIONS * np.sqrt(refinement.noise) / np.maximum(_TOLERATED * meat.diagonal(), TINY)).max()


def refine(
    correction: Correction, hat: EffectsHat, doubts: Doubts, meat: Floats, map_over_pieces: _MapOverPieces
) -> Refinement | None:
    """Return what exact leverages change, or None if no group is chosen.

    The groups that carry much of the doubt are all solved for, and a fixed sample of the others corrects the rest.
    Solves are slow, so the sample grows only while its noise matters.
    """
    exact_hat = replace(hat, solves=True)
    limit = _SOLVED_CLUSTERS if correction.clusters else _SOLVED_ROWS
    limit *= int(np.clip(_SLOW_ROWS // correction.scores.sample.row_counts.rows, 1, _MOST_EXTRA))
    budget = limit * _FIRST_SHARE
    while True:
        parts = reduce(add, map_over_pieces(partial(_refine_piece, correction, exact_hat, doubts, budget)))
        refinement = Refinement(*reduce(add, parts)) if parts else None
        noise = _relative_noise(refinement, meat)
        if noise <= 1 or budget >= limit:
            return refinement
        budget = min(budget * max(2 * noise, _LEAST_GROWTH), limit)
