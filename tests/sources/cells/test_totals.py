"""One rule for totals, subtotals and means, whatever the source, its size and the columns that are used."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from sources.tables import note, numbers, opened

import leastwise as lw
from leastwise.errors import LeastwiseError
from leastwise.sources import EXAMPLES, example, open_table, read
from leastwise.sources.table import Request


def places(n):
    draw = np.random.default_rng(n)
    people, jobs, rate = draw.uniform([2, 1, 30], [9, 5, 40], (n, 3)).round(2).T
    return pd.DataFrame({"place": [f"Area {i}" for i in range(n)], "people": people, "jobs": jobs, "rate": rate})


def summary(rows, label, how="sum"):
    found = rows[["people", "jobs"]].agg(how).round(2)
    return pd.DataFrame([{"place": label, **found, "rate": round(rows["rate"].mean(), 2)}])


def stacked(*parts):
    return pd.concat(parts, ignore_index=True)


def grouped(rows, label, how="sum", above=False):
    groups = [rows[start : start + len(rows) // 3] for start in range(0, len(rows), len(rows) // 3)]
    pairs = [(group, summary(group, label.format("ABC"[i]), how)) for i, group in enumerate(groups)]
    return stacked(*(part for pair in pairs for part in (pair[::-1] if above else pair)))


CERTAIN = {
    "total": lambda rows: stacked(rows, summary(rows, "Total")),
    "total first": lambda rows: stacked(summary(rows, "Total Canada"), rows),
    "all": lambda rows: stacked(rows, summary(rows, "All areas")),
    "statistics": lambda rows: stacked(rows, summary(rows, "Mean", "mean"), summary(rows, "SEM", "sem")),
    "subtotals": lambda rows: stacked(grouped(rows, "{} Total"), summary(rows, "Grand Total")),
    "subtotals first": lambda rows: grouped(rows, "Total {}", above=True),
    "group means": lambda rows: grouped(rows, "{} Average", "mean"),
}
SUSPECT = {
    "no label": lambda rows: stacked(rows, summary(rows, "Canada")),
    "no label first": lambda rows: stacked(summary(rows, "Canada"), rows),
    "no sums": lambda rows: stacked(rows, summary(rows[:2], "Total")),
    "a level": lambda rows: grouped(rows, "Total"),
    "an unknown statistic": lambda rows: stacked(rows, summary(rows, "Mean", "mean"), summary(rows, "Skew", "skew")),
    "a name": lambda rows: stacked(rows, summary(rows, "Max", "max"), summary(rows, "Mean", "mean")),
}


@pytest.fixture(params=["csv", "german", "xlsx", "parquet", "dta", "pandas", "polars", "arrow", "dict", "lazy", "dask"])
def source(request, tmp_path):
    def make(frame):
        path = tmp_path / f"data.{request.param}"
        match request.param:
            case "csv":
                frame.to_csv(path, index=False)
            case "german":
                frame.to_csv(path, index=False, sep=";", decimal=",")
            case "xlsx":
                with xlsxwriter.Workbook(path) as book:
                    pl.from_pandas(frame).write_excel(book)
            case "parquet":
                frame.to_parquet(path)
            case "dta":
                frame.to_stata(path, write_index=False)
            case "dask":
                return dd.from_pandas(frame, npartitions=5)
            case kind:
                polars = pl.from_pandas(frame)
                others = {"arrow": polars.to_arrow(), "dict": frame.to_dict("list"), "lazy": polars.lazy()}
                return {"pandas": frame, "polars": polars, **others}[kind]
        return path

    return make


@pytest.mark.parametrize("n", [12, 1800])
def test_what_is_certain_is_skipped(source, n):
    rows = places(n)
    for name, add in CERTAIN.items():
        table = opened(source(add(rows)), "rate")
        assert numbers(table, "rate") == rows["rate"].tolist(), name
        assert "skipped totals or means" in note(table)


@pytest.mark.parametrize("n", [12, 1800])
def test_what_is_suspect_is_refused_until_settled(source, n):
    rows = places(n)
    for name, add in SUSPECT.items():
        data = source(frame := add(rows))
        with pytest.raises(LeastwiseError, match=r"totals or means in (line|row) \d+.*Set totals"):
            opened(data, "rate")
        assert numbers(opened(data, "rate", totals="skip"), "rate") == rows["rate"].tolist(), name
        assert opened(data, "rate", totals="keep").size == len(frame)


def test_subtotals_without_a_label_cannot_be_skipped():
    with pytest.raises(LeastwiseError, match="remove every such row"):
        opened(grouped(places(15), "Region {}"), "rate", totals="skip")


@pytest.mark.parametrize("n", [30, 3000])
def test_totals_that_stand_only_in_the_middle(source, n):
    rows, cut = places(n), 2 * n // 3
    for row in (summary(rows, "Total"), summary(rows[:cut], "SUBTOTAL")):
        assert numbers(opened(source(stacked(rows[:cut], row, rows[cut:])), "rate"), "rate") == rows["rate"].tolist()
    assert opened(source(rows.replace({f"Area {cut}": "Total Wine"})), "rate").size == n


def test_a_total_far_down_a_long_table(source):
    rows = places(21_000)
    frame = stacked(rows[:9_500], summary(rows[:9_500], "Total"), rows[9_500:])
    assert opened(source(frame), "rate").size == len(rows)


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame.astype({"place": object}),
        lambda frame: frame.astype({"place": "category"}),
        lambda frame: frame.set_index("place"),
        lambda frame: {name: cells.to_numpy(str if name == "place" else None) for name, cells in frame.items()},
        lambda frame: pl.from_pandas(frame).cast({"place": pl.Categorical}),
        lambda frame: pl.from_pandas(frame).cast({"place": pl.Enum(frame["place"].tolist())}),
        lambda frame: pl.from_pandas(frame).lazy().filter(pl.col("rate") > 0),
        lambda frame: dd.from_pandas(frame, npartitions=1),
    ],
)
def test_a_total_far_down_whatever_holds_its_name(hold):
    rows = places(21_000)
    assert opened(hold(stacked(rows[:9_500], summary(rows, "TOTAL"), rows[9_500:])), "rate").size == len(rows)


def test_a_total_that_shows_only_in_later_columns(source):
    def wide(frame):
        return pd.concat([pd.DataFrame({f"q{j}": "yes" for j in range(14)}, frame.index), frame], axis=1)

    rows = places(40)[["people", "jobs", "rate", "place"]]
    assert opened(source(wide(stacked(rows, summary(rows, "Total")))), "jobs").size == 40
    with pytest.raises(LeastwiseError, match="totals or means"):
        opened(source(wide(stacked(rows, summary(rows, "Canada")))), "jobs people")


def test_a_long_scan_is_examined_at_its_ends(tmp_path):
    rows = places(21_000)
    stacked(rows, summary(rows, "Mean", "mean")).to_parquet(path := tmp_path / "long.parquet")
    for data in (path, pl.scan_parquet(path), pl.scan_parquet(path).filter(pl.col("rate") > 0)):
        assert opened(data, "rate").size == len(rows)


def test_a_row_of_means_without_a_label():
    rows = places(30).drop(columns="place")
    with pytest.raises(LeastwiseError, match=r"row 30.*means"):
        opened(stacked(rows, rows.mean().to_frame().T), "rate")


@pytest.mark.parametrize("name", ["Somme", "Max", "SD", "All Saints", "Below average"])
@pytest.mark.parametrize("with_total", [False, True])
def test_a_real_last_row_stays(name, with_total):
    rows = places(12).replace({"Area 11": name, "Area 3": "Total Wine"})
    assert opened(stacked(rows, summary(rows, "Total")) if with_total else rows, "rate").size == 12


def test_rows_keep_their_places(saved):
    rows = places(12)
    frame = grouped(rows, "{} Total")
    table = opened(saved(frame.to_csv(index=False)), "rate")
    assert [table.locate(row) for row in (3, 4, 11)] == ["line 5", "line 7", "line 15"]
    for data in (frame, dd.from_pandas(frame, npartitions=2)):
        assert lw.ols("jobs ~ people", data).augment().index.tolist() == [0, 1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 13]


def test_a_label_in_the_index_or_among_numbers(saved):
    rows = places(12).drop(columns="place")
    rows.loc["Total"] = rows.sum()
    assert opened(rows, "rate").size == 12
    path = saved("year,y\n2001,4\n2002,5.5\n2003,3\nTotal,12.5\n\nSource: us\n")
    assert numbers(opened([path, path], "year"), "year") == [2001, 2002, 2003] * 2


def test_rows_to_predict_are_never_totals_and_shown_suspects_stay(source):
    rows = places(12)
    assert open_table(source(CERTAIN["total"](rows)), Request(("rate",), every_row=True)).size == 13
    assert read(source(SUSPECT["no label"](rows))).height == 13


def test_a_lazy_frame_runs_once_and_its_unused_columns_may_fail():
    runs, rows = [], pl.from_pandas(places(12)).lazy()
    opened(rows.map_batches(lambda frame: runs.append(1) or frame), "rate")
    assert len(runs) == 1
    assert opened(rows.cast({"place": pl.Int64}), "rate").size == 12


def honest(draw):
    n, k = draw.choice([5, 6, 8, 12, 20, 50]), draw.integers(2, 7)
    steps = np.arange(n)
    kinds = [
        lambda: draw.poisson(draw.choice([0.5, 3, 20]), n),
        lambda: draw.random(n) < 0.3,
        lambda: draw.lognormal(3, draw.choice([1, 2]), n).round(draw.integers(3)),
        lambda: draw.normal(size=n).round(1),
        lambda: draw.integers(1, 6, n),
        lambda: (draw.choice([1.1, 1.5, 2]) ** steps * draw.integers(1, 9)).round(),
        lambda: steps * draw.choice([1, 0.1, 250, 1 / 3]),
    ]
    values = np.array([kinds[kind]() for kind in draw.integers(len(kinds), size=k)], float)
    values = values[:, np.argsort(values[0])] if draw.random() < 0.3 else values
    return {f"x{j}": column for j, column in enumerate(values)}


def test_honest_data_are_left_alone():
    draw = np.random.default_rng(0)
    for data in [*(honest(draw) for _ in range(500)), *map(example, EXAMPLES)]:
        assert not len(opened(data).skipped)
