"""A fit borrows the user's arrays. After an edit it gives the old answer or refuses, and never a mixture."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from naive import close, regression

import leastwise as lw
from leastwise.sources.frames import memory

QUESTIONS = [
    lambda fit: fit.se,
    lambda fit: fit.residuals,
    lambda fit: fit.with_vcov("CR1").se,
    lambda fit: fit.with_vcov("HAC").se,
    lambda fit: fit.test("x0 = 1").df,
    lambda fit: fit.test("x0 = 1, x1 = 1").df_den,
    lambda fit: np.array(fit.augment()["y"]),
    lambda fit: np.array(fit.predict({"x0": [1.0], "x1": [1.0]}, "confidence")["low"]),
]


@pytest.fixture(params=["copied", "borrowed"])
def any_size(request, monkeypatch):
    if request.param == "borrowed":
        monkeypatch.setattr(memory, "_COPIED_BYTES", 0)


def prepared(estimator, library):
    formula, data, _ = regression(0, 60)
    data |= {"t": np.arange(60.0), "z": data["x1"] + np.sin(np.arange(60))}
    table = library(data)
    formula = "y ~ x0 + [x1 ~ z]" if estimator is lw.iv else formula
    return estimator(formula, table, cluster="c", weights="w", time="t"), table if library is pd.DataFrame else data


@pytest.mark.parametrize("column", ["y", "x0", "w", "c", "t", "z"])
@pytest.mark.parametrize(
    ("estimator", "library"), [(lw.ols, dict), (lw.iv, dict), (lw.ols, pd.DataFrame), (lw.ols, pl.DataFrame)]
)
def test_an_edit_in_place(estimator, library, column, any_size, any_blocks):
    (untouched, _), (fit, data) = prepared(estimator, library), prepared(estimator, library)
    if library is pd.DataFrame:
        data.loc[40, column] += 100
    else:
        data[column][40] += 100
    for question in QUESTIONS:
        expected = question(untouched)
        with suppress(lw.LeastwiseError):
            close(question(fit), expected, 1e-12)


def test_the_refusal_gives_the_cause(monkeypatch):
    monkeypatch.setattr(memory, "_COPIED_BYTES", 0)
    fit, data = prepared(lw.ols, dict)
    data["y"][0] = np.nan
    with pytest.raises(lw.LeastwiseError, match="changed"):
        fit.with_vcov("HC1")


def test_fitting_leaves_the_data_alone():
    formula, data, _ = regression(0, 60)
    before = {name: values.copy() for name, values in data.items()}
    lw.fgls(formula, data, weights="w", freq_weights="f", cluster="c").predict(data, "prediction")
    close(data, before, 0)


def test_a_file_that_is_rewritten(tmp_path):
    formula, data, _ = regression(0, 60)
    pl.DataFrame(data).write_parquet(path := tmp_path / "data.parquet")
    fit = lw.ols(formula, path)
    pl.DataFrame(data | {"y": data["y"] ** 2}).write_parquet(path)
    with suppress(lw.LeastwiseError):
        close(fit.with_vcov("HC1").se, lw.ols(formula, data, vcov="HC1").se)


@pytest.mark.parametrize("source", ["arrays", "borrowed", "csv", "parquet"])
@pytest.mark.parametrize("options", [{}, {"cluster": "c"}, {"time": "t"}, {"sampling_weights": "w"}])
@pytest.mark.parametrize("formula", ["y ~ x0 + x1", "y ~ x0 + [x1 ~ z]", "y ~ x0 + x1 | c", "y ~ x0 + [x1 ~ z] | c"])
def test_the_summary_is_the_same_once_the_data_are_gone(formula, options, source, any_blocks, monkeypatch, tmp_path):
    data = regression(0, 60)[1]
    data |= {"t": np.arange(60.0), "z": data["x1"] + np.sin(np.arange(60))}
    given, verb = data, lw.iv if "[" in formula else lw.ols
    if source == "borrowed":
        monkeypatch.setattr(memory, "_COPIED_BYTES", 0)
    elif source != "arrays":
        getattr(pl.DataFrame(data), f"write_{source}")(given := tmp_path / f"data.{source}")
    expected, fit = str(verb(formula, given, **options)), verb(formula, given, **options)
    for name in ("y", "x0", "x1", "z", "w"):
        data[name][:] = np.nan
    if given is not data:
        given.unlink()
    assert str(fit) == expected


SHARING = {
    "lazy": lambda data: pl.DataFrame(data).lazy(),
    "series": lambda data: {name: pd.Series(values, copy=False) for name, values in data.items()},
    "uncopied": lambda data: pd.DataFrame(data, copy=False),
    "chunks": lambda data: pl.concat(pl.DataFrame(data).iter_slices(len(data["y"]) // 2), rechunk=False),
}


@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("table", SHARING)
def test_a_table_that_shares_memory_unawares_cannot_change_the_summary(table, n):
    z, u, e = np.random.default_rng(0).normal(size=(3, n))
    data = {"y": z + u + e, "x": z + u, "z": z}
    expected, fit = (lw.iv("y ~ [x ~ z]", SHARING[table](data)) for _ in range(2))
    expected = expected.summary().to_dict()
    data["x"][:5] = data["z"][:5] = 50
    assert fit.summary().to_dict() == expected


VIEWS = SHARING | {"arrays": dict, "arrow": pa.table}
LATER = [
    lambda fit: fit.residuals,
    lambda fit: np.array(fit.augment()["y"]),
    lambda fit: fit.with_vcov("HAC", lags=2).se,
    lambda fit: np.array(fit.slopes("p").tidy()["estimate"]),
]


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("table", VIEWS)
def test_an_edit_under_any_frame_gives_the_fits_own_results_or_is_refused(table, n, monkeypatch):
    """Under `where` and log() the block is a copy, which must not hide the edit from work that reads the table."""
    monkeypatch.setattr(memory, "_COPIED_BYTES", 2**20)

    def fitted():
        data = dict(zip("yps", np.random.default_rng(0).uniform(1, 2, (3, n)), strict=True))
        data["t"] = np.arange(n).astype("M8[s]").astype("M8[us]")
        return lw.ols("y ~ log(p)", VIEWS[table](data), where="s > 1.1", time="t", vcov="HC1"), data

    untouched, _ = fitted()
    answers = [question(untouched) for question in LATER]
    for column in "ypst":
        fit, data = fitted()
        np.random.default_rng(1).shuffle(data[column])
        for question, answer in zip(LATER, answers, strict=True):
            with suppress(lw.LeastwiseError):
                close(question(fit), answer, 1e-12)
