"""What formulas and conditions mean."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import close, with_constant

import leastwise as lw
from leastwise.formula.expansion import parse_formula
from leastwise.formula.parser import parse
from leastwise.formula.tree import spell

quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)
A, B, C, Y = np.random.default_rng(0).uniform(1, 2, (4, 40))
G = np.array(list("qrp"))[np.arange(40) % 3]
DAYS = np.arange(40) * 3 + 18_000
DATA = {"a": A, "b": B, "c": C, "y": Y, "g": G, "flag": A > 1.5, "day": DAYS.astype("datetime64[D]")}
DATA |= dict.fromkeys(["GDP (US$)", "C", "I", "log", "inf", "a.b", "größe"], B)


def combined(operators, *wrappers):
    def extend(inner):
        pairs = st.builds("{} {} {}".format, inner, st.sampled_from(operators), inner)
        return pairs | st.builds(str.format, st.sampled_from(wrappers), inner)

    return st.recursive(st.sampled_from("abc"), extend, max_leaves=6)


@pytest.mark.parametrize(
    ("written", "name", "values"),
    [
        *((text, "a^2", A**2) for text in ("a^2", "a**2", "I(a^2)", "a ^ 2")),
        *((f"{f}(a)", f"{f}(a)", getattr(np, f)(A)) for f in ("log", "log2", "log10", "log1p", "exp", "sqrt")),
        *((name, name, B) for name in ("C", "I", "log", "inf", "a.b", "größe")),
        ("abs(a-b)", "abs(a - b)", abs(A - B)),
        ("a^-1", "a^-1", 1 / A),
        ("a^0.5", "a^0.5", A**0.5),
        ("I(-a^2)", "I(-a^2)", -(A**2)),
        ("I(a^b^c)", "a^(b^c)", A ** (B**C)),
        ("I(a-b-c)", "I(a - b - c)", A - B - C),
        ("I(a/b*c)", "I(a / b * c)", A / B * C),
        ("I(a<1.5)", "I(a < 1.5)", A < 1.5),
        ("center(a)", "center(a)", A - A.mean()),
        ("scale(log(a))", "scale(log(a))", (np.log(A) - np.log(A).mean()) / np.log(A).std(ddof=1)),
        ("log(`GDP (US$)`)", "log(GDP (US$))", np.log(B)),
        ("flag", "flag", A > 1.5),
        ("day", "day", DAYS),
    ],
)
def test_terms(written, name, values):
    fit = lw.ols(f"y ~ {written}", DATA)
    assert list(fit.coef) == ["Intercept", name]
    close(fit.coef, np.linalg.lstsq(with_constant(values), Y)[0])
    close(fit.test(f"{name} = 0").p_value, fit.p_value[name])


def test_the_left_side_is_arithmetic():
    close(lw.ols("y - 2 * b ~ a", DATA).coef, np.linalg.lstsq(with_constant(A), Y - 2 * B)[0])


def test_a_dot_leaves_out_what_is_spoken_for():
    data = {name: DATA[name] for name in ("a", "y", "b", "c", "g", "flag")}
    assert list(lw.ols("log(y) ~ . - b", data, weights="c", cluster="g").coef) == ["Intercept", "a", "flag"]


def test_the_base_level():
    def dummies(side, data=DATA, **options):
        return list(lw.ols(f"y ~ {side}", data, **options).coef)[1:]

    assert dummies("g") == dummies("factor(g)") == ["g[q]", "g[r]"]
    assert dummies("C(g, ref='q')") == ["g[p]", "g[r]"]
    assert dummies("g", where="g != 'p'") == ["g[r]"]
    assert dummies("g", pd.DataFrame({"y": Y, "g": pd.Categorical(G, ["s", "r", "q", "p"])})) == ["g[q]", "g[p]"]
    assert dummies("C(n)", {"y": Y, "n": np.arange(40) % 3 * 4 + 2}) == ["n[6]", "n[10]"]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("a > 1.5 & g == 'q' | b < 1.2", (A > 1.5) & (G == "q") | (B < 1.2)),
        ("not a > 1.5 and g != 'q'", (A <= 1.5) & (G != "q")),
        ("1.2 < a <= 1.8", (A > 1.2) & (A <= 1.8)),
        ("'p' != g", G != "p"),
        ("flag", A > 1.5),
        ("flag == False", A <= 1.5),
        ("day >= '2019-06-01'", DAYS >= 18_048),
        ("!(gap > 1.5)", (A <= 1.5) & (G != "p")),
        ("gap > 1.5 | b > 1.5", (A > 1.5) & (G != "p") | (B > 1.5)),
    ],
)
def test_where(where, rows):
    fit = lw.ols("y ~ 1", DATA | {"gap": np.where(G == "p", np.nan, A)}, where=where)
    close([fit.n, fit.coef["Intercept"]], [rows.sum(), Y[rows].mean()])


@quick
@given(combined(["+", "-", "*", "/"], "({})", "-{}", "({})**2", "abs({})"))
def test_arithmetic_is_pythons(text):
    with np.errstate(all="ignore"):
        expected = eval(text, {"a": A, "b": B, "c": C})
    if np.isfinite(expected).all():
        close(lw.ols(f"{text} ~ 1", DATA, vcov="classical").fitted[0], expected.mean(), 1e-9, 1e-12)


@quick
@given(combined(["+", "-", "*", "/", "^", "<", "&", "|", ":"], "({})", "-{}", "!{}", "log({})"))
def test_printing_and_parsing_again_gives_the_same_tree(text):
    def shape(node):
        return node.kind, node.word, node.operators, [shape(operand) for operand in node.operands]

    tree = parse(text, "formula")
    assert shape(parse(spell(tree), "formula")) == shape(tree)


@quick
@given(combined(["+", "*", ":"], "({})"))
def test_expansion_gives_formulaics_terms(side):
    expected = model_matrix(f"0 + {side}", pd.DataFrame({"a": A, "b": B, "c": C})).columns
    found = [term.name for term in parse_formula(f"y ~ {side}").terms]
    assert sorted(sorted(name.split(":")) for name in found) == sorted(sorted(name.split(":")) for name in expected)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ (a + b)^2", "ambiguous"),
        ("y ~ a | log(b)", "columns to absorb"),
        ("y ~ a | g - flag", "columns to absorb"),
        ("y ~ a | g | flag", r"one \|"),
        ("y ~ a | flag[g == 'x']", "column of numbers"),
        pytest.param("y ~ a | " + " + ".join(f"v{j}" for j in range(17)), "At most 16", id="many effects"),
        ("y ~ flagg", "Did you mean 'flag'"),
        ("y ~ a + y", "both sides"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ C(g, ref='z')", "no level 'z'"),
        ("y ~ print(a)", "no function 'print'"),
        ("y ~ [a ~ b]", "with iv"),
        ("y ~ a + * b", r"\n  y ~ a \+ \* b\n {10}\^"),
        pytest.param("y ~ " + "(" * 101 + "a" + ")" * 101, "100 levels", id="deep"),
        pytest.param("y ~ a" + " " * 100_000, "100,000", id="long"),
        pytest.param("y ~ " + "*".join(f"v{j}" for j in range(40)), "5,000", id="wide"),
    ],
)
def test_refusals(formula, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.ols(formula, DATA)


def test_the_deepest_formula_allowed_can_be_fitted():
    close(lw.ols("y ~ " + "abs(0 + " * 100 + "a" + ")" * 100, DATA).coef, lw.ols("y ~ a", DATA).coef)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clustr": "g"}, "Did you mean 'cluster'"),
        ({"vcov": "clasical"}, "Did you mean 'classical'"),
        ({"vcov": "CR2"}, "needs clusters"),
        ({"vcov": "HC1", "cluster": "g"}, "ignore the clusters"),
        ({"vcov": "HC1", "lags": 2}, "HAC"),
        ({"level": 100}, "level"),
        ({"threads": 0}, "threads"),
        ({"weights": A}, "name of a column"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.ols("y ~ a", DATA, **options)
