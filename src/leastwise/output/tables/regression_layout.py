"""A regression table's contents, laid out as headings, estimates and the rows under them."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from leastwise.model.results import Summary
from leastwise.output.captions import estimator_abbreviation, variance_kind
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
from leastwise.output.tables.number_style import NumberStyle


def _outcome_spans(contents: Contents) -> list[ColumnSpan]:
    """Return the outcomes' names. Neighbours with one outcome share a span, unless a span of the user's parts them."""
    outcomes = [contents.label(summary.outcome) for summary in contents.summaries.values()]
    above: Sequence[ColumnSpan | None] = span_of_each_column(contents.spans) or [None for _ in outcomes]
    runs = groupby(zip(outcomes, above, strict=True))
    return spanning([(outcome, len(list(run))) for (outcome, _), run in runs])


def _term_cells(summary: Summary, term: str, style: NumberStyle) -> list[Cell]:
    if term in summary.aliased:
        return [Cell("dropped"), Cell()]
    return style.estimate(summary.coefficients.get(term))


def _body(contents: Contents) -> Iterator[Row]:
    """Yield two rows for each term, and for the average of any event study."""
    summaries = contents.summaries.values()
    style = contents.style
    for term in contents.terms:
        yield from stacked(contents.label(term), [_term_cells(summary, term, style) for summary in summaries])
    if any(summary.average for summary in summaries):
        yield from stacked("Average after treatment", [style.estimate(summary.average) for summary in summaries])


def _foot(contents: Contents) -> Iterator[Row]:
    """Yield the rows of yes and no, the user's rows, the choices in which the models differ, and the statistics."""
    summaries = contents.summaries.values()
    for label, answers in contents.included:
        yield text_row(label, answers)
    for label, entries in contents.rows.items():
        yield from stacked(label, [contents.style.entry(entry) for entry in entries])

    choices = {
        "Estimator": list(map(estimator_abbreviation, summaries)),
        **contents.facts,
        "Standard errors": [variance_kind(summary) for summary in summaries],
    }
    for label, texts in choices.items():
        if len(set(texts)) > 1:
            yield text_row(label, texts)

    for name, label in contents.applicable_stats.items():
        texts = [STATISTICS[name].text(summary, contents.style) for summary in summaries]
        if any(texts):
            yield text_row(label, texts)


def lay_out(contents: Contents) -> TableLayout:
    """Return the table's cells and notes."""
    headings = list(contents.summaries)
    spans = [contents.spans] if contents.spans else []
    if headings == [summary.outcome for summary in contents.summaries.values()]:  # The outcomes are said once.
        headings = [contents.label(heading) for heading in headings]
    else:
        spans.append(_outcome_spans(contents))
    return TableLayout(
        title=contents.title,
        spans=spans,
        head=text_row("", headings),
        body=list(_body(contents)),
        foot=list(_foot(contents)),
        notes=list(footnotes(contents)),
    )
