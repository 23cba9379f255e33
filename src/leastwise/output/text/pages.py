"""The page for any record, wherever it came from: one that was unpickled has imported none of the pages."""

from leastwise.model.results import Record
from leastwise.output.numbers import decimal_places
from leastwise.output.page import Page, view


def page_of(record: Record) -> Page:
    """Return a record's page, after importing the modules that register it.

    The verdicts' pages would load all the diagnostics, so only a record from there imports them. Summaries of data
    and simulations need no import, since their pages are imported along with their classes.
    """
    if type(record).__module__.startswith("leastwise.diagnostics."):
        from leastwise.output.text import verdicts  # noqa: F401
    else:
        from leastwise.output.text import anova, comparisons, hypotheses, summary  # noqa: F401
    with decimal_places(getattr(record, "digits", None)):
        return view(record)
