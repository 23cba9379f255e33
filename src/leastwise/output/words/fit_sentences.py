"""The sentences about a fit as a whole: how to read it, how close and how sure it is, and what it does not show."""

import math
from collections.abc import Iterator

from leastwise.errors import counted, listed
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.results import Instruments, LikelihoodSummary, Summary
from leastwise.output.captions import f_clause
from leastwise.output.fit_statistics import has_sigma
from leastwise.output.numbers import number, percent
from leastwise.output.sets import in_words, weak_iv_robust_rows
from leastwise.output.words import event_sentences
from leastwise.output.words.records import Meaning
from leastwise.output.words.term_sentences import weighted_word
from leastwise.variance.registry import variance_of_fit

# Below these, a variance with no small-sample correction gets a warning.
_FEW_CLUSTERS = 50
_FEW_ROWS = 50  # counted as residual degrees of freedom


def _on_likelihood(meaning: Meaning, likelihood: LikelihoodSummary) -> Iterator[str]:
    """Yield what a reader of poisson, logit or probit must know beside the coefficients."""
    parameters = meaning.summary.parameters
    if meaning.unit != "percent" and not likelihood.conditional:
        yield "For differences in the chance itself, use slopes."
    if "exposure" in parameters:
        yield f"The exposure is {parameters['exposure']}, so the terms describe the rate for each unit of it."
    if "offset" in parameters:
        yield f"The offset, {parameters['offset']}, has a coefficient that is set to 1."
    if likelihood.separated:
        yield f"There is no estimate for {listed(likelihood.separated)}, which predicts some rows perfectly."


def introduction(meaning: Meaning) -> Iterator[str]:
    """Yield what holds for the reading of every term."""
    summary = meaning.summary
    slopes = [reading for reading in meaning.readings if not reading.is_fitted_value]
    if summary.average:
        yield from event_sentences.introduction(summary)
        if slopes:
            yield "The other regressors stay the same."
    elif slopes and ESTIMATORS[summary.estimator].least_squares:
        ending = ", with the other regressors the same." if len(slopes) > 1 else "."
        yield "Each statement compares rows on average" + ending
    elif slopes:
        yield ESTIMATORS[summary.estimator].caveats.statements
        if len(slopes) > 1:
            yield "The other regressors stay the same."
    if summary.likelihood:
        yield from _on_likelihood(meaning, summary.likelihood)
    if summary.absorbed:
        yield f"The effects of {listed(summary.absorbed, 99)} are held fixed, so only differences within them count."
    if summary.aliased:
        yield f"What was dropped as collinear ({listed(summary.aliased)}) is folded into the terms that it overlaps."
    if meaning.unit == "percent" and not summary.likelihood and (slopes or summary.average):
        yield (
            "The outcome is in logs, so differences are given as percentages (of geometric means). They are exact, "
            "and so differ from 100 times the coefficient, a rule of thumb that is close only for small coefficients."
        )
    if meaning.unit == "points":
        yield "The outcome is 0 or 1, so its mean is a chance, and differences are in percentage points."


def variables(meaning: Meaning) -> Iterator[str]:
    """Yield what each column means, where a variable label or a codebook says."""
    for column, text in meaning.vocabulary.meanings.items():
        yield f"{column}: {text}" if text.endswith((".", "?", "!")) else f"{column}: {text}."


def _share_in_words(r_squared: float) -> str:
    """Return R² as a percentage, which reads as all or none only if it is."""
    places = 1 if 0.001 < r_squared < 0.999 else 4
    share = f"{100 * r_squared:.{places}f}%"
    if share == "100.0000%" and r_squared < 1:
        return "almost all"
    if share == "0.0000%" and r_squared > 0:
        return "almost none"
    return share


