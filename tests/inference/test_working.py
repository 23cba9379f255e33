"""The working is the chapter's, each line follows from its own numbers, and it ends at the fit's results."""

import ast
import json
import operator
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(8)
    n = 120
    frame = pd.DataFrame({"x": random.lognormal(size=n), "z": random.normal(50, 3, n), "w": random.uniform(0.5, 3, n)})
    frame["f"] = random.integers(1, 4, n)
    frame["unit"] = np.arange(n) // 8
    frame["year"] = np.arange(n) % 8
    frame["t"] = np.arange(n)
    frame["g"] = random.choice(list("abc"), n)
    frame["first"] = np.array([3, 5, np.nan])[frame.unit % 3]
    frame["copy"] = 2 * frame.z
    frame["y"] = 1 + frame.x - 0.3 * frame.z + frame.unit / 5 + random.normal(size=n) * (1 + frame.x / 2)
    return frame


FORMULAS = ["y ~ x", "y ~ 0 + x", "y ~ z + copy + x * g", "y ~ 0 + g + x", "y ~ x | unit", "y ~ x + z | unit + year"]
WEIGHTS = [
    {},
    {"weights": "w"},
    {"sampling_weights": "w"},
    {"freq_weights": "f"},
    {"weights": "w", "freq_weights": "f"},
]
BY_HAND = [{"vcov": name} for name in ("HC0", "HC1", "HC2", "HC3")]
BY_HAND += [{"vcov": name, "cluster": "unit"} for name in ("CR0", "CR1")]
READ_OFF = [{"cluster": "unit"}, {"cluster": ["unit", "year"]}, {"vcov": "jackknife"}, {"time": "t"}, {"lags": 2}]

OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def value_of(node):
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
    if isinstance(node, ast.UnaryOp):
        return -value_of(node.operand)
    return node.value


def assert_each_line_follows(text):
    """Do each printed sum on its printed numbers, and return how many there were."""
    one_line_each = re.sub(r"\n += ", " = ", text)
    sums = re.findall(r"= ([-\d(√][-+−×/√()\d.e ]*) = (-?[\d.e+-]+)$", one_line_each, re.MULTILINE)
    for arithmetic, result in sums:
        if arithmetic.startswith("√"):
            value = float(arithmetic.strip("√()")) ** 0.5
        else:
            value = value_of(ast.parse(arithmetic.replace("−", "-").replace("×", "*"), mode="eval").body)
        assert value == pytest.approx(float(result), rel=3e-4, abs=2e-5), arithmetic
    return len(sums)


def assert_ends_at_the_fit(fit, term):
    steps = fit.steps(term)
    worked = steps.to_dict()
    summary = fit.to_dict()
    for key, value in summary["coefficients"][term].items():
        assert worked[key] == (None if value is None else pytest.approx(value, rel=1e-7)), key
    for key in ("ss_total", "ss_explained", "ss_residual", "r_squared", "sigma"):
        assert worked[key] == pytest.approx(summary[key], rel=1e-9, abs=1e-12), key
    for other in worked["others"]:
        if other["name"] in summary["coefficients"]:
            assert other["coefficient"] == pytest.approx(fit.coef[other["name"]], rel=1e-7, abs=1e-10)
    assert worked["sum_x_residuals"] == 0
    assert assert_each_line_follows(str(steps)) >= 8
    return worked


