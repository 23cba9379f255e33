"""Lags, conditions, variances and event studies read dates as they would read a count of the periods."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.design.time import steps

UNITS, PERIODS = 18, 14


def counted_panel(seed=0):
    """A panel with gaps, whose periods are counted from 0."""
    random = np.random.default_rng(seed)
    unit, count = np.indices((UNITS, PERIODS)).reshape(2, -1)
    first = np.array([5, 9, np.nan])[unit // 6]
    x, noise = random.normal(size=(2, len(unit)))
    data = pd.DataFrame({"unit": unit, "count": count, "first": first, "x": x, "y": x + noise + (count >= first)})
    return data[random.random(len(data)) < 0.9].reset_index(drop=True)


def after(start, **step):
    """The periods that open at `start`, and every so long after it."""
    return lambda unit, t: pd.Timestamp(start) + pd.DateOffset(**{name: size * t for name, size in step.items()})


def year_start(unit, t):
    return pd.Timestamp(1999 + t, [4, 7, 10, 12][unit % 4], 1) + pd.DateOffset(months=int(unit % 4 == 3))


def eve(opening):
    """Each period's last day."""
    return lambda unit, t: opening(unit, t + 1) - pd.Timedelta(days=1)


def last_trading_day(opening):
    return lambda unit, t: opening(unit, t + 1) - pd.offsets.BDay()


def last_friday(opening):
    return lambda unit, t: opening(unit, t + 1) - pd.offsets.Week(weekday=4)


def saturday_near_new_year(unit, t):
    return pd.offsets.Week(weekday=5).rollback(pd.Timestamp(2001 + t, 1, 3))


def in_zone(zone, opening):
    return lambda unit, t: opening(unit, t).tz_localize(zone)


def spelt(form, opening):
    return lambda unit, t: opening(unit, t).strftime(form)


def weekday(unit, t):
    return pd.Timestamp(np.busday_offset("2021-03-03", t))


def hour_in_berlin(unit, t):
    return pd.Timestamp("2021-10-30 20:30", tz="Europe/Berlin") + pd.Timedelta(hours=t)


YEARS, QUARTERS = after("2000-01-01", years=1), after("2000-02-01", months=3)
MONTHS, MONDAYS = after("2015-01-01", months=1), after("2020-11-23", weeks=1)
# For each: the step, the first moment of a unit's period, and the time that the data give it if that is another.
CALENDARS = {
    "years": ("1 year", YEARS, None),
    "years in Berlin": ("1 year", in_zone("Europe/Berlin", YEARS), None),
    "years dated at their end": ("1 year", YEARS, eve(YEARS)),
    "years that end a day apart": ("1 year", YEARS, lambda unit, t: pd.Timestamp(2000 + t, 12, 31 - (unit == 1))),
    "fiscal years": ("1 year", year_start, eve(year_start)),
    "years from 6 April": ("1 year", after("2000-04-06", years=1), None),
    "years of 52 or 53 weeks": (
        "1 year",
        lambda unit, t: YEARS(unit, t) + pd.Timedelta(days=4),
        saturday_near_new_year,
    ),
    "fiscal quarters": ("1 quarter", QUARTERS, None),
    "quarters' last trading days": ("1 quarter", QUARTERS, last_trading_day(QUARTERS)),
    "quarters' last Fridays": ("1 quarter", QUARTERS, last_friday(QUARTERS)),
    "first trading days": ("1 year", YEARS, lambda unit, t: pd.offsets.BDay().rollforward(YEARS(unit, t))),
    "quarters from the 28th": ("1 quarter", after("2001-02-28", months=3), None),
    "every other month": ("2 months", after("2015-02-01", months=2), None),
    "months in Auckland": ("1 month", in_zone("Pacific/Auckland", MONTHS), None),
    "months dated apart": ("1 month", MONTHS, lambda unit, t: MONTHS(unit, t) + pd.Timedelta(days=9 * (unit % 4))),
    "months as text": ("1 month", MONTHS, spelt("%Ym%m", MONTHS)),
    "four weeks": ("4 weeks", after("2020-01-06", weeks=4), None),
    "fortnights": ("2 weeks", after("2020-01-03", weeks=2), None),
    "Sunday weeks": ("1 week", after("2021-01-03", weeks=1), None),
    "ISO weeks": ("1 week", MONDAYS, spelt("%G-W%V", MONDAYS)),
    "weekdays in Tokyo": ("1 weekday", in_zone("Asia/Tokyo", weekday), None),
    "days in Los Angeles": ("1 day", in_zone("America/Los_Angeles", after("2021-03-08", days=1)), None),
    "hours as the clocks go back": ("1 hour", hour_in_berlin, None),
    "quarter hours": ("15 minutes", after("2021-01-01", minutes=15), None),
}


