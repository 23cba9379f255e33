"""The part between groups of a sum over pairs: Σ m_i m_j H_ij², for points i and j that belong to different groups.

Off its diagonal blocks M is −H. So where each row is a group, with the adjusted loading p_i on a contrast, Γ_ij² is
p_i² p_j² H_ij². The other sums can be put in the same form. A *point* is a row, or a cluster's adjusted loadings on one
contrast. It has a *multiplier* m in each *test*, which here means one of several sums that are taken at once, and H_ij
is the product of two points' *features*.

With absorbed effects, H = ΦΦ′ + B̃GB̃′ + QQ′ in the notation of `pieces`, and most features of any one point are 0. So
they come in nested *tiers*: two rows meet through Φ if they share a level of A, through B̃ if they share a
connected set, and through Q always. The points that share such a key are a *block*, and a tier is only as wide as one
of its blocks needs.

A pair first meets in some tier, and then in all above it. With a for its product in that tier and b for the sum of
those above, (a + b)² = b² + a (a + 2b). So each tier adds Σ m_i m_j a (a + 2b) within its blocks, which `block_sums`
works out. That counts the pairs within a group too, and they are then subtracted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.variance.leverage.block_sums import (
    IN_CACHE,
    block_costs,
    inner_products,
    map_with_progress,
    sum_within_blocks,
)
from leastwise.variance.leverage.route import TestKind
from leastwise.variance.leverage.stacks import stacks_by_key

MOST_FLOPS = 3e11  # that a sum may take, which is a few seconds
MOST_VALUES = 4e7  # of features, that may be held at once
_CANCELLING = 1e4  # how many times the whole sum a point's pair with itself may be, if it is to be subtracted


class Tier(NamedTuple):
    """Features through which the points with the same key meet."""

    keys: Integers | None  # one for each point, or None if all points meet
    features: Floats  # as (set, point, feature), with one set for all tests or one for each


@dataclass(frozen=True, eq=False)
class PairPoints:
    """The points of a sum over pairs, with their features and their multipliers in one or several tests."""

    tiers: Sequence[Tier]  # from the lowest
    multipliers: Floats  # as (test, point)
    is_paired: bool  # whether the two halves of each tier's features meet crosswise, as under sampling weights
    owners: Integers | None = None  # the group of each point, unless each is one by itself
    copies: Floats | None = None  # how often each occurs, if its features are scaled by the root of that
    sparse: Sequence[Any] = ()  # for each set, a sparse matrix of further features through which all points meet


def flops(points: float, width: int, tests: int, sets: int) -> float:
    """Return about how much work a sum is, if all its points meet through features of this width."""
    return 2 * min(block_costs(points, width, width, tests, sets))


def row_multipliers(loadings: Floats, test: TestKind) -> tuple[Floats, Floats | None]:
    """Return the multipliers of single rows as (test, row), and for a joint test the weights that add up its tests.

    `loadings` holds each row's adjusted loadings p_i on the contrasts, as a column. Γ_ij is M_ij p_i p_j′, so the sum
    over pairs multiplies M_ij² by

        p_is² p_js²                                   for contrast s alone,
        |p_i|² |p_j|²                                 for the shrunk F,
        (p_i′p_j)² = Σ_st (p_is p_it) (p_js p_jt)     for Hotelling's test, where s < t stands for s > t too.
    """
    if test is TestKind.SINGLE:
        return np.square(loadings), None
    if test is TestKind.SHRUNK:
        return np.einsum("si,si->i", loadings, loadings)[None], np.ones(1)
    first, second = np.triu_indices(len(loadings))
    return loadings[first] * loadings[second], np.where(first == second, 1.0, 2.0)


def between_groups(points: PairPoints, diagonal_part: Floats, threads: int) -> Floats:
    """Return the sum for each test. It will be added to the `diagonal_part`, whose size sets its precision."""
    tests, count = points.multipliers.shape
    if not count:
        return np.zeros(tests)
    if points.sparse:
        return _sum_directly(points, np.ones(count, np.bool_), threads)

    # Near leverage 1, subtracting a point's pair with itself would cancel badly. Such points are few, and their pairs
    # are summed directly. They then get a multiplier of 0.
    diagonal, magnitude = _diagonal(points)
    is_too_large = np.square(points.multipliers * magnitude) > _CANCELLING * diagonal_part[:, None]
    would_cancel = np.asarray(is_too_large.any(axis=0))
    total = np.zeros(tests)
    if would_cancel.any():
        total += _sum_directly(points, would_cancel, threads)
        points = replace(points, multipliers=points.multipliers * ~would_cancel)

    total += _sum_by_tiers(points, [tier.keys for tier in points.tiers], threads)
    if points.owners is not None:
        within_groups = _sum_by_tiers(points, [points.owners] * len(points.tiers), threads)
        return total - within_groups
    with_itself = np.square(points.multipliers * diagonal)
    if points.copies is not None:
        # A point stands for copies² pairs of observations. Only `copies` of them are of an observation with itself.
        with_itself /= points.copies
    return total - with_itself.sum(axis=1)


def _diagonal(points: PairPoints) -> tuple[Floats, Floats]:
    """Return H_ii, and a bound on the size of the terms that are summed in it, each as (set, point)."""
    diagonal: Any = 0.0
    if not points.is_paired:
        for tier in points.tiers:
            diagonal += np.einsum("spf,spf->sp", tier.features, tier.features)
        return diagonal, diagonal
    magnitude: Any = 0.0
    for tier in points.tiers:
        first, second = np.split(tier.features, 2, axis=2)
        diagonal += 2 * np.vecdot(first, second)
        magnitude += 2 * np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return diagonal, magnitude


def _sum_by_tiers(points: PairPoints, keys_by_tier: Sequence[Integers | None], threads: int) -> Floats:
    """Return the sum over all pairs that meet, a point's pair with itself included, if the tiers had these keys."""
    features = [tier.features for tier in points.tiers]
    total = np.zeros(len(points.multipliers))
    for lowest, keys in enumerate(keys_by_tier):
        total += _sum_one_tier(points, keys, features[lowest:], threads)
    return total


