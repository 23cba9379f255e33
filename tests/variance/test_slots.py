"""A factor in one slot gives what its dummies give as columns of their own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw
from leastwise.design import slots
from leastwise.variance.leverage import route


def survey(seed, n):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"g": random.integers(12, size=n), "h": random.integers(3, size=n), "x": 5 + random.normal(size=n)}
    )
    data = data.assign(
        w=random.uniform(0.5, 2, n), f=random.integers(1, 4, n), y=data.x + data.g * random.normal(size=n)
    )
    data.loc[::17, "x"] = np.nan
    return data.assign(twin=data.g // 2, town=random.integers(40, size=n) ** 2 // 9)


def numbers(fit):
    rows = fit.tidy()[["estimate", "std_error", "df"]].to_numpy().ravel()
    return [*rows, fit.f_test.statistic, fit.f_test.df_den, fit.sigma]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([300, 9000, 30_000]),
    terms=st.sampled_from(["x + C(g)", "x * C(g)", "0 + C(g) + log(w)", "C(g):C(h) + x", "x + C(g) + C(twin)"]),
    vcov=st.sampled_from(["HC1", "HC2", "HC3", "CR2", "CR2", "CR3", "jackknife"]),
    cluster=st.sampled_from(["g", "h", "town"]),
    weights=st.sampled_from([{}, {"weights": "w"}, {"freq_weights": "f"}, {"sampling_weights": "w"}]),
)
def test_every_number_is_that_of_dense_columns(seed, n, terms, vcov, cluster, weights):
    data, options = survey(seed, n), {"vcov": vcov, "cluster": None if "HC" in vcov else cluster, **weights}
    found = numbers(lw.ols(f"y ~ {terms}", data, **options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slots, "_FEWEST_SAVED", 10_000)
        np.testing.assert_allclose(found, numbers(lw.ols(f"y ~ {terms}", data, **options)), 1e-7, 1e-11)


def test_an_undefined_value_under_a_dummy_is_refused():
    data = survey(0, 300).assign(w=lambda d: d.w.mask(d.index == 5, 0.0))
    with pytest.raises(lw.LeastwiseError, match="infinite or undefined in 1 row, first in row 5"):
        lw.ols("y ~ C(g):log(w)", data)


def test_many_small_clusters_keep_their_errors_and_nearly_their_degrees_of_freedom(monkeypatch):
    data = survey(1, 60_000).assign(c=lambda d: np.random.default_rng(2).integers(15_000, size=len(d)))
    quick = lw.ols("y ~ x + w", data, cluster="c", method="hotelling")
    monkeypatch.setattr(route, "EXACT_ROWS", 60_000)
    exact = lw.ols("y ~ x + w", data, cluster="c", method="hotelling")
    np.testing.assert_allclose(quick.covariance, exact.covariance, 1e-12)
    ratios = np.divide([*quick.df.values(), quick.f_test.df_den], [*exact.df.values(), exact.f_test.df_den])
    assert ((ratios > 0.997) & (ratios < 1)).all()


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999999])
@pytest.mark.parametrize(("low", "high"), [(0.5, 40), (12, 1e9), (900, 1100), (1e5, 2e5)])
def test_many_critical_values_have_every_digit(level, low, high):
    from scipy import stats

    from leastwise.model.contrasts.distributions import critical_value

    df = np.append(np.geomspace(low, high, 500), [np.inf, np.nan])
    np.testing.assert_allclose(critical_value(df, level), stats.t.isf((1 - level) / 2, df), 1e-11)
