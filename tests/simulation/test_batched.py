"""A batched replication equals the public estimator on the same sample."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import leastwise as lw
from leastwise.simulation import simulate
from leastwise.simulation.batched import remedies
from leastwise.simulation.batched.truncated import truncated
from leastwise.simulation.scenarios.registry import SCENARIOS

REPS = 4
ITERATED = ("truncated", "poisson")  # These stop within a tolerance of their maximum.


def ols(formula="y ~ x", term="x", **options):
    return lambda sample: (lw.ols(formula, sample, **options), term)


def under(*names, **options):
    return {f"ols-{name}": ols(vcov=name, **options) for name in names}


def by_instrument(make):
    return lambda s: (lw.iv("y ~ [x ~ z]", s.with_columns(z=make(pl.col("x")).cast(float)), vcov="classical"), "x")


def cut(**bounds):
    return {
        "truncated": lambda s: (lw.truncated("y ~ x", s, **bounds), "x"),
        "truncated-HC1": lambda s: (lw.truncated("y ~ x", s, vcov="HC1", **bounds), "x"),
        "uncut": None,
    }


def trimmed(sample):
    distance = lw.ols("y ~ x", sample).augment()["cooks_distance"]
    return lw.ols("y ~ x", sample.filter(distance <= 0.1)), "x"


CLUSTERED = {
    "ols": ols(cluster="cluster"),
    **under("classical", "HC2"),
    **under("CR0", "CR1", "CR3", cluster="cluster"),
}
MARKET = {
    "iv": lambda s: (lw.iv("y ~ [x ~ z]", s), "x"),
    "iv-HC1": lambda s: (lw.iv("y ~ [x ~ z]", s, vcov="HC1"), "x"),
}
STAGGERED = {
    "ols": ols("y ~ x | unit + period", panel="unit"),
    "event-study": lambda s: (lw.event_study("y ~ 1", s, panel="unit", time="period", first_treated="first"), None),
}
# For each run: the public fit of each estimator. None is for one that is tested apart.
RUNS = [
    (
        "unbiasedness",
        {},
        {**under("classical"), "intercept": ols(term="Intercept"), "sigma2": None, "sigma2-over-n": None},
    ),
    ("consistency", {"n": [40]}, {"first-ten": lambda s: ols()(s.head(10))}),
    ("normality", {"n": [5]}, under("classical")),
    (
        "gauss-markov",
        {},
        {
            "wls": ols(weights="weight"),
            "halves": by_instrument(lambda x: x > x.median()),
            "endpoints": by_instrument(lambda x: (x == x.max()).cast(int) - (x == x.min()).cast(int)),
            "ols-unequal": ols("y_unequal ~ x"),
            "wls-unequal": ols("y_unequal ~ x", weights="weight"),
            "fgls-unequal": lambda s: (lw.fgls("y_unequal ~ x", s), "x"),
        },
    ),
    ("spread-of-x", {}, {"narrow": ols("y_narrow ~ x_narrow", "x_narrow")}),
    (
        "t-distribution",
        {},
        {
            **under("classical"),
            "ols-normal": ols(vcov="classical", df="normal"),
            **dict.fromkeys(["ols-true-sigma", "t", "z"]),
        },
    ),
    (
        "prediction-interval",
        {},
        {
            "ols": ols("y ~ I(x - 8)", "Intercept"),
            "ols-classical": ols("y ~ I(x - 8)", "Intercept", vcov="classical"),
            **dict.fromkeys(["prediction", "error-only", "line-only"]),
        },
    ),
    ("log-to-levels", {}, dict.fromkeys(["ols", "normal", "smearing"])),
    (
        "nonlinearity",
        {"n": 75},
        {
            "ols": ols("y ~ I(x - 16)", "Intercept"),
            "local-mean": ols("y ~ 1", "Intercept", where="x == 16"),
            "quadratic": ols("y ~ I(x - 16) + I((x - 16)^2)", "Intercept"),
        },
    ),
    (
        "heteroskedasticity",
        {"n": 25, "spread": 1.2, "errors": "skewed"},
        {
            **under("classical", "HC0", "HC1", "HC3"),
            "wls": ols(weights="weight"),
            "fgls": lambda s: (lw.fgls("y ~ x", s), "x"),
        },
    ),
    (
        "zeros-in-logs",
        {},
        {
            "ols": ols("log(y) ~ x", where="y > 0"),
            "plus-one": ols("log1p(y) ~ x"),
            "poisson": lambda s: (lw.poisson("y ~ x", s), "x"),
        },
    ),
    ("linear-probability", {}, {"ols": ols("y ~ I(x - 2)", "Intercept"), "logit": None}),
    ("outliers", {"cook": 0.1}, {**under("classical"), "trimmed": trimmed, "clean": ols(where="outlier == 0")}),
    ("clustering", {}, CLUSTERED),
    ("clustering", {"n": 37, "clusters": 5, "imbalance": 40, "x_correlation": 1}, CLUSTERED),
    ("truncation", {}, cut(upper=1500)),
    ("truncation", {"lower": 1350, "upper": 1480}, cut(lower=1350, upper=1480)),
    (
        "measurement-error",
        {"sigma": 80},
        {
            "eiv": lambda s: (lw.eiv("y ~ x", s, reliability={"x": 0.8}), "x"),
            "iv": lambda s: (lw.iv("y ~ [x ~ x_again]", s), "x"),
            "exact": ols("y ~ x_true", "x_true"),
        },
    ),
    ("measurement-error", {"noise_in": "y"}, {"exact": ols("y_true ~ x")}),
    ("simultaneity", {"n": 40}, MARKET),
    ("simultaneity", {"n": 15, "strength": 0.2}, MARKET),
    ("omitted-variable", {}, {"controlled": ols("y ~ x + z")}),
    (
        "omitted-variable",
        {"n": 24, "periods": 4},
        {"ols": ols(panel="unit"), "controlled": ols("y ~ x + z"), "unit-effects": ols("y ~ x | unit", panel="unit")},
    ),
    (
        "spurious-regression",
        {},
        {**under("classical"), "differences": ols("diff(y) ~ diff(x)", "diff(x)", time="period", vcov="HC2")},
    ),
    ("staggered-adoption", {"n": 11, "periods": 7}, STAGGERED),
    ("common-cause", {}, {"controlled": ols("y ~ x + z"), "randomised": ols("y_set ~ x_set", "x_set")}),
]


def test_every_scenario_is_compared():
    assert {name for name, _, _ in RUNS} == set(SCENARIOS)


@pytest.mark.parametrize(("scenario", "options", "public"), RUNS, ids=[name for name, _, _ in RUNS])
def test_batched_equals_public(scenario, options, public):
    result, public = simulate(scenario, reps=REPS, seed=3, level=0.9, **options), {"ols": ols(), **public}
    assert set(public) == {*result.estimators, *result.others}
    for name, _, rep, *found in result.draws().iter_rows():
        if public[name]:
            fit, term = public[name](result.sample(rep))
            row = fit.summary(0.9).coefficients[term] if term else fit.summary(0.9).average
            expected = [row.estimate, row.std_error, row.conf_low, row.conf_high]
            assert found == pytest.approx(expected, rel=1e-7 if name.startswith(ITERATED) else 1e-9), name


def test_a_batched_chance_equals_the_public_prediction():
    result = simulate("linear-probability", reps=REPS, seed=3, at=1.5)
    for _, _, rep, *found in result.draws().filter(estimator="logit").iter_rows():
        predicted = lw.logit("y ~ x", result.sample(rep)).predict({"x": [1.5]}, "confidence")
        assert found == pytest.approx(predicted["fit", "std_error", "low", "high"].row(0), rel=1e-7)


def test_error_variance_and_robust_errors_equal_statsmodels():
    result = simulate("unbiasedness", reps=REPS, seed=1, design="redrawn")
    draws = {name: part for (name,), part in result.draws().group_by("estimator")}
    for rep in range(REPS):
        sample = result.sample(rep + 1)
        fit = sm.OLS(sample["y"].to_numpy(), sm.add_constant(sample["x"].to_numpy())).fit()
        assert draws["sigma2"]["estimate"][rep] == pytest.approx(fit.scale)
        assert draws["sigma2-over-n"]["estimate"][rep] == pytest.approx(fit.ssr / 10)
        assert draws["ols"]["std_error"][rep] == pytest.approx(fit.HC2_se[1])


def test_intercepts_of_the_drawn_lines_equal_public():
    batch = simulate("measurement-error", reps=2, seed=2, sigma=80).batch(1)
    y, x, sample = batch["y"], batch["x"], batch.table(0)
    pairs = [
        (batch.fit().estimate(), lw.ols("y ~ x", sample)),
        (remedies.fgls(batch.fit()), lw.fgls("y ~ x", sample)),
        (remedies.TwoStageFit(y, x, batch["x_again"]).estimate(), lw.iv("y ~ [x ~ x_again]", sample)),
        (remedies.eiv(batch.fit(), 0.8), lw.eiv("y ~ x", sample, reliability={"x": 0.8})),
        (truncated(y, x, 1350, np.inf).default, lw.truncated("y ~ x", sample, lower=1350, where="y >= 1350")),
    ]
    for found, fit in pairs:
        assert found.intercept.item() == pytest.approx(fit.coef["Intercept"], rel=1e-8)


def test_iv_covers_where_the_public_test_accepts_the_truth():
    options = {"n": 20, "strength": 0.3, "reps": 40, "seed": 1, "level": 0.6}
    result = simulate("simultaneity", estimators={"own": lambda s: lw.iv("y ~ [x ~ z]", s)}, effects=[-1], **options)
    fits = [lw.iv("y ~ [x ~ z]", result.sample(rep), level=0.6) for rep in range(1, 41)]
    tests = [fit.estimate("x + 1") for fit in fits]
    accepted = np.mean([test.p_value >= 0.4 for test in tests])
    assert accepted < np.mean([test.conf_low <= 0 <= test.conf_high for test in tests])  # It lies between two rays.
    rejected = np.mean([fit.estimate("x").p_value < 0.4 for fit in fits])
    assert result.estimators["iv"].coverage == pytest.approx(accepted)
    assert result.power[0].rejection["iv"] == pytest.approx(rejected)
    assert result.estimators["own"].coverage == np.mean([any(a <= 0 <= b for a, b in test.conf_set) for test in tests])
    assert result.estimators["iv"].mean_width == result.estimators["own"].mean_width == np.inf
    unbounded = sum(np.isinf(test.conf_low) for test in tests)
    assert f"iv gave an unbounded confidence set in up to {unbounded} of the 40" in result.notes[0]
    strengths = [fit.summary().to_dict()["first_stage"]["x"]["statistic"] for fit in fits]
    assert result.tallies["first_stage_f"] == pytest.approx(np.mean(strengths))


def test_a_set_at_another_level_is_refused():
    with pytest.raises(lw.LeastwiseError, match=r"Give it level=0\.9\."):
        simulate("simultaneity", reps=2, level=0.9, estimators={"a": lambda s: lw.iv("y ~ [x ~ z]", s).estimate("x")})


def refused(estimator, result):
    flags = []
    for rep in range(1, result.reps + 1):
        try:
            estimator("y ~ x", result.sample(rep))
            flags.append(False)
        except lw.LeastwiseError:
            flags.append(True)
    return flags


def test_truncated_fails_on_the_samples_where_the_public_fit_does():
    result = simulate("truncation", n=40, reps=25, seed=4, lower=1390, upper=1450)
    failed = result.draws().filter(estimator="truncated")["estimate"].is_nan().to_list()
    assert 0 < sum(failed) == result.estimators["truncated"].failures < 25
    assert failed == refused(partial(lw.truncated, lower=1390, upper=1450), result)
    assert f"truncated gave no estimate in {sum(failed)} of the 25 samples" in result.notes[0]


def test_eiv_reports_how_often_the_public_fit_would_refuse():
    result = simulate("measurement-error", reps=30, seed=1)
    share = np.mean(refused(partial(lw.eiv, reliability={"x": 0.8}), result))
    assert 0 < share == pytest.approx(result.tallies["eiv_refused"])
    assert result.estimators["eiv"].failures == 0
