"""No output takes the place of data."""

import os

import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import leastwise as lw
from leastwise import writing

FRAME = pd.DataFrame({"y": [1.0, 3, 2, 5], "x": [1.0, 2, 3, 4]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(writing, "_unlisted", {})
    for name in ("a.csv", "b.csv", "other.csv", "old.md"):
        FRAME.to_csv(name, index=False)
    FRAME.to_parquet("a.parquet")
    return tmp_path


def write(path, **options):
    with writing.replacing(path, **options) as scratch:
        scratch.write_text("new")


def refused(path, words="is an input", **options):
    with open(path, "rb") as file:
        before = file.read()
    with pytest.raises(lw.LeastwiseError, match=words):
        write(path, **options)
    with open(path, "rb") as file:
        assert file.read() == before


@pytest.mark.parametrize(
    ("data", "path"),
    [
        (lambda: "[ab].csv", "b.csv"),
        (lambda: pl.scan_csv("[ab].csv").filter(pl.col("x") > 0), "b.csv"),
        (lambda: pl.LazyFrame(FRAME).join(pl.scan_parquet("a.parquet"), on="x"), "a.parquet"),
        (lambda: dd.read_csv(["a.csv", "b.csv"]).assign(z=1), "b.csv"),
        (lambda: dd.from_pandas(FRAME).merge(dd.read_parquet("*.parquet")), "a.parquet"),
    ],
)
def test_only_the_files_behind_the_data_are_spared(data, path):
    lw.ols("y ~ x", data())
    refused(path)
    write("other.csv")


def test_a_file_is_known_under_any_name(folder):
    lw.read("a.csv")
    with open("b.csv") as stream:
        lw.read(stream)
    os.symlink("a.csv", "soft.csv")
    os.link("a.csv", "hard.csv")
    os.rename("b.csv", "moved.csv")
    for name in ("soft.csv", "hard.csv", "moved.csv", folder / "a.csv"):
        refused(name)
    FRAME.head(3).to_csv("a.csv")
    refused("a.csv")
    os.remove("a.csv")
    write("a.csv")
    write("a.csv")


@pytest.mark.parametrize(
    "data",
    [
        lambda: pyarrow.csv.open_csv("a.csv"),
        lambda: pl.scan_arrow_c_stream(pyarrow.csv.open_csv("a.csv")),
        lambda: dd.from_delayed([dask.delayed(pd.read_csv)("a.csv")]),
    ],
)
def test_where_files_cannot_be_listed_any_older_data_file_is_spared(data):
    for _ in range(2):
        lw.ols("y ~ x", data())
        refused("a.csv", "may be an input")
        write("old.md")
        write("ours.csv")


def test_the_caller_may_judge_what_is_replaced(folder):
    lw.read("a.csv")
    refused("old.md", "holds something else", may_replace=lambda path: False)
    write("a.csv", may_replace=lambda path: True)
    (folder / "empty").touch()
    write("empty", may_replace=lambda path: False)
    assert (folder / "a.csv").read_text() == (folder / "empty").read_text() == "new"


WRITERS = {
    **{f"t.{end}": lambda fit, path: lw.table(fit).save(path) for end in ("txt", "md", "html", "tex", "csv", "docx")},
    "plot.svg": lambda fit, path: fit.plot(path=path),
    "report.html": lambda fit, path: fit.report(path),
    "model.json": lambda fit, path: fit.save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_path_that_cannot_be_written_is_refused(name, folder):
    fit = lw.ols("y ~ x", FRAME)
    (folder / name).mkdir()
    before = set(folder.rglob("*"))
    for path in (name, f"missing/{name}", f"a.csv/{name}", f"new-{name}/", f"\0{name}", 3):
        with pytest.raises(lw.LeastwiseError):
            WRITERS[name](fit, path)
    assert set(folder.rglob("*")) == before
