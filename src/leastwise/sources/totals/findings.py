"""Which rows of a digest are certain to sum up others, and which are suspect.

The *foot* of a table is the unbroken run of rows at its bottom that each have a label of their own, such as Mean, SD
and Max. The *outer* entries are the foot, and the first entry if it has a label of its own.
"""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Integers
from leastwise.errors import quoted
from leastwise.sources.table import NO_ROWS
from leastwise.sources.totals.chances import (
    chance_of_labelled_summaries,
    chance_of_unlabelled_means,
    chance_of_unlabelled_sum,
)
from leastwise.sources.totals.digest import Digest
from leastwise.sources.totals.near_sums import rows_near_sums

_FEWEST_PARTS = 2  # that a total adds up
_FEWEST_PARTS_UNLABELLED = 4  # that a total of all other rows adds up, if it has no label
FEWEST_ROWS = _FEWEST_PARTS + 1  # of a table that can hold a total
_LONGEST_FOOT = 10  # rows of statistics below a table

# A row is taken to add up if its chance of doing so by accident is below these. The less its label and its place say,
# the more its numbers must.
_CHANCE_WITH_PLAIN_LABEL = 0.1
_CHANCE_WITH_OTHER_LABEL = 1e-3
_CHANCE_OF_INNER_ROWS = 1e-3  # for labelled rows taken together, if none of them is outer
_CHANCE_OF_FIRST_OR_LAST_SUM = 2e-4  # with no label
_CHANCE_OF_NUMBERS_ALONE = 1e-6


class SummaryRows(NamedTuple):
    """Some rows of a table that sum up others."""

    rows: Integers
    doubt: str = ""  # why they are only suspect; empty if they are certain
    complete: bool = True  # whether there can be no others like them


def find_summaries(digest: Digest) -> list[SummaryRows]:
    """Return the rows that their labels mark as summaries, and then any other that its numbers make suspect."""
    if digest.size < FEWEST_ROWS:
        return []
    findings = []
    labelled, doubt = _find_labelled(digest)
    if len(labelled):
        findings.append(SummaryRows(digest.rows[labelled], doubt))
    others = np.setdiff1d(np.arange(digest.size), labelled)
    if len(others) > _FEWEST_PARTS_UNLABELLED:
        suspect = _find_unlabelled_sum(digest, others) or _find_unlabelled_means(digest, others)
        if suspect:
            findings.append(suspect)
    return findings


def _find_labelled(digest: Digest) -> tuple[Integers, str]:
    """Return the entries that their labels mark as summaries, and any doubt about them."""
    foot = _foot(digest)
    top = np.array([0]) if 0 in digest.uniquely_labelled else NO_ROWS
    outer = np.union1d(top, foot)
    labelled = np.union1d(digest.plainly_labelled, foot)

    # The fewer rows are taken for summaries, the more count as data, such as a firm that is named Total.
    shorter_feet = [foot[start:] for start in range(len(foot))]
    for entries in filter(len, [labelled, *shorter_feet, top]):
        adds_up = _which_add_up(digest, entries, foot, outer)
        if adds_up is None:
            continue
        if recurring := set(entries.tolist()) - digest.uniquely_labelled:
            return entries, f"{_quoted_label(digest, min(recurring))} adds up, but it may be a level"
        if adds_up.all():
            return _with_unknown_statistics(digest, entries)
        if entries is labelled:
            return entries, f"some add up, but {_quoted_label(digest, entries[~adds_up][0])} does not"

    # Nothing adds up. A plain label at either end is still suspect, and so is a foot of several rows.
    telling = np.intersect1d(outer, digest.plainly_labelled)
    if not len(telling) and len(foot) > 1:
        telling = foot
    if not len(telling):
        return NO_ROWS, ""
    suspects = np.intersect1d(labelled, list(digest.uniquely_labelled))
    return suspects, f"the label is {_quoted_label(digest, telling[0])}, but the numbers do not add up"


def _foot(digest: Digest) -> Integers:
    """Return the entries of the table's foot, which may be none."""
    earliest = max(digest.size - _LONGEST_FOOT, _FEWEST_PARTS)
    start = digest.size
    while start > earliest and start - 1 in digest.uniquely_labelled:
        start -= 1
    return np.arange(start, digest.size)


def _which_add_up(digest: Digest, entries: Integers, foot: Integers, outer: Integers) -> Flags | None:
    """Return which of these labelled entries sum up the other rows, or None if too few do for that to be evidence."""
    chances = chance_of_labelled_summaries(digest, entries)
    is_plain = np.isin(entries, digest.plainly_labelled)
    in_foot = np.isin(entries, foot)
    adds_up = chances < np.where(is_plain, _CHANCE_WITH_PLAIN_LABEL, _CHANCE_WITH_OTHER_LABEL)
    if np.prod(chances[adds_up]) > _CHANCE_OF_INNER_ROWS and not np.isin(entries[adds_up], outer).any():
        return None
    if 2 * adds_up.sum() <= is_plain[~in_foot].sum():
        return None
    # The statistics below a total are no data either.
    return adds_up | np.logical_or.accumulate(adds_up & in_foot)


def _with_unknown_statistics(digest: Digest, entries: Integers) -> tuple[Integers, str]:
    """Return entries that all add up, with no doubt, unless they head a few rows such as "Skew" that are no data."""
    first = entries[0]
    to_the_end = np.arange(first, digest.size)
    are_adjacent = entries[-1] - first < len(entries)
    heads_a_foot = are_adjacent and first >= _FEWEST_PARTS and len(entries) < len(to_the_end) <= _LONGEST_FOOT
    if heads_a_foot and chance_of_labelled_summaries(digest, to_the_end)[0] < _CHANCE_WITH_PLAIN_LABEL:
        return to_the_end, f"{_quoted_label(digest, first)} sums up the rows above it"
    return entries, ""


def _quoted_label(digest: Digest, entry: int) -> str:
    return quoted(digest.labels[entry].text)


def _find_unlabelled_sum(digest: Digest, entries: Integers) -> SummaryRows | None:
    """Return the last of these entries that holds the sums of all the others, of those above it or of those below."""
    values = digest.sums[:, entries]
    has_negatives = (values < 0).any(axis=1, keepdims=True)
    unsigned = values * ~has_negatives
    columns = np.asarray(unsigned.any(axis=1))
    for place in reversed(rows_near_sums(unsigned).tolist()):
        entry = entries[place]
        is_first_or_last = place in (0, len(entries) - 1)
        threshold = _CHANCE_OF_FIRST_OR_LAST_SUM if is_first_or_last else _CHANCE_OF_NUMBERS_ALONE
        for others in (np.delete(entries, place), entries[:place], entries[place + 1 :]):
            is_grand_total = len(others) == len(entries) - 1
            fewest_parts = _FEWEST_PARTS_UNLABELLED if is_grand_total else _FEWEST_PARTS
            if chance_of_unlabelled_sum(digest, entry, others, columns, fewest_parts) < threshold:
                doubt = f"it holds the sums of {'the other' if is_grand_total else 'other'} rows"
                return SummaryRows(digest.rows[[entry]], doubt, complete=is_grand_total)
    return None


def _find_unlabelled_means(digest: Digest, entries: Integers) -> SummaryRows | None:
    """Return the last of these entries if it holds the means of the others, and those are not all one number."""
    last = entries[-1]
    chance = chance_of_unlabelled_means(digest, last, entries[:-1])
    if chance < _CHANCE_OF_NUMBERS_ALONE and len(np.unique(digest.sums[:, last])) > 1:
        return SummaryRows(digest.rows[[last]], "it holds the means of the other rows")
    return None
