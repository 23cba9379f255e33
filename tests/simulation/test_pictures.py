"""The pictures show the result's own numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import leastwise as lw
from leastwise.simulation import simulate
from leastwise.simulation.scenarios.registry import SCENARIOS


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_draws_its_sample_estimates_and_coverage(name):
    result = simulate(name, reps=50, seed=1, n=60)
    sample, distribution, *rest = result.plot(rep=2).axes
    table = result.sample(2)
    fit, (x, y) = lw.ols("y ~ x", table), lines(sample)["ols"].get_data()
    if name == "staggered-adoption":
        assert y == pytest.approx(lw.ols("y ~ x | unit + period", table).coef["x"])
    elif name == "log-to-levels":
        assert np.log(y) == pytest.approx(lw.ols("log(y) ~ x", table).predict({"x": x})["fit"].to_numpy())
    else:
        assert y == pytest.approx(fit.coef["Intercept"] + fit.coef["x"] * x)
    assert lines(distribution)["truth"].get_xdata()[0] == result.truth
    assert result.estimators["ols"].theory in [
        line.get_xdata()[0] for line in distribution.lines if len(line.get_xdata())
    ]
    coverage = next(ax for ax in rest if "coverage" in ax.get_xlabel())
    assert coverage.lines[0].get_xdata()[0] == result.estimators["ols"].coverage


def test_truncation_shows_the_rows_that_were_cut_off():
    kept, cut = simulate("truncation", reps=5, seed=1).plot("sample").axes[0].collections
    assert kept.get_offsets()[:, 1].max() <= 1500 < cut.get_offsets()[:, 1].min()
    assert len(kept.get_offsets()) + len(cut.get_offsets()) == 100


def test_power_on_the_users_axes_and_labels_that_stay_text(tmp_path):
    own = {"$\\nonsense{$": lambda sample: (1.0, 0.1)}
    result, ax = simulate("omitted-variable", reps=20, seed=1, effects=[0, 1], estimators=own), Figure().add_subplot()
    assert result.plot("power", ax=ax, path=tmp_path / "p.svg") is ax.figure
    np.testing.assert_array_equal(lines(ax)["ols"].get_ydata(), [row.rejection["ols"] for row in result.power])
    assert (tmp_path / "p.svg").stat().st_size


def test_the_design_has_a_panel_for_each_term():
    result = lw.ols("testscr ~ str + elpct", lw.example("caschool")).simulate(reps=100, seed=1)
    first, _ = result.plot().axes
    assert list(lines(first)["unequal"].get_xdata()) == [row["unequal"] for row in result.coverage["str"].values()]


def test_the_line_of_ols_lies_over_a_wider_one_that_agrees_with_it():
    drawn = lines(simulate("heteroskedasticity", spread=0, reps=5, seed=1).plot("sample").axes[0])
    assert drawn["ols"].get_zorder() > drawn["fgls"].get_zorder()
    assert drawn["ols"].get_linewidth() < drawn["fgls"].get_linewidth()


def test_each_size_has_its_histogram_under_the_normal_curve_of_theory():
    result = simulate("normality", n=[20, 80], reps=500, seed=1)
    (ax,) = result.plot("sizes").axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["n = 20", "n = 80"]
    for n, bars, curve in zip((20, 80), ax.patches, ax.lines[:2], strict=True):
        heights, edges, base = bars.get_data()
        estimates = result.draws().filter(estimator="ols", n=n)["estimate"].to_numpy()
        density = np.histogram(estimates, edges)[0] / 500 / np.diff(edges)
        scale = (heights - base).max() / density.max()
        assert heights - base == pytest.approx(scale * density)
        x, y = curve.get_data()
        assert y - base == pytest.approx(scale * stats.norm.pdf(x, 1.5, 3 / (2 * np.sqrt(n))))


def test_a_normal_curve_without_theory_is_called_fitted():
    def model(rng, n):
        return {"x": rng.normal(size=n), "y": rng.normal(size=n)}

    assert "normal, fitted" in lines(simulate(model, n=[10, 40], reps=30, seed=1).plot("sizes").axes[0])


def test_the_tails_are_the_shares_of_statistics_beyond_each_value():
    result = simulate("t-distribution", n=6, reps=500, seed=1)
    drawn = lines(result.plot("tails").axes[0])
    sizes = result.draws().filter(estimator="t")["estimate"].abs().to_numpy()
    critical, shares = drawn["t"].get_data()
    assert shares == pytest.approx([(sizes > value).mean() for value in critical])
    densities = lines(result.plot("others").axes[0])
    for label, law in (("Student's t(4)", stats.t(4)), ("normal", stats.norm)):
        assert drawn[label].get_ydata() == pytest.approx(2 * law.sf(drawn[label].get_xdata()))
        assert densities[label].get_ydata() == pytest.approx(law.pdf(densities[label].get_xdata()))


def test_the_lines_of_many_samples_have_their_estimated_slopes():
    result = simulate("spread-of-x", reps=6, seed=1)
    ends = [line.get_xydata() for line in result.plot("lines").axes[0].lines if line.get_label().startswith("_")]
    slopes = [(right[1] - left[1]) / (right[0] - left[0]) for left, right in ends]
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
