"""Yardsticks for the estimates: how far the regressors and the outcome vary. A saved model is enough."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.estimators.estimates import is_binary
from leastwise.model.model import Model


@dataclass(frozen=True)
class ModelMoments:
    """The spread of a fit's columns, weighted as the fit is. What is not known is NaN, or is left out."""

    sds: Mapping[str, float]  # of the regressors
    binary: frozenset[str]  # the regressors whose mean and variance are those of a column of 0 and 1
    outcome_sd: float  # after truncated regression, that of the errors
    binary_outcome: bool


def moments_of(model: Model) -> ModelMoments:
    """Return the moments of a fit's columns with no pass over the rows. Without an intercept they are not known.

    The coefficients' contrasts are the transposed inverse of R in X = QR. The first column of Q is constant, so the
    first row of R holds the regressors' means, and the rest of R is a root of their centred cross-products.
    """
    estimates = model.estimates
    formula = estimates.design.formula
    if not formula.intercept:
        binary = frozenset(estimates.absorbed.binary if estimates.absorbed else ())
        return ModelMoments({}, binary, np.nan, binary_outcome=formula.outcome.name in binary)

    solution = model.live.solution if model.live else estimates
    _, contrasts = solution.coefficients.each()
    slope_terms = estimates.terms[1:]
    with np.errstate(all="ignore"):
        units = np.abs(contrasts[1:, 1:]).max(axis=0, initial=0)  # so that the inverse does not depend on the units
        root = np.linalg.inv(contrasts[1:, 1:] / units) / units[:, None]
        total_weight = float(contrasts[0, 0] ** -2)
        means = dict(zip(slope_terms, (-root @ contrasts[1:, 0]).tolist(), strict=True))
        variances = dict(zip(slope_terms, ((root**2).sum(axis=1) / total_weight).tolist(), strict=True))
    if not model.live:  # A saved 2SLS fit holds an endogenous regressor only as the instruments fit it.
        endogenous = {column.name for column in estimates.design.regressors if column.role == "endogenous"}
        variances = {name: variance for name, variance in variances.items() if name not in endogenous}

    bessel = estimates.n / (estimates.n - 1)
    outcome_squares = estimates.sigma**2 * estimates.n / bessel if estimates.bounds else estimates.ss_total
    b, _ = estimates.coefficients.each()
    outcome_mean = b @ [means.get(term, 1.0) for term in estimates.terms]
    return ModelMoments(
        sds={name: float(np.sqrt(variance * bessel)) for name, variance in variances.items()},
        binary=frozenset(name for name, variance in variances.items() if is_binary(means[name], variance)),
        outcome_sd=float(np.sqrt(outcome_squares / total_weight * bessel)),
        binary_outcome=is_binary(outcome_mean, estimates.ss_total / total_weight),
    )


def standard_deviation(model: Model, term: str) -> float:
    """Return that of one regressor. Without an intercept it is the root mean square, within any absorbed effects."""
    estimates = model.estimates
    if term not in estimates.terms:
        return np.nan
    if estimates.design.formula.intercept:
        return moments_of(model).sds.get(term, np.nan)
    # The contrasts are the transposed inverse of R in X = QR, and each column of R is as long as that of X.
    _, contrasts = estimates.coefficients.each()
    unit_vector = np.eye(estimates.k)[estimates.terms.index(term)]
    length = np.linalg.norm(np.linalg.solve(contrasts.T, unit_vector))
    total_weight = estimates.n
    if model.live and estimates.sampling.weight_columns:
        total_weight = model.live.sample.total(lambda block: block.total_weights_or_ones.sum())
    return float(length / np.sqrt(total_weight))
