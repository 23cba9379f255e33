"""The one rule that picks the sample's rows, and the count of what it drops.

A row is *dropped* for a cause, such as a missing value or where=, and the fit goes on without it. A *fault*, such as a
negative weight, is counted over the whole pass and then refused.
"""

from collections import Counter
from collections.abc import Callable, Collection, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.dropped_rows import dropped_clause
from leastwise.design.expressions.evaluate import Evaluator, Signs
from leastwise.errors import LeastwiseError, counted, quoted, typed
from leastwise.execution.reduction import Span
from leastwise.formula.expressions import Expression
from leastwise.kernels.absorbing import compress
from leastwise.sources.table import Partition, Table

_GOLDEN_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, whose multiples fall most evenly
_LARGEST_COUNT = 2.0**53  # up to which float64 holds every whole number

NO_POSITIONS: Integers = np.empty(0, np.int64)

# A function that returns a span's partition with further columns, such as lags, for the span's rows.
AddColumns = Callable[[Span], Partition]


class NoRows(LeastwiseError):
    """The sample is empty."""


def undefined(name: str) -> str:
    """Return the words for the fault of a computed column that is not finite."""
    return f"{quoted(name)} is infinite or undefined"


@dataclass(slots=True)
class RowCounts:
    """How many rows were selected, dropped and at fault, in one span or in a whole pass."""

    rows: int = 0
    n: int = 0  # the rows, each counted as often as its frequency weight says
    dropped: Counter[str] = field(default_factory=Counter)  # by cause
    gaps: frozenset[str] = frozenset()  # the number columns that hold something other than a finite number
    faults: dict[str, tuple[int, int]] = field(default_factory=dict)  # what is wrong → how many rows, and the first
    remedies: dict[str, str] = field(default_factory=dict)  # for a fault that has advice of its own
    log_weights: float = 0.0  # their sum, which the likelihood needs

    def __add__(self, other: "RowCounts") -> "RowCounts":
        """Return the counts of these rows and of the later ones in `other`."""
        faults = dict(self.faults)
        for fault, (count, first) in other.faults.items():
            earlier_count, earliest = faults.get(fault, (0, first))
            faults[fault] = (earlier_count + count, earliest)
        return RowCounts(
            rows=self.rows + other.rows,
            n=self.n + other.n,
            dropped=self.dropped + other.dropped if other.dropped else self.dropped,
            gaps=self.gaps | other.gaps,
            faults=faults,
            remedies=self.remedies | other.remedies,
            log_weights=self.log_weights + other.log_weights,
        )

    def blame(self, fault: str, bad: Flags, rows: "Rows") -> None:
        """Record a fault, if any of the rows is flagged as having it."""
        if bad.any():
            first = int(rows.positions[bad.argmax()])
            self.faults[fault] = (int(bad.sum()), first)

    def refuse_faults(self, table: Table, advice: str = "Correct them, or leave them out with where=.") -> None:
        """Raise an error that names the first fault, if there is one."""
        for fault, (count, first) in self.faults.items():
            where = f"{counted(count, 'row')}, first in {table.locate(first)}"
            raise LeastwiseError(f"{fault} in {where}. {self.remedies.get(fault, advice)}")

    def refuse_empty(self) -> None:
        """Raise an error that says where the rows went, if none is left."""
        if self.rows:
            return
        if not self.dropped:
            raise NoRows("The data has no rows.")
        advice = ""
        if set(self.dropped) == {"where"}:
            advice = " Check the condition, and the spelling and letter case of any text in it."
        if "lag" in self.dropped:
            advice = (
                " A lag goes by the period's value, so data for every fifth year need lag(x, 5), or step='5 years'."
            )
        option = "where" if set(self.dropped) == {"where"} else None
        raise NoRows(f"No rows are left to fit, with {dropped_clause(self.dropped)}.{advice}", option=option)


@dataclass(frozen=True, slots=True)
class Rows:
    """The selected rows of one span, as the data's own columns."""

    first: int  # the position in the table of the span's first row, selected or not
    size: int  # how many are selected
    kept: Flags | None  # for each row of the span, unless all are selected
    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]

    @property
    def positions(self) -> Integers:
        """Each row's position in the table."""
        if self.kept is None:
            return self.first + np.arange(self.size)
        return self.first + np.flatnonzero(self.kept)

    @property
    def scrambled(self) -> Integers:
        """The positions spread evenly over 64 bits, with no period that the data could share."""
        return self.positions.astype(np.uint64) * np.uint64(_GOLDEN_MULTIPLIER)


class _ColumnsOnDemand(Mapping[str, Any]):
    """Columns that are read only if they are used, and then once."""

    def __init__(self, names: Collection[str], read: Callable[[str], Any]) -> None:
        self._names = names
        self._read = read
        self._held: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        column = self._held.get(name)
        if column is None:
            column = self._read(name)
            self._held[name] = column
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def cut(self, kept: Flags, size: int) -> "_ColumnsOnDemand":
        """Return the `size` kept rows of each column. A whole column is let go once it has been cut."""

        def read_kept(name: str) -> Any:
            whole = self._held.pop(name, None)
            if whole is None:
                whole = self._read(name)
            return compress(whole, kept, size)

        return _ColumnsOnDemand(self._names, read_kept)


