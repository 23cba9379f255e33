"""The distribution of the residuals in each of a few slices of a plot's horizontal axis.

The rows go by twice. The first pass chooses the slices, and the second counts each slice's residuals in fine bins,
which a Gaussian kernel then smooths. So the memory does not grow with the rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.inference.scatter import Marks
from leastwise.model.predictive import thinning

FEWEST_FOR_DENSITY = 15  # rows in a slice

_BINS = 2048  # over the range of the residuals, which makes them finer than a picture can show
_ROWS_FOR_CUTS = 20_000
_TAIL = 0.025  # the share of the rows at each end of the axis that has no say in how wide the slices are
_KERNEL_REACH = 3  # in bandwidths
_NORMAL_IQR = 1.349  # in standard deviations


class Slice(NamedTuple):
    """The rows in one stretch of the axis. Means are weighted by frequencies and by sampling weights."""

    x: float  # their mean position
    rows: int
    mean: float  # of their residuals
    sd: float  # of their residuals about that mean, or NaN for a single row
    model_sd: float  # what the model gives their errors: σ times the root of their mean 1 / precision
    residuals: Floats  # where the density is evaluated, which is nowhere if the rows are too few
    density: Floats


class Slices(NamedTuple):
    """The slices that have rows, from left to right."""

    slices: list[Slice]
    cuts: Floats  # where one stretch of the axis ends and the next begins. There are none if each slice is one value.


class _Sums(NamedTuple):
    """Sums over one slice's rows, where a row occurs f times and has the sampling weight s."""

    rows: float  # Σ f
    weight: float  # Σ f s
    squared_weight: float  # Σ f s²
    x: float  # Σ f s x, and likewise for the rest
    residual: float
    squared_residual: float
    relative_variance: float  # 1 / precision


def _positions_and_residuals(marks: Callable[[Block], Marks], block: Block) -> tuple[Floats, Floats]:
    with np.errstate(all="ignore"):
        x, y, line = marks(block)
        assert line is not None
        return x, y - line


def _even_cuts(x: Floats, frequencies: Floats, count: int) -> Floats:
    """Return the cuts between `count` slices that are equally wide over the bulk of the rows."""
    low, high = np.quantile(x, [_TAIL, 1 - _TAIL], weights=frequencies, method="inverted_cdf")
    if low == high:
        low = x.min()
        high = x.max()
    width = (high - low) / count
    cuts = low + width * np.arange(1, count)
    # Cuts are printed, so they are rounded, by a twentieth of the width at most.
    return cuts.round(1 - int(np.floor(np.log10(width))))


def _kernel_density(shares: Floats, edges: Floats, sd: float, effective_rows: float) -> tuple[Floats, Floats]:
    """Return the points and the heights of a Gaussian kernel density, from the share of the rows in each bin.

    The bandwidth is Silverman's (1986, equation 3.31), and at least one bin.
    """
    width = (edges[-1] - edges[0]) / len(shares)
    lower_quartile, upper_quartile = shares.cumsum().searchsorted([0.25, 0.75])
    spread_of_middle = (upper_quartile - lower_quartile) * width / _NORMAL_IQR
    spread = min(sd, spread_of_middle) or sd
    bandwidth = max(0.9 * spread * effective_rows**-0.2, width)

    reach = int(np.ceil(_KERNEL_REACH * bandwidth / width))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * width / bandwidth) ** 2)
    first, last = np.flatnonzero(shares)[[0, -1]]
    density = np.convolve(shares[first : last + 1], kernel / kernel.sum()) / width
    return edges[0] + width * (np.arange(first - reach, last + reach + 1) + 0.5), density


def _slice_of(sums: _Sums, counts: Floats, edges: Floats, sigma: float) -> Slice:
    """Return a slice from its sums, and from the weight of its residuals in each bin."""
    mean = sums.residual / sums.weight
    mean_square = max(sums.squared_residual / sums.weight - mean**2, 0.0)
    sd = np.sqrt(mean_square * sums.rows / (sums.rows - 1)) if sums.rows > 1 else np.nan
    residuals = density = np.empty(0)
    if sums.rows >= FEWEST_FOR_DENSITY:
        effective_rows = sums.weight**2 / sums.squared_weight  # Kish's
        residuals, density = _kernel_density(counts / sums.weight, edges, sd, effective_rows)
    model_sd = sigma * np.sqrt(sums.relative_variance / sums.weight)
    return Slice(sums.x / sums.weight, round(sums.rows), mean, sd, model_sd, residuals, density)


def residual_slices(sample: Sample, marks: Callable[[Block], Marks], sigma: float, count: int, groups: int) -> Slices:
    """Return the residuals' distribution in up to `count` slices, or in each group if the axis counts `groups`.

    `marks` gives each row's place and, as its extra value, the line's height there. It must hold no data.
    """
    is_picked = thinning(sample.row_counts.rows, _ROWS_FOR_CUTS)

    def outline(block: Block) -> tuple[list[Floats], list[float]]:
        x, residuals = _positions_and_residuals(marks, block)
        is_finite = np.isfinite(x + residuals)
        picked = np.array([x, block.frequencies])[:, is_finite & is_picked(block)]
        return [picked], [np.abs(residuals[is_finite]).max(initial=0.0)]

    picked, largest_residuals = sample.total(outline)
    positions, frequencies = np.hstack(picked)
    values = np.arange(groups) if groups else np.unique(positions)
    has_few_values = bool(groups) or len(values) <= count
    cuts = (values[:-1] + values[1:]) / 2 if has_few_values else _even_cuts(positions, frequencies, count)
    edges = np.linspace(-1, 1, _BINS + 1) * (max(largest_residuals) or 1.0)
    size = len(cuts) + 1

    def tally(block: Block) -> tuple[Floats, Floats]:
        x, residuals = _positions_and_residuals(marks, block)
        is_finite = np.isfinite(x + residuals)
        x = x[is_finite]
        residuals = residuals[is_finite]
        rows = block.frequencies[is_finite]
        weights = block.population_weights[is_finite]
        averaged = (x, residuals, residuals**2, 1 / block.precisions[is_finite])
        summands = (rows, weights, weights**2 / rows, *(weights * column for column in averaged))
        slices = cuts.searchsorted(x, "right")
        sums = np.column_stack([np.bincount(slices, summand, size) for summand in summands])
        cells = slices * _BINS + edges[1:-1].searchsorted(residuals)
        return sums.astype(float), np.bincount(cells, weights, size * _BINS).reshape(size, _BINS).astype(float)

    sums, counts = sample.total(tally)
    slices = [_slice_of(_Sums(*sums[index]), counts[index], edges, sigma) for index in np.flatnonzero(sums[:, 0])]
    return Slices(slices, np.empty(0) if has_few_values else cuts)
