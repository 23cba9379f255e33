"""A data set's columns as they were read."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from leastwise.descriptive.column_tally import ColumnSummary
from leastwise.descriptive.description import Description, GroupSummary
from leastwise.errors import counted
from leastwise.model.results import Record, plain
from leastwise.output.numbers import number
from leastwise.output.page import Grid, Lines, Page, view

_SHOWN_LEVELS = 6
_LONGEST_LEVEL = 30  # letters
# The years 1 to 9999, which are all that Python can write, in days since 1970.
_FIRST_DAY = -719_162
_END_DAY = 2_932_896
# From the heading of each quantile to its field in a column's summary.
_QUANTILE_FIELDS = {"min": "min", "25%": "lower_quartile", "median": "median", "75%": "upper_quartile", "max": "max"}


@dataclass(frozen=True, repr=False)
class DataSummary(Record, Description):
    """How each column of a data set was read, as `leastwise.describe` returns it. Print it.

    Attributes
    ----------
    rows : int
    by : str or None
        The column whose levels split the rows.
    groups : tuple
        One for each level of `by`, or else one for the whole table. Each has its `level`, its count of `rows`, and
        `columns`, which have a `name`, `label`, `type`, `missing`, `mean`, `sd`, `min`, `max`, `level_count` and the
        first few `levels`. What does not apply is NaN, and dates are days since 1970-01-01.
    notes : tuple of str

    Examples
    --------
    >>> import leastwise as lw
    >>> summary = lw.describe(lw.example("cps1985"), by="gender")
    >>> [(group.level, group.rows) for group in summary.groups]
    [('female', 245), ('male', 289)]
    """

    @classmethod
    def of(cls, description: Description) -> "DataSummary":
        """Return the same description, able to print itself. `leastwise.describe` calls this.

        Examples
        --------
        >>> import leastwise as lw
        >>> summary = lw.describe(lw.example("caschool"))
        >>> summary.of(summary).rows
        420
        """
        return cls(description.rows, description.by, description.groups, description.notes)

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints under --json.

        Returns
        -------
        dict
            "rows", "notes", and "columns" by name; or with `by`, "groups" that each have their "columns".

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.describe(lw.example("cps1985")).to_dict()["columns"]["education"]["max"]
        18.0
        """
        groups = []
        for group in self.groups:
            columns = {column.name: plain(asdict(column)) for column in group.columns}
            groups.append({"level": group.level, "rows": group.rows, "columns": columns})
        body = {"columns": groups[0]["columns"]} if self.by is None else {"by": self.by, "groups": groups}
        return {"rows": self.rows, **body, "notes": list(self.notes)}


def _name(column: ColumnSummary) -> str:
    return column.name or "(row names)"


def _date_text(value: float, column: ColumnSummary) -> str:
    """Return a value as a date if its column holds dates, and else nothing."""
    if column.type == "date" and _FIRST_DAY <= value < _END_DAY:
        return (datetime(1970, 1, 1) + timedelta(days=value)).date().isoformat()
    return ""


def _mean_text(column: ColumnSummary) -> str:
    """Return a column's mean, rounded like an estimate."""
    if math.isnan(column.mean):
        return ""
    return _date_text(column.mean, column) or number(column.mean, 5)


def _sd_text(column: ColumnSummary) -> str:
    return "" if math.isnan(column.sd) else number(column.sd)


def _value_text(value: float, column: ColumnSummary) -> str:
    """Return a value from the data, such as the end of a range: with no trailing zeros, and in full if it is whole."""
    if math.isnan(value):
        return ""
    if date := _date_text(value, column):
        return date
    if value.is_integer():
        return f"{value:.15g}"
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.6g}"


def _shorten(level: str) -> str:
    return level if len(level) <= _LONGEST_LEVEL else f"{level[: _LONGEST_LEVEL - 1]}…"


def _levels_line(column: ColumnSummary) -> str:
    """Return a column's count of levels, and the first few of them."""
    count = column.level_count or 0
    shown = [_shorten(level) for level in column.levels[:_SHOWN_LEVELS]]
    if count > len(shown):
        shown.append("…")
    return f"{_name(column)} ({count:,}): {', '.join(shown)}"


def _columns_grid(columns: Sequence[ColumnSummary]) -> Grid:
    """Return a line for each column of the data."""
    rows = []
    for column in columns:
        ranked = [_value_text(getattr(column, field), column) for field in _QUANTILE_FIELDS.values()]
        rows.append([_name(column), column.type, f"{column.missing:,}", _mean_text(column), _sd_text(column), *ranked])
    header = ["", "type", "missing", "mean", "sd", *_QUANTILE_FIELDS]
    return Grid(header, rows, "ll".ljust(len(header), "r"))


def _groups_grid(groups: Sequence[GroupSummary]) -> Grid:
    """Return a column for each group. The lines for a column of the data are those that say something."""
    rows = [["rows", "", *(f"{group.rows:,}" for group in groups)]]
    for in_groups in zip(*(group.columns for group in groups), strict=True):
        lines = {
            "mean": [_mean_text(column) for column in in_groups],
            "sd": [_sd_text(column) for column in in_groups],
            "median": [_value_text(column.median, column) for column in in_groups],
            "levels": [f"{column.level_count:,}" if column.level_count else "" for column in in_groups],
            "missing": [f"{column.missing:,}" if column.missing else "" for column in in_groups],
        }
        name = _name(in_groups[0])
        for measure, cells in lines.items():
            if any(cells):
                rows.append([name, measure, *cells])
                name = ""  # It stands beside the first line alone.
    header = ["(missing)" if group.level is None else _shorten(group.level) for group in groups]
    return Grid(["", "", *header], rows, "ll" + "r" * len(groups))


@view.register
def _data_summary_page(summary: DataSummary) -> Page:
    columns = summary.groups[0].columns if summary.groups else ()
    rows = counted(summary.rows, "row")
    parts: list[Grid | Lines]
    if summary.by is None:
        parts = [Lines([f"{rows}, {counted(len(columns), 'column')}"]), _columns_grid(columns)]
        levels = [_levels_line(column) for column in columns if column.level_count]
        if levels:
            parts.append(Lines(levels, "Levels"))
    else:
        heading = f"{rows}, {counted(len(columns) + 1, 'column')}, by {summary.by}"
        parts = [Lines([heading]), _groups_grid(summary.groups)]
    labels = [f"{column.name}: {column.label}" for column in columns if column.label]
    if labels:
        parts.append(Lines(labels, "Labels"))
    return Page(parts, summary.notes)
