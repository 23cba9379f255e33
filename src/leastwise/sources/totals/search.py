"""Finding rows of totals, subtotals and means.

Such rows show near one end of a table, or else by their name, so the rest is read only if those rows give cause.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError, listed
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.spellings import is_number
from leastwise.sources.names import folded
from leastwise.sources.reading import Reading
from leastwise.sources.table import NO_ROWS, Request
from leastwise.sources.totals.summaries import EDGE, LABEL, Digest, Run, is_text, near_sums, numbers_of

SHORT = 20_000  # rows, up to which it is quicker to read a table whole than to pick out its ends
NAMES = ("total", "gesamt")
FEW = 20  # A name that more rows bear is a level, or else shows at the ends.
_FIRST, _FURTHER = 12, 12  # columns
_NAMED = "(?i)" + "|".join(NAMES)
_STEMS = (*NAMES, "mean", "average")


def examined(columns: Sequence[str], request: Request | None, reading: Reading) -> list[int]:
    """The columns to look in: the first ones, the last, and in a wide table some more that the model uses."""
    if reading.totals == "keep" or (request and request.every_row):
        return []
    further = list(range(_FIRST, len(columns)))
    if further and request and not request.rest:
        used = set(map(folded, request.names))
        further = [at for at in further if folded(columns[at]) in used]
    most = _FURTHER if request else 8 * _FURTHER
    return sorted({*range(min(_FIRST, len(columns))), *further[:most], len(columns) - 1} - {-1})


def joinable(frame: pl.DataFrame) -> pl.DataFrame:
    """In the two types that matter here."""
    usable = (cells for cells in frame if cells.dtype.is_numeric() or is_text(cells.dtype))
    return pl.DataFrame([cells.cast(pl.Float64 if cells.dtype.is_numeric() else pl.String) for cells in usable])


def _naming(text: pl.Series) -> Integers:
    """The cells that speak of a total. Most columns have none, which one search of the joined text shows."""
    text = text.cast(pl.String)
    if not text.str.join().str.contains(_NAMED).item():
        return NO_ROWS
    return text.str.contains(_NAMED).arg_true().to_numpy()


def speaks_of_totals(text: pl.Series) -> bool:
    return text.cast(pl.String).str.contains(_NAMED).any()


def names_a_few(runs: Iterable[pl.Series]) -> bool:
    """Whether a column of text speaks of a total in some rows, but too seldom for that to be a level."""
    count = 0
    for text in runs:
        count += len(_naming(text))
        if count > FEW:
            return False
    return count > 0


def named_rows(columns: Run) -> Integers:
    """The rows whose text speaks of a total, if they are few."""
    by_column = [_naming(cells) for cells in columns if isinstance(cells, pl.Series) and is_text(cells.dtype)]
    return np.unique(np.concatenate([NO_ROWS, *(rows for rows in by_column if len(rows) <= FEW)]))


def ends_of(runs: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The first and last rows, and between them any that are named like totals."""

    def trimmed(frame: pl.DataFrame) -> pl.DataFrame:
        if frame.height <= 2 * EDGE:
            return frame
        middle = frame[EDGE:-EDGE]
        return pl.concat([frame.head(EDGE), middle[named_rows(middle.get_columns())], frame.tail(EDGE)])

    kept = pl.DataFrame()
    for run in map(trimmed, runs):
        kept = trimmed(pl.concat([joinable(kept), joinable(run)], how="diagonal_relaxed")) if kept.height else run
    return kept


class Words(NamedTuple):
    """A column of text at a glance."""

    outer: Collection[str]  # the first filled cell and the last three, or any cells that include those
    joined: str

    @staticmethod
    def of(cells: Iterable[str | None]) -> "Words":
        text = list(filter(None, cells))
        return Words({*text[:1], *text[-3:]}, "".join(text))

    @property
    def numeric(self) -> bool:
        return any(is_number(cell.strip()) for cell in self.outer if cell and not cell[-1].isalpha())

    @property
    def stems(self) -> list[str]:
        return list(filter(self.joined.lower().__contains__, _STEMS))

    @property
    def says_nothing(self) -> bool:
        return not (self.numeric or self.stems or any(map(LABEL.match, self.outer)))


