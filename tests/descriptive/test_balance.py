"""A balance table within strata, and its joint test."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def assigned(seed=0, arms=2, n=240):
    """Strata differ both in the columns and in the share that is treated."""
    random = np.random.default_rng(seed)
    school = np.arange(n) % 8
    arm = np.where(random.random(n) < 0.2 + school / 12, random.integers(1, arms, n), 0)
    age = np.where(random.random(n) < 0.05, np.nan, school + random.normal(size=n))
    columns = {
        "school": school,
        "arm": arm,
        "age": age,
        "kind": random.choice(list("abc"), n),
        "room": np.arange(n) % 40,
    }
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.mark.parametrize("options", [{}, {"cluster": "room"}, {"vcov": "classical"}])
def test_differences_and_the_joint_test_are_regressions_with_the_strata_absorbed(options):
    data = assigned()
    table = lw.descriptives(data, ["age", "kind"], by="arm", strata="school", **options)
    numbers = table.to_dict()
    difference = numbers["columns"]["age"]["differences"]["1"]
    fit = lw.ols("age ~ arm | school", data, **options)
    assert (difference["estimate"], difference["std_error"]) == pytest.approx((fit.coef["arm"], fit.se["arm"]))
    assert numbers["columns"]["age"]["groups"]["0"]["mean"] == pytest.approx(data.filter(arm=0)["age"].mean())
    joint = lw.ols("arm ~ age + kind | school", data, **options)
    assert (numbers["joint_test"]["p_value"], numbers["joint_test"]["n"]) == (
        pytest.approx(joint.f_test.p_value),
        fit.n,
    )
    assert f"{joint.f_test.p_value:.4f}" in next(line for line in table.render().splitlines() if "Joint" in line)


def test_several_arms_are_each_tested_against_the_first():
    data = assigned(arms=3)
    joint = lw.descriptives(data, ["age", "kind"], by="arm", strata="school").to_dict()["joint_test"]
    each = [
        lw.ols("arm ~ age + kind | school", data, where=f"arm == 0 | arm == {arm}").f_test.p_value for arm in (1, 2)
    ]
    assert [test["p_value"] for test in joint["tests"].values()] == pytest.approx(each)
    assert joint["p_value"] == pytest.approx(min(2 * min(each), 1))


def test_the_joint_test_holds_its_size_only_within_the_strata():
    def rejections(**options):
        tables = (lw.descriptives(assigned(seed), ["age", "kind"], by="arm", **options) for seed in range(100))
        return np.mean([table.to_dict()["joint_test"]["p_value"] < 0.05 for table in tables])

    assert rejections(strata="school") <= 0.1
    assert rejections() > 0.8


def test_a_row_that_is_alone_in_its_stratum_counts_in_the_means():
    data = assigned().with_columns(school=pl.when(pl.int_range(240) > 0).then("school").otherwise(99))
    groups = lw.descriptives(data, "room", by="arm", strata="school").to_dict()["columns"]["room"]["groups"]
    assert sum(group["n"] for group in groups.values()) == 240


def test_strata_need_groups():
    with pytest.raises(lw.LeastwiseError, match="by="):
        lw.descriptives(assigned(), strata="school")


def test_shares_within_strata_bring_no_advice_to_use_logit():
    data = {"arm": [0, 1, 0, 1, 0, 1, 0, 1], "site": [1, 1, 1, 1, 2, 2, 2, 2], "poor": [0, 1, 0, 1, 0, 0, 0, 0]}
    assert not lw.descriptives(data, ["poor"], by="arm", strata="site").notes
