"""Two-stage least squares, against AER, linearmodels and regressions by hand."""

import numpy as np
import polars as pl
import pytest
from naive import Dense, array, close, f_numbers, predicted, reference, with_constant

import leastwise as lw

CIGARETTES = lw.example("cigarettes").with_columns(region=pl.int_range(pl.len()) % 16)
DEMAND = "log(packs) ~ log(rincome) + [log(rprice) ~ salestax + cigtax]"


def draw(seed, strength=1.0, invalid=0.0, n=120):
    z1, z2, z3, w, u, v, s = np.random.default_rng(seed).normal(size=(7, n))
    x, r = strength * (z1 + z2 / 2) + w + u + v, z2 - z3 + u + s
    data = {"z1": z1, "z2": z2, "z3": z3, "w": w, "x": x, "r": r, "c": np.arange(n) % 30}
    return data | {"y": 2 * x + w + u * np.sqrt(1 + z1**2) + invalid * z2}


@pytest.mark.parametrize("vcov", ["classical", "HC1", "CR1", "HC2", "CR2"])
def test_against_aer(vcov, any_blocks):
    r = reference("ivreg.json")
    fit = lw.iv(DEMAND, CIGARETTES, vcov=vcov, cluster="region" if "CR" in vcov else None)
    close(fit.coef, r["coef"])
    close(fit.se, r[vcov]["se"])
    if "df" in r[vcov]:
        close(fit.df, r[vcov]["df"])
        return
    tests = fit.instruments
    close([tests.first_stage["log(rprice)"].statistic, tests.wu_hausman.statistic], r[vcov]["diagnostics"][:2])
    if vcov == "classical":
        close(tests.overidentification.statistic, r[vcov]["diagnostics"][2])
        close([fit.r_squared, fit.sigma, fit.f_test.statistic], r["fit"])


@pytest.mark.parametrize("case", reference("instruments.json"))
def test_against_linearmodels(case):
    r, data = reference("instruments.json")[case], lw.example("cps1985").with_columns(w=1 + pl.col("age") % 3)
    options = {"HC1": {}, "CR1": {"cluster": "age"}, "HAC": {"lags": 4}}[case[:3]]
    formula = "wage ~ gender + [education + experience ~ occupation + sector]"
    fit = lw.iv(formula, data, weights="w" if "weighted" in case else None, vcov=case[:3], **options)
    assert (fit.vcov, fit.instruments.overidentification.df) == (case[:3], 5)
    close(fit.coef, r["coef"])
    close(fit.se, r["se"])
    close(fit.instruments.overidentification.statistic, r["j"], 1e-7)


@pytest.mark.parametrize("vcov", ["classical", "HC1", "CR1"])
def test_conditional_first_stages(vcov):
    """Sanderson and Windmeijer (2016): test the spare instruments on one regressor's 2SLS residual on the other."""
    data, cluster = draw(0), "c" if vcov == "CR1" else None
    fit = lw.iv("y ~ w + [x + r ~ z1 + z2 + z3]", data, vcov=vcov, cluster=cluster)
    z = with_constant(*(data[name] for name in ("w", "z1", "z2", "z3")))
    for own, other in ("xr", "rx"):
        others = with_constant(data["w"], data[other])
        residual = data[own] - others @ np.linalg.lstsq(z @ np.linalg.lstsq(z, others)[0], data[own])[0]
        found = fit.instruments.first_stage[own]
        fitted_first = np.column_stack([z @ np.linalg.lstsq(z, others)[0], data["z1"], data["z2"]])
        close(found.statistic, Dense(fitted_first, residual, data.get(cluster)).wald(np.eye(5)[3:], vcov)[0])
        if vcov == "classical":
            close(found.statistic, Dense(z, residual).wald(np.eye(5)[2:], vcov)[0] * 3 / 2)
        assert found.df_num == 2
    endogenous = np.column_stack([data["x"], data["r"]])
    controls = with_constant(data["w"], endogenous, endogenous - z @ np.linalg.lstsq(z, endogenous)[0])
    close(
        f_numbers(fit.instruments.wu_hausman), Dense(controls, data["y"], data.get(cluster)).wald(np.eye(6)[4:], vcov)
    )
    assert fit.instruments.anderson_rubin is None


