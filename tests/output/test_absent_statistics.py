"""A statistic that does not apply to an estimator is NaN on the model, and nothing prints it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import leastwise as lw

SCHOOLS = lw.example("caschool")
ALL_STATS = ["n", "r_squared", "adj_r_squared", "r_squared_within", "sigma"]
ABSENT = re.compile(
    r"\bnan\b|n/a|not estimable|R²|r_squared|sigma|root MSE|Residual SD|Sums of squares|F\(| zero:"
    r"|deviation of the errors|errors in testscr|account for|<p></p>",
    re.IGNORECASE,
)


def without(fit, *fields):
    """Return the fit with NaN in these fields of its estimates, by an estimator that has no checks of residuals."""
    estimates = fit.model.estimates
    blanks = {name: getattr(estimates, name) * np.nan for name in fields}
    estimator = replace(estimates.estimator, checks=frozenset())
    return lw.Fit(replace(fit.model, estimates=replace(estimates, estimator=estimator, **blanks)))


def without_statistics(fit):
    return without(fit, "sigma", "ss_total", "ss_explained", "ss_residual", "overall_values")


@pytest.fixture(scope="module", params=["testscr ~ str + elpct", "testscr ~ str + elpct | county", "testscr ~ 0 + str"])
def whole(request):
    return lw.ols(request.param, SCHOOLS)


def report_text(fit, folder):
    fit.report(folder / "report.html")
    return re.sub(r"base64,[^\"]+", "", (folder / "report.html").read_text("utf-8"))


OUTPUTS = {
    "summary": lambda fit, _: fit.text(),
    "summary in HTML": lambda fit, _: fit.html(),
    "equation": lambda fit, _: fit.equation(),
    "words": lambda fit, _: fit.explain(),
    "usual table": lambda fit, _: lw.table(fit).text(),
    "table": lambda fit, _: lw.table(fit, stats=ALL_STATS).text(),
    "table in LaTeX": lambda fit, _: lw.table(fit, stats=ALL_STATS).render("latex"),
    "table in CSV": lambda fit, _: lw.table(fit, stats=ALL_STATS).render("csv"),
    "report": report_text,
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_what_does_not_apply_is_left_out(whole, kind, tmp_path):
    assert ABSENT.search(OUTPUTS[kind](whole, tmp_path))
    text = OUTPUTS[kind](without_statistics(whole), tmp_path)
    assert not [line for line in text.splitlines() if ABSENT.search(line)]
    assert "str" in text


def test_the_summary_ends_with_its_coefficients(whole):
    heading, coefficients, _ = whole.text(notes=False).split("\n\n")
    assert without_statistics(whole).text(notes=False) == f"{heading}\n\n{coefficients}"


@pytest.mark.parametrize(
    ("field", "gone"), [("sigma", "root MSE"), ("ss_residual", "Sums of squares"), ("overall_values", " zero: ")]
)
def test_each_statistic_goes_alone(whole, field, gone):
    text = without(whole, field).text()
    assert gone in whole.text()
    assert gone not in text
    assert "n/a" not in text
    assert ("R²" in text) == (field != "ss_residual")
    assert ("F(" in text) == (field != "overall_values")


def test_a_row_stays_if_another_model_has_the_statistic():
    fit = lw.ols("testscr ~ str", SCHOOLS)
    text = lw.table([fit, without_statistics(fit)]).text()
    assert re.search(r"\nR² +0\.051 +n/a", text)
    assert "has no R²" in text


def test_a_statistic_that_applies_but_has_no_value_is_still_named():
    assert "R² n/a" in lw.ols("y ~ x", {"y": [2.0] * 5, "x": [1, 2, 3, 4, 6]}).text()
    two_clusters = lw.ols("testscr ~ str + elpct + avginc", SCHOOLS, cluster="grspan", vcov="CR1")
    assert "zero: not estimable" in two_clusters.text()
