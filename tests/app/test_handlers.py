"""Every control with good and bad values, without a browser. Nothing may end as a bug."""

import re

import pytest

import leastwise as lw
from leastwise import api, options
from leastwise.app import handlers
from leastwise.app.state import State
from leastwise.app.workspace import Source, Workspace

SCENARIOS = lw.simulate().scenarios
WAGES = {"data.id": "example:cps1985", "model.formula": "log(wage) ~ education + gender"}
JUNK = ("x", "0", "-1", "2.5", "1e400", "nan", "none", "9" * 30, "a=b", "1,2", "`", "gender")


@pytest.fixture(autouse=True)
def _no_traceback(capsys):
    yield
    assert capsys.readouterr().err == ""


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def draw(workspace, values, *names):
    return handlers.draw(workspace, State(values), names)["parts"]


def html(workspace, values, name):
    answer = draw(workspace, values, name)[name]
    assert "html" in answer, answer
    return answer["html"]


def act(workspace, values, name, argument=""):
    changes = handlers.act(workspace, State(values), name, argument)["changes"]
    return {name: value for name, value in (values | changes).items() if value is not None}


def test_every_part_is_on_the_page_and_can_be_drawn_from_nothing(workspace):
    assert set(re.findall(r'id="(\w+)" class="part"', handlers.page())) == set(handlers.PARTS)
    assert all("html" in answer for answer in draw(workspace, {}, *handlers.PARTS).values())


@pytest.mark.parametrize(
    ("values", "form", "result"),
    [
        ({"data.id": "example:cps1985"}, "reading_form", "source"),
        (WAGES, "histogram_form", "histogram"),
        (WAGES, "test_form", "test"),
        (WAGES | {"predict.at.education": "12", "predict.at.gender": "male"}, "predict_form", "prediction"),
        *((WAGES | {"model.estimator": name}, "model_form", "estimates") for name in api.ESTIMATORS),
        ({"lab.scenario": "truncation", "lab.truncation.n": "30"}, "experiment_form", "experiment"),
        ({"line.mine": "on"}, "line_form", "scatter"),
    ],
)
def test_any_text_in_any_control_gives_a_result_or_a_sentence(workspace, values, form, result):
    names = set(re.findall(r'<(?:input|select)[^>]* name="([^"]+)"', html(workspace, values, form)))
    assert names
    for name in names:
        for text in JUNK:
            draw(workspace, values | {name: text}, form, result)


def test_any_text_in_the_tables_controls_gives_a_table_or_a_sentence(workspace):
    values = act(workspace, WAGES, "keep_model")
    for name in set(re.findall(r' name="([^"]+)"', html(workspace, values, "table_form"))):
        for text in JUNK:
            draw(workspace, values | {name: text}, "table_form", "table")


@pytest.mark.parametrize("kind", options.PLOT_KIND["kind"].choices)
def test_every_kind_of_plot_is_drawn_or_refused_at_its_list(workspace, kind):
    answer = draw(workspace, WAGES | {"plot.kind": kind}, "plot")["plot"]
    assert "<img" in answer["html"] if kind != "event" else answer["refusal"]["section"] == "plot"


@pytest.mark.parametrize(
    ("example", "settings"),
    [
        ("cigarettes", {"formula": "log(packs) ~ [log(price) ~ tax]", "cluster": ["state"]}),
        ("caschool", {"formula": "testscr ~ str", "estimator": "fgls"}),
        ("caschool", {"formula": "testscr ~ str", "estimator": "eiv", "reliability": ["str=0.8"]}),
        ("grunfeld", {"formula": "invest ~ lag(value) | firm", "panel": "firm", "time": "year"}),
        ("cps1985", {"formula": "wage ~ .", "sampling_weights": "age"}),
        ("cps1985", {"formula": "wage ~ 1"}),
    ],
)
def test_every_part_of_other_models_is_drawn(workspace, example, settings):
    values = {"data.id": f"example:{example}"} | {f"model.{name}": value for name, value in settings.items()}
    answers = draw(workspace, act(workspace, values, "keep_model"), *handlers.PARTS)
    assert [name for name, answer in answers.items() if "html" not in answer] == []


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_slider_of_a_scenario_goes_to_both_ends(workspace, name):
    entry = SCENARIOS[name]
    ends = {key: each["choices"] or (each["stops"][0], each["stops"][-1]) for key, each in entry["parameters"].items()}
    for key, values in (ends | {"n": (entry["sizes"][0], entry["sizes"][-1])}).items():
        for value in values:
            text = value if isinstance(value, str) else f"{value:g}"
            assert "<svg" in html(workspace, {"lab.scenario": name, f"lab.{name}.{key}": text}, "experiment")


def test_a_file_is_read_once(workspace, saved):
    path = saved(lw.example("caschool").write_csv())
    values = act(workspace, {}, "open_data", workspace.add(Source(str(path), "schools.csv")))
    path.unlink()
    answers = draw(workspace, values | {"model.formula": "testscr ~ str"}, *handlers.PARTS)
    assert all("html" in answer for answer in answers.values())
    assert "line 2" in answers["rows"]["html"]


