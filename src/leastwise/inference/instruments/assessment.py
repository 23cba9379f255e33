"""The instruments' strength, the need for them and their agreement, with the notes that these call for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import listed, quoted
from leastwise.estimators.estimates import Estimates, Stages
from leastwise.estimators.iv import combined
from leastwise.inference.auxiliary import added_columns
from leastwise.inference.instruments.anderson_rubin import anderson_rubin_set
from leastwise.inference.instruments.first_stages import (
    ReducedFormFit,
    choose_regression,
    conditional_first_stage,
    partialled_regressor,
)
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.contrasts.wald import f_test
from leastwise.model.results import ChiSquareTest, Instruments, JointTest
from leastwise.notes import Note, note
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Contrasts, Vcov
from leastwise.variance.liang_zeger import CR0
from leastwise.variance.robust import HC1
from leastwise.variance.scores import Scores
from leastwise.variance.series.hac import HAC

WEAK = 10  # the first-stage F below which instruments are weak, by Staiger and Stock's (1997) rule of thumb
_EXACT_FIT = 1 - 1e-10  # the canonical correlation from which the instruments fit a regressor but for rounding


def assess_instruments(
    estimates: Estimates,
    stages: Stages,
    vcov: Vcov,
    level: float,
    reduced: ReducedFormFit | None = None,
    is_weak_iv_robust: bool = False,
) -> Instruments:
    """Return the tests of the instruments. `is_weak_iv_robust` says that the fit's intervals hold under weak ones."""
    regress = choose_regression(stages, vcov, reduced)
    first_stages = {}
    robust_set = None
    for name, position in stages.endogenous.items():
        title = f"the first stage of {name}"
        if len(stages.endogenous) > 1:
            first_stages[name] = conditional_first_stage(stages, title, vcov, position)
            continue
        first_stage = regress(title, vcov, partialled_regressor(stages, position))
        first_stages[name] = first_stage.test
        if estimates.ss_residual:
            robust_set = anderson_rubin_set(estimates, stages, vcov, first_stage, level, regress)
    wu_hausman = _wu_hausman(estimates, stages, vcov)
    overidentification = _overidentification(estimates, stages, vcov)

    notes = [text for test in first_stages.values() for text in test.notes]
    notes += wu_hausman.notes
    notes += overidentification.notes
    weak_terms = [name for name, test in first_stages.items() if test.statistic < WEAK]
    if weak_terms:
        notes.append(_weakness_note(weak_terms, is_weak_iv_robust, has_set=bool(robust_set)))
    if vcov.variance.robust and any(np.isnan(test.statistic) for test in first_stages.values()):
        classical = assess_instruments(estimates, stages, Vcov(CLASSICAL), level)
        notes.append(_classical_note(classical.first_stage))
    if robust_set == () and not is_weak_iv_robust:
        template = (
            "The Anderson–Rubin set is empty: at no value of the coefficient do the instruments agree with one "
            "another. One may be invalid, so fit with each alone, and compare."
        )
        notes.append(note("empty set", template))
    return Instruments(first_stages, wu_hausman, overidentification, robust_set, tuple(notes))


def _weakness_note(terms: list[str], is_weak_iv_robust: bool, has_set: bool) -> Note:
    """Return the note on weak instruments, which says what can still be relied on."""
    template = (
        f"The instruments are weak for {{terms}} (first-stage F below {WEAK}), so the estimate is biased towards that "
        "of OLS"
    )
    if is_weak_iv_robust:
        template += ". The interval and the p-value allow for that, and the standard error does not."
    else:
        template += ", and its intervals may miss the true value more often than they claim."
        if has_set:
            template += " Rely on the Anderson–Rubin set, which holds even with weak instruments."
    return note("weak instruments", template, terms=listed(map(quoted, terms)))


def _classical_note(first_stages: Mapping[str, JointTest]) -> Note:
    """Return the note that gives the classical first stages, where the robust ones are not estimable."""
    statistics = listed(f"{test.statistic:.3g} for {quoted(name)}" for name, test in first_stages.items())
    template = (
        f"The robust first-stage F cannot be computed here. The classical first-stage F is {{found}}. Below {WEAK}, "
        "the instruments are weak."
    )
    return note("classical first stage", template, found=statistics)