def dated(name):
    """The panel with dates. Each unit is first treated at its own moment within its cohort's period."""
    _, opening, label = CALENDARS[name]
    data = counted_panel()

    def treatment(unit, first):
        if np.isnan(first):
            return None
        start, end = (opening(unit, int(first) + later) for later in (0, 1))
        length = min(end - start, pd.Timedelta(days=1)) if "weekday" in name else end - start
        return start + length * (unit % 6) / 6.5

    data["when"] = [(label or opening)(int(unit), int(t)) for unit, t in zip(data.unit, data["count"], strict=True)]
    data["began"] = [treatment(unit, first) for unit, first in zip(data.unit, data["first"], strict=True)]
    return data


def assert_same(fit, expected):
    assert fit.n == expected.n
    assert dict(fit.coef) == pytest.approx(dict(expected.coef), rel=1e-9)
    assert dict(fit.se) == pytest.approx(dict(expected.se), rel=1e-9)


@pytest.mark.parametrize("stated", [False, True], ids=["judged", "stated"])
@pytest.mark.parametrize("name", CALENDARS)
def test_lags_and_variances_go_by_the_period(name, stated, tmp_path):
    data, step = dated(name), CALENDARS[name][0]
    formula = "y ~ lag(x, 1:2) + lead(x)"
    expected = lw.ols(formula, data, panel="unit", time="count")
    for rows in (data, data.sample(frac=1, random_state=1)):
        fit = lw.ols(formula, rows, panel="unit", time="when", step=step if stated else None)
        assert_same(fit, expected)
    assert f"in steps of {step}" in str(fit)
    assert_same(fit.with_vcov("DK"), expected.with_vcov("DK"))
    fit.save(tmp_path / "model.json")
    predictions = lw.load(tmp_path / "model.json").predict(data)
    np.testing.assert_allclose(predictions["fit"], expected.predict(data)["fit"], rtol=1e-9)


@pytest.mark.parametrize("name", CALENDARS)
def test_a_treatment_belongs_to_the_period_that_holds_it(name):
    data = dated(name)
    fit = lw.event_study("y ~ x", data, panel="unit", time="when", first_treated="began")
    expected = lw.event_study("y ~ x", data, panel="unit", time="count", first_treated="first")
    assert_same(fit, expected)
    assert fit.average.std_error == pytest.approx(expected.average.std_error)
    assert fit.summary().absorbed["when"] == PERIODS


@pytest.mark.parametrize("name", [name for name in CALENDARS if CALENDARS[name][2]])
def test_a_treatment_on_the_date_of_a_row_begins_with_that_row(name):
    data = dated(name)
    label = CALENDARS[name][2]
    data["began"] = [None if np.isnan(t) else label(u, int(t)) for u, t in zip(data.unit, data["first"], strict=True)]
    fit = lw.event_study("y ~ 1", data, panel="unit", time="when", first_treated="began")
    assert_same(fit, lw.event_study("y ~ 1", data, panel="unit", time="count", first_treated="first"))
    assert not any("partly treated" in note for note in fit.notes)


