"""The calls under each result give that result again."""

import base64

import polars as pl
import pytest
from app.user import numbers_in

import leastwise as lw


def assert_calls_give_the_numbers(user, part):
    shown = numbers_in(user.shown(part))
    assert len(shown) > 2
    for printed in user.run_calls(part):
        assert shown <= numbers_in(printed), printed


def assert_calls_draw_the_picture(user, part, name):
    """Each call is run alone, for an SVG file in place of its PNG, which must be the very image on the page."""
    shown = base64.b64decode(user.part(part).locator("img").get_attribute("src").partition(",")[2])
    for kind in ("python", "shell"):
        user.part(part).locator(f"code.{kind}").evaluate(
            "(code, kind) => code.textContent = code.textContent.replace('.png', `-${kind}.svg`)", kind
        )
    user.run_calls(part)
    assert [(user.folder / f"{name}-{kind}.svg").read_bytes() for kind in ("python", "shell")] == [shown, shown]


@pytest.fixture
def wages(user):
    """A file as a European spreadsheet saves it, with a space in its name and in a column's."""
    table = lw.example("cps1985").rename({"education": "years at school"})
    table.write_csv(user.folder / "my wages.csv", separator=";", decimal_comma=True)
    user.choose_file(user.folder / "my wages.csv")
    return user


def test_on_the_screen_of_the_data(wages):
    wages.click("Data")
    wages.unfold("How the file is read")
    wages.type("Missing value", "18")
    assert_calls_give_the_numbers(wages, "description")
    wages.select("Column", "years at school")
    assert_calls_draw_the_picture(wages, "histogram", "histogram")
    wages.open_example("caschool")
    assert_calls_give_the_numbers(wages, "codebook")


def test_on_the_screen_of_the_model(wages):
    wages.type("Formula", "log(wage) ~ `years at school` + gender")
    wages.unfold("More: estimator")
    wages.type("Cluster", "occupation", "combobox")
    wages.type("Use rows where", 'age > 25 & region != "south"')
    wages.type("Confidence level", "0.9")
    wages.type("Hypothesis", "`years at school` = 0.1")
    wages.type("years at school", "12, 16")
    wages.type("gender", "female", "combobox")
    for part in ("estimates", "words", "test", "prediction", "working"):
        assert_calls_give_the_numbers(wages, part)
    scoreboard = wages.part("checks").locator("summary small").all_inner_texts()
    for printed in wages.run_calls("checks"):
        assert all(gist in printed for gist in scoreboard)
    wages.select("Picture", "influence")
    assert_calls_draw_the_picture(wages, "plot", "plot")


@pytest.mark.parametrize("working", ["Analysis of variance", "Average slopes", "Sensitivity to an omitted variable"])
def test_of_the_further_results(user, working):
    user.fit("caschool", "testscr ~ str + elpct")
    user.select("Show", working)
    assert_calls_give_the_numbers(user, "working")


def test_of_another_estimator(user):
    user.fit("truncated", "Y ~ X")
    user.unfold("More: estimator")
    user.find("combobox", "Estimator").select_option("truncated")
    user.type("Upper", "1500")
    assert "1500" in user.shown("estimates")
    assert_calls_give_the_numbers(user, "estimates")


def test_on_the_screen_of_the_table(wages):
    wages.type("Formula", "wage ~ age")
    wages.click("Keep in table")
    wages.fit("cps1985", "wage ~ age | occupation")
    wages.click("Keep in table")
    wages.click("Table")
    wages.type("Heading of model 2", 'It\'s "within"')
    wages.select("Below each estimate", "p value")
    wages.click("Stars", "checkbox")
    assert_calls_give_the_numbers(wages, "table")


def test_on_the_screen_of_an_experiment(user):
    user.click("Experiments")
    user.select("Experiment", "Outliers")
    user.type("Mistake in y", "-12.5", "spinbutton")
    user.click("New samples")
    shown = numbers_in(user.find("group", "The numbers of the simulation").inner_text())
    assert {"1,000", "-12.5", "2"} <= shown
    for printed in user.run_calls("experiment"):
        assert shown == numbers_in(printed)


def test_on_the_screen_of_the_line(user):
    user.click("The line")
    user.click("My line", "checkbox")
    user.click("Means and sums", "checkbox")
    user.find("application", "Scatter of the points").press("Shift+ArrowUp")
    user.settle()
    assert pl.read_csv(user.download("points.csv")).shape == (10, 2)
    shown = numbers_in(" ".join(user.page.locator("dd").all_inner_texts()))
    assert len(shown) > 12
    for printed in user.run_calls("scatter"):
        assert shown <= numbers_in(printed)


@pytest.mark.parametrize("method", ["wild", "permutation"])
def test_of_a_test_by_resampling(wages, method):
    wages.type("Formula", "wage ~ union")
    wages.type("Hypothesis", "union[yes] = 0")
    wages.unfold("Bootstrap or permutation")
    wages.part("test_form").get_by_role("combobox", name="Method").select_option(method)
    wages.settle()
    assert method in wages.shown("test")
    assert_calls_give_the_numbers(wages, "test")


def test_of_the_balance_table(wages):
    wages.click("Data")
    wages.select("Groups to compare", "union")
    assert "Joint" in wages.shown("balance")
    assert_calls_give_the_numbers(wages, "balance")


def test_of_the_figure_and_the_slopes_of_the_kept_models(wages):
    for formula in ("wage ~ age", "wage ~ age * union"):
        wages.type("Formula", formula)
        wages.click("Keep in table")
    wages.click("Table")
    assert_calls_draw_the_picture(wages, "figure", "coefficients")
