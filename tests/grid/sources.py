"""Each kind of frame and file, made from a pandas frame as a user would make it. A file is written at `stem`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat


def _converted(frame, is_of_type, convert):
    columns = [name for name in frame if is_of_type(frame[name].dtype)]
    return frame.assign(**{name: convert(frame[name]) for name in columns})


def _periods_as_text(frame):
    """Only pandas has a type for periods."""
    return _converted(
        frame, lambda dtype: isinstance(dtype, pd.PeriodDtype), lambda periods: periods.astype(str).mask(periods.isna())
    )


def _without_zones(frame):
    return _converted(frame, lambda dtype: isinstance(dtype, pd.DatetimeTZDtype), lambda t: t.dt.tz_localize(None))


def _plain(frame):
    """For formats that have no zones, categories or types that hold NA."""
    frame = _without_zones(_periods_as_text(frame))
    frame = _converted(frame, lambda dtype: dtype == "category", lambda levels: pd.Series(np.asarray(levels)))
    frame = _converted(frame, pd.api.types.is_numeric_dtype, lambda numbers: numbers.astype(float))
    return _converted(frame, pd.api.types.is_string_dtype, lambda text: text.fillna("").astype(object))


def _arrow(frame):
    return pa.Table.from_pandas(_periods_as_text(frame), preserve_index=False)


def _polars(frame):
    return pl.from_arrow(_arrow(frame))


def _arrays(frame):
    return {column.name: column.to_numpy() for column in _polars(_without_zones(frame))}


def _lists(frame):
    return {
        name: [None if pd.isna(cell) else cell for cell in cells] for name, cells in _arrow(frame).to_pydict().items()
    }


def _file(ending, write):
    def written(frame, stem):
        path = stem.with_name(stem.name + ending)
        write(frame, path)
        return path

    return written


def _folder(ending, write):
    def written(frame, stem):
        stem.mkdir()
        for part, rows in enumerate(np.array_split(np.arange(len(frame)), 11)):
            write(frame.iloc[rows], stem / f"part{part}{ending}")
        return stem

    return written


def _write_csv(frame, path):
    frame.to_csv(path, index=False)


def _write_parquet(frame, path):
    frame.to_parquet(path, index=False, row_group_size=max(50, len(frame) // 4))


SOURCES = {
    "pandas": lambda frame, stem: frame,
    "pandas with an index": lambda frame, stem: frame.set_index(["unit", "period"]),
    "pandas on Arrow": lambda frame, stem: _arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda frame, stem: _polars(frame),
    "lazy Polars": lambda frame, stem: _polars(frame).lazy(),
    "Arrow": lambda frame, stem: pa.Table.from_batches(_arrow(frame).to_batches(max(37, len(frame) // 5))),
    "dict of arrays": lambda frame, stem: _arrays(frame),
    "dict of lists": lambda frame, stem: _lists(frame),
    "Dask": lambda frame, stem: dd.from_pandas(frame, npartitions=3),
    "CSV": _file(".csv", _write_csv),
    "CSV with decimal commas": _file(".csv", lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",")),
    "gz": _file(".csv.gz", _write_csv),
    "Parquet": _file(".parquet", _write_parquet),
    "Parquet with an index": _file(
        ".parquet", lambda frame, path: frame.set_index(["unit", "period"]).to_parquet(path)
    ),
    "Feather": _file(".feather", lambda frame, path: frame.to_feather(path)),
    "xlsx": _file(".xlsx", lambda frame, path: _plain(frame).to_excel(path, index=False, engine="xlsxwriter")),
    "Stata": _file(".dta", lambda frame, path: _plain(frame).to_stata(path, write_index=False, version=118)),
    "SPSS": _file(".sav", lambda frame, path: pyreadstat.write_sav(_plain(frame), path)),
    "folder of CSV": _folder(".csv", _write_csv),
    "folder of Parquet": _folder(".parquet", _write_parquet),
}
# Writing a sheet of many rows takes far longer than all that is then asked of it.
MOST_ROWS = {"xlsx": 2500}
