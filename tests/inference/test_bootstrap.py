"""The wild bootstrap, against refitting for every draw."""

from itertools import product

import numpy as np
import pytest
from naive import Dense, close, regression

import leastwise as lw

VALUES = {"rademacher": [1, -1], "webb": [sign * np.sqrt(v) for sign in (1, -1) for v in (0.5, 1, 1.5)]}
CASES = {
    "rows": (10, None, "rademacher", {}),
    "weighted rows": (9, None, "rademacher", {"weights": "w"}),
    "clusters": (40, [1, 2, 3, 4, 5, 6, 6, 6, 7], "rademacher", {"cluster": "c"}),
    "weighted clusters": (40, [5] * 8, "rademacher", {"cluster": "c", "weights": "w", "freq_weights": "f"}),
    "webb": (30, [4, 5, 6, 7, 8], "webb", {"cluster": "c"}),
}


def refitted(dense, contrasts, null, weights="rademacher", side="two-sided"):
    """The p-value over every assignment of weights to units."""
    contrasts, units = np.array(contrasts, dtype=float), np.unique(dense.groups, return_inverse=True)[1]
    pull = dense.bread @ contrasts.T
    restricted = dense.x @ (dense.coef - pull @ np.linalg.solve(contrasts @ pull, contrasts @ dense.coef - null))
    draws = np.array(list(product(VALUES[weights], repeat=units.max() + 1)))[:, units]
    outcomes = np.vstack([dense.y, restricted + draws * (dense.y - restricted)])
    coef = outcomes @ dense.projector.T
    membership = np.eye(units.max() + 1)[units]
    scores = np.einsum("dn,qn,ng->dgq", outcomes - coef @ dense.x.T, contrasts @ dense.projector, membership)
    gaps, variances = coef @ contrasts.T - null, scores.swapaxes(1, 2) @ scores
    if len(contrasts) > 1:  # the classical F, but for a constant
        explained = np.einsum("da,ab,db->d", gaps, np.linalg.inv(contrasts @ pull), gaps)
        statistics = explained / np.square(outcomes - coef @ dense.x.T).sum(axis=1)
    elif side == "two-sided":
        statistics = gaps[:, 0] ** 2 / variances[:, 0, 0]
    else:
        statistics = gaps[:, 0] / np.sqrt(variances[:, 0, 0]) * (1 if side == "greater" else -1)
    return np.mean(statistics[1:] >= statistics[0] - 1e-9)


def prepared(case):
    n, sizes, weights, options = CASES[case]
    formula, data, x = regression(3, n, 2, sizes)
    dense = Dense(x, data["y"], *(data.get(options.get(key)) for key in ("cluster", "weights", "freq_weights")))
    return lw.ols(formula, data, **options), dense, weights


@pytest.mark.parametrize("rows", [None, 4])
@pytest.mark.parametrize("case", CASES)
def test_p_values(case, rows, in_blocks):
    with in_blocks(rows):
        fit, dense, weights = prepared(case)
        for side in ("two-sided", "less", "greater"):
            found = fit.test("x1 - 2 * x0 = -1", side, method="wild", weights=weights)
            close(found.p_value, refitted(dense, [[0, -2, 1]], -1, weights, side))
        joint = fit.test("x0 = 1, x1 + x0 = 1.5", method="wild", weights=weights)
        close(joint.p_value, refitted(dense, [[0, 1, 0], [0, 1, 1]], np.array([1, 1.5]), weights))


@pytest.mark.parametrize("case", CASES)
def test_the_interval_ends_where_the_test_begins_to_reject(case):
    fit, dense, weights = prepared(case)
    found = fit.test("x1", method="wild", weights=weights, level=0.9)
    for end, inward in ((found.conf_low, 1e-5), (found.conf_high, -1e-5)):
        inside, outside = (refitted(dense, [[0, 0, 1]], end + step, weights) for step in (inward, -inward))
        assert outside <= 0.1 < inside


@pytest.mark.parametrize("cluster", [None, "c"])
def test_random_draws_estimate_the_enumerated_p_value(cluster, in_blocks):
    formula, data, x = regression(4, 14, 2, [1] * 14)

    def p_value(seed):
        return lw.ols(formula, data, cluster=cluster).test("x0 = 1", method="wild", seed=seed).p_value

    close(first := p_value(1), refitted(Dense(x, data["y"]), [[0, 1, 0]], 1), 0, 0.02)
    assert p_value(2) != first
    with in_blocks(5):
        assert p_value(1) == first


@pytest.mark.parametrize(("weights", "n"), [("rademacher", 7), ("webb", 4)])
def test_each_copy_of_a_repeated_row_has_its_own_weight(weights, n):
    formula, data, x = regression(5, n, 1)
    data["f"] = np.array([2, 1, 2, 1, 3, 1, 2][:n])
    found = lw.ols(formula, data, freq_weights="f").test("x0", method="wild", weights=weights, seed=1)
    close(found.p_value, refitted(Dense(x, data["y"], counts=data["f"]), [[0, 1]], 0, weights), 0, 0.02)


def test_dropped_rows_are_not_units():
    formula, data, x = regression(6, 14)
    kept = data["c"] > 2
    found = lw.ols(formula, data, where="c > 2").test("x0", method="wild")
    close(found.p_value, refitted(Dense(x[kept], data["y"][kept]), [[0, 1, 0]], 0))


def test_many_clusters_approach_the_t_test():
    formula, data, _ = regression(7, 9000, 1, [2] * 4500)
    fit = lw.ols(formula, data, cluster="c", vcov="CR1")
    found = fit.test("x0", method="wild", reps=999, seed=1)
    close([found.conf_low, found.conf_high], fit.conf_int()["x0"], 0, 0.25 * fit.se["x0"])
    assert found.p_value == 1 / 1000


def test_a_lone_treated_cluster_is_not_estimable():
    formula, data, _ = regression(8, 60)
    found = lw.ols(formula + " + d", data | {"d": data["c"] == 0}, cluster="c").test("d", method="wild")
    assert np.isnan([found.p_value, found.conf_low]).all()


@pytest.mark.parametrize(
    ("options", "text"), [({"vcov": "HAC"}, "x0"), ({"cluster": ["c", "f"]}, "x0"), ({}, "x0 * x1 = 1")]
)
def test_refusals(options, text):
    formula, data, _ = regression(9, 60)
    with pytest.raises(lw.LeastwiseError, match="wild bootstrap"):
        lw.ols(formula, data, **options).test(text, method="wild")
