"""What a regression table says, and where."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from leastwise.design.inputs import Sampling
from leastwise.errors import listed, quoted
from leastwise.estimators.ols import OLS
from leastwise.estimators.registry import ESTIMATORS
from leastwise.model.results import Summary
from leastwise.output.captions import assumed, variance_in_words, variance_kind
from leastwise.output.labels import Labels
from leastwise.output.markup import Latex, escaped, joined
from leastwise.output.numbers import p_value
from leastwise.output.sets import set_sentence, weak_iv_robust_rows
from leastwise.output.tables.figures import Entry, Style, decimals, figure, with_powers
from leastwise.output.tables.layout import Cell, Layout, Row, Span, spanning, stacked


def _first_stage(summary: Summary, _: Style) -> str:
    tests = summary.instruments.first_stage.values() if summary.instruments else ()
    return ", ".join(figure(test.statistic, 1) for test in tests)


STATISTICS: Mapping[str, tuple[str, Callable[[Summary, Style], str]]] = {
    "n": ("Observations", lambda s, _: f"{s.n:,}"),
    "clusters": ("Clusters", lambda s, _: " and ".join(f"{count:,}" for count in s.clusters)),
    "r_squared": ("R²", lambda s, style: style.share(s.r_squared)),
    "adj_r_squared": ("Adjusted R²", lambda s, style: style.share(s.adj_r_squared)),
    "r_squared_within": ("Within R²", lambda s, style: style.share(s.r_squared_within) if s.absorbed else ""),
    "first_stage": ("First-stage F", _first_stage),
    "pre_trend": ("Pre-trend p-value", lambda s, _: p_value(s.pre_trend.p_value) if s.pre_trend else ""),
    "mean_outcome": ("Mean of outcome", lambda s, style: style.number(s.mean_outcome)),
    "sigma": ("Residual SD", lambda s, style: style.number(s.sigma)),
    "aic": ("AIC", lambda s, _: figure(s.aic, 1)),
    "bic": ("BIC", lambda s, _: figure(s.bic, 1)),
}
# How each fact reads in a note, where all models share it.
FACTS = {
    "Weights": "Weighted by ",
    "Sampling weights": "Sampling weights: ",
    "Frequency weights": "Frequency weights: ",
    "Rows where": "Only rows where ",
    "Assumed": "Assumed: ",
}


def usual_statistics(summaries: Sequence[Summary]) -> list[str]:
    """A count of clusters that all models share is in the note."""
    clusters = ["clusters"] if len({summary.clusters for summary in summaries}) > 1 else []
    return ["n", *clusters, "r_squared", "adj_r_squared", "r_squared_within", "first_stage", "pre_trend"]


def sample_facts(choices: Summary | Sampling, labels: Labels) -> dict[str, str]:
    """The choices that a reader needs to know about. Those that were not made are empty."""
    weights = (choices.weights, choices.sampling_weights, choices.freq_weights)
    facts = [*(labels.get(name, name) if name else "" for name in weights), choices.where or ""]
    return dict(zip(FACTS, facts, strict=False))


def model_facts(summary: Summary, labels: Labels) -> dict[str, str]:
    return sample_facts(summary, labels) | {"Assumed": assumed(summary)}


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What the user asked to see. It holds no row of the data."""

    summaries: Mapping[str, Summary]  # by heading
    clusters: Sequence[Sequence[str]]  # each model's columns
    causes: Sequence[Mapping[str, str]]  # for each model, why each term that lacks a standard error does
    terms: Sequence[str]
    included: Sequence[tuple[str, Sequence[str]]]
    rows: Mapping[str, Sequence[Entry]]
    stats: Mapping[str, str]  # each one's label
    spans: Sequence[Span]
    labels: Labels
    style: Style
    title: str
    notes: Sequence[str]

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    @property
    def facts(self) -> dict[str, list[str]]:
        each = [model_facts(summary, self.labels) for summary in self.summaries.values()]
        found = {fact: [own[fact] for own in each] for fact in FACTS}
        return found | {"Assumed": [*map(with_powers, found["Assumed"])]}


def _foot(contents: Contents) -> Iterator[Row]:
    summaries = contents.summaries.values()
    for label, entries in (*contents.included, *contents.rows.items()):
        yield from stacked(label, [contents.style.entry(entry) for entry in entries])
    choices = {
        "Estimator": [ESTIMATORS[summary.estimator].abbreviation for summary in summaries],
        **contents.facts,
        "Standard errors": [variance_kind(summary) for summary in summaries],
    }
    yield from (Row(label, [*map(Cell, texts)]) for label, texts in choices.items() if len(set(texts)) > 1)
    for name, label in contents.stats.items():
        cells = [Cell(STATISTICS[name][1](summary, contents.style)) for summary in summaries]
        if any(cell.text for cell in cells):
            yield Row(label, cells)


def _named(labels: Sequence[str]) -> str:
    """The labels in quotes, as a list in a sentence. One that is LaTeX stays so."""
    names = [joined(["'", label, "'"]) if isinstance(label, Latex) else quoted(label) for label in labels]
    text = listed(names)
    if not any(isinstance(name, Latex) for name in names):
        return text
    return Latex(listed(map(escaped, names)), text)


