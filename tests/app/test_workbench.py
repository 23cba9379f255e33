"""The workbench, in a real browser."""

import re

import docx
import numpy as np
import polars as pl
import pytest
import served
from playwright.sync_api import expect

import leastwise as lw


@pytest.fixture
def schools(user):
    user.fit("caschool", "testscr ~ str")
    return user


def test_a_dropped_file_and_two_ticks_give_the_whole_result(user):
    text = lw.example("caschool").select("testscr", "str").write_csv()
    dropped = user.page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'schools.csv')); return data; }",
        text,
    )
    user.page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(user.part("estimates")).to_contain_text("Choose the outcome")
    user.tick("testscr", "outcome")
    user.tick("str", "regressor")
    assert "-2.2798" in user.shown("estimates")
    assert "2.28" in user.shown("words")
    assert "Errors unrelated to the regressors" in user.shown("checks")
    assert "Σ" in user.shown("working") or "∑" in user.shown("working")
    assert user.part("plot").locator("img").evaluate("image => image.naturalWidth") > 0
    expect(user.page.get_by_role("status")).to_contain_text("698.93 - 2.28 str")


def test_the_lectures_figures_are_reached_by_clicks(user):
    user.click(re.compile("^caschool"))
    user.tick("testscr", "outcome")
    user.tick("str", "regressor")
    user.select("Standard errors", "HC1")
    assert all(figure in user.shown("estimates") for figure in ("698.93", "(10.36)", "-2.2798", "(0.5195)", "-4.39"))


def test_the_chapters_figures_are_reached_by_keys_alone(user):
    def tab_to(name, role):
        target = user.find(role, name) if role else user.page.locator("summary:visible", has_text=name)
        for _ in range(60):
            user.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {name}")

    for name, role, key in (
        ("Examples", None, "Enter"),
        (re.compile("^example_5_2 "), "button", "Enter"),
        (re.compile("^X as regressor"), "checkbox", "Space"),
        (re.compile("^Y as outcome"), "checkbox", "Space"),
        ("Standard errors", "combobox", "ArrowDown"),
    ):
        tab_to(name, role)
        user.page.keyboard.press(key)
        user.settle()
    expect(user.find("combobox", "Standard errors")).to_be_focused()
    expected = lw.ols("Y ~ X", "example:example_5_2", vcov="classical")
    assert "classical" in user.shown("estimates")
    assert f"({expected.se['X']:.4f})" in user.shown("estimates")


def test_clicks_rewrite_the_formula_and_typing_moves_the_ticks(user):
    user.fit("cps1985", "wage ~ education")
    expect(user.find("checkbox", re.compile("^education as regressor"))).to_be_checked()
    user.from_menu("wage", "Take its log")
    user.from_menu("experience", "Add its square")
    user.from_menu("gender", "Interact with education")
    user.from_menu("occupation", "Absorb as fixed effects")
    assert (
        user.formula == "log(wage) ~ education + experience + I(experience^2) + gender + education:gender | occupation"
    )
    user.tick("education", "regressor")
    user.from_menu("experience", "Treat as categories")
    assert user.formula == "log(wage) ~ C(experience) + gender | occupation"
    user.type("Formula", "age ~ wage")
    assert user.page.locator(".tick :checked").evaluate_all("ticks => ticks.map(tick => tick.ariaLabel)") == [
        "wage as regressor, x",
        "age as outcome, y",
    ]


def test_quick_clicks_all_count(user):
    user.fit("cps1985", "wage ~ 1")
    user.page.locator("[data-action=toggle_regressor]").evaluate_all(
        "ticks => ticks.slice(1, 4).forEach(t => t.click())"
    )
    user.settle()
    assert user.formula == "wage ~ " + " + ".join(lw.example("cps1985").columns[1:4])


def test_a_checks_advice_is_applied_by_its_button(user):
    user.fit("caschool", "testscr ~ avginc")
    user.click("Show the residuals plot")
    expect(user.find("combobox", "Picture")).to_have_value("residuals")
    user.click("Add the square of avginc")
    assert user.formula == "testscr ~ avginc + avginc^2"
    user.unfold("Independent")
    user.click("Name the groups")
    expect(user.find("combobox", "Cluster")).to_be_focused()


def test_back_undoes_a_change_and_a_reload_loses_nothing(user, tmp_path):
    lw.example("cps1985").write_csv(tmp_path / "wages.csv")
    user.choose_file(tmp_path / "wages.csv")
    user.find("textbox", "Formula").press_sequentially("wage ~ age")
    user.settle()
    user.click("Keep in table")
    user.tick("education", "regressor")
    longer = user.shown("estimates")
    user.page.reload()
    user.settle()
    assert user.shown("estimates") == longer
    assert "#" not in user.page.url
    user.page.go_back()
    user.settle()
    assert user.formula == "wage ~ age"
    assert "education" not in user.shown("estimates")
    user.click("Table")
    assert "age" in user.shown("table")


