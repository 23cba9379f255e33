"""What is asked of poisson, logit and probit after the fit: slopes, predictions, checks, words, tables and plots."""

import re

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from counts import OUTCOMES, firms
from scipy.special import expit

import leastwise as lw

FIRMS = firms()
each_model = pytest.mark.parametrize("name", OUTCOMES)


def fitted(name, right="x + z", data=FIRMS, **options):
    return getattr(lw, name)(f"{OUTCOMES[name]} ~ {right}", data, **options)


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("name", ["poisson", "logit"])
def test_average_slopes_equal_statsmodels(name):
    theirs = getattr(smf, name)(f"{OUTCOMES[name]} ~ x + z", FIRMS).fit(disp=False, tol=1e-13, cov_type="HC0")
    expected = theirs.get_margeff(dummy=True)
    slopes = fitted(name, vcov="HC0").slopes().tidy()
    assert list(slopes["estimate"]) == pytest.approx(expected.margeff, rel=1e-6)
    assert list(slopes["std_error"]) == pytest.approx(expected.margeff_se, rel=1e-5)


def test_slopes_with_absorbed_effects_equal_those_with_dummies():
    absorbed = fitted("poisson", "x + z | firm", vcov="HC0").slopes("x").tidy()
    dummies = fitted("poisson", "x + z + C(firm)", vcov="HC0").slopes("x").tidy()
    for column in ("estimate", "std_error"):
        assert list(absorbed[column]) == pytest.approx(list(dummies[column]), rel=1e-6)


def test_a_prediction_has_the_exposure_and_an_interval_from_the_links_scale(tmp_path):
    theirs = smf.glm("patents ~ x + z", FIRMS, family=sm.families.Poisson(), exposure=FIRMS.staff).fit(tol=1e-14)
    expected = theirs.get_prediction(FIRMS, exposure=FIRMS.staff.to_numpy()).summary_frame()
    fit = fitted("poisson", exposure="staff", vcov="classical")
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json")):
        predicted = model.predict(FIRMS, "confidence")[["fit", "std_error", "low", "high"]]
        assert predicted.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6)


def test_means_have_no_test_of_zero():
    assert "n/a" not in str(fitted("logit").means())


def test_what_the_model_cannot_give_is_refused():
    with pytest.raises(lw.LeastwiseError, match="do not apply"):
        fitted("poisson").predict(FIRMS, "prediction")
    with pytest.raises(lw.LeastwiseError, match="does not assume"):
        fitted("logit").plot("qq")
    conditional = fitted("logit", "x | firm")
    for ask in (conditional.slopes, conditional.means, conditional.effects, lambda: conditional.predict(FIRMS)):
        with pytest.raises(lw.LeastwiseError, match="conditional logit estimates none"):
            ask()


@pytest.mark.parametrize(
    ("name", "effects"), [("poisson", ""), ("poisson", "| firm"), ("probit", ""), ("logit", "| firm")]
)
def test_reset_is_a_fit_with_the_powers_of_the_index(name, effects):
    fit = fitted(name, f"x + z {effects}", vcov="HC1")
    frame = FIRMS.assign(index=fit.coef["x"] * FIRMS.x + fit.coef["z"] * FIRMS.z)
    wider = fitted(name, f"x + z + I(index^2) + I(index^3) {effects}", frame, vcov="HC1")
    expected = wider.test(", ".join(f"`{term}` = 0" for term in wider.coef if "index" in term))
    assert fit.check()["reset"].statistic == pytest.approx(expected.statistic, rel=1e-3)


def test_the_checks_find_a_curve_and_leave_out_what_is_not_assumed():
    frame = firms(units=300)
    frame["patents"] = np.random.default_rng(1).poisson(np.exp(1 - 0.5 * frame.x**2 + frame.x / 2))
    checks = fitted("poisson", "x", frame).check()
    assert checks["reset"].status == "problem"
    assert "poisson" in checks["reset"].advice
    assert {checks[name].status for name in ("white", "breusch_pagan", "jarque_bera")} == {"untested"}
    assert fitted("poisson", "x + x^2", frame).check()["reset"].status == "fine"


def test_a_wrong_count_is_named():
    frame = FIRMS.copy()
    frame.loc[frame.x.idxmin(), "patents"] = 300
    assert fitted("poisson", data=frame).check()["influence"].needs_action


def test_the_words_are_on_each_models_own_scale():
    rates = fitted("poisson", exposure="staff")
    assert f"patents higher by {100 * np.expm1(rates.coef['x']):.1f}%" in words(rates.explain())
    assert f"z is 0 and staff is 1 is {np.exp(rates.coef['Intercept']):.3g}" in words(rates.explain())
    odds = fitted("logit")
    assert f"odds of exports higher by {100 * np.expm1(odds.coef['x']):.3g}%" in words(odds.explain())
    assert f"chance of exports where x is 0 and z is 0 is {expit(odds.coef['Intercept']):.3f}" in words(odds.explain())
    probit = fitted("probit")
    assert f"index for exports higher by {probit.coef['x']:.3f}" in words(probit.explain())


