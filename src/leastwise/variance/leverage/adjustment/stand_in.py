"""Exact leverages for the groups that matter, where a diagonal stands in for G in the others."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.variance.leverage.adjustment.adjusted import Adjusted, adjusted_piece
from leastwise.variance.leverage.pieces.effects_hat import EffectsHat
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Correction

_TOLERATED = 0.007  # the relative error in a variance that a stand-in may risk
_SOLVED_ROWS, _SOLVED_CLUSTERS = 1000, 250  # at the most, for each coordinate
_FIRST_SHARE = 0.08  # of those
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, whose multiples spread evenly
_AT_ONCE = 1 << 22  # values of right sides

_Map = Callable[[Callable[[Adjusted], Any]], Iterator[Any]]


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
        lengths = adjusted.piece.sums(adjusted.piece.loadings, adjusted.piece.loadings)
        curvature = np.vecdot(doubts, doubts / (lengths + 1e-300))
        return Doubts(lengths.sum(axis=1), doubts.sum(axis=1), np.vecdot(doubts, doubts), curvature)

    @property
    def matter(self) -> bool:
        """Whether the stand-in bears much on some variance, or on few groups, so that it may not average out."""
        return bool(((3 * np.sqrt(self.squares) + self.curvature / 2) > _TOLERATED * self.lengths).any())


class Refinement(NamedTuple):
    """What exact solves in a sample of the groups change."""

    meat: Floats
    hidden: Floats
    lone: list[int]
    noise: Floats  # the variance, over such samples, of the change in each of the meat's diagonal entries


def _solved(correction: Correction, exact: EffectsHat, piece: Piece) -> Adjusted:
    """Return a piece adjusted by its exact leverages."""
    assert piece.effects
    piece = replace(piece, effects=piece.effects._replace(hat=exact))
    return adjusted_piece(piece, replace(correction, with_df=False, is_calibrated=False))


def _refinement(
    correction: Correction, exact: EffectsHat, doubts: Doubts, budget: float, adjusted: Adjusted
) -> list[Refinement]:
    """Return a piece's part of the refinement, if about `budget` groups in all are solved for each coordinate."""
    piece = adjusted.piece
    shares = adjusted.doubts() / np.maximum(doubts.total, _TOLERATED * doubts.lengths)[:, None]
    chances = np.minimum(budget * shares.max(axis=0), 1.0)
    draws = (piece.names.astype(np.uint64) + np.uint64(1)) * _GOLDEN / 2.0**64
    chosen = np.flatnonzero(draws < chances)
    if not len(chosen):
        return []
    guessed, parts = adjusted.scores(), []
    for groups in np.array_split(chosen, min(math.ceil(len(chosen) * exact.width / _AT_ONCE), len(chosen))):
        solved = _solved(correction, exact, piece.take(groups))
        before, after, chance = guessed[:, groups], solved.scores(), chances[groups]
        hidden, lone = solved.hidden()
        if adjusted.lost is not None:
            lost = adjusted.lost[:, piece.rows_of(groups)]
            hidden = hidden - lost @ lost.T
        meat = after / chance @ after.T - before / chance @ before.T
        noise = np.square(np.square(after) - np.square(before)) @ ((1 - chance) / np.square(chance))
        parts.append(Refinement(meat, hidden, lone, noise))
    return parts


def refine(
    correction: Correction, hat: EffectsHat, doubts: Doubts, meat: Floats, over_pieces: _Map
) -> Refinement | None:
    """Return what exact leverages change, or None if no group is chosen.

    The groups that carry much of the doubt are all solved for, and a fixed sample of the others corrects the rest
    (Horvitz and Thompson 1952). Solves are slow, so the sample grows only while its own noise matters.
    """
    exact = replace(hat, solves=True)
    most = _SOLVED_CLUSTERS if correction.clusters else _SOLVED_ROWS
    most *= int(np.clip(200_000 // correction.scores.sample.row_counts.rows, 1, 4))
    budget = most * _FIRST_SHARE
    while True:
        parts = reduce(add, over_pieces(partial(_refinement, correction, exact, doubts, budget)))
        refinement = Refinement(*reduce(add, parts)) if parts else None
        noise = np.inf
        if refinement:
            noise = (3 * np.sqrt(refinement.noise) / np.maximum(_TOLERATED * meat.diagonal(), 1e-300)).max()
        if noise <= 1 or budget >= most:
            return refinement
        budget = min(budget * max(2 * noise, 3), most)
