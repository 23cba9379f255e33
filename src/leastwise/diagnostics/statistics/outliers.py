"""Rows that stand apart from all the others, as a mistake does and the end of a long tail does not."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.diagnostics.statistics.influence import SHOWN, Candidate, hat_among
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.solve import solve
from leastwise.execution.reduction import Reduction
from leastwise.kernels.mapped_rows import FULL_LEVERAGE

_TAIL = 20  # the residuals from which the tail's length is judged
# Outliers lie so many times as far out as any other row: exp(3.5 γ) for Hill's index γ, but within these limits.
_GAP_PER_HILL = 3.5
_LEAST_GAP = 3.0
_MOST_GAP = 8.0
_BEYOND_THREE_SD = 0.00135  # the normal tail past 3 standard deviations
_LEAST_SIGMAS = 1.5 * _LEAST_GAP  # Nearer rows are not worth the passes that judge their gap.
_FEWEST_DF = 5
_DF_PER_OUTLIER = 10


class Outliers(NamedTuple):
    """Rows that together stand apart from the fit of all the others."""

    candidates: list[Candidate]
    gap: float  # how many times further from the other rows' fit they lie than any of those
    share: float  # of the residual sum of squares, the part that goes with them


def _tail_of(values: Floats) -> Floats:
    """Return the largest few values, in descending order."""
    cut = max(len(values) - _TAIL, 0)
    return np.sort(np.partition(values, cut)[cut:])[::-1]


def _tail_without(estimation: Estimation, suspects: list[Candidate], prediction_errors: Floats) -> Floats:
    """Return the largest absolute residuals of the fit without the suspects.

    That is the fit in which they have the outcomes that the other rows predict.
    """
    basis = estimation.estimates.coefficients.basis
    sigma = estimation.estimates.sigma
    effects = estimation.scores.effects
    positions = np.c_[[suspect.position for suspect in suspects]]

    def as_predicted(block: Block) -> Block:
        *q, residual = basis.unweighted(block)
        suspect, row = np.divmod(np.flatnonzero(block.rows.positions == positions), block.rows.size)
        root_weights = 1.0 if block.weights is None else np.sqrt(block.weights[row])
        residual[row] -= prediction_errors[suspect] / root_weights
        return block.with_columns([*q, residual / sigma], weighted=True)

    sample = estimation.sample.derive(estimation.sample.remembering(as_predicted))
    within = effects.within(sample) if effects else None
    solution = solve(within.sample if within else sample, intercept=False, within=within)
    refitted = solution.basis

    def tail_of_block(block: Block) -> Floats:
        residual = refitted.unweighted(block)[-1]
        return _tail_of(np.abs(residual) * np.sqrt(block.precisions) * sigma)

    return solution.sample.run(Reduction(tail_of_block, lambda left, right: _tail_of(np.append(left, right))))


def _gap_needed(tail: Floats) -> float:
    """Return how many times as far out as the end of this tail a row must lie, to be no part of it.

    The logs of a tail's largest values are spaced exponentially, with a mean that Hill (1975) estimates.
    """
    if not tail[-1] > 0:
        return _MOST_GAP
    hill = float(np.log(tail[:-1] / tail[-1]).mean())
    log_gap = np.clip(_GAP_PER_HILL * hill, np.log(_LEAST_GAP), np.log(_MOST_GAP))
    return float(np.exp(log_gap))


def _judge_together(estimation: Estimation, suspects: list[Candidate], is_binary: bool) -> Outliers | None:
    """Return the suspects as outliers if every one of them stands apart from the fit without them all."""
    estimates = estimation.estimates
    hat = hat_among(suspects)
    if np.linalg.eigvalsh(hat)[-1] >= FULL_LEVERAGE:
        return None

    # The errors in predicting the suspects from the other rows are (I − H)⁻¹ e, with the variance σ² (I − H)⁻¹.
    residuals = np.array([suspect.z[-1] for suspect in suspects])
    inverse = np.linalg.inv(np.eye(len(suspects)) - hat)
    errors = inverse @ residuals
    share = min(float(errors @ residuals) / estimates.ss_residual, 1.0)
    df = estimates.df_residual - len(suspects)
    sigma = np.sqrt(estimates.ss_residual * (1 - share) / df)
    # A row far out in x is predicted badly in any case.
    least_t = -stdtrit(df, _BEYOND_THREE_SD)
    least_errors = sigma * np.maximum(least_t * np.sqrt(inverse.diagonal()), _LEAST_SIGMAS)
    if (np.abs(errors) < least_errors).any():
        return None

    root_weights = np.sqrt([suspect.sampling_weight for suspect in suspects])
    nearest_suspect = float(np.abs(errors / root_weights).min())
    tail_length = max(estimates.df_residual // 4, 3)  # In a small sample, only the outer quarter is tail.
    tail = _tail_without(estimation, suspects, errors)[:tail_length]
    furthest_other = float(tail[0])
    if is_binary:  # However rare a 1 is among 0s, it is no mistake.
        furthest_other = max(furthest_other, 1.0)
    # Errors often grow with x, so more is asked of rows that are far out in it.
    allowance = min(float(np.sqrt(inverse.diagonal().min())), _LEAST_GAP)
    if not nearest_suspect > furthest_other * _gap_needed(tail) * allowance:
        return None
    gap = nearest_suspect / furthest_other if furthest_other else np.inf
    return Outliers(suspects, gap, share)


def find_outliers(estimation: Estimation, candidates: list[Candidate], is_binary: bool) -> Outliers | None:
    """Return as many of the first candidates as stand apart together. One at a time, they would hide each other."""
    df = estimation.estimates.df_residual
    if df < _FEWEST_DF:
        return None
    candidates = [candidate for candidate in candidates if candidate.leverage < 1]
    most = min(len(candidates), SHOWN, max(df // _DF_PER_OUTLIER, 1))
    for count in range(most, 0, -1):
        if outliers := _judge_together(estimation, candidates[:count], is_binary):
            return outliers
    return None
