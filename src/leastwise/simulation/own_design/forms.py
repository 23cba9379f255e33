"""The sums of squares of residuals of which most variances are made, for many samples at once.

Each `_form` function takes the terms' weights Qc as (terms, n), and returns a form.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csc_array

from leastwise.arrays import Floats, Integers
from leastwise.simulation.own_design.fixed import FixedDesign
from leastwise.variance.leverage.rows.hat import excess, hat_of

_CLUSTERS_AT_ONCE = 4096
ALL_TERMS = slice(None)

Form = Callable[["Residuals"], Floats]  # a number for each term and sample


@dataclass(frozen=True)
class Residuals:
    """The residuals of some samples, as (n, samples), and the terms that are asked about."""

    values: Floats
    terms: slice
    _cache: dict[Form, Floats] = field(default_factory=dict)

    def evaluate(self, form: Form) -> Floats:
        """Return a form's values. One that several variances share is worked out once."""
        if form not in self._cache:
            self._cache[form] = form(self)
        return self._cache[form]


def _squares(residuals: Residuals) -> Floats:
    return residuals.values**2


def pooled_form(weights: Floats) -> Form:
    """Return the mean squared residual, which is the same for every term."""

    def form(residuals: Residuals) -> Floats:
        terms = len(weights[residuals.terms])
        return np.tile(residuals.evaluate(_squares).mean(axis=0), (terms, 1))

    return form


def row_form(weights: Floats) -> Form:
    """Return Σ (weight · e)² over the rows."""
    squared_weights = weights**2
    return lambda residuals: squared_weights[residuals.terms] @ residuals.evaluate(_squares)


def cluster_form(weights: Floats, codes: Integers) -> Form:
    """Return the sum over the clusters of (Σ weight · e)²."""
    # For each term, a (clusters, n) matrix whose column holds that row's weight, at the place of its cluster.
    column_starts = np.arange(len(codes) + 1)
    summing = [csc_array((term_weights, codes, column_starts)) for term_weights in weights]

    def form(residuals: Residuals) -> Floats:
        return np.array([((matrix @ residuals.values) ** 2).sum(axis=0) for matrix in summing[residuals.terms]])

    return form


def bartlett_form(weights: Floats, lags: int) -> Form:
    """Return HAC's sum: (Σ weight · e)² over every window of lags + 1 rows, divided by that width.

    Rows j apart share lags + 1 − j windows, which is Bartlett's weight.
    """
    width = lags + 1

    def of_term(term_weights: Floats, e: Floats) -> Floats:
        running_sums = np.pad(term_weights[:, None] * e, ((width, lags), (0, 0))).cumsum(axis=0)
        window_sums = running_sums[width:] - running_sums[:-width]
        return (window_sums**2).sum(axis=0) / width

    return lambda residuals: np.array([of_term(row, residuals.values) for row in weights[residuals.terms]])


def leverage_adjusted_weights(
    design: FixedDesign, directions: Floats, codes: Integers, power: float, sampled: bool
) -> Floats:
    """Return the terms' weights with each cluster's part multiplied by (I − H_g)^−power, as (terms, n).

    H = ZJZ′ is the hat matrix of the public variance's working model, which `sampled` chooses.
    """
    scores = design.scores(design.residual)
    hat = hat_of(scores, sampled)
    z = np.hstack(list(scores.sample.each(hat.coordinates))).T
    z_directions = hat.in_coordinates(directions)
    weights = np.empty((directions.shape[1], design.n))

    by_cluster = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)
    starts = sizes.cumsum() - sizes
    # Clusters of one size are stacked, so that one call decomposes many of them.
    for size in np.unique(sizes):
        cluster_rows = by_cluster[starts[sizes == size, None] + np.arange(size)]  # (clusters, size)
        for rows in np.array_split(cluster_rows, math.ceil(len(cluster_rows) / _CLUSTERS_AT_ONCE)):
            # Any root with the cluster's Z′Z will do, since
            # (I − ZJZ′)^−power Z = Z (I + J root′ excess(root J root′) root).
            root = z[rows] if size <= hat.width else np.asarray(np.linalg.qr(z[rows], mode="r"))
            signed_root = root if hat.signs is None else root * hat.signs
            values, vectors = np.linalg.eigh(signed_root @ root.mT)
            excess_matrix = vectors * excess(values, power)[:, None] @ vectors.mT
            adjusted_directions = z_directions + root.mT @ (excess_matrix @ (signed_root @ z_directions))
            weights.T[rows] = z[rows] @ hat.signed(adjusted_directions)
    if sampled:
        weights /= np.sqrt(design.sampling_weights)  # Z is then in the units before weighting.
    return weights
