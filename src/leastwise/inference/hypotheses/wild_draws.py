"""The draws of the wild bootstrap, found in one pass over the rows and with no refit.

A *unit* is a row or a cluster. It has the scores s = Q′e and the cross-products H = Q′Q of its own rows. The tested
contrasts C are orthonormal, and the estimates lie a gap d from the null. Under the null the unit's scores are s + HCd,
and a draw multiplies them by a random weight v. As in Roodman, Nielsen, MacKinnon and Webb (2019), a draw's statistic
then depends on the data only through sums over the units of v or v² times a few fixed numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.execution.reduction import add
from leastwise.execution.sums import GroupSums
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.scores import Scores, summable

_RUN = 64  # units that share a random stream, so that a unit's draws depend on its position and not on the blocks
_MOST_VALUES_AT_ONCE = 1 << 20  # in the array of HC for a batch of rows
_CLUSTERS_AT_ONCE = 64 * _RUN


class WildUnits(NamedTuple):
    """A batch of m rows or clusters, in increasing order, with what the bootstrap needs of each."""

    numbers: Integers  # (m,)
    counts: Floats | None  # (m,): how often each occurs, under frequency weights
    scores: Floats  # (m, k): s
    shifts: Floats  # (m, k, q): HC, by which the scores move as the null does
    squares: Floats  # (m,): e′e


@dataclass(frozen=True)
class WildDraws:
    """The random weights v of every unit in every draw. They are made when needed, and never all held."""

    values: Floats  # that v takes, each as likely as the others
    reps: int
    seed: int
    enumerated: bool = False  # whether the draws are every possible one, in place of a random sample

    def sums(self, units: WildUnits, linear: Floats, quadratic: Floats) -> tuple[Floats, Floats]:
        """Return Σ v × linear and Σ v² × quadratic over the units, with a row for each draw."""
        linear_sums = np.zeros((self.reps, linear.shape[1]))
        quadratic_sums = np.zeros((self.reps, quadratic.shape[1]))
        streams = units.numbers // _RUN if units.counts is None else units.numbers
        edges = [0, *(np.flatnonzero(np.diff(streams)) + 1), len(streams)]
        for start, stop in pairwise(edges):
            stream = int(streams[start])
            if units.counts is None:
                v, v_squared = self._for_run(stream, units.numbers[start:stop] % _RUN)
            else:
                v, v_squared = self._for_repeated_row(stream, int(units.counts[start]))
            linear_sums += v.T @ linear[start:stop]
            quadratic_sums += v_squared.T @ quadratic[start:stop]
        return linear_sums, quadratic_sums

    def _for_run(self, run: int, members: Integers) -> tuple[Floats, Floats]:
        """Return v and v² as (unit, draw), for some members of one run."""
        value_count = len(self.values)
        if self.enumerated:
            unit_count = round(np.log(self.reps) / np.log(value_count))
            choices = np.indices((value_count,) * unit_count).reshape(unit_count, -1)
        else:
            random = np.random.default_rng([self.seed, run])
            choices = random.integers(0, value_count, (_RUN, self.reps), np.uint8)
        v = self.values.take(choices)[members]
        if value_count == 2:  # Rademacher's v² is 1 in every draw, so one column serves them all.
            return v, np.ones((len(v), 1))
        return v, v * v

    def _for_repeated_row(self, row: int, count: int) -> tuple[Floats, Floats]:
        """Return Σv and Σv² as (1, draw) over the copies of a row, each of which has a weight of its own."""
        chances = np.full(len(self.values), 1 / len(self.values))
        tallies = np.random.default_rng([self.seed, row]).multinomial(count, chances, self.reps)
        return (tallies @ self.values)[None], (tallies @ self.values**2)[None]


@dataclass(frozen=True)
class WildT:
    """The t statistic of one contrast c, for every gap d at once.

    The restricted scores have two *parts*, s and Hc, which enter with the weights 1 and d. So a draw's estimate is
    linear in d and its variance is quadratic, and inverting the test needs no further pass.
    """

    contrasts: Floats  # (k, 1)

    def summarise(self, draws: WildDraws, units: WildUnits) -> tuple[Floats, ...]:
        """Return one batch's sums, which add over batches."""
        size = len(units.numbers)
        shifts = units.shifts[:, :, 0]
        parts = np.stack([units.scores, shifts], axis=1)  # (unit, part, k)
        along_c = parts @ self.contrasts[:, 0]  # (unit, part)
        times_shifts = along_c[:, :, None] * shifts[:, None]  # (unit, part, k)
        linear = np.hstack([parts.reshape(size, -1), times_shifts.reshape(size, -1)])
        quadratic = (along_c[:, :, None] * along_c[:, None]).reshape(size, -1)
        linear_sums, quadratic_sums = draws.sums(units, linear, quadratic)
        counted_shifts = shifts if units.counts is None else shifts * units.counts[:, None]
        return linear_sums, quadratic_sums, counted_shifts.T @ shifts

    def finish(self, sums: tuple[Floats, ...]) -> tuple[Floats, Floats]:
        """Return each draw's estimate by part, as (draw, 2), and its variance by pair of parts, as (draw, 2, 2).

        With restricted scores r, a draw moves θ by δ = Σ v r. Its variance is Σ (v c′r − c′Hδ)², expanded here.
        """
        linear_sums, quadratic_sums, shift_products = sums
        delta, times_shifts = linear_sums.reshape(len(linear_sums), 2, 2, -1).swapaxes(0, 1)  # each (draw, part, k)
        cross_terms = times_shifts @ delta.mT
        refit_terms = delta @ shift_products @ delta.mT
        variances = quadratic_sums.reshape(-1, 2, 2) - cross_terms - cross_terms.mT + refit_terms
        return delta @ self.contrasts[:, 0], variances


