"""Data that are larger than memory or spread over files give what small data give."""

import os
import tempfile

import numpy as np
import polars as pl
import pytest
from sources.tables import labels, levels, note, numbers, opened

from leastwise.errors import LeastwiseError
from leastwise.sources import expand, read
from leastwise.sources.files.text import delimited

pytestmark = pytest.mark.usefixtures("as_if_large")


def rows(last, usual="{i}.5", count=600):
    return "id,x\n" + "".join(f"{i},{usual.format(i=i)}\n" for i in range(count)) + f"0,{last}\n"


@pytest.mark.parametrize("kind", ["csv", "german", "parquet", "arrow", "lazy"])
def test_every_pass_gives_the_same_rows_cut_the_same_way(tmp_path, monkeypatch, kind):
    for module in ("files.file_table", "frames.lazy"):
        monkeypatch.setattr(f"leastwise.sources.{module}.run_length", lambda columns: 128)
    draw = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"y": draw.normal(size=700), "n": draw.integers(0, 50, 700), "g": ["a", None] * 349 + ["z"] * 2}
    )
    frame[5, "y"] = frame[650, "y"] = None
    data = tmp_path / "data"
    match kind:
        case "csv":
            frame.write_csv(data, null_value="NA")
        case "german":
            frame.write_csv(data, separator=";", decimal_comma=True)
        case "parquet":
            frame.write_parquet(data, row_group_size=100)
        case "arrow":
            frame.write_ipc(data)
        case "lazy":
            data = frame.lazy()
    table = opened(data, "y n g", keys="n")
    sizes = [part.size for part in table.partitions()]
    assert len(sizes) > 3
    assert sizes == [part.size for part in table.partitions()]
    assert table.size == sum(sizes) == 700
    assert (numbers(table, "y"), levels(table, "g")) == (frame["y"].to_list(), frame["g"].to_list())
    assert levels(table, "n") == frame["n"].cast(pl.String).to_list()
    assert read(data).equals(frame)
    assert sum(part.size for part in opened(data).partitions()) == 700


def test_what_comes_last_still_decides(saved):
    assert numbers(opened(saved(rows("2.6", "{i}")), "x"), "x")[-2:] == [599, 2.6]
    assert numbers(opened(saved(rows("#N/A")), "x"), "x")[-2:] == [599.5, None]
    assert numbers(opened(saved(rows("7", "")), "x"), "x")[-2:] == [None, 7]
    assert levels(opened(saved(rows("é", "")), "x"), "x")[-2:] == [None, "é"]
    assert levels(opened(saved(rows("é", "a").encode("cp1252")), "x"), "x")[-2:] == ["a", "é"]
    assert levels(opened(saved(rows("0599", "{i}")), "x"), "x")[-2:] == ["599", "0599"]
    assert levels(opened(saved(rows("3+", "+{i}")), keys="x"), "x")[::600] == ["+0", "3+"]
    assert read(saved(rows("abc", "{i}.50")))["x"][0] == "0.50"
    assert numbers(opened(saved(rows("100@5", "1.234").replace(",", ";").replace("@", ",")), "x"), "x")[::600] == [
        1234,
        100.5,
    ]
    assert str(read(saved(rows("13/02/2020", "01/02/2020")))["x"][0]) == "2020-02-01"
    assert "footer" in note(opened(saved(rows("1") + "\nSource: us\n"), "x"))
    for last, words in (("abc", "'abc' at line 602"), ("1,5", "Line 602")):
        with pytest.raises(LeastwiseError, match=words):
            opened(saved(rows(last)), "x")


def test_stray_quotes_and_quoted_lines_across_blocks(saved):
    cells = ['12" pipe', '"a\nb\nc"'] * 300
    table = opened(saved("g,y\n" + "".join(f"{cell},1\n" for cell in cells)), "g")
    assert levels(table, "g") == ['12" pipe', "a\nb\nc"] * 300


