"""A table of correlations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.errors import counted
from leastwise.inference.margins.user_values import pick
from leastwise.model.results import Record, plain
from leastwise.notes import Note
from leastwise.output.numbers import MISSING
from leastwise.output.page import Grid, Lines, Page, view


@dataclass(frozen=True, repr=False, eq=False)
class Correlations(Record):
    """What `leastwise.correlations` returns. Print it, or index it by two names.

    Attributes
    ----------
    columns
        The names, in order.
    values, rows
        The matrix of correlations, and that of the rows behind each.

    Examples
    --------
    >>> round(lw.correlations(schools, ["testscr", "str"])["str", "testscr"], 3)
    -0.226
    """

    columns: tuple[str, ...]
    values: Floats
    rows: Floats
    notes: tuple[Note, ...]

    def __getitem__(self, pair: tuple[str, str]) -> float:
        places = tuple(self.columns.index(pick("A column", name, self.columns)) for name in pair)
        return float(self.values[places])

    def _by_name(self, matrix: Floats | Integers) -> dict[str, dict[str, float]]:
        """Return a matrix over the columns as a dict of dicts."""
        rows = (dict(zip(self.columns, row, strict=True)) for row in matrix.tolist())
        return dict(zip(self.columns, rows, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints under --json.

        Examples
        --------
        >>> lw.correlations(schools, ["testscr", "str"]).to_dict()["rows"]["str"]["testscr"]
        420
        """
        return {
            "correlations": plain(self._by_name(self.values)),
            "rows": self._by_name(self.rows.astype(np.int64)),
            "notes": plain(self.notes),
        }

    def tidy(self) -> pl.DataFrame:
        """Return a table with a row for each pair of columns.

        Examples
        --------
        >>> lw.correlations(schools, ["testscr", "str", "elpct"]).tidy().shape
        (3, 4)
        """
        pairs = np.triu_indices(len(self.columns), 1)
        first, second = (np.array(self.columns)[places] for places in pairs)
        rows = self.rows[pairs].astype(np.int64)
        return pl.DataFrame({"first": first, "second": second, "correlation": self.values[pairs], "rows": rows})


@view.register
def _correlations_page(record: Correlations) -> Page:
    """Return the triangle below the diagonal, which has no row for the first column and no column for the last."""
    names = record.columns
    cells = []
    for place in range(1, len(names)):
        values = [MISSING if np.isnan(value) else f"{value:.3f}" for value in record.values[place, :place]]
        blanks = [""] * (len(names) - 1 - place)
        cells.append([names[place], *values, *blanks])
    grid = Grid(["", *names[:-1]], cells, "l" + "r" * (len(names) - 1))

    fewest = record.rows.min()
    most = record.rows.max()
    rows = counted(most, "row") if fewest == most else f"the {fewest:,.0f} to {most:,.0f} rows that have both columns"
    return Page([Lines([f"Correlations, from {rows}"]), grid], record.notes)