@dataclass(frozen=True)
class WildF:
    """The classical F statistic of several contrasts, at one gap (Mammen 1993)."""

    contrasts: Floats  # (k, q)
    gap: Floats  # (q,)

    def summarise(self, draws: WildDraws, units: WildUnits) -> tuple[Floats, ...]:
        """Return one batch's sums, which add over batches."""
        restricted_scores = units.scores + units.shifts @ self.gap
        restricted_squares = units.squares + (units.scores + restricted_scores) @ (self.contrasts @ self.gap)
        return draws.sums(units, restricted_scores, restricted_squares[:, None])

    def finish(self, sums: tuple[Floats, ...]) -> tuple[Floats, Floats]:
        """Return each draw's sums of squares: that which the contrasts explain, and the residual one."""
        delta, squares = sums
        explained = np.square(delta @ self.contrasts).sum(axis=1)
        residual = squares[:, 0] - np.square(delta).sum(axis=1)
        return explained, residual


def draw_statistics(
    scores: Scores, cluster: Sequence[str], statistic: WildT | WildF, draws: WildDraws
) -> tuple[Floats, Floats]:
    """Return what the statistic's `finish` does, with a weight for each cluster or else for each row."""
    if cluster:
        return _draw_by_cluster(scores, Clusters.of(scores.sample, cluster[0]), statistic, draws)
    return _draw_by_row(scores, statistic, draws)


def _draw_by_row(scores: Scores, statistic: WildT | WildF, draws: WildDraws) -> tuple[Floats, Floats]:
    """Return the draws' results with each row as a unit, drawing block by block."""
    rows_of = scores.rows
    contrasts = statistic.contrasts
    batch_size = max(_MOST_VALUES_AT_ONCE // contrasts.size, _RUN)
    # Enumeration needs the units numbered without gaps, and happens only with a handful of rows.
    every_position = None
    if draws.enumerated:
        every_position = np.concatenate(list(scores.sample.each(lambda block: block.rows.positions)))

    def batches(block: Block) -> Iterator[WildUnits]:
        rows = kernels.transform(rows_of(block)).T  # [Q e]
        numbers = block.rows.positions
        if every_position is not None:
            numbers = every_position.searchsorted(numbers)
        for start in range(0, len(rows), batch_size):
            batch = slice(start, start + batch_size)
            q = rows[batch, :-1]
            e = rows[batch, -1]
            yield WildUnits(
                numbers=numbers[batch],
                counts=None if block.counts is None else block.counts[batch],
                scores=q * e[:, None],
                shifts=q[:, :, None] * (q @ contrasts)[:, None],
                squares=e * e,
            )

    def summarise(block: Block) -> Any:
        return reduce(add, (statistic.summarise(draws, units) for units in batches(block)))

    # A draw costs a row as much as thousands of columns would, so blocks are cut short to let Ctrl-C in.
    in_short_blocks = scores.sample.derive(lambda block: block, draws.reps)
    return statistic.finish(in_short_blocks.total(summarise))


def _draw_by_cluster(
    scores: Scores, clusters: Clusters, statistic: WildT | WildF, draws: WildDraws
) -> tuple[Floats, Floats]:
    """Return the draws' results with each cluster as a unit, drawing once the pass has summed every cluster."""
    rows_of = scores.rows
    k, q = statistic.contrasts.shape

    def extended_rows(block: Block) -> tuple[Integers, MappedRows, list[Any]]:
        """Return each row's cluster, and the rows [Q e QC 1]."""
        return clusters(block), summable(rows_of(block), block, statistic.contrasts), []

    # Each cluster sums the products of these pairs of columns: each of Q with e and with QC, then e with itself, and
    # last the constant with itself, which tells the clusters that have rows.
    residual = k
    constant = k + q + 1
    left_columns = [*np.repeat(np.arange(k), q + 1), residual, constant]
    right_columns = [*list(range(residual, constant)) * k, residual, constant]

    def batches(table: Floats) -> Iterator[WildUnits]:
        for start in range(0, len(table), _CLUSTERS_AT_ONCE):
            batch = table[start : start + _CLUSTERS_AT_ONCE]
            with_q = batch[:, :-2].reshape(-1, k, q + 1)
            yield WildUnits(
                numbers=start + np.arange(len(batch)),
                counts=None,
                scores=with_q[:, :, 0],
                shifts=with_q[:, :, 1:],
                squares=batch[:, -2],
            )

    def finish(sums: GroupSums) -> tuple[Floats, Floats]:
        table = sums.settled()
        with_rows = table[table[:, -1] > 0]
        return statistic.finish(reduce(add, (statistic.summarise(draws, units) for units in batches(with_rows))))

    return group_sums(scores.sample, clusters.count, (left_columns, right_columns), extended_rows, finish)
