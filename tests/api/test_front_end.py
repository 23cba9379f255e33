"""What a front end needs beside the verbs: notes as data, refusals with fields, and a file that stays open."""

import ast
import json
import pickle
import re
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise import api, cli
from leastwise.cli import app
from leastwise.errors import FormulaPlace

WAGES = lw.example("cps1985")


@pytest.fixture(scope="module")
def fit():
    return lw.ols("wage ~ education", WAGES)


def refusal_of(call):
    with pytest.raises(lw.LeastwiseError) as caught:
        call()
    return caught.value


def test_every_verb_of_the_package_is_in_the_interface():
    for name in set(lw.__all__) - {"LeastwiseError", "LeastwiseNote"}:
        assert name in api.__all__
        assert getattr(api, name) is getattr(lw, name)
    assert all(hasattr(api, name) for name in api.__all__)


def test_the_command_imports_only_the_public_interface():
    imported = set()
    for path in Path(cli.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = {name for name in imported if name.startswith("leastwise")}
    public = r"leastwise\.(cli\..+|app\.serve|__version__|(api|options|errors)(\.[^._][^.]*)?)"
    assert ours
    assert not [name for name in ours if not re.fullmatch(public, name)]


# Notes as data.


def test_predictions_hold_the_notes_that_predict_warns_of(fit):
    new = {"education": [12, 99, None]}
    with pytest.warns(lw.LeastwiseNote) as warned:
        table = fit.predict(new, "confidence")
    with warnings.catch_warnings(action="error"):
        predictions = fit.predictions(new, "confidence")
    assert predictions.table.equals(table)
    assert list(predictions.notes) == [str(warning.message) for warning in warned]
    assert {warning.filename for warning in warned} == {__file__}
    assert "Extrapolating" in predictions.text()
    assert "Extrapolating" in predictions.html()
    assert "Extrapolating" not in predictions.text(notes=False)


def test_predictions_have_the_command_s_json(fit, tmp_path):
    model = str(tmp_path / "model.json")
    new = str(tmp_path / "new.csv")
    fit.save(model)
    pl.DataFrame({"education": [12, 99, None], "id": [1, 2, 3]}).write_csv(new)
    printed = CliRunner().invoke(app, ["predict", model, new, "--json"], catch_exceptions=False).stdout
    assert lw.load(model).predictions(new).to_dict() == json.loads(printed)


def test_many_predictions_print_only_their_first_rows(fit):
    assert "These are the first 50 of 534 rows." in fit.predictions(WAGES).text()


def test_save_returns_the_notes_that_the_method_warns_of(tmp_path):
    exposed = lw.ols("y ~ x + alone", {"y": [1, 3, 2, 5, 4], "x": [1, 2, 3, 4, 6], "alone": [0, 0, 0, 0, 1]})
    with pytest.warns(lw.LeastwiseNote, match="leverage 1") as warned:
        exposed.save(tmp_path / "method.json")
    with warnings.catch_warnings(action="error"):
        notes = api.save(exposed, tmp_path / "function.json")
    assert notes == [str(warning.message) for warning in warned]
    assert (tmp_path / "method.json").read_text() == (tmp_path / "function.json").read_text()


@pytest.mark.parametrize(
    "make", [lambda fit: fit, lambda fit: fit.predictions(WAGES), lambda fit: lw.many(fit.formula, WAGES, by="sector")]
)
def test_the_facades_show_as_any_result_does(fit, make):
    result = make(fit)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert result.text() == repr(result)
    assert "<table" in result.html()
    assert list(result.notes) == []


# Refusals with fields.


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("vcov", "HC9"),
        ("cluster", 3),
        ("weights", ""),
        ("lags", -1),
        ("df", "none"),
        ("method", "wild"),
        ("level", 0.05),
        ("step", []),
        ("threads", 0),
        ("skip", -1),
        ("decimal", ";"),
        ("sep", "???"),
        ("encoding", "rot13"),
        ("date_format", "day first"),
        ("vcoov", "HC1"),
    ],
)
def test_a_refusal_names_the_option(option, value):
    refusal = refusal_of(lambda: lw.ols("wage ~ education", WAGES, **{option: value}))
    assert refusal.option == option
    assert refusal.place is None


