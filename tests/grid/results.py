"""Any result as numbers that can be compared, and a walk that calls all of a result's public members."""

import contextlib
import inspect
import io
import json
import re
from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from matplotlib.figure import Figure

import leastwise as lw

# The fields that say what a row of results is about. Rows are matched by them, and not by their order.
NAMING = ("model", "formula", "term", "name", "column", "vcov", "effect", "level", "by", "at", "h")
PER_ROW = ("fit", "std_error", "low", "high", "fitted", "residual", "leverage", "studentised", "cooks_distance")


def _spelt_alike(name):
    """A level keeps its source's spelling, so one month may be 1999-10 or 1999-10-01, and one number 2 or 2.0."""
    if re.fullmatch(r"\d{4}(-\d\d|Q\d)", name):
        return str(pd.Period(name).start_time.date())
    return name.removesuffix(".0")


def _title(row, place):
    names = [row[key] for key in NAMING if isinstance(row.get(key), str | Mapping) or (key == "h" and key in row)]
    parts = [part for name in names for part in (name.values() if isinstance(name, Mapping) else [name])]
    return " ".join(_spelt_alike(str(part)) for part in parts) or str(place)


def _of_frame(frame):
    frame = frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()
    if "fit" in frame or "fitted" in frame:
        columns = [name for name in frame if name in PER_ROW or name.startswith("dfbetas")]
        return {name: frame[name].to_numpy(dtype=float, na_value=np.nan) for name in columns}
    return frame.to_dict("records")


def numbers(result, path):
    """Pairs of a path and a number or an array, for all the numbers in a result. What is not estimable is NaN."""
    if isinstance(result, lw.Fit):
        result = result.summary()
    if isinstance(result, pd.DataFrame | pl.DataFrame | pa.Table):
        result = _of_frame(result)
    elif hasattr(result, "to_dict"):
        result = result.to_dict()

    if result is None or result is pd.NA:
        yield path, np.nan
    elif isinstance(result, Real | np.ndarray):
        yield path, result
    elif isinstance(result, Mapping):
        for key, item in result.items():
            if key not in ("by", "at", "h"):
                yield from numbers(item, f"{path}/{key}")
    elif isinstance(result, list | tuple):
        for place, item in enumerate(result):
            yield from numbers(item, f"{path}/{_title(item, place) if isinstance(item, Mapping) else place}")


def _calls(name, method, folder):
    """The arguments of each call of a method. A new method that needs some fails until it has them here."""
    if name == "save":
        return [[folder / f"table.{ending}"] for ending in ("tex", "html", "md", "csv", "docx")]
    if name in ("batch", "get"):
        return [[1]]
    inspect.signature(method).bind()
    return [[]]


def call_every_member(result, folder, seen):
    """Print a result and use each public member, and then theirs. `seen` gathers the types that are done."""
    if isinstance(result, Mapping | list | tuple):
        for item in result.values() if isinstance(result, Mapping) else result:
            call_every_member(item, folder, seen)
    kind = type(result)
    if not kind.__module__.startswith("leastwise") or kind in seen:
        return
    seen.add(kind)
    assert repr(result)
    if isinstance(result, Figure):
        result.savefig(io.BytesIO(), format="png", dpi=30)
    elif hasattr(result, "_repr_html_"):
        assert result._repr_html_()
    if hasattr(result, "to_dict"):
        json.dumps(result.to_dict(), allow_nan=False)
    if isinstance(result, lw.Fit) or not (hasattr(result, "to_dict") or hasattr(result, "render")):
        return  # A fit's members are among the verbs, and the rest is not public.
    for name in dir(result):
        if name.startswith("_"):
            continue
        with contextlib.suppress(lw.LeastwiseError):
            member = getattr(result, name)
            if not inspect.isfunction(getattr(kind, name, None)):
                call_every_member(member, folder, seen)
                continue
            for arguments in _calls(name, member, folder):
                call_every_member(member(*arguments), folder, seen)
