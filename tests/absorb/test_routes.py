"""Every route and method gives the errors and degrees of freedom of the n × n definitions, with dummies for effects."""

import numpy as np
import polars as pl
import pytest
from leverage_definition import Definition, dummies_of
from naive import close
from panels import assert_same, both, panel, without_singletons
from scipy import stats

import leastwise as lw
from leastwise.absorb import direct, equations, sorting
from leastwise.kernels import absorbing
from leastwise.variance.leverage import block_sums, driver, pair_sums, route
from leastwise.variance.leverage.adjustment import adjusted, powers
from leastwise.variance.leverage.groups import cluster_pairs, cluster_points
from leastwise.variance.leverage.groups import route as group_route
from leastwise.variance.leverage.pieces import sorted_rows


def dense_blocks(answer):
    def prefers_dense(blocks, *_, **__):
        return np.full(len(blocks.piece.names), answer)

    return [(module, "prefers_dense", prefers_dense) for module in (powers, adjusted)]


def as_dummies(correction):
    return "cross-products with dummies" if correction.clusters else "sorted rows with effects"


NO_KERNEL = (absorbing, "compiled", False)
METHODS = {
    "as chosen": [],
    "in small pieces": [
        (sorting, "BATCH_ROWS", 64),
        (direct, "FIRST_ROWS", 20),
        (sorted_rows, "PIECE_VALUES", 200),
        (powers, "_CHUNK_VALUES", 4000),
        (block_sums, "IN_CACHE", 1),
        (pair_sums, "IN_CACHE", 1),
        (cluster_pairs, "_AT_ONCE", 1),
    ],
    "as dummies": [(driver, "choose_route", as_dummies)],
    "dense blocks, by moments": [*dense_blocks(True), (block_sums, "prefers_pairs", lambda *_: False)],
    "the kernel, by pairs": [*dense_blocks(False), (block_sums, "prefers_pairs", lambda *_: True)],
    "sparse dense blocks, pair by pair": [*dense_blocks(True), NO_KERNEL, (pair_sums, "_CANCELLING", 0)],
    "NumPy's Lanczos, sparse features": [*dense_blocks(False), NO_KERNEL, (cluster_points, "_SPARSE_PAIR", 0)],
}
CLUSTERS = {"rows": None, "units": "a", "connected sets": "region", "across both": "other"}
WEIGHTS = {
    "plain": {},
    "sampled": {"sampling_weights": "w", "freq_weights": "f"},
    "sampled by unit": {"sampling_weights": "unit_weight"},
    "jackknife": {"vcov": "jackknife", "weights": "w"},
}
SLOPES = ["x", "z", "i", "j"]


