"""The notes under a regression table, which are for its readers and are saved with it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from leastwise.errors import counted, listed, quoted
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.inference.multiple_tests import ADJUSTMENTS
from leastwise.model.results import Summary
from leastwise.output.captions import estimator_title, variance_in_words
from leastwise.output.fit_statistics import has_sums_of_squares
from leastwise.output.labels import key_label
from leastwise.output.markup import Latex, escaped, joined
from leastwise.output.sets import set_sentence, weak_iv_robust_rows
from leastwise.output.studies import reference_phrase
from leastwise.output.tables.contents import FACTS, Contents
from leastwise.output.tables.number_style import estimate_places, typeset


def _quoted_list(labels: Sequence[str]) -> str:
    """Return the labels in quotes, as a list in a sentence. One that is LaTeX stays so."""
    names = [joined(["'", label, "'"]) if isinstance(label, Latex) else quoted(label) for label in labels]
    text = listed(names)
    if not any(isinstance(name, Latex) for name in names):
        return text
    return Latex(listed(map(escaped, names)), text)


def _on_weak_instruments(contents: Contents, summary: Summary) -> Iterator[str]:
    """Yield which of a model's shown terms have robust sets, and those sets if the table does not give them."""
    rows = [row for row in weak_iv_robust_rows(summary) if row.name in contents.terms]
    if not rows:
        return
    names = joined((contents.label(row.name) for row in rows), " and ")
    yield joined(["Intervals and p-values for ", names, " hold under weak instruments, and are not Wald's."])
    if contents.style.below != "interval":
        for row in rows:
            show = partial(typeset, places=estimate_places(row, contents.style.digits))
            yield set_sentence(row, contents.label(row.name), show)


def _on_events(contents: Contents, summary: Summary) -> Iterator[str]:
    """Yield an event study's reference, and why its test of earlier trends is missing if it is."""
    if summary.average:
        is_relabelled = summary.base and "event" in contents.labels
        yield f"Event times are relative to {summary.base if is_relabelled else reference_phrase(summary)}."
    if "pre_trend" in contents.stats and summary.pre_trend and math.isnan(summary.pre_trend.p_value):
        yield from summary.pre_trend.notes


def _on_missing_numbers(contents: Contents, summary: Summary, causes: Mapping[str, str]) -> Iterator[str]:
    """Yield why some of a model's shown terms have no estimate, or no standard error."""
    without_estimate = []
    without_error: dict[str, list[str]] = {}  # by cause
    for term in contents.terms:
        row = summary.coefficients.get(term)
        if row is None or not math.isnan(row.std_error):
            continue
        if math.isnan(row.estimate):
            without_estimate.append(contents.label(term))
        else:
            without_error.setdefault(causes.get(term, "the variance cannot give one"), []).append(contents.label(term))
    if without_estimate:
        yield joined(["No estimate for ", _quoted_list(without_estimate), ", because terms overlap in part."])
    for cause, labels in without_error.items():
        yield joined(["No standard error for ", _quoted_list(labels), f", because {cause}."])


def _on_statistics(contents: Contents, summary: Summary) -> Iterator[str]:
    """Yield why a statistic that was asked for is missing, or is not the usual one."""
    asked = contents.applicable_stats.keys()
    if asked & {"r_squared", "adj_r_squared"}:
        if not has_sums_of_squares(summary):
            yield f"{ESTIMATORS[summary.estimator].title} has no R²."
        elif not summary.centred:
            yield "R² is uncentred, as there is no constant."
    if math.isnan(summary.mean_outcome) and asked & {"mean_outcome", "aic", "bic"}:
        yield "A model that an earlier release saved has no mean, AIC or BIC."
    elif math.isnan(summary.aic) and asked & {"aic", "bic"}:
        yield "AIC and BIC need a likelihood, and there is none."


def _remarks(contents: Contents, summary: Summary, causes: Mapping[str, str]) -> list[str]:
    """Return all that must be said about one model."""
    return [
        *_on_weak_instruments(contents, summary),
        *_on_events(contents, summary),
        *_on_missing_numbers(contents, summary, causes),
        *_on_statistics(contents, summary),
    ]


def said_once(names: Sequence[str], sentences_of_each: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield each sentence once, after the names of the models or panels that it is about, unless those are all."""
    names_of: dict[str, list[str]] = {}
    for name, sentences in zip(names, sentences_of_each, strict=True):
        for sentence in dict.fromkeys(sentences):
            names_of.setdefault(sentence, []).append(name)
    for its_names, run in groupby(names_of, key=lambda sentence: names_of[sentence]):
        if len(its_names) == len(names):
            yield from run
        else:
            yield joined([joined(its_names, ", "), joined(run, " ")], ": ")


def _on_adjustment(contents: Contents) -> Iterator[str]:
    """Yield what the adjusted p-values allow for, and that the stars go by them."""
    if contents.adjust:
        where = "braces" if contents.style.below == "interval" else "square brackets"
        stars = " The stars go by them." if contents.style.stars else ""
        summaries = contents.summaries.values()
        is_in_all = all(term in summary.coefficients for term in contents.terms for summary in summaries)
        models = counted(len(summaries), "model") if is_in_all else "all the models that have it"
        method = ADJUSTMENTS[contents.adjust]
        yield f"In {where}, p-values that allow for testing each term in {models} ({method}).{stars}"


def _on_variances(contents: Contents, names: Sequence[str]) -> Iterator[str]:
    """Yield what stands below the estimates, and what each model's standard errors allow for."""
    summaries = list(contents.summaries.values())
    with_counts = "clusters" not in contents.stats
    variances = []
    for summary, columns in zip(summaries, contents.clusters, strict=True):
        labels = [key_label(column, contents.labels) for column in columns]
        variances.append(variance_in_words(summary, labels, summaries, with_counts))

    legend = contents.style.legend(summaries[0].level)
    if len(set(variances)) == 1 and contents.style.below == "std_error":
        yield joined([legend, ", ", variances[0], "."])
    else:
        yield f"{legend}."
        yield from said_once(names, [[joined(["Standard errors are ", words, "."])] for words in variances])


def footnotes(contents: Contents, names: Sequence[str]) -> Iterator[str]:
    """Yield the notes: on what all models share, then on single ones under their `names`, and last the user's own."""
    summaries = contents.summaries.values()
    title, *other_titles = {estimator_title(summary) for summary in summaries}
    if not other_titles and all(summary.estimator != OLS.name for summary in summaries):
        yield f"{title}."
    yield from _on_variances(contents, names)
    yield from _on_adjustment(contents)
    if contents.noted_controls:
        yield joined([joined(contents.noted_controls, "; "), ": in every model."])
    for fact, texts in contents.facts.items():
        if texts[0] and len(set(texts)) == 1:
            yield joined([FACTS[fact], texts[0], "."])

    of_each = zip(summaries, contents.causes, contents.remarks, strict=True)
    yield from said_once(names, [[*bases, *_remarks(contents, summary, causes)] for summary, causes, bases in of_each])
    if any(term in summary.aliased for summary in summaries for term in contents.terms):
        yield "A dropped term is collinear with other terms."
    yield from contents.style.star_notes()
    yield from contents.notes
