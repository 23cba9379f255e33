"""The sums over groups of rows that the shrunk F takes from the regressors.

For q orthonormal contrasts C, group g has the loadings Z_g = Q_g C. With M the covariance of the residuals under the
working model, Z̃_g is Z_g times the inverse root of M_gg, and K_g = Z̃_g′M_gg Z̃_g is the part of Z_g′Z_g that is seen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers

_IN_CACHE = 1 << 18  # values


class JointSums(NamedTuple):
    """Sums over the groups. The matrices are q × q."""

    noise: Floats  # Ψ = Σ (K_g² + K_g tr K_g), the noise in the variance estimate by direction
    leverage: Floats  # J = Σ Z̃_g′Z̃_g, which is 1 / (1 − leverage) by direction
    seen: Floats  # R = Σ K_g
    least: float  # Σ ‖K_g‖², a lower bound on Σ_gh ‖Z̃_g′M_gh Z̃_h‖²
    most: float  # Σ tr(K_g Z̃_g′Z̃_g), an upper bound on the same

    def exactly(self, pairs: float) -> "JointSums":
        """Return the same with the sum over all pairs of groups known."""
        return self._replace(least=pairs, most=pairs)

    def with_pooled(self, df: float) -> "JointSums":
        """Add the part that is not seen, whose variance is a pooled one on these degrees of freedom.

        Its sums are those of a Wishart matrix, less those that the seen part has already.
        """
        seen = self.seen
        q = len(seen)
        noise = ((q + 1) * np.eye(q) - seen @ seen - seen.trace() * seen) / df
        pairs = float(q - np.square(seen).sum()) / df
        return self._replace(noise=self.noise + noise, least=self.least + pairs, most=self.most + pairs)


def _gram(left: Floats, right: Floats) -> Floats:
    """Return Σ_g left_g′right_g, for arrays whose first axis is the group."""
    product: Floats = left.reshape(-1, left.shape[-1]).T @ right.reshape(-1, right.shape[-1])
    return product


def sums_of_blocks(seen: Floats, adjusted: Floats) -> JointSums:
    """Sum over groups that are given as K_g and Z̃_g′Z̃_g, each of shape (group, q, q)."""
    squares = _gram(seen, seen)
    noise = squares + np.tensordot(np.einsum("gss->g", seen), seen, 1)
    return JointSums(noise, adjusted.sum(axis=0), seen.sum(axis=0), squares.trace(), float(np.vdot(seen, adjusted)))


def sums_of_rows(seen: Floats, adjusted: Floats) -> JointSums:
    """Sum over groups that are given as M_gg^½ Z̃_g and Z̃_g, each of shape (group, row, q)."""
    _, rows, q = seen.shape
    if rows > q:
        return sums_of_blocks(seen.mT @ seen, adjusted.mT @ adjusted)
    between_rows = seen @ seen.mT
    traces = np.einsum("gii->g", between_rows)
    noise = _gram(seen, between_rows @ seen + traces[:, None, None] * seen)
    least = float(np.vdot(between_rows, between_rows))
    most = float(np.square(seen @ adjusted.mT).sum())
    return JointSums(noise, _gram(adjusted, adjusted), _gram(seen, seen), least, most)


def sums_of_single_rows(seen: Floats, adjusted: Floats, copies: Floats | None) -> JointSums:
    """Sum over groups of one row each, given as arrays of shape (q, row). A row occurs `copies` times."""
    lengths = np.einsum("si,si->i", seen, seen)
    counted = lengths if copies is None else lengths * copies
    noise = 2 * (seen * counted) @ seen.T
    grams = [(part if copies is None else part * copies) @ part.T for part in (adjusted, seen)]
    most = counted @ np.einsum("si,si->i", adjusted, adjusted)
    return JointSums(noise, grams[0], grams[1], float(counted @ lengths), float(most))


def by_size(bounds: Integers, width: int) -> Iterator[tuple[Integers, Integers]]:
    """Yield groups of about one size, and their rows as (group, row). Shorter groups are filled up with −1.

    `bounds` are those of the groups among the rows. Each yield stays in the cache if a row has `width` values.
    """
    sizes = np.diff(bounds)
    classes = np.ceil(3 * np.log2(sizes))
    for size_class in np.unique(classes):
        members = np.flatnonzero(classes == size_class)
        places = np.arange(sizes[members].max())
        step = max(_IN_CACHE // (len(places) * width), 1)
        for start in range(0, len(members), step):
            groups = members[start : start + step]
            yield groups, np.where(places < sizes[groups, None], bounds[groups, None] + places, -1)


def stacked(bounds: Integers, *columns: Floats) -> Iterator[list[Floats]]:
    """Yield arrays of shape (q, row) as (group, row, q), with rows of zeros to fill shorter groups up."""
    tables = [np.vstack([part.T, np.zeros(len(part))]) for part in columns]
    for _, rows in by_size(bounds, len(columns[0])):
        yield [table.take(rows, axis=0) for table in tables]


class Crossings(NamedTuple):
    """What gives Σ ‖T_g′ S T_h‖² over all pairs of distinct groups, where −T_g′ S T_h = Z̃_g′M_gh Z̃_h.

    S is a diagonal of signs. A group's pair with itself is subtracted from the moments. Near leverage 1 that would
    cancel badly, so the few such groups are kept apart.
    """

    moments: Floats  # Σ T_g T_g′ over groups of low leverage
    itself: float  # Σ ‖T_g′ S T_g‖² over those
    apart: list[Floats]  # the others' T_g

    @staticmethod
    def of(loadings: Floats, signs: Floats | None, is_high: Flags) -> "Crossings":
        """Summarise loadings T_g of shape (group, width, q)."""
        low = loadings[~is_high] if is_high.any() else loadings
        signed = low if signs is None else low * signs[:, None]
        flat = low.swapaxes(0, 1).reshape(loadings.shape[1], -1)
        return Crossings(flat @ flat.T, float(np.square(low.mT @ signed).sum()), list(loadings[is_high]))

    def total(self, signs: Floats | None) -> float:
        """Return the sum."""
        weights = np.ones(len(self.moments)) if signs is None else signs
        low = self.moments * weights
        total = float(np.vdot(low, low.T)) - self.itself
        earlier = low
        for loadings in self.apart:
            own = loadings @ loadings.T * weights
            total += 2 * float(np.vdot(earlier, own.T))
            earlier = earlier + own
        return total
