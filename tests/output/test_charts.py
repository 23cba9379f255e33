"""What the pictures show, against dense definitions and statsmodels."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import leastwise as lw
from leastwise.design.sample import Passes
from leastwise.diagnostics.statistics import graphical
from leastwise.inference import scatter
from leastwise.output.plots import charts
from leastwise.output.plots.plotting import KINDS
from leastwise.sources.table import Table

close = np.testing.assert_allclose


def test_the_line_and_bands_are_those_of_a_classical_prediction(data, any_blocks):
    chart = charts.fit_chart(lw.ols("y ~ x", data, vcov="classical").model, level=0.9, segments=True, truth=(1, 2))
    (fit, truth), (inner, outer) = chart.curves, chart.bands
    expected = smf.ols("y ~ x", data).fit().get_prediction(pd.DataFrame({"x": fit.x})).summary_frame(0.1)
    close(np.transpose([fit.y, inner.low, inner.high, outer.low, outer.high]), expected.drop(columns="mean_se"))
    close([fit.x[0], fit.x[-1]], [data.x.min(), data.x.max()])
    close(truth.y, 1 + 2 * fit.x)
    close([chart.cloud.x, chart.cloud.y, chart.cloud.fitted], [data.x, data.y, smf.ols("y ~ x", data).fit().predict()])


def test_other_regressors_are_held_and_the_points_adjusted(data, any_blocks):
    fit = lw.ols("y ~ x + x^2 + v + x*g", data)
    for at, held in (({}, {"v": data.v.mean(), "g": "b"}), ({"v": 2, "g": "c"}, {"v": 2.0, "g": "c"})):
        chart = charts.fit_chart(fit.model, x="x", at=at)
        close(chart.cloud.y, fit.predict(data.assign(**held))["fit"] + fit.residuals)
        close(chart.curves[0].y[-1], fit.predict(data.assign(**held, x=data.x.max()))["fit"].iloc[0])
        assert f"g = {held['g']}" in chart.note


def test_a_transformed_regressor_is_drawn_on_either_scale(data):
    fit = lw.ols("y ~ log(v)", data)
    own, raw = charts.fit_chart(fit.model), charts.fit_chart(fit.model, x="v")
    assert (own.x_label, raw.x_label) == ("log(v)", "v")
    close(own.curves[0].y, fit.coef["Intercept"] + fit.coef["log(v)"] * own.curves[0].x)
    close(raw.curves[0].y, fit.coef["Intercept"] + fit.coef["log(v)"] * np.log(raw.curves[0].x))


def test_a_dummy_gives_its_groups_and_their_means():
    chart = charts.fit_chart(lw.ols("testscr ~ I(str < 20)", "example:caschool").model)
    close(chart.curves[0].y, [649.9788, 649.9788 + 7.3724], atol=1e-4)
    assert np.bincount(chart.cloud.x.round().astype(int)).tolist() == [182, 238]


def test_a_factor_gives_a_mean_for_each_level_in_the_sample(data, any_blocks):
    chart = charts.fit_chart(lw.ols("y ~ g", data, where="g != 'a'").model)
    assert list(chart.groups) == ["b", "c"]
    close(chart.curves[0].y, data.groupby("g").y.mean()[1:])


def test_added_variable_points_are_the_two_partial_residuals(data, any_blocks):
    fit = lw.ols("y ~ x + v + g", data, weights="w")
    chart = charts.added_variable_chart(fit.model, x="v")
    close(chart.cloud[:2], [smf.wls(f"{name} ~ x + g", data, weights=data.w).fit().resid for name in "vy"])
    close(chart.bands[0].high[-1] / chart.bands[0].x[-1], fit.conf_int()["v"][1])


def test_the_checking_plots_agree_with_statsmodels(data, any_blocks):
    model, root = lw.ols("y ~ x + v", data, weights="w").model, np.sqrt(data.w)
    scaled = smf.ols("y ~ 0 + one + x + v", data[["y", "x", "v"]].assign(one=1).mul(root, axis=0)).fit()
    influence = scaled.get_influence()
    standard = influence.resid_studentized_internal
    close(charts.residual_chart(model).cloud[:2], [scaled.fittedvalues / root, scaled.resid])
    close(charts.residual_chart(model, x="v").cloud.x, data.v)
    close(charts.scale_location_chart(model).cloud.y, np.abs(standard) ** 0.5)
    close(charts.qq_chart(model).cloud[:2], [stats.norm.ppf((np.arange(120) + 0.5) / 120), np.sort(standard)])
    chart = charts.influence_chart(model, names=3)
    close(chart.cloud[:2], [influence.hat_matrix_diag, standard])
    assert [row.name for row in chart.named] == [f"row 'r{i}'" for i in np.argsort(-influence.cooks_distance[0])[:3]]


def test_a_row_of_leverage_1_is_named_and_not_lost():
    chart = charts.influence_chart(lw.ols("y4 ~ x4", "example:anscombe").model)
    assert "1 row of leverage 1 (row 8)" in chart.note


def test_truncated_residuals_are_normal_scores_within_the_bounds():
    data = lw.example("truncated")
    fit = lw.truncated("Y ~ X", data, upper=1500)
    shares = stats.truncnorm.cdf(data["Y"], -np.inf, (1500 - fit.fitted) / fit.sigma, fit.fitted, fit.sigma)
    close(charts.residual_chart(fit.model).cloud.y, stats.norm.ppf(shares))


def test_instrumented_residuals_stand_against_the_second_stage_fit(data, any_blocks):
    fit = lw.iv("y ~ v + [x ~ z]", data)
    second = smf.ols("y ~ v + x", data.assign(x=smf.ols("x ~ v + z", data).fit().predict())).fit()
    close(charts.residual_chart(fit.model).cloud[:2], [second.predict(), fit.residuals])


def test_the_local_mean_follows_a_curve():
    x = np.linspace(-1, 1, 50_000)
    (trend,) = charts.residual_chart(lw.ols("y ~ x", {"x": x, "y": x + x**2}).model, x="x").curves
    close(trend.y, trend.x**2 - 1 / 3, atol=0.03)


def test_many_rows_become_a_density_that_counts_each_one(data, any_blocks, monkeypatch):
    model = lw.ols("y ~ x", data, freq_weights="times").model
    few, quantiles = charts.influence_chart(model), charts.qq_chart(model).cloud
    monkeypatch.setattr(scatter, "MOST_POINTS", 10)
    monkeypatch.setattr(graphical, "MOST_POINTS", 10)
    density = charts.fit_chart(model).cloud
    expected = np.histogram2d(data.y, data.x, (scatter.ROWS, scatter.COLUMNS), weights=data.times)[0]
    close(density.counts, expected)
    close(density.extent, [data.x.min(), data.x.max(), data.y.min(), data.y.max()])
    assert charts.influence_chart(model).named == few.named
    binned = charts.qq_chart(model).cloud
    close(np.interp(binned.x, quantiles.x, quantiles.y), binned.y, atol=0.01)
    close(binned.y[[0, -1]], quantiles.y[[0, -1]])


@pytest.mark.parametrize("most_points", [10, 5_000])
def test_every_estimator_draws_with_tasks_that_carry_no_data(each_estimator, most_points, monkeypatch, tmp_path):
    class Shipper(cloudpickle.Pickler):
        def persistent_id(self, value):
            assert not isinstance(value, Table | Passes)

    def run(self, reduction, on_span=None, original=Passes.run):
        with (tmp_path / "task").open("wb") as file:
            Shipper(file).dump((reduction.summarise, reduction.merge, on_span))
        return original(self, reduction, on_span)

    for module in (scatter, graphical):
        monkeypatch.setattr(module, "MOST_POINTS", most_points)
    monkeypatch.setattr(Passes, "run", run)
    for kind in ("fit", "added-variable", "diagnostics"):
        assert KINDS[kind](each_estimator.model)
    chart = charts.added_variable_chart(each_estimator.model, x="x")
    close(chart.curves[0].y, each_estimator.coef["x"] * chart.curves[0].x)
