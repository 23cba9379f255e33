"""The plot of the outcome's distribution at several x, against statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app
from leastwise.output.plots.density_chart import densities_chart

close = np.testing.assert_allclose


def drawn_rows(size=400):
    random = np.random.default_rng(4)
    x = random.uniform(1, 9, size)
    z = random.normal(size=size)
    table = pd.DataFrame({"x": x, "z": z, "near_x": x + random.normal(size=size), "w": random.uniform(0.5, 2, size)})
    table["f"] = random.integers(1, 4, size)
    table["g"] = random.choice(["a", "b", "c"], size)
    table["y"] = 1 + 2 * x + z + x * (random.gamma(3, 0.3, size) - 0.9)
    return table


ROWS = drawn_rows()


def slices_of(chart, x):
    cuts = chart.note.partition("slices at ")[2].partition(". ")[0].replace(" and", ",").split(", ")
    slices = np.digitize(x, [float(cut) for cut in cuts])
    return [slices == index for index in range(len(cuts) + 1)]


def assert_is_kernel_density(observed, values, weights):
    variance = np.cov(values, aweights=weights, ddof=0) * len(values) / (len(values) - 1)
    quartiles = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    effective_rows = weights.sum() ** 2 / (weights**2).sum()
    bandwidth = 0.9 * min(np.sqrt(variance), np.ptp(quartiles) / 1.349) * effective_rows**-0.2
    expected = np.average(stats.norm.pdf(observed.x[:, None], values, bandwidth), axis=1, weights=weights)
    # The plot counts the residuals in bins, and cuts the kernel off at three bandwidths.
    close(observed.density, expected, atol=0.02 * expected.max())
    close(np.trapezoid(observed.density, observed.x), 1, rtol=1e-3)


@pytest.mark.parametrize("weighting", [None, "weights", "sampling_weights"])
def test_each_slice_has_its_residuals_density_and_the_models_normal_curve(weighting, any_blocks):
    fit = lw.ols("y ~ x + z", ROWS, **({weighting: "w"} if weighting else {}))
    reference = smf.wls("y ~ x + z", ROWS, weights=ROWS.w if weighting else 1.0).fit()
    chart = densities_chart(fit.model, at={"z": 1}, slices=3)
    assert len(chart.densities) == 3
    for density, is_in in zip(chart.densities, slices_of(chart, ROWS.x), strict=True):
        rows = ROWS[is_in]
        weights = rows.w.to_numpy() if weighting == "sampling_weights" else np.ones(len(rows))
        close(density.x, np.average(rows.x, weights=weights))
        line = reference.params @ [1, density.x, 1]
        values = line + reference.resid[is_in].to_numpy()
        close(density.mean, np.average(values, weights=weights))
        assert_is_kernel_density(density.observed, values, weights)
        factor = {None: 1, "weights": (1 / rows.w).mean(), "sampling_weights": 1 / ROWS.w.mean()}[weighting]
        close(density.normal.density, stats.norm.pdf(density.normal.x, line, np.sqrt(reference.scale * factor)))
        assert density.caption.startswith(f"{len(rows)} rows")


def test_frequencies_count_as_repeated_rows():
    counted = densities_chart(lw.ols("y ~ x", ROWS, freq_weights="f").model)
    repeated = densities_chart(lw.ols("y ~ x", ROWS.loc[ROWS.index.repeat(ROWS.f)]).model)
    assert counted.note == repeated.note
    for ours, theirs in zip(counted.densities, repeated.densities, strict=True):
        assert ours.caption == theirs.caption
        close(ours.observed.density, theirs.observed.density)


def test_all_rows_count_where_they_are_too_many_for_points():
    rows = drawn_rows(60_000)
    chart = densities_chart(lw.ols("y ~ x", rows).model)
    residuals = smf.ols("y ~ x", rows).fit().resid
    for density, is_in in zip(chart.densities, slices_of(chart, rows.x), strict=True):
        assert density.caption == f"{is_in.sum():,} rows\nsd {residuals[is_in].std():.3g}"


def test_groups_and_few_values_each_have_a_curve():
    chart = densities_chart(lw.ols("testscr ~ I(str < 20)", "example:caschool").model)
    assert [density.caption for density in chart.densities] == ["182 rows\nsd 17.9", "238 rows\nsd 19.4"]
    close([density.mean for density in chart.densities], [649.9788, 657.3512], atol=1e-3)
    by_level = densities_chart(lw.ols("log(x) ~ g", ROWS).model)
    close([density.mean for density in by_level.densities], np.log(ROWS.x).groupby(ROWS.g).mean())
    by_value = densities_chart(lw.ols("y ~ f", ROWS).model)
    close([density.x for density in by_value.densities], [1, 2, 3])
    assert not by_value.note


def test_ten_rows_give_only_the_models_curves():
    chart = densities_chart(lw.ols("Y ~ X", "example:example_5_2").model)
    assert "only the model's curve" in chart.note
    for density in chart.densities:
        assert density.observed is None
        expected = stats.norm.pdf(density.normal.x, 4.3473024 + 0.9078149 * density.x, 3.138)
        close(density.normal.density, expected, rtol=2e-3)


def test_an_instrumented_fit_shows_its_structural_residuals():
    fit = lw.iv("y ~ z + [x ~ near_x]", ROWS)
    chart = densities_chart(fit.model, at={"z": 0})
    assert "need not follow the points" in chart.note
    residuals = ROWS.y - fit.coef["Intercept"] - fit.coef["x"] * ROWS.x - fit.coef["z"] * ROWS.z
    for density, is_in in zip(chart.densities, slices_of(chart, ROWS.x), strict=True):
        close(density.mean, fit.coef["Intercept"] + fit.coef["x"] * density.x + residuals[is_in].mean())


@pytest.mark.parametrize(
    "make_fit",
    [
        lambda: lw.ols("y ~ 1", ROWS),
        lambda: lw.ols("I(y > 10) ~ g", ROWS),
        lambda: lw.ols("y ~ log(x) + g", ROWS),
        lambda: lw.ols("y ~ x", ROWS.assign(x=np.where(ROWS.index < 5, ROWS.x, 0))),
        lambda: lw.ols("y ~ g", ROWS.assign(y=ROWS.y.where(ROWS.g != "a", 3))),
        lambda: lw.ols("y ~ day", ROWS.assign(day=pd.date_range("2001-01-01", periods=len(ROWS)))),
        lambda: lw.fgls("y ~ x", ROWS),
        lambda: lw.eiv("y ~ near_x", ROWS, reliability={"near_x": 0.85}),
        lambda: lw.truncated("Y ~ X", "example:truncated", upper=1500),
    ],
)
def test_awkward_fits_are_drawn(make_fit):
    figure = make_fit().plot("densities")
    assert "normal, as modelled" in [text.get_text() for text in figure.legends[0].texts]
    assert np.isfinite(figure.axes[0].get_ylim()).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | g", {}, "absorbed effects"),
        ("I(2 * x) ~ x", {}, "fit is perfect"),
        ("y ~ g", {"slices": 3}, "Leave out slices"),
        ("y ~ x", {"slices": 9}, "from 1 to 8"),
        ("y ~ x", {"bands": "both"}, "no option bands"),
        ("y ~ x + g", {"by": "g"}, "by belongs to the plot"),
        ("y ~ C(many)", {}, "room for 20 groups"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.ols(formula, ROWS.assign(many=ROWS.index % 25)).plot("densities", **options)


def test_a_saved_model_has_no_rows_to_draw(tmp_path):
    lw.ols("y ~ x", ROWS).save(tmp_path / "model.json")
    with pytest.raises(lw.LeastwiseError, match="a plot of the data"):
        lw.load(tmp_path / "model.json").plot("densities")


def test_the_command(tmp_path):
    path = tmp_path / "densities.svg"
    words = ["plot", "testscr ~ str", "example:caschool", "--kind", "densities", "--slices", "2", "-o", str(path)]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert "cut into slices at 19.4." in path.read_text()
