import re

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.output.words.meaning import meaning
from leastwise.sources import open_table
from leastwise.sources.examples import codebook_facts
from leastwise.sources.table import Request


def words(fit):
    return " ".join(fit.explain().split())


def reading(fit, start):
    return next(found for found in meaning(fit.model).readings if found.heading.startswith(start))


def test_a_slope_in_its_units_with_its_significance_and_size(schools):
    text = words(schools)
    assert "One student per teacher more of str goes with testscr lower by 2.28 points (95% interval: 1.26 to" in text
    assert "statistically significant at the 5% level" in text
    assert (
        "(1.89 students per teacher) more of str goes with testscr lower by 4.31 points, which is 0.23 standard" in text
    )
    assert "outside the range of str" in text
    assert "5.1% of the variation" in text


def test_units_hold_for_the_bundled_values_only_and_are_saved(tmp_path):
    workers = lw.example("cps1985")
    fit = lw.ols("wage ~ education", workers.to_pandas())
    assert "One year more of education goes with wage higher by 0.750 dollars an hour" in words(fit)
    assert "wage: Pay, in dollars an hour. education: Schooling, in years." in words(fit)
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").explain() == fit.explain()
    in_cents = words(lw.ols("wage ~ education", workers.with_columns(wage=workers["wage"] * 100)))
    assert "One year more of education goes with wage higher by 75.0 (95%" in in_cents
    assert "dollars" not in in_cents
    assert "One unit more of education / 4" in words(lw.ols("wage ~ I(education / 4)", workers))


@pytest.mark.parametrize("name", [name for name, facts in codebook_facts().items() if "units" in facts])
def test_every_unit_of_a_codebook_is_found(name):
    columns = codebook_facts()[name]["units"]
    assert open_table(lw.example(name), Request(numbers=tuple(columns))).codebook.keys() == columns.keys()


def test_variable_labels_are_listed_and_plain_ones_stand_in_sentences(tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), columns=["y", "a", "b", "c", "d"])
    labels = {"y": "hourly earnings", "a": "years of schooling", "b": "=a^2 if known", "c": "score", "d": "score"}
    data.to_stata(tmp_path / "data.dta", variable_labels=labels, write_index=False)
    text = words(lw.ols("y ~ a + b + c + d", tmp_path / "data.dta"))
    assert "y: hourly earnings. a: years of schooling. b: =a^2 if known. c: score. d: score." in text
    for name in ("years of schooling", "b", "c", "d"):
        assert f"One unit more of {name} goes with hourly earnings" in text


def test_a_dummy_is_a_difference_in_means():
    text = words(lw.ols("testscr ~ I(str < 20)", "example:caschool"))
    assert "Rows where str < 20 have testscr higher by 7.37" in text
    assert "difference in means between the two groups, 657.35 and 649.98" in text


@pytest.mark.parametrize("outcome", ["y", "log(y)", "log10(y)"])
@pytest.mark.parametrize(
    ("term", "before", "after"),
    [("v", 2, 3), ("log(v)", 2, 2.02), ("log2(v)", 2, 2.02), ("center(v)", 2, 3), ("I(v > 5)", 2, 6)],
)
def test_each_statement_is_the_difference_between_two_predictions(data, outcome, term, before, after):
    fit = lw.ols(f"{outcome} ~ {term}", data)
    low, high = fit.predict({"v": [float(before), after]}, back_transform=None if outcome == "y" else "median")["fit"]
    expected = high - low if outcome == "y" else 100 * (high / low - 1)
    assert reading(fit, term).comparisons[0].row.estimate == pytest.approx(expected)


def test_an_elasticity_is_the_same_in_any_base(data):
    elasticity = lw.ols("log(y) ~ log(v)", data).coef["log(v)"]
    assert reading(lw.ols("log10(y) ~ log2(v)", data), "log2").elasticity == pytest.approx(elasticity)


def test_the_yardstick_is_the_sample_s_standard_deviation(data):
    fit, repeated = lw.iv("y ~ v + [x ~ z]", data, freq_weights="times"), data.loc[data.index.repeat(data.times)]
    for term in "xv":
        sd, change = repeated[term].std(), fit.coef[term] * repeated[term].std()
        assert reading(fit, term).size == pytest.approx((sd, change, change / repeated.y.std()))


