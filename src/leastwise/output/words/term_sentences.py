"""The sentences about one term: the difference that goes with it, its significance and its size."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.errors import listed
from leastwise.estimators.links import LOG
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.results import Contrast, Summary
from leastwise.output.captions import f_clause, is_weighted
from leastwise.output.numbers import number, p_clause, percent, significance_percent
from leastwise.output.sets import in_words, irregularity, pieces_of
from leastwise.output.words.records import PERCENTAGES, Meaning, Statement, TermReading

_SMALL = 0.05  # standard deviations of the outcome


def _direction(value: float) -> str:
    return "lower" if value < 0 else "higher"


def _piece_phrase(low: float, high: float, suffix: str) -> str:
    """Return an interval of differences without signs, such as "1.2 lower to 3.4 higher"."""
    start = number(abs(low), 3) + suffix
    stop = number(abs(high), 3) + suffix
    if math.isinf(low) and math.isinf(high):
        return "any amount"
    if math.isinf(low):
        return f"at least {stop} lower" if high < 0 else f"at most {stop} higher"
    if math.isinf(high):
        return f"at most {start} lower" if low < 0 else f"at least {start} higher"
    if low < 0 < high:
        return f"{start} lower to {stop} higher"
    return f"{stop} to {start} lower" if low < 0 else f"{start} to {stop} higher"


def _interval_phrase(row: Contrast, suffix: str = "") -> str:
    """Return the interval or the set in parentheses, after a space, or nothing if there is none."""
    pieces = pieces_of(row)
    level = percent(row.level)
    if row.wald and not pieces:
        return f" (its {level} set is {in_words(pieces)})"
    if not pieces or not (row.wald or row.std_error > 0):
        return ""
    kind = "set" if irregularity(row) else "interval"
    phrases = ", or ".join(_piece_phrase(low, high, suffix) for low, high in pieces)
    return f" ({level} {kind}: {phrases})"


def _change_phrase(meaning: Meaning, change: float) -> str:
    """Return such as "wage higher by 5.2%"."""
    outcome = meaning.vocabulary.name(meaning.outcome)
    if not change:
        return f"no difference in {outcome}"
    figure = number(abs(change), 3)
    if meaning.unit == "points":
        return f"a chance of {meaning.outcome} {_direction(change)} by {figure} percentage points"
    if meaning.unit == "odds":
        return f"odds of {meaning.outcome} {_direction(change)} by {figure}%"
    if meaning.unit == "index":
        return f"an index for {meaning.outcome} {_direction(change)} by {figure}"
    amount = f"{figure}%" if meaning.unit == "percent" else meaning.vocabulary.amount(figure, meaning.outcome)
    return f"{outcome} {_direction(change)} by {amount}"


def difference_phrase(meaning: Meaning, row: Contrast) -> str:
    """Return a difference in the outcome, with its interval."""
    return _change_phrase(meaning, row.estimate) + _interval_phrase(row, "%" if meaning.unit in PERCENTAGES else "")


def significance_sentence(row: Contrast) -> str:
    """Return what a coefficient's test says, or nothing if it has a standard error but no test."""
    if math.isnan(row.std_error):
        return "It has no standard error, so nothing can be said of its precision."
    if math.isnan(row.p_value):
        return ""
    if row.conf_set == ():
        return "The instruments disagree at every value, so its test says nothing of the coefficient."
    level = f"at the {significance_percent(row.level)} level ({p_clause(row.p_value)})"
    if row.p_value < 1 - row.level:
        has_both_signs = row.conf_set and row.conf_low < 0 < row.conf_high  # as a split set may, without 0
        return f"It is statistically significant {level}{', but its sign is unsure' if has_both_signs else ''}."
    return f"It is not statistically significant {level}: it could be of either sign. That does not show it to be 0."


def weighted_word(summary: Summary) -> str:
    """Return "weighted " if the fit's means and spreads are so, and else nothing."""
    return "weighted " if is_weighted(summary) or ESTIMATORS[summary.estimator].reweights else ""


