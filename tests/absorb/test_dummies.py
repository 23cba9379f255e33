"""Absorbing gives what the regression with dummies gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import EFFECTS, assert_same, both, panel

import leastwise as lw

VARIANCES = [
    *({"vcov": name} for name in ("HC0", "HC1", "HC2", "HC3", "jackknife")),
    *({"vcov": name, "cluster": by} for name in ("CR0", "CR2", "CR3", "jackknife") for by in ("a", "region", "other")),
    {"vcov": "CR3", "cluster": ["region", "other"]},
]
WEIGHTS = [
    {},
    {"weights": "w"},
    {"freq_weights": "f"},
    {"sampling_weights": "w"},
    {"sampling_weights": "w", "freq_weights": "f"},
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(EFFECTS)),
    st.sampled_from(VARIANCES),
    st.sampled_from(WEIGHTS),
    st.booleans(),
    st.sampled_from([16, 30]),
)
def test_slopes_errors_and_degrees_of_freedom(seed, effects, variance, weights, disconnected, units):
    absorbed, dummies = both(effects, panel(seed, units=units, disconnected=disconnected), **variance, **weights)
    assert_same(absorbed, dummies, 1e-7)
    for hypothesis in ("x = 0, z = 0", "x + 2 * z = -1"):
        assert absorbed.test(hypothesis).p_value == pytest.approx(
            dummies.test(hypothesis).p_value, rel=1e-6, nan_ok=True
        )


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("effects", ["a", "a[t] + b"])
@pytest.mark.parametrize("variance", [{}, {"cluster": "a"}, {"cluster": "other"}])
def test_the_defaults_on_more_groups_than_go_pair_by_pair(effects, variance, weights):
    data = panel(3, rows=1500, units=20).with_columns(other=pl.int_range(1500) % 310)
    absorbed, dummies = both(effects, data, **variance, **weights)
    assert absorbed.se == pytest.approx({term: dummies.se[term] for term in "xz"}, rel=1e-9)
    assert absorbed.df == pytest.approx({term: dummies.df[term] for term in "xz"}, rel=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "region"},
        {"cluster": "other", "sampling_weights": "w"},
        {"vcov": "classical"},
        {"freq_weights": "f"},
    ],
)
def test_instruments(options):
    absorbed, dummies = both("a + b", panel(5), "z + [x ~ i + j]", lw.iv, **options)
    assert_same(absorbed, dummies, 1e-7)
    assert absorbed.conf_int()["x"] == pytest.approx(dummies.conf_int()["x"], rel=1e-6)
    ours, theirs = absorbed.instruments, dummies.instruments
    assert ours.first_stage["x"].p_value == pytest.approx(theirs.first_stage["x"].p_value, rel=1e-6)
    assert ours.wu_hausman.p_value == pytest.approx(theirs.wu_hausman.p_value, rel=1e-6)


@pytest.mark.parametrize(
    "options", [{"cluster": "a"}, {"cluster": "a", "sampling_weights": "w"}, {"cluster": "region", "vcov": "CR3"}]
)
def test_one_treated_cluster_has_no_standard_error(options):
    data = panel(1).with_columns(treated=((pl.col("a") == 3) & (pl.col("b") > 1)).cast(int))
    absorbed, dummies = both("a + b", data, "treated + x", **options)
    assert np.isnan(absorbed.se["treated"])
    assert_same(absorbed, dummies)
    assert any("alone determines" in note for note in absorbed.notes)


def test_cr1_says_that_it_understates_the_error_of_one_treated_cluster():
    data = panel(1).with_columns(treated=((pl.col("a") == 3) & (pl.col("b") > 1)).cast(int))
    assert any("understates" in note for note in lw.ols("y ~ treated + x | a + b", data, vcov="CR1", cluster="a").notes)


@pytest.mark.parametrize("effects", ["a", "a + b"])
def test_a_dummy_for_one_row(effects):
    absorbed, dummies = both(effects, panel(2).with_columns(lone=(pl.int_range(160) == 7).cast(int)), "lone + x")
    assert np.isnan(absorbed.se["lone"])
    assert_same(absorbed, dummies)


@pytest.mark.parametrize("options", [{}, {"cluster": "a"}, {"cluster": "other", "weights": "w"}, {"freq_weights": "f"}])
def test_the_wild_bootstrap(options):
    ours, theirs = (fit.test("z = -1.2", method="wild", reps=199, seed=1) for fit in both("a + b", panel(4), **options))
    assert (ours.p_value, ours.conf_low, ours.conf_high) == pytest.approx(
        (theirs.p_value, theirs.conf_low, theirs.conf_high)
    )


@pytest.mark.parametrize("options", [{"time": "t"}, {"time": "t", "lags": 3}])
def test_a_series_with_seasons_absorbed(options):
    assert_same(*both("a + b", panel(6), **options))


@pytest.mark.parametrize("weights", WEIGHTS[:3])
@pytest.mark.parametrize("effects", ["a[t]", "a + b + c"])
def test_each_row(effects, weights):
    ours, theirs = (fit.augment() for fit in both(effects, panel(8), **weights))
    for column in ("fitted", "residual", "leverage", "studentised", "cooks_distance", "dfbetas[x]"):
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("vcov", ["CR2", "CR3"])
@pytest.mark.parametrize(("effects", "cluster"), [("a", "c"), ("a + b", "c"), ("a + b", "region")])
def test_a_few_large_clusters_keep_their_digits_and_their_effective_number(effects, cluster, vcov):
    random, n = np.random.default_rng(0), 12_000
    a, (b, c), (x, y) = np.arange(n) // 4 % 40, random.integers(3, size=(2, n)), random.normal(size=(2, n))
    data = {"a": a, "b": b, "c": c, "region": np.minimum(a // 8, 2), "x": x, "y": y}
    spelt = " + ".join(f"C({name})" for name in effects.split(" + "))
    absorbed, dummies = (
        lw.ols(f"y ~ x {rest}", data, cluster=cluster, vcov=vcov) for rest in (f"| {effects}", f"+ {spelt}")
    )
    assert absorbed.se["x"] == pytest.approx(dummies.se["x"], rel=1e-10)
    found, expected = (fit.model.covariance.effective_clusters for fit in (absorbed, dummies))
    assert found[0] == pytest.approx(expected[1], rel=1e-9)
