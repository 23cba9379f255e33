"""The hat matrix H = ZJZ′ of independent rows under a working model of the errors, and their loadings L = ZK."""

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
from leastwise.variance.scores import Scores, summable

_Summary = TypeVar("_Summary")
_IN_CACHE = 1 << 17  # the values that one band of rows may hold
_NULL_EIGENVALUE = 1e-14  # the share of the largest eigenvalue below which `symmetric_power` takes one to be 0


class LoadedRows(NamedTuple):
    """The loadings, residuals and leverages of some n rows."""

    loadings: Floats  # L′, as (k, n)
    residuals: Floats  # (n,), before any sampling weights
    leverages: Floats  # (n,)
    squared_lengths: Floats  # |z_i|², as (n,), which are the leverages if there are no sampling weights
    frequencies: Floats | None  # (n,), or None if each row occurs once


class _SampledBasis(NamedTuple):
    """What gives the leverages under sampling weights without forming Z, which is then twice as wide as Q."""

    rows: Callable[[Block], MappedRows]  # gives a block's [Q e]
    eigenvalues: Floats  # of Ω = Q′WQ, other than those that are 0
    eigenvectors: Floats  # as columns

    def loaded(self, columns: Floats, weights: Floats, frequencies: Floats | None) -> LoadedRows:
        """Return some rows, given their [Q e]′ and their sampling weights w. The first is overwritten.

        By the definition of Z in `hat_of`, h = 2 q′q − q′Ωq / w and |z|² = 2 w q′Ω⁻¹q − h.
        """
        q = columns[:-1]
        residuals = columns[-1]
        eigenvalue_powers = self.eigenvalues ** np.array([[0], [1], [-1]])
        by_identity, by_gram, by_inverse = eigenvalue_powers @ np.square(self.eigenvectors.T @ q)
        leverages = 2 * by_identity - by_gram / weights
        squared_lengths = 2 * weights * by_inverse - leverages
        roots = np.sqrt(weights)
        q *= roots  # now L′
        residuals /= roots
        return LoadedRows(q, residuals, leverages, squared_lengths, frequencies)


