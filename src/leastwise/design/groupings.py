"""The levels of each absorbed effect in the sample, once the rows that are alone in a level are gone.

An effect may combine several columns, as in firm^year. A row's *key* numbers its combination of their codes, and its
*level* numbers the keys that the sample has. Below, f, g and h index the effects.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Rows, Selection, undefined
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import ROWS_PER_GROUP, Executor, Reduction, Span
from leastwise.formula.absorbed import Effect
from leastwise.kernels import absorbing
from leastwise.sources.table import Table

BLOCK_ROOM = 28  # columns' worth, for what absorbing makes of each block while it is in the cache
_TABLED = 1 << 22  # Up to so many combinations of levels index a table directly.
_CLOSE_ANCHORS = 64  # the range within which the least of some whole numbers is as good an origin as each one

# The level of each of some rows, and the value that it adds to that level's sum, or None for ones.
_Summands = tuple[Integers, Floats | None]


@dataclass(frozen=True, eq=False)
class Grouping:
    """The rule that gives each row its level of one effect. It holds no row, so workers can be sent a copy."""

    effect: Effect
    shape: tuple[int, ...]  # how many labels each of its columns has
    keys: Integers | None = None  # the combinations that occur, in order, where they could be too many for a table
    lookup: Integers | None = None  # from a combination to its level or -1, unless those are the same
    sizes: Integers | None = None  # rows in each level
    anchors: Sequence[Floats] = ()  # for each slope, a value of its variable in each level, which it is measured from
    # For the cells of an event study, which are its cohorts in each period, each cell's event time. The weighted mean
    # of the effects of an event time's cells is held equal to the effect of the very first cell.
    event_of_cell: Integers | None = None

    @property
    def count(self) -> int:
        """The number of levels."""
        if self.sizes is not None:
            return len(self.sizes)
        if self.keys is not None:
            return len(self.keys)
        return math.prod(self.shape)

    def key(self, codes: Mapping[str, Integers]) -> Integers:
        """Return the number of each row's combination of codes, in which the last column varies fastest."""
        key, *others = (codes[column] for column in self.effect.columns)
        for size, other in zip(self.shape[1:], others, strict=True):
            dtype = np.int32 if math.prod(self.shape) < 2**31 else np.int64
            key = np.multiply(key, size, dtype=dtype) + other
        return key

    def levels(self, codes: Mapping[str, Integers]) -> Integers:
        """Return each row's level as an int32, which is −1 if that level was dropped."""
        key = self.key(codes)
        if self.keys is not None:
            key = self.keys.searchsorted(key)
        if self.lookup is None:
            return key.astype(np.int32, copy=False)
        return absorbing.gather(self.lookup, key)

    def labels(self) -> tuple[Integers, ...]:
        """Return for each of the effect's columns the code that each level has in it."""
        key: Integers = np.arange(self.count) if self.lookup is None else np.flatnonzero(self.lookup >= 0)
        if self.keys is not None:
            key = self.keys[key]
        return np.unravel_index(key, self.shape)

    def variables(self, rows: Rows) -> list[Floats]:
        """Return for each of the effect's slopes the rows' values of its variable."""
        with np.errstate(all="ignore"):
            return [Evaluator(rows.numbers, {}, {}, {})(slope.node) for slope in self.effect.slopes]


def _select_rows(
    selection: Selection, groupings: Sequence[Grouping], span: Span, known: RowCounts | None
) -> tuple[RowCounts, Rows | None]:
    """Return a span's row counts and its selected rows, if it has any. A slope's variable must be finite in them."""
    row_counts, rows = selection(span, known)
    if not rows.size:
        return row_counts, None
    if not known:
        for grouping in groupings:
            for slope, values in zip(grouping.effect.slopes, grouping.variables(rows), strict=True):
                row_counts.blame(undefined(slope.name), ~np.isfinite(values), rows)
    return row_counts, None if row_counts.faults else rows


def _with_occurring_keys(grouping: Grouping, passes: Passes[Rows]) -> Grouping:
    """Return the grouping with a list of the combinations that occur, if the possible ones are too many for a table."""
    combinations = math.prod(grouping.shape)
    if len(grouping.shape) == 1 or combinations <= _TABLED:
        return grouping
    if combinations >= 2**63:
        raise LeastwiseError(f"{grouping.effect.name} has too many combinations. Join its columns into one first.")
    distinct_keys: Reduction[Rows, list[Integers], Integers] = Reduction(
        summarise=lambda rows: [np.unique(grouping.key(rows.codes))],
        finish=lambda parts: np.unique(np.hstack(parts)),
    )
    return replace(grouping, keys=passes.run(distinct_keys))


