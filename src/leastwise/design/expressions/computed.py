"""Weights that are written as an expression, such as 1 / x^2. A column that has that very name is used instead."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Span
from leastwise.formula.expressions import Expression, expression
from leastwise.formula.parser import parse
from leastwise.sources.table import Partition

_SIGNS_OF_ARITHMETIC = frozenset("/*^(")


def _parse_weights(text: str) -> Expression:
    return expression(parse(text, "weights"), text, standardisers=False)


def parse_arithmetic(text: str) -> Expression | None:
    """Return the arithmetic on columns that the text spells, or None if it can only be a column's name."""
    try:
        value = _parse_weights(text)
    except LeastwiseError:
        return None
    if value.node.kind == "name" or not value.numbers or value.compared or value.shifts:
        return None
    return value


@contextmanager
def explaining_weights(weights: Sequence[str]) -> Iterator[None]:
    """Replace the error that weights are no column with the parser's own, if they look like faulty arithmetic."""
    try:
        yield
    except LeastwiseError as error:
        for text in weights:
            if f"no column {quoted(text)}" in str(error) and _SIGNS_OF_ARITHMETIC.intersection(text):
                _parse_weights(text)  # This raises, if the arithmetic is at fault.
        raise


def inputs_behind(text: str) -> tuple[str, ...]:
    """Return the columns from which weights are computed, or none if the text is no arithmetic."""
    value = parse_arithmetic(text)
    return value.numbers if value else ()


def with_computed(name: str, value: Expression, span: Span) -> Partition:
    """Return the span's partition with a further column of this name, which holds the expression's values."""
    partition = span.partition

    def read(start: int, stop: int) -> Floats:
        inputs = {column: partition.numbers[column](start, stop) for column in value.numbers}
        with np.errstate(all="ignore"):
            weights = Evaluator(inputs, {}, {}, {})(value.node)
        # A value that is undefined is refused, like one that is infinite, and is not dropped as missing.
        weights = np.where(np.isnan(weights), np.inf, weights)
        lacks_input = np.any([np.isnan(column) for column in inputs.values()], axis=0)
        return np.where(lacks_input, np.nan, weights)

    return replace(partition, numbers={**partition.numbers, name: read})
