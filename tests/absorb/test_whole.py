"""Everything that a fit can do works with absorbed effects, or says why not."""

import numpy as np
import polars as pl
import pytest
from panels import both, panel

import leastwise as lw


@pytest.fixture(scope="module", params=[(lw.ols, "y ~ x + z | a + b"), (lw.iv, "y ~ z + [x ~ i] | a + b")])
def fit(request):
    function, formula = request.param
    return function(formula, panel(1), cluster="a")


def test_words_tables_and_the_report(fit, tmp_path):
    assert "Absorbed: a (16 levels), b (4 levels)" in repr(fit)
    assert "The effects of a and b are held fixed" in " ".join(fit.explain().split())
    assert "plus effects for a and b" in fit.equation()
    lines = lw.table([lw.ols("y ~ x", panel(1)), fit], labels={"a": "Unit"}).render().splitlines()
    assert ["Unit", "effects", "no", "yes"] in [line.split() for line in lines]
    fit.report(tmp_path / "report.html", x="z")
    assert "Absorbed: a" in (tmp_path / "report.html").read_text("utf-8")
    assert "CR1" in fit.compare_vcov()["vcov"].to_list()


@pytest.mark.parametrize("kind", [None, "residuals", "diagnostics", "coefficients"])
def test_plots(fit, kind):
    assert fit.plot(kind).axes


def test_what_cannot_work_says_why():
    data = panel(1)
    fit = lw.ols("y ~ x | a", data)
    refused = {
        "a line of its own": lambda: fit.plot("fit"),
        "cannot absorb": fit.simulate,
        "fgls cannot absorb": lambda: lw.fgls("y ~ x | a", data),
        "the same effects": lambda: lw.omitted(lw.ols("y ~ x", data), lw.ols("y ~ x + z | a", data)),
        "no absorbed effects": lw.ols("y ~ x", data).effects,
        "span 'region'": lambda: lw.ols("y ~ region | a", data),
        "up to 500": lambda: lw.ols("y ~ x | a", panel(1, 6000, 600)).test("x = 0", method="wild"),
    }
    for words, call in refused.items():
        with pytest.raises(lw.LeastwiseError, match=words):
            call()


def test_the_check_finds_a_curve_and_its_advice_keeps_the_effects():
    data = panel(1, 2000, 50)
    assert lw.ols("y ~ x + z | a + b", data).check()["reset"].status == "fine"
    found = lw.ols("y ~ x | a + b", data.with_columns(y=pl.col("y") + pl.col("x") ** 2 / 4)).check()["reset"]
    assert found.status == "problem"
    assert "y ~ x + x^2 | a + b" in found.advice


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_the_estimates_without_influential_rows_are_those_of_a_refit(options):
    far = pl.int_range(160) < 2
    data = panel(1).with_columns(y=pl.col("y") + 80 * far, x=pl.col("x") + 9 * far)
    found = lw.ols("y ~ x + z | a + b", data, **options).check()
    assert found.estimates_without == pytest.approx(lw.ols("y ~ x + z | a + b", data[2:], **options).coef)


def test_sensitivity_and_omitted_variables():
    ours, theirs = both("a + b", panel(1))
    assert ours.sensitivity("x").robustness_value == pytest.approx(theirs.sensitivity("x").robustness_value)
    short = lw.ols("y ~ x | b + a", panel(1))
    assert lw.omitted(short, ours).terms["x"].short == pytest.approx(short.coef["x"])


def test_a_note_suggests_clusters_only_where_residuals_call_for_them():
    random = np.random.default_rng(0)
    x, e, noise = random.normal(size=(3, 200, 10))
    data = {
        "unit": np.repeat(np.arange(200), 10),
        "x": x.cumsum(axis=1).ravel(),
        "y": e.cumsum(axis=1).ravel(),
        "v": noise.ravel(),
    }
    assert "Use cluster='unit'" in lw.ols("y ~ x | unit", data).notes[0]
    assert not lw.ols("v ~ x | unit", data).notes


def test_many_dummies_get_the_spelling_with_a_bar():
    assert "y ~ x | a" in lw.ols("y ~ x + C(a)", panel(1, 4000, 350), vcov="classical").notes[0]
    with pytest.raises(lw.LeastwiseError, match=r"y ~ x \| a"):
        lw.ols("y ~ x + C(a)", panel(1, 60_000, 6000))
