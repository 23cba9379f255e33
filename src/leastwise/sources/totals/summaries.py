"""Telling which rows sum up others.

A row that is labelled as a summary and holds the sums or means of other rows is certain. One that has only the label
or only the numbers is suspect. Agreement is weighed by the chance that it would come about by accident.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.errors import quoted
from leastwise.sources.cells.levels import is_declared
from leastwise.sources.cells.spellings import MARKS, is_number, parse, unmarked
from leastwise.sources.forking import require_polars
from leastwise.sources.table import NO_ROWS

EDGE = 500  # rows at each end of a table that are looked at one by one
Run = Sequence[Any]  # some rows of those columns, each a NumPy array of numbers or a Polars Series

_WORD = "(?:sub-?)?(?:totals?|sum|means?|average|avg|median|totale|totaal|summe|gesamt|insgesamt|mittelwert|promedio)"
_SUMMARY = rf"{_WORD}\b.{{0,30}}|.{{0,30}}\b{_WORD}\W*|zwischensumme|gesamtergebnis|durchschnitt|moyenne"
# These could be a name, a state or a department, so they count only on better evidence.
_STATISTIC = r"all( .{1,30})?|overall|somme|suma|s\.?[de]\.?m?|st(d|andard|\.)?\W*(dev|err)?(iation|or)?|var(iance)?"
LABEL = re.compile(
    rf"(?i)^\s*(?:(?P<summary>{_SUMMARY})|{_STATISTIC}|min(imum)?|max(imum)?|range|n|obs|count|[257][05]%)\W*$"
)
_FOOT = 10  # rows of statistics below a table, at most
_CLOSE = 0.015  # the most that rounding may part a total from the sum
_FINEST = 1e-4  # Closer agreement in one column proves no more, since 1/3 + 2/3 = 1 is no total.
_Label = tuple[str, bool]  # its text, and whether it plainly names a summary


class Finding(NamedTuple):
    rows: Integers
    doubt: str = ""  # why they are only suspect
    complete: bool = True  # whether there can be no others like them


def is_text(dtype: pl.DataType) -> bool:
    return dtype == pl.String or is_declared(dtype)


def _label(cell: str) -> _Label | None:
    match = LABEL.match(cell)
    if match is None or re.match(r"(?i)\W*(above|below)", cell):
        return None
    return cell.strip(), bool(match["summary"])


def numbers_of(columns: Run, height: int) -> Floats:
    """A row of the result for each column, with NaN where it holds no number."""
    values = np.full((len(columns), height), np.nan)
    text = []
    for at, cells in enumerate(columns):
        if isinstance(cells, np.ndarray):
            values[at] = cells
        elif cells.dtype.is_numeric():
            values[at] = (cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()
        elif is_text(cells.dtype):
            text.append(at)
    if text:
        cells = pl.concat([columns[at].cast(pl.String) for at in text])
        numbers = cells.cast(pl.Float64, strict=False)
        odd = cells.filter(numbers.is_null()).drop_nulls()
        if any(is_number(cell) and re.search(r"\d", cell) for cell in odd.gather_every(len(odd) // 100 + 1)):
            require_polars()
            cells = unmarked(cells)
            numbers = max((parse(cells, mark) for mark in MARKS), key=pl.Series.count)
        values[text] = numbers.to_numpy().reshape(len(text), height)
    values[np.isinf(values)] = np.nan
    return values


def near_sums(parts: Floats) -> Integers:
    """The rows that are close to the sum of all above them, all below them, or both: in two columns, or very in one."""
    so_far, last = parts.cumsum(axis=1), parts.shape[1] - 1
    # Such a row is about half the sum up to it, or from it on. That is rare, and cheap to see.
    reach = parts * (2 + _CLOSE)
    votes: dict[int, int] = {}
    large = np.flatnonzero((so_far < reach) | (so_far[:, -1:] - so_far + parts < reach))
    twice, upto, whole = 2 * parts.take(large), so_far.take(large), so_far[:, -1].take(large // (last + 1))
    gaps = np.abs(np.array([whole, upto, whole - upto + twice / 2]) - twice).min(axis=0)
    for at in large[gaps <= _CLOSE * twice].tolist():
        column, row = divmod(at, last + 1)
        if (own := parts.item(at)) in (0, 2, 3):  # as in any column that counts the rows or the periods
            continue
        above, others = so_far.item(at) / own - 1, so_far.item(column, last) / own - 1  # as multiples of its value
        below = others - above
        before, after = parts.item(at - 1) if row else 0, parts.item(at + 1) if row < last else 0
        # Two rows that are alike are no sum, and nor is a dummy's second 1.
        for total, part, exact in ((others, max(before, after), _CLOSE), (above, before, 1e-3), (below, after, 1e-3)):
            off, share = abs(total - 1), part / own
            if off < _CLOSE and share < 0.9 and not (own == 1 and (parts[column] == (parts[column] > 0)).all()):
                votes[row] = votes.get(row, 0) + (2 if share < 0.45 and off < exact else 1)
                break
    return np.array(sorted(row for row, count in votes.items() if count > 1), np.int64)


@dataclass
class Digest:
    """A table's ends and labelled rows. Each stretch of rows between those is one entry, which holds their sums."""

    positions: Integers  # of each entry's row, or -1 for a stretch
    values: Floats  # a row for each column, with 0 where missing
    filled: Floats  # how many numbers went into each
    labels: dict[int, _Label]  # by entry
    sole: set[int]  # the entries whose label no other row has in that column

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "Digest":
        pieces, start = list[tuple[Integers, Floats, Floats]](), 0
        found: dict[int, list[tuple[int, _Label]]] = {}
        for run in runs:
            if not run or not (height := len(run[0])):
                continue
            values = numbers_of(run, height)
            filled = ~np.isnan(values)
            alone = np.zeros(height, np.bool_)
            alone[:EDGE] = alone[-EDGE:] = True
            for column, cells in enumerate(run):
                for row, label in _labels(cells, filled[column]):
                    found.setdefault(start + row, []).append((column, label))
                    alone[row] = True
            firsts = np.flatnonzero(alone | np.roll(alone, 1))
            sums = (np.add.reduceat(part, firsts, axis=1, dtype=np.float64) for part in (np.nan_to_num(values), filled))
            pieces.append((np.where(alone[firsts], start + firsts, -1), next(sums), next(sums)))
            start += height
        empty = [(NO_ROWS, np.empty((0, 0)), np.empty((0, 0)))]
        positions, values, filled = (np.concatenate(part, axis=-1) for part in zip(*(pieces or empty), strict=True))
        columns, entries = filled.any(axis=1), filled.any(axis=0)
        positions, counts = positions[entries], Counter(label for labels in found.values() for label in labels)
        rarest = {
            at: min(found[row], key=lambda label: (counts[label], not label[1][1]))
            for at, row in enumerate(positions.tolist())
            if row in found
        }
        sole = {at for at, label in rarest.items() if counts[label] == 1}
        labels = {at: label for at, (_, label) in rarest.items()}
        return cls(positions, values[columns][:, entries], filled[columns][:, entries], labels, sole)

    def findings(self) -> list[Finding]:
        if len(self.positions) < 3:
            return []
        marked, doubt = self._labelled()
        found = [Finding(self.positions[marked], doubt)] if len(marked) else []
        return found + self._unlabelled(np.setdiff1d(np.arange(len(self.positions)), marked))

    @cached_property
    def _single(self) -> Floats:
        return np.where((self.filled == 1) & (self.positions >= 0), self.values, np.nan)

    @cached_property
    def _unit(self) -> Floats:
        """For each column, the power of ten that its numbers are rounded to."""
        unit = np.zeros((len(self.values), 1))
        for power in 10.0 ** np.arange(-6, 7):
            scaled = self._single / power
            unit[~(np.abs(scaled - np.rint(scaled)) > 2e-7 * np.abs(scaled)).any(axis=1)] = power
        return unit

    def _chances(self, rows: Integers, sums: Floats, counts: Floats, spread: Floats | None = None) -> Floats:
        """By column, how easily rows would come so close to these sums by accident, or given a spread to the means.

        It is NaN where they are further off than rounding explains.
        """
        own = self._single[:, rows]
        if spread is None:
            off, scale = np.abs(own - sums), np.abs(own)
            slack = np.minimum(self._unit * (0.5 + np.sqrt(counts)), _CLOSE * scale) + _FINEST * scale
        else:
            off, scale, slack = np.abs(own - sums / counts), spread, self._unit / 2 + 0.02 * spread
        return np.where(off <= slack, np.clip(np.fmax(off, self._unit / 2) / scale, _FINEST, 1), np.nan)

    def _spread(self, entries: Integers | Flags) -> Floats:
        single = self._single[:, entries]
        count = np.isfinite(single).sum(axis=1, keepdims=True)
        deviations = single - np.nansum(single, axis=1, keepdims=True) / count
        return np.asarray(np.sqrt(np.nansum(deviations**2, axis=1, keepdims=True) / count))

    def _accident(self, marked: Integers) -> Floats:
        """The chance that each of these rows sums up others by accident: its group, those above it, or all."""
        size = len(self.positions)
        counted = ~np.isin(np.arange(size), marked)
        sums, counts = (
            np.pad((part * counted).cumsum(axis=1), ((0, 0), (1, 0))) for part in (self.values, self.filled)
        )
        bounds, spread = np.concatenate([[0], marked, [size]]), self._spread(counted)
        shown, best = self.filled[:, marked].sum(axis=0), np.ones(len(marked))
        for start, stop in ((bounds[:-2], marked), (marked, bounds[2:]), ([0], marked), ([0], [size])):
            total, count = sums[:, stop] - sums[:, start], counts[:, stop] - counts[:, start]
            chances = self._chances(marked, total, count)
            # The total of one row repeats it in every column.
            chances[(count < 2) & (np.isfinite(chances).sum(axis=0) < shown)] = np.nan
            means = np.where(count < 2, np.nan, self._chances(marked, total, count, spread))
            means[:, 2 * np.isfinite(np.fmin(chances, means)).sum(axis=0) <= shown] = np.nan
            best = np.minimum(best, np.nanprod(np.fmin(chances, means), axis=0))
        return best

    def _labelled(self) -> tuple[Integers, str]:
        """The entries that their labels mark as summaries, and any doubt."""
        start = size = len(self.positions)
        plain = np.array([at for at, (_, is_plain) in self.labels.items() if is_plain], np.int64)
        while start - 1 in self.sole and start > max(size - _FOOT, 2):
            start -= 1
        foot, top = np.arange(start, size), np.arange(int(0 in self.sole))
        marked, outer = np.union1d(plain, foot), np.union1d(top, foot)
        # The fewer rows are taken for summaries, the more count as data, such as a firm that is named Total.
        for rows in filter(len, [marked, *(foot[skip:] for skip in range(len(foot))), top]):
            accident, is_plain, below = self._accident(rows), np.isin(rows, plain), rows >= start
            adds = accident < np.where(is_plain, 0.1, 1e-3)
            by_chance = np.prod(accident[adds]) > 1e-3 and not np.isin(rows[adds], outer).any()
            if by_chance or 2 * adds.sum() <= is_plain[~below].sum():
                continue
            adds |= np.logical_or.accumulate(adds & below)  # The statistics below a total are no data either.
            if recurring := set(rows.tolist()) - self.sole:
                return rows, f"{self._name(min(recurring))} adds up, but it may be a level"
            if adds.all():
                after = np.arange(rows[0], size)
                heads_a_foot = len(rows) < len(after) <= _FOOT and rows[0] > 1 and rows[-1] - rows[0] < len(rows)
                if heads_a_foot and self._accident(after)[0] < 0.1:
                    return after, f"{self._name(rows[0])} sums up the rows above it"
                return rows, ""
            if rows is marked:
                return rows, f"some add up, but {self._name(rows[~adds][0])} does not"
        if len(named := np.intersect1d(outer, plain)) or len(named := foot) > 1:
            rows = np.intersect1d(marked, list(self.sole))
            return rows, f"the label is {self._name(named[0])}, but the numbers do not add up"
        return NO_ROWS, ""

    def _name(self, entry: int) -> str:
        return quoted(self.labels[entry][0])

    def _unlabelled(self, entries: Integers) -> list[Finding]:
        """Those of these entries whose numbers alone make them suspect."""
        if len(entries) < 5:
            return []
        values, filled = self.values[:, entries], self.filled[:, entries]
        parts = values * ~(values < 0).any(axis=1, keepdims=True)
        unsigned = np.asarray(parts.any(axis=1))
        for at in near_sums(parts)[::-1].tolist():
            outer = at in (0, len(entries) - 1)
            for others in (np.r_[:at, at + 1 : len(entries)], np.r_[:at], np.r_[at + 1 : len(entries)]):
                every = len(others) == len(entries) - 1
                accident = self._accident_of_sum(entries[at], entries[others], unsigned, 4 if every else 2)
                if accident < (2e-4 if outer else 1e-6):
                    doubt = f"it holds the sums of {'the other' if every else 'other'} rows"
                    return [Finding(self.positions[entries[at : at + 1]], doubt, every)]
        sums, counts = (part[:, :-1].sum(axis=1, keepdims=True) for part in (values, filled))
        means = self._chances(entries[-1:], sums, counts, self._spread(entries[:-1]))[filled[:, -1] > 0]
        if np.prod(np.unique(means) if len(means) > 2 else means) < 1e-6 and len(np.unique(values[:, -1])) > 1:
            return [Finding(self.positions[entries[-1:]], "it holds the means of the other rows")]
        return []

    def _accident_of_sum(self, row: int, others: Integers, columns: Flags, fewest: int) -> float:
        parts = self.values[:, others]
        sums, counts = (part.sum(axis=1, keepdims=True) for part in (parts, self.filled[:, others]))
        chances = self._chances(np.array([row]), sums, counts)[:, 0]
        largest = np.nan_to_num(self._single[:, others]).max(axis=1, initial=0) / self.values[:, row]
        # Each term of a doubling series is the sum of those before it, and proportional columns say the same twice.
        telling = columns & np.isfinite(chances) & (np.count_nonzero(parts, axis=1) >= fewest)
        telling &= (np.abs(largest - 0.5) > 0.005) & (largest < 0.98)
        distinct = np.unique(largest[telling].round(9), return_index=True)[1]
        # A row that towers over many small ones is less of an accident.
        return float(np.prod((chances * (2 * largest) ** 2)[telling][distinct]))


def _labels(cells: Any, numeric: Flags) -> Iterable[tuple[int, _Label]]:
    if isinstance(cells, np.ndarray) or not is_text(cells.dtype):
        return ()
    text = cells.cast(pl.String)
    if len(text) <= 2 * EDGE:  # Python is quicker here, and works in a forked process.
        rows = np.flatnonzero(~numeric)
        cells = np.array(text.to_list(), object)[rows].tolist()
    else:
        require_polars()
        rows = text.str.contains(LABEL.pattern).arg_true().to_numpy()
        cells = text.gather(rows).to_list()
    labels = {cell: _label(cell) for cell in set(cells) if cell}
    return ((row, label) for row, cell in zip(rows.tolist(), cells, strict=True) if (label := labels.get(cell)))
