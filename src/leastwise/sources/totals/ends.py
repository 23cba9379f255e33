"""The ends of a table: its first and last rows, and any between them that are named like totals."""

from collections.abc import Iterable

import polars as pl

from leastwise.sources.cells.levels import RUN
from leastwise.sources.store import streamed
from leastwise.sources.totals.columns import floats_and_strings, is_text
from leastwise.sources.totals.labels import named_rows, names_a_few_totals

END_ROWS = 500  # at each end of a table, which are looked at one by one
SHORT_TABLE = 20_000  # rows, up to which it is quicker to read a table whole than to pick out its ends


def ends_of(runs: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return the ends of the table that these runs make up. No more than one run is held at a time."""
    ends = pl.DataFrame()
    for run in map(_drop_middle, runs):
        if ends.height:
            joined = pl.concat([floats_and_strings(ends), floats_and_strings(run)], how="diagonal_relaxed")
            ends = _drop_middle(joined)
        else:
            ends = run
    return ends


def _drop_middle(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a frame's first and last rows, with the named rows that lie between them."""
    if frame.height <= 2 * END_ROWS:
        return frame
    middle = frame[END_ROWS:-END_ROWS]
    named = middle[named_rows(middle.get_columns())]
    return pl.concat([frame.head(END_ROWS), named, frame.tail(END_ROWS)])


def scanned_ends(query: pl.LazyFrame, height: int) -> Iterable[pl.DataFrame]:
    """Return runs for `ends_of` from a query that can begin at any row, such as the scan of a Parquet file.

    Between the ends only the columns of text are read, unless one of them names a total.
    """
    if height <= SHORT_TABLE:
        return [query.collect()]
    for position, dtype in enumerate(query.collect_schema().dtypes()):
        if not is_text(dtype):
            continue
        runs = streamed(query.select(pl.nth(position)), RUN)
        if names_a_few_totals(run.to_series() for run in runs):
            return streamed(query, RUN)
    # One query for both ends would scan the whole file.
    return [query.head(END_ROWS).collect(), query.slice(height - END_ROWS, END_ROWS).collect()]
