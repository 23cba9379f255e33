"""The page for any record, wherever it came from: one that was unpickled has imported none of this layer."""

from leastwise.model.results import Record
from leastwise.output.page import Page, view


def page_of(record: Record) -> Page:
    """Data summaries and simulations need no import here, since their pages are imported along with their classes."""
    if type(record).__module__.startswith("leastwise.diagnostics."):
        from leastwise.output.text import verdicts  # noqa: F401
    else:
        from leastwise.output.text import summary  # noqa: F401
    return view(record)
