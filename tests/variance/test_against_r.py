"""Numbers from R: see references/grid.R."""

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, close, f_numbers, reference

import leastwise as lw

DATA = pl.read_csv(REFERENCES / "grid.csv")
HOLED = DATA.clone()
for column, row in {"y": 3, "x": 7, "g": 11, "w": 13, "firm": 17, "f": 19, "year": 23}.items():
    HOLED = HOLED.with_columns(pl.when(pl.int_range(pl.len()) != row - 1).then(column))
HOLED[28, "w"] = HOLED[30, "f"] = 0

WEIGHTS = {"none": {}, "precision": {"weights": "w"}, "frequency": {"freq_weights": "f"}}
VARIANCES = {
    "two-way": {"vcov": "CR1", "cluster": ["firm", "year"]},
    "jackknife by firm": {"vcov": "jackknife", "cluster": "firm"},
    "HAC": {"vcov": "HAC", "lags": 3},
    **{f"CR{order}": {"vcov": f"CR{order}", "cluster": "firm"} for order in range(4)},
}


@pytest.mark.parametrize("r", reference("grid.json"), ids=lambda r: "|".join(map(str, r["case"])))
def test_grid(r):
    formula, weights, variance, missing = r["case"]
    fit = lw.ols(
        formula,
        HOLED if missing else DATA,
        method="hotelling",
        **WEIGHTS[weights],
        **VARIANCES.get(variance, {"vcov": variance}),
    )
    assert (list(fit.coef), fit.n) == (r["terms"], r["n"])
    close(fit.coef, r["coef"])
    close(fit.se, r["se"])
    close(fit.df, [None if se is None else df for se, df in zip(r["se"], r["df"], strict=True)])
    close([fit.r_squared, fit.adj_r_squared, fit.sigma], r["fit"])
    close(f_numbers(fit.f_test), r["overall"], 1e-8)
    close(f_numbers(fit.test("{} = 0, {} = 0".format(*r["terms"][-2:]))), r["last_two"], 1e-8)


@pytest.mark.parametrize("r", reference("coding.json"), ids=lambda r: r["formula"])
def test_dummy_coding_and_order_of_terms(r):
    fit, expected = lw.ols(r["formula"], DATA, vcov="HC1"), dict(zip(r["terms"], r["coef"], strict=True))
    if r["formula"] in ("y ~ g:h", "y ~ g:h + x:g:h"):  # R drops the last cell, and we drop the base cell.
        assert fit.aliased == ["g[a]:h[u]"]
        fit = lw.ols(r["formula"].replace("g:h", "C(g, ref='c'):C(h, ref='v')"), DATA, vcov="HC1")
    assert fit.aliased == [term for term, value in expected.items() if value is None]
    assert list(fit.coef) == [term for term, value in expected.items() if value is not None]
    close(fit.coef, [expected[term] for term in fit.coef])


def test_two_way_clusters_as_in_fixest():
    fit, r = lw.ols("y ~ z", DATA, cluster=["firm", "year"], vcov="stata"), reference("two_way.json")
    close(fit.se, r["se"])
    close(fit.p_value, r["p_value"])
    assert (fit.vcov, fit.clusters) == ("CR1", (12, 9))


def test_dropped_rows_are_counted_by_cause():
    fit = lw.ols("y ~ x + g", HOLED, weights="w", cluster="firm")
    assert fit.dropped_rows == dict.fromkeys(
        [*(f"missing {c}" for c in ("y", "x", "g", "w", "firm")), "zero weight"], 1
    )


def test_defaults_and_other_names():
    assert lw.ols("y ~ x", DATA).vcov == "HC2"
    assert lw.ols("y ~ x", DATA, cluster="firm").vcov == "CR2"
    assert lw.ols("y ~ x", DATA, cluster=["firm", "year"]).vcov == "CR3"
    assert lw.ols("y ~ x", DATA.with_row_index("t"), time="t").vcov == "HAR"
    assert lw.ols("y ~ x", DATA.with_row_index("t"), time="t", lags=2).vcov == "HAC"
    assert lw.ols("y ~ x", DATA, time="year", cluster="firm").vcov == "CR2"
    assert lw.iv("y ~ [x ~ z]", DATA).vcov == "HC2"
    assert lw.fgls("y ~ x", DATA).vcov == "corrected"
    assert lw.ols("y ~ x", DATA, vcov="Stata").vcov == "HC1"
    assert lw.ols("y ~ x", DATA, vcov="stata", cluster="firm").vcov == "CR1"
    assert lw.ols("y ~ x", DATA, df="residual").df["x"] == 70
    assert lw.ols("y ~ x", DATA, df="normal", cluster="firm").df["x"] == np.inf


def test_another_variance_is_the_fit_that_it_would_have_been():
    fit = lw.ols("y ~ x + z", DATA, cluster="firm")
    table = fit.compare_vcov().filter(pl.col("term") == "x")
    rows, clusters = ([f"{kind}{order}" for order in range(4)] for kind in ("HC", "CR"))
    assert table["vcov"].to_list() == ["classical", *rows, "jackknife", *clusters, "jackknife by firm"]
    for name, se, df in table.select("vcov", "std_error", "df").rows():
        fresh = lw.ols("y ~ x + z", DATA, **VARIANCES.get(name, {"vcov": name}))
        close([se, df], [fresh.se["x"], fresh.df["x"]])
        if name != "jackknife":  # With clusters at hand, that name means the jackknife by cluster.
            close(fit.with_vcov(name.split()[0]).se, fresh.se)
    assert fit.vcov == "CR2"


def test_the_comparison_holds_the_variances_that_apply():
    def names(estimator=lw.ols, **options):
        data = DATA.with_row_index("t")
        return set(estimator("y ~ z", data, **options).compare_vcov()["vcov"])

    assert {"CR2 by firm", "CR3 by year", "CR1 two-way"} <= names(cluster=["firm", "year"])
    assert {"HAC", "HAR"} <= names(time="t")
    assert not {"HAC", "HAR"} & names(time="year", vcov="HC2")
    assert names(lw.truncated, lower=0) - names() == {"corrected"}
    assert names() - names(sampling_weights="w") == {"classical"}
