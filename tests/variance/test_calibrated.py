"""HAR, the jackknife, two-way CR3 and the pooled variance, against their definitions."""

from functools import partial

import calibrated as dense
import numpy as np
import pytest
from calibrated import agree, expanded, scaled
from har_definition import cosines
from naive import close, predicted, regression, with_constant
from scipy import stats
from scipy.signal import lfilter
from shrunk import shrunk_series_test

import leastwise as lw
from leastwise.variance.leverage import cluster_jackknife
from leastwise.variance.series import cosine_moments
from leastwise.variance.series import time_order as series

N, SIZES = 90, [1, 1, 2, 2, 3, 4, 5, 7, 9, 12, 14, 30]
FORMULA, DATA, X = regression(0, N, 3, SIZES)
DATA |= {"t": np.arange(N), "b": np.random.default_rng(1).integers(0, 8, N)}
DATA["y"] = DATA["y"] + lfilter([1], [1, -0.9], np.random.default_rng(2).normal(size=N))
OPTIONS = {
    "HAR": {"time": "t"},
    "jackknife": {"vcov": "jackknife"},
    "jackknife by cluster": {"vcov": "jackknife", "cluster": "c"},
    "two-way": {"cluster": ["c", "b"]},
}
HYPOTHESES = {
    "x0 - 2 * x1 + Intercept = 0": [[1, 1, -2, 0]],
    "x0 = x1 = 0": [[0, 1, 0, 0], [0, 0, 1, 0]],
    "x0 = x2, Intercept = 3 * x1": [[0, 1, 0, -1], [1, 0, -3, 0]],
}


def by_definition(name, data, columns="one x0 x1 x2", **weights):
    """A function from contrasts to their test."""
    rows = expanded(data, **weights)
    fit = dense.Fit(scaled(rows, columns), rows["y"] * rows["root"])
    if name == "two-way":
        return partial(dense.two_way, fit, rows["c"], rows["b"])
    if name == "HAR":
        return partial(series_test, dense.har(fit))
    return dense.jackknife(fit, rows["c"] if "cluster" in name else None).test


def series_test(har, c, level=0.95):
    return har.test(c, level) if c.shape[1] == 1 else shrunk_series_test(har, c)


def shuffled(data):
    order = np.random.default_rng(3).permutation(len(data["y"]))
    return {name: column[order] for name, column in data.items()}


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}, {"weights": "w", "freq_weights": "f"}], ids=str)
@pytest.mark.parametrize("name", OPTIONS)
def test_coefficients_tests_and_predictions(name, weights, any_blocks):
    in_row_order = name == "HAR" and "freq_weights" in weights
    fit = lw.ols(FORMULA, DATA, **({"vcov": "HAR"} if in_row_order else OPTIONS[name]), **weights)
    test = by_definition(name, DATA, **weights)
    for row, contrast in zip(fit.summary().coefficients.values(), np.eye(4), strict=True):
        agree(row, test(contrast[:, None]))
    agree(fit.f_test, test(np.eye(4)[:, 1:]))
    for hypothesis, contrasts in HYPOTHESES.items():
        agree(fit.test(hypothesis), test(np.array(contrasts).T))
    close(np.sqrt(fit.covariance.diagonal()), fit.se)
    bands = predicted(fit.predict(DATA, "confidence", level=0.8))[::9]
    expected = [test(row[:, None], 0.8) for row in X[::9]]
    close(bands.rows(), [[row[key] for key in ("estimate", "std_error", "conf_low", "conf_high")] for row in expected])


@pytest.mark.parametrize("rows", [None, 1, 7])
@pytest.mark.parametrize("name", OPTIONS)
def test_any_order_and_any_blocks(name, rows, in_blocks, monkeypatch):
    expected = lw.ols(FORMULA, DATA, **OPTIONS[name])
    monkeypatch.setattr(series, "_PIECE", 5)
    with in_blocks(rows):
        fit = lw.ols(FORMULA, shuffled(DATA), **OPTIONS[name])
        close(fit.tidy().drop("term").rows(), expected.tidy().drop("term").rows())
        close(fit.f_test.p_value, expected.f_test.p_value)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_saved_model_keeps_its_errors(name, tmp_path):
    lw.ols(FORMULA, DATA, **OPTIONS[name]).save(tmp_path / "m.json")
    fit, test = lw.load(tmp_path / "m.json"), by_definition(name, DATA)
    agree(fit.test("x1"), test(np.eye(4)[:, [2]]))
    agree(fit.f_test, test(np.eye(4)[:, 1:]))
    close(fit.estimate("x0 + x1").std_error, test(np.array([[0, 1, 1, 0]]).T)["std_error"])