def test_text_is_parsed_once_into_a_file_that_has_no_name(saved, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    shares = []
    table = opened(saved(rows("1")), "x", progress=shares.append)
    monkeypatch.setattr(delimited.TextFile, "runs", None)
    assert numbers(table, "x") == numbers(table, "x")
    assert os.name == "nt" or not list(scratch.iterdir())
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


def test_a_lazy_query_runs_once():
    table = opened(pl.LazyFrame({"x": range(100)}).select(pl.col("x").shuffle()), "x")
    assert numbers(table, "x") == numbers(table, "x")


def test_files_may_differ_in_order_and_type_or_be_empty(saved, tmp_path):
    saved("y,g,k\n1,b,10\n", "part-1.csv")
    saved("", "part-2.csv")
    saved("y,g,k\n", "part-3.csv")
    saved("Title\nK;extra;G;y\n9.0;u;a;2.5\n", "part-10.csv")
    table = opened(tmp_path / "part-*.csv", "y g", keys="k")
    assert (numbers(table, "y"), levels(table, "g"), labels(table, "k")) == ([1, 2.5], ["b", "a"], ["9", "10"])
    assert table.locate(1).startswith("line 3 of '")
    assert table.locate(1).endswith("part-10.csv'")
    assert "1 empty file" in note(table)
    saved("y,k\n1,2\n", "part-11.csv")
    with pytest.raises(LeastwiseError, match=r"no column 'g' in .*part-11"):
        opened(tmp_path, "y g")


def test_parquet_files_may_differ_too(tmp_path):
    parts = [
        pl.DataFrame({"y": [1], "g": ["b"], "k": [10]}),
        pl.DataFrame(schema={"y": pl.String, "g": pl.Int8, "k": pl.Null}),
        pl.DataFrame({"k": [9.0], "g": pl.Series(["a"], dtype=pl.Categorical), "y": np.float32([2.5])}),
        pl.DataFrame({"y": ["3"], "g": [None], "k": ["9"]}),
    ]
    for i, part in enumerate(parts):
        part.write_parquet(tmp_path / f"{i}.parquet")
    table = opened(tmp_path, "y g", keys="k")
    assert (numbers(table, "y"), levels(table, "g")) == ([1, 2.5, 3], ["b", "a", None])
    assert (labels(table, "k"), levels(table, "k")) == (["9", "10"], ["10", "9", "9"])
    assert read(tmp_path).rows() == [(1, "b", 10), (2.5, "a", 9), (3, None, 9)]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitioned_folders_give_columns(tmp_path, saved, suffix):
    for y, folder in enumerate(["year=9/state=New%20York", "year=10/state=__HIVE_DEFAULT_PARTITION__"]):
        path = saved("", f"run=1/{folder}/0.{suffix}")
        getattr(pl.DataFrame({"y": [y, y], "x": [0, 0]}), f"write_{suffix}")(path)
    saved("", "run=1/_SUCCESS")
    saved("About", "run=1/README.txt")
    for data in (tmp_path / "run=1", tmp_path / "run=1" / "*" / "*" / f"*.{suffix}"):
        table = opened(data, "y", rest=True)
        assert table.schema.rest == ("y", "x", "year", "state")
        assert (numbers(table, "year"), levels(table, "state")) == ([9, 9, 10, 10], ["New York"] * 2 + [None] * 2)
    assert levels(opened(tmp_path / "run=1", keys="year"), "year") == ["9", "9", "10", "10"]


def test_a_folder_of_two_kinds_is_refused(saved, tmp_path):
    saved("y\n1\n")
    saved("", "data.parquet")
    with pytest.raises(LeastwiseError, match="glob"):
        expand(tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_file_that_changes_between_passes_is_refused(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    getattr(pl.DataFrame({"y": [1, 2]}), f"write_{suffix}")(path)
    table = opened(path, "y")
    getattr(pl.DataFrame({"y": [1, 2, 3]}), f"write_{suffix}")(path)
    with pytest.raises(LeastwiseError, match="has changed"):
        numbers(table, "y")
    path.unlink()
    if suffix == "csv":
        assert numbers(table, "y") == [1, 2]
    else:
        with pytest.raises(LeastwiseError, match=r"data\.parquet"):
            numbers(table, "y")
