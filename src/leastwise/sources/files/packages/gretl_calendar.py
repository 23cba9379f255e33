"""The units and periods of a gretl file's rows, which it gives only as a frequency and a first observation."""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np
import polars as pl

from leastwise.arrays import Integers

_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
_WEEK_MASKS = {"5": "1111100", "6": "1111110", "7": "1111111"}  # by the frequency of daily data, from Monday
_WEEKLY = "52"


def index_columns(root: Element, rows: Sequence[Element], variables: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """Return the period of each row of a time series, or the unit and period of each row of a panel."""
    structure = root.get("type")
    if structure == "time-series":
        return {"period": _series_periods(root, rows)}
    if structure not in ("stacked-time-series", "stacked-cross-section"):
        return {}
    panel = next(root.iter("panel-info"), Element("panel-info"))
    positions = _stated_positions(rows, variables) or _positions_in_stack(root, panel, len(rows))
    if positions is None:
        return {}
    units, elapsed = positions
    periods = _periods(panel.get("time-frequency", "1"), panel.get("time-start", "1"), elapsed)
    return {"unit": pl.Series(units + 1), "period": periods}


def _series_periods(root: Element, rows: Sequence[Element]) -> pl.Series:
    """Return the periods of a time series. Daily data without their holidays list their dates as labels."""
    labels = [row.get("label", "") for row in rows]
    if all(re.fullmatch(_DATE, label) for label in labels):
        return pl.Series(labels).str.replace_all("/", "-").str.to_date("%Y-%m-%d", strict=False)
    return _periods(root.get("frequency", "1"), root.get("startobs", "1"), np.arange(len(rows)))


def _stated_positions(rows: Sequence[Element], variables: Mapping[str, pl.Series]) -> tuple[Integers, Integers] | None:
    """Return each row's unit and period, counted from 0, if the file states them."""
    if "unit__" in variables and "time__" in variables:  # gretl adds these when it leaves a panel's empty rows out.
        units = variables["unit__"].cast(pl.Int64).to_numpy()
        periods = variables["time__"].cast(pl.Int64).to_numpy()
    elif all(row.get("unit") and row.get("period") for row in rows):
        units = np.array([int(row.attrib["unit"]) for row in rows])
        periods = np.array([int(row.attrib["period"]) for row in rows])
    else:
        return None
    return units - 1, periods - 1


def _positions_in_stack(root: Element, panel: Element, row_count: int) -> tuple[Integers, Integers] | None:
    """Return each row's unit and period, counted from 0, if the rows are a complete stack of equal blocks."""
    frequency = root.get("frequency", "1")  # For a panel, this is the number of rows in a block.
    block_rows = int(frequency) if frequency.isdigit() else 0
    if panel.get("skip-padding") or not block_rows or row_count % block_rows:
        return None
    block, within_block = np.divmod(np.arange(row_count), block_rows)
    if root.get("type") == "stacked-time-series":
        return block, within_block
    return within_block, block


def _periods(frequency: str, start: str, elapsed: Integers) -> pl.Series:
    """Return years, the dates on which shorter periods begin, or else a count from 1. `elapsed` counts from `start`."""
    if frequency == "1" and start.isdigit():
        return pl.Series(int(start) + elapsed)
    if frequency in ("4", "12") and (match := re.fullmatch(r"(\d{4})[:.](\d+)", start)):
        year, within_year = match.groups()
        # A panel's start is written as a number, in which October, 1990.10, may have lost its zero.
        first = 10 if frequency == "12" and start.endswith(".1") else int(within_year)
        months = (first - 1 + elapsed) * (12 // int(frequency))
        return pl.Series((np.datetime64(year, "M") + months).astype("datetime64[D]"))
    if (frequency == _WEEKLY or frequency in _WEEK_MASKS) and re.fullmatch(_DATE, start):
        first_day = np.datetime64(start.replace("/", "-"), "D")
        if frequency == _WEEKLY:
            return pl.Series(first_day + 7 * elapsed)
        return pl.Series(np.busday_offset(first_day, elapsed, "forward", _WEEK_MASKS[frequency]))
    return pl.Series(elapsed + 1)
