"""One piece after its correction for leverage: its adjusted residuals, and its adjusted loadings on any contrasts."""

from functools import cached_property

import numpy as np

from leastwise.absorb.absorber import MOST_GUESSED, capped
from leastwise.arrays import Flags, Floats
from leastwise.kernels.cell_table import LANES
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.variance.leverage.adjustment.own_blocks import OwnBlocks, effect_leverages, feature_leverages
from leastwise.variance.leverage.adjustment.powers import Powers, Request, inverse_powers, prefers_dense
from leastwise.variance.leverage.adjustment.sparse_effects import without_levels
from leastwise.variance.leverage.pieces.piece import Piece
from leastwise.variance.leverage.route import Correction

LOST = 1e-10  # a share of a contrast's variance that is more than rounding error

# The relative errors that an iteration aims at.
_EXACT = 1e-12
_FOR_DEGREES = 1e-10  # for loadings, which enter only the pairs between groups
_APPROXIMATE = 3e-4  # for the same in a large sample, and for anything under a stand-in


class Adjusted:
    """What every kind of group has once it is adjusted. Arrays have a column for each row."""

    piece: Piece
    blocks: OwnBlocks
    residuals: Floats  # (I − H_gg)^−power e_g
    seen: Floats  # the loadings, less their part where I − H_gg is 0
    lost: Floats | None = None  # that part, unless it is 0 or known beforehand

    def loadings(self, contrasts: Floats) -> Floats:
        """Return (PC)′ for the contrasts C."""
        raise NotImplementedError

    def doubts(self) -> Floats:
        """Return how much of each loading's squared length in each group is in doubt, where a stand-in is used."""
        raise NotImplementedError

    def scores(self) -> Floats:
        """Return each group's adjusted scores, as (outcome and coordinate, group)."""
        scores = np.vstack([self.piece.sums(self.piece.loadings * residuals) for residuals in self.residuals])
        return scores if self.piece.copies is None else scores / np.sqrt(self.piece.copies)

    def hidden(self) -> tuple[Floats, list[int]]:
        """Return the part of θ's variance that the residuals cannot see, and the groups that hide it."""
        if self.lost is None:
            return np.zeros((len(self.seen),) * 2), []
        hides = self.piece.lengths(self.lost) > LOST
        return self.lost @ self.lost.T, self.piece.names[hides].tolist()


class AdjustedRows(Adjusted):
    """A piece in which each row is a group. `seen` and the adjusted loadings are those of one copy of a row."""

    def __init__(self, piece: Piece, power: float) -> None:
        assert piece.effects
        self.piece = piece
        self.blocks = OwnBlocks(piece)
        copies = 1.0 if piece.copies is None else piece.copies
        if piece.effects.hat.solves:
            leverages = self.blocks.times(np.ones((1, len(piece.names))))[0] / copies
        else:
            of_effects, far = effect_leverages(piece.effects)
            leverages = (of_effects + feature_leverages(piece)) / copies
            if self.blocks.has_stand_in:
                self._guessed = np.where(leverages > MOST_GUESSED, 1.0, far / copies)
                leverages = self._capped(leverages, far / copies)
        self.seen = piece.loadings if piece.copies is None else piece.loadings / np.sqrt(copies)
        is_full = leverages >= FULL_LEVERAGE
        room = 1 - leverages
        if is_full.any():
            self.lost = self.seen * is_full
            self.seen = self.seen * ~is_full
            room[is_full] = np.inf
        self._inflation = 1 / (np.sqrt(room) if power < 1 else room)
        self.residuals = piece.residuals * self._inflation

    def _capped(self, leverages: Floats, far: Floats) -> Floats:
        """Return leverages that a stand-in does not bring close to 1."""
        return np.minimum(leverages, MOST_GUESSED) if self.piece.is_paired else capped(leverages - far, far)

    def loadings(self, contrasts: Floats) -> Floats:
        """Return (PC)′ for the contrasts C."""
        return np.asarray(contrasts.T @ self.seen * self._inflation)

    def doubts(self) -> Floats:
        """Return how much of each loading's square in each row is in doubt."""
        return np.asarray(np.square(self.piece.loadings) * self._guessed)


def _deflated(piece: Piece) -> Floats:
    """Return the loadings less their part along W^½ Φ, where I − H_gg is 0 if A is nested in the clusters."""
    rows = piece.effects
    if rows is None or rows.root_weights is None or not rows.hat.is_nested or rows.hat.drops_a:
        return piece.loadings
    return without_levels(rows, piece.loadings)


