"""The sum between clusters, for each kind of test.

With f_gs for cluster g's features on contrast s, entry (s, t) of Γ_gh is −f_gs′f_ht. `pair_sums` gives
Σ m_i m_j (u_i′u_j)² over the points u of different clusters, with multipliers m. So each test is a choice of points:

    single contrasts    Σ Γ_gh² takes a set of points for each contrast, with one point f_gs for each cluster.
    the shrunk F        Σ ‖Γ_gh‖² takes one set, with a point f_gs for each cluster and contrast.
    Hotelling's test    ½ Σ tr(Γ_gh²) + tr(Γ_gh)² takes a set for each pair of contrasts s ≤ t.

In the last, a cluster has the points f_gs + f_gt with multiplier 1 and f_gs − f_gt with multiplier −1. Their Σ m uu′ is
2 (f_gs f_gt′ + f_gt f_gs′), so the set's sum is 8 Σ (Γ_ss Γ_tt + Γ_st Γ_ts). A sixteenth of that, over all s and t, is
the test's sum.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.threads import ordered_map
from leastwise.variance.leverage.groups.cluster_points import ClusterPoints, PointChoice
from leastwise.variance.leverage.pair_sums import MOST_FLOPS, MOST_VALUES, between_groups
from leastwise.variance.leverage.route import TestKind

_AT_ONCE = 1 << 19  # the values of dense features in the sets of points that are summed together


def _choose_points(clusters: ClusterPoints, test: TestKind, floor: float) -> Iterator[PointChoice]:
    """Yield the points that a test needs, a few sets at a time. A share over `floor` makes a cluster heavy."""
    q, count = clusters.shares.shape
    is_heavy = clusters.shares > floor
    if test is TestKind.SHRUNK:
        rows = np.flatnonzero(is_heavy)
        yield PointChoice(rows[None], clusters=rows % count)
        return
    step = max(_AT_ONCE // (count * clusters.width), 1)
    if test is TestKind.SINGLE:
        for start in range(0, q, step):
            contrasts = np.arange(start, min(start + step, q))
            heavy = np.flatnonzero(is_heavy[contrasts].any(axis=0))
            yield PointChoice(contrasts[:, None] * count + heavy)
        return
    cluster_of_point = np.tile(np.arange(count), 2)
    signs = np.repeat([1.0, -1.0], count)
    pairs = np.array(np.triu_indices(q))  # (2, pair)
    for start in range(0, pairs.shape[1], step):
        rows, other_rows = pairs[:, start : start + step, None] * count + cluster_of_point
        yield PointChoice(rows, cluster_of_point, other_rows, signs)


def _is_affordable(clusters: ClusterPoints, choices: list[PointChoice]) -> bool:
    """Say whether each choice's features fit in memory, and all can be summed in good time."""
    width = clusters.width  # This fills the caches that the threads will share.
    work = 0.0
    for choice in choices:
        sets, points = choice.rows.shape
        if sets * points * width > MOST_VALUES:
            return False
        work += clusters.work(sets, points)
    return work <= MOST_FLOPS


def between_clusters(
    clusters: ClusterPoints, test: TestKind, diagonal: Floats, floor: float, threads: int
) -> Floats | None:
    """Return the sum between distinct clusters, or None if it would take too long.

    Like `diagonal`, to which it will be added, it has a value for each single contrast or one for a set.
    """
    choices = list(_choose_points(clusters, test, floor))
    if not _is_affordable(clusters, choices):
        return None
    threads_per_choice = threads if len(choices) == 1 else 1

    def sum_choice(choice: PointChoice) -> Floats:
        if not choice.rows.size:
            return np.zeros(len(choice.rows))
        contrasts = choice.rows[:, 0] // clusters.count
        added_to = diagonal[contrasts] if test is TestKind.SINGLE else diagonal
        return between_groups(clusters.points(choice), added_to, threads_per_choice)

    sums = np.concatenate(list(ordered_map(sum_choice, choices, threads)))
    if test is not TestKind.HOTELLING:
        return sums
    s, t = np.triu_indices(len(clusters.shares))
    weights = np.where(s == t, 1 / 16, 2 / 16)  # The pair (s, t) stands for (t, s) too.
    return sums @ weights[:, None]
