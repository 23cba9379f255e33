"""The fitted index η = Xb + effects, which a reweighted fit carries from one step to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise import kernels
from leastwise.absorb.arrangement import EffectTables, Layout
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.kernels.cell_table import in_lanes
from leastwise.kernels.mapped_rows import MappedRows, SparseColumns


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """Coefficients and fixed effects, as a function of a block. It holds no row, so workers can be sent a copy."""

    coefficients: Floats  # (p,), with 0 for the collinear regressors that were dropped
    layout: Layout | None = None  # of the absorbed effects, if there are any
    effects: tuple[Floats, ...] = ()  # for each intercept and slope of the layout, its value at each level

    @staticmethod
    def zero(count: int, layout: Layout | None = None) -> "LinearPredictor":
        """Return the predictor of so many regressors, and any effects, that is 0 in every row."""
        groupings = layout.groupings if layout else ()
        effects = tuple(np.zeros(grouping.count) for grouping in groupings for _ in range(1 + len(grouping.anchors)))
        return LinearPredictor(np.zeros(count), layout, effects)

    @staticmethod
    def with_effects(coefficients: Floats, layout: Layout, tables: EffectTables) -> "LinearPredictor":
        """Return the predictor whose effects are those of y − Xb, given those of each column of [X y]."""
        residual = np.append(-coefficients, 1.0)
        effects = []
        for lanes in zip(*tables, strict=True):
            by_column = np.hstack(lanes)[:, : len(residual)]
            effects.append(by_column @ residual)
        return LinearPredictor(coefficients, layout, tuple(effects))

    @cached_property
    def _negatives(self) -> list[Floats]:
        """The effects as the kernel takes them, which subtracts."""
        return [in_lanes(-values[:, None])[0] for values in self.effects]

    def __call__(self, block: Block) -> Floats:
        """Return η for each row of a block whose first columns are the regressors, with their effects still in them."""
        columns = block.observed
        count = len(self.coefficients)
        if isinstance(columns, SparseColumns):
            index = columns.times(self.coefficients)[None]
        else:
            index = kernels.transform(MappedRows(columns[:count], np.zeros(count), self.coefficients[:, None], None))
        if self.layout:
            index = self.layout.subtract([self._negatives], block.rows, list(index))
        return index[0]

    def plus(self, step: "LinearPredictor", length: float = 1.0) -> "LinearPredictor":
        """Return this predictor moved along another with the same columns and effects, as in a damped Newton step."""
        effects = tuple(values + length * change for values, change in zip(self.effects, step.effects, strict=True))
        return LinearPredictor(self.coefficients + length * step.coefficients, self.layout, effects)
