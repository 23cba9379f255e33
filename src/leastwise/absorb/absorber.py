"""Taking the effects out of a sample's columns, which are never held whole.

One pass sums each column by level. A is eliminated exactly, level by level, and what is left for B is solved on a table
of its cells. Later passes subtract the effects from each block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.arrangement import EffectTables, Layout, spelt_out
from leastwise.absorb.equations import Equations
from leastwise.absorb.level_sums import ColumnScales, LevelSums, block_gram, first_scales, level_sums
from leastwise.absorb.rank import LargeEffect
from leastwise.absorb.structure import EffectStructure
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.fingerprint import DataFingerprint, FirstCrossProducts
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import Reduction
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import LANES, Cells, in_lanes

# B is solved for directly if it has at most so many columns, or the sample at most so many rows.
DENSE_COLUMNS = 2000
DENSE_ROWS = 10_000
BORDER = 128  # Otherwise only its small effects are, up to so many columns.
MOST_GUESSED = 0.95  # the leverage past which a stand-in is not believed

_FIRST_GOAL = 1e-17  # the squared error that a solve may leave, as a share of a column's sum of squares
_SECOND_GOAL = 1e-28  # the same for a second solve, on what the first left
_CANCELLING = 1e-5  # If the effects leave less than this share of a sum of squares, they are solved for again.
_FAR_FROM_ZERO = 1e3  # So they are if a column's mean is this many times its spread.
# If they leave over this share, and there are over so many rows, what is left is found by subtraction, with no pass.
_SOUND = 3e-3
_WORTH_A_PASS = 50_000
_NULL_SLOPE = 1e-12  # the share of its squares that a slope must keep within a level, once the earlier parts are out


class Within(NamedTuple):
    """A sample with the effects taken out of its columns. The last four arrays have a value for each column."""

    effects: "Absorber"
    sample: Sample
    fingerprint: DataFingerprint
    tables: EffectTables
    gram: Floats | None  # of its columns, if that is known to nearly every digit
    total_weight: float  # of all rows
    means: Floats  # of the columns as they were
    lengths: Floats  # of the same, about their means
    whole_numbers: Flags  # whether their first rows were all whole
    noise: Floats  # the length that the solve's own error may have

    def pick(self, indices: list[int]) -> "Within":
        """Return some of the columns, without their effects."""
        return self._replace(
            sample=self.sample.pick(indices),
            tables=[],
            gram=None if self.gram is None else self.gram[np.ix_(indices, indices)],
            means=self.means[indices],
            lengths=self.lengths[indices],
            whole_numbers=self.whole_numbers[indices],
            noise=self.noise[indices],
        )

    def part(self, sample: Sample, indices: list[int]) -> "Within":
        """Return some of the columns with their effects, given a sample that holds just those as they were."""
        chosen = []
        for of_part in zip(*self.tables, strict=True):
            columns = [of_part[index // LANES][:, index % LANES] for index in indices]
            chosen.append(in_lanes(np.column_stack(columns)))
        tables = [list(parts) for parts in zip(*chosen, strict=True)]
        return self.pick(indices)._replace(sample=self.effects.less(sample, tables), tables=tables)

    @property
    def squares(self) -> FirstCrossProducts | None:
        """The cross-products that spare the solver its first pass, if they are known."""
        return None if self.gram is None else FirstCrossProducts(np.zeros(len(self.gram)), self.gram, self.fingerprint)

    def floor(self, rounding: Floats | float) -> Floats:
        """Return how long each column may be if the effects span it, given the relative rounding of its inputs."""
        whole_lengths = np.hypot(self.lengths, np.sqrt(self.total_weight) * self.means)
        return np.maximum(self.noise, rounding * whole_lengths * ~self.whole_numbers)


def whitening_of(level_grams: Floats) -> Floats:
    """Return for each level the upper triangular W that makes W′GW = I, with zeros for a slope that adds nothing."""
    levels, ranks, _ = level_grams.shape
    matrix = np.zeros((ranks, ranks, levels))
    gram = level_grams.transpose(1, 2, 0)
    for j in range(ranks):  # Gram–Schmidt, in all levels at once
        overlaps = np.einsum("abl,al->bl", matrix[:j, :j], gram[:j, j])
        pivot = gram[j, j] - (overlaps**2).sum(axis=0)
        matrix[:j, j] = -np.einsum("abl,bl->al", matrix[:j, :j], overlaps)
        matrix[j, j] = 1.0
        matrix[:, j] /= np.sqrt(np.where(pivot > _NULL_SLOPE * gram[j, j], pivot, np.inf))
    return matrix


def _less_effects(layout: Layout, tables: EffectTables, block: Block) -> Block:
    columns = layout.subtract(tables, block.rows, block.columns)
    return replace(block, columns=list(columns), exact=None, original=block.observed)


def _unscale(tables: EffectTables, scales: ColumnScales) -> None:
    """Turn the effects of scaled columns into those of the columns as they are, in place."""
    is_rescaled = (scales.units != 1).any()
    for parts, factors, shift in zip(
        tables, in_lanes(1 / scales.units[None]), in_lanes(scales.shift[None]), strict=True
    ):
        if is_rescaled:
            for table in parts:
                table *= factors
        intercepts = parts[0]
        intercepts.reshape(-1)[:] += np.tile(shift[0], len(intercepts))


def _least_share_left(left_gram: Floats, lengths: Floats, outcomes: int) -> float:
    """Return the least share of its squares that any combination of the regressors and one outcome keeps."""
    shares = left_gram / lengths / lengths[:, None]
    k = len(lengths) - outcomes
    regressions = ([*range(k), outcome] for outcome in range(k, len(lengths)))
    return min(np.linalg.eigvalsh(shares[np.ix_(columns, columns)])[0] for columns in regressions)


def capped(near: Floats, far: Floats) -> Floats:
    """Return a leverage of which the part `far` is only a stand-in, and so must not bring it close to 1."""
    return np.minimum(near + far, np.maximum(near, MOST_GUESSED))


@dataclass(eq=False)
class Absorber:
    """The effects of one sample under its weights. For other weights, `reweighted` gives another absorber."""

    structure: EffectStructure
    sample: Sample
    _level_grams: list[Floats] | None = None

    @staticmethod
    def of(groupings: Sequence[Grouping], sample: Sample) -> "Absorber":
        """Return the absorber of these effects in a sample."""
        return Absorber(EffectStructure(Layout.of(groupings), sample), sample)

    def reweighted(self, sample: Sample) -> "Absorber":
        """Return the absorber of the same rows under a sample's weights. It sorts and connects no level again."""
        return Absorber(self.structure, sample)

    @property
    def layout(self) -> Layout:
        """The order of the effects and of their columns."""
        return self.structure.layout

    @property
    def spools(self) -> bool:
        """Whether large arrays of the rows go to a temporary file."""
        return self.structure.spools

    def owners(self, grouping: Grouping, column: str) -> Integers | None:
        """Return the code of the cluster that holds each level of an effect, or None if some level lies in two."""
        return self.structure.owners(grouping, column)

    def by_level(self, grouping: Grouping, values_of: Callable[[Block], Any]) -> Any:
        """Return each level's value, if all its rows have the same one, and else None."""
        return self.structure.by_level(grouping, values_of)

    def _sums(self, sample: Sample, scales: ColumnScales) -> LevelSums:
        """Make the pass over a sample, which must have this absorber's rows and weights."""
        sums = level_sums(self.layout.groupings, sample, scales)
        if self._level_grams is None:
            self._level_grams = [grams.copy() for grams in sums.level_grams]
        # The smallest effect has the fewest totals to compare.
        smallest = min(1, len(sums.level_grams) - 1)
        change = np.abs(sums.level_grams[smallest][:, 0, 0] / self._level_grams[smallest][:, 0, 0] - 1).max()
        if change > 1e-9:
            raise LeastwiseError("The weights have changed since the effects were absorbed. Fit the model again.")
        return sums

    @property
    def level_grams(self) -> list[Floats]:
        """For each effect, the cross-products of its parts within each level, as (level, part, part)."""
        if self._level_grams is None:
            no_columns = self.sample.derive(lambda block: block.with_columns([], weighted=True))
            return self._sums(no_columns, ColumnScales.none(0)).level_grams
        return self._level_grams

    @cached_property
    def whitening(self) -> Floats:
        """The map from A's values to Φ, as (value, rank, level)."""
        return whitening_of(self.level_grams[0])

    @cached_property
    def cells(self) -> Cells:
        """The weighted rows of Φ and B, in the order of A's levels."""
        return self.structure.sorted_cells(self.sample.each(partial(self.layout.entries, self.whitening)))

    def _border(self) -> int:
        """Return how many of B's columns are solved for directly."""
        layout = self.layout
        width = layout.starts[-1]
        most_dense = DENSE_ROWS // 2
        if layout.parts[0].event_of_cell is not None:
            if width > most_dense:
                raise LeastwiseError(f"An event study takes up to {most_dense:,} effects beside the largest one's.")
            return width
        if width <= DENSE_COLUMNS or (self.sample.row_counts.rows <= DENSE_ROWS and width <= most_dense):
            return width
        starts = (layout.starts[layout.parts.index(grouping)] for grouping in layout.groupings[1:])
        return max(start for start in starts if start <= BORDER)

    @cached_property
    def equations(self) -> Equations | None:
        """The equations of B, unless there is only one effect."""
        layout = self.layout
        if not layout.parts:
            return None
        border = self._border()
        large = []
        for grouping in layout.groupings[1:]:
            part = layout.parts.index(grouping)
            if layout.starts[part] >= border:
                large.append(LargeEffect(part, slice(*layout.starts[part : part + 2]), bool(grouping.anchors)))
        lengths = np.concatenate([np.einsum("ljj->jl", grams).ravel() for grams in self.level_grams[1:]])
        event_of_cell = layout.parts[0].event_of_cell
        restrictions = None if event_of_cell is None else _averaging_restrictions(event_of_cell, lengths, border)
        return Equations(self.cells, lengths, border, large, self.structure, restrictions)

    @cached_property
    def rank(self) -> int:
        """The rank of all the effects' columns."""
        of_a = int(np.count_nonzero(np.einsum("jjl->jl", self.whitening)))
        return of_a + (self.equations.rank.value if self.equations else 0)

    @property
    def exact(self) -> bool:
        """Whether S⁺ is known, so that leverages need no stand-in."""
        return not (self.equations and self.equations.large)

    def _solve(self, sums: LevelSums, goals: Floats, start: Floats | None = None) -> tuple[EffectTables, Floats]:
        """Return the scaled columns' effects, and the cross-products that those explain.

        `goals` are the squared errors that an iteration may leave, and `start` is its guess at B's effects.
        """
        whitening = self.whitening
        equations = self.equations
        ranks = len(whitening)
        width = len(goals)
        # Φ′x, for every four columns
        on_a = [
            absorbing.mix(whitening, None, lanes.reshape(ranks, -1))
            for lanes in in_lanes(sums.by_level[0].swapaxes(0, 1))
        ]
        along = (
            on_a[0].reshape(-1, LANES) if len(on_a) == 1 else np.hstack([lanes.reshape(-1, LANES) for lanes in on_a])
        )
        explained = (along.T @ along)[:width, :width]
        of_b = np.empty((0, width))
        if equations:
            right = np.concatenate([table.swapaxes(0, 1).reshape(-1, width) for table in sums.by_level[1:]])
            right += np.hstack([equations.sweep(None, lanes) for lanes in on_a])[:, :width]  # now B̃′x
            of_b = equations.solve(right, goals, start)
            explained += right.T @ of_b
        tables = []
        for first, lanes_of_a, lanes_of_b in zip(range(0, width, LANES), on_a, in_lanes(of_b), strict=True):
            if equations:
                fitted = np.empty_like(lanes_of_a)
                image = equations.sweep(lanes_of_b, fitted, back=not self.exact)
                lanes_of_a -= fitted
                if image.size:  # With this, an iteration's error enters only as its square.
                    columns = slice(first, min(first + LANES, width))
                    explained[columns] += (right[:, columns] - image[:, : columns.stop - first]).T @ of_b
            of_a = absorbing.mix(whitening, None, lanes_of_a, lower=True).reshape(ranks, -1, LANES)
            tables.append([*of_a, *np.split(lanes_of_b, self.layout.starts[1:])[:-1]])
        return tables, (explained + explained.T) / 2

    def fit(self, sample: Sample, width: int) -> EffectTables:
        """Return the effects of a sample's columns, which must be of ordinary size and near 0 on average."""
        sums = self._sums(sample, ColumnScales.none(width))
        return self._solve(sums, _FIRST_GOAL * sums.gram.diagonal()[:width])[0]

    def less(self, sample: Sample, tables: EffectTables) -> Sample:
        """Return a sample whose columns have these effects taken off."""
        return sample.derive(partial(_less_effects, self.layout, tables))

    def _start(self, earlier: Within | None, units: Floats) -> Floats | None:
        """Return B's earlier effects as a guess at those of the scaled columns. A direct solve needs none."""
        if earlier is None or self.exact:
            return None
        ranks = len(self.whitening)
        return np.hstack([np.vstack(parts[ranks:]) for parts in earlier.tables])[:, : len(units)] * units

    def within(self, sample: Sample, precise: bool = False, outcomes: int = 1, start: Within | None = None) -> Within:
        """Return a sample with the effects taken out. It must have the rows and the weights of this absorber's.

        Its last columns are outcomes, which never meet. `precise` asks for every digit of the effects themselves.
        `start` is the result for similar columns or weights, from whose effects an iteration then sets out.
        """
        scales, whole_numbers = sample.on_first_rows(first_scales)
        shift, units = scales
        sums = self._sums(sample, scales)
        width = len(shift)
        gram = sums.gram[:width, :width]
        totals = sums.gram[:width, width]
        total_weight = sums.gram[width, width]
        squares = gram.diagonal()
        tables, explained = self._solve(sums, _FIRST_GOAL * squares, self._start(start, units))
        _unscale(tables, scales)
        remainder = self.less(sample, tables)

        lengths = np.sqrt(np.where(squares > 0, squares, 1.0))
        share_left = _least_share_left(gram - explained, lengths, outcomes)
        has_large_offset = (np.abs(shift * units) * np.sqrt(total_weight) > _FAR_FROM_ZERO * lengths).any()
        known_gram = None
        if precise or has_large_offset or share_left < _CANCELLING:
            # The first solve has then left errors, which a solve on the remainder removes.
            unshifted = ColumnScales(np.zeros(width), units)
            more = self._solve(self._sums(remainder, unshifted), _SECOND_GOAL * squares)[0]
            _unscale(more, unshifted)
            remainder = self.less(remainder, more)
            tables = [list(map(np.add, first, second)) for first, second in zip(tables, more, strict=True)]
        elif share_left > _SOUND and (units == 1).all() and sample.row_counts.rows > _WORTH_A_PASS:
            known_gram = gram - explained

        groupings = self.layout.groupings
        summarise = partial(block_gram, groupings, scales)
        squaring: Reduction[Block, Any, Any] = Reduction(summarise, groups=groupings[0].count)
        return Within(
            effects=self,
            sample=remainder,
            fingerprint=DataFingerprint.of(sample, squaring, sums.gram),
            tables=tables,
            gram=known_gram,
            total_weight=float(total_weight),
            means=shift + totals / total_weight / units,
            lengths=np.sqrt(np.maximum(squares - totals**2 / total_weight, 0.0)) / units,
            whole_numbers=whole_numbers,
            noise=(1e-14 if self.exact else 1e-11) * np.sqrt(squares) / units,
        )

    @cached_property
    def leverages(self) -> Floats:
        """What the effects add to the leverage of each of the table's rows."""
        layout = self.layout
        whitening = self.whitening
        equations = self.equations
        if equations:
            in_level_order = absorbing.leverages(self.cells, equations.inverse, equations.beyond)
            next_places = self.cells.bounds[:-1].copy()

        def read(block: Block) -> tuple[Integers, Floats, Integers, Floats | None]:
            levels, basis, _, _ = layout.entries(whitening, block)
            return block.rows.positions, block.frequencies, levels, basis

        pieces = []
        for positions, frequencies, levels, basis in self.sample.each(read):
            if equations:
                values = capped(*in_level_order[:, absorbing.places(levels, next_places)])
            else:
                values = (spelt_out(whitening, levels, basis) ** 2).sum(axis=0)
            pieces.append((positions, values / frequencies))
        last_positions, _ = pieces[-1]
        leverages = np.zeros(last_positions[-1] + 1)
        for positions, values in pieces:
            leverages[positions] = values
        return leverages

    def counted(self, clusters: Sequence[str], fewest: int) -> int:
        """Return the effects that CR1 counts: not the intercepts of those nested in a cluster, but 1 for them all.

        An effect with fewer levels than the `fewest` clusters cannot be nested.
        """
        nested = [
            grouping
            for grouping in self.layout.groupings
            if grouping.count >= fewest and any(self.owners(grouping, column) is not None for column in clusters)
        ]
        if len(nested) < 2:
            return self.rank - sum(grouping.count - 1 for grouping in nested)
        intercepts = [replace(grouping, effect=grouping.effect._replace(slopes=()), anchors=()) for grouping in nested]
        return self.rank - Absorber.of(intercepts, self.sample).rank + 1


def _averaging_restrictions(sets: Integers, lengths: Floats, border: int) -> Floats:
    """Return the combinations of B's effects that an event study holds at 0, as columns.

    Within each set of its cells, the weighted mean of the effects must be the effect of the first cell.
    """
    cell_weights = lengths[: len(sets), None] * (sets[:, None] == np.unique(sets[1:]))
    cell_weights[0] = -cell_weights.sum(axis=0)
    return np.pad(cell_weights / cell_weights[0], ((0, border - len(sets)), (0, 0)))
