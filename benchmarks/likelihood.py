"""Poisson, logit and probit on large and small data, each beside the fastest of fixest, pyfixest and statsmodels.

Both sides print a summary. The peers use HC1 or CR1, and we are timed under the same and under our default.
"""

import contextlib
import io
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jobs
import numpy as np
import pandas as pd
import polars as pl
from common import best, duration, markdown, times
from crossed import HERE, rscript, run

import leastwise as lw

MILLION = 10**6


def with_outcomes(random, columns, index):
    counts = random.poisson(np.exp(index) * random.gamma(2, 0.5, len(index)))
    coins = index + random.logistic(size=len(index)) > 0
    return pd.DataFrame({**columns, "count": counts.astype(float), "coin": coins.astype(float)})


def cross_section(rows, width):
    random = np.random.default_rng(0)
    columns = {f"x{number}": random.normal(size=rows) for number in range(width)}
    return with_outcomes(random, columns, sum(random.normal(0, 0.2) * column for column in columns.values()))


def panel():
    """Ten years of 100,000 units, whose effects go with the regressors."""
    random = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(MILLION), 10)
    effect = random.normal(0, 0.5, MILLION // 10)[unit]
    columns = {f"x{number}": random.normal(size=MILLION) + effect for number in range(3)}
    index = 0.2 * sum(columns.values()) + effect + year / 20
    return with_outcomes(random, {**columns, "unit": unit, "year": year}, index)


def gravity(countries=224, years=20):
    """Trade between each two countries in each year."""
    random = np.random.default_rng(0)
    origin, destination, year = np.indices((countries, countries, years)).reshape(3, -1)
    keys = {
        "seller": origin * years + year,
        "buyer": destination * years + year,
        "pair": origin * countries + destination,
    }
    columns = {"x0": random.normal(size=len(year)), "x1": (random.random(len(year)) < 0.2).astype(float)}
    effects = sum(random.normal(0, 0.7, key.max() + 1)[key] for key in keys.values())
    return with_outcomes(random, columns | keys, 0.3 * columns["x0"] + 0.2 * columns["x1"] + effects)


class Job(NamedTuple):
    estimator: str
    data: object  # a function that makes it
    width: int
    effects: str = ""
    cluster: str | None = None
    options: dict = {}  # noqa: RUF012

    @property
    def formula(self):
        outcome = "count" if self.estimator == "poisson" else "coin"
        regressors = " + ".join(f"x{number}" for number in range(self.width))
        return " | ".join(filter(None, [f"{outcome} ~ {regressors}", self.effects]))


LARGE = partial(cross_section, MILLION, 10)
JOBS = {
    "poisson, 10⁶ × 10": Job("poisson", LARGE, 10),
    "logit, 10⁶ × 10": Job("logit", LARGE, 10),
    "probit, 10⁶ × 10": Job("probit", LARGE, 10),
    "poisson, a panel of 10⁶": Job("poisson", panel, 3, "unit + year", "unit"),
    'logit, the same, `bias="keep"`': Job("logit", panel, 3, "unit + year", "unit", {"bias": "keep"}),
    "logit, the same, conditional": Job("logit", panel, 3, "unit + year", "unit"),
    "poisson, three-way gravity of 10⁶": Job("poisson", gravity, 2, "seller + buyer + pair", "pair"),
    "poisson, 2,000 × 5": Job("poisson", partial(cross_section, 2000, 5), 5),
}


def seconds(call):
    with contextlib.redirect_stdout(io.StringIO()):
        return best(call, repeats=30, budget=1.0)[0]


def our_seconds(job, frame, vcov):
    fit = partial(getattr(lw, job.estimator), job.formula, frame, cluster=job.cluster, vcov=vcov, **job.options)
    return seconds(lambda: str(fit()))


def peer_seconds(job, frame):
    """The time of each peer that can do the job."""

    def printed(peer):
        return str(peer(job.formula, frame, cluster=job.cluster, estimator=job.estimator).summary())

    peers = [jobs.pyfixest] if job.effects else [jobs.pyfixest, jobs.statsmodels]
    timings = {peer.__name__: seconds(partial(printed, peer)) for peer in peers}
    if rscript():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.csv")
            pl.from_pandas(frame).write_csv(path)
            vcov = f"~{job.cluster}" if job.cluster else "hetero"
            words = [rscript(), HERE / "peers.R", "crossed", path, "frame", job.estimator, job.formula, vcov, "none"]
            timings["fixest"] = float(run(words).stdout)
    return timings


def measure():
    warnings.simplefilter("ignore")
    rows = []
    for name, job in JOBS.items():
        frame = job.data()
        same_work = our_seconds(job, frame, "CR1" if job.cluster else "HC1")
        default = our_seconds(job, frame, None)
        peer, theirs = min(peer_seconds(job, frame).items(), key=lambda entry: entry[1])
        ratios = [times(theirs / same_work), times(theirs / default)]
        rows.append([name, duration(same_work), duration(default), f"{peer}, {duration(theirs)}", *ratios])
    return markdown(["fit", "HC1 or CR1", "our default", "fastest peer", "ratio, the same", "ratio, default"], rows)
