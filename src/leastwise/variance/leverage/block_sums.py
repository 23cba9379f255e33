"""The arithmetic of `pair_sums`: Σ m_i m_j a_ij (a_ij + 2 b_ij) over all pairs of points within each of some blocks.

Here a_ij = f_i′f_j is the product of two points' features in the lowest tier that is given, and b_ij = g_i′g_j is that
of their features in all the tiers above. A point's pair with itself is included. There are two ways to the sum.

    pair by pair  forms a and b, a band of rows at a time. Its cost is quadratic in a block's points.
    by moments    uses Σ m_i m_j (f_i′f_j)(g_i′g_j) = ‖Σ m_i f_i g_i′‖². Its cost is quadratic in the features.

Throughout, `features` is a list with an array for each tier, as (set, block, point, feature), and `multipliers` is
(test, block, point). There is one set of features for all tests, or one for each. The result has a value for each test.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.execution.progress import progress
from leastwise.execution.threads import ordered_map
from leastwise.kernels.mapped_rows import MappedRows

IN_CACHE = 1 << 16  # the values that stay in the processor's cache
_BY_ELEMENT = 20  # the multiplications of a matrix product that take as long as one step on an array's element
_WORTH_A_THREAD = 1e7  # multiplications
# With at most so many features and at least so many points, the kernel is the quicker way to moments.
_NARROW = 48
_LONG = 1000


class BlockCosts(NamedTuple):
    """About how many multiplications one block takes, each way."""

    by_pairs: float
    by_moments: float


def block_costs(points: float, lowest_width: int, width: int, tests: int, sets: int) -> BlockCosts:
    """Return the costs of a block whose points have `width` features, of which `lowest_width` are the lowest tier's."""
    by_pairs = points**2 * (sets * (width + 2 * _BY_ELEMENT) + tests) / 2
    forming_moments = points * lowest_width * (width - lowest_width / 2 + _BY_ELEMENT)
    squaring_moments = 3 * _BY_ELEMENT * lowest_width * width
    return BlockCosts(by_pairs, by_moments=tests * (forming_moments + squaring_moments))


def prefers_pairs(costs: BlockCosts) -> bool:
    """Say whether a block is quicker to sum pair by pair than by moments."""
    return costs.by_pairs < costs.by_moments


def sum_within_blocks(features: list[Floats], multipliers: Floats, is_paired: bool, threads: int) -> Floats:
    """Return the sum for each test, by the quicker way."""
    sets, blocks, points, lowest_width = features[0].shape
    width = sum(tier.shape[-1] for tier in features)
    costs = block_costs(points, lowest_width, width, len(multipliers), sets)
    if blocks * min(costs) <= _WORTH_A_THREAD:
        threads = 1
    if prefers_pairs(costs):
        return _sum_by_pairs(features, multipliers, is_paired, threads)
    return _sum_by_moments(features, multipliers, is_paired, threads)


def inner_products(left: Floats, right: Floats, is_paired: bool) -> Floats:
    """Return the product of each point on the left with each on the right. Features are on the last axis.

    Paired features (u, v) meet crosswise, as u_i′v_j + v_i′u_j.
    """
    if not is_paired:
        return left @ right.mT
    half = left.shape[-1] // 2
    products = left[..., :half] @ right[..., half:].mT
    products += left[..., half:] @ right[..., :half].mT
    return products


def map_with_progress(task: Callable[[int], Floats], starts: range, threads: int) -> list[Floats]:
    """Return a task's result for each start, and show how far the work has come."""
    if len(starts) == 1:
        return [task(starts[0])]
    results = []
    with progress("Degrees of freedom") as report:
        for result in ordered_map(task, starts, threads):
            results.append(result)
            report(len(results) / len(starts))
    return results