@pytest.mark.parametrize(
    ("name", "lone"), [*((name, "row") for name in OPTIONS), *((n, "cluster") for n in [*OPTIONS][2:])]
)
def test_what_rests_on_one_row_or_cluster_has_no_error(name, lone, any_blocks):
    data = DATA | {"d": 1.0 * (DATA["t"] == 40 if lone == "row" else DATA["c"] == 8)}
    fit, test = lw.ols(FORMULA + " + d", data, **OPTIONS[name]), by_definition(name, data, "one x0 x1 x2 d")
    agree(fit.summary().coefficients["x1"], test(np.eye(5)[:, [2]]))
    agree(fit.test("x0 = x1 = 0"), test(np.eye(5)[:, 1:3]))
    agree(fit.f_test, test(np.eye(5)[:, 1:4]))
    assert np.isnan([fit.se["d"], fit.test("x0 = d = 0", method="hotelling").p_value]).all()
    assert any("no standard error for 'd'" in note for note in fit.notes)


def test_two_way_with_dummies_for_one_way_and_with_sparse_cells(monkeypatch):
    monkeypatch.setattr(cluster_jackknife, "FEW_CELLS", 0)
    data = DATA | {f"b{level}": 1.0 * (DATA["b"] == level) for level in range(8)}
    test = by_definition("two-way", data, "x0 " + " ".join(f"b{level}" for level in range(8)))
    agree(lw.ols("y ~ x0 + C(b)", data, cluster=["c", "b"]).test("x0"), test(np.eye(9)[:, :1]))
    panel = DATA | dict(zip("cb", np.divmod(np.arange(N), 9), strict=True))
    agree(lw.ols(FORMULA, panel, cluster=["c", "b"]).f_test, by_definition("two-way", panel)(np.eye(4)[:, 1:]))


def test_two_way_takes_a_one_way_variance_where_the_sum_is_negative():
    a, b = np.divmod(np.arange(16), 4)
    data = {"y": (-1.0) ** (a + b) + a / 10, "c": a, "b": b}
    close(lw.ols("y ~ 1", data, cluster=["c", "b"]).se, lw.ols("y ~ 1", data, cluster="c", vcov="CR3").se)


def test_har_with_more_terms_than_cosines():
    formula, data, x = regression(4, 40, 24)
    fit, har = lw.ols(formula, data, vcov="HAR"), dense.har(dense.Fit(x, data["y"]))
    assert len(har.sums) < 24
    agree(fit.test("x3"), har.test(np.eye(25)[:, [4]]))
    agree(fit.test("x0 = x1 = 0", method="hotelling"), har.test(np.eye(25)[:, 1:3]))
    agree(fit.f_test, shrunk_series_test(har, np.eye(25)[:, 1:]), 1e-7)
    assert np.isnan(lw.ols(formula, data, vcov="HAR", method="hotelling").f_test.p_value)


def test_random_contrasts_stand_in_for_very_many_restrictions(monkeypatch):
    t = np.arange(600)
    data = {"y": lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=600)), "season": t % 30}
    exact = lw.ols("y ~ C(season)", data, vcov="HAR").f_test
    monkeypatch.setattr(cosine_moments, "_AFFORDABLE", 0)
    probed = lw.ols("y ~ C(season)", data, vcov="HAR").f_test
    assert probed.statistic == pytest.approx(exact.statistic, rel=0.02)
    assert probed.df_den == pytest.approx(exact.df_den, rel=0.05)


@pytest.mark.parametrize("n", [3, 4, 5, 6])
def test_har_on_a_few_rows(n):
    _, data, x = regression(5, n, 1)
    agree(lw.ols("y ~ x0", data, vcov="HAR").test("x0"), dense.har(dense.Fit(x, data["y"])).test(np.eye(2)[:, 1:]))


