"""The command gives a paper's tables, figures and tests as Python does."""

import json

import pytest
from cli.test_command import run

import leastwise as lw

WAGES = "example:cps1985"
INSTRUMENTED = "wage ~ age + [education ~ region]"
OUTCOMES = ["wage ~ union", "education ~ union"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--transpose --adjust holm", {"transpose": True, "adjust": "holm"}),
        ("--show coefficients --show means", {"show": ["coefficients", "means"]}),
        ("--panels A=1 --panels B=1 --label tab:a", {"panels": {"A": 1, "B": 1}, "label": "tab:a"}),
    ],
)
def test_many_writes_the_table_that_python_does(flags, options, tmp_path):
    run("many", WAGES, *OUTCOMES, *flags.split(), "-o", tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text() == lw.table(lw.many(OUTCOMES, WAGES), **options).render("latex") + "\n"


def test_many_permutes_each_model_of_each_panel():
    flags = "--panels A=1 --panels B=1 --test union[yes] --method permutation --strata gender --reps 199 --seed 1"
    lines = [line.split() for line in run("many", WAGES, *OUTCOMES, *flags.split()).splitlines()]
    tests = [
        lw.ols(formula, WAGES).test("union[yes]", method="permutation", strata="gender", reps=199, seed=1)
        for formula in OUTCOMES
    ]
    printed = " ".join(word for line in lines for word in line)
    assert all(f"{test.p_value:.3f}" in printed for test in tests)


@pytest.mark.parametrize(
    ("flags", "stage"), [("--first-stage education", "first_stage"), ("--reduced-form", "reduced_form")]
)
def test_the_stages_of_an_instrumented_fit(flags, stage):
    printed = json.loads(run("iv", INSTRUMENTED, WAGES, *flags.split(), "--json"))
    assert printed["coefficients"] == getattr(lw.iv(INSTRUMENTED, WAGES), stage)().to_dict()["coefficients"]


def test_the_figures(tmp_path):
    run("plot", "wage ~ age + union", WAGES, "--kind", "binned", "--bins", "8", "-o", tmp_path / "binned.svg")
    fit = lw.ols("wage ~ age + union", WAGES)
    assert (tmp_path / "binned.svg").read_bytes() == fit.plot("binned", bins=8).to_bytes("svg")
    fit.save(tmp_path / "fit.json")
    run("plot-coefficients", tmp_path / "fit.json", "-o", tmp_path / "terms.svg")
    assert (tmp_path / "terms.svg").read_bytes() == lw.plot_coefficients([fit]).to_bytes("svg")
