"""The hat matrix under a working model of the errors, which is what corrections for leverage rest on.

Under that model the residuals have the covariance I − H, with H = ZJZ′ for a diagonal J of signs, and the error in θ is
L′Z′ times the errors. With precision weights, or none, Z is Q, and J and L are identities.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.execution.reduction import add
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows
from leastwise.variance.directions import symmetric_power
from leastwise.variance.scores import Influence, Scores, summable

_T = TypeVar("_T")
_IN_CACHE = 1 << 17  # values


def _pieces(rows: MappedRows) -> Iterator[tuple[slice, MappedRows]]:
    """Few enough rows at a time that what is computed from them stays in the cache."""
    step = max(_IN_CACHE // len(rows.columns), 2048)
    for start in range(0, len(rows.columns[0]), step):
        part = slice(start, start + step)
        yield part, rows.take(part)


class Measured(NamedTuple):
    """Some rows, as far as they bear on θ."""

    loaded: Floats  # [ZL e]′
    leverage: Floats
    lengths: Floats  # of the rows of Z, squared
    counts: Floats | None


@dataclass(frozen=True, eq=False)
class Hat:
    """It holds no data, so workers can be sent a copy."""

    rows: Callable[[Block], MappedRows]  # [Z e]
    width: int
    signs: Floats | None = None
    loading: Floats | None = None
    reach: float = 1.0  # the largest eigenvalue of Z′Z
    weighted: tuple[Callable[[Block], MappedRows], Floats, Floats] | None = (
        None  # [Q e], and W's eigenvalues and vectors
    )
    # Without sampling weights: rows [X e] in slots, and the map from X to Z.
    in_slots: tuple[Callable[[Block], MappedRows], Floats] | None = None

    def total(self, sample: Sample, summarise: Callable[[Measured], _T]) -> _T:
        return sample.total(lambda block: reduce(add, map(summarise, self._measured(block))))

    def _measured(self, block: Block) -> Iterator[Measured]:
        """Piece by piece, and without forming Z where it is twice as wide as Q."""
        rows = (self.weighted[0] if self.weighted else self.rows)(block)
        for part, own in _pieces(rows):
            z, counts = kernels.transform(own), None if block.counts is None else block.counts[part]
            if not self.weighted:
                leverage = self.leverage(z[:-1])
                yield Measured(z, leverage, leverage, counts)
                continue
            assert block.sampling is not None
            (_, values, vectors), w = self.weighted, block.sampling[part]
            plain, grown, shrunk = values ** np.array([[0], [1], [-1]]) @ np.square(vectors.T @ z[:-1])
            leverage, root = 2 * plain - grown / w, np.sqrt(w)
            z[:-1] *= root
            z[-1] /= root
            yield Measured(z, leverage, 2 * w * shrunk - leverage, counts)

    def signed(self, z: Floats) -> Floats:
        return z if self.signs is None else z * self.signs[:, None]

    def paired(self, z: Floats) -> Floats:
        """Return Z′, or under sampling weights features whose two halves meet crosswise in H."""
        if self.signs is None:
            return z
        first, second = np.split(z, 2)
        return np.asarray(np.vstack([first + second, first - second]) / np.sqrt(2))

    def leverage(self, z: Floats) -> Floats:
        leverage: Floats = np.einsum("ij,ij->j", self.signed(z), z)
        return leverage

    def inward(self, contrasts: Floats) -> Floats:
        """From the coordinates of θ to those of Z."""
        return contrasts if self.loading is None else self.loading @ contrasts

    def outward(self, matrix: Floats) -> Floats:
        return matrix if self.loading is None else self.loading.T @ matrix @ self.loading

    def errors(self, bread: Floats, groups: Floats, others: Floats) -> Floats:
        """The errors in θ that come of an influence's scores."""
        return bread @ np.vstack([*(groups if self.loading is None else self.loading.T @ groups), others])


