"""A table's own rows, spans and labels."""

import csv
import io
import json
import pickle
import re

import docx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app

NAMES = {"x": "Size", "z": "Zeal", "v": "Value", "g": "Group", "y": "Yield"}


def cells(table):
    return [re.split(r"\s{2,}", line.strip()) for line in table.render().splitlines()]


def flat(table):
    return " ".join(table.render().split())


@pytest.fixture(scope="module")
def panel(data):
    return data.assign(t=np.arange(len(data)) // 20)


@pytest.fixture(scope="module")
def fits(data):
    return [lw.ols(formula, data, cluster="firm") for formula in ("y ~ x", "y ~ x + z", "v ~ x + z")]


@pytest.mark.parametrize(
    ("term", "more", "label"),
    [
        ("x^2", {}, "Size²"),
        ("I(v^-1)", {}, "Value⁻¹"),
        ("v^0.5", {}, "Value^0.5"),
        ("log(v)^2", {}, "log(Value)²"),
        ("log(v)^2", {"log(v)": "Log value"}, "Log value²"),
        ("I((x - 1)^3)", {}, "(Size − 1)³"),
        ("I(x / (v + w))", {}, "Size / (Value + w)"),
        ("I(x < 0):z", {}, "(Size < 0) × Zeal"),
        ("center(x)", {}, "Size (centred)"),
        ("lag(x, 2)", {}, "Size (t − 2)"),
        ("lead(log(v))", {}, "log(Value) (t + 1)"),
        ("lag(x)^2", {}, "(Size (t − 1))²"),
        ("diff(log(v))", {}, "Δlog(Value)"),
        ("g", {}, "Group: b"),
        ("x:g", {}, "Size × Group: b"),
        ("x:g", {"g[b]": "Treated"}, "Size × Treated"),
        ("x:z", {"z:x": "Both"}, "Both"),
        ("poly(x, 3)", {}, "Size³"),
        ("cut(v, 3, 6)", {}, "Value: 3 to 6"),
        ("cut(v, 3, 6):x", {"cut(v, 3, 6)": "Band"}, "Band: 6 and up × Size"),
        ("spline(log(v), 3)", {}, "log(Value): spline 2"),
        ("spline(lag(x), 3)", {}, "Size (t − 1): spline 1"),
        ("C(lag(d))", {"d": "Dose"}, "Dose (t − 1): 1"),
        ("x:d", {}, "Size × d"),
        ("x + w^2", {}, "w^2"),
        ("x | g^d", {}, "Group × d effects"),
        ("x | g[v]", {}, "Group slopes on Value"),
    ],
)
def test_a_label_reaches_what_is_made_from_its_column(panel, term, more, label):
    fit = lw.ols(f"log(y) ~ {term}", panel, panel="firm", time="t", vcov="HC1")
    used = {name: text for name, text in NAMES.items() if re.search(rf"\b{name}\b", f"y {term}")}
    rows = cells(lw.table(fit, labels=used | more))
    assert rows[1] == ["log(Yield)"]
    assert label in [row[0] for row in rows]


def test_an_interaction_or_effect_is_one_row_however_it_is_written(data):
    pair = [lw.ols(formula, data) for formula in ("y ~ x * g | d^times", "y ~ g * x | times^d")]
    rows = cells(lw.table(pair, keep="g:x", digits=4))
    assert [row for row in rows if ":" in row[0] or "effects" in row[0]] == [
        *([f"x:g[{level}]", *[f"{pair[0].coef[f'x:g[{level}]']:.4f}"] * 2] for level in "bc"),
        ["d × times effects", "yes", "yes"],
    ]
    assert ["x:g dummies", "yes", "yes"] in cells(lw.table(pair, drop="g:x"))
    assert len(lw.plot_coefficients(pair).axes[0].get_yticks()) == 5


def test_hidden_dummies_and_absorbed_effects_share_a_row(data):
    three = [lw.ols(formula, data) for formula in ("y ~ x", "y ~ x + g", "y ~ x | g")]
    rows = cells(lw.table(three, keep="x"))
    assert [row for row in rows if row[0].startswith("g ")] == [["g effects", "no", "yes", "yes"]]


def test_a_file_s_labels_survive_saving(data, tmp_path):
    data.to_stata(tmp_path / "d.dta", variable_labels=NAMES | {"firm": "Company"}, write_index=False)
    lw.ols("y ~ x + x^2 + g", tmp_path / "d.dta", cluster="firm").save(tmp_path / "m.json")
    fit = lw.load(tmp_path / "m.json")
    assert all(part in flat(lw.table(fit, labels=True)) for part in ("Yield", "Size²", "Group: c", "by Company"))
    assert "Area²" in flat(lw.table(fit, labels=[True, {"x": "Area"}]))
    assert "Size" not in flat(lw.table(fit))
    assert "Zeal" not in (tmp_path / "m.json").read_text()
    assert "no variable labels" in str(lw.table(lw.ols("y ~ x", data), labels=True))


def test_what_is_common_is_said_once(fits, data):
    text = flat(lw.table(fits))
    assert "clustered by firm (CR2, 20 clusters), with Bell–McCaffrey degrees of freedom." in text
    assert text.count("lust") == 2
    mixed = lw.table([lw.ols("y ~ x", data, weights=w, vcov="classical", where="v > 2") for w in ("w", "v")])
    assert ["Weights", "w", "v"] in cells(mixed)
    assert flat(mixed).count("v > 2") == flat(mixed).count("classical") == 1


def test_stats_are_picked_ordered_and_renamed(fits, data):
    rows = cells(lw.table(fits, stats=["bic", "mean_outcome", "clusters", "first_stage"]))
    assert rows[11:15] == [
        ["BIC", *(f"{fit.summary().bic:.1f}" for fit in fits)],
        ["Mean of outcome", *(f"{data[name].mean():.3f}" for name in "yyv")],
        ["Clusters", "20", "20", "20"],
        rows[0],
    ]
    assert ["Plots", "120", "120", "120"] in cells(lw.table(fits, stats={"n": "Plots"}))
    assert "there is none" in flat(lw.table(lw.iv("y ~ [x ~ z]", data), stats="aic"))


def test_own_rows(fits):
    one, joint = fits[0].test("x = 1"), fits[1].test("x = 0, z = 0")
    table = lw.table(fits, stats=[], rows={"A": [True, None, np.int64(1200)], "B": "all", "C": [one, joint, 0.5]})
    assert cells(table)[11:16] == [
        ["A", "yes", "1,200"],
        ["B", "all", "all", "all"],
        ["C", f"{one.estimate:.3f}", f"F = {joint.statistic:.2f}", "0.500"],
        [f"({one.std_error:.3f})", "p < 0.0001"],
        [f"p = {one.p_value:.4f}"],
    ]
    assert ["C", "p_value", repr(one.p_value), repr(joint.p_value), ""] in csv.reader(io.StringIO(table.render("csv")))
    assert json.loads(json.dumps(table.to_dict()))["rows"]["C"][1]["df_num"] == 2


def test_spans_in_each_format(fits, tmp_path):
    table = lw.table(fits, spans={"": 1, "A heading longer than its two columns": 2}, stats=[])
    rule, top = table.render().splitlines()[:2]
    assert len(top) == len(rule)
    assert top.strip() == "- A heading longer than its two columns -"
    assert r"\cmidrule(lr){3-4}" in table.render("latex")
    assert re.search('colspan="2"[^>]*>A heading', table.render("html"))
    assert table.render("markdown").count("A heading") == table.render("csv").count("A heading") == 2
    table.save(tmp_path / "t.docx")
    assert [cell.grid_span for cell in docx.Document(tmp_path / "t.docx").tables[0].rows[0].cells] == [1, 1, 2, 2]


def test_only_what_is_marked_goes_into_latex_as_it_is(data):
    beta = lw.Latex(r"$\beta$", "beta")
    fit = lw.ols("y ~ x:z + x^2", data, cluster="firm")
    marked = {"title": beta, "notes": beta, "spans": {beta: 1}, "rows": {beta: beta}}
    table = lw.table({beta: fit}, labels={"x": beta, "z": "$5 & up", "firm": beta}, **marked)
    for same in (table, pickle.loads(pickle.dumps(table))):
        assert same.render("latex").count(r"$\beta$") == 9
        assert r"$\beta$ $\times$ \$5 \& up" in same.render("latex")
    assert "beta × $5 & up" in str(table)
    assert "\\" not in str(table)


@pytest.mark.parametrize("digits", [None, 2])
@pytest.mark.parametrize("below", ["std_error", "interval"])
def test_no_cell_has_a_program_s_exponent(data, digits, below):
    fit = lw.ols("y ~ I(x * 1000000) + I(v * 10000000000) + I(z / 100000000000000)", data)
    table = lw.table(fit, digits=digits, below=below, stars=[1e-6], rows={"p": 2e-30}, stats=["sigma"])
    for format in ("text", "markdown", "html", "latex"):
        assert not re.search(r"\de[-+]\d", table.render(format))
    assert all(part in table.render() for part in ("0.000001", "×10⁻¹¹", "×10⁻³⁰"))
    assert r"$\times$10$^{-30}$" in table.render("latex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stats": ["r_square"]}, "Did you mean 'r_squared'"),
        ({"rows": {"A": ["no", "yes"]}}, "a list of 3 cells"),
        ({"rows": {"A": [[1], 2, 3]}}, "A cell of rows holds"),
        ({"rows": ["A"]}, "rows takes"),
        ({"spans": {"A": 2, "B": 2}}, "cover 4 columns, and the table has 3"),
        ({"spans": {"A": [1, 2]}}, "number of columns"),
        ({"spans": "A"}, "spans takes"),
        ({"labels": pd.Series(NAMES)}, "labels takes"),
    ],
)
def test_refusals(fits, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.table(fits, **options)


def test_the_command_gives_python_s_table(fits, tmp_path):
    paths = [str(tmp_path / f"{index}.json") for index in range(3)]
    for fit, path in zip(fits, paths, strict=True):
        fit.save(path)
    flags = [
        "--stats",
        "aic,n",
        "--rows",
        'A=no, "a, b",',
        "--test",
        "z = 0",
        "--spans",
        "a = b=2",
        "--labels",
        "x=$x$",
    ]
    done = CliRunner().invoke(app, ["table", *paths, *flags, "--raw-latex", "--format", "latex"])
    rows = {"A": ["no", "a, b", None], "z = 0": [None, *(lw.load(path).test("z = 0") for path in paths[1:])]}
    expected = lw.table(fits, stats=["aic", "n"], rows=rows, spans={"a = b": 2}, labels={"x": lw.Latex("$x$")})
    assert done.stdout == expected.render("latex") + "\n"
    assert "Model 1 has no test of z = 0" in done.stderr


def test_a_missing_test_of_earlier_trends_has_its_reason():
    columns = {"panel": "state", "time": "year", "first_treated": "first"}
    study = lw.event_study("log(violent) ~ 1", lw.example("guns"), **columns, method="hotelling")
    assert ["Pre-trend p-value", "n/a"] in cells(lw.table(study))
    assert "is not estimable" in flat(lw.table(study))
