"""Long work shows a bar on a terminal, and Ctrl-C leaves nothing behind."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info

import leastwise as lw
from leastwise import api, kernels
from leastwise.errors import Cancelled
from leastwise.execution import progress

DATA = dict(zip("yx", np.random.default_rng(0).normal(size=(2, 2000)), strict=True))


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_shows_only_on_a_terminal(terminal, in_blocks, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", -1.0)
    monkeypatch.setenv("TERM", "xterm")
    with in_blocks(100):
        lw.ols("y ~ x", DATA)
    assert ("Computing" in screen.getvalue()) == terminal


def test_an_interrupt_stops_the_pass_and_restores_the_threads(in_blocks, monkeypatch):
    lw.ols("y ~ x", DATA)
    calls, gram, before = [], kernels.gram, (threading.active_count(), threadpool_info())

    def interrupted(rows):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return gram(rows)

    monkeypatch.setattr(kernels, "gram", interrupted)
    with in_blocks(10), pytest.raises(KeyboardInterrupt):
        lw.ols("y ~ x", DATA, threads=2)
    assert len(calls) < 20
    assert (threading.active_count(), threadpool_info()) == before


def test_a_callback_takes_the_place_of_the_bar(in_blocks, monkeypatch, tmp_path):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", -1.0)
    pl.DataFrame(DATA).write_csv(tmp_path / "data.csv")
    reports = []
    with in_blocks(100), api.reporting_progress(lambda *report: reports.append(report)):
        lw.ols("y ~ x", tmp_path / "data.csv", threads=2)
    assert {("Reading", 1.0), ("Computing", 0.5), ("Computing", 1.0)} <= set(reports)
    assert screen.getvalue() == ""


def cancel(label, share):
    raise Cancelled


@pytest.mark.parametrize(
    "work",
    [
        lambda path: lw.ols("y ~ x", DATA, threads=2),
        lambda path: lw.many(["y ~ x", "x ~ y"], DATA),  # which goes on after a fit that fails
        lambda path: lw.ols("y ~ x", path),
        lambda path: lw.describe(path),
        lambda path: api.open_data(path),
        lambda path: lw.simulate("heteroskedasticity", reps=100, seed=1),
    ],
)
def test_a_callback_can_cancel_and_leaves_nothing_behind(work, in_blocks, tmp_path):
    path = tmp_path / "data.csv"
    pl.DataFrame(DATA).write_csv(path)
    with in_blocks(100):
        work(path)
        libraries = threadpool_info()
        with pytest.raises(Cancelled), api.reporting_progress(cancel):
            work(path)
        assert threadpool_info() == libraries
        work(path)


def test_a_callback_belongs_to_its_own_thread(in_blocks):
    with in_blocks(100), api.reporting_progress(cancel), ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(lw.ols, "y ~ x", DATA).result().n == 2000
