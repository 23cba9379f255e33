"""The levels of each absorbed effect in the sample, once the rows that are alone in a level are gone."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import undefined
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Rows, Selection
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import ROWS_PER_GROUP, Executor, Reduction, Span
from leastwise.formula.absorbed import Effect
from leastwise.kernels import absorbing as kernels
from leastwise.sources.table import Table

BLOCK_ROOM = 28  # columns' worth, for what absorbing makes of each block while it is in the cache
_TABLED = 1 << 22  # Up to so many combinations of levels index a table directly.


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which level of an effect each row is in. It holds no row, so workers can be sent a copy."""

    effect: Effect
    shape: tuple[int, ...]  # how many labels each of its columns has
    keys: Integers | None = None  # the combinations that occur, in order, where they could be too many for a table
    lookup: Integers | None = None  # from a combination to its level or -1, unless those are the same
    sizes: Integers | None = None  # rows in each level
    anchors: Sequence[Floats] = ()  # for each slope, a value of its variable in each level, which it is measured from
    averaged: Integers | None = None  # for each level a set, whose effects must average to that of the first level

    @property
    def count(self) -> int:
        """Of the levels."""
        if self.sizes is not None:
            return len(self.sizes)
        return math.prod(self.shape) if self.keys is None else len(self.keys)

    def key(self, codes: Mapping[str, Integers]) -> Integers:
        key, *others = (codes[column] for column in self.effect.columns)
        for size, other in zip(self.shape[1:], others, strict=True):
            key = np.multiply(key, size, dtype=np.int32 if math.prod(self.shape) < 2**31 else np.int64) + other
        return key

    def levels(self, codes: Mapping[str, Integers]) -> Integers:
        key = self.key(codes)
        key = key if self.keys is None else self.keys.searchsorted(key)
        return key.astype(np.int32, copy=False) if self.lookup is None else kernels.gather(self.lookup, key)

    def labels(self) -> tuple[Integers, ...]:
        """For each column, each level's position among its labels."""
        key = np.arange(self.count) if self.lookup is None else np.flatnonzero(self.lookup >= 0)
        return np.unravel_index(key if self.keys is None else self.keys[key], self.shape)

    def variables(self, rows: Rows) -> list[Floats]:
        with np.errstate(all="ignore"):
            return [Evaluator(rows.numbers, {}, {}, {})(slope.node) for slope in self.effect.slopes]


def _selected(
    selection: Selection, groupings: Sequence[Grouping], span: Span, known: RowCounts | None
) -> tuple[RowCounts, Rows | None]:
    row_counts, rows = selection(span, known)
    for grouping in groupings if rows.size and not known else ():
        for slope, values in zip(grouping.effect.slopes, grouping.variables(rows), strict=True):
            row_counts.blame(undefined(slope.name), ~np.isfinite(values), rows)
    return row_counts, rows if rows.size and not row_counts.faults else None


def _occurring(grouping: Grouping, passes: Passes[Rows]) -> Grouping:
    if len(grouping.shape) == 1 or math.prod(grouping.shape) <= _TABLED:
        return grouping
    if math.prod(grouping.shape) >= 2**63:
        raise LeastwiseError(f"{grouping.effect.name} has too many combinations. Join its columns into one first.")
    distinct: Reduction[Rows, list[Integers], Integers] = Reduction(
        lambda rows: [np.unique(grouping.key(rows.codes))], finish=lambda k: np.unique(np.hstack(k))
    )
    return replace(grouping, keys=passes.run(distinct))


@dataclass
class _Tally:
    """Sums by level. With many levels, a block's rows wait for a merge, so that it does not cost a whole table."""

    count: int
    waiting: list[tuple[Integers, Floats | None]]
    sums: Floats | None = None

    def settled(self) -> Floats:
        self.sums = np.zeros(self.count) if self.sums is None else self.sums
        for levels, values in self.waiting:
            kernels.tally(levels, values, self.sums)
        self.waiting = []
        return self.sums

    def merge(self, other: "_Tally") -> "_Tally":
        self.waiting += other.waiting
        total = self.settled()
        if other.sums is not None:
            total += other.sums
        return self


def _sums(
    passes: Passes[Rows], counts: Sequence[int], parts: Callable[[Rows], list[tuple[Integers, Floats | None]]]
) -> list[Floats]:
    def summarise(rows: Rows) -> list[_Tally]:
        tallies = [_Tally(count, [part]) for count, part in zip(counts, parts(rows), strict=True)]
        for tally in tallies:
            if ROWS_PER_GROUP * tally.count <= rows.size:
                tally.settled()
        return tallies

    def merge(left: list[_Tally], right: list[_Tally]) -> list[_Tally]:
        return list(map(_Tally.merge, left, right))

    return passes.run(Reduction(summarise, merge, lambda tallies: [tally.settled() for tally in tallies], max(counts)))


