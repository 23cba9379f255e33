"""Poisson's exact update of each level's effect, which is far cheaper than a Newton step and saves several.

With all else held still, the likelihood is highest where the level's fitted total is its observed one. So the effect
moves by log(Σy / Σμ) (Guimarães and Portugal 2010).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.estimators.glm.families import LARGEST_EXPONENT
from leastwise.estimators.glm.newton import Index
from leastwise.execution.reduction import Reduction


def _level_totals(grouping: Grouping, index: Index | None, block: Block) -> Floats:
    """Return each level's weighted total of the mean at an index, or with no index that of the outcome."""
    values = block.columns[-1]
    if index is not None:
        log_means, _ = index(block)
        values = np.exp(log_means.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
    weights = block.total_weights
    weighted = values if weights is None else values * weights
    return np.asarray(np.bincount(grouping.levels(block.rows.codes), weighted, grouping.count), float)


class LevelMatcher:
    """The function from an index to the one in which each effect in turn has been updated."""

    def __init__(self, sample: Sample, groupings: tuple[Grouping, ...]) -> None:
        """The effects are in the order of the index's. None may have slopes, nor a level whose outcome is all 0."""
        self._sample = sample
        self._groupings = groupings
        self._observed = [self._totals(grouping, None) for grouping in groupings]

    def _totals(self, grouping: Grouping, index: Index | None) -> Floats:
        totals: Floats = self._sample.run(Reduction(partial(_level_totals, grouping, index), groups=grouping.count))
        return totals

    def __call__(self, index: Index) -> Index:
        # The effect with the most levels comes last, since its levels are the slowest to converge.
        for position in reversed(range(len(self._groupings))):
            assert index.predictor
            effects = list(index.predictor.effects)
            fitted = self._totals(self._groupings[position], index)
            effects[position] = effects[position] + np.log(self._observed[position] / fitted)
            index = replace(index, predictor=replace(index.predictor, effects=tuple(effects)))
        return index
