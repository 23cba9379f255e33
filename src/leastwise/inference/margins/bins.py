"""The groups of a binned scatter, and the bins of one regressor within each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.quantiles import Brackets, Ranked
from leastwise.formula.tree import COMPARISON, Node
from leastwise.inference.margins.axes import Axis
from leastwise.inference.margins.regressors import NO_INPUTS, Inputs, Regressors, regressor_variables
from leastwise.inference.margins.settings import InputColumns
from leastwise.model.model import Model

MOST_BINS = 200
_USUAL_BINS = 20
_FEWEST_ROWS = 5  # in a bin, unless the user asks for more bins
_FEW_VALUES = 30  # up to which each value of x has a bin of its own


class Grouping(NamedTuple):
    """The groups that are binned apart."""

    columns: InputColumns
    labels: Sequence[str]
    group_of: Callable[[Inputs], Integers | None]  # gives each row's group, or None if there is one for all
    settings: Sequence[Inputs]  # for each group, what makes a row one of its own, if the fit goes by that
    inputs: set[str]  # the columns that those set


def _truth_of(regressors: Regressors, condition: Node, rows: Inputs) -> Integers:
    """Return 1 in the rows that meet a condition, and else 0."""
    return np.asarray(regressors.evaluator(rows)(condition), dtype=np.int64)


def grouping_of(model: Model, by: str | None, data: object, most: int) -> Grouping:
    """Return the groups of a column, or of a condition among the regressors such as I(x >= 0)."""
    columns = InputColumns.of(model, [], data)
    if by is None:
        return Grouping(columns, [""], lambda rows: None, [NO_INPUTS], set())
    regressors = columns.regressors
    for variable in regressor_variables(regressors.design):
        node = variable.value.node
        is_condition = node.is_call("I") and node.operands[0].precedence <= COMPARISON
        if is_condition and variable.name.replace(" ", "") == by.replace(" ", ""):
            labels = [f"{variable.name} = {value}" for value in (0, 1)]
            return Grouping(columns, labels, partial(_truth_of, regressors, node), [NO_INPUTS] * 2, set())

    columns = InputColumns.of(model, [by], data)
    (name,) = columns.by
    groups = columns.groups()
    if groups.count > most:
        raise LeastwiseError(
            f"A plot tells up to {most} groups apart, and {quoted(name)} has {groups.count:,}.", option="by"
        )
    values = groups.labels[name]
    settings = [columns.setting(name, value).inputs if name in columns.names else NO_INPUTS for value in values]
    return Grouping(columns, [f"{name} = {value}" for value in values], groups.index, settings, {name})


@dataclass(frozen=True, eq=False)
class Places:
    """The function from a block to its rows' positions on the axis, and their groups. It holds no data."""

    regressors: Regressors
    axis: Axis
    group_of: Callable[[Inputs], Integers | None]

    def __call__(self, block: Block) -> tuple[Floats, Integers]:
        rows = Inputs.of(block)
        groups = self.group_of(rows)
        x = np.broadcast_to(self.axis.position(self.regressors, rows), block.rows.size)
        return x, np.zeros(len(x), dtype=np.int64) if groups is None else groups

    def is_in(self, group: int) -> Callable[[Block], Flags]:
        """Return the test that a row is in one group."""
        return lambda block: self(block)[1] == group


def inner_edges(sample: Sample, places: Places, group: int, bins: int | None) -> Floats | None:
    """Return the values of x at which one group's bins end, but for the last, or None if it has no rows.

    The bins hold equal numbers of rows, as far as ties allow.
    """

    def ranked(block: Block) -> list[Ranked]:
        x, groups = places(block)
        is_own = groups == group
        return [Ranked.of(x[is_own], None if block.counts is None else block.counts[is_own])] if is_own.any() else []

    def survey(block: Block) -> tuple[list[Floats], list[Floats]]:
        runs = ranked(block)
        distinct = [run.values[np.flatnonzero(np.diff(run.values, prepend=-np.inf))[: MOST_BINS + 1]] for run in runs]
        return [run.grid() for run in runs], distinct

    grids, distinct = sample.total(survey)
    if not grids:
        return None
    values = np.unique(np.concatenate(distinct))
    if len(values) <= (bins or _FEW_VALUES):
        return values[:-1]
    rows = round(sum(counts.sum() for _, counts in grids))
    count = bins or max(min(_USUAL_BINS, rows // _FEWEST_ROWS), 2)
    brackets = Brackets.of(grids, np.arange(1, count) / count)
    return np.unique(brackets.quantiles(sample.total(lambda block: list(map(brackets.near, ranked(block))))))


@dataclass(frozen=True, eq=False)
class Bins:
    """The function from a block to its rows' bins, which are numbered through all the groups. It holds no data."""

    places: Places
    edges: Mapping[int, Floats]  # by group

    @property
    def starts(self) -> list[int]:
        """Each group's first bin, and then the number of all. A further bin has the rows that are in no group."""
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges.values())]).tolist()

    def __call__(self, block: Block) -> tuple[Floats, Integers]:
        x, groups = self.places(block)
        bins = np.full(len(x), self.starts[-1])
        for start, (group, edges) in zip(self.starts, self.edges.items(), strict=False):
            is_own = groups == group
            bins[is_own] = start + edges.searchsorted(x[is_own])
        return x, bins
