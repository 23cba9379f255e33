"""Looking for totals in a query that can begin at any row, such as the scan of a Parquet file."""

from collections.abc import Iterable

import polars as pl

from leastwise.sources.cells.levels import RUN
from leastwise.sources.store import streamed
from leastwise.sources.totals.search import SHORT, names_a_few
from leastwise.sources.totals.summaries import EDGE, is_text


def scanned_ends(rows: pl.LazyFrame, height: int) -> Iterable[pl.DataFrame]:
    """Runs for `ends_of`. Between the ends only text is read, unless it names a total."""
    if height <= SHORT:
        return [rows.collect()]
    for at, dtype in enumerate(rows.collect_schema().dtypes()):
        if is_text(dtype) and names_a_few(run.to_series() for run in streamed(rows.select(pl.nth(at)), RUN)):
            return streamed(rows, RUN)
    # One query for both ends would scan the whole file.
    return [rows.head(EDGE).collect(), rows.slice(height - EDGE, EDGE).collect()]
