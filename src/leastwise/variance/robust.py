"""Variances that allow each row its own: HC0 (White 1980), and HC1 to HC3 (MacKinnon and White 1985)."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.kernels.linear import FULL_LEVERAGE, Linear
from leastwise.variance.absorbed.corrections import adjusted_groups
from leastwise.variance.blind import rows_of_leverage_one, with_blind_spots
from leastwise.variance.covariance import (
    POOLED_SHARE,
    Contrasts,
    Covariance,
    Variance,
    Vcov,
    answered,
    whitened,
)
from leastwise.variance.hat import Hat, Measured, hat_of, influence_meat
from leastwise.variance.row_degrees import Known, RowDegrees, bounding, fourth_moments, is_small
from leastwise.variance.scores import Scores


def _white(corrected: bool, scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Σ q q′ e², which needs no leverages."""
    df = scores.df_residual
    meat = scores.sandwich(0, np.empty((scores.k, 0)), 0).meat * (scores.n / df if corrected else 1.0)
    result = Covariance(vcov.name, vcov.label, meat, df, "n - k")
    return with_blind_spots(result, scores, None, meat)


def _any_hat(
    hat: Hat, power: int, asked: Contrasts, rows: Measured
) -> tuple[Floats, Floats, Floats, list[float], list[float]]:
    """The meat, its mean under the working model, bounds for the df with their slack, and the largest leverage."""
    (room, weight, slack), loaded = bounding(hat, power, rows), rows.loaded[:-1]
    times = np.isfinite(room) if rows.counts is None else rows.counts * np.isfinite(room)
    times = times / room ** (power - 1)
    meat, expected = (
        kernels.gram(Linear.of(loaded, scale)) for scale in (np.sqrt(times / room) * rows.loaded[-1], np.sqrt(times))
    )
    return meat, expected, fourth_moments(loaded, weight, asked.singles, asked.joint), [slack], [rows.leverage.max()]


def adjusted_rows(
    scores: Scores, asked: Contrasts, vcov: Vcov, power: int, *, with_df: bool, pooled: bool = False
) -> tuple[Covariance, Floats | None]:
    """Σ q q′ e² / (1 − h)^power, with Bell and McCaffrey's degrees of freedom on request; and its mean if not I."""
    if scores.effects:
        return adjusted_groups(scores, asked, vcov, None, power / 2, with_df, pooled)
    plain, sample, expected = scores.least_squares, scores.sample, None
    hat, k = hat_of(plain, vcov.sampled), plain.k
    # The moments for the first degrees of freedom come in the same pass.
    early = asked if with_df and not is_small(plain) else Contrasts.none(k)
    if hat.signs is not None or (power > 1 and with_df):
        guess = early.joint if hat.signs is None else whitened(early.joint, hat.outward(np.eye(hat.width)), True)
        summarised = hat.total(sample, partial(_any_hat, hat, power, early._replace(joint=guess)))
        meat, expected, fourth, slacks, leverages = summarised
        known = Known(early, fourth, guess, max(slacks))
    else:
        singles, first = early.singles, k - asked.joint.shape[1]
        meat, fourth, *leverages = plain.sandwich(power, singles, first)
        axes = np.eye(k)[:, first:]
        known = Known(Contrasts(singles, axes), fourth, axes)
    if scores.influence:
        meat = influence_meat(sample, hat, scores.influence, power / 2)
    result = Covariance(vcov.name, vcov.label, meat, plain.df_residual, "n - k", refuses_blind=True)
    if (largest := max(leverages)) >= FULL_LEVERAGE:
        blind, cause, largest = rows_of_leverage_one(plain)
        result = replace(result, blind=blind, cause=cause)
    unseen = None
    if pooled and result.blind is not None and not scores.influence and meat.any():
        # The variance of θ under the working model, in the blind directions.
        unseen = result.blind @ (result.blind.T @ hat.outward(np.eye(hat.width)))
        result = replace(result, matrix=meat + plain.classical[0, 0] * unseen, tolerated=POOLED_SHARE)
    if with_df and vcov.df is None:
        degrees = RowDegrees(plain, hat, power, largest, expected, unseen, known)
        result = replace(answered(degrees, asked, result), df_label="Bell–McCaffrey")
    return result, expected


def _hc2(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    return adjusted_rows(scores, asked, vcov, 1, with_df=True, pooled=True)[0]


def _hc3(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    return adjusted_rows(scores, asked, replace(vcov, sampled=False), 2, with_df=False)[0]


HC0 = Variance("HC0", partial(_white, False))
HC1 = Variance("HC1", partial(_white, True))
HC2 = Variance("HC2", _hc2, small_sample=True, shrinks=True)
HC3 = Variance("HC3", _hc3, small_sample=True)
