"""Newey–West across the edges of blocks, against the n × n Bartlett kernel."""

import numpy as np
import pytest
from naive import Dense, close, regression

import leastwise as lw
from leastwise.variance.series import time_order as series

N = 48
FORMULA, DATA, X = regression(0, N)
DENSE = Dense(X, DATA["y"])
TIMES = {
    "numbers": np.arange(N) / 4,
    "months as dates": np.arange("2001-01", "2005-01", dtype="datetime64[M]").astype("datetime64[D]"),
    "quarters": np.array([f"{1990 + t // 4}q{t % 4 + 1}" for t in range(N)]),
    "months": np.array([f"{1990 + t // 12}m{t % 12 + 1}" for t in range(N)]),
    "dashed months": np.array([f"{1990 + t // 12}-{t % 12 + 1:02}" for t in range(N)]),
    "years as text": np.array([str(1950 + t) for t in range(N)]),
}


@pytest.mark.parametrize("rows", [None, 1, 5])
@pytest.mark.parametrize("lags", [0, 1, 5, 12, N - 1])
def test_any_lags_in_any_blocks(lags, rows, in_blocks):
    with in_blocks(rows):
        close(lw.ols(FORMULA, DATA, vcov="HAC", lags=lags).covariance, DENSE.variance("HAC", lags))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("times", TIMES)
def test_rows_are_put_in_time_order(times, shuffled, monkeypatch, any_blocks):
    monkeypatch.setattr(series, "_PIECE", 2)
    order = np.random.default_rng(0).permutation(N) if shuffled else np.arange(N)
    fit = lw.ols(FORMULA, {k: v[order] for k, v in (DATA | {"t": TIMES[times]}).items()}, vcov="HAC", time="t")
    close(fit.covariance, DENSE.variance("HAC", 3))
    assert [note for note in fit.notes if not note.startswith("In the data: read")] == []


def test_frequency_weights_repeat_rows(monkeypatch, any_blocks):
    monkeypatch.setattr(series, "_PIECE", 3)
    fit = lw.ols(FORMULA, DATA, lags=4, weights="w", freq_weights="f")
    close(fit.covariance, Dense(X, DATA["y"], None, DATA["w"], DATA["f"]).variance("HAC", 4))


def test_gaps_and_dropped_rows_get_notes(any_blocks):
    t = np.arange(N)
    fit = lw.ols(FORMULA, DATA | {"t": t}, lags=2, time="t", where="t < 17 | t > 33")
    kept = (t < 17) | (t > 33)
    close(fit.se, Dense(X[kept], DATA["y"][kept]).se("HAC", 2))
    assert "gaps" in fit.notes[0]
    by_position = lw.ols(FORMULA, DATA | {"t": t}, lags=2, where="t > 2 & (t < 17 | t > 33)")
    assert "17 dropped rows" in by_position.notes[0]


@pytest.mark.parametrize("time", ["t", "weekday", None])
def test_rows_cut_from_the_ends_and_weekends_are_no_gaps(time, any_blocks):
    t = np.arange(N)
    data = DATA | {"t": t, "weekday": np.busday_offset("2021-03-01", t)}
    assert not lw.ols(FORMULA, data, lags=2, time=time, where=f"t > 3 & t < {N - 2}").notes


@pytest.mark.parametrize(("row", "copied"), [(3, 2), (17, 16), (40, 2)], ids=["in order", "at an edge", "out of order"])
def test_a_repeated_time_is_refused(row, copied, any_blocks):
    t = np.arange(N)
    t[row] = copied
    with pytest.raises(lw.LeastwiseError, match="repeated time"):
        lw.ols(FORMULA, DATA | {"t": t}, vcov="HAC", time="t")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"lags": N}, "fewer lags"), ({"time": "t", "freq_weights": "f"}, "repeat times"), ({"time": "s"}, "no order")],
)
def test_refusals(options, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.ols(FORMULA, DATA | {"t": np.arange(N), "s": [f"day {t}" for t in range(N)]}, vcov="HAC", **options)


@pytest.mark.parametrize(("n", "lags"), [(27, 2), (28, 3), (99, 3), (100, 4), (51_199, 15), (51_200, 16)])
def test_the_default_lags(n, lags):
    assert f" {lags} lags" in lw.ols("y ~ 1", {"y": np.sin(np.arange(n))}, vcov="HAC").summary().vcov_label


@pytest.mark.parametrize(("correlation", "noted"), [(0.3, False), (0.95, True)])
def test_a_correlation_that_outlasts_the_lags_gets_a_note(correlation, noted):
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    for t in range(1, 500):
        x[t] += correlation * x[t - 1]
        y[t] += correlation * y[t - 1]
    assert any("still strongly" in note for note in lw.ols("y ~ x", {"x": x, "y": y}, vcov="HAC").notes) == noted
