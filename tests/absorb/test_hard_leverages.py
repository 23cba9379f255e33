"""Leverages stay right where weights are extreme, or a cluster is singular or nearly so."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import leastwise as lw
from leastwise.variance.leverage import route
from leastwise.variance.leverage.groups import route as group_route

pytestmark = pytest.mark.filterwarnings("ignore")


def noise(rng, rows):
    return {name: rng.normal(size=rows) for name in ("x", "z", "y")}


@pytest.mark.parametrize("effects", ["", " | b"])
@pytest.mark.parametrize("cluster", [None, "g"])
@pytest.mark.parametrize("largest", [300, 3000])
def test_one_huge_sampling_weight_leaves_critical_values_within_their_tolerance(monkeypatch, effects, cluster, largest):
    rng, rows = np.random.default_rng(2), 10_500
    weights = np.ones(rows)
    weights[0] = largest
    data = {**noise(rng, rows), "w": weights, "b": rng.integers(10, size=rows), "g": np.arange(rows) // 2}

    def critical_values():
        fit = lw.ols("y ~ x + z" + effects, data, sampling_weights="w", cluster=cluster)
        return stats.t.ppf(0.975, list(fit.df.values()))

    with_shortcut = critical_values()
    monkeypatch.setattr(route, "EXACT_ROWS", rows)
    np.testing.assert_allclose(with_shortcut, critical_values(), rtol=1e-3)


@pytest.mark.parametrize("weight", [1, 0.03, 0.001])
def test_a_dummy_for_one_row_has_no_error_however_small_its_weight(weight):
    rng, rows = np.random.default_rng(0), 200
    is_first = np.arange(rows) == 0
    data = {**noise(rng, rows), "w": np.where(is_first, weight, 1.0), "b": np.arange(rows) % 5, "d": is_first * 1.0}
    absorbed = lw.ols("y ~ x + d | b", data, sampling_weights="w")
    dummies = lw.ols("y ~ x + d + C(b)", data, sampling_weights="w")
    assert np.isnan(absorbed.se["d"])
    assert absorbed.se["x"] == pytest.approx(dummies.se["x"], rel=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_regressor_of_one_large_cluster_has_no_error_among_crossed_effects(seed):
    rng, rows = np.random.default_rng(seed), 200
    unit = np.where(rng.random(rows) < 0.5, 0, rng.integers(1, 8, size=rows))
    data = {
        **noise(rng, rows),
        "a": unit,
        "b": rng.integers(10, size=rows),
        "c": rng.integers(40, size=rows),
        "d": (unit == 0) * rng.normal(size=rows),
        "w": rng.lognormal(size=8)[unit],
    }
    fit = lw.ols("y ~ x + d | a + b + c", data, cluster="a", sampling_weights="w")
    assert np.isnan(fit.se["d"])


def test_many_predictions_from_a_small_sample_have_the_intervals_of_a_few(monkeypatch):
    rng, rows = np.random.default_rng(1), 120
    data = pl.DataFrame({**noise(rng, rows), "w": rng.lognormal(size=rows), "g": np.arange(rows) // 4})
    fit = lw.ols("y ~ x + z", data, cluster="g", sampling_weights="w")
    few = fit.predict(data.head(2), interval="confidence")
    monkeypatch.setattr(group_route, "MOST_FLOPS", 1.0)
    many = fit.predict(data, interval="confidence")
    np.testing.assert_allclose(many.head(2).to_numpy(), few.to_numpy(), rtol=1e-10)
