"""P_g = (I − H_gg)^−power Q_g for each group, by the quickest of the routes that apply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import MOST_GUESSED, capped
from leastwise.absorb.sorting import bounds_of, cuts
from leastwise.arrays import Flags, Floats, Integers
from leastwise.errors import LeastwiseError
from leastwise.kernels import absorbing as kernels
from leastwise.kernels.cell_table import LANES
from leastwise.kernels.linear import FULL_LEVERAGE
from leastwise.variance.absorbed import lanczos, tiers
from leastwise.variance.absorbed.hat_factors import Factors, renumbered
from leastwise.variance.absorbed.pieces import Piece
from leastwise.variance.joint_sums import by_size
from leastwise.variance.row_degrees import EXACT_ROWS

_STEPS = (3, 9, 27, 81, 243)
_MANY = 500  # clusters in a piece
_PAIRS_PER_ROW = 200
_FEATURES_PER_ENTRY = 8  # dense ones, that take as long as one entry of a sparse matrix
_ROOM = 1 << 22  # values
_NONE = np.empty((0, 0))


class Adjusted(NamedTuple):
    """The first four have a column for each row, or for one copy of a row that is a group."""

    p: Floats
    left: Floats  # left right′ is P′(I − H_gg)P,
    right: Floats
    lost: Floats | None  # and this is the part of Q where H_gg is 1
    doubt: Floats | None  # for each group, the part of Q_g′H_gg Q_g that is not exact


def _functions(power: float, guessed: bool, leverage: Floats) -> Floats:
    full = leverage >= FULL_LEVERAGE
    if guessed:
        full, leverage = full & (leverage <= 2 - FULL_LEVERAGE), np.minimum(leverage, MOST_GUESSED)
    room = np.where(full, 1.0, 1 - leverage)
    return np.array([~full * room**-power, ~full * room ** (0.5 - power), full])


def _as_slice(rows: Integers) -> Integers | slice:
    """Return rising positions as a slice if they have no gap, since that needs no copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows


@dataclass(frozen=True, eq=False)
class Adjuster:
    factors: Factors
    power: float

    @property
    def guessed(self) -> bool:
        return not (self.factors.effects.exact or self.factors.solves)

    @property
    def _metric(self) -> tuple[Floats, Floats]:
        equations = self.factors.effects.equations
        return (equations.inverse, equations.beyond) if equations else (_NONE, np.empty(0))

    @cached_property
    def tiers(self) -> tiers.Tiers | None:
        """Return what gives the rows their dense features, if S⁺ is known."""
        return tiers.Tiers(self.factors) if self.factors.effects.exact else None

    def loading(self, piece: Piece) -> Floats:
        """What takes the errors of the working model to θ."""
        q, sampling = piece.fields.z[: self.factors.k], piece.fields.sampling
        q = q if self.factors.weighted is None or sampling is None else q * np.sqrt(sampling)
        return q if piece.copies is None else q / np.sqrt(piece.copies)

    def is_quick(self, piece: Piece) -> bool:
        """Whether a kernel does the work, and not the sparse factors."""
        factors, equations = self.factors, self.factors.effects.equations
        if factors.weighted is not None or factors.solves:
            return False
        if piece.bounds is None:
            return True
        if piece.runs and not (equations and equations.sets.any()):
            return kernels.compiled
        # The kernel joins every two levels that a cluster touches, even those of different connected sets.
        levels = factors.effects.layout.starts[-1] if piece.runs else factors.effects.whitening[0].size
        touched = np.minimum(piece.sizes, levels).astype(np.float64)
        passes = max(factors.k / (2 * LANES), 1)  # It does so again for every few columns.
        few = touched @ touched * passes <= _PAIRS_PER_ROW * piece.bounds[-1]
        return bool(few and kernels.compiled and (piece.runs or factors.whole_inverse is not None))

    def residuals(self, piece: Piece) -> Floats:
        """Return each outcome's residuals, in the units of the working model."""
        e, sampling = piece.fields.z[self.factors.k :], piece.fields.sampling
        return e if self.factors.weighted is None or sampling is None else e / np.sqrt(sampling)

    def __call__(self, piece: Piece) -> Adjusted:
        q = self.loading(piece)
        return self._rows(piece, q, self.is_quick(piece)) if piece.bounds is None else self.of_clusters(piece, q)

    def of_clusters(self, piece: Piece, q: Floats, margin: float = 1.0) -> Adjusted:
        """Adjust any columns that the effects have been taken out of, such as those of Q or the residuals.

        `margin` multiplies the relative errors that are tolerated.
        """
        assert piece.bounds is not None
        if not self.is_quick(piece):
            return self._blocks(piece, q, margin)
        if piece.runs:
            (cells, groups), (inverse, beyond) = piece.runs, self._metric
        else:
            assert self.factors.whole_inverse is not None
            cells, groups = self.factors.whole_cells(piece), np.arange(len(piece.bounds))
            inverse, beyond = self.factors.whole_inverse, np.empty(0)
        # Among many clusters the series falls fast, and what is left off it averages out.
        many = q.shape[1] > EXACT_ROWS and len(piece.names) > _MANY
        terms, enough = (60, 1e-7) if self.guessed else (100, 1e-13 if many else 1e-24)
        enough *= margin**2
        basis = self.loading(piece)
        p, doubt, unsettled = kernels.series(cells, inverse, beyond, groups, basis, q, self.power, terms, enough)
        if not unsettled.any():
            return Adjusted(p, q, q if self.power < 1 else p, None, doubt if self.guessed else None)
        groups = np.flatnonzero(unsettled)
        rows = piece.rows_of(groups)
        found = self._blocks(piece.take(groups), q[:, rows], margin)
        left, right, lost = q.copy(), (q if self.power < 1 else p).copy(), np.zeros(q.shape)
        p[:, rows], left[:, rows], right[:, rows] = found[:3]
        lost[:, rows] = 0.0 if found.lost is None else found.lost
        if found.doubt is not None:
            doubt[:, groups] = found.doubt
        return Adjusted(p, left, right, lost, doubt if self.guessed else None)

    def chunks(self, piece: Piece, groups: Integers, columns: int = 1) -> list[Integers]:
        """Split some groups into parts that take little memory, where so many columns are adjusted."""
        if not len(groups):
            return []
        sizes = piece.sizes[groups]
        values = 16 * columns * sizes  # for Lanczos's vectors
        if self.tiers and self._suits_tiers(sizes):
            values = values + 3 * sizes * self.tiers.width  # The features are copied as they are stacked.
        else:
            values = values + self.factors.width * columns
        return [groups[low:high] for low, high in cuts(bounds_of(values), _ROOM)]

    def _suits_tiers(self, sizes: Integers) -> bool:
        """Say whether dense features pay for groups of these sizes.

        The sparse factors cost each row a step for each column of Z, and each group a product with all of S⁺.
        """
        if self.tiers is None:
            return False
        factors, equations, width = self.factors, self.factors.effects.equations, self.tiers.width
        entries = (factors.k + 2) * (1 if factors.weighted is None else 2)
        is_narrow = width <= min(tiers.WIDEST, _FEATURES_PER_ENTRY * entries)
        return bool(is_narrow or sizes.mean() <= width / 8 or (equations and equations.sets.any()))

    def _leverages(self, piece: Piece) -> Floats:
        """Return the diagonal of H, for a piece whose groups are rows."""
        if self.tiers:
            return tiers.leverages(self.tiers.of(piece))
        return np.asarray(self.factors.blocks(piece)(np.ones((1, len(piece.names))))[0])

    def _multiplier(self, piece: Piece) -> Callable[[Floats], Floats]:
        """Return the product with the clusters' blocks."""
        if self.tiers and self._suits_tiers(piece.sizes):
            return tiers.multiplier(self.tiers.of(piece), piece.groups)
        return self.factors.blocks(piece)

    def _rows(self, piece: Piece, q: Floats, plain: bool) -> Adjusted:
        copies, doubt = 1.0 if piece.copies is None else piece.copies, None
        if not plain:
            chunks = self.chunks(piece, np.arange(len(piece.names)))
            leverage = np.hstack([self._leverages(piece.take(chunk)) for chunk in chunks]) / copies
            if self.guessed:
                doubt, leverage = self.factors.guessed(piece) / copies, np.minimum(leverage, MOST_GUESSED)
        elif piece.runs is None:
            leverage = np.einsum("ij,ij->j", piece.fields.basis, piece.fields.basis) / copies + np.einsum(
                "ij,ij->j", q, q
            )
        else:
            near, far = kernels.leverages(piece.runs[0], *self._metric) / copies
            leverage = near + np.einsum("ij,ij->j", q, q)
            if self.guessed:
                doubt = q**2 * (copies * np.where(leverage + far > MOST_GUESSED, 1.0, far))
                leverage = capped(leverage, far)
        lost = None
        if (full := leverage >= FULL_LEVERAGE).any():
            q, lost, leverage = q * ~full, q * full, leverage * ~full
        p = q / (np.sqrt(1 - leverage) if self.power < 1 else 1 - leverage)
        return Adjusted(p, q, q if self.power < 1 else p, lost, doubt)

    def _deflated(self, piece: Piece, q: Floats) -> Floats:
        """Under sampling weights, H_gg is 1 along √w Φ for each level of A that lies whole in the cluster.

        Q is not orthogonal to that, and a few of Lanczos's steps would take it for a leverage just under 1.
        """
        fields, sizes = piece.fields, self.factors.effects.layout.groupings[0].sizes
        if self.factors.weighted is None or fields.sampling is None or sizes is None:
            return q
        keys, cells = renumbered(piece.groups * np.int64(len(sizes)) + piece.levels())
        counts = np.bincount(cells)
        rest = np.vstack([fields.basis * np.sqrt(fields.sampling) * (counts == sizes[keys % len(sizes)])[cells], q])
        for index, axis in enumerate(rest[: len(fields.basis)]):
            squares = np.maximum(np.bincount(cells, axis * axis), 1e-300)
            for row in rest[index + 1 :]:
                row -= axis * (np.bincount(cells, axis * row) / squares)[cells]
        return rest[len(fields.basis) :]

    def _by_eigenvectors(self, piece: Piece, q: Floats) -> Floats:
        """Return the functions of small clusters' blocks times Q, as (function, column, row)."""
        assert self.tiers
        assert piece.bounds is not None
        features, found = self.tiers.of(piece), np.empty((3, q.shape[1] + 1, len(q)))
        for _, rows in by_size(piece.bounds, self.tiers.width + len(q)):
            values, vectors = np.linalg.eigh(tiers.own_blocks(features, rows))
            along = vectors.mT @ tiers.filled(q.T, rows)
            found[:, rows] = vectors @ (_functions(self.power, False, values)[..., None] * along)
        return found[:, :-1].mT

    def _is_small(self, sizes: Integers, columns: int, steps: int) -> Flags:
        """Say for which clusters the eigenvectors are quicker than so many of Lanczos's steps.

        The times are in microseconds. A step has a fixed cost too, which the clusters share.
        """
        rows = sizes.astype(np.float64)
        by_eigenvectors = rows**2 / 10 + rows**3 / 5000
        by_lanczos = steps * (columns * (rows / 50 + steps / 10) + 500 / len(rows))
        return np.asarray((by_eigenvectors < by_lanczos) & bool(self.tiers))

    def _blocks(self, piece: Piece, q: Floats, margin: float) -> Adjusted:
        """Adjust clusters with no kernel. Those that do not settle in a few steps are taken again with more."""
        q, functions = self._deflated(piece, q), partial(_functions, self.power, self.guessed)
        found, waiting = np.empty((3, *q.shape)), np.arange(len(piece.names))
        # Three steps suffice only where H_gg is small, and so where Φ has dropped out of it.
        # Sampling weights add one large eigenvalue, which in a large sample takes two more.
        large = self.factors.effects.sample.census.rows > EXACT_ROWS
        first = () if not self.factors.nested else _STEPS[:1] if self.factors.weighted is None else (5,) * large
        # Only among many clusters does what is left off average out.
        tolerance = 1e-7 if large and len(piece.names) > _MANY else 1e-10
        tolerance = margin * (tolerance if self.factors.effects.exact else 1e-3)
        for steps in (*first, *_STEPS[1:]):
            is_small = self._is_small(piece.sizes[waiting], len(q), steps)
            for groups in self.chunks(piece, waiting[is_small], len(q)):
                rows = _as_slice(piece.rows_of(groups))
                found[..., rows] = self._by_eigenvectors(piece.take(groups), q[:, rows])
            # A few slow clusters are cheaper to take again than all are to keep going.
            stragglers = 0.1 if steps <= _STEPS[1] and not self.guessed else 0.0
            stopping = lanczos.Stopping(steps, tolerance, stragglers)
            unsettled: list[Integers] = [waiting[:0]]
            for groups in self.chunks(piece, waiting[~is_small], len(q)):
                part, rows = piece.take(groups), _as_slice(piece.rows_of(groups))
                times = self._multiplier(part)
                found[..., rows], errors = lanczos.applied(times, q[:, rows], part.sizes, functions, stopping)
                unsettled.append(groups[errors > tolerance])
            if not len(waiting := np.concatenate(unsettled)) or (self.guessed and steps > 5):
                break
        else:
            raise LeastwiseError("The clusters' leverages did not converge. Use vcov='CR1'.")
        (p, seen, lost), doubt = found, None
        if self.guessed:
            own, grown = (np.add.reduceat(part**2, piece.bounds[:-1], axis=1) for part in (q, p))  # type: ignore[index]
            doubt = np.where(grown > 2 ** (2 * self.power) * own, own, self.factors.guessed(piece))
        return Adjusted(p, seen, seen, lost if lost.any() else None, doubt)