@dataclass
class _SumsByLevel:
    """Sums by level. With many levels, a block's rows wait for a merge, so that it does not cost a whole table."""

    level_count: int
    waiting: list[_Summands]
    sums: Floats | None = None

    def settle(self) -> Floats:
        """Add in the rows that wait, and return the sums."""
        if self.sums is None:
            self.sums = np.zeros(self.level_count)
        for levels, values in self.waiting:
            absorbing.tally(levels, values, self.sums)
        self.waiting = []
        return self.sums

    def merge(self, other: "_SumsByLevel") -> "_SumsByLevel":
        """Take in the other's rows, and return this one."""
        self.waiting += other.waiting
        sums = self.settle()
        if other.sums is not None:
            sums += other.sums
        return self


def _sum_by_level(
    passes: Passes[Rows], level_counts: Sequence[int], summands: Callable[[Rows], list[_Summands]]
) -> list[Floats]:
    """Return several sums by level from one pass. `summands` gives a block's terms of each."""

    def summarise(rows: Rows) -> list[_SumsByLevel]:
        tables = [_SumsByLevel(count, [terms]) for count, terms in zip(level_counts, summands(rows), strict=True)]
        for table in tables:
            if ROWS_PER_GROUP * table.level_count <= rows.size:
                table.settle()
        return tables

    def merge(left: list[_SumsByLevel], right: list[_SumsByLevel]) -> list[_SumsByLevel]:
        return list(map(_SumsByLevel.merge, left, right))

    def finish(tables: list[_SumsByLevel]) -> list[Floats]:
        return [table.settle() for table in tables]

    return passes.run(Reduction(summarise, merge, finish, groups=max(level_counts)))


def _count_levels(
    groupings: Sequence[Grouping], selection: Selection, passes: Passes[Rows]
) -> tuple[list[Floats], list[Floats]]:
    """Return for each effect the rows in each level, and the sum of their frequencies.

    With no frequency weights, the two are the very same arrays.
    """

    def summands(rows: Rows) -> list[_Summands]:
        all_levels = [grouping.levels(rows.codes) for grouping in groupings]
        _, frequencies = selection.weights_of(rows)
        terms: list[_Summands] = [(levels, None) for levels in all_levels]
        if frequencies is not None:
            terms += [(levels, frequencies) for levels in all_levels]
        return terms

    level_counts = [grouping.count for grouping in groupings]
    if not selection.freq_weights:
        sizes = _sum_by_level(passes, level_counts, summands)
        return sizes, sizes
    sums = _sum_by_level(passes, level_counts + level_counts, summands)
    return sums[: len(groupings)], sums[len(groupings) :]


def _sum_partners(groupings: Sequence[Grouping], passes: Passes[Rows]) -> dict[tuple[int, int], Floats]:
    """Return for each pair of effects (f, g) the sum, within each level of f, of the rows' levels of g."""
    pairs = list(permutations(range(len(groupings)), 2))
    if not pairs:
        return {}

    def summands(rows: Rows) -> list[_Summands]:
        levels = [grouping.levels(rows.codes) for grouping in groupings]
        return [(levels[f], levels[g].astype(np.float64)) for f, g in pairs]

    sums = _sum_by_level(passes, [groupings[f].count for f, _ in pairs], summands)
    return dict(zip(pairs, sums, strict=True))


def _remove_singletons(
    sizes: list[Floats], frequencies: list[Floats], partners: Mapping[tuple[int, int], Floats]
) -> None:
    """Take the rows that are alone in a level out of these sums, again and again until none is (Correia 2015).

    No pass is needed. Once a level of f has one row left, `partners[f, g]` is that row's level of g.
    """
    effects = range(len(frequencies))
    # The levels that were alone when their sums last changed. They may have been emptied since.
    candidates = [np.flatnonzero(sums == 1) for sums in frequencies]
    while any(map(len, candidates)):
        for f in effects:
            is_still_alone = frequencies[f][candidates[f]] == 1
            alone = np.unique(candidates[f][is_still_alone])
            candidates[f] = np.empty(0, np.intp)
            # For each effect, the level of each row that is taken out.
            removed = [alone if g == f else partners[f, g][alone].astype(np.intp) for g in effects]
            for g, levels in enumerate(removed):
                np.subtract.at(frequencies[g], levels, 1.0)
                if sizes[g] is not frequencies[g]:
                    np.subtract.at(sizes[g], levels, 1.0)
                for h in effects:
                    if h != g:
                        np.subtract.at(partners[g, h], levels, removed[h].astype(np.float64))
                newly_alone = levels[frequencies[g][levels] == 1]
                candidates[g] = np.concatenate([candidates[g], newly_alone])


