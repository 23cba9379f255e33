"""Models that were saved in format 2 open, and give the numbers that they gave then."""

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, close, predicted, reference

import leastwise as lw

FOLDER = REFERENCES / "format_2"
ANSWERS = reference("format_2/answers.json")
NEW_ROWS = pl.read_parquet(FOLDER / "panel.parquet").head(9)
# Sentences may be reworded, Hotelling's test now has its name, and the classical F is not printed beside it.
PROSE = ("notes", "method", "classical_f_test")


def assert_holds(result, saved):
    """Everything that was saved is in the result, which may have gained keys."""
    if isinstance(saved, dict):
        for key in saved.keys() - PROSE:
            assert_holds(result[key], saved[key])
    elif isinstance(saved, list):
        for result_item, saved_item in zip(result, saved, strict=True):
            assert_holds(result_item, saved_item)
    elif isinstance(saved, float):
        assert result == pytest.approx(saved, rel=1e-9)
    else:
        assert result == saved


@pytest.fixture(params=["as saved", "saved again"])
def opened(request, tmp_path):
    def load(name):
        fit = lw.load(FOLDER / f"{name}.json")
        if request.param == "as saved":
            return fit
        fit.save(tmp_path / "again.json", effects="|" in fit.formula)
        return lw.load(tmp_path / "again.json")

    return load


@pytest.mark.parametrize("name", ANSWERS)
def test_the_summary_is_the_same(name, opened):
    fit = opened(name)
    assert_holds(fit.summary().to_dict(), reference(f"format_2/{name}.json")["summary"])
    assert fit.formula in str(fit)


@pytest.mark.parametrize("name", ANSWERS)
def test_it_tests_and_predicts_the_same(name, opened):
    fit = opened(name)
    for hypothesis, saved in ANSWERS[name]["tests"].items():
        assert_holds(fit.test(hypothesis).to_dict(), saved)
    for options, rows in ANSWERS[name]["predictions"]:
        close(predicted(fit.predict(NEW_ROWS, **options)).to_numpy(), np.array(rows, dtype=float), 1e-11)
