"""HAR's pass over the rows, which sums the scores on each cosine and all that their calibration needs.

Between two bins the AR(1) covariance Σ has rank 1: ρ^|t − s| is a power for the way from s to the end of its bin, one
for the bins between, and one for the way from the start of the other bin to t. So a bin leaves only two vectors, its
*edges*, and all the rest is sums. `cosines` explains bins and twins.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.reduction import Reduction, add
from leastwise.variance.series.autoregression import filter_backward, powers_of
from leastwise.variance.series.cosine_moments import CosineMoments
from leastwise.variance.series.cosines import Cosines, TaylorSeries
from leastwise.variance.series.time_order import Stretch

# Bins are summed several at a time, within these limits on the size of the arrays.
_MOST_GRAM_VALUES = 1 << 22
_MOST_ROW_VALUES = 1 << 17


class _Edges(NamedTuple):
    """For some consecutive bins, each one's sums Σ ρ^distance q_t. The arrays are (twin × column, bin)."""

    first_bin: int
    last: Floats  # with the distance to the bin's last row
    first: Floats  # with the distance to its first row


class _BinSums(NamedTuple):
    """The sums over some whole bins. For sloped cosines the second and third are complex, with sines as well."""

    scores: Floats  # Q′D_j e, as (cosine, score)
    squares: Floats  # Q′D_j Q₁ from j = 0, with each matrix flattened
    within: Floats  # Q′D_j Σ Q₁ over pairs of rows in one bin, up to j = 2B, flattened too
    working: Floats  # Q′ΣQ over the same pairs
    edges: list[_Edges]


class _SumsSoFar(NamedTuple):
    """The summary of some consecutive rows."""

    sums: _BinSums | None  # None if they hold no whole bin
    loose: list[Stretch]  # the rows of bins that are not yet whole


def _added(left: _BinSums | None, right: _BinSums | None) -> _BinSums | None:
    if left is None or right is None:
        return left or right
    return _BinSums(*add(left, right))


def cosine_reduction(cosines: Cosines) -> Reduction[Stretch, Any, CosineMoments]:
    """Return the reduction from stretches of rows [Q e]′ to their moments.

    If the scores are not Q times e, they follow as further rows of each array.
    """
    one_pass = _CosinePass(cosines)
    return Reduction(one_pass.summarise, one_pass.merge, one_pass.finish)


def moments_of(cosines: Cosines, rows: Floats) -> CosineMoments:
    """Return the moments of a whole series that is at hand as one array [Q e]′."""
    one_pass = _CosinePass(cosines)
    return one_pass.finish(one_pass.summarise(Stretch(0, rows)))


