"""Cluster-robust variances on every route, against the n × n definitions."""

import numpy as np
import pytest
from naive import Dense, array, close, clustered, f_numbers, regression, with_constant
from scipy import stats

import leastwise as lw
from leastwise.variance.leverage import block_sums, driver
from leastwise.variance.leverage.adjustment import dense_powers, powers
from leastwise.variance.leverage.groups import cluster_pairs
from leastwise.variance.leverage.groups import route as group_route

SIZES = {
    "rows": [1] * 40,
    "small": [2] * 25,
    "large": [9] * 8,
    "mixed": [1, 1, 2, 2, 3, 3, 4, 5, 8, 13, 21],
    "dominant": [60, 1, 2, 2, 3, 5, 6, 1, 1],
}


@pytest.fixture(params=["pairs", "moments"])
def either_sum(request, monkeypatch):
    monkeypatch.setattr(block_sums, "prefers_pairs", lambda *shape: request.param == "pairs")


@pytest.fixture(params=["sorted rows", "cross-products"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(driver, "choose_route", lambda correction: request.param)


def check_cr2(fit, dense, rtol=1e-8):
    eye = np.eye(dense.k)
    close(fit.se, dense.se("CR2"), rtol)
    close(fit.df, dense.df(), rtol)
    close(fit.test("x0 - 2 * x1").df, dense.df([eye[1] - 2 * eye[2]])[0], rtol)
    for test, rows, null in ((fit.f_test, eye[1:], 0), (fit.test("Intercept = 1, x0 = 1"), eye[:2], 1)):
        expected = dense.wald(rows, "CR2", null)
        close(f_numbers(test), expected if expected[1] > 0 else [np.nan] * 3, 10 * rtol)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("weighted", [False, True])
def test_cr2(weighted, sizes, either_sum, either_route, any_blocks):
    formula, data, x = regression(0, sum(SIZES[sizes]), 3, SIZES[sizes])
    options = {"weights": "w", "freq_weights": "f"} if weighted else {}
    dense = Dense(x, data["y"], data["c"], *(data[name] for name in options.values()))
    check_cr2(lw.ols(formula, data, cluster="c", method="hotelling", **options), dense)


@pytest.mark.parametrize("vcov", ["CR0", "CR1", "CR3"])
@pytest.mark.parametrize("sizes", SIZES)
def test_other_orders(sizes, vcov, either_route, any_blocks):
    formula, data, x = regression(1, sum(SIZES[sizes]), 3, SIZES[sizes])
    fit = lw.ols(formula, data, cluster="c", vcov=vcov, weights="w", freq_weights="f")
    dense = Dense(x, data["y"], data["c"], data["w"], data["f"])
    close(fit.covariance, dense.variance(vcov))
    close(f_numbers(fit.f_test), dense.wald(np.eye(4)[1:], vcov))


@pytest.mark.parametrize("limit", [0, dense_powers.SERIES_LIMIT, 0.9], ids=["eigenvectors", "as shipped", "series"])
def test_series_and_eigenvectors_agree_with_the_definition(limit, monkeypatch):
    monkeypatch.setattr(dense_powers, "SERIES_LIMIT", limit)
    monkeypatch.setattr(powers, "prefers_dense", lambda blocks, *_, **__: blocks.piece.sizes > 0)
    formula, data, x = regression(2, 350, 2, [1, 2, 4] * 50)
    fit, dense = lw.ols(formula, data, cluster="c", method="hotelling"), Dense(x, data["y"], data["c"])
    check_cr2(fit, dense, 1e-11)
    close(fit.with_vcov("CR3").se, dense.se("CR3"), 1e-11)


@pytest.mark.parametrize("far", [30, 1e4])
def test_leverage_near_one(far, either_sum, either_route):
    formula, data, _ = regression(3, 63, 2, SIZES["mixed"])
    data["x0"][np.argmax(data["c"] == 2)], data["x1"][np.argmax(data["c"] == 9)] = far, -far
    dense = Dense(with_constant(data["x0"], data["x1"]), data["y"], data["c"])
    check_cr2(lw.ols(formula, data, cluster="c", method="hotelling"), dense, 1e-6)


def test_clusters_that_are_not_kept_are_gathered_again(monkeypatch, as_large, either_route):
    monkeypatch.setattr(group_route, "KEPT_VALUES", 0)
    monkeypatch.setattr("leastwise.variance.leverage.route.LIGHT_SHARE", 0.0)
    monkeypatch.setattr("leastwise.variance.leverage.adjustment.adjusted._LOOSE_TOLERANCE", 1e-10)
    formula, data, x = regression(4, 72, 2, SIZES["large"])
    fit, dense = lw.ols(formula, data, cluster="c", method="hotelling"), Dense(x, data["y"], data["c"])
    check_cr2(fit, dense)
    band = fit.predict(data, "confidence")
    close((band["high"] - band["fit"]) / band["std_error"], stats.t.ppf(0.975, dense.df(x)))


def test_pairs_and_batches_in_several_steps(monkeypatch):
    """With a cluster for each row, CR2 is HC2."""
    monkeypatch.setattr(block_sums, "prefers_pairs", lambda *shape: True)
    formula, data, _ = regression(5, 700, 3, [1] * 700)
    fit, by_row = lw.ols(formula, data, cluster="c"), lw.ols(formula, data)
    close(fit.df, by_row.df)
    close(f_numbers(fit.f_test), f_numbers(by_row.f_test))


@pytest.mark.parametrize("sizes", [*SIZES.values(), [2] * 200], ids=[*SIZES, "many"])
def test_bounds_never_overstate_and_are_labelled(sizes, monkeypatch, recwarn):
    monkeypatch.setattr(cluster_pairs, "MOST_FLOPS", 0)
    monkeypatch.setattr(group_route, "MOST_FLOPS", 0)
    formula, data, x = regression(6, sum(sizes), 2, sizes)
    fit, dense = lw.ols(formula, data, cluster="c", method="hotelling"), Dense(x, data["y"], data["c"])
    band = fit.predict({name: values[:6] for name, values in data.items()}, "confidence")
    found = [
        (stats.t.ppf(0.975, array(fit.df)), dense.df(), fit.notes),
        (array((band["high"] - band["fit"]) / band["std_error"]), dense.df(x[:6]), [w.message for w in recwarn]),
    ]
    if not np.isnan(fit.f_test.df_den):
        found.append((stats.t.ppf(0.975, [fit.f_test.df_den]), dense.eta(np.eye(3)[1:]) - 1, fit.f_test.notes))
    for critical, exact, notes in found:
        ratio = critical / stats.t.ppf(0.975, exact)
        assert ratio.min() >= 1 - 1e-9
        assert ratio.max() <= 1.001 or any("lower bound" in str(note) for note in notes)


def test_cluster_dummies_leave_the_slopes_their_errors(either_sum, either_route, any_blocks):
    formula, data, x = regression(7, 63, 2, SIZES["mixed"])
    dense = Dense(np.column_stack([x, np.eye(11)[data["c"], 1:]]), data["y"], data["c"])
    fit = lw.ols(formula + " + C(c)", data, cluster="c", method="hotelling")
    close(array(fit.se)[1:3], dense.se("CR2")[1:3])
    close(array(fit.df)[1:3], dense.df(np.eye(13)[1:3]))
    assert np.isnan(array(fit.se)[3:]).all()
    close(f_numbers(fit.f_test), dense.wald(np.eye(13)[1:3], "CR2"))


@pytest.mark.parametrize("treated", [2, 10], ids=["small", "large"])
@pytest.mark.parametrize("vcov", ["CR1", "CR2", "CR3"])
def test_a_lone_treated_cluster_is_named(vcov, treated, either_route):
    formula, data, x = regression(8, 63, 2, SIZES["mixed"])
    data["d"] = data["c"] == treated
    fit = lw.ols(formula + " + d", data, cluster="c", vcov=vcov)
    expected = Dense(np.column_stack([x, data["d"]]), data["y"], data["c"]).se(vcov)
    close(fit.se, [*expected[:3], expected[3] if vcov == "CR1" else np.nan])
    assert any(f"luster '{treated}'" in note for note in fit.notes)


@pytest.mark.parametrize(("first", "second"), [(9, 7), (600, 600)], ids=["a table of cells", "sparse cells"])
def test_two_way(first, second, any_blocks):
    formula, data, x = regression(9, 700)
    a, b = np.arange(700) % first, np.arange(700) % second
    b[-40:] = b[:40]
    fit, dense = lw.ols(formula, data | {"a": a, "b": b}, cluster=["a", "b"], vcov="CR1"), Dense(x, data["y"])
    meat = sum(sign * clustered(dense.influence, g) for sign, g in ((1, a), (1, b), (-1, a * second + b)))
    close(fit.covariance, meat * second / (second - 1) * 699 / 697)


def test_a_negative_two_way_variance_is_not_estimable():
    a, b = np.divmod(np.arange(16), 4)
    fit = lw.ols("y ~ 1", {"y": (-1.0) ** (a + b), "a": a, "b": b}, cluster=["a", "b"], vcov="CR1")
    assert np.isnan(fit.se["Intercept"])
    assert any("negative" in note for note in fit.notes)


def test_more_restrictions_than_clusters_are_not_estimable():
    formula, data, _ = regression(10, 60, 4, [20] * 3)
    fit = lw.ols(formula, data, cluster="c", vcov="CR1")
    assert np.isnan(fit.f_test.statistic)
    assert "can test only 2" in fit.f_test.notes[0]
    assert any("Few effective clusters" in note for note in fit.notes)


@pytest.mark.parametrize("vcov", ["CR1", "CR2"])
def test_clusters_are_counted_in_the_sample(vcov):
    formula, data, _ = regression(11, 60)
    assert lw.ols(formula, data, cluster="c", vcov=vcov, where="c > 2").clusters == (9,)
    with pytest.raises(lw.LeastwiseError, match="one cluster"):
        lw.ols(formula, data, cluster="c", vcov=vcov, where="c == 2")
