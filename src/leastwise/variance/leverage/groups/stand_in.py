"""Exact leverages for the groups that matter, where a diagonal stands in for G in the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.variance.leverage.groups.adjusted import Adjusted, adjusted_piece
from leastwise.variance.leverage.groups.effects_hat import EffectsHat
from leastwise.variance.leverage.route import Correction

_TOLERATED = 0.008  # the relative error in a variance that a stand-in may risk
_SOLVED_ROWS, _SOLVED_CLUSTERS = 1000, 250
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly
_AT_ONCE = 1 << 22  # values of right sides


class Doubts(NamedTuple):
    """Sums over groups for each coordinate of θ, where d is the doubtful part of a group's squared loadings a."""

    lengths: Floats  # Σ a
    total: Floats  # Σ d
    squares: Floats  # Σ d²
    curvature: Floats  # Σ d² / a

    @staticmethod
    def of(adjusted: Adjusted) -> "Doubts":
        """Return one piece's part of the sums."""
        doubts = adjusted.doubts()
        lengths = adjusted.piece.sums(np.square(adjusted.piece.loadings))
        curvature = np.vecdot(doubts, doubts / (lengths + 1e-300))
        return Doubts(lengths.sum(axis=1), doubts.sum(axis=1), np.vecdot(doubts, doubts), curvature)

    @property
    def matter(self) -> bool:
        """Whether the stand-in bears much on some variance, or on few groups, so that it may not average out."""
        return bool(((3 * np.sqrt(self.squares) + self.curvature / 2) > _TOLERATED * self.lengths).any())


def refinement(
    correction: Correction, exact: EffectsHat, doubts: Doubts, adjusted: Adjusted
) -> tuple[Floats | float, Floats | float, list[int]]:
    """Return what exact solves in a piece add to the meat and to the hidden variance, and the groups that hide it.

    The groups that carry much of the doubt are all solved for. A fixed sample of the others corrects the rest
    (Horvitz and Thompson 1952).
    """
    piece = adjusted.piece
    assert piece.effects
    budget = _SOLVED_CLUSTERS if correction.clusters else _SOLVED_ROWS
    budget *= int(np.clip(200_000 // correction.scores.sample.census.rows, 1, 4))
    shares = adjusted.doubts() / np.maximum(doubts.total, _TOLERATED * doubts.lengths)[:, None]
    chances = np.minimum(budget * shares.max(axis=0), 1.0)
    draws = (piece.names.astype(np.uint64) + np.uint64(1)) * _GOLDEN / 2.0**64
    chosen = np.flatnonzero(draws < chances)
    if not len(chosen):
        return 0.0, 0.0, []
    guessed = adjusted.scores()[:, chosen]
    meat = -(guessed / chances[chosen]) @ guessed.T
    hidden: Floats | float = 0.0
    if adjusted.lost is not None:
        lost = adjusted.lost[:, piece.rows_of(chosen)]
        hidden = -lost @ lost.T
    lone: list[int] = []
    for groups in np.array_split(chosen, min(-(-len(chosen) * exact.width // _AT_ONCE), len(chosen))):
        part = piece.take(groups)
        assert part.effects
        part = replace(part, effects=part.effects._replace(hat=exact))
        solved = adjusted_piece(part, replace(correction, with_df=False, is_calibrated=False))
        scores = solved.scores()
        own_hidden, own_lone = solved.hidden()
        meat += scores / chances[groups] @ scores.T
        hidden += own_hidden
        lone += own_lone
    return meat, hidden, lone
