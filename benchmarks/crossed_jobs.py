"""The draws of the crossed benchmark: their data, and each job as we and the peers do it."""

import json
import random
from dataclasses import dataclass

import jobs
import numpy as np
import pandas as pd

import leastwise as lw

JOBS = ["fit", "fit", "fit", "lags", "event study", "slopes", "predictions", "check", "poisson", "logit", "probit"]
STUDIES = ["by cohort", "not yet", "pooled"]
OUTCOMES = {"poisson": "count", "logit": "coin", "probit": "coin"}  # of the jobs that are fits by maximum likelihood
SOURCES = ["frame", "frame", "frame", "CSV", "Parquet", "command"]
EFFECTS = ["", "", "unit", "unit + year", "unit + state^year", "unit + firm + year"]
CLUSTERS = [[], ["unit"], ["state"], ["unit", "year"]]


@dataclass(frozen=True)
class Draw:
    seed: int  # of the data
    job: str
    source: str
    rows: int
    periods: int
    width: int  # numeric regressors
    factor: bool
    effects: str
    clusters: list[str]
    weighted: bool
    instrumented: bool
    vcov: str | None
    study: str  # the design of an event study, or else empty
    is_by_cell: bool  # whether any clusters of states are split by year

    @property
    def cluster_columns(self):
        """The columns of clusters, as leastwise and fixest write them."""
        return ["state^year"] if self.is_by_cell and self.clusters == ["state"] else self.clusters

    def __str__(self):
        features = [
            f"{self.job} ({self.source})",
            self.study,
            f"{self.rows:,} rows",
            f"{self.periods} periods",
            f"{self.width} regressors",
            self.factor and "a factor",
            self.effects and f"effects of {self.effects}",
            self.clusters and "clustered by " + " and ".join(self.cluster_columns),
            self.weighted and "sampling weights",
            self.instrumented and "an instrument",
        ]
        return ", ".join(filter(None, features))


def draws(seed, count, vcov=None):
    """Every feature is drawn by itself, except where a job cannot have it or no peer could follow."""
    generator = random.Random(seed)
    pick = generator.choice
    variants = random.Random(f"variants {seed}")  # of jobs and clusters, which leave the other draws as they are
    for _ in range(count):
        job = pick(JOBS)
        # A peer makes a dense column for each cohort in each period, and only statsmodels has the checks.
        periods = [6, 25] if job == "event study" else [6, 25, 150]
        effects = {"event study": ["unit + year"], "check": [""], "probit": [""]}.get(job, EFFECTS)
        # The command predicts from a saved model, which is another job.
        sources = SOURCES[:-1] if job == "predictions" else SOURCES
        # A panel's units are its clusters unless others are named.
        clusters = CLUSTERS[1:] if job in ("lags", "event study") else CLUSTERS
        yield Draw(
            seed=generator.getrandbits(32),
            job=job,
            source=pick(sources),
            rows=pick([1_500, 9_000, 40_000, 300_000]),
            periods=pick(periods),
            width=pick([2, 2, 8, 30]),
            factor=generator.random() < 1 / 2,
            effects=pick(effects),
            clusters=pick(clusters),
            weighted=generator.random() < 1 / 3 and job not in ("logit", "probit"),
            instrumented=generator.random() < 1 / 3 and job in ("fit", "lags"),
            vcov=vcov,
            study=variants.choice(STUDIES) if job == "event study" else "",
            is_by_cell=variants.random() < 1 / 3 and job != "event study",
        )


