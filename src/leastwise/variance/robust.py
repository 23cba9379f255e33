"""HC0 (White 1980) and HC1, which allow each row its own variance and take no account of leverage."""

from functools import partial

import numpy as np

from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage_one import with_leverage_one
from leastwise.variance.scores import Scores


def _white(is_corrected: bool, scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Σ q q′ e², times n / (n − k) if it is corrected."""
    sums = scores.sandwich(power=0, contrasts=np.empty((scores.k, 0)), first=0)
    factor = scores.n / scores.df_residual if is_corrected else 1.0
    meat = sums.meat * factor
    covariance = Covariance(vcov.name, vcov.label, meat, scores.df_residual, "n - k")
    return with_leverage_one(covariance, scores, None, meat)


HC0 = Variance("HC0", partial(_white, False))
HC1 = Variance("HC1", partial(_white, True))
