"""Everyday jobs: for each, our call under its defaults, and the peers' calls under their usual robust variance."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import leastwise as lw  # It loads on first use, so a peer that runs from here does not pay for it.


def survey(n, seed=0):
    """Columns as read_stata gives them: narrow integers, float32, text, categories and gaps."""
    random = np.random.default_rng(seed)
    state, year, educ, age = (random.integers(*ends, n) for ends in ((0, 50), (2000, 2020), (6, 21), (18, 66)))
    x, z, e = random.normal(size=(3, n))
    y = 1 + x + educ / 10 + np.sin(state) + e * (1 + np.abs(x) / 2)
    unit, wave = np.divmod(np.arange(n, dtype=np.int32), 10)
    return pd.DataFrame(
        {
            "y": y.astype(np.float32),
            "wage": np.exp(y / 4).astype(np.float32),
            "x": x.astype(np.float32),
            "z": (z + x).astype(np.float32),
            "gappy": np.where(random.random(n) < 0.03, np.nan, random.normal(size=n)).astype(np.float32),
            "w": random.uniform(0.5, 2, n),
            "educ": educ.astype(np.int8),
            "age": age.astype(np.int8),
            "year": year.astype(np.int16),
            "state": np.array([f"state {i:02}" for i in range(50)], dtype=object)[state],
            "sex": pd.Categorical.from_codes(random.integers(2, size=n), ["female", "male"]),
            "job": pd.Categorical.from_codes(random.integers(8, size=n), list("abcdefgh")),
            "unit": unit,
            "wave": wave.astype(np.int8),
            "t": np.arange(n, dtype=np.int32),
        }
    )


def statsmodels(formula, data, cluster=None, weights=None, time=None, estimator="ols"):
    import statsmodels.formula.api as smf

    how = {"cov_type": "HAC", "cov_kwds": {"maxlags": 8}} if time else {"cov_type": "HC1"}
    if cluster:
        groups = np.column_stack([data[name].factorize()[0] for name in np.atleast_1d(cluster)])
        how = {"cov_type": "cluster", "cov_kwds": {"groups": groups.squeeze()}}
    if estimator != "ols":
        fit = getattr(smf, estimator)(formula, data).fit(disp=False, **how)
    elif weights is None:
        fit = smf.ols(formula, data).fit(**how)
    else:
        fit = smf.wls(formula, data, weights=data[weights]).fit(**how)
    return fit.bse is not None and fit


def pyfixest(formula, data, cluster=None, weights=None, estimator="ols"):
    import pyfixest as pf

    vcov = {"CRV1": "+".join(np.atleast_1d(cluster))} if cluster else "hetero"
    if estimator == "poisson":
        return pf.fepois(formula, data, vcov=vcov, weights=weights)
    if estimator != "ols":
        return pf.feglm(formula, data, family=estimator, vcov=vcov)
    return pf.feols(formula.replace("[x ~ z] + educ", "educ | x ~ z"), data, vcov=vcov, weights=weights)


def fitting(formula, theirs=None, **options):
    """A fit and its errors. If a call is told `printed`, a fit and its printed summary."""
    verb, theirs = "iv" if "[" in formula else "ols", theirs or formula
    peers = [statsmodels] * (not set("|[") & set(formula)) + [pyfixest] * bool(find_spec("pyfixest"))
    same = {name.removeprefix("sampling_"): value for name, value in options.items()}

    def ours(data, printed=False):
        fit = getattr(lw, verb)(formula, data, **options)
        return str(fit) if printed else fit.se

    def other(peer, data, printed=False):
        fit = peer(theirs, data, **same)
        return printed and str(fit.summary() if peer is statsmodels else fit.tidy())

    return ours, [partial(other, peer) for peer in peers[: 1 if "time" in options else 2]]


def after(formula, ours, theirs):
    """A fit, and then something done with it."""
    return lambda data: ours(lw.ols(formula, data), data), [lambda data: theirs(statsmodels(formula, data), data)]


def checks(fit, data):
    from statsmodels.stats import diagnostic, outliers_influence, stattools

    residuals, x = fit.resid, fit.model.exog
    tests = diagnostic.linear_reset(fit), diagnostic.het_breuschpagan(residuals, x), diagnostic.het_white(residuals, x)
    return tests, stattools.jarque_bera(residuals), outliers_influence.OLSInfluence(fit).cooks_distance


def influence(fit, data):
    found = fit.get_influence()
    return data.assign(fit=fit.fittedvalues, e=fit.resid, h=found.hat_matrix_diag, d=found.cooks_distance[0])


def feasible(data):
    squares = np.log(statsmodels(SMALL, data).resid ** 2)
    spread = statsmodels("e ~ x + educ + sex", data.assign(e=squares)).fittedvalues
    return statsmodels(SMALL, data.assign(w=np.exp(-spread)), weights="w")


def lagged(data):
    shifted = data.groupby("unit")["x"]
    both = data.assign(one=shifted.shift(1), two=shifted.shift(2)).dropna(subset="two")
    return statsmodels("y ~ x + one + two", both, cluster="unit")


def averages(fit, data):
    import patsy

    frames = (data.assign(sex=pd.Categorical([sex] * len(data), ["female", "male"])) for sex in ("female", "male"))
    rows = [patsy.dmatrix("x * sex + educ", frame).mean(axis=0) for frame in frames]
    return fit.t_test(np.array(rows))


def columns(data):
    from statsmodels.iolib.summary2 import summary_col

    return summary_col([statsmodels(formula, data) for formula in THREE]).as_latex()


def nested(data):
    short, long = (statsmodels(formula, data) for formula in ("y ~ x", SMALL))
    return long.f_test(np.eye(4)[[1, 3]]), short.aic, long.aic


def press(fit, data):
    return np.mean(fit.get_influence().resid_press ** 2)


def band(fit, data):
    return fit.get_prediction(data).conf_int()


STATES, SMALL = "y ~ x + educ + C(state)", "y ~ x + educ + sex"
NUMBERS = ["y", "x", "gappy", "educ", "age"]
THREE = ["y ~ x", "y ~ x + educ", SMALL]
FITS = {
    "two regressors": fitting("y ~ x + educ"),
    "a wage equation": fitting(
        "log(wage) ~ educ + age + age^2 + sex + job + gappy",
        "np.log(wage) ~ educ + age + I(age * 1.0 * age) + sex + job + gappy",
    ),
    "weights": fitting(SMALL, weights="w"),
    "sampling weights": fitting(SMALL, sampling_weights="w"),
    "50 state dummies": fitting(STATES),
    "an interaction with years": fitting("y ~ x * C(year) + sex"),
    "a square of years": fitting("y ~ x + year + year^2", "y ~ x + year + I(year * 1.0 * year)"),
    "a spline": fitting("y ~ x + spline(age, 4)", "y ~ x + bs(age, df=4)"),
    "clusters": fitting(SMALL, cluster="state"),
    "two-way clusters": fitting(SMALL, cluster=["state", "year"]),
    "a time series": fitting("y ~ x + z", time="t"),
    "state and year dummies, clustered": fitting("y ~ x + C(state) + C(year)", cluster="state"),
    "state and year absorbed, clustered": fitting("y ~ x + educ | state + year", cluster="state"),
    "units absorbed, clustered": fitting("y ~ x + z | unit + wave", cluster="unit"),
    "absorbed, under sampling weights": fitting("y ~ x + educ | state + year", cluster="state", sampling_weights="w"),
    "absorbed, with two-way clusters": fitting("y ~ x + z | unit + wave", cluster=["unit", "wave"]),
    "iv, clustered": fitting("y ~ [x ~ z] + educ", cluster="state"),
}
JOBS = {
    **FITS,
    "two lags in a panel": (lambda data: lw.ols("y ~ lag(x, 0:2)", data, panel="unit", time="wave").se, [lagged]),
    "fgls": (lambda data: lw.fgls(SMALL, data).se, [feasible]),
    "a joint test of the states": after(STATES, lambda f, d: f.test("state"), lambda f, d: f.f_test(np.eye(52)[1:50])),
    "predict": after(SMALL, lambda f, d: f.predict(d), lambda f, d: f.predict(d)),
    "a band": after(SMALL, lambda f, d: f.predict(d, "confidence"), band),
    "a band, with states": after(STATES, lambda f, d: f.predict(d, "confidence"), band),
    "prediction intervals": after(
        SMALL, lambda f, d: f.predict(d, "prediction"), lambda f, d: f.get_prediction(d).conf_int(obs=True)
    ),
    "means": after("y ~ x * sex + educ", lambda f, d: f.means(at={"sex": ["female", "male"]}), averages),
    "augment": after(SMALL, lambda f, d: f.augment(), influence),
    "check": after(SMALL, lambda f, d: f.check(), checks),
    "a fit for each job": (
        lambda data: lw.many("y ~ x + educ", data, by="job").tidy(),
        [lambda data: [statsmodels("y ~ x + educ", part) for _, part in data.groupby("job")]],
    ),
    "a table of three": (lambda data: lw.table(lw.many(THREE, data)).render("latex"), [columns]),
    "a table by group": (
        lambda data: str(lw.descriptives(data, NUMBERS, by="sex")),
        [lambda data: repr(data.groupby("sex")[NUMBERS].describe())],
    ),
    "correlations": (lambda data: str(lw.correlations(data, NUMBERS)), [lambda data: repr(data[NUMBERS].corr())]),
    "two models compared": (lambda data: str(lw.compare("y ~ x", SMALL, data)), [nested]),
    "the error by leave-one-out": after(SMALL, lambda f, d: f.prediction_error(), press),
    "describe": (lambda data: repr(lw.describe(data)), [lambda data: repr(data.describe(include="all"))]),
}
