"""The scenarios on precision and on prediction, against the textbook formulas and SciPy's distributions."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import leastwise as lw

REPS = 20_000


def least_squares(sample):
    return sm.OLS(sample["y"].to_numpy(), sm.add_constant(sample["x"].to_numpy())).fit()


def leverage_at(result, at):
    x = result.sample(1)["x"].to_numpy()
    return 1 / len(x) + (at - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()


def assert_covers(row, expected):
    assert row.theory_coverage == pytest.approx(expected), row.name
    assert abs(row.coverage - expected) < 3.5 * row.coverage_mc_error, row.name


def test_the_slopes_spread_is_inverse_to_that_of_x():
    result = lw.simulate("spread-of-x", narrowing=3, sigma=2, reps=5, seed=1)
    sample = result.sample(1)
    for name, column in (("ols", "x"), ("narrow", "x_narrow")):
        sum_xx = ((sample[column] - sample[column].mean()) ** 2).sum()
        assert result.estimators[name].theory_sd == pytest.approx(2 / np.sqrt(sum_xx))
    assert sample["x"].std() == pytest.approx(3 * sample["x_narrow"].std())


@pytest.mark.parametrize(("n", "level"), [(10, 0.95), (5, 0.8)])
def test_normal_critical_values_cover_as_students_distribution_says(n, level):
    result = lw.simulate("t-distribution", n=n, level=level, reps=REPS, seed=1)
    student = stats.t(n - 2)
    assert_covers(result.estimators["ols-classical"], level)
    assert_covers(result.estimators["ols-true-sigma"], level)
    assert_covers(result.estimators["ols-normal"], 1 - 2 * student.sf(stats.norm.isf((1 - level) / 2)))
    assert result.others["t"].theory_sd == pytest.approx(student.std())
    for name, law in (("t", student), ("z", stats.norm)):
        assert stats.kstest(result.draws().filter(estimator=name)["estimate"], law.cdf).pvalue > 0.001


def test_the_t_statistic_is_that_of_statsmodels():
    result = lw.simulate("t-distribution", reps=3, seed=1)
    expected = [least_squares(result.sample(rep)).t_test("x1 = 1.5").tvalue.item() for rep in (1, 2, 3)]
    assert result.draws().filter(estimator="t")["estimate"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("scenario", ["t-distribution", "prediction-interval"])
def test_no_exact_coverage_is_claimed_without_normal_errors(scenario):
    assert np.isnan([row.theory_coverage for row in lw.simulate(scenario, errors="skewed", reps=5, seed=1).rows]).all()


def test_an_interval_that_leaves_out_a_source_of_error_covers_less():
    result = lw.simulate("prediction-interval", n=12, at=11, level=0.9, reps=REPS, seed=1)
    leverage = leverage_at(result, 11)
    student = stats.t(10)
    assert result.estimators["ols"].theory_sd == pytest.approx(3 * np.sqrt(leverage))
    assert result.others["prediction"].theory_sd == pytest.approx(3 * np.sqrt(1 + leverage))
    for name, variance in (("prediction", 1 + leverage), ("error-only", 1), ("line-only", leverage)):
        reach = student.isf(0.05) * np.sqrt(variance / (1 + leverage))
        assert_covers(result.others[name], 1 - 2 * student.sf(reach))


def test_the_prediction_interval_is_that_of_statsmodels_less_the_new_row():
    result = lw.simulate("prediction-interval", reps=3, seed=1)
    for row in result.draws().filter(estimator="prediction").iter_rows(named=True):
        new_y = result.batch(row["rep"])["y"][0, -1]
        low, high = least_squares(result.sample(row["rep"])).get_prediction([1, 8]).conf_int(obs=True)[0]
        assert [row["conf_low"], row["conf_high"]] == pytest.approx([low - new_y, high - new_y])


def test_the_theory_of_logs_to_levels_is_that_of_the_lognormal():
    result = lw.simulate("log-to-levels", n=15, reps=5, seed=1)
    median = np.exp(1.2 + 0.11 * 16)
    uncorrected = stats.lognorm(0.6 * np.sqrt(leverage_at(result, 16)), scale=median)
    factor = stats.chi2(13).expect(lambda chi2: np.exp(0.6**2 * chi2 / 13 / 2), ub=400)
    assert result.truth == pytest.approx(stats.lognorm(0.6, scale=median).mean())
    assert result.estimators["ols"].theory == pytest.approx(uncorrected.mean())
    assert result.estimators["ols"].theory_sd == pytest.approx(uncorrected.std())
    assert result.estimators["normal"].theory == pytest.approx(uncorrected.mean() * factor)


def test_only_smearing_finds_the_mean_under_skewed_errors():
    result = lw.simulate("log-to-levels", errors="skewed", sigma=0.4, n=2000, reps=500, seed=1)
    factor, _ = integrate.quad(lambda draw: np.exp(0.4 * (draw - 1) - draw), 0, np.inf)
    assert result.truth == pytest.approx(np.exp(1.2 + 0.11 * 16) * factor)
    for row in result.rows:
        assert abs(row.mean - row.theory) < 3.5 * row.mc_error, row.name
        assert (abs(row.mean - result.truth) < 3.5 * row.mc_error) == (row.name == "smearing")


def test_the_uncorrected_prediction_is_exp_of_the_fitted_log_and_its_interval():
    result = lw.simulate("log-to-levels", reps=2, seed=1)
    in_logs = lw.ols("log(y) ~ x", result.sample(1)).predict({"x": [16]}, "confidence").select("fit", "low", "high")
    found = result.draws().filter(estimator="ols").select("estimate", "conf_low", "conf_high")
    assert found.row(0) == pytest.approx(np.exp(in_logs.row(0)))


@pytest.mark.parametrize("method", ["normal", "smearing"])
def test_the_corrections_are_those_of_predict(method):
    result = lw.simulate("log-to-levels", reps=2, seed=1)
    fit = lw.ols("log(y) ~ x", result.sample(1), vcov="classical")
    expected = fit.predict({"x": [16]}, back_transform=method)["fit"][0]
    assert result.draws().filter(estimator=method)["estimate"][0] == pytest.approx(expected)


@pytest.mark.parametrize("scenario", ["spread-of-x", "t-distribution", "prediction-interval", "log-to-levels"])
def test_a_pickled_result_prints_the_same_and_still_plots(scenario):
    result = lw.simulate(scenario, n=[10, 20], reps=30, seed=1)
    restored = pickle.loads(pickle.dumps(result))
    assert str(restored) == str(result)
    assert restored.plot().axes


@pytest.mark.parametrize(
    ("scenario", "parameters", "message"),
    [
        ("log-to-levels", {"errors": "skewed", "sigma": 1}, "has a mean only while sigma is below 1"),
        ("log-to-levels", {"errors": "heavy"}, "normal"),
        ("log-to-levels", {"slope": 50}, "keeps it within 100"),
        ("prediction-interval", {"at": 1e12}, "Bring it nearer"),
        ("prediction-interval", {"effects": [0, 1]}, "no effect to test"),
        ("log-to-levels", {"effects": [0, 1]}, "no effect to test"),
    ],
)
def test_refusals(scenario, parameters, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.simulate(scenario, reps=5, seed=1, **parameters)
