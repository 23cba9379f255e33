"""The one rule that picks the sample's rows, and the count of what it drops."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.expressions.evaluate import Evaluator, Signs
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.execution.reduction import Span
from leastwise.formula.expressions import Expression
from leastwise.kernels.absorbing import compress
from leastwise.sources.table import Partition, Table


class NoRows(LeastwiseError):
    """The sample is empty."""


@dataclass(slots=True)
class RowCounts:
    """What a pass finds out about the rows."""

    rows: int = 0
    n: int = 0  # the rows, each counted as often as its frequency weight says
    dropped: Counter[str] = field(default_factory=Counter)
    gaps: frozenset[str] = frozenset()  # the number columns that hold something other than a finite number
    faults: dict[str, tuple[int, int]] = field(default_factory=dict)  # what is wrong → how many rows, and the first
    log_weights: float = 0.0  # their sum, which the likelihood needs

    def __add__(self, other: "RowCounts") -> "RowCounts":
        faults = dict(self.faults)
        for fault, (count, first) in other.faults.items():
            before, first = faults.get(fault, (0, first))
            faults[fault] = (before + count, first)
        dropped = self.dropped + other.dropped if other.dropped else self.dropped
        logs = self.log_weights + other.log_weights
        return RowCounts(self.rows + other.rows, self.n + other.n, dropped, self.gaps | other.gaps, faults, logs)

    def blame(self, fault: str, bad: Flags, rows: "Rows") -> None:
        if bad.any():
            self.faults[fault] = (int(bad.sum()), int(rows.positions[bad.argmax()]))

    def refuse_faults(self, table: Table, advice: str = "Correct them, or leave them out with where=.") -> None:
        for fault, (count, first) in self.faults.items():
            raise LeastwiseError(f"{fault} in {counted(count, 'row')}, first in {table.locate(first)}. {advice}")

    def refuse_empty(self) -> None:
        if not self.rows:
            causes = listed(f"{count:,} for {quoted(cause)}" for cause, count in self.dropped.items())
            advice = " A singleton is alone in its level of an absorbed effect." if "singleton" in self.dropped else ""
            advice += (
                " A lag goes by the period's value, so data for every fifth year need lag(x, 5), or step='5 years'."
                if "lag" in self.dropped
                else ""
            )
            raise NoRows(f"No rows are left to fit: dropped {causes}.{advice}" if causes else "The data has no rows.")


@dataclass(frozen=True, slots=True)
class Rows:
    """The selected rows of one span, as raw columns."""

    first: int
    size: int
    kept: Flags | None  # for each row of the span, unless all are selected
    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]

    @property
    def positions(self) -> Integers:
        """Each row's position in the table."""
        return self.first + (np.arange(self.size) if self.kept is None else np.flatnonzero(self.kept))

    @property
    def scrambled(self) -> Integers:
        """The positions spread evenly over 64 bits, with no period that the data could share."""
        return np.asarray(self.positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))


class _Lazy(Mapping[str, Any]):
    """Columns that are read only if they are used, and then once."""

    def __init__(self, names: Collection[str], read: Callable[[str], Any]) -> None:
        self._names, self._read, self._known = names, read, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if (column := self._known.get(name)) is None:
            column = self._known[name] = self._read(name)
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def cut(self, kept: Flags, size: int) -> "_Lazy":
        """The kept rows of each. A whole column is then let go."""
        known, read = self._known, self._read
        return _Lazy(
            self._names, lambda n: compress(read(n) if (own := known.pop(n, None)) is None else own, kept, size)
        )


def with_derived(span: Span, derived: Sequence[Callable[[Span], Partition]]) -> Partition:
    """The span's partition with the columns that each of these adds in turn."""
    for add in derived:
        span = span._replace(partition=add(span))
    return span.partition


def _columns(span: Span, derived: Sequence[Callable[[Span], Partition]], *names: Collection[str]) -> list[_Lazy]:
    """Of numbers and of codes. Lags and the like are made only if one of them is used."""
    made: list[Partition] = []

    def read(kind: str, name: str) -> Any:
        if name not in (readers := getattr(span.partition, kind)):
            if not made:
                made.append(with_derived(span, derived))
            readers = getattr(made[0], kind)
        return readers[name](span.start, span.stop)

    return [_Lazy(own, partial(read, kind)) for kind, own in zip(("numbers", "codes"), names, strict=True)]


class _Sifted(NamedTuple):
    kept: Flags | None
    dropped: Counter[str]
    gaps: frozenset[str]


