"""A scatter of any size in flat memory: its points if they are few, else their density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.execution.reduction import Reduction

MOST_POINTS = 5_000
COLUMNS = 160  # of a density's cells
ROWS = 110

_JITTER_WIDTH = 0.5  # where groups stand 1 apart
_ROUNDING = 1e-13  # the relative width of a range that holds only one value
_EDGE_OFFSET = 1e-6  # of a cell, which keeps round numbers off the edges, where rounding error would split them

_FEWEST_FOR_TREND = 10  # rows
_MOST_UNSMOOTHED = 5  # strips, whose means are joined as they are
_WIDEST_WINDOW = 0.7  # the share of the rows that each local line draws on,
_NARROWING_FROM = 1_000  # which beyond so many rows
_NARROWING_POWER = 0.3  # falls by this power of their number


class Points(NamedTuple):
    """Points to draw, or to join as a line. Each array has a value for each point."""

    x: Floats
    y: Floats
    weights: Floats | None = None
    fitted: Floats | None = None  # where each residual segment ends


class Density(NamedTuple):
    """The number of rows in each cell of a grid over the picture."""

    counts: Floats  # (ROWS, COLUMNS), with y down the first axis
    extent: tuple[float, float, float, float]  # left, right, bottom, top


class Named(NamedTuple):
    """A point that is labelled with its row."""

    name: str
    x: float
    y: float


class Marks(NamedTuple):
    """Where the rows of a block go. A row with a coordinate that is not finite is left out."""

    x: Floats
    y: Floats
    extra: Floats | None = None  # what ranks the rows for naming, or where their residual segments end


class Scatter(NamedTuple):
    """All that a picture needs to know of a sample's marks."""

    cloud: Points | Density
    span: Floats  # the least and the greatest x
    strips: Floats  # (3, COLUMNS): each vertical strip's rows, their sum of x and their sum of y
    named: list[Named]

    @property
    def rows(self) -> float:
        """The number of rows that are shown."""
        return float(self.strips[0].sum())

    def trend(self) -> Points | None:
        """Return a smooth line through the means of the strips, or None if there is too little to go on."""
        is_occupied = self.strips[0] > 0
        counts, x_sums, y_sums = self.strips[:, is_occupied]
        if len(counts) < 2 or counts.sum() < _FEWEST_FOR_TREND:
            return None
        x = x_sums / counts
        y = y_sums / counts
        if len(counts) <= _MOST_UNSMOOTHED:
            return Points(x, y)
        return Points(x, _smooth(x, y, counts))


def _smooth(x: Floats, y: Floats, counts: Floats) -> Floats:
    """Return Cleveland's (1979) local linear smoother at each x. Row i of each matrix is for the line at x[i]."""
    gaps = (x - x[:, None]) / np.ptp(x)
    distances = np.abs(gaps)
    share = _WIDEST_WINDOW * min(_NARROWING_FROM / counts.sum(), 1) ** _NARROWING_POWER
    rows_within = counts[distances.argsort(axis=1)].cumsum(axis=1)
    farthest = (rows_within < share * counts.sum()).sum(axis=1)
    farthest = np.maximum(farthest, 2)  # A line needs neighbours.
    # The window is a little wider than its farthest point, so that this has some weight.
    bandwidths = 1.001 * np.sort(distances, axis=1)[np.arange(len(x)), farthest]

    tricube = np.maximum(1 - np.abs(gaps / bandwidths[:, None]) ** 3, 0) ** 3
    weights = counts * tricube
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (weights * gaps).sum(axis=1)
    gaps -= centres[:, None]
    variances = np.maximum((weights * gaps**2).sum(axis=1), 1e-12)  # All the weight may fall on one point.
    slopes = (weights * gaps) @ y / variances
    return weights @ y - slopes * centres


def jitter(block: Block) -> Floats:
    """Return a small shift for each row. It is set by the row's position alone, so that every pass agrees."""
    uniform = block.rows.scrambled / 2.0**64
    return (uniform - 0.5) * _JITTER_WIDTH


def scatter(sample: Sample, marks: Callable[[Block], Marks], names: int = 0, segments: bool = False) -> Scatter:
    """Return the scatter of a sample's marks, with the `names` rows of the highest rank named.

    `marks` may be sent to other machines, so it must hold no data.
    """
    if sample.row_counts.rows > MOST_POINTS:
        return _as_density(sample, marks, names)
    return _as_points(sample, marks, names, segments)


