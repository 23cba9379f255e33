"""Comparisons have types: what a constant means beside each kind of column, and which comparisons are refused."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, time
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.design.calendar.clock import days_since_1970, label_times
from leastwise.design.calendar.periods import PERIOD_STEPS, Calendar
from leastwise.design.expressions.evaluate import Signs
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.formula.expressions import Expression, compared_with_text, moment
from leastwise.formula.tree import COMPARISON, PRODUCT, SUM, Node, spell
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.periods import PER_YEAR, period
from leastwise.sources.table import Schema, Table, level_names

_ISO = "Write a date in quotes, as in '2020-03-01'"


class Scales(NamedTuple):
    """What the fitted data said of the columns that are compared, which holds for new rows too."""

    orders: Mapping[str, Sequence[str]] = {}  # labels from least to most; none stands for the order of their spelling
    zones: Mapping[str, str] = {}


def _pairs(expressions: Iterable[Expression]) -> Iterator[tuple[Node, bool, Node]]:
    """The two sides of each comparison, either way round, and whether it asks for their order."""
    for chain in (
        node
        for value in expressions
        if value.node.operands
        for node in value.node.walk()
        if node.precedence == COMPARISON
    ):
        for left, symbol, right in zip(chain.operands, chain.operators, chain.operands[1:], strict=False):
            yield left, symbol[0] in "<>", right
            yield right, symbol[0] in "<>", left


def _columns(node: Node) -> list[str]:
    return [part.word for part in node.walk() if part.kind == "name"]


def _is_date(node: Node, table: Table) -> bool | None:
    """None for what I() has made a count of days, which may be set against either."""
    if node.precedence == SUM:
        signs = zip(("+", *node.operators), node.operands, strict=True)
        return sum(1 if sign == "+" else -1 for sign, part in signs if _is_date(part, table)) == 1
    if node.kind == "call" and node.word == "I":
        return None
    return node.kind == "text" or (node.kind == "name" and node.word in table.schema.dates)


def _refuse_mixed_kinds(side: Node, other: Node, table: Table) -> None:
    name, constant = quoted(spell(side)), spell(other).replace(" ", "")
    if _is_date(side, table) and _is_date(other, table) is False:
        advice = f"{_ISO}, or count days since 1970 with I()."
        raise LeastwiseError(
            f"{name} is a date, and cannot be compared with the number {quoted(spell(other))}. {advice}"
        )
    if other.precedence in (SUM, PRODUCT) and re.fullmatch(r"\d{4}([-/]\d\d?){2}|(\d\d?[-/]){2}\d{4}", constant):
        raise LeastwiseError(f"{constant} beside {name} would be arithmetic. {_ISO}.")
    if side.kind == "name" and (unit := table.periods.get(side.word)) and re.fullmatch(r"(19|20)\d\d", constant):
        raise LeastwiseError(f"{name} counts periods since 1960, and {constant} is a year. Write '{constant}{unit}1'.")


def _declared_order(column: str, table: Table) -> Sequence[str] | None:
    labels = level_names(table.schema.labels[column])
    if not (named := table.value_labels.get(column)):
        return labels if column in table.ordered else None
    # A label that two codes share is printed with its code.
    codes = {label: code for code, label in named.items()}
    codes |= {f"{label} ({code:g})": code for code, label in named.items()}
    return sorted({*labels, *named.values()}, key=lambda label: codes[label] if label in codes else float(label))


def learn_scales(expressions: Sequence[Expression], table: Table) -> Scales:
    """Refuse comparisons across kinds, and note the orders and time zones that the others rest on."""
    orders: dict[str, Sequence[str]] = {}
    zones: dict[str, str] = {}
    for side, ordering, other in _pairs(expressions):
        if not (pair := compared_with_text(side, other)):
            _refuse_mixed_kinds(side, other, table)
            zones |= {name: table.schema.zones[name] for name in _columns(side) if name in table.schema.zones}
            continue
        column, text = pair
        if len(codes := [code for code, label in table.value_labels.get(column, {}).items() if label == text]) > 1:
            shared = f"{quoted(text)} labels the codes {listed(f'{code:g}' for code in codes)} of {quoted(column)}"
            raise LeastwiseError(f"{shared}. Compare with the codes themselves.")
        labels, given = table.schema.labels[column], period(text)
        if given and given.unit != "y" and labels.dtype.is_numeric() and table.periods.get(column) != given.unit:
            raise LeastwiseError(f"{quoted(column)} does not count periods such as {quoted(text)}.")
        if column in table.periods:
            _refuse_mixed_kinds(Node("name", 0, column), Node("number", 0, text), table)
        if ordering and (order := _declared_order(column, table)):
            orders[column] = tuple(order)
    return Scales(orders, zones)


def _number(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", text) else None


def _clock(text: str) -> time | None:
    match = re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?", text)
    return time.fromisoformat("0" * (2 - len(match[1])) + text) if match else None


def _label_signs(column: str, text: str, ordering: bool, schema: Schema, order: Sequence[str] | None) -> list[float]:
    """Whether each label lies below (−1), at (0) or above (1) the text."""
    labels = schema.labels[column]
    zone = schema.zones.get(column)
    given, subject = period(text), f"{quoted(column)} cannot be compared with {quoted(text)}"
    values: list[Any] = level_names(labels)
    target: Any = text
    if order:
        if text not in order:
            raise LeastwiseError(f"{subject}, which is not one of its categories. {suggestion(text, order)}")
        rank = {label: position for position, label in enumerate(order)}
        values, target = [rank.get(label, np.nan) for label in values], rank[text]
    elif order is not None:
        pass
    elif labels.dtype in (pl.Date, pl.Datetime):
        if given is None:
            raise LeastwiseError(f"{subject}. {_ISO}, or a period, as in '2020q1'.")
        calendar = Calendar(PERIOD_STEPS[given.unit])
        values = calendar.periods(label_times(column, labels, zone).times, zone).tolist()
        target = float(calendar.periods(np.array([days_since_1970(given.start)]))[0])
    elif labels.dtype.is_numeric() and given and given.unit != "y":
        values, target = labels.to_list(), given.number - 1960 * PER_YEAR[given.unit]
    elif labels.dtype.is_numeric() and (number := _number(text)) is not None:
        values, target = labels.to_list(), float(number) if labels.dtype.is_float() else number
    else:
        readers: list[Callable[[str], Any]] = [
            lambda label: found if (found := period(label)) and given and found.unit == given.unit else None,
            _clock,
            *([_number] if ordering else []),  # As identifiers, 01234 and 1234 differ.
        ]
        read = next((r for r in readers if all(r(label) is not None for label in (text, *values))), None)
        if read:
            values, target = list(map(read, values)), read(text)
        elif ordering:
            advice = f"List what you want, as in {column} in ('a', 'b'), or store it as ordered categories."
            raise LeastwiseError(f"{subject} by < or >, since its values have no order that fits. {advice}")
    return [np.nan if value != value else (value > target) - (value < target) for value in values]


def bind(expressions: Iterable[Expression], table: Table, scales: Scales) -> Signs:
    """What each constant in quotes means beside this table's columns."""
    signs: dict[tuple[str, str], Floats] = {}
    for side, ordering, other in sorted(_pairs(expressions), key=lambda pair: pair[1]):
        if side.kind == "name" and (pair := compared_with_text(side, other)):
            order = scales.orders.get(pair[0]) if ordering else None
            signs[pair] = np.array([*_label_signs(*pair, ordering, table.schema, order), np.nan])
        elif other.kind == "text" and (instant := moment(other.word)):
            zone = next((ZoneInfo(scales.zones[name]) for name in _columns(side) if name in scales.zones), UTC)
            signs[spell(side), other.word] = np.array(
                instant.replace(tzinfo=instant.tzinfo or zone).timestamp() / 86_400
            )
    return signs


def unmatched_notes(expressions: Iterable[Expression], signs: Signs, table: Table) -> Iterator[Note]:
    """Notes on tests of equality that no row can pass, which are likely to be slips."""
    pairs = {
        pair
        for side, ordering, other in _pairs(expressions)
        if not ordering and (pair := compared_with_text(side, other))
    }
    for column, text in sorted(pairs):
        if signs[column, text].all():
            nearest = suggestion(text, level_names(table.schema.labels[column][:1000]))
            template = "No row has {column} equal to {text}.{nearest}"
            yield note(
                "no match", template, column=quoted(column), text=quoted(text), nearest=Private(f" {nearest}", "")
            )
