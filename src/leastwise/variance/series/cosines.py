"""HAR's cosines, and the bins of rows over which they are summed.

The rows are cut into bins of equal width, which in a short series is one row. The j-th cosine at a row is the real part
of e^(i(a + d)), where a is its angle at the middle of the row's bin, and d the small angle from there to the row.

The scores follow d exactly, by a Taylor series. The calibration takes a cosine as level within a bin, or if it is
*sloped* as a straight line. Each column of Q then has a *twin*, which is that column times a row's place in its bin,
from −½ to ½. An array's axis of twins has length 2 if the cosines are sloped, and else 1.
"""

from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.variance.leverage.route import EXACT_ROWS, EXACT_TERMS
from leastwise.variance.series.autoregression import CHUNK

_BINS = 2048  # about how many a long series has
_ORDERS = 9  # of the cosines' Taylor series within a bin, which reach full precision


class TaylorSeries(NamedTuple):
    """The parts of cos(a + d) = Σ_p cos(a + pπ/2) dᵖ / p! that are the same in every bin."""

    powers: Floats  # of a row's place in its bin, as (row in the bin, order)
    factors: Floats  # what multiplies each power and cos a, then sin a, as (2, cosine, order)


@dataclass(frozen=True)
class Cosines:
    """The sizes and settings of one HAR variance."""

    n: int
    k: int  # the columns of Q
    terms: int  # its leading columns Q₁, which contrasts can use. The others are absorbed effects.
    count: int  # B, the number of cosines
    rho: float
    sloped: bool = False  # whether the calibration also follows each cosine's slope within a bin

    @property
    def width(self) -> int:
        """The number of rows in a bin. A large one is a whole number of the filter's chunks."""
        if self.n <= EXACT_ROWS and self.terms <= EXACT_TERMS:
            return 1
        width = -(-self.n // _BINS)
        return width if width < CHUNK else width - width % CHUNK

    @property
    def twins(self) -> int:
        """The length of an axis of twins."""
        return 2 if self.sloped else 1

    @cached_property
    def line_factors(self) -> Floats:
        """What multiplies e^(ia) in the line that is closest to e^(i(a + d)) over a bin, as (cosine, twin).

        The cosines start from j = 0. If they are sloped, the factors are complex.
        """
        angle_per_bin = np.arange(self.count + 1)[:, None] * (np.pi * self.width / self.n)
        if not self.sloped:
            return np.ones_like(angle_per_bin)
        return np.hstack([1 - angle_per_bin**2 / 24, 1j * angle_per_bin])

    def waves(self) -> Any:
        """Return e^(ia) as (j, bin), for j from 0 to 2B, since the product of two cosines has such frequencies."""
        highest = 2 * self.count
        bins = -(-self.n // self.width)
        waves = np.ones((highest + 1, bins), complex)
        # Products are far cheaper than cos, so each step doubles the number of frequencies that are known.
        shift = np.exp((np.arange(bins) + 0.5) * (1j * np.pi * self.width / self.n))
        for known in 2 ** np.arange(highest.bit_length()):
            added = min(known, highest + 1 - known)
            np.multiply(waves[:added], shift, out=waves[known : known + added])
            shift = shift * shift
        return waves

    def taylor_series(self) -> TaylorSeries:
        """Return the series that carries the cosines from j = 1 on from the middle of a bin to each of its rows."""
        width = self.width
        orders = np.arange(_ORDERS if width > 1 else 1)
        factors = (1j * np.arange(1, self.count + 1)[:, None] * np.pi * width / self.n) ** orders
        factors /= [factorial(order) for order in orders]
        places = (np.arange(width) + 0.5) / width - 0.5
        return TaylorSeries(places[:, None] ** orders, np.array([factors.real, -factors.imag]))