def with_derived(span: Span, derived: Sequence[AddColumns]) -> Partition:
    """Return the span's partition with the columns that each of these functions adds in turn."""
    for add in derived:
        span = span._replace(partition=add(span))
    return span.partition


def _open_columns(
    span: Span, derived: Sequence[AddColumns], number_names: Collection[str], coded_names: Collection[str]
) -> tuple[_ColumnsOnDemand, _ColumnsOnDemand]:
    """Return a span's columns of numbers and of codes. Lags and the like are made only if one of them is used."""
    extended: Partition | None = None

    def read(kind: str, name: str) -> Any:
        nonlocal extended
        readers = getattr(span.partition, kind)
        if name not in readers:
            if extended is None:
                extended = with_derived(span, derived)
            readers = getattr(extended, kind)
        return readers[name](span.start, span.stop)

    numbers = _ColumnsOnDemand(number_names, partial(read, "numbers"))
    codes = _ColumnsOnDemand(coded_names, partial(read, "codes"))
    return numbers, codes


class _KeptRows(NamedTuple):
    """Which of a span's rows are selected, and why the others are not."""

    kept: Flags | None  # None if all are
    dropped: Counter[str]
    gaps: frozenset[str]


class Exclusion(NamedTuple):
    """An estimator's own reason to drop rows, such as a level in which the outcome never varies."""

    cause: str  # under which the rows are counted
    keeps: Callable[[Rows], Flags]  # It also sees rows that are dropped for other causes, with their missing values.


def _is_elsewhere(positions: Integers, rows: Rows) -> Flags:
    """Flag the rows of a whole span that are at none of these positions, which are in order."""
    start, stop = positions.searchsorted([rows.first, rows.first + rows.size])
    is_elsewhere = np.ones(rows.size, np.bool_)
    is_elsewhere[positions[start:stop] - rows.first] = False
    return is_elsewhere


def at_positions(cause: str, positions: Integers) -> Exclusion:
    """Return the exclusion of the rows at these positions in the table, which are in order."""
    return Exclusion(cause, partial(_is_elsewhere, positions))


def only(exclusions: Sequence[Exclusion]) -> Exclusion:
    """Return the exclusion of all the rows but those that any of these exclusions drop."""
    return Exclusion("used", lambda rows: ~np.all([exclusion.keeps(rows) for exclusion in exclusions], axis=0))


