"""The gathering of a model's estimates, tests and notes into its `Summary`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.design.time.events import OWN_REFERENCES
from leastwise.estimators.estimates import Estimates
from leastwise.formula.study import EVENT
from leastwise.model.contrasts.advice import design_notes
from leastwise.model.contrasts.t_tests import t_tests
from leastwise.model.contrasts.uncertainty import Uncertainty, explain_uncertainty
from leastwise.model.results import (
    Contrast,
    Instruments,
    JointTest,
    LikelihoodSummary,
    Ratio,
    SimultaneousBand,
    Summary,
    within_window,
)
from leastwise.variance.covariance import Covariance, Vcov


class StudyResults(NamedTuple):
    """An event study's average over all treated periods, and its test of the terms before treatment."""

    estimate: float
    std_error: float
    df: float
    pre_trend: JointTest | None
    bases: Mapping[str, str]  # the event time of each cohort's reference period
    # Against the not yet treated: the estimate, standard error and degrees of freedom of each unrestricted term.
    unrestricted: Mapping[str, tuple[float, float, float]] | None = None


def own_terms(estimates: Estimates) -> tuple[str, ...]:
    """Return the names of an event study's terms, without its covariates. Any other fit has none."""
    design = estimates.design
    if not design.formula.study:
        return ()
    return tuple(column.name for column in design.regressors if column.term is design.formula.terms[0])


def summarise(
    estimates: Estimates,
    covariance: Covariance,
    vcov: Vcov,
    level: float,
    *,
    uncertainty: Uncertainty,
    table: Mapping[str, Contrast],
    f_test: JointTest,
    study: StudyResults | None,
    band: SimultaneousBand | None,
    instruments: Instruments | None,
) -> Summary:
    """Return a fit's summary, given its coefficients' uncertainty, their table at this level and the overall test."""
    notes = [
        *estimates.notes,
        *covariance.notes,
        *explain_uncertainty(estimates, covariance, estimates.terms, uncertainty),
        *design_notes(estimates, covariance, vcov, uncertainty),
    ]
    # The overall test of one slope only repeats its t test, and an event study has tests of its own.
    if estimates.overall.shape[1] > 1 and not study:
        notes += f_test.notes
    for row in table.values():
        notes += row.notes
    if study and study.pre_trend:
        notes += study.pre_trend.notes
    if instruments:
        notes += instruments.notes

    base = estimates.design.levels[EVENT][0] if study else None
    average = None
    unrestricted = None
    if study:
        numbers = {"average": (study.estimate, study.std_error, study.df)}
        (average,) = _tests_of(numbers, covariance, uncertainty, level).values()
    if study and study.unrestricted:
        rows = _tests_of(study.unrestricted, covariance, uncertainty, level)
        unrestricted = within_window(rows, estimates.parameters)
    return Summary(
        average=average,
        own_terms=own_terms(estimates),
        band=band,
        unrestricted=unrestricted,
        pre_trend=study.pre_trend if study else None,
        base=None if base == OWN_REFERENCES else base,
        bases=study.bases if study else {},
        time=estimates.sampling.time,
        step=str(estimates.design.calendar.step) if estimates.design.calendar else None,
        estimator=estimates.estimator.name,
        formula=estimates.design.formula.text,
        outcome=estimates.design.formula.outcome.name,
        n=estimates.n,
        df_residual=estimates.df_residual,
        vcov=covariance.name,
        vcov_label=covariance.label,
        df_method=covariance.df_label,
        df_varies=covariance.answers is not None,
        level=level,
        clusters=covariance.clusters,
        coefficients=table,
        r_squared=estimates.r_squared,
        adj_r_squared=estimates.adj_r_squared,
        absorbed=estimates.absorbed.levels if estimates.absorbed else {},
        r_squared_within=estimates.r_squared_within,
        centred=estimates.centred,
        sigma=estimates.sigma,
        ss_total=estimates.ss_total,
        ss_explained=estimates.ss_explained,
        ss_residual=estimates.ss_residual,
        mean_outcome=estimates.mean_outcome,
        aic=estimates.aic,
        bic=estimates.bic,
        f_test=f_test,
        aliased=tuple(estimates.aliased),
        dropped_rows=estimates.dropped,
        where=estimates.sampling.where,
        weights=estimates.sampling.weights,
        sampling_weights=estimates.sampling.sampling_weights,
        freq_weights=estimates.sampling.freq_weights,
        groups=estimates.groups,
        parameters=estimates.parameters,
        details=estimates.details,
        instruments=instruments,
        notes=tuple(notes),
        likelihood=_likelihood_summary(estimates, table),
    )


def _likelihood_summary(estimates: Estimates, table: Mapping[str, Contrast]) -> LikelihoodSummary | None:
    fit = estimates.likelihood_fit
    if fit is None:
        return None
    ratios = {}
    if estimates.link.name in ("log", "logit"):  # Under these, adding to the index multiplies the mean or the odds.
        with np.errstate(over="ignore"):
            for term, row in table.items():
                ratios[term] = Ratio(*np.exp([row.estimate, row.conf_low, row.conf_high]).tolist())
    return LikelihoodSummary(
        iterations=fit.iterations,
        separated=estimates.separated,
        conditional=fit.is_conditional,
        log_likelihood=estimates.log_likelihood,
        log_likelihood_null=fit.log_likelihood_null,
        deviance=fit.deviance,
        dispersion=fit.dispersion,
        pseudo_r_squared=fit.pseudo_r_squared,
        ratios=ratios,
    )


def _tests_of(
    numbers: Mapping[str, tuple[float, float, float]], covariance: Covariance, uncertainty: Uncertainty, level: float
) -> dict[str, Contrast]:
    """Return the test and interval of each estimate that is given with its standard error and degrees of freedom."""
    values, errors, df = np.array(list(numbers.values())).T
    uncertainty = uncertainty._replace(std_error=errors, df=df)
    return {row.name: row for row in t_tests(covariance, list(numbers), values, uncertainty, level, "two-sided")}
