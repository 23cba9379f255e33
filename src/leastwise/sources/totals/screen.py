"""Whether the ends of a table give cause to search all of it for totals."""

import math
from enum import Enum, auto

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.sources.totals.columns import Run, is_text, numbers_of
from leastwise.sources.totals.digest import build_digest
from leastwise.sources.totals.ends import END_ROWS
from leastwise.sources.totals.findings import FEWEST_ROWS, find_summaries
from leastwise.sources.totals.labels import LABEL, MOST_NAMED_ROWS, TextGlance
from leastwise.sources.totals.near_sums import rows_near_sums

_TOWERING_SHARE = 0.98  # of the sum of the rows beside it, which a total reaches in spite of rounding
_FEWEST_NONZERO = 5  # Among fewer numbers, it means nothing that one outweighs the rest.
_NEAR_THE_MEAN = 0.01  # as a share of the column's range


class SignOfTotals(Enum):
    """What the numbers at a table's ends show."""

    NONE = auto()
    NEAR_SUMMARY = auto()  # Some row is close to the sums or the means of others.
    TOWERING_ROW = auto()  # The first or last row of a long table outweighs all the others at its end.


def gives_cause(ends: Run, size: int) -> bool:
    """Say whether the ends of a table of so many rows are reason to search it."""
    if not ends or len(ends[0]) < FEWEST_ROWS:
        return False
    height = len(ends[0])
    number_columns, possible_labels = _numbers_and_labels(ends)
    sign = screen_numbers(numbers_of(number_columns, height), size)
    if sign is SignOfTotals.TOWERING_ROW:
        return True
    if sign is SignOfTotals.NONE and not any(map(LABEL.match, possible_labels)):
        return False
    with np.errstate(all="ignore"):
        digest = build_digest([ends])
        if find_summaries(digest):
            return True
    # The ends alone cannot show whether a row sums up a long table, so there a rare label is cause enough.
    plain = digest.plainly_labelled.tolist()
    has_rare_label = 0 < len(plain) <= MOST_NAMED_ROWS or not digest.uniquely_labelled.isdisjoint(plain)
    return size > height and has_rare_label


def _numbers_and_labels(ends: Run) -> tuple[Run, list[str]]:
    """Return the columns that hold numbers in any spelling, and the cells of text that might be labels."""
    numbers = []
    spelt_numbers = []  # text that needs parsing, as with a decimal comma
    plain_text = []  # text that reads as floats as it stands
    plain_floats = []  # the same columns, so read
    possible_labels: list[str] = []
    for cells in ends:
        if isinstance(cells, np.ndarray) or cells.dtype.is_numeric():
            numbers.append(cells)
        elif (floats := _as_plain_floats(cells)) is not None:
            plain_text.append(cells)
            plain_floats.append(floats)
        elif is_text(cells.dtype):
            text = cells.to_list()
            glance = TextGlance.of(text)
            if glance.spells_numbers:
                spelt_numbers.append(cells)
            possible_labels += glance.outer_cells
            for word in glance.summary_words:
                possible_labels += [cell for cell in set(text) if cell and word in cell.lower()]
    if spelt_numbers:  # Beside a column with a decimal comma, 1.234 is no plain number.
        return [*numbers, *spelt_numbers, *plain_text], possible_labels
    return [*numbers, *plain_floats], possible_labels


def _as_plain_floats(cells: pl.Series) -> pl.Series | None:
    """Return a column of strings as floats, or None unless it has filled cells and all of them read as such."""
    if cells.dtype != pl.String:
        return None
    floats = cells.cast(pl.Float64, strict=False)
    return floats if floats.count() == cells.count() > 0 else None


def screen_numbers(values: Floats, size: int) -> SignOfTotals:
    """Return what the columns × rows numbers at the ends of a table of so many rows show. NaN is missing."""
    with np.errstate(all="ignore"):
        # Only where no number is negative must a total be larger than its parts.
        is_unsigned = np.fmin.reduce(values, axis=1) >= 0
        unsigned = np.fmax(values[is_unsigned], 0)  # with 0 for NaN
        if size > values.shape[1]:
            from_the_top = unsigned[:, :END_ROWS]
            from_the_bottom = unsigned[:, ::-1][:, :END_ROWS]
            if _first_row_towers(from_the_top) or _first_row_towers(from_the_bottom):
                return SignOfTotals.TOWERING_ROW
        if _last_row_is_central(values) or (len(unsigned) and len(rows_near_sums(unsigned))):
            return SignOfTotals.NEAR_SUMMARY
    return SignOfTotals.NONE


def _first_row_towers(values: Floats) -> bool:
    """Say whether in some column the first row is as large as all the others together."""
    towers = values[:, 0] > _TOWERING_SHARE * values[:, 1:].sum(axis=1)
    return bool(towers.any() and np.count_nonzero(values[towers], axis=1).max() >= _FEWEST_NONZERO)


def _last_row_is_central(values: Floats) -> bool:
    """Say whether the last row has at least two numbers, and each is close to the mean of its column."""
    filled_cells = 0
    for column in values:
        last = column[-1]
        if math.isnan(last):
            continue
        known = column[column == column]  # NaN is unequal to itself.
        mean = known.sum() / len(known)
        if abs(last - mean) > _NEAR_THE_MEAN * (known.max() - known.min()):
            return False
        filled_cells += 1
    return filled_cells > 1
