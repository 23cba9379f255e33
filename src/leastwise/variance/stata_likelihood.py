"""The robust variance that Stata gives a fit by maximum likelihood."""

import math
from dataclasses import replace

from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.liang_zeger import CR0
from leastwise.variance.robust import HC0
from leastwise.variance.scores import Scores


def _stata_likelihood(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return HC0 or CR0 times G / (G − 1) for G rows or clusters, with the observed Hessian, on the normal."""
    plain = (CR0 if vcov.cluster else HC0).compute(scores, asked, vcov)
    groups = min(plain.clusters, default=scores.n)
    matrix = plain.matrix * (groups / (groups - 1))
    if scores.likelihood:
        bread = scores.likelihood.observed.value
        matrix = bread @ matrix @ bread
    return replace(plain, matrix=matrix, df=math.inf, df_label="normal")


STATA_LIKELIHOOD = Variance("stata", _stata_likelihood, ways=(0, 1, 2))
