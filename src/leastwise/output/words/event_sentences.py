"""The sentences about an event study's terms, before and after treatment."""

import math
from collections.abc import Iterator

from leastwise.errors import counted
from leastwise.formula.study import event_time
from leastwise.model.results import Contrast, Summary
from leastwise.output.captions import f_clause
from leastwise.output.studies import (
    anticipation_of,
    anticipation_phrase,
    band_sentence,
    is_against_not_yet,
    reference_phrase,
)
from leastwise.output.words.records import Meaning
from leastwise.output.words.term_sentences import difference_phrase, significance_sentence


def introduction(summary: Summary) -> Iterator[str]:
    """Yield what kind of comparison each term is."""
    if summary.parameters.get("pooled"):
        yield (
            f"Each event term sets the treated at that time against themselves at {reference_phrase(summary)}, net of "
            "how all units changed over the same periods, even those that were treated earlier."
        )
        return
    controls = "the units not yet treated" if is_against_not_yet(summary) else "the controls"
    yield (
        f"Each event term is a difference in differences: how the treated changed from {reference_phrase(summary)}, "
        f"less how {controls} changed over the same periods."
    )
    yield "Cohorts count by their rows, and only some reach the early and late terms."


def _term_sentence(meaning: Meaning, row: Contrast) -> str:
    """Return the sentence that reads the term for an event time, a cohort or a period."""
    time = event_time(row.name)
    if time is None:
        kind, _, label = row.name.removesuffix("]").partition("[")
        who = f"those first treated in {label} have" if kind == "cohort" else f"those treated by {label} then have"
        return f"At {row.name}, {who} {difference_phrase(meaning, row)}."
    is_binned = "=" in row.name
    if time == 0:
        when = "from the first treated period on" if is_binned else "the first treated period"
    else:
        distance = counted(abs(time), "period") + (" or more" if is_binned else "")
        when = f"{distance} {'before' if time < 0 else 'after'} the start"
    return f"At {row.name}, {when}, the treated have {difference_phrase(meaning, row)}."


def _is_before(row: Contrast, limit: int) -> bool:
    """Say whether a term has an event time, and that is below the limit."""
    time = event_time(row.name)
    return time is not None and time < limit


def before_treatment(meaning: Meaning) -> Iterator[str]:
    """Yield whether the treated and the controls moved in step."""
    summary = meaning.summary
    if anticipation_of(summary):
        yield f"The treated may respond up to {anticipation_phrase(summary)} early, so the test leaves that time out."
    test = summary.pre_trend
    if not test:
        yield "No earlier period is left to show whether the groups moved in step until then."
        return
    if is_against_not_yet(summary):
        yield "This fit has no earlier terms, so they come from a second one, which gives each earlier period its own."
    yield "If the treated and the controls moved in step before treatment, the earlier terms are all 0."
    earlier = [row for row in meaning.events if _is_before(row, -anticipation_of(summary))]
    if earlier:
        yield _term_sentence(meaning, earlier[-1])
    if math.isnan(test.p_value):
        yield "The test that they are all 0 is not estimable, and a note says why."
    elif test.p_value < 1 - summary.level:
        yield f"The test that they are all 0 rejects: {f_clause(test)}."
        if any(note.kind == "understated test" for note in test.notes):
            yield "But here it rejects too readily, and a note says why."
        yield "If the groups were already moving apart, the later differences may only continue that."
    else:
        yield f"The test that they are all 0 does not reject: {f_clause(test)}."
        yield "That is no proof: it can miss a trend that matters, and says nothing of the periods after."


def after_treatment(meaning: Meaning) -> Iterator[str]:
    """Yield the average difference, and the first and the last of those that are shown."""
    average = meaning.average
    if not average or math.isnan(average.estimate):
        yield "No treated period has a control to compare with."
        return
    yield f"On average over all treated periods, the treated have {difference_phrase(meaning, average)}."
    yield significance_sentence(average)
    later = [row for row in meaning.events if not _is_before(row, 0)]
    for row in later[:1] + later[1:][-1:]:
        yield _term_sentence(meaning, row)
    yield band_sentence(meaning.summary)
