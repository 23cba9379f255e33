"""The data sets that come with the package, and their codebooks."""

import csv
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import choice
from leastwise.sources.forking import require_polars
from leastwise.sources.table import CodebookEntry, Partition

FOLDER = Path(__file__).parent.parent / "data"
EXAMPLES = tuple(sorted(path.stem for path in FOLDER.glob("*.csv")))
_MOST_ROWS = 2000  # No data set that has units is longer, so a longer table needs no search.
_PARSING_ROUNDING = 1e-12  # Libraries may differ in the last digits of a number that they read from text.


def example(name: str) -> pl.DataFrame:
    """Return a bundled data set, by name. `codebook` lists the sets, and says what their columns mean.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.example("caschool").height
    420
    """
    require_polars()
    path = FOLDER / f"{choice('The example', name, EXAMPLES)}.csv"
    return pl.read_csv(path, null_values="NA", infer_schema_length=None, glob=False)


@cache
def codebook_facts() -> dict[str, Any]:
    """Return the file of codebooks, by data set. Callers share it, and so must not change it."""
    return tomllib.loads((FOLDER / "codebooks.toml").read_text("utf-8"))


@cache
def _bundled_numbers(name: str, column: str) -> Floats:
    """Return a column of a bundled data set. It does without Polars, which a forked process cannot use."""
    with (FOLDER / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        cells = [row[column] for row in csv.DictReader(file)]
    return np.array([np.nan if cell in ("", "NA") else float(cell) for cell in cells])


def codebook_entries(rows: Partition) -> dict[str, CodebookEntry]:
    """Return the codebook's entry for each column that has the name and all the values of a bundled one.

    A frame does not remember where it came from, and a column that was rescaled must not keep its unit. So the values
    decide.
    """
    if rows.size > _MOST_ROWS:
        return {}
    entries = {}
    for name, facts in codebook_facts().items():
        for column in facts.get("units", {}).keys() & rows.numbers.keys():
            bundled = _bundled_numbers(name, column)
            if len(bundled) != rows.size:
                continue
            values = rows.numbers[column](0, rows.size)
            if np.allclose(values, bundled, rtol=_PARSING_ROUNDING, atol=0, equal_nan=True):
                entries[column] = CodebookEntry(facts["columns"][column], *facts["units"][column])
    return dict(sorted(entries.items()))
