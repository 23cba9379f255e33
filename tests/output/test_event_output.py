"""Event studies in tables, plots, words and reports."""

import math

import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

GUNS = {"panel": "state", "time": "year", "first_treated": "first"}


@pytest.fixture(scope="module")
def study():
    return lw.event_study("log(violent) ~ 1", lw.example("guns"), **GUNS, window=(-3, 2), where="year > 1983")


def test_a_table_has_the_window_the_average_and_the_test_of_earlier_trends(study):
    table = lw.table([study, lw.ols("log(violent) ~ I(year > first) | state + year", lw.example("guns"))])
    assert table.to_dict()["terms"] == [*(f"event[{time}]" for time in (-3, -2, 0, 1, 2)), "I(year > first)"]
    lines = {line.split("  ")[0]: line for line in table.render().splitlines()}
    assert f"{study.average.estimate:.3f}" in lines["Average after treatment"]
    assert f"{study.pre_trend.p_value:.3f}" in lines["Pre-trend p-value"]
    assert f"average,std_error,{study.average.std_error!r}," in table.render("csv")
    assert lw.table(study, keep="event[5]").to_dict()["terms"] == ["event[5]"]


def marks(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_the_default_plot_is_the_event_plot(study, tmp_path):
    figure, times = study.plot(level=0.9), (-3, -2, 0, 1, 2)
    drawn = marks(figure)
    assert drawn["90% interval"] == [[time, study.coef[f"event[{time}]"]] for time in times]
    bars = [tuple(bar[:, 1]) for bar in figure.axes[0].collections[0].get_segments()]
    assert bars == [study.conf_int(0.9)[f"event[{time}]"] for time in times]
    assert (drawn["reference"], drawn["start"][0][0]) == ([[-1, 0]], -0.5)
    assert drawn["average after"][0][1] == study.average.estimate
    study.save(tmp_path / "study.json")
    assert marks(lw.load(tmp_path / "study.json").plot("event", level=0.9)) == drawn
    with pytest.raises(lw.LeastwiseError, match="belongs to an event study"):
        lw.ols("violent ~ year", lw.example("guns")).plot("event")


def test_the_words_give_differences_under_an_assumption(study):
    words = " ".join(study.explain().split())
    assert f"the treated have violent higher by {100 * math.expm1(study.average.estimate):.2f}%" in words
    assert "event[2], 2 periods after the start" in words
    assert f"p = {study.pre_trend.p_value:.4f}" in words
    assert "effects only if" in words
    assert "cause" not in words.replace("because", "")


@pytest.mark.parametrize(
    ("verb", "name", "words"), [("plot", "p.svg", "start of treatment"), ("report", "r.html", "Before treatment")]
)
def test_the_commands(verb, name, words, tmp_path):
    options = "--panel state --time year --first-treated first --window=-3,2 --vcov stata --level 90"
    done = CliRunner().invoke(app, [verb, "violent ~ 1", "example:guns", *options.split(), "-o", str(tmp_path / name)])
    assert done.exit_code == 0, done.output
    assert words in (tmp_path / name).read_text()


def test_the_check_of_a_lone_cohort(study):
    found = study.check()["influence"]
    assert "only one unit is first treated" in found.advice
    assert "nan" not in found.evidence
