"""What is printed about a fit, and the tables that hold the same."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from naive import array, close, regression

import leastwise as lw
from leastwise.output import numbers

SCHOOLS, WAGES = lw.example("caschool"), lw.example("cps1985")
_, DATA, _ = regression(0, 50)
LONG = "a very long name for a column, as surveys have them " * 2
FITS = {
    "default": lambda: lw.ols("testscr ~ str + elpct + avginc^2", SCHOOLS),
    "interactions": lambda: lw.ols("log(wage) ~ occupation * gender * experience", WAGES, cluster="age"),
    "groups": lambda: lw.ols("wage ~ gender", WAGES, weights="age", where="age > 20 & education > 8"),
    "tiny": lambda: lw.ols("I(y * 1e-9) ~ I(x0 * 1e20) + I(x1 * 1e-20)", DATA),
    "huge": lambda: lw.ols("I(y * 1e8 + 1e14) ~ x0 + I(x1 * 1e11)", DATA),
    "mixed": lambda: lw.ols("I(y * 1e4) ~ I(x0 / 1e4) + I(x1 * 1e8)", DATA, level=0.99999),
    "long names": lambda: lw.ols(f"y ~ `{LONG}` + x0", DATA | {LONG: DATA["x1"]}),
    "iv": lambda: lw.iv("wage ~ gender + [education + experience ~ occupation + sector]", WAGES),
    "truncated": lambda: lw.truncated("Y ~ X", lw.example("truncated"), upper=1500),
    "eiv": lambda: lw.eiv("wage ~ education + age", WAGES, reliability={"education": 0.9, "age": 0.99}),
}


@pytest.mark.parametrize("name", FITS)
def test_80_columns_and_no_false_zero(name):
    text = str(FITS[name]())
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"(?<![\d.])0\.0+(?![\d])|\bnan\b", text)


def test_the_class_size_summary():
    text = str(lw.ols("testscr ~ str", SCHOOLS, vcov="HC1"))
    assert re.search(r"^str +-2\.2798 +\(0\.5195\) +-4\.39 +<0\.0001 +-3\.301 +-1\.259$", text, re.MULTILINE)
    for fact in ("420 used", "HC1", "418 degrees of freedom", "R² 0.0512", "18.581", "F(1, 418) = 19.26"):
        assert fact in text
    assert "Note" not in text


def test_labels():
    assert "Bell–McCaffrey" in str(lw.ols("y ~ x0", DATA))
    assert "Uncentred R²" in str(lw.ols("y ~ 0 + x0", DATA))
    assert re.search(r"gender = female +245 +7\.8789", str(lw.ols("wage ~ gender", WAGES)))


def test_a_printed_number_is_the_number():
    random = np.random.default_rng(0)
    for value in (random.normal(size=2000) * 10.0 ** random.integers(-14, 14, 2000)).tolist():
        close(float(numbers.number(value)), value, 5e-4)
        for text in (numbers.number(value, beside=1.0), numbers.statistic(value), numbers.share(value)):
            close(float(text), value, 0.34)
    assert float(numbers.share(1 - 1e-12)) < 1


def test_an_estimate_is_printed_to_within_its_standard_error():
    fit = lw.ols("I(y + 1.7e9 + 1234) ~ x0", DATA)
    row = next(line for line in str(fit).splitlines() if line.startswith("Intercept"))
    close(float(row.split()[1]), fit.coef["Intercept"], 0, fit.se["Intercept"])


@pytest.mark.parametrize("name", ["<script>x</script>", "\x1b[2J\x07", "a\nb\rc", "[bold]{0}%s", "\u202eevil"])
def test_names_from_the_data_stay_text(name):
    data = DATA | {name: DATA["x0"], "g": np.array([name, "!"])[np.arange(50) % 2]}
    data["lone"] = np.where(np.arange(50) == 0, name, "!")
    fit = lw.ols(f"y ~ `{name}` + C(g, ref='!') + C(lone, ref='!')", data, weights=name)
    assert f"g[{name}]" in fit.coef
    for shown in (fit, fit.test(f"`{name}` = 1")):
        assert str(shown).replace("\n", "").isprintable()
        assert "<script" not in shown._repr_html_()
    assert name in str(fit) or not name.isprintable()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_come_back_in_the_library_that_came_in(library):
    fit = lw.ols("y ~ x0", data := library(DATA))
    tables = fit.tidy(level=0.9), fit.glance(), fit.augment(), fit.predict(data), fit.compare_vcov()
    assert [(type(table), len(table)) for table in tables] == [(type(data), rows) for rows in (2, 1, 50, 50, 12)]
    close(np.array(tables[0]["conf_low"]), array(fit.conf_int(90))[:, 0])
    close(np.array(tables[1]["r_squared"]), [fit.r_squared])


def test_dropped_rows_are_said_to_fail_the_condition():
    data = {"y": [1, 3, 2, 5, None, 4, 7], "x": [1, 2, 3, 4, 5, 6, 7]}
    assert "Rows: 6 used, 1 dropped for a missing value of y" in str(lw.ols("y ~ x", data))
    text = " ".join(str(lw.ols("y ~ x", data, where="x > 2")).split())
    assert "3 dropped: 2 for not meeting the condition x > 2; 1 for a missing value of y" in text
