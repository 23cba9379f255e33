"""Workbooks, and the files of statistical packages."""

import datetime
import gzip
import io
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from sources.tables import labels, levels, note, numbers, opened

from leastwise.descriptive.description import describe
from leastwise.errors import LeastwiseError
from leastwise.sources import Reading, read
from leastwise.sources.files import formats
from leastwise.sources.files.packages import statistical
from leastwise.sources.files.paths import Source
from leastwise.sources.table import SINGLE_ROUNDING

FRAME = pl.DataFrame({"y": [1.5, None, 1e-12 / 3], "g": ["é", "b", "é"], "d": [datetime.date(1970, 1, 3)] * 3})
WRITERS = {
    "parquet": FRAME.write_parquet,
    "arrow": FRAME.write_ipc,
    "arrows": FRAME.write_ipc_stream,
    "xlsx": FRAME.write_excel,
    "csv": FRAME.write_csv,
    "dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_from_a_path_or_a_pipe(tmp_path, monkeypatch, suffix):
    WRITERS[suffix](path := tmp_path / f"data [1].{suffix}")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for data in (path, "-", "-"):
        table = opened(data, "y g d")
        assert numbers(table, "y") == [1.5, None, pytest.approx(1e-12 / 3, rel=1e-15, abs=0)]
        assert (levels(table, "g"), numbers(table, "d")) == (["é", "b", "é"], [2, 2, 2])
    assert opened(path).size == 3


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows", "xlsx", "dta", "sav", "zsav", "xpt"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    whole = path.read_bytes()
    for length in (len(whole) // 3, len(whole) - 60):
        path.write_bytes(whole[:length])
        with pytest.raises(LeastwiseError, match="cut short"):
            opened(path, "y g d")


def test_paths_that_cannot_be_read(saved, tmp_path):
    saved("y\n1\n", "wages.csv")
    for data, words in [
        (tmp_path / "wage.csv", "Did you mean 'wages.csv'"),
        (tmp_path / "*.dta", "no data files"),
        ("bad\0name", "no file"),
        ("", "no file"),
        (saved(b"\x80\x04", "frame.pkl"), "pickle"),
        (saved(b"PK\x03\x04", "frame.zip"), "cut short"),
        (saved(b"7z", "frame.7z"), "Unpack"),
        (saved(gzip.compress(gzip.compress(b"y\n1\n")), "frame.gz"), "Unpack"),
    ]:
        with pytest.raises(LeastwiseError, match=words):
            opened(data, "y")
    assert numbers(opened(saved("y\tx\n1\t2\n", "text.XLS"), "x"), "x") == [2]


def test_stata_labels_floats_and_tagged_missing_values(tmp_path, monkeypatch):
    monkeypatch.setattr(statistical, "_CELLS", 4)
    frame = pd.DataFrame({"car": np.int8([1, 0, 2, 1, 101 - 1]), "f": np.float32([0.5, 1, 2, 3, 4])})
    named = {"car": {0: "Foreign", 1: "Domestic", 100: "Foreign"}}
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, value_labels=named, variable_labels={"f": "Fuel"})
    table = opened(path, "car f", factors="car")
    assert numbers(table, "car") == [1, 0, 2, 1, 100]
    assert labels(table, "car") == ["Foreign (0)", "Domestic", "2", "Foreign (100)"]
    assert table.schema.rounding["f"] == SINGLE_ROUNDING
    assert describe(path).groups[0].columns[1].label == "Fuel"
    assert describe(path, by="car").groups[1].level == "Domestic"
    pyreadstat.write_dta(pd.DataFrame({"x": [1.0, "a"]}), path, missing_user_values={"x": ["a"]})
    assert numbers(opened(path, "x"), "x") == [1, None]


SPSS_DAY = (datetime.date(1970, 1, 3) - datetime.date(1582, 10, 14)).days * 86_400
SAS_DAY = (datetime.date(1970, 1, 3) - datetime.date(1960, 1, 1)).days
# The ending, display formats, a stored number, and the days that it means.
TIMES = [
    ("dta", "%td %tdnn/dd/CCYY %dD_m_Y %-td", SAS_DAY, 2),
    ("dta", "%tc %tC %tcDDmonCCYY_HH:MM %tcHH:MM %tchh:MM_am", (SAS_DAY + 0.5) * 86_400_000, 2.5),
    ("dta", "%tC", (SAS_DAY + 20_000) * 86_400_000 + 27_000, 20_002),
    ("dta", "%tcHH:MM:SS %tcHH:MM %tcMM:SS.sss", 36 * 3_600_000, 1.5),
    ("dta", "%ty %tq %tg %9.0g", 2020, 2020),
    ("sav", "DATE11 ADATE10 EDATE10 JDATE7 SDATE10 QYR8 MOYR8 WKYR10", SPSS_DAY, 2),
    ("sav", "DATETIME20 DATETIME23.2 YMDHMS19", SPSS_DAY + 43_200, 2.5),
    ("sav", "TIME8 TIME11.2 DTIME11 MTIME8", -36 * 3_600, -1.5),
    ("sav", "WKDAY9 MONTH9 F8.2", 3, 3),
    (
        "xpt",
        "DATE9 WORDDATE18 YYMMDDN8 YEAR4 QTR1 MONNAME9 JULIAN7 YYQRS8 WEEKV9 EURDFDE9 NLDATEYM E8601DA10",
        SAS_DAY,
        2,
    ),
    ("xpt", "DATETIME16 DTDATE9 DTMONYY7 DTYYQC6 E8601DN10 B8601DZ20 MDYAMPM19 TOD8", (SAS_DAY + 0.5) * 86_400, 2.5),
    ("xpt", "TIME8 TIME11.2 HHMM5 HOUR2 MMSS5 E8601TM8 B8601LZ14 TOD8 TIMEAMPM11", 36 * 3_600, 1.5),
    ("xpt", "BEST12 YEARGRP DAYS TIMEF", 3, 3),
]


@pytest.mark.parametrize(("suffix", "forms", "stored", "days"), TIMES)
def test_dates_and_durations_are_days_however_they_are_shown(tmp_path, suffix, forms, stored, days):
    write = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}[suffix]
    formats = {f"c{i}": form for i, form in enumerate(forms.split())}
    frame = pl.DataFrame({name: [float(stored), None] for name in formats})
    write(frame, path := tmp_path / f"a.{suffix}", variable_format=formats)
    table = opened(path, list(formats))
    assert {form: numbers(table, name) for name, form in formats.items()} == {f: [days, None] for f in forms.split()}


