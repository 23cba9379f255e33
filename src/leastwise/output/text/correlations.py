"""A table of correlations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import counted
from leastwise.inference.margins.fitted_values import pick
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
        return float(self.values[tuple(self.columns.index(pick("A column", name, self.columns)) for name in pair)])

    def to_dict(self) -> dict[str, Any]:
        """What the command prints under --json.

        Examples
        --------
        >>> lw.correlations(schools, ["testscr", "str"]).to_dict()["rows"]["str"]["testscr"]
        420
        """
        values, rows = (
            {
                name: dict(zip(self.columns, row, strict=True))
                for name, row in zip(self.columns, matrix.tolist(), strict=True)
            }
            for matrix in (self.values, self.rows.astype(np.int64))
        )
        return {"correlations": plain(values), "rows": rows, "notes": plain(self.notes)}

    def tidy(self) -> pl.DataFrame:
        """A table with a row for each pair of columns.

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
def _correlations_page(found: Correlations) -> Page:
    fewest, most, names = found.rows.min(), found.rows.max(), found.columns
    rows = counted(most, "row") if fewest == most else f"the {fewest:,.0f} to {most:,.0f} rows that have both columns"
    cells = [
        [name, *(MISSING if np.isnan(r) else f"{r:.3f}" for r in found.values[at, :at]), *[""] * (len(names) - 1 - at)]
        for at, name in enumerate(names)
    ]
    grid = Grid(["", *names[:-1]], cells[1:], "l" + "r" * (len(names) - 1))
    return Page([Lines([f"Correlations, from {rows}"]), grid], found.notes)
