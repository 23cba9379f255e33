"""The sums of the first pass over the pieces: the meat, and what comes cheaply with it."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.variance.leverage.adjustment.adjusted import LOST_SHARE, AdjustedPiece
from leastwise.variance.leverage.adjustment.stand_in import Doubts, refine
from leastwise.variance.leverage.groups.adjusted_pieces import AdjustedPieces
from leastwise.variance.leverage.groups.questions import PairQuestion, reply_to
from leastwise.variance.leverage.pieces.effects_hat import TINY


class GroupTotals(NamedTuple):
    """Sums over some groups. `add` merges those of two pieces, and makes plain tuples of the tuples within."""

    meat: Floats  # Σ P_g′e_g e_g′P_g
    mean: Floats | None  # the meat's mean under the working model, Σ P_g′(I − H_gg)P_g, if that is wanted
    hidden: Floats  # the part of θ's variance that the residuals cannot see
    lone: list[int]  # the names of the groups that hide it
    shares: Floats  # Σ ‖L_g c‖² over clusters, for each single contrast c
    squared_shares: Floats  # Σ ‖L_g c‖⁴
    doubts: tuple[Floats, ...] | None  # the fields of `Doubts`, under a stand-in
    replies: tuple[Any, ...]  # the fields of a `PairReply` for each question

    @property
    def effective_groups(self) -> Floats:
        """The effective number of clusters for each single contrast (Carter, Schnepel and Steigerwald 2017)."""
        return np.square(self.shares) / np.maximum(self.squared_shares, TINY)

    def leverage_one(self) -> Floats | None:
        """Return the directions that the residuals cannot see, as columns D with DD′ = `hidden`, or None if none."""
        if not self.lone:
            return None
        variances, directions = np.linalg.eigh(self.hidden)
        is_lost = variances > LOST_SHARE
        return directions[:, is_lost] * np.sqrt(variances[is_lost]) if is_lost.any() else None


def sum_pieces(pieces: AdjustedPieces, singles: Floats, questions: list[PairQuestion]) -> GroupTotals:
    """Make the first pass, with the replies to some questions. `singles` are contrasts, as (k, contrast)."""
    parts = pieces.map(partial(_summarise, pieces, singles, questions))
    # A search for leverage one may pass over every piece.
    k = pieces.correction.scores.least_squares.k
    nothing = GroupTotals(
        meat=np.zeros((k, k)),
        mean=None,
        hidden=np.zeros((k, k)),
        lone=[],
        shares=np.zeros(0),
        squared_shares=np.zeros(0),
        doubts=None,
        replies=(),
    )
    totals = GroupTotals(*reduce(add, parts, next(parts, nothing)))
    return _refine_stand_in(pieces, totals)


def _summarise(
    pieces: AdjustedPieces, singles: Floats, questions: list[PairQuestion], adjusted: AdjustedPiece
) -> GroupTotals:
    """Return one piece's part of the first pass."""
    correction = pieces.correction
    piece = adjusted.piece
    scores = adjusted.scores()
    mean = None
    if correction.needs_mean:
        # P′(I − H_gg)P is L′L for the seen loadings if the power is ½, and L′P if it is 1.
        right = adjusted.seen if correction.power < 1 else adjusted.loadings(np.eye(len(adjusted.seen)))
        mean = piece.times_copies(adjusted.seen) @ right.T
    shares = np.zeros((singles.shape[1], 0))  # (contrast, cluster)
    if correction.clusters and singles.size:
        loadings = singles.T @ piece.loadings
        shares = piece.sums(loadings, loadings)
    hidden, lone = adjusted.hidden()
    return GroupTotals(
        meat=scores @ scores.T,
        mean=mean,
        hidden=hidden,
        lone=lone,
        shares=shares.sum(axis=1),
        squared_shares=np.vecdot(shares, shares),
        doubts=Doubts.of(adjusted) if adjusted.blocks.has_stand_in else None,
        replies=tuple(reply_to(pieces, question, adjusted) for question in questions),
    )


def _refine_stand_in(pieces: AdjustedPieces, totals: GroupTotals) -> GroupTotals:
    """Return the totals corrected by exact solves, where a stand-in for the leverages may matter."""
    hat = pieces.source.hat
    if hat is None or totals.doubts is None:
        return totals
    doubts = Doubts(*totals.doubts)
    if not doubts.matter:
        return totals
    change = refine(pieces.correction, hat, doubts, totals.meat, pieces.map)
    if change is None:
        return totals
    return totals._replace(
        meat=totals.meat + change.meat, hidden=totals.hidden + change.hidden, lone=totals.lone + change.lone
    )
