"""HAR's sums over blocks and bins, against its plain definition on n × n matrices."""

import numpy as np
import pytest
from har_definition import HarDefinition
from naive import close, with_constant
from scipy.signal import lfilter

import leastwise as lw
from leastwise.variance.series import cosines

FORMULA = "y ~ x + trend"
AXES = np.eye(3)
# The errors' autoregressive polynomials.
ERRORS = {"independent": [1], "persistent": [1, -0.9], "alternating": [1, 0.5], "quarterly": [1, 0, 0, 0, -0.7]}


def series(n, errors):
    random = np.random.default_rng(n)
    x = lfilter([1], [1, -0.6], random.normal(size=n))
    y = 0.2 * x + lfilter([1], ERRORS[errors], random.normal(size=n))
    return {"t": np.arange(n), "trend": np.arange(n) / n, "x": x, "y": y, "w": random.uniform(0.5, 2, n)}


def assert_as_defined(fit, definition, tolerance):
    close(fit.model.covariance.persistence, [definition.rho, definition.count])
    rows = [*fit.summary().coefficients.values(), fit.test("x = 2 * trend")]
    for row, contrast in zip(rows, [*AXES, np.array([0, 1, -2])], strict=True):
        c = contrast[:, None]
        close(row.std_error, np.sqrt(definition.variance(c)[0, 0]), tolerance)
        close(row.df, definition.eta(c), tolerance)
    joint = fit.test("x = trend = 0", method="hotelling")
    close([joint.statistic, joint.df_den], definition.hotelling(AXES[:, 1:]), tolerance)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("n", [40, 250])
def test_a_short_series_is_exact(n, errors, weights, any_blocks):
    data = series(n, errors)
    root = np.sqrt(data["w"]) if weights else np.ones(n)
    definition = HarDefinition(with_constant(data["x"], data["trend"]) * root[:, None], data["y"] * root)
    assert_as_defined(lw.ols(FORMULA, data, time="t", weights=weights), definition, 1e-8)


@pytest.mark.parametrize("errors", ERRORS)
def test_bins_move_the_answers_by_under_a_thousandth(errors, monkeypatch):
    # Bins of five rows, of which the last is not full, in a series short enough for dense matrices.
    monkeypatch.setattr(cosines, "EXACT_ROWS", 0)
    monkeypatch.setattr(cosines, "_BINS", 256)
    data = series(1203, errors)
    definition = HarDefinition(with_constant(data["x"], data["trend"]), data["y"])
    assert_as_defined(lw.ols(FORMULA, data, time="t"), definition, 1e-3)
