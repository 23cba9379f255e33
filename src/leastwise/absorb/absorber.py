"""Taking the effects out of a sample's columns, which are never held whole.

One pass sums each column by level. A is eliminated exactly, level by level, and what is left for B is solved on a table
of its cells. Later passes subtract the effects from each block (Abowd, Creecy and Kramarz 2002; Gaure 2013).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import Layout, measured, spelt_out
from leastwise.absorb.equations import Equations
from leastwise.absorb.sorting import Sorter
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.fingerprint import DataFingerprint, Squares
from leastwise.design.groupings import Grouping
from leastwise.design.sample import PILOT_ROWS, Sample
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import Reduction
from leastwise.execution.sums import GroupSums
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import LANES, Cells, in_lanes
from leastwise.kernels.doubled import power_of_two
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.sources.streams import StreamTable

# B is solved for directly if it has few columns or the sample few rows. Else its small effects are, up to a border.
DENSE_COLUMNS, DENSE_ROWS, BORDER = 2000, 10_000, 128
MOST_GUESSED = 0.95  # leverage
# Where the effects leave a small share of a sum of squares, they are solved for again. Where they leave a large one,
# and there are many rows, what is left is found by subtraction, with no further pass.
_CANCELLING, _SOUND, _WORTH_A_PASS = 1e-5, 3e-3, 50_000


class Within(NamedTuple):
    """A sample with the effects taken out."""

    effects: "Absorber"
    sample: Sample
    fingerprint: DataFingerprint
    tables: list[list[Floats]]  # for every four columns, each part's effects
    gram: Floats | None  # of its columns, if that is known to nearly every digit
    mass: float
    means: Floats  # of the columns as they were,
    lengths: Floats  # their lengths about those,
    whole_numbers: Flags  # and whether their first rows were all whole
    noise: Floats  # the length that the solve's own error may have in each

    def pick(self, indices: list[int]) -> "Within":
        """Some of the columns, without their effects."""
        numbers = {name: getattr(self, name)[indices] for name in self._fields[6:]}
        gram = None if self.gram is None else self.gram[np.ix_(indices, indices)]
        return self._replace(sample=self.sample.pick(indices), tables=[], gram=gram, **numbers)

    def part(self, sample: Sample, indices: list[int]) -> "Within":
        """Some of the columns with their effects, given a sample that holds just those as they were."""
        parts = zip(*self.tables, strict=True)
        lanes = (in_lanes(np.column_stack([part[i // LANES][:, i % LANES] for i in indices])) for part in parts)
        tables = [list(own) for own in zip(*lanes, strict=True)]
        return self.pick(indices)._replace(
            sample=sample.derive(partial(_within, self.effects.layout, tables)), tables=tables
        )

    @property
    def squares(self) -> Squares | None:
        return None if self.gram is None else Squares(np.zeros(len(self.gram)), self.gram, self.fingerprint)

    def floor(self, rounding: Floats | float) -> Floats:
        """How long each column may be if the effects span it, given the relative rounding of its inputs."""
        return np.asarray(
            np.maximum(
                self.noise, rounding * np.hypot(self.lengths, np.sqrt(self.mass) * self.means) * ~self.whole_numbers
            )
        )


class _Sums(NamedTuple):
    gram: Floats  # of the columns, and then the constant
    by_level: list[Floats]  # for each effect: (level, part, column)
    own: list[Floats]  # for each effect: (level, part, part)


def _pilot(block: Block) -> tuple[Floats, Floats, Flags]:
    values = np.array([column[:PILOT_ROWS] for column in block.columns])
    some = values[:, :: 1 + 2 * (values.shape[1] // 512)]  # A few hundred give a median that is near enough.
    shift = np.partition(some, middle := some.shape[1] // 2)[:, middle]
    largest = np.abs(values - shift[:, None]).max(axis=1)
    units = np.where((largest > 1e30) | (largest < 1e-30), 1 / power_of_two(largest), 1.0)
    return shift, units, (values == np.floor(values)).all(axis=1)


def _shifted(shift: Floats, units: Floats, block: Block, values: Sequence[Floats | None]) -> MappedRows:
    """The block's columns, and then these values."""
    columns = [*block.columns, *(ones(block.rows.size) if part is None else part for part in values)]
    matrix = np.diag(np.append(units, [1.0] * len(values)))
    return MappedRows(columns, np.append(shift, [0.0] * len(values)), matrix, block.root_total_weights)


