"""Dask frames. Each worker profiles its partitions, and the usual decisions follow."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from itertools import accumulate, compress
from typing import Any

import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.dask.scheduler import Workers, delayed
from leastwise.sources.frames.libraries import PandasLibrary
from leastwise.sources.frames.queries import QueryTable
from leastwise.sources.frames.series import from_index, from_pandas
from leastwise.sources.frames.table_ends import at_ends, has_named_rows, margin
from leastwise.sources.indexes import index_names
from leastwise.sources.reading import Reading
from leastwise.sources.table import Request, Result
from leastwise.sources.totals.search import SHORT, ends_of, joinable, named_rows
from leastwise.sources.totals.summaries import EDGE


def _from_pandas(labels: Mapping[str, Any], levels: Mapping[str, int], unordered: Set[str], part: Any) -> pl.DataFrame:
    columns = {name: from_pandas(part[label]).take(0, len(part)) for name, label in labels.items()}
    columns |= {name: from_index(part.index, level).take(0, len(part)) for name, level in levels.items()}
    columns |= {name: columns[name].cast(pl.String).cast(pl.Categorical) for name in unordered}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(part))


def _margin(labels: Sequence[Any], whole: bool, part: Any) -> pl.DataFrame:
    examined, positions = part[list(labels)], range(len(labels))
    every_row = whole or len(part) <= SHORT or has_named_rows(examined, positions)
    cells = margin(examined, positions, len(part), [slice(None)] if every_row else at_ends(len(part)))
    frame = joinable(pl.DataFrame({str(at): column for at, column in enumerate(cells)}))
    return frame if whole else ends_of([frame])


def _is_named(margin: pl.DataFrame) -> bool:
    return len(named_rows(margin.get_columns())) > 0


class DaskTable(QueryTable):
    def __init__(self, frame: Any, request: Request | None, reading: Reading, scheduler: Any) -> None:
        self._frame, self._client = frame, Workers(scheduler).client
        columns = [str(label) for label in frame.columns]
        index = frame._meta.index  # Dask's own index does not tell of several levels.
        levels = index_names(index.names, index.dtype.kind == "M" or hasattr(index.dtype, "freq"), columns)
        super().__init__(columns, {len(columns) + level: name for level, name in levels.items()}, request, reading)
        dtypes = [*frame.dtypes, *getattr(index, "dtypes", [index.dtype])]
        self.ordered = frozenset(name for name, at in self._positions.items() if getattr(dtypes[at], "ordered", False))

    def _run(self, positions: Mapping[str, int], first: Sequence[int], whole: bool) -> Iterable[pl.DataFrame]:
        columns, workers, margins = self._frame.columns, Workers(self._client), Workers(self._client)
        labels = {name: columns[at] for name, at in positions.items() if at < len(columns)}
        levels = {name: at - len(columns) for name, at in positions.items() if at >= len(columns)}
        used = self._frame[list(dict.fromkeys([*labels.values(), *columns[list(first)]])) or list(columns[:1])]
        # Where Dask does not know the categories, each partition has its own, and no order was declared.
        unordered = {
            name for name, label in labels.items() if used[label].dtype == "category" and not used[label].cat.known
        }
        tasks = (partial(_from_pandas, labels, levels, unordered), partial(_margin, list(columns[list(first)]), whole))
        kept = workers.keep([delayed(task, part) for part in used.to_delayed() for task in tasks])
        workers.parts, margins.parts = kept[::2], kept[1::2]
        try:
            workers.profile(self._profiles)
        except LeastwiseError:
            raise
        except Exception as error:  # whatever the frame's own tasks raise
            reason = quoted(" ".join(str(error).split()), 200)
            raise LeastwiseError(f"The Dask frame could not be computed: {reason}.") from error
        self.store, self.size = workers, sum(workers.sizes)
        margins.sizes = list(workers.sizes)
        if not whole and self.size > SHORT:  # Of the partitions between the ends, only those that name a total count.
            stops = enumerate(accumulate(workers.sizes))
            inner = [at for at, stop in stops if stop - workers.sizes[at] >= EDGE and stop <= self.size - EDGE]
            has_text = any(dtype.kind in "OU" for dtype in [*used.dtypes, used.index.dtype])
            named = margins.compute([delayed(_is_named, margins.parts[at]) for at in inner if has_text])
            for at in set(inner) - set(compress(inner, named)):
                margins.sizes[at] = 0
        return margins.frames() if first else ()

    def export(self, frame: Result, rows: Integers | None = None) -> Any:
        index = None if rows is None else self._frame.index.compute(scheduler=self._client)
        return PandasLibrary(index).export(frame, None if rows is None else self._in_data(rows))
