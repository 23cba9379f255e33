"""Nested models, information criteria and the error of prediction, against statsmodels and refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from naive import predicted
from scipy import stats
from statsmodels.stats.stattools import durbin_watson

import leastwise as lw

approx = pytest.approx


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(4), 90
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "c"], index=np.arange(n)[::-1] * 2)
    frame = frame.assign(g=random.choice(list("pqr"), n), w=random.uniform(1, 3, n), t=random.permutation(n))
    return frame.assign(y=frame.a + 0.3 * frame.b + random.normal(size=n), firm=np.arange(n) % 15)


@pytest.mark.parametrize(
    ("short", "long", "theirs"),
    [
        ("a", "a + b + g", "a + b + g"),
        ("b:a + a + b", "a * b + c", "a * b + c"),
        ("I(a + b)", "a + b + c", "a + b + c"),
        ("a", "poly(a, 3)", "a + I(a**2) + I(a**3)"),
    ],
)
def test_the_classical_f_is_that_of_the_sums_of_squares(data, any_blocks, short, long, theirs):
    found = lw.compare(f"y ~ {short}", f"y ~ {long}", data, vcov="classical", weights="w")
    fits = [smf.wls(f"y ~ {right}", data, weights=data.w).fit() for right in (short, theirs)]
    assert (found.test.statistic, found.test.p_value, found.test.df_num) == approx(fits[1].compare_f_test(fits[0]))
    # R counts σ as a parameter, and statsmodels does not.
    assert (found.short.aic, found.long.bic) == approx((fits[0].aic + 2, fits[1].bic + np.log(len(data))))


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}, {"vcov": "HC1"}])
def test_the_f_is_under_the_long_fit_s_variance(data, options, tmp_path):
    short, long = (lw.ols(formula, data, **options) for formula in ("y ~ I(a + b)", "y ~ a + b + c"))
    own = long.test("a = b, c = 0")
    for found in (lw.compare(short, long).test, lw.compare(long, short).test):
        assert (found.statistic, found.df_den, found.p_value) == approx((own.statistic, own.df_den, own.p_value))
        assert found.critical_value == approx(stats.f.isf(0.05, 2, own.df_den))


def test_models_that_cannot_be_compared(data):
    assert lw.compare("y ~ a", "y ~ b + c", data).test is None
    for pair, kind in (
        (("a + b", "I(a + b) + a"), "same model"),
        (("I(a + b) | g", "a + b | g"), "not nested by name"),
    ):
        assert [note.kind for note in lw.compare(*(f"y ~ {right}" for right in pair), data).notes] == [kind]
    with pytest.raises(lw.LeastwiseError, match="fits worse"):
        lw.compare(lw.ols("y ~ a", data.assign(a=data.y + data.b / 100)), lw.ols("y ~ a + b", data))
    gappy = data.assign(b=data.b.where(data.b < 1))
    assert lw.compare("y ~ a", "y ~ a + b", gappy).n == gappy.b.count()
    for other, message in (("y ~ a + b", "same rows"), ("c ~ a", "same outcome")):
        with pytest.raises(lw.LeastwiseError, match=message):
            lw.compare(lw.ols("y ~ a", gappy), lw.ols(other, gappy))


def test_critical_values(data):
    fit = lw.ols("y ~ a + b", data, vcov="classical")
    assert fit.test("a = 1").critical_value == approx(stats.t.isf(0.025, 87))
    assert fit.test("a = 1", alternative="less", level=0.9).critical_value == approx(stats.t.ppf(0.1, 87))


def test_durbin_watson_goes_by_time(data, any_blocks):
    for time, rows in ((None, data), ("t", data.sort_values("t"))):
        expected = durbin_watson(smf.wls("y ~ a", rows, weights=rows.w).fit().wresid)
        assert lw.ols("y ~ a", data, time=time, weights="w").durbin_watson == approx(expected)


@pytest.mark.parametrize("right", ["a + g", "a | g"])
def test_leave_one_out_is_that_of_refits(data, any_blocks, right):
    x = np.column_stack([data.a, pd.get_dummies(data.g)]).astype(float)
    rest = (np.arange(len(x)) != row for row in range(len(x)))
    errors = np.array([(data.y - x @ np.linalg.lstsq(x[kept], data.y[kept])[0])[~kept].item() for kept in rest])
    found = lw.ols(f"y ~ {right}", data).prediction_error()
    assert (found.rmse, found.mae, found.mean_error) == approx(
        (np.mean(errors**2) ** 0.5, abs(errors).mean(), errors.mean())
    )


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
def test_the_error_on_new_rows_skips_those_with_no_outcome(data):
    old, new = data[:60], data[60:].assign(y=lambda rows: rows.y.where(rows.t > 10))
    errors = (new.y - smf.ols("y ~ a + g", old).fit().predict(new)).dropna()
    found = lw.ols("y ~ a + g", old).prediction_error(new)
    assert (found.n, found.rmse) == approx((len(errors), np.mean(errors**2) ** 0.5))


def test_residuals_line_up_with_the_data(data, any_blocks):
    gappy = data.assign(a=data.a.where(data.t > 5))
    rows = lw.ols("y ~ a", gappy, where="b < 1").augment(dropped=True)
    expected = smf.ols("y ~ a", gappy[gappy.b < 1]).fit().resid.reindex(data.index)
    pd.testing.assert_series_equal(rows["residual"], expected, check_names=False)


@pytest.mark.parametrize("option", ["weights", "sampling_weights"])
def test_weights_as_an_expression(data, any_blocks, option, tmp_path):
    fit = lw.ols("y ~ a", data, **{option: "1 / w^2"})
    stored = lw.ols("y ~ a", data.assign(v=data.w**-2), **{option: "v"})
    assert fit.covariance == approx(stored.covariance)
    fit.save(tmp_path / "m.json")
    expected = predicted(stored.predict(data.assign(v=data.w**-2), "prediction"))
    pd.testing.assert_frame_equal(
        predicted(lw.load(tmp_path / "m.json").predict(data, "prediction")), expected, rtol=0.05
    )
    with pytest.raises(lw.LeastwiseError, match="log"):
        lw.ols("y ~ a", data, **{option: "1 / ln(w)"})
    with pytest.raises(lw.LeastwiseError, match="sqrt"):
        lw.ols("y ~ a", data, **{option: "sqrt(a)"})
