"""Regressions on the instruments: the first stages, and the reduced form."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.estimators.estimates import Stages
from leastwise.estimators.iv import combined
from leastwise.inference.auxiliary import Addition, added_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.contrasts.reduced_form import ReducedForm
from leastwise.model.contrasts.standard_errors import calibrating, normalised
from leastwise.model.contrasts.wald import f_test
from leastwise.model.results import JointTest
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.scores import Influence, Scores

# From a test's name, a variance and an outcome, to the test of the excluded instruments in that outcome's regression.
OnInstruments = Callable[[str, Vcov, Floats], Addition]

_LEAST_UNEXPLAINED = 1e-6  # the share that the instruments must leave of every outcome, or its variance would cancel


class ReducedFormFit(NamedTuple):
    """A reduced form, with the covariance that its variances came from."""

    form: ReducedForm
    covariance: Covariance


def partialled_regressor(stages: Stages, position: int) -> Floats:
    """Return a regressor less its 2SLS fit on the others, as an outcome."""
    regressor = stages.coordinates[:, position]
    scaled = stages.coordinates / np.abs(stages.coordinates).max(axis=0)
    others = np.linalg.qr(np.delete(scaled, position, axis=1)).Q
    slopes, *_ = np.linalg.lstsq(stages.projection @ others, stages.projection @ regressor, rcond=None)
    return np.append(regressor - others @ slopes, 0.0)


def choose_regression(stages: Stages, vcov: Vcov, reduced: ReducedFormFit | None) -> OnInstruments:
    """Return the way to regress outcomes on the instruments: from the reduced form if it serves, else by passes."""
    if reduced and len(stages.endogenous) == 1 and not vcov.variance.serial and reduced.covariance.leverage_one is None:
        form = reduced.form
        unexplained = form.totals - form.slopes.T @ form.slopes
        if form.estimable and np.linalg.eigvalsh(unexplained)[0] > _LEAST_UNEXPLAINED:
            (position,) = stages.endogenous.values()
            return partial(_regress_by_reduced_form, reduced, partialled_regressor(stages, position))
    return partial(_regress_by_passes, stages)


def _regress_by_passes(stages: Stages, name: str, vcov: Vcov, outcome: Floats) -> Addition:
    """Regress an outcome on all the instruments, and test the excluded ones."""
    width = len(stages.projection)

    def columns(block: Block) -> Block:
        outcomes = combined(block.columns[width:], outcome[:, None])
        return replace(block, columns=[*block.columns[:width], *outcomes])

    return added_columns(name, stages.sample.derive(columns), stages.exogenous, vcov, stages.effects)


def _regress_by_reduced_form(
    reduced: ReducedFormFit, regressor: Floats, name: str, vcov: Vcov, outcome: Floats
) -> Addition:
    """Do so with no pass, for an outcome that combines the residual and the one endogenous regressor."""
    form = reduced.form
    m = len(form.slopes)
    on_residual = outcome[-1]
    on_regressor = outcome @ regressor / (regressor @ regressor)
    weights = form.units * [on_residual, on_regressor]
    values = form.slopes @ weights
    by_outcome = [variance.reshape(2, m, 2, m) for variance in form.variances]
    variances = tuple(np.einsum("a,aibj,b->ij", weights, variance, weights) for variance in by_outcome)
    covariance = replace(reduced.covariance, matrix=variances[0], floors=variances[1:], calibration=None)
    test = f_test(name, covariance, np.eye(m), values, reduced.covariance.joint)
    return Addition(test, np.nan, values, variances, covariance)


def conditional_first_stage(stages: Stages, name: str, vcov: Vcov, position: int) -> JointTest:
    """Return Sanderson and Windmeijer's (2016) test that the instruments move a regressor otherwise than the rest.

    Each other endogenous regressor uses up one combination of the instruments: its own fitted values. Those are
    controls here, and only the remaining combinations are tested. Under the classical variance that is their F. Under
    a robust one, testing the used combinations too would find strength where a subgroup has none.
    """
    width = len(stages.projection)
    excluded = slice(stages.exogenous, None)
    others = [other for other in stages.endogenous.values() if other != position]
    used = (stages.projection @ stages.coordinates[:, others])[excluded]
    rotation = np.eye(width)
    rotation[excluded, excluded] = np.linalg.qr(used, mode="complete").Q
    outcome = partialled_regressor(stages, position)

    def columns(block: Block) -> Block:
        values = np.array(block.columns)
        instruments = rotation.T @ values[:width]
        return replace(block, columns=[*instruments, outcome @ values[width:]])

    controls = stages.exogenous + len(others)
    return added_columns(name, stages.sample.derive(columns), controls, vcov, stages.effects).test


def fit_reduced_form(stages: Stages, vcov: Vcov) -> ReducedFormFit:
    """Regress the residual and the endogenous regressors on all the instruments, with their slopes' joint variance."""
    width, k = stages.projection.shape
    positions = tuple(stages.endogenous.values())
    regressors, regressor_lengths = normalised(stages.coordinates[:, positions])
    outcomes = np.zeros((k + 1, 1 + len(positions)))
    outcomes[-1, 0] = 1.0
    outcomes[:-1, 1:] = regressors

    slopes = np.column_stack([stages.projection, stages.moments]) @ outcomes
    excluded_slopes = slopes[stages.exogenous :]
    to_residuals = np.vstack([-slopes, outcomes])
    no_shift = np.zeros(width + k + 1)

    def residual_products(block: Block) -> Floats:
        return kernels.gram(MappedRows(block.columns, no_shift, to_residuals, block.root_total_weights))

    totals = stages.sample.total(residual_products)
    totals += excluded_slopes.T @ excluded_slopes
    lengths = np.sqrt(totals.diagonal())

    excluded = np.eye(width)[:, stages.exogenous :]
    scores = _joint_scores(stages, to_residuals / lengths, excluded)
    asked = Contrasts(excluded[:, :0], excluded) if vcov.variance.small_sample else Contrasts.none(scores.k)
    covariance = vcov.estimate(scores, asked)
    df = covariance.df if covariance.joint is None else float(covariance.joint.df[0])
    scaling = np.kron(np.eye(len(lengths)), calibrating(covariance, excluded))
    variances = tuple(scaling @ matrix @ scaling.T for matrix in (covariance.matrix, *covariance.floors))

    m = width - stages.exogenous
    is_singular = all(np.linalg.matrix_rank(variance[:m, :m], hermitian=True) < m for variance in variances)
    form = ReducedForm(
        positions=positions,
        slopes=excluded_slopes / lengths,
        variances=variances,
        df=np.nan if is_singular or covariance.any_leans_on_leverage_one(excluded) else df,
        totals=totals / lengths / lengths[:, None],
        units=lengths * np.append(1.0, regressor_lengths),
    )
    return ReducedFormFit(form, covariance)


