"""A scatter of any size in flat memory: its points if they are few, else their density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.execution.reduction import Reduction

MOST_POINTS = 5_000
COLUMNS, ROWS = 160, 110  # of a density's cells


class Points(NamedTuple):
    x: Floats
    y: Floats
    weights: Floats | None = None
    fitted: Floats | None = None  # where each residual segment ends


class Density(NamedTuple):
    counts: Floats  # of rows, with y down the first axis
    extent: tuple[float, float, float, float]  # left, right, bottom, top


class Named(NamedTuple):
    name: str
    x: float
    y: float


class Marks(NamedTuple):
    """Where the rows of a block go. A row with a coordinate that is not finite is left out."""

    x: Floats
    y: Floats
    extra: Floats | None = None  # what ranks the rows for naming, or where their residual segments end


class Scatter(NamedTuple):
    cloud: Points | Density
    span: Floats  # the least and the greatest x
    strips: Floats  # for each vertical strip of the picture: its rows, their sum of x and their sum of y
    named: list[Named]

    @property
    def rows(self) -> float:
        return float(self.strips[0].sum())

    def trend(self) -> Points | None:
        """Cleveland's (1979) local linear smoother, on the means of the strips."""
        counts, *sums = self.strips[:, self.strips[0] > 0]
        if len(counts) < 2 or counts.sum() < 10:
            return None
        x, y = (total / counts for total in sums)
        if len(counts) <= 5:
            return Points(x, y)
        gaps = (x - x[:, None]) / np.ptp(x)
        order = np.abs(gaps).argsort(axis=1)
        share = 0.7 * min(1_000 / counts.sum(), 1) ** 0.3  # of the rows that each local line draws on
        last = np.maximum((counts[order].cumsum(axis=1) < share * counts.sum()).sum(axis=1), 2)
        reach = 1.001 * np.sort(np.abs(gaps), axis=1)[np.arange(len(x)), last]
        weights = counts * np.maximum(1 - np.abs(gaps / reach[:, None]) ** 3, 0) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        centre = (weights * gaps).sum(axis=1)
        gaps -= centre[:, None]
        slope = (weights * gaps) @ y / np.maximum((weights * gaps**2).sum(axis=1), 1e-12)
        return Points(x, weights @ y - slope * centre)


def jitter(block: Block) -> Floats:
    """Spread evenly, and set by the row's position alone, so that every pass agrees."""
    return (block.rows.scrambled / 2.0**64 - 0.5) * 0.5


def _finite(marks: Callable[[Block], Marks], block: Block, *more: Floats) -> list[Floats]:
    with np.errstate(all="ignore"):
        x, y, extra = marks(block)
    columns = [x, y, block.frequencies, y if extra is None else extra, *more]
    keep = np.isfinite(x) & np.isfinite(y)
    return columns if keep.all() else [column[keep] for column in columns]


def _leading(rows: Floats, count: int) -> Floats:
    """Of rows x, y, rank and position, the columns of the highest rank. The earlier row wins a tie."""
    return rows[:, np.lexsort((rows[3], -rows[2]))[:count]]


def _bounds(low: float, high: float) -> tuple[float, float]:
    """A range that is only rounding error is widened, so that it is drawn as the one value that it is."""
    size = max(abs(low), abs(high))
    return (low, high) if high - low > 1e-13 * size else (low - (0.05 * size or 1), high + (0.05 * size or 1))


def _cells(values: Floats, bounds: tuple[float, float], count: int) -> Integers:
    # The offset keeps round numbers off the cells' edges, where rounding error would split them.
    cells: Integers = np.minimum(
        ((values - bounds[0]) * (count / (bounds[1] - bounds[0])) + 1e-6).astype(int), count - 1
    )
    return cells


def _strips(columns: Integers, x: Floats, y: Floats, times: Floats) -> Floats:
    return np.array([np.bincount(columns, value, COLUMNS) for value in (times, times * x, times * y)])


def scatter(sample: Sample, marks: Callable[[Block], Marks], names: int = 0, segments: bool = False) -> Scatter:
    """`names` is how many rows to name. `marks` may be sent to other machines, so it must hold no data."""
    if sample.row_counts.rows > MOST_POINTS:
        cloud, span, strips, leaders = _density(sample, marks, names)
    else:

        def rows(block: Block) -> list[Floats]:
            mass = block.total_weights_or_ones
            return [np.array(_finite(marks, block, mass, block.rows.positions.astype(float)))]

        x, y, times, extra, mass, positions = np.hstack(sample.total(rows))
        span = np.array([x.min(), x.max()]) if len(x) else np.zeros(2)
        if (bounds := _bounds(*span)) != tuple(span):
            x[:] = span[0]
        cloud = Points(x, y, mass if (mass != 1).any() else None, extra if segments else None)
        strips = _strips(_cells(x, bounds, COLUMNS), x, y, times)
        leaders = _leading(np.array([x, y, extra, positions]), names)
    named = [Named(sample.table.locate(int(position)), x, y) for x, y, _, position in leaders.T.tolist()]
    return Scatter(cloud, span, strips, named)


def _density(
    sample: Sample, marks: Callable[[Block], Marks], names: int
) -> tuple[Points | Density, Floats, Floats, Floats]:
    def bounding(block: Block) -> tuple[Floats, Floats]:
        x, y, _, rank, positions = _finite(marks, block, block.rows.positions.astype(float))
        extremes = np.array([(-v.min(initial=np.inf), v.max(initial=-np.inf)) for v in (x, y)])
        top = np.flatnonzero(rank >= np.partition(rank, -names)[-names]) if 0 < names < len(x) else slice(names)
        return extremes, _leading(np.array([x[top], y[top], rank[top], positions[top]]), names)

    def merge(left: tuple[Floats, Floats], right: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return np.maximum(left[0], right[0]), _leading(np.hstack([left[1], right[1]]), names)

    found: tuple[Floats, Floats] = sample.run(Reduction(bounding, merge))
    extremes, leaders = found
    ranges = np.where(np.isfinite(extremes), extremes * (-1, 1), 0.0)
    across, up = _bounds(*ranges[0]), _bounds(*ranges[1])

    def tally(block: Block) -> tuple[Floats, Floats]:
        x, y, times, _ = _finite(marks, block)
        columns = _cells(x, across, COLUMNS)
        counts = np.bincount(_cells(y, up, ROWS) * COLUMNS + columns, times, ROWS * COLUMNS)
        return counts.reshape(ROWS, COLUMNS).astype(float), _strips(columns, x, y, times)

    counts, strips = sample.total(tally)
    return Density(counts, (*across, *up)), ranges[0], strips, leaders
