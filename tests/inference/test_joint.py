"""Joint tests: the shrunk F against its dense form, by every route, and the choice between it and Hotelling's."""

import json

import numpy as np
import polars as pl
import pytest
from naive import Dense, close, f_numbers, regression, with_constant
from panels import panel, without_singletons
from shrunk import shrunk_test

import leastwise as lw
from leastwise.variance.leverage import route, satterthwaite

WEIGHTS = [{}, {"weights": "w"}, {"sampling_weights": "w"}, {"freq_weights": "f"}]


def dummies(labels):
    return 1.0 * (np.asarray(labels)[:, None] == np.unique(labels))


def by_definition(data, tested, controls, cluster, weights):
    """The test of some columns, given a function from the rows to the other columns."""
    if "freq_weights" in weights:
        data = data[np.repeat(np.arange(data.height), data["f"])]
    x = np.column_stack([data[tested].to_numpy(), controls(data)])
    given = {kind: data[column].to_numpy() for kind, column in weights.items() if kind != "freq_weights"}
    picks = np.eye(len(tested), x.shape[1])
    return shrunk_test(x, data["y"].to_numpy(), picks, cluster and data[cluster].to_numpy(), **given)


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("cluster", [None, "region", "a", "row"])
def test_by_rows_and_by_clusters(cluster, weights, any_blocks):
    data = panel(3, rows=90).with_columns(row=pl.int_range(pl.len()) // 2, far=pl.col("z") ** 4)
    fit = lw.ols("y ~ x + z + far + i + j + t", data, cluster=cluster, **weights)
    slopes = ["x", "z", "far", "i", "j", "t"]
    expected = by_definition(data, slopes, lambda rows: np.ones(rows.height), cluster, weights)
    close(f_numbers(fit.f_test), expected, 1e-7)
    assert (fit.f_test.method, fit.f_test.df_num) == ("shrunk F", 6)
    expected = by_definition(data, slopes[:2], lambda rows: with_constant(*rows[slopes[2:]]), cluster, weights)
    close(f_numbers(fit.test("x + z = 0, 2 * z = x")), expected, 1e-7)


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("cluster", [None, "a", "region", "other"])
@pytest.mark.parametrize("effects", ["a", "a + b"])
def test_with_absorbed_effects(effects, cluster, weights):
    data = without_singletons(panel(1, rows=110), effects)

    def controls(rows):
        return np.column_stack([dummies(rows[name]) for name in effects.split(" + ")])

    fit = lw.ols(f"y ~ x + z + i | {effects}", data, cluster=cluster, **weights)
    close(f_numbers(fit.f_test), by_definition(data, ["x", "z", "i"], controls, cluster, weights), 1e-7)


@pytest.mark.parametrize("weights", WEIGHTS[:2], ids=str)
def test_with_dummies_in_slots(weights):
    data = panel(2, rows=200, units=25)
    fit = lw.ols("y ~ x + C(a)", data, **weights)
    data = data.hstack(pl.DataFrame(dummies(data["a"])[:, 1:]))
    tested = ["x", *data.columns[-24:]]
    close(f_numbers(fit.f_test), by_definition(data, tested, lambda rows: np.ones(rows.height), None, weights), 1e-7)


@pytest.mark.parametrize("options", [{}, {"cluster": "a"}, {"cluster": "other"}, {"sampling_weights": "w"}], ids=str)
@pytest.mark.parametrize("formula", ["y ~ x + z + i", "y ~ x + z + i | a + b"])
def test_the_shortcuts_of_a_large_sample_move_it_little(formula, options, monkeypatch):
    data = panel(4, rows=40_000, units=2000).with_columns(y=pl.col("j") * (1 + pl.col("z")))
    quick = lw.ols(formula.replace("x", "t"), data, **options).f_test
    monkeypatch.setattr(route, "EXACT_ROWS", 10**6)
    exact = lw.ols(formula.replace("x", "t"), data, **options).f_test
    assert (quick.statistic, quick.p_value) == pytest.approx((exact.statistic, exact.p_value), rel=2e-3)
    assert not quick.notes


def test_with_lone_cohorts():
    unit, period = np.indices((12, 7)).reshape(2, -1)
    first = np.array([5, *[np.nan] * 11])[unit]
    y = np.random.default_rng(0).normal(size=84)
    data = {"unit": unit, "period": period, "first": first, "y": y}
    fit = lw.event_study("y ~ 1", data, panel="unit", time="period", first_treated="first")
    cells = np.column_stack([(unit == 0) & (period == t) for t in (0, 1, 2, 3, 5, 6)])
    x = np.column_stack([cells, dummies(unit), dummies(period)])
    covariance = np.asarray(fit.covariance)[:4, :4]
    expected = shrunk_test(x, y, np.eye(4, x.shape[1]), unit, covariance=covariance, borrowed_df=10)
    close(f_numbers(fit.pre_trend), expected, 1e-7)


def test_it_answers_with_more_restrictions_than_clusters():
    data = panel(0, rows=120)
    test = lw.ols("y ~ x + z + i + j + t + w", data, cluster="c").f_test
    expected = by_definition(data, [*"xzijtw"], lambda rows: np.ones(rows.height), "c", {})
    close(f_numbers(test), expected, 1e-6)


def test_it_tests_the_estimable_part_and_says_so():
    data = panel(0, rows=80).with_columns(lone=pl.col("region") == 0)
    fit = lw.ols("y ~ x + z + lone", data, cluster="region")
    part = fit.test("x = 0, z = 0, lone = 0")
    close(f_numbers(part), f_numbers(fit.test("x = 0, z = 0")))
    assert "2 of its 3 restrictions" in part.notes[0]
    assert fit.test("x = 0, lone = 0").p_value == pytest.approx(fit.p_value["x"])
    assert np.isnan(fit.test("x = 0, lone = 0", method="hotelling").p_value)


def test_tiny_levels_are_not_found_significant_in_noise():
    random = np.random.default_rng(0)
    level = np.repeat(np.arange(18), [2] * 4 + [12] * 14)
    tests = [lw.ols("y ~ C(g)", {"g": level, "y": random.normal(size=len(level))}).f_test for _ in range(150)]
    assert np.mean([test.p_value < 0.05 for test in tests]) < 0.09


def test_hotelling_on_a_fit_or_on_a_test(tmp_path):
    formula, data, x = regression(0, 60, slopes=3)
    expected = Dense(x, data["y"]).wald(np.eye(4)[1:], "HC2")
    default, chosen = (lw.ols(formula, data, method=method) for method in (None, "hotelling"))
    hypothesis = "x0 = x1 = x2 = 0"
    chosen.save(tmp_path / "m.json")
    for fit in (chosen, chosen.with_vcov("HC2"), lw.load(tmp_path / "m.json")):
        close(f_numbers(fit.f_test), expected)
    close(f_numbers(default.test(hypothesis, method="hotelling")), expected)
    close(f_numbers(chosen.test(hypothesis, method="shrunk")), f_numbers(default.f_test))
    assert ("(shrunk F)" in str(default), "(Hotelling)" in str(chosen)) == (True, True)
    assert "(Wald)" in str(default.with_vcov("HC1"))


def test_hotelling_is_computed_only_on_request(monkeypatch, tmp_path):
    monkeypatch.delattr(satterthwaite.Satterthwaite, "joint")
    formula, data, _ = regression(0, 60, slopes=3)
    lw.ols(formula, data).save(tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text())["model"]["covariance"]["joint"] is None


def test_a_saved_model_has_the_sums_for_all_its_slopes(tmp_path):
    formula, data, _ = regression(0, 60, slopes=3)
    fit = lw.ols(formula, data, cluster="c")
    fit.save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    close(f_numbers(loaded.f_test), f_numbers(fit.f_test))
    close(f_numbers(loaded.test("x0 = x1 = x2 = 1")), f_numbers(fit.test("x0 = x1 = x2 = 1")))
    assert "no rows" in loaded.test("x0 = x1 = 1").notes[0]
