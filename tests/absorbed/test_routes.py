"""Every route to the leverages and the degrees of freedom gives what the regression with dummies gives."""

import numpy as np
import polars as pl
import pytest
from panels import assert_same, both, panel

import leastwise as lw
from leastwise.absorb import equations, sorting
from leastwise.variance.absorbed import adjuster, hat_factors, tier_sums


def never_small(self, sizes, columns, steps):
    return np.zeros(len(sizes), bool)


LANCZOS = [(adjuster.Adjuster, "_is_small", never_small), (adjuster.Adjuster, "is_quick", lambda self, piece: False)]
SPARSE = [*LANCZOS, (adjuster.Adjuster, "_suits_tiers", lambda self, sizes: False), (tier_sums, "WIDEST", 0)]
ROUTES = {
    "as chosen": [],
    "in small pieces": [
        (sorting, "BATCH_ROWS", 64),
        (equations, "_PROVING_ROWS", 20),
        (adjuster, "_ROOM", 4000),
        (tier_sums, "_IN_CACHE", 1),
    ],
    "by moments": [(tier_sums, "_by_pairs", tier_sums._by_moments)],
    "by pairs": [(tier_sums, "_by_moments", tier_sums._by_pairs), (tier_sums, "_IN_CACHE", 1)],
    "Lanczos on tiers": LANCZOS,
    "sparse factors": [*SPARSE, (hat_factors, "_DENSE_PRODUCTS", 0)],
    "sparse factors with a table": [*SPARSE, (hat_factors, "_DENSE_PRODUCTS", 10**9)],
}
VARIANCES = {
    "rows": {},
    "clusters within connected sets": {"cluster": "a"},
    "clusters that are the sets": {"cluster": "region"},
    "clusters across them": {"cluster": "other"},
    "two-way": {"cluster": ["a", "other"]},
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("variance", VARIANCES)
@pytest.mark.parametrize("weights", [{}, {"sampling_weights": "w", "freq_weights": "f"}], ids=["plain", "sampled"])
@pytest.mark.parametrize("effects", ["a + region^b", "a[t] + b"])
def test_each_route(effects, weights, variance, route, monkeypatch):
    monkeypatch.setattr(equations, "_WORTH_SPLITTING", 0)
    for patch in ROUTES[route]:
        monkeypatch.setattr(*patch)
    absorbed, dummies = both(effects, panel(2, rows=300, units=30), **VARIANCES[variance], **weights)
    assert_same(absorbed, dummies, 1e-7)
    assert absorbed.test("x = 0, z = 0").p_value == pytest.approx(dummies.test("x = 0, z = 0").p_value, rel=1e-6)


def test_the_cluster_jackknife_finds_the_one_blind_slope_among_many():
    data = panel(4, rows=400, units=20).with_columns(lone=(pl.col("other") == 3) * pl.col("t"))
    absorbed, dummies = both("a + b", data, "x + z + i + j + lone", cluster="other", vcov="CR3")
    assert [term for term, error in absorbed.se.items() if np.isnan(error)] == ["lone"]
    assert_same(absorbed, dummies)


def test_many_connected_sets_have_the_rank_of_their_dummies():
    unit, year = np.indices((120, 5)).reshape(2, -1)
    x, y = np.random.default_rng(0).normal(size=(2, len(unit)))
    fit = lw.ols("y ~ x | unit + state^year", {"x": x, "y": y, "unit": unit, "year": year, "state": unit % 20})
    assert fit.df_residual == 600 - 1 - 120 - 20 * 4
