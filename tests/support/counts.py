"""A panel of firms with a count, an outcome of 0 and 1, and a share."""

import numpy as np
import pandas as pd
from scipy.special import expit

OUTCOMES = {"poisson": "patents", "logit": "exports", "probit": "exports"}


def firms(units=40, periods=6, seed=5):
    random = np.random.default_rng(seed)
    n = units * periods
    firm, year = np.divmod(np.arange(n), periods)
    effect = random.normal(size=units)[firm] / 2
    frame = pd.DataFrame({"firm": firm, "year": year, "x": random.normal(size=n) + effect})
    frame["z"] = random.integers(2, size=n)
    frame["staff"] = random.uniform(1, 3, n)
    frame["f"] = random.integers(1, 4, n)
    index = 0.6 * frame.x - 0.4 * frame.z + effect
    frame["patents"] = random.poisson(frame.staff * np.exp(index) * random.gamma(3, 1 / 3, n))
    frame["exports"] = (random.random(n) < expit(index)).astype(int)
    frame["share"] = random.binomial(5, expit(index)) / 5
    return frame
