"""Event studies on small, ragged panels."""

import numpy as np
import pandas as pd
from naive import close

import leastwise as lw

PANEL = {"panel": "unit", "time": "year", "first_treated": "first"}


def panel(firsts, years):
    unit, year = np.divmod(np.arange(len(firsts) * years), years)
    y = np.random.default_rng(0).normal(size=len(unit))
    return pd.DataFrame({"unit": unit, "year": year + 1, "first": np.array(firsts)[unit], "y": y})


def test_a_singleton_that_was_alone_in_its_cell_changes_nothing():
    rows = panel([4, 5, 5, *[np.nan] * 6], 7).query("not (unit == 0 and year == 5)")
    singleton = pd.DataFrame({"unit": [99], "year": [5], "first": [4.0], "y": [0.3]})
    study = lw.event_study("y ~ 1", pd.concat([rows, singleton]), **PANEL)
    assert study.dropped_rows == {"singleton": 1}
    close(study.se, lw.event_study("y ~ 1", rows, **PANEL).se)
