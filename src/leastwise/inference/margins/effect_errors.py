"""What the absorbed effects add to the error of an average under a curved link.

An average moves with each row's index, by some u. So it moves with the effects too, and their errors are part of its
own. Let g be the fit of u / w on the effects, under the last step's weights w. Then the average's error is

    Σ (q′c + √w g) e,

where c is the contrast of the gradient in the coefficients less X′Wg. That is just what dummies would give. The
plain sandwich of the second term is scaled as the fit's own variance scales that of the first. For a variance that
corrects for leverage that is an approximation, and our own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import EffectTables, Layout
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.model import Model
from leastwise.variance.liang_zeger import cluster_meat
from leastwise.variance.scores import Scores, summable

MOST_AVERAGES = 200


class EffectErrors(NamedTuple):
    """The gradients once the effects follow the coefficients, and the variance that is then left to add."""

    gradients: Floats  # (K, q)
    variances: Floats  # (q,)


def hides_effects(model: Model, estimation: Estimation) -> bool:
    """Say whether the levels of some effect lie within the clusters, whose sums then say nothing of its error."""
    absorber = estimation.scores.effects
    assert absorber
    groupings = absorber.layout.groupings
    return any(absorber.owners(each, column) is not None for each in groupings for column in model.vcov.cluster)


def _as_block(columns_of: Callable[[Block], Floats], block: Block) -> Block:
    return block.with_columns(columns_of(block), weighted=True)


def _fitted(layout: Layout, tables: EffectTables, count: int, block: Block) -> Floats:
    """Return g for a block's rows, as (average, row)."""
    return -layout.subtract(tables, block.rows, list(np.zeros((count, block.rows.size))))


def _moments(fitted: Callable[[Block], Floats], block: Block) -> Floats:
    return np.array(list(block.observed)[:-1]) * block.total_weights_or_ones @ fitted(block).T


def _rows(basis: Basis, fitted: Callable[[Block], Floats], block: Block) -> MappedRows:
    """Return the rows [Q √w·g e]."""
    *q, residuals = basis.unweighted(block)
    return MappedRows.of([*q, *fitted(block), residuals], block.scale)


def _gram(scores: Scores, block: Block) -> Floats:
    return kernels.gram(summable(scores.rows(block), block))[:-1, :-1]


def effect_errors(
    model: Model, estimation: Estimation, gradients: Floats, moves: Callable[[Block], Floats]
) -> EffectErrors:
    """Return what the effects do to some averages. `moves` gives u / w for a working block, as (average, row)."""
    absorber = estimation.scores.effects
    assert absorber
    k = estimation.scores.k
    count = gradients.shape[1]
    tables = absorber.fit(absorber.sample.derive(partial(_as_block, moves), width=count), count)
    fitted = partial(_fitted, absorber.layout, tables, count)
    followed = gradients - estimation.sample.total(partial(_moments, fitted))
    followed[np.abs(followed) <= 1e-9 * np.abs(gradients)] = 0.0
    _, contrasts = model.estimates.coefficients.combination(np.nan_to_num(followed))

    rows = partial(_rows, estimation.solution.basis, fitted)
    scores = Scores(estimation.sample.widened(k + count), rows, np.eye(k + count), estimation.scores.df_residual)
    if not model.vcov.variance.robust:
        return EffectErrors(followed, scores.sample.total(partial(_gram, scores)).diagonal()[k:])

    by_rows = scores.sandwich(power=0, contrasts=np.empty((k + count, 0)), first=0).meat
    meat = cluster_meat(replace(scores, effects=None), model.vcov.cluster) if model.vcov.cluster else by_rows
    of_effects = np.maximum(meat.diagonal()[k:], 0.0)  # Two-way clusters can make it negative.
    added = 2 * np.einsum("kq,kq->q", contrasts, meat[:k, k:]) + of_effects
    if model.vcov.variance.small_sample and hides_effects(model, estimation):
        added += by_rows.diagonal()[k:]  # The clusters cannot see this part, so the rows stand in for them.
    plain = np.einsum("kq,kq->q", meat[:k, :k] @ contrasts, contrasts)
    own = np.einsum("kq,kq->q", model.covariance.matrix @ contrasts, contrasts)
    on_average = model.covariance.matrix.trace() / meat[:k, :k].trace()
    return EffectErrors(followed, added * np.divide(own, plain, out=np.full(count, on_average), where=plain > 0))
