"""Descriptive statistics and balance tables."""

import csv
import io
import json
import re

import docx
import numpy as np
import pandas as pd
import pytest
from naive import close
from scipy import stats
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app


def cells(table):
    return [re.split(r"\s{2,}", line.strip()) for line in table.render().splitlines()]


def columns(*arguments, **options):
    return lw.descriptives(*arguments, **options).to_dict()["columns"]


def test_every_column_of_numbers_by_default(data):
    gaps = data.assign(x=data.x.where(data.v > 3), day=pd.Timestamp("2020-01-01"), nothing=np.nan, one=1)
    found, expected = columns(gaps), gaps.drop(columns=["day", "nothing"]).describe()
    assert list(found) == list(expected)
    for name, row in found.items():
        close(list(row.values()), expected[name][["count", "mean", "std", "min", "max"]], 1e-13)
    assert ["times", "120", f"{data.times.mean():.3f}", f"{data.times.std():.3f}", "1", "3"] in cells(
        lw.descriptives(data)
    )
    assert not {"d", "w", "firm"} & columns(data, by="d", weights="w", cluster="firm").keys()


def test_two_groups_over_many_blocks_give_welch_s_error():
    random = np.random.default_rng(1)
    arm = random.random(300_000) < 0.3
    x = 1e6 + random.normal(size=len(arm)) * (1 + arm)
    found = columns({"x": x, "arm": arm * 1}, "x", by="arm")["x"]
    for group, own in (("0", x[~arm]), ("1", x[arm])):
        close(
            list(found["groups"][group].values()), [len(own), own.mean(), own.std(ddof=1), own.min(), own.max()], 1e-9
        )
    close(
        found["differences"]["1"]["statistic"], stats.ttest_ind(x[arm] - 1e6, x[~arm] - 1e6, equal_var=False)[0], 1e-7
    )


def test_three_groups_have_the_analysis_of_variance(data):
    table = lw.descriptives(data, "log(v)", by="g", vcov="classical", labels={"v": "Value", "g[a]": "First"})
    expected = stats.f_oneway(*(np.log(own) for _, own in data.groupby("g").v)).pvalue
    close(table.to_dict()["columns"]["log(v)"]["f_test"]["p_value"], expected, 1e-10)
    assert "Difference from First" in table.render()
    assert (cells(table)[4][0], cells(table)[4][-1]) == ("log(Value)", f"{expected:.4f}")


def test_weights_clusters_and_conditions(data):
    options = {"sampling_weights": "w", "cluster": "firm", "where": "v > 2"}
    found, own = columns(data, "x", by="d", **options)["x"], data.query("v > 2 and d == 1")
    close(found["differences"]["1"]["std_error"], lw.ols("x ~ d", data, **options).se["d"], 1e-10)
    close(found["groups"]["1"]["mean"], np.average(own.x, weights=own.w), 1e-12)
    close(found["groups"]["1"]["sd"] ** 2, np.cov(own.x, aweights=own.w, ddof=0) * len(own) / (len(own) - 1), 1e-12)
    repeated = data.loc[data.index.repeat(data.times)]
    assert lw.descriptives(repeated, "x", by="g").render() == lw.descriptives(
        data, "x", by="g", freq_weights="times"
    ).render().replace("\nFrequency weights: times.", "")


def test_a_factor_gives_shares_whatever_its_levels(data, awkward_levels, tmp_path):
    levels = [*awkward_levels, 'it\'s "so"', "2020-01-01"]
    frame = data.assign(**{"kind (US$)": np.resize(levels, len(data))})
    table = lw.descriptives(frame, ["kind (US$)", "C(times)"], by="d")
    found, own = table.to_dict()["columns"], frame[frame.d == 1]
    for column, name in ((own["kind (US$)"], "kind (US$)"), (own.times, "times")):
        for level, share in column.value_counts(normalize=True).items():
            close(found[f"{name}[{level}]"]["groups"]["1"]["mean"], share, 1e-13)
    assert r"\input" not in table.render("latex")
    assert "<script" not in table.render("html")
    table.save(tmp_path / "t.docx")
    assert "kind (US$): a|b" in [row.cells[0].text for row in docx.Document(tmp_path / "t.docx").tables[0].rows]


def test_gaps_show_their_counts_and_name_no_row(data):
    frame = data.assign(
        x=data.x.where(data.g != "a"), z=data.z.where((data.g != "b") | (data.g.ne("b").cumprod() == 1))
    )
    frame["v"] = data.v.where((data.g != "c") | ~data.g.duplicated())
    table = lw.descriptives(frame.assign(zero=0), ["x", "z", "v", "zero"], by="g")
    found = table.to_dict()["columns"]
    assert found["x"]["differences"] == {"b": None, "c": None}
    assert found["z"]["differences"]["b"] is None
    close(
        found["z"]["differences"]["c"]["estimate"], data.z[data.g == "c"].mean() - data.z[data.g == "a"].mean(), 1e-12
    )
    assert cells(table)[5][:4] == ["x", "0", "n/a", str((data.g == "b").sum())]
    assert "too few rows or clusters to compare 'x', 'z' and 'v'." in " ".join(table.render().split())
    assert not re.search(r"\br\d", str(table) + json.dumps(table.to_dict()))


def test_the_command_reads_once_and_takes_a_file_s_labels(data, tmp_path):
    data.to_stata(
        tmp_path / "d.dta", variable_labels={"x": "Size", "d": "Arm"}, value_labels={"d": {0: "no", 1: "yes"}}
    )
    done = CliRunner().invoke(
        app, ["descriptives", str(tmp_path / "d.dta"), "x", "g", "--by", "d", "--variable-labels"]
    )
    assert all(part in done.stdout for part in ("Size", "- Arm -", "yes − no", "g: b"))
    piped = CliRunner().invoke(
        app, ["descriptives", "-", "x", "z", "--by", "d", "--format", "csv"], input=data.to_csv()
    )
    rows = {tuple(row[:2]): row[2:] for row in csv.reader(io.StringIO(piped.stdout))}
    close(np.array(rows["z", "mean"], float), data.groupby("d").z.mean(), 1e-12)
    close(float(rows["z", "difference"][1]), data.groupby("d").z.mean().diff().iloc[1], 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "tmes"}, "Did you mean 'times'"),
        ({"by": "firm"}, "20 levels, and a table has room for 12"),
        ({"columns": "C(x)"}, "120 levels"),
        ({"columns": ["x", "d"], "by": "d"}, "sets the groups apart"),
        ({"where": "v > 99"}, "No rows are left"),
        ({"by": "d", "where": "d == 1"}, "no groups to compare"),
        ({"labels": {"tmes": "Times"}}, "Did you mean 'times'"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.descriptives(data, **options)


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_a_levels_share_is_of_the_rows_that_have_the_factor(dtype, any_blocks):
    random = np.random.default_rng(0)
    meal = pd.Series(random.choice(["free", "paid", None], 90), dtype=dtype)
    data = pd.DataFrame({"meal": meal, "arm": random.choice([0, 1, np.nan], 90), "age": np.arange(90)})
    whole = columns(data, ["meal", "age"])
    assert (whole["meal[free]"]["n"], whole["age"]["n"]) == (meal.count(), 90)
    close(whole["meal[free]"]["mean"], meal.value_counts(normalize=True)["free"])
    shares = pd.crosstab(data.arm, meal, normalize="index")["paid"]
    by_arm = columns(data, "meal", by="arm")["meal[paid]"]
    close([group["mean"] for group in by_arm["groups"].values()], shares)
    close(by_arm["differences"]["1"]["estimate"], shares[1] - shares[0])