def panel(draw):
    """Units in states, some of which move between firms, with three cohorts of treatment and gaps in the outcome."""
    generator = np.random.default_rng(draw.seed)
    unit, year = np.divmod(np.arange(draw.rows), draw.periods)
    units = unit[-1] + 1
    firms = max(draw.rows // 60, 10)
    usual_firm = generator.integers(firms, size=units)[unit]
    is_away = generator.random(draw.rows) < 0.15
    starts = [np.nan, draw.periods // 3, draw.periods // 2, 2 * draw.periods // 3]
    sectors = np.array([f"sector {number}" for number in range(12)], dtype=object)
    columns = {f"x{number}": generator.normal(size=draw.rows) for number in range(draw.width)}
    instrument = generator.normal(size=draw.rows)
    endogenous = instrument + generator.normal(size=draw.rows)
    outcome = columns["x0"] + endogenous + generator.normal(size=draw.rows)
    columns |= {
        "unit": unit,
        "year": year,
        "state": generator.integers(45, size=units)[unit],
        "firm": np.where(is_away, generator.integers(firms, size=draw.rows), usual_firm),
        "sector": generator.choice(sectors, draw.rows),
        "first": generator.choice(starts, units)[unit],
        "w": generator.lognormal(size=units)[unit],
        "z": instrument,
        "e": endogenous,
        "y": np.where(generator.random(draw.rows) < 0.03, np.nan, outcome),
    }
    if draw.job in OUTCOMES:
        index = columns["y"] / 4
        columns["count"] = np.where(np.isnan(index), np.nan, generator.poisson(np.exp(np.nan_to_num(index))))
        columns["coin"] = np.where(np.isnan(index), np.nan, index + generator.logistic(size=draw.rows) > 0)
    return pd.DataFrame(columns, copy=False)


def _regression(draw, lags, events):
    """The formula up to its effects, given how a program writes lags and an event study."""
    terms = [f"x{number}" for number in range(draw.width)]
    terms += ["sector"] if draw.factor else []
    terms += {"lags": [lags], "event study": [events], "slopes": ["x0:x1"]}.get(draw.job, [])
    return OUTCOMES.get(draw.job, "y") + " ~ " + " + ".join(filter(None, terms))


def _estimator(draw):
    return draw.job if draw.job in OUTCOMES else "ols"


def _our_call(draw):
    """The verb, the formula and the options of our fit."""
    verb = "iv" if draw.instrumented else _estimator(draw)
    formula = _regression(draw, lags="lag(x0, 1:2)", events="")
    formula += " + [e ~ z]" if draw.instrumented else ""
    options = {"cluster": draw.cluster_columns, "sampling_weights": draw.weighted and "w", "vcov": draw.vcov}
    if draw.job in ("lags", "event study"):
        options |= {"panel": "unit", "time": "year"}
    if draw.job == "logit" and draw.vcov:  # The peers' work is plain maximum likelihood.
        options["bias"] = "keep"
    if draw.job == "event study":
        verb = "event_study"
        options["first_treated"] = "first"
        options["controls"] = draw.study == "not yet" and "not yet"
        options["pooled"] = draw.study == "pooled"
    elif draw.effects:
        formula += f" | {draw.effects}"
    return verb, formula, {name: value for name, value in options.items() if value}


def our_job(draw, data):
    verb, formula, options = _our_call(draw)
    fit = getattr(lw, verb)(formula, data, **options)
    if draw.job == "predictions":
        return fit.predict(data)
    if draw.job == "slopes":
        return str(fit.slopes("x0"))
    return str(fit.check() if draw.job == "check" else fit)


def command_words(draw):
    """Our job as the command's arguments, less the file."""
    verb, formula, options = _our_call(draw)
    words = [draw.job if draw.job in ("slopes", "check") else verb.replace("_", "-"), formula]
    words += ["--of", "x0"] if draw.job == "slopes" else []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if value is True else [f"{flag}={each}" for each in np.atleast_1d(value)]
    return words


def _fixest_formula(draw, lags, events):
    return " | ".join(filter(None, [_regression(draw, lags, events), draw.effects, draw.instrumented and "e ~ z"]))


def fixest_job(draw):
    """The job, the formula, the variance and the weights for peers.R, or None if fixest does not do the job."""
    if draw.job == "check":
        return None
    events = {"not yet": "i(cell, ref = 0)", "pooled": "i(since, ref = -1)"}.get(draw.study, "sunab(first, year)")
    formula = _fixest_formula(draw, lags="l(x0, 1:2)", events=events)
    vcov = "~" + " + ".join(draw.cluster_columns) if draw.clusters else "hetero"
    return [draw.job, formula, vcov, "~w" if draw.weighted else "none"]


def python_peers(draw):
    if draw.job == "check":
        return ["statsmodels"]
    is_beyond_statsmodels = draw.effects or draw.instrumented or (draw.job == "poisson" and draw.weighted)
    return ["pyfixest"] if is_beyond_statsmodels else ["pyfixest", "statsmodels"]


def _with_columns_by_hand(draw, data):
    """The Python peers need lags, and the cells of an event study, as columns."""
    if draw.job == "lags":
        by_unit = data.groupby("unit")["x0"]
        return data.assign(lag1=by_unit.shift(1), lag2=by_unit.shift(2)).dropna(subset="lag2")
    if draw.job == "event study":
        since = (data["year"] - data["first"]).fillna(-1)
        is_reference = since < 0 if draw.study == "not yet" else since == -1
        cell = since + draw.periods if draw.study == "pooled" else data["first"] * draw.periods + data["year"]
        return data.assign(cell=cell.mask(is_reference, 0).astype(int))
    return data


def _slope_gradient(names, data):
    """The average slope in x0, as weights on the coefficients."""
    weights = {"x0": 1, "x0:x1": data["x1"].mean()}
    return np.array([[weights.get(name, 0) for name in names]])


def peer_job(peer, draw, data):
    formula = _fixest_formula(draw, lags="lag1 + lag2", events="i(cell, ref=0)")
    rows = _with_columns_by_hand(draw, data)
    if peer == "statsmodels" and draw.clusters:  # It would drop the gaps from the model, but not from the clusters.
        rows = rows.dropna(subset="y")
    weights = "w" if draw.weighted else None
    clusters = draw.clusters
    if draw.cluster_columns != clusters:
        rows = rows.assign(both=rows["state"] * draw.periods + rows["year"])
        clusters = ["both"]
    fit = getattr(jobs, peer)(formula, rows, cluster=clusters, weights=weights, estimator=_estimator(draw))
    if draw.job == "predictions":
        return fit.predict(data)
    if draw.job == "check":
        return jobs.checks(fit, rows)
    if draw.job == "slopes" and peer == "statsmodels":
        return str(fit.t_test(_slope_gradient(fit.params.index, rows)))
    if draw.job == "slopes":
        return str(fit.wald_test(_slope_gradient(fit.coef().index, rows)))
    return str(fit.summary())


def peer_program(peer, fields, path):
    """A peer's whole program, to set beside our command."""
    print(peer_job(peer, Draw(**json.loads(fields)), pd.read_csv(path)))