def _remarks(contents: Contents, summary: Summary, causes: Mapping[str, str]) -> Iterator[str]:
    """What must be said about one model, such as why a number is missing."""
    rows = [summary.coefficients[term] for term in contents.terms if term in summary.coefficients]
    weak_iv_robust = [row for row in weak_iv_robust_rows(summary) if row.name in contents.terms]
    if weak_iv_robust:
        names = joined((contents.label(row.name) for row in weak_iv_robust), " and ")
        yield joined(["Intervals and p-values for ", names, " hold under weak instruments, and are not Wald's."])
    for row in weak_iv_robust if contents.style.below != "interval" else ():
        yield set_sentence(row, contents.label(row.name), partial(figure, places=decimals(row, contents.style.digits)))
    if summary.base:
        base = f"event[{summary.base}]"
        yield f"Event times are relative to {summary.base if 'event' in contents.labels else base}."
    elif summary.average:
        yield "Event times are relative to each cohort's last period before treatment."
    if "pre_trend" in contents.stats and summary.pre_trend and math.isnan(summary.pre_trend.p_value):
        yield from summary.pre_trend.notes
    lacking = [row for row in rows if math.isnan(row.std_error)]
    if unknown := [contents.label(row.name) for row in lacking if math.isnan(row.estimate)]:
        yield joined(["No estimate for ", _named(unknown), ", because terms overlap in part."])
    for cause in dict.fromkeys(causes[row.name] for row in lacking if not math.isnan(row.estimate)):
        missing = [row.name for row in lacking if not math.isnan(row.estimate) and causes[row.name] == cause]
        yield joined(["No standard error for ", _named([*map(contents.label, missing)]), f", because {cause}."])
    if contents.stats.keys() & {"r_squared", "adj_r_squared"}:
        if math.isnan(summary.ss_total):
            yield f"{ESTIMATORS[summary.estimator].title} has no R²."
        elif not summary.centred:
            yield "R² is uncentred, as there is no constant."
    if math.isnan(summary.mean_outcome) and contents.stats.keys() & {"mean_outcome", "aic", "bic"}:
        yield "A model that an earlier release saved has no mean, AIC or BIC."
    elif math.isnan(summary.aic) and contents.stats.keys() & {"aic", "bic"}:
        yield "AIC and BIC need a likelihood, and there is none."


def _variance_notes(contents: Contents) -> Iterator[str]:
    summaries = contents.summaries.values()
    counted = "clusters" not in contents.stats
    words = [
        variance_in_words(summary, [*map(contents.label, columns)], summaries, counted)
        for summary, columns in zip(summaries, contents.clusters, strict=True)
    ]
    legend = contents.style.legend(next(iter(summaries)).level)
    if len(set(words)) == 1 and contents.style.below == "std_error":
        yield joined([legend, ", ", words[0], "."])
    else:
        yield f"{legend}."
        yield from _by_model(contents, [[joined(["Standard errors are ", text, "."])] for text in words])


def _by_model(contents: Contents, sentences: Sequence[Sequence[str]]) -> Iterator[str]:
    """Each sentence once, after the headings of its models unless those are all."""
    headings: dict[str, list[str]] = {}
    for heading, own in zip(contents.summaries, sentences, strict=True):
        for text in own:
            headings.setdefault(text, []).append(heading)
    for which, run in groupby(headings, headings.__getitem__):
        texts = [*run]
        yield from texts if len(which) == len(sentences) else [joined([joined(which, ", "), joined(texts, " ")], ": ")]


def _notes(contents: Contents) -> Iterator[str]:
    summaries = contents.summaries.values()
    first, *others = {summary.estimator for summary in summaries}
    if not others and first != OLS.name:
        yield f"{ESTIMATORS[first].title}."
    yield from _variance_notes(contents)
    yield from (
        joined([FACTS[fact], own[0], "."]) for fact, own in contents.facts.items() if own[0] and len(set(own)) == 1
    )
    yield from _by_model(
        contents, [[*_remarks(contents, *own)] for own in zip(summaries, contents.causes, strict=True)]
    )
    if any(term in summary.aliased for summary in summaries for term in contents.terms):
        yield "A dropped term is collinear with other terms."
    yield from contents.style.star_notes()
    yield from contents.notes


def _outcomes(contents: Contents) -> list[Span]:
    """Neighbours with one outcome share its name, unless a span of the user's parts them."""
    under = [span.start for span in contents.spans for _ in range(span.size)] or [0] * len(contents.summaries)
    outcomes = (contents.label(summary.outcome) for summary in contents.summaries.values())
    runs = [(outcome, len([*run])) for (outcome, _), run in groupby(zip(outcomes, under, strict=True))]
    return spanning(runs)


def lay_out(contents: Contents) -> Layout:
    summaries, style = contents.summaries.values(), contents.style
    body: list[Row] = []
    for term in contents.terms:
        stacks = [
            [Cell("dropped"), Cell()] if term in s.aliased else style.estimate(s.coefficients.get(term))
            for s in summaries
        ]
        body += stacked(contents.label(term), stacks)
    if any(summary.average for summary in summaries):
        body += stacked("Average after treatment", [style.estimate(summary.average) for summary in summaries])
    headings, spans = [*contents.summaries], [contents.spans, _outcomes(contents)]
    if headings == [summary.outcome for summary in summaries]:
        headings, spans = [*map(contents.label, headings)], spans[:1]
    return Layout(
        title=contents.title,
        spans=[row for row in spans if row],
        head=Row("", [*map(Cell, headings)]),
        body=body,
        foot=[*_foot(contents)],
        notes=[*_notes(contents)],
    )
