"""The two passes of the working: for the sums that give the coefficient, and for those of its residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block, ones
from leastwise.design.sample import Sample
from leastwise.execution.reduction import Reduction
from leastwise.inference.working.partialling import Partialled
from leastwise.inference.working.records import WorkedRow
from leastwise.variance.clustering import Clusters

ALL_ROWS = 20  # up to which every row is shown
END_ROWS = 4  # that are shown at each end of a longer table


class DeviationSums(NamedTuple):
    """The sums of the first pass, each weighted by f W."""

    weight: float
    x: float
    y: float
    xx: float  # of X̃²
    xy: float  # of X̃ Ỹ


def sum_products(sample: Sample, x: Partialled, y: Partialled) -> DeviationSums:
    """Return the sums from which the means and the coefficient follow."""

    def summarise(block: Block) -> Floats:
        x_deviation = x(block)
        observed = block.observed
        terms = (ones(block.rows.size), observed[x.column], observed[y.column], x_deviation**2, x_deviation * y(block))
        return np.array([block.total(values) for values in terms])

    return DeviationSums(*sample.total(summarise).tolist())


class ResidualSums(NamedTuple):
    """The sums of the second pass. The first five are weighted by f W."""

    residuals: float
    x_residuals: float
    ss_total: float
    ss_explained: float
    ss_residual: float
    absolute_x_residuals: float  # Σ f W |X ε̂|, against which rounding is judged
    squared_shares: float  # Σ f (W X̃² / Σ f W X̃²)²
    plain_squared_scores: float  # Σ f w² ε̂²
    squared_scores: float  # Σ f w² ε̂² / (1 − h)^power


class SecondPass(NamedTuple):
    """All that the second pass finds of some consecutive rows."""

    sums: Floats  # the fields of `ResidualSums`
    cluster_scores: Floats  # Σ f w ε̂ for each cluster's code, or empty
    rows: list[WorkedRow]  # the first and the last few


@dataclass(frozen=True, eq=False)
class ResidualPass:
    """The second pass over a block, once the coefficient is known. It holds no row."""

    x: Partialled
    y: Partialled
    sum_xx: float
    estimate: float
    centre: float  # the mean of Y, or 0 where the sums of squares are not about it
    is_perfect: bool  # whether the residuals are only rounding error, and so are taken as 0
    leverage: Callable[[Block], Floats] | None
    leverage_power: int
    clusters: Clusters | None

    def run(self, sample: Sample) -> SecondPass:
        """Return the sums over the whole sample."""
        return sample.run(Reduction(self._summarise, _merge, groups=self.clusters.count if self.clusters else 0))

    def _summarise(self, block: Block) -> SecondPass:
        size = block.rows.size
        x = block.observed[self.x.column]
        y = block.observed[self.y.column]
        x_deviation = self.x(block)
        y_deviation = self.y(block)
        residual = np.zeros(size) if self.is_perfect else y_deviation - self.estimate * x_deviation
        weight = ones(size) if block.weights is None else block.weights
        estimator_weight = weight * x_deviation / self.sum_xx
        score = estimator_weight * residual

        leverage = self.leverage(block) if self.leverage else np.full(size, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):  # A row may have a leverage of 1.
            squared_scores = score**2 / (1 - leverage) ** self.leverage_power
        sums = ResidualSums(
            residuals=block.total(residual),
            x_residuals=block.total(x * residual),
            ss_total=block.total((y - self.centre) ** 2),
            ss_explained=block.total((y - residual - self.centre) ** 2),
            ss_residual=block.total(residual**2),
            absolute_x_residuals=block.total(np.abs(x * residual)),
            squared_shares=float(block.frequencies @ (estimator_weight * x_deviation) ** 2),
            plain_squared_scores=float(block.frequencies @ score**2),
            squared_scores=float(block.frequencies @ squared_scores),
        )
        cluster_scores: Floats = np.empty(0)
        if self.clusters:
            cluster_scores = np.bincount(self.clusters(block), block.frequencies * score, self.clusters.count).astype(
                float
            )

        shown = list(range(size)) if size <= ALL_ROWS else [*range(END_ROWS), *range(size - END_ROWS, size)]
        columns = (block.frequencies, weight, x, y, x_deviation, y_deviation, estimator_weight, residual, leverage)
        positions = block.rows.positions
        rows = [WorkedRow(int(positions[i]) + 1, *(float(column[i]) for column in columns)) for i in shown]
        return SecondPass(np.array(sums), cluster_scores, rows)


def ends_of(rows: list[WorkedRow]) -> list[WorkedRow]:
    """Return the first and the last few rows."""
    return rows[:END_ROWS] + rows[-END_ROWS:]


def _merge(earlier: SecondPass, later: SecondPass) -> SecondPass:
    rows = earlier.rows + later.rows
    if len(rows) > ALL_ROWS:
        rows = ends_of(rows)
    return SecondPass(earlier.sums + later.sums, earlier.cluster_scores + later.cluster_scores, rows)
