"""Pictures and correlations with no model, pictures of tests, and their commands."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout


def legend(figure):
    return [text.get_text() for own in (*figure.legends, figure.axes[0].get_legend()) if own for text in own.texts]


def test_correlations_use_the_rows_that_have_both(data, any_blocks):
    gappy = data.assign(x=data.x.where(data.v > 2) + 1e9, z=data.z.where(data.v < 8))
    found, expected = lw.correlations(gappy), gappy.drop(columns="g").corr()
    assert found.columns == tuple(expected.columns)
    assert found.values == pytest.approx(expected.to_numpy(), abs=1e-6)
    assert found.tidy().filter(first="x", second="z")["rows"].item() == len(gappy.dropna())


def test_a_histogram_counts_each_row_once(data, any_blocks):
    bars = lw.histogram(data, "log(v)", bins=7, where="d == 1").axes[0].patches
    values = np.log(data.v[data.d == 1])
    assert [bar.get_height() for bar in bars] == list(np.histogram(values, 7)[0])
    assert [bar.get_height() for bar in lw.histogram(data, "g").axes[0].patches] == list(data.groupby("g").size())


def test_a_scatter_plot_has_each_group_s_points(data):
    figure = lw.scatter(data, "x", "y", by="g")
    assert legend(figure) == ["g = a", "g = b", "g = c"]
    clouds = [points for points in figure.axes[0].collections if len(points.get_offsets())]
    for points, (_, rows) in zip(clouds, data.groupby("g"), strict=True):
        assert np.array(points.get_offsets()) == pytest.approx(rows[["x", "y"]].to_numpy())


def test_the_picture_of_a_test_names_its_numbers(schools):
    texts = legend(schools.test("str = -1").plot())
    assert {"t = -2.46", "p = 0.0142", "rejects at 5%: beyond ±1.97"} <= set(texts)


def test_two_fits_share_axes_and_run_beyond_the_data(data):
    ax, fits = Figure().subplots(), [lw.ols(formula, data) for formula in ("y ~ v", "y ~ log(v)")]
    for fit, label in zip(fits, ("line", "curve"), strict=True):
        fit.plot(x="v", xlim=(0.5, 20), label=label, ax=ax)
    lines = {line.get_label(): line for line in ax.lines}
    assert lines["curve"].get_xydata()[-1] == pytest.approx([20, np.dot([*fits[1].coef.values()], [1, np.log(20)])])
    assert lines["line"].get_color() != lines["curve"].get_color()
    lw.ols("y ~ v", data, where="d == 1").plot(ax=ax)
    assert [len(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)] == [len(data), data.d.sum()]


def test_pyplot_holds_no_more_plots_than_its_limit(schools):
    plt.close("all")
    with plt.rc_context({"figure.max_open_warning": 2}):
        figures = [schools.plot("qq") for _ in range(3)]
    assert [plt.figure(number) for number in plt.get_fignums()] == figures[1:]
    plt.close("all")


def test_a_hundred_intervals():
    result = lw.simulate("unbiasedness", reps=100, seed=1)
    missed = 100 - round(100 * result.estimators["ols"].coverage)
    assert f"{missed} miss it" in legend(result.plot("intervals"))


def test_commands(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("d.csv", index=False)
    run("scatter d.csv x y --by g -o a.png")
    run("histogram d.csv y --bins 5 -o b.png")
    run("plot 'y ~ v' d.csv --also 'y ~ log(v)' --x v --xlim 1,20 -o c.png")
    run("simulate unbiasedness --reps 100 --plot d.png --kind intervals")
    run("ols 'y ~ x' d.csv --where 'v > 2' --test 'x = 1' --plot-test e.png --residuals r.csv --save m.json")
    assert sorted(path.stem for path in Path().glob("*.png")) == list("abcde")
    assert list(pd.read_csv("r.csv").residual.isna()) == list(data.v <= 2)
    assert json.loads(run("correlations d.csv x y --json"))["correlations"]["x"]["y"] == pytest.approx(
        data.x.corr(data.y)
    )
    compared = json.loads(run("compare 'y ~ x' 'y ~ x + g' d.csv --json"))
    assert compared["test"]["p_value"] == pytest.approx(lw.ols("y ~ x + g", data).test("g").p_value)
    assert json.loads(run("prediction-error m.json d.csv --json"))["n"] == len(data)
    assert "Rows and weights:" in run("ols --help")