def _gram(groupings: Sequence[Grouping], shift: Floats, units: Floats, block: Block) -> Floats:
    """The effects' slopes come last, and only for the fingerprint."""
    slopes = (variable for grouping in groupings for variable in grouping.variables(block.rows))
    return kernels.gram(_shifted(shift, units, block, [None, *slopes]))


def _by_level(
    groupings: Sequence[Grouping], shift: Floats, units: Floats, block: Block
) -> tuple[Floats, list[GroupSums]]:
    width, sums = len(shift), []
    for grouping in groupings:
        levels, values = measured(grouping, block.rows)
        left, right = np.divmod(np.arange(len(values) * (width + len(values))), width + len(values))
        sums.append(GroupSums.of(grouping.count, (left + width, right), levels, _shifted(shift, units, block, values)))
    return _gram(groupings, shift, units, block), sums


def _whitening(own: Floats) -> Floats:
    """For each level, the upper triangular W such that W′GW is I, with zeros for a slope that adds nothing."""
    ranks = own.shape[1]
    matrix = np.zeros((ranks, ranks, len(own)))
    gram = own.transpose(1, 2, 0)
    for j in range(ranks):
        overlaps = np.einsum("abl,al->bl", matrix[:j, :j], gram[:j, j])
        pivot = gram[j, j] - (overlaps**2).sum(axis=0)
        matrix[:j, j], matrix[j, j] = -np.einsum("abl,bl->al", matrix[:j, :j], overlaps), 1.0
        matrix[:, j] /= np.sqrt(np.where(pivot > 1e-12 * gram[j, j], pivot, np.inf))
    return matrix


def _within(layout: Layout, tables: Sequence[Sequence[Floats]], block: Block) -> Block:
    columns = layout.subtract(tables, block.rows, block.columns)
    return replace(block, columns=list(columns), exact=None, original=block.observed)


