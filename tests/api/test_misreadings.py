"""Calls that users mean one way and that could be read another."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from naive import close, regression

import leastwise as lw

DATA = regression(0, 60)[1] | {"g": np.array(list("abc"))[np.arange(60) % 3]}


@pytest.mark.parametrize(
    ("side", "hypothesis"),
    [
        ("x0 * x1", "x0*x1 = 0"),
        ("x0 * x1", "x0 + 2 * x1 * x0 = 1"),
        ("x0 * g", "x0 * g[b] = 0"),
        ("x0 * g", "g * x0"),
        ("x0 + x1 + I(x0 / x1)", "x0 / x1 = 0"),
        ("x0 + x0^2", "x0*x0 = 0"),
        ("x0 + x1", "x0^2 = 0"),
        ("x0 + x1", "x1 = 0, log(x0) = 0"),
    ],
)
def test_a_hypothesis_that_looks_like_a_term(side, hypothesis):
    with pytest.raises(lw.LeastwiseError, match="could mean a term"):
        lw.ols(f"y ~ {side}", DATA).test(hypothesis)


def test_arithmetic_that_is_plainly_meant():
    both, apart = lw.ols("y ~ x0 * x1", DATA), lw.ols("y ~ x0 + x1", DATA)
    close(
        [both.test("(x0) * x1 = 0").estimate, both.estimate("x0 * x1").estimate],
        [both.coef["x0"] * both.coef["x1"]] * 2,
    )
    close(apart.test("x0 * x1 = 0").estimate, apart.coef["x0"] * apart.coef["x1"])


@pytest.mark.parametrize("side", ["x0 + x0*x0", "x0 + x0:x0", "x0 * (x0 + x1)", "g:log(x0):log(x0)"])
def test_a_variable_crossed_with_itself(side):
    with pytest.raises(lw.LeastwiseError, match=r"\^2"):
        lw.ols(f"y ~ {side}", DATA)


@pytest.mark.parametrize("level", [0.05, 0.1, 5, "10%"])
def test_a_significance_level_is_not_a_confidence_level(level):
    fit = lw.ols("y ~ x0", DATA)
    for ask in (fit.conf_int, fit.tidy, lambda level: lw.ols("y ~ x0", DATA, level=level)):
        with pytest.raises(lw.LeastwiseError, match="significance level"):
            ask(level)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"weights": "w", "freq_weights": "f"}])
def test_center_and_scale_are_weighted_as_the_fit_is(options, any_blocks):
    rows = np.repeat(np.arange(60), DATA["f"] if "freq_weights" in options else 1)
    x, y, w = (DATA[name][rows] for name in ("x0", "y", "w"))
    sd = np.sqrt(np.cov(x, aweights=w, ddof=0) * len(x) / (len(x) - 1))
    slope = lw.ols("y ~ x0", DATA, **options).coef["x0"]
    close(lw.ols("y ~ scale(x0)", DATA, **options).coef, [np.average(y, weights=w), slope * sd])


@pytest.mark.parametrize("options", [{}, {"noise": "constant"}, {"back_transform": "smearing"}])
@pytest.mark.parametrize("fitting", [{}, {"cluster": "g"}])
def test_a_prediction_interval_holds_that_for_the_mean(fitting, options):
    data = {name: values[:20].copy() for name, values in DATA.items()}
    data["x0"][0], data["y"] = 60, np.abs(data["y"])
    fit, new = lw.ols("log(y) ~ x0", data, **fitting), {"x0": np.linspace(0, 90, 30)}
    mean = fit.predict(new, "confidence", back_transform=options.get("back_transform"))
    row = fit.predict(new, "prediction", **options)
    assert (row["low"] <= mean["low"]).all()
    assert (row["high"] >= mean["high"]).all()


def test_results_print_after_unpickling_in_a_fresh_process(tmp_path):
    fit = lw.ols("y ~ x0 + x1", DATA)
    results = [fit, fit.test("x0 = 1"), fit.f_test, fit.summary(), fit.check(), fit.sensitivity(), lw.table([fit])]
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    for result in results:
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", program], input=pickle.dumps(result), capture_output=True
        )
        assert done.stdout.decode() == f"{result}\n"
