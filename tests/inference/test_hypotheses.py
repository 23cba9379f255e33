"""Hypotheses written as text, and the delta method."""

import numpy as np
import pytest
from naive import Dense, array, close, f_numbers, regression, with_constant
from scipy import stats

import leastwise as lw
from leastwise.inference.hypotheses.functions import FunctionEvaluator

_, DATA, _ = regression(0, 90)
X, Z, LEVEL = DATA["x0"], DATA["x1"], np.arange(90) % 3
DATA |= {"x": X, "z": Z, "g": np.array(["a", "b c", "d-1"])[LEVEL]}
FIT = lw.ols("y ~ x + x^2 + log(z) + g + x:z", DATA)
DENSE = Dense(with_constant(X, X**2, np.log(Z), LEVEL == 1, LEVEL == 2, X * Z), DATA["y"])
E = np.eye(7)


@pytest.mark.parametrize(
    ("text", "contrast", "null"),
    [
        ("x", E[1], 0),
        ("x == -2", E[1], -2),
        ("1e-1 = x", -E[1], -0.1),
        ("x^2 = 0", E[2], 0),
        ("x ** 2 = 0", E[2], 0),
        ("`x^2` = I(x^2) / 2", E[2] / 2, 0),
        ("(Intercept) + 2 * x = 3 - log( z )", E[0] + 2 * E[1] + E[3], 3),
        ("g[b c] = g[d-1]", E[4] - E[5], 0),
        ("-(x:z - 1) / 4 = 2^2", -E[6] / 4, 3.75),
        ("x = 1, 2 * x = 2", E[1], 1),
    ],
)
def test_one_restriction(text, contrast, null):
    found, estimate = FIT.test(text, level=90), contrast @ DENSE.coef - null
    se, (df,) = np.sqrt(contrast @ DENSE.variance("HC2") @ contrast), DENSE.df([contrast])
    close([found.estimate, found.std_error, found.df], [estimate, se, df])
    close([found.conf_low, found.conf_high], stats.t.interval(0.9, df, estimate, se))
    tails = stats.t.cdf(estimate / se, df), stats.t.sf(estimate / se, df)
    close([FIT.test(text, side).p_value for side in ("less", "greater", "two-sided")], [*tails, 2 * min(tails)])


@pytest.mark.parametrize(
    ("text", "contrasts", "null"),
    [
        ("x = 1, x^2 = 0", E[1:3], [1, 0]),
        ("x = x^2 = 0", E[1:3], 0),
        ("g", E[4:6], 0),
        ("C(g) = 1", E[4:6], 1),
        ("g, x:z", E[4:], 0),
        ("x = 0, x^2 = 0, x = x^2", E[1:3], 0),
    ],
)
@pytest.mark.parametrize("vcov", ["classical", "HC2", "HC3"])
def test_joint(vcov, text, contrasts, null):
    found = FIT.with_vcov(vcov).test(text, method="hotelling")
    close(f_numbers(found), DENSE.wald(contrasts, vcov, np.array(null)))
    assert found.df_num == len(contrasts)


def test_large_sample_tests():
    fit = FIT.with_vcov(df="normal")
    close(fit.p_value, 2 * stats.norm.sf(np.abs(DENSE.coef) / DENSE.se("HC2")))
    gap = DENSE.coef[4:6]
    close(fit.test("g").p_value, stats.chi2.sf(gap @ np.linalg.solve(DENSE.variance("HC2")[4:6, 4:6], gap), 2))


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("-x / (2 * `x^2`)", lambda b: -b[1] / (2 * b[2])),
        ("100 * (exp(g[b c]) - 1)", lambda b: 100 * (np.exp(b[4]) - 1)),
        ("x * log(z) * Intercept", lambda b: b[1] * b[3] * b[0]),
        ("(x)^3 + 2^x", lambda b: b[1] ** 3 + 2 ** b[1]),
        ("(5 + x)^Intercept", lambda b: (5 + b[1]) ** b[0]),
        ("abs(x - 50)", lambda b: 50 - b[1]),
        ("log(9 + x) + log2(9 + x) * log10(9 + x)", lambda b: np.log(t := 9 + b[1]) + np.log2(t) * np.log10(t)),
        ("sqrt(9 + x) / log1p(9 + x:z)", lambda b: np.sqrt(9 + b[1]) / np.log(10 + b[6])),
    ],
)
def test_the_delta_method_against_complex_steps(text, function):
    gradient = array([function(DENSE.coef + 1e-30j * step).imag * 1e30 for step in E])
    found, se = FIT.estimate(text), np.sqrt(gradient @ DENSE.variance("HC2") @ gradient)
    close([found.estimate, found.std_error, found.df], [function(DENSE.coef), se, *DENSE.df([gradient])])
    close(FIT.test(f"{text} = 1").statistic, (function(DENSE.coef) - 1) / se)


@pytest.mark.parametrize("unit", [1e-15, 1e-6, 1e6, 1e15])
def test_joint_tests_do_not_depend_on_units(unit):
    plain, scaled = (lw.ols("y ~ x + z", DATA | {"x": X * u}) for u in (1, unit))
    close(f_numbers(scaled.test(f"{unit} * x = z, z = 1")), f_numbers(plain.test("x = z, z = 1")))
    close(f_numbers(scaled.test("x = z, z = 0")), f_numbers(plain.f_test))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 0, x = 1", "contradict"),
        ("x - x = 0", "does not depend"),
        ("x > 0", "alternative"),
        ("Intercep = 0", "Did you mean 'Intercept'"),
        ("g + x = 0", "several dummies"),
        ("x / 0 = 1", "no finite value"),
        ("", "empty"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        FIT.test(text)


def test_a_joint_test_has_no_sides():
    with pytest.raises(lw.LeastwiseError, match="one restriction"):
        FIT.test("g", "less")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("x == 1", "x = 1"), ("I(g == 'a') == x == 0", "I(g == 'a') = x = 0"), ("I(g == 'a')", "I(g == 'a') = 0")],
)
def test_a_hypothesis_prints_as_an_equation_however_it_is_typed(typed, meant):
    row = np.arange(30)
    fit = lw.ols("y ~ x + I(g == 'a')", {"y": np.sin(row), "x": row, "g": list("abc") * 10})
    assert str(fit.test(typed)) == str(fit.test(meant))
    assert str(fit.test(typed)).startswith(f"Test of {meant} (")


def test_the_names_on_offer_come_in_a_fixed_order():
    fit = lw.ols("wage ~ cut(age, 30) + cut(education, 12) + cut(experience, 10)", lw.example("cps1985"))
    families = FunctionEvaluator(fit.model.estimates, "").families
    assert list(families) == [
        "age",
        "cut(age, 30)",
        "cut(education, 12)",
        "education",
        "cut(experience, 10)",
        "experience",
    ]
