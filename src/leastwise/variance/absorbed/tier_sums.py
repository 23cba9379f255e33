"""Σ Γ_gh² over pairs of distinct groups, from the hat matrix's tiers, for all contrasts at once.

A pair of groups first meets in some tier, and then in all those above. With a for its product in that tier and b for
the sum of those above, (a + b)² = b² + a (a + 2b). So each tier adds Σ a (a + 2b) over the pairs within its blocks.
"""

from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.execution.reduction import add
from leastwise.variance.absorbed.adjuster import Adjusted, Adjuster
from leastwise.variance.absorbed.hat_factors import renumbered
from leastwise.variance.absorbed.pieces import Piece
from leastwise.variance.absorbed.sweep import Sweeper
from leastwise.variance.absorbed.tiers import WIDEST, Tier, cell_keys, filled, leverages, stacks

_IN_CACHE = 1 << 18  # values
_MOST_VALUES = 2e7
_HIGH = 1e3  # 1 / (1 − leverage)
_BY_ELEMENT = 20  # the multiplications of a matrix product that take as long as one step on an array's element


class _Meeting(NamedTuple):
    """How the features of one tier and those above it meet."""

    own: int  # the number of the tier's own features, which come first
    partners: Integers

    @property
    def factors(self) -> Floats:
        return np.where(np.arange(len(self.partners)) < self.own, 1.0, 2.0)


