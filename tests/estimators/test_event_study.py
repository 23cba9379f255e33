"""An event study is the regression with a dummy for each cohort and period, and averages of its coefficients."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.variance.leverage.groups import route
from leastwise.variance.leverage.pieces import sorted_rows

COLUMNS = {"panel": "unit", "time": "year", "first_treated": "first"}


def staggered(seed=0, cohorts=(3, 3, 3, 5, 5, 5, 5, *[None] * 8), years=7, kept=1.0):
    random = np.random.default_rng(seed)
    unit, year = np.indices((len(cohorts), years)).reshape(2, -1)
    first = np.array(cohorts, dtype=float)[unit]
    x, errors = random.normal(size=len(unit)), random.normal(size=(len(cohorts), years)).cumsum(axis=1).ravel()
    y = unit + np.sin(year) + x + errors + np.nan_to_num(np.maximum(year - first + 1, 0) * first)
    columns = {
        "unit": unit,
        "year": year + 2000,
        "first": first + 2000,
        "x": x,
        "y": y,
        "w": random.uniform(1, 3, len(unit)),
    }
    return pl.DataFrame(columns, nan_to_null=True).filter(random.random(len(unit)) < kept)


@pytest.mark.parametrize(
    "options", [{}, {"vcov": "stata"}, {"vcov": "CR3"}, {"vcov": "HC2"}, {"weights": "w"}, {"sampling_weights": "w"}]
)
def test_against_a_dummy_for_each_cell(options):
    data = staggered(cohorts=[3] * 6 + [5] * 7 + [None] * 8, kept=0.92).with_columns(
        since=pl.col("year") - pl.col("first")
    )
    data = data.with_columns(
        cell=pl.when(pl.col("since") != -1).then(pl.format("{}_{}", pl.col("first").cast(int), "year")).fill_null("0")
    )
    study = lw.event_study("y ~ x", data, **COLUMNS, **options)
    cells = lw.ols("y ~ cell + x | unit + year", data, panel="unit", **options)
    mass = pl.col("w").sum() if "w" in options.values() else pl.len()

    def averaged(condition):
        rows = data.filter(condition).group_by("cell").agg(mass).rows()
        return cells.estimate(" + ".join(f"{own / sum(m for _, m in rows)} * cell[{cell}]" for cell, own in rows))

    pairs = [(study.summary().coefficients[f"event[{e}]"], averaged(pl.col("since") == e)) for e in (-5, -2, 0, 3)]
    for ours, theirs in [*pairs, (study.average, averaged(pl.col("since") >= 0))]:
        assert (ours.estimate, ours.std_error, ours.df) == pytest.approx(
            (theirs.estimate, theirs.std_error, theirs.df), rel=1e-8
        )
    assert (study.coef["x"], study.df_residual) == pytest.approx((cells.coef["x"], cells.df_residual))
    assert study.pre_trend.p_value == pytest.approx(
        study.test("event[-5] = event[-4] = event[-3] = event[-2] = 0").p_value
    )


def test_a_cohort_of_one_borrows_the_others_variance():
    """With one treated unit and one period on each side, that is Student's test of one against many."""
    data = staggered(cohorts=[1] + [None] * 11, years=2)
    change = np.diff(data["y"].to_numpy().reshape(-1, 2))[:, 0]
    found = lw.event_study("y ~ 1", data, **COLUMNS).average
    assert found.estimate == pytest.approx(change[0] - change[1:].mean())
    assert found.std_error == pytest.approx(change[1:].std(ddof=1) * np.sqrt(1 + 1 / 11))
    assert found.df == pytest.approx(10)


def noisy_loner(scale, drift=0.0):
    """One unit of 25 is treated in the last of 16 periods. Errors are independent, and its own are `scale` as large."""
    unit, year = np.indices((25, 16)).reshape(2, -1)
    errors = np.random.default_rng(3).normal(size=len(unit))
    y = np.where(unit == 0, scale * errors + drift * year, errors)
    return {"unit": unit, "year": year, "first": np.where(unit == 0, 15, np.nan), "y": y}


def test_a_plainly_noisier_cohort_of_one_takes_the_size_of_its_errors_from_its_earlier_periods():
    data = noisy_loner(6)
    fit = lw.event_study("y ~ 1", data, **COLUMNS)
    table = data["y"].reshape(25, 16)
    own_changes = np.diff(table[0] - table[1:].mean(axis=0))[:-1]
    others_changes = np.diff(table[1:])
    ratio = own_changes.var() / (others_changes[:, :-1] - others_changes[:, :-1].mean(axis=0)).var(axis=1).sum() * 23
    assert fit.average.std_error == pytest.approx(others_changes[:, -1].std(ddof=1) * np.sqrt(ratio))
    assert fit.average.df < 13
    assert "noisier" in fit.notes[0]


