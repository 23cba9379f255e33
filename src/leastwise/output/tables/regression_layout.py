"""A regression table's contents, laid out as headings, estimates and the rows under them, or turned on its side."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from leastwise.output.captions import estimator_abbreviation, variance_kind
from leastwise.output.markup import joined
from leastwise.output.tables.contents import STATISTICS, Contents
from leastwise.output.tables.footnotes import footnotes
from leastwise.output.tables.layout import (
    Cell,
    ColumnSpan,
    Row,
    TableLayout,
    span_of_each_column,
    spanning,
    stacked,
    text_row,
)

_NUMBERED = re.compile(r"\(\d+\) ?")  # the start of a heading that the user did not choose


class _Item(NamedTuple):
    """One thing that the table says of every model, which takes a stack of cells for each."""

    label: str
    stacks: Sequence[Sequence[Cell]]

    @staticmethod
    def of_texts(label: str, texts: Sequence[str]) -> "_Item":
        return _Item(label, [[Cell(text)] for text in texts])


def outcome_labels(contents: Contents) -> list[str]:
    """Return what is shown for each model's outcome."""
    return [contents.label(summary.outcome) for summary in contents.summaries.values()]


def outcome_spans(outcomes: Sequence[str], above: Sequence[ColumnSpan]) -> list[ColumnSpan]:
    """Return the outcomes' names. Neighbours with one outcome share a span, unless a span `above` parts them."""
    over_each: Sequence[ColumnSpan | None] = span_of_each_column(above) or [None for _ in outcomes]
    runs = groupby(zip(outcomes, over_each, strict=True))
    return spanning([(outcome, len(list(run))) for (outcome, _), run in runs])


def _estimates(contents: Contents) -> Iterator[_Item]:
    """Yield each term, and the average of any event study."""
    summaries = contents.summaries.values()
    style = contents.style
    for term in contents.terms:
        stacks = []
        for position, summary in enumerate(summaries):
            if term in summary.aliased:
                stacks.append([Cell("dropped"), Cell()])
            else:
                stacks.append(style.estimate(summary.coefficients.get(term), contents.adjusted_p(term, position)))
        yield _Item(contents.label(term), stacks)
    if any(summary.average for summary in summaries):
        averages = enumerate(summary.average for summary in summaries)
        stacks = [style.estimate(row, contents.adjusted_p(None, position)) for position, row in averages]
        yield _Item("Average after treatment", stacks)


def _particulars(contents: Contents) -> Iterator[_Item]:
    """Yield the rows of yes and no, the user's rows, the choices in which the models differ, and the statistics."""
    summaries = contents.summaries.values()
    for label, answers in contents.included:
        if label not in contents.noted_controls:
            yield _Item.of_texts(label, answers)
    for label, entries in contents.rows.items():
        yield _Item(label, [contents.style.entry(entry) for entry in entries])

    choices = {
        "Estimator": list(map(estimator_abbreviation, summaries)),
        **contents.facts,
        "Standard errors": [variance_kind(summary) for summary in summaries],
    }
    for label, texts in choices.items():
        if len(set(texts)) > 1:
            yield _Item.of_texts(label, texts)

    for name, label in contents.applicable_stats.items():
        texts = [STATISTICS[name].text(summary, contents.style) for summary in summaries]
        if any(texts):
            yield _Item.of_texts(label, texts)


def _rows(items: Iterator[_Item]) -> list[Row]:
    return [row for item in items for row in stacked(*item)]


def _model_labels(contents: Contents) -> list[str]:
    """Return the label of each model as a row: its heading, with its outcome in place of a mere number."""
    outcomes = outcome_labels(contents)
    labels = []
    for heading, summary, outcome in zip(contents.summaries, contents.summaries.values(), outcomes, strict=True):
        group = _NUMBERED.sub("", heading, count=1)
        if heading == summary.outcome or not group:
            labels.append(outcome)
        else:
            labels.append(heading if group == heading else joined([outcome, group], ", "))
    if len(set(labels)) == len(labels):
        return labels
    return [joined([heading, outcome], " ") for heading, outcome in zip(contents.summaries, outcomes, strict=True)]


def _lay_out_transposed(contents: Contents) -> TableLayout:
    """Return the table with a row for each model, and a column for each term and statistic."""
    items = [*_estimates(contents), *_particulars(contents)]
    body: list[Row] = []
    labels = _model_labels(contents)
    for position, label in enumerate(labels):
        body += stacked(label, [item.stacks[position] for item in items])
    spans = []
    if contents.spans:
        spans = [[*contents.spans, ColumnSpan("", contents.spans[-1].stop, len(items))]]
    return TableLayout(
        title=contents.title,
        label=contents.latex_label,
        spans=[[span for span in row if span.size] for row in spans],
        head=text_row("", [item.label for item in items]),
        body=body,
        foot=[],
        notes=list(footnotes(contents, labels)),
    )


def lay_out(contents: Contents) -> TableLayout:
    """Return the table's cells and notes."""
    if contents.is_transposed:
        return _lay_out_transposed(contents)
    headings = list(contents.summaries)
    spans = [contents.spans] if contents.spans else []
    if headings == [summary.outcome for summary in contents.summaries.values()]:  # The outcomes are said once.
        headings = outcome_labels(contents)
    else:
        spans.append(outcome_spans(outcome_labels(contents), contents.spans))
    return TableLayout(
        title=contents.title,
        label=contents.latex_label,
        spans=spans,
        head=text_row("", headings),
        body=_rows(_estimates(contents)),
        foot=_rows(_particulars(contents)),
        notes=list(footnotes(contents, list(contents.summaries))),
    )
