"""The textbook's variance, which assumes independent errors of equal variance."""

from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.scores import Scores


def _classical(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return the variance that the estimator has worked out under the textbook's assumptions."""
    return Covariance(
        name=vcov.name,
        label="classical (equal variances)",
        matrix=scores.classical,
        df=scores.df_residual,
        df_label="n - k",
    )


CLASSICAL = Variance("classical", _classical, robust=False)
