"""How far each cohort strays from the controls before its treatment, which shows how noisy a lone cluster is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.time.events import Events
from leastwise.estimators.estimates import Estimation

_FEWEST_TO_DETREND = 5  # periods


class Comparison(NamedTuple):
    """A lone cluster's differences from other clusters, in the periods before either is treated."""

    periods: Integers
    gaps: Floats
    others: float  # the number of clusters on the other side


@dataclass(frozen=True, eq=False)
class EarlierGaps:
    """The coefficient of each cohort, as a row, in each period before its treatment. Other cells are NaN."""

    events: Events
    table: Floats

    @staticmethod
    def of(fitted: Estimation) -> "EarlierGaps":
        """A cell's coefficient is that of its event time, plus its own departure from it, which was absorbed."""
        events, effects, coefficients = fitted.problem.events, fitted.scores.effects, fitted.estimates.coefficients
        assert events
        assert effects
        slopes = np.zeros(len(coefficients.kept))
        slopes[coefficients.kept] = coefficients.each()[0]

        def net_outcome(block: Block) -> Block:
            *regressors, outcome = block.observed
            return block.with_columns([outcome - slopes @ np.array(regressors)], weighted=True)

        (tables,) = effects.within(fitted.problem.sample.derive(net_outcome)).tables
        cells = effects.layout.groupings[1]
        departures = np.full(len(events.events), np.nan)
        departures[cells.labels()[0]] = tables[len(effects.whitening)][:, 0]
        by_cell = departures - departures[0] + np.append(0.0, slopes)[events.events]
        return EarlierGaps(events, np.where(events.is_earlier, by_cell[events.cells], np.nan))

    def comparison(self, cohort: int, sharing: Integers) -> Comparison | None:
        """Return a treated cohort's gaps from the controls, or for a control those of the cohort with most of them.

        `sharing` counts the clusters in each pair of cohort and period. None means that there are too few periods.
        """
        lengths = np.isfinite(self.table).sum(axis=1)
        is_control = self.events.comparisons.reshape(self.table.shape)[cohort, 0] == 0
        treated = int(lengths.argmax()) if is_control else cohort
        if lengths[treated] < 2:
            return None
        periods = np.flatnonzero(np.isfinite(self.table[treated]))
        others = sharing.reshape(self.table.shape)[treated if is_control else 0, periods]
        return Comparison(periods, self.table[treated, periods], max(float(others.mean()), 1.0))


def relative_noise(gaps: Floats, variogram: Floats) -> tuple[float, float]:
    """Return the variance of a history over what a variogram implies, and Satterthwaite's degrees of freedom of that.

    It is judged from the changes between periods, which are nearly independent even where the errors persist. Their
    mean is taken out if there are enough of them, so that a steady drift is left for the test of earlier trends.
    """
    differencing = np.diff(np.eye(len(gaps)), axis=0)
    if len(gaps) >= _FEWEST_TO_DETREND:
        differencing -= differencing.mean(axis=0)
    expected = differencing @ variogram @ differencing.T / -2
    if not expected.trace() > 0:
        return np.nan, np.nan
    changes = differencing @ gaps
    return float(changes @ changes / expected.trace()), float(expected.trace() ** 2 / np.square(expected).sum())
