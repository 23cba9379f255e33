"""How far each cohort departs from the controls before its treatment, which shows how noisy a lone cluster is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.time.events import Events
from leastwise.estimators.estimates import Estimation
from leastwise.formula.study import EVENT
from leastwise.inference.combinations import every_coefficient

_FEWEST_TO_DETREND = 5  # periods


class ClusterGaps(NamedTuple):
    """A lone cluster's differences from other clusters, in the periods before either is treated."""

    periods: Integers
    gaps: Floats  # one for each of those periods
    others: float  # the number of clusters on the other side
    has_trends: bool  # whether the fit has taken a trend out of them


@dataclass(frozen=True, eq=False)
class EarlierGaps:
    """The coefficient of each cohort, as a row, in each period before its treatment. Other cells are NaN."""

    events: Events
    table: Floats  # (cohort, period)

    @staticmethod
    def of(estimation: Estimation) -> "EarlierGaps":
        """Return a fit's gaps. A cell's is its event time's coefficient, plus its own departure, which was absorbed."""
        events = estimation.problem.events
        effects = estimation.scores.effects
        assert events
        assert effects
        slopes = every_coefficient(estimation.estimates.coefficients)

        def net_outcome(block: Block) -> Block:
            *regressors, outcome = block.observed
            return block.with_columns([outcome - slopes @ np.array(regressors)], weighted=True)

        (tables,) = effects.within(estimation.problem.sample.derive(net_outcome)).tables
        cells = effects.layout.groupings[1]
        departures = np.full(len(events.term_of_cell), np.nan)
        departures[cells.labels()[0]] = tables[len(effects.whitening)][:, 0]
        # The base has no coefficient, and those of any covariates follow the terms'.
        by_level = dict(zip(estimation.estimates.design.levels[EVENT], [0.0, *slopes], strict=False))
        by_label = np.array([by_level.get(label, np.nan) for label in events.labels])
        by_cell = departures - departures[0] + by_label[events.term_of_cell]
        return EarlierGaps(events, np.where(events.is_earlier, by_cell[events.cells], np.nan))

    def of_cohort(self, cohort: int, sharing: Integers) -> ClusterGaps | None:
        """Return a treated cohort's gaps from the controls, or for a control those of the cohort with most of them.

        `sharing` counts the clusters in each pair of cohort and period. None means that there are too few periods.
        """
        period_counts = np.isfinite(self.table).sum(axis=1)
        is_control = self.events.comparisons.reshape(self.table.shape)[cohort, 0] == 0
        treated = int(period_counts.argmax()) if is_control else cohort
        if period_counts[treated] < 2:
            return None
        periods = np.flatnonzero(np.isfinite(self.table[treated]))
        other_side = treated if is_control else 0
        others = sharing.reshape(self.table.shape)[other_side, periods]
        other_count = max(float(others.mean()), 1.0)
        return ClusterGaps(periods, self.table[treated, periods], other_count, self.events.has_trends)


def relative_noise(gaps: Floats, variogram: Floats, has_trends: bool) -> tuple[float, float]:
    """Return the variance of a history over what a variogram implies, and Satterthwaite's degrees of freedom of that.

    It is judged from the changes between periods, which are nearly independent even where the errors persist. Their
    mean is taken out if there are enough of them, so that a steady drift is left for the test of earlier trends.
    It always is where the fit `has_trends`, which leave no drift to be seen.
    """
    differencing = np.diff(np.eye(len(gaps)), axis=0)
    if has_trends or len(gaps) >= _FEWEST_TO_DETREND:
        differencing -= differencing.mean(axis=0)
    expected = differencing @ variogram @ differencing.T / -2
    if not expected.trace() > 0:
        return np.nan, np.nan
    changes = differencing @ gaps
    ratio = changes @ changes / expected.trace()
    df = expected.trace() ** 2 / np.square(expected).sum()
    return float(ratio), float(df)
