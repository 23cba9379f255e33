"""Ways to deal out the treatment again: at random within strata, or every possible way in turn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from leastwise.arrays import Flags, Integers


def _arrangements(arms: Integers) -> Iterator[Integers]:
    """Yield each distinct order of some units' arms."""
    values, counts = np.unique(arms, return_counts=True)
    if len(values) == 1:
        yield arms
        return
    rarest = counts.argmin()
    rests = list(_arrangements(arms[arms != values[rarest]]))
    for places in combinations(range(len(arms)), counts[rarest]):
        is_rest = np.ones(len(arms), dtype=bool)
        is_rest[list(places)] = False
        for rest in rests:
            order = np.full(len(arms), values[rarest])
            order[is_rest] = rest
            yield order


@dataclass(frozen=True, eq=False)
class Reassignments:
    """The draws of a permutation test. A *unit* is what was assigned, and its *arm* is what it was assigned to."""

    arms: Integers  # (unit,), as they were observed
    strata: list[Integers]  # for each size, the units of the strata of that size whose arms can change: (stratum, unit)
    reps: int  # how many are asked for
    seed: int

    @staticmethod
    def of(arms: Integers, strata: Integers, is_movable: Flags, reps: int, seed: int) -> "Reassignments":
        """Return the draws that shuffle the arms of the movable units within each stratum."""
        units = np.flatnonzero(is_movable)
        units = units[strata[units].argsort(kind="stable")]
        _, starts, sizes = np.unique(strata[units], return_index=True, return_counts=True)
        by_size = []
        for size in np.unique(sizes).tolist():
            members = units[starts[sizes == size, None] + np.arange(size)]
            is_mixed = np.ptp(arms[members], axis=1) > 0
            if is_mixed.any():
                by_size.append(members[is_mixed])
        return Reassignments(arms, by_size, reps, seed)

    @cached_property
    def possible(self) -> float:
        """How many distinct assignments there are, or infinity if they are more than the draws that are asked for."""
        log_count = 0.0
        for members in (members for of_size in self.strata for members in of_size):
            log_count += math.lgamma(len(members) + 1)
            log_count -= sum(math.lgamma(count + 1) for count in np.bincount(self.arms[members]).tolist())
            if log_count > math.log(self.reps + 0.5):
                return math.inf
        return round(math.exp(log_count))

    @property
    def is_enumerated(self) -> bool:
        """Whether every possible assignment is drawn once, the observed one among them."""
        return math.isfinite(self.possible)

    @property
    def count(self) -> int:
        """The number of draws."""
        return int(min(self.possible, self.reps))

    @cached_property
    def _every_order(self) -> list[tuple[Integers, Integers]]:
        """Each stratum's units, with all the orders of their arms as (order, unit)."""
        strata = [members for of_size in self.strata for members in of_size]
        return [(members, np.array(list(_arrangements(self.arms[members])))) for members in strata]

    def draw(self, start: int, stop: int) -> Integers:
        """Return these draws as (draw, unit). They depend on the seed and on `start` alone, and not on any thread."""
        drawn = np.tile(self.arms, (stop - start, 1))
        if self.is_enumerated:
            # A draw's number is read as digits, of which each chooses one stratum's order.
            numbers = np.arange(start, stop)
            for members, orders in self._every_order:
                numbers, digits = np.divmod(numbers, len(orders))
                drawn[:, members] = orders[digits]
            return drawn
        random = np.random.default_rng([self.seed, start])
        for members in self.strata:
            drawn[:, members] = random.permuted(drawn[:, members], axis=-1)
        return drawn