@dataclass(frozen=True, eq=False)
class Hat:
    """The hat matrix of one fit, as the way to any block's rows of Z. It holds no data, so it can go to workers."""

    rows: Callable[[Block], MappedRows]  # gives a block's [Z e]
    width: int  # of Z, which is k, or 2k under sampling weights
    signs: Floats | None = None  # the diagonal of J, or None if J = I
    to_loadings: Floats | None = None  # K, or None if K = I
    largest_eigenvalue: float = 1.0  # of Z′Z
    sampled_basis: _SampledBasis | None = None  # under sampling weights
    # Without sampling weights, if dummies stand in slots: what gives a block's [X e], and the T of Z = XT.
    in_slots: tuple[Callable[[Block], MappedRows], Floats] | None = None

    @property
    def loading_gram(self) -> Floats:
        """The k × k matrix L′L = K′K, which is the variance of θ under the working model."""
        return np.eye(self.width) if self.to_loadings is None else self.to_loadings.T @ self.to_loadings

    def coordinates(self, block: Block) -> Floats:
        """Return a block's Z′, as (width, row)."""
        return kernels.transform(self.rows(block))[:-1]

    def signed(self, z: Floats) -> Floats:
        """Return J times an array that has a row for each coordinate."""
        return z if self.signs is None else z * self.signs[:, None]

    def leverages(self, z: Floats) -> Floats:
        """Return h_i = z_i′J z_i for each column of Z′."""
        return np.einsum("ij,ij->j", self.signed(z), z)

    def residual_covariance(self, z: Floats) -> Floats:
        """Return the square block of M = I − ZJZ′ for a few rows, given their Z′."""
        return np.eye(z.shape[1]) - z.T @ self.signed(z)

    def features(self, z: Floats) -> Floats:
        """Return Z′ as the features that `pair_sums` takes. Under sampling weights their halves meet crosswise.

        With u = (z₁ + z₂) / √2 and v = (z₁ − z₂) / √2 for the two halves of z, H_ij is u_i′v_j + v_i′u_j.
        """
        if self.signs is None:
            return z
        first, second = np.split(z, 2)
        return np.vstack([first + second, first - second]) / np.sqrt(2)

    def in_coordinates(self, contrasts: Floats) -> Floats:
        """Return KC, the k × q contrasts in the coordinates of Z."""
        return contrasts if self.to_loadings is None else self.to_loadings @ contrasts

    def total(self, sample: Sample, summarise: Callable[[LoadedRows], _Summary]) -> _Summary:
        """Make a pass, and return the sum of a summary over all bands of rows."""
        return sample.total(lambda block: reduce(add, map(summarise, self._bands(block))))

    def _bands(self, block: Block) -> Iterator[LoadedRows]:
        """Yield a block's rows, so few at a time that what is computed from them stays in the cache."""
        basis = self.sampled_basis
        rows = basis.rows(block) if basis else self.rows(block)
        step = max(_IN_CACHE // len(rows.columns), 2048)
        for start in range(0, len(rows.columns[0]), step):
            band = slice(start, start + step)
            columns = kernels.transform(rows.take(band))  # [Q e]′
            frequencies = None if block.counts is None else block.counts[band]
            if basis:
                assert block.sampling is not None
                yield basis.loaded(columns, block.sampling[band], frequencies)
            else:
                leverages = self.leverages(columns[:-1])
                yield LoadedRows(columns[:-1], columns[-1], leverages, leverages, frequencies)


def hat_of(scores: Scores, sampled: bool = False) -> Hat:
    """Return a fit's hat matrix, under the working model of sampling weights if `sampled`.

    In that model the errors have equal variances before they are weighted (Pustejovsky and Tipton 2018). Let L = W^½ Q,
    T = W^(−½) Q and Ω = L′L. The residuals then have the covariance

        (I − TL′)(I − LT′) = I − Z₁Z₁′ + Z₂Z₂′,   with   Z₁ = L Ω^(−½)   and   Z₂ = T Ω^½ − Z₁.

    So Z is [Z₁ Z₂], and J has k signs of each kind. Z₁ is orthonormal, and orthogonal to Z₂.
    """
    k = scores.k
    if not sampled:
        return Hat(scores.rows, width=k, in_slots=scores.unmapped if scores.slotted else None)
    gram, inversely_weighted_gram = sampling_grams(scores, 1, -1)  # Ω and T′T
    root = symmetric_power(gram, 0.5)
    inverse_root = symmetric_power(gram, -0.5)

    mapping = np.eye(2 * k + 1)  # from [L T e] to [Z₁ Z₂ e]
    mapping[:k, :k] = inverse_root
    mapping[:k, k:-1] = -inverse_root
    mapping[k:-1, k:-1] = root

    # Z₂′Z₂ = Ω^½ T′T Ω^½ − I
    largest_of_second_half = float(np.linalg.eigvalsh(root @ inversely_weighted_gram @ root)[-1]) - 1
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_kept = eigenvalues > _NULL_EIGENVALUE * eigenvalues[-1]
    return Hat(
        rows=partial(_sampled_rows, scores.rows, mapping),
        width=2 * k,
        signs=np.repeat([1.0, -1.0], k),
        to_loadings=np.vstack([root, np.zeros((k, k))]),
        largest_eigenvalue=max(largest_of_second_half, 1.0),
        sampled_basis=_SampledBasis(scores.rows, eigenvalues[is_kept], eigenvectors[:, is_kept]),
    )


def _sampled_rows(rows: Callable[[Block], MappedRows], mapping: Floats, block: Block) -> MappedRows:
    """Return a block's [W^½ Q, W^(−½) Q, W^(−½) e] times the mapping, where `rows` gives its [Q e]."""
    assert block.sampling is not None
    columns = kernels.transform(rows(block))
    roots = np.sqrt(block.sampling)
    return MappedRows([*(columns[:-1] * roots), *(columns / roots)], np.zeros(len(mapping)), mapping, None)


def sampling_grams(scores: Scores, *powers: int) -> Floats:
    """Return Q′W^p Q for the sampling weights W and each power p, which is 1 or −1, as (power, k, k)."""
    if not scores.unmapped:
        return scores.sample.total(partial(_weighted_grams, scores.rows, powers))
    rows, mapping = scores.unmapped
    sample = (scores.sample.in_slots if scores.slotted else None) or scores.sample
    return mapping.T @ sample.total(partial(_weighted_grams, rows, powers)) @ mapping


def _weighted_grams(rows: Callable[[Block], MappedRows], powers: tuple[int, ...], block: Block) -> Floats:
    """Return the cross-products of all but the last of a block's columns, under each power of the sampling weights."""
    assert block.sampling is not None
    counted_rows = summable(rows(block), block)
    scale = 1.0 if counted_rows.scale is None else counted_rows.scale
    roots = np.sqrt(block.sampling)
    grams = []
    for power in powers:
        weighted_scale = scale * roots if power > 0 else scale / roots
        grams.append(kernels.gram(counted_rows._replace(scale=weighted_scale)))
    return np.array(grams)[:, :-1, :-1]


def excess(leverages: Floats, power: float) -> Floats:
    """Return ((1 − h)^−power − 1) / h for each leverage h, with the pseudo-inverse where h is 1.

    Applied to the eigenvalues of Z′Z, it gives (I − ZZ′)^−power = I + Z excess(Z′Z) Z′.
    """
    is_one = leverages >= FULL_LEVERAGE
    is_zero = np.abs(leverages) < 1e-100
    ordinary = np.where(is_one | is_zero, 0.5, leverages)
    ratios = np.expm1(-power * np.log1p(-ordinary)) / ordinary
    return np.where(is_one, -1.0, np.where(is_zero, power, ratios))  # The limit at 0 is the power.