@dataclass(eq=False)
class Absorber:
    """The effects of one sample and its weights."""

    layout: Layout
    sample: Sample
    _own: list[Floats] | None = None
    _owners: dict[tuple[tuple[str, ...], str], Integers | None] = field(default_factory=dict)

    @property
    def spools(self) -> bool:
        return isinstance(self.sample.table, StreamTable)

    def _sums(self, sample: Sample, shift: Floats, units: Floats) -> _Sums:
        def merge(
            left: tuple[Floats, list[GroupSums]], right: tuple[Floats, list[GroupSums]]
        ) -> tuple[Floats, list[GroupSums]]:
            return left[0] + right[0], list(map(GroupSums.merge, left[1], right[1]))

        def finish(summary: tuple[Floats, list[GroupSums]]) -> tuple[Floats, list[Floats]]:
            return summary[0], [sums.settled() for sums in summary[1]]

        groupings, width = self.layout.groupings, len(shift)
        gram, found = sample.run(
            Reduction(partial(_by_level, groupings, shift, units), merge, finish, groupings[0].count)
        )
        tables = [table.reshape(g.count, 1 + len(g.anchors), -1) for table, g in zip(found, groupings, strict=True)]
        sums = _Sums(gram, [table[:, :, :width] for table in tables], [table[:, :, width:] for table in tables])
        self._own = self._own or [part.copy() for part in sums.own]
        return sums

    @property
    def own(self) -> list[Floats]:
        """For each effect, the cross-products of its parts in each level."""
        return (
            self._own
            or self._sums(
                self.sample.derive(lambda block: block.with_columns([], weighted=True)), np.empty(0), np.empty(0)
            ).own
        )

    @cached_property
    def whitening(self) -> Floats:
        """From A's values to an orthonormal basis of them, as (value, basis, level)."""
        return _whitening(self.own[0])

    @cached_property
    def cells(self) -> Cells:
        layout, sizes = self.layout, self.layout.groupings[0].sizes
        assert sizes is not None
        sorter = Sorter(sizes, self.spools)
        found = self.sample.each(partial(layout.entries, self.whitening))
        sorter.add(((levels, fields) for levels, *fields in found), self.sample.executor.threads)
        basis, columns, values = sorter.fields
        return Cells(sorter.bounds, basis, columns, values, layout.starts[-1])

    @cached_property
    def equations(self) -> Equations | None:
        layout = self.layout
        if not layout.parts:
            return None
        starts, firsts = layout.starts, [layout.parts.index(grouping) for grouping in layout.groupings[1:]]
        dense = starts[-1] <= DENSE_COLUMNS or (
            self.sample.row_counts.rows <= DENSE_ROWS and starts[-1] <= DENSE_ROWS // 2
        )
        if (sets := layout.parts[0].averaged) is not None and not (dense := starts[-1] <= DENSE_ROWS // 2):
            raise LeastwiseError(f"An event study takes up to {DENSE_ROWS // 2:,} effects beside the largest one's.")
        border = starts[-1] if dense else max(starts[first] for first in firsts if starts[first] <= BORDER)
        large = [
            (f, slice(starts[f], starts[f + 1]), bool(layout.parts[f].anchors)) for f in firsts if starts[f] >= border
        ]
        lengths = np.concatenate([np.einsum("ljj->jl", own).ravel() for own in self.own[1:]])
        equations = Equations(self.cells, lengths, border, large, self.sample.executor.threads)
        if sets is not None:
            masses = lengths[: len(sets), None] * (sets[:, None] == np.unique(sets[1:]))
            masses[0] = -masses.sum(axis=0)
            equations.restrict(np.pad(masses / masses[0], ((0, border - len(sets)), (0, 0))))
        return equations

    @cached_property
    def rank(self) -> int:
        """Of all the effects' columns."""
        return int(np.count_nonzero(np.einsum("jjl->jl", self.whitening))) + (
            self.equations.rank[0] if self.equations else 0
        )

    def _effects(self, sums: _Sums, goals: Floats) -> tuple[list[list[Floats]], Floats]:
        """Each part's effects for every four columns, and the cross-products that they explain."""
        whitening, equations, width = self.whitening, self.equations, len(goals)
        ranks, others, tables = len(whitening), np.empty((0, width)), []
        lanes = [
            absorbing.mix(whitening, None, part.reshape(ranks, -1))
            for part in in_lanes(sums.by_level[0].swapaxes(0, 1))
        ]
        along = lanes[0].reshape(-1, LANES) if len(lanes) == 1 else np.hstack([p.reshape(-1, LANES) for p in lanes])
        explained = (along.T @ along)[:width, :width]
        if equations:
            right = np.concatenate([part.swapaxes(0, 1).reshape(-1, width) for part in sums.by_level[1:]])
            right += np.hstack([equations.sweep(None, part) for part in lanes])[:, :width]
            others = equations.solve(right, goals)
            explained += right.T @ others
        for start, own, rest in zip(range(0, width, LANES), lanes, in_lanes(others), strict=True):
            if equations:
                image = equations.sweep(rest, fitted := np.empty_like(own), back=not self.exact)
                own -= fitted
                if image.size:  # With this, an iteration's error enters only as its square.
                    span = slice(start, min(start + LANES, width))
                    explained[span] += (right[:, span] - image[:, : span.stop - start]).T @ others
            effects = absorbing.mix(whitening, None, own, lower=True).reshape(ranks, -1, LANES)
            tables.append([*effects, *np.split(rest, self.layout.starts[1:])[:-1]])
        return tables, (explained + explained.T) / 2

    def within(self, sample: Sample, precise: bool = False, outcomes: int = 1) -> Within:
        """`sample` has the rows and the weights of this one's. Its last columns are outcomes, which never meet."""
        shift, units, whole_numbers = sample.pilot(_pilot)
        sums = self._sums(sample, shift, units)
        width = len(shift)
        gram, totals, mass = sums.gram[:width, :width], sums.gram[:width, width], sums.gram[width, width]
        squares = gram.diagonal()
        tables, explained = self._effects(sums, 1e-17 * squares)

        def restore(tables: list[list[Floats]], offset: Floats) -> None:
            for parts, unit, start in zip(tables, in_lanes(1 / units[None]), in_lanes(offset[None]), strict=True):
                for table in parts if (units != 1).any() else ():
                    table *= unit
                parts[0].reshape(-1)[:] += np.tile(start[0], len(parts[0]))

        restore(tables, shift)
        found = sample.derive(partial(_within, self.layout, tables))
        sizes, known = np.sqrt(np.where(squares > 0, squares, 1.0)), None
        shares, k = (gram - explained) / sizes / sizes[:, None], len(sizes) - outcomes
        regressions = ([*range(k), outcome] for outcome in range(k, len(sizes)))
        left = min(np.linalg.eigvalsh(shares[np.ix_(own, own)])[0] for own in regressions)
        # Large offsets and columns that the effects nearly span leave errors which a solve on the remainder removes.
        if precise or (np.abs(shift * units) * np.sqrt(mass) > 1e3 * sizes).any() or left < _CANCELLING:
            more = self._effects(self._sums(found, 0 * shift, units), 1e-28 * squares)[0]
            restore(more, 0 * shift)
            found = found.derive(partial(_within, self.layout, more))
            tables = [[a + b for a, b in zip(*pair, strict=True)] for pair in zip(tables, more, strict=True)]
        elif left > _SOUND and (units == 1).all() and sample.row_counts.rows > _WORTH_A_PASS:
            known = gram - explained
        centred = np.sqrt(np.maximum(squares - totals**2 / mass, 0.0)) / units
        noise = (1e-14 if self.exact else 1e-11) * np.sqrt(squares) / units
        groupings = self.layout.groupings
        fingerprint = DataFingerprint.of(
            sample, Reduction(partial(_gram, groupings, shift, units), groups=groupings[0].count), sums.gram
        )
        means = shift + totals / mass / units
        return Within(self, found, fingerprint, tables, known, float(mass), means, centred, whole_numbers, noise)

    @property
    def exact(self) -> bool:
        """Whether S⁺ is known, so that leverages need no stand-in."""
        return not (self.equations and self.equations.large)

    @cached_property
    def leverages(self) -> Floats:
        """What the effects add to the leverage of each of the table's rows."""
        layout, whitening, equations = self.layout, self.whitening, self.equations
        if equations:
            found = absorbing.leverages(self.cells, equations.inverse, equations.beyond)
            free = self.cells.bounds[:-1].copy()
        pieces = []
        for positions, counts, (levels, own, *_) in self.sample.each(
            lambda b: (b.rows.positions, b.frequencies, layout.entries(whitening, b))
        ):
            if equations:
                values = capped(*found[:, absorbing.places(levels, free)])
            else:
                values = (spelt_out(whitening, levels, own) ** 2).sum(axis=0)
            pieces.append((positions, values / counts))
        leverages = np.zeros(pieces[-1][0][-1] + 1)
        for positions, values in pieces:
            leverages[positions] = values
        return leverages

    def owners(self, grouping: Grouping, column: str) -> Integers | None:
        """If each level of the effect lies within one cluster of the column, those clusters' codes."""
        if column in grouping.effect.columns:
            return grouping.labels()[grouping.effect.columns.index(column)]
        if (key := (grouping.effect.columns, column)) not in self._owners:
            self._owners[key] = self.by_level(grouping, lambda block: block.rows.codes[column])
        return self._owners[key]

    def by_level(self, grouping: Grouping, values_of: Callable[[Block], Any]) -> Any:
        """Return each level's value, if all its rows have the same one, and else None. No value may be negative."""

        def read(block: Block) -> tuple[Integers, Any]:
            return grouping.levels(block.rows.codes), values_of(block)

        table = None
        # The first few rows mostly settle it.
        for levels, values in chain([self.sample.pilot(read)], self.sample.each(read)):
            table = np.full(grouping.count, -1, np.result_type(values, np.int64)) if table is None else table
            before = table.take(levels)
            table[levels] = values
            if (table.take(levels) != values).any() or ((before >= 0) & (before != values)).any():
                return None
        return table

    def fit(self, sample: Sample, width: int) -> list[list[Floats]]:
        """Return the effects of a sample's columns, as `Layout.subtract` takes them. They must be of ordinary size."""
        sums = self._sums(sample, np.zeros(width), np.ones(width))
        return self._effects(sums, 1e-17 * sums.gram.diagonal()[:width])[0]

    def counted(self, clusters: Sequence[str], fewest: int) -> int:
        """The effects that CR1 counts: not the intercepts of those nested in a cluster, but then 1 for them all."""
        groupings = (grouping for grouping in self.layout.groupings if grouping.count >= fewest)
        nested = [g for g in groupings if any(self.owners(g, column) is not None for column in clusters)]
        if len(nested) < 2:
            return self.rank - sum(grouping.count - 1 for grouping in nested)
        plain = [replace(g, effect=g.effect._replace(slopes=()), anchors=()) for g in nested]
        return self.rank - Absorber(Layout.of(plain), self.sample).rank + 1


def capped(near: Floats, far: Floats) -> Floats:
    """A leverage of which the part `far` is only a stand-in, and so must not bring it close to 1."""
    return np.minimum(near + far, np.maximum(near, MOST_GUESSED))