class AdjustedClusters(Adjusted):
    """A piece of clusters. The variance needs only the residuals adjusted, so the loadings wait until they are wanted.

    A cluster that hides a part of the loadings hides a part of almost every mixture of them. So one mixture goes along
    with the residuals, and the loadings themselves are looked at only in the clusters where that loses something.
    """

    def __init__(self, piece: Piece, correction: Correction) -> None:
        self.piece = piece
        self.blocks = OwnBlocks(piece)
        self.seen = visible = _deflated(piece)
        self._power = correction.power
        self._all_loadings: Floats | None = None
        tolerance = _EXACT
        self._tolerance = _FOR_DEGREES if correction.is_small else _APPROXIMATE
        if piece.effects and not piece.effects.hat.effects.exact:
            tolerance = self._tolerance = _APPROXIMATE
        request = Request(correction.power, tolerance)
        k, outcomes = len(visible), len(piece.residuals)
        if self._adjusts_all_at_once(correction, outcomes + k):
            self._vectors = np.vstack([piece.residuals, visible])
            self._powers = inverse_powers(self.blocks, self._vectors, request)
            self._all_loadings = self._powers.adjusted[outcomes:]
            if self._powers.seen is not self._vectors:
                self.seen = self._powers.seen[outcomes:]
        else:
            mixture = np.sqrt(np.arange(2, k + 2) + 0.1) @ visible  # The weights have no simple ratio.
            self._vectors = np.vstack([piece.residuals, mixture])
            self._powers = inverse_powers(self.blocks, self._vectors, request)
            if self._powers.seen is not self._vectors:
                self._take_out_lost(np.abs(self._powers.seen[-1] - mixture) > LOST, request)
        self.residuals = self._powers.adjusted[:outcomes]
        if self.seen is not visible:
            self.lost = visible - self.seen

    def _adjusts_all_at_once(self, correction: Correction, vectors: int) -> bool:
        """Say whether the loadings are needed exactly, or cost next to nothing beside the residuals."""
        if correction.is_calibrated or (vectors <= LANES and self.blocks.has_kernel):
            return True
        return correction.with_df and bool(prefers_dense(self.blocks, vectors, self._tolerance).all())

    def _take_out_lost(self, is_losing: Flags, request: Request) -> None:
        """Find what is seen of the loadings, in the clusters of the rows where the mixture lost something."""
        suspects = np.unique(self.piece.groups[is_losing])
        if 2 * len(suspects) > len(self.piece.names):
            self._all_loadings, self.seen = inverse_powers(self.blocks, self.seen, request)
        elif len(suspects):
            rows = self.piece.rows_of(suspects)
            powers = inverse_powers(self.blocks.take(suspects), self.seen.take(rows, axis=1), request)
            self.seen = self.seen.copy()
            self.seen[:, rows] = powers.seen

    def _adjusted(self, vectors: Floats) -> Powers:
        return inverse_powers(self.blocks, vectors, Request(self._power, self._tolerance))

    def loadings(self, contrasts: Floats) -> Floats:
        """Return (PC)′ for the contrasts C."""
        if self._all_loadings is None:
            if contrasts.shape[1] + LANES <= len(self.seen) / 2 + 1:
                return self._adjusted(contrasts.T @ self.seen).adjusted
            self._all_loadings = self._adjusted(self.seen).adjusted
        return contrasts.T @ self._all_loadings

    @cached_property
    def _has_grown(self) -> Flags:
        """Whether some vector has grown as under a leverage over ½, where no part of a stand-in can be trusted."""
        before, after = (self.piece.sums(part, part) for part in (self._vectors, self._powers.adjusted))
        return np.asarray((after > 2 ** (2 * self._power) * before)[len(self.residuals) :].any(axis=0))

    def doubts(self) -> Floats:
        """Return how much of each loading's squared length in each cluster is in doubt."""
        piece = self.piece
        lengths = piece.sums(piece.loadings, piece.loadings)
        doubts = self.blocks.stand_in_part(piece.loadings)
        if piece.is_paired:  # That is measured on x, which is Q.
            assert piece.effects
            assert piece.effects.root_weights is not None
            doubts *= lengths / np.maximum(piece.sums(np.square(piece.loadings / piece.effects.root_weights)), 1e-300)
        return np.where(self._has_grown, lengths, doubts)


def adjusted_piece(piece: Piece, correction: Correction) -> Adjusted:
    """Return a piece corrected for leverage."""
    if piece.bounds is None:
        return AdjustedRows(piece, correction.power)
    return AdjustedClusters(piece, correction)
