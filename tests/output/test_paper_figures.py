"""What a paper's figures need: means in bins, groups over their own range, and coefficients along a numeric axis."""

import numpy as np
import polars as pl
import pytest
from estimators.test_event_study import COLUMNS, staggered
from scipy import stats

import leastwise as lw
from leastwise.output.plots.binned_chart import binned_chart
from leastwise.output.plots.estimate_charts import coefficient_chart
from leastwise.output.plots.event_chart import event_chart
from leastwise.output.plots.margin_plots import fit_by_group
from leastwise.output.plots.records import CoefficientChart

PANEL = staggered(cohorts=[3] * 6 + [5] * 6 + [None] * 8).with_columns(treated=pl.col("first").is_not_null() * 1)
BY_YEAR = {"panel": "unit", "time": "year"}


def curved(n=2000):
    """The control goes with x, so that taking it out of x and y first would bend the curve."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, n)
    z = x + random.normal(size=n)
    g = random.integers(12, size=n)
    y = x**2 + (x > 0) + z + g / 4 + random.normal(size=n)
    return pl.DataFrame({"x": x, "z": z, "g": g, "y": y, "above": (x > 0) * 1, "w": random.uniform(1, 3, n)})


@pytest.mark.parametrize("others", ["z + C(g)", "z | g"])
@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w", "cluster": "g"}])
def test_binned_means_are_the_average_predictions_of_a_regression_on_the_bins(others, options):
    data = curved()
    edges = np.quantile(data["x"], np.arange(1, 10) / 10)
    data = data.with_columns(bin=edges.searchsorted(data["x"]))
    fit = lw.ols(f"y ~ x + I(x^2) + {others}", data, **options)
    (group,) = binned_chart(fit.model, x="x", bins=10, bands="confidence").series.values()
    expected = lw.ols("y ~ C(bin) + z + C(g)", data, **options).means(at={"bin": list(range(10))}).tidy()
    assert group.means.y == pytest.approx(expected["estimate"].to_numpy())
    weights = data["w"] if options else np.ones(data.height)
    assert group.means.x == pytest.approx(
        np.bincount(data["bin"], data["x"] * weights) / np.bincount(data["bin"], weights)
    )
    line = fit.means(at={"x": group.line.x.tolist()}).tidy()
    assert group.line.y == pytest.approx(line["estimate"].to_numpy())
    if "|" not in others and not options:
        assert group.means.y + group.margins == pytest.approx(expected["conf_high"].to_numpy())


def test_few_values_have_a_bin_each_and_a_link_bends_the_line():
    data = curved().with_columns(coin=pl.col("y") > 2)
    fit = lw.logit("coin ~ g", data)
    (group,) = binned_chart(fit.model).series.values()
    assert group.means.y == pytest.approx(data.group_by("g").agg(pl.mean("coin")).sort("g")["coin"].to_numpy())
    assert group.line.y == pytest.approx(fit.predict({"g": group.line.x})["fit"].to_numpy())


@pytest.mark.parametrize(("formula", "by"), [("y ~ x * above + z", "above"), ("y ~ x * I(x > 0) + z", "I(x>0)")])
def test_each_group_is_binned_over_its_own_range(formula, by):
    fit = lw.ols(formula, curved())
    below, above = binned_chart(fit.model, x="x", by=by).series.values()
    assert below.line.x.max() <= 0 < above.line.x.min()
    assert (len(below.means.x), len(above.means.x)) == (20, 20)
    assert above.line.y[0] - below.line.y[-1] == pytest.approx(1, abs=0.3)


def test_so_is_the_fit_drawn():
    data = curved()
    lines = fit_by_group(lw.ols("y ~ x * above", data).model, "above", x="x").lines
    for value, line in enumerate(lines.values()):
        own = data.filter(above=value)["x"]
        assert (line.x.min(), line.x.max()) == pytest.approx((own.min(), own.max()))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lw.ols("y ~ above", curved()).plot("binned"), "needs a regressor that is a number"),
        (lambda: lw.iv("y ~ [x ~ z]", curved()).plot("binned"), "first_stage"),
        (lambda: lw.ols("y ~ x + C(g)", curved()).plot("binned", by="g"), "up to 7 groups"),
        (lambda: lw.ols("y ~ x", curved()).plot("binned", bins=1), "bins must be"),
        (lambda: lw.ols("y ~ x", curved()).plot("coefficients", cumulative=True), "lag"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        make()


def test_event_studies_share_an_axis_with_their_bases_at_zero():
    designs = {"Two-way": {"pooled": True, "reference": -2}, "By cohort": {}}
    fits = {name: lw.event_study("y ~ x", PANEL, **COLUMNS, bins=(-3, 2), **design) for name, design in designs.items()}
    chart = coefficient_chart({name: fit.model for name, fit in fits.items()})
    assert {name: (list(marks.points), marks.bases) for name, marks in chart.series.items()} == {
        "Two-way": ([-3, -1, 0, 1, 2], [-2]),
        "By cohort": ([-3, -2, 0, 1, 2], [-1]),
    }
    assert "Not shown: x" in chart.note
    ticks = lw.plot_coefficients(fits).axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["≤−3", "−2", "−1", "0", "1", "≥2"]


@pytest.mark.parametrize(
    "formula", ["y ~ treated * C(year, ref=2002) + x", "y ~ treated:C(year, ref=2002) + x | unit + year"]
)
def test_an_interaction_with_the_period_goes_along_it(formula):
    fit = lw.ols(formula, PANEL, **BY_YEAR)
    (marks,) = coefficient_chart(fit.model).series.values()
    assert (list(marks.points), marks.bases) == ([2000, 2001, 2003, 2004, 2005, 2006], [2002])
    assert marks.points[2004].estimate == fit.coef["treated:year[2004]"]


def test_lags_are_cumulated_from_the_first():
    fit = lw.ols("y ~ lag(x, -1:2) + w", PANEL, **BY_YEAR)
    (marks,) = coefficient_chart(fit.model, cumulative=True).series.values()
    for lag in (-1, 0, 1, 2):
        expected = fit.estimate(f"sum(lag(x, -1:{lag}))")
        assert (marks.points[lag].estimate, marks.points[lag].conf_low) == pytest.approx(
            (expected.estimate, expected.conf_low)
        )


@pytest.mark.parametrize("formula", ["y ~ x + C(year)", "y ~ x + lag(y, 1:3)", "y ~ lag(x, 0:1) + w + treated"])
def test_controls_with_numbers_in_them_hide_no_other_term(formula):
    assert isinstance(coefficient_chart(lw.ols(formula, PANEL, **BY_YEAR).model), CoefficientChart)


def test_the_event_plot_has_the_band_and_keeps_the_unrestricted_terms_apart():
    fit = lw.event_study("y ~ 1", PANEL, **COLUMNS, controls="not yet")
    chart = event_chart(fit.model)
    assert (list(chart.marks.points), chart.marks.bases) == ([0, 1, 2, 3], [])
    assert list(chart.unrestricted.points) == [-5, -4, -3, -2, 0, 1, 2, 3]
    assert chart.band[1] == fit.band.terms["event[1]"]
    by_cohort = event_chart(lw.event_study("y ~ 1", PANEL, **COLUMNS, average_by="cohort").model)
    assert by_cohort.groups == ["2003", "2005"]


def with_bins(data, count=5):
    edges = np.quantile(data["x"], np.arange(1, count) / count)
    return data.with_columns(bin=edges.searchsorted(data["x"]))


def only_group(fit, **options):
    (group,) = binned_chart(fit.model, x="x", bins=5, bands="confidence", **options).series.values()
    return group


@pytest.mark.parametrize(
    ("estimator", "others", "options"),
    [
        (lw.poisson, "z", {"exposure": "w"}),
        (lw.poisson, "z | g", {}),
        (lw.logit, "z", {"cluster": "g"}),
        (lw.probit, "z", {"sampling_weights": "w"}),
    ],
)
def test_under_a_link_the_bins_enter_the_fits_own_likelihood(estimator, others, options):
    data = with_bins(curved()).with_columns(y=(pl.col("y") > 2) * 1)
    group = only_group(estimator(f"y ~ x + {others}", data, **options))
    expected = estimator(f"y ~ C(bin) + {others}", data, **options).means(at={"bin": list(range(5))}).tidy()
    assert group.means.y == pytest.approx(expected["estimate"].to_numpy(), rel=1e-6)
    if "|" not in others:
        assert group.margins == pytest.approx(
            expected["std_error"].to_numpy() * stats.t.ppf(0.975, expected["df"]), rel=1e-5
        )


def test_a_bin_with_only_zeros_has_a_mean_of_zero():
    data = with_bins(curved()).with_columns(y=((pl.col("z") > 0) & (pl.col("bin") > 0)) * 1)
    shares = data.group_by("bin").agg(pl.mean("y")).sort("bin")["y"].to_numpy()
    assert only_group(lw.logit("y ~ x", data)).means.y == pytest.approx(shares, abs=1e-8)


@pytest.mark.parametrize("estimator", [lw.ols, lw.poisson])
def test_the_dots_of_a_true_model_with_a_product_lie_on_its_line(estimator):
    data = curved(100_000).with_columns(y=(pl.col("x") * pl.col("z") / 2).exp())
    data = data.with_columns(pl.col("y").log()) if estimator is lw.ols else data
    (group,) = binned_chart(estimator("y ~ x * z", data).model, x="x").series.values()
    assert group.means.y == pytest.approx(np.interp(group.means.x, group.line.x, group.line.y), abs=2e-3)


def test_bins_cannot_stand_for_what_other_columns_are_mixed_into():
    with pytest.raises(lw.LeastwiseError, match="mixes the binned column"):
        lw.ols("y ~ x + I(x * z)", curved()).plot("binned", x="x")
    with pytest.raises(lw.LeastwiseError, match="offset moves"):
        lw.poisson("above ~ w", curved(), exposure="w").plot("binned")


def test_a_period_without_treated_rows_is_a_gap_and_no_base():
    data = PANEL.filter((pl.col("year") != 2) | (pl.col("treated") == 0))
    fit = lw.ols("y ~ treated:C(year) | unit + year", data)
    (marks,) = coefficient_chart([fit.model]).series.values()
    assert len(marks.bases) == 1
    assert 2 not in [*marks.bases, *marks.points]


def test_binned_ends_that_only_one_fit_has_are_named():
    fits = {
        "Binned": lw.event_study("y ~ 1", PANEL, **COLUMNS, bins=(-3, 1)),
        "All": lw.event_study("y ~ 1", PANEL, **COLUMNS),
    }
    chart = coefficient_chart({name: fit.model for name, fit in fits.items()})
    assert "Binned has one mark for all of ≤−3 and one for ≥1" in chart.note


def test_event_times_are_cumulated_from_the_start_of_treatment():
    fit = lw.event_study("y ~ 1", PANEL, **COLUMNS)
    (marks,) = coefficient_chart([fit.model], cumulative=True).series.values()
    assert min(marks.points) == 0
    assert marks.points[1].estimate == pytest.approx(fit.coef["event[0]"] + fit.coef["event[1]"])


def test_the_start_is_drawn_after_the_unrestricted_terms():
    assert event_chart(lw.event_study("y ~ 1", PANEL, **COLUMNS, controls="not yet", reference=-2).model).start == -0.5
    early = lw.event_study("y ~ 1", PANEL, **COLUMNS, controls="not yet", window=(-4, -2))
    assert early.plot()
