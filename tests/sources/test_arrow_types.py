"""Each type of Arrow's reads alike from a table, a pandas column, a stream and a file."""

from datetime import date, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sources.tables import labels, levels, numbers, opened

from leastwise.errors import LeastwiseError


def coded(values, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array([1, None, 0], pa.int8()), values, ordered=ordered)


NUMBERS = {
    "decimal256": (pa.array([Decimal("0.1"), None, Decimal(2)], pa.decimal256(76, 38)), [0.1, None, 2]),
    "hundreds": (pa.array([Decimal(100), None, Decimal(200)], pa.decimal128(5, -2)), [100, None, 200]),
    "runs": (pc.run_end_encode(pa.array([1.5, 1.5, None])), [1.5, 1.5, None]),
    "half": (pa.array(np.float16([1.5, np.nan, 2])), [1.5, None, 2]),
    "null": (pa.nulls(3), [None] * 3),
    "bool8": (pa.array([2, None, 0], pa.int8()).cast(pa.bool8()), [1, None, 0]),
    "duration": (pa.array([129_600, None, 0], pa.duration("s")), [1.5, None, 0]),
    "offset": (pa.array([86_400, None, 0], pa.timestamp("s", "+05:30")), [1, None, 0]),
}
LEVELS = {
    "view": (pa.array(["b", None, "a"], pa.string_view()), ["b", None, "a"]),
    "runs": (pc.run_end_encode(pa.array(["b", "b", None])), ["b", "b", None]),
    "whole": (coded(pa.array([10, 2])), ["2", None, "10"]),
    "float": (coded(pa.array([1.0, 2.5])), ["2.5", None, "1"]),
    "date": (coded(pa.array([date(2020, 1, 2), date(2020, 1, 1)])), ["2020-01-01", None, "2020-01-02"]),
}
OTHERS = {
    "list view": pa.array([[1], None, [2]], pa.list_view(pa.int8())),
    "interval": pa.array([(1, 2, 3)] * 3, pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(pa.array([0] * 3, pa.int8()), [pa.array([1, 2, 3])]),
    "uuid": pa.array([b"1" * 16] * 3, pa.uuid()),
    **({"json": pa.array(["1"] * 3, pa.json_())} if hasattr(pa, "json_") else {}),  # from pyarrow 19
    "bytes": coded(pa.array([b"\xff", b"a"])),
}


@pytest.fixture(params=["table", "pandas", "stream", "arrow", "arrows", "parquet"])
def with_columns(request, tmp_path):
    """Data of this kind with the array as x."""

    def hold(array):
        table, kind, path = pa.table({"y": [1, 2, 3], "x": array}), request.param, tmp_path / "a"
        if kind == "pandas":
            return pd.DataFrame({"y": [1, 2, 3], "x": pd.arrays.ArrowExtensionArray(array)})
        if kind in ("table", "stream"):
            return table if kind == "table" else table.to_reader(2)
        if kind == "parquet":
            try:
                pq.write_table(table, path)
            except (pa.ArrowException, OSError):
                pytest.skip("Parquet has no such type")
        else:
            new = pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream
            with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                writer.write_table(table, 2)
        return path

    return hold


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers(with_columns, name):
    array, wanted = NUMBERS[name]
    assert numbers(opened(with_columns(array), numbers="x"), "x") == wanted


@pytest.mark.parametrize("name", LEVELS)
def test_levels(with_columns, name):
    array, wanted = LEVELS[name]
    assert levels(opened(with_columns(array), "x"), "x") == wanted


@pytest.mark.parametrize("name", OTHERS)
def test_other_types_are_refused_only_if_used(with_columns, name):
    assert numbers(opened(with_columns(OTHERS[name]), "y"), "y") == [1, 2, 3]
    with pytest.raises(LeastwiseError, match="Convert"):
        opened(with_columns(OTHERS[name]), "x")


@pytest.mark.parametrize("ordered", [False, True])
def test_order_and_zone_are_kept(with_columns, ordered):
    table = opened(with_columns(coded(pa.array(["z", "a"]), ordered)), "x")
    assert (labels(table, "x"), "x" in table.ordered) == (["z", "a"], ordered)
    table = opened(with_columns(pa.array([0] * 3, pa.timestamp("ms", "Asia/Tokyo"))), "x")
    assert table.schema.zones == {"x": "Asia/Tokyo"}


@pytest.mark.parametrize("ordered", [False, True])
def test_whole_number_categories_from_pandas(tmp_path, ordered):
    frame = pd.DataFrame({"g": pd.Categorical([2, None, 10, 5], [10, 5, 2], ordered)})
    frame.to_feather(feather := tmp_path / "a.feather")
    frame.to_parquet(parquet := tmp_path / "a.parquet")  # which does not hold their order
    for data, order in ((frame, "10 5 2"), (feather, "10 5 2"), (parquet, "2 5 10")):
        table = opened(data, "g")
        assert (labels(table, "g"), levels(table, "g")) == (order.split(), ["2", None, "10", "5"])
        assert ("g" in table.ordered) == ordered


def test_only_an_enum_of_polars_is_ordered(tmp_path):
    frame = pl.DataFrame({"e": ["a", "b"], "c": ["b", "a"]}, {"e": pl.Enum(["b", "a"]), "c": pl.Categorical})
    frame.write_parquet(tmp_path / "a")
    frame.write_ipc(tmp_path / "b")
    for data in (frame, frame.lazy(), tmp_path / "a", tmp_path / "b"):
        table = opened(data, "e c")
        assert (table.ordered, labels(table, "e"), labels(table, "c")) == ({"e"}, ["b", "a"], ["a", "b"])


@pytest.mark.parametrize(("zone", "name"), [("America/Chicago",) * 2, (timezone(timedelta(hours=5.5)), "Asia/Kolkata")])
def test_a_pandas_column_keeps_its_zone(zone, name):
    table = opened(pd.DataFrame({"t": pd.to_datetime(["1970-01-02 12:00", None], utc=True).tz_convert(zone)}), "t")
    assert (numbers(table, "t"), table.schema.zones) == ([1.5, None], {"t": name})
