"""Lags go by the period's value within each unit, whatever the order of the rows and wherever they are."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import predicted

import leastwise as lw
from leastwise.design import sample
from leastwise.design.time import lags

PANEL = {"panel": "unit", "time": "year"}


def gappy(seed=0, units=30, years=12):
    random = np.random.default_rng(seed)
    unit, year = np.nonzero(random.random((units, years)) < 0.8)
    x, z, y = random.normal(size=(3, len(unit)))
    columns = {"unit": random.permutation(units)[unit], "year": 2000 + year, "x": np.exp(x), "z": z, "y": y + z}
    return pl.DataFrame(columns | {"g": random.choice(["a", "b", "c"], len(unit))})


def joined(data, **shifts):
    """The reference: each new column is (source, periods back), by a join."""
    for name, (column, back) in shifts.items():
        earlier = data.select("unit", pl.col("year") + back, pl.col(column).alias(name))
        data = data.join(earlier, on=["unit", "year"], how="left", maintain_order="left")
    return data


def assert_same(found, expected):
    assert found.n == expected.n
    assert list(found.coef.values()) == pytest.approx(list(expected.coef.values()), rel=1e-9)
    assert list(found.se.values()) == pytest.approx(list(expected.se.values()), rel=1e-9)


ORDERS = {
    "by unit": lambda data: data,
    "by year": lambda data: data.sort("year"),
    "backwards": lambda data: data.reverse(),
    "units split": lambda data: data.sort(pl.col("year") > 2005, maintain_order=True),
    "far apart": lambda data: data.with_columns(year=pl.col("year") + 10**6 * pl.col("unit")).sample(
        fraction=1, shuffle=True, seed=1
    ),
    "a missing year": lambda data: data.with_columns(year=pl.when(pl.int_range(pl.len()) % 17 > 0).then("year")),
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(list(ORDERS)), st.integers(1, 4), st.integers(1, 3))
def test_lags_and_leads_are_those_of_a_join(seed, order, back, ahead):
    data = ORDERS[order](gappy(seed))
    found = lw.ols(f"diff(y) ~ lag(log(x), {back}) + lead(z, {ahead})", data, **PANEL)
    made = joined(data, y1=("y", 1), xk=("x", back), zk=("z", -ahead))
    assert_same(found, lw.ols("y - y1 ~ log(xk) + zk", made, cluster="unit"))
    assert list(found.coef) == ["Intercept", f"lag(log(x), {back})", f"lead(z, {ahead})"]


@pytest.mark.parametrize("order", ["by unit", "by year"])
@pytest.mark.parametrize("rows", [2, 700])
def test_across_the_edges_of_blocks_files_and_partitions(order, rows, tmp_path, monkeypatch):
    data, formula = ORDERS[order](gappy(units=8 if rows == 2 else 300)), "y ~ lag(x, 1:3) + lead(z, 2)"
    whole = lw.ols(formula, data, **PANEL, vcov="HC1")
    for index, part in enumerate(data.iter_slices(rows)):
        part.write_parquet(tmp_path / f"{index:03}.parquet")
    monkeypatch.setattr(sample, "MOST_ROWS", 97)
    monkeypatch.setattr(lags, "_SURVEY_ROWS", 53)
    dask = pytest.importorskip("dask.dataframe")
    for source in (data, tmp_path, dask.from_pandas(data.to_pandas(), chunksize=rows)):
        assert_same(lw.ols(formula, source, **PANEL, vcov="HC1"), whole)


def test_ranges_nesting_factors_conditions_and_instruments():
    data = gappy(units=80)
    made = joined(data, x1=("x", 1), x2=("x", 2), z1=("z", 1), g1=("g", 1), y1=("y", 1), y2=("y", 2))
    pairs = {
        "y ~ lag(x, 0:2)": "y ~ x + x1 + x2",
        "y ~ lag(diff(x)) + diff(z):lag(x, -0)": "y ~ I(x1 - x2) + I(z - z1):x",
        "y ~ diff(x, 2) + diff(diff(x))": "y ~ I(x - x2) + I(x - 2 * x1 + x2)",
        "y ~ lag(g) + center(lag(z))": "y ~ g1 + center(z1)",
        "y ~ C(lag(g), ref='b') + lag(I(g == 'a')):z": "y ~ C(g1, ref='b') + I(g1 == 'a'):z",
        "y ~ lag(y) + z | unit + year": "y ~ y1 + z | unit + year",
    }
    for ours, theirs in pairs.items():
        assert_same(lw.ols(ours, data, **PANEL), lw.ols(theirs, made, cluster="unit"))
    assert_same(
        lw.ols("y ~ x", data, **PANEL, where="lag(z) > 0"), lw.ols("y ~ x", made, cluster="unit", where="z1 > 0")
    )
    assert_same(
        lw.iv("diff(y) ~ [lag(diff(y)) ~ lag(y, 2)]", data, **PANEL),
        lw.iv("y - y1 ~ [I(y1 - y2) ~ y2]", made, cluster="unit"),
    )


def test_hypotheses_about_a_range():
    fit = lw.ols("y ~ lag(log(x), 0:2)", gappy(), **PANEL)
    assert fit.estimate("sum(lag(log(x), 0:2))").estimate == pytest.approx(sum(list(fit.coef.values())[1:]))
    assert fit.test("lag(log(x), 1:2)").p_value == fit.test("lag(log(x), 1) = 0, lag(log(x), 2) = 0").p_value
    assert fit.test("lag(log(x))").p_value == pytest.approx(fit.p_value["lag(log(x), 1)"])


CALENDARS = {
    "year": lambda i: date(1960 + i, 6, 30),
    "quarter": lambda i: date(1960 + i // 4, 3 * (i % 4) + 1, 1),
    "month": lambda i: date(1965 + i // 12, i % 12 + 1, 28 - i % 3),
    "week": lambda i: date(1969, 10, 3) + timedelta(7 * i),
    "weekday": lambda i: date(1969, 12, 1) + timedelta(i // 5 * 7 + i % 5),
    "day": lambda i: date(1969, 12, 1) + timedelta(i),
    "weekday in Tokyo": lambda i: datetime(2020, 6, 1, tzinfo=ZoneInfo("Asia/Tokyo")) + timedelta(i // 5 * 7 + i % 5),
    "text": lambda i: f"{1990 + i // 12}m{i % 12 + 1}",
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_step_by_their_calendar_and_a_saved_model_remembers_it(calendar, tmp_path):
    data = gappy(units=1, years=60).with_columns(pl.col("year") - 2000)
    data = data.with_columns(when=pl.Series([CALENDARS[calendar](i) for i in data["year"]]))
    fit, counted = (lw.ols("y ~ lag(x, 2)", data, time=time, vcov="HC1") for time in ("when", "year"))
    assert_same(fit, counted)
    fit.save(tmp_path / "model.json")
    sparse = data.filter(pl.col("year") % 3 == 0)  # On their own, these would follow another calendar.
    assert lw.load(tmp_path / "model.json").predict(sparse)["fit"].is_nan().all()
    assert predicted(lw.load(tmp_path / "model.json").predict(data)).equals(predicted(counted.predict(data)))


@pytest.mark.parametrize("start", [19901, 199001, 199095])
def test_a_count_that_only_looks_like_a_date_is_a_count(start):
    moved = gappy().with_columns(pl.col("year") - 2000 + start)
    assert_same(lw.ols("y ~ lag(x)", moved, **PANEL), lw.ols("y ~ lag(x)", gappy(), **PANEL))


def test_prediction_takes_new_rows_with_their_own_history():
    fit = lw.ols("y ~ lag(x)", gappy(), **PANEL)
    found = fit.predict({"unit": ["new"] * 3, "year": [2031, 2030, 2033], "x": [1.0, 2.0, 3.0]})["fit"].to_numpy()
    np.testing.assert_allclose(found, [fit.coef["Intercept"] + 2 * fit.coef["lag(x, 1)"], np.nan, np.nan])
    assert fit.plot().axes
    assert "lag(x, 1)" in fit.explain()


@pytest.mark.parametrize(
    ("formula", "change", "options", "words"),
    [
        ("y ~ lag(x)", None, {}, "time="),
        ("y ~ lag(x)", None, {"time": "year"}, "panel="),
        ("y ~ x", pl.col("year") // 2, PANEL, "has the period 100. twice"),
        ("y ~ lag(x)", pl.col("year") / 4, PANEL, "fractions"),
        ("y ~ lag(x)", pl.col("year") * 5, PANEL, r"lag\(x, 5\)"),
        ("y ~ lag(x)", pl.format("wave {}", "year"), PANEL, "no period"),
        ("y ~ lag(x)", 199001 + pl.col("year") // 6 % 9 * 100 + pl.col("year") % 6, PANEL, "spell dates"),
        ("y ~ lag(x)", 19901 + pl.col("year") // 4 % 9 * 10 + pl.col("year") % 4, PANEL, "spell dates"),
        ("y ~ lag(x)", 19900128 + pl.col("year") % 2000 * 100, PANEL, "spell dates"),
        ("y ~ lag(x, 1.5)", None, PANEL, "whole numbers"),
        ("y ~ log(lag(x, 0:1))", None, PANEL, "outermost"),
        ("y ~ diff(scale(x))", None, PANEL, "inside"),
    ],
)
def test_refusals(formula, change, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.ols(formula, gappy() if change is None else gappy().with_columns(year=change), **options)


def test_a_panel_clusters_by_unit_unless_the_variance_takes_no_clusters():
    fit = lw.ols("y ~ x", gappy(), **PANEL)
    assert (fit.vcov, fit.clusters) == ("CR2", (30,))
    assert [fit.with_vcov(name).clusters for name in ("stata", "CR3", "HC1", "DK")] == [(30,), (30,), (), ()]
    assert "DK" in fit.compare_vcov()["vcov"].to_list()


def test_driscoll_kraay_from_its_definition():
    data = gappy().with_columns(f=pl.int_range(pl.len()) % 3 + 1)
    fit = lw.ols("y ~ z", data, time="year", vcov="DK", lags=2, freq_weights="f")
    x, f = np.column_stack([np.ones(data.height), data["z"]]), data["f"].to_numpy()
    sums = (data["year"].to_numpy() == np.arange(2000, 2012)[:, None]) @ (x * (f * fit.residuals)[:, None])
    kernel, bread = np.maximum(1 - np.abs(np.subtract.outer(range(12), range(12))) / 3, 0), np.linalg.inv(x.T * f @ x)
    np.testing.assert_allclose(
        fit.covariance, bread @ sums.T @ kernel @ sums @ bread * 12 / 11 * (fit.n - 1) / (fit.n - 2)
    )
    assert fit.df["z"] == 11
    assert any("need many periods" in note for note in fit.notes)


def autoregression(seed, rho, units=400, years=6):
    random = np.random.default_rng(seed)
    y = random.normal(size=(units, years + 30))
    for t in range(1, years + 30):
        y[:, t] += rho * y[:, t - 1]
    unit, year = np.indices((units, years)).reshape(2, -1)
    return {"unit": unit, "year": year, "y": y[:, 30:].ravel() + unit, "x": random.normal(size=units * years)}


def test_breusch_godfrey_within_units_allows_for_the_units_means():
    def status(seed, rho):
        return (
            lw.ols("y ~ x | unit", autoregression(seed, rho, 150), **PANEL, vcov="HC1")
            .check()["breusch_godfrey"]
            .status
        )

    assert sum(status(seed, 0.0) != "fine" for seed in range(20)) <= 3
    assert status(0, 0.4) == "minor"  # since x is not persistent, its standard error stands
    persistent = autoregression(0, 0.9, 150, 12) | {"x": autoregression(1, 0.9, 150, 12)["y"]}
    assert lw.ols("y ~ x | unit", persistent, **PANEL, vcov="HC1").check()["breusch_godfrey"].status == "problem"
