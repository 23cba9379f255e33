"""What an event study adds to its regression: the average, and the test of earlier trends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.estimators.estimates import Estimation
from leastwise.formula.terms import EVENT
from leastwise.model import wald
from leastwise.model.model import Model, Study
from leastwise.model.results import JointTest
from leastwise.notes import note

_NEAREST = 4


def _tested(model: Model, name: str, picks: Floats) -> JointTest:
    coefficients = model.estimates.coefficients
    values, contrasts = coefficients.combination(picks)
    return model.joint(name, contrasts, values, picks[coefficients.kept] != 0)


@dataclass(frozen=True, eq=False)
class EventSummaries:
    """Each as weights on the design's columns."""

    average: Floats  # all 0 if no treated period is left
    before: Floats  # a column for each term before the reference,
    times: Integers  # and its event time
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
        return EventSummaries(average, picks[:, times < 0], times[times < 0], fitted.problem.events.references)

    def directions(self, fitted: Estimation) -> tuple[Floats, ...]:
        """As the model will ask for them, so that the variance can prepare them in its first pass."""
        combination = fitted.estimates.coefficients.combination
        average = wald.normalised(combination(self.average)[1])[0]
        if not self.times.size:
            return (average,)
        return average, np.linalg.qr(wald.normalised(combination(self.before)[1])[0])[0]

    def _pre_trend(self, model: Model) -> JointTest:
        whole = _tested(model, "earlier trends", self.before)
        for count in range(min(_NEAREST, len(self.times) - 1), 0, -1) if np.isnan(whole.statistic) else ():
            part = _tested(model, "the nearest terms", self.before[:, -count:])
            if not np.isnan(part.statistic):
                nearest = note(
                    "nearest trends",
                    "The terms from event[{first}] up to the reference can be tested: "
                    "F({count}, {df:.3g}) = {statistic:.3g}, p = {p_value:.3g}.",
                    first=int(self.times[-count]),
                    count=count,
                    df=part.df_den,
                    statistic=part.statistic,
                    p_value=part.p_value,
                )
                return replace(whole, notes=(*whole.notes, nearest, *part.notes))
        return whole

    def under(self, model: Model) -> Study:
        pre_trend, coefficients = self._pre_trend(model) if self.times.size else None, model.estimates.coefficients
        if not self.average.any():
            return Study(np.nan, np.nan, np.nan, pre_trend, self.references)
        values, contrasts = coefficients.combination(self.average)
        spread = model.spread(contrasts, self.average[coefficients.kept] != 0)
        return Study(float(values[0]), float(spread.std_error[0]), float(spread.df[0]), pre_trend, self.references)
