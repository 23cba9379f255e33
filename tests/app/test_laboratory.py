"""The experiments and the line, in a real browser."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

import leastwise as lw

SCENARIOS = lw.simulate().scenarios


@pytest.fixture
def laboratory(user):
    user.click("Experiments")
    return user


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_has_a_screen_whose_first_sliders_go_to_both_ends(laboratory, name):
    entry = SCENARIOS[name]
    laboratory.select("Experiment", entry["title"])
    expect(laboratory.page.get_by_role("heading", level=1)).to_have_text(entry["title"])
    expect(laboratory.part("lesson")).to_contain_text(entry["place"])
    slider = laboratory.page.get_by_role("slider").first
    stops = entry["sizes"] if entry["lead"] == "n" else entry["parameters"][entry["lead"]]["stops"]
    for key, stop in (("Home", stops[0]), ("End", stops[-1])):
        slider.press(key)
        laboratory.settle()
        expect(laboratory.page.get_by_role("spinbutton").first).to_have_value(f"{stop:g}")
        expect(laboratory.page.locator(".refusal, .old")).to_have_count(0)
    assert laboratory.part("experiment").get_by_role("img").count() >= 3


def test_a_fast_sweep_ends_on_its_last_value_with_the_axes_where_they_were(laboratory):
    frames = laboratory.page.locator("#experiment .frame")
    limits = "frames => [frames[0].dataset.yLimits, frames[1].dataset.xLimits]"
    before = frames.evaluate_all(limits)
    slider = laboratory.find("slider", "Unequal spread")
    for key in ["End", *["ArrowLeft"] * 15]:
        slider.press(key)
    laboratory.settle()
    assert "spread=0.05" in laboratory.shown("experiment")
    assert frames.evaluate_all(limits) == before
    expect(slider).to_be_focused()
    laboratory.page.go_back()
    laboratory.settle()
    assert "spread=0.5" in laboratory.shown("experiment")


def test_the_mark_leads_to_where_the_assumption_holds(laboratory):
    laboratory.click("The assumption holds at 0")
    assert "spread=0\n" in laboratory.shown("experiment")


def test_a_typed_value_may_pass_the_slider_but_not_the_limits(laboratory):
    laboratory.type("Unequal spread", "-1.5", "spinbutton")
    assert "spread=-1.5" in laboratory.shown("experiment")
    laboratory.type("Unequal spread", "3", "spinbutton")
    assert "from -2 to 2" in laboratory.refusal_beside("Unequal spread", "spinbutton")
    expect(laboratory.part("experiment")).to_contain_text("This result is old")


def test_ten_thousand_samples_are_run_until_a_control_moves(laboratory):
    laboratory.click("Run 10,000")
    assert "10,000 samples" in laboratory.shown("experiment")
    laboratory.find("slider", "Sample size").press("ArrowRight")
    laboratory.settle()
    assert " 1,000 samples of n = 150" in laboratory.shown("experiment")


def test_long_work_shows_its_progress_and_can_be_stopped(laboratory):
    laboratory.find("spinbutton", "Sample size").fill("100000")
    expect(laboratory.page.get_by_role("progressbar", name="Simulating")).to_be_visible(timeout=20_000)
    laboratory.click("Stop")
    expect(laboratory.part("experiment")).to_contain_text("This result is old")
    laboratory.type("Sample size", "40", "spinbutton")
    assert "samples of n = 40" in laboratory.shown("experiment")
    expect(laboratory.page.locator(".old")).to_have_count(0)


@pytest.fixture
def line(user):
    user.click("The line")
    return user


def scene(user):
    return json.loads(user.page.locator("#board").get_attribute("data-scene"))


def figure(user, label):
    return float(user.page.locator(f"dt:text-is('{label}') + dd").inner_text())


def pixel_of(user, x, y):
    frame = user.page.locator("#board .frame")
    box = frame.bounding_box()
    (left, right), (bottom, top) = (map(float, frame.get_attribute(f"data-{axis}-limits").split()) for axis in "xy")
    return (
        box["x"] + box["width"] * (x - left) / (right - left),
        box["y"] + box["height"] * (top - y) / (top - bottom),
    )


def drag(user, start, end):
    user.page.mouse.move(*pixel_of(user, *start))
    user.page.mouse.down()
    user.page.mouse.move(*pixel_of(user, *end), steps=12)
    user.page.mouse.up()
    user.settle()


def test_the_line_follows_a_dragged_point_and_back_undoes_the_whole_drag(line):
    before = scene(line)
    drag(line, (before["x"][2], before["y"][2]), (8, 3))
    after = scene(line)
    assert (after["x"][2], after["y"][2]) == pytest.approx((8, 3), abs=0.11)
    assert figure(line, "Slope") == pytest.approx(np.polyfit(after["x"], after["y"], 1)[0], rel=1e-3)
    x = np.array(after["x"])
    assert figure(line, "Leverage") == pytest.approx(0.1 + (x[2] - x.mean()) ** 2 / (10 * x.var()), rel=1e-3)
    line.page.go_back()
    line.settle()
    assert scene(line)["x"] == before["x"]


def test_a_click_adds_a_point_and_keys_choose_move_and_remove_one(line):
    line.page.mouse.click(*pixel_of(line, 7, 3))
    line.settle()
    assert scene(line)["x"][10] == pytest.approx(7, abs=0.05)
    board = line.find("application", "Scatter of the points")
    expect(board).to_be_focused()
    first = scene(line)["y"][0]
    for key in ("PageDown", "ArrowUp", "ArrowUp"):
        board.press(key)
    line.settle()
    assert scene(line)["y"][0] > first
    expect(line.page.get_by_role("status")).to_contain_text("Point 1:")
    for _ in range(9):
        board.press("Delete")
    line.settle()
    expect(line.part("scatter")).to_contain_text("Add more points")
    expect(board).to_be_focused()
    line.click("Add a point")
    assert figure(line, "R²") >= 0


def test_my_line_never_beats_least_squares(line):
    line.click("My line", "checkbox")
    left, right = scene(line)["handles"]
    level = figure(line, "About your line")
    drag(
        line, (right["x"], right["y"]), (right["x"] - 1, figure(line, "Intercept") + figure(line, "Slope") * right["x"])
    )
    assert scene(line)["handles"][1]["x"] == right["x"]
    height = figure(line, "Intercept") + figure(line, "Slope") * left["x"]
    line.type(f"y at x = {left['x']:g}", f"{height:.2f}")
    assert figure(line, "The least") <= figure(line, "About your line") < 1.01 * figure(line, "The least") < level


def test_the_table_edits_the_same_points(line):
    line.select("Start from", "Anscombe 3")
    assert figure(line, "Slope") == pytest.approx(0.5, abs=1e-3)
    line.unfold("Table of the points")
    line.type("y of point 3", "far")
    assert "point 3" in line.refusal_beside("y of point 3")
    line.type("y of point 3", "500")
    assert scene(line)["y"][2] == 500
    line.click("Remove point 3")
    assert figure(line, "R²") == pytest.approx(1, abs=1e-3)


def test_the_points_may_be_two_columns_of_the_data(user):
    user.open_example("cps1985")
    user.click("The line")
    user.select("Start from", "Two columns of my data")
    user.select("Column for x", "age")
    points = scene(user)
    assert len(points["x"]) == 200
    assert set(zip(points["x"], points["y"], strict=True)) <= set(
        lw.example("cps1985").select("age", "education").rows()
    )
