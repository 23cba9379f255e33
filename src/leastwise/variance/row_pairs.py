"""The sums behind HC2's degrees of freedom, over one band of pairs of rows after another.

That takes n² k steps where moments take n k⁴, and so is the quicker way for a wide design with few rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.sample import Sample
from leastwise.execution.threads import ordered_map
from leastwise.kernels.linear import FULL_LEVERAGE
from leastwise.variance.hat import Hat

_BAND = 96  # rows, whose pairs with some thousand others stay in the cache


def flops(rows: int, width: int, features: int) -> float:
    return rows**2 * (width + features + 30.0)


@dataclass(frozen=True, eq=False)
class RowPairs:
    z: Floats
    signed: Floats
    weights: Floats  # 1 / (1 − h)^power, for all the copies of a row
    itself: Floats  # Σ M² over the pairs among those copies, as a mean
    threads: int

    @staticmethod
    def of(sample: Sample, hat: Hat, power: int) -> "RowPairs":
        rows = np.hstack(sample.total(lambda b: [np.vstack([kernels.transform(hat.rows(b))[:-1], b.times])]))
        seen = (leverage := hat.leverage(rows[:-1])) < FULL_LEVERAGE
        rows, h = rows.compress(seen, axis=1), leverage[seen]
        z, counts = rows[:-1], rows[-1]
        itself = ((1 - h) ** 2 + (counts - 1) * h**2) / counts
        return RowPairs(z, hat.signed(z), counts / (1 - h) ** power, itself, sample.executor.threads)

    def _apart(self, total: Callable[[slice, slice, Floats], Floats]) -> Floats:
        """Over distinct rows. `total` takes a band, the rows from there on, and their entries of H, which are 0 unless
        the second row is the later."""
        later = np.triu(np.ones((_BAND, _BAND)), 1)

        def summed(start: int) -> Floats:
            band, rest = slice(start, start + _BAND), slice(start, None)
            hat = self.signed[:, band].T @ self.z[:, rest]
            hat[:, : len(hat)] *= later[: len(hat), : len(hat)]
            return 2 * total(band, rest, hat)

        return sum(ordered_map(summed, range(0, self.z.shape[1], _BAND), self.threads), np.zeros(1))

    def single(self, contrasts: Floats) -> Floats:
        w = np.square(contrasts.T @ self.z) * self.weights

        def total(band: slice, rest: slice, hat: Floats) -> Floats:
            return np.asarray(np.vecdot(w[:, band], w[:, rest] @ np.square(hat, out=hat).T))

        return self._apart(total) + np.square(w) @ self.itself

    def joint(self, contrasts: Floats) -> Floats:
        g = contrasts.T @ self.z * np.sqrt(self.weights)

        def total(band: slice, rest: slice, hat: Floats) -> Floats:
            hat *= g[:, band].T @ g[:, rest]
            return np.asarray(np.vdot(hat, hat))

        return self._apart(total) + float(np.square(np.square(g).sum(axis=0)) @ self.itself)
