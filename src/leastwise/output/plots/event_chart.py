"""The event plot, as numbers and plain text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from leastwise.errors import LeastwiseError
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.options import confidence_level
from leastwise.output.captions import variance_clause
from leastwise.output.numbers import percent
from leastwise.output.text.summary import p_clause


@dataclass(frozen=True, eq=False)
class EventChart:
    title: str
    x_label: str
    y_label: str
    rows: Mapping[int, Contrast]  # by event time
    reference: int | None  # its event time, unless that is outside the window
    start: float  # between the reference and the first treated period
    average: float
    interval_label: str
    note: str
    name: str  # for the legend, if another study shares the axes


def event_chart(model: Model, *, level: float | None = None, label: str | None = None) -> EventChart:
    summary = model.summary if level is None else model.summary_at(confidence_level(level))
    if not summary.average:
        raise LeastwiseError("The event plot belongs to an event study. Fit one with event_study, or --first-treated.")
    events, shown = summary.events, summary.shown
    if not (rows := {time: row for time, row in events.items() if row.name in shown}):
        raise LeastwiseError(f"The window holds no event time: they run from {min(events)} to {max(events)}.")
    notes = [f"{variance_clause(summary)}."]
    if not summary.base:
        notes.append("Each cohort's reference is its last period before treatment.")
    base = int(summary.base) if summary.base else max(map(int, summary.bases.values()))
    first, last = summary.parameters.get("window", (base, base))
    before = "the reference" if summary.base else "treatment"
    if summary.pre_trend and not math.isnan(summary.pre_trend.p_value):
        notes.append(f"All terms before {before} zero: {p_clause(summary.pre_trend.p_value)}.")
        if any(note.kind == "understated test" for note in summary.pre_trend.notes):
            notes.append("That test rejects too readily here.")
    if any(math.isnan(row.conf_low) for row in rows.values()):
        notes.append("Where an interval is missing, it is not estimable.")
    return EventChart(
        title=f"{summary.outcome} around the start of treatment",
        x_label="periods since treatment started",
        y_label="difference from the controls",
        rows=rows,
        reference=base if summary.base and first <= base <= last else None,
        start=base / 2,
        average=summary.average.estimate,
        interval_label=f"{percent(summary.level)} interval",
        note=" ".join(notes),
        name=str(label or ", where ".join(filter(None, [summary.formula, summary.where]))),
    )