@pytest.mark.parametrize(
    ("label", "text", "sentence"),
    [
        ("Formula", "testscr ~ stt", "Did you mean 'str'"),
        ("Formula", "testscr ~ str +* elpct", "^"),
        ("Confidence level", "0.05x", "level"),
        ("Use rows where", "str > 1000", "row"),
        ("Weights", "nothing", "'nothing'"),
    ],
)
def test_a_refusal_stands_beside_its_control_and_the_result_is_old(schools, label, text, sentence):
    schools.unfold("More: estimator")
    before = schools.find("textbox", label).input_value()
    schools.type(label, text)
    assert sentence in schools.refusal_beside(label)
    expect(schools.page.locator(".refusal")).to_have_count(1)
    expect(schools.page.get_by_role("alert")).not_to_be_empty()
    expect(schools.find("textbox", label)).to_be_focused()
    for part in ("estimates", "plot", "words", "checks", "working"):
        expect(schools.part(part)).to_contain_text("This result is old")
    for name in ("Keep in table", "Download Report", "Download the plot as PNG"):
        expect(schools.find("button", name)).to_be_disabled()

    schools.type(label, before)
    expect(schools.page.locator(".refusal, .old-mark")).to_have_count(0)
    expect(schools.find("button", "Keep in table")).to_be_enabled()


def test_a_refused_question_leaves_the_model_standing(schools):
    schools.type("Hypothesis", "stt = 0")
    assert "'stt'" in schools.refusal_beside("Hypothesis")
    schools.type("str", "twenty")
    assert "twenty" in schools.refusal_beside("str")
    expect(schools.find("button", "Keep in table")).to_be_enabled()


def test_a_half_typed_formula_is_no_error_until_a_pause(schools):
    schools.page.clock.install()
    schools.page.clock.pause_at(schools.page.evaluate("Date.now() / 1000") + 5)
    with schools.page.expect_response("**/draw"):
        schools.find("textbox", "Formula").fill("testscr ~ str + elp")
    expect(schools.page.locator("body.working")).to_have_count(0)
    expect(schools.page.locator(".refusal")).to_have_count(0)
    expect(schools.part("estimates")).to_have_attribute("aria-busy", "true")
    schools.page.clock.resume()
    expect(schools.page.locator(".refusal")).to_contain_text("'elp'")


def test_a_bad_file_loses_neither_the_data_nor_the_kept_models(schools, saved):
    schools.click("Keep in table")
    schools.choose_file(saved(b"PK\x03\x04 no workbook", "broken.xlsx"))
    expect(schools.part("incoming")).to_contain_text("'broken.xlsx'")
    assert "-2.2798" in schools.shown("estimates")
    schools.part("incoming").get_by_role("button", name="Dismiss").click()
    expect(schools.part("incoming")).to_be_empty()
    schools.click("Table")
    assert "-2.28" in schools.shown("table")


