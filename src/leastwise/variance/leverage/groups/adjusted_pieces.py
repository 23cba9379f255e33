"""Passes over all of a fit's pieces, each corrected for leverage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.execution.reduction import R
from leastwise.execution.threads import ordered_map
from leastwise.variance.leverage.adjustment.adjusted import AdjustedPiece, adjust_piece
from leastwise.variance.leverage.pieces.piece import Piece, PieceSource
from leastwise.variance.leverage.route import Correction


def _concentrated_clusters(piece: Piece, share: float) -> Piece | None:
    """Return the clusters that hold over this share of some direction of Q, or None if there are none.

    A cluster's largest share is the largest eigenvalue of Q_g′Q_g. The trace and the Frobenius norm are cheaper bounds
    on it, and rule out most clusters.
    """
    traces = piece.squared_norms(piece.loadings)
    chosen = []
    for group in np.flatnonzero(traces > share):
        assert piece.bounds is not None
        loadings = piece.loadings[:, piece.bounds[group] : piece.bounds[group + 1]]
        gram = loadings @ loadings.T
        if np.vdot(gram, gram) > share**2 and np.linalg.eigvalsh(gram)[-1] > share:
            chosen.append(group)
    return piece.take(np.array(chosen)) if chosen else None


@dataclass(frozen=True, eq=False)
class AdjustedPieces:
    """All pieces of a fit. They are either adjusted once and kept, or read and adjusted again in each pass."""

    correction: Correction
    source: PieceSource
    are_kept: bool

    @property
    def threads(self) -> int:
        """The number of threads that may work at once."""
        return self.correction.scores.sample.executor.threads

    def map(self, task: Callable[[AdjustedPiece], R]) -> Iterator[R]:
        """Yield the task's answer for each adjusted piece."""
        if self.are_kept:
            return ordered_map(task, self._kept, self.threads)

        def answer_if_any(piece: Piece) -> list[R]:
            adjusted = self._adjust(piece)
            return [task(adjusted)] if adjusted else []

        return (answer for answers in self.source.map(answer_if_any) for answer in answers)

    @cached_property
    def _kept(self) -> list[AdjustedPiece]:
        return [adjusted for adjusted in self.source.map(self._adjust) if adjusted]

    def _adjust(self, piece: Piece) -> AdjustedPiece | None:
        """Return a piece corrected for leverage, or None if a search for leverage one passes over all its clusters."""
        if not self.correction.searches_above:
            return adjust_piece(piece, self.correction)
        concentrated = _concentrated_clusters(piece, self.correction.searches_above)
        return adjust_piece(concentrated, self.correction) if concentrated else None