def _peel(sizes: list[Floats], times: list[Floats], partners: Mapping[tuple[int, int], Floats]) -> None:
    """Take out the rows that are alone in a level, again and again (Correia 2015).

    `partners[f, g]` sums, for each level of f, its rows' levels of g. With one row left, that names the row.
    """
    alone = [np.flatnonzero(counted == 1) for counted in times]
    while any(map(len, alone)):
        for f, candidates in enumerate(alone):
            own, alone[f] = np.unique(candidates[times[f][candidates] == 1]), candidates[:0]
            rows = [own if g == f else partners[f, g][own].astype(np.intp) for g in range(len(times))]
            for g, levels in enumerate(rows):
                np.subtract.at(times[g], levels, 1.0)
                if sizes[g] is not times[g]:
                    np.subtract.at(sizes[g], levels, 1.0)
                for h in set(range(len(rows))) - {g}:
                    np.subtract.at(partners[g, h], levels, rows[h].astype(np.float64))
                alone[g] = np.concatenate([alone[g], levels[times[g][levels] == 1]])


def _accompanied(groupings: Iterable[Grouping], rows: Rows) -> Flags:
    first, *others = (grouping.levels(rows.codes) >= 0 for grouping in groupings)
    return np.logical_and.reduce([first, *others]) if others else first


def learn_groupings(
    effects: Sequence[Effect], table: Table, selection: Selection, executor: Executor
) -> tuple[tuple[Grouping, ...], Selection]:
    """The effects' levels, and the selection without the singletons."""
    found = [Grouping(effect, tuple(len(table.schema.labels[name]) for name in effect.columns)) for effect in effects]
    passes: Passes[Rows] = Passes(table, executor, partial(_selected, selection, found), len(found) + BLOCK_ROOM)
    found = [_occurring(grouping, passes) for grouping in found]
    counts, everyone = [grouping.count for grouping in found], range(len(found))

    def rows_and_times(rows: Rows) -> list[tuple[Integers, Floats | None]]:
        levels, times = [grouping.levels(rows.codes) for grouping in found], selection.weights_of(rows)[1]
        return [(part, weights) for weights in ([None] if times is None else [None, times]) for part in levels]

    sums = _sums(passes, counts * (2 if selection.freq_weights else 1), rows_and_times)
    sizes, times = sums[: len(found)], sums[-len(found) :]
    before, pairs = [np.count_nonzero(size) for size in sizes], [(f, g) for f in everyone for g in everyone if f != g]
    if any((counted == 1).any() for counted in times):

        def companions(rows: Rows) -> list[tuple[Integers, Floats | None]]:
            levels = [grouping.levels(rows.codes) for grouping in found]
            return [(levels[f], levels[g].astype(np.float64)) for f, g in pairs]

        partners = _sums(passes, [counts[f] for f, _ in pairs], companions) if pairs else []
        _peel(sizes, times, dict(zip(pairs, partners, strict=True)))
    groupings, peeled = [], []
    for grouping, size, levels in zip(found, sizes, before, strict=True):
        used = size > 0
        lookup = None if used.all() else np.where(used, used.cumsum(dtype=np.int32) - 1, np.int32(-1))
        anchors = [_simplest(anchor[used]) for anchor in _anchors(grouping, passes)]
        groupings.append(replace(grouping, lookup=lookup, sizes=size[used].astype(np.int64), anchors=anchors))
        peeled += [groupings[-1]] if groupings[-1].count < levels else []
    return tuple(groupings), replace(selection, accompanied=partial(_accompanied, peeled)) if peeled else selection


def averaged_grouping(
    effect: Effect, sets: Integers, table: Table, selection: Selection, executor: Executor
) -> Grouping:
    """An effect for the differences within sets of its levels. Singletons stay, as they bear on the sets."""
    grouping = Grouping(effect, (len(sets),))
    passes: Passes[Rows] = Passes(table, executor, partial(_selected, selection, []), BLOCK_ROOM)
    sizes = passes.total(lambda rows: np.bincount(grouping.key(rows.codes), minlength=len(sets)))
    used = sizes > 0
    lookup = np.where(used, used.cumsum(dtype=np.int32) - 1, np.int32(-1))
    return replace(grouping, lookup=lookup, sizes=sizes[used], averaged=sets[used])


def _simplest(anchors: Floats) -> Floats:
    """Where they are whole numbers and close together, as years are, one serves every level and needs no looking up."""
    close = len(anchors) and np.ptp(anchors) <= 64 and (anchors == np.floor(anchors)).all()
    return np.broadcast_to(anchors.min(), anchors.shape) if close else anchors


def _anchors(grouping: Grouping, passes: Passes[Rows]) -> Floats:
    """The least value in each level, whatever the rows' order. A variable that is fixed there then comes out as 0."""
    least = np.full((len(grouping.effect.slopes), grouping.count), np.inf)
    for levels, variables in (
        passes.each(lambda r: (grouping.levels(r.codes), grouping.variables(r))) if least.size else ()
    ):
        for table, values in zip(least, variables, strict=True):
            kernels.lower(levels, values, table)
    return least
