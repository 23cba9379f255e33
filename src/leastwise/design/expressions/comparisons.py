"""What a constant means beside each kind of column in a comparison, and which comparisons are refused.

`learn_scales` checks the comparisons against the fitted table, and keeps what new rows will need of it. `bind` then
works out, for that table or for a new one, how each constant in quotes compares with each label of its column.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, time
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.calendar.clock import days_since_1970, label_times
from leastwise.design.calendar.periods import PERIOD_STEPS, SECONDS_IN_DAY, Calendar
from leastwise.design.expressions.evaluate import Signs
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.formula.expressions import Expression, compared_with_text, moment
from leastwise.formula.tree import COMPARISON, PRODUCT, SUM, Node, spell
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.periods import PER_YEAR, period
from leastwise.sources.table import Schema, Table, level_names

_DATE_ADVICE = "Write a date in quotes, as in '2020-03-01'"
_UNQUOTED_DATE = r"\d{4}([-/]\d\d?){2}|(\d\d?[-/]){2}\d{4}"
_YEAR = r"(19|20)\d\d"
_STATA_EPOCH = 1960  # the year from which Stata counts its periods
_LABELS_SEARCHED = 1000  # for one that is spelt like a text that matches none

# Values that stand for a column's labels, and one that stands for a text, such that they can be compared.
_Comparable = tuple[Sequence[Any], Any]


class Scales(NamedTuple):
    """The orders and the time zones that the compared columns had in the fit, which hold for new rows too."""

    # A column's labels from least to most. An empty sequence stands for the order of their spelling.
    orders: Mapping[str, Sequence[str]] = {}
    zones: Mapping[str, str] = {}


class _Sides(NamedTuple):
    """The two sides of one comparison."""

    side: Node
    other: Node
    is_ordering: bool  # whether it is by < or >, and not by == or !=


def _each_side(expressions: Iterable[Expression]) -> Iterator[_Sides]:
    """Yield every comparison in the expressions twice, once from each of its sides."""
    for value in expressions:
        if not value.node.operands:
            continue
        for node in value.node.walk():
            if node.precedence != COMPARISON:
                continue
            for symbol, (left, right) in zip(node.operators, pairwise(node.operands), strict=True):
                is_ordering = symbol[0] in "<>"
                yield _Sides(left, right, is_ordering)
                yield _Sides(right, left, is_ordering)


def _columns_in(node: Node) -> list[str]:
    return [part.word for part in node.walk() if part.kind == "name"]


def _is_date(node: Node, table: Table) -> bool | None:
    """Say whether an expression is a date. Return None for a call of I(), which may be set against either kind."""
    if node.precedence == SUM:
        # A date plus a number is a date, and the difference of two dates is a number.
        net_dates = 0
        for sign, part in zip(("+", *node.operators), node.operands, strict=True):
            if _is_date(part, table):
                net_dates += 1 if sign == "+" else -1
        return net_dates == 1
    if node.kind == "call" and node.word == "I":
        return None
    return node.kind == "text" or (node.kind == "name" and node.word in table.schema.dates)


def _refuse_mixed_kinds(side: Node, other: Node, table: Table) -> None:
    """Refuse a date beside a number, a date without its quotes, and a year beside a count of periods."""
    name = quoted(spell(side))
    constant = spell(other).replace(" ", "")
    if _is_date(side, table) and _is_date(other, table) is False:
        advice = f"{_DATE_ADVICE}, or count days since 1970 with I()."
        raise LeastwiseError(
            f"{name} is a date, and cannot be compared with the number {quoted(spell(other))}. {advice}"
        )
    if other.precedence in (SUM, PRODUCT) and re.fullmatch(_UNQUOTED_DATE, constant):
        raise LeastwiseError(f"{constant} beside {name} would be arithmetic. {_DATE_ADVICE}.")
    unit = table.periods.get(side.word) if side.kind == "name" else None
    if unit and re.fullmatch(_YEAR, constant):
        raise LeastwiseError(f"{name} counts periods since 1960, and {constant} is a year. Write '{constant}{unit}1'.")


def _refuse_unclear_text(column: str, text: str, table: Table) -> None:
    """Refuse a text that labels several of the column's codes, or is a period of a kind that it does not count."""
    codes = [code for code, label in table.value_labels.get(column, {}).items() if label == text]
    if len(codes) > 1:
        shared = f"{quoted(text)} labels the codes {listed(f'{code:g}' for code in codes)} of {quoted(column)}"
        raise LeastwiseError(f"{shared}. Compare with the codes themselves.")
    given = period(text)
    is_numeric = table.schema.labels[column].dtype.is_numeric()
    if given and given.unit != "y" and is_numeric and table.periods.get(column) != given.unit:
        raise LeastwiseError(f"{quoted(column)} does not count periods such as {quoted(text)}.")
    if column in table.periods:
        _refuse_mixed_kinds(Node("name", 0, column), Node("number", 0, text), table)


