"""HC2 and HC3 (MacKinnon and White 1985), CR2 (Bell and McCaffrey 2002), and Hansen's (2025) jackknife."""

from dataclasses import replace

import numpy as np

from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage.driver import corrected_covariance
from leastwise.variance.leverage.route import Correction
from leastwise.variance.scores import Scores


def _clusters(scores: Scores, vcov: Vcov) -> Clusters | None:
    """Return the clusters of a one-way variance, or None if each row is a group."""
    return Clusters.of(scores.sample, vcov.cluster[0]) if vcov.cluster else None


def _bell_mccaffrey(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return HC2 or CR2, which are unbiased under the working model."""
    clusters = _clusters(scores, vcov)
    correction = Correction(
        scores, clusters, power=0.5, is_sampled=vcov.sampled, with_df=vcov.df is None, pools=clusters is None
    )
    return corrected_covariance(correction, asked, vcov)


def _hc3(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return HC3, which is Σ qᵢqᵢ′ eᵢ² / (1 − hᵢ)², on n − k degrees of freedom."""
    return corrected_covariance(Correction(scores, clusters=None, power=1.0), asked, vcov)


def _jackknife(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return the jackknife. Hansen's adjustment a² is its calibration, and his K its degrees of freedom."""
    correction = Correction(scores, _clusters(scores, vcov), power=1.0, with_df=vcov.df is None, is_calibrated=True)
    return corrected_covariance(correction, asked, vcov)


def _corrected(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return HC3 or CR3 on any scores, with the degrees of freedom of HC2 or CR2 for least squares on their columns."""
    k = scores.k
    least_squares = scores.least_squares
    influence = scores.influence
    if influence and influence.precision is not None:
        # The error in 1 / σ² goes along as one more coordinate. Its covariances with θ are the `skew`.
        extended = replace(influence, bread=np.vstack([influence.bread, influence.precision]))
        scores = extended.as_scores(np.eye(k + 1))
    clusters = _clusters(scores, vcov)

    for_degrees = Correction(least_squares, clusters, power=0.5, with_df=vcov.df is None)
    covariance = corrected_covariance(for_degrees, asked, vcov)
    left_out = corrected_covariance(Correction(scores, clusters, power=1.0), Contrasts.none(least_squares.k), vcov)
    matrix = scores.inflation * left_out.matrix
    kind = f"CR3 by {clusters.column}" if clusters else "HC3"
    label = f"corrected ({kind}, for small samples)"
    return replace(covariance, label=label, matrix=matrix[:k, :k], skew=matrix[k] if len(matrix) > k else None)


HC2 = Variance("HC2", _bell_mccaffrey, small_sample=True, shrinks=True)
HC3 = Variance("HC3", _hc3, small_sample=True)
CR2 = Variance("CR2", _bell_mccaffrey, ways=(1,), small_sample=True, shrinks=True)
JACKKNIFE = Variance("jackknife", _jackknife, ways=(0, 1), small_sample=True)
CORRECTED = Variance("corrected", _corrected, ways=(0, 1), small_sample=True)
