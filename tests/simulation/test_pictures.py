"""The pictures show the result's own numbers."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import leastwise as lw
from leastwise import api
from leastwise.simulation import simulate
from leastwise.simulation.scenarios.registry import SCENARIOS


def labelled(panel):
    return {mark.look.label: mark for mark in panel.marks}


def of_kind(panel, kind):
    return [mark for mark in panel.marks if mark.kind == kind]


def drawn(ax):
    return {artist.get_label(): artist for artist in (*ax.lines, *ax.collections)}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_draws_its_sample_estimates_and_coverage(name):
    result = simulate(name, reps=50, seed=1, n=60)
    sample, distribution, *rest = result.plot(rep=2).axes
    table = result.sample(2)
    fit, (x, y) = lw.ols("y ~ x", table), drawn(sample)["ols"].get_data()
    if name == "staggered-adoption":
        assert y == pytest.approx(lw.ols("y ~ x | unit + period", table).coef["x"])
    elif name in ("log-to-levels", "zeros-in-logs"):
        assert np.log(y) == pytest.approx(
            lw.ols("log(y) ~ x", table, where="y > 0").predict({"x": x})["fit"].to_numpy()
        )
    else:
        assert y == pytest.approx(fit.coef["Intercept"] + fit.coef["x"] * x)
    assert drawn(distribution)["truth"].get_xdata()[0] == result.truth
    pointers = of_kind(result.panels()["distribution"], "dots")
    assert result.estimators["ols"].theory in np.concatenate([mark.x for mark in pointers])
    coverage = next(ax for ax in rest if "coverage" in ax.get_xlabel())
    assert coverage.collections[0].get_offsets()[0, 0] == result.estimators["ols"].coverage


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_every_parameter_has_a_control(scenario):
    assert scenario.lead in {"n", *scenario.parameters}
    assert scenario.sizes[0] <= scenario.n <= scenario.sizes[-1]
    assert len({parameter.label for parameter in scenario.parameters.values()}) == len(scenario.parameters)
    for parameter in scenario.parameters.values():
        assert parameter.choices or list(parameter.stops) == sorted(set(parameter.stops)) != []
        assert parameter.holds is None or parameter.holds in parameter.stops


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, key)
        for name, each in SCENARIOS.items()
        for key in each.parameters
        if each.parameters[key].holds is not None
    ],
)
def test_least_squares_is_right_where_the_assumption_is_said_to_hold(name, parameter):
    result = simulate(name, reps=2000, seed=1, **{parameter: SCENARIOS[name].parameters[parameter].holds})
    assert abs(result.estimators["ols"].bias) < 4 * result.estimators["ols"].mc_error
    classical = result.estimators.get("ols-classical", result.estimators["ols"])
    assert classical.coverage > 0.93


def test_the_html_of_a_panel_puts_each_point_where_its_axes_say():
    panel = simulate("outliers", reps=5, seed=1).panels()["sample"]
    html = api.panel_html(panel)
    frame = re.search(r'class="frame" x="(\S+)" y="(\S+)" width="(\S+)" height="(\S+)"', html)
    left, top, width, height = map(float, frame.groups())
    across, down = np.array(re.findall(r"M([\d.]+) ([\d.]+)m", html), float).T
    points = panel.marks[0]
    count = len(points.x)
    assert across[:count] == pytest.approx(np.interp(points.x, panel.x_limits, [left, left + width]), abs=0.06)
    assert down[:count] == pytest.approx(np.interp(points.y, panel.y_limits, [top + height, top]), abs=0.06)


def test_truncation_shows_the_rows_that_were_cut_off():
    kept, cut = simulate("truncation", reps=5, seed=1).plot("sample").axes[0].collections
    assert kept.get_offsets()[:, 1].max() <= 1500 < cut.get_offsets()[:, 1].min()
    assert len(kept.get_offsets()) + len(cut.get_offsets()) == 100


def test_power_on_the_users_axes_and_labels_that_stay_text(tmp_path):
    own = {"$\\nonsense{$<b>": lambda sample: (1.0, 0.1)}
    result, ax = simulate("omitted-variable", reps=20, seed=1, effects=[0, 1], estimators=own), Figure().add_subplot()
    assert result.plot("power", ax=ax, path=tmp_path / "p.svg") is ax.figure
    np.testing.assert_array_equal(drawn(ax)["ols"].get_ydata(), [row.rejection["ols"] for row in result.power])
    assert (tmp_path / "p.svg").stat().st_size
    assert "<b>" not in "".join(map(api.panel_html, result.panels().values()))


def test_the_design_has_a_panel_for_each_term():
    result = lw.ols("testscr ~ str + elpct", lw.example("caschool")).simulate(reps=100, seed=1)
    first, _ = result.plot().axes
    shares = drawn(first)["unequal"].get_offsets()[:, 0]
    assert list(shares) == [row["unequal"] for row in result.coverage["str"].values()]


def test_the_line_of_ols_lies_over_a_wider_one_that_agrees_with_it():
    lines = drawn(simulate("heteroskedasticity", spread=0, reps=5, seed=1).plot("sample").axes[0])
    assert lines["ols"].get_zorder() > lines["fgls"].get_zorder()
    assert lines["ols"].get_linewidth() < lines["fgls"].get_linewidth()


def test_each_size_has_its_histogram_under_the_normal_curve_of_theory():
    result = simulate("normality", n=[20, 80], reps=500, seed=1)
    panel = result.panels()["sizes"]
    assert list(panel.y.ticks.values()) == ["n = 20", "n = 80"]
    for n, bars, curve in zip((20, 80), of_kind(panel, "area"), of_kind(panel, "line")[:2], strict=True):
        edges = bars.x[::2]
        base = bars.y[0]
        heights = bars.y[1:-1:2] - base
        estimates = result.draws().filter(estimator="ols", n=n)["estimate"].to_numpy()
        density = np.histogram(estimates, edges)[0] / 500 / np.diff(edges)
        scale = heights.max() / density.max()
        assert heights == pytest.approx(scale * density)
        assert curve.y - base == pytest.approx(scale * stats.norm.pdf(curve.x, 1.5, 3 / (2 * np.sqrt(n))))


def test_a_normal_curve_without_theory_is_called_fitted():
    def model(rng, n):
        return {"x": rng.normal(size=n), "y": rng.normal(size=n)}

    assert "normal, fitted" in drawn(simulate(model, n=[10, 40], reps=30, seed=1).plot("sizes").axes[0])


def test_the_tails_are_the_shares_of_statistics_beyond_each_value():
    result = simulate("t-distribution", n=6, reps=500, seed=1)
    tails = labelled(result.panels()["tails"])
    sizes = result.draws().filter(estimator="t")["estimate"].abs().to_numpy()
    assert tails["t"].y == pytest.approx([(sizes > value).mean() for value in tails["t"].x])
    densities = labelled(result.panels()["others"])
    for label, law in (("Student's t(4)", stats.t(4)), ("normal", stats.norm)):
        assert tails[label].y == pytest.approx(2 * law.sf(tails[label].x))
        assert densities[label].y == pytest.approx(law.pdf(densities[label].x))


def test_the_lines_of_many_samples_have_their_estimated_slopes():
    result = simulate("spread-of-x", reps=6, seed=1)
    slopes = []
    for mark in result.panels()["lines"].marks[:2]:
        slopes += list(np.diff(mark.y)[::3] / np.diff(mark.x)[::3])
    assert sorted(slopes) == pytest.approx(sorted(result.draws()["estimate"]))


def test_the_bands_about_a_sample_are_those_of_a_classical_prediction():
    result = simulate("prediction-interval", reps=2, seed=1, level=0.9)
    fit = lw.ols("y ~ x", result.sample(1), vcov="classical")
    *_, inner, outer = result.plot("sample").axes[0].collections
    for band, kind in ((inner, "confidence"), (outer, "prediction")):
        x, y = band.get_paths()[0].vertices.T
        ends = fit.predict({"x": x}, kind, level=0.9).select("low", "high").to_numpy()
        assert np.abs(ends - y[:, None]).min(axis=1) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "message"),
    [("power", "has no power plot"), ("sizes", "Give n a list of sizes"), ("sampel", "Did you mean 'sample'")],
)
def test_refusals(kind, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        simulate("outliers", reps=5, seed=1).plot(kind)
