"""The one sum over pairs: Σ m_i m_j H_ij², for points i and j that belong to different groups.

A *point* is a row, or a cluster's adjusted loadings on one contrast. It has a mass m in each test, and H_ij is the
product of two points' features. Those come in nested *tiers*: two rows meet through A's basis if they share a level of
A, through B̃ if they share a connected set, and through Q always. A tier is only as wide as one of its blocks.

A pair first meets in some tier, and then in all above it. With a for its product in that tier and b for the sum of
those above, (a + b)² = b² + a (a + 2b). So each tier adds Σ m_i m_j a (a + 2b) within its blocks, which is taken pair
by pair in a small block and through moments of the features in a large one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.execution.progress import progress
from leastwise.execution.threads import ordered_map
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.leverage.route import Test
from leastwise.variance.leverage.stacks import stacks_by_key

MOST_FLOPS = 3e11  # that a sum may take, which is a few seconds
MOST_VALUES = 4e7  # of features, that may be held at once
_IN_CACHE = 1 << 16  # values
_BY_ELEMENT = 20  # the multiplications of a matrix product that take as long as one step on an array's element
_NARROW, _LONG = 48, 1000  # features and points, for which the kernel is the quicker way to moments
_WORTH_A_THREAD = 1e7  # multiplications
_CANCELLING = 1e4  # how many times the whole sum a point's pair with itself may be, if it is to be subtracted


class Tier(NamedTuple):
    """Features through which the points with the same key meet. With no keys, all do."""

    keys: Integers | None
    features: Floats  # as (set, point, feature), with one set for all tests or one for each


@dataclass(frozen=True, eq=False)
class Points:
    """Some points, for one or several tests."""

    tiers: Sequence[Tier]  # from the lowest
    masses: Floats  # as (test, point)
    is_paired: bool  # whether the two halves of each tier's features meet crosswise, as under sampling weights
    owners: Integers | None = None  # the group of each point, unless each is one by itself
    copies: Floats | None = None  # how often each occurs, if its features are scaled by the root of that
    sparse: Sequence[Any] = ()  # for each set, a sparse matrix of further features through which all points meet


def _costs(size: float, own: int, width: int, tests: int, sets: int) -> tuple[float, float]:
    """Return the multiplications for a block of points, pair by pair and by moments."""
    by_pairs = size**2 * (sets * (width + 2 * _BY_ELEMENT) + tests) / 2
    by_moments = tests * (size * own * (width - own / 2 + _BY_ELEMENT) + 3 * _BY_ELEMENT * own * width)
    return by_pairs, by_moments


def flops(points: float, width: int, tests: int, sets: int) -> float:
    """Return about how much work a sum is, if all its points meet through features of this width."""
    return 2 * min(_costs(points, width, width, tests, sets))


def prefers_pairs(size: int, own: int, width: int, tests: int, sets: int) -> bool:
    """Say whether a block of points is quicker to sum pair by pair than by moments."""
    by_pairs, by_moments = _costs(size, own, width, tests, sets)
    return by_pairs < by_moments


def _meet(left: Any, right: Any, is_paired: bool) -> Any:
    """Return the product of each point on the left with each on the right. Features are on the last axis."""
    if not is_paired:
        return left @ right.mT
    half = left.shape[-1] // 2
    products = left[..., :half] @ right[..., half:].mT
    products += left[..., half:] @ right[..., :half].mT
    return products


def _total(task: Callable[[int], Floats], starts: range, threads: int) -> list[Floats]:
    """Return a task's answer for each start, and show how far the work has come."""
    if len(starts) == 1:
        return [task(starts[0])]
    answers = []
    with progress("Degrees of freedom") as report:
        for answer in ordered_map(task, starts, threads):
            answers.append(answer)
            report(len(answers) / len(starts))
    return answers


