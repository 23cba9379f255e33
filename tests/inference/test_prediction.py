"""Predictions and their bands, and the values for each row that was fitted."""

import calibrated
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from naive import Dense, array, close, predicted, regression, with_constant
from scipy import stats

import leastwise as lw

FORMULA, DATA, X = regression(0, 60)
DATA |= {"g": np.array(list("abc"))[np.arange(60) % 3], "level": np.exp(DATA["y"] / 4)}
NEW = {name: values[:7] for name, values in DATA.items()}


def ends(table):
    return table.select("low", "high").to_numpy()


@pytest.mark.parametrize("weights", [None, "w"])
def test_classical_bands_against_statsmodels(weights, any_blocks):
    w = DATA.get(weights, np.ones(60))
    expected = sm.WLS(DATA["y"], X, w).fit().get_prediction(X, weights=w)
    fit = lw.ols(FORMULA, DATA, vcov="classical", weights=weights)
    close(predicted(fit.predict(DATA)).to_numpy().T, [expected.predicted_mean, expected.se_mean])
    close(ends(fit.predict(DATA, "confidence", level=0.8)), expected.conf_int(alpha=0.2))
    close(ends(fit.predict(DATA, "prediction")), expected.conf_int(obs=True))


@pytest.mark.parametrize("vcov", ["HC1", "HC2", "CR1", "CR2"])
def test_robust_bands(vcov):
    cluster = "c" if vcov.startswith("CR") else None
    fit = lw.ols(FORMULA, DATA, vcov=vcov, cluster=cluster, weights="w", freq_weights="f")
    dense, x = Dense(X, DATA["y"], DATA.get(cluster), DATA["w"], DATA["f"]), X[:7]
    mean, v, noise = x @ dense.coef, (x @ dense.variance(vcov) * x).sum(axis=1), dense.sigma2 / NEW["w"]
    df = dense.df(x) if "2" in vcov else 11 if cluster else dense.n - 3
    close(ends(fit.predict(NEW, "confidence")).T, stats.t.interval(0.95, df, mean, np.sqrt(v)))
    df = np.minimum((v + noise) ** 2 / (v**2 / df + noise**2 / (dense.n - 3)), dense.n - 3)
    constant = fit.predict(NEW, "prediction", noise="constant")
    close(ends(constant).T, stats.t.interval(0.95, df, mean, np.sqrt(v + noise)))


def test_a_weighted_fit_needs_weights_only_for_the_noise():
    fit, new = lw.ols(FORMULA, DATA, weights="w"), {"x0": [1.0], "x1": [1.0]}
    close(fit.predict(new, "confidence")["fit"], [sum(fit.coef.values())])
    with pytest.raises(lw.LeastwiseError, match="each new row's weight"):
        fit.predict(new, "prediction")


@pytest.mark.parametrize("function", ["log", "log2", "log10", "log1p"])
@pytest.mark.parametrize("method", ["normal", "smearing", "median"])
def test_back_transforms(method, function):
    """The base of the logarithm makes no difference to the levels."""
    less = function == "log1p"
    fit = lw.ols(f"{function}(level) ~ x0 + x1", DATA, vcov="classical")
    logs = sm.OLS(np.log(DATA["level"] + less), X).fit()
    expected = logs.get_prediction(X[:7])
    factor = {"normal": np.exp(logs.scale / 2), "smearing": np.exp(logs.resid).mean(), "median": 1}[method]
    mean, new = (fit.predict(NEW, interval, back_transform=method) for interval in ("confidence", "prediction"))
    close(mean["fit"], np.exp(expected.predicted_mean) * factor - less)
    smeared = np.exp(logs.resid) / np.exp(logs.resid).mean() - 1 - logs.resid
    extra = {"normal": logs.scale**2 / 2 / logs.df_resid, "smearing": smeared.var() / logs.nobs, "median": 0}[method]
    error = np.sqrt(expected.se_mean**2 + extra)
    close(mean["std_error"], np.exp(expected.predicted_mean) * factor * error)
    margins = np.outer(error, stats.t.ppf([0.025, 0.975], logs.df_resid))
    close(ends(mean), np.exp(expected.predicted_mean[:, None] + margins) * factor - less)
    close(ends(new), np.exp(expected.conf_int(obs=True)) - less)