def shape(intervals):
    if len(intervals) != 1:
        return "split" if intervals else "empty"
    return "bounded" if np.isfinite(intervals).all() else "everything"


@pytest.mark.parametrize("vcov", ["classical", "HC1", "CR1", "HC2"])
def test_the_anderson_rubin_set_holds_what_the_test_accepts(vcov):
    shapes, cluster = set(), "c" if vcov == "CR1" else None
    for seed, strength, invalid in [(0, 1, 0), (1, 0, 0), (2, 0.1, 0), (3, 0, 1), (4, 3, 3), (6, 2, 0)]:
        data = draw(seed, strength, invalid, 60)
        fit = lw.iv("y ~ w + [x ~ z1 + z2]", data, vcov=vcov, cluster=cluster, level=0.9)
        intervals, z = fit.instruments.anderson_rubin, with_constant(data["w"], data["z1"], data["z2"])
        edges = [edge for edge in np.ravel(intervals) if np.isfinite(edge)]
        for value in [*edges, -1e6, -5, 0, 1, 2, 2.5, 3, 8]:
            p = Dense(z, data["y"] - value * data["x"], data.get(cluster)).wald(np.eye(4)[2:], vcov)[2]
            if value in edges:
                close(p, 0.1, 1e-7)
            else:
                assert (p > 0.1) == any(low <= value <= high for low, high in intervals)
        assert any("weak" in note for note in fit.notes) == (fit.instruments.first_stage["x"].statistic < 10)
        shapes.add(shape(intervals))
    assert shapes == {"bounded", "everything", "split", "empty"}


def test_one_instrument_gives_a_ratio_of_covariances():
    data = draw(1)
    fit = lw.iv("y ~ [x ~ z1]", data)
    close(fit.coef["x"], np.cov(data["z1"], data["y"])[0, 1] / np.cov(data["z1"], data["x"])[0, 1])
    close(fit.residuals, data["y"] - with_constant(data["x"]) @ array(fit.coef))
    close(predicted(fit.predict({"x": [0.0]})).row(0), [fit.coef["Intercept"], fit.se["Intercept"]])
    assert fit.instruments.overidentification.df == 0


def test_the_order_of_terms_and_the_coding_of_the_constant_do_not_matter():
    data = draw(2) | {"g": np.array(list("ab"))[np.arange(120) % 2]}
    first, *others = (
        lw.iv(formula, data)
        for formula in (
            "y ~ g + w + [x ~ z1 + z2]",
            "y ~ [x ~ z2 + z1] + w + g",
            "y ~ 0 + [x ~ z1 + z2 + I(2 * z1)] + w + g",
        )
    )
    for fit in others:
        close([fit.coef["x"], fit.se["x"], fit.r_squared], [first.coef["x"], first.se["x"], first.r_squared])
        close(f_numbers(fit.f_test), f_numbers(first.f_test))
        close(fit.instruments.anderson_rubin, first.instruments.anderson_rubin)
        close(f_numbers(fit.instruments.first_stage["x"]), f_numbers(first.instruments.first_stage["x"]))


def test_a_factor_among_the_instruments_does_not_bring_back_the_constant():
    """With no intercept, the regressors' coding must not depend on the instruments that come before them."""
    data = draw(3) | {"g": np.array(list("ab"))[np.arange(120) % 2], "h": np.array(list("uvw"))[np.arange(120) % 3]}
    before, after = (lw.iv(f, data) for f in ("y ~ 0 + [x ~ z1 + h] + g", "y ~ 0 + g + [x ~ z1 + h]"))
    assert sorted(before.coef) == sorted(after.coef) == ["g[a]", "g[b]", "x"]
    close(before.coef["x"], after.coef["x"])


def test_an_instrument_that_is_the_regressor_gives_ols():
    data = draw(4)
    fit, plain = lw.iv("y ~ w + [x ~ I(2 * x)]", data), lw.ols("y ~ w + x", data)
    close([array(fit.coef), array(fit.se)], [array(plain.coef), array(plain.se)])
    assert np.isnan(fit.instruments.wu_hausman.statistic)