def _declared_order(column: str, table: Table) -> Sequence[str] | None:
    """Return the labels from least to most, if they are ordered categories or stand for numeric codes."""
    labels = level_names(table.schema.labels[column])
    value_labels = table.value_labels.get(column)
    if not value_labels:
        return labels if column in table.ordered else None
    codes = {label: code for code, label in value_labels.items()}
    # A label that two codes share is printed with its code.
    codes |= {f"{label} ({code:g})": code for code, label in value_labels.items()}

    def code_of(label: str) -> float:
        return codes[label] if label in codes else float(label)

    return sorted({*labels, *value_labels.values()}, key=code_of)


def learn_scales(expressions: Sequence[Expression], table: Table) -> Scales:
    """Refuse comparisons across kinds, and return the orders and time zones that the others rest on."""
    orders: dict[str, Sequence[str]] = {}
    zones: dict[str, str] = {}
    for side, other, is_ordering in _each_side(expressions):
        column_and_text = compared_with_text(side, other)
        if not column_and_text:
            _refuse_mixed_kinds(side, other, table)
            zones |= {name: table.schema.zones[name] for name in _columns_in(side) if name in table.schema.zones}
            continue
        column, text = column_and_text
        _refuse_unclear_text(column, text, table)
        order = _declared_order(column, table) if is_ordering else None
        if order:
            orders[column] = tuple(order)
    return Scales(orders, zones)


