"""The permutation test, against fitting every assignment again."""

from itertools import permutations, product

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def trial(seed=0, arms=(0, 0, 1, 1), strata=2, size=1):
    """Each stratum has these arms, with one unit in each, and a unit has so many rows."""
    random = np.random.default_rng(seed)
    unit = np.repeat(np.arange(len(arms) * strata), size)
    n = len(unit)
    arm = np.tile(arms, strata)[unit]
    x = random.normal(size=n)
    columns = {"unit": unit, "school": unit // len(arms), "arm": arm, "x": x, "w": random.uniform(0.5, 2, n)}
    columns |= {"y": arm + x + unit // len(arms) + random.normal(size=n), "wave": np.arange(n) % size}
    return pl.DataFrame(columns | {"f": random.integers(1, 3, n), "late": (np.arange(n) % size > 0) * 1})


def every_assignment(data, movable=lambda arm: True):
    units = data.unique("unit", maintain_order=True)
    orders = []
    for (_,), stratum in units.group_by("school", maintain_order=True):
        arms = stratum["arm"].to_list()
        keeps_the_others = (
            order
            for order in set(permutations(arms))
            if all(movable(a) or a == b for a, b in zip(arms, order, strict=True))
        )
        orders.append(list(keeps_the_others))
    for choice in product(*orders):
        yield np.concatenate(choice)[data["unit"].to_numpy()]


def statistics(formula, hypothesis, data, movable=lambda arm: True, effect=0.0, **options):
    """Return the statistic under the observed assignment and under each one, where the effect is as stated."""

    def statistic(arms):
        changed = data.with_columns(arm=arms, y=pl.col("y") + effect * (pl.Series(arms) - pl.col("arm")))
        return lw.ols(formula, changed, vcov="stata", **options).test(hypothesis).statistic

    return statistic(data["arm"].to_numpy()), np.array([statistic(arms) for arms in every_assignment(data, movable)])


@pytest.mark.parametrize(
    ("formula", "hypothesis", "size", "options"),
    [
        ("y ~ arm", "arm = 0", 1, {}),
        ("y ~ arm + x | school", "arm = 0", 1, {"sampling_weights": "w"}),
        ("y ~ arm * center(x) + C(school)", "arm = 0", 1, {}),
        ("y ~ arm + x | school[x] + wave", "arm = 0", 3, {"cluster": "unit", "weights": "w"}),
        ("y ~ arm + x | school", "arm = 0", 30, {"cluster": "unit", "freq_weights": "f"}),
        ("y ~ arm:late | unit + wave", "arm:late = 0", 3, {"cluster": "unit"}),
        ("y ~ arm * x", "arm = 0, arm:x = 0", 4, {"cluster": "unit"}),
    ],
)
def test_against_every_assignment(formula, hypothesis, size, options):
    data = trial(size=size)
    observed, drawn = statistics(formula, hypothesis, data, **options)
    result = lw.ols(formula, data, **options).test(hypothesis, method="permutation", strata="school", data=data)
    assert "all 36 assignments" in result.method
    assert result.statistic == pytest.approx(observed)
    assert result.p_value == pytest.approx(np.mean(np.abs(drawn) >= abs(observed) - 1e-9))


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_a_stated_effect_on_one_side(alternative):
    data = trial(1)
    observed, drawn = statistics("y ~ arm | school", "arm = 1.5", data, effect=1.5)
    result = lw.ols("y ~ arm | school", data).test("arm = 1.5", alternative, method="permutation", strata="school")
    sign = 1 if alternative == "greater" else -1
    assert result.p_value == pytest.approx(np.mean(sign * drawn >= sign * observed - 1e-9))


@pytest.mark.parametrize(
    ("hypothesis", "moved"), [("arm", {0, 1, 2}), ("arm[2] = 0", {0, 2}), ("arm[1] = arm[2]", {1, 2})]
)
def test_only_the_arms_in_question_are_reassigned(hypothesis, moved):
    data = trial(2, arms=(0, 1, 2), strata=3)
    observed, drawn = statistics("y ~ C(arm) | school", hypothesis, data, moved.__contains__)
    result = lw.ols("y ~ C(arm) | school", data).test(hypothesis, method="permutation", strata="school")
    assert f"all {len(drawn)} assignments" in result.method
    assert result.p_value == pytest.approx(np.mean(np.abs(drawn) >= abs(observed) - 1e-9))


def test_arms_as_dummies_and_frequencies_as_rows():
    data = trial(3, arms=(0, 1, 2, 0), strata=6).with_columns(a=pl.col("arm") == 1, b=pl.col("arm") == 2)
    options = {"method": "permutation", "strata": "school", "seed": 1, "reps": 499}
    as_factor = lw.ols("x ~ C(arm) | school", data).test("arm", **options)
    assert lw.ols("x ~ a + b | school", data).test("a = 0, b = 0", **options).p_value == as_factor.p_value
    counted = lw.ols("x ~ a | school", data, freq_weights="f").test("a = 0", **options)
    repeated = lw.ols("x ~ a | school", data[np.repeat(np.arange(data.height), data["f"])]).test("a = 0", **options)
    assert (counted.p_value, counted.conf_low) == pytest.approx((repeated.p_value, repeated.conf_low))


def test_the_interval_is_what_the_test_accepts_on_any_threads():
    data = trial(4, strata=20)
    options = {"method": "permutation", "strata": "school", "seed": 7}
    fit = lw.ols("y ~ arm + x | school", data)
    result = fit.test("arm = 0", **options)
    assert result == lw.ols("y ~ arm + x | school", data, threads=1).test("arm = 0", **options)
    inside, outside = (fit.test(f"arm = {result.conf_high + step}", **options).p_value for step in (-1e-6, 1e-6))
    assert inside > 0.05 >= outside
    assert result.p_value == pytest.approx(fit.p_value["arm"], abs=0.01)


def test_the_size_is_exact_with_skewed_errors_and_few_treated():
    def rejects(seed):
        data = trial(seed, arms=(0,) * 9 + (1,), strata=3).with_columns(y=pl.col("x").exp() ** 2)
        return lw.ols("y ~ arm | school", data).test("arm", method="permutation", strata="school").p_value <= 0.1

    assert 0.05 <= np.mean([rejects(seed) for seed in range(200)]) <= 0.15


@pytest.mark.parametrize(
    ("formula", "hypothesis", "options", "strata", "words"),
    [
        ("y ~ arm + x", "x", {}, None, "must be 0 or 1 or a factor"),
        ("y ~ arm", "arm", {"cluster": "school"}, None, "the same throughout each 'school'"),
        ("y ~ arm + I(arm * x)", "arm", {}, None, "also part of"),
        ("y ~ arm * late", "arm:late", {}, None, "cannot tell which part"),
        ("y ~ arm", "arm", {"cluster": "unit"}, "wave", "within one stratum"),
        ("y ~ arm", "arm", {}, "unit", "nothing to be permuted"),
        ("y ~ arm", "arm", {"cluster": ["unit", "wave"]}, None, "one-way clusters"),
        ("y ~ arm", "exp(arm) = 1", {}, None, "linear hypothesis"),
    ],
)
def test_refusals(formula, hypothesis, options, strata, words):
    data = trial(size=4)
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.ols(formula, data, **options).test(hypothesis, method="permutation", strata=strata, data=data)


@pytest.mark.parametrize(("alternative", "count"), [("two-sided", 2), ("greater", 1), ("less", 252)])
def test_an_outcome_that_the_treatment_fits_perfectly(alternative, count):
    fit = lw.ols("y ~ t", {"y": [1] * 5 + [0] * 5, "t": [1] * 5 + [0] * 5})
    assert fit.test("t = 0", alternative, method="permutation").p_value == pytest.approx(count / 252)
