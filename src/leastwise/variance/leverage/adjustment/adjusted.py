"""One piece after its correction for leverage: its adjusted residuals, and its adjusted loadings on any contrasts."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from leastwise.absorb.absorber import MOST_GUESSED, capped
from leastwise.arrays import Flags, Floats, Integers
from leastwise.kernels.cell_table import LANES
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.adjustment.costs import prefers_dense
from leastwise.variance.leverage.adjustment.diagonal_blocks import DiagonalBlocks
from leastwise.variance.leverage.adjustment.nested_part import adjust_for_a
from leastwise.variance.leverage.adjustment.powers import PowerRequest, inverse_powers
from leastwise.variance.leverage.adjustment.row_leverages import effect_leverages, feature_leverages
from leastwise.variance.leverage.adjustment.sparse_effects import project_out_a
from leastwise.variance.leverage.pieces.effects_hat import TINY
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Correction

LOST_SHARE = 1e-10  # the share of a contrast's variance past which a lost part is more than rounding error

# These are the relative errors that an iteration aims at.
_RESIDUAL_TOLERANCE = 1e-12  # for the residuals, which give the variance
_LOADING_TOLERANCE = 1e-10  # for loadings, which enter only the pairs between groups
_LOOSE_TOLERANCE = 3e-4  # for the same in a large sample, and for anything under a stand-in


class AdjustedPiece(ABC):
    """A piece that is corrected for leverage, whether its groups are rows or clusters."""

    piece: Piece
    blocks: DiagonalBlocks
    residuals: Floats  # (outcome, row): (I − H_gg)^−power e_g
    seen: Floats  # (k, row): the loadings, less their part in directions of leverage one
    lost: Floats | None = None  # (k, row): that part, unless it is 0 or known beforehand

    @abstractmethod
    def loadings(self, contrasts: Floats) -> Floats:
        """Return the adjusted loadings (PC)′ on the k × q contrasts C, as (contrast, row)."""

    @abstractmethod
    def doubts(self) -> Floats:
        """Return how much of each loading's squared length is in doubt under a stand-in, as (k, group)."""

    def scores(self) -> Floats:
        """Return each group's adjusted scores P_g′e_g, as (outcome × k, group).

        The power is symmetric, so these are L_g′ times the adjusted residuals. A row that occurs c times has √c times
        the scores of one copy, so that their square counts every copy.
        """
        piece = self.piece
        scores = np.vstack([piece.sums(piece.loadings * residuals) for residuals in self.residuals])
        return scores if piece.copies is None else scores / np.sqrt(piece.copies)

    def hidden(self) -> tuple[Floats, list[int]]:
        """Return the k × k part of θ's variance that the residuals cannot see, and the groups that hide it."""
        if self.lost is None:
            k = len(self.seen)
            return np.zeros((k, k)), []
        hides = self.piece.squared_norms(self.lost) > LOST_SHARE
        return self.lost @ self.lost.T, self.piece.names[hides].tolist()


class AdjustedRows(AdjustedPiece):
    """A piece in which each row is a group, so that H_gg is its leverage.

    The leverage, `seen` and the adjusted loadings are those of one copy of a row.
    """

    def __init__(self, piece: Piece, power: float) -> None:
        self.piece = piece
        self.blocks = DiagonalBlocks(piece)
        leverages, self._doubtful_shares = self._find_leverages()
        self.seen = piece.loadings if piece.copies is None else piece.loadings / np.sqrt(piece.copies)
        is_one = leverages >= FULL_LEVERAGE
        complements = 1 - leverages
        if is_one.any():
            self.lost = self.seen * is_one
            self.seen = self.seen * ~is_one
            complements[is_one] = np.inf  # The pseudo-inverse of 0 is 0.
        self._inflation = 1 / (np.sqrt(complements) if power < 1 else complements)
        self.residuals = piece.residuals * self._inflation

    def _find_leverages(self) -> tuple[Floats, Floats | None]:
        """Return each row's leverage, and under a stand-in the share of its squared loadings that is in doubt."""
        piece = self.piece
        assert piece.effects
        copies = 1.0 if piece.copies is None else piece.copies
        if piece.effects.hat.solves:  # The blocks are 1 × 1, so their products with 1 are the leverages.
            return self.blocks.times(np.ones((1, piece.group_count)))[0] / copies, None
        of_effects = effect_leverages(piece.effects)
        leverages = (of_effects.total + feature_leverages(piece)) / copies
        if not self.blocks.has_stand_in:
            return leverages, None
        stand_in = of_effects.stand_in / copies
        doubtful_shares = np.where(leverages > MOST_GUESSED, 1.0, stand_in)
        # A stand-in must not bring a leverage close to 1.
        if piece.is_paired:
            return np.minimum(leverages, MOST_GUESSED), doubtful_shares
        return capped(leverages - stand_in, stand_in), doubtful_shares

    def loadings(self, contrasts: Floats) -> Floats:
        """Return the adjusted loadings (PC)′ on the k × q contrasts C, as (contrast, row)."""
        return contrasts.T @ self.seen * self._inflation

    def doubts(self) -> Floats:
        """Return how much of each loading's square is in doubt, as (k, row)."""
        assert self._doubtful_shares is not None
        return np.square(self.piece.loadings) * self._doubtful_shares


