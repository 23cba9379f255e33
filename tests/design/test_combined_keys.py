"""Clusters and units that are written as a^b are those of a column that joins the two."""

import polars as pl
import pytest
from estimators.test_event_study import staggered
from panels import panel

import leastwise as lw
from leastwise.design.inputs import combined_keys


@pytest.mark.parametrize("tabled", [0, 1 << 22])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | region^b"])
def test_clusters(formula, tabled, monkeypatch, tmp_path):
    monkeypatch.setattr(combined_keys, "_TABLED", tabled)
    data = panel(0).with_columns(pl.when(pl.int_range(160) % 9 != 0).then(pl.col("b", "region_b")).name.keep())
    data.write_csv(tmp_path / "panel.csv")
    joined = lw.ols(formula, data, cluster="region_b")
    for source in (data, tmp_path / "panel.csv"):
        fit = lw.ols(formula, source, cluster="region^b")
        assert (fit.n, fit.clusters, fit.se) == (joined.n, joined.clusters, pytest.approx(joined.se))
    assert "clustered by region × b" in " ".join(lw.table(fit).render().split())


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_units_of_lags_and_of_an_event_study(is_shuffled):
    data = staggered().with_columns(state=pl.col("unit") // 4, county=pl.col("unit") % 4)
    data = data.sample(fraction=1, shuffle=is_shuffled, seed=1)
    for fit in (
        lambda units: lw.ols("y ~ lag(x, 0:1)", data, panel=units, time="year"),
        lambda units: lw.event_study("y ~ lag(x)", data, panel=units, time="year", first_treated="first"),
    ):
        assert fit("state^county").se == pytest.approx(fit("unit").se)


def test_a_column_of_that_name_comes_first_and_a_missing_part_is_named():
    data = panel(0).rename({"other": "a^b"})
    assert lw.ols("y ~ x", data, cluster="a^b").clusters == (9,)
    with pytest.raises(lw.LeastwiseError, match="no column 'town'"):
        lw.ols("y ~ x", data, cluster="a^town")


@pytest.mark.parametrize("cluster", ["gaps", "gaps^grspan"])
def test_other_clusters_keep_the_rows_that_the_first_ones_left(cluster):
    schools = lw.example("caschool").with_columns(gaps=pl.when(pl.int_range(420) % 9 != 0).then("county"))
    changed = lw.ols("testscr ~ center(str)", schools, cluster=cluster).with_vcov("CR2", cluster="county", data=schools)
    expected = lw.ols("testscr ~ center(str)", schools.drop_nulls("gaps"), cluster="county")
    assert dict(changed.se) == pytest.approx(dict(expected.se))
