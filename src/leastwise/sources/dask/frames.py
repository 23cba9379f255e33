"""The table of a Dask frame."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from itertools import accumulate, compress, pairwise
from typing import Any

import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.frames.libraries import PandasLibrary
from leastwise.sources.frames.pandas_columns import from_index, from_pandas
from leastwise.sources.frames.queries import QueryTable
from leastwise.sources.frames.table_ends import ExaminedColumns
from leastwise.sources.indexes import index_names
from leastwise.sources.reading import Reading
from leastwise.sources.table import Request, Result
from leastwise.sources.totals.columns import floats_and_strings
from leastwise.sources.totals.ends import END_ROWS, SHORT_TABLE, ends_of
from leastwise.sources.totals.labels import named_rows


class DaskTable(QueryTable):
    """The requested columns of a Dask frame, with one part for each of its partitions."""

    def __init__(self, frame: Any, request: Request | None, reading: Reading, scheduler: Any) -> None:
        self._frame = frame
        self._client = Workers(scheduler).client
        columns = [str(label) for label in frame.columns]
        index = frame._meta.index  # Dask's own index does not tell of several levels.
        is_dated = index.dtype.kind == "M" or hasattr(index.dtype, "freq")
        levels = index_names(index.names, is_dated, columns)
        super().__init__(columns, {len(columns) + level: name for level, name in levels.items()}, request, reading)
        dtypes = [*frame.dtypes, *getattr(index, "dtypes", [index.dtype])]
        self.ordered = frozenset(
            name for name, position in self._positions.items() if getattr(dtypes[position], "ordered", False)
        )

    def _execute(self, every_row: bool) -> Iterable[pl.DataFrame]:
        """Have the workers keep and profile the requested columns, and return runs of the examined ones."""
        columns = self._frame.columns
        width = len(columns)
        labels = {name: columns[position] for name, position in self._positions.items() if position < width}
        levels = {name: position - width for name, position in self._positions.items() if position >= width}
        examined_labels = list(columns[self._examined])
        needed_labels = list(dict.fromkeys([*labels.values(), *examined_labels]))
        needed = self._frame[needed_labels or list(columns[:1])]  # It takes a column to count the rows.
        # Where Dask does not know the categories, each partition has its own, and no order was declared.
        unordered = {name for name, label in labels.items() if _has_unknown_categories(needed[label])}

        # The two tasks of a partition are kept in one call, so that they see the same execution of it.
        take_requested = partial(_requested_columns, labels, levels, unordered)
        take_examined = partial(_examined_columns, examined_labels, every_row)
        requested = Workers(self._client)
        examined = Workers(self._client)
        tasks = [
            delayed(take, partition) for partition in needed.to_delayed() for take in (take_requested, take_examined)
        ]
        kept = requested.keep(tasks)
        requested.parts = kept[::2]
        examined.parts = kept[1::2]

        self._profile_on(requested)
        self.store = requested
        self.size = sum(requested.sizes)
        examined.sizes = list(requested.sizes)
        if not every_row and self.size > SHORT_TABLE:
            has_text = any(dtype.kind in "OU" for dtype in [*needed.dtypes, needed.index.dtype])
            _drop_unnamed_middle(examined, has_text)
        return examined.frames() if self._examined else ()

    def _profile_on(self, workers: Workers) -> None:
        """Fill the profiles. This first computes the frame, and so refuses one whose own tasks fail."""
        try:
            workers.profile(self._profiles)
        except LeastwiseError:
            raise
        except Exception as error:
            reason = quoted(" ".join(str(error).split()), 200)
            raise LeastwiseError(f"The Dask frame could not be computed: {reason}.") from error

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        """Return a result as a pandas frame, with the Dask frame's labels for the rows that it stands for."""
        if rows is None:
            return PandasLibrary(None).export(frame, None)
        index = self._frame.index.compute(scheduler=self._client)
        return PandasLibrary(index).export(frame, self._in_data(rows))


def _has_unknown_categories(column: Any) -> bool:
    return column.dtype == "category" and not column.cat.known


def _drop_unnamed_middle(examined: Workers, has_text: bool) -> None:
    """Mark as empty the parts between the table's ends, but for those that name a total, so that none is fetched."""
    size = sum(examined.sizes)
    spans = pairwise(accumulate(examined.sizes, initial=0))
    middle = [part for part, (start, stop) in enumerate(spans) if start >= END_ROWS and stop <= size - END_ROWS]
    tasks = [delayed(_has_named_rows, examined.parts[part]) for part in middle] if has_text else []
    named = set(compress(middle, examined.compute(tasks)))
    for part in set(middle) - named:
        examined.sizes[part] = 0


# The functions below run on the workers. A partition is a pandas frame.


def _requested_columns(
    labels: Mapping[str, Any], levels: Mapping[str, int], unordered: Set[str], partition: Any
) -> pl.DataFrame:
    """Return the columns with these labels and these levels of the index, under the names that the request gives."""
    height = len(partition)
    columns = {name: from_pandas(partition[label]).take(0, height) for name, label in labels.items()}
    columns |= {name: from_index(partition.index, level).take(0, height) for name, level in levels.items()}
    columns |= {name: columns[name].cast(pl.String).cast(pl.Categorical) for name in unordered}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)


def _examined_columns(labels: Sequence[Any], every_row: bool, partition: Any) -> pl.DataFrame:
    """Return the columns that are examined for totals: every row, or else the ends of this partition."""
    examined = ExaminedColumns(partition[list(labels)], range(len(labels)), len(partition))
    needs_middle = every_row or len(partition) <= SHORT_TABLE or examined.have_named_rows()
    run = examined.rows(slice(None)) if needs_middle else examined.ends()
    frame = floats_and_strings(pl.DataFrame({str(position): cells for position, cells in enumerate(run)}))
    return frame if every_row else ends_of([frame])


def _has_named_rows(ends: pl.DataFrame) -> bool:
    return len(named_rows(ends.get_columns())) > 0
