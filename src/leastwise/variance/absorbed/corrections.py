"""HC2, HC3, CR2, CR3 and the jackknife, as the regression with dummies would have them."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import add
from leastwise.notes import Note, note
from leastwise.variance.absorbed.adjuster import Adjuster
from leastwise.variance.absorbed.hat_factors import Factors
from leastwise.variance.absorbed.pieces import Piece, Pieces
from leastwise.variance.absorbed.satterthwaite import AbsorbedDegrees
from leastwise.variance.absorbed.sweep import LOST, Sweep, Sweeper, adjusted_and_lost
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import POOLED_SHARE, Contrasts, Covariance, Vcov, answered, leans_on, lone_rows
from leastwise.variance.scores import Scores

CONCENTRATED = 0.1  # the share of a direction of Q that one cluster must hold to be looked at
_APPROXIMATE = note(
    "approximate leverage",
    "Two effects have many levels, so leverages are approximate. That moves a standard error by under 0.5%.",
)


def _sweeper(scores: Scores, clusters: Clusters | None, power: float, sampled: bool = False) -> Sweeper:
    assert scores.effects
    pieces = Pieces(scores, scores.effects, clusters)
    factors = Factors(scores.effects, scores.least_squares.k, pieces.owners is not None)
    if sampled:
        factors = replace(factors, weighted=reduce(add, pieces.map(factors.weighted_gram)))
    return Sweeper(pieces, Adjuster(factors, power))


def _blind(scores: Scores, clusters: Clusters | None, lost: Floats, groups: list[int]) -> tuple[Floats | None, Note]:
    """Return the blind directions and their cause, from the part of θ's variance that these groups hide."""
    shares, axes = np.linalg.eigh(lost)
    if shares[-1] <= LOST:
        return None, Note()
    lone = sorted(set(groups))
    cause = clusters.cause(scores.sample, lone) if clusters else lone_rows(scores.sample, lone)
    return axes[:, shares > LOST] * np.sqrt(shares[shares > LOST]), cause


def _lost(adjuster: Adjuster, piece: Piece) -> tuple[Floats, list[int]]:
    """Return what a piece's clusters hide, and those that hide it."""
    return adjusted_and_lost(adjuster, piece, piece.fields.z[:0])[1:]


def _lost_in_concentrated(adjuster: Adjuster, piece: Piece) -> tuple[Floats, list[int]]:
    """Return what a piece's clusters hide, looking only at those that hold much of some direction of Q."""
    k = adjuster.factors.k
    q = piece.fields.z[:k]
    traces = np.bincount(piece.groups, np.einsum("ij,ij->j", q, q))
    blocks = ((g, q[:, piece.rows_of(np.array([g]))]) for g in np.flatnonzero(traces > CONCENTRATED))
    suspects = [g for g, block in blocks if np.linalg.eigvalsh(block @ block.T)[-1] > CONCENTRATED]
    if not suspects:
        return np.zeros((k, k)), []
    part = piece.take(np.array(suspects))
    return _lost(adjuster, part)


def blind_spots(
    scores: Scores, clusters: Clusters | None, concentrated_only: bool = False
) -> tuple[Floats | None, Note]:
    """Return what the residuals cannot see, and why.

    A direction that lies in one cluster keeps most of its length there once the effects are taken out. Looking only at
    such clusters is many times as fast, and misses only a share of a contrast too small to matter to its error.
    """
    sweeper = _sweeper(scores.least_squares, clusters, 0.5)
    if concentrated_only:
        factors = sweeper.adjuster.factors
        exact = Adjuster(replace(factors, solves=not factors.effects.exact), 0.5)
        return _blind(scores, clusters, *reduce(add, sweeper.pieces.map(partial(_lost_in_concentrated, exact))))
    if clusters and not sweeper.adjuster.guessed:
        return _blind(scores, clusters, *reduce(add, sweeper.pieces.map(partial(_lost, sweeper.adjuster))))
    sweep = sweeper.refined(sweeper.run(Contrasts.none(scores.least_squares.k)))
    return _blind(scores, clusters, sweep.lost, sweep.lone)


def _effective_clusters(sweep: Sweep, singles: Floats, blind: Floats | None) -> Floats:
    means = np.einsum("ij,ij->j", sweep.expected @ singles, singles)
    shares = sweep.squares[: len(means)] / np.maximum(means, LOST) ** 2
    return 1 / np.where(leans_on(blind, singles), np.nan, shares)


def adjusted_groups(
    scores: Scores,
    asked: Contrasts,
    vcov: Vcov,
    clusters: Clusters | None,
    power: float,
    with_df: bool,
    pooled: bool = False,
) -> tuple[Covariance, Floats | None]:
    """Σ u_g u_g′ with u_g = Q_g′(I − H_gg)^−power e_g, and Bell–McCaffrey df on request; and its mean if not I."""
    sweeper, plain = _sweeper(scores, clusters, power, vcov.sampled), scores.least_squares
    meat_alone = clusters and power > 0.5 and not (with_df or vcov.sampled or sweeper.adjuster.guessed)
    sweep = sweeper.run_for_meat() if meat_alone else sweeper.refined(sweeper.run(asked))
    meat = scores.influence.bread @ sweep.meat @ scores.influence.bread.T if scores.influence else sweep.meat
    blind, cause = _blind(scores, clusters, sweep.lost, sweep.lone)
    if vcov.sampled and blind is not None:  # What the residuals cannot see does not depend on the working model.
        blind, cause = blind_spots(scores, clusters)
    notes = (_APPROXIMATE,) * sweeper.adjuster.guessed
    result = Covariance(
        vcov.name, vcov.label, meat, plain.df_residual, "n - k", blind, cause, refuses_blind=True, notes=notes
    )
    expected, unseen = sweep.expected if vcov.sampled or (power > 0.5 and with_df) else None, np.zeros_like(sweep.lost)
    if clusters:
        effective = np.empty(0) if meat_alone else _effective_clusters(sweep, asked.singles, blind)
        count = clusters.require_two(sweep.groups)
        result = replace(result, df=count - 1, df_label="clusters - 1", clusters=(count,), effective_clusters=effective)
    elif pooled and blind is not None and not scores.influence and meat.any():
        unseen = sweep.lost
        result = replace(result, matrix=meat + plain.classical[0, 0] * unseen, tolerated=POOLED_SHARE)
    if with_df and vcov.df is None:
        degrees = AbsorbedDegrees(sweeper, asked, sweep, expected, unseen)
        result = replace(answered(degrees, asked, result), df_label="Bell–McCaffrey")
    return result, expected
