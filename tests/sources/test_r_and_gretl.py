"""R's files, as R itself wrote them, and gretl's."""

import gzip
from pathlib import Path

import pytest
from sources.tables import labels, levels, numbers, opened

from leastwise.errors import LeastwiseError
from leastwise.sources import read

R = Path(__file__).with_name("r_files")
GDT = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE gretldata SYSTEM "gretldata.dtd">
<gretldata version="1.4" type="cross-section">
<variables count="2"><variable name="y" label="Wage"/><variable name="g"/></variables>
<observations count="3" labels="true">
<obs label="a">1.234 2 </obs><obs label="b">NA 1 </obs><obs label="c">-1e-3 NA </obs>
</observations>
<string-tables count="1"><valstrings owner="g" count="2">"R&amp;D" "New York" </valstrings></string-tables>
</gretldata>
"""


@pytest.mark.parametrize("name", ["types.rds", "version2.rds", "plain.rds"])
def test_r_columns(name):
    wanted = {
        "x": [1.5, None, 3],
        "i": [1, 2, 3],
        "n": [7, None, 9],
        "b": [1, None, 0],
        "day": [2, None, -1],
        "at": [0.5, None, 1],
        "span": [1.5, None, -0.25],
        "clock": [0.5, None, 0],
        "answer": [1, None, None],
        "scaled": [-1, 0, 1],
    }
    table = opened(R / name, [*wanted, "f", "o", "latin"], factors="id answer text")
    assert {column: numbers(table, column) for column in wanted} == wanted
    assert (labels(table, "f"), levels(table, "f")) == (["low", "mid", "high"], ["low", None, "high"])
    assert (labels(table, "o"), table.ordered, table.schema.zones) == (["5", "2"], {"o"}, {"at": "America/Chicago"})
    assert (levels(table, "latin"), levels(table, "text")) == (["é", "a", "b"], ["10", None, "200"])
    assert levels(table, "id") == ["9007199254740993", None, "-1"]
    assert (labels(table, "answer"), table.descriptions) == (["yes"], {"answer": "Agrees"})
    assert read(R / name)["s"].to_list() == ["é", None, "NA"]
    for column in ("wide", "nested"):
        with pytest.raises(LeastwiseError, match="Convert"):
            opened(R / name, column)


def test_several_r_objects():
    path = R / "several.RData"
    assert numbers(opened(path, "y z"), "y") == numbers(opened(path, "y", sheet="towns"), "y") == [5, 6]
    assert opened(path, "y x", rest=True).schema.rest == ("y", "x")  # and not the row names
    with pytest.raises(LeastwiseError, match=r"'cars' and 'towns'.*sheet"):
        opened(path, "y")
    with pytest.raises(LeastwiseError, match="Did you mean 'cars'"):
        opened(path, "y", sheet="car")


@pytest.mark.parametrize("name", ["workspace.RData", "workspace_ascii.RData"])
def test_a_data_frame_among_models_and_functions(name):
    table = opened(R / name, "y x note region")
    assert (numbers(table, "y"), numbers(table, "x")) == ([1.5, 2, None, 4, 7, 3], [1, 2, 3, 4, 5, 6])
    assert levels(table, "note") == ["a?b", None, "\\?", "é", None, "b"]
    assert levels(table, "region") == ["north", "NA", "south", "NA", "north", "south"]  # after addNA()


def test_a_stray_byte_in_an_r_file_matters_only_in_a_column_that_is_used(saved):
    whole = (R / "plain.rds").read_bytes().replace("é".encode(), b"\xb4s").replace(b"Agrees", b"Agre\xe9s")
    path = saved(whole, "stray.rds")
    assert opened(path, "answer").descriptions == {"answer": "Agre\ufffds"}
    with pytest.raises(LeastwiseError, match="Set encoding"):
        opened(path, "s")


def test_r_files_that_are_refused(saved):
    whole = (R / "plain.rds").read_bytes()
    for path, words in [
        (R / "vector.rds", "no data frame"),
        (R / "sequence.rds", "limit"),
        (saved(gzip.compress(whole + bytes(2**26)), "large.rds"), "limit"),
        (saved(whole[:-60], "short.rds"), "damaged"),
        (saved((R / "types.rds").read_bytes()[:-60], "cut.rds"), "damaged"),
    ]:
        with pytest.raises(LeastwiseError, match=words):
            opened(path, "y")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_gretl(saved, pack):
    table = opened(saved(pack(GDT.encode()), "a.gdt"), "y", rest=True)
    assert (numbers(table, "y"), levels(table, "g")) == ([1.234, None, -0.001], ["New York", "R&D", None])
    assert (table.descriptions, table.schema.rest) == ({"y": "Wage"}, ("y", "g"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('SYSTEM "gretldata.dtd"', '[<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]', "entities"),
        ("NA 1 ", "1 ", "one value for each"),
        ("NA 1 ", "NA 3 ", "damaged"),
        ("1.234", "abc", "damaged"),
        ("</gretldata>", "", "cut short"),
    ],
)
def test_gretl_files_that_are_refused(saved, old, new, words):
    with pytest.raises(LeastwiseError, match=words):
        opened(saved(GDT.replace(old, new), "a.gdt"), "y")


def dated(structure, frequency, start, extra="", name="y"):
    rows = "".join(f"<obs>{row} </obs>" for row in range(4))
    return f"""<?xml version="1.0"?><gretldata frequency="{frequency}" startobs="{start}" type="{structure}">
    <variables><variable name="{name}"/></variables><observations>{rows}</observations>{extra}</gretldata>"""


@pytest.mark.parametrize(
    ("frequency", "start", "periods"),
    [
        (1, "1990", "1990 1991 1992 1993"),
        (4, "1990:3", "1990-07-01 1990-10-01 1991-01-01 1991-04-01"),
        (12, "1990.11", "1990-11-01 1990-12-01 1991-01-01 1991-02-01"),
        (52, "1966/01/05", "1966-01-05 1966-01-12 1966-01-19 1966-01-26"),
        (5, "2021-01-07", "2021-01-07 2021-01-08 2021-01-11 2021-01-12"),
        (7, "2021-01-07", "2021-01-07 2021-01-08 2021-01-09 2021-01-10"),
        (24, "1.01", "1 2 3 4"),
    ],
)
def test_the_calendar_of_a_gretl_series(saved, frequency, start, periods):
    path = saved(dated("time-series", frequency, start), "a.gdt")
    table = opened(path, "y", keys="period", rest=True)
    assert (levels(table, "period"), table.schema.rest) == (periods.split(), ("y",))
    assert read(path).columns == ["y"]


@pytest.mark.parametrize(
    ("structure", "extra", "units", "periods"),
    [
        ("stacked-time-series", "", "1122", "1 2 1 2"),
        ("stacked-time-series", '<panel-info time-frequency="1" time-start="1976"/>', "1122", "1976 1977 1976 1977"),
        ("stacked-cross-section", "", "1212", "1 1 2 2"),
    ],
)
def test_the_calendar_of_a_gretl_panel(saved, structure, extra, units, periods):
    table = opened(saved(dated(structure, 2, "1:1", extra), "a.gdt"), keys="unit period")
    assert (levels(table, "unit"), levels(table, "period")) == (list(units), periods.split())


def test_a_gretl_variable_keeps_its_name_from_the_calendar(saved):
    path = saved(dated("time-series", 1, "1990", name="period"), "a.gdt")
    table = opened(path, "period period_")
    assert (numbers(table, "period")[0], numbers(table, "period_")[0]) == (0, 1990)
    with pytest.raises(LeastwiseError, match="can be named as 'period_'"):
        opened(path, "year")
