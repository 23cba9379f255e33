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
_LEAST_GAP, _MOST_GAP = 3.0, 8.0
_BEYOND = 0.00135  # the tail past 3 standard deviations


class Strays(NamedTuple):
    candidates: list[Candidate]
    gap: float  # how many times further from the other rows' fit they lie than any of those
    share: float  # of the residual sum of squares, the part that goes with them


def _largest_residuals(fitted: Estimation, suspects: list[Candidate], errors: Floats) -> Floats:
    """Of the fit without the suspects, which is the fit in which they have the outcomes that the others predict."""
    basis, effects = fitted.estimates.coefficients.basis, fitted.scores.effects
    positions, sigma = np.c_[[suspect.position for suspect in suspects]], fitted.estimates.sigma

    def mended(block: Block) -> Block:
        *q, residual = basis.unweighted(block)
        suspect, row = np.divmod(np.flatnonzero(block.rows.positions == positions), block.rows.size)
        residual[row] -= errors[suspect] / (1.0 if block.weights is None else np.sqrt(block.weights[row]))
        return block.with_columns([*q, residual / sigma], weighted=True)

    sample = fitted.sample.derive(fitted.sample.remembering(mended))
    within = effects.within(sample) if effects else None
    solution = solve(within.sample if within else sample, intercept=False, within=within)
    others = solution.basis

    def largest(values: Floats) -> Floats:
        return np.sort(np.partition(values, at := max(len(values) - _TAIL, 0))[at:])[::-1]

    def sizes(block: Block) -> Floats:
        return largest(np.abs(others.unweighted(block)[-1]) * np.sqrt(block.precisions) * sigma)

    found: Floats = solution.sample.run(Reduction(sizes, lambda left, right: largest(np.append(left, right))))
    return found


def _gap_needed(tail: Floats) -> float:
    """The logs of a tail's largest values are spaced exponentially, with a mean that Hill (1975) estimates."""
    if not tail[-1] > 0:
        return _MOST_GAP
    hill = float(np.log(tail[:-1] / tail[-1]).mean())
    return float(np.exp(np.clip(3.5 * hill, np.log(_LEAST_GAP), np.log(_MOST_GAP))))


def strays(fitted: Estimation, candidates: list[Candidate], binary: bool) -> Strays | None:
    """The most of the leading candidates that stand apart together. One at a time, they would hide each other."""
    estimates = fitted.estimates
    candidates = [candidate for candidate in candidates if candidate.leverage < 1]
    most = min(len(candidates), SHOWN, max(estimates.df_residual // 10, 1)) if estimates.df_residual > 4 else 0
    for count in range(most, 0, -1):
        suspects = candidates[:count]
        hat, residuals = hat_among(suspects), np.array([suspect.z[-1] for suspect in suspects])
        if np.linalg.eigvalsh(hat)[-1] >= FULL_LEVERAGE:
            continue
        inverse = np.linalg.inv(np.eye(count) - hat)
        errors = inverse @ residuals  # of their prediction from the other rows
        share = min(float(errors @ residuals) / estimates.ss_residual, 1.0)
        sigma = np.sqrt(estimates.ss_residual * (1 - share) / (estimates.df_residual - count))
        # A row far out in x is predicted badly in any case.
        least_t = -stdtrit(estimates.df_residual - count, _BEYOND)
        if (np.abs(errors) < sigma * np.maximum(least_t * np.sqrt(inverse.diagonal()), 1.5 * _LEAST_GAP)).any():
            continue
        nearest = float(np.abs(errors / np.sqrt([suspect.sampling for suspect in suspects])).min())
        tail = _largest_residuals(fitted, suspects, errors)[: max(estimates.df_residual // 4, 3)]
        # However rare a 1 is among 0s, it is no mistake.
        furthest = max(float(tail[0]), 1.0) if binary else float(tail[0])
        # Errors often grow with x, so more is asked of rows that are far out in it.
        allowance = min(float(np.sqrt(inverse.diagonal().min())), _LEAST_GAP)
        if nearest > furthest * _gap_needed(tail) * allowance:
            return Strays(suspects, nearest / furthest if furthest else np.inf, share)
    return None
