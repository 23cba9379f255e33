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
from leastwise.kernels.linear import FULL_LEVERAGE, Indexed, Linear
from leastwise.variance.covariance import symmetric_power
from leastwise.variance.scores import Influence, Scores, summable

_T = TypeVar("_T")
_IN_CACHE = 1 << 17  # values


def _pieces(rows: Linear) -> Iterator[tuple[slice, Linear]]:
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

    rows: Callable[[Block], Linear]  # [Z e]
    width: int
    signs: Floats | None = None
    loading: Floats | None = None
    reach: float = 1.0  # the largest eigenvalue of Z′Z
    weighted: tuple[Callable[[Block], Linear], Floats, Floats] | None = None  # [Q e], and W's eigenvalues and vectors
    # Rows [X e] in slots, and the map to [Z e] from those, or from √w times them and then them over √w.
    in_slots: tuple[Callable[[Block], Linear], Floats] | None = None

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


def _both_ways(rows: Callable[[Block], Linear], matrix: Floats, block: Block) -> Linear:
    """√w Q, Q / √w and e / √w for the sampling weights w, mapped by the matrix."""
    assert block.sampling is not None
    z, root = kernels.transform(rows(block)), np.sqrt(block.sampling)
    return Linear([*(z[:-1] * root), *(z / root)], np.zeros(len(matrix)), matrix, None)


def _weighted_grams(rows: Callable[[Block], Linear], block: Block) -> Floats:
    """P′P and T′T."""
    assert block.sampling is not None
    whole, grams = summable(rows(block), block), []
    for part, q in [(slice(None), whole)] if isinstance(whole.columns, Indexed) else _pieces(whole):
        root, scale = np.sqrt(block.sampling[part]), 1.0 if q.scale is None else q.scale
        grams.append([kernels.gram(q._replace(scale=each)) for each in (scale * root, scale / root)])
    return np.asarray(np.sum(grams, axis=0)[:, :-1, :-1])


def hat_of(scores: Scores, sampled: bool = False) -> Hat:
    """With sampling weights the working model has equal variances before weighting (Pustejovsky and Tipton 2018).

    Let P = √w Q, T = Q / √w and W = P′P. Then I − H = (I − TP′)(I − PT′) = I − Z₁Z₁′ + Z₂Z₂′, with the orthonormal
    Z₁ = P W^(−½), and Z₂ = T W^½ − Z₁.
    """
    k, rows, sample, in_slots = scores.k, scores.rows, scores.sample, None
    if scores.unmapped and scores.slotted:
        plain, mapping = scores.unmapped
        in_slots = plain, (whole := np.pad(mapping, (0, 1)))
        whole[-1, -1] = 1.0
    if not sampled:
        return Hat(rows, k, in_slots=in_slots)
    if in_slots:
        gram, opposite = mapping.T @ (sample.in_slots or sample).total(partial(_weighted_grams, plain)) @ mapping
    else:
        gram, opposite = sample.total(partial(_weighted_grams, rows))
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
        in_slots=in_slots and (plain, np.vstack([whole[:, :-1] @ matrix[:k], whole @ matrix[k:]])),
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