def _by_moments(features: Floats, masses: Floats, meeting: _Meeting) -> Floats:
    tests, own, partners = len(masses), meeting.own, meeting.partners
    is_top = own == features.shape[3]
    features = np.broadcast_to(features, (tests, *features.shape[1:]))
    step = max(_IN_CACHE // features[0].size, 1)
    sums = []
    for chosen in (slice(start, start + step) for start in range(0, tests, step)):
        if is_top:  # A product with its own transpose takes half the time.
            scaled = features[chosen] * np.sqrt(masses[chosen, ..., None])
            moments = scaled.mT @ scaled
        else:
            moments = (features[chosen, ..., :own] * masses[chosen, ..., None]).mT @ features[chosen]
        mirrored = moments.take(partners[:own], axis=2).take(partners, axis=3)
        sums.append(np.einsum("tbij,tbij->tj", moments, mirrored) @ meeting.factors)
    return np.concatenate(sums)


def _by_pairs(features: Floats, masses: Floats, meeting: _Meeting) -> Floats:
    own, size = meeting.own, features.shape[2]
    mirrored = (features.take(meeting.partners, axis=3) * meeting.factors).mT
    # Tests that share their features are columns of one product. The others each have their own.
    columns = np.ascontiguousarray(masses.transpose(1, 2, 0)[None] if len(features) == 1 else masses[..., None])
    total = np.zeros(len(masses))
    step = max(_IN_CACHE // features[..., 0].size, 32)
    for start in range(0, size, step):
        band, later = features[:, :, start : start + step], mirrored[..., start:]
        products = band @ later
        products *= products if own == features.shape[3] else band[..., :own] @ later[..., :own, :]
        products[..., step:] *= 2  # A pair with a later row stands for its mirror image too.
        along = products @ columns[:, :, start:]
        total += np.einsum("sbit,sbit->st", columns[:, :, start : start + step], along).ravel()
    return total


def _over_all_pairs(tiers: list[Tier], masses: Floats) -> Floats:
    """Return Σ_ij m_i m_j H_ij² for each column of masses. Features are (row, 1 or each test, feature)."""
    tiers = [tier for tier in tiers if tier.features.size]
    widths = [tier.features.shape[2] for tier in tiers]
    starts = np.cumsum([0, *widths[:-1]])
    partners = np.concatenate([tier.partners + start for tier, start in zip(tiers, starts, strict=True)])
    tests, sets = masses.shape[1], tiers[0].features.shape[1]
    total = np.zeros(tests)
    for place, (tier, start, own) in enumerate(zip(tiers, starts, widths, strict=True)):
        meeting = _Meeting(own, partners[start:] - start)
        width = len(meeting.partners)
        for _, rows in stacks(tier.keys, sets * width):
            size = rows.shape[1]
            by_pairs = size * (sets * (width + own + 2 * _BY_ELEMENT) + tests) / 2
            by_moments = tests * width * (own + _BY_ELEMENT + 3 * _BY_ELEMENT * own / size)
            summed = _by_pairs if by_pairs < by_moments else _by_moments
            above = [t.features[None] if size == len(masses) else t.features.take(rows, axis=0) for t in tiers[place:]]
            stack = above[0] if len(above) == 1 else np.concatenate(above, axis=3)
            total += summed(np.moveaxis(stack, 2, 0), np.moveaxis(filled(masses, rows), 2, 0), meeting)
    return total


def _between_rows(tiers: list[Tier], masses: Floats, copies: Floats) -> Floats:
    """Return Σ m_i m_j H_ij² over distinct rows and distinct copies of a row, for each column of masses."""
    itself = np.square(leverages(tiers)) / copies @ np.square(masses)
    shared = [tier._replace(features=tier.features[:, None]) for tier in tiers]
    return np.asarray(_over_all_pairs(shared, masses) - itself)


def _between_clusters(tiers: list[Tier], jointly: bool) -> Floats:
    """Return Σ Γ_gh² over distinct clusters for each contrast, or if `jointly`, Σ ‖Γ_gh‖² for them together."""
    count, contrasts, _ = tiers[0].features.shape
    if not jointly:
        own = sum(np.einsum("gcf,gcf->gc", tier.features, tier.partnered(tier.features)) for tier in tiers)
        return np.asarray(_over_all_pairs(tiers, np.ones((count, contrasts))) - np.square(own).sum(axis=0))
    own = sum(tier.features @ tier.partnered(tier.features).mT for tier in tiers)
    as_rows = [
        Tier(tier.keys.repeat(contrasts), tier.features.reshape(count * contrasts, 1, -1), tier.is_paired)
        for tier in tiers
    ]
    return np.asarray(_over_all_pairs(as_rows, np.ones((count * contrasts, 1))) - np.square(own).sum())


class _Cells(NamedTuple):
    """The rows that share both a cluster and a block of one tier."""

    clusters: Integers
    keys: Integers
    sums: Floats  # P′F, as (cell, contrast, feature)


def _cells_of(tier: Tier, piece: Piece, loadings: Floats) -> list[_Cells]:
    found = []
    for cells, rows in stacks(cell_keys(piece.groups, tier), tier.features.shape[1] + loadings.shape[1]):
        groups, keys = np.divmod(cells, tier.keys.max() + 1)
        found.append(_Cells(piece.names[groups], keys, filled(loadings, rows).mT @ tier.features.take(rows, axis=0)))
    return found


def _tier_of_clusters(parts: list[_Cells], is_paired: bool) -> Tier:
    """Return a tier whose rows are the clusters.

    If some cluster lies in several of the blocks, each block gets features of its own, in a tier that holds them all.
    """
    cells = _Cells(*map(np.concatenate, zip(*parts, strict=True)))
    clusters, places = renumbered(cells.clusters)
    blocks, columns = renumbered(cells.keys)
    keys = np.zeros(len(clusters), np.int64)
    if len(clusters) == len(places):
        keys[places] = columns
        blocks, columns = blocks[:1], 0 * columns
    features = np.zeros((len(clusters), *cells.sums.shape[1:], len(blocks)))
    features[places, :, :, columns] = cells.sums
    return Tier(keys, features.reshape(*features.shape[:2], -1), is_paired)


class _Summary(NamedTuple):
    own: Floats  # Σ ‖Γ_gg‖² for each test
    is_high: list[bool]  # whether some leverage is so near 1 that the sums would cancel
    tiers: list[Any]  # for each chunk of rows: its tiers, masses and copies, or each tier's cells


def _summarise(adjuster: Adjuster, contrasts: Floats, jointly: bool, piece: Piece, adjusted: Adjusted) -> _Summary:
    assert adjuster.tiers
    loadings, left, right = (part.T @ contrasts for part in adjusted[:3])
    lengths, seen = np.square(loadings), left * right
    if piece.bounds is not None:
        lengths, seen = (np.add.reduceat(part, piece.bounds[:-1]) for part in (lengths, seen))
    if jointly:
        lengths, seen = (part.sum(axis=1, keepdims=True) for part in (lengths, seen))
    copies = np.ones(len(piece.names)) if piece.copies is None else piece.copies
    own, is_high = copies @ np.square(seen), [bool((lengths > _HIGH * seen + 1e-30).any())]
    if piece.bounds is None:
        return _Summary(own, is_high, [(adjuster.tiers.of(piece), lengths, copies)])
    found = []
    for groups in adjuster.chunks(piece, np.arange(len(piece.names))):
        part = piece.take(groups)
        # Where A is nested in the clusters, it joins none of them.
        tiers = adjuster.tiers.of(part)[adjuster.factors.nested :]
        found.append([_cells_of(tier, part, loadings[piece.rows_of(groups)]) for tier in tiers])
    return _Summary(own, is_high, found)


def _is_affordable(sweeper: Sweeper, groups: int, contrasts: int) -> bool:
    tiers, factors = sweeper.adjuster.tiers, sweeper.adjuster.factors
    if tiers is None or tiers.width > WIDEST:
        return False
    if not sweeper.pieces.clusters:
        return groups * (tiers.width + contrasts) <= _MOST_VALUES
    spelt_out = 0 if factors.nested else 2 * factors.effects.whitening[0].size
    rows = sweeper.pieces.scores.sample.census.rows
    return rows * tiers.width <= _MOST_VALUES and groups * contrasts * (factors.width + spelt_out) <= _MOST_VALUES


def pair_sums(sweeper: Sweeper, groups: int, contrasts: Floats, least: Floats, jointly: bool) -> Floats | None:
    """Return Σ_gh ‖Γ_gh‖² for each contrast, or if `jointly` for them together, given `least` for g = h.

    It gives None where the features would take too much memory, or a leverage near 1 would cost digits.
    """
    if not _is_affordable(sweeper, groups, contrasts.shape[1]):
        return None
    own, is_high, parts = reduce(add, sweeper.map(partial(_summarise, sweeper.adjuster, contrasts, jointly)))
    if any(is_high):
        return None
    if sweeper.pieces.clusters:
        is_paired = sweeper.adjuster.factors.weighted is not None
        tiers = [_tier_of_clusters(list(chain(*cells)), is_paired) for cells in zip(*parts, strict=True)]
        tiers.sort(key=lambda tier: not tier.keys.any())
        return np.asarray((least if jointly else own) + _between_clusters(tiers, jointly))
    each, masses, copies = zip(*parts, strict=True)
    tiers = [
        Tier(np.concatenate([t.keys for t in same]), np.concatenate([t.features for t in same]), same[0].is_paired)
        for same in zip(*each, strict=True)
    ]
    del parts, each  # The features are large, and now held twice.
    return np.asarray(own + _between_rows(tiers, np.concatenate(masses), np.concatenate(copies)))
