"""Estimates and the user's variance become a model."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation, Stages
from leastwise.execution.lazy import Lazy
from leastwise.inference.events.lone_cohorts import with_borrowed_variance
from leastwise.inference.events.summaries import EventSummaries
from leastwise.inference.instruments.assessment import assess_instruments
from leastwise.inference.instruments.first_stages import fit_reduced_form
from leastwise.model.contrasts.standard_errors import normalised, quadratic
from leastwise.model.model import DataOrigin, Instrumented, Model
from leastwise.variance.advice import clustering_advice
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.directions import leans_on
from leastwise.variance.leverage.variances import CR2
from leastwise.variance.scores import Scores

_CANCELLED = 1e-5  # the share of the terms of c′Vc below which their sum has lost too many digits


def infer(
    estimation: Estimation, vcov: Vcov, level: float, origin: DataOrigin | None = None, known: Covariance | None = None
) -> Model:
    """Return the model of a fit under a variance. `known` is its covariance, if that was found with other fits'."""
    stages = estimation.stages
    if not stages:
        model = _build_model(estimation, estimation.scores, vcov, level, origin, known)
        _finish_with_rows(model, estimation.scores.sample)
        return model

    with stages.sample.kept() as sample:
        scores = replace(estimation.scores, sample=sample)
        model = _build_model(estimation, scores, vcov, level, origin, known)
        estimates = estimation.estimates

        @Lazy
        def tests() -> Instrumented:
            with sample.kept() as kept:
                return _test_instruments(estimates, replace(stages, sample=kept), vcov, model.covariance, level)

        instrumented = replace(model, instrumented=tests)
        _finish_with_rows(instrumented, sample)
        return instrumented


def contrasts_asked(estimation: Estimation, vcov: Vcov, events: EventSummaries | None = None) -> Contrasts:
    """Return the contrasts whose degrees of freedom the summary needs."""
    _, contrasts = estimation.estimates.coefficients.each()
    singles, _ = normalised(contrasts)
    event_directions = events.directions(estimation) if events else ()
    return Contrasts(singles, estimation.estimates.overall, event_directions, vcov.shrinks)


def _build_model(
    estimation: Estimation,
    scores: Scores,
    vcov: Vcov,
    level: float,
    origin: DataOrigin | None,
    known: Covariance | None,
) -> Model:
    """Return the model, but for any tests of instruments."""
    variance = vcov.variance
    study = estimation.estimates.design.formula.study
    has_cells = study is not None and not study.pooled
    if has_cells and variance.serial:
        raise LeastwiseError(
            f"An event study fits each cohort's mean in each period, which leaves {variance.name} nothing to measure. "
            "Use the default variance, with cluster= if units are dependent."
        )
    events = EventSummaries.of(estimation) if study else None
    asked = contrasts_asked(estimation, vcov, events)
    covariance = known or vcov.estimate(scores, asked)
    covariance = _with_small_variances(covariance, vcov, scores, asked.singles)
    if has_cells and variance is CR2 and covariance.leverage_one is not None:
        covariance = with_borrowed_variance(estimation, vcov, covariance, asked)
    if scores.effects and not (vcov.cluster or variance.serial):
        advice = clustering_advice(scores, asked.singles, covariance)
        covariance = replace(covariance, notes=(*covariance.notes, *advice))
    model = Model(
        estimates=estimation.estimates, vcov=vcov, covariance=covariance, level=level, live=estimation, origin=origin
    )
    if not events:
        return model
    unrestricted = infer(estimation.unrestricted, vcov, level) if estimation.unrestricted else None
    return replace(model, study=events.under(model, unrestricted))


def _with_small_variances(covariance: Covariance, vcov: Vcov, scores: Scores, singles: Floats) -> Covariance:
    """Return the covariance with its smallest variances taken again, in a basis that has their directions as axes.

    A variance far below the others, as of a quiet group beside a loud one, cancels in c′Vc.
    """
    if not vcov.variance.robust or covariance.floors:
        return covariance
    variances, term_sizes = quadratic(covariance.matrix, singles)
    is_small = np.abs(variances) < _CANCELLED * term_sizes
    if is_small.any():
        is_small &= ~leans_on(covariance.leverage_one, singles)
    count = int(is_small.sum())
    if not count:
        return covariance
    axes = np.linalg.qr(singles[:, is_small], mode="complete").Q
    without_df = replace(vcov, df="residual")
    rotated = without_df.estimate(scores.rotated(axes), Contrasts.none(scores.k))
    return replace(covariance, quiet=(axes[:, :count], rotated.matrix[:count, :count]))


def _test_instruments(
    estimates: Estimates, stages: Stages, vcov: Vcov, covariance: Covariance, level: float
) -> Instrumented:
    """Return the tests of the instruments, with the reduced form if the fit's intervals are to come from it."""
    variance = vcov.variance
    # The variances that other programs use keep their Wald intervals too, so that their results can be had again.
    is_weak_iv_robust = (variance.small_sample or variance.serial) and vcov.method != "wald"
    # With one endogenous regressor the reduced form also spares the robust tests three regressions.
    spares_passes = variance.robust and not variance.serial and len(stages.endogenous) == 1
    if not (is_weak_iv_robust or spares_passes) or not estimates.ss_residual:
        return Instrumented(assess_instruments(estimates, stages, vcov, level), None)
    reduced = fit_reduced_form(stages, replace(vcov, persistence=covariance.persistence))
    tests = assess_instruments(estimates, stages, vcov, level, reduced, is_weak_iv_robust)
    return Instrumented(tests, reduced.form if is_weak_iv_robust else None)


def _finish_with_rows(model: Model, sample: Sample) -> None:
    """Find now all that the summary needs from the rows, unless they are sure to be at hand and unchanged."""
    if not sample.is_at_hand:
        _ = model.covariance.singles, model.covariance.joint, model.covariance.shrinkage, model.instruments
