"""The default variance of fgls, eiv and truncated, against its definition."""

import calibrated as dense
import numpy as np
import pytest
from calibrated import agree, expanded, scaled
from naive import close, predicted, regression

import leastwise as lw

FORMULA, DATA, _ = regression(0, 90, 2, [1, 1, 2, 2, 3, 4, 5, 7, 9, 12, 14, 30])
DATA = {name: column[DATA["y"] > 1.5] for name, column in DATA.items()}
REMEDIES = {
    "fgls": (lw.fgls, {}, dense.fgls),
    "eiv": (lw.eiv, {"reliability": {"x0": 0.8}}, lambda x, y, *rest: dense.eiv(x, y, {1: 0.8}, *rest)),
    "truncated": (lw.truncated, {"lower": 1.5}, lambda x, y, *rest: dense.truncated(x, y, 1.5, np.inf, *rest)),
}


@pytest.mark.parametrize("counts", [None, "f"])
@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.parametrize("name", REMEDIES)
def test_coefficients_contrasts_and_the_mean(name, cluster, counts, any_blocks):
    estimator, options, definition = REMEDIES[name]
    fit, rows = estimator(FORMULA, DATA, cluster=cluster, freq_weights=counts, **options), expanded(DATA, None, counts)

    def expected(*contrast):
        return definition(scaled(rows, "one x0 x1"), rows["y"], np.array([contrast]).T, rows.get(cluster))

    rtol = 1e-5 if name == "truncated" else 1e-8  # The reference stops climbing a millionth of an error from the top.
    agree(fit.summary().coefficients["x0"], expected(0, 1, 0), rtol)
    agree(fit.test("x0 = 2 * x1"), expected(0, 1, -2), rtol)
    with pytest.warns(lw.LeastwiseNote, match="Extrapolating"):
        band = predicted(fit.predict({"x0": [1.0], "x1": [99.0]}, "confidence"))
    close(band.row(0), [expected(1, 1, 99)[key] for key in ("estimate", "std_error", "conf_low", "conf_high")], rtol)


@pytest.mark.parametrize("cluster", [None, "c"])
@pytest.mark.parametrize("name", REMEDIES)
def test_a_joint_test_takes_the_degrees_of_freedom_of_least_squares(name, cluster):
    estimator, options, _ = REMEDIES[name]
    fit = estimator(FORMULA, DATA, cluster=cluster, **options)
    plain = fit.with_vcov("CR2" if cluster else "HC2") if name == "fgls" else lw.ols(FORMULA, DATA, cluster=cluster)
    b, df = (
        np.array([*fit.coef.values()][1:]),
        plain.test(" = ".join([*list(fit.coef)[1:], "0"]), method="hotelling").df_den,
    )
    wald = b @ np.linalg.solve(fit.covariance[1:, 1:], b)
    agree(fit.f_test, dense.f_summary(wald / 2 * df / (df + 1), 2, df))


def test_an_end_of_the_skewed_interval_is_just_rejected(tmp_path):
    lw.truncated(FORMULA, DATA, lower=1.5).save(tmp_path / "m.json")
    fit = lw.load(tmp_path / "m.json")
    low, high = fit.conf_int(0.9)["x0"]
    assert high - fit.coef["x0"] > 1.02 * (fit.coef["x0"] - low)
    close([fit.test(f"x0 = {end!r}").p_value for end in (low, high)], [0.1, 0.1])


@pytest.mark.parametrize("name", REMEDIES)
def test_a_lone_cluster_has_no_error(name):
    estimator, options, _ = REMEDIES[name]
    fit = estimator(FORMULA + " + I(c == 9)", DATA, cluster="c", **options)
    assert np.isnan(fit.se["I(c == 9)"])
    assert fit.se["x1"] > 0
