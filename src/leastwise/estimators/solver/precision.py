"""How much rounding the columns hold, and what a change of basis makes of it.

This decides two things: whether float64 will do for the passes, and whether what is left of a column is only noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.sample import FIRST_ROWS, Sample
from leastwise.estimators.solver.basis import Basis
from leastwise.estimators.solver.digits import last_place
from leastwise.estimators.solver.starting_values import whole_numbers
from leastwise.sources.table import DOUBLE_ROUNDING

_LAST_BIT = 1e-15  # the relative noise that a stored column is granted
_DOUBLE_DOUBLE_NOISE = 1e-21  # and that any column is, before its shift
# A combination of columns must be this much smaller than its parts before their digits are looked at.
_NEARLY_DEPENDENT = 1e5


class Dependence(NamedTuple):
    """A combination of the regressors that vanishes, and for which one of them is dropped."""

    combination: Floats  # (p,), of the shifted regressors
    noise: float  # the length that rounding alone would give it


def magnified(basis: Basis, errors: Floats) -> Floats:
    """Return the length of the error in each column of the basis, given those of independent errors in [X y]."""
    scaled = basis.matrix.high * errors[:, None]
    return np.sqrt(np.einsum("ij,ij->j", scaled, scaled))


@dataclass(eq=False)
class ColumnPrecision:
    """What is known of the size and the rounding of each column of [X y]. Every array is (p + 1,)."""

    sample: Sample
    rounding: Floats  # the relative rounding of the column's inputs
    computed: Flags  # whether it is computed from them, so that double-double would add digits
    least_noise: Floats  # the length of the error that absorbing may have left in it
    least_lengths: Floats  # its length before any effects were taken out
    lengths: Floats  # its length after the shift, once a first pass has measured that
    unshifted_lengths: Floats  # a bound on its length before the shift

    @staticmethod
    def of(
        sample: Sample, width: int, rounding: Floats | None, computed: Flags | None, within: Within | None
    ) -> "ColumnPrecision":
        """Return the precision of so many columns, which by default are doubles that were stored as they are."""
        double_rounding = np.full(width, DOUBLE_ROUNDING)
        if rounding is None:
            rounding = double_rounding
        if computed is None or within:
            computed = np.zeros(width, dtype=bool)
        least_noise = np.zeros(width)
        least_lengths = np.zeros(width)
        if within:  # What is left of a column is judged against the column as it was.
            least_noise = within.floor(rounding)
            least_lengths = within.lengths
            rounding = double_rounding
        return ColumnPrecision(sample, rounding, computed, least_noise, least_lengths, np.zeros(width), np.zeros(width))

    def record_lengths(self, kept: Flags, lengths: Floats, shift: Floats) -> None:
        """Note the lengths of the shifted columns that are still kept."""
        self.lengths[kept] = lengths
        self.unshifted_lengths = self.lengths + np.abs(shift) * self.lengths[0]

    def noise_floor(self, basis: Basis) -> Floats:
        """Return the cross-products, in the basis, of the noise that every column is granted."""
        last_bit = np.where(self.computed, 0.0, _LAST_BIT * self.lengths)
        stored = np.maximum(last_bit, self.least_noise)
        errors = np.maximum(stored, _DOUBLE_DOUBLE_NOISE * self.unshifted_lengths)
        noise = basis.matrix.high * errors[:, None]
        return noise.T @ noise

    def input_noise(self, basis: Basis) -> Floats:
        """Return the length of the error that the inputs' rounding puts in each column of the basis."""
        return magnified(basis, self.rounding * self.unshifted_lengths)

    def float64_losses(self, basis: Basis) -> Floats:
        """Return the multiples of the unit roundoff that float64 loses in forming each column of the basis."""
        return magnified(basis, np.where(self._rounded_by_float64, self.unshifted_lengths, self.lengths))

    @cached_property
    def _rounded_by_float64(self) -> Flags:
        """The computed columns, less the products of whole numbers, such as the square of a year, which are exact."""
        if not self.computed.any():
            return self.computed
        return self.computed & ~self.sample.on_first_rows(whole_numbers)

    def regressor_sizes(self) -> Floats:
        """Return a positive length for each regressor, against which what is left of it can be judged."""
        sizes = np.where(self.unshifted_lengths > 0, self.unshifted_lengths, 1.0)
        sizes = np.where(self.lengths > 0, self.lengths, sizes)
        return np.maximum(sizes, self.least_lengths)[:-1]

    def rounded_dependence(self, basis: Basis, sample: Sample) -> tuple[int, Dependence] | None:
        """Find the first column of Q that is nothing but the rounding of saved digits, and return its position too.

        Shares that sum to 1, and were saved with six digits, give such a column.
        """
        is_stored = ~self.computed
        of_stored = magnified(basis, self.lengths * is_stored)[:-1]
        if of_stored.max() < _NEARLY_DEPENDENT:
            return None
        # Powers and products move with their inputs, so the inputs' digits say nothing of a dependence among them.
        of_computed = magnified(basis, self.lengths * self.computed)[:-1]
        is_nearly_dependent = of_stored > np.maximum(_NEARLY_DEPENDENT, 100 * of_computed)

        def summarise(block: Block) -> tuple[float, list[Floats]]:
            q = basis.unweighted(block)[:-1]
            return block.total_weights_or_ones.sum(), [np.abs(q).max(axis=1)]

        last_places = sample.on_first_rows(_last_places)
        total_weight, largest_by_block = sample.total(summarise)
        # Rounding to a unit u leaves an error of variance u² / 12.
        errors = np.sqrt([total_weight * np.mean(units**2) / 12 for units in last_places])
        noise = magnified(basis, np.where(is_stored, errors, 0.0))[:-1]
        # Rounding must account for what is left in every row, and not only on average.
        coarsest = np.array([units.max() for units in last_places]) * is_stored
        largest_error = coarsest @ np.abs(basis.matrix.high[:, :-1])
        is_noise_in_every_row = np.max(largest_by_block, axis=0) <= 0.75 * largest_error

        positions = np.flatnonzero(is_nearly_dependent & (noise > 0.5) & is_noise_in_every_row)
        if not len(positions):
            return None
        first = int(positions[0])
        return first, Dependence(basis.matrix.high[:-1, first], float(noise[first]))


def _last_places(block: Block) -> list[Floats]:
    return [last_place(column[:FIRST_ROWS]) for column in block.columns]