def _as_points(sample: Sample, marks: Callable[[Block], Marks], names: int, has_segments: bool) -> Scatter:
    """Return the scatter with a point for each row, in one pass."""

    def collect(block: Block) -> list[Floats]:
        positions = block.rows.positions.astype(float)
        # The weights of a Newton step are not the user's, and would only puzzle.
        weights = block.total_weights_or_ones if block.response is None else block.population_weights
        return [np.array(_finite_marks(marks, block, weights, positions))]

    x, y, frequencies, extra, weights, positions = np.hstack(sample.total(collect))
    span = np.array([x.min(), x.max()]) if len(x) else np.zeros(2)
    bounds = _drawn_bounds(*span)
    if bounds != tuple(span):
        x[:] = span[0]
    is_weighted = (weights != 1).any()
    cloud = Points(x, y, weights if is_weighted else None, extra if has_segments else None)
    strips = _strip_sums(_cells(x, bounds, COLUMNS), x, y, frequencies)
    highest = _highest_ranked(np.array([x, y, extra, positions]), names)
    return Scatter(cloud, span, strips, _name_rows(sample, highest))


class _Outline(NamedTuple):
    """What the first pass over a large scatter finds."""

    lows: Floats  # of x and y
    highs: Floats
    highest: Floats  # as `_highest_ranked` returns them


def _as_density(sample: Sample, marks: Callable[[Block], Marks], names: int) -> Scatter:
    """Return the scatter as counts on a grid, in one pass for its bounds and one to count."""
    outline = _find_outline(sample, marks, names)
    ranges = np.column_stack([outline.lows, outline.highs])
    x_range, y_range = np.where(np.isfinite(ranges), ranges, 0.0)
    x_bounds = _drawn_bounds(*x_range)
    y_bounds = _drawn_bounds(*y_range)

    def count_cells(block: Block) -> tuple[Floats, Floats]:
        x, y, frequencies, _ = _finite_marks(marks, block)
        columns = _cells(x, x_bounds, COLUMNS)
        cells = _cells(y, y_bounds, ROWS) * COLUMNS + columns
        counts = np.bincount(cells, frequencies, ROWS * COLUMNS)
        return counts.reshape(ROWS, COLUMNS).astype(float), _strip_sums(columns, x, y, frequencies)

    counts, strips = sample.total(count_cells)
    density = Density(counts, (*x_bounds, *y_bounds))
    return Scatter(density, x_range, strips, _name_rows(sample, outline.highest))


def _find_outline(sample: Sample, marks: Callable[[Block], Marks], names: int) -> _Outline:
    """Return the least and greatest coordinates, and the rows that rank highest for naming."""

    def summarise(block: Block) -> _Outline:
        x, y, _, ranks, positions = _finite_marks(marks, block, block.rows.positions.astype(float))
        top: Integers | slice = slice(names)
        if 0 < names < len(x):
            least_named = np.partition(ranks, -names)[-names]
            top = np.flatnonzero(ranks >= least_named)
        return _Outline(
            lows=np.array([x.min(initial=np.inf), y.min(initial=np.inf)]),
            highs=np.array([x.max(initial=-np.inf), y.max(initial=-np.inf)]),
            highest=_highest_ranked(np.array([x[top], y[top], ranks[top], positions[top]]), names),
        )

    def merge(left: _Outline, right: _Outline) -> _Outline:
        return _Outline(
            lows=np.minimum(left.lows, right.lows),
            highs=np.maximum(left.highs, right.highs),
            highest=_highest_ranked(np.hstack([left.highest, right.highest]), names),
        )

    return sample.run(Reduction(summarise, merge))


def _finite_marks(marks: Callable[[Block], Marks], block: Block, *more: Floats) -> list[Floats]:
    """Return x, y, the frequencies, the extra values and any more columns, for the rows that can be drawn."""
    with np.errstate(all="ignore"):
        x, y, extra = marks(block)
    columns = [x, y, block.frequencies, y if extra is None else extra, *more]
    is_finite = np.isfinite(x) & np.isfinite(y)
    if is_finite.all():
        return columns
    return [column[is_finite] for column in columns]


def _highest_ranked(points: Floats, count: int) -> Floats:
    """Return the columns of highest rank, in an array with rows x, y, rank and position. The earlier wins a tie."""
    _, _, ranks, positions = points
    order = np.lexsort((positions, -ranks))
    return points[:, order[:count]]


def _name_rows(sample: Sample, points: Floats) -> list[Named]:
    return [Named(sample.table.locate(int(position)), x, y) for x, y, _, position in points.T.tolist()]


def _drawn_bounds(low: float, high: float) -> tuple[float, float]:
    """Return a range as it is drawn. One that is only rounding error is widened, to show the one value that it is."""
    size = max(abs(low), abs(high))
    if high - low > _ROUNDING * size:
        return low, high
    margin = 0.05 * size or 1
    return low - margin, high + margin


def _cells(values: Floats, bounds: tuple[float, float], count: int) -> Integers:
    """Return which of `count` equal cells between the bounds each value falls in."""
    low, high = bounds
    cells = (values - low) * (count / (high - low)) + _EDGE_OFFSET
    return np.minimum(cells.astype(int), count - 1)


def _strip_sums(strips: Integers, x: Floats, y: Floats, frequencies: Floats) -> Floats:
    summands = (frequencies, frequencies * x, frequencies * y)
    return np.array([np.bincount(strips, summand, COLUMNS) for summand in summands])