@pytest.mark.parametrize(
    "option",
    ["headings", "spans", "keep", "drop", "order", "labels", "stats", "rows", "stars", "digits", "below", "notes"],
)
def test_a_table_s_refusal_names_the_option(fit, option):
    assert refusal_of(lambda: lw.table(fit, **{option: -3})).option == option


@pytest.mark.parametrize("option", ["kind", "bands", "noise", "truth", "names", "ax"])
def test_a_plot_s_refusal_names_the_option(fit, option):
    assert refusal_of(lambda: fit.plot(**{option: "???"})).option == option


def test_an_estimator_that_is_not_text_is_refused():
    assert refusal_of(lambda: api.fit_by_formula("wage ~ education", WAGES, {"estimator": 3})).option == "estimator"


def test_a_refusal_of_something_else_names_no_option():
    assert refusal_of(lambda: lw.ols("wage ~ schooling", WAGES)).option is None
    assert refusal_of(lambda: api.table_ending("rows.txt")).option is None


@pytest.mark.parametrize(
    ("text", "at_fault", "call"),
    [
        ("wage ~ education + $", "$", lambda fit, text: lw.ols(text, WAGES)),
        (f"wage ~ {'age + ' * 40}$", "$", lambda fit, text: lw.ols(text, WAGES)),
        ("age > $", "$", lambda fit, text: lw.ols("wage ~ education", WAGES, where=text)),
        ("education = $", "$", lambda fit, text: fit.test(text)),
    ],
)
def test_a_refusal_gives_the_place_of_its_caret(fit, text, at_fault, call):
    assert refusal_of(lambda: call(fit, text)).place == FormulaPlace(text, text.index(at_fault))


def test_the_fields_travel_between_processes():
    sent = lw.LeastwiseError("No.", option="where", place=FormulaPlace("x >", 3))
    received = pickle.loads(pickle.dumps(sent))
    assert (str(received), received.option, received.place) == ("No.", "where", ("x >", 3))


# A file that stays open.


@pytest.fixture
def csv(tmp_path):
    path = tmp_path / "wages.csv"
    rows = WAGES.with_columns(day=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(pl.len())))
    path.write_text("A title\n" + rows.write_csv(separator=";"))
    return path


@pytest.mark.parametrize(
    "call",
    [
        lambda data: lw.ols("log(wage) ~ education + sector", data, cluster="occupation", where="age > 20").tidy(),
        lambda data: lw.ols("wage ~ lag(education)", data, time="day").tidy(),
        lambda data: lw.ols("wage ~ education", data).with_vcov(cluster="occupation", data=data).tidy(),
        lambda data: lw.ols("wage ~ education", data).slopes(by="gender", data=data).tidy(),
        lambda data: lw.ols("wage ~ education", data).predict(data),
        lambda data: lw.many("wage ~ education", data, by="gender").tidy(),
        lambda data: pl.DataFrame(lw.correlations(data, ["wage", "age"]).values),
        lw.read,
    ],
)
def test_an_open_file_gives_the_file_s_answers_and_is_not_read_again(csv, call):
    expected = call(csv)
    opened = api.open_data(csv)
    csv.unlink()
    assert call(opened).equals(expected)


def test_an_open_file_keeps_its_notes_and_its_options(csv):
    opened = api.open_data(csv, sep=";")
    assert "skipped 1 line" in opened.notes[0]
    fitted = lw.ols("wage ~ education", opened, sep=";")
    assert fitted.notes == []
    assert fitted.model.origin == lw.ols("wage ~ education", csv, sep=";").model.origin
    assert refusal_of(lambda: lw.ols("wage ~ education", opened, sep=",")).option == "sep"


def test_an_open_file_keeps_its_labels(tmp_path):
    path = tmp_path / "labelled.dta"
    rows = pd.DataFrame({"y": [1.0, 3, 2, 5, 4], "x": [1.0, 2, 3, 4, 6]})
    rows.to_stata(path, write_index=False, variable_labels={"x": "Years at school"})
    assert "Years at school" in lw.table(lw.ols("y ~ x", api.open_data(path)), labels=True).text()


def test_only_a_file_is_opened():
    assert "takes a path" in str(refusal_of(lambda: api.open_data(WAGES)))