def test_a_perfect_fit():
    data = draw(5)
    fit = lw.iv("y ~ [x ~ z1 + z2]", data | {"y": 1 + 2 * data["x"]})
    close([*fit.coef.values(), *fit.se.values()], [1, 2, 0, 0])
    assert np.isnan([fit.instruments.wu_hausman.p_value, fit.instruments.overidentification.p_value]).all()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x", "needs instruments"),
        ("y ~ [x + r ~ z1]", "Too few instruments"),
        ("y ~ w + [x ~ I(2 * w)]", "Too few instruments"),
        ("y ~ w + [x ~ w]", "Too few instruments|needs instruments"),
        ("y ~ [x ~ x]", "own instrument"),
        ("y ~ x + [x ~ z1]", "both endogenous and exogenous"),
    ],
)
def test_refusals(formula, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.iv(formula, draw(0))


def test_instruments_with_no_bearing_on_the_regressor_are_refused():
    data = {"x": [1, 1, 2, 2] * 3, "z": [0, 1] * 6, "y": np.sin(np.arange(12))}
    with pytest.raises(lw.LeastwiseError, match="not identified"):
        lw.iv("y ~ [x ~ z]", data)


def test_an_instrument_is_no_margin_for_a_regressor():
    data = draw(6) | {"g": np.array(list("ab"))[np.arange(120) % 2]}
    assert list(lw.iv("y ~ [x ~ z1 + w] + w:g", data).coef) == ["Intercept", "x", "w:g[a]", "w:g[b]"]


def test_another_level_or_variance_moves_the_anderson_rubin_set():
    fit = lw.iv(DEMAND, CIGARETTES)
    close(fit.summary(0.8).instruments.anderson_rubin, lw.iv(DEMAND, CIGARETTES, level=0.8).instruments.anderson_rubin)
    close(
        fit.with_vcov("HC3").instruments.anderson_rubin,
        lw.iv(DEMAND, CIGARETTES, vcov="HC3").instruments.anderson_rubin,
    )


def test_a_sample_too_small_for_the_test_of_exogeneity_is_still_fitted():
    fit = lw.iv("y ~ [x ~ z]", {"y": [1.0, 5.0, 4.0], "x": [1.0, 2.0, 4.0], "z": [0.0, 1.0, 2.0]}, vcov="classical")
    close(fit.coef["x"], 1.0)
    assert np.isnan(fit.instruments.wu_hausman.p_value)
    assert "it needs more rows" in " ".join(fit.notes)


def test_a_series_whose_residuals_cannot_see_the_slope_has_no_test():
    data = {"y": [0.5, -0.6, 1.7, -1.6], "x": [-0.7, -0.5, -0.8, -0.4], "z": [0.6, 1.5, 0.8, 0.4], "g": [2, 0, 0, 2]}
    fit = lw.iv("y ~ [x ~ z] | g", data | {"t": range(4)}, time="t")
    assert np.isnan([fit.p_value["x"], fit.f_test.p_value]).all()


def test_clusters_that_leave_next_to_no_degrees_of_freedom_rule_out_no_value():
    z, v, u, e = np.random.default_rng(5).normal(size=(4, 50))
    data = {"y": z + 2 * u + e, "x": z + u, "z": z, "v": v, "c": np.repeat([0, 1, 2], [40, 8, 2])}
    assert lw.iv("y ~ [x ~ z + v] | c", data, cluster="c").instruments.anderson_rubin == ((-np.inf, np.inf),)


def test_with_next_to_no_degrees_of_freedom_the_set_has_no_gaps_of_rounding():
    random = np.random.default_rng(0)
    z, z2, error, noise = random.normal(size=(4, 60))
    d = z + z2 + error + noise
    data = {"y": d + error, "d": d, "z": z, "z2": z2, "c": np.arange(60) % 2}
    assert lw.iv("y ~ [d ~ z + z2]", data, cluster="c").instruments.anderson_rubin == ((-np.inf, np.inf),)
