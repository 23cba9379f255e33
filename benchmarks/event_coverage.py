"""How often an event study's default 95% intervals cover: python benchmarks/event_coverage.py [REPS].

Errors follow an autoregression within each unit. Effects differ by cohort and grow with time.
"""

import sys
from typing import NamedTuple

import numpy as np
from common import markdown

import leastwise as lw

PERIODS = 8


class Design(NamedTuple):
    cohorts: dict[int, int]  # units, by first treated period
    controls: int
    persistence: float = 0.8
    spread: float = 0.0  # standard deviation of the log of a unit's noise
    kept: float = 1.0  # share of the rows


DESIGNS = {
    "20 units: cohorts of 1, 1, 1": Design({2: 1, 4: 1, 6: 1}, 17),
    "20 units: 1, 2, 3; random walks": Design({2: 1, 4: 2, 6: 3}, 14, persistence=1.0),
    "20 units: 1, 4, 5; unequal variances, a tenth of rows missing": Design(
        {2: 1, 4: 4, 6: 5}, 10, spread=0.3, kept=0.9
    ),
    "20 units: 6, 6, 7, and one control": Design({2: 6, 4: 6, 6: 7}, 1),
    "50 units: 2, 2, 3; unequal variances": Design({2: 2, 4: 2, 6: 3}, 43, spread=0.3),
    "500 units: 1, 50, 200": Design({2: 1, 4: 50, 6: 200}, 249),
}


def coverage(design, reps):
    """Of the average, and of the worst and best terms. An interval that is missing does not cover."""
    random = np.random.default_rng(1)
    firsts = np.repeat([*design.cohorts, np.nan], [*design.cohorts.values(), design.controls])
    since = np.arange(PERIODS) - firsts[:, None]
    kept = (random.random(since.shape) < design.kept) | (since == -1)
    (unit, period), since = np.nonzero(kept), since[kept]
    effect = np.where(since >= 0, (since + 1) * (PERIODS - firsts[unit]) / 4, 0.0)

    def study():
        errors = random.standard_normal(kept.shape)
        errors[:, 0] /= np.sqrt(1 - design.persistence**2) or 1.0
        for now in range(1, PERIODS):
            errors[:, now] += design.persistence * errors[:, now - 1]
        errors *= random.lognormal(0, design.spread, (len(firsts), 1))
        data = {"unit": unit, "period": period, "first": firsts[unit], "y": unit + period + effect + errors[kept]}
        fit = lw.event_study("y ~ 1", data, panel="unit", time="period", first_treated="first")
        return [fit.average, *fit.summary().coefficients.values()]

    truths = [effect[since >= 0].mean(), *(effect[since == int(row.name[6:-1])].mean() for row in study()[1:])]
    lows, highs = np.transpose([[(row.conf_low, row.conf_high) for row in study()] for _ in range(reps)], (2, 0, 1))
    average, *terms = ((lows <= truths) & (highs >= truths)).mean(axis=0)
    return [f"{share:.1%}" for share in (average, min(terms), max(terms))]


if __name__ == "__main__":
    reps = int(sys.argv[1]) if sys.argv[1:] else 1000
    rows = [[name, *coverage(design, reps)] for name, design in DESIGNS.items()]
    print(markdown(["design", "average", "worst term", "best term"], rows))
