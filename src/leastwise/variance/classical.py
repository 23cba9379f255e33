"""The textbook's variance, which assumes independent errors of equal variance."""

import math

from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.scores import Scores


def _classical(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return the variance that the estimator has worked out under the textbook's assumptions."""
    if scores.likelihood:
        label = "classical (the model's own variance)"
        return Covariance(vcov.name, label, scores.likelihood.expected.value, df=math.inf, df_label="normal")
    return Covariance(
        name=vcov.name,
        label="classical (equal variances)",
        matrix=scores.classical,
        df=scores.df_residual,
        df_label="n - k",
    )


CLASSICAL = Variance("classical", _classical, robust=False)
