"""An event study's average effect, and its test of earlier trends."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.estimates import Estimation
from leastwise.formula.terms import EVENT
from leastwise.inference.combinations import Combinations
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.model.summary import StudyResults


@dataclass(frozen=True, eq=False)
class EventSummaries:
    """The summaries of an event study, as weights with a row for each regressor."""

    average: Floats  # one column, which is all 0 if no treated period is left
    before: Floats  # a column for each term before treatment
    references: Mapping[str, str]  # the event time of each cohort's reference period

    @staticmethod
    def of(estimation: Estimation) -> "EventSummaries":
        """Return the summaries of a fit, whose average counts each event time by the weight of its rows."""
        effects = estimation.scores.effects
        events = estimation.problem.events
        assert effects
        assert events
        event_of_cell = effects.layout.groupings[1].event_of_cell
        assert event_of_cell is not None
        cell_weights = effects.level_grams[1][:, 0, 0]
        event_weights = np.bincount(event_of_cell, cell_weights)[np.unique(event_of_cell[1:])]
        # The first level is the base, which has no coefficient.
        times = np.array(estimation.estimates.design.levels[EVENT][1:], dtype=np.int64)
        event_terms = np.eye(len(estimation.estimates.coefficients.kept), len(times))
        treated_weights = np.where(times >= 0, event_weights, 0.0)
        average = event_terms @ treated_weights[:, None] / (treated_weights.sum() or 1.0)
        return EventSummaries(average, event_terms[:, times < 0], events.references)

    def directions(self, estimation: Estimation) -> tuple[Floats, ...]:
        """Return the contrasts as the model will ask for them, so that the variance's first pass can prepare them."""

        def unit_contrasts(weights: Floats) -> Floats:
            _, contrasts = estimation.estimates.coefficients.combination(weights)
            directions, _ = normalised(contrasts)
            return directions

        average = unit_contrasts(self.average)
        if not self.before.size:
            return (average,)
        return average, np.linalg.qr(unit_contrasts(self.before)).Q

    def under(self, model: Model) -> StudyResults:
        """Return the average and the test of earlier trends under the model's variance."""
        pre_trend = None
        if self.before.size:
            pre_trend = Combinations.of(model, self.before).joint_test("earlier trends")
        if not self.average.any():
            return StudyResults(np.nan, np.nan, np.nan, pre_trend, self.references)
        average = Combinations.of(model, self.average)
        uncertainty = average.uncertainty()
        return StudyResults(
            estimate=float(average.values[0]),
            std_error=float(uncertainty.std_error[0]),
            df=float(uncertainty.df[0]),
            pre_trend=pre_trend,
            bases=self.references,
        )
