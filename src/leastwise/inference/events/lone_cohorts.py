"""The variance that an event study's cohort of one borrows from the other clusters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.time.events import PAIR
from leastwise.estimators.estimates import Estimation
from leastwise.inference.events.earlier_gaps import Comparison, EarlierGaps, relative_noise
from leastwise.model.wald import quadratic
from leastwise.notes import Note, note
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Contrasts, Covariance, Degrees, DegreesOfFreedom, Vcov, answered
from leastwise.variance.joint_sums import JointSums

_PLAINLY = 0.05  # the chance that a lone cluster which is no noisier than the others is taken to be
_MOST_CELLS = 3e7  # of cluster and period


class _OwnNoise(NamedTuple):
    """The variance of θ that a noisier lone cluster adds, and the degrees of freedom of its size."""

    variance: Floats
    df: float


@dataclass(frozen=True, eq=False)
class _Pooled:
    """Satterthwaite's sum, of the part that the clusters show and the part that is borrowed from them."""

    seen: Degrees
    leverage_one: Floats
    df: int
    variance: Floats  # of θ, in all
    noisier: Sequence[_OwnNoise]

    def _with_own_noise(self, df: Floats, share_of: Callable[[Floats], Floats]) -> Floats:
        """Allow for the parts whose size comes from a few earlier periods, by their share of each test's variance."""
        parts = [(share_of(own.variance), own.df) for own in self.noisier]
        rest = 1 - sum(share for share, _ in parts)
        combined: Floats = 1 / (rest**2 / df + sum(share**2 / own_df for share, own_df in parts))
        return combined

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        seen = self.seen.single(contrasts)
        share = ((self.leverage_one.T @ contrasts) ** 2).sum(axis=0)
        df = 1 / (1 / seen.df + share * (2 - share) / self.df)
        whole = quadratic(self.variance, contrasts)[0]
        return seen._replace(df=self._with_own_noise(df, lambda part: quadratic(part, contrasts)[0] / whole))

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        found, q, overlap = self.seen.joint(contrasts), contrasts.shape[1], self.leverage_one.T @ contrasts
        share = overlap.T @ overlap
        # These are the sums for a Wishart matrix, less those that the seen part has already.
        whole, rest = q * (q + 1), (q - share.trace()) ** 2 + ((np.eye(q) - share) ** 2).sum()
        df = 1 / (1 / found.df + (whole - rest) / whole / self.df)
        total = quadratic(self.variance, contrasts)[0].sum(keepdims=True)
        return found._replace(df=self._with_own_noise(df, lambda part: quadratic(part, contrasts)[0].sum() / total))

    @property
    def working(self) -> Floats | None:
        seen = self.seen.working
        return None if seen is None else seen + self.leverage_one @ self.leverage_one.T

    def joint_sums(self, contrasts: Floats) -> JointSums:
        sums = self.seen.joint_sums(contrasts).with_pooled(self.df)
        # The size of a noisier cluster's errors scales its whole share of the variance at once.
        variance = contrasts.T @ self.variance @ contrasts
        q = len(variance)
        for own in self.noisier:
            part = contrasts.T @ own.variance @ contrasts * q / variance.trace()
            pairs = float(part.trace() ** 2 / own.df)
            sums = sums._replace(least=sums.least + pairs, most=sums.most + pairs)
        return sums


