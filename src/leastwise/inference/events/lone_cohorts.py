"""The variance that an event study's cohort of one borrows from the other clusters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.time.panel_survey import PAIR
from leastwise.estimators.estimates import Estimation
from leastwise.inference.events.earlier_gaps import ClusterGaps, EarlierGaps, relative_noise
from leastwise.inference.events.histories import (
    Histories,
    LoneClusters,
    find_histories,
    find_lone_clusters,
    find_sharing,
)
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.contrasts.standard_errors import quadratic
from leastwise.notes import Note, note
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Contrasts, Covariance, Vcov, attach_degrees
from leastwise.variance.degrees import Degrees, DegreesOfFreedom, JointSums

_FALSE_ALARM = 0.05  # the chance that a lone cluster which is no noisier than the others is taken to be
_MOST_CELLS = 3e7  # of cluster and period
_ROUNDING = 1e-8  # of a relative singular value, or a unit direction's squared length, that should be 0


class _BorrowedVariance(NamedTuple):
    """What one lone cluster adds to the variance of θ, if its errors vary as the others' do."""

    cluster: int
    cohort: int
    variance: Floats  # (k, k)
    noise: float  # its variance over that of the others' histories, as its size and its precision imply


class _NoisierVariance(NamedTuple):
    """What a noisier lone cluster adds to the variance of θ, and the degrees of freedom of its size."""

    variance: Floats  # (k, k)
    df: float


