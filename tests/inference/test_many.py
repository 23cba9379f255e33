"""Many fits at once are the fits one at a time."""

import pickle

import numpy as np
import polars as pl
import pytest
from panels import panel

import leastwise as lw
from leastwise.absorb import absorber
from leastwise.inference import many as batch
from leastwise.inference.call_text import Replication

DATA = panel(1, 600, 40).with_columns(
    gappy=pl.when(pl.int_range(600) % 7 > 0).then("z"), period=pl.int_range(pl.len()).over("a")
)
FORMULAS = [
    "y ~ x",
    "gappy ~ spline(x, 2) + cut(t, 0)",
    "y ~ x | a + b",
    "z ~ x | a + b",
    "gappy ~ x | a + b",
    "y ~ [x ~ i]",
    "y ~ lag(x)",
]
OPTIONS = {"panel": "a", "time": "period"}


def alone(formula, data=DATA, **options):
    return (lw.iv if "[" in formula else lw.ols)(formula, data, **OPTIONS, **options)


def test_each_formula_on_its_own_rows():
    for fit, formula in zip(lw.many(FORMULAS, DATA, **OPTIONS).values(), FORMULAS, strict=True):
        assert repr(fit) == repr(alone(formula))


def test_groups_and_lags_come_first(tmp_path):
    DATA.write_parquet(tmp_path / "data.parquet")
    fits = lw.many(FORMULAS, tmp_path / "data.parquet", by="c", **OPTIONS)
    for number, formula in enumerate(FORMULAS, start=1):
        assert fits[f"({number}) 2"].se == pytest.approx(alone(formula, where="c == 2").se)
    np.testing.assert_allclose(fits["(1) 2"].augment()["y"], DATA.filter(c=2)["y"])


def test_the_same_sample():
    data = DATA.with_columns(g=pl.when(pl.int_range(600) < 9).then(pl.int_range(600) + 9).otherwise("c"))
    fits = lw.many(["y ~ x", "y ~ gappy", "y ~ x | g"], data, same_sample=True)
    assert {fit.n for fit in fits.values()} == {data[9:]["gappy"].count()}


def test_a_group_that_cannot_be_fitted_is_listed():
    data = DATA.with_columns(
        g=pl.when(pl.int_range(600) == 0).then(pl.lit("lone")).when(pl.int_range(600) > 2).then(pl.lit("rest"))
    )
    fits = lw.many("y ~ x", data, by="g")
    assert (list(fits), list(fits.failed)) == (["rest"], ["lone"])
    assert "2 rows with a missing 'g'" in repr(fits)
    assert fits.to_dict()["fits"][0] == {"by": {"g": "lone"}, "formula": "y ~ x", "error": fits.failed["lone"]}
    assert "rest" in lw.table(fits).render()
    with pytest.raises(lw.LeastwiseError, match="1 row"):
        lw.many("y ~ x", data[:1], by="g")


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("bonferroni", "bonferroni"), ("bh", "fdr_bh")])
def test_adjusted_p_values(ours, theirs):
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    fits = lw.many("y ~ t", DATA, by="a")
    table = fits.tidy(adjust=ours).filter(term="Intercept")
    np.testing.assert_allclose(table["p_adjusted"], multitest.multipletests(table["p_value"], method=theirs)[1])
    assert fits.glance().height == 40
    assert "40 fits in all" in repr(fits)


@pytest.fixture
def sharing(monkeypatch):
    """Small data take the route of large data. Gives what each shared pass returned."""
    found, fit_outcomes = [], batch.fit_outcomes
    monkeypatch.setattr(batch, "_WORTH_SHARING", 0)
    monkeypatch.setattr(absorber, "_WORTH_A_PASS", 0)
    monkeypatch.setattr(batch, "fit_outcomes", lambda problems: found.append(fit_outcomes(problems)) or found[-1])
    return found


WEIGHTED = DATA.with_columns(mass=1 + pl.int_range(600) % 3, lone=pl.int_range(600) == 5)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + C(c)", {}),
        ("x + C(c)", {"cluster": "a", "weights": "mass"}),
        ("x + I(2 * x)", {"vcov": "HC1"}),
        ("x + lone", {}),
        ("0 + x", {"sampling_weights": "mass", "where": "x > -1"}),
        ("x + t | a + b", {"cluster": "c", "freq_weights": "mass"}),
        ("x + t | a + b", {"sampling_weights": "mass"}),
        ("x + lone | a", {}),
    ],
)
def test_outcomes_that_share_their_passes(sharing, right, options):
    formulas = [f"{left} ~ {right}" for left in ("y", "z", "gappy", "y + z", "asinh(y)", "y > 0")]
    fits = lw.many(formulas, WEIGHTED, **options)
    assert [len(found.fits) for found in sharing] == [5]
    for fit, formula in zip(fits.values(), formulas, strict=True):
        own = lw.ols(formula, WEIGHTED, **options)
        np.testing.assert_allclose(fit.tidy().drop("term"), own.tidy().drop("term"), rtol=1e-8)
        assert repr(fit) == repr(own)
        np.testing.assert_allclose(fit.predict(WEIGHTED[:9])["fit"], own.predict(WEIGHTED[:9])["fit"])
        assert fit.estimate("2 * x").df == pytest.approx(own.estimate("2 * x").df, nan_ok=True)


def test_one_outcome_does_not_spoil_the_others(sharing):
    fits = lw.many(["y ~ x", "log(y) ~ x", "z ~ x"], DATA)
    assert list(fits.failed) == ["(2)"]
    assert list(lw.many(["log(y) ~ x | a + b", "y ~ x | a + b"], DATA).failed) == ["(1)"]
    perfect = lw.many(["y ~ x", "3 * x ~ x"], DATA)
    assert (perfect["(1)"].se, perfect["(2)"].se["x"]) == (pytest.approx(fits["(1)"].se), 0)


@pytest.mark.parametrize("by", ["c", ["the name", "flag"], "day"])
@pytest.mark.parametrize("file", [False, True])
def test_a_group_can_be_fitted_again(tmp_path, by, file):
    data = DATA.with_columns(
        pl.when(pl.col("c") > 1).then(pl.lit("O'Neil, A")).otherwise(pl.lit("b")).alias("the name"),
        flag=pl.col("z") > 0,
        day=pl.date(2020, 1, 1 + pl.col("c")),
    )
    if file:
        data.write_csv(data := tmp_path / "data.csv")
    fit = next(iter(lw.many("y ~ x", data, by=by, where="x > 0 | t > 0").values()))
    again = lw.ols("y ~ x", data, cluster="a", **Replication(fit.model).options())
    assert again.coef == pytest.approx(fit.coef)
    assert fit.with_vcov(cluster="a", data=data).se == pytest.approx(again.se)


def test_many_fits_travel():
    fits = lw.many("y ~ x", DATA, by="c")
    assert pickle.loads(pickle.dumps(fits)).tidy().equals(fits.tidy())
