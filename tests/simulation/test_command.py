"""The simulate command."""

import json
import subprocess
import sys

import polars as pl
import pytest
from typer.testing import CliRunner

from leastwise import LeastwiseError
from leastwise.cli import app
from leastwise.simulation import simulate
from leastwise.simulation.scenarios.registry import SCENARIOS


def run(words):
    return CliRunner().invoke(app, ["simulate", *words.split()], catch_exceptions=False)


def test_json_is_the_python_result_whatever_the_order_of_the_words():
    words = (
        "--slope -4 truncation --n 80 --reps 50 --upper none --lower=900 --x-sd 1.5e1 --seed 1 --effects -4,-3.5 --json"
    )
    expected = simulate(
        "truncation", n=80, reps=50, seed=1, slope=-4, upper=None, lower=900, x_sd=15, effects=[-4, -3.5]
    )
    assert json.loads(run(words).stdout) == expected.to_dict()


def test_one_n_is_the_top_of_the_ladder_and_several_are_the_ladder():
    for text, sizes in (("50", [10, 30, 50]), ("50,20", [20, 50])):
        found = json.loads(run(f"consistency --n {text} --reps 10 --estimators ols --json").stdout)
        assert (found["n"], [size["n"] for size in found["sizes"]], list(found["estimators"])) == (50, sizes, ["ols"])


def test_no_scenario_lists_them_all_and_help_explains_each():
    listing = run("").stdout
    assert list(json.loads(run("--json").stdout)["scenarios"]) == list(SCENARIOS)
    for name, scenario in SCENARIOS.items():
        page = run(f"{name} --help").stdout.partition(f"\n{name}\n")[2]
        assert name in listing
        assert max(map(len, (listing + page).splitlines())) <= 80
        for key, parameter in scenario.parameters.items():
            assert f"{key}=" in listing
            assert any(line.startswith(key) and parameter.meaning in line for line in page.splitlines()), key


def test_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run("measurement-error --reps 20 --seed 1 --plot p.png --draws d.parquet --sample s.csv").stdout
    result = simulate("measurement-error", reps=20, seed=1)
    assert printed == f"{result}\n"
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert pl.read_parquet("d.parquet").equals(result.draws())
    assert pl.read_csv("s.csv").equals(result.sample())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("truncation --uper 3", "Did you mean '--upper'"),
        ("truncation --upper", "needs a value"),
        ("truncation --jsn", "Did you mean '--json'"),
        ("truncation --plto t.png", "Did you mean '--plot'"),
        ("truncation outliers", "Cannot place 'outliers'"),
        ("truncation --n many", "n must be a whole number"),
        ("truncation --plot t.gif", "End it in .png"),
        ("truncation --draws d.xls", "ending cannot be '.xls'"),
        ("--reps 10", "Name a scenario"),
    ],
)
def test_refusals(words, message):
    with pytest.raises(LeastwiseError, match=message):
        run(words)


def test_starting_the_command_imports_neither_the_laboratory_nor_matplotlib():
    code = "import sys, leastwise.cli.simulating; assert not {'matplotlib', 'leastwise.simulation'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
