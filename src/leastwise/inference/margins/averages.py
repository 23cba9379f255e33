"""The average, over a fit's rows, of the regressors at chosen inputs or of their change with one input.

Each average is a linear contrast of the coefficients, so it takes the fit's variance and its own degrees of freedom.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.design import column_values
from leastwise.design.expressions.derivatives import Differentiator, Moving
from leastwise.inference.margins.fitted_values import Inputs, Regressors, inputs_of

NOTHING = Inputs({}, {})


@dataclass(frozen=True, eq=False)
class Quantity:
    """The regressors with some inputs set; or their derivative by a column; or their difference from other inputs."""

    at: Inputs
    column: str | None = None
    against: Inputs | None = None

    def places(self, regressors: Regressors) -> list[int]:
        """Of the regressors that it may not be 0 for."""
        moved = {self.column, *(name for part in self.against or () for name in part)} - {None}
        terms = (column.term.variables if column.term else () for column in regressors.design.regressors)
        return [i for i, own in enumerate(terms) if not moved or any(moved.intersection(inputs_of(v)) for v in own)]

    def values(self, regressors: Regressors, places: Sequence[int], rows: Inputs) -> list[Any]:
        columns = [regressors.design.regressors[place] for place in places]

        def at(*changes: Inputs) -> list[Any]:
            numbers, codes = rows.updated(*changes)
            constants, moved = regressors.design.constants, self.column or ""
            evaluate = Differentiator(numbers, codes, regressors.signs, constants, regressors.rounding, column=moved)
            used = {name for column in columns for name, _ in column.dummies}
            return column_values(columns, evaluate, {name: regressors.lookups[name][codes[name]] for name in used})

        with np.errstate(all="ignore"):
            found = at(self.at)
            if self.against:
                return [a - b for a, b in zip(found, at(self.at, self.against), strict=True)]
        return [value.slope if isinstance(value, Moving) else 0.0 for value in found] if self.column else found


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' values."""

    values: Mapping[str, Floats]  # for each column: its distinct numbers, or its codes, in order
    labels: Mapping[str, Sequence[str]]
    coded: frozenset[str]
    incomplete: tuple[str, ...]  # the columns that are missing in some rows

    @property
    def count(self) -> int:
        return prod(map(len, self.values.values()))

    def __iter__(self) -> Iterator[dict[str, str]]:
        return (dict(zip(self.labels, own, strict=True)) for own in product(*self.labels.values()))

    def __call__(self, rows: Inputs) -> Integers | None:
        """Each row's group, or `count` if it is in none."""
        key = None
        for name, known in self.values.items():
            own = known.searchsorted((rows.codes if name in self.coded else rows.numbers)[name])
            key = own if key is None else key * len(known) + own
        for name in self.incomplete:
            assert key is not None
            key[rows.codes[name] < 0] = self.count
        return key


@dataclass(frozen=True, eq=False)
class Averager:
    """It holds no data, so workers can be sent a copy."""

    regressors: Regressors
    quantities: Sequence[Quantity]
    groups: Groups
    slopes: Floats  # a coefficient for every regressor
    rate: float = 0.0  # for a mean in levels, the logarithm's rate: each row then counts by its own prediction
    residual: Callable[[Block], Floats] | None = None  # with absorbed effects, a block's residuals

    @cached_property
    def _places(self) -> list[list[int]]:
        return [quantity.places(self.regressors) for quantity in self.quantities]

    def __call__(self, block: Block) -> tuple[Floats, Floats]:
        """Sums as (quantity, group, regressor), with the effects' part and the weight last; and each group's mass."""
        rows, mass, count = Inputs.of(block), block.total_weights, self.groups.count
        groups, sums = self.groups(rows), np.zeros((len(self.quantities), count, len(self.slopes) + 2))

        def total(values: Any, weights: Floats | None) -> Any:
            if groups is None:
                return np.sum(values) if weights is None else np.dot(values, weights)
            return np.bincount(groups, values if weights is None else values * weights, count)[:count]

        masses = total(np.ones(block.rows.size), mass)
        effects: Floats | float = 0.0
        if self.residual:
            effects = block.observed[-1] - self.residual(block) - self.slopes @ np.array(block.observed[:-1])
        for own, quantity, places in zip(sums, self.quantities, self._places, strict=True):
            values = [*quantity.values(self.regressors, places, rows), effects]
            weights = mass
            own[:, -1] = masses
            if self.rate:
                fit = sum(slope * value for slope, value in zip([*self.slopes, 1.0], values, strict=True))
                weights = np.exp(self.rate * fit) * block.total_weights_or_ones
                own[:, -1] = total(weights, None)
            for place, value in zip([*places, -2], values, strict=True):
                own[:, place] = total(value, weights) if np.ndim(value) else value * own[:, -1]
        return sums, np.atleast_1d(masses).astype(np.float64)
