"""Sampling weights, against clubSandwich (see references/sampling_weights.R) and by hand."""

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, close, f_numbers, reference, regression
from scipy import stats

import leastwise as lw

DATA = pl.read_csv(REFERENCES / "grid.csv")


@pytest.mark.parametrize(
    "r", reference("sampling_weights.json"), ids=lambda r: f"{r['formula']}|{r['cluster']}|{r['repeated']}"
)
def test_against_club_sandwich(r, any_blocks):
    fit = lw.ols(
        r["formula"],
        DATA,
        sampling_weights="w",
        cluster=r["cluster"] or None,
        freq_weights="f" if r["repeated"] else None,
        where="firm > 1" if "firm" in r["formula"] else None,
    )
    close([[found[term] for term in "xz"] for found in (fit.coef, fit.se, fit.df)], [r["coef"], r["se"], r["df"]])
    close(f_numbers(fit.test("x = z = 0", method="hotelling")), r["joint"], 1e-8)
    total = fit.estimate("x + z")
    close([total.statistic**2, total.df], r["total"])


@pytest.mark.parametrize("options", [{"vcov": "stata"}, {"vcov": "HC3"}, {"vcov": "CR1", "cluster": "firm"}], ids=str)
def test_the_kinds_of_weight_agree_where_no_working_model_enters(options):
    sampled, precise = (lw.ols("y ~ x + z", DATA, **{kind: "w"}, **options) for kind in ("sampling_weights", "weights"))
    close(sampled.tidy().drop("term").rows(), precise.tidy().drop("term").rows())


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_their_scale_changes_nothing_and_a_prediction_needs_none(cluster):
    fits = [
        lw.ols("y ~ x", DATA.with_columns(pl.col("w") * scale), sampling_weights="w", cluster=cluster)
        for scale in (1, 1e7)
    ]
    close(*(fit.predict({"x": [0.5, 2.0]}, "prediction").rows() for fit in fits))
    close(*([fit.sigma, fit.f_test.p_value] for fit in fits))


@pytest.mark.parametrize("treated", [4, 60, 6000])
def test_past_the_exact_size(treated):
    _, data, x = regression(0, 12_000)
    data |= {"d": np.arange(12_000) < treated, "w": data["w"] ** 3}
    fit, x, w = lw.ols("y ~ x0 + x1 + d", data, sampling_weights="w"), np.c_[x, data["d"]], data["w"]
    loadings = np.linalg.solve(x.T * w @ x, x.T * w)
    # The residuals' covariance is I − USU′.
    u, s = np.c_[x, loadings.T], np.block([[-loadings @ loadings.T, np.eye(4)], [np.eye(4), np.zeros((4, 4))]])
    lost, e = (u @ s * u).sum(axis=1), data["y"] - x @ (loadings @ data["y"])
    for row, a in zip(fit.summary().coefficients.values(), loadings, strict=True):
        share = a**2 / (1 - lost)
        product = s @ (u.T * share @ u)
        df = (a @ a) ** 2 / (share**2 @ (1 - 2 * lost) + np.trace(product @ product))
        close(row.std_error**2, share @ e**2)
        close(stats.t.ppf(0.975, row.df), stats.t.ppf(0.975, df), 1e-3)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_lone_row_or_cluster_has_no_error(cluster):
    data = DATA.with_columns(d=pl.col("firm") == 9 if cluster else pl.int_range(pl.len()) == 5)
    fit = lw.ols("y ~ x + d", data, sampling_weights="w", cluster=cluster)
    assert np.isnan(fit.se["d"])
    assert fit.se["x"] > 0


def test_the_classical_variance_is_refused():
    with pytest.raises(lw.LeastwiseError, match="sampling weights"):
        lw.ols("y ~ x", DATA, sampling_weights="w", vcov="classical")


@pytest.mark.parametrize("variance", [{"vcov": "HC2"}, {"vcov": "CR2", "cluster": "c"}], ids=str)
@pytest.mark.parametrize(
    ("estimator", "options"), [(lw.eiv, {"reliability": {"x0": 0.9}}), (lw.truncated, {"lower": -20})]
)
def test_scores_that_are_not_residuals_take_both_kinds_of_weight_alike(estimator, options, variance):
    formula, data, _ = regression(0, 120)
    data["w"] /= data["w"].mean()
    sampled = estimator(formula, data, sampling_weights="w", **options, **variance)
    precise = estimator(formula, data, weights="w", **options, **variance)
    close(sampled.se, precise.se, rtol=1e-6)
    close(sampled.df, precise.df, rtol=1e-6)