def test_a_parabola_is_read_as_one_curve():
    fit = lw.ols("wage ~ experience + experience^2", "example:cps1985")
    first, peak = reading(fit, "experience").comparisons[0], fit.estimate("-experience / (2 * `experience^2`)")
    expected = fit.estimate("18 * experience + 324 * `experience^2`")
    assert first.words == "going from experience = 0 to 18"
    assert (first.row.estimate, first.row.conf_low) == pytest.approx((expected.estimate, expected.conf_low))
    assert f"highest near experience = {peak.estimate:.1f}" in words(fit)
    assert "one unit more" not in words(fit).lower()


def test_interactions_say_where_each_slope_holds(data):
    text = words(lw.ols("y ~ v * g", data))
    assert "Where g is a, one unit more of v" in text
    assert "Where v is 0, rows where g is c have" in text
    assert re.search(r"The coefficient on v is \w+ by [^;]*? where g is c than where g is a", text)
    assert "Where g is b, one unit more of v" in words(lw.ols("y ~ g + g:v", data))
    assert "cannot be read alone" in words(lw.ols("y ~ v * g + v^2", data))


def test_a_dummy_outcome_is_in_percentage_points(data):
    fit = lw.ols("d ~ v", data)
    assert f"{abs(100 * fit.coef['v']):.3g} percentage points" in words(fit)
    assert "Rows where d is 1 have" in words(lw.ols("y ~ d + v", data))


def test_significant_is_not_called_large_nor_insignificant_zero(data):
    x, noise = np.random.default_rng(1).normal(size=(2, 100_000))
    assert "detectable, but small" in words(lw.ols("y ~ x", {"x": x, "y": 0.02 * x + noise}))
    assert "does not show it to be 0" in words(lw.ols("v ~ w", data))


def test_no_estimator_claims_a_cause(each_estimator, tmp_path):
    each_estimator.save(tmp_path / "m.json")
    for fit in (each_estimator, lw.load(tmp_path / "m.json")):
        assert not re.search(r"\b(caus\w*|effects?|impacts?|leads?|raises|lowers|verified|nan)\b", words(fit))
        assert "What it does not show" in words(fit)
        assert "within the 20 clusters" in words(fit)
        assert max(map(len, fit.explain().splitlines())) <= 80
    assert reading(fit, "v").size == pytest.approx(reading(each_estimator, "v").size)


def test_a_step_stays_within_the_regressor_s_range(data):
    fit = lw.ols("log(y) ~ share", data.assign(share=data.v / 100))
    (step,) = reading(fit, "share").comparisons
    assert step.words == "0.01 units more of share"
    assert step.row.estimate == pytest.approx(100 * np.expm1(fit.coef["share"] / 100))


@pytest.mark.parametrize(
    ("formula", "options", "said", "unsaid"),
    [
        ("y ~ v + log(v)", {}, "where every other term is 0", "v is 1"),
        ("y ~ v + twin", {}, "where v is 0 is", "twin is 0"),
        ("y ~ 0 + d + other", {}, "value of y where other is 1 and d is 0", "unit more"),
        ("log(y) ~ log(v) * d", {}, "Where d is 0, the elasticity", "The elasticity"),
        ("log(y) ~ log1p(v)", {}, "where v is 0", "elasticity"),
        ("twin ~ v", {}, "The fit is perfect", "intervals"),
        ("y ~ v", {"cluster": "firm", "vcov": "CR1"}, "takes many clusters", "many rows"),
        ("y ~ v", {"where": "firm < 2", "vcov": "HC1"}, "takes many rows", "clusters"),
        ("y ~ v", {"cluster": "firm"}, "about 95% of such intervals", "too narrow"),
    ],
)
def test_nothing_impossible_is_said(data, formula, options, said, unsaid):
    text = words(lw.ols(formula, data.assign(twin=2 * data.v + 1, other=1 - data.d), **options))
    assert said in text
    assert unsaid not in text


def test_an_instrumented_dummy_is_not_called_a_gap_between_rows(data):
    text = words(lw.iv("y ~ [I(x > 0) ~ z]", data))
    assert re.search(r"The equation has y higher by .* where x > 0 than where x > 0 is false", text)
    assert "Rows where" not in text
