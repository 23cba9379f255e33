"""Estimates and the user's variance become a model."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation
from leastwise.execution.lazy import Lazy
from leastwise.inference.events.lone_cohorts import pooled
from leastwise.inference.events.summaries import EventSummaries
from leastwise.inference.instruments.assessment import assess, reduced_form
from leastwise.model import wald
from leastwise.model.model import Instrumented, Model, Origin
from leastwise.variance.covariance import Contrasts, Covariance, Vcov, leans_on
from leastwise.variance.leverage.variances import CR2
from leastwise.variance.liang_zeger import clustering_advice
from leastwise.variance.scores import Scores


def _sharpened(covariance: Covariance, vcov: Vcov, scores: Scores, singles: Floats) -> Covariance:
    """A variance far below the others, as of a quiet group beside a loud one, cancels in c′Vc.

    It is taken again in a basis that has those directions as axes.
    """
    if not vcov.variance.robust or covariance.floors:
        return covariance
    variance, terms = wald.quadratic(covariance.matrix, singles)
    quiet = np.abs(variance) < 1e-5 * terms
    if not quiet.any() or not (quiet := quiet & ~leans_on(covariance.leverage_one, singles)).any():
        return covariance
    axes, count = np.linalg.qr(singles[:, quiet], mode="complete")[0], int(quiet.sum())
    matrix = replace(vcov, df="residual").estimate(scores.rotated(axes), Contrasts.none(scores.k)).matrix
    return replace(covariance, quiet=(axes[:, :count], matrix[:count, :count]))


def contrasts_asked(fitted: Estimation, vcov: Vcov, events: EventSummaries | None = None) -> Contrasts:
    """Those whose degrees of freedom the summary needs."""
    singles = wald.normalised(fitted.estimates.coefficients.each()[1])[0]
    return Contrasts(singles, fitted.estimates.overall, events.directions(fitted) if events else (), vcov.shrinks)


def infer(
    fitted: Estimation, vcov: Vcov, level: float, origin: Origin | None = None, known: Covariance | None = None
) -> Model:
    """`known` is the fit's variance, if it was found along with other fits'."""
    if not (stages := fitted.stages):
        return _settled(_model(fitted, fitted.scores, vcov, level, origin, known), fitted.scores.sample)
    estimates, variance = fitted.estimates, vcov.variance
    # The variances that other programs use keep their Wald intervals too, so that their results can be had again.
    weak_iv_robust = (variance.small_sample or variance.serial) and vcov.method != "wald"
    with stages.sample.kept() as sample:
        model = _model(fitted, replace(fitted.scores, sample=sample), vcov, level, origin, known)

        @Lazy
        def tests() -> Instrumented:
            working = replace(vcov, persistence=model.covariance.persistence)
            with sample.kept() as held:
                own = replace(stages, sample=held)
                # With one endogenous regressor it also spares the robust tests three regressions.
                spares_passes = variance.robust and not variance.serial and len(stages.endogenous) == 1
                form = (
                    reduced_form(own, working) if (weak_iv_robust or spares_passes) and estimates.ss_residual else None
                )
                instruments = assess(estimates, own, vcov, level, form, weak_iv_robust and form is not None)
                return Instrumented(instruments, form[0] if form and weak_iv_robust else None)

        return _settled(replace(model, instrumented=tests), sample)


def _settled(model: Model, sample: Sample) -> Model:
    """All that the summary needs from the rows is found now, unless they are sure to be at hand and unchanged."""
    if not sample.is_at_hand:
        _ = model.covariance.singles, model.covariance.joint, model.covariance.shrinkage, model.instruments
    return model


def _model(
    fitted: Estimation, scores: Scores, vcov: Vcov, level: float, origin: Origin | None, known: Covariance | None
) -> Model:
    estimates, variance = fitted.estimates, vcov.variance
    events = EventSummaries.of(fitted) if fitted.problem.events else None
    if events and variance.serial:
        raise LeastwiseError(
            f"An event study fits each cohort's mean in each period, which leaves {variance.name} nothing to measure. "
            "Use the default variance, with cluster= if units are dependent."
        )
    asked = contrasts_asked(fitted, vcov, events)
    covariance = _sharpened(known or vcov.estimate(scores, asked), vcov, scores, asked.singles)
    if events and variance is CR2 and covariance.leverage_one is not None:
        covariance = pooled(fitted, vcov, covariance, asked)
    if scores.effects and not (vcov.cluster or variance.serial):
        advice = clustering_advice(scores, asked.singles, covariance)
        covariance = replace(covariance, notes=(*covariance.notes, *advice))
    model = Model(estimates=estimates, vcov=vcov, covariance=covariance, level=level, live=fitted, origin=origin)
    return replace(model, study=events.under(model)) if events else model