def closeness(meaning: Meaning) -> Iterator[str]:
    """Yield what R² and the errors' standard deviation say."""
    summary = meaning.summary
    weighted = weighted_word(summary)
    if not summary.sigma:
        yield "The fit is perfect: every residual is 0. Check that the outcome is not made from the regressors."
        return
    if summary.likelihood and summary.f_test.df_num:
        share = _share_in_words(summary.likelihood.pseudo_r_squared)
        has_effects = summary.absorbed and not summary.likelihood.conditional
        who = "The regressors and the effects" if has_effects else "The regressors"
        yield f"{who} take away {share} of the deviance, which is the model's measure of misfit (the pseudo R²)."
        yield "That cannot be compared with the R² of ols, and a low share does not make a coefficient wrong."
    elif summary.instruments:
        yield "R² is no guide after instruments, which do not aim at a close fit."
    elif not math.isnan(summary.r_squared) and summary.f_test.df_num:
        share = _share_in_words(summary.r_squared)
        about = "" if summary.centred else " about 0 (an uncentred R², not to be compared with the usual one)"
        who = "The regressors and the effects" if summary.absorbed else "The regressors"
        yield f"{who} account for {share} of the {weighted}variation in {summary.outcome}{about}."
        if not math.isnan(summary.r_squared_within):
            yield f"Of what the effects leave, the regressors account for {100 * summary.r_squared_within:.3g}%."
        yield "A low share does not make a coefficient wrong, nor a high one right."
    if has_sigma(summary) and not weighted:
        sigma = meaning.vocabulary.amount(number(summary.sigma, 3), summary.outcome)
        yield f"The errors in {summary.outcome} have a standard deviation of about {sigma}."


def _what_variance_allows(summary: Summary) -> str:
    """Return the clause that says what the variance assumes about the errors."""
    variance = variance_of_fit(summary.vcov)
    if summary.clusters:
        clusters = listed(f"{count:,}" for count in summary.clusters)
        return f"allows unequal variances and any dependence within the {clusters} clusters, but none between them"
    if variance.serial:
        return "allows unequal variances, and correlation between rows that are close in time"
    if variance.robust:
        return "allows unequal variances, but takes the rows as independent"
    if summary.likelihood:
        return "holds only if the rows are independent and the outcome has just the variance that the model gives it"
    return "holds only if the rows are independent and their errors have equal variances"


def certainty(summary: Summary) -> Iterator[str]:
    """Yield what the intervals and tests rest on, and how to take them. A perfect fit has none."""
    if not summary.sigma:
        return
    variance = variance_of_fit(summary.vcov)
    allows = _what_variance_allows(summary)
    yield f"The intervals and tests rest on {counted(summary.n, 'row')} and on {summary.vcov_label}, which {allows}."
    if summary.sampling_weights:
        yield f"The sampling weights in {summary.sampling_weights} make the rows stand for a population."
    yield f"If the model is right, about {percent(summary.level)} of such intervals hold the population's value."
    if summary.clusters and not variance.small_sample and min(summary.clusters) < _FEW_CLUSTERS:
        yield f"But that takes many clusters: with so few, {summary.vcov} intervals tend to be too narrow."
    elif variance.robust and not (variance.small_sample or summary.clusters) and summary.df_residual < _FEW_ROWS:
        yield f"But that takes many rows: with so few, {summary.vcov} intervals tend to be too narrow."
    yield "Statistical significance says only whether a coefficient can be told from 0."
    yield "Practical importance depends on its size and on the subject, and the interval is the better guide to that."


def _on_instruments(summary: Summary, instruments: Instruments) -> Iterator[str]:
    """Yield how strong the instruments are, and which intervals hold if they are weak."""
    for name, test in instruments.first_stage.items():
        yield f"The first stage of {name} has {'no test' if math.isnan(test.statistic) else f_clause(test)}."
    weak_iv_robust = weak_iv_robust_rows(summary)
    if weak_iv_robust:
        names = listed(row.name for row in weak_iv_robust)
        yield f"The interval and p-value for the coefficient of {names} hold even with weak instruments."
        yield "All the others are Wald's, which need strong ones."
    elif instruments.anderson_rubin is not None:
        name = next(iter(instruments.first_stage))
        ends = in_words(instruments.anderson_rubin)
        yield f"The Anderson–Rubin set for {name}, which holds even with weak instruments, is {ends}."


def limits(summary: Summary) -> Iterator[str]:
    """Yield what the estimator assumes, and what the fit cannot show."""
    yield ESTIMATORS[summary.estimator].caveats.assumptions
    if summary.instruments:
        yield from _on_instruments(summary, summary.instruments)
    elif summary.f_test.df_num and not summary.average:
        yield (
            "These are associations. They do not say what would happen if a regressor were changed: an omitted "
            "variable, a link that runs the other way, mismeasurement or the choice of sample could lie behind them, "
            "and the residuals cannot reveal that."
        )
