"""A saved model holds no row's value."""

import json
import re
import warnings

import numpy as np
import pytest
from naive import close

import leastwise as lw
from leastwise.model.ranges import rounded_outward


@pytest.mark.parametrize(
    ("exact", "rounded"),
    [
        ((18, 104), (15, 105)),
        ((0, 1), (0, 1)),
        ((1, 1), (1, 1)),
        ((0.1, 0.3), (0.1, 0.3)),
        ((1_234.56, 987_654.32), (1_000, 1_000_000)),
        ((-77.7, -0.0123), (-80, -0.01)),
        ((1e9 + 0.123, 1e9 + 0.987), (1e9 + 0.1, 1e9 + 1)),
        ((-1.23e-200, 4.56e200), (-2e199, 4.6e200)),
    ],
)
def test_ranges_are_rounded_outward(exact, rounded):
    assert rounded_outward(*map(float, exact)) == rounded


@pytest.fixture
def earners():
    random = np.random.default_rng(0)
    income = random.lognormal(10, 0.5, 400)
    age = random.uniform(18, 90, 400)
    return {"income": income, "age": age, "y": age + income * random.normal(size=400)}


def numbers_in(value):
    if isinstance(value, dict):
        return numbers_in(list(value.values()))
    if isinstance(value, list):
        return [number for item in value for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("formula", ["y ~ income + age", "y ~ log(income) * scale(age)", "y ~ poly(income, 2)"])
def test_no_number_is_a_rows(formula, earners, tmp_path):
    fit = lw.ols(formula, earners)
    fit.save(tmp_path / "m.json")
    assert fit.model.predictive.noise.features
    income = earners["income"]
    rows = np.concatenate([*earners.values(), np.log(income), income**2, fit.fitted, fit.residuals])
    saved = np.array(numbers_in(json.loads((tmp_path / "m.json").read_text())))
    assert not np.isclose(saved[:, None], rows, 1e-9, 0).any()
    close(lw.load(tmp_path / "m.json").predict(earners)["fit"], fit.fitted)


def test_only_a_live_model_knows_the_exact_range(earners, tmp_path):
    fit = lw.ols("y ~ income + center(age)", earners)
    fit.save(tmp_path / "m.json")
    saved = lw.load(tmp_path / "m.json")
    ranges = json.loads((tmp_path / "m.json").read_text())["model"]["predictive"]["ranges"]
    assert ranges["age"] == [15, 90]
    with warnings.catch_warnings(action="error"):
        saved.predict(earners)
    with pytest.warns(lw.LeastwiseNote, match=re.escape("1 row, beyond the range of 'age' (within 15 to 90)")):
        saved.predict({"income": [2e4], "age": [91]})
    with pytest.warns(lw.LeastwiseNote, match=f"{earners['age'].min():.6g} to"):
        fit.predict({"income": [2e4], "age": [17]})
