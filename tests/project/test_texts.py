"""The figures printed in the textbook chapter and in the lecture after Stock and Watson, to their last digit."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from naive import close
from scipy import stats

import leastwise as lw

PAGE = (Path(__file__).parents[2] / "docs" / "texts.md").read_text("utf-8")
ROWS = re.findall(r"^\|(.*)\| (`.*`) \| (.*) \|$", PAGE, re.MULTILINE)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e-\d+)?")


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    found = {}
    with chdir(tmp_path_factory.mktemp("texts")):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)), found)
    return found


def as_printed(result):
    return "" if isinstance(result, Figure) else str(result)


def decimals(number):
    return len(number.partition(".")[2])


def test_no_row_of_the_page_escapes():
    assert len(ROWS) == PAGE.partition("## Misprints")[0].count("\n|") - 2 * PAGE.count("| call |")


@pytest.mark.parametrize(("where", "calls", "shows"), ROWS, ids=[row[0].strip() for row in ROWS])
def test_each_call_on_the_page_runs_and_prints_the_text_s_numbers(names, where, calls, shows):
    results = [eval(call, names) for call in re.findall("`(.*?)`", calls)]
    printed = NUMBER.findall(" ".join(map(as_printed, results)))
    for in_text in NUMBER.findall(shows.replace("−", "-")):
        as_precise = np.array([number for number in printed if decimals(number) >= decimals(in_text)], float)
        assert (np.abs(as_precise - float(in_text)) <= 0.5 * 10.0 ** -decimals(in_text)).any(), in_text


def test_chapter_residuals_are_orthogonal(names):
    close(names["line"].residuals @ np.c_[np.ones(10), names["small"]["X"]], [0, 0], 0, 1e-12)


def test_chapter_exercise_on_rows_of_zeros_holds_only_through_the_origin(names):
    small = names["small"]
    padded = small.vstack(small * 0)
    close(lw.ols("Y ~ 0 + X", padded).coef["X"], lw.ols("Y ~ 0 + X", small).coef["X"])
    assert lw.ols("Y ~ X", padded).coef["X"] > names["line"].coef["X"] + 0.5


def test_chapter_example():
    fit = lw.ols("Y ~ X", lw.example("example_5_2"), vcov="classical")
    close(fit.coef, [4.3473024, 0.9078149], 0, 5e-8)
    close(fit.se, [1.9658, 0.4200], 0, 5e-5)
    assert (round(fit.r_squared, 7), round(fit.sigma, 3)) == (0.3687383, 3.138)
    close([fit.p_value["X"], fit.test("X = 1").p_value], [0.0626, 0.8317], 0, 5e-5)


def test_chapter_repeated_samples():
    data = lw.example("example_5_3")
    slopes = [lw.ols("Y ~ X", data, where=f"rep == {rep}", vcov="classical").coef["X"] for rep in range(1, 201)]
    close([np.mean(slopes), np.std(slopes, ddof=1)], [1.492, 0.395], 0, 5e-4)


def test_chapter_truncation_pulls_the_slope_down_from_4():
    data = lw.example("example_5_6")
    cut = lw.ols("Y ~ X", data, where="Y < 1500").coef["X"]
    repaired = lw.truncated("Y ~ X", data, where="Y < 1500", upper=1500)
    assert cut < repaired.coef["X"]
    assert repaired.conf_int()["X"][0] < 4 < repaired.conf_int()["X"][1]


def test_chapter_noisy_regressor_pulls_the_slope_down_from_4():
    assert lw.ols("Y ~ Xstar", lw.example("example_5_7")).conf_int()["Xstar"][1] < 4


@pytest.mark.parametrize("pair", "1234")
def test_anscombe(pair):
    fit = lw.ols(f"y{pair} ~ x{pair}", lw.example("anscombe"))
    close([*fit.coef.values(), fit.r_squared], [3, 0.5, 0.67], 0, 5e-3)


def test_lecture_class_size():
    fit = lw.ols("testscr ~ str", lw.example("caschool"), vcov="HC1")
    close(fit.coef, [698.933, -2.279808], 3e-7)
    close(fit.se, [10.36436, 0.5194892], 5e-7)
    assert (round(fit.f_test.statistic, 2), round(fit.sigma, 3), fit.n) == (19.26, 18.581, 420)
    assert round(fit.test("str = -2").statistic, 2) == -0.54


def test_lecture_small_and_large_classes():
    fit = lw.ols("testscr ~ I(str < 20)", lw.example("caschool"), vcov="HC1")
    close(fit.coef, [649.9788, 7.3724], 0, 1e-4)
    assert round(fit.se["I(str < 20)"], 3) == 1.824
    assert [size for _, size, _ in fit.summary().groups] == [182, 238]


def test_one_dummy_gives_welchs_statistic():
    data = lw.example("caschool")
    score, small = data["testscr"].to_numpy(), data["str"].to_numpy() < 20
    welch = stats.ttest_ind(score[small], score[~small], equal_var=False)
    close(lw.ols("testscr ~ I(str < 20)", data).statistic["I(str < 20)"], welch.statistic)