def fit_and_definition(effects, cluster, options, **size):
    data = panel(2, **size).with_columns(unit_weight=(pl.col("a").sin() * 1.5).exp())
    data = without_singletons(data, effects, options.get("freq_weights"))
    fit = lw.ols(f"y ~ {' + '.join(SLOPES)} | {effects}", data, cluster=cluster, **options)
    return fit, Definition(data, SLOPES, dummies_of(data, effects), cluster, options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("effects", ["a", "a + region^b", "a[t] + b"])
def test_each_method(effects, weights, cluster, method, monkeypatch):
    monkeypatch.setattr(equations, "_WORTH_SPLITTING", 0)
    for patch in METHODS[method]:
        monkeypatch.setattr(*patch)
    fit, definition = fit_and_definition(effects, CLUSTERS[cluster], WEIGHTS[weights], rows=150, units=18)
    close(fit.se, definition.se)
    close(fit.df, definition.df, 1e-8)
    close([fit.test("x = z = 0", method="hotelling").df_den], [definition.eta([0, 1]) - 1], 1e-8)
    if weights != "jackknife":
        close([fit.model.covariance.shrinkage.trace_df], [definition.trace_df], 1e-8)


@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("effects", ["a", "a + region^b", "a[t] + b"])
def test_the_shortcuts_of_a_large_sample_keep_each_critical_value(effects, weights, cluster, monkeypatch, as_large):
    monkeypatch.setattr(group_route, "KEPT_VALUES", 0)
    monkeypatch.setattr(group_route, "_FEW_GROUPS", 20)
    fit, definition = fit_and_definition(effects, CLUSTERS[cluster], WEIGHTS[weights], rows=400, units=70)
    close(fit.se, definition.se)
    close(stats.t.ppf(0.975, list(fit.df.values())), stats.t.ppf(0.975, definition.df), 1e-3)
    assert not any("lower bound" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("effects", "options", "name"),
    [
        ("", {}, "single rows"),
        ("", {"cluster": "c"}, "cross-products"),
        ("", {"cluster": "a"}, "sorted rows"),
        ("| b", {"cluster": "c"}, "cross-products with dummies" if absorbing.compiled else "sorted rows with effects"),
        ("| a", {}, "sorted rows with effects"),
        ("| a + region^b", {"cluster": "region"}, "cross-products"),
        ("| a", {"cluster": "a", "sampling_weights": "unit_weight"}, "sorted rows"),
        ("| a", {"cluster": "a", "sampling_weights": "w"}, "sorted rows with effects"),
        ("| a + b", {"cluster": "a"}, "sorted rows with effects"),
    ],
)
def test_nested_effects_drop_out_of_the_route(effects, options, name, monkeypatch):
    names, choose = [], driver.choose_route
    monkeypatch.setattr(driver, "choose_route", lambda correction: names.append(choose(correction)) or names[-1])
    lw.ols(f"y ~ x + z {effects}", panel(0, rows=300, units=90).with_columns(unit_weight=pl.col("a") + 1), **options)
    assert names == [name]


@pytest.mark.parametrize("cluster", [None, "unit"])
@pytest.mark.parametrize("effects", ["", "| unit + year", "| unit + firm + year"])
def test_leaving_light_groups_out_keeps_each_critical_value_under_very_uneven_weights(effects, cluster, monkeypatch):
    random = np.random.default_rng(0)
    unit, year = np.indices((2000, 6)).reshape(2, -1)
    firm = np.where(random.random(12_000) < 0.15, random.integers(200, size=12_000), unit % 200)
    x, z, y = random.normal(size=(3, 12_000))
    weights = np.exp(1.5 * random.normal(size=2000))[unit]
    data = {"unit": unit, "year": year, "firm": firm, "x": x, "z": z > 2, "y": y, "w": weights}
    quick = lw.ols(f"y ~ x + z {effects}", data, cluster=cluster, sampling_weights="w")
    quick_numbers = [*quick.df.values(), quick.f_test.df_den]
    monkeypatch.setattr(route, "EXACT_ROWS", 12_000)
    exact = lw.ols(f"y ~ x + z {effects}", data, cluster=cluster, sampling_weights="w")
    close(quick.se, exact.se)
    close(stats.t.ppf(0.975, quick_numbers), stats.t.ppf(0.975, [*exact.df.values(), exact.f_test.df_den]), 1e-3)


def test_the_cluster_jackknife_finds_the_one_slope_of_leverage_one_among_many():
    data = panel(4, rows=400, units=20).with_columns(lone=(pl.col("other") == 3) * pl.col("t"))
    absorbed, dummies = both("a + b", data, "x + z + i + j + lone", cluster="other", vcov="CR3")
    assert [term for term, error in absorbed.se.items() if np.isnan(error)] == ["lone"]
    assert_same(absorbed, dummies)


def test_many_connected_sets_have_the_rank_of_their_dummies():
    unit, year = np.indices((120, 5)).reshape(2, -1)
    x, y = np.random.default_rng(0).normal(size=(2, len(unit)))
    fit = lw.ols("y ~ x | unit + state^year", {"x": x, "y": y, "unit": unit, "year": year, "state": unit % 20})
    assert fit.df_residual == 600 - 1 - 120 - 20 * 4
