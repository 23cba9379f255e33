"""Poisson, logit and probit against statsmodels, and against their dense definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from counts import OUTCOMES, firms
from glm_definition import conditional_logit, last_step
from naive import close, with_constant

import leastwise as lw
from leastwise.absorb import absorber

FIRMS = firms()
THEIR_FAMILIES = {
    "poisson": sm.families.Poisson(),
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
}
each_model = pytest.mark.parametrize("name", OUTCOMES)


def fitted(name, right="x + z", data=FIRMS, **options):
    return getattr(lw, name)(f"{OUTCOMES[name]} ~ {right}", data, **options)


def their_glm(name, right="x + z", data=FIRMS, **options):
    return smf.glm(f"{OUTCOMES[name]} ~ {right}", data, family=THEIR_FAMILIES[name], **options)


def assert_same_slopes(fit, expected):
    for term in ("x", "z"):
        assert fit.coef[term] == pytest.approx(expected.params[term], rel=1e-7)
        assert fit.se[term] == pytest.approx(expected.bse[term], rel=1e-6)


@each_model
def test_the_fit_and_its_statistics_equal_statsmodels(name, any_blocks):
    fit = fitted(name, offset="log(staff) / 2", vcov="classical")
    expected = their_glm(name, offset=np.log(FIRMS.staff) / 2).fit(tol=1e-14)
    assert_same_slopes(fit, expected)
    numbers = fit.to_dict()
    assert numbers["log_likelihood"] == pytest.approx(expected.llf)
    assert numbers["log_likelihood_null"] == pytest.approx(expected.llnull)
    assert numbers["deviance"] == pytest.approx(expected.deviance)
    assert numbers["dispersion"] == pytest.approx(expected.pearson_chi2 / expected.df_resid)
    assert numbers["pseudo_r_squared"] == pytest.approx(1 - expected.deviance / expected.null_deviance)
    assert fit.aic == pytest.approx(expected.aic)
    assert fit.fitted == pytest.approx(expected.fittedvalues.to_numpy())
    assert fit.leverage == pytest.approx(expected.get_influence(observed=False).hat_matrix_diag)
    assert [numbers[key] for key in ("r_squared", "sigma", "ss_residual")] == [None] * 3


@each_model
@pytest.mark.parametrize(
    "options",
    [
        {"vcov": "HC1"},
        {"vcov": "HC2"},
        {"vcov": "jackknife"},
        {"vcov": "CR2", "cluster": "firm"},
        {"vcov": "CR1", "cluster": ["firm", "year"]},
        {"vcov": "DK", "panel": "firm", "time": "year"},
    ],
    ids=str,
)
def test_a_robust_variance_is_that_of_the_last_steps_regression(name, options):
    coefficients, working, weights = last_step(name, with_constant(FIRMS.x, FIRMS.z), FIRMS[OUTCOMES[name]].to_numpy())
    expected = lw.ols("working ~ x + z", FIRMS.assign(working=working, w=weights), weights="w", **options)
    fit = fitted(name, **options)
    assert list(fit.coef.values()) == pytest.approx(coefficients, rel=1e-7)
    assert fit.se == pytest.approx(expected.se, rel=1e-6)
    assert fit.df == pytest.approx(expected.df, rel=1e-6)


@each_model
def test_stata_has_the_observed_information(name):
    expected = getattr(smf, name)(f"{OUTCOMES[name]} ~ x + z", FIRMS).fit(disp=False, tol=1e-13, cov_type="HC0")
    fit = fitted(name, vcov="stata")
    n = len(FIRMS)
    assert list(fit.se.values()) == pytest.approx(expected.bse.to_numpy() * np.sqrt(n / (n - 1)), rel=1e-6)
    assert set(fit.df.values()) == {np.inf}


def test_the_default_variances():
    assert [fitted(name).vcov for name in OUTCOMES] == ["jackknife", "HC2", "HC2"]
    assert [fitted(name, cluster="firm").vcov for name in OUTCOMES] == ["jackknife", "CR2", "CR2"]


@each_model
def test_frequency_weights_equal_repeated_rows(name):
    counted = fitted(name, freq_weights="f")
    repeated = fitted(name, data=FIRMS.loc[FIRMS.index.repeat(FIRMS.f)])
    assert counted.se == pytest.approx(repeated.se)
    assert counted.to_dict()["log_likelihood"] == pytest.approx(repeated.to_dict()["log_likelihood"])


def test_an_outcome_may_be_a_share():
    expected = smf.glm("share ~ x + z", FIRMS, family=sm.families.Binomial()).fit(tol=1e-14, cov_type="HC0")
    assert_same_slopes(lw.logit("share ~ x + z", FIRMS, vcov="HC0"), expected)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_poisson_does_not_depend_on_the_outcomes_unit(unit):
    plain = fitted("poisson", "x + z | firm")
    scaled = fitted("poisson", "x + z | firm", FIRMS.assign(patents=FIRMS.patents * unit))
    assert scaled.coef == pytest.approx(plain.coef, rel=1e-7)
    assert scaled.se == pytest.approx(plain.se, rel=1e-6)


def test_a_large_sample_starts_from_a_part_and_ends_at_the_same_maximum():
    frame = firms(units=24_000)
    assert_same_slopes(fitted("logit", data=frame, vcov="classical"), their_glm("logit", data=frame).fit(tol=1e-14))


@pytest.mark.parametrize("is_iterated", [False, True])
@pytest.mark.parametrize(("name", "options"), [("poisson", {}), ("logit", {"bias": "keep"})])
def test_absorbed_effects_equal_dummies(name, options, is_iterated, monkeypatch):
    if is_iterated:
        for limit in ("DENSE_COLUMNS", "DENSE_ROWS", "BORDER"):
            monkeypatch.setattr(absorber, limit, 0)
    outcome = OUTCOMES[name]
    frame = FIRMS.assign(**{outcome: FIRMS[outcome] * (FIRMS.firm > 1)})
    fit = fitted(name, "x + z | firm + year", frame, offset="log(staff)", vcov="CR0", cluster="firm", **options)

    means = frame.groupby("firm")[outcome].transform("mean")
    kept = frame[(means > 0) & ((means < 1) | (name == "poisson"))]
    clusters = {"groups": kept.firm, "use_correction": False}
    model = their_glm(name, "x + z + C(firm) + C(year)", kept, offset=np.log(kept.staff))
    assert_same_slopes(fit, model.fit(tol=1e-14, cov_type="cluster", cov_kwds=clusters))
    assert fit.dropped_rows == {"separated": len(frame) - len(kept)}


def test_logit_with_effects_is_the_conditional_logit(any_blocks):
    frame = FIRMS.sample(frac=0.85, random_state=1)
    design = frame[["x", "z"]].to_numpy()
    coefficients, variance, log_likelihood = conditional_logit(design, frame.exports.to_numpy(), frame.firm.to_numpy())
    fit = fitted("logit", "x + z | firm", frame, vcov="classical")
    assert list(fit.coef.values()) == pytest.approx(coefficients, rel=1e-6)
    assert fit.covariance == pytest.approx(variance, rel=1e-6)
    assert fit.to_dict()["log_likelihood"] == pytest.approx(log_likelihood)
    assert fit.aic == pytest.approx(2 * 2 - 2 * log_likelihood)


def test_conditioning_removes_the_bias_of_short_panels():
    frame = firms(units=8000, periods=2)
    conditional = fitted("logit", "x + z | firm", frame)
    low, high = conditional.conf_int()["x"]
    assert low < 0.6 < high
    # With two periods, plain maximum likelihood gives just twice the slope (Abrevaya 1997).
    close(fitted("logit", "x + z | firm", frame, bias="keep").coef["x"] / 2, conditional.coef["x"], 1e-5)


def test_an_exposure_of_0_drops_a_row_that_has_no_count():
    frame = FIRMS.assign(staff=FIRMS.staff.mask((FIRMS.patents == 0) & (FIRMS.year == 0), 0))
    fit = fitted("poisson", data=frame, exposure="staff")
    assert fit.coef == pytest.approx(fitted("poisson", data=frame[frame.staff > 0], offset="log(staff)").coef)
    assert sum(fit.dropped_rows.values()) == (frame.staff == 0).sum()


@pytest.mark.parametrize(
    ("name", "formula", "options", "message"),
    [
        ("poisson", "x ~ z", {}, "'x' is negative"),
        ("poisson", "patents ~ z", {"exposure": "x"}, "exposure 'x' is 0 or less"),
        ("poisson", "patents ~ [x ~ z]", {}, "has instruments"),
        ("logit", "f ~ x", {}, r"runs from 1 to 3. .* I\(f == 3\)"),
        ("logit", "I(x > 99) ~ z", {}, "is 0 in every row"),
        ("logit", "share ~ x | firm", {}, "cannot take an outcome with fractions"),
        ("logit", "exports ~ x | firm", {"weights": "f"}, "cannot take weights"),
        ("probit", "exports ~ x | firm", {}, "Use logit"),
        ("ols", "log(patents) ~ x", {}, "Fit poisson to the outcome itself"),
        ("ols", "log(x) ~ z", {}, "Correct them"),
        ("ols", "x ~ log(patents)", {}, "Correct them"),
    ],
)
def test_refusals(name, formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        getattr(lw, name)(formula, FIRMS, **options)


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_dummies_for_units_with_few_rows_are_refused(name):
    with pytest.raises(lw.LeastwiseError, match=r"dummies bias 'x'.*\| firm.*bias='keep'"):
        fitted(name, "x + C(firm)", firms(units=100, periods=4))


@pytest.mark.parametrize("right", ["x + x^2 + z", "x | firm"])
def test_ols_counts_its_impossible_chances(right):
    fit = lw.ols(f"exports ~ {right}", FIRMS.assign(exports=(FIRMS.x > 0) | (FIRMS.year == 0)))
    outside = np.count_nonzero((fit.fitted < 0) | (fit.fitted > 1))
    assert any(f"above 1 in {outside} rows" in note and "logit" in note for note in fit.notes)
    assert not lw.ols("exports ~ z", FIRMS).notes


@pytest.mark.parametrize(("periods", "spread"), [(2, 1.5), (5, 1.5), (8, 2.5)])
def test_the_conditional_logit_takes_levels_that_it_predicts_all_but_perfectly(periods, spread):
    random = np.random.default_rng(0)
    level = np.arange(200 * periods) // periods
    x = random.lognormal(0, spread, len(level))
    y = (random.logistic(size=len(level)) < x - 1 + random.normal(size=200)[level]) * 1.0
    coefficients, variance, _ = conditional_logit(x[:, None], y, level)
    fit = lw.logit("y ~ x | level", {"y": y, "x": x, "level": level}, vcov="classical")
    assert (fit.coef["x"], fit.se["x"]) == pytest.approx((coefficients[0], variance[0, 0] ** 0.5), rel=1e-6)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_refusal_of_dummies_does_not_depend_on_the_weights_unit(unit):
    with pytest.raises(lw.LeastwiseError, match="dummies bias"):
        fitted("logit", "x + C(firm)", firms(units=100, periods=4).assign(w=unit), weights="w")
    assert fitted("logit", "x + C(firm)", firms(units=12, periods=200).assign(w=unit), weights="w").n == 2400


@pytest.mark.parametrize("right", ["x + z", "x + z | firm"])
def test_outcomes_that_share_their_passes_get_the_same_note_on_chances(right):
    frame = firms(units=11_000)
    formulas = [f"exports ~ {right}", f"I(x + z > 0) ~ {right}"]
    for formula, fit in zip(formulas, lw.many(formulas, frame).values(), strict=True):
        assert fit.notes
        assert fit.notes == lw.ols(formula, frame).notes
