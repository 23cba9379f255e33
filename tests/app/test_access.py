"""axe-core finds nothing in any state, in the light and on a dark phone."""

import pytest


@pytest.mark.parametrize(
    "look", [{}, {"width": 320, "height": 640, "color_scheme": "dark"}], ids=["light desk", "dark phone"]
)
def test_no_state_has_a_barrier(visit, server, saved, look):
    user = visit(server, **look)
    steps = {
        "the start": lambda: None,
        "the empty table": lambda: user.click("Table"),
        "pasting": lambda: [user.click("Model"), user.click("Paste cells")],
        "a bad file": lambda: [user.click("Cancel"), user.choose_file(saved(b"PK\x03\x04", "broken.xlsx"))],
        "no model": lambda: user.open_example("caschool"),
        "a column's menu": lambda: user.page.get_by_label("More for str", exact=True).click(),
        "a model": lambda: [user.page.keyboard.press("Escape"), user.type("Formula", "testscr ~ avginc")],
        "its questions": lambda: [user.type("Hypothesis", "avginc = 2"), user.type("avginc", "10")],
        "its options": lambda: [user.unfold("More: estimator"), user.unfold("Options"), user.click("Keep in table")],
        "a refusal": lambda: user.type("Formula", "testscr ~ ("),
        "the data": lambda: [user.click("Data"), user.unfold("How the file is read")],
        "the table": lambda: [user.click("Table"), user.unfold("More: title")],
        "an experiment": lambda: [user.click("Experiments"), user.unfold("More")],
        "a refused experiment": lambda: user.type("Sample size", "1", "spinbutton"),
        "the line": lambda: [user.click("The line"), user.click("My line", "checkbox"), user.unfold("Table of the")],
    }
    found = {}
    for state, reach in steps.items():
        reach()
        if barriers := user.barriers():
            found[state] = barriers
    assert found == {}
