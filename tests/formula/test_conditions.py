"""Conditions that read well as English but would keep every row, or none."""

import re

import numpy as np
import pandas as pd
import pytest
from naive import close

import leastwise as lw
from leastwise.formula.expansion import parse_formula

ROW = np.arange(40)
DATA = pd.DataFrame({"y": np.sin(ROW), "x": ROW, "my region": ROW % 4, "region": ROW % 4, "g": list("abcd") * 10})


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("region == 1 or 2", (1, 2)),
        ("region == 0 | region == 1 | 3", (0, 1, 3)),
        ("`my region` == 1 or -2", (1,)),
        ("region != 1 and 2", (0, 3)),
        ("g == 'a' or 'b'", (0, 1)),
        ("region == (1 or 2)", (1, 2)),
        ("region != (1, 2)", (0, 3)),
        ("g == ['a', 'd']", (0, 3)),
        ("region != 1 != 2", (0, 3)),
        ("region != 1 | region != 2", (0, 3)),
        ("g != 'a' or g != 'b'", (2, 3)),
        ("region == 1 & region == 2", (1, 2)),
        ("g == 'a' & g == 'b'", (0, 1)),
    ],
)
def test_a_slip_is_refused_with_a_spelling_that_works(slip, meant):
    with pytest.raises(lw.LeastwiseError) as refusal:
        lw.ols("y ~ x", DATA, where=slip)
    advised = re.search(r"Write (.*)\.\n", str(refusal.value))[1]
    close(lw.ols("y ~ 1", DATA, where=advised).coef["Intercept"], DATA.y[DATA.region.isin(meant)].mean())
    for formula in (f"y ~ I({slip})", f"I({slip}) ~ x"):
        with pytest.raises(lw.LeastwiseError, match=re.escape(advised)):
            lw.ols(formula, DATA)


@pytest.mark.parametrize("slip", ["x > 5 & 9", "!0", "2 or x == 1", "x > 5 < 9", "x > 5 | x < 9", "x < 5 & x > 9"])
def test_other_slips_point_to_their_place(slip):
    with pytest.raises(lw.LeastwiseError, match=r"\^$"):
        lw.ols("y ~ x", DATA, where=slip)


@pytest.mark.parametrize(
    ("where", "rows"),
    [("5 < x < 9", 3), ("x < 5 | x > 9", 35), ("x < 5 | x >= 5", 40), ("region != 1 | x != 1", 39), ("1 == 1", 40)],
)
def test_sound_conditions_stand(where, rows):
    assert lw.ols("y ~ 1", DATA, where=where).n == rows


def test_the_formula_of_a_saved_model_is_not_judged_again():
    assert parse_formula("y ~ x:I(region == 1 or 2)", ()).terms[0].name == "x:I(region == 1 | 2)"


@pytest.mark.parametrize("source", ["frame", "category", "csv", "parquet", "dta"])
@pytest.mark.parametrize(("name", "no", "yes"), [("deny", "no", "yes"), ("was seen", "won't", "Yes")])
def test_an_outcome_of_text_is_refused_with_a_comparison_that_works(name, no, yes, source, tmp_path):
    name = name.replace(" ", "_") if source == "dta" else name
    data = pd.DataFrame({"x": ROW, name: np.where(ROW % 5, no, yes)})
    given = data.astype({name: "category"}) if source == "category" else data
    if source in ("csv", "parquet", "dta"):
        getattr(data, f"to_{source.replace('dta', 'stata')}")(given := tmp_path / f"data.{source}")
    with pytest.raises(lw.LeastwiseError) as refusal:
        lw.ols(f"`{name}` ~ x", given)
    advised = re.search(r"write (I\(.*\))\.$", str(refusal.value))[1]
    close(lw.ols(f"{advised} ~ 1", given).coef["Intercept"], 0.2)
