"""Breusch–Godfrey in a panel."""

import numpy as np
import pandas as pd
from naive import close

import leastwise as lw


def test_residuals_of_zero_count_as_lags_in_any_order_of_rows():
    """A cohort of one unit is fitted exactly, so its residuals are 0 or a rounding error."""
    random = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(72), 9)
    first = np.array([3, 4, 5, 6, *[np.nan] * 4])[unit]
    panel = pd.DataFrame({"unit": unit, "year": year, "first": first, "y": random.normal(size=72)})

    def statistic(rows):
        study = lw.event_study("y ~ 1", rows, panel="unit", time="year", first_treated="first", vcov="classical")
        return study.check()["breusch_godfrey"].statistic

    close([statistic(panel.sample(frac=1, random_state=seed)) for seed in range(6)], [statistic(panel)] * 6)
