"""Each design of an event study is a regression on its free cells, whose coefficients are then averaged."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from estimators.test_event_study import COLUMNS, staggered
from scipy import stats
from study_definition import Study

import leastwise as lw
from leastwise.model.contrasts.band import sup_critical_value

REFERENCES = Path(__file__).parents[1] / "references"
COHORTS = [3] * 5 + [4] * 4 + [6] * 5 + [None] * 7
NOT_YET = {"controls": "not yet"}
DESIGNS = [
    NOT_YET,
    {**NOT_YET, "anticipation": 1},
    {**NOT_YET, "average_by": "period"},
    {**NOT_YET, "trends": True},
    {"anticipation": 1, "average_by": "cohort"},
    {"reference": -2, "bins": (-4, 2)},
    {"pooled": True},
    {"pooled": True, "bins": (-2, 1), "trends": True},
]


def fitted(data, covariates="1", trends=False, **options):
    return lw.event_study(f"y ~ {covariates}" + " | unit[year]" * trends, data, **COLUMNS, **options)


def cross_sections(seed=0):
    """One to four people are drawn in each unit and year."""
    data = staggered(seed, COHORTS, years=8)
    random = np.random.default_rng(seed)
    data = data[np.repeat(np.arange(data.height), random.integers(1, 5, data.height))]
    noise = random.normal(size=(3, data.height))
    return data.with_columns(pl.col("y") + noise[0], x=noise[1], w=np.exp(noise[2] / 2))


def assert_same(rows, study):
    for name, row in rows.items():
        parts, df = study.cr2(name)
        expected = (study.estimate(name), np.sqrt(sum(parts.values())), df)
        assert (row.estimate, row.std_error, row.df) == pytest.approx(expected, rel=1e-7), name


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("is_survey", [False, True])
def test_against_the_definition(design, weights, is_survey):
    data = cross_sections() if is_survey else staggered(1, COHORTS, years=8)
    fit = fitted(data, "x", sampling_weights=weights, **design)
    trends = design.get("trends", False) and not design.get("pooled")
    study = Study(data, ["x"], weights=weights, **design) if not design.get("pooled") else pooled(data, weights, design)
    terms = {name: row for name, row in fit.summary().coefficients.items() if name != "x"}
    assert terms.keys() == study.terms
    assert_same({**terms, "average": fit.average}, study)
    if design.get("controls"):
        unrestricted = Study(data, ["x"], trends, weights, anticipation=design.get("anticipation", 0))
        assert fit.unrestricted.keys() == unrestricted.terms
        assert_same(fit.unrestricted, unrestricted)


def pooled(data, weights, design):
    """The two-way study has no second reference, and so takes any trends as covariates."""
    units = data["unit"].unique() if design.get("trends") else []
    data = data.with_columns(((pl.col("unit") == unit) * (pl.col("year") - 2000)).alias(f"t{unit}") for unit in units)
    return Study(data, ["x", *(f"t{unit}" for unit in units)], weights=weights, **(design | {"trends": False}))


def test_the_average_weights_its_terms_alike_in_many_blocks(in_blocks):
    data = cross_sections()
    with in_blocks(50):
        fit = fitted(data, sampling_weights="w", pooled=True)
    assert fit.average.estimate == pytest.approx(Study(data, weights="w", pooled=True).estimate("average"))


def test_against_did_and_fixest():
    known = json.loads((REFERENCES / "did.json").read_text())

    def study(**options):
        return lw.event_study("y ~ 1", REFERENCES / "did.csv", **COLUMNS, never=0, **options)

    assert study().coef == pytest.approx(known["event"])
    assert study().average.estimate == pytest.approx(known["average"])
    assert study(anticipation=1).coef == pytest.approx(known["anticipated"])
    for by in ("cohort", "period"):
        assert {term: study(average_by=by).coef[term] for term in known[by]} == pytest.approx(known[by])
    by_cohort = study(average_by="cohort", vcov="CR0")
    assert [by_cohort.se[term] for term in known["cohort"]] == pytest.approx(known["cohort_errors"])
    two_way = study(pooled=True, bins=(-3, 2), vcov="stata")
    assert list(two_way.coef.values()) == pytest.approx(known["two_way"]["estimates"])
    assert list(two_way.se.values()) == pytest.approx(known["two_way"]["errors"])


def test_anticipation_is_neither_tested_nor_averaged():
    fit = fitted(staggered(1, COHORTS, years=8), anticipation=1)
    tested = ", ".join(f"event[{time}] = 0" for time in range(-6, -2))
    assert (fit.base, fit.pre_trend.p_value) == ("-2", pytest.approx(fit.test(tested).p_value))


def test_the_earlier_trends_of_the_not_yet_treated_are_those_of_the_never_treated():
    data = staggered(1, COHORTS, years=8)
    fit, never = fitted(data, **NOT_YET), fitted(data)
    assert (fit.base, fit.bases, fit.pre_trend.p_value) == (None, never.bases, pytest.approx(never.pre_trend.p_value))


def test_trends_of_groups_within_cohorts_count_as_trends_and_others_do_not():
    data = staggered(1, COHORTS, years=8).with_columns(
        within=pl.col("first").fill_null(0), across=pl.col("unit") % 2, t=pl.col("year") / 10
    )
    nested = lw.event_study("y ~ 1 | within[t]", data, **COLUMNS, **NOT_YET)
    assert nested.coef == pytest.approx(fitted(data, trends=True, **NOT_YET).coef)
    assert "event[-6]" not in nested.unrestricted
    assert "event[-6]" in lw.event_study("y ~ 1 | across[t]", data, **COLUMNS).coef


def test_a_trend_needs_two_earlier_periods():
    fit = fitted(staggered(1, [1] * 3 + COHORTS, years=8), trends=True, **NOT_YET)
    assert fit.dropped_rows == {"no period before treatment": 24}


def test_a_lone_cluster_borrows_for_all_its_periods_in_place_of_its_own_part():
    data = staggered(2, [4] + [None] * 11, years=7)
    study = Study(data, **NOT_YET)
    parts, _ = study.cr2("average")
    controls = data["y"].to_numpy().reshape(12, 7)[1:]
    weights = study.of_term("average")[:7]
    borrowed = (controls @ weights).var(ddof=1)
    expected = sum(part for unit, part in parts.items() if unit) + borrowed
    assert fitted(data, **NOT_YET).average.std_error == pytest.approx(np.sqrt(expected))


@pytest.mark.parametrize("trends", [False, True])
def test_lone_cohorts_cover_against_the_not_yet_treated(trends):
    def covers(seed):
        average = fitted(staggered(seed, (3, 4, 5, 5, *[None] * 12)), trends=trends, **NOT_YET).average
        return average.conf_low < (3 * 10 + 4 * 6 + 2 * 5 * 3) / 11 < average.conf_high

    assert np.mean([covers(seed) for seed in range(100)]) >= 0.9


def test_several_rows_get_a_note_and_have_no_lags():
    data = cross_sections()
    assert f"{data.height / (21 * 8):.1f} rows in a period" in " ".join(fitted(data).notes)
    panel = staggered()
    assert "1.010 rows" in " ".join(fitted(pl.concat([panel, panel[:1]])).notes)
    with pytest.raises(lw.LeastwiseError, match="A lag, lead or diff needs one row"):
        fitted(data, "lag(x)")
    with pytest.raises(lw.LeastwiseError, match="twice"):
        lw.ols("y ~ x", data, panel="unit", time="year")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reference": -1, "anticipation": 1}, "reference must be -2 or earlier"),
        ({"anticipation": -1}, "anticipation must be a whole number"),
        ({"bins": (-1, 2)}, "bins takes a first event time before the reference"),
        ({"bins": (-3, -1)}, "bins"),
        ({"pooled": True, **NOT_YET}, "no choice of controls"),
        ({"pooled": True, "average_by": "cohort"}, "average_by"),
        ({"trends": True}, "not yet"),
        ({"pooled": True, "trends": True}, "bins="),
        ({"pooled": True, "where": "first > 0"}, "bins="),
        ({"reference": -9}, "No treated cohort has 1 period at or before"),
        ({"controls": "some"}, "Choose from"),
    ],
)
def test_refusals_name_the_options(options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        fitted(staggered(1, COHORTS, years=8), **options)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_every_design_is_saved_and_can_be_shown(design, tmp_path):
    fit = fitted(cross_sections(), window=(-3, 3), **design)
    fit.save(tmp_path / "study.json")
    loaded = lw.load(tmp_path / "study.json")
    assert (loaded.to_dict(), loaded.explain()) == (fit.to_dict(), fit.explain())
    assert loaded.plot().axes
    assert fit.check().verdict
    term = next(iter(fit.coef))
    assert fit.test(f"{term} = 0").p_value == pytest.approx(fit.p_value[term])


@pytest.mark.parametrize(
    ("count", "correlation"), [(1, 0), (2, 0.5), (10, 0), (10, 0.9), (25, 0.5), (50, 0.3), (200, 0.3)]
)
@pytest.mark.parametrize("level", [0.9, 0.99])
def test_the_band_of_equally_correlated_terms(count, correlation, level):
    """Given their common part the terms are independent, so the chance is an integral in one dimension."""
    z = sup_critical_value(np.full((count, count), correlation) + (1 - correlation) * np.eye(count), level)
    common, weights = np.polynomial.hermite_e.hermegauss(150)
    own = stats.norm(np.sqrt(correlation) * common, np.sqrt(1 - correlation))
    chance = weights @ (own.cdf(z) - own.cdf(-z)) ** count / weights.sum()
    assert 1 - chance == pytest.approx(1 - level, rel=0.08)


def test_the_band_is_over_the_shown_terms_each_on_its_own_degrees_of_freedom():
    fit = fitted(staggered(1, COHORTS, years=8), "x", window=(-2, 1))
    assert list(fit.band.terms) == ["event[-2]", "event[0]", "event[1]"]
    quantile = stats.t.ppf(stats.norm.cdf(fit.band.critical_value), fit.df["event[0]"])
    assert fit.band.terms["event[0]"].high == pytest.approx(fit.coef["event[0]"] + quantile * fit.se["event[0]"])
    assert fit.summary(level=0.8).band.critical_value < fit.band.critical_value