def assert_calibrated(fit, columns, u):
    """The fit's terms are the last of the columns, and have the errors and intervals of the definition."""
    plain, n = dense.Fit(columns, u), len(u)
    (rho, count), q = dense.persistence(plain), plain.q
    waves = cosines(n, count)

    def correlated(v):
        return lfilter([1], [1, -rho], v) + lfilter([1], [1, -rho], v[..., ::-1])[..., ::-1] - v

    rows = list(fit.summary().coefficients.values())
    for row, a in zip(rows, (q @ plain.to_q).T[-len(rows) :], strict=True):
        loadings = waves * a - (waves * a) @ q @ q.T
        moments = correlated(loadings) @ loadings.T
        variance = ((loadings @ u) ** 2).sum() * (a @ correlated(a)) / moments.trace()
        half = stats.t.ppf(0.975, moments.trace() ** 2 / (moments**2).sum()) * np.sqrt(variance)
        close([row.std_error, row.conf_high - row.estimate], [np.sqrt(variance), half], 1e-3)


@pytest.mark.parametrize("rows", [None, 1001])
@pytest.mark.parametrize(("n", "rho"), [(10_001, 0.0), (12_345, 0.95), (45_000, 0.3), (70_000, 0.9995)])
@pytest.mark.parametrize("episode", [None, range(4001, 4006), range(9000, 9020)], ids=str)
def test_a_long_series_is_calibrated_to_within_a_thousandth(episode, n, rho, rows, in_blocks):
    x, u = lfilter([1], [1, -rho], np.random.default_rng(n).normal(size=(2, n)))
    t = np.arange(n)
    data = {"x": x, "y": u, "t": t, "d": np.isin(t, episode) if episode else t > n / 2}
    with in_blocks(rows):
        fits = [lw.ols(f"y ~ x + I(t / {n}) + d", table, time="t") for table in (data, shuffled(data))]
    close(fits[0].se, fits[1].se, 1e-5 if episode else 1e-9)  # Its variance is a millionth of the sums behind it.
    assert_calibrated(fits[0], with_constant(x, t / n, data["d"]), u)


@pytest.mark.parametrize("formula", ["y ~ 0 + C(season) + x", "y ~ x | season"])
@pytest.mark.parametrize("rho", [0.0, 0.9])
def test_so_is_a_series_with_many_seasons(rho, formula):
    x, u = lfilter([1], [1, -rho], np.random.default_rng(5).normal(size=(2, 4200)))
    t = np.arange(len(x))
    fit = lw.ols(formula, {"x": x, "y": u, "t": t, "season": t % 52}, time="t")
    assert_calibrated(fit, np.column_stack([np.eye(52)[t % 52], x]), u)


@pytest.mark.parametrize("treated", [4, 60, 6000])
def test_the_jackknife_past_the_exact_size(treated):
    _, data, x = regression(6, 12_000)
    data["d"] = np.arange(12_000) < treated
    fit, plain = lw.ols("y ~ x0 + x1 + d", data, vcov="jackknife"), dense.Fit(np.c_[x, data["d"]], data["y"])
    for row, a in zip(fit.summary().coefficients.values(), (plain.q @ plain.to_q).T, strict=True):
        w = (a / (1 - plain.h)) ** 2
        mean = w @ (1 - plain.h)
        df = mean**2 / (w**2 @ (1 - 2 * plain.h) + ((plain.q.T * w @ plain.q) ** 2).sum())
        close(row.std_error**2, w @ plain.e**2 * (a @ a) / mean)
        close(stats.t.ppf(0.975, row.df), stats.t.ppf(0.975, df), 1e-3)


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}], ids=str)
def test_a_row_of_leverage_one_that_barely_matters_takes_the_pooled_variance(weights, any_blocks):
    data = DATA | {"d": (DATA["t"] == 0) - 1 / N}
    fit, rows = lw.ols("y ~ d", data, **weights), expanded(data, **weights)
    plain = dense.Fit(scaled(rows, "one d"), rows["y"] * rows["root"])
    agree(fit.summary().coefficients["Intercept"], dense.hc2_pooled(plain, plain.unit(0)))
    agree(fit.test("Intercept + 0.01 * d"), dense.hc2_pooled(plain, np.array([[1], [0.01]])))
    assert np.isfinite(fit.se["Intercept"])
    assert np.isnan(fit.se["d"])
    assert any(note.kind == "pooled" for note in fit.notes)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"time": "b"}, "panel="), ({"vcov": "jackknife", "cluster": ["c", "b"]}, "one cluster column")],
)
def test_refusals(options, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.ols(FORMULA, DATA, **options)
