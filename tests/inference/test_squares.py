"""The squares about a line, against their plain formulas."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import leastwise as lw


@pytest.fixture(scope="module")
def points():
    return lw.example("example_5_2")


def test_each_point_and_the_band_agree_with_statsmodels(points, any_blocks):
    squares = lw.ols("Y ~ log(X)", points, vcov="classical", level=0.9).squares()
    reference = smf.ols("Y ~ np.log(X)", points.to_pandas()).fit()
    influence = reference.get_influence()
    expected = [np.log(points["X"]), points["Y"], reference.fittedvalues, reference.resid]
    expected += [influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert np.transpose(squares.points) == pytest.approx(np.array(expected))
    x, low, high = np.transpose(squares.band)
    assert np.c_[low, high] == pytest.approx(reference.get_prediction({"X": np.exp(x)}).conf_int(alpha=0.1))


def test_a_robust_band_is_that_of_predict(points):
    fit = lw.ols("Y ~ X", points)
    x, low, high = np.transpose(fit.squares().band)
    assert np.c_[low, high] == pytest.approx(fit.predict({"X": x}, "confidence").select("low", "high").to_numpy())


def test_another_line_has_its_own_sum_and_the_identities_hold(points):
    squares = lw.ols("Y ~ X", points).squares(line=(3, 1))
    assert squares.given_line.ss_residual == pytest.approx(((points["Y"] - 3 - points["X"]) ** 2).sum())
    assert squares.sum_of_residuals == squares.sum_of_products == 0
    assert squares.intercept + squares.slope * squares.x_mean == pytest.approx(squares.y_mean)
    assert "your line" in str(squares)


def test_the_squares_are_square_in_the_picture(points):
    (ax,) = lw.ols("Y ~ X", points).squares().plot(["squares"]).axes
    ax.figure.draw_without_rendering()
    for path in ax.collections[0].get_paths():
        width, height = np.ptp(ax.transData.transform(path.vertices), axis=0)
        assert width == pytest.approx(height)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("Y ~ X + X^2", {}), ("Y ~ X - 1", {}), ("Y ~ 1", {}), ("Y ~ X", {"weights": "X"})],
)
def test_any_other_fit_is_refused(points, formula, options):
    with pytest.raises(lw.LeastwiseError, match="one regressor"):
        lw.ols(formula, points, **options).squares()


@pytest.mark.parametrize("line", [3, (1,), (1, 2, 3), "12", (1, np.nan), (1, np.inf)])
def test_a_line_is_two_numbers(points, line):
    with pytest.raises(lw.LeastwiseError, match="two numbers"):
        lw.ols("Y ~ X", points).squares(line)
