"""What cells mean: numbers, missing markers, identifiers, dates and levels."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sources.tables import labels, levels, note, numbers, opened

import leastwise as lw
from leastwise.descriptive.description import describe
from leastwise.errors import LeastwiseError
from leastwise.sources import read


@pytest.fixture(params=["file", "memory"])
def column(request, saved):
    """Data whose column x holds these cells."""

    def make(*cells):
        if request.param == "memory":
            return {"x": list(cells)}
        return saved("id;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells)))

    return make


def test_missing_markers(column):
    markers = ["", "NA", "N/A", "n/a", "NaN", "NULL", ".", "..", "#N/A", ".a", ".z", " NA "]
    table = opened(column("1.5", *markers, "inf"), "x")
    assert numbers(table, "x") == [1.5, *[None] * len(markers), np.inf]
    assert "x" not in table.schema.labels


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (["1", "2", "abc", "4"], "abc"),
        (["1", "2", "3+"], r"3\+"),
        (["0", "1", "0", "1", "0", "?", "-", "refused"], r"\?"),
        (["n.a."] * 9 + ["1.5", "2.5", "3.5"], "n.a."),
        (["1.5", "2,5", "3.5"], "2,5"),
        (["1", "2", "####"], "###"),
        (["12 kg", "13 kg", "15 kg"], "12 kg"),
        (["12.5%", "0.13", "15%"], "12.5%"),
        (["USD 100", "USD 135", "USD 170"], "USD 100"),
        (["Rs.100", "Rs.1,350", "Rs.170"], "Rs.100"),
        (["150hp", "95hp", "110hp"], "150hp"),
        (["31/01/24", "15/02/65"], "15/02/65.*19xx"),
        (["1h 20m", "2h 5m", "3h 40m"], "1h 20m"),
        (["Jan-20", "Feb-20", "Mar-20"], "Jan-20.*date_format"),
        (["(12)", "(13)", "(14)", "15"], "12"),
        (["USD 1.50", "USD 2.50"], "USD 1.50"),
        (["$12", "€13"], "€13"),
        (["2020-01-01", "2020-02-30", "2020-03-01"], "2020-02-30"),
        (["2020-01-01", "soon", "2020-03-01"], "soon"),
        (["13/01/2020", "01/13/2020"], "/2020"),
        (["24-01-31", "24-02-28"], "24-01-31.*date_format"),
    ],
)
def test_stray_text_never_makes_dummies_unasked(column, cells, stray):
    data = column(*cells)
    with pytest.raises(LeastwiseError, match=f"Column 'x' holds '.*{stray}"):
        opened(data, "x")
    assert levels(opened(data, factors="x"), "x") == cells
    assert read(data)["x"].to_list() == cells


def test_a_refusal_names_the_line_and_the_ways_out(saved):
    with pytest.raises(LeastwiseError) as refusal:
        opened(saved("y,x\n1,2\n\n3,\x1b[2J\n5,6\n"), "y x")
    assert str(refusal.value) == (
        r"Column 'x' holds '\x1b[2J' at line 4, which is not a number. "
        "Correct it, list it under na if it means missing, or use C() if the column holds categories."
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b", "1"],
        ["1st", "2nd", "3rd"],
        ["18-24", "25-34", "65+"],
        ["36 months", "60 months"] * 4,
        ["T", "F"],
        ["5a", "5b", "6a"],
        ["2010-11", "2011-12", "2012-13"],
        ["firm 1", "firm 2"],
    ],
)
def test_text_is_levels(column, cells):
    table = opened(column(*cells), "x")
    assert levels(table, "x") == cells
    assert "x" not in table.schema.rounding
    with pytest.raises(LeastwiseError, match=r"not a (number|date)"):
        opened(column(*cells), numbers="x")


def test_unused_columns_cause_no_refusal(saved):
    path = saved("y;a;b;b;c;d\n1;1.234;1;x;Bern;01/02/2020\n2;2.345;2;y;BERN;1\n")
    assert numbers(opened(path, "y"), "y") == [1, 2]
    assert opened(saved("y,x,z\n1,2,3\n2,1,oops\n3,3,4\n"), "y", rest=True, without="Z").schema.rest == ("y", "x")


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_an_ambiguous_mark_is_refused_until_settled(column, cell):
    with pytest.raises(LeastwiseError, match=f"'{cell}'.*decimal"):
        opened(column(cell, "7"), "x")
    assert numbers(opened(column(cell, "7"), "x", decimal=cell[1]), "x") == [1.234, 7]
    assert numbers(opened(column(cell, "7"), "x", decimal=".,"[cell[1] == "."]), "x") == [1234, 7]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x,y\n1.234,1\n", 1.234),
        ('x,y\n"1,234",1\n', 1234),
        ("x;y\n1.234;1\n0.123;1\n", 1.234),
        ("x;y\n1.234;1\n1.234.567;1\n", 1234),
        ("x;y\n1.234;1,5\n", 1234),
        ("x;y\n1.234;1.5\n", 1.234),
        ("x\ty\n1,234\t1.5\n", 1234),
        ("x\ty\n1,234\t1,5\n", 1.234),
        ('x,y\n"12,34,567",1\n', 1234567),
        ("x;y\n1'234.5;1\n", 1234.5),
        ("x;y\n1,5e-3;1e+05\n", 0.0015),
    ],
)
def test_the_rest_of_the_file_settles_the_mark(saved, text, value):
    assert numbers(opened(saved(text), "x"), "x")[0] == value
    assert numbers(opened(saved(text), "x y"), "x")[0] == value


def test_marks_that_disagree_are_refused(saved):
    path = saved('x,y\n1.234,"1,5"\n')
    for names in ("x", "x y"):
        with pytest.raises(LeastwiseError, match=r"'1\.234' at line 2.*decimal"):
            opened(path, names)
    with pytest.raises(LeastwiseError, match="'1,5' at line 2"):
        opened(saved('x,y\n1.5,"1,5"\n', "other.csv"), "x y")
    assert numbers(opened(path, "x y", decimal=","), "x") == [1234]


def test_na_in_text_is_missing_unless_quoted_or_kept(saved):
    path = saved('g,y\nNA,NA\n"NA","NA"\nNULL,1\n,2\n"say ""NA"" twice",3\n')
    table = opened(path, "g y")
    assert levels(table, "g") == [None, "NA", None, None, 'say "NA" twice']
    assert numbers(table, "y") == [None, None, 1, 2, 3]
    assert "NA and NULL in 'g'" in note(table)
    assert levels(opened(path, "g", na=""), "g")[:2] == ["NA", "NA"]
    assert levels(opened({"g": ["NA", "ZA", ""]}, "g"), "g") == ["NA", "ZA", None]


def test_na_adds_markers(column):
    table = opened(column("1", "-999", "-999.0", "?", "NA"), "x", factors="x", na=["?", -999])
    assert numbers(table, "x") == [1, None, None, None, None]
    assert labels(table, "x") == ["1"]
    table = opened({"x": np.array([1, -999])}, "x", keys="x", na=-999)
    assert (numbers(table, "x"), levels(table, "x")) == ([1, None], ["1", None])


def test_identifiers_stay_as_they_are_written(column):
    data = column("01234", "1234", "200", ".")
    assert labels(opened(data, keys="x"), "x") == ["200", "01234", "1234"]
    assert levels(opened(data, "x"), "x") == ["01234", "1234", "200", None]
    assert "leading zero" in note(opened(data, "x"))
    assert numbers(opened(data, numbers="x"), "x") == [1234, 1234, 200, None]
    for ids in (["9007199254740993", "9007199254740992"], ["9" * 25, "9" * 24 + "8"], ["1.1", "1.10"]):
        assert levels(opened(column(*ids), keys="x"), "x") == ids
        assert levels(opened(column(*ids), "x", keys="x"), "x") == ids


@pytest.mark.parametrize(
    "values",
    [
        ["1990", "200", "1"],
        ["1990.0", "2e2", "1.00"],
        [1990, 200, 1],
        [1990.0, 200.0, 1.0],
        np.array([1990, 200, 1], np.uint16),
        np.array([1990, 200, 1], np.float32),
        pd.Categorical([1990.0, 200.0, 1.0]),
        pl.Series([1990, 200, 1]).cast(pl.Decimal(10, 2)),
        pl.Series(["1990", "200", "1"], dtype=pl.Categorical),
    ],
)
def test_levels_have_one_name_and_order_whatever_holds_them(values):
    table = opened({"x": values}, factors="x")
    assert (labels(table, "x"), levels(table, "x")) == (["1", "200", "1990"], ["1990", "200", "1"])


def test_other_levels_agree_between_files_and_frames(saved):
    path = saved("b,f,d\nTRUE,0.1,2020-01-02\nfalse,2.50,2019-12-31\n")
    frame = pd.DataFrame(
        {"b": [True, False], "f": np.float32([0.1, 2.5]), "d": pd.to_datetime(["2020-01-02", "2019-12-31"])}
    )
    for data in (path, frame, pl.DataFrame(frame).cast({"d": pl.Date})):
        table = opened(data, "b", factors="b f d")
        assert numbers(table, "b") == [1, 0]
        assert [levels(table, name) for name in "bfd"] == [["1", "0"], ["0.1", "2.5"], ["2020-01-02", "2019-12-31"]]


def test_text_levels_sort_by_code_point():
    assert labels(opened({"g": ["b", "é", "B", "a", "10", "9"] * 2}, factors="g"), "g") == [
        "10",
        "9",
        "B",
        "a",
        "b",
        "é",
    ]


def test_levels_that_differ_in_case(saved):
    path = saved("g,y\nBERN,1\nBern,2\nBasel,3\nBern,4\n")
    with pytest.raises(LeastwiseError, match=r"'BERN' at line 2.*'Bern'.*level_case"):
        opened(path, "g")
    assert levels(opened(path, "g", level_case="fold"), "g") == ["Bern", "Bern", "Basel", "Bern"]
    for table in (opened(path, "g", level_case="keep"), opened(read(path), "g")):
        assert labels(table, "g") == ["BERN", "Basel", "Bern"]


@pytest.mark.parametrize("slip", ["ACME", "Acme.", "Ａcme"])
def test_keys_that_differ_in_case(saved, slip):
    path = saved(f"firm,y\nAcme,1\n{slip},2\nBorg,3\nAcme,4\n")
    with pytest.raises(LeastwiseError, match=rf"'{slip}' at line 3.*'Acme'.*level_case.*'keep'"):
        opened(path, keys="firm")
    assert levels(opened(path, keys="firm", level_case="fold"), "firm") == ["Acme", "Acme", "Borg", "Acme"]
    assert len(labels(opened(path, keys="firm", level_case="keep"), "firm")) == 3
    # New rows need no option for the levels that their model kept apart.
    assert len(labels(opened(path, keys="firm", known={"firm": ["Acme", slip]}), "firm")) == 3


DAY = (date(2024, 1, 31) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        *[(cell, 0) for cell in ("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "1/31/24")],
        *[(cell, 0) for cell in ("31 Jan 2024", "31-Jan-24", "31jan2024", "January 31, 2024", "31-01-2024")],
        ("2024-01-31 06:00", 6),
        ("2024-01-31T06:00:00.000Z", 6),
        ("2024-01-31T06:00:00-03:30", 9.5),
        ("1/31/2024 6:00 PM", 18),
        ("1/31/2024 12:30:00 AM", 0.5),
    ],
)
def test_dates_are_days_since_1970(cell, hours):
    assert numbers(opened({"x": [cell, "NA"]}, "x"), "x") == [pytest.approx(DAY + hours / 24, abs=1e-9), None]


def test_a_date_that_reads_both_ways_is_refused_until_settled(column):
    data = column("01/01/2024", "02/03/2024")
    with pytest.raises(LeastwiseError, match=r"'02/03/2024'.*date_format"):
        opened(data, "x")
    assert read(data, date_format="%d/%m/%Y")["x"][1] == date(2024, 3, 2)
    assert read(data, date_format="%m/%d/%Y")["x"][1] == date(2024, 2, 3)
    assert read(column("02/03/2024", "13/03/2024 10:00"))["x"][0] == datetime(2024, 3, 2)
    with pytest.raises(LeastwiseError, match="'01/31/2024'"):
        opened(column("01/31/2024"), "x", date_format="%d/%m/%Y")


def test_a_date_format_of_digits_leaves_other_numbers_alone(saved):
    table = opened(saved("t,y\n20240131,202411\n"), "t y", date_format="%Y%m%d")
    assert (numbers(table, "t"), numbers(table, "y")) == ([DAY], [202411])


def test_an_empty_column_is_missing_and_left_out_of_the_rest(saved):
    path = saved("y,x,z\n1,,3\n2,NA,4\n")
    assert numbers(opened(path, "x"), "x") == levels(opened(path, factors="x"), "x") == [None, None]
    table = opened(path, "Y", rest=True)
    assert table.schema.rest == ("Y", "z")
    assert "left out 'x'" in note(table)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";;"},
        {"sep": 1},
        {"decimal": "'"},
        {"encoding": "klingon"},
        {"encoding": "zlib"},
        {"sheet": 0},
        {"skip": -1},
        {"date_format": "dmy"},
        {"level_case": "lower"},
        {"seperator": ";"},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(LeastwiseError, match=next(iter(options))):
        lw.read("example:anscombe", **options)


@pytest.mark.parametrize("form", ["{}kg", "{}k", "R${}.50", "{}.0D+00"])
def test_measurements_never_turn_into_levels(form):
    with pytest.raises(LeastwiseError, match="not a number"):
        opened({"x": [form.format(i) for i in range(1, 20)]}, "x")


def test_a_month_does_not_settle_the_decimal_mark(saved):
    with pytest.raises(LeastwiseError, match="decimal"):
        opened(saved("y;month\n1.234;03.2020\n2.345;11.2020\n"), "y")
    with pytest.raises(LeastwiseError, match="decimal"):
        opened(saved("y;month\n1.234;3.2020\n2.345;11.2020\n"), "y")
    assert "points in 'y'" in note(opened(saved("y;x\n1.234;3.5\n2.345;1.5\n"), "y"))


def test_dates_past_the_year_9999_are_levels_too():
    frame = pl.DataFrame({"d": pl.Series([3_000_000, 0]).cast(pl.Date), "y": [1, 2]})
    assert labels(opened(frame, factors="d"), "d") == ["1970-01-01", "+10183-09-21"]
    assert [group.level for group in describe(frame, by="d").groups] == ["1970-01-01", "+10183-09-21"]


def test_one_file_does_not_overrule_the_decimal_comma_of_another(saved):
    files = [saved("y,x\n1.5,1\n", "a.csv"), saved("y;x\n1,234;1,5\n", "b.csv")]
    with pytest.raises(LeastwiseError, match=r"'1,234' at line 2.*b\.csv"):
        opened(files, "y")


def test_codes_that_spell_the_same_number_stay_apart(saved):
    assert levels(opened(saved("id\n1E2\n10E1\n"), keys="id"), "id") == ["1E2", "10E1"]


def test_missing_markers_among_text(column):
    markers = ["NULL", "null", "N/A", "#N/A", "nan", "#VALUE!", " #DIV/0! "]
    data = column("a", *markers, "None")
    for table in (opened(data, "x"), opened(data, keys="x"), opened(data, factors="x", na=-999)):
        assert levels(table, "x") == ["a", *[None] * len(markers), "None"]
        assert "as missing" in note(table)
    assert levels(opened(data, keys="x", na="", level_case="keep"), "x")[1] == "NULL"
    assert levels(opened(data, keys="x", known={"x": ["a", "null", "None"]}), "x")[:3] == ["a", None, "null"]


def test_months_that_could_be_school_years_are_months_where_numbers_are_needed(column):
    table = opened(column("2010-11"), numbers="x")
    assert (numbers(table, "x"), note(table)) == ([(date(2010, 11, 1) - date(1970, 1, 1)).days], "")


def test_percentages_are_read_as_written(column):
    data = column("45%", "-2.5 %", "0", "")
    assert numbers(opened(data, "x"), "x") == [45, -2.5, 0, None]
    assert levels(opened(data, factors="x"), "x") == ["45%", "-2.5 %", "0", None]


@pytest.mark.parametrize(
    "cell",
    ["2024-07", "2024/7", "07/2024", "Jul 2024", "July-2024", "2024m7", "2024Q3", "Q3 2024", "2024H2", "2024-W27"],
)
def test_periods_are_their_first_days_and_keep_their_names_as_levels(column, cell):
    table = opened(column(cell, "NA"), "x", keys="x", na="NA")
    assert numbers(table, "x") == [(date(2024, 7, 1) - date(1970, 1, 1)).days, None]
    assert (table.schema.dates, labels(table, "x")) == ({"x"}, [cell])


@pytest.mark.parametrize("first", [2**53, 2**63 - 3, 2**63, 10**25])
@pytest.mark.parametrize("either", ["", "x"])
def test_long_whole_numbers_are_exact_as_keys(column, first, either):
    ids = [str(first + step) for step in range(3)]
    decimals = pl.Series(ids).cast(pl.Decimal(38, 0))
    for data in (column(*ids, ""), {"x": [*map(int, ids), None]}, {"x": decimals.extend_constant(None, 1)}):
        assert levels(opened(data, either, keys="x"), "x") == [*ids, None]


def test_full_width_digits(saved):
    assert numbers(opened(saved("x,y\n２０８７．２４,1\n－３,2\n4.5,3\n"), "x"), "x") == [2087.24, -3, 4.5]


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_slip_of_the_decimal_mark_is_not_taken_for_thousands(saved, mark, other):
    path = saved(f"y;x\n1;2{mark}5\n2;1{other}375\n3;7{mark}12\n")
    with pytest.raises(LeastwiseError, match=r"375' at line 3.*set decimal"):
        opened(path, "x")
    assert numbers(opened(path, "x", decimal=mark), "x") == [2.5, 1375, 7.12]
    assert numbers(opened(saved(f"y;x\n1;820{mark}5\n2;1{other}375\n"), "x"), "x") == [820.5, 1375]


def test_a_used_column_of_decimal_commas_settles_another(saved):
    assert numbers(opened(saved('y,x\n"1,5","1,375"\n"2,25","2,500"\n'), "y x"), "x") == [1.375, 2.5]


@pytest.mark.parametrize("slip", ["east.", "ｅａｓｔ"])
def test_a_level_that_is_typed_another_way(saved, slip):
    path = saved(f"g,y\neast,1\n{slip},2\neast,3\nwest,4\n")
    with pytest.raises(LeastwiseError, match="line 3, which differs from 'east'"):
        opened(path, "g")
    assert levels(opened(path, "g", level_case="fold"), "g") == ["east", "east", "east", "west"]


def test_dates_that_have_lost_their_format_are_pointed_out(saved):
    path = saved("sale_date,price\n44929,44929\n44940,45000\n")
    assert "Excel's dates" in note(opened(path, "sale_date"))
    assert not note(opened(path, "price"))