def _size_sentence(meaning: Meaning, reading: TermReading) -> str:
    """Return a coefficient's size beside the spread of the outcome, if that can be said."""
    row = reading.row
    size = reading.size
    if size is None or row is None or irregularity(row):
        return ""
    summary = meaning.summary
    weighted = weighted_word(summary)
    spread_of = "the errors" if math.isnan(summary.ss_total) else summary.outcome
    yardstick = f"{number(abs(size.in_sds), 2)} {weighted}standard deviations of {spread_of}"
    if math.isnan(size.regressor_sd):
        text = f"For size: the gap is {yardstick}."
    else:
        deviation = meaning.vocabulary.amount(number(size.regressor_sd, 3), row.name)
        step = f"one {weighted}standard deviation ({deviation}) more of {meaning.vocabulary.name(row.name)}"
        text = f"For size: {step} goes with {_change_phrase(meaning, size.change)}, which is {yardstick}."
    if row.p_value < 1 - row.level and abs(size.in_sds) < _SMALL:
        return f"{text} So it is detectable, but small beside the spread of the outcome."
    return text


def _fitted_mean_sentence(summary: Summary, reading: TermReading) -> str:
    """Return the mean or the chance that an intercept gives, by way of the link."""
    row = reading.row
    assert row
    link = ESTIMATORS[summary.estimator].link
    conditions = list(reading.conditions)
    for option, neutral in (("offset", 0), ("exposure", 1)):
        if option in summary.parameters:
            conditions.append(f"{summary.parameters[option]} is {neutral}")
    conditions = list(dict.fromkeys(conditions))
    where = f" where {listed(conditions, len(conditions))}" if conditions else ""
    with np.errstate(over="ignore"):
        estimate, low, high = link.inverse(np.array([row.estimate, row.conf_low, row.conf_high])).tolist()
    interval = f" ({percent(row.level)} interval: {number(low, 3)} to {number(high, 3)})" if row.std_error > 0 else ""
    what = "mean" if link is LOG else "chance"
    return f"The fitted {what} of {summary.outcome}{where} is {number(estimate, 3)}{interval}."


def _fitted_value_sentence(summary: Summary, reading: TermReading) -> str:
    """Return what an intercept is the fitted value of, or the mean of."""
    row = reading.row
    assert row
    if summary.likelihood:
        return _fitted_mean_sentence(summary, reading)
    is_mean = summary.estimator == OLS.name and (bool(summary.groups) or len(summary.coefficients) == 1)
    what = f"{weighted_word(summary)}mean of" if is_mean else "fitted value of"
    where = f" where {listed(reading.conditions)}" if reading.conditions else ""
    estimate, low, high = (number(value, 2, row.std_error) for value in (row.estimate, row.conf_low, row.conf_high))
    interval = f" ({percent(row.level)} interval: {low} to {high})" if row.std_error > 0 else ""
    return f"The {what} {summary.outcome}{where} is {estimate}{interval}."


def _statement_text(meaning: Meaning, statement: Statement) -> str:
    """Return a statement as a sentence, but for its capital letter."""
    row = statement.row
    if statement.term:
        amount = f"{_direction(row.estimate)} by {number(abs(row.estimate), 3)}{_interval_phrase(row)}"
        return f"the coefficient on {statement.term} is {amount} {statement.words}."
    difference = difference_phrase(meaning, row)
    if not statement.against:
        return f"{statement.words} goes with {difference}."
    if ESTIMATORS[meaning.summary.estimator].structural:  # The groups' rows need not differ so.
        return f"the equation has {difference} where {statement.words} than where {statement.against}."
    return f"rows where {statement.words} have {difference}, against rows where {statement.against}."


def _under_conditions(reading: TermReading, text: str) -> str:
    """Return a sentence that starts with the reading's conditions, or else with a capital letter."""
    if reading.conditions:
        return f"Where {listed(reading.conditions)}, {text}"
    return text[0].upper() + text[1:]


def term_sentences(meaning: Meaning, reading: TermReading) -> Iterator[str]:
    """Yield the sentences of one term's paragraph. Some may be empty."""
    if reading.row and reading.is_fitted_value:
        yield _fitted_value_sentence(meaning.summary, reading)
    if reading.elasticity is not None:
        yield _under_conditions(reading, f"the elasticity is {number(reading.elasticity, 3)}.")
    for statement in reading.comparisons:
        yield _under_conditions(reading, _statement_text(meaning, statement))
    yield reading.remark
    if reading.test:
        yield f"The test that these terms are all 0: {f_clause(reading.test)}."
    if reading.row and not reading.is_fitted_value:
        yield significance_sentence(reading.row)
        yield _size_sentence(meaning, reading)
