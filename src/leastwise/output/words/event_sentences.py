"""The sentences about an event study's terms, before and after treatment."""

import math
from collections.abc import Iterator

from leastwise.errors import counted
from leastwise.output.captions import f_clause
from leastwise.output.words.records import Meaning
from leastwise.output.words.term_sentences import difference_phrase, significance_sentence


def _event_sentence(meaning: Meaning, time: int) -> str:
    """Return the sentence that reads the term for one event time."""
    row = meaning.events[time]
    if time == 0:
        when = "the first treated period"
    else:
        when = f"{counted(abs(time), 'period')} {'before' if time < 0 else 'after'} the start"
    return f"At {row.name}, {when}, the treated have {difference_phrase(meaning, row)}."


def before_treatment(meaning: Meaning) -> Iterator[str]:
    """Yield whether the treated and the controls moved in step."""
    test = meaning.summary.pre_trend
    if not test:
        yield "There is only one period before treatment, so nothing shows whether the groups moved in step until then."
        return
    yield "If the treated and the controls moved in step before treatment, the earlier terms are all 0."
    earlier = [time for time in meaning.events if time < 0]
    if earlier:
        yield _event_sentence(meaning, max(earlier))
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


def after_treatment(meaning: Meaning) -> Iterator[str]:
    """Yield the average difference, and those in the first and the last period that are shown."""
    average = meaning.average
    if not average or math.isnan(average.estimate):
        yield "No treated period has a control to compare with."
        return
    yield f"On average over all treated periods, the treated have {difference_phrase(meaning, average)}."
    yield significance_sentence(average)
    later = [time for time in meaning.events if time >= 0]
    for time in dict.fromkeys(later[:1] + later[-1:]):
        yield _event_sentence(meaning, time)