def test_stata_periods_stay_as_stored_and_tell_their_unit(tmp_path):
    forms = {"h": "%th", "q": "%tqCCYY!qq", "m": "%-tm", "w": "%tw", "y": "%ty"}
    pyreadstat.write_dta(pl.DataFrame(dict.fromkeys(forms, 7.0)), path := tmp_path / "a.dta", variable_format=forms)
    table = opened(path, list(forms))
    assert (table.periods, numbers(table, "q")) == ({unit: unit for unit in "hqmw"}, [7])


def test_new_rows_are_spelt_as_the_levels_of_the_model(tmp_path, saved):
    named = {"g": {1: "low", 2: "high"}}
    pyreadstat.write_sav(pl.DataFrame({"g": [1.0, 2.0]}), path := tmp_path / "a.sav", variable_value_labels=named)
    for known in (["1", "2"], ["low", "high"]):
        assert levels(opened(path, keys="g", known={"g": known}), "g") == known
    known = {"g": ["true", "1.1", "1.10", "NA", "7"]}
    for level in known["g"]:
        for data in (saved(f"g\n{level}\n"), {"g": [level]}):
            assert levels(opened(data, keys="g", known=known), "g") == [level]
    assert levels(opened(saved("g\n7.0\n"), keys="g", known=known), "g") == ["7"]


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("large", [False, True])
def test_categories_keep_the_order_that_pandas_declares(tmp_path, request, write, large):
    if large:
        request.getfixturevalue("as_if_large")
    for name, order in (("a", ["mid", "low", "high"]), ("b", ["mid", "low", "high", "extra"])):
        getattr(pd.DataFrame({"y": 1, "g": pd.Categorical([order[-1], None, "low"], order)}), write)(tmp_path / name)
    table = opened(tmp_path / "*", "g")
    assert labels(table, "g") == ["mid", "low", "high", "extra"]
    assert levels(table, "g") == ["high", None, "low", "extra", None, "low"]


def test_categories_with_no_order_to_be_had_are_sorted(tmp_path):
    frame = pl.DataFrame({"g": ["b", "c", "a"]}).cast(pl.Categorical)
    for write in (frame.write_parquet, frame.write_ipc, frame.write_ipc_stream):
        write(path := tmp_path / write.__name__)
        assert labels(opened(path, "g"), "g") == ["a", "b", "c"]


