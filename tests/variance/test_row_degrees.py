"""HC2's degrees of freedom on every route, against the n × n definition."""

import numpy as np
import pytest
from naive import Dense, array, close, f_numbers, regression, with_constant
from scipy import stats
from scipy.special import stdtridf

import leastwise as lw
from leastwise.model.contrasts.distributions import critical_value
from leastwise.variance.leverage import block_sums, pair_sums, route
from leastwise.variance.leverage.rows import coordinate_products, product_moments
from leastwise.variance.leverage.rows.route import RowRoute


@pytest.fixture(params=["products", "moments", "pairs"])
def either_sum(request, monkeypatch):
    monkeypatch.setattr(RowRoute, "prefers_products", lambda *_: request.param == "products")
    monkeypatch.setattr(block_sums, "prefers_pairs", lambda *_: request.param == "pairs")


def check_exact(fit, dense, rtol=1e-9):
    k = dense.k
    close(fit.se, dense.se("HC2"), rtol)
    close(fit.df, dense.df(), rtol)
    close(fit.f_test.df_den, dense.wald(np.eye(k)[1:], "HC2")[1], rtol)
    close(fit.test("x0 - 2 * x1 = 1").df, dense.df([np.eye(k)[1] - 2 * np.eye(k)[2]])[0], rtol)
    close(f_numbers(fit.test("Intercept = 1, x0 = 1")), dense.wald(np.eye(k)[:2], "HC2", 1), rtol)


def check_bound(found, exact, labelled):
    """A shortcut never overstates, and is labelled unless it is within 0.1% in the critical value."""
    assert (array(found) <= exact * (1 + 1e-9)).all()
    assert labelled or (stats.t.ppf(0.975, array(found)) <= 1.001 * stats.t.ppf(0.975, exact)).all()


def band_df(band):
    """The degrees of freedom that confidence bands were drawn with."""
    return stdtridf(0.975, ((band["high"] - band["fit"]) / band["std_error"]).to_numpy())


@pytest.mark.parametrize(("weights", "counts"), [(None, None), ("w", None), (None, "f"), ("w", "f")])
def test_exact(weights, counts, any_blocks, either_sum):
    formula, data, x = regression(0, 50, 3)
    fit = lw.ols(formula, data, weights=weights, freq_weights=counts, method="hotelling")
    check_exact(fit, Dense(x, data["y"], None, data.get(weights), data.get(counts)))


@pytest.mark.parametrize("far", [10, 1e2, 1e4])
@pytest.mark.parametrize("counts", [None, "f"])
def test_leverage_near_one(far, counts, any_blocks, either_sum):
    formula, data, _ = regression(1, 40)
    data["x0"][3], data["x1"][30], data["f"][[3, 30]] = far, 2 * far, (1, 2)
    dense = Dense(with_constant(data["x0"], data["x1"]), data["y"], counts=data.get(counts))
    check_exact(lw.ols(formula, data, freq_weights=counts, method="hotelling"), dense, 1e-6)


def test_many_rows_of_high_leverage(either_sum):
    formula, data, x = regression(2, 9, 5)
    close(lw.ols(formula, data).df, Dense(x, data["y"]).df())


@pytest.mark.parametrize("options", [{"sampling_weights": "w", "freq_weights": "f"}, {"vcov": "jackknife"}, {}])
def test_pairs_of_rows_give_what_the_moments_give(options, monkeypatch):
    formula, data, _ = regression(5, 250, 4)
    data["lone"], found = np.eye(250)[7], []
    for by_products in (True, False):
        monkeypatch.setattr(RowRoute, "prefers_products", lambda *_, answer=by_products: answer)
        fit = lw.ols(formula + " + lone", data, **options)
        found.append([*(fit.df[f"x{j}"] for j in range(4)), fit.f_test.df_den])
    close(*found, 1e-9)


def test_a_block_is_cut_into_pieces(monkeypatch):
    monkeypatch.setattr(product_moments, "_IN_CACHE", 8)
    formula, data, x = regression(3, 300)
    fit, dense = lw.ols(formula, data, freq_weights="f"), Dense(x, data["y"], counts=data["f"])
    close(fit.df, dense.df())
    close(band_df(fit.predict({k: v[:9] for k, v in data.items()}, "confidence")), dense.df(x[:9]), 1e-6)


