"""Frames, tables and dicts in memory."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sources.tables import labels, levels, numbers, opened

import leastwise as lw
from leastwise.errors import LeastwiseError
from leastwise.sources import EXAMPLES, example, read
from leastwise.sources.cells.coding import typed_levels
from leastwise.sources.cells.columns import ColumnConversion, partition
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

PLAIN = {
    "f": [1.5, None, 3.0],
    "i": [7, 8, None],
    "b": [True, None, False],
    "g": ["b", "a", None],
    "t": [datetime.datetime(1970, 1, 2, 12), None, datetime.datetime(1969, 12, 31)],
}
LIBRARIES = {
    "lists": lambda: PLAIN,
    "rows": lambda: pl.DataFrame(PLAIN).to_dicts(),
    "polars": lambda: pl.DataFrame(PLAIN),
    "chunks": lambda: pl.concat(pl.DataFrame(PLAIN).iter_slices(1), rechunk=False),
    "lazy": lambda: pl.LazyFrame(PLAIN),
    "series": lambda: pl.DataFrame(PLAIN).to_dict(),
    "arrow": lambda: pa.table(PLAIN),
    "batch": lambda: pa.record_batch(PLAIN),
    "stream": lambda: pa.table(PLAIN).to_reader(),
    "pandas": lambda: pd.DataFrame(PLAIN),
    "objects": lambda: pd.DataFrame(PLAIN).astype(object),
    "nullable": lambda: pd.DataFrame(PLAIN).convert_dtypes(),
    "python strings": lambda: pd.DataFrame(PLAIN).astype({"g": "string[python]"}),
    "pandas on arrow": lambda: pa.table(PLAIN).to_pandas(types_mapper=pd.ArrowDtype),
    "numpy": lambda: {name: column.to_numpy() for name, column in pd.DataFrame(PLAIN).items()},
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_table(library):
    table = opened(LIBRARIES[library](), "f i b g t", keys="i b t")
    assert [numbers(table, name) for name in "fibt"] == [[1.5, None, 3], [7, 8, None], [1, None, 0], [1.5, None, -1]]
    assert [levels(table, name) for name in "gib"] == [["b", "a", None], ["7", "8", None], ["1", None, "0"]]
    assert levels(table, "t") == ["1970-01-02 12:00:00", None, "1969-12-31"]
    assert pl.concat(table.frames())["g"].to_list() == ["b", "a", None]
    assert sum(part.size for part in opened(LIBRARIES[library]()).partitions()) == 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([1, 2], ">i4"), [1, 2]),
        (np.array([1, 2], np.float16), [1, 2]),
        (np.array([[1.0], [2.0]]), [1, 2]),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), [1, None]),
        (np.array(["1970-02"], "M8[M]"), [31]),
        (range(1, 3), [1, 2]),
        ([1, 2.5, np.int8(3), "4", "NA", pd.NA], [1, 2.5, 3, 4, None, None]),
        ([1.234, "NA"], [1.234, None]),
        ([Decimal("1.234"), Decimal(2)], [1.234, 2]),
        ([10**30, 1], [1e30, 1]),
        (5, [5]),
        (pd.Series(pd.to_timedelta(["36h", None])), [1.5, None]),
        (pd.to_datetime(["1970-01-02 01:00"]).tz_localize("Europe/Paris"), [1]),
        (pd.period_range("1970-01", periods=2, freq="M"), [0, 31]),
        (pd.arrays.SparseArray([0.0, 2.0]), [0, 2]),
        (pl.Series([datetime.time(6)]), [0.25]),
        (pl.Series([datetime.date(1970, 1, 3)]), [2]),
        (pl.Series([None, None]), [None, None]),
    ],
)
def test_kinds_of_number(values, expected):
    assert numbers(opened({"x": values}, "x"), "x") == expected
    assert [level is None for level in levels(opened({"x": values}, keys="x"), "x")] == [v is None for v in expected]


def test_single_precision_is_known_to_be_coarse():
    data = {"s": np.float32([0.1]), "d": [0.1]}
    for frame in (data, pd.DataFrame(data), pl.DataFrame(data), pa.table(data), pd.DataFrame(data).convert_dtypes()):
        assert opened(frame, "s d").schema.rounding == {"s": SINGLE_ROUNDING, "d": DOUBLE_ROUNDING}


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["3", None, "1"], categories=["3", "2", "1"]),
        pd.Categorical([3, None, 1], categories=[3, 2, 1]),
        pl.Series(["3", None, "1"], dtype=pl.Enum(["3", "2", "1"])),
        pa.DictionaryArray.from_arrays([0, None, 2], ["3", "2", "1"]),
    ],
)
def test_declared_categories_are_levels_in_their_order(values):
    table = opened({"g": values}, "g")
    assert (labels(table, "g"), levels(table, "g")) == (["3", "2", "1"], ["3", None, "1"])
    assert read({"g": values})["g"].dtype == pl.Enum(["3", "2", "1"])
    with pytest.raises(LeastwiseError, match="categorical"):
        opened({"g": values}, numbers="g")


def test_categoricals_that_share_their_numbering_keep_their_own_levels():
    frame = pl.DataFrame({"a": ["x", "y", "x"], "g": ["q", None, "p"]}).cast(pl.Categorical)
    assert (labels(opened(frame, "g"), "g"), levels(opened(frame, "g"), "g")) == (["p", "q"], ["q", None, "p"])


def test_bins_are_levels():
    assert levels(opened({"g": pd.cut([15, 5], [0, 10, 20])}, "g"), "g") == ["(10, 20]", "(0, 10]"]


@pytest.mark.parametrize("kind", ["dense", "sparse", "unsigned", "float", "text"])
@pytest.mark.parametrize("count", [100, 40_000])
def test_many_ids_get_the_codes_of_their_order(kind, count):
    draw = np.random.default_rng(count)
    ids = {
        "dense": np.arange(count) * 3 - 50,
        "sparse": draw.integers(-(2**63), 2**63, count),
        "unsigned": draw.integers(0, 2**64, count, np.uint64),
        "float": np.append(draw.normal(size=count), [0.0, -0.0]),
        "text": np.array([f"id{i}" for i in range(count)]),
    }[kind]
    values = draw.choice(ids, 300_000)
    table = opened(pl.DataFrame({"g": values}), keys="g")
    distinct, expected = np.unique(values, return_inverse=True)
    codes = next(table.partitions()).codes["g"](0, len(values))
    assert codes.dtype == (np.int8 if count == 100 else np.int32)
    assert np.array_equal(codes, expected)
    assert np.array_equal(table.schema.labels["g"].to_numpy(), distinct)


def test_floats_are_not_copied():
    frame = pd.DataFrame(np.ones((2_000_000, 2)), columns=["x", "y"])
    polars = pl.DataFrame({"x": np.ones(2_000_000)})  # Small ones are copied, as they may share a NumPy array.
    for data, array in ((frame, frame["x"].to_numpy()), (polars, polars["x"].to_numpy())):
        assert np.shares_memory(next(opened(data, "x").partitions()).numbers["x"](0, 50), array)


def test_later_edits_do_not_reach_the_table():
    data = {"x": [1.0, 2.0], "n": [3, 4], "g": ["a", "b"]}
    pandas = pd.DataFrame(data).astype({"n": "Int64", "g": "category"})
    polars, arrays = pl.DataFrame(data), {name: np.array(values) for name, values in data.items()}
    tables = [opened(frame, "x n g") for frame in (pandas, polars, arrays, dict(pandas.items()), data)]
    for name, value in {"x": 9.0, "n": 9, "g": "b"}.items():
        pandas.loc[0, name] = polars[0, name] = arrays[name][0] = data[name][0] = value
    for table in tables:
        assert (numbers(table, "x"), numbers(table, "n"), levels(table, "g")) == ([1, 2], [3, 4], ["a", "b"])
        assert not table.borrowed


def test_large_arrays_are_borrowed():
    array = np.zeros(5_000_000)
    table = opened({"x": array}, "x")
    assert table.borrowed
    assert np.shares_memory(next(table.partitions()).numbers["x"](0, 9), array)


def test_names_match_exactly_or_in_one_letter_case():
    data = {"Wage": [1], "x": [2], "X": [3], "Ab": [4], "aB": [5], 1990: [6], "*": [7], "^a.*$": [8]}
    for frame in (data, pd.DataFrame(data), pl.LazyFrame({str(name): values for name, values in data.items()})):
        table = opened(frame, "wage WAGE X 1990 * ^a.*$")
        assert [numbers(table, name) for name in table.schema.rounding] == [[1], [1], [3], [6], [7], [8]]
        with pytest.raises(LeastwiseError, match="'Ab' or 'aB'"):
            opened(frame, "ab")
        with pytest.raises(LeastwiseError, match="Did you mean 'Wage'"):
            opened(frame, "wages")


def test_the_rest_is_every_usable_column():
    frame = pl.DataFrame({"Unnamed: 0": [0], "a": [1.0], "lists": [[1]], "Y": [2.0], "g": ["u"]})
    assert opened(frame, numbers="y", rest=True).schema.rest == ("a", "y", "g")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"x": [1, 2], "y": [1]}, "same length"),
        ({"x": np.ones((2, 2)), "y": [1, 2]}, "shape"),
        ({"x": [[1], [2]], "y": [1, 2]}, "not numbers"),
        ({"x": np.array([1j]), "y": [1]}, "not numbers"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "each named 'x'"),
        ({"x": ["\ud800"], "y": [1]}, "Cannot read column 'x'"),
        (np.ones((2, 2)), "ndarray"),
        (None, "NoneType"),
        (pl.Series([1]), "Series"),
        (pl.LazyFrame({"x": ["a"], "y": [1]}).cast(pl.Int64), "query failed"),
        ("example:caschol", "Did you mean 'caschool'"),
    ],
)
def test_unusable_data_are_refused(data, words):
    with pytest.raises(LeastwiseError, match=words):
        opened(data, "x y")


def test_results_go_back_in_the_library_that_came():
    result = pl.DataFrame({"r": [0.5, None], "g": pl.Series(["b", None], dtype=pl.Enum(["b", "a"])), "s": ["u", "v"]})
    table = opened(pd.DataFrame({"x": [1, 2, 3]}, index=["AL", "CA", "NY"]), "x")
    exported = table.export(result, np.array([0, 2]))
    pd.testing.assert_frame_equal(exported, result.to_pandas().set_axis(["AL", "NY"]), check_categorical=False)
    assert table.export(result).index.tolist() == [0, 1]
    assert table.locate(1) == "row 'CA'"
    assert isinstance(opened(pa.table({"x": [1]}), "x").export(result), pa.Table)
    assert opened({"x": [1]}, "x").export(result) is result


def test_a_named_index_serves_as_columns():
    table = opened(
        pd.DataFrame({"firm": ["a", "b"], "year": [1, 2], "y": [3, 4]}).set_index(["firm", "year"]), "y firm"
    )
    assert (levels(table, "firm"), table.locate(1)) == (["a", "b"], "row 'b, 2'")


def test_libraries_are_imported_on_use():
    script = """
