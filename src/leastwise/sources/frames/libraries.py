"""How results go back to the library that the data came in, and how that library names rows."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import quoted
from leastwise.sources.cells.levels import dictionary_encode, is_declared
from leastwise.sources.table import Result, as_polars


class Library:
    """The ways of Polars, which also serve for plain Python. A library holds none of the table's columns."""

    def locate(self, row: int) -> str:
        """Return the user's name for the row at this position."""
        return f"row {row}"

    def export(self, frame: Result, rows: Integers | None) -> Any:
        """Return a result as a table of this library. `rows` are the positions in the data that its rows stand for."""
        return as_polars(frame)


class ArrowLibrary(Library):
    """The ways of Arrow, which numbers its rows as Polars does."""

    def export(self, frame: Result, rows: Integers | None) -> Any:
        return as_polars(frame).to_arrow()


@dataclass
class PandasLibrary(Library):
    """The ways of pandas, where rows go by the labels of an index."""

    index: Any

    def locate(self, row: int) -> str:
        """Return the row by its label in the index."""
        (label,) = self.index[row : row + 1].tolist()
        if isinstance(label, int):
            return f"row {label}"
        if isinstance(label, tuple):
            return f"row {quoted(', '.join(map(str, label)))}"
        return f"row {quoted(str(label).removesuffix(' 00:00:00'))}"

    def export(self, frame: Result, rows: Integers | None) -> Any:
        """Return a result as a pandas frame, with the labels of the rows that it stands for."""
        given = frame if isinstance(frame, Mapping) else frame.to_dict()
        columns = {name: _for_pandas(cells) if isinstance(cells, pl.Series) else cells for name, cells in given.items()}
        if rows is None:
            index = None
        elif len(rows) == len(self.index):
            index = self.index
        else:
            index = self.index.take(rows)
        return sys.modules["pandas"].DataFrame(columns, index=index, copy=False)


def _for_pandas(series: pl.Series) -> Any:
    """Return a Series as an array for pandas. It goes by way of NumPy, since Polars' own conversion needs pyarrow."""
    pandas = sys.modules["pandas"]
    if is_declared(series.dtype):
        codes, values = dictionary_encode([series], len(series))
        return pandas.Categorical.from_codes(codes, values.cast(pl.String).to_list())
    if zone := getattr(series.dtype, "time_zone", None):
        return pandas.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone)
    return series.to_numpy(writable=True)
