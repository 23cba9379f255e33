"""A data set's columns as they were read."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from leastwise.descriptive.description import ColumnSummary, Description, GroupSummary
from leastwise.errors import counted
from leastwise.model.results import Record, plain
from leastwise.output.numbers import number
from leastwise.output.page import Grid, Lines, Page, view

_SHOWN_LEVELS = 6
_RANKED = {"min": "min", "25%": "lower_quartile", "median": "median", "75%": "upper_quartile", "max": "max"}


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
    >>> found = lw.describe(lw.example("cps1985"), by="gender")
    >>> [(group.level, group.rows) for group in found.groups]
    [('female', 245), ('male', 289)]
    """

    @classmethod
    def of(cls, description: Description) -> "DataSummary":
        """The same description, able to print itself. `leastwise.describe` calls this.

        Examples
        --------
        >>> import leastwise as lw
        >>> found = lw.describe(lw.example("caschool"))
        >>> found.of(found).rows
        420
        """
        return cls(description.rows, description.by, description.groups, description.notes)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints under --json.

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
        groups = [
            {"level": group.level, "rows": group.rows, "columns": {c.name: plain(asdict(c)) for c in group.columns}}
            for group in self.groups
        ]
        body = {"columns": groups[0]["columns"]} if self.by is None else {"by": self.by, "groups": groups}
        return {"rows": self.rows, **body, "notes": list(self.notes)}


def _name(column: ColumnSummary) -> str:
    return column.name or "(row names)"


def _value(value: float, column: ColumnSummary, end: bool) -> str:
    if math.isnan(value):
        return ""
    if column.type == "date" and -719_162 <= value < 2_932_896:  # the years 1 to 9999
        return (datetime(1970, 1, 1) + timedelta(days=value)).date().isoformat()
    # A mean is rounded like an estimate, but the ends of a range are values from the data.
    return f"{value:.{15 if value.is_integer() else 4 if abs(value) < 1e4 else 6}g}" if end else number(value, 5)


def _short(level: str) -> str:
    return level if len(level) <= 30 else f"{level[:29]}…"


def _levels(column: ColumnSummary) -> str:
    count = column.level_count or 0
    shown = list(map(_short, column.levels[:_SHOWN_LEVELS]))
    return f"{_name(column)} ({count:,}): {', '.join([*shown, '…'] if count > len(shown) else shown)}"


def _columns(columns: Sequence[ColumnSummary]) -> Grid:
    rows = [
        [
            _name(column),
            column.type,
            f"{column.missing:,}",
            _value(column.mean, column, end=False),
            _spread(column),
            *(_value(getattr(column, key), column, end=True) for key in _RANKED.values()),
        ]
        for column in columns
    ]
    return Grid(["", "type", "missing", "mean", "sd", *_RANKED], rows, "ll" + "r" * 8)


def _spread(column: ColumnSummary) -> str:
    return "" if math.isnan(column.sd) else number(column.sd)


def _side_by_side(groups: Sequence[GroupSummary]) -> Grid:
    """A column for each group. The lines for a column of the data are those that say something."""
    rows = [["rows", "", *(f"{group.rows:,}" for group in groups)]]
    for own in zip(*(group.columns for group in groups), strict=True):
        lines = {
            "mean": [_value(column.mean, column, end=False) for column in own],
            "sd": list(map(_spread, own)),
            "median": [_value(column.median, column, end=True) for column in own],
            "levels": [f"{column.level_count:,}" if column.level_count else "" for column in own],
            "missing": [f"{column.missing:,}" if column.missing else "" for column in own],
        }
        shown = (line for line in lines.items() if any(line[1]))
        rows += [[_name(own[0]) if not index else "", word, *cells] for index, (word, cells) in enumerate(shown)]
    header = ["(missing)" if group.level is None else _short(group.level) for group in groups]
    return Grid(["", "", *header], rows, "ll" + "r" * len(groups))


@view.register
def description_page(summary: DataSummary) -> Page:
    columns = summary.groups[0].columns if summary.groups else ()
    size = f"{counted(summary.rows, 'row')}, {counted(len(columns) + (summary.by is not None), 'column')}"
    parts: list[Grid | Lines] = [Lines([size]), _columns(columns)]
    if summary.by is not None:
        parts = [Lines([f"{size}, by {summary.by}"]), _side_by_side(summary.groups)]
    elif levels := [_levels(column) for column in columns if column.level_count]:
        parts.append(Lines(levels, "Levels"))
    if labels := [f"{column.name}: {column.label}" for column in columns if column.label]:
        parts.append(Lines(labels, "Labels"))
    return Page(parts, summary.notes)
