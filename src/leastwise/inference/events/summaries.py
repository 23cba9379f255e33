"""An event study's average effect, and its test of earlier trends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.formula.study import EVENT, event_time
from leastwise.inference.combinations import Combinations
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.model.summary import StudyResults, own_terms


def _term_weights(estimation: Estimation) -> Floats:
    """Return the weight of the rows behind each of the study's own terms."""
    events = estimation.problem.events
    assert events
    label_count = len(events.labels)
    selection = estimation.problem.selection

    def sum_by_label(block: Block) -> Floats:
        # These blocks may have no columns, and then no weights of their own.
        weights, frequencies = selection.weights_of(block.rows)
        total_weights = replace(block, weights=weights, counts=frequencies).total_weights
        return np.bincount(block.rows.codes[EVENT], total_weights, label_count).astype(np.float64)

    weights: Floats = estimation.sample.over_rows(Reduction(sum_by_label))
    by_label = dict(zip(events.labels, weights.tolist(), strict=True))
    _, *levels = estimation.estimates.design.levels[EVENT]  # The first is the base, which has no term.
    return np.array([by_label[level] for level in levels])


@dataclass(frozen=True, eq=False)
class EventSummaries:
    """The summaries of an event study, as weights with a row for each regressor."""

    average: Floats  # one column, which is all 0 if no treated period is left
    before: Floats  # a column for each term before treatment and any anticipation
    references: Mapping[str, str]  # the event time of each cohort's reference period

    @staticmethod
    def of(estimation: Estimation) -> "EventSummaries":
        """Return the summaries of a fit, whose average counts each term by the weight of its rows."""
        events = estimation.problem.events
        assert events
        # A cohort's or a period's term has no event time, and is all after treatment.
        times = np.array([event_time(term) or 0 for term in own_terms(estimation.estimates)])
        each_term = np.eye(len(estimation.estimates.coefficients.kept), len(times))
        treated_weights = np.where(times >= 0, _term_weights(estimation), 0.0)
        average = each_term @ treated_weights[:, None] / (treated_weights.sum() or 1.0)
        return EventSummaries(average, each_term[:, times < -events.study.anticipation], events.references)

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

    def under(self, model: Model, unrestricted: Model | None) -> StudyResults:
        """Return the average and the test of earlier trends under the model's variance.

        With the not yet treated as controls, the test is that of the unrestricted fit.
        """
        results = StudyResults(np.nan, np.nan, np.nan, None, self.references)
        if unrestricted:
            assert unrestricted.study
            rows = (unrestricted.table[term] for term in own_terms(unrestricted.estimates))
            terms = {row.name: (row.estimate, row.std_error, row.df) for row in rows}
            results = results._replace(pre_trend=unrestricted.study.pre_trend, unrestricted=terms)
        elif self.before.size:
            results = results._replace(pre_trend=Combinations.of(model, self.before).joint_test("earlier trends"))
        if not self.average.any():
            return results
        average = Combinations.of(model, self.average)
        uncertainty = average.uncertainty()
        return results._replace(
            estimate=float(average.values[0]), std_error=float(uncertainty.std_error[0]), df=float(uncertainty.df[0])
        )
