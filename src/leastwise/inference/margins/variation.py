"""How far a regressor varies, where its columns' ranges cannot say. A saved model is enough."""

import numpy as np

from leastwise.inference.margins.sizes import moments_of
from leastwise.model.model import Model


def standard_deviation(model: Model, term: str) -> float:
    """That of one regressor. Without an intercept it is the root mean square, within any absorbed effects."""
    estimates = model.estimates
    if term not in estimates.terms:
        return np.nan
    if estimates.design.formula.intercept:
        return moments_of(model).sds.get(term, np.nan)
    # The contrasts are the transposed inverse of R in X = QR, so the rows of their inverse have X's columns' lengths.
    contrasts = estimates.coefficients.each()[1]
    length = np.linalg.norm(np.linalg.solve(contrasts.T, np.eye(estimates.k)[estimates.terms.index(term)]))
    mass = estimates.n
    if model.live and estimates.sampling.weight_columns:
        mass = model.live.sample.total(lambda block: block.total_weights_or_ones.sum())
    return float(length / np.sqrt(mass))
