"""Weights that are written as an expression, such as 1 / x^2. A column of that very name comes first."""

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


def parse_arithmetic(text: str) -> Expression | None:
    """None if it can only be a column's name."""
    try:
        found = expression(parse(text, "weights"), text, standardisers=False)
    except LeastwiseError:
        return None
    return found if found.node.kind != "name" and found.numbers and not (found.compared or found.shifts) else None


@contextmanager
def explaining_weights(weights: Sequence[str]) -> Iterator[None]:
    """Weights that are no column, and look like arithmetic, get the reason why they are not that either."""
    try:
        yield
    except LeastwiseError as error:
        for text in weights:
            if f"no column {quoted(text)}" in str(error) and set(text) & set("/*^("):
                expression(parse(text, "weights"), text, standardisers=False)
        raise


def inputs_behind(text: str) -> tuple[str, ...]:
    return found.numbers if (found := parse_arithmetic(text)) else ()


def with_computed(name: str, value: Expression, span: Span) -> Partition:
    partition = span.partition

    def read(start: int, stop: int) -> Floats:
        inputs = {column: partition.numbers[column](start, stop) for column in value.numbers}
        with np.errstate(all="ignore"):
            found: Floats = Evaluator(inputs, {}, {}, {})(value.node)
        # A value that is undefined is refused, like one that is infinite, and is not dropped as missing.
        missing = np.any([np.isnan(column) for column in inputs.values()], axis=0)
        return np.where(missing, np.nan, np.where(np.isnan(found), np.inf, found))

    return replace(partition, numbers={**partition.numbers, name: read})
