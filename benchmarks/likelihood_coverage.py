"""After poisson, logit and probit: how often the interval of an average slope covers, and how often a check cries wolf.

Each design keeps its regressors, so that the true average slope is known exactly. The model is right in all of them but
for the last column, where the index also has the square of x.
"""

import warnings
from typing import NamedTuple

import numpy as np
from common import markdown
from scipy.special import expit
from scipy.stats import norm

import leastwise as lw

SAMPLES = 1000
CHECKED = 400  # of those samples, since the checks take longer
SLOPE = 0.5
CURVATURE = -0.3
LINKS = {
    "poisson": (np.exp, np.exp),
    "logit": (expit, lambda index: expit(index) * expit(-index)),
    "probit": (norm.cdf, norm.pdf),
}


class Design(NamedTuple):
    estimator: str
    rows: int
    noise: str = ""  # of a count
    units: int = 0  # whose effects are absorbed, and by which the variance clusters

    def __str__(self):
        features = [self.estimator, self.noise, f"{self.rows} rows", self.units and f"effects of {self.units} units"]
        return ", ".join(filter(None, features))


DESIGNS = [
    Design("poisson", 50, "Poisson"),
    Design("poisson", 300, "overdispersed"),
    Design("poisson", 300, "log-normal"),
    Design("poisson", 300, "overdispersed", units=50),
    Design("logit", 80),
    Design("logit", 500),
    Design("probit", 80),
    Design("probit", 500),
]


def outcome(random, design, mean):
    if design.estimator != "poisson":
        return (random.random(design.rows) < mean).astype(float)
    if design.noise == "log-normal":
        return mean * random.lognormal(-0.5, 1, design.rows)
    spread = random.gamma(2, 0.5, design.rows) if design.noise == "overdispersed" else 1
    return random.poisson(mean * spread).astype(float)


def row(design):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, design.rows))
    unit = np.arange(design.rows) % (design.units or 1)
    index = SLOPE * x - 0.3 * z + (1 + random.normal(0, 0.5, design.units)[unit] if design.units else 0.2)
    mean_of, slope_of = LINKS[design.estimator]
    truth = SLOPE * slope_of(index).mean()
    formula = "y ~ x + z | unit" if design.units else "y ~ x + z"

    def fitted(index):
        data = {"y": outcome(random, design, mean_of(index)), "x": x, "z": z, "unit": unit}
        return getattr(lw, design.estimator)(formula, data, cluster="unit" if design.units else None)

    fits = [fitted(index) for _ in range(SAMPLES)]
    slopes = [fit.slopes("x").tidy().row(0, named=True) for fit in fits]
    checks = [fit.check() for fit in fits[:CHECKED]]
    curved = [fitted(index + CURVATURE * x**2).check() for _ in range(CHECKED)]
    shares = [
        [slope["conf_low"] <= truth <= slope["conf_high"] for slope in slopes],
        [check["reset"].p_value < 0.05 for check in checks],
        [any(each.status == "problem" for each in check.checks.values()) for check in checks],
        [check["reset"].status != "fine" for check in curved],
    ]
    return [design, *(f"{100 * np.mean(share):.1f}" for share in shares)]


def measure():
    warnings.simplefilter("ignore")
    header = [
        "design",
        "slope covered",
        "RESET rejects at 5%",
        "some check finds a problem",
        "a true curve is remarked",
    ]
    return markdown(header, [row(design) for design in DESIGNS])