def test_a_steady_drift_is_not_taken_for_noise():
    level, drifting = (lw.event_study("y ~ 1", noisy_loner(1, drift), **COLUMNS) for drift in (0, 5))
    assert drifting.average.std_error == pytest.approx(level.average.std_error)
    assert not any("noisier" in note for note in drifting.notes)


def test_a_lone_cluster_of_few_units_borrows_more():
    """Its change is the mean of 2 units, and each other cluster's the mean of 6."""
    data = staggered(cohorts=[1] * 2 + [None] * 60, years=2).with_columns(state=(pl.col("unit") + 4) // 6)
    change = np.diff(data["y"].to_numpy().reshape(-1, 2))[2:].reshape(10, 6).mean(axis=1)
    found = lw.event_study("y ~ 1", data, **COLUMNS, cluster="state").average
    assert found.std_error == pytest.approx(change.std(ddof=1) * np.sqrt(6 / 2 + 1 / 10))


def test_more_earlier_terms_than_clusters_are_tested():
    data = staggered(cohorts=[12] * 5 + [None] * 5, years=14)
    assert lw.event_study("y ~ x", data, **COLUMNS).pre_trend.p_value > 0.05
    drifting = data.with_columns(pl.col("y") + pl.col("first").is_null() * pl.col("year"))
    assert lw.event_study("y ~ x", drifting, **COLUMNS).pre_trend.p_value < 0.01
    assert np.isnan(lw.event_study("y ~ x", data, **COLUMNS, method="hotelling").pre_trend.p_value)


def test_the_average_and_the_earlier_trends_cost_no_pass_of_their_own(monkeypatch, as_large):
    runs, run = [], sorted_rows.SortedRows.map
    monkeypatch.setattr(sorted_rows.SortedRows, "map", lambda self, task: runs.append(task) or run(self, task))
    monkeypatch.setattr(route, "KEPT_VALUES", 0)
    str(lw.event_study("y ~ x", staggered(), **COLUMNS))
    assert len(runs) == 1


def test_lone_cohorts_cover():
    def covers(seed):
        found = lw.event_study("y ~ 1", staggered(seed, (2, 3, 5, 5, *[None] * 12)), **COLUMNS).average
        return found.conf_low < (2 * 15 + 3 * 10 + 2 * 5 * 3) / 13 < found.conf_high

    assert np.mean([covers(seed) for seed in range(100)]) >= 0.91


def test_who_is_dropped_and_who_is_the_control():
    found = lw.event_study("y ~ 1", staggered(cohorts=(0, 0, 2, 2, 2, 5, 5, 5)), **COLUMNS)
    assert found.dropped_rows == {"treated from the start": 14, "no control": 12}
    assert list(found.coef) == ["event[-2]", "event[0]", "event[1]", "event[2]"]
    late = lw.event_study("y ~ 1", staggered().with_columns(pl.col("first").fill_null(9999)), **COLUMNS)
    assert late.coef == lw.event_study("y ~ 1", staggered(), **COLUMNS).coef
    assert any("9999" in note for note in late.notes)


def test_dates_and_every_other_year():
    data, expected = staggered(), lw.event_study("y ~ 1", staggered(), **COLUMNS)
    dated = data.with_columns(pl.date(pl.col(name).cast(int), 7, 1).alias(name) for name in ("year", "first"))
    assert lw.event_study("y ~ 1", dated, **COLUMNS).coef == pytest.approx(expected.coef)
    spaced = lw.event_study("y ~ 1", data.with_columns(pl.col("year", "first") * 2), **COLUMNS)
    assert spaced.coef["event[2]"] == pytest.approx(expected.coef["event[1]"])


def test_each_cohort_is_set_against_its_last_wave_before_treatment():
    data = staggered(cohorts=[3] * 4 + [5] * 4 + [8] * 4 + [None] * 6, years=11)
    data = data.filter(pl.col("year").is_in([2000, 2002, 2003, 2006, 2008, 2010]))
    fit = lw.event_study("y ~ 1", data, **COLUMNS)
    means = {(first, year): y for first, year, y in data.group_by("first", "year").agg(pl.col("y").mean()).rows()}

    def change(first, year, reference):
        return means[first, year] - means[first, reference] - (means[None, year] - means[None, reference])

    summary = fit.summary().to_dict()
    assert (fit.n, summary["base"], summary["bases"]) == (data.height, None, {"2003": "-1", "2005": "-2", "2008": "-2"})
    assert fit.coef["event[0]"] == pytest.approx((change(2003, 2003, 2002) + change(2008, 2008, 2006)) / 2)
    assert fit.coef["event[1]"] == pytest.approx(change(2005, 2006, 2003))
    assert any("event[-1] for 2003" in note for note in fit.notes)


def test_a_reference_needs_controls_too():
    data = staggered().filter(pl.col("first").is_not_null() | (pl.col("year") != 2004))
    fit = lw.event_study("y ~ 1", data, **COLUMNS)
    assert fit.summary().bases == {"2003": "-1", "2005": "-2"}
    assert fit.dropped_rows == {"no control": 7}


@pytest.mark.parametrize("code", [0, -1, 9999, "never"])
def test_a_code_for_never_makes_a_blank_unknown(code, tmp_path):
    coded = pl.when(pl.col("unit") != 14).then(pl.col("first").cast(int).cast(str).fill_null(str(code)))
    staggered().with_columns(first=coded).write_csv(tmp_path / "panel.csv")
    fit = lw.event_study("y ~ 1", tmp_path / "panel.csv", **COLUMNS, never=code)
    assert fit.coef == pytest.approx(lw.event_study("y ~ 1", staggered(), **COLUMNS, where="unit != 14").coef)
    assert fit.dropped_rows == {"missing first": 7}
    assert not any("never" in note for note in fit.notes)
    fit.save(tmp_path / "study.json")
    assert repr(lw.load(tmp_path / "study.json")) == repr(fit)
    with pytest.raises(lw.LeastwiseError, match="no row"):
        lw.event_study("y ~ 1", staggered(), **COLUMNS, never=code)


@pytest.mark.parametrize(
    ("first", "words"),
    [
        (pl.col("first").fill_null(0), "never treated or treated before .* never=0"),
        (pl.when(pl.col("year") >= pl.col("first")).then("first"), "varies within the unit"),
        (pl.lit(2003), "same period"),
        (pl.lit(2050), "No unit is first treated"),
        (pl.date(pl.col("first").cast(int), 1, 1), "same kind"),
        (pl.format("{}q1", pl.col("first").cast(int)), "same kind"),
        (pl.col("first").cast(str).fill_null("never"), "'never', which is no period.* never="),
    ],
)
def test_refusals(first, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.event_study("y ~ 1", staggered().with_columns(first=first), **COLUMNS)


def test_infinity_in_a_file_and_the_dot(tmp_path):
    data = staggered().drop("w")
    data.with_columns(pl.col("first").fill_null(np.inf)).write_csv(tmp_path / "panel.csv")
    found = lw.event_study("y ~ .", tmp_path / "panel.csv", **COLUMNS)
    assert found.coef == pytest.approx(lw.event_study("y ~ x", data, **COLUMNS).coef)


def test_what_would_give_wrong_numbers_is_refused():
    def spelt(name, form):
        return pl.format(form, 1990 + pl.col(name).cast(int) % 2000 // 4, pl.col(name).cast(int) % 4 + 1).alias(name)

    with pytest.raises(lw.LeastwiseError, match="spell dates"):
        lw.event_study("y ~ 1", staggered().with_columns(spelt("year", "{}{}"), spelt("first", "{}{}")), **COLUMNS)
    with pytest.raises(lw.LeastwiseError, match=r"trend in 'year'.*not yet"):
        lw.event_study("y ~ 1 | unit[year]", staggered(), **COLUMNS)
    fit = lw.event_study("y ~ 1", staggered(), **COLUMNS)
    with pytest.raises(lw.LeastwiseError, match="leaves DK nothing"):
        fit.with_vcov("DK")
    assert "DK" not in fit.compare_vcov()["vcov"].to_list()


def test_the_window_limits_what_is_shown_and_is_saved(tmp_path):
    whole, fit = (lw.event_study("y ~ x", staggered(), **COLUMNS, window=window) for window in (None, (-2, 1)))
    assert list(fit.summary().to_dict()["coefficients"]) == ["event[-2]", "event[0]", "event[1]", "x"]
    assert (fit.average, fit.pre_trend.statistic) == (whole.average, whole.pre_trend.statistic)
    fit.save(tmp_path / "study.json")
    assert repr(lw.load(tmp_path / "study.json")) == repr(fit)
    assert fit.with_vcov("stata").average.estimate == fit.average.estimate


@pytest.mark.parametrize("options", [{}, {"freq_weights": "n", "vcov": "HC2"}])
def test_units_that_are_alike_have_the_degrees_of_freedom_of_units_that_nearly_are(options):
    data = staggered(cohorts=[*range(3, 13), None] * 25, years=14).with_columns(n=1 + pl.col("unit") % 2)
    nudged = data.with_columns(w=1 + pl.col("w") / 1e4)
    alike, apart = (lw.event_study("y ~ 1", nudged, weights=w, **COLUMNS, **options) for w in (None, "w"))
    for read in (lambda fit: fit.pre_trend.df_den, lambda fit: fit.average.df, lambda fit: fit.df):
        assert read(alike) == pytest.approx(read(apart), rel=1e-4)


@pytest.mark.parametrize("options", [{"cluster": "event"}, {"where": "event == 'a'"}])
def test_a_column_named_like_the_terms_is_refused_in_any_role(options):
    data = staggered().with_columns(event=pl.when(pl.col("unit") % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b")))
    with pytest.raises(lw.LeastwiseError, match="Rename"):
        lw.event_study("y ~ 1", data, **COLUMNS, **options)
