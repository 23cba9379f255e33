"""The count, mean, squares and range of some numbers, which merge across blocks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True, slots=True)
class Moments:
    """A summary of some numbers. The sum of two is the summary of both sets, and the default is that of none."""

    n: int = 0  # Σ f
    weight: float = 0.0  # Σ f w
    mean: float = math.nan
    squares: float = 0.0  # Σ f w (x − mean)²
    min: float = math.nan
    max: float = math.nan

    @staticmethod
    def of(values: Floats, total_weights: Floats | None = None, frequencies: Floats | None = None) -> "Moments":
        """Return the moments of values with the weights f w and the frequencies f. None stands for ones."""
        if not len(values):
            return Moments()
        n = len(values) if frequencies is None else int(frequencies.sum())
        return _summarise(values, total_weights, n, float(values.min()), float(values.max()))

    @staticmethod
    def of_sorted(values: Any) -> "Moments":
        """Return the moments of one or more unweighted values in rising order, of any type of number."""
        return _summarise(values, None, len(values), float(values[0]), float(values[-1]))

    def __add__(self, other: "Moments") -> "Moments":
        """Merge by Chan, Golub and LeVeque's update, which subtracts no large sums."""
        if not self.n:
            return other
        if not other.n:
            return self
        weight = self.weight + other.weight
        share = other.weight / weight
        step = other.mean - self.mean
        squares_between = step * step * self.weight * share
        return Moments(
            n=self.n + other.n,
            weight=weight,
            mean=self.mean + step * share,
            squares=self.squares + (other.squares + squares_between),
            min=min(self.min, other.min),
            max=max(self.max, other.max),
        )

    @property
    def sd(self) -> float:
        """The standard deviation. With weights it is that of Stata's summarize, which rescales them to sum to n."""
        if self.n < 2:
            return math.nan
        return math.sqrt(self.squares / self.weight * self.n / (self.n - 1))


def _summarise(values: Any, weights: Floats | None, n: int, low: float, high: float) -> Moments:
    """Return the moments of values whose count and range are known."""
    deviations = values.astype(np.float64)
    weight = len(values) if weights is None else weights.sum()
    with np.errstate(all="ignore"):  # Infinities give NaN, which is what is shown.
        total = deviations.sum() if weights is None else weights @ deviations
        # Rounding must not take the mean out of the range, or a constant would seem to vary.
        mean = min(max(total / weight, low), high)
        deviations -= mean
        squares = deviations @ (deviations if weights is None else weights * deviations)
    return Moments(n, float(weight), float(mean), float(squares), low, high)