import sys
import polars as pl
from leastwise.sources import example, open_table
from leastwise.sources.table import Request
open_table("example:caschool", Request(either=("str", "county")))
assert not {"pandas", "pyarrow", "pyreadstat", "fastexcel"} & set(sys.modules)
import pandas as pd
table = open_table(pd.DataFrame({"g": ["a", None], "c": pd.Categorical(["u", "v"])}), Request(rest=True))
assert table.export(next(table.frames()))["c"].tolist() == ["u", "v"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_decisions_can_be_sent_to_other_machines():
    columns = {
        "x": ColumnConversion(DOUBLE_ROUNDING, spelling=","),
        "g": ColumnConversion(levels=typed_levels(pl.Series([5, 3]), (), {})),
    }
    part = partition(pl.DataFrame({"x": ["1,5", "2"], "g": [5, 3]}), pickle.loads(pickle.dumps(columns)))
    assert (part.numbers["x"](0, 2).tolist(), part.codes["g"](0, 2).tolist()) == ([1.5, 2], [1, 0])


def test_examples():
    assert all(example(name).height >= 10 for name in EXAMPLES)
    assert example("caschool").shape == (420, 17)
    assert numbers(opened("example:usmacro", "inflation"), "inflation")[0] is None


def test_series_in_a_dict_are_paired_by_index():
    y = pd.Series([3.0, 1.0, 2.0], ["c", "a", "b"])
    data = {"other": pd.Series([1]), "y": y, "x": (10 * y).sort_values(), "one": 1}
    assert numbers(opened(data, "x"), "x") == numbers(opened(data, "y x"), "x") == [30, 10, 20]
    twice = y.set_axis(["a", "a", "b"])
    assert numbers(opened({"y": twice, "x": twice, "z": [1, 2, 3]}, "y x z"), "x") == [3, 1, 2]
    for unpaired in (
        {"y": y, "x": y.reset_index(drop=True)},
        {"y": twice, "x": twice[::-1]},
        {"y": y, "x": y.sort_values(), "z": [1, 2, 3]},
    ):
        with pytest.raises(LeastwiseError, match="index"):
            opened(unpaired, list(unpaired))


def test_sorted_text_ids_give_the_levels_of_shuffled_ones():
    random = np.random.default_rng(0)
    ids = pl.Series([f"firm {i}" if i % 50 else None for i in random.permutation(5000)]).gather(np.arange(40_000) // 8)
    data = pl.DataFrame({"id": ids, "x": random.normal(size=40_000), "y": random.normal(size=40_000)})
    runs, shuffled = (lw.ols("y ~ x | id", rows, cluster="id") for rows in (data, data[random.permutation(40_000)]))
    assert (runs.n, runs.clusters) == (shuffled.n, shuffled.clusters) == (39_200, (4900,))
    assert runs.se == pytest.approx(shuffled.se, rel=1e-10)
