"""Work on threads comes back in order, whoever does it."""

import time

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design import sample
from leastwise.execution.threads import ordered_map


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_a_task_may_use_the_threads_too(threads):
    def total(n):
        return sum(ordered_map(lambda i: i * i, range(n), threads))

    assert list(ordered_map(total, range(40), threads)) == [sum(i * i for i in range(n)) for n in range(40)]


def test_the_first_error_is_raised_and_no_task_outlives_it():
    running = set()

    def task(item):
        running.add(item)
        time.sleep(0.05 * (item == 3))
        running.remove(item)
        if item >= 3:
            raise ValueError(item)

    with pytest.raises(ValueError, match=r"^3$"):
        list(ordered_map(task, range(50), 3))
    assert not running


@pytest.fixture
def data(monkeypatch):
    """Many blocks, with gaps and singletons, and enough rows in a group for each thread to keep a table of them."""
    monkeypatch.setattr(sample, "MOST_ROWS", 1024)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 20_000))
    x[::37] = np.nan
    return pl.DataFrame({"x": x, "y": y, "g": random.geometric(0.01, 20_000), "t": random.integers(9, size=20_000)})


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g", "y ~ x | g[t] + t"])
@pytest.mark.parametrize("vcov", ["CR1", "CR2"])
def test_threads_change_no_digit_of_sums_by_group(data, formula, vcov):
    fits = [lw.ols(formula, data, cluster="g", vcov=vcov, threads=threads) for threads in (1, 2, 5)]
    assert len({(fit.coef["x"], fit.se["x"], fit.df["x"]) for fit in fits}) == 1


def test_threads_change_no_prediction_and_no_note(data):
    found = []
    for threads in (1, 4):
        fit = lw.ols("y ~ x + t", data, threads=threads)
        with pytest.warns(lw.LeastwiseNote) as notes:
            rows = fit.predict(data.with_columns(pl.col("t") + 1), "prediction")
        found.append((rows, [str(note.message) for note in notes]))
    assert found[0][0].equals(found[1][0])
    assert found[0][1] == found[1][1]
    assert f"{data.filter(pl.col('t') == 8, pl.col('x').is_not_nan()).height:,} rows" in " ".join(found[1][1])


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    from concurrent.futures import ThreadPoolExecutor

    from leastwise.execution.threads import _blas_libraries, serial_blas

    def counts():
        with serial_blas():
            return {library.get_num_threads() for library in _blas_libraries()}

    with ThreadPoolExecutor(1) as pool:
        assert counts() == pool.submit(counts).result() <= {1}