def _sum_one_tier(points: PairPoints, keys: Integers | None, features: list[Floats], threads: int) -> Floats:
    """Return Σ m_i m_j a (a + 2b) over the pairs that share a key. The first features give a, and the others b."""
    multipliers = points.multipliers
    if keys is None:
        one_block = [tier[:, None] for tier in features]
        return sum_within_blocks(one_block, multipliers[:, None], points.is_paired, threads)
    total = np.zeros(len(multipliers))
    values_per_point = sum(tier[:, 0].size for tier in features)
    for stack in stacks_by_key(keys, values_per_point):
        # The points that fill up a short block get a multiplier of 0, so their features do not matter.
        blocks = [tier.take(stack.rows, axis=1) for tier in features]
        total += sum_within_blocks(blocks, stack.of(multipliers).swapaxes(0, 1), points.is_paired, threads)
    return total


def _sum_directly(points: PairPoints, is_chosen: Flags, threads: int) -> Floats:
    """Return the sum over pairs from different groups of which at least one point is chosen.

    It forms the chosen points' rows of H, a band at a time, and subtracts nothing.
    """
    multipliers = points.multipliers
    count = len(is_chosen)
    chosen = np.flatnonzero(is_chosen)
    owners = np.arange(count) if points.owners is None else points.owners
    # A pair with a point that is not chosen stands for its mirror image too.
    partner_multipliers = multipliers * np.where(is_chosen, 1, 2)
    sets = len(points.tiers[0].features)
    step = max(8 * IN_CACHE // (sets * count), 32)
    sparse_partners = [_sparse_partners(matrix, points.is_paired) for matrix in points.sparse]

    def sum_band(start: int) -> Floats:
        band = chosen[start : start + step]
        hat = np.zeros((sets, len(band), count))
        for keys, features in points.tiers:
            products = inner_products(features[:, band], features, points.is_paired)
            hat += products if keys is None else products * (keys[band, None] == keys)
        for hat_of_set, matrix, partners in zip(hat, points.sparse, sparse_partners, strict=False):
            hat_of_set += (matrix[band] @ partners).toarray()
        # H is squared in place. A pair within a group is dropped, but the copies of a row are different groups.
        hat *= hat * np.where(owners[band, None] == owners, _share_of_other_copies(points, band), 1.0)
        # Σ_j m_j H_ij², as (test, point of the band)
        over_partners = partner_multipliers @ hat[0].T if sets == 1 else (hat @ partner_multipliers[..., None])[..., 0]
        return np.vecdot(over_partners, multipliers[:, band])

    return np.sum(map_with_progress(sum_band, range(0, len(chosen), step), threads), axis=0)


def _share_of_other_copies(points: PairPoints, band: Integers) -> Floats | float:
    """Return the share of the pairs among each of these points' copies that are of two different ones."""
    return 0.0 if points.copies is None else 1 - 1 / points.copies[band, None]


def _sparse_partners(matrix: Any, is_paired: bool) -> Any:
    """Return the transpose of sparse features, with each in the place of the one that it meets."""
    if is_paired:
        width = matrix.shape[1]
        halves_swapped = np.roll(np.arange(width), width // 2)
        matrix = matrix[:, halves_swapped]
    return matrix.T.tocsr()
