"""The units and periods of a gretl file's rows, which it gives only as a frequency and a first observation."""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from leastwise.arrays import Integers

_DAY = r"\d{4}[-/]\d\d[-/]\d\d"
_WEEK_MASKS = {5: "1111100", 6: "1111110", 7: "1111111"}


def calendar(root: Element, rows: Sequence[Element], variables: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """The period of each row of a time series, or the unit and period of each row of a panel."""
    structure = root.get("type")
    frequency = root.get("frequency", "1")
    order = np.arange(len(rows))
    if structure == "time-series":
        labels = [row.get("label", "") for row in rows]
        if all(re.fullmatch(_DAY, label) for label in labels):  # Daily data without their holidays list their dates.
            return {"period": pl.Series(labels).str.replace_all("/", "-").str.to_date("%Y-%m-%d", strict=False)}
        return {"period": _periods(frequency, root.get("startobs", "1"), order)}
    if structure not in ("stacked-time-series", "stacked-cross-section"):
        return {}
    about = next(root.iter("panel-info"), Element("panel-info"))
    if {"unit__", "time__"} <= variables.keys():  # gretl adds these when it leaves a panel's empty rows out.
        units = variables["unit__"].cast(pl.Int64).to_numpy() - 1
        periods = variables["time__"].cast(pl.Int64).to_numpy() - 1
    elif all(row.get("unit") and row.get("period") for row in rows):
        units = np.array([int(row.attrib["unit"]) - 1 for row in rows])
        periods = np.array([int(row.attrib["period"]) - 1 for row in rows])
    elif about.get("skip-padding") or not frequency.isdigit() or not int(frequency) or len(rows) % int(frequency):
        return {}
    elif structure == "stacked-time-series":
        units, periods = np.divmod(order, int(frequency))
    else:
        periods, units = np.divmod(order, int(frequency))
    dated = _periods(about.get("time-frequency", "1"), about.get("time-start", "1"), periods)
    return {"unit": pl.Series(units + 1), "period": dated}


def _periods(frequency: str, start: str, elapsed: Integers) -> pl.Series:
    """Years, the dates on which shorter periods begin, or else a count from 1. `elapsed` counts from `start`."""
    if frequency == "1" and start.isdigit():
        return pl.Series(int(start) + elapsed)
    if frequency in ("4", "12") and (match := re.fullmatch(r"(\d{4})[:.](\d+)", start)):
        # A panel's start is written as a number, in which October, 1990.10, may have lost its zero.
        part = 10 if frequency == "12" and start.endswith(".1") else int(match[2])
        months = (part - 1 + elapsed) * (12 // int(frequency))
        return pl.Series((np.datetime64(match[1], "M") + months).astype("datetime64[D]"))
    if frequency in ("5", "6", "7", "52") and re.fullmatch(_DAY, start):
        first = np.datetime64(start.replace("/", "-"), "D")
        if frequency == "52":
            return pl.Series(first + 7 * elapsed)
        return pl.Series(np.busday_offset(first, elapsed, "forward", _WEEK_MASKS[int(frequency)]))
    return pl.Series(elapsed + 1)