def _sum_by_pairs(features: list[Floats], multipliers: Floats, is_paired: bool, threads: int) -> Floats:
    """Return the sum from the upper triangle of each block's matrix of a (a + 2b)."""
    lowest, *higher_tiers = features
    sets, blocks, points, _ = lowest.shape
    # The multipliers as (set, block, point, test), so that tests which share their features are columns of one product.
    columns = np.ascontiguousarray(multipliers.transpose(1, 2, 0)[None] if sets == 1 else multipliers[..., None])
    step = max(2 * IN_CACHE // (sets * blocks * points), 64)

    def sum_band(start: int) -> Floats:
        """Sum the pairs of the next `step` points with themselves and with all later ones."""
        band = slice(start, start + step)
        terms = inner_products(lowest[:, :, band], lowest[:, :, start:], is_paired)  # a
        factor = terms  # a + 2b, once the higher tiers are in
        for tier in higher_tiers:
            factor = factor + 2 * inner_products(tier[:, :, band], tier[:, :, start:], is_paired)
        terms *= factor
        terms[..., step:] *= 2  # A pair with a later point stands for its mirror image too.
        return np.einsum("sbit,sbit->st", columns[:, :, band], terms @ columns[:, :, start:]).ravel()

    return np.sum(map_with_progress(sum_band, range(0, points, step), threads), axis=0)


def _sum_by_moments(features: list[Floats], multipliers: Floats, is_paired: bool, threads: int) -> Floats:
    """Return the sum as ‖Σ m f f′‖² + 2 ‖Σ m f g′‖², with the second term taken tier by tier."""
    sets, blocks, points, width = features[0].shape
    suits_kernel = len(features) == blocks == 1 and width <= min(_NARROW, kernels.fused_width) and points >= _LONG
    if suits_kernel and multipliers.min() >= 0:
        return _sum_by_kernel(np.ascontiguousarray(features[0][:, 0].mT), multipliers[:, 0], is_paired, threads)
    points_at_once = max(IN_CACHE // (blocks * width), 4 * width)
    tests_at_once = max(IN_CACHE // (blocks * min(points, points_at_once) * width), 1)

    def sum_some_tests(start: int) -> Floats:
        tests = slice(start, start + tests_at_once)
        tiers = [tier[tests] if sets > 1 else tier for tier in features]
        lowest = tiers[0]
        total = np.zeros(len(multipliers[tests]))
        for tier in tiers:
            moments: Any = 0.0
            for first in range(0, points, points_at_once):
                band = slice(first, first + points_at_once)
                left = lowest[:, :, band]
                right = left if tier is lowest else tier[:, :, band]
                moments += _moments(left, right, multipliers[tests, :, band])
            multiple = 1 if tier is lowest else 2
            total += _squared_norm(moments, is_paired).sum(axis=1) * multiple
        return total

    return np.concatenate(map_with_progress(sum_some_tests, range(0, len(multipliers), tests_at_once), threads))


def _sum_by_kernel(columns: Floats, multipliers: Floats, is_paired: bool, threads: int) -> Floats:
    """Return ‖Σ m f f′‖² for one block. Its features are (set, feature, point), and its multipliers (test, point)."""
    sets = [MappedRows.of(features) for features in columns]
    roots = np.sqrt(multipliers)

    def moments_of(test: int) -> Floats:
        rows = sets[test] if len(sets) > 1 else sets[0]
        return kernels.gram(rows._replace(scale=roots[test]))

    return _squared_norm(np.array(map_with_progress(moments_of, range(len(multipliers)), threads)), is_paired)


def _moments(left: Floats, right: Floats, multipliers: Floats) -> Floats:
    """Return Σ m left right′ over the points of each block, as (test, block, feature, feature)."""
    if left is not right or multipliers.min() < 0:
        return (left * multipliers[..., None]).mT @ right
    needs_no_scaling = len(left) == len(multipliers) and (multipliers == 1).all()
    scaled = left if needs_no_scaling else left * np.sqrt(multipliers[..., None])
    return scaled.mT @ scaled  # A product with its own transpose takes half the time.


def _squared_norm(moments: Floats, is_paired: bool) -> Floats:
    """Return Σ m_i m_j a_ij b_ij, from the moments Σ m f g′ between the features behind a and those behind b.

    That is the sum of their squares. With paired features, each quarter of the matrix meets the opposite one instead.
    """
    if not is_paired:
        return np.einsum("...ij,...ij->...", moments, moments)
    *leading, height, _ = moments.shape
    quarters = moments.reshape(*leading, 2, height // 2, 2, -1)
    return np.einsum("...aibj,...aibj->...", quarters, quarters[..., ::-1, :, ::-1, :])
