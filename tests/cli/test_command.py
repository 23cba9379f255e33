"""The commands that fit and predict."""

import json
import subprocess
import sys

import polars as pl
import pytest
from naive import REFERENCES, close, predicted
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app

GRID = str(REFERENCES / "grid.csv")
COEFFICIENT = {"estimate", "std_error", "df", "statistic", "p_value", "conf_low", "conf_high"}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def shell(*arguments, given=None):
    command = [sys.executable, "-X", "utf8", "-m", "leastwise", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", input=given, check=False)


@pytest.fixture
def model(tmp_path):
    run("ols", "log(y) ~ x + g", GRID, "--vcov", "HC1", "--save", path := tmp_path / "m.json")
    return path


@pytest.mark.parametrize(
    ("verb", "formula", "arguments", "options"),
    [
        ("ols", "y ~ x", "--vcov hc3 --level 90 --df normal", {"vcov": "HC3", "level": 0.9, "df": "normal"}),
        ("ols", "y ~ z", "--cluster firm --cluster year", {"cluster": ["firm", "year"]}),
        ("ols", "y ~ x", "--weights w --freq-weights f", {"weights": "w", "freq_weights": "f"}),
        ("ols", "y ~ x", "--lags 0 --where z>0 --threads 1", {"lags": 0, "where": "z>0"}),
        ("fgls", "y ~ x", "", {}),
        ("iv", "y ~ [x ~ z + w]", "", {}),
        ("truncated", "y ~ x", "--lower 0 --upper 30", {"lower": 0, "upper": 30}),
        ("eiv", "y ~ x + z", "--reliability x=0.8 --reliability z=0.9", {"reliability": {"x": 0.8, "z": 0.9}}),
    ],
)
def test_a_command_is_its_function(verb, formula, arguments, options):
    fit = getattr(lw, verb)(formula, GRID, **options)
    assert json.loads(run(verb, formula, GRID, *arguments.split(), "--json")) == fit.summary().to_dict()
    assert str(fit).startswith(run(verb, formula, GRID, *arguments.split()).rstrip())


def test_json_keys_and_the_order_of_tests():
    asked = ["--estimate", "x / z", "--test", "x = 1", "--test", "g"]
    found, fit = json.loads(run("ols", "y ~ x + z + g", GRID, "--json", *asked)), lw.ols("y ~ x + z + g", GRID)
    keys = "estimator formula n df_residual vcov clusters coefficients r_squared adj_r_squared sigma ss_total"
    assert set(found) >= {*keys.split(), "ss_explained", "ss_residual", "f_test", "aliased", "dropped_rows", "notes"}
    assert set(found["coefficients"]["x"]) == COEFFICIENT
    single, joint, ratio = found["tests"]
    assert set(single) >= COEFFICIENT
    close([single["estimate"], ratio["estimate"]], [fit.coef["x"] - 1, fit.coef["x"] / fit.coef["z"]])
    close([joint["df_num"], joint["p_value"]], [2, fit.test("g").p_value])


def test_the_wild_bootstrap_and_the_comparison():
    asked = "--cluster firm --test x=1 --method wild --reps 99 --seed 0 --wild-weights webb --alternative less"
    found = json.loads(run("ols", "y ~ x", GRID, *asked.split(), "--compare-vcov", "--json"))
    expected = lw.ols("y ~ x", GRID, cluster="firm").test("x=1", "less", method="wild", reps=99, seed=0, weights="webb")
    assert found["tests"][0]["p_value"] == expected.p_value
    assert len(found["compare_vcov"]) == 22
    assert "CR3" in run("ols", "y ~ x", GRID, *asked.split(), "--compare-vcov")


def test_what_is_not_estimable_is_null():
    found = json.loads(run("ols", "y4 ~ x4", "example:anscombe", "--json"), parse_constant=pytest.fail)
    assert found["coefficients"]["x4"]["std_error"] is None


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet"])
def test_predict_writes_a_file(ending, model, any_blocks):
    path = model.with_name(f"out.{ending}")
    assert not run("predict", model, GRID, "--interval", "prediction", "--back-transform", "normal", "-o", path)
    found = pl.read_parquet(path) if ending == "parquet" else pl.read_csv(path, separator=",\t"[ending == "tsv"])
    expected = predicted(lw.load(model).predict(GRID, "prediction", back_transform="normal"))
    close(found[expected.columns].to_numpy(), expected.to_numpy())
    assert sorted(file.name for file in path.parent.iterdir()) == ["m.json", path.name]


def test_predict_as_json(model):
    (new := model.with_name("new.csv")).write_text("x,g\n1,a\n,b\n")
    first, second = json.loads(run("predict", model, new, "--interval", "confidence", "--json"))["predictions"]
    close(first, predicted(lw.load(model).predict({"x": [1], "g": ["a"]}, "confidence")).row(0))
    assert second == dict.fromkeys(["fit", "std_error", "low", "high"])


def test_a_refused_prediction_leaves_files_whole(model):
    (new := model.with_name("new.csv")).write_text("x,g\n1,a\ninf,a\n")
    (old := model.with_name("old.csv")).write_text("x,g\n1,a\n")
    for source in (new, old):
        with pytest.raises(lw.LeastwiseError):
            run("predict", model, source, "-o", old)
        assert old.read_text() == "x,g\n1,a\n"


def test_a_refusal_has_status_2_and_no_traceback():
    done = shell("ols", "testscr ~ strr", "example:caschool", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'str'" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_unknown_option_suggests_the_nearest():
    result = CliRunner().invoke(app, ["ols", "y ~ x", GRID, "--clustr", "firm"])
    assert result.exit_code == 2
    assert "--cluster" in result.stderr


def test_results_go_to_standard_output_and_notes_to_standard_error(tmp_path):
    done = shell(
        "ols", "y ~ x + I(2 * x)", "-", "--json", "--save", tmp_path / "m.json", given="y,x\n0,0\n2,1\n1,2\n3,3\n"
    )
    close(json.loads(done.stdout)["coefficients"]["x"]["estimate"], 0.8)
    assert "collinear" in done.stderr
    done = shell("predict", tmp_path / "m.json", "-", "-o", tmp_path / "out.csv", given="x\n10\n")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Extrapolating" in done.stderr
    close(pl.read_csv(tmp_path / "out.csv")["fit"], [8.3])
