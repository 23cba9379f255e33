"""Absorbed effects as an analyst meets them: beside fixest's numbers, and in the checks."""

from pathlib import Path

import numpy as np
import pytest
from naive import close, reference
from panels import panel

import leastwise as lw

GRID = Path(__file__).parents[1] / "references" / "grid.csv"
BY_FIRM = {"cluster": "firm", "vcov": "stata"}
MODELS = {
    "classical": ("y ~ x + z | firm + year", {"vcov": "classical"}),
    "robust": ("y ~ x + z | firm + year", {"vcov": "stata"}),
    "clustered": ("y ~ x + z | firm + year", BY_FIRM),
    "two_way": ("y ~ z | firm + year", {"cluster": ["firm", "year"], "vcov": "stata"}),
    "weighted": ("y ~ x + z | firm + year", BY_FIRM | {"sampling_weights": "w"}),
    "trends": ("y ~ x + z | firm[year]", BY_FIRM),
    "combined": ("y ~ x + z | firm + g^year", BY_FIRM),
    "instrumented": ("y ~ [x ~ z] | firm + year", BY_FIRM),
}


@pytest.mark.parametrize("name", MODELS)
def test_against_fixest(name):
    (formula, options), theirs = MODELS[name], reference("absorbed.json")[name]
    fit = (lw.iv if name == "instrumented" else lw.ols)(formula, GRID, **options)
    assert fit.n == theirs["n"]
    for key in ("coef", "se", "p_value"):
        close(getattr(fit, key), theirs[key], 1e-7)
    if not fit.instruments:  # There fixest gives that of the second stage.
        close(fit.r_squared_within, theirs["within"], 1e-7)


def test_hansens_test_on_two_periods_is_that_of_the_differences():
    z1, z2, u, v = np.random.default_rng(0).normal(size=(4, 100))
    data = {"z1": z1, "z2": z2, "x": z1 + z2 + u + v, "y": u}
    absorbed = lw.iv("y ~ [x ~ z1 + z2] | unit", data | {"unit": np.arange(100) // 2})
    differences = lw.iv("y ~ 0 + [x ~ z1 + z2]", {name: own[1::2] - own[::2] for name, own in data.items()})
    close(absorbed.instruments.overidentification.statistic, differences.instruments.overidentification.statistic)


def test_groups_of_spread_are_named_by_the_slopes_fit_at_the_mean_effect():
    data = panel(0)
    fit = lw.ols("y ~ x | a + b", data)
    index = data["y"].mean() + fit.coef["x"] * (data["x"] - data["x"].mean())
    groups = fit.check().spread_by_group
    assert groups[0].group.startswith(f"fit {index.min():.5g} to ")
    assert groups[-1].group.endswith(f" to {index.max():.5g}")


@pytest.mark.parametrize("effects", ["a", "a + b", "a[t]"])
def test_an_outcome_that_the_effects_span_has_slopes_of_zero(effects):
    data = panel(0)
    fit = lw.ols(f"y ~ x + z | {effects}", data.with_columns(y=data["a"].sin()))
    assert dict(fit.coef) == {"x": 0, "z": 0}
    assert np.isnan(fit.r_squared_within)
    exact = lw.ols(f"y ~ x | {effects}", data.with_columns(y=data["a"].sin() + 1e-6 * data["x"]))
    close([exact.coef["x"], exact.r_squared_within], [1e-6, 1], 1e-7)


def test_an_instrument_that_the_effects_span_is_named_as_one():
    with pytest.raises(lw.LeastwiseError, match="No instrument is left: the absorbed effects span 'region'"):
        lw.iv("y ~ [x ~ region] | a", panel(0))
    with pytest.raises(lw.LeastwiseError, match="No regressor is left"):
        lw.iv("y ~ [region ~ i] | a", panel(0))