@each_model
def test_no_output_shows_the_statistics_of_least_squares(name, tmp_path):
    fit = fitted(name)
    fit.report(tmp_path / "report.html")
    report = re.sub(r"data:image\S+", "", (tmp_path / "report.html").read_text())
    for text in map(words, (fit, fit.equation(), lw.table([fit]), fit.explain(), report)):
        assert "seudo R²" in text
        assert not re.search(r"(?<!seudo )(?<!with the )R²|root MSE|Residual SD|\bnan\b", text)


def test_the_equation_and_the_table_say_what_was_fitted():
    fit = fitted("poisson", exposure="staff")
    assert fit.equation().startswith("log mean of patents =")
    assert "plus log(staff)" in fit.equation()
    table = words(lw.table([lw.ols("patents ~ x", FIRMS), fit], stats=["r_squared", "pseudo_r_squared"]))
    assert "Exposure staff" in table
    assert f"Pseudo R² {fit.to_dict()['pseudo_r_squared']:.3f}" in table


def test_the_plot_shows_the_outcome_about_its_fitted_mean():
    fit = fitted("logit", "x")
    axes = fit.plot().axes[0]
    x, y = axes.lines[0].get_data()
    assert y == pytest.approx(expit(fit.coef["Intercept"] + fit.coef["x"] * x))
    points = max(axes.collections, key=lambda collection: len(collection.get_offsets()))
    assert set(points.get_offsets()[:, 1]) == {0, 1}
    assert len(set(points.get_sizes())) == 1


def test_many_takes_the_estimator_and_its_options():
    formulas = ["patents ~ x | firm", "exports ~ x | firm"]
    fits = lw.many(formulas, FIRMS, estimator="poisson", exposure="staff")
    for formula, fit in zip(formulas, fits.values(), strict=True):
        assert str(fit) == str(lw.poisson(formula, FIRMS, exposure="staff"))
    with pytest.raises(lw.LeastwiseError, match="exposure belongs to poisson, and not to ols"):
        lw.many(formulas, FIRMS, exposure="staff")


@pytest.mark.parametrize("options", [{"exposure": "staff"}, {"offset": "log(staff)"}])
def test_an_offset_moves_with_its_column(options):
    """Beside its own log as a regressor, an exposure changes only that coefficient."""
    plain = fitted("poisson", "x + log(staff)")
    fit = fitted("poisson", "x + log(staff)", **options)
    for ask in (lambda fit: fit.slopes("staff"), lambda fit: fit.means(at={"staff": 1.5})):
        for column in ("estimate", "std_error"):
            assert ask(fit).tidy()[column][0] == pytest.approx(ask(plain).tidy()[column][0])
    lines = [each.plot(x="staff").axes[0].lines[0].get_ydata() for each in (fit, plain)]
    assert lines[0] == pytest.approx(lines[1])
    assert "elasticity" not in fit.explain()


def test_at_sets_the_exposure(tmp_path):
    fit = fitted("poisson", "x", exposure="staff")
    fit.save(tmp_path / "model.json")
    saved = lw.load(tmp_path / "model.json")
    for model in (fit, saved):
        rate = model.means(at={"x": 0, "staff": 1}).tidy()["estimate"][0]
        assert rate == pytest.approx(np.exp(fit.coef["Intercept"]))
    with pytest.raises(lw.LeastwiseError, match="Set the other columns"):
        saved.means(at={"x": 0})


def test_classical_errors_are_faulted_where_counts_are_overdispersed():
    frame = firms(units=300)
    assert fitted("poisson", data=frame, vcov="classical").check()["breusch_pagan"].status == "problem"
    frame["patents"] = np.random.default_rng(1).poisson(np.exp(frame.x / 2))
    assert fitted("poisson", data=frame, vcov="classical").check()["breusch_pagan"].status == "fine"


def test_a_mean_has_an_error_where_both_effects_are_the_clusters():
    means = fitted("poisson", "x | firm + year", cluster=["firm", "year"]).means().tidy()
    assert means["std_error"][0] > 0.05


@pytest.mark.parametrize(
    ("name", "right"), [("poisson", "x + rare | firm"), ("logit", "x + z | firm"), ("probit", "x")]
)
def test_dask_gives_the_same_fit_and_checks(name, right):
    frame = FIRMS.assign(rare=(FIRMS.patents == 0) & (FIRMS.year == 0))
    local = fitted(name, right, frame)
    spread = fitted(name, right, dd.from_pandas(frame, npartitions=2))
    assert spread.se == pytest.approx(local.se)
    assert spread.check()["reset"].statistic == pytest.approx(local.check()["reset"].statistic)
    assert spread.plot().description == local.plot().description
    if name != "logit":
        assert str(spread.slopes("x")) == str(local.slopes("x"))
