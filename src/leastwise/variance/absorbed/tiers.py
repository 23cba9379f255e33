"""The hat matrix as dense features of the rows, in three nested tiers.

Two rows meet through A's basis Φ if they share a level of A. They meet through an orthonormal basis of B̃ if they share
a connected set of B's columns, as the rows of a state do under `unit + state^year`. All rows meet through Q. So H_ij is
a sum over the tiers that hold both rows, and a tier is only as wide as one of its blocks.

With U_t the basis of tier t and W the sampling weights, the residuals' covariance is I − Σ_t (T_t Y_t′ + Y_t T_t′),
where T_t = W^(−½) U_t and Y_t = W^(−½) (W U_t − Σ_(s<t) U_s U_s′W U_t − ½ U_t U_t′W U_t).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import spelt_out
from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Floats, Integers
from leastwise.kernels.sparse import by_rows
from leastwise.variance.absorbed.hat_factors import Factors, renumbered
from leastwise.variance.absorbed.pieces import Piece
from leastwise.variance.joint_sums import by_size

WIDEST = 512  # features, past which the sparse factors are mostly quicker


class Tier(NamedTuple):
    """Rows i and j with the same key have `features[i] @ features[j, partners]` in H."""

    keys: Integers
    features: Floats  # as (row, feature)
    is_paired: bool  # whether the features are [T Y], which meet crosswise

    @property
    def partners(self) -> Integers:
        width = self.features.shape[-1]
        return np.roll(np.arange(width), width // 2 * self.is_paired)

    def partnered(self, values: Floats) -> Floats:
        """Return values whose last axis is that of the features, with each in its partner's place."""
        half = values.shape[-1] // 2
        return np.concatenate([values[..., half:], values[..., :half]], axis=-1) if self.is_paired else values


class _Weighted(NamedTuple):
    """The products U_s′W U_t. Those with B̃'s basis on the left are kept as coefficients of B̃."""

    a_a: Floats  # as (level, rank, rank)
    a_b: Any  # Φ′WB̃
    a_q: Floats
    b_b: Floats
    b_q: Floats
    q_q: Floats


@dataclass(frozen=True, eq=False)
class Tiers:
    """What gives any rows their features. S⁺ must be known."""

    factors: Factors

    @property
    def _effects(self) -> Absorber:
        return self.factors.effects

    @cached_property
    def _root(self) -> Floats:
        equations = self._effects.equations
        return equations.folded_root if equations else np.empty((0, 0))

    @property
    def width(self) -> int:
        """The number of features in all tiers."""
        plain = len(self._effects.whitening) + self._root.shape[1] + self.factors.k
        return int(plain if self.factors.weighted is None else 2 * plain)

    @cached_property
    def _cross(self) -> Any:
        """Φ′B."""
        own = self._effects.whitening[0].size
        return -self.factors.partialling[:own, own : own + len(self._root)]

    @cached_property
    def _weighted(self) -> _Weighted:
        partialling, ranks = self.factors.partialling, len(self._effects.whitening)
        gram = (partialling.T @ self.factors.weighted @ partialling).tocsr()
        a = slice(self._effects.whitening[0].size)
        b = slice(a.stop, a.stop + len(self._root))
        with_q = gram[:, b.stop :].toarray()
        own = gram[a, a].tocoo()
        a_a = np.zeros((a.stop, ranks))
        a_a[own.row, own.col % ranks] = own.data
        along = np.hstack([gram[b, b] @ self._root, with_q[b]])
        if equations := self._effects.equations:
            along = equations.inverse @ along
        b_b, b_q = np.hsplit(along, [self._root.shape[1]])
        return _Weighted(a_a.reshape(-1, ranks, ranks), gram[a, b], with_q[a], b_b, b_q, with_q[b.stop :])

    def of(self, piece: Piece) -> list[Tier]:
        """Return the tiers of a piece's rows, from the lowest."""
        effects, fields, root = self._effects, piece.fields, self._root
        levels, ranks = piece.levels(), len(effects.whitening)
        basis = spelt_out(effects.whitening, levels, fields.basis)
        present, places = renumbered(levels)
        in_a = (present[:, None] * ranks + np.arange(ranks)).ravel()
        a = by_rows(places * ranks + np.arange(ranks)[:, None], basis, len(in_a))

        def fitted(along_b: Floats, along_a: Floats | float) -> Any:
            """Return B̃ and Φ times their coefficients."""
            if not effects.equations:
                return a @ along_a if isinstance(along_a, np.ndarray) else np.empty((len(levels), 0))
            found = by_rows(fields.columns, fields.values, len(root)) @ along_b
            found += a @ (along_a - self._cross[in_a] @ along_b)
            return found

        bases = [basis.T, fitted(root, 0.0), fields.z[: self.factors.k].T]
        if self.factors.weighted is None or fields.sampling is None:
            halves = [[u] for u in bases]
        else:
            weighted, root_w = self._weighted, np.sqrt(fields.sampling.T)
            explained = [
                a @ weighted.a_a.reshape(-1, ranks)[in_a] / 2,
                fitted(weighted.b_b / 2, weighted.a_b[in_a] @ root),
                fitted(weighted.b_q, weighted.a_q[in_a]) + bases[2] @ weighted.q_q / 2,
            ]
            halves = []
            for u, fit in zip(bases, explained, strict=True):  # In place, since wide features are large.
                fit *= -1 / root_w
                fit += u * root_w
                halves.append([u * (1 / root_w), fit])
        is_paired = self.factors.weighted is not None
        keys = [levels, np.zeros(len(levels), np.int32)]
        if effects.equations and effects.equations.sets.any():
            keys.insert(1, effects.equations.sets[fields.columns[0]])
        else:  # One connected set holds all rows, so its tier is part of Q's.
            halves = [halves[0], [part for both in zip(*halves[1:], strict=True) for part in both]]
        return [Tier(key, _side_by_side(parts), is_paired) for key, parts in zip(keys, halves, strict=True)]


