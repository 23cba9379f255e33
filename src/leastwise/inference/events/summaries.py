"""What an event study adds to its regression: the average, and the test of earlier trends."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.estimates import Estimation
from leastwise.formula.terms import EVENT
from leastwise.model import wald
from leastwise.model.model import Model, Study


@dataclass(frozen=True, eq=False)
class EventSummaries:
    """Each as weights on the design's columns."""

    average: Floats  # all 0 if no treated period is left
    before: Floats  # a column for each term before treatment
    references: Mapping[str, str]

    @staticmethod
    def of(fitted: Estimation) -> "EventSummaries":
        effects = fitted.scores.effects
        assert effects
        assert fitted.problem.events
        sets = effects.layout.groupings[1].averaged
        assert sets is not None
        masses = np.bincount(sets, effects.own[1][:, 0, 0])[np.unique(sets[1:])]
        times = np.array(fitted.estimates.design.levels[EVENT][1:], dtype=np.int64)
        picks, after = np.eye(len(fitted.estimates.coefficients.kept), len(times)), masses * (times >= 0)
        average = picks @ after[:, None] / (after.sum() or 1.0)
        return EventSummaries(average, picks[:, times < 0], fitted.problem.events.references)

    def directions(self, fitted: Estimation) -> tuple[Floats, ...]:
        """As the model will ask for them, so that the variance can prepare them in its first pass."""
        combination = fitted.estimates.coefficients.combination
        average = wald.normalised(combination(self.average)[1])[0]
        if not self.before.size:
            return (average,)
        return average, np.linalg.qr(wald.normalised(combination(self.before)[1])[0])[0]

    def under(self, model: Model) -> Study:
        """Return the average and the test of earlier trends under the model's variance."""
        coefficients = model.estimates.coefficients
        pre_trend = None
        if self.before.size:
            values, contrasts = coefficients.combination(self.before)
            pre_trend = model.joint("earlier trends", contrasts, values, self.before[coefficients.kept] != 0)
        if not self.average.any():
            return Study(np.nan, np.nan, np.nan, pre_trend, self.references)
        values, contrasts = coefficients.combination(self.average)
        spread = model.spread(contrasts, self.average[coefficients.kept] != 0)
        return Study(float(values[0]), float(spread.std_error[0]), float(spread.df[0]), pre_trend, self.references)
