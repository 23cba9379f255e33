"""What the residuals cannot see is not estimable, under every robust variance."""

import numpy as np
import pytest

import leastwise as lw

PANEL = {"panel": "unit", "time": "t"}


def panel(units=24, periods=40):
    random = np.random.default_rng(0)
    unit, t = np.indices((units, periods)).reshape(2, -1)
    x, z, y = random.normal(size=(3, len(unit)))
    first = np.array([3, 5, np.nan])[unit % 3]
    half = unit < units // 2
    columns = {"unit": unit, "t": t, "x": x + z, "z": z, "y": y, "first": first}
    return columns | {"shock": 1.0 * (half & (t == 2)), "spell": 1.0 * (half & (t // 3 == 1))}


@pytest.mark.parametrize(
    ("verb", "formula"),
    [
        (lw.ols, "y ~ x + shock"),
        (lw.ols, "y ~ x + shock | unit"),
        (lw.ols, "y ~ x + shock | unit + t"),
        (lw.ols, "y ~ x + shock + C(t) | unit"),
        (lw.iv, "y ~ shock + [x ~ z] | unit + t"),
        (lw.fgls, "y ~ x + shock"),
    ],
)
@pytest.mark.parametrize("units", [24, 60], ids=["more periods", "more units"])
def test_driscoll_kraay_cannot_see_a_term_of_one_period(verb, formula, units):
    fit = verb(formula, panel(units), **PANEL, vcov="DK")
    assert np.isnan(fit.se["shock"])
    assert fit.se["x"] == pytest.approx(fit.with_vcov("HC1").se["x"], rel=0.4)
    assert any("alone determines" in note and "'shock'" in note for note in fit.notes)


def test_common_shocks_do_not_hide_a_term_of_one_period():
    data = panel()
    data["y"] = data["y"] + 3 * np.random.default_rng(1).normal(size=40)[data["t"]]
    assert np.isnan(lw.ols("y ~ I(t == 5) | unit", data, **PANEL, vcov="DK").se["I(t == 5)"])
    assert any("understates" in note for note in lw.ols("y ~ I(t == 5) | unit", data, cluster="t", vcov="CR1").notes)


def test_driscoll_kraay_warns_of_a_term_that_rests_on_few_periods():
    notes = lw.ols("y ~ x + spell | unit + t", panel(), **PANEL, vcov="DK").notes
    assert [note.fields["terms"] for note in notes] == ["'spell'"]


@pytest.mark.parametrize("vcov", ["HAC", "HAR", "HC2", "HC3", "jackknife"])
def test_no_series_variance_sees_a_dummy_for_one_row(vcov):
    fit = lw.ols("y ~ x + I(t == 7)", panel(units=1, periods=80), time="t", vcov=vcov)
    assert np.isnan(fit.se["I(t == 7)"])
    assert fit.se["x"] > 0


@pytest.mark.parametrize("vcov", ["CR0", "CR1", "CR2", "CR3", "jackknife"])
def test_an_event_study_clustered_by_period_has_no_errors(vcov):
    fit = lw.event_study("y ~ 1", panel(periods=7), **PANEL, first_treated="first", cluster="t", vcov=vcov)
    assert np.isnan([*fit.se.values(), fit.average.std_error, fit.pre_trend.p_value]).all()
    assert any("alone determines" in note for note in fit.notes)


@pytest.mark.parametrize("vcov", ["CR1", "CR2"])
def test_a_dummy_for_each_cluster_has_no_error_of_zero(vcov):
    fit = lw.ols("y ~ C(unit)", panel(units=4), cluster="unit", vcov=vcov)
    assert np.isnan([*fit.se.values(), fit.f_test.p_value]).all()


def test_each_of_two_cluster_columns_is_searched():
    data = panel() | {"lone": 1.0 * (panel()["unit"] == 0)}
    fit = lw.ols("y ~ 0 + lone + shock + x", data, cluster=["unit", "t"], vcov="CR1")
    assert "1 of its 3 restrictions" in fit.notes[-1]


def test_a_perfect_fit_still_has_errors_of_zero():
    assert set(lw.ols("2 * shock + x ~ x + shock", panel(), **PANEL, vcov="DK").se.values()) == {0.0}
