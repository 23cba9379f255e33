"""Data of any kind, as a `Table` of the columns that a model asks for.

`open_table` takes the data, a `Request` and a `Reading`. Every source then takes the same four steps: it matches the
requested names to its columns, searches for rows of totals, profiles the cells, and decides how each column is read.
A *run* is some consecutive rows, and a *key* is a column's name as the request spells it.

    table      what a model asks of its data, and what every source hands back
    reading    the options that override how data are read
    opening    the choice of a source for whatever was passed as data
    names      the matching of requested names to columns
    indexes    the index of a pandas frame, as further columns
    streams    the base class of tables that are passed over in runs
    store      the keeping of runs for further passes, in memory or on disk
    forking    the refusal of work that would hang in a forked process
    examples   the data sets that come with the package
    cells/     text to numbers, dates and levels
    files/     the file formats
    frames/    tables of pandas, Polars, Arrow and plain Python
    totals/    the search for rows that sum up other rows
    dask/      data that stay on Dask's workers
"""

from leastwise.sources.examples import EXAMPLES, example
from leastwise.sources.files.folders import expand
from leastwise.sources.opening import HeldRows, open_table, read
from leastwise.sources.reading import Reading

__all__ = ["EXAMPLES", "HeldRows", "Reading", "example", "expand", "open_table", "read"]
