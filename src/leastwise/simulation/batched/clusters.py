"""The cluster-robust variances CR0 to CR3, for a batch of least-squares fits."""

from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import LeastSquares, dot
from leastwise.variance.covariance import Variance
from leastwise.variance.leverage.cluster_jackknife import CR3
from leastwise.variance.leverage.variances import CR2
from leastwise.variance.liang_zeger import CR0, CR1


class ClusteredFit:
    """A fit whose clusters are the runs of rows that begin at `starts`.

    For a cluster's rows Q_g, Q_g′(I − H_g)^−p = (I − Q_g′Q_g)^−p Q_g′. So CR2 and CR3 need only k × k matrices.
    The subscripts of `einsum` are r for the replication, g for the cluster, k for the q and s for the eigenvalue.
    """

    def __init__(self, fit: LeastSquares, starts: Integers) -> None:
        self.fit = fit
        self.starts = starts
        # Each Q_g′e_g, as (reps, clusters, k).
        self.scores = np.stack([self._cluster_sums(q * fit.residual) for q in fit.q], axis=-1)

    def _cluster_sums(self, column: Floats) -> Floats:
        return np.add.reduceat(column, self.starts, axis=-1)

    @cached_property
    def _spectra(self) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of each Q_g′Q_g. A value of 1 becomes NaN, since the residuals are 0 there."""
        q = self.fit.q
        cross_products = np.empty((*self.scores.shape, self.fit.k))
        for i, j in combinations_with_replacement(range(len(q)), 2):
            cross_products[..., i, j] = cross_products[..., j, i] = self._cluster_sums(q[i] * q[j])
        values, vectors = np.linalg.eigh(cross_products)
        return np.where(values < FULL_LEVERAGE, values, np.nan), vectors

    def estimate(self, variance: Variance) -> BatchEstimate:
        """Return the last coefficient under one of CR0 to CR3."""
        fit = self.fit
        clusters = len(self.starts)
        if variance in (CR0, CR1):
            factor = clusters / (clusters - 1) * (fit.n - 1) / (fit.n - fit.k) if variance is CR1 else 1.0
            scores = self.scores[..., -1]
            return fit.estimate_from(factor * dot(scores, scores), clusters - 1)

        values, vectors = self._spectra
        power = 0.5 if variance is CR2 else 1.0
        # The last row of (I − Q_g′Q_g)^−power, in the basis of the eigenvectors.
        adjustment = vectors[..., -1, :] * (1 - values) ** -power
        scores = np.einsum("rgs,rgks,rgk->rg", adjustment, vectors, self.scores)
        if variance is CR3:
            return fit.estimate_from(dot(scores, scores) * (clusters - 1) / clusters, clusters - 1)
        return fit.estimate_from(dot(scores, scores), self._satterthwaite_df(adjustment))

    def _satterthwaite_df(self, adjustment: Floats) -> Floats:
        """Return CR2's degrees of freedom for one contrast (Pustejovsky and Tipton 2018).

        1 / df is the sum of squares of the adjusted scores' covariances, under independent errors of variance 1.
        The covariance of two different clusters is minus the inner product of their `loadings`.
        """
        values, vectors = self._spectra
        variances = np.vecdot(vectors[..., -1, :] ** 2, values)
        loadings = np.einsum("rgks,rgs->rgk", vectors, adjustment * values)
        cross_products = (loadings.mT @ loadings).reshape(len(loadings), -1)
        squared_lengths = np.vecdot(loadings, loadings)
        all_pairs = dot(cross_products, cross_products)
        reciprocal = dot(variances, variances) + all_pairs - dot(squared_lengths, squared_lengths)
        return np.clip(1 / reciprocal, 1, len(self.starts))
