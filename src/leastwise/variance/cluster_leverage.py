"""Each cluster's block of the hat matrix, in whichever form is smaller.

The block Q_g Q_g′ has the same non-zero eigenvalues as the k × k matrix H_g = Q_g′Q_g, and Q_g′ f(Q_g Q_g′) equals
f(H_g) Q_g′. So a large cluster is held as its cross-products, and a small one as its rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.execution.reduction import R, Reduction, add
from leastwise.execution.sums import GroupSums
from leastwise.execution.threads import ordered_map
from leastwise.kernels import indexed
from leastwise.kernels.absorbing import gather
from leastwise.kernels.linear import FULL_LEVERAGE, Linear
from leastwise.notes import Note
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.covariance import span_of
from leastwise.variance.hat import Hat, excess
from leastwise.variance.scores import summable
from leastwise.variance.squares import upper_pairs

SERIES_LIMIT = 0.05
_SMALL = 1 << 20  # values
_FEW = 200  # clusters, among which the slowest sets the length of the series


def _by_series(hat: Floats, power: float, divided: bool, terms: int) -> Floats:
    """Return a batch's adjustment by Horner's rule."""
    coefficients = np.cumprod([1.0, *((power + order) / (order + 1) for order in range(max(terms, 2)))])[divided:]
    total = hat * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        np.einsum("gii->gi", total)[:] += coefficient
        total = hat @ total
    np.einsum("gii->gi", total)[:] += coefficients[0]
    return np.asarray(total)


def _by_eigenvectors(spectrum: tuple[Floats, Floats], power: float, divided: bool) -> tuple[Floats, Floats]:
    """Return a batch's adjustment, and each cluster's largest leverage below 1."""
    values, vectors = spectrum
    visible = values < FULL_LEVERAGE
    scales = excess(values, power) if divided else visible * (1 - values * visible) ** -power
    return vectors * scales[:, None, :] @ vectors.swapaxes(1, 2), np.abs(values * visible).max(axis=1)


@dataclass(frozen=True, eq=False)
class Batch:
    """Clusters of one shape, stacked on the first axis. H_g = outer @ inner, and the score is outer @ residual."""

    codes: Integers
    outer: Floats | None  # Z_g′, or None for the identity
    inner: Floats  # Z_g, or H_g
    residual: Floats  # e_g, or Z_g′e_g, as a column
    signs: Floats | None = None
    _adjustments: dict[tuple[float, bool], tuple[Floats, Floats]] = field(default_factory=dict)

    @staticmethod
    def of_rows(codes: Integers, rows: Floats, signs: Floats | None) -> "Batch":
        z = np.ascontiguousarray(rows[:, :, :-1])
        return Batch(codes, z.swapaxes(1, 2), z, rows[:, :, -1:], signs)

    def lift(self, values: Floats) -> Floats:
        return values if self.outer is None else self.outer @ values

    def signed(self) -> Floats:
        return self.inner if self.signs is None else self.inner * self.signs

    @cached_property
    def hat(self) -> Floats:
        return self.inner if self.outer is None else self.signed() @ self.outer

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.hat)
        return values, vectors

    def adjustment(self, power: float, divided: bool = False) -> tuple[Floats, Floats]:
        """The pseudo-inverse of (I − hat)^power, and a bound on each cluster's largest leverage below 1.

        `divided` takes I off the former, and divides it by the hat.
        """
        if (power, divided) not in self._adjustments:
            self._adjustments[power, divided] = self._adjustment(power, divided)
        return self._adjustments[power, divided]

    def _adjustment(self, power: float, divided: bool) -> tuple[Floats, Floats]:
        hat = self.hat
        size = np.sqrt(np.einsum("gij,gij->g", hat, hat))
        if 2 * np.count_nonzero(size >= SERIES_LIMIT) >= len(size):
            return _by_eigenvectors(self.spectrum, power, divided)
        # The binomial series reaches full precision in a few products, at a tenth of the cost of eigenvectors.
        orders = np.log(1e-17) / np.log(np.clip(size, 1e-17, SERIES_LIMIT))
        usual = int(np.quantile(orders, 0.9, method="higher") if len(size) > _FEW else orders.max()) + 1
        adjustment = _by_series(hat, power, divided, usual)
        if len(slow := np.flatnonzero((orders >= usual) | (size >= SERIES_LIMIT))):
            adjustment[slow], size[slow] = _by_eigenvectors(np.linalg.eigh(hat[slow]), power, divided)
        return adjustment, size

    def along(self, contrasts: Floats) -> Floats:
        """inner @ contrasts, as one product and not one for each cluster."""
        return (self.inner.reshape(-1, len(contrasts)) @ contrasts).reshape(*self.inner.shape[:2], contrasts.shape[1])

    def adjusted(self, scores: Floats, power: float) -> Floats:
        """Any columns of scores in the basis Z, as (cluster, coordinate, column), corrected for leverage."""
        if self.outer is None:
            return self.adjustment(power)[0] @ scores
        return scores + self.outer @ (self.adjustment(power, divided=True)[0] @ (self.signed() @ scores))


def _stand_ins(products: Floats) -> Floats:
    """For each cluster, a few rows with the same cross-products as its own."""
    sizes = np.sqrt(np.einsum("gii->gi", products))[:, None, :]
    scaled = products / (units := np.where(sizes > 0, sizes, 1.0)) / units.mT
    try:  # They are often singular, and a ridge of about their rounding gets past that as a rule.
        root = np.linalg.cholesky(scaled + 1e-14 * np.eye(scaled.shape[1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        root = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
    return np.asarray(root.swapaxes(1, 2) * sizes)


@dataclass(frozen=True, eq=False)
class Held:
    """Every cluster of a sample."""

    k: int
    large: Integers  # the codes of the clusters in `table`
    table: Floats  # the upper triangle of each one's [Q e]′[Q e]
    codes: Integers  # the cluster of each row in `rows`
    rows: Floats
    count: int
    signs: Floats | None = None

    @staticmethod
    def of_grams(hat: Hat, halves: Floats, codes: Integers) -> "Held":
        """From cross-products of [X e]. A cluster needs a row only for each column that is not 0 all over it."""
        assert hat.in_slots
        unused, copies = np.einsum("gii->gi", halves[0])[codes] == 0, range((len(halves) + 1) // 2)
        used = np.argsort(unused, axis=1, kind="stable")[:, : unused.shape[1] - unused.sum(axis=1).min()]
        own = indexed.completed(halves[:, codes[:, None, None], used[:, :, None], used[:, None, :]])
        rows = _stand_ins(np.block([[own[a + b] for a in copies] for b in copies]))
        rows = rows @ hat.in_slots[1][np.hstack([used + copy * unused.shape[1] for copy in copies])]
        table, owners = np.empty((0, len(upper_pairs(hat.width + 1)[0]))), codes.repeat(rows.shape[1])
        return Held(hat.width, codes[:0], table, owners, rows.reshape(len(owners), -1), len(codes), hat.signs)

    def batches(self, work: int = 0, room: int = 0) -> Iterator[Batch]:
        """As many clusters as fit in the cache, or in `room`, with `work` more values for each."""
        return iter(self._all) if self.is_small and self.count * work <= _SMALL else self._batches(work, room)

    def total(self, summarise: Callable[[Batch], R], threads: int, work: int, room: int = 0) -> R:
        """Waking a thread takes longer than a few thousand small rows do."""
        threads = threads if self.table.size + self.rows.size > _SMALL // 32 else 1
        return reduce(add, ordered_map(summarise, self.batches(work, room), threads))

    @property
    def is_small(self) -> bool:
        return 2 * self.table.size + self.rows.size <= _SMALL

    @cached_property
    def _all(self) -> list[Batch]:
        """Kept, with the eigenvectors that any of them have needed."""
        return list(self._batches(0, _SMALL))

    def _batches(self, work: int, room: int) -> Iterator[Batch]:
        k, room = self.k, max(room, 1 << 19)
        step = max(room // (k * k + work), 1)
        if len(self.large):
            place, upper = np.zeros((k + 1, k + 1), dtype=np.intp), upper_pairs(k + 1)
            place[upper] = place.T[upper] = np.arange(len(upper[0]))
        for start in range(0, len(self.large), step):
            codes, products = self.large[start : start + step], self.table[start : start + step]
            if self.signs is None:
                yield Batch(codes, None, products.take(place[:k, :k], axis=1), products.take(place[:k, k:], axis=1))
            else:  # With signs, only the form by rows is symmetric.
                yield Batch.of_rows(codes, _stand_ins(products[:, place]), self.signs)
        if not len(self.codes):
            return
        order, sizes = np.argsort(self.codes, kind="stable"), np.bincount(self.codes)
        # Rows of zeros change nothing, and bring clusters of about one size into one batch.
        starts, padded = sizes.cumsum() - sizes, np.where(sizes > 8, -(-sizes // 4) * 4, sizes)
        for size in np.unique(padded[sizes > 0]):
            members, step = np.flatnonzero(padded == size), max(room // (size * k + work), 1)
            for codes in (members[start : start + step] for start in range(0, len(members), step)):
                rows = self.rows.take(order.take(starts[codes, None] + np.arange(size), mode="clip"), axis=0)
                if size > 8:
                    rows[np.arange(size) >= sizes[codes, None]] = 0.0
                yield Batch.of_rows(codes, rows, self.signs)

    @cached_property
    def _traces(self) -> tuple[Floats, Any]:
        """Of H_g: for the clusters in the table, and by code for the others."""
        q, diagonal = self.rows[:, :-1], np.equal(*upper_pairs(self.k + 1))
        diagonal[-1] = False
        return self.table @ diagonal.astype(np.float64), np.bincount(self.codes, np.einsum("ij,ij->i", q, q))

    @property
    def leverage(self) -> float:
        """A bound on every cluster's."""
        return max(float(traces.max(initial=0.0)) for traces in self._traces)

    def blind(self) -> tuple[Floats | None, list[int]]:
        """The directions that lie wholly in one cluster, and those clusters."""
        if self.leverage < FULL_LEVERAGE:
            return None, []
        full, heavy = self._traces[0] >= FULL_LEVERAGE, (self._traces[1] >= FULL_LEVERAGE)[self.codes]
        suspects = (
            self
            if self.is_small
            else Held(self.k, self.large[full], self.table[full], self.codes[heavy], self.rows[heavy], 0)
        )
        directions, owners = [np.empty((0, self.k))], set()
        for batch in suspects.batches():
            values, vectors = batch.spectrum
            cluster, index = np.nonzero(values >= FULL_LEVERAGE)
            own = vectors[cluster, :, index]
            directions.append(own if batch.outer is None else (own[:, None] @ batch.inner[cluster])[:, 0])
            owners.update(batch.codes[cluster].tolist())
        return span_of(np.concatenate(directions).T), sorted(owners)


