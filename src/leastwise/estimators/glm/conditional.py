"""The conditional logit, which takes each level's number of ones as given and so needs no effect for it.

It is Chamberlain's (1980) estimator, by the steps of the plain logit. In place of μ stands π, a row's chance of a 1
given its level's total. The information π (1 − π) / (1 − Σs²), where s are the rows' shares of their level's
Σπ (1 − π), is our own approximation. It affects the steps and the robust variances, but not where the steps end.

A level's rows must meet, so this holds a few numbers for each row of the table.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.estimators.glm.families import LARGEST_EXPONENT, LOGIT_FAMILY, RowTerms
from leastwise.estimators.glm.newton import Index, Terms
from leastwise.estimators.solver.solution import Solution
from leastwise.execution.threads import ordered_map

MOST_ROWS_CONDITIONED = 100  # A larger level has an effect of its own, whose bias is small and is corrected.

_VALUES_AT_ONCE = 1 << 18  # in the table of chances of one batch of levels, so that it stays in the cache
_LEAST_INFORMATION = 1e-12
_MODEST_INDEX = 10.0  # Within this of their mean, 100 rows cannot make the chance of their total underflow.
_IMAGINARY_STEP = 1e-30


class _Batch(NamedTuple):
    """Some levels that have as many rows each, and as many ones."""

    positions: Integers  # of their rows in the table, as (row, level)
    outcomes: Floats  # in the same shape
    ones: int


def _centred(index: Floats, ones: int) -> Floats:
    """Return an index as (row, level), with a constant added in each level that keeps its total from being unlikely.

    Any constant gives the same conditional chances, and this keeps them from underflowing.
    """
    centred = index - index.mean(axis=0) + np.log(ones / (len(index) - ones))
    if np.abs(centred).max() < _MODEST_INDEX:
        return centred
    # Then 0 is put between the rows that are likeliest to be the ones and all the others.
    ordered = np.sort(index, axis=0)
    return (index - (ordered[-ones] + ordered[-ones - 1]) / 2).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)


def conditional_chances(centred: Any, ones: int) -> tuple[Any, Any, Any]:
    """Return each row's chance of a 1 given its level's total, its chance of a 0 without that, and the total's chance.

    The index is (row, level), and may be complex. The total's distribution is built up a row at a time from each end.
    """
    rows, levels = centred.shape
    odds = np.exp(centred)
    misses = 1 / (1 + odds)
    hits = odds * misses

    before = np.zeros((rows, ones, levels), centred.dtype)  # the chance of so many ones among the earlier rows
    before[0, 0] = 1
    for row in range(rows - 1):
        np.multiply(before[row], misses[row], out=before[row + 1])
        before[row + 1, 1:] += before[row, :-1] * hits[row]
    after = np.zeros((ones, levels), centred.dtype)  # the chance that the later rows bring so many to the total less 1
    after[-1] = 1
    joint = np.empty_like(hits)
    for row in reversed(range(rows)):
        joint[row] = hits[row] * np.einsum("cl,cl->l", before[row], after)
        carried = after[1:] * hits[row]
        after *= misses[row]
        after[:-1] += carried
    of_total = joint.sum(axis=0) / ones
    return joint / of_total, misses, of_total


def _terms_of_batch(index: Floats, batch: _Batch) -> RowTerms:
    # The work grows with the number of ones, so where they are the more common the zeros are counted.
    rows = len(batch.positions)
    sign, outcomes, ones = (
        (1, batch.outcomes, batch.ones) if 2 * batch.ones <= rows else (-1, 1 - batch.outcomes, rows - batch.ones)
    )
    centred = _centred(sign * index[batch.positions], ones)
    chances, misses, of_total = conditional_chances(centred, ones)
    variances = np.maximum(chances * (1 - chances), _LEAST_INFORMATION)
    shares = variances / variances.sum(axis=0)
    information = variances / np.maximum(1 - np.square(shares).sum(axis=0), _LEAST_INFORMATION)
    # A level's scores sum to 0. If left in, their rounding would move the index of a level with little information.
    scores = outcomes - chances
    scores -= shares * scores.sum(axis=0)
    log_likelihood = outcomes * centred + np.log(misses) - np.log(of_total) / rows
    return RowTerms(sign * scores, information, log_likelihood)


def _looked_up(terms: RowTerms, block: Block, index: Floats) -> RowTerms:
    positions = block.rows.positions
    return RowTerms(*(values[positions] for values in terms))


def _levels_and_outcomes(grouping: Grouping, block: Block) -> tuple[Integers, Integers, Floats]:
    return block.rows.positions, grouping.levels(block.rows.codes), np.array(block.columns[-1])


def _with_positions(values_of: Callable[[Block], Floats], block: Block) -> tuple[Integers, Floats]:
    return block.rows.positions, values_of(block)


def _whole_index(index: Index, block: Block) -> Floats:
    return index(block)[0]


@dataclass(frozen=True, eq=False)
class ConditionalLogit:
    """The levels of one effect, arranged for finding their rows' terms."""

    sample: Sample
    size: int  # of the table, up to its last row that is used
    batches: list[_Batch]
    large_positions: Integers  # of the rows in levels that are too large to condition on
    large_outcomes: Floats

    @staticmethod
    def of(sample: Sample, grouping: Grouping) -> "ConditionalLogit":
        """Return the arrangement of a sample in which every level has both outcomes."""
        pieces = zip(*sample.each(partial(_levels_and_outcomes, grouping)), strict=True)
        positions, levels, outcomes = map(np.concatenate, pieces)
        by_level = np.argsort(levels, kind="stable")
        sizes = np.bincount(levels)
        starts = sizes.cumsum() - sizes
        batches = []
        for rows, ones, alike in _alike_levels(sizes, np.bincount(levels, outcomes).astype(np.int64)):
            places = by_level[starts[alike] + np.arange(rows)[:, None]]
            batches.append(_Batch(positions[places], outcomes[places], ones))
        is_large = (sizes > MOST_ROWS_CONDITIONED)[levels]
        return ConditionalLogit(sample, int(positions[-1]) + 1, batches, positions[is_large], outcomes[is_large])

    @property
    def level_count(self) -> int:
        """How many levels are conditioned on, and so have no effect of their own."""
        return sum(batch.positions.shape[1] for batch in self.batches)

    def _gathered(self, sample: Sample, values_of: Callable[[Block], Floats], count: int = 1) -> Floats:
        """Return some values for each row of the table, as (value, position)."""
        gathered = np.zeros((count, self.size))
        for positions, values in sample.each(partial(_with_positions, values_of)):
            gathered[:, positions] = values
        return gathered

    def terms_at(self, index: Index) -> Terms:
        """Return the rows' terms at an index."""
        (whole,) = self._gathered(self.sample, partial(_whole_index, index))
        terms = np.zeros((3, self.size))

        def fill(batch: _Batch) -> None:
            for values, part in zip(terms, _terms_of_batch(whole, batch), strict=True):
                values[batch.positions] = part

        for _ in ordered_map(fill, self.batches, self.sample.executor.threads):
            pass
        terms[:, self.large_positions] = LOGIT_FAMILY.expected(self.large_outcomes, whole[self.large_positions])
        return partial(_looked_up, RowTerms(*terms))

    def variance(self, sample: Sample, index: Index, solution: Solution) -> Floats:
        """Return the inverse of the exact information about θ.

        That is Q′ times the derivative of π along each column of Q. A small imaginary step gives it with no
        cancellation (Squire and Trapp 1998).
        """
        (whole,) = self._gathered(sample, partial(_whole_index, index))
        q = self._gathered(solution.sample, solution.basis.unweighted, solution.k + 1)[:-1]
        large = q[:, self.large_positions]
        information = (
            large * LOGIT_FAMILY.expected(self.large_outcomes, whole[self.large_positions]).information @ large.T
        )
        for batch in self.batches:
            columns = q[:, batch.positions]
            centred = _centred(whole[batch.positions], batch.ones)
            for position, column in enumerate(columns):
                chances, _, _ = conditional_chances(centred + _IMAGINARY_STEP * 1j * column, batch.ones)
                information[position] += np.tensordot(columns, chances.imag) / _IMAGINARY_STEP
        return np.asarray(np.linalg.inv((information + information.T) / 2), float)


def _alike_levels(sizes: Integers, ones: Integers) -> Iterator[tuple[int, int, Integers]]:
    """Yield the number of rows and of ones in some small levels that share both, and those levels."""
    kinds = sizes * (MOST_ROWS_CONDITIONED + 1) + ones
    small = np.flatnonzero(sizes <= MOST_ROWS_CONDITIONED)
    ordered = small[np.argsort(kinds[small], kind="stable")]
    for alike in np.split(ordered, np.flatnonzero(np.diff(kinds[ordered])) + 1):
        if len(alike):
            rows = int(sizes[alike[0]])
            count = int(ones[alike[0]])
            at_once = max(_VALUES_AT_ONCE // (rows * min(count, rows - count)), 1)
            for start in range(0, len(alike), at_once):
                yield rows, count, alike[start : start + at_once]
