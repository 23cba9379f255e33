"""The charts of estimates with their intervals, which need no rows: the coefficient plot and the event plot."""

import math
from collections.abc import Iterator, Mapping, Sequence

from leastwise.design.design import INTERCEPT
from leastwise.errors import LeastwiseError, listed
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary
from leastwise.options import Names, confidence_level
from leastwise.output.captions import fit_name, variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.numbers import p_clause, percent
from leastwise.output.plots.records import MOST_TERMS, CoefficientChart, EventChart
from leastwise.output.sets import irregularity, pieces_of
from leastwise.output.side_by_side import Models, Terms, by_heading


def _interval_notes(rows: Sequence[Contrast], labels: Mapping[str, str]) -> Iterator[str]:
    """Yield what a reader would not guess from the marks."""
    weak_iv_robust = dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.wald)
    if weak_iv_robust:
        yield f"Intervals for {listed(weak_iv_robust, 3)} hold under weak instruments, and are not Wald's"
    if any(irregularity(row) == "unbounded" for row in rows):
        yield "An arrow has no end"
    if any(pieces_of(row) is None for row in rows):
        lacks_estimate = any(math.isnan(row.estimate) for row in rows)
        what = "an estimate or its interval" if lacks_estimate else "an interval"
        yield f"Where {what} is missing, it is not estimable"
    empty = dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.conf_set == ())
    if empty:
        yield f"The set for {listed(empty, 3)} is empty"


def _variance_notes(summaries: Mapping[str, Summary]) -> list[str]:
    """Return a clause for each variance, after the headings of its models if there are several."""
    headings_of: dict[str, list[str]] = {}
    for heading, summary in summaries.items():
        headings_of.setdefault(variance_clause(summary), []).append(heading)
    if len(headings_of) == 1:
        return list(headings_of)
    return [f"{', '.join(headings)}: {clause}" for clause, headings in headings_of.items()]


def coefficient_chart(
    models: Models,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
) -> CoefficientChart:
    """Return the coefficients of one or more models with their intervals, all at one level."""
    columns = by_heading(models)
    fits = list(columns.values())
    level = fits[0].level if level is None else confidence_level(level)
    names = checked_labels(labels, fits)
    all_terms = Terms.of(fits)
    summaries = {heading: all_terms.respell(model.summary_at(level)) for heading, model in columns.items()}
    coefficients = {heading: summary.coefficients for heading, summary in summaries.items()}

    terms = all_terms.select(keep, drop, order)
    terms = [term for term in terms if any(term in rows for rows in coefficients.values())]
    if keep is None and len(terms) > 1:  # The intercept is on another scale, and would flatten the rest.
        terms = [term for term in terms if term != INTERCEPT]
    if not 0 < len(terms) <= MOST_TERMS:
        raise LeastwiseError(f"A plot shows 1 to {MOST_TERMS} estimated terms, not {len(terms):,}. Choose with keep.")

    shown_rows = [rows[term] for rows in coefficients.values() for term in terms if term in rows]
    # A long caption is cut short, so what keeps the marks from misleading comes first.
    notes = [*_interval_notes(shown_rows, names), *_variance_notes(summaries)]
    outcomes = dict.fromkeys(names.get(summary.outcome, summary.outcome) for summary in summaries.values())
    return CoefficientChart(
        title=f"Coefficients for {listed(outcomes, 3)}",
        x_label=f"estimate and {percent(level)} interval",
        y_label="",
        note=". ".join(notes) + ".",
        terms={term: names.get(term, term) for term in terms},
        models=coefficients,
    )


def _event_notes(summary: Summary, rows: Mapping[int, Contrast]) -> Iterator[str]:
    """Yield the sentences of an event plot's small print."""
    yield f"{variance_clause(summary)}."
    if not summary.base:
        yield "Each cohort's reference is its last period before treatment."
    test = summary.pre_trend
    if test and not math.isnan(test.p_value):
        before = "the reference" if summary.base else "treatment"
        yield f"All terms before {before} zero: {p_clause(test.p_value)}."
        if any(note.kind == "understated test" for note in test.notes):
            yield "That test rejects too readily here."
    if any(math.isnan(row.conf_low) for row in rows.values()):
        yield "Where an interval is missing, it is not estimable."


def event_chart(model: Model, *, level: float | None = None, label: str | None = None) -> EventChart:
    """Return an event study's terms within its window, by event time."""
    summary = model.summary if level is None else model.summary_at(confidence_level(level))
    if not summary.average:
        raise LeastwiseError("The event plot belongs to an event study. Fit one with event_study, or --first-treated.")
    events = summary.events
    shown = summary.shown
    rows = {time: row for time, row in events.items() if row.name in shown}
    if not rows:
        raise LeastwiseError(f"The window holds no event time: they run from {min(events)} to {max(events)}.")

    base = int(summary.base) if summary.base else max(map(int, summary.bases.values()))
    first, last = summary.parameters.get("window", (base, base))
    return EventChart(
        title=f"{summary.outcome} around the start of treatment",
        x_label="periods since treatment started",
        y_label="difference from the controls",
        note=" ".join(_event_notes(summary, rows)),
        rows=rows,
        reference=base if summary.base and first <= base <= last else None,
        start=base / 2,
        average=summary.average.estimate,
        interval_label=f"{percent(summary.level)} interval",
        name=str(label or fit_name(summary)),
    )
