"""A real cluster gives the local answer."""

import json
import os
import subprocess
import sys
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.block import Block
from leastwise.sources.dask import windows
from leastwise.sources.dask.scheduler import Workers

FORMULA = "y ~ center(x) + log(size) + g"


def assert_same(got, want):
    if isinstance(want, dict):
        assert list(got) == list(want)
        for key in want.keys() - {"notes", "advice", "row"}:
            assert_same(got[key], want[key])
    elif isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, float):
        assert got == pytest.approx(want, rel=1e-10, abs=1e-14)
    else:
        assert got == want


def assert_same_fit(got, want):
    assert_same(got.summary().to_dict(), want.summary().to_dict())


@pytest.fixture(scope="module")
def parts(client, frame):
    """Eleven partitions, which is enough for two layers of merges, and one of them empty."""
    pieces = [frame[start : start + 300] for start in range(0, len(frame), 300)]
    return dd.concat([dd.from_pandas(piece, npartitions=1) for piece in [*pieces[:4], frame[:0], *pieces[4:]]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vcov": "classical", "where": "year > 1995 & g != 'c'"},
        {"vcov": "HC1", "weights": "w"},
        {"vcov": "HC3", "freq_weights": "count"},
        {"cluster": "firm"},
        {"cluster": "pair"},
        {"cluster": "firm", "vcov": "CR3"},
        {"cluster": ["firm", "year"]},
        {"cluster": ["firm", "year"], "vcov": "CR1"},
        {"vcov": "jackknife"},
        {"vcov": "jackknife", "cluster": "firm"},
        {"sampling_weights": "w"},
        {"sampling_weights": "w", "cluster": "firm"},
        {"time": "t"},
        {"time": "shuffled"},
        {"vcov": "HAC", "time": "t", "lags": 400},
        {"vcov": "HAC", "time": "shuffled"},
    ],
    ids=str,
)
def test_each_variance(parts, frame, options):
    assert_same_fit(lw.ols(FORMULA, parts, **options), lw.ols(FORMULA, frame, **options))


@pytest.mark.parametrize(
    ("estimator", "formula"),
    [
        (lw.ols, "y ~ year + year^2 + year^3 + x + I(2 * x)"),
        (lw.fgls, FORMULA),
        (partial(lw.iv, cluster="firm"), "y ~ g + [x ~ z + z2]"),
        (partial(lw.iv, time="t"), "y ~ [x + log(size) ~ z + z2 + g]"),
        (partial(lw.truncated, upper=4, where="y < 4"), "y ~ x"),
        (partial(lw.eiv, reliability={"x": 0.9}), "y ~ x + g"),
    ],
    ids=["ill-conditioned", "fgls", "iv", "iv in time", "truncated", "eiv"],
)
def test_each_estimator(parts, frame, estimator, formula):
    assert_same_fit(estimator(formula, parts), estimator(formula, frame))


@pytest.mark.parametrize("options", [{"time": "t", "vcov": "HC2"}, {"cluster": "firm"}], ids=str)
def test_what_follows_a_fit(parts, frame, options, tmp_path):
    got, want = lw.ols(FORMULA, parts, **options), lw.ols(FORMULA, frame, **options)
    for ask in (lambda fit: fit.test("g"), lambda fit: fit.test("center(x) = 1.4", method="wild", reps=99, seed=1)):
        assert_same(ask(got).to_dict(), ask(want).to_dict())
    statistics = [{name: check.statistic for name, check in fit.check().checks.items()} for fit in (got, want)]
    assert statistics[0] == pytest.approx(statistics[1], rel=1e-10, nan_ok=True)
    np.testing.assert_allclose(got.augment()["residual"], want.augment()["residual"], rtol=0, atol=1e-10)
    assert got.augment().index.equals(want.augment().index)
    got.save(tmp_path / "m.json")
    new = {"x": [0.0, 1.0], "size": [1.0, 2.0], "g": ["a", "d"]}
    np.testing.assert_allclose(lw.load(tmp_path / "m.json").predict(new)["fit"], want.predict(new)["fit"], rtol=1e-10)
    with pytest.warns(lw.LeastwiseNote, match="missing input"):
        predictions = [got.predict(data, "prediction")["low"] for data in (parts, frame)]
    np.testing.assert_allclose(*predictions, rtol=0, atol=1e-10)


@pytest.mark.parametrize("right", ["x + g", "x | g"])
def test_outcomes_that_share_their_passes(parts, frame, right, monkeypatch):
    monkeypatch.setattr("leastwise.inference.many._WORTH_SHARING", 0)
    monkeypatch.setattr("leastwise.absorb.absorber._WORTH_A_PASS", 0)
    fit = lw.many([f"log(size) ~ {right}", f"y ~ {right}"], parts)["(2)"]
    local = lw.ols(f"y ~ {right}", frame)
    assert_same_fit(fit, local)
    assert_same(fit.means(by="g").to_dict(), local.means(by="g").to_dict())


