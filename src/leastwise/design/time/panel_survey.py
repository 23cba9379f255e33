"""What an event study must know of its rows before it has terms: the pairs that occur, and the units' trends."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Integers
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Passes
from leastwise.design.selection import Rows
from leastwise.design.time.cohorts import Cohorts
from leastwise.formula.absorbed import Effect
from leastwise.formula.study import Study

PAIR = "cohort by period"  # a code for every pair of cohort and period, the controls' too
_MOST_UNIT_PERIODS = 1 << 28  # that have a flag each; past that, the first units stand for all


class PanelSurvey(NamedTuple):
    """Which pairs have a selected row, and how many rows a unit has in a period."""

    present: Flags  # (cohort, period)
    rows_per_period: float  # the mean over the units' periods that have any


def survey_panel(study: Study, cohorts: Cohorts, passes: Passes[Rows]) -> PanelSurvey:
    """Survey the rows in one pass. They must have the column of pairs."""
    period_count = len(cohorts.periods)
    unit_count = min(len(cohorts.cohort_of_unit), _MOST_UNIT_PERIODS // period_count)

    def read(rows: Rows) -> tuple[Integers, Integers]:
        periods = cohorts.period_of_time.take(rows.codes[study.time])
        unit_periods = rows.codes[study.panel] * np.int64(period_count) + periods
        return rows.codes[PAIR], unit_periods[unit_periods < unit_count * period_count]

    present = np.zeros((len(cohorts.firsts), period_count), dtype=bool)
    is_seen = np.zeros(unit_count * period_count, dtype=bool)
    row_count = 0
    for pairs, unit_periods in passes.each(read):
        present.reshape(-1)[pairs] = True
        is_seen[unit_periods] = True
        row_count += len(unit_periods)
    return PanelSurvey(present, row_count / max(int(np.count_nonzero(is_seen)), 1))


def _determines(passes: Passes[Rows], read: Callable[[Rows], tuple[Integers, Any]], key_count: int) -> bool:
    """Say whether all rows with one key have one value. `read` gives a block's keys and its values."""
    least = np.full(key_count, np.inf)
    most = np.full(key_count, -np.inf)
    for keys, values in passes.each(read):
        numbers = values.astype(np.float64)
        np.fmin.at(least, keys, numbers)
        np.fmax.at(most, keys, numbers)
    return not (most > least).any()


def cohort_trends(study: Study, cohorts: Cohorts, effects: Sequence[Effect], passes: Passes[Rows]) -> list[str]:
    """Return the variables on which the effects give each cohort a trend of its own, as unit[year] does on year.

    Such a variable follows from the period, and each level of its effect lies within one cohort.
    """
    period_count = len(cohorts.periods)
    labels = passes.table.schema.labels
    panel = study.panel

    def levels_and_cohorts(column: str, rows: Rows) -> tuple[Integers, Any]:
        return rows.codes[column], rows.codes[PAIR] // period_count

    def periods_and_values(effect: Effect, slope: int, rows: Rows) -> tuple[Integers, Any]:
        return rows.codes[PAIR] % period_count, Grouping(effect, ()).variables(rows)[slope]

    def is_nested(column: str) -> bool:
        return column == panel or _determines(passes, partial(levels_and_cohorts, column), len(labels[column]))

    trends = []
    for effect in effects:
        is_of_units = effect.name == panel  # as in state^county
        if not (effect.slopes and (is_of_units or any(map(is_nested, effect.columns)))):
            continue
        for position, slope in enumerate(effect.slopes):
            is_of_time = slope.numbers == (study.time,)
            if is_of_time or _determines(passes, partial(periods_and_values, effect, position), period_count):
                trends.append(slope.name)
    return list(dict.fromkeys(trends))
