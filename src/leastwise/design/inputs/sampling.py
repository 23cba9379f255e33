"""The options that have a say in which rows are used."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.inputs.derivation import distinct
from leastwise.errors import LeastwiseError
from leastwise.formula.expressions import Expression, expression
from leastwise.formula.parser import parse
from leastwise.formula.study import Study
from leastwise.formula.tree import COMPARISON, error_at


@dataclass(frozen=True)
class Sampling:
    """The options that have a say in which rows are used, as the user gave them."""

    where: str | None = None
    weights: str | None = None
    freq_weights: str | None = None
    cluster: tuple[str, ...] = ()
    time: str | None = None
    sampling_weights: str | None = None
    panel: str | None = None
    step: str | None = None
    offset: str | None = None  # a column or expression that an estimator with a link adds to its linear predictor
    exposure: str | None = None  # another, whose log is added

    def __post_init__(self) -> None:
        if self.step and not self.time:
            raise LeastwiseError("step is the length of a period. Name the column of periods with time=.")
        if self.weights and self.sampling_weights:
            raise LeastwiseError(
                "Give weights= or sampling_weights=, not both. For population weights, use the latter."
            )

    @property
    def clusters(self) -> tuple[str, ...]:
        """The columns that a variance clusters by, if it can. Unless others are named, a panel's are its units."""
        if self.panel and not self.cluster:
            return (self.panel,)
        return self.cluster

    @property
    def key_columns(self) -> tuple[str, ...]:
        """The columns of clusters and of a panel's units, which are read as levels."""
        return distinct(self.cluster, [self.panel] if self.panel else [])

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The column of times, or none."""
        return (self.time,) if self.time else ()

    @property
    def weight_columns(self) -> tuple[str, ...]:
        """The columns or expressions of every kind of weight that was given."""
        kinds = (self.weights, self.sampling_weights, self.freq_weights)
        return tuple(name for name in kinds if name is not None)

    @property
    def number_columns(self) -> tuple[str, ...]:
        """The columns or expressions that are read as numbers: the weights, and any offset and exposure."""
        return (*self.weight_columns, *self.offset_columns)

    @property
    def offset_columns(self) -> tuple[str, ...]:
        """The columns or expressions of the offset and of the exposure, where those were given."""
        return tuple(name for name in (self.offset, self.exposure) if name is not None)

    def offset_of(self, numbers: Mapping[str, Floats]) -> Floats | None:
        """Return what is added to the linear predictor of the rows that have these numbers, or None if nothing is."""
        offset = numbers[self.offset] if self.offset else None
        if not self.exposure:
            return offset
        with np.errstate(divide="ignore", invalid="ignore"):  # Only a new row can have an exposure of 0 or less.
            logs = np.log(numbers[self.exposure])
        return logs if offset is None else offset + logs


def parse_condition(text: str | None) -> Expression | None:
    """Return the expression that where= spells, and refuse one that is neither a condition nor a column's name."""
    if text is None:
        return None
    node = parse(text, "where condition")
    if node.kind != "name" and node.precedence > COMPARISON:
        raise error_at(text, node.at, "where needs a condition, such as wage > 0 & sex == 'f'.")
    return expression(node, text, standardisers=False)


def study_of(sampling: Sampling, parameters: Mapping[str, Any]) -> Study | None:
    """Return the event study that an estimator's own options ask for, or None if they ask for none."""
    if "first_treated" not in parameters:
        return None
    if not (sampling.panel and sampling.time):
        raise LeastwiseError("An event study needs the columns of units and periods. Name them with panel= and time=.")
    design = {name: value for name, value in parameters.items() if name != "window"}  # That only hides terms.
    return Study(sampling.panel, sampling.time, **design)