def _has_company(groupings: Iterable[Grouping], rows: Rows) -> Flags:
    """Flag the rows whose level of every one of these effects outlasted the removal of singletons."""
    first, *others = (grouping.levels(rows.codes) >= 0 for grouping in groupings)
    return np.logical_and.reduce([first, *others]) if others else first


def _renumber(is_used: Flags) -> Integers:
    """Return the table that numbers the used levels from 0, and gives the others −1."""
    return np.where(is_used, is_used.cumsum(dtype=np.int32) - 1, np.int32(-1))


def _least_values(grouping: Grouping, passes: Passes[Rows]) -> Floats:
    """Return the least value of each slope's variable in each level, as (slope, level).

    That does not depend on the rows' order. A variable that is fixed in a level is exactly 0 when measured from it.
    """
    least = np.full((len(grouping.effect.slopes), grouping.count), np.inf)
    if not least.size:
        return least

    def read(rows: Rows) -> tuple[Integers, list[Floats]]:
        return grouping.levels(rows.codes), grouping.variables(rows)

    for levels, variables in passes.each(read):
        for table, values in zip(least, variables, strict=True):
            absorbing.lower(levels, values, table)
    return least


def _simplify_anchors(anchors: Floats) -> Floats:
    """Return one anchor for all levels, which needs no looking up, if theirs are close whole numbers as years are."""
    if len(anchors) and np.ptp(anchors) <= _CLOSE_ANCHORS and (anchors == np.floor(anchors)).all():
        return np.broadcast_to(anchors.min(), anchors.shape)
    return anchors


def _with_used_levels(grouping: Grouping, sizes: Floats, passes: Passes[Rows]) -> Grouping:
    """Return the grouping with only the levels that have rows, and with their sizes and anchors."""
    is_used = sizes > 0
    lookup = None if is_used.all() else _renumber(is_used)
    anchors = [_simplify_anchors(least[is_used]) for least in _least_values(grouping, passes)]
    return replace(grouping, lookup=lookup, sizes=sizes[is_used].astype(np.int64), anchors=anchors)


def learn_groupings(
    effects: Sequence[Effect], table: Table, selection: Selection, executor: Executor
) -> tuple[tuple[Grouping, ...], Selection]:
    """Return the grouping of each effect, and the selection that also drops the singletons."""
    labels = table.schema.labels
    by_key = [Grouping(effect, tuple(len(labels[name]) for name in effect.columns)) for effect in effects]
    build = partial(_select_rows, selection, by_key)
    passes: Passes[Rows] = Passes(table, executor, build, len(effects) + BLOCK_ROOM)
    by_key = [_with_occurring_keys(grouping, passes) for grouping in by_key]

    sizes, frequencies = _count_levels(by_key, selection, passes)
    counts_with_singletons = [np.count_nonzero(size) for size in sizes]
    if any((sums == 1).any() for sums in frequencies):
        _remove_singletons(sizes, frequencies, _sum_partners(by_key, passes))

    groupings = tuple(_with_used_levels(grouping, size, passes) for grouping, size in zip(by_key, sizes, strict=True))
    shrunken = [
        grouping for grouping, count in zip(groupings, counts_with_singletons, strict=True) if grouping.count < count
    ]
    if shrunken:
        selection = replace(selection, accompanied=partial(_has_company, shrunken))
    return groupings, selection


def event_cell_grouping(
    effect: Effect, event_of_label: Integers, table: Table, selection: Selection, executor: Executor
) -> Grouping:
    """Return the grouping of an event study's cells, whose effects are their departures from their event times' means.

    `event_of_label` has the event time of each of the effect's labels. Singletons stay, as they bear on those means.
    """
    grouping = Grouping(effect, (len(event_of_label),))
    passes: Passes[Rows] = Passes(table, executor, partial(_select_rows, selection, []), BLOCK_ROOM)
    sizes = passes.total(lambda rows: np.bincount(grouping.key(rows.codes), minlength=len(event_of_label)))
    is_used = sizes > 0
    return replace(grouping, lookup=_renumber(is_used), sizes=sizes[is_used], event_of_cell=event_of_label[is_used])