def _by_pairs(features: list[Floats], masses: Floats, is_paired: bool, threads: int) -> Floats:
    """Sum within blocks. Each tier's features are (set, block, point, feature), and the masses (test, block, point)."""
    own, *above = features
    sets, blocks, size, _ = own.shape
    # Tests that share their features are columns of one product. The others each have their own.
    columns = np.ascontiguousarray(masses.transpose(1, 2, 0)[None] if sets == 1 else masses[..., None])
    step = max(2 * _IN_CACHE // (sets * blocks * size), 64)

    def band(start: int) -> Floats:
        rows = slice(start, start + step)
        products = _meet(own[:, :, rows], own[:, :, start:], is_paired)
        whole = products
        for higher in above:
            whole = whole + 2 * _meet(higher[:, :, rows], higher[:, :, start:], is_paired)
        products *= whole
        products[..., step:] *= 2  # A pair with a later point stands for its mirror image too.
        return np.asarray(np.einsum("sbit,sbit->st", columns[:, :, rows], products @ columns[:, :, start:]).ravel())

    return np.asarray(np.sum(_total(band, range(0, size, step), threads), axis=0))


def _moments(left: Floats, right: Floats, masses: Floats) -> Floats:
    """Return Σ m left right′ over the points of each block, as (test, block, feature, feature)."""
    if left is not right or masses.min() < 0:
        return np.asarray((left * masses[..., None]).mT @ right)
    is_scaled = len(left) == len(masses) and (masses == 1).all()
    scaled = left if is_scaled else left * np.sqrt(masses[..., None])
    return np.asarray(scaled.mT @ scaled)  # A product with its own transpose takes half the time.


def _squared(moments: Floats, is_paired: bool) -> Floats:
    """Return Σ m_i m_j a b over pairs, from the moments between the features behind a and those behind b."""
    if not is_paired:
        return np.einsum("...ij,...ij->...", moments, moments)
    quarters = moments.reshape(*moments.shape[:-2], 2, moments.shape[-2] // 2, 2, -1)
    return np.einsum("...aibj,...aibj->...", quarters, quarters[..., ::-1, :, ::-1, :])


def _by_fused_moments(columns: Floats, masses: Floats, is_paired: bool, threads: int) -> Floats:
    """Sum within one block whose few features stand as (set, feature, point), by the kernel."""
    linears = [MappedRows.of(own) for own in columns]
    roots = np.sqrt(masses)

    def moments(test: int) -> Floats:
        return kernels.gram(linears[test % len(linears)]._replace(scale=roots[test]))

    return _squared(np.array(_total(moments, range(len(masses)), threads)), is_paired)


def _by_moments(features: list[Floats], masses: Floats, is_paired: bool, threads: int) -> Floats:
    """Sum within blocks, given the same arrays as `_by_pairs`."""
    sets, blocks, size, width = features[0].shape
    points = max(_IN_CACHE // (blocks * width), 4 * width)
    step = max(_IN_CACHE // (blocks * min(size, points) * width), 1)
    is_fused = len(features) == blocks == 1 and width <= min(_NARROW, kernels.fused_width) and size >= _LONG
    if is_fused and masses.min() >= 0:
        return _by_fused_moments(np.ascontiguousarray(features[0][:, 0].mT), masses[:, 0], is_paired, threads)

    def some_tests(start: int) -> Floats:
        tests = slice(start, start + step)
        chosen = [tier[tests] if sets > 1 else tier for tier in features]
        total = np.zeros(len(masses[tests]))
        for tier in chosen:
            moments: Any = 0.0
            for band in (slice(first, first + points) for first in range(0, size, points)):
                own = chosen[0][:, :, band]
                moments += _moments(own, own if tier is chosen[0] else tier[:, :, band], masses[tests, :, band])
            total += _squared(moments, is_paired).sum(axis=1) * (1 if tier is chosen[0] else 2)
        return total

    return np.concatenate(_total(some_tests, range(0, len(masses), step), threads))


def _within_blocks(features: list[Floats], masses: Floats, is_paired: bool, threads: int) -> Floats:
    """Return Σ m_i m_j a (a + 2b) within blocks, where a comes from the first features and b from the others."""
    sets, blocks, size, own = features[0].shape
    shape = size, own, sum(tier.shape[3] for tier in features), len(masses), sets
    threads = threads if blocks * min(_costs(*shape)) > _WORTH_A_THREAD else 1
    return (_by_pairs if prefers_pairs(*shape) else _by_moments)(features, masses, is_paired, threads)


def _by_keys(keys: Integers | None, features: list[Floats], points: Points, threads: int) -> Floats:
    """Return what `_within_blocks` gives for the blocks of points that share a key."""
    masses = points.masses
    if keys is None:
        return _within_blocks([tier[:, None] for tier in features], masses[:, None], points.is_paired, threads)
    total = np.zeros(len(masses))
    for stack in stacks_by_key(keys, sum(tier[:, 0].size for tier in features)):
        stacked = [tier.take(stack.rows, axis=1) for tier in features]
        total += _within_blocks(stacked, stack.of(masses).swapaxes(0, 1), points.is_paired, threads)
    return total


def _from_each_tier(points: Points, keys: Sequence[Integers | None], threads: int) -> Floats:
    """Return the sum over all pairs that meet, a point's pair with itself included, if the tiers had these keys."""
    features = [tier.features for tier in points.tiers]
    return np.asarray(sum(_by_keys(own, features[place:], points, threads) for place, own in enumerate(keys)))


def _with_itself(points: Points) -> tuple[Floats, Floats]:
    """Return H_ii, and a bound on the terms that are summed in it, each as (set, point)."""
    diagonal: Any = 0.0
    size: Any = 0.0
    for _, features in points.tiers:
        if points.is_paired:
            first, second = np.split(features, 2, axis=2)
            diagonal += 2 * np.vecdot(first, second)
            size += 2 * np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
        else:
            size = diagonal = diagonal + np.einsum("spf,spf->sp", features, features)
    return diagonal, size


def _directly(points: Points, is_chosen: Flags, threads: int) -> Floats:
    """Return the sum over pairs from different groups of which at least one point is chosen. Nothing is subtracted."""
    masses, count = points.masses, len(is_chosen)
    chosen = np.flatnonzero(is_chosen)
    owners = np.arange(count) if points.owners is None else points.owners
    partners = masses * (2 - is_chosen)  # A pair with a point that is not chosen stands for its mirror image too.
    sets = len(points.tiers[0].features)
    step = max(8 * _IN_CACHE // (sets * count), 32)
    mirrored = [_mirrored(matrix, points.is_paired) for matrix in points.sparse]

    def band(start: int) -> Floats:
        rows = chosen[start : start + step]
        products = np.zeros((sets, len(rows), count))
        for keys, features in points.tiers:
            own = _meet(features[:, rows], features, points.is_paired)
            products += own if keys is None else own * (keys[rows, None] == keys)
        for own, matrix, transposed in zip(products, points.sparse, mirrored, strict=False):
            own += (matrix[rows] @ transposed).toarray()
        # The copies of a row are different groups.
        products *= products * np.where(owners[rows, None] == owners, _other_copies(points, rows), 1.0)
        along = partners @ products[0].T if sets == 1 else (products @ partners[..., None])[..., 0]
        return np.asarray(np.vecdot(along, masses[:, rows]))

    return np.asarray(np.sum(_total(band, range(0, len(chosen), step), threads), axis=0))


def _other_copies(points: Points, rows: Integers) -> Floats | float:
    """Return the share of the pairs among a point's copies that are of two different ones."""
    return 0.0 if points.copies is None else 1 - 1 / points.copies[rows, None]


def _mirrored(matrix: Any, is_paired: bool) -> Any:
    """Return the transpose of sparse features, with each in the place of the one that it meets."""
    width = matrix.shape[1]
    return (matrix[:, np.roll(np.arange(width), width // 2)] if is_paired else matrix).T.tocsr()


def between_groups(points: Points, own_part: Floats, threads: int) -> Floats:
    """Return the sum for each test. `own_part` is the size of what it will be added to, and so sets its precision."""
    count = points.masses.shape[1]
    if not count:
        return np.zeros(len(points.masses))
    if points.sparse:
        return _directly(points, np.ones(count, np.bool_), threads)
    diagonal, size = _with_itself(points)
    total = np.zeros(len(points.masses))
    # Near leverage 1, subtracting a point's pair with itself would cancel badly. Such points are few.
    is_high = np.asarray((np.square(points.masses * size) > _CANCELLING * own_part[:, None]).any(axis=0))
    if is_high.any():
        total += _directly(points, is_high, threads)
        points = replace(points, masses=points.masses * ~is_high)
    total += _from_each_tier(points, [tier.keys for tier in points.tiers], threads)
    if points.owners is not None:
        return total - _from_each_tier(points, [points.owners] * len(points.tiers), threads)
    itself = np.square(points.masses * diagonal)
    return np.asarray(total - (itself if points.copies is None else itself / points.copies).sum(axis=1))


def row_masses(loadings: Floats, test: Test) -> tuple[Floats, Floats | None]:
    """Return the masses of rows with these adjusted loadings, and for a set the weights that add up its tests."""
    if test is Test.SINGLE:
        return np.square(loadings), None
    if test is Test.SHRUNK:
        return np.einsum("si,si->i", loadings, loadings)[None], np.ones(1)
    first, second = np.triu_indices(len(loadings))
    return loadings[first] * loadings[second], np.where(first == second, 1.0, 2.0)