@dataclass(frozen=True, eq=False)
class Selection:
    """The rule that picks a sample's rows from each span. It holds no data, so workers can be sent a copy."""

    numbers: tuple[str, ...]  # the columns that a row must have as numbers
    coded: tuple[str, ...]  # those that it must have as levels
    signs: Signs
    rounding: Mapping[str, float]  # of each number column
    where: Expression | None = None
    weights: str | None = None  # the column of precisions or of sampling weights
    freq_weights: str | None = None
    exclusions: tuple[Exclusion, ...] = ()
    accompanied: Callable[[Rows], Flags] | None = None  # whether a row has others in its level of every absorbed effect
    common: Callable[[Rows], Flags] | None = None  # the same, for the effects of other formulas with the same sample
    optional: frozenset[str] = frozenset()  # among the coded columns, those that only come along, and may be missing
    derived: tuple[AddColumns, ...] = ()
    causes: Mapping[str, str] = field(default_factory=dict)  # what it means for a derived column to be missing

    def __call__(
        self, span: Span, known: RowCounts | None = None, trusted: Container[str] = ()
    ) -> tuple[RowCounts, Rows]:
        """Return a span's row counts and its selected rows.

        `known` is the row counts of an earlier whole pass, which save looking for what is not there. The `trusted`
        columns are taken to be finite without a look.
        """
        partition, offset, start, stop = span
        numbers, codes = _open_columns(span, self.derived, self.numbers, self.coded)
        rows = Rows(offset + start, stop - start, None, numbers, codes)
        if known and not known.dropped:
            return RowCounts(rows.size), rows

        memo = {} if partition.memo is None else partition.memo
        choice = memo.get((self, start, stop))
        if choice is None:
            gaps = known.gaps if known else _find_gaps(numbers, trusted, span, memo)
            choice = self._choose(rows, gaps)
            if not trusted:
                memo[self, start, stop] = choice

        size = rows.size - choice.dropped.total()
        row_counts = RowCounts(size, size, choice.dropped.copy(), choice.gaps)
        kept = choice.kept
        if kept is not None:
            rows = Rows(rows.first, size, kept, numbers.cut(kept, size), codes.cut(kept, size))
        if not known:
            self._check(rows, row_counts)
        return row_counts, rows

    def weights_of(self, rows: Rows) -> tuple[Floats | None, Floats | None]:
        """Return the rows' weights and their frequencies, with None for a kind that was not given."""
        weights = rows.numbers[self.weights] if self.weights else None
        frequencies = rows.numbers[self.freq_weights] if self.freq_weights else None
        return weights, frequencies

    def _choose(self, rows: Rows, gaps: frozenset[str]) -> _KeptRows:
        """Apply every test to a span's rows. One that fails several is counted under the first."""
        kept = None
        dropped: Counter[str] = Counter()
        for cause, passes in self._tests(rows, gaps):
            kept = passes if kept is None else kept & passes
            newly_dropped = rows.size - dropped.total() - int(np.count_nonzero(kept))
            if newly_dropped:
                dropped[cause] += newly_dropped
        return _KeptRows(kept if dropped else None, dropped, gaps)

    def _tests(self, rows: Rows, gaps: frozenset[str]) -> Iterator[tuple[str, Flags]]:
        """Yield each cause of dropping a row, with a flag for each row that says whether it passes."""
        if self.where:
            yield from self._where_tests(self.where, rows)

        present = [(name, ~np.isnan(rows.numbers[name])) for name in self.numbers if name in gaps]
        for name in self.coded:
            if name not in self.optional and rows.codes[name].min() < 0:
                present.append((name, rows.codes[name] >= 0))
        # The data's own columns come first, so that a derived one is blamed only where they are complete.
        present.sort(key=lambda test: test[0] in self.causes)
        for name, is_present in present:
            yield self._cause_of_missing(name), is_present

        for weight in (self.weights, self.freq_weights):
            if weight is not None:
                yield "zero weight", rows.numbers[weight] != 0
        for exclusion in self.exclusions:
            yield exclusion.cause, exclusion.keeps(rows)
        for has_company in (self.common, self.accompanied):
            if has_company:
                yield "singleton", has_company(rows)

    def _where_tests(self, where: Expression, rows: Rows) -> Iterator[tuple[str, Flags]]:
        """Yield the tests of a condition. A row for which it is unknown is counted under the value that is missing."""
        numbers = {name: rows.numbers[name] for name in where.numbers}
        codes = {name: rows.codes[name] for name, _ in where.compared}
        with np.errstate(all="ignore"):
            truth = Evaluator(numbers, codes, self.signs, {}, self.rounding)(where.node)
        is_unknown = np.isnan(truth)
        if is_unknown.any():
            for name, values in numbers.items():
                yield self._cause_of_missing(name), ~(np.isnan(values) & is_unknown)
            for name, column in codes.items():
                yield self._cause_of_missing(name), ~((column < 0) & is_unknown)
        # A shell takes the > of an unquoted x>20 for its own, and leaves the bare name.
        if where.node.kind == "name" and (np.isfinite(truth) & (truth != 0) & (truth != 1)).any():
            raise LeastwiseError(
                f"{quoted(where.name)} alone is not a condition, since it holds values other than 0 and 1. Compare it "
                f'with something, and in a shell put that in quotes, as in "{typed(where.node.word)} > 0".',
                option="where",
            )
        yield "where", np.broadcast_to(np.abs(truth) > 0, rows.size)

    def _cause_of_missing(self, name: str) -> str:
        return self.causes.get(name, f"missing {name}")

    def _check(self, rows: Rows, row_counts: RowCounts) -> None:
        """Record the selected rows' faults in the counts, and add the sums of their weights."""
        for name in self.numbers:
            if name in row_counts.gaps and not kernels.all_finite(rows.numbers[name]):
                row_counts.blame(f"{quoted(name)} is infinite", np.isinf(rows.numbers[name]), rows)
        for weight in (self.weights, self.freq_weights):
            if weight is not None:
                row_counts.blame(f"The weight {quoted(weight)} is negative", rows.numbers[weight] < 0, rows)

        if self.freq_weights is not None and not row_counts.faults:
            counts = rows.numbers[self.freq_weights]
            is_no_count = (counts != np.floor(counts)) | (counts > _LARGEST_COUNT)
            fault = f"The frequency weight {quoted(self.freq_weights)} is not a count (precisions go in weights=)"
            row_counts.blame(fault, is_no_count, rows)
            row_counts.n = int(counts.sum())
        if self.weights is not None and not row_counts.faults:
            logs = np.log(rows.numbers[self.weights])
            total = logs @ rows.numbers[self.freq_weights] if self.freq_weights else logs.sum()
            row_counts.log_weights = float(total)


def _find_gaps(
    numbers: Mapping[str, Floats], trusted: Container[str], span: Span, memo: dict[Hashable, Any]
) -> frozenset[str]:
    """Return the columns that are not finite throughout a span. The memo keeps each answer for other selections."""
    gaps = []
    for name in numbers:
        key = (name, span.start, span.stop)
        if name not in trusted and key not in memo:
            memo[key] = kernels.all_finite(numbers[name])
        if not memo.get(key, True):
            gaps.append(name)
    return frozenset(gaps)
