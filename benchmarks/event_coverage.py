"""How often an event study's default 95% intervals and band cover: python benchmarks/event_coverage.py [REPS].

Errors follow an autoregression within each unit. Effects differ by cohort and grow with time. Power is against an
effect in every treated period of 2.8 times the average's true standard deviation. A test that knew that deviation would
find it 80% of the time.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from common import markdown

import leastwise as lw

PERIODS = 8
DETECTABLE = 2.8


class Design(NamedTuple):
    cohorts: dict[int, int]  # units, by first treated period
    controls: int
    persistence: float = 0.8
    spread: float = 0.0  # standard deviation of the log of a unit's noise
    kept: float = 1.0  # share of the rows
    most_rows: int = 1  # of a unit in a period; each unit has its own number, up to this
    has_trends: bool = False


DESIGNS = {
    "20 units: cohorts of 1, 1, 1": Design({2: 1, 4: 1, 6: 1}, 17),
    "20: 1, 2, 3; random walks": Design({2: 1, 4: 2, 6: 3}, 14, persistence=1.0),
    "20: 1, 4, 5; unequal variances, a tenth missing": Design({2: 1, 4: 4, 6: 5}, 10, spread=0.3, kept=0.9),
    "20: 6, 6, 7, and one control": Design({2: 6, 4: 6, 6: 7}, 1),
    "20: 1, 3, 6; cross-sections of 1 to 30 rows": Design({2: 1, 4: 3, 6: 6}, 10, most_rows=30),
    "20: 1, 3, 4; unit trends": Design({2: 1, 4: 3, 6: 4}, 12, has_trends=True),
    "12: 3, 3, 3; independent errors": Design({2: 3, 4: 3, 6: 3}, 3, persistence=0.0),
    "50: 2, 2, 3; unequal variances": Design({2: 2, 4: 2, 6: 3}, 43, spread=0.3),
    "150: 30, 30, 30": Design({2: 30, 4: 30, 6: 30}, 60),
    "500: 1, 50, 200": Design({2: 1, 4: 50, 6: 200}, 249),
}


class Panel:
    """A design's rows and true effects, with new errors for each fit."""

    def __init__(self, design):
        self.design = design
        self.random = random = np.random.default_rng(1)
        self.firsts = np.repeat([*design.cohorts, np.nan], [*design.cohorts.values(), design.controls])
        since = np.arange(PERIODS) - self.firsts[:, None]
        is_kept = (random.random(since.shape) < design.kept) | (since == -1)
        sizes = random.integers(1, design.most_rows + 1, len(self.firsts))
        unit, period = np.nonzero(is_kept)
        self.unit = unit.repeat(sizes[unit])
        self.period = period.repeat(sizes[unit])
        self.since = since[self.unit, self.period]
        self.effect = np.where(self.since >= 0, (self.since + 1) * (PERIODS - self.firsts[self.unit]) / 4, 0.0)

    def errors(self):
        design = self.design
        shocks = self.random.standard_normal((len(self.firsts), PERIODS))
        shocks[:, 0] /= np.sqrt(1 - design.persistence**2) or 1.0
        for now in range(1, PERIODS):
            shocks[:, now] += design.persistence * shocks[:, now - 1]
        shocks *= self.random.lognormal(0, design.spread, (len(self.firsts), 1))
        if design.has_trends:
            shocks += self.random.standard_normal((len(self.firsts), 1)) * np.arange(PERIODS)
        own = self.random.standard_normal(len(self.unit)) if design.most_rows > 1 else 0.0
        return shocks[self.unit, self.period] + own

    def fit(self, controls):
        outcome = self.unit + self.period + self.effect + self.errors()
        data = {"unit": self.unit, "period": self.period, "first": self.firsts[self.unit], "y": outcome}
        formula = "y ~ 1 | unit[period]" if self.design.has_trends else "y ~ 1"
        options = {"panel": "unit", "time": "period", "first_treated": "first", "controls": controls, "threads": 1}
        return lw.event_study(formula, data, **options)


def intervals_of(fit):
    """The average's estimate, and the ends of its interval, of each term's, and of the band at each term."""
    rows = [fit.average, *fit.summary().coefficients.values()]
    band = [fit.band.terms.get(term, (np.nan, np.nan)) for term in fit.coef]
    return fit.average.estimate, [(row.conf_low, row.conf_high) for row in rows], band


def measure(reps, name, controls):
    """One row of the table. An interval that is missing does not cover."""
    warnings.simplefilter("ignore")
    panel = Panel(DESIGNS[name])
    times = np.array([int(term.removeprefix("event[").removesuffix("]")) for term in panel.fit(controls).coef])
    truths = np.array([panel.effect[panel.since >= 0].mean(), *(panel.effect[panel.since == e].mean() for e in times)])
    results = [intervals_of(panel.fit(controls)) for _ in range(reps)]
    averages, intervals, bands = map(np.array, zip(*results, strict=True))
    lows, highs = np.moveaxis(intervals - truths[:, None], -1, 0)
    band_lows, band_highs = np.moveaxis(bands - truths[1:, None], -1, 0)

    average, *terms = ((lows <= 0) & (highs >= 0)).mean(axis=0)
    band = ((band_lows <= 0) & (band_highs >= 0)).all(axis=1).mean()
    effect = DETECTABLE * averages.std()
    power = (lows[:, 0] + effect > 0).mean()
    band_power = (band_lows[:, times >= 0] + effect > 0).any(axis=1).mean()
    coverages = [f"{100 * share:.1f}" for share in (average, min(terms), max(terms), band)]
    return [name, controls, *coverages, f"{100 * power:.0f}", f"{100 * band_power:.0f}"]


if __name__ == "__main__":
    reps = int(sys.argv[1]) if sys.argv[1:] else 2000
    cases = [(name, controls) for name in DESIGNS for controls in ("never", "not yet")]
    possible = [(name, controls) for name, controls in cases if controls != "never" or not DESIGNS[name].has_trends]
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(measure, reps), *zip(*possible, strict=True)))
    header = ["design", "controls", "average", "worst term", "best term", "band", "power", "band's power"]
    print(markdown(header, rows))