def _wu_hausman(estimates: Estimates, stages: Stages, vcov: Vcov) -> JointTest:
    """Return the test that the first stages' residuals add nothing to the regressors, as when all are exogenous."""
    width, k = stages.projection.shape
    # The first-stage residuals' span, with any regressor that the instruments fit exactly left out.
    _, correlations, directions = np.linalg.svd(stages.projection)
    unexplained = directions[correlations < _EXACT_FIT].T
    to_residuals = np.vstack([-stages.projection @ unexplained, unexplained])
    name = "exogeneity (Wu–Hausman)"
    q = to_residuals.shape[1]
    if q >= estimates.df_residual:
        why = note("no df", "The test of {test} is not estimable: it needs more rows.", test=name)
        return JointTest(name, np.nan, q, np.nan, np.nan, vcov.name, notes=(why,))

    def columns(block: Block) -> Block:
        regressors = block.columns[width:-1]
        first_stage_residuals = combined(block.columns[:-1], to_residuals)
        return replace(block, columns=[*regressors, *first_stage_residuals, block.columns[-1]])

    return added_columns(name, stages.sample.derive(columns), k, vcov, stages.effects).test


def _overidentification(estimates: Estimates, stages: Stages, vcov: Vcov) -> ChiSquareTest:
    """Return Sargan's (1958) test under the classical variance, and else Hansen's (1982) J."""
    width, k = stages.projection.shape
    name = "Hansen J" if vcov.variance.robust else "Sargan"
    df = width - k
    if not df:
        return ChiSquareTest(name, np.nan, 0, np.nan)
    # The first k axes span the fitted regressors, and the others are the spare combinations of the instruments.
    axes = np.linalg.qr(stages.projection, mode="complete").Q
    if vcov.variance.serial and vcov.variance.small_sample:
        # A persistent series is far from the large-sample law, so this is the calibrated F test on the χ² scale.
        test = _calibrated_test_of_spares(stages, vcov, axes)
        statistic = float(chdtri(df, test.p_value))
    else:
        test = _large_sample_test_of_spares(estimates, stages, vcov, axes[:, k:])
        statistic = test.statistic * df
    return ChiSquareTest(name, statistic, df, test.p_value, test.notes)


def _calibrated_test_of_spares(stages: Stages, vcov: Vcov, axes: Floats) -> JointTest:
    """Return the F test of the spare instruments, in the regression of the residual on all of them."""
    width, k = stages.projection.shape

    def columns(block: Block) -> Block:
        instruments = axes.T @ np.array(block.columns[:width])
        return replace(block, columns=[*instruments, block.columns[-1]])

    return added_columns("over-identification", stages.sample.derive(columns), k, vcov, stages.effects).test


def _large_sample_test_of_spares(estimates: Estimates, stages: Stages, vcov: Vcov, spares: Floats) -> JointTest:
    """Return the test that the spare instruments' moments with the residual are 0, as χ² over its df."""
    width, k = stages.projection.shape
    df = spares.shape[1]
    to_spares_and_residual = np.zeros((width + k + 1, df + 1))
    to_spares_and_residual[:width, :-1] = spares
    to_spares_and_residual[-1, -1] = 1.0
    no_shift = np.zeros(width + k + 1)

    def rows(block: Block) -> MappedRows:
        return MappedRows(block.columns, no_shift, to_spares_and_residual, block.scale)

    # The test is a large-sample one, so its variance counts no degrees of freedom but the absorbed effects'.
    n = estimates.n - (stages.effects.rank if stages.effects else 0)
    classical = estimates.ss_residual / n * np.eye(df)
    scores = Scores(stages.sample, rows, classical, n, False)
    covariance = _large_sample_vcov(vcov).estimate(scores, Contrasts.none(df))
    return f_test("over-identification", covariance, np.eye(df), spares.T @ stages.moments, None)


def _large_sample_vcov(vcov: Vcov) -> Vcov:
    """Return the variance that allows for the same dependence, with no correction for a small sample."""
    variance = vcov.variance
    if variance.robust and vcov.cluster:
        variance = CR0
    elif variance.robust and not variance.repeats:
        variance = HAC if variance.serial else HC1
    return replace(vcov, variance=variance, df="normal")
