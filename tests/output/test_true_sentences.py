"""What tables, words and legends say follows from the models that they show."""

import numpy as np
import pytest

import leastwise as lw

X, Z, U = np.random.default_rng(0).normal(size=(3, 600))
ROW = np.arange(600)
DATA = {
    "x": X,
    "z": Z,
    "y": X + U,
    "unit": ROW // 10,
    "year": ROW % 10,
    "region": np.array(["east", "north", "west"])[ROW // 200],
    "late": (ROW % 10 > 4) * 1,
    "grant": (ROW < 50) * 1.0,
    "island": (ROW >= 570) * 1.0,
    "lone": (ROW < 10) * 1.0,
    "first": np.array([4, 6, np.nan])[ROW // 10 % 3],
    "gdp": 100 * np.exp((0.02 + 0.015 * Z).cumsum()),
}
PANEL = {"panel": "unit", "time": "year"}


def flat(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("keep", [None, "x"])
@pytest.mark.parametrize(
    ("terms", "effect", "answer"),
    [
        ("+ region", "region", "yes"),
        ("+ C(year)", "year", "yes"),
        ("+ C(year):region", "region^year", "yes"),
        ("+ region * C(year)", "year^region", "yes"),
        ("| region^year", "year", "yes"),
        ("+ region * z", "region[z]", "yes"),
        ("+ late", "late", "yes"),
        ("+ year", "year", "no"),
        ("+ region + C(year)", "region^year", "no"),
        ("+ region + z", "region[z]", "no"),
        ("+ region:z", "region", "no"),
    ],
)
def test_dummies_count_as_effects(terms, effect, answer, keep):
    fits = [lw.ols(f"y ~ x {terms}", DATA), lw.ols(f"y ~ x | {effect}", DATA)]
    label = lw.table(fits[1]).contents.included[-1][0]
    assert dict(lw.table(fits, keep=keep).contents.included)[label] == [answer, "yes"]
    if answer == "yes" and "|" not in terms:
        assert lw.ols(f"y ~ x {terms} | {effect}", DATA).coef["x"] == pytest.approx(fits[0].coef["x"])


def test_a_latex_label_stays_latex_in_the_notes():
    fit = lw.ols("y ~ x + lone", DATA, cluster="unit")
    table = lw.table(fit, labels={"lone": lw.Latex(r"$\delta_1$", "delta")})
    assert r"$\delta_1$" in table.render("latex").partition("No standard error for")[2]
    assert "No standard error for 'delta', because one cluster" in flat(table.render())


def test_few_clusters_are_told_of_the_terms_that_are_shown():
    fit = lw.ols("y ~ x + grant + island", DATA, cluster="unit")
    effective = fit.notes[0].fields["effective"]
    (whole,), (part,) = lw.table(fit).notes, lw.table(fit, drop="island").notes
    assert f"'island' rests on about {effective:.1f} of the 60, and 'grant' on under 15" in whole
    assert "'grant' rests on about" in part
    assert "island" not in part
    assert not lw.table(fit, keep="x").notes


def test_a_table_has_no_notes_on_what_it_does_not_show():
    fit = lw.ols("y ~ x + lone", DATA, cluster="unit")
    assert any("F tests" in note for note in fit.notes)
    assert not any("F tests" in note for note in lw.table(fit).notes)
    assert any("'lone'" in note for note in lw.table(fit).notes)
    assert not any("'lone'" in note for note in lw.table(fit, keep="x").notes)


@pytest.mark.parametrize(
    ("terms", "tied"),
    [
        ("lag(diff(x), 0:3)", 0),
        ("lead(diff(x)) + diff(x)", 0),
        ("diff(x) + lag(x)", 0),
        ("diff(diff(x)) + lag(diff(x)) + lag(x)", 0),
        ("lag(diff(log(gdp)), 1:2) + lag(log(gdp))", 0),
        ("diff(x) + I(diff(x)^2) + lag(diff(x))", 2),
    ],
)
def test_differences_are_read_alone_where_they_can_move_alone(terms, tied):
    assert flat(lw.ols(f"y ~ {terms}", DATA, **PANEL).explain()).count("cannot be read alone") == tied


@pytest.mark.parametrize("effects", ["", "| unit"])
@pytest.mark.parametrize("term", ["diff(log(gdp))", "lag(diff(log(gdp)), 2)", "I(gdp / lag(gdp, 1) - 1)"])
def test_a_growth_rate_is_read_by_a_step_that_it_takes(term, effects, tmp_path):
    fit = lw.ols(f"y ~ {term} {effects}", DATA, **PANEL)
    fit.save(tmp_path / "fit.json")
    for words in (flat(fit.explain()), flat(lw.load(tmp_path / "fit.json").explain())):
        change = words.partition("0.01 units more of ")[2].partition(" by ")[2].split()[0]
        assert float(change) == pytest.approx(0.01 * abs(fit.coef[term]), rel=0.01)


def test_a_rare_switch_is_read_by_a_whole_step():
    data = DATA | {"law": (ROW > 4) * (ROW < 30) * 1}
    assert "One unit more of diff(law)" in flat(lw.ols("y ~ diff(law)", data, **PANEL).explain())


def test_event_studies_on_one_axes_differ_in_colour_place_and_name():
    fits = [lw.event_study(formula, DATA, first_treated="first", **PANEL) for formula in ("y ~ 1", "y ~ x", "y ~ x")]
    figure = fits[0].plot(label="plain")
    for fit in fits[1:]:
        fit.plot(ax=figure.axes[0])
    (legend,) = figure.legends
    entries = [text.get_text() for text in legend.get_texts()]
    assert figure.axes[0].get_legend() is None
    assert len(entries) == len(set(entries))
    dots = [line for line in figure.axes[0].lines if line.get_label().endswith("95% interval")]
    assert dots[0].get_label() == "plain, 95% interval"
    assert len({line.get_color() for line in dots}) == len({line.get_xdata()[0] for line in dots}) == 3
    assert dots[1].get_ydata() == pytest.approx([row.estimate for row in fits[1].summary().events.values()])