def test_a_long_series_whose_bins_lie_across_partitions(client):
    x, u = np.random.default_rng(0).normal(size=(2, 12_001)).cumsum(axis=1)
    frame = pd.DataFrame({"x": x, "y": u, "t": np.arange(12_001)})
    got, want = (lw.ols("y ~ x", data, time="t") for data in (dd.from_pandas(frame, npartitions=7), frame))
    assert_same_fit(got, want)
    assert_same(got.test("x = Intercept").to_dict(), want.test("x = Intercept").to_dict())
    assert_same(*(fit.check()["breusch_pagan"].to_dict() for fit in (got, want)))


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    received, compute = [], Workers.compute

    def counting(self, *arguments):
        import cloudpickle

        results = compute(self, *arguments)
        received[-1] += len(cloudpickle.dumps(results))
        return results

    monkeypatch.setattr(Workers, "compute", counting)
    for n in (20_000, 200_000):
        random = np.random.default_rng(0)
        data = {"y": random.normal(size=n), "x": random.normal(size=n), "g": random.integers(0, 20, n)}
        received.append(0)
        lw.ols("y ~ x", dd.from_dict(data, npartitions=4), cluster="g").check()
    assert received[1] < 1.2 * received[0]


def test_a_worker_dies_in_the_middle_of_a_fit(client, parts, frame, tmp_path, monkeypatch):
    from leastwise.variance.leverage.pieces import cross_products

    want, marker = lw.ols(FORMULA, frame, cluster="firm"), tmp_path / "died"

    def dying(summarise):
        def die_or_summarise(*arguments):
            block: Block = arguments[-1]
            if block.rows.first > 1500 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os._exit(1)
            return summarise(*arguments)

        # The function travels to the workers inside the reduction, which runs after the coefficients are known.
        die_or_summarise.__module__ = "__main__"
        return die_or_summarise

    for name in ("_z_columns", "_sum_in_slots"):
        monkeypatch.setattr(cross_products, name, dying(getattr(cross_products, name)))
    got = lw.ols(FORMULA, parts, cluster="firm")
    assert int(marker.read_text()) != os.getpid()
    assert_same_fit(got, want)
    client.wait_for_workers(2)


def test_files_of_mixed_kinds_and_column_orders(client, frame, tmp_path):
    data = pl.from_pandas(frame)
    data[:1000].write_parquet(tmp_path / "part-1.dat")
    data[1000:2000].select(data.columns[::-1]).write_csv(tmp_path / "part-2.dat", separator=";")
    (tmp_path / "part-3.dat").touch()
    data[2000:].write_csv(tmp_path / "part-4.dat")
    assert_same_fit(lw.ols(FORMULA, tmp_path, cluster="firm", scheduler=client), lw.ols(FORMULA, frame, cluster="firm"))


def test_a_large_text_file_is_cut_between_records(client, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "PART_BYTES", 50_000)
    path, data = tmp_path / "data.csv", pl.from_pandas(frame).with_columns(remark=pl.lit("one\ntwo\nthree\n" * 3))
    path.write_text("A title\n\n" + data.write_csv() + "\nSource: a test\n")
    fit = lw.ols(FORMULA, path, scheduler=client)
    assert len(fit.model.live.sample.table.store.parts) >= path.stat().st_size // 50_000
    assert_same_fit(fit, lw.ols(FORMULA, frame))

    data.with_columns(pl.when(pl.col("t") == 2500).then(pl.lit("abc")).otherwise("y").alias("y")).write_csv(path)
    with pytest.raises(lw.LeastwiseError, match=f"'abc' at line {2 + 10 * 2500}"):
        lw.ols(FORMULA, path, scheduler=client)


def test_a_total_in_a_file_that_workers_read_in_parts(client, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "PART_BYTES", 50_000)
    data = pl.from_pandas(frame)
    pl.concat([data, data.sum().with_columns(g=pl.lit("Total"))], how="vertical_relaxed").write_csv(tmp_path / "d.csv")
    assert_same_fit(lw.ols(FORMULA, tmp_path / "d.csv", scheduler=client), lw.ols(FORMULA, frame))


def test_a_refusal_counts_rows_across_workers(parts, frame):
    with pytest.raises(
        lw.LeastwiseError, match=f"'log\\(count\\)' is infinite or undefined in {(frame['count'] == 0).sum()}"
    ):
        lw.ols("y ~ log(count)", parts)


def test_the_command_on_a_scheduler(client, frame, tmp_path):
    frame.to_parquet(tmp_path / "data.parquet")
    words = ["ols", FORMULA, "data.parquet", "--scheduler", client.scheduler.address, "--json"]
    done = subprocess.run([sys.executable, "-m", "leastwise", *words], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    assert_same(json.loads(done.stdout), lw.ols(FORMULA, frame).summary().to_dict())


def test_a_file_that_changes_between_passes_is_refused(client, frame, tmp_path):
    frame.to_parquet(path := tmp_path / "data.parquet")
    fit = lw.ols(FORMULA, path, scheduler=client)
    frame.assign(y=frame["y"] * 2).to_parquet(path)
    with pytest.raises(lw.LeastwiseError, match="has changed"):
        fit.with_vcov("HC1")