@dataclass(frozen=True, eq=False)
class Selection:
    numbers: tuple[str, ...]  # the columns that a row must have as numbers,
    coded: tuple[str, ...]  # and as levels
    signs: Signs
    rounding: Mapping[str, float]
    where: Expression | None = None
    weights: str | None = None
    freq_weights: str | None = None
    accompanied: Callable[[Rows], Flags] | None = None  # whether a row has others in its level of every absorbed effect
    common: Callable[[Rows], Flags] | None = None  # the same, for the effects of other formulas with the same sample
    optional: frozenset[str] = frozenset()  # among the coded columns, those that only come along, and may be missing
    derived: tuple[Callable[[Span], Partition], ...] = ()  # each adds columns, such as lags, for a span's rows
    causes: Mapping[str, str] = field(default_factory=dict)  # what it means for such a column to be missing

    def __call__(
        self, span: Span, known: RowCounts | None = None, trusted: Container[str] = ()
    ) -> tuple[RowCounts, Rows]:
        """The census of an earlier pass saves looking for what is not there. `trusted` columns are not looked at."""
        memo = {} if span.partition.memo is None else span.partition.memo
        _, offset, start, stop = span
        numbers, codes = _columns(span, self.derived, self.numbers, self.coded)
        rows = Rows(offset + start, stop - start, None, numbers, codes)
        if known and not known.dropped:
            return RowCounts(rows.size), rows
        if (found := memo.get((self, start, stop))) is None:
            for name in () if known else numbers:
                if name not in trusted and (name, start, stop) not in memo:
                    memo[name, start, stop] = kernels.all_finite(numbers[name])
            gaps = known.gaps if known else frozenset(n for n in numbers if not memo.get((n, start, stop), True))
            found = self._sift(rows, gaps)
            if not trusted:
                memo[self, start, stop] = found
        size = rows.size - found.dropped.total()
        row_counts = RowCounts(size, size, found.dropped.copy(), found.gaps)
        if (kept := found.kept) is not None:
            rows = Rows(rows.first, size, kept, numbers.cut(kept, size), codes.cut(kept, size))
        if not known:
            self._check(rows, row_counts)
        return row_counts, rows

    def _sift(self, rows: Rows, gaps: frozenset[str]) -> _Sifted:
        kept, dropped = None, Counter[str]()
        for cause, fine in self._tests(rows, gaps):
            kept = fine if kept is None else kept & fine
            if lost := rows.size - dropped.total() - int(np.count_nonzero(kept)):
                dropped[cause] += lost
        return _Sifted(kept if dropped else None, dropped, gaps)

    def weights_of(self, rows: Rows) -> tuple[Floats | None, Floats | None]:
        """The rows' weights and their counts."""
        weights, counts = (rows.numbers[name] if name else None for name in (self.weights, self.freq_weights))
        return weights, counts

    def _tests(self, rows: Rows, gaps: frozenset[str]) -> Iterable[tuple[str, Flags]]:
        """A row that fails several tests is counted under the first."""
        if self.where:
            numbers = {name: rows.numbers[name] for name in self.where.numbers}
            codes = {name: rows.codes[name] for name, _ in self.where.compared}
            with np.errstate(all="ignore"):
                truth = Evaluator(numbers, codes, self.signs, {}, self.rounding)(self.where.node)
            if np.isnan(truth).any():
                gaps_in = [(name, np.isnan(v)) for name, v in numbers.items()] + [(n, c < 0) for n, c in codes.items()]
                yield from (
                    (self.causes.get(name, f"missing {name}"), ~(absent & np.isnan(truth))) for name, absent in gaps_in
                )
            yield "where", np.broadcast_to(np.abs(truth) > 0, rows.size)
        missing = [(name, ~np.isnan(rows.numbers[name])) for name in self.numbers if name in gaps]
        needed = (name for name in self.coded if name not in self.optional)
        missing += [(name, rows.codes[name] >= 0) for name in needed if rows.codes[name].min() < 0]
        for name, fine in sorted(missing, key=lambda test: test[0] in self.causes):
            yield self.causes.get(name, f"missing {name}"), fine
        for weight in (self.weights, self.freq_weights):
            if weight is not None:
                yield "zero weight", rows.numbers[weight] != 0
        for test in filter(None, (self.common, self.accompanied)):
            yield "singleton", test(rows)

    def _check(self, rows: Rows, row_counts: RowCounts) -> None:
        for name in self.numbers:
            if name in row_counts.gaps and not kernels.all_finite(rows.numbers[name]):
                row_counts.blame(f"{quoted(name)} is infinite", np.isinf(rows.numbers[name]), rows)
        for weight in (self.weights, self.freq_weights):
            if weight is not None:
                row_counts.blame(f"The weight {quoted(weight)} is negative", rows.numbers[weight] < 0, rows)
        if self.freq_weights is not None and not row_counts.faults:
            counts = rows.numbers[self.freq_weights]
            fault = f"The frequency weight {quoted(self.freq_weights)} is not a count (precisions go in weights=)"
            row_counts.blame(fault, (counts != np.floor(counts)) | (counts > 2.0**53), rows)
            row_counts.n = int(counts.sum())
        if self.weights is not None and not row_counts.faults:
            logs = np.log(rows.numbers[self.weights])
            row_counts.log_weights = float(logs @ rows.numbers[self.freq_weights] if self.freq_weights else logs.sum())
