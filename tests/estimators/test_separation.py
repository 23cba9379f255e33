"""Separated rows are found exactly, or the fit is refused. A linear program is the judge."""

import numpy as np
import pandas as pd
import pytest
from counts import firms
from glm_definition import separated_rows
from naive import with_constant

import leastwise as lw


def sparse_sample(name, seed):
    """Few rows, rare dummies and a rare outcome, so that many samples are separated in some way."""
    random = np.random.default_rng(seed)
    n = 40
    frame = pd.DataFrame({"x": random.normal(size=n), "count": random.poisson(0.4, n), "g": np.arange(n) % 5})
    for dummy in "abc":
        frame[dummy] = random.permutation(np.arange(n) < random.integers(2, 8)).astype(int)
    frame["y"] = random.poisson(np.exp(frame.x / 2 - 0.8)) if name == "poisson" else (random.random(n) < 0.4) * 1
    return frame


@pytest.mark.parametrize(
    ("name", "effects"), [("poisson", ""), ("poisson", "| g"), ("logit", ""), ("logit", "| g"), ("probit", "")]
)
def test_the_rows_are_those_of_the_linear_program(name, effects):
    outcomes = []
    for seed in range(40):
        frame = sparse_sample(name, seed)
        design = with_constant(*(frame[column] for column in ("x", "count", "a", "b", "c")))
        if effects:
            design = np.c_[design, pd.get_dummies(frame.g, dtype=float)]
        expected = separated_rows(design, frame.y.to_numpy(), np.inf if name == "poisson" else 1)
        options = {"bias": "keep"} if name == "logit" else {}
        fit = getattr(lw, name)(f"y ~ x + count + a + b + c {effects}", frame, **options)
        assert list(fit.augment(dropped=True)["residual"].isna()) == list(expected), seed
        assert max(map(abs, fit.coef.values())) < 10
        outcomes.append(expected.any())
    assert 5 < sum(outcomes) < 35


@pytest.fixture
def jointly():
    """The difference of a and b is positive in some rows that have no patent, and 0 elsewhere."""
    frame = firms()
    is_separated = (frame.patents == 0) & (frame.year == 0)
    return frame.assign(a=frame.f + is_separated, b=frame.f), is_separated


def test_terms_that_separate_together_both_lose_their_estimate(jointly):
    frame, is_separated = jointly
    fit = lw.poisson("patents ~ x + a + b", frame)
    assert fit.to_dict()["separated"] == ["a", "b"]
    assert list(fit.coef) == ["Intercept", "x"]
    assert fit.dropped_rows == {"separated": is_separated.sum()}
    assert fit.se["x"] == pytest.approx(lw.poisson("patents ~ x + b", frame[~is_separated]).se["x"])


def test_separated_rows_count_in_averages_at_their_bound(jointly):
    frame, _ = jointly
    fit = lw.poisson("patents ~ x + a + b", frame)
    assert fit.means().tidy()["estimate"][0] == pytest.approx(frame.patents.mean())
    assert fit.slopes("x").tidy()["estimate"][0] == pytest.approx(fit.coef["x"] * frame.patents.mean())
    assert np.isnan(fit.slopes("a").tidy()["estimate"][0])


def test_every_output_leaves_out_the_separated_terms(jointly, tmp_path):
    fit = lw.poisson("patents ~ a + b + x", jointly[0])
    assert set(fit.compare_vcov()["term"]) == {"Intercept", "x"}
    assert fit.check()["influence"].status == "fine"
    assert "no estimate for a and b" in " ".join(fit.explain().split())
    assert "Added variable: x" in fit.plot("added-variable").description
    fit.save(tmp_path / "model.json")
    assert str(lw.load(tmp_path / "model.json")) == str(fit)


def test_a_remote_row_is_not_taken_for_separated():
    frame = firms()
    frame.loc[frame.exports.idxmax(), "x"] = 1e8
    assert lw.logit("exports ~ x + z", frame).n == len(frame)


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_complete_separation_is_refused(name):
    with pytest.raises(lw.LeastwiseError, match="separates"):
        getattr(lw, name)("I(x > 0) ~ x + z", firms())


@pytest.mark.parametrize("right", ["x + kind", "x | kind"])
def test_a_group_that_is_all_separated_stays_apart(right):
    frame = firms()
    frame["kind"] = np.where((frame.patents == 0) & (frame.year == 0), "a", np.where(frame.z == 1, "b", "c"))
    means = lw.poisson(f"patents ~ {right}", frame).means(by="kind").tidy()
    assert list(means["estimate"]) == pytest.approx(list(frame.groupby("kind").patents.mean()))
    assert list(means["std_error"].isna()) == [True, False, False]


def test_a_test_of_a_separated_term_is_not_estimable():
    frame = firms()
    fit = lw.poisson("patents ~ x + rare", frame.assign(rare=(frame.patents == 0) & (frame.year == 0)))
    test = fit.test("x + rare = 0")
    assert np.isnan(test.p_value)
    assert "separation" in test.notes[0]


def test_singletons_are_left_out_of_an_average_whatever_their_outcome():
    frame = firms()
    frame["firm"] = frame.firm.where(frame.firm >= 10, -1 - frame.index)
    means = lw.poisson("patents ~ x | firm", frame).means().tidy()
    assert means["estimate"][0] == pytest.approx(frame.patents[frame.firm >= 10].mean())
