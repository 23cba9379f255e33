"""The line plot over time, against pandas."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app

close = np.testing.assert_allclose
FIRMS = lw.example("grunfeld").to_pandas().sample(frac=1, random_state=1)


def small_print(figure):
    return figure.axes[0].texts[0].get_text().replace("\n", " ")


def test_each_unit_has_its_line_in_the_order_of_time(any_blocks):
    lines = lw.line_plot(FIRMS, "year", "diff(log(invest))", by="firm").axes[0].lines
    expected = np.log(FIRMS.pivot(index="year", columns="firm", values="invest")).diff()
    assert sorted(line.get_label() for line in lines) == sorted(expected.columns)
    for line in lines:
        close(line.get_xdata(), expected.index)
        close(line.get_ydata(), expected[line.get_label()])


def test_rows_that_share_a_time_give_their_mean(any_blocks):
    figure = lw.line_plot(FIRMS, "year", ["invest", "capital"], where="value > 500")
    expected = FIRMS[FIRMS.value > 500].groupby("year")
    for line in figure.axes[0].lines:
        close(line.get_ydata(), expected[line.get_label()].mean())
    assert "their mean" in small_print(figure)


def test_a_missing_value_breaks_its_own_line_alone_and_a_lone_point_is_marked():
    rows = pd.DataFrame({"t": np.arange(20), "a": np.arange(20.0), "b": 1.0})
    rows.loc[[3, 5], "a"] = np.nan
    broken, whole = lw.line_plot(rows, "t", ["a", "b"]).axes[0].lines
    close(broken.get_ydata(), rows.a)
    close(whole.get_ydata(), rows.b)
    assert np.flatnonzero(broken.get_markevery()).tolist() == [4]


@pytest.mark.parametrize("spell", [lambda months: months, lambda months: [f"{m.year}m{m.month}" for m in months]])
def test_dates_and_periods_lie_on_the_calendar(spell):
    months = pd.date_range("1990-01-01", periods=250, freq="MS")
    (line,) = lw.line_plot(pd.DataFrame({"month": spell(months), "y": np.arange(250)}), "month", "y").axes[0].lines
    close(line.get_xdata(), (months - pd.Timestamp("1970-01-01")).days)
    close(line.get_ydata(), np.arange(250))


def test_many_times_are_pooled_and_keep_their_range():
    rows = pd.DataFrame({"t": np.arange(5001), "y": np.random.default_rng(1).normal(size=5001)})
    figure = lw.line_plot(rows, "t", "y")
    expected = rows.groupby(np.minimum(rows.t // 10, 499))
    close(figure.axes[0].lines[0].get_xydata(), expected.mean())
    heights = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert set(heights) == {*expected.y.min(), *expected.y.max()}
    assert "500 stretches" in small_print(figure)


def test_many_lines_go_unnamed():
    figure = lw.line_plot("example:guns", "year", "violent", by="state")
    assert len(figure.axes[0].lines) == 51
    assert not figure.legends


@pytest.mark.parametrize(
    ("time", "columns", "options", "message"),
    [
        ("year", "firm", {}, "a line needs numbers"),
        ("firm", "invest", {}, "no period and has no order"),
        ("year", "diff(invest)", {}, "name them with by="),
        ("year", [], {}, "at least one column"),
        ("year", "invest", {"by": "value"}, "room for 200 lines"),
        ("year", "invset", {}, "invest"),
    ],
)
def test_refusals(time, columns, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.line_plot(FIRMS, time, columns, **options)


def test_the_command(tmp_path):
    path = tmp_path / "rates.svg"
    words = ["line-plot", "example:usmacro", "t", "inflation", "unemp", "-o", str(path)]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert "inflation and unemp over time" in path.read_text()