def test_the_sheet_is_chosen_in_place(user, tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        lw.example("anscombe").write_excel(book, "quartet")
        lw.example("grunfeld").write_excel(book, "firms")
    user.click("Data")
    user.choose_file(tmp_path / "book.xlsx")
    expect(user.part("source")).to_contain_text("11 rows")
    user.select("Sheet", "firms")
    user.click("Next")
    expect(user.part("rows")).to_contain_text("51 to 100 of 220")


def test_pasted_cells_are_data(user):
    user.click("Paste cells")
    user.page.get_by_role("dialog").get_by_role("textbox").fill("hours\tmark\n1\t52\n2\t61\n4\t70\n5\t68\n")
    user.click("Use these cells")
    user.type("Formula", "mark ~ hours")
    assert "4.1" in user.shown("estimates")
    assert lw.ols("mark ~ hours", user.download("pasted.txt")).coef["hours"] == pytest.approx(4.1)


def test_the_downloads_of_a_model(schools):
    beginnings = {"the plot as PNG": b"\x89PNG", "the plot as SVG": b"<?xml", "the plot as PDF": b"%PDF"}
    for name, beginning in {**beginnings, "Report": b"<!DOCTYPE"}.items():
        assert schools.download(name).read_bytes().startswith(beginning)
    rows = pl.read_csv(schools.download("Rows with residuals and leverage"))
    assert rows["leverage"].to_numpy() == pytest.approx(lw.ols("testscr ~ str", "example:caschool").leverage)


def test_kept_models_are_renamed_moved_reopened_and_removed(schools):
    schools.click("Keep in table")
    schools.fit("cps1985", "wage ~ age")
    schools.click("Keep in table")
    schools.click("Table")
    schools.type("Heading of model 1", "Schools")
    schools.click("Down: model 1")
    assert re.search(r"\(1\)\s+Schools", schools.shown("table"))
    (table,) = docx.Document(schools.download("Word")).tables
    assert "Schools" in [cell.text for row in table.rows for cell in row.cells]
    assert r"\toprule" in schools.download("LaTeX").read_text()

    schools.click("Copy for Word")
    expect(schools.page.get_by_role("alert")).to_have_text("Copied.")
    copied = schools.paste("text/html")
    assert all(words in copied for words in ("<table", "Schools", "border-top", "-2.28"))

    schools.click("Remove: model 1")
    schools.click("Reopen: model 1")
    assert "-2.2798" in schools.shown("estimates")


def test_the_code_is_copied_in_the_chosen_language(schools):
    calls = schools.find("group", "Code for the estimates")
    calls.get_by_role("button", name="Shell").click()
    calls.get_by_role("button", name="Copy").click()
    expect(schools.page.get_by_role("alert")).to_have_text("Copied.")
    assert schools.paste("text/plain") == 'leastwise ols "testscr ~ str" example:caschool'


def test_names_cells_and_file_names_stay_text(user, tmp_path):
    name = "<b id=planted>\"'&amp;"
    random = np.random.default_rng(1)
    levels = ["<i id=planted>", "</td><u id=planted>"] * 15
    path = tmp_path / "<s id=planted>.csv"
    pl.DataFrame({"y": random.normal(size=30), name: random.normal(size=30), "g": levels}).write_csv(path)
    user.choose_file(path)
    user.tick("y", "outcome")
    user.tick(name, "regressor")
    user.from_menu("g", f"Interact with {name}")
    assert name in user.shown("estimates")
    user.type("Hypothesis", "<q id=planted>")
    user.click("Keep in table")
    for screen in ("Data", "Table"):
        user.click(screen)
        expect(user.page.locator("#planted")).to_have_count(0)
    assert name in user.shown("table")


def test_the_commands_data_and_their_options_are_on_the_page(visit, saved):
    with served.serving(saved("y|x\n1|1\n2|-9\n4|3\n3|4\n7|5\n"), "--na", "-9") as server:
        user = visit(server)
        user.type("Formula", "y ~ x")
        assert "4 used" in user.shown("estimates")

        server.interrupt()
        user.type("Formula", "x ~ y")
        expect(user.page.locator("#notice")).to_contain_text("leastwise app")
        expect(user.part("estimates")).to_contain_text("This result is old")
        user.faults[:] = [fault for fault in user.faults if "ERR_CONNECTION_REFUSED" not in str(fault)]


def test_going_back_to_an_earlier_model_keeps_the_later_one(schools):
    schools.click("Keep in table")
    schools.tick("elpct", "regressor")
    schools.find("button", "Keep in table").dblclick()
    schools.settle()
    schools.page.go_back()
    schools.settle()
    assert schools.formula == "testscr ~ str"
    schools.click("Table")
    expect(schools.page.locator(".kept code")).to_have_text(["testscr ~ str", "testscr ~ str + elpct"])

    schools.find("button", "Up: model 2").press("Enter")
    expect(schools.find("button", "Up: model 1")).to_be_focused()
    schools.settle()
    schools.find("button", "Remove: model 1").dblclick()
    expect(schools.page.locator(".kept code")).to_have_text(["testscr ~ str"])
    schools.page.go_back()
    expect(schools.page.locator(".kept code")).to_have_count(2)


def test_a_late_click_does_not_overwrite_newer_typing(schools):
    def type_first(route):
        schools.find("textbox", "Formula").fill("testscr ~ str | county")
        route.continue_()

    schools.page.route("**/act", type_first, times=1)
    schools.find("checkbox", re.compile("^elpct as regressor")).click()
    expect(schools.find("textbox", "Formula")).to_have_value("testscr ~ str + elpct | county")


def test_a_refused_option_of_reading_can_be_mended_beside_the_model(schools):
    schools.click("Data")
    schools.unfold("How the file is read")
    schools.type("Lines to skip", "x")
    schools.click("Model")
    assert "skip" in schools.refusal_beside("Lines to skip")
    schools.type("Lines to skip", "")
    assert "-2.2798" in schools.shown("estimates")
