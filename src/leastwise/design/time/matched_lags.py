"""Lags for a table whose rows come in any order. The columns are held in memory, and each row is matched to its lag."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.time.lag_columns import KeyedColumns, PanelIndex, ShiftedColumn, take_or_missing
from leastwise.design.time.repeats import Repeats
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.table import Table

# Keys index a table, which is faster than sorting, if it needs under so many entries a row, plus the spare.
_ENTRIES_PER_ROW = 4
_SPARE_ENTRIES = 1000
_LARGEST_KEY = 2**62  # which leaves room in an int64 to shift it


def _row_keys(column: str, periods: Floats, units: Integers, reach: int) -> Integers:
    """Number the pairs of unit and period, so that the key of a row's lag of k is k less than its own.

    A row with no unit or period has the key 0, and no lag reaches that or leaves it.
    """
    is_known = np.isfinite(periods) & (units >= 0)
    low = periods.min(where=is_known, initial=np.inf)
    high = periods.max(where=is_known, initial=-np.inf)
    keys_per_unit = int(high - low) + reach + 1 if is_known.any() else 1
    if keys_per_unit * (int(units.max()) + 1) >= _LARGEST_KEY:
        raise LeastwiseError(f"The periods in {quoted(column)} lie too far apart. Number them 1, 2, 3.")
    places = np.where(is_known, periods - low, 0).astype(np.int64)
    first_key = 2 * reach + 1
    return (places + units * np.int64(keys_per_unit) + first_key) * is_known


def _row_finder(keys: Integers) -> Callable[[Integers], Integers]:
    """Return the function that takes a wanted key for each of the n rows, and gives a row that has it, or −1."""
    size = int(keys.max(initial=0)) + 2  # The last entry stays −1, and serves the keys that are too large.
    if size < _ENTRIES_PER_ROW * len(keys) + _SPARE_ENTRIES:
        row_of_key: Integers = np.full(size, -1, dtype=np.int32 if len(keys) < 2**31 else np.int64)
        row_of_key[keys] = np.arange(len(keys), dtype=row_of_key.dtype)
        row_of_key[0] = -1
        return lambda wanted: row_of_key.take(wanted, mode="clip")

    order = np.argsort(keys)
    sorted_keys = keys[order]

    def search(wanted: Integers) -> Integers:
        # The wanted keys are the rows' own less a constant, so this sorts them too, and the search is quicker for it.
        wanted = wanted[order]
        places = np.minimum(sorted_keys.searchsorted(wanted), len(keys) - 1)
        exists = (sorted_keys[places] == wanted) & (wanted > 0)
        rows = np.empty(len(keys), dtype=np.int64)
        rows[order] = np.where(exists, order[places], -1)
        return rows

    return search


def match_lags(
    table: Table, index: PanelIndex, shifted: Sequence[ShiftedColumn], reach: int, rows: KeyedColumns
) -> KeyedColumns:
    """Return the shifted columns, given all the table's rows.

    A repeated period is refused. A change of year end is not, and gets a note in the table's schema.
    """
    clock = index.clock
    periods, units = index.periods_and_units(rows)
    if not shifted and (periods > np.floor(periods)).any():
        # Only repeats are sought, so ranks serve in place of times that have fractions.
        _, ranks = np.unique(periods, return_inverse=True)
        periods = np.where(np.isfinite(periods), ranks, np.nan)
    keys = _row_keys(clock.column, periods, units, reach)
    find_rows = _row_finder(keys)

    is_repeated = (keys > 0) & (find_rows(keys) != np.arange(len(keys)))
    if is_repeated.any():
        times = clock.times(rows[index.time_key])
        of_repeating_unit = np.isin(units, units[is_repeated]) & (keys > 0)
        repeats = Repeats.among(of_repeating_unit, units, times, periods)
        if not (shifted and repeats.are_changes_of_year_end(clock, int(np.count_nonzero(keys)))):
            raise repeats.refusal(table, clock, index.panel, has_lags=bool(shifted))
        table.schema = replace(table.schema, notes=(*table.schema.notes, repeats.note(clock)))
        keys = _row_keys(clock.column, periods, repeats.split(units), reach)
        find_rows = _row_finder(keys)

    distinct_shifts = {column.periods for column in shifted}
    sources = {shift: find_rows(keys - shift) for shift in distinct_shifts}
    return {column.target: take_or_missing(rows[column.source], sources[column.periods]) for column in shifted}