def test_spss_declared_missing_codes(tmp_path):
    frame = pl.DataFrame({"x": [1.0, 9.0, 98.0]})
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", missing_ranges={"x": [9, {"lo": 90, "hi": 99}]})
    assert numbers(opened(path, "x"), "x") == [1, None, None]


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    sheet.write_row(i, 0, row)
        return tmp_path / "book.xlsx"

    return write


def test_a_table_is_found_among_sheets_titles_and_footers(workbook):
    rows = [[], [None, "Sales"], [], [None, "y", "x"], [None, 1.234, 2], [], [None, "..", 4], [None, 5, 6]]
    path = workbook(
        Notes=[["y", "x"], ["the outcome", "its cause"]], Data=[*rows, [], [None, "Source: us"]], Old=rows[:5]
    )
    table = opened(path, "y x")
    assert (numbers(table, "y"), table.locate(1)) == ([1.234, None, 5], "row 7")
    assert note(table) == (
        "In 'book.xlsx': read sheet 'Data' of 3; skipped 1 row above the header; "
        "skipped a footer of 1 row ('Source: us'); skipped empty rows."
    )
    assert read(path).columns == ["y", "x"]
    assert opened(path, "y", sheet="old").size == opened(path, "y", sheet=3).size == 1
    assert opened(path, "y", sheet="2", skip=3).size == 3
    with pytest.raises(LeastwiseError, match="Did you mean 'Data'"):
        opened(path, "y", sheet="Date")


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_older_and_open_workbooks(suffix):
    """LibreOffice saved these: a sheet of notes, then a title, four rows and a source."""
    table = opened(Path(__file__).with_name(f"book.{suffix}"), "y g d b id")
    assert (numbers(table, "y"), levels(table, "g")) == ([1.234, None, 1e-12, 4], ["é", "b", "é", None])
    assert (numbers(table, "d"), numbers(table, "b")) == ([1, 2, 3, 4.5], [1, 0, 1, 0])
    assert (levels(table, "id"), table.locate(0)) == (["007", "08", "9", "10"], "row 5")


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], [2020, 2021], [1, 2]], names=["firm", "year", "half"])
    frame = pd.DataFrame({"y": [1, None, 3, 4, 5, 6, 7, 8]}, index)
    frame.to_excel(path := tmp_path / "panel.xlsx", startrow=2, startcol=25, engine="xlsxwriter")
    table = opened(path, "y firm year")
    assert (levels(table, "firm"), numbers(table, "year")) == ([*"aaaabbbb"], [2020, 2020, 2021, 2021] * 2)
    assert numbers(table, "y")[:2] == [1, None]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("packing", ["zip", "gz"])
def test_every_format_packed(tmp_path, saved, suffix, packing):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    packed = saved(gzip.compress(path.read_bytes()), f"packed.{packing}")
    if packing == "zip":
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, f"folder/{path.name}")
    assert read(packed).equals(read(path))
    assert pickle.loads(pickle.dumps(formats.open_file(Source(packed), ["y"], Reading()))).names == ["y", "g", "d"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_an_open_file_can_be_sent_to_a_worker(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"data.{suffix}")
    assert pickle.loads(pickle.dumps(formats.open_file(Source(path), ["y"], Reading()))).names == ["y", "g", "d"]


def test_a_late_word_in_a_sheet_is_refused(workbook):
    with pytest.raises(LeastwiseError, match="'abc' at row 1202"):
        opened(workbook(Data=[["y", "x"], *[[i, i] for i in range(1200)], [1, "abc"], [2, 2]]), "x")


def test_text_and_number_cells_in_one_column(workbook):
    path = workbook(
        Data=[["id", "y", "x", "b"], ["007", 1e-12, "1.234", True], [7, "2", "3", False], [8, 1.234, 5, "NA"]]
    )
    table = opened(path, "y b", keys="id")
    assert (levels(table, "id"), numbers(table, "y")) == (["007", "7", "8"], [1e-12, 2, 1.234])
    assert numbers(table, "b") == [1, 0, None]
    with pytest.raises(LeastwiseError, match="decimal"):
        opened(path, "x")


def test_a_type_that_only_pandas_knows_is_not_called_damage(tmp_path):
    pd.DataFrame({"y": [1], "p": pd.interval_range(0, 1)}).to_parquet(path := tmp_path / "a")
    assert [column.type for column in describe(path).groups[0].columns] == ["integer", "other"]
    with pytest.raises(LeastwiseError, match="Convert"):
        opened(path, "p")
