"""The search of a whole table for totals, which ends in rows to skip, a note or a refusal."""

from collections.abc import Callable, Iterable

import numpy as np

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, listed
from leastwise.notes import Note, Private, note
from leastwise.sources.reading import Reading
from leastwise.sources.table import NO_ROWS, Request
from leastwise.sources.totals.columns import Run
from leastwise.sources.totals.digest import build_digest
from leastwise.sources.totals.findings import find_summaries

_LOCATED_ROWS = 6  # A message names no more rows than these, and only counts the rest.


def rows_to_skip(
    runs: Iterable[Run], locate: Callable[[int], str], request: Request | None, reading: Reading
) -> tuple[Integers, list[Note]]:
    """Return the rows that sum up others, and the notes that tell of them. `locate` gives the user's name for a row.

    A suspect row is refused, unless the user has asked to skip such rows. Where data are only shown, which is where
    there is no request, it stays, as doubtful text does.
    """
    with np.errstate(all="ignore"):
        findings = find_summaries(build_digest(runs))
    skipped = NO_ROWS
    remarks = []
    for finding in findings:
        places = _list_places(finding.rows, locate)
        private_places = Private(places, "some rows")
        if not finding.doubt or (reading.totals == "skip" and finding.complete):
            skipped = np.union1d(skipped, finding.rows)
            remarks.append(note("totals_skipped", "skipped totals or means in {rows}", rows=private_places))
        elif request is None:
            remarks.append(note("totals_kept", "kept what may be totals or means in {rows}", rows=private_places))
        else:
            remedy = "to 'skip' to leave such rows out" if finding.complete else "else remove every such row"
            raise LeastwiseError(
                f"There may be totals or means in {places}: {finding.doubt}. "
                f"Set totals to 'keep' to fit every row as data, or {remedy}."
            )
    return skipped, remarks


def _list_places(rows: Integers, locate: Callable[[int], str]) -> str:
    """Return the rows as a list in words. Those that the list only counts are not located."""
    return listed([locate(row) if index < _LOCATED_ROWS else "" for index, row in enumerate(rows.tolist())])