def stands_out(values: Floats, size: int) -> tuple[bool, bool]:
    """From the numbers at a table's ends: whether an outer row towers over the others, and whether any may sum up."""
    with np.errstate(all="ignore"):
        parts = np.fmax(values[np.fmin.reduce(values, axis=1) >= 0], 0)
        for side in (parts[:, :EDGE], parts[:, : -EDGE - 1 : -1]) if size > values.shape[1] else ():
            towers = side[:, 0] > 0.98 * side[:, 1:].sum(axis=1)
            if towers.any() and np.count_nonzero(side[towers], axis=1).max() > 4:
                return True, True
        return False, _is_central(values) or bool(len(parts) and len(near_sums(parts)))


def gives_cause(ends: Run, size: int) -> bool:
    """Whether the ends of a table of so many rows are reason to search it."""
    if not ends or len(ends[0]) < 3:
        return False
    numeric, plain, candidates = [], [], list[str]()
    for cells in ends:
        if isinstance(cells, np.ndarray) or cells.dtype.is_numeric():
            numeric.append(cells)
        elif (
            cells.dtype == pl.String and (numbers := cells.cast(pl.Float64, strict=False)).count() == cells.count() > 0
        ):
            plain.append((cells, numbers))
        elif is_text(cells.dtype):
            words = Words.of(text := cells.to_list())
            numeric += [cells] if words.numeric else []
            candidates += [*words.outer, *(c for stem in words.stems for c in set(text) if c and stem in c.lower())]
    # Beside a column with a decimal comma, 1.234 is no plain number.
    spelt = any(isinstance(cells, pl.Series) and is_text(cells.dtype) for cells in numeric)
    numeric += [cells if spelt else numbers for cells, numbers in plain]
    towers, sums = stands_out(numbers_of(numeric, len(ends[0])), size)
    if towers or not (sums or any(map(LABEL.match, candidates))):
        return towers
    with np.errstate(all="ignore"):
        digest = Digest.of([ends])
        # The ends alone cannot show whether a row sums up a long table.
        named = [at for at, (_, is_plain) in digest.labels.items() if is_plain]
        rare = 0 < len(named) <= FEW or not digest.sole.isdisjoint(named)
        return bool(digest.findings()) or (size > len(ends[0]) and rare)


def rows_to_skip(
    runs: Iterable[Run], locate: Callable[[int], str], request: Request | None, reading: Reading
) -> tuple[Integers, list[Note]]:
    """The rows, and what to say of them. Where data are only shown, suspects stay, as doubtful text does."""
    with np.errstate(all="ignore"):
        findings = Digest.of(runs).findings()
    skipped, remarks = NO_ROWS, []
    for rows, doubt, complete in findings:
        places = listed([locate(row) if i < 6 else "" for i, row in enumerate(rows.tolist())])
        private = Private(places, "some rows")
        if not doubt or (reading.totals == "skip" and complete):
            skipped = np.union1d(skipped, rows)
            remarks.append(note("totals_skipped", "skipped totals or means in {rows}", rows=private))
        elif request is None:
            remarks.append(note("totals_kept", "kept what may be totals or means in {rows}", rows=private))
        else:
            other = "to 'skip' to leave such rows out" if complete else "else remove every such row"
            raise LeastwiseError(
                f"There may be totals or means in {places}: {doubt}. "
                f"Set totals to 'keep' to fit every row as data, or {other}."
            )
    return skipped, remarks


def _is_central(values: Floats) -> bool:
    """Whether the last row is close to the mean in every column."""
    shown = 0
    for column in values:
        if not math.isnan(last := column[-1]):
            known = column[column == column]
            if abs(last - known.sum() / len(known)) > 0.01 * (known.max() - known.min()):
                return False
            shown += 1
    return shown > 1