def test_example_5_2_line_by_line():
    text = str(lw.ols("Y ~ X", lw.example("example_5_2"), vcov="classical").steps())
    results = {
        left: float(right) for left, right in re.findall(r"^  (\S+) = .* (\S+)$", text, re.MULTILINE) if "ᵢ" not in left
    }
    chapter = {"β̂₀": "4.3473024", "β̂₁": "0.9078149", "R²": "0.3687383", "SSR": "78.794", "σ̂²": "9.849", "σ̂": "3.138"}
    chapter |= {"var(β̂₁)": "0.176", "se(β̂₁)": "0.42", "t": "2.162", "p": "0.0626"}
    for symbol, figure in chapter.items():
        assert round(results[symbol], len(figure.partition(".")[2])) == float(figure)
    assert all(figure in text for figure in ("4.3473024", "0.9078149", "0.3687383", "2.306", "ε̂ᵢ = 0"))
    assert re.search(r"^1 +1\.0973 +4\.5982 +-2\.9435 +-3\.4174 +8\.6639 +10\.0590$", text, re.MULTILINE)


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("formula", FORMULAS)
def test_the_worked_variances_are_the_fits(data, formula, weights, any_blocks):
    for variance in BY_HAND:
        worked = assert_ends_at_the_fit(lw.ols(formula, data, **weights, **variance), "x")
        needs_matrices = variance["vcov"] == "HC2" and "sampling_weights" in weights
        assert worked["sandwich"]["is_by_hand"] != needs_matrices
    if "sampling_weights" not in weights:
        assert assert_ends_at_the_fit(lw.ols(formula, data, **weights, vcov="classical"), "x")["sandwich"] is None


@pytest.mark.parametrize("variance", READ_OFF, ids=str)
def test_a_variance_that_takes_matrices_says_that_its_factor_is_read_off(data, variance):
    fit = lw.ols("y ~ x + z", data, **variance)
    worked = assert_ends_at_the_fit(fit, "z")
    assert "read off the fit" in " ".join(str(fit.steps()).split())
    plain = {"vcov": "CR0", "cluster": "unit"} if "cluster" in variance else {"vcov": "HC0"}
    assert worked["sandwich"]["total"] == pytest.approx(lw.ols("y ~ x + z", data, **plain).se["z"] ** 2)


def test_other_terms_and_estimators(data):
    assert_ends_at_the_fit(lw.ols("y ~ x + g", data, df="normal", level=0.9), "Intercept")
    assert_ends_at_the_fit(lw.ols("y ~ x + g", data, where="z > 48"), "g[c]")
    assert_ends_at_the_fit(lw.fgls("y ~ x + z", data), "x")
    assert_ends_at_the_fit(lw.event_study("y ~ x", data, panel="unit", time="year", first_treated="first"), "event[1]")
    mean = lw.ols("y ~ 1", data).steps().to_dict()
    assert (mean["estimate"], mean["r_squared"]) == (pytest.approx(data.y.mean()), 0)


def test_many_rows_show_their_ends(data, any_blocks):
    worked = lw.ols("y ~ x", data, where="t > 0").steps().to_dict()
    assert [row["number"] for row in worked["rows"]] == [2, 3, 4, 5, 117, 118, 119, 120]
    assert worked["rows_left_out"] == 111
    assert len(lw.ols("y ~ x", data[:20]).steps().to_dict()["rows"]) == 20


def test_it_stops_where_the_fit_has_no_standard_error(data):
    assert "Every residual is 0" in str(lw.ols("copy ~ z", data).steps())
    lone = lw.ols("y ~ x + I(t == 3)", data)
    text = str(lone.steps("I(t == 3)"))
    assert "No robust standard error" in text
    assert "confidence interval" not in text
    assert_ends_at_the_fit(lone, "x")


def test_refusals(data, tmp_path):
    fit = lw.ols("y ~ z + copy + g", data)
    fit.save(tmp_path / "fit.json")
    refused = {
        "collinear": lambda: fit.steps("copy"),
        r"g\[b\]": lambda: fit.steps("g"),
        "digits": lambda: fit.steps(digits=-1),
        "End it in": lambda: fit.steps().save(tmp_path / "steps.docx"),
        "holds no rows": lw.load(tmp_path / "fit.json").steps,
        "iv is not": lw.iv("y ~ [x ~ w]", data).steps,
        "not after eiv": lw.eiv("y ~ x", data, reliability={"x": 0.9}).anova,
        "not to truncated": lw.truncated("y ~ x", data, upper=99).estimator_weights,
    }
    for words, call in refused.items():
        with pytest.raises(lw.LeastwiseError, match=words):
            call()


