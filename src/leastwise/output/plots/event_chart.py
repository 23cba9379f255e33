"""The chart of an event study's terms, with its band and its average."""

import math
from collections.abc import Iterator, Mapping

from leastwise.errors import LeastwiseError
from leastwise.formula.study import EVENT, event_time
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary, by_event_time
from leastwise.options import confidence_level
from leastwise.output.captions import fit_name, variance_clause
from leastwise.output.column_parts import dummy_place
from leastwise.output.numbers import p_clause, percent
from leastwise.output.plots.axis_charts import EVENT_AXIS, end_labels
from leastwise.output.plots.records import EventChart, Marks
from leastwise.output.studies import anticipation_of, is_against_not_yet, reference_phrase, tested_phrase


def _small_print(summary: Summary, rows: Mapping[float, Contrast], has_hollow: bool) -> Iterator[str]:
    """Yield the sentences under an event plot's title."""
    yield f"{variance_clause(summary)}."
    if not summary.base:
        yield f"Relative to {reference_phrase(summary)}."
    test = summary.pre_trend
    if test and not math.isnan(test.p_value):
        which = "unrestricted terms" if is_against_not_yet(summary) else "terms"
        yield f"All {which} {tested_phrase(summary)} zero: {p_clause(test.p_value)}."
        if any(note.kind == "understated test" for note in test.notes):
            yield "That test rejects too readily here."
    if has_hollow:
        yield "Hollow marks are a second fit, with the earlier periods free."
    if any(math.isnan(row.conf_low) for row in rows.values()):
        yield "Where an interval is missing, it is not estimable."


def _shared_reference(summary: Summary) -> list[float]:
    """Return the reference that all cohorts have, if they have one and it lies within the window."""
    first, last = summary.parameters.get("window", (-math.inf, math.inf))
    references = {summary.base} if summary.base else set(summary.bases.values())
    return [float(time) for time in references if len(references) == 1 and first <= int(time) <= last]


def _by_event_time(rows: Mapping[str, Contrast]) -> dict[float, Contrast]:
    return {float(time): row for time, row in by_event_time(rows).items()}


def event_chart(model: Model, *, level: float | None = None, label: str | None = None) -> EventChart:
    """Return an event study's terms within its window: by event time, or else by the cohorts or periods of its own."""
    summary = model.summary if level is None else model.summary_at(confidence_level(level))
    if not summary.average:
        raise LeastwiseError("The event plot belongs to an event study. Fit one with event_study, or --first-treated.")
    average_by = summary.parameters.get("average_by", EVENT)
    groups = []
    unrestricted = None
    if average_by == EVENT:
        rows = _by_event_time(summary.shown)
        if not (rows or summary.unrestricted):
            events = summary.events
            raise LeastwiseError(f"The window holds no event time: they run from {min(events)} to {max(events)}.")
        marks = Marks(rows, _shared_reference(summary) if summary.base else [])
        if summary.unrestricted:
            unrestricted = Marks(_by_event_time(summary.unrestricted), _shared_reference(summary))
        # The line of the start stands halfway between the last period before any response and the first of one.
        onset = -anticipation_of(summary)
        times = [*map(int, summary.bases.values()), *summary.events, *(unrestricted.points if unrestricted else ())]
        earlier = [time for time in times if time < 0]
        start = -0.5 if onset else max(earlier, default=-1) / 2
    else:
        terms = [term for term in summary.own_terms if event_time(term) is None]
        groups = [term.removeprefix(f"{average_by}[").removesuffix("]") for term in terms]
        rows = {float(place): summary.coefficients[term] for place, term in enumerate(terms)}
        marks = Marks(rows, [])
        start = -0.5

    names = [*(row.name for row in rows.values()), *(summary.unrestricted or ())]
    places = [] if groups else [place for place in map(dummy_place, names) if place]
    band = summary.band.terms if summary.band and len(summary.band.terms) > 1 else {}
    return EventChart(
        title=f"{summary.outcome} {f'after treatment, by {average_by}' if groups else 'around the start of treatment'}",
        x_label={EVENT: EVENT_AXIS, "cohort": "first treated period"}.get(average_by, summary.time or ""),
        y_label="difference from the controls",
        note=" ".join(_small_print(summary, rows, unrestricted is not None)),
        groups=groups,
        marks=marks,
        unrestricted=unrestricted,
        band={place: band[row.name] for place, row in rows.items() if row.name in band},
        end_labels=end_labels(places),
        start=start,
        average=summary.average.estimate,
        level=percent(summary.level),
        name=str(label or fit_name(summary)),
    )