def test_a_named_period_begins_with_the_first_row_dated_in_it():
    data = counted_panel()
    data["when"] = [date(2000 + t // 4, 3 * (t % 4) + 2, 15) for t in data["count"]]
    data["began"] = data["first"].map({5: "2001q2", 9: "2002q2"})
    fit = lw.event_study("y ~ 1", data, panel="unit", time="when", first_treated="began")
    assert_same(fit, lw.event_study("y ~ 1", data, panel="unit", time="count", first_treated="first"))


def test_a_treatment_late_in_a_period_gets_a_note():
    fit = lw.event_study("y ~ 1", dated("years"), panel="unit", time="when", first_treated="began")
    assert "partly treated" in fit.notes[0]


def test_a_stated_step_leaves_a_zero_unclear():
    data = counted_panel().assign(when=lambda rows: 1960 + 5 * rows["count"])
    data["began"] = (1960 + 5 * data["first"]).fillna(0)
    with pytest.raises(lw.LeastwiseError, match="never=0"):
        lw.event_study("y ~ 1", data, panel="unit", time="when", first_treated="began", step=5)


def test_mondays_and_fridays_are_of_one_week():
    data = counted_panel()
    data["when"] = pd.Timestamp("2021-01-04") + pd.to_timedelta(7 * data["count"] + 4 * (data.unit % 2), unit="D")
    assert_same(*(lw.ols("y ~ x", data, panel="unit", time=time, vcov="DK") for time in ("when", "count")))


def test_a_treatment_on_a_weekend_first_shows_on_the_monday():
    data = counted_panel().assign(first=lambda rows: rows["first"].replace({5: 3, 9: 8}))
    data["when"] = [weekday(0, t) for t in data["count"]]
    data["began"] = data["first"].map({3: pd.Timestamp("2021-03-06"), 8: pd.Timestamp("2021-03-14")})
    fit = lw.event_study("y ~ 1", data, panel="unit", time="when", first_treated="began")
    assert_same(fit, lw.event_study("y ~ 1", data, panel="unit", time="count", first_treated="first"))


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (lambda t: 1960 + 5 * t, 5),
        (lambda t: 1960 + 5 * t, "5 years"),
        (lambda t: 1990 + t / 4, 0.25),
        (lambda t: (1990 + t / 12).round(3), 1 / 12),
    ],
)
def test_numbers_go_up_by_a_stated_step(times, step):
    data = counted_panel().assign(when=lambda rows: times(rows["count"]), began=lambda rows: times(rows["first"]))
    by_count, by_step = {"panel": "unit", "time": "count"}, {"panel": "unit", "time": "when", "step": step}
    assert_same(lw.ols("y ~ lag(x)", data, **by_step), lw.ols("y ~ lag(x)", data, **by_count))
    study = lw.event_study("y ~ 1", data, first_treated="began", **by_step)
    assert_same(study, lw.event_study("y ~ 1", data, first_treated="first", **by_count))


def test_interviews_at_any_time_of_the_year_are_yearly():
    data = counted_panel()
    days = np.random.default_rng(1).integers(365, size=len(data))
    data["when"] = [date(2000 + t, 1, 1) + timedelta(int(day)) for t, day in zip(data["count"], days, strict=True)]
    assert_same(*(lw.ols("y ~ lag(x)", data, panel="unit", time=time) for time in ("when", "count")))


def test_lags_start_afresh_where_a_firm_changes_its_year_end():
    data = counted_panel()
    moved = (data.unit < 4) & (data["count"] <= 6)
    data["when"] = [date(2000 + t, *((9, 30) if m else (12, 31))) for t, m in zip(data["count"], moved, strict=True)]
    short_years = data[moved & (data["count"] == 6)].assign(when=date(2006, 12, 31), x=1.5)
    has_short_year = data.unit.isin(short_years.unit)
    whole = pd.concat(
        [data.assign(run=data.unit + 100 * (moved & has_short_year)), short_years.assign(run=lambda r: r.unit)]
    )
    fit = lw.ols("y ~ lag(x)", whole, panel="unit", time="when")
    assert_same(fit, lw.ols("y ~ lag(x)", whole, panel="run", time="count", cluster="unit"))
    assert "changes its year end" in fit.notes[0]


def test_a_large_panel_is_judged_from_some_of_its_units(monkeypatch):
    monkeypatch.setattr(steps, "_JUDGED_ROWS", 40)
    data = dated("fiscal years")
    assert_same(*(lw.ols("y ~ lag(x)", data, panel="unit", time=time) for time in ("when", "count")))


@pytest.mark.parametrize(
    ("name", "condition", "counts"),
    [
        ("years in Berlin", "when >= '2004'", "count >= 4"),
        ("months in Auckland", "when == '2015q2'", "count >= 3 & count <= 5"),
        ("months in Auckland", "when < '2015m6'", "count < 5"),
        ("Sunday weeks", "when > '2021-W02'", "count > 2"),
        ("ISO weeks", "when >= '2020-W53'", "count >= 5"),
    ],
)
def test_conditions_read_the_same_calendar(name, condition, counts):
    data = dated(name)
    assert_same(lw.ols("y ~ x", data, where=condition), lw.ols("y ~ x", data, where=counts))


@pytest.mark.parametrize(
    ("time", "step", "words"),
    [
        ("when", "year", "2015-01-01 and 2015-02-01 in one period.* shorter step="),
        ("when", 30, "needs a unit"),
        ("when", "monht", "Did you mean 'month'"),
        ("when", "1.5 weeks", "positive number"),
        ("count", 0, "positive number"),
        ("count", "month", "holds numbers"),
        (None, 2, "time="),
    ],
)
def test_refusals(time, step, words):
    data = counted_panel().assign(when=lambda rows: [MONTHS(0, t) for t in rows["count"]])
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.ols("y ~ lag(x)", data, panel="unit", time=time, step=step)
