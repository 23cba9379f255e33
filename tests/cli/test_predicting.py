"""The predict command gives back every row and cell as it came."""

import csv
import json

import polars as pl
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app
from leastwise.inference.prediction.predict import Prediction

LINES = [
    "account,version,phone,country,born,x",
    '12345678901234567890123,1.10,+41000000001,"NA",31/01/24,1.50',
    ",,,,,",
    "007, 2.00 ,+41000000002,NULL,15/02/65,2",
    "8,3,4,NA,13/11/58,NA",
    "Total,6.10,,,,3.5",
]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lw.ols("y ~ x", {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4]}).save("m.json")
    (tmp_path / "new.csv").write_text("\n".join(["A title", *LINES, ""]))
    return lambda *words: CliRunner().invoke(app, ["predict", "m.json", "new.csv", *words], catch_exceptions=False)


def test_cells_pass_through_as_typed_in_one_pass(predict, monkeypatch):
    passes, rows = [], Prediction.__iter__
    monkeypatch.setattr(Prediction, "__iter__", lambda self: passes.append(1) or rows(self))
    printed = json.loads(predict("-o", "out.csv", "--json").stdout)["predictions"]
    with open("out.csv") as file:
        assert [row[:-2] for row in csv.reader(file)] == list(csv.reader(LINES))
    assert [row["fit"] for row in printed] == pytest.approx([1.65, None, 2.2, None, 3.85])
    assert len(passes) == 1


def test_parquet_gets_numbers_only_where_no_spelling_is_lost(predict):
    predict("-o", "out.parquet")
    out = pl.read_parquet("out.parquet")
    assert out["x"].to_list() == [1.5, None, 2, None, 3.5]
    assert out["phone"].to_list() == ["+41000000001", None, "+41000000002", "4", None]