def test_a_file_that_waits_is_taken_up_once_it_can_be_read(workspace, saved):
    identifier = workspace.add(Source(str(saved("y,x\n1,2\n3,5\n4,4\n")), "data.csv"))
    waiting = WAGES | {"incoming.id": identifier, "incoming.skip": "50"}
    assert "Use this file" not in html(workspace, waiting, "incoming")
    waiting["incoming.skip"] = "0"
    assert "Use this file" in html(workspace, waiting, "incoming")
    assert act(workspace, waiting, "accept_incoming") == {"data.id": identifier, "data.skip": "0"}


def test_a_click_goes_on_from_a_half_typed_formula(workspace):
    values = act(workspace, WAGES | {"model.formula": "wage ~ age + "}, "toggle_regressor", "gender")
    assert values["model.formula"] == "wage ~ age + gender"


def test_a_refused_model_cannot_be_kept_or_downloaded(workspace):
    state = State(WAGES | {"model.formula": "wage ~ nothing"})
    assert "refusal" in handlers.act(workspace, state, "keep_model", "")
    assert "refusal" in handlers.download(workspace, state, "report_file", "")


def test_a_bug_gives_one_line_with_its_traceback_in_the_terminal(workspace, monkeypatch, capsys):
    monkeypatch.setattr(api.Fit, "explain", lambda fit: 1 / 0)
    answers = draw(workspace, WAGES, "words", "estimates")
    assert "terminal" in answers["words"]["refusal"]["message"]
    assert "html" in answers["estimates"]
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "part", "control"),
    [
        ({"model.formula": "wage ~ edu", "model.where": "age > 30"}, "estimates", "model.formula"),
        ({"model.where": "age > 300", "model.level": "0.9"}, "estimates", "model.where"),
        ({"model.where": "agee > 30"}, "estimates", "model.where"),
        ({"predict.at.education": "much", "predict.at.gender": "male"}, "prediction", "predict.at.education"),
        ({"predict.at.education": "12", "predict.at.gender": "mal"}, "prediction", "predict.at.gender"),
    ],
)
def test_a_refusal_names_the_control_at_fault(workspace, values, part, control):
    assert draw(workspace, WAGES | values, part)[part]["refusal"]["control"] == control


def test_a_click_does_not_guess_at_a_formula_with_a_slip(workspace):
    state = State(WAGES | {"model.formula": "wage ~ education age + gender"})
    assert "refusal" in handlers.act(workspace, state, "toggle_regressor", "union")


def test_a_mended_file_keeps_the_model_and_the_table_tells_of_the_earlier_one(workspace, saved):
    first, again, mended = (
        workspace.add(Source(str(saved(f"y,x\n1,2\n3,5\n4,4\n{last},9\n", name)), "d.csv"))
        for name, last in (("a", 7), ("b", 7), ("c", 6))
    )
    assert first == again != mended
    values = act(
        workspace, act(workspace, {"data.id": first, "model.formula": "y ~ x"}, "keep_model"), "open_data", mended
    )
    assert values["model.formula"] == "y ~ x"
    assert "model 1 has been replaced" in html(workspace, values, "table")


def test_a_labelled_file_shows_its_codes_and_cannot_change_under_the_page(workspace, tmp_path):
    import pyreadstat

    path = tmp_path / "folder" / "wages.dta"
    path.parent.mkdir()
    rows = lw.example("cps1985").select("wage", "education").to_pandas()
    labels = {"education": {12: "high school"}}
    pyreadstat.write_dta(rows, path, variable_value_labels=labels)
    values = act(workspace, {}, "open_data", workspace.add(Source(str(path), "wages.dta")))
    pyreadstat.write_dta(rows[:100], path, variable_value_labels=labels)
    assert "534 used" in html(workspace, values | {"model.formula": "wage ~ education"}, "estimates")
    assert "12 is high school" in html(workspace, values, "columns")
    assert "12 (high school)" in html(workspace, values, "rows")


def test_an_event_study_needs_no_regressor(workspace):
    options = {"estimator": "event_study", "panel": "state", "time": "year", "first_treated": "first"}
    values = {"data.id": "example:guns", "model.formula": "log(violent) ~ "}
    assert "event[0]" in html(workspace, values | {f"model.{key}": text for key, text in options.items()}, "estimates")


def test_a_level_with_a_comma_is_one_value(workspace, saved):
    path = saved('y,town\n1,"Paris, TX"\n3,"Paris, TX"\n5,Rome\n8,Rome\n')
    values = {"data.id": workspace.add(Source(str(path), "d.csv")), "model.formula": "y ~ town"}
    assert "2.000" in html(workspace, values | {"predict.at.town": "Paris, TX"}, "prediction")