@dataclass(frozen=True)
class _CosinePass:
    """The three steps of the reduction, and the tables that they share."""

    cosines: Cosines

    @cached_property
    def _waves(self) -> Any:
        return self.cosines.waves()

    @cached_property
    def _taylor(self) -> TaylorSeries:
        return self.cosines.taylor_series()

    def summarise(self, stretch: Stretch) -> _SumsSoFar:
        """Sum the whole bins of a stretch, and keep the loose rows at its two ends."""
        cosines = self.cosines
        width = cosines.width
        start, rows = stretch
        if stretch.stop == cosines.n and cosines.n % width:  # Zeros fill up the last bin of the series.
            rows = np.hstack([rows, np.zeros((len(rows), -cosines.n % width))])

        # The rows from `low` to `high` make whole bins.
        size = rows.shape[1]
        low = min(-start % width, size)
        high = size - (start + size) % width
        if low >= high:
            return _SumsSoFar(None, [Stretch(start, stretch.rows.copy())])

        bins_at_once = min(_MOST_GRAM_VALUES // (cosines.k * cosines.terms), _MOST_ROW_VALUES // (cosines.k * width))
        step = max(bins_at_once, 1) * width
        total = None
        for at in range(low, high, step):
            total = _added(total, self._sum_bins((start + at) // width, rows[:, at : min(at + step, high)]))
        ends = [Stretch(start, rows[:, :low].copy()), Stretch(start + high, rows[:, high:].copy())]
        return _SumsSoFar(total, [end for end in ends if end.rows.size])

    def merge(self, left: _SumsSoFar, right: _SumsSoFar) -> _SumsSoFar:
        """Return the summary of two neighbouring stretches, of which `left` is the earlier."""
        if not (left.loose and right.loose and left.loose[-1].stop == right.loose[0].start):
            return _SumsSoFar(_added(left.sums, right.sums), left.loose + right.loose)
        # Loose rows meet at the boundary, and may now make a whole bin.
        *before, tail = left.loose
        head, *after = right.loose
        joined = self.summarise(Stretch(tail.start, np.hstack([tail.rows, head.rows])))
        total = _added(_added(left.sums, joined.sums), right.sums)
        return _SumsSoFar(total, [*before, *joined.loose, *after])

    def finish(self, summary: _SumsSoFar) -> CosineMoments:
        """Put the bins in order, and give the sums of the whole series their shapes."""
        cosines = self.cosines
        sums = summary.sums
        assert sums
        edges = sorted(sums.edges, key=lambda part: part.first_bin)
        edge_shape = (cosines.twins, cosines.k, -1)
        gram_shape = (-1, cosines.twins, cosines.k, cosines.twins, cosines.terms)
        waves = self._waves[: cosines.count + 1, None]
        if cosines.sloped:
            waves = cosines.line_factors[:, :, None] * waves
        return CosineMoments(
            cosines=cosines,
            scores=sums.scores * np.sqrt(2 / cosines.count),
            squares=sums.squares.reshape(gram_shape),
            within=sums.within.reshape(gram_shape),
            working_within=sums.working,
            last=np.hstack([part.last for part in edges]).reshape(edge_shape),
            first=np.hstack([part.first for part in edges]).reshape(edge_shape),
            lines=np.ascontiguousarray(waves.real),
        )

    def _sum_bins(self, first_bin: int, rows: Floats) -> _BinSums:
        """Return the sums over rows that make whole bins, from `first_bin` on."""
        cosines = self.cosines
        k = cosines.k
        rho = cosines.rho
        rows = rows.reshape(len(rows), -1, cosines.width)  # (column, bin, row in the bin)
        q = np.ascontiguousarray(rows[:k])
        waves = self._waves[:, first_bin : first_bin + q.shape[1]]
        scores = rows[k + 1 :] if len(rows) > k + 1 else rows[:k] * rows[k]
        projected = self._project(scores, waves)

        if cosines.sloped:
            places = self._taylor.powers[:, 1]
            q = np.concatenate([q, q * places])
        else:
            waves = waves.real.copy()
        squares = self._grams(q)
        last = q @ powers_of(rho, cosines.width)[::-1].copy()
        filtered = filter_backward(q, rho)
        first = filtered[:, :, 0].copy()
        # Within a bin Σ = LL′, where L′ is that filter with all rows but the first scaled by √(1 − ρ²).
        filtered[:, :, 1:] *= np.sqrt(1 - rho**2)
        within = squares if cosines.width == 1 else self._grams(filtered)
        filtered_q = filtered[:k].reshape(k, -1)
        return _BinSums(
            scores=projected,
            squares=waves[: cosines.count + 1] @ squares,
            within=waves @ within,
            working=filtered_q @ filtered_q.T,
            edges=[_Edges(first_bin, last, first)],
        )

    def _project(self, scores: Floats, waves: Any) -> Floats:
        """Return the sum of the scores times each cosine, as (cosine, score), from scores as (score, bin, row)."""
        count = self.cosines.count
        size, bins, _ = scores.shape
        moments = (scores @ self._taylor.powers).swapaxes(0, 1).reshape(bins, -1)  # (bin, score × order)
        used = waves[1 : count + 1]
        cosines_and_sines = np.array([used.real, used.imag])
        by_order = (cosines_and_sines @ moments).reshape(2, count, size, -1)
        projected: Floats = np.einsum("tjsp,tjp->js", by_order, self._taylor.factors)
        return projected

    def _grams(self, values: Floats) -> Floats:
        """Return each bin's cross-products of all columns with the terms, flattened to one row for each bin.

        The values are (twin × column, bin, row in the bin).
        """
        _, bins, width = values.shape
        by_twin = values.reshape(-1, self.cosines.k, bins, width)
        terms = by_twin[:, : self.cosines.terms].reshape(-1, bins, width)
        return (values.swapaxes(0, 1) @ terms.transpose(1, 2, 0)).reshape(bins, -1)