def _both_ways(rows: Callable[[Block], MappedRows], matrix: Floats, block: Block) -> MappedRows:
    """√w Q, Q / √w and e / √w for the sampling weights w, mapped by the matrix."""
    assert block.sampling is not None
    z, root = kernels.transform(rows(block)), np.sqrt(block.sampling)
    return MappedRows([*(z[:-1] * root), *(z / root)], np.zeros(len(matrix)), matrix, None)


def _weighted_grams(rows: Callable[[Block], MappedRows], powers: tuple[int, ...], block: Block) -> Floats:
    """Return a block's cross-products of some rows, weighted by each of these powers of the sampling weights."""
    assert block.sampling is not None
    linear = summable(rows(block), block)
    scale = 1.0 if linear.scale is None else linear.scale
    root = np.sqrt(block.sampling)
    grams = [kernels.gram(linear._replace(scale=scale * root if power > 0 else scale / root)) for power in powers]
    return np.array(grams)[:, :-1, :-1]


def sampling_grams(scores: Scores, *powers: int) -> Floats:
    """Return Q′W^p Q for the sampling weights W and each power p, which is 1 or −1."""
    if not scores.unmapped:
        return scores.sample.total(partial(_weighted_grams, scores.rows, powers))
    rows, mapping = scores.unmapped
    sample = scores.sample.in_slots if scores.slotted else None
    return mapping.T @ (sample or scores.sample).total(partial(_weighted_grams, rows, powers)) @ mapping


def hat_of(scores: Scores, sampled: bool = False) -> Hat:
    """With sampling weights the working model has equal variances before weighting (Pustejovsky and Tipton 2018).

    Let P = √w Q, T = Q / √w and W = P′P. Then I − H = (I − TP′)(I − PT′) = I − Z₁Z₁′ + Z₂Z₂′, with the orthonormal
    Z₁ = P W^(−½), and Z₂ = T W^½ − Z₁.
    """
    k, rows = scores.k, scores.rows
    if not sampled:
        return Hat(rows, k, in_slots=scores.unmapped if scores.slotted else None)
    gram, opposite = sampling_grams(scores, 1, -1)
    root, inverse = symmetric_power(gram, 0.5), symmetric_power(gram, -0.5)
    matrix = np.eye(2 * k + 1)
    matrix[:k, :k], matrix[:k, k:-1], matrix[k:-1, k:-1] = inverse, -inverse, root
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-14 * values[-1]  # as in the roots
    return Hat(
        rows=partial(_both_ways, rows, matrix),
        width=2 * k,
        signs=np.repeat([1.0, -1.0], k),
        loading=np.vstack([root, 0 * root]),
        reach=max(float(np.linalg.eigvalsh(root @ opposite @ root)[-1]) - 1, 1.0),
        weighted=(rows, values[kept], vectors[:, kept]),
    )


def excess(leverage: Floats, power: float) -> Floats:
    """((1 − h)^−power − 1) / h, by the pseudo-inverse where h is 1. So (I − ZZ′)^−power = I + Z excess(Z′Z) Z′."""
    full, tiny = leverage >= FULL_LEVERAGE, np.abs(leverage) < 1e-100
    safe = np.where(full | tiny, 0.5, leverage)
    return np.where(full, -1.0, np.where(tiny, power, np.expm1(-power * np.log1p(-safe)) / safe))


def influence_meat(sample: Sample, hat: Hat, influence: Influence, power: float) -> Floats:
    """The variance of θ when each row's scores are multiplied by (I − zz′)^−power."""
    scores, bread = influence.scores, influence.bread

    def summarise(block: Block) -> Floats:
        z = kernels.transform(hat.rows(block))
        groups, others = scores(block, z)
        along = np.einsum("gij,ij->gj", groups, hat.signed(z[:-1])) * excess(hat.leverage(z[:-1]), power)
        groups += z[:-1] * along[:, None]
        errors = hat.errors(bread, groups, others)
        meat: Floats = (errors if block.counts is None else errors * block.counts) @ errors.T
        return meat

    return sample.total(summarise)