@pytest.mark.parametrize("rows", [2, 6, 30], ids=["few", "as many as pairs", "by the quartic form"])
def test_many_contrasts(rows, any_blocks):
    formula, data, _ = regression(4, 40)
    data["x0"][0] = 30
    x = with_constant(data["x0"], data["x1"])
    band = lw.ols(formula, data).predict({k: v[:rows] for k, v in data.items()}, "confidence")
    close(band_df(band), Dense(x, data["y"]).df(x[:rows]), 1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
@pytest.mark.parametrize("affordable", [True, False])
@pytest.mark.parametrize(("n", "counts"), [(30, None), (60, "f"), (500, None)])
def test_shortcuts_for_large_samples(n, counts, affordable, monkeypatch, recwarn):
    monkeypatch.setattr(route, "EXACT_ROWS", 0)
    monkeypatch.setattr(product_moments, "_MOST_FLOPS", 1e20 * affordable)
    monkeypatch.setattr(pair_sums, "MOST_FLOPS", 0)
    formula, data, x = regression(5, n)
    fit, dense = (
        lw.ols(formula, data, freq_weights=counts, method="hotelling"),
        Dense(x, data["y"], counts=data.get(counts)),
    )

    def labelled(notes):
        found = any("lower bound" in str(note) for note in notes)
        assert not (found and affordable)
        return found

    check_bound(fit.df, dense.df(), labelled(fit.notes))
    single = fit.test("x0 = x1")
    check_bound([single.df], dense.df([[0, 1, -1]]), labelled(single.notes))
    for test, rows in ((fit.f_test, [1, 2]), (fit.test("Intercept = 0, x1 = 0"), [0, 2])):
        check_bound([test.df_den], dense.eta(np.eye(3)[rows]) - 1, labelled(test.notes))
    band = fit.predict({k: v[:8] for k, v in data.items()}, "confidence")
    check_bound(band_df(band) * (1 - 1e-7), dense.df(x[:8]), labelled(w.message for w in recwarn))


def test_the_shortcut_is_taken_unlabelled_where_leverage_is_small(monkeypatch):
    random = np.random.default_rng(6)
    data = dict(zip(("y", "a", "b"), random.uniform(size=(3, 9000)), strict=True))
    exact = lw.ols("y ~ a + b", data)
    str(exact)
    monkeypatch.setattr(route, "EXACT_ROWS", 0)
    monkeypatch.delattr(RowRoute, "exact")
    fit = lw.ols("y ~ a + b", data)
    assert not fit.notes
    check_bound([*fit.df.values(), fit.f_test.df_den], array([*exact.df.values(), exact.f_test.df_den]), False)


@pytest.mark.parametrize("exact_rows", [0, 10_000])
@pytest.mark.parametrize("vcov", ["HC2", "HC3"])
def test_a_row_of_leverage_one_costs_only_its_own_coefficient(vcov, exact_rows, monkeypatch, any_blocks):
    monkeypatch.setattr(route, "EXACT_ROWS", exact_rows)
    formula, data, x = regression(7, 40)
    fit, without = (
        lw.ols(formula + " + d", data | {"d": np.arange(40) == 0}, vcov=vcov, method="hotelling"),
        Dense(x[1:], data["y"][1:]),
    )
    close(fit.se, [*without.se(vcov), np.nan])
    close(fit.df, [*(without.df() if vcov == "HC2" else [36] * 3), np.nan])
    close(f_numbers(fit.f_test), without.wald(np.eye(3)[1:], vcov))
    assert np.isnan(fit.test("x0 = 0, d = 0").p_value)
    assert any("leverage 1" in note for note in fit.notes)


def test_hc1_keeps_statas_number_at_leverage_one_with_a_note():
    formula, data, x = regression(7, 40)
    data["d"] = np.arange(40) == 0
    fit, dense = lw.ols(formula + " + d", data, vcov="HC1"), Dense(np.column_stack([x, data["d"]]), data["y"])
    close(fit.se, np.sqrt((dense.influence**2).sum(axis=0) * 40 / 36))
    assert any("leverage 1" in note for note in fit.notes)


@pytest.mark.parametrize("counts", [None, "f"])
@pytest.mark.parametrize("options", [{"vcov": "jackknife"}, {"sampling_weights": "w"}], ids=str)
def test_the_bounds_from_the_sandwichs_pass_are_those_of_a_pass_of_their_own(options, counts, monkeypatch):
    formula, data, _ = regression(8, 30_000)
    with monkeypatch.context() as patch:
        patch.delattr(RowRoute, "bounds")
        fit = lw.ols(formula, data, freq_weights=counts, method="hotelling", **options)
        str(fit)
    close(fit.df["x0"], fit.test("2 * x0 = 1").df)
    assert 0.998 < fit.f_test.df_den / fit.test("x0 + x1 = 0, x1 = 0").df_den < 1 + 1e-9


@pytest.mark.parametrize(
    "terms", ["x + C(g)", "x * C(g) + C(h)", "0 + C(g) + x + x^2 + C(h)", "C(g):x + I(h == 1) + I(2 * (h == 1))"]
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"freq_weights": "f"}, {"vcov": "jackknife"}])
def test_leaving_out_the_products_that_dummies_make_zero(terms, options, monkeypatch):
    random = np.random.default_rng(0)
    data = {"g": random.integers(14, size=300), "h": random.integers(4, size=300), "f": random.integers(1, 3, 300)}
    data |= {"x": 40 + random.normal(size=300), "y": random.normal(size=300), "w": random.uniform(1, 3, 300)}
    data["g"][:2] = 14

    def degrees():
        fit = lw.ols(f"y ~ {terms}", data, method="hotelling", **options)
        return [*fit.df.values(), fit.f_test.df_den, *fit.predict(data, "confidence")["low"]]

    found = degrees()
    monkeypatch.setattr(coordinate_products, "_NARROW", 99)
    np.testing.assert_allclose(found, degrees(), rtol=1e-8)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_many_critical_values_at_once(level):
    df = np.r_[np.geomspace(0.5, 1e9, 500), np.inf, np.nan]
    np.testing.assert_allclose(critical_value(df, level), stats.t.isf((1 - level) / 2, df), rtol=1e-11)
