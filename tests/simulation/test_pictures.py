"""The pictures show the result's own numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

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


@pytest.mark.parametrize(("kind", "message"), [("power", "has no power plot"), ("sampel", "Did you mean 'sample'")])
def test_refusals(kind, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        simulate("outliers", reps=5, seed=1).plot(kind)