@pytest.fixture(scope="module")
def awkward(data):
    name = r"<b>$x_{1}$ \input{x} 50% & {n}"
    renamed = data.rename(columns={"x": name, "unit": "<i>#u"})
    options = {"weights": "w", "freq_weights": "f"}
    return [
        lw.ols(f"y ~ `{name}`", renamed).steps(),
        lw.ols(f"I(y / 1e7) ~ z + `{name}` | `<i>#u`", renamed, **options, vcov="CR1", cluster="<i>#u").steps(),
        lw.ols(f"y ~ z + `{name}`", renamed, **options, vcov="HC3").steps(digits=3),
    ]


def test_html_is_well_formed_and_names_stay_text(awkward):
    for steps in awkward:
        tags = {element.tag for element in ElementTree.fromstring(steps.html().replace("<br>", "<br/>")).iter()}
        assert {"math", "mfrac", "msqrt", "mover", "table"} <= tags
        assert not {"b", "i"} & tags


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_no_package(awkward, tmp_path):
    body = "\n".join(steps.render("latex") for steps in awkward)
    assert r"\input" not in body
    assert "U+" not in body
    (tmp_path / "main.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "main.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]


def test_the_commands(tmp_path):
    def run(*words):
        return CliRunner().invoke(app, [*words, "Y ~ X", "example:example_5_2"], catch_exceptions=False).stdout

    assert json.loads(run("steps", "--json", "--term", "X"))["sum_xx"] == pytest.approx(55.84805)
    assert "= 0.908\n" in run("steps", "--digits", "3")
    for ending, mark in ((".tex", r"\frac"), (".html", "<!DOCTYPE"), (".txt", "The slope")):
        run("steps", "-o", str(tmp_path / f"steps{ending}"))
        assert mark in (tmp_path / f"steps{ending}").read_text("utf-8")
    assert re.search(r"explained +1 +46\.026 +46\.026 +4\.673 +0\.063", run("anova", "--digits", "3"))


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ z + [x ~ w + f]", "y ~ [x ~ w] | unit"])
def test_the_estimators_weights_give_the_coefficient_for_any_outcome(data, formula, weights, any_blocks):
    estimator = lw.iv if "[" in formula else lw.ols
    row_weights = estimator(formula, data, **weights).estimator_weights("x")
    other_outcome = estimator(formula.replace("y ~", "sqrt(t) ~"), data, **weights)
    assert row_weights @ np.sqrt(data.t) == pytest.approx(other_outcome.coef["x"], rel=1e-8)
    assert row_weights @ data.x == pytest.approx(1)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "nested"),
    [
        ("y ~ g + z + x + x:z", ["1", "g", "g + z", "g + z + x", "g + z * x"]),
        ("y ~ x + z | unit", ["1", "C(unit)", "C(unit) + x", "C(unit) + x + z"]),
        ("y ~ 0 + x + z", ["0 + I(0 * x)", "0 + x", "0 + x + z"]),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of statsmodels, on the model with no regressor
def test_anova_is_statsmodels_comparison_of_nested_models(data, formula, nested, weights, tmp_path):
    references = [smf.wls(f"y ~ {right}", data, weights=data.w if weights else 1.0).fit() for right in nested]
    expected = sm.stats.anova_lm(*references)[["df_diff", "ss_diff", "F"]].to_numpy()[1:]
    lw.ols(formula, data, weights=weights).save(tmp_path / "fit.json")
    table = lw.load(tmp_path / "fit.json").anova()
    np.testing.assert_allclose([(term.df, term.sum_of_squares, term.statistic) for term in table.terms], expected)

    whole = references[-1]
    assert (table.explained.statistic, table.explained.p_value) == pytest.approx(
        (whole.fvalue, whole.f_pvalue), abs=0, rel=1e-6
    )
    assert table.terms[-1].p_value == pytest.approx(whole.pvalues.iloc[-1], abs=0, rel=1e-6)
    assert (table.residual.df, table.residual.sum_of_squares) == pytest.approx((whole.df_resid, whole.ssr))
    assert table.total.df == table.explained.df + table.residual.df


def test_anova_gives_no_classical_p_value_that_the_fit_disowns(data):
    for options in ({"cluster": "unit"}, {"sampling_weights": "w"}, {"time": "t"}):
        table = lw.ols("y ~ x + z", data, **options).anova()
        assert np.isnan(table.explained.p_value)
        assert f"own test ({table.f_test.vcov})" in str(table)
