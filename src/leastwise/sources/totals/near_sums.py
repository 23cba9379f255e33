"""A quick test for rows that are close to the sum of others. It goes by the numbers alone, and every fit runs it."""

import numpy as np

from leastwise.arrays import Floats, Integers

MOST_ROUNDING = 0.015  # the most that rounding may part a total from the sum, as a share of the total

_VOTES_NEEDED = 2  # A column that agrees gives a row one vote, or both if it agrees very well.
_TIGHT_GAP = 1e-3  # the gap of very good agreement with the rows on one side, as a share of the row's value
# A total's neighbour is one of its parts. These bound its size, as a share of the total.
_LARGEST_NEIGHBOUR = 0.9  # Two rows that are alike are no sum.
_SMALL_NEIGHBOUR = 0.45  # In a doubling series the neighbour is a half.
_COUNTING_VALUES = (0, 2, 3)  # These match a sum in any column that counts the rows or the periods.


def rows_near_sums(values: Floats) -> Integers:
    """Return the rows that are close to the sum of all rows above them, all below them, or both.

    `values` is columns × rows, and none is negative. A row must be close in two columns, or very close in one.
    """
    running_sums = values.cumsum(axis=1)
    votes: dict[int, int] = {}
    for cell in _cells_near_sums(values, running_sums).tolist():
        column, row = divmod(cell, values.shape[1])
        if values.item(cell) not in _COUNTING_VALUES:
            votes[row] = votes.get(row, 0) + _count_votes(values[column], running_sums[column], row)
    return np.array(sorted(row for row, count in votes.items() if count >= _VOTES_NEEDED), np.int64)


def _cells_near_sums(values: Floats, running_sums: Floats) -> Integers:
    """Return the flat positions of the cells that are about half the sum up to them, from them on, or of their column.

    Each of those sums includes the cell itself.
    """
    # Few cells are that large, which is cheap to see.
    largest_sums = values * (2 + MOST_ROUNDING)
    remaining_sums = running_sums[:, -1:] - running_sums + values
    cells = np.flatnonzero((running_sums < largest_sums) | (remaining_sums < largest_sums))

    doubled = 2 * values.take(cells)
    sum_up_to = running_sums.take(cells)
    column_sum = running_sums[:, -1].take(cells // values.shape[1])
    sum_from = column_sum - sum_up_to + doubled / 2
    gaps = np.abs(np.array([column_sum, sum_up_to, sum_from]) - doubled).min(axis=0)
    return cells[gaps <= MOST_ROUNDING * doubled]


def _count_votes(column: Floats, running_sums: Floats, row: int) -> int:
    """Return 0, 1 or 2 for how well one cell matches a sum of others in its column."""
    value = column.item(row)
    # These three sums are multiples of the cell's value.
    above = running_sums.item(row) / value - 1
    others = running_sums.item(-1) / value - 1
    below = others - above
    before = column.item(row - 1) if row else 0
    after = column.item(row + 1) if row + 1 < len(column) else 0
    comparisons = (
        (others, max(before, after), MOST_ROUNDING),
        (above, before, _TIGHT_GAP),
        (below, after, _TIGHT_GAP),
    )
    for multiple, neighbour, tight_gap in comparisons:
        gap = abs(multiple - 1)
        share = neighbour / value
        if gap < MOST_ROUNDING and share < _LARGEST_NEIGHBOUR:
            if value == 1 and (column == (column > 0)).all():  # A dummy's second 1 is no sum of the first.
                return 0
            return _VOTES_NEEDED if share < _SMALL_NEIGHBOUR and gap < tight_gap else 1
    return 0