def _loadings_outside_a(piece: Piece) -> Floats:
    """Return the loadings less their part along W^½ Φ, where I − H_gg is 0 if A is nested in the clusters.

    They have such a part only if sampling weights vary within a level. It is known beforehand, so it is not `lost`.
    """
    rows = piece.effects
    if rows is None or rows.root_weights is None or not rows.hat.is_nested or rows.hat.drops_a:
        return piece.loadings
    return project_out_a(rows, piece.loadings)


def _mix(loadings: Floats) -> Floats:
    """Return one mixture of the (k, row) loadings. Its weights have no simple ratio, so its parts seldom cancel."""
    weights = np.sqrt(np.arange(2, len(loadings) + 2) + 0.1)
    return weights @ loadings


class AdjustedClusters(AdjustedPiece):
    """A piece of clusters. The variance needs only the residuals adjusted, so the loadings wait until they are wanted.

    A cluster that hides a part of the loadings hides a part of almost every mixture of them. So one mixture goes along
    with the residuals, and the loadings themselves are looked at only in the clusters where that loses something.
    """

    def __init__(self, piece: Piece, correction: Correction) -> None:
        self.piece = piece
        self.blocks = DiagonalBlocks(piece)
        if piece.effects and not piece.effects.hat.effects.exact:
            residual_tolerance = loading_tolerance = _LOOSE_TOLERANCE
        else:
            residual_tolerance = _RESIDUAL_TOLERANCE
            loading_tolerance = _LOADING_TOLERANCE if correction.is_small else _LOOSE_TOLERANCE
        request = PowerRequest(correction.power, residual_tolerance)
        self._later_request = PowerRequest(correction.power, loading_tolerance)

        loadings = _loadings_outside_a(piece)
        outcomes = len(piece.residuals)
        all_at_once = self._adjusts_all_at_once(correction, outcomes + len(loadings))
        self._vectors = np.vstack([piece.residuals, loadings if all_at_once else _mix(loadings)])
        self._powers = inverse_powers(self.blocks, self._vectors, request)
        self.residuals = self._powers.adjusted[:outcomes]
        self._adjusted_loadings = self._powers.adjusted[outcomes:] if all_at_once else None  # P′, once it is known

        self.seen = loadings
        if self._powers.seen is not self._vectors:
            if all_at_once:
                self.seen = self._powers.seen[outcomes:]
            else:
                mixture_loses = np.abs(self._powers.seen[-1] - self._vectors[-1]) > LOST_SHARE
                self._take_out_lost(mixture_loses, request._replace(may_slacken=True))
        if self.seen is not loadings:
            self.lost = loadings - self.seen

    def _adjusts_all_at_once(self, correction: Correction, vectors: int) -> bool:
        """Say whether the loadings are needed exactly, or cost next to nothing beside the residuals."""
        if correction.is_calibrated or (vectors <= LANES and self.blocks.has_kernel):
            return True
        return correction.with_df and bool(prefers_dense(self.blocks, vectors, self._later_request.tolerance).all())

    def _take_out_lost(self, mixture_loses: Flags, request: PowerRequest) -> None:
        """Find what is seen of the loadings, in the clusters of the rows where the mixture lost something."""
        suspects = np.unique(self.piece.group_of_row[mixture_loses])
        if 2 * len(suspects) > self.piece.group_count:  # The others cost little more, and then P is known too.
            self._adjusted_loadings, self.seen = inverse_powers(self.blocks, self.seen, request)
        elif len(suspects):
            rows = self.piece.rows_of(suspects)
            powers = inverse_powers(self.blocks.take(suspects), self.seen.take(rows, axis=1), request)
            self.seen = self.seen.copy()
            self.seen[:, rows] = powers.seen

    @cached_property
    def _clusters_with_leverage(self) -> Integers:
        """The clusters whose leverage, beyond that of a nested effect, moved the first vectors past the tolerance."""
        piece = self.piece
        power, tolerance, _ = self._later_request
        moves = self._powers.adjusted - adjust_for_a(piece, self._vectors, power)
        is_moved = piece.sums(moves, moves) > tolerance**2 * piece.sums(self._vectors, self._vectors)
        return np.flatnonzero(is_moved.any(axis=0))

    def _adjust(self, vectors: Floats) -> Floats:
        """Return some loadings adjusted. Among very many clusters most have too little leverage to need Lanczos."""
        clusters = self._clusters_with_leverage
        if 2 * len(clusters) > self.piece.group_count:
            return inverse_powers(self.blocks, vectors, self._later_request).adjusted
        # Those grow by as much as their leverage could have made them, so that the degrees of freedom err low.
        power, tolerance, _ = self._later_request
        adjusted = adjust_for_a(self.piece, vectors, power) * (1 + tolerance)
        if len(clusters):
            rows = self.piece.rows_of(clusters)
            powers = inverse_powers(self.blocks.take(clusters), vectors.take(rows, axis=1), self._later_request)
            adjusted[:, rows] = powers.adjusted
        return adjusted

    def loadings(self, contrasts: Floats) -> Floats:
        """Return the adjusted loadings (PC)′ on the k × q contrasts C, as (contrast, row)."""
        if self._adjusted_loadings is None:
            # A few contrasts are adjusted by themselves. For more, all k loadings are adjusted once and kept.
            k, q = contrasts.shape
            if q + LANES <= k / 2 + 1:
                return self._adjust(contrasts.T @ self.seen)
            self._adjusted_loadings = self._adjust(self.seen)
        return contrasts.T @ self._adjusted_loadings

    @cached_property
    def _has_high_leverage(self) -> Flags:
        """Whether each cluster's loadings grew as under a leverage over ½, where no part of a stand-in is trusted."""
        before = self.piece.sums(self._vectors, self._vectors)
        after = self.piece.sums(self._powers.adjusted, self._powers.adjusted)
        growth_at_half = 2 ** (2 * self._later_request.power)  # A squared length grows by (1 − h)^(−2 power).
        has_grown = after > growth_at_half * before
        outcomes = len(self.residuals)
        return np.asarray(has_grown[outcomes:].any(axis=0))

    def doubts(self) -> Floats:
        """Return how much of each loading's squared length is in doubt, as (k, cluster)."""
        piece = self.piece
        squared_lengths = piece.sums(piece.loadings, piece.loadings)
        doubts = self.blocks.stand_in_part(piece.loadings)
        if piece.is_paired:  # That was measured on W^(−½) L, which is Q, so it is brought to the scale of L.
            assert piece.effects
            assert piece.effects.root_weights is not None
            squared_lengths_of_q = piece.sums(np.square(piece.loadings / piece.effects.root_weights))
            doubts *= squared_lengths / np.maximum(squared_lengths_of_q, TINY)
        return np.where(self._has_high_leverage, squared_lengths, doubts)


def adjust_piece(piece: Piece, correction: Correction) -> AdjustedPiece:
    """Return a piece corrected for leverage."""
    if piece.bounds is None:
        return AdjustedRows(piece, correction.power)
    return AdjustedClusters(piece, correction)