def _side_by_side(parts: list[Floats]) -> Floats:
    """Return the arrays' columns in one that is stored row by row, whatever their own order."""
    out = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)))
    return np.concatenate(parts, axis=1, out=out)


def stacks(keys: Integers, width: int) -> Iterator[tuple[Integers, Integers]]:
    """Yield some of the keys, and the rows that have each one, as (key, row). Fewer rows are filled up with −1."""
    order = np.append(np.argsort(keys, kind="stable"), -1)
    distinct, places = renumbered(keys)
    for chosen, rows in by_size(bounds_of(np.bincount(places)), width):
        yield distinct[chosen], order[rows]


def filled(values: Floats, rows: Integers) -> Floats:
    """Return the rows of an array that a stack names, with zeros where it was filled up."""
    found = values.take(rows, axis=0)
    found[rows < 0] = 0.0
    return found


def cell_keys(groups: Integers, tier: Tier) -> Integers:
    """Return a key for each pair of a group and a block of the tier."""
    return groups * np.int64(tier.keys.max() + 1) + tier.keys


def leverages(tiers: list[Tier]) -> Floats:
    """Return the diagonal of H."""
    parts = [np.einsum("if,if->i", tier.features, tier.partnered(tier.features)) for tier in tiers]
    return np.asarray(np.sum(parts, axis=0))


def own_blocks(tiers: list[Tier], rows: Integers) -> Floats:
    """Return H_gg for a stack of groups, as (group, row, row)."""
    blocks = np.zeros((*rows.shape, rows.shape[1]))
    for tier in tiers:
        features, keys = filled(tier.features, rows), tier.keys[rows]
        block = features @ tier.partnered(features).mT
        if (keys != keys[:, :1])[rows >= 0].any():
            block *= keys[:, :, None] == keys[:, None]
        blocks += block
    return blocks


def multiplier(tiers: list[Tier], groups: Integers) -> Callable[[Floats], Floats]:
    """Return a function that multiplies each of an array's rows by the groups' own blocks of H."""
    cells, places_of_rows = [], []
    for tier in tiers:
        own = [rows for _, rows in stacks(cell_keys(groups, tier), tier.features.shape[1])]
        cells.append([(rows, filled(tier.features, rows)) for rows in own])
        order = np.concatenate([rows.ravel() for rows in own])
        places = np.empty(len(groups) + 1, np.intp)  # The last takes what filled the stacks up.
        places[order] = np.arange(len(order))
        places_of_rows.append(places[:-1])

    def times(x: Floats) -> Floats:
        columns = np.ascontiguousarray(x.T)
        image = np.zeros(columns.shape)
        for tier, own, places in zip(tiers, cells, places_of_rows, strict=True):
            stacked = np.empty((sum(rows.size for rows, _ in own), len(x)))
            start = 0
            for rows, features in own:
                along = tier.partnered(columns.take(rows, axis=0).mT @ features)
                np.matmul(features, along.mT, out=stacked[start : start + rows.size].reshape(*rows.shape, -1))
                start += rows.size
            image += stacked.take(places, axis=0)
        return np.ascontiguousarray(image.T)

    return times
