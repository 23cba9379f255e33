"""The edits that a click makes to a formula."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise import LeastwiseError
from leastwise.api import FormulaDraft
from leastwise.formula.expansion import parse_formula


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("", ("with_outcome", "y"), "y ~ "),
        ("", ("with_regressor", "x"), "~ x"),
        ("~ x", ("with_outcome", "hourly wage"), "`hourly wage` ~ x"),
        ("y ~ 1", ("with_regressor", "x"), "y ~ x"),
        ("y ~ x + z", ("with_outcome", "x"), "x ~ z"),
        ("y ~ x", ("with_regressor", "y"), "~ x + y"),
        ("y ~ x | g", ("with_regressor", "g"), "y ~ x + g"),
        ("y ~ x + C(g)", ("with_effect", "g"), "y ~ x | g"),
        ("y ~ x + I(x^2) + z", ("without", "x"), "y ~ z"),
        ("y ~ a * b * c", ("without", "b"), "y ~ a * c"),
        ("y ~ (a + b) * c", ("without", "b"), "y ~ a * c"),
        ("y ~ a + a:b", ("without", "b"), "y ~ a"),
        ("y ~ x + z - 1", ("without", "x"), "y ~ z - 1"),
        ("y ~ w + [x ~ z + v]", ("without", "z"), "y ~ w + [x ~ v]"),
        ("y ~ w + [x ~ z]", ("without", "z"), "y ~ w + x"),
        ("y ~ w + [x ~ z]", ("without", "x"), "y ~ w"),
        ("y ~ x | a + b[t]", ("without", "t"), "y ~ x | a"),
        ("y ~ .", ("without", "x"), "y ~ . - x"),
        ("y ~ . - x", ("with_regressor", "x"), "y ~ ."),
        ("y ~ x", ("with_log", "y"), "log(y) ~ x"),
        ("log(y) ~ x", ("with_log", "y"), "log(y) ~ x"),
        ("y ~ x + I(x^2)", ("with_log", "x"), "y ~ log(x) + I(log(x)^2)"),
        ("y ~ log(x)", ("with_category", "x"), "y ~ C(x)"),
        ("y ~ log(x)", ("with_square", "x"), "y ~ log(x) + I(log(x)^2)"),
        ("y ~ x + I(x^2)", ("with_square", "x"), "y ~ x + I(x^2)"),
        ("y ~ x", ("with_interaction", "g", "x"), "y ~ x + g + x:g"),
        ("y ~ x + C(g, ref='b')", ("with_interaction", "g", "x"), "y ~ x + C(g, ref = 'b') + x:C(g, ref = 'b')"),
        ("y ~ `a ~ b` + I(x > 1 | z > 2)", ("with_effect", "g"), "y ~ `a ~ b` + I(x > 1 | z > 2) | g"),
    ],
)
def test_an_edit(before, edit, after):
    method, *columns = edit
    assert getattr(FormulaDraft.of(before), method)(*columns).text == after


def test_each_column_has_its_role():
    draft = FormulaDraft.of("log(y) ~ . - b + C(g, ref=north) | firm[year]")
    assert draft.outcome_columns == ("y",)
    assert draft.regressor_columns(("y", "a", "b")) == ("g", "a")
    assert draft.effect_columns == ("firm", "year")


def test_a_side_that_does_not_parse_is_refused():
    with pytest.raises(LeastwiseError, match="closing"):
        FormulaDraft.of("y ~ log(x")


COLUMNS = st.sampled_from(["a", "b c", "in", "2020", "é.x"])
EDITS = ["with_regressor", "with_effect", "without", "with_log", "with_category", "with_square"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(EDITS), COLUMNS), max_size=8))
def test_any_clicks_give_a_formula_with_the_columns_that_are_ticked(clicks):
    text = "y ~ x"
    for method, column in clicks:
        text = getattr(FormulaDraft.of(text), method)(column).text
    draft = FormulaDraft.of(text)
    formula = parse_formula(text)
    used = {column for variable in formula.variables for column in (*variable.value.numbers, variable.column) if column}
    assert set(draft.regressor_columns()) == used
    assert draft.effect_columns == formula.effect_columns
