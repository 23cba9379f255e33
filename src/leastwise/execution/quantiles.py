"""Exact quantiles (R's type 7) of any number of values, in two passes over sorted runs of them.

The quantile at a share p of n values has rank (n - 1) p, counted from 0.

1. Each run gives a grid of its order statistics (`Ranked.grid`). Together the grids place every quantile within a
   bracket of about n / 2048 ranks (`Brackets.of`).
2. Each run gives its values within the brackets (`Brackets.near`). Only those are held, and they settle the quantiles
   (`Brackets.quantiles`).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats

_GRID = 2048  # order statistics of each run
_SLACK = 2  # ranks by which a bracket is widened, for rounding and for the neighbour that interpolation needs


class BracketContents(NamedTuple):
    """What one run holds below and within the bracket of one quantile."""

    count_below: float
    values: Floats  # distinct, and in order
    counts: Floats  # how often each of them occurs


Near = list[BracketContents]  # for one run, an entry for each quantile


class Ranked(NamedTuple):
    """A run of values in rising order, each of which may stand for several rows."""

    values: Any  # an array of any type of number
    cumulative_counts: Floats | None = None  # None if each value counts once

    @staticmethod
    def of(values: Floats, counts: Floats | None) -> "Ranked":
        """Sort values, which occur `counts` times each if those are given."""
        if counts is None:
            return Ranked(np.sort(values))
        order = np.argsort(values)
        return Ranked(values[order], counts[order].cumsum())

    def at(self, ranks: Floats) -> Floats:
        """Return the values at these ranks, counted from 0. A fractional rank interpolates between its neighbours."""
        neighbours = np.array([np.floor(ranks), np.ceil(ranks)])
        if self.cumulative_counts is None:
            positions = neighbours.astype(np.intp)
        else:
            positions = self.cumulative_counts.searchsorted(neighbours, "right")
        low, high = self.values[positions]
        with np.errstate(invalid="ignore"):  # The gap between two infinite values is not used.
            gap = high.astype(np.float64) - low
            return np.where(low == high, low, low + gap * (ranks % 1))

    def grid(self) -> Floats:
        """Return a 2 × 2048 array: order statistics at even steps of rank, and how many rows each stands for."""
        count = len(self.values) if self.cumulative_counts is None else self.cumulative_counts[-1]
        shares = np.arange(1, _GRID + 1) / _GRID
        ranks = np.ceil(shares * count) - 1
        return np.array([self.at(ranks), np.full(_GRID, count / _GRID)])

    def contents(self, start: int, stop: int) -> BracketContents:
        """Return the distinct values between two positions, with their counts and the count of those before them."""
        within = self.values[start:stop]
        is_last_of_ties = np.append(within[1:] != within[:-1], stop > start)
        last_positions = start + np.flatnonzero(is_last_of_ties)
        if self.cumulative_counts is None:
            count_below = start
            cumulative = last_positions + 1.0
        else:
            count_below = self.cumulative_counts[start - 1] if start else 0
            cumulative = self.cumulative_counts[last_positions]
        return BracketContents(count_below, self.values[last_positions], np.diff(cumulative, prepend=count_below))


class Brackets(NamedTuple):
    """For each quantile, its rank among all the values, and two values between which it must lie."""

    ranks: Floats
    lows: Floats
    highs: Floats

    @staticmethod
    def of(grids: Sequence[Floats], shares: Floats) -> "Brackets":
        """Return the brackets of the quantiles at these shares, from the grid of every run."""
        points, counts = np.hstack(grids)
        n = round(counts.sum())
        ranks = (n - 1) * shares
        order = np.argsort(points)
        cumulative = counts[order].cumsum()
        bounds = np.r_[-np.inf, points[order], np.inf]
        # Below any value, a run's grid misses at most one step of that run's rows, so all miss at most n / _GRID.
        lows = bounds[cumulative.searchsorted(ranks - n / _GRID - _SLACK)]
        highs = bounds[cumulative.searchsorted(ranks + _SLACK) + 1]
        return Brackets(ranks, lows, highs)

    def near(self, run: Ranked) -> Near:
        """Return what the run holds within each bracket."""
        starts = run.values.searchsorted(self.lows)
        stops = run.values.searchsorted(self.highs, "right")
        return [run.contents(start, stop) for start, stop in zip(starts, stops, strict=True)]

    def quantiles(self, runs: Sequence[Near]) -> Floats:
        """Return the quantiles, from what `near` gave for every run."""
        quantiles = []
        for index, rank in enumerate(self.ranks):
            pieces = [run[index] for run in runs]
            values = np.hstack([piece.values for piece in pieces])
            counts = np.hstack([piece.counts for piece in pieces])
            count_below = np.sum([piece.count_below for piece in pieces])
            quantiles.append(Ranked.of(values, counts).at(rank - count_below))
        return np.array(quantiles)