def test_levels_and_centres_are_those_of_the_fit():
    fit = lw.ols("y ~ scale(x0) * g + center(x1)^2 + I(g == 'b'):x1", DATA)
    close(fit.predict({name: values[4:6] for name, values in DATA.items()})["fit"], fit.fitted[4:6])


def test_numbers_as_levels_match_whatever_their_type():
    fit = lw.ols("y ~ C(f)", DATA)
    for three in (3, 3.0, "3"):
        close(fit.predict({"f": [three]})["fit"], [DATA["y"][DATA["f"] == 3].mean()])


def test_one_row_out_for_each_row_in(in_blocks):
    fit = lw.ols("y ~ x0 + g", DATA)
    new = pd.DataFrame({"x0": [1, None, None, 1, 1], "g": ["a", "a", "a", None, "b"]}, index=list("vwxyz"))
    with in_blocks(1), pytest.warns(lw.LeastwiseNote, match="3 rows with a missing input"):
        found = fit.predict(new, "prediction")
    b = array(fit.coef)
    close(found["fit"], [b[:2].sum(), np.nan, np.nan, np.nan, b[:3].sum()])
    assert list(found.index) == list("vwxyz")
    assert predicted(fit.predict(new[:0])).shape == (0, 2)


@pytest.mark.parametrize("kind", ["dict", "pandas", "arrow", "lazy", "file"])
def test_the_inputs_stand_before_the_results(kind, tmp_path):
    new = {"unused": [1, 2, 3], "x0": [1, 2, 3], "g": ["b", None, "a"]}
    pl.DataFrame(new).write_csv(tmp_path / "new.csv")
    sources = {"dict": dict, "pandas": pd.DataFrame, "arrow": pa.table, "lazy": pl.LazyFrame}
    source = sources[kind](new) if kind in sources else tmp_path / "new.csv"
    found = pl.DataFrame(lw.ols("y ~ log(x0) + g", DATA).predict(source, "confidence"))
    assert found.columns == ["x0", "g", "fit", "std_error", "low", "high"]
    assert found.select("x0", "g").rows() == [(1, "b"), (2, None), (3, "a")]


def test_an_input_gives_way_to_a_result_of_its_name_and_is_not_shared_with_the_data():
    fit = lw.ols("y ~ fit", {"y": DATA["y"], "fit": DATA["x0"]})
    new = pd.DataFrame({"fit": [2.0]})
    found = fit.predict(new)
    assert list(found) == ["fit_data", "fit", "std_error"]
    close(found["fit"], [fit.coef["Intercept"] + 2 * fit.coef["fit"]])
    found.loc[0, "fit_data"] = 9.0
    assert new["fit"][0] == 2


def test_predictions_say_when_they_are_in_logs():
    fit = lw.ols("log(level) ~ x0", DATA)
    with pytest.warns(lw.LeastwiseNote, match=r"in logs: they are of log\(level\).*back_transform='smearing'"):
        fit.predict(NEW)
    assert (
        fit.predictions(NEW, "prediction").text().startswith("Predictions of log(level), with 95% intervals for a new")
    )
    in_levels = fit.predictions(NEW, back_transform="smearing")
    assert in_levels.text().startswith("Predictions of the mean of level")
    assert not in_levels.notes
    assert not fit.prediction_error(NEW).notes
    assert not lw.ols("level ~ log(x0)", DATA).predictions(NEW).notes


def test_extrapolation_gets_a_note():
    with pytest.warns(lw.LeastwiseNote, match="Extrapolating in 1 row.*'x1'"):
        lw.ols(FORMULA, DATA).predict({"x0": [1, 1], "x1": [1, 99]})


def test_a_row_of_leverage_one_has_the_classical_prediction_interval():
    data = DATA | {"d": np.arange(60) == 0}
    fit, new = lw.ols("y ~ x0 + d", data), {"x0": [1.0], "d": [True]}
    with pytest.warns(lw.LeastwiseNote, match="classical"):
        found = fit.predict(new, "prediction", noise="constant")
    assert np.isnan(found["std_error"][0])
    close(ends(found), ends(fit.with_vcov("classical").predict(new, "prediction")))


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
def test_a_perfect_fit_has_bands_of_no_width():
    fit = lw.ols("y ~ x", {"x": [1, 2, 3, 5], "y": [3, 5, 7, 11]})
    for noise in ("constant", "modelled"):
        close(ends(fit.predict({"x": [4]}, "prediction", noise=noise)), [[9, 9]])


