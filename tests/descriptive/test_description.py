"""The description of a data set."""

import json
import math

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app
from leastwise.descriptive.description import describe
from leastwise.errors import LeastwiseError
from leastwise.sources import example


def test_each_kind_of_column(saved):
    path = saved(
        "n,x,b,d,g,id,mixed\n1,1.5,TRUE,1970-01-02,u,01,1\n3,NA,FALSE,1970-01-04,,02,2\n5,2.5,TRUE,,v,01,oops\n"
    )
    description = describe(path)
    n, x, b, d, g, identifier, mixed = description.groups[0].columns
    assert [c.type for c in description.groups[0].columns] == ["integer", "number", "boolean", "date", *["text"] * 3]
    assert (description.rows, n.missing, n.mean, n.sd, n.min, n.max) == (3, 0, 3, 2, 1, 5)
    assert (x.missing, x.mean, b.mean, d.min, d.max) == (1, 2, pytest.approx(2 / 3), 1, 3)
    assert (g.missing, g.level_count, g.levels, math.isnan(g.mean)) == (1, 2, ("u", "v"), True)
    assert (identifier.levels, mixed.levels) == (("01", "02"), ("1", "2", "oops"))
    assert "'oops' at line 4" in description.notes[0]


def test_small_and_large_classes():
    large, small = describe(example("caschool").select("testscr", small=pl.col("str") < 20), by="SMALL").groups
    assert (large.level, large.rows, small.level, small.rows) == ("0", 182, "1", 238)
    assert (small.columns[0].mean, small.columns[0].sd) == pytest.approx((657.35, 19.36), abs=0.01)


@pytest.mark.usefixtures("as_if_large")
def test_groups_are_merged_across_runs_without_losing_digits(tmp_path):
    draw = np.random.default_rng(1)
    frame = pl.DataFrame({"g": ["b", "a", None] * 200, "x": 1e9 + draw.normal(size=600), "h": ["u", "v", "w"] * 200})
    frame.write_csv(tmp_path / "data.csv")
    groups = describe(tmp_path / "data.csv", by="g").groups
    assert [(group.level, group.columns[1].levels) for group in groups] == [
        ("a", ("v",)),
        ("b", ("u",)),
        (None, ("w",)),
    ]
    assert groups[1].columns[0].sd == pytest.approx(np.std(frame["x"].to_numpy()[::3] - 1e9, ddof=1), rel=1e-6)


def test_odd_columns_are_described_not_refused(saved):
    frame = pl.DataFrame(
        {"l": [[1], None], "e": [None, None], "i": [math.inf, 1], "c": pl.Series(["a", "b"], dtype=pl.Categorical)}
    )
    lists, empty, infinite, category = describe(frame).groups[0].columns
    assert (lists.type, lists.missing, empty.missing, infinite.max, category.type) == (
        "other",
        1,
        2,
        math.inf,
        "category",
    )
    assert [c.name for c in describe(saved(",a,a,\nx,1,2,\n")).groups[0].columns] == ["", "a", "a_3"]
    assert describe(saved("a,b\n")).rows == describe(saved("a,b\n"), by="a").rows == 0


def test_by_needs_a_column_of_few_levels():
    with pytest.raises(LeastwiseError, match="over 1,000"):
        describe({"x": range(2000)}, by="x")
    with pytest.raises(LeastwiseError, match="Did you mean 'gender'"):
        describe("example:cps1985", by="gendr")


def run(*arguments):
    return CliRunner().invoke(app, ["describe", *map(str, arguments)], catch_exceptions=False)


def test_the_command_prints_a_table_and_its_note_apart(saved):
    result = run(saved("Title\nx;d;g\n1,5;2020-01-01;\x1b[2J\n2,5;2020-01-03;b\n"))
    assert result.stdout.splitlines() == [
        "2 rows, 3 columns",
        "",
        "   type    missing        mean      sd         min         25%      median",
        "x  number        0      2.0000  0.7071         1.5        1.75           2",
        "d  date          0  2020-01-02   1.414  2020-01-01  2020-01-01  2020-01-02",
        "g  text          0",
        "",
        "          75%         max",
        "x        2.25         2.5",
        "d  2020-01-02  2020-01-03",
        "g",
        "",
        "Levels",
        r"  g (2): \x1b[2J, b",
    ]
    assert "skipped 1 line" in result.stderr


def test_the_command_prints_json(saved):
    path = saved("g,x\nNA,1\nZA,2\nZA,4\n")
    assert json.loads(run(path, "--json").stdout)["columns"]["g"]["missing"] == 1
    namibia, south_africa = json.loads(run(path, "--by", "g", "--na", "", "--json").stdout)["groups"]
    assert (namibia["level"], namibia["columns"]["x"]["sd"], south_africa["columns"]["x"]["mean"]) == ("NA", None, 3)


@pytest.mark.usefixtures("as_if_large")
def test_quartiles_are_exact_across_runs(tmp_path):
    random = np.random.default_rng(1)
    frame = pl.DataFrame({"x": random.lognormal(size=9000), "n": random.integers(0, 7, 9000)})
    frame.write_csv(tmp_path / "d.csv")
    for name, column in lw.describe(tmp_path / "d.csv").to_dict()["columns"].items():
        assert [column[key] for key in ("lower_quartile", "median", "upper_quartile")] == pytest.approx(
            np.quantile(frame[name], [0.25, 0.5, 0.75])
        )


@pytest.mark.parametrize("kept_cells", [0, 10**6])
def test_many_runs_are_summarised_as_one_would_be(saved, as_if_large, monkeypatch, kept_cells):
    monkeypatch.setattr("leastwise.descriptive.description._KEPT_CELLS", kept_cells)
    small = np.random.default_rng(0).integers(-50, 50, 900)
    large = small * 2**33
    text = "small,large,name\n" + "".join(f"{a},{b},{'ab'[a % 2]}\n" for a, b in zip(small, large, strict=True))
    *numbers, name = describe(saved(text)).groups[0].columns
    for summary, values in zip(numbers, (small, large), strict=True):
        five = [summary.min, summary.lower_quartile, summary.median, summary.upper_quartile, summary.max]
        assert five == np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
        assert (summary.mean, summary.sd) == pytest.approx((values.mean(), values.std(ddof=1)))
    assert name.levels == ("a", "b")