def with_borrowed_variance(estimation: Estimation, vcov: Vcov, covariance: Covariance, asked: Contrasts) -> Covariance:
    """Return the covariance with a part for each lone cluster, whose residuals are 0.

    Its errors are taken to vary over time as the other clusters' do, which is the assumption of Conley and Taber
    (2011). Where its earlier periods belie that, they give the errors' size. Against the not yet treated, its earlier
    residuals are not 0, but show too little of its errors. It then borrows for all periods, in place of its own part.
    """
    events = estimation.problem.events
    assert events
    clusters = Clusters.of(estimation.sample, vcov.cluster[0])
    sharing = find_sharing(estimation, clusters)
    is_too_large = clusters.count * events.periods > _MOST_CELLS
    if covariance.leverage_one is None or not len(sharing.lone_clusters) or is_too_large:
        return covariance
    # The residuals show the errors best where every cohort has its own mean in each period.
    saturated = estimation.unrestricted or estimation
    saturated_sharing = find_sharing(saturated, clusters) if estimation.unrestricted else sharing
    histories = find_histories(saturated, clusters, saturated_sharing)
    comparisons = (events.unrestricted or events).comparisons
    shared_cohorts = np.unique(comparisons[saturated_sharing.counts > 1] // events.periods)
    df = int(histories.seen.any(axis=1).sum()) - len(shared_cohorts)
    if df < 1 or not histories.errors.any():
        return covariance

    lone = find_lone_clusters(estimation, clusters, sharing)
    if estimation.unrestricted:
        matrix = _variance_without_histories(estimation, vcov, clusters, lone)
        weights = lone.loadings
    else:
        matrix = covariance.matrix.copy()
        weights = _balanced_lone_loadings(lone, histories)
    variogram = histories.variogram()
    earlier = EarlierGaps.of(saturated)
    noisier: dict[int, _NoisierVariance] = {}
    alike = []
    for borrowed in _borrow_variances(lone, weights, histories, variogram):
        gaps = earlier.of_cohort(borrowed.cohort, saturated_sharing.counts)
        rescaled = _rescale_if_noisier(borrowed, histories, variogram, gaps, df) if gaps else None
        if rescaled:
            noisier[borrowed.cluster] = rescaled
            matrix += rescaled.variance
        else:
            alike.append(borrowed.cluster)
            matrix += borrowed.variance

    result = replace(
        covariance,
        matrix=matrix,
        leverage_one=_remaining_leverage_one(covariance.leverage_one, lone.directions),
        notes=(*covariance.notes, *_notes(estimation, clusters, alike, list(noisier))),
        effective_clusters=None,
    )
    if not covariance.degrees:
        return result
    degrees = _BorrowedDegrees(covariance.degrees, covariance.leverage_one, df, matrix, list(noisier.values()))
    return attach_degrees(degrees, asked, result)


def _variance_without_histories(estimation: Estimation, vcov: Vcov, clusters: Clusters, lone: LoneClusters) -> Floats:
    """Return the variance of θ once each lone cluster's mean residual in each period is taken from its residuals.

    That leaves nothing of a cluster with one row in a period. Of a larger one it leaves what a covariate needs.
    """
    scores = estimation.scores
    rows = scores.rows
    periods = lone.residuals.shape[1]
    means = np.zeros((clusters.count, periods))
    means[lone.codes] = lone.residuals

    def centred_rows(block: Block) -> MappedRows:
        mapped = rows(block)
        mean_residuals = means[clusters(block), block.rows.codes[PAIR] % periods]
        matrix = np.pad(mapped.matrix, ((0, 1), (0, 0)))
        matrix[-1, -1] = -1.0
        return MappedRows([*mapped.columns, mean_residuals], np.append(mapped.shift, 0.0), matrix, mapped.scale)

    centred = replace(scores, rows=centred_rows, unmapped=None, slotted=False)
    return replace(vcov, df="residual").estimate(centred, Contrasts.none(scores.k)).matrix


def _balanced_lone_loadings(lone: LoneClusters, histories: Histories) -> Floats:
    """Return the loadings of the lone rows, which each cluster's other periods share equally in bringing to 0."""
    is_other_period = (histories.rows[lone.codes] > 0) & ~lone.is_lone
    shares = is_other_period / np.maximum(is_other_period.sum(axis=1, keepdims=True), 1)
    balanced: Floats = lone.lone_loadings - shares[:, :, None] * lone.lone_loadings.sum(axis=1, keepdims=True)
    return balanced


def _borrow_variances(
    lone: LoneClusters, weights: Floats, histories: Histories, variogram: Floats
) -> Iterator[_BorrowedVariance]:
    """Yield each lone cluster's part. Weights a on its periods, which sum to 0, give −½ Σ aₛaₜ E(eₛ − eₜ)²."""
    usual_noise = np.mean(1 / histories.rows[histories.seen > 0])
    for place, cluster in enumerate(lone.codes.tolist()):
        # A mean of fewer units is noisier, at most in proportion (Ferman and Pinto 2019).
        relative_size = max(np.mean(1 / histories.rows[cluster, lone.is_lone[place]]) / usual_noise, 1.0)
        noise = relative_size / histories.precisions[cluster]
        eigenvalues, axes = np.linalg.eigh(weights[place].T @ variogram @ weights[place] * (-noise / 2))
        yield _BorrowedVariance(cluster, int(lone.cohorts[place]), axes * np.maximum(eigenvalues, 0) @ axes.T, noise)


def _rescale_if_noisier(
    borrowed: _BorrowedVariance, histories: Histories, variogram: Floats, gaps: ClusterGaps, df: int
) -> _NoisierVariance | None:
    """Return a lone cluster's variance at its own size, if its earlier periods show it to be plainly noisier."""
    usual_noise = np.mean(1 / histories.precisions[histories.seen.any(axis=1)])
    others_noise = usual_noise / gaps.others
    gap_noise, gap_df = relative_noise(gaps.gaps, variogram[np.ix_(gaps.periods, gaps.periods)], gaps.has_trends)
    p_value = fdtrc(gap_df, gap_df * df, gap_noise / (borrowed.noise + others_noise))
    if p_value < _FALSE_ALARM:
        variance = borrowed.variance * (gap_noise - others_noise) / borrowed.noise
        return _NoisierVariance(variance, 1 / (1 / gap_df + 1 / df))
    return None


def _remaining_leverage_one(leverage_one: Floats, lone_loadings: Floats) -> Floats | None:
    """Return the directions of leverage one for which nothing was borrowed, as where a covariate rests on a cluster."""
    axes, sizes, _ = np.linalg.svd(lone_loadings.T, full_matrices=False)
    axes = axes[:, sizes > _ROUNDING * sizes[0]]
    remaining = leverage_one - axes @ (axes.T @ leverage_one)
    return remaining if (remaining**2).sum() > _ROUNDING else None


def _notes(estimation: Estimation, clusters: Clusters, alike: list[int], noisier: list[int]) -> Iterator[Note]:
    """Say which lone clusters borrow their variance, and which take its size from their own earlier periods."""
    if alike:
        template = (
            "{cause}, as when only one unit is first treated in some period. Its own residuals cannot give a "
            "standard error, so the standard errors assume that its errors vary over time as those of the other "
            "clusters do."
        )
        yield note("pooled cohorts", template, cause=clusters.cause(estimation.sample, alike).capitalised)
    if noisier:
        template = (
            "{cause}, as when only one unit is first treated in some period. Before treatment it is plainly noisier "
            "than the other clusters, so the standard errors take the size of its errors from its own earlier "
            "periods."
        )
        yield note("noisier cohorts", template, cause=clusters.cause(estimation.sample, noisier).capitalised)


def _variances(matrix: Floats, contrasts: Floats) -> Floats:
    """Return c′Vc for each contrast."""
    variances, _ = quadratic(matrix, contrasts)
    return variances


@dataclass(frozen=True, eq=False)
class _BorrowedDegrees:
    """Satterthwaite's sum, of the part that the clusters show and the part that is borrowed from them."""

    seen: Degrees
    leverage_one: Floats  # the directions that borrow, as columns
    df: int  # of the variogram
    variance: Floats  # of θ, in all
    noisier: Sequence[_NoisierVariance]

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return the degrees of freedom of each contrast."""
        seen = self.seen.single(contrasts)
        borrowed_share = ((self.leverage_one.T @ contrasts) ** 2).sum(axis=0)
        df = 1 / (1 / seen.df + borrowed_share * (2 - borrowed_share) / self.df)
        total = _variances(self.variance, contrasts)
        df = self._with_noisier(df, lambda part: _variances(part, contrasts) / total)
        return seen._replace(df=df)

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return the degrees of freedom of q contrasts together."""
        seen = self.seen.joint(contrasts)
        q = contrasts.shape[1]
        overlap = self.leverage_one.T @ contrasts
        borrowed_share = overlap.T @ overlap
        # These are the sums for a Wishart matrix, less those that the seen part has already.
        wishart_sum = q * (q + 1)
        seen_sum = (q - borrowed_share.trace()) ** 2 + ((np.eye(q) - borrowed_share) ** 2).sum()
        df = 1 / (1 / seen.df + (wishart_sum - seen_sum) / wishart_sum / self.df)
        total = _variances(self.variance, contrasts).sum(keepdims=True)
        df = self._with_noisier(df, lambda part: _variances(part, contrasts).sum() / total)
        return seen._replace(df=df)

    @property
    def working(self) -> Floats | None:
        """The variance's mean under the working model, where the seen part has one."""
        seen = self.seen.working
        if seen is None:
            return None
        return seen + self.leverage_one @ self.leverage_one.T

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the sums behind the shrunk F test of q contrasts."""
        sums = self.seen.joint_sums(contrasts).with_pooled(self.df)
        # The size of a noisier cluster's errors scales its whole share of the variance at once.
        variance = contrasts.T @ self.variance @ contrasts
        q = len(variance)
        for cluster in self.noisier:
            part = contrasts.T @ cluster.variance @ contrasts * q / variance.trace()
            pairs = float(part.trace() ** 2 / cluster.df)
            sums = sums._replace(least=sums.least + pairs, most=sums.most + pairs)
        return sums

    def _with_noisier(self, df: Floats, share_of: Callable[[Floats], Floats]) -> Floats:
        """Allow for the parts whose size comes from a few earlier periods, by their share of each test's variance."""
        shares = [share_of(cluster.variance) for cluster in self.noisier]
        rest = 1 - sum(shares)
        noisier_sum = sum(share**2 / cluster.df for share, cluster in zip(shares, self.noisier, strict=True))
        return 1 / (rest**2 / df + noisier_sum)
