"""Empty text, categories, times and indexes read alike, whatever holds them."""

import datetime as dt
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from sources.tables import labels, levels, note, numbers, opened

from leastwise.errors import LeastwiseError

dd = pytest.importorskip("dask.dataframe")

WITH_INDEX = ["pandas", "dask", "arrow", "stream", "parquet", "feather", "csv", "xlsx"]
WITH_ZONES = [*WITH_INDEX[:-1], "polars", "lazy", "dict", "objects"]
EVERY = [*WITH_ZONES, "xlsx", "dta", "sav"]


@pytest.fixture
def held(tmp_path):
    """A pandas frame as another kind of data."""

    def hold(frame, kind):
        path = tmp_path / f"data.{kind}"
        in_memory = {
            "pandas": lambda: frame,
            "dask": lambda: dd.from_pandas(frame.reset_index(drop=True), 2).map_partitions(
                lambda part: frame.iloc[part.index], meta=frame[:0]
            ),
            "arrow": lambda: pa.Table.from_pandas(frame),
            "stream": lambda: pa.Table.from_pandas(frame).to_reader(),
            "polars": lambda: pl.from_pandas(frame),
            "lazy": lambda: pl.from_pandas(frame).lazy(),
            "dict": lambda: frame.to_dict("list"),
            "objects": lambda: frame.astype(object),
        }
        if kind in in_memory:
            return in_memory[kind]()
        writers = {
            "xlsx": lambda path: frame.to_excel(path, engine="xlsxwriter"),
            "dta": frame.to_stata,
            "sav": lambda path: pyreadstat.write_sav(frame, path),
        }
        (writers.get(kind) or getattr(frame, f"to_{kind}"))(path)
        return path

    return hold


@pytest.mark.parametrize("kind", EVERY)
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("blank", ["", "  "])
def test_empty_text_is_missing(held, kind, dtype, blank):
    frame = pd.DataFrame({"y": [1.0, 2, 3, 4], "g": pd.Series(["north", blank, "south", "north"], dtype=dtype)})
    frame = frame.astype({"g": "str"}) if kind == "dta" else frame  # Stata's categories are labelled numbers.
    for role in ("either", "factors", "keys"):
        table = opened(held(frame, kind), **{role: "g"})
        assert (labels(table, "g"), levels(table, "g")) == (["north", "south"], ["north", None, "south", "north"])


@pytest.mark.parametrize("count", [150, 300, 1200])
def test_empty_text_among_many_names(count):
    names = ["", *(f"firm {number}" for number in range(count))]
    for dtype in (pl.String, pl.Categorical, pl.Enum(names)):
        assert levels(opened({"g": pl.Series(names, dtype=dtype)}, keys="g"), "g") == [None, *names[1:]]


@pytest.mark.parametrize(("count", "repeats"), [(500, 1), (501, 1), (999, 2), (1001, 21)])
def test_categories_of_any_type_and_number(count, repeats):
    whole = np.arange(count)
    days = pd.date_range("2020-01-01", periods=count)
    kinds = [whole, whole + 0.5, pd.array(whole, "Int64"), days, days.tz_localize("Asia/Tokyo"), days.to_period()]
    codes = np.tile(whole, repeats)
    columns = [pd.Categorical.from_codes(codes, values) for values in (*kinds, pd.interval_range(0, count))]
    columns.append(pd.arrays.ArrowExtensionArray(pa.array(codes).dictionary_encode()))
    for column in columns:
        frame = pd.DataFrame({"y": np.random.default_rng(0).normal(size=len(codes)), "g": column})
        table = opened(frame, "y", keys="g")
        assert levels(table, "g") == labels(table, "g") * repeats


def assert_times(data, times, zone):
    """In every role they are the same moments, in a zone whose clocks show the same times."""
    days = [(time - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1) for time in times]
    for role in ("numbers", "either", "factors", "keys"):
        table = opened(data(), **{role: "at"})
        read = table.schema.zones["at"]
        assert read == zone or zone is None
        assert [time.astimezone(ZoneInfo(read)).utcoffset() for time in times] == [time.utcoffset() for time in times]
        if role in ("numbers", "either"):
            assert numbers(table, "at") == pytest.approx(days, abs=1e-9)
        else:
            assert table.schema.labels["at"].dtype == pl.Datetime("us", read)
            assert levels(table, "at") == [str(time)[:19].removesuffix(" 00:00:00") for time in times]


@pytest.mark.parametrize("kind", WITH_ZONES)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Asia/Tokyo"])
def test_a_zone_survives_every_source(held, kind, zone):
    times = pd.date_range("2020-01-01", periods=14, freq="MS", tz=zone)
    frame = pd.DataFrame({"y": np.arange(14.0), "at": times})
    assert_times(lambda: held(frame, kind), times, None if kind == "csv" else zone)


@pytest.mark.parametrize("kind", ["pandas", "dask", "parquet", "csv", "dict"])
@pytest.mark.parametrize("hours", [0, -5, 5.5, 3.5])
def test_fixed_offsets(held, kind, hours):
    times = pd.date_range("2023-01-01", periods=8, freq="MS", tz=dt.timezone(dt.timedelta(hours=hours)))
    assert_times(lambda: held(pd.DataFrame({"y": np.arange(8.0), "at": times}), kind), times, None)


@pytest.mark.parametrize("zone", [ZoneInfo("America/Chicago"), dateutil.tz.gettz("America/Chicago"), dateutil.tz.UTC])
def test_python_datetimes(zone):
    times = [dt.datetime(2021, month, 1, 9, 30, 15, tzinfo=zone) for month in range(1, 13)]
    assert_times(lambda: {"at": times}, times, None)
    assert_times(lambda: pd.DataFrame({"at": times}), times, None)


