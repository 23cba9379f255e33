"""The routes that only large samples take."""

import numpy as np
import pytest
import statsmodels.api as sm
from naive import Dense, array, close, regression

import leastwise as lw
from leastwise.estimators.solver import orthogonalisation as solver

N = 40_000


@pytest.fixture(scope="module")
def large():
    return regression(0, N, 3)


@pytest.mark.parametrize("weights", [None, "w"])
def test_against_statsmodels(weights, large, in_blocks):
    formula, data, x = large
    model = sm.WLS(data["y"], x, data.get(weights, 1.0))
    with in_blocks(5000):
        fit = lw.ols(formula, data, weights=weights, cluster="c", vcov="CR1")
        close(fit.coef, model.fit().params, 1e-11)
        close(fit.se, model.fit(cov_type="cluster", cov_kwds={"groups": data["c"]}).bse)
        close(fit.with_vcov("classical").se, model.fit().bse)
        for vcov in ("HC0", "HC1", "HC2", "HC3"):
            close(fit.with_vcov(vcov).se, model.fit(cov_type=vcov).bse)
        hac = model.fit(cov_type="HAC", cov_kwds={"maxlags": 7, "use_correction": True})
        close(fit.with_vcov(lags=7).se, hac.bse)


def test_the_mean_has_n_minus_one_degrees_of_freedom(large):
    close(lw.ols("y ~ 1", large[1]).df, [N - 1])


@pytest.mark.parametrize("vcov", ["HC1", "HC2"])
@pytest.mark.parametrize("counts", [None, "f"])
def test_the_cheap_route_against_the_definition(counts, vcov, monkeypatch, any_blocks):
    monkeypatch.setattr(solver, "_CHEAP_VALUES", 0)
    formula, data, x = regression(1, 80)
    fit = lw.ols("y ~ x0 + twice + x1", data | {"twice": 2 * data["x0"]}, vcov=vcov, weights="w", freq_weights=counts)
    close(fit.covariance, Dense(x, data["y"], None, data["w"], data.get(counts)).variance(vcov))
    lone = lw.ols(formula + " + d", data | {"d": np.arange(80) == 70}, vcov=vcov)
    assert any("leverage 1" in note for note in lone.notes)


@pytest.mark.parametrize("column", ["y", "x1"])
def test_a_gap_or_an_infinity_in_a_late_block(column, large, in_blocks):
    formula, data, _ = large
    late = np.arange(N) == N - 7
    with in_blocks(5000):
        fit = lw.ols(formula, data | {column: np.where(late, np.nan, data[column])}, vcov="HC1")
        close(fit.se, lw.ols(formula, {name: values[~late] for name, values in data.items()}, vcov="HC1").se)
        assert fit.dropped_rows == {f"missing {column}": 1}
        with pytest.raises(lw.LeastwiseError, match=f"'{column}' is infinite in 1 row"):
            lw.ols(formula, data | {column: np.where(late, np.inf, data[column])})


def test_causes_do_not_depend_on_blocks(any_blocks):
    formula, data, _ = regression(2, 60)
    data["y"][40], data["w"][40] = np.nan, 0
    assert lw.ols(formula, data, weights="w").dropped_rows == {"missing y": 1}


def test_zeros_in_both_kinds_of_weight_are_all_counted():
    formula, data, _ = regression(2, 60)
    data["w"][:3] = data["f"][10:12] = 0
    assert lw.ols(formula, data, weights="w", freq_weights="f").dropped_rows == {"zero weight": 5}


def test_counts_in_the_billions():
    formula, data, x = regression(3, 60)
    dense = Dense(x, data["y"])
    fit = lw.ols(formula, data | {"f": np.full(60, 10**10)}, freq_weights="f")
    assert fit.n == 6 * 10**11
    close(array(fit.se) * 1e5, dense.se("HC0"))


def test_a_factor_with_too_many_levels_is_refused(large):
    with pytest.raises(lw.LeastwiseError, match=r"limit of 5,000 columns.*y ~ x \| id"):
        lw.ols("y ~ C(id)", large[1] | {"id": np.arange(N)})
