"""The phrases that say how an event study compares, wherever it is shown."""

from leastwise.errors import counted, listed
from leastwise.formula.study import NOT_YET
from leastwise.model.results import Summary
from leastwise.output.numbers import percent


def is_against_not_yet(summary: Summary) -> bool:
    """Say whether all the rows that are not yet treated are the controls."""
    return summary.parameters.get("controls") == NOT_YET


def anticipation_of(summary: Summary) -> int:
    """Return the periods before treatment in which the units may respond."""
    return int(summary.parameters.get("anticipation", 0))


def _onset(summary: Summary) -> str:
    """Return the words for the first time at which the units may respond."""
    anticipation = anticipation_of(summary)
    return f"event[{-anticipation}]" if anticipation else "treatment"


def reference_phrase(summary: Summary) -> str:
    """Return what the terms are relative to, such as "event[-1]"."""
    if summary.base:
        return f"event[{summary.base}]"
    if is_against_not_yet(summary):
        return f"all the periods before {_onset(summary)}"
    latest = summary.parameters.get("reference")
    limit = f"before {_onset(summary)}" if latest is None else f"at or before event[{latest}]"
    return f"each cohort's last period {limit}"


def tested_phrase(summary: Summary) -> str:
    """Return which terms the test of earlier trends sets to 0, such as "before event[-1]"."""
    if summary.base == str(-1 - anticipation_of(summary)):
        return f"before event[{summary.base}]"
    return f"before {_onset(summary)}"


def controls_phrase(summary: Summary) -> str:
    """Return which units the treated are compared with, or nothing for a fit that is no event study."""
    if not summary.average:
        return ""
    if summary.parameters.get("pooled"):
        return "all other units"
    if is_against_not_yet(summary):
        return "not yet treated"
    has_none_untreated = any(note.kind == "last cohort" for note in summary.notes)
    return "last treated" if has_none_untreated else "never treated"


def anticipation_phrase(summary: Summary) -> str:
    """Return such as "2 periods", or nothing if the fit allows for no anticipation."""
    anticipation = anticipation_of(summary)
    return counted(anticipation, "period") if anticipation else ""


def band_sentence(summary: Summary) -> str:
    """Return where the simultaneous band leaves out 0, or nothing if it is over fewer than two terms."""
    band = summary.band
    if not band or len(band.terms) < 2:
        return ""
    apart = [term for term, ends in band.terms.items() if ends.low > 0 or ends.high < 0]
    finding = f"leaves out 0 at {listed(apart, most=5)}" if apart else "holds 0 at every term"
    terms = "both terms" if len(band.terms) == 2 else f"all {len(band.terms)} terms"
    name = f"A {percent(summary.level)} band for {terms} at once"
    return f"{name} (critical z {band.critical_value:.2f}) {finding}."