@pytest.mark.parametrize("kind", ["pandas", "csv", "dict"])
def test_the_hour_that_recurs_in_autumn_is_two_levels(held, kind):
    frame = pd.DataFrame({"y": 1.0, "at": pd.date_range("2020-10-25 01:00", periods=4, freq="h", tz="Europe/Berlin")})
    clocks = [name[11:] for name in levels(opened(held(frame, kind), keys="at"), "at")]
    assert clocks == ["01:00:00", "02:00:00+02:00", "02:00:00+01:00", "03:00:00"]


def test_offsets_that_no_zone_has():
    dates = opened({"at": ["2020-01-01 00:00:00+09:00", "2020-01-01 00:00:00-05:00"]}, keys="at")
    assert levels(dates, "at") == ["2020-01-01", "2020-01-01"]
    moments = opened({"at": ["2020-01-01 16:00:00+09:00", "2020-01-01 02:00:00-05:00"]}, keys="at")
    assert levels(moments, "at") == ["2020-01-01 07:00:00"] * 2
    assert "in UTC" in note(moments)
    fixed = opened({"at": pa.array([0, 60], pa.timestamp("s", "+01:23"))}, keys="at")
    assert levels(fixed, "at") == ["1970-01-01 01:23:00", "1970-01-01 01:24:00"]


@pytest.mark.parametrize("kind", EVERY)
def test_times_of_day_survive_to_the_second(held, kind):
    times = pd.date_range("2021-03-01", periods=100, freq="3601s")
    table = opened(held(pd.DataFrame({"y": np.arange(100.0), "at": times}), kind), "at", keys="at")
    assert levels(table, "at") == [str(time).removesuffix(" 00:00:00") for time in times]
    assert numbers(table, "at") == pytest.approx(18_687 + 3601 * np.arange(100) / 86_400, abs=1e-8, rel=0)


@pytest.mark.parametrize("kind", ["pandas", "dask", "arrow", "parquet", "feather"])
@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "M", "W", "W-WED", "D", "h", "15min"])
def test_periods_are_the_times_at_which_they_begin(held, kind, frequency):
    periods = pd.Series(pd.period_range("1969-11-03", periods=4, freq=frequency)).shift(-1)
    table = opened(held(pd.DataFrame({"y": np.arange(4.0), "at": periods}), kind), "at")
    days = (periods.dt.to_timestamp() - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert numbers(table, "at") == pytest.approx([*days[:3], None])


@pytest.mark.parametrize("kind", ["pandas", "parquet", "csv"])
def test_fiscal_quarters_keep_their_names_and_weeks_are_their_first_days(held, kind):
    quarters = pd.period_range("2020Q4", periods=2, freq="Q-MAR")
    frame = pd.DataFrame({"quarter": quarters, "week": pd.period_range("2020-01-01", periods=2, freq="W")})
    table = opened(held(frame, kind), keys="quarter week")
    assert (levels(table, "quarter"), levels(table, "week")) == (["2020Q4", "2021Q1"], ["2019-12-30", "2020-01-06"])


@pytest.mark.parametrize("kind", WITH_INDEX)
@pytest.mark.parametrize("names", [["firm", "year"], [None, None]])
def test_the_levels_of_an_index_serve_as_columns(held, kind, names):
    index = pd.MultiIndex.from_product([["a", "b"], [2020, 2021]], names=names)
    frame = pd.DataFrame({"y": [1.5, 2, 3, 5], "x": [4, 1, 2.5, 0]}, index)
    firm, year = names if names[0] else ("level_0", "level_1")
    table = opened(held(frame, kind), [year], keys=[firm], rest=True)
    assert (levels(table, firm), numbers(table, year)) == ([*"aabb"], [2020, 2021] * 2)
    if kind not in ("csv", "xlsx") or not names[0]:  # Text does not tell a named index from a column.
        assert table.schema.rest == ("y", "x")


@pytest.mark.parametrize("kind", WITH_INDEX)
@pytest.mark.parametrize("make", [pd.date_range, pd.period_range])
def test_an_unnamed_index_of_dates_is_called_index(held, kind, make):
    frame = pd.DataFrame({"y": [1.5, 2, 3, 5], "x": [4, 1, 2.5, 0]}, make("1970-01-02", periods=4, freq="D"))
    table = opened(held(frame, kind), "index", rest=True)
    assert (numbers(table, "index"), table.schema.rest) == ([1, 2, 3, 4], ("y", "x"))
    with pytest.raises(LeastwiseError, match=r"no column 'date'.*index can be named as 'index'"):
        opened(held(frame, kind), "date")


@pytest.mark.parametrize("kind", WITH_INDEX)
def test_an_index_that_counts_is_a_column_only_if_it_has_a_name(held, kind):
    frame = pd.DataFrame({"y": [1.5, 2, 3, 5], "g": pd.Categorical([*"abab"])})
    with pytest.raises(LeastwiseError, match="no column 'index'"):
        opened(held(frame, kind), "index")
    frame.index = pd.RangeIndex(2000, 2008, 2, name="year")
    assert numbers(opened(held(frame, kind), "year"), "year") == [2000, 2002, 2004, 2006]


def test_an_index_that_counts_is_not_trusted_once_rows_are_gone():
    table = pa.Table.from_pandas(pd.DataFrame({"y": [1.0, 2, 3]}, pd.RangeIndex(2000, 2003, name="year")))
    with pytest.raises(LeastwiseError, match="no column 'year'"):
        opened(table.slice(1), "year")