def _joint_scores(stages: Stages, to_residuals: Floats, excluded: Floats) -> Scores:
    """Return the scores of the excluded instruments' slopes, for one outcome after another.

    `to_residuals` takes a block's columns to each outcome's residual, and `excluded` picks those instruments from Q_z.
    """
    width = len(stages.projection)
    column_count, outcome_count = to_residuals.shape
    no_shift = np.zeros(column_count)
    first_regression = np.column_stack([np.eye(column_count, width), to_residuals[:, 0]])

    def rows(block: Block) -> MappedRows:
        return MappedRows(block.columns, no_shift, first_regression, block.scale)

    def residuals(block: Block) -> Floats:
        return kernels.transform(MappedRows(block.columns, no_shift, to_residuals, block.scale))

    def scores(block: Block, z: Floats) -> tuple[Floats, Floats]:
        # Z is in the units of the working model, which under sampling weights are those before weighting.
        scale = 1.0 if block.sampling is None or len(z) == width + 1 else np.sqrt(block.sampling)
        return z[:-1] * (residuals(block) / scale)[:, None], z[:0]

    df = stages.df_residual
    first_scores = Scores(stages.sample, rows, np.eye(width) / df, df, effects=stages.effects)
    bread = np.kron(np.eye(outcome_count), excluded.T).astype(np.float64)
    influence = Influence(first_scores, scores, bread, residuals=residuals)
    return influence.as_scores(np.eye(len(bread)))