def _read_number(text: str) -> Decimal | None:
    """Return exactly the number that text spells, if it spells one."""
    return Decimal(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", text) else None


def _read_time_of_day(text: str) -> time | None:
    """Return the time of day that text such as 9:30 spells, if it spells one."""
    match = re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?", text)
    if not match:
        return None
    hour, rest = text.split(":", 1)
    return time.fromisoformat(f"{hour.zfill(2)}:{rest}")


def _cannot_compare(column: str, text: str) -> str:
    return f"{quoted(column)} cannot be compared with {quoted(text)}"


def _as_ranks(column: str, text: str, labels: pl.Series, order: Sequence[str]) -> _Comparable:
    """Read labels and text as places in a declared order. A label that has no place is NaN."""
    if text not in order:
        advice = suggestion(text, order)
        raise LeastwiseError(f"{_cannot_compare(column, text)}, which is not one of its categories. {advice}")
    ranks = {label: position for position, label in enumerate(order)}
    return [ranks.get(label, np.nan) for label in level_names(labels)], ranks[text]


def _as_periods(column: str, text: str, labels: pl.Series, zone: str | None) -> _Comparable:
    """Read dates and a text such as 2020q1 as numbers of periods of that kind."""
    given = period(text)
    if given is None:
        raise LeastwiseError(f"{_cannot_compare(column, text)}. {_DATE_ADVICE}, or a period, as in '2020q1'.")
    calendar = Calendar(PERIOD_STEPS[given.unit])
    label_periods = calendar.periods(label_times(column, labels, zone).times, zone)
    given_period = calendar.periods(np.array([days_since_1970(given.start)]))[0]
    return label_periods.tolist(), float(given_period)


def _as_numbers(text: str, labels: pl.Series) -> _Comparable | None:
    """Read a text as a number beside numeric labels, if it is one or a period. Stata's periods count from 1960."""
    given = period(text)
    if given and given.unit != "y":
        return labels.to_list(), given.number - _STATA_EPOCH * PER_YEAR[given.unit]
    number = _read_number(text)
    if number is None:
        return None
    return labels.to_list(), float(number) if labels.dtype.is_float() else number


def _as_spelt(column: str, text: str, labels: pl.Series, is_ordering: bool) -> _Comparable:
    """Read labels and text as periods, times of day or numbers if all are of one such kind, and otherwise as text."""
    given = period(text)

    def read_period(label: str) -> Any:
        spelt = period(label)
        return spelt if spelt and given and spelt.unit == given.unit else None

    readers: list[Callable[[str], Any]] = [read_period, _read_time_of_day]
    if is_ordering:  # As identifiers, 01234 and 1234 differ.
        readers.append(_read_number)
    names = level_names(labels)
    for read in readers:
        if all(read(label) is not None for label in (text, *names)):
            return list(map(read, names)), read(text)
    if is_ordering:
        advice = f"List what you want, as in {column} in ('a', 'b'), or store it as ordered categories."
        raise LeastwiseError(
            f"{_cannot_compare(column, text)} by < or >, since its values have no order that fits. {advice}"
        )
    return names, text


def _comparable(column: str, text: str, is_ordering: bool, schema: Schema, scales: Scales) -> _Comparable:
    """Read a column's labels and a text in the first way that suits them."""
    labels = schema.labels[column]
    order = scales.orders.get(column) if is_ordering else None
    if order:
        return _as_ranks(column, text, labels, order)
    if order is not None:
        return level_names(labels), text
    if labels.dtype in (pl.Date, pl.Datetime):
        return _as_periods(column, text, labels, schema.zones.get(column))
    numbers = _as_numbers(text, labels) if labels.dtype.is_numeric() else None
    return numbers or _as_spelt(column, text, labels, is_ordering)


def _sign(value: Any, target: Any) -> float:
    """Return −1, 0 or 1 as the value lies below, at or above the target, and NaN if it is NaN."""
    if value != value:
        return np.nan
    if value > target:
        return 1.0
    return -1.0 if value < target else 0.0


def _days_beside(side: Node, instant: datetime, scales: Scales) -> float:
    """Return an instant in days since 1970. If it names no zone, it is in that of the dates it is compared with."""
    zones = [scales.zones[name] for name in _columns_in(side) if name in scales.zones]
    zone = ZoneInfo(zones[0]) if zones else UTC
    return instant.replace(tzinfo=instant.tzinfo or zone).timestamp() / SECONDS_IN_DAY


def bind(expressions: Iterable[Expression], table: Table, scales: Scales) -> Signs:
    """Return what each constant in quotes means beside this table's columns, in the form that `Signs` describes."""
    signs: dict[tuple[str, str], Floats] = {}
    # Orderings come last, so that theirs are the signs kept where a text is also tested for equality.
    for side, other, is_ordering in sorted(_each_side(expressions), key=lambda sides: sides.is_ordering):
        column_and_text = compared_with_text(side, other) if side.kind == "name" else None
        if column_and_text:
            column, text = column_and_text
            values, target = _comparable(column, text, is_ordering, table.schema, scales)
            label_signs = [_sign(value, target) for value in values]
            signs[column, text] = np.array([*label_signs, np.nan])  # The code −1 picks the NaN.
        elif other.kind == "text":
            instant = moment(other.word)
            if instant:
                signs[spell(side), other.word] = np.array(_days_beside(side, instant, scales))
    return signs


def unmatched_notes(expressions: Iterable[Expression], signs: Signs, table: Table) -> list[Note]:
    """Return a note on each test of equality that no row can pass, since it is likely to be a slip."""
    equalities = set()
    for side, other, is_ordering in _each_side(expressions):
        column_and_text = compared_with_text(side, other)
        if column_and_text and not is_ordering:
            equalities.add(column_and_text)

    template = "No row has {column} equal to {text}. Check its spelling.{nearest}"
    notes = []
    for column, text in sorted(equalities):
        if signs[column, text].all():  # No label has the sign 0.
            labels = level_names(table.schema.labels[column][:_LABELS_SEARCHED])
            nearest = Private(f" {suggestion(text, labels)}", "")
            notes.append(note("no match", template, column=quoted(column), text=quoted(text), nearest=nearest))
    return notes