@pytest.mark.parametrize(
    ("new", "options", "cause"),
    [
        ({"x0": [1], "g": ["zebra"]}, {}, "zebra"),
        ({"x0": [0], "g": ["a"]}, {}, r"log\(x0\)"),
        ({"g": ["a"]}, {}, "x0"),
        (NEW, {"back_transform": "normal"}, "logarithm"),
        (NEW, {"interval": "predict"}, "Did you mean 'prediction'"),
    ],
)
def test_refusals(new, options, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.ols("y ~ log(x0) + g", DATA).predict(new, **options)


SPREADS = {
    "proportional": lambda x: x,
    "constant": np.ones_like,
    "falling": lambda x: 11 - x,
    "exponential": lambda x: np.exp(x / 3),
    "bow tie": lambda x: 1 + (x - 5.5) ** 2 / 5,
}


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
@pytest.mark.parametrize("shape", SPREADS)
def test_modelled_noise_covers_in_every_fifth_of_the_range(shape):
    random, spread, grid, covered = np.random.default_rng(1), SPREADS[shape], np.linspace(1, 10, 50), []
    for _ in range(5):
        x, z = random.uniform(1, 10, (2, 1000))
        fit = lw.ols("y ~ x + z", {"x": x, "z": z, "y": x + z + spread(x) * random.normal(size=1000)}, df="residual")
        new = {"x": grid, "z": random.uniform(1, 10, 50)}
        low, high = stats.norm.cdf(
            ends(fit.predict(new, "prediction", noise="modelled")).T, grid + new["z"], spread(grid)
        )
        covered.append((high - low).reshape(5, 10).mean(axis=1))
    close(np.mean(covered, axis=0), [0.95] * 5, 0, 0.03)


def test_values_for_each_row_against_statsmodels(any_blocks):
    frame = pd.DataFrame(DATA, index=np.arange(60) + 100)
    kept = DATA["c"] != 3
    fit, expected = lw.ols(FORMULA, frame, where="c != 3"), sm.OLS(DATA["y"][kept], X[kept]).fit()
    table, influence = fit.augment(), expected.get_influence()
    assert list(table.index) == list(frame.index[kept])
    close([fit.fitted, fit.residuals, fit.leverage], [expected.fittedvalues, expected.resid, influence.hat_matrix_diag])
    close(table[["y", "fitted", "residual"]].T, [DATA["y"][kept], expected.fittedvalues, expected.resid])


def test_weighted_residuals_are_in_the_outcomes_units():
    fit, dense = lw.ols("y ~ x0", DATA, weights="w"), Dense(x := with_constant(DATA["x0"]), DATA["y"], None, DATA["w"])
    close([fit.residuals, fit.leverage], [DATA["y"] - x @ dense.coef, 1 - dense.annihilator.diagonal()])


@pytest.mark.parametrize("level", [0.6, 0.95, 0.9995])
@pytest.mark.parametrize("power", [0, 1])
def test_the_default_band_follows_the_noise_and_its_tails(power, level, any_blocks):
    random = np.random.default_rng(power)
    x, z = random.uniform(1, 5, (2, 200))
    y = x + x**power * random.standard_t(3, 200)
    new = {"x": x[:20], "z": z[:20]}
    found = lw.ols("y ~ x + z", {"x": x, "z": z, "y": y}).predict(new, "prediction", level=level)
    close(ends(found).T, calibrated.predict(with_constant(x, z), y, with_constant(*new.values()), level), 1e-4)


@pytest.mark.parametrize("seed", [6, 60])
def test_a_few_heavy_sampling_weights_cannot_carry_a_curved_noise_model(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=60)
    data = {"x": x, "y": x + random.normal(size=60) * np.exp(x), "w": np.exp(3 * random.normal(size=60))}
    found = lw.ols("y ~ x", data, sampling_weights="w").predict({"x": [-1.0, 1.0]}, "prediction")
    assert (found["high"] - found["low"]).max() < 10 * np.ptp(data["y"])