def _sharing(fitted: Estimation, clusters: Clusters, comparisons: Integers) -> Integers:
    """For each pair of cohort and period, how many clusters its mean is fitted from."""
    found = fitted.sample.total(lambda b: [np.unique(comparisons[b.rows.codes[PAIR]] * clusters.count + clusters(b))])
    return np.bincount(np.unique(np.concatenate(found)) // clusters.count, minlength=len(comparisons))[comparisons]


class _Histories(NamedTuple):
    """The first three have a row for each cluster and a column for each period."""

    rows: Floats  # how many there are
    seen: Floats  # 1 where the residuals show the error, else 0
    errors: Floats  # at a precision of 1
    precisions: Floats  # of each cluster
    cohorts: Integers  # of each cluster's rows that are fitted by themselves
    lone: Integers  # the flat place in those tables of each row that is fitted by itself,
    loadings: Floats  # and what takes its error to θ


def _histories(fitted: Estimation, clusters: Clusters, periods: int, sharing: Integers) -> _Histories:
    rows = fitted.scores.rows

    def summarise(block: Block) -> tuple[Integers, list[Floats], Integers, Floats, Integers]:
        pairs = block.rows.codes[PAIR]
        z = kernels.transform(rows(block)) * np.sqrt(block.total_weights_or_ones * block.frequencies)
        places, others = clusters(block) * np.int64(periods) + pairs % periods, sharing[pairs] - 1
        errors = z[-1] * np.sqrt(1 + 1 / np.maximum(others, 1))  # Taking out a mean had shrunk them.
        parts = [
            block.total_weights_or_ones,
            block.total_weights_or_ones * block.precisions,
            block.total_weights_or_ones * (others > 0),
            errors * (others > 0),
        ]
        return places, [np.ones(len(places)), *parts], places[others == 0], z[:-1, others == 0].T, pairs[others == 0]

    totals, lone, loadings = np.zeros((5, clusters.count * periods)), [], []
    cohorts = np.zeros(clusters.count, dtype=np.int64)
    for places, parts, alone, loading, pairs in fitted.sample.each(summarise):
        cohorts[alone // periods] = pairs // periods
        for total, part in zip(totals, parts, strict=True):
            np.add.at(total, places, part)
        lone.append(alone)
        loadings.append(loading)
    counts, mass, precision, usable, sums = totals.reshape(5, -1, periods)
    precisions = precision.sum(axis=1) / np.maximum(mass.sum(axis=1), 1e-300)
    errors = sums / np.where(usable > 0, usable, np.inf) * np.sqrt(precisions)[:, None]
    seen = (usable > 0).astype(np.float64)
    return _Histories(counts, seen, errors, precisions, cohorts, np.concatenate(lone), np.vstack(loadings))


def _variogram(found: _Histories) -> Floats:
    """E(eₛ − eₜ)² for each two periods. Two that no cluster has together are taken to be as far apart as any."""
    squares, counts = (found.errors**2).T @ found.seen, found.seen.T @ found.seen
    gaps = (squares + squares.T - 2 * found.errors.T @ found.errors) / np.maximum(counts, 1)
    gaps = np.where(counts > 0, gaps, gaps.max())
    np.fill_diagonal(gaps, 0.0)
    return gaps


class _Borrowed(NamedTuple):
    """What one lone cluster adds to the variance of θ, if its errors vary as the others' do."""

    cluster: int
    variance: Floats
    noise: float  # its variance over that of the others' histories, as its size and its precision imply


def _borrowed(histories: _Histories, variogram: Floats) -> Iterator[_Borrowed]:
    """Weights a on a lone cluster's periods, which sum to 0, give the variance −½ Σ aₛaₜ E(eₛ − eₜ)²."""
    owners, times = np.divmod(histories.lone, len(variogram))
    usual_noise = np.mean(1 / histories.rows[histories.seen > 0])
    for owner in np.unique(owners).tolist():
        is_own = owners == owner
        weights = np.zeros((len(variogram), histories.loadings.shape[1]))
        np.add.at(weights, times[is_own], histories.loadings[is_own])
        rest = histories.rows[owner] > 0
        rest[times[is_own]] = False
        weights[rest] -= weights.sum(axis=0) / max(rest.sum(), 1)
        # A mean of fewer units is noisier, at most in proportion (Ferman and Pinto 2019).
        relative_size = max(np.mean(1 / histories.rows[owner, times[is_own]]) / usual_noise, 1.0)
        noise = relative_size / histories.precisions[owner]
        sizes, axes = np.linalg.eigh(weights.T @ variogram @ weights * (-noise / 2))
        yield _Borrowed(owner, axes * np.maximum(sizes, 0) @ axes.T, noise)


def _own_noise(
    borrowed: _Borrowed, histories: _Histories, variogram: Floats, comparison: Comparison | None, df: int
) -> _OwnNoise | None:
    """Return a lone cluster's variance at its own size, if its earlier periods show it to be plainly noisier."""
    if comparison is None:
        return None
    usual_noise = np.mean(1 / histories.precisions[histories.seen.any(axis=1)])
    others_noise = usual_noise / comparison.others
    size, own_df = relative_noise(comparison.gaps, variogram[np.ix_(comparison.periods, comparison.periods)])
    if not fdtrc(own_df, own_df * df, size / (borrowed.noise + others_noise)) < _PLAINLY:
        return None
    return _OwnNoise(borrowed.variance * (size - others_noise) / borrowed.noise, 1 / (1 / own_df + 1 / df))


def _still_blind(leverage_one: Floats, loadings: Floats) -> Floats | None:
    """A covariate may rest on one cluster too, and for that nothing can be borrowed."""
    axes, sizes, _ = np.linalg.svd(loadings.T, full_matrices=False)
    axes = axes[:, sizes > 1e-8 * sizes[0]]
    left: Floats = leverage_one - axes @ (axes.T @ leverage_one)
    return left if (left**2).sum() > 1e-8 else None


def _notes(fitted: Estimation, clusters: Clusters, alike: list[int], noisier: list[int]) -> Iterator[Note]:
    """Say which lone clusters borrow their variance, and which take its size from their own earlier periods."""
    if alike:
        template = (
            "{cause}, as in a cohort of one. Its errors are taken to vary over time as those of the other clusters do."
        )
        yield note("pooled cohorts", template, cause=clusters.cause(fitted.sample, alike).capitalised)
    if noisier:
        template = (
            "{cause}, as in a cohort of one, and before treatment it is plainly noisier than the other clusters. So "
            "the size of its errors is taken from its own earlier periods."
        )
        yield note("noisier cohorts", template, cause=clusters.cause(fitted.sample, noisier).capitalised)


def pooled(fitted: Estimation, vcov: Vcov, covariance: Covariance, asked: Contrasts) -> Covariance:
    """A cohort of one cluster has residuals of 0. Its errors are taken to vary over time as the other clusters' do.

    That is the assumption of Conley and Taber (2011). Where its earlier periods belie it, they give the errors' size.
    """
    events, clusters = fitted.problem.events, Clusters.of(fitted.sample, vcov.cluster[0])
    assert events
    sharing = _sharing(fitted, clusters, events.comparisons)
    if covariance.leverage_one is None or not (sharing == 1).any() or clusters.count * events.periods > _MOST_CELLS:
        return covariance
    found = _histories(fitted, clusters, events.periods, sharing)
    groups = np.unique(events.comparisons[sharing > 1] // events.periods)
    df = int(found.seen.any(axis=1).sum()) - len(groups)
    if df < 1 or not found.errors.any():
        return covariance
    variogram = _variogram(found)
    gaps = EarlierGaps.of(fitted)
    matrix = covariance.matrix.copy()
    noisier: dict[int, _OwnNoise] = {}
    alike = []
    for borrowed in _borrowed(found, variogram):
        comparison = gaps.comparison(int(found.cohorts[borrowed.cluster]), sharing)
        if own := _own_noise(borrowed, found, variogram, comparison, df):
            noisier[borrowed.cluster] = own
        else:
            alike.append(borrowed.cluster)
        matrix += (own or borrowed).variance
    result = replace(
        covariance,
        matrix=matrix,
        leverage_one=_still_blind(covariance.leverage_one, found.loadings),
        notes=(*covariance.notes, *_notes(fitted, clusters, alike, list(noisier))),
        effective_clusters=None,
    )
    if not covariance.degrees:
        return result
    return answered(
        _Pooled(covariance.degrees, covariance.leverage_one, df, matrix, [*noisier.values()]), asked, result
    )