def suits_slots(sample: Sample, clusters: Clusters, width: int) -> bool:
    """Whether the clusters are so few and large that each is best held as the cross-products of these columns."""
    values, size = clusters.count * width**2, sample.census.rows / clusters.count
    return values <= 3 * _SMALL and size > width * (0.5 if values < _SMALL // 3 else 4)


@dataclass(frozen=True, eq=False)
class ClusterLeverage:
    sample: Sample
    hat: Hat
    clusters: Clusters

    def run(self, finish: Callable[[Held], R]) -> R:
        """Gather the clusters and call `finish` where they are, which may be on a worker."""
        rows, k, signs = self.hat.rows, self.hat.width, self.hat.signs
        clusters, sample = self.clusters, self.sample
        sizes = clusters.sizes(sample)
        count = clusters.require_two(int(np.count_nonzero(sizes)))
        if self.hat.in_slots and suits_slots(sample, clusters, len(self.hat.in_slots[1])):
            plain, hat, present = self.hat.in_slots[0], self.hat, np.flatnonzero(sizes)

            def grams(block: Block) -> Floats:
                w, own = block.sampling, summable(plain(block), block)
                weights = [None] if signs is None or w is None else [w, None, 1 / w]
                return np.array([indexed.group_grams(own, each, clusters(block), clusters.count) for each in weights])

            gathering = Reduction(grams, add, lambda found: finish(Held.of_grams(hat, found, present)))
            return (sample.in_slots or sample).run(gathering)
        is_large = sizes > (k if k > 6 and sample.census.rows * k <= _SMALL else (k + 1) // 2)  # for time, or memory
        large, slots = np.flatnonzero(is_large), np.where(is_large, is_large.cumsum() - 1, -1).astype(np.int32)

        def split(block: Block) -> tuple[Integers, Linear, list[tuple[Integers, Floats]]]:
            linear, codes = summable(rows(block), block), clusters(block)
            slot = gather(slots, codes)
            if slot.min() >= 0:
                return slot, linear, []
            if (small := np.flatnonzero(slot < 0)).size == len(slot):
                return slot[:0], linear, [(codes, kernels.transform(linear).T)]
            slot[small] = len(large)  # a spare row of the table, which is cheaper than leaving them out
            return slot, linear, [(codes[small], kernels.transform(linear.take(small)).T)]

        def hold(sums: GroupSums) -> R:
            codes = np.concatenate([np.empty(0, dtype=np.int32), *(codes for codes, _ in sums.kept)])
            whole, stop = np.empty((len(codes), k + 1)), len(codes)
            while sums.kept:  # Each piece is let go as it is copied, so the rows are never held twice.
                piece = sums.kept.pop()[1]
                whole[stop - len(piece) : stop] = piece
                stop -= len(piece)
            return finish(Held(k, large, sums.settled()[:-1], codes, whole, count, signs))

        return group_sums(sample, len(large) + 1, upper_pairs(k + 1), split, hold)

    def blind(self) -> tuple[Floats | None, Note]:
        directions, owners = self.run(Held.blind)
        return directions, self.clusters.cause(self.sample, owners)
