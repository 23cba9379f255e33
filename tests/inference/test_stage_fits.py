"""The first stage and the reduced form are the regressions that one would write, on the instrumented fit's rows."""

import numpy as np
import polars as pl
import pytest
from panels import panel

import leastwise as lw

DATA = panel(0, rows=300).with_columns(
    pl.when(pl.int_range(300) % 11 != 0).then("y"),
    pl.when(pl.int_range(300) % 13 != 0).then("x"),
    high=pl.when(pl.col("i") + pl.col("z") > 1).then(pl.lit("it's")).otherwise(pl.lit("down")),
    code=(pl.col("i") + pl.col("z") > 1) * 5,
)


@pytest.mark.parametrize("options", [{}, {"cluster": "a", "sampling_weights": "w"}, {"vcov": "HC1", "method": "wald"}])
@pytest.mark.parametrize("effects", ["", " | a + b"])
def test_both_have_the_fits_rows_weights_effects_and_variance(effects, options, tmp_path):
    fit = lw.iv(f"y ~ center(z) + C(c) + [x ~ i + j]{effects}", DATA, **options)
    plain = {name: value for name, value in options.items() if name != "method"}
    for stage, outcome in ((fit.first_stage(), "x"), (fit.reduced_form(), "y")):
        expected = lw.ols(f"{outcome} ~ center(z) + C(c) + i + j{effects}", DATA.drop_nulls(), **plain)
        assert (stage.formula, stage.n) == (expected.formula, fit.n)
        for key in ("coef", "se", "df"):
            assert getattr(stage, key) == pytest.approx(getattr(expected, key))
        stage.save(tmp_path / "stage.json")
        assert lw.load(tmp_path / "stage.json").se == stage.se


@pytest.mark.parametrize(
    ("right", "term", "column"),
    [
        ("[x + x:t ~ i + i:t] + t", "x:t", pl.col("x") * pl.col("t")),
        ("[log(z) ~ i]", None, pl.col("z").log()),
        ("[high ~ i]", None, pl.col("high") == "it's"),
        ("[C(code) ~ i]", "code[5]", pl.col("code") == 5),
    ],
)
def test_any_endogenous_term_can_be_the_outcome(right, term, column):
    data = DATA.drop_nulls()
    stage = lw.iv(f"y ~ {right}", data).first_stage(term)
    assert stage.fitted + stage.residuals == pytest.approx(data.select(column.cast(float)).to_numpy().ravel())
    assert lw.ols(stage.formula, data).coef == pytest.approx(stage.coef)


def test_a_dot_and_a_just_identified_ratio():
    fit = lw.iv("y ~ . - x - i + [x ~ i]", DATA.select("y", "x", "i", "z", "t"))
    assert set(fit.first_stage().coef) == {"Intercept", "z", "t", "i"}
    assert fit.reduced_form().coef["i"] / fit.first_stage().coef["i"] == pytest.approx(fit.coef["x"])
    assert np.square(fit.first_stage().statistic["i"]) == pytest.approx(fit.instruments.first_stage["x"].statistic)


def test_refusals():
    with pytest.raises(lw.LeastwiseError, match="Only a fit by iv"):
        lw.ols("y ~ x", DATA).first_stage()
    fit = lw.iv("y ~ [x + z ~ i + j]", DATA)
    with pytest.raises(lw.LeastwiseError, match="for each of 'x' and 'z'"):
        fit.first_stage()
    with pytest.raises(lw.LeastwiseError, match="no endogenous regressor"):
        fit.first_stage("i")


def test_a_stage_keeps_its_rows_when_it_reads_a_further_column():
    fit = lw.iv("y ~ z + [x ~ i]", DATA)
    for stage, outcome in ((fit.first_stage(), "x"), (fit.reduced_form(), "y")):
        expected = lw.ols(f"{outcome} ~ z + i", DATA.drop_nulls(), vcov="CR1", cluster="a")
        assert stage.with_vcov("CR1", cluster="a", data=DATA).se["i"] == pytest.approx(expected.se["i"])


def test_a_product_is_named_in_either_order():
    fit = lw.iv("y ~ z + [x + x:z ~ i + i:z]", DATA)
    assert fit.first_stage("x:z").formula == fit.first_stage("z:x").formula
