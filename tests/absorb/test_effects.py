"""The effects' values, prediction from them, and saving."""

import json

import numpy as np
import polars as pl
import pytest
from panels import EFFECTS, both, panel

import leastwise as lw


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "freq_weights": "f"}])
def test_predictions_are_those_of_the_dummies(effects, options):
    data = panel(2, disconnected=True)
    ours, theirs = both(effects, data, **options)
    new = data.with_columns(pl.col("x", "t", "b").shuffle(1)).with_columns(region_b=pl.col("region") * 10 + pl.col("b"))
    new = new.filter(pl.col("region_b").is_in(data.filter(pl.len().over("region_b") > 1)["region_b"].implode()))
    found = ours.predict(new)
    np.testing.assert_allclose(found["fit"].to_numpy(), theirs.predict(new)["fit"].to_numpy(), rtol=1e-9)
    assert np.isnan(found["std_error"].to_numpy()).all()


def test_values_are_the_dummies_coefficients():
    data = panel(3)
    table, dummies = lw.ols("y ~ x | a + b", data).effects(), lw.ols("y ~ 0 + C(a) + C(b) + x", data).coef
    expected = [dummies.get(f"{effect}[{level}]", 0.0) for effect, level in table.select("effect", "level").rows()]
    np.testing.assert_allclose(table["value"], expected, atol=1e-11)
    assert table.filter(effect="b")["count"].to_list() == data["b"].value_counts().sort("b")["count"].to_list()


def test_slopes_and_combinations_are_listed():
    data = panel(3)
    table = lw.ols("y ~ x | a[t]", data).effects()
    dummies = lw.ols("y ~ 0 + C(a) + C(a):t + x", data).coef
    np.testing.assert_allclose(table["value"], [value for term, value in dummies.items() if term != "x"], atol=1e-10)
    assert table["effect"].unique(maintain_order=True).to_list() == ["a", "a[t]"]
    assert lw.ols("y ~ x | b^c", data).effects()["level"][:2].to_list() == ["0^0", "0^1"]


def test_connected_sets():
    table = lw.ols("y ~ x | a + b", panel(2, disconnected=True)).effects()
    assert table.filter(effect="b")["connected_set"].to_list() == [1] * 4 + [2] * 4
    assert table.filter(effect="a")["connected_set"].to_list() == [1, 2] * 8
    assert table.filter(effect="b", value=0)["level"].to_list() == ["0", "4"]


def test_unseen_levels_and_other_sets_are_missing_with_a_note():
    fit = lw.ols("y ~ x | a + b", panel(2, disconnected=True))
    with pytest.warns(lw.LeastwiseNote) as notes:
        found = fit.predict({"x": [0.0] * 3, "a": [0, 99, 1], "b": [0, 0, 0]})["fit"].to_numpy()
    assert np.isnan(found).tolist() == [False, True, True]
    assert {"unseen", "connected"} <= {
        "unseen" if "did not have" in str(n.message) else "connected" if "links" in str(n.message) else ""
        for n in notes
    }
    with pytest.raises(lw.LeastwiseError, match="variance of the effects"):
        fit.predict({"x": [0.0], "a": [0], "b": [0]}, "confidence")


def test_a_spanned_regressor_cannot_be_moved_alone():
    fit = lw.ols("y ~ x + region | a", panel(2))
    assert fit.aliased == ["region"]
    assert np.isnan(fit.predict({"x": [0.0, 0.0], "a": [7, 7], "region": [1, 2]})["fit"].to_numpy()).tolist() == [
        False,
        True,
    ]


def test_levels_are_saved_only_on_request(tmp_path):
    data = panel(2).with_columns(a=pl.format("person {}", "a"))
    fit = lw.ols("y ~ x | a[t] + b^c", data, cluster="a")
    fit.save(tmp_path / "bare.json")
    fit.save(tmp_path / "whole.json", effects=True)
    assert "person" not in (tmp_path / "bare.json").read_text()
    assert json.loads((tmp_path / "bare.json").read_text())["summary"]["absorbed"] == {"a[t]": 16, "b^c": 12}
    bare, whole = lw.load(tmp_path / "bare.json"), lw.load(tmp_path / "whole.json")
    assert repr(bare) == repr(whole) == repr(fit)
    assert whole.effects().equals(fit.effects())
    assert whole.predict(data).equals(fit.predict(data))
    np.testing.assert_allclose(whole.predict(data)["fit"], fit.fitted, rtol=1e-10)
    with pytest.raises(lw.LeastwiseError, match="effects=True"):
        bare.predict(data)
