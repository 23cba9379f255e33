"""What the estimates mean, in words. They speak of association, and never of cause."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from leastwise.errors import counted, listed
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary, plain
from leastwise.output.numbers import number, percent
from leastwise.output.page import Lines, Page
from leastwise.output.sets import in_words, oddity, pieces_of, weak_iv_robust_rows
from leastwise.output.text.summary import f_clause, is_weighted, p_clause, title
from leastwise.output.words.meaning import Meaning, Reading, meaning
from leastwise.variance.registry import VARIANCES

_FEW_CLUSTERS, _FEW_ROWS = 50, 50


def _amount(meaning: Meaning, value: float) -> str:
    return number(abs(value), 3) + {"level": "", "percent": "%", "points": " percentage points"}[meaning.unit]


def _side(value: float) -> str:
    return "lower" if value < 0 else "higher"


def _interval(row: Contrast, mark: str = "") -> str:
    def piece(low: float, high: float) -> str:
        start, stop = (f"{number(abs(end), 3)}{mark}" for end in (low, high))
        if math.isinf(low):
            return "any amount" if math.isinf(high) else f"at {'least' if high < 0 else 'most'} {stop} {_side(high)}"
        if math.isinf(high):
            return f"at {'most' if low < 0 else 'least'} {start} {_side(low)}"
        if low < 0 < high:
            return f"{start} lower to {stop} higher"
        return f"{stop} to {start} lower" if low < 0 else f"{start} to {stop} higher"

    pieces, level = pieces_of(row), percent(row.level)
    if row.wald and not pieces:
        return f" (its {level} set is {in_words(pieces)})"
    if not pieces or not (row.wald or row.std_error > 0):
        return ""
    return f" ({level} {'set' if oddity(row) else 'interval'}: {', or '.join(piece(*ends) for ends in pieces)})"


def _change(meaning: Meaning, value: float) -> str:
    subject = f"a chance of {meaning.outcome}" if meaning.unit == "points" else meaning.outcome
    return f"{subject} {_side(value)} by {_amount(meaning, value)}" if value else f"no difference in {meaning.outcome}"


def _difference(meaning: Meaning, row: Contrast) -> str:
    return _change(meaning, row.estimate) + _interval(row, "%" if meaning.unit == "percent" else "")


def _significance(row: Contrast) -> str:
    if math.isnan(row.std_error):
        return "It has no standard error, so nothing can be said of its precision."
    if math.isnan(row.p_value):
        return ""
    level = f"at the {percent(round(1 - row.level, 12))} level ({p_clause(row.p_value)})"
    if row.conf_set == ():
        return "The instruments disagree at every value, so its test says nothing of the coefficient."
    if row.p_value < 1 - row.level:
        either = row.conf_set and row.conf_low < 0 < row.conf_high
        return f"It is statistically significant {level}{', but its sign is open' if either else ''}."
    return f"It is not statistically significant {level}: the sign is open, which is not to say that it is 0."


def _weighted(summary: Summary) -> str:
    return "weighted " if is_weighted(summary) or ESTIMATORS[summary.estimator].reweights else ""


def _size(meaning: Meaning, reading: Reading) -> str:
    if reading.size is None or reading.row is None or oddity(reading.row):
        return ""
    sd, change, in_sds = reading.size
    summary = meaning.summary
    weighted = _weighted(summary)
    of = "the errors" if math.isnan(summary.ss_total) else summary.outcome
    yardstick = f"{number(abs(in_sds), 2)} {weighted}standard deviations of {of}"
    if math.isnan(sd):
        text = f"For size: the gap is {yardstick}."
    else:
        step = f"one {weighted}standard deviation ({number(sd, 3)}) more of {reading.row.name}"
        text = f"For size: {step} goes with {_change(meaning, change)}, which is {yardstick}."
    if reading.row.p_value < 1 - reading.row.level and abs(in_sds) < 0.05:
        return f"{text} So it is detectable, but small beside the spread of the outcome."
    return text


def _origin(meaning: Meaning, reading: Reading) -> str:
    row, summary = reading.row, meaning.summary
    assert row
    plain_mean = summary.estimator == OLS.name and (bool(summary.groups) or len(summary.coefficients) == 1)
    what = f"{_weighted(summary)}mean of" if plain_mean else "fitted value of"
    where = f" where {listed(reading.conditions)}" if reading.conditions else ""
    value, low, high = (number(v, 2, row.std_error) for v in (row.estimate, row.conf_low, row.conf_high))
    interval = f" ({percent(row.level)} interval: {low} to {high})" if row.std_error > 0 else ""
    return f"The {what} {summary.outcome}{where} is {value}{interval}."


def _sentences(meaning: Meaning, reading: Reading) -> Iterator[str]:
    row = reading.row
    where = f"Where {listed(reading.conditions)}, " if reading.conditions else ""
    if row and reading.origin:
        yield _origin(meaning, reading)
    if reading.elasticity is not None:
        yield f"{where}{'the' if where else 'The'} elasticity is {number(reading.elasticity, 3)}."
    for words, change, term, against in reading.comparisons:
        if term:
            amount = f"{_side(change.estimate)} by {number(abs(change.estimate), 3)}{_interval(change)}"
            text = f"{where}the coefficient on {term} is {amount} {words}."
        elif against and ESTIMATORS[meaning.summary.estimator].structural:  # The groups' rows need not differ so.
            text = f"{where}the equation has {_difference(meaning, change)} where {words} than where {against}."
        elif against:
            text = f"{where}rows where {words} have {_difference(meaning, change)}, against rows where {against}."
        else:
            text = f"{where}{words} goes with {_difference(meaning, change)}."
        yield text[0].upper() + text[1:]
    yield reading.remark
    if reading.test:
        yield f"The test that these terms are all 0: {f_clause(reading.test)}."
    if row and not reading.origin:
        yield _significance(row)
        yield _size(meaning, reading)


def _introduction(meaning: Meaning) -> Iterator[str]:
    summary = meaning.summary
    slopes = [reading for reading in meaning.readings if not reading.origin]
    if summary.average:
        reference = f"event[{summary.base}], the period" if summary.base else "their last period"
        yield (
            f"Each event term is a difference in differences: how the treated changed from {reference} "
            "before their treatment, less how the controls changed over the same periods."
        )
        yield "Cohorts count by their rows, and only some reach the early and late terms."
        yield "The other regressors stay the same." if slopes else ""
    elif slopes and ESTIMATORS[summary.estimator].least_squares:
        yield "Each statement compares rows on average" + (
            ", with the other regressors the same." if len(slopes) > 1 else "."
        )
    elif slopes:
        yield ESTIMATORS[summary.estimator].caveats.statements
        yield "The other regressors stay the same." if len(slopes) > 1 else ""
    if summary.absorbed:
        yield f"The effects of {listed(summary.absorbed, 99)} are held fixed, so only differences within them count."
    if summary.aliased:
        yield f"What was dropped as collinear ({listed(summary.aliased)}) is folded into the terms that it overlaps."
    if meaning.unit == "percent" and (slopes or summary.average):
        yield (
            "The outcome is in logs, so differences are percentages, of geometric means. They are exact: the rule "
            "of thumb that multiplies a coefficient by 100 is close only for small ones."
        )
    if meaning.unit == "points":
        yield "The outcome is 0 or 1, so its mean is a chance, and differences are in percentage points."


def _at_event(meaning: Meaning, time: int) -> str:
    row, when = meaning.events[time], f"{counted(abs(time), 'period')} {'before' if time < 0 else 'after'} the start"
    return (
        f"At {row.name}, {when if time else 'the first treated period'}, the treated have {_difference(meaning, row)}."
    )


def _before(meaning: Meaning) -> Iterator[str]:
    test = meaning.summary.pre_trend
    if not test:
        yield "There is only one period before treatment, so nothing shows whether the groups moved in step until then."
        return
    yield "If the treated and the controls moved in step before treatment, the earlier terms are all 0."
    if earlier := [time for time in meaning.events if time < 0]:
        yield _at_event(meaning, max(earlier))
    if math.isnan(test.p_value):
        yield "The test that they are all 0 is not estimable, and a note says why."
    elif test.p_value < 1 - meaning.summary.level:
        yield f"The test that they are all 0 rejects: {f_clause(test)}."
        if any(note.kind == "understated test" for note in test.notes):
            yield "But here it rejects too readily, and a note says why."
        yield "If the groups were already moving apart, the later differences may only continue that."
    else:
        yield f"The test that they are all 0 does not reject: {f_clause(test)}."
        yield "That is no proof: it can miss a trend that matters, and says nothing of the periods after."


def _after(meaning: Meaning) -> Iterator[str]:
    average, later = meaning.average, [time for time in meaning.events if time >= 0]
    if not average or math.isnan(average.estimate):
        yield "No treated period has a control to compare with."
        return
    yield f"On average over all treated periods, the treated have {_difference(meaning, average)}."
    yield _significance(average)
    for time in dict.fromkeys(later[:1] + later[-1:]):
        yield _at_event(meaning, time)


def _goodness(summary: Summary) -> Iterator[str]:
    weighted = _weighted(summary)
    if not summary.sigma:
        yield "The fit is perfect: every residual is 0. Check that the outcome is not made from the regressors."
        return
    if summary.instruments:
        yield "R² is no guide after instruments, which do not aim at a close fit."
    elif not math.isnan(summary.r_squared) and summary.f_test.df_num:
        share = f"{100 * summary.r_squared:.{1 if 0.001 < summary.r_squared < 0.999 else 4}f}%"
        share = "almost all" if share == "100.0000%" and summary.r_squared < 1 else share
        share = "almost none" if share == "0.0000%" and summary.r_squared > 0 else share
        about = "" if summary.centred else " about 0 (an uncentred R², not to be compared with the usual one)"
        who = "The regressors and the effects" if summary.absorbed else "The regressors"
        yield f"{who} account for {share} of the {weighted}variation in {summary.outcome}{about}."
        if not math.isnan(summary.r_squared_within):
            yield f"Of what the effects leave, the regressors account for {100 * summary.r_squared_within:.3g}%."
        yield "A low share does not make a coefficient wrong, nor a high one right."
    if not weighted:
        yield f"The errors in {summary.outcome} have a standard deviation of about {number(summary.sigma, 3)}."


def _uncertainty(summary: Summary) -> Iterator[str]:
    if not summary.sigma:
        return
    variance = VARIANCES[summary.vcov]
    if summary.clusters:
        clusters = listed(f"{count:,}" for count in summary.clusters)
        allows = f"allows unequal variances and any dependence within the {clusters} clusters, but none between them"
    elif variance.serial:
        allows = "allows unequal variances, and correlation between rows that are close in time"
    elif not variance.robust:
        allows = "holds only if the rows are independent and their errors have equal variances"
    else:
        allows = "allows unequal variances, but takes the rows as independent"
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


def _limits(summary: Summary) -> Iterator[str]:
    yield ESTIMATORS[summary.estimator].caveats.assumptions
    if found := summary.instruments:
        for name, test in found.first_stage.items():
            yield f"The first stage of {name} has {'no test' if math.isnan(test.statistic) else f_clause(test)}."
        if weak_iv_robust := weak_iv_robust_rows(summary):
            names = listed(row.name for row in weak_iv_robust)
            yield f"The interval and p-value for the coefficient of {names} hold even with weak instruments."
            yield "All the others are Wald's, which need strong ones."
        elif found.anderson_rubin is not None:
            ends, name = in_words(found.anderson_rubin), next(iter(found.first_stage))
            yield f"The Anderson–Rubin set for {name}, which holds even with weak instruments, is {ends}."
        return
    if summary.f_test.df_num and not summary.average:
        yield (
            "These are associations. They do not say what would happen if a regressor were changed: an omitted "
            "variable, a link that runs the other way, mismeasurement or the choice of sample could lie behind them, "
            "and the residuals cannot reveal that."
        )


def _joined(sentences: Iterator[str]) -> str:
    return " ".join(filter(None, sentences))


def paragraphs(meaning: Meaning) -> list[tuple[str, str]]:
    """Headings with their text. The first has no heading."""
    found = [("", _joined(_introduction(meaning)))]
    if meaning.average:
        found += [("Before treatment", _joined(_before(meaning))), ("After treatment", _joined(_after(meaning)))]
    found += [(reading.heading, _joined(_sentences(meaning, reading))) for reading in meaning.readings]
    if meaning.unread:
        found.append(("Other terms", "The summary has more, which are read in the same way."))
    found += [
        ("How close the fit is", _joined(_goodness(meaning.summary))),
        ("How sure it is", _joined(_uncertainty(meaning.summary))),
        ("What it does not show", _joined(_limits(meaning.summary))),
    ]
    return [(heading, text) for heading, text in found if text]


def explanation_page(meaning: Meaning) -> Page:
    parts = [Lines([text], heading, hang="") for heading, text in paragraphs(meaning)]
    return Page([Lines([title(meaning.summary)]), *parts], meaning.notes)


class Explanation(Result, str):
    """What a fit's estimates mean, in words.

    It is a `str`, which a prompt shows without quotes and a notebook shows as HTML.

    Examples
    --------
    >>> import leastwise as lw
    >>> words = lw.ols("testscr ~ str", lw.example("caschool")).explain()
    >>> "One unit more of str goes with testscr lower by 2.28" in words
    True
    """

    notes: Sequence[str]
    _paragraphs: Sequence[tuple[str, str]]
    _laid_out: Page

    def _page(self) -> Printable:
        return self._laid_out

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints under --json: "paragraphs", each with a heading and a text, and "notes".

        Examples
        --------
        >>> fit.explain().to_dict()["paragraphs"][-1]["heading"]
        'What it does not show'
        """
        words = [{"heading": heading, "text": text} for heading, text in self._paragraphs]
        return {"paragraphs": words, "notes": plain(self.notes)}


def explain(model: Model) -> Explanation:
    """Return what the estimates mean, in words."""
    model_meaning = meaning(model)
    page = explanation_page(model_meaning)
    explanation = Explanation(page.text())
    explanation.notes = tuple(model_meaning.notes)
    explanation._paragraphs = paragraphs(model_meaning)
    explanation._laid_out = page
    return explanation
