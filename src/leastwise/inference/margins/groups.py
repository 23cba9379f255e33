"""The groups of rows that `by=` asks for, and the distinct values of the columns that make them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.inference.margins.regressors import Inputs
from leastwise.inference.margins.user_values import exact_date_text
from leastwise.sources.table import SINGLE_ROUNDING, Schema, level_names

_MOST_RESULTS = 5000  # rows of slopes or means: more than anyone reads, and a sign of a continuous column in by=


def refuse_too_many(results: float) -> None:
    """Refuse a request that would have too many rows of results."""
    if results > _MOST_RESULTS:
        raise LeastwiseError(f"That would be over {_MOST_RESULTS:,} rows of results. Take fewer groups or values.")


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Every combination of some columns' values, with the last column varying fastest. No columns make one group."""

    values: Mapping[str, Floats]  # for each column: its distinct numbers, or its codes, in order
    labels: Mapping[str, Sequence[str]]  # the same as they are printed
    coded: frozenset[str]  # the columns of levels
    incomplete: tuple[str, ...]  # the columns that are missing in some rows

    @staticmethod
    def of(estimation: Estimation | None, by: Sequence[str]) -> "RowGroups":
        """Return the groups of a fit's rows. A saved model has only the one group."""
        if not estimation:
            return RowGroups({}, {}, frozenset(), ())
        coded = frozenset(by) & set(estimation.problem.selection.coded)
        values = {name: distinct_values(estimation, name, name in coded) for name in by}
        refuse_too_many(prod(map(len, values.values())))

        schema = estimation.sample.table.schema
        labels = {}
        incomplete = []
        for name in by:
            if name not in coded:
                labels[name] = _number_labels(schema, name, values[name])
                continue
            labels[name] = list(codes_by_label(schema, name, values[name]))
            if values[name][0] < 0:
                if not labels[name]:
                    raise LeastwiseError(f"{quoted(name)} is missing in every row of the sample.")
                incomplete.append(name)
                values[name] = values[name][1:]
        return RowGroups(values, labels, coded, tuple(incomplete))

    @property
    def count(self) -> int:
        """The number of groups, some of which may have no rows."""
        return prod(map(len, self.values.values()))

    def __iter__(self) -> Iterator[dict[str, str]]:
        """Yield each group's label in each column."""
        for labels in product(*self.labels.values()):
            yield dict(zip(self.labels, labels, strict=True))

    def index(self, rows: Inputs) -> Integers | None:
        """Return each row's group, which is `count` for a row in none. Return None if there are no columns."""
        index = None
        for name, known in self.values.items():
            column = rows.codes[name] if name in self.coded else rows.numbers[name]
            rank = known.searchsorted(column)
            index = rank if index is None else index * len(known) + rank
        for name in self.incomplete:
            assert index is not None
            index[rows.codes[name] < 0] = self.count
        return index


def distinct_values(estimation: Estimation, name: str, coded: bool, most: int = _MOST_RESULTS) -> Floats:
    """Return a column's numbers or codes, in order, in the sample and its separated rows. A missing level is −1.

    If there are more than `most`, only one more than that is returned.
    """

    def summarise(block: Block) -> Floats:
        if coded:
            codes = np.flatnonzero(np.bincount(block.rows.codes[name] + 1)) - 1
            return codes[: most + 1].astype(np.float64)
        return np.unique(block.rows.numbers[name])[: most + 1]

    def merge(left: Floats, right: Floats) -> Floats:
        return np.union1d(left, right)[: most + 1]

    sample = estimation.problem.sample
    in_first_rows = sample.on_first_rows(summarise)
    if len(in_first_rows) > most:
        return in_first_rows
    values: Floats = sample.run(Reduction(summarise, merge))
    separated = estimation.separated_rows
    return merge(values, separated.run(Reduction(summarise, merge))) if separated else values


def codes_by_label(schema: Schema, name: str, distinct_codes: Floats) -> dict[str, int]:
    """Return a column's codes under their labels, leaving out that of a missing level."""
    refuse_too_many(len(distinct_codes))
    codes = distinct_codes[distinct_codes >= 0].astype(np.int64)
    labels = level_names(schema.labels[name], codes)
    return dict(zip(labels, codes.tolist(), strict=True))


def _number_labels(schema: Schema, name: str, values: Floats) -> list[str]:
    """Return a column's numbers as text, with no more digits than the column stores."""
    if name in schema.dates:
        return list(map(exact_date_text, values))
    stored = values.astype(np.float32) if schema.rounding[name] == SINGLE_ROUNDING else values
    return [str(number).removesuffix(".0") for number in stored]
