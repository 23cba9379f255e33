"""The text that marks a row as a summary of others."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Integers
from leastwise.sources.cells.spellings import is_number
from leastwise.sources.forking import require_polars
from leastwise.sources.table import NO_ROWS
from leastwise.sources.totals.columns import Run, is_text

TOTAL_WORDS = ("total", "gesamt")  # These are looked for in every row, and not only at a table's ends.
MOST_NAMED_ROWS = 20  # A name that more rows bear is a level, or else shows at the ends.

_TOTAL_PATTERN = "(?i)" + "|".join(TOTAL_WORDS)
_SUMMARY_WORDS = (*TOTAL_WORDS, "mean", "average")  # These are looked for anywhere in the text of the ends.
_MOST_CELLS_FOR_PYTHON = 1000  # Up to here Python matches labels sooner than Polars, and works in a forked process.

_WORD = "(?:sub-?)?(?:totals?|sum|means?|average|avg|median|totale|totaal|summe|gesamt|insgesamt|mittelwert|promedio)"
_SUMMARY = rf"{_WORD}\b.{{0,30}}|.{{0,30}}\b{_WORD}\W*|zwischensumme|gesamtergebnis|durchschnitt|moyenne"
# These could be a name, a state or a department, so they count only on better evidence.
_STATISTIC = r"all( .{1,30})?|overall|somme|suma|s\.?[de]\.?m?|st(d|andard|\.)?\W*(dev|err)?(iation|or)?|var(iance)?"
LABEL = re.compile(
    rf"(?i)^\s*(?:(?P<summary>{_SUMMARY})|{_STATISTIC}|min(imum)?|max(imum)?|range|n|obs|count|[257][05]%)\W*$"
)


class RowLabel(NamedTuple):
    """A cell that reads like the name of a statistic."""

    column: int
    text: str
    is_plain: bool  # whether it names a total or a mean, as "Total" does and "Max" does not


def find_labels(column: int, cells: Any, holds_number: Flags) -> Iterable[tuple[int, RowLabel]]:
    """Return the labels among one column's cells, each with its row."""
    if isinstance(cells, np.ndarray) or not is_text(cells.dtype):
        return ()
    text = cells.cast(pl.String)
    if len(text) <= _MOST_CELLS_FOR_PYTHON:
        rows = np.flatnonzero(~holds_number)
        candidates = np.array(text.to_list(), object)[rows].tolist()
    else:
        require_polars()
        rows = text.str.contains(LABEL.pattern).arg_true().to_numpy()
        candidates = text.gather(rows).to_list()
    labels = {cell: _as_label(column, cell) for cell in set(candidates) if cell}
    return ((row, label) for row, cell in zip(rows.tolist(), candidates, strict=True) if (label := labels.get(cell)))


def _as_label(column: int, cell: str) -> RowLabel | None:
    """Return the cell as a label, or None if it is none. "Above average" is a level, and no label."""
    match = LABEL.match(cell)
    if match is None or re.match(r"(?i)\W*(above|below)", cell):
        return None
    return RowLabel(column, cell.strip(), is_plain=bool(match["summary"]))


def mentions_totals(text: pl.Series) -> bool:
    """Say whether any cell holds a word for "total"."""
    return text.cast(pl.String).str.contains(_TOTAL_PATTERN).any()


def names_a_few_totals(runs: Iterable[pl.Series]) -> bool:
    """Say whether a column of text mentions a total in some rows, but too seldom for that to be a level."""
    count = 0
    for text in runs:
        count += len(_rows_mentioning_totals(text))
        if count > MOST_NAMED_ROWS:
            return False
    return count > 0


def named_rows(columns: Run) -> Integers:
    """Return the rows whose text mentions a total, in the columns where only a few do."""
    text_columns = [cells for cells in columns if isinstance(cells, pl.Series) and is_text(cells.dtype)]
    rare_mentions = [rows for rows in map(_rows_mentioning_totals, text_columns) if len(rows) <= MOST_NAMED_ROWS]
    return np.unique(np.concatenate([NO_ROWS, *rare_mentions]))


def _rows_mentioning_totals(text: pl.Series) -> Integers:
    """Return the rows that mention a total. Most columns have none, which one search of the joined text shows."""
    text = text.cast(pl.String)
    if not text.str.join().str.contains(_TOTAL_PATTERN).item():
        return NO_ROWS
    return text.str.contains(_TOTAL_PATTERN).arg_true().to_numpy()


class TextGlance(NamedTuple):
    """As much of a column of text as shows whether it may hold labels or numbers."""

    outer_cells: Collection[str]  # the first filled cell and the last three, or any cells that include those
    joined: str  # the text of all the cells, end to end

    @staticmethod
    def of(cells: Iterable[str | None]) -> "TextGlance":
        """Return the glance at these cells, of which the empty ones do not count."""
        filled = list(filter(None, cells))
        return TextGlance({*filled[:1], *filled[-3:]}, "".join(filled))

    @property
    def spells_numbers(self) -> bool:
        """Whether an outer cell is a number that is written as text."""
        return any(is_number(cell.strip()) for cell in self.outer_cells if cell and not cell[-1].isalpha())

    @property
    def summary_words(self) -> list[str]:
        """The words for a total or a mean that occur anywhere in the text."""
        lower_case = self.joined.lower()
        return [word for word in _SUMMARY_WORDS if word in lower_case]

    @property
    def is_ordinary(self) -> bool:
        """Whether the column shows neither numbers nor labels."""
        return not (self.spells_numbers or self.summary_words or any(map(LABEL.match, self.outer_cells)))
