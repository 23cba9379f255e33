"""Prediction intervals where a model of the noise could run wild: remote rows, and outcomes with two values."""

import numpy as np
import pytest
from naive import close
from scipy import stats

import leastwise as lw
from leastwise.output.plots.charts import fit_chart

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")


def ends(fit, new, interval="prediction", **options):
    return fit.predict(new, interval, **options).select("low", "high").to_numpy().T


def levelling_off(seed):
    """The noise grows through the bulk of the rows, and is no larger in the two remote ones."""
    random = np.random.default_rng(seed)
    x = np.r_[random.normal(size=998), 15, 40]
    return {"x": x, "y": x + np.exp(x.clip(-2, 2) / 2) * random.normal(size=1000)}


def test_a_trend_in_the_noise_does_not_run_on_through_remote_rows():
    grid = np.linspace(-2, 40, 43)
    true_sd = np.exp(grid.clip(-2, 2) / 2)
    covered = []
    for seed in range(10):
        low, high = ends(lw.ols("y ~ x", levelling_off(seed), vcov="HC1"), {"x": grid})
        assert (high - low).max() < 4 * (2 * 1.96 * true_sd.max())
        covered.append(stats.norm.cdf(high, grid, true_sd) - stats.norm.cdf(low, grid, true_sd))
    assert np.mean(covered) > 0.92


def test_the_band_is_the_same_in_other_units_and_once_saved(tmp_path):
    data, grid = levelling_off(0), np.linspace(-9, 90, 30)
    fit = lw.ols("y ~ x", data, vcov="HC1")
    fit.save(tmp_path / "m.json")
    close(ends(lw.load(tmp_path / "m.json"), {"x": grid}), ends(fit, {"x": grid}), 1e-12)
    rescaled = lw.ols("y ~ x", {"x": 7 * data["x"], "y": 3 * data["y"]}, vcov="HC1")
    close(ends(rescaled, {"x": 7 * grid}), 3 * ends(fit, {"x": grid}), 1e-5)


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (-2.5, 100)])
@pytest.mark.parametrize("estimator", [lw.ols, lw.fgls])
def test_a_new_value_is_one_of_two(estimator, values, any_blocks, tmp_path):
    random = np.random.default_rng(0)
    x = np.sort(np.r_[random.normal(size=97), 8, 9, 30])
    fit = estimator("y ~ x", {"x": x, "y": np.take(values, x + random.normal(size=100) > 1)})
    fit.save(tmp_path / "m.json")
    new = {"x": [-3, 0, 2, 30, None]}
    for model in (fit, lw.load(tmp_path / "m.json")):
        low, high = ends(model, new, "confidence")
        close(ends(model, new), [np.minimum(low, values[0]), np.maximum(high, values[1])])


def test_a_plots_band_holds_both_values_and_the_textbooks_formula_stays():
    row = np.arange(200)
    data = {"x": np.sin(row), "answer": np.where(row % 3, "no", "yes")}
    fit = lw.ols("I(answer == 'yes') ~ x", data)
    band = fit_chart(fit.model).bands[1]
    assert (set(band.low), set(band.high)) == ({0}, {1})
    close(np.diff(ends(fit, {"x": [0]}, noise="constant"), axis=0), [[2 * 1.972 * fit.sigma]], 0.005)


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 7.5], [0, 0, 1, 1, 2, 2]])
def test_other_outcomes_are_not_taken_to_have_two_values(y, any_blocks):
    low, high = ends(lw.ols("y ~ 1", {"y": y}), {"y": [0]})
    close((low + high) / 2, [np.mean(y)])


def test_few_rows_with_counts_give_the_band_of_the_rows_repeated():
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, 15)
    y = x + x**2 * random.normal(size=15)
    counts = random.integers(10, 20, 15)
    counted = lw.ols("y ~ x", {"x": x, "y": y, "f": counts}, freq_weights="f")
    repeated = lw.ols("y ~ x", {"x": x.repeat(counts), "y": y.repeat(counts)})
    new = {"x": [1.5, 4.5]}
    np.testing.assert_allclose(counted.predict(new, "prediction"), repeated.predict(new, "prediction"), rtol=1e-6)
