"""The design at chosen values: the one way from any inputs to the regressors, or to their derivatives."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.design import Column, Design, column_values
from leastwise.design.expressions.comparisons import bind
from leastwise.design.expressions.derivatives import Differentiator, Moving
from leastwise.design.expressions.evaluate import Evaluator, Signs
from leastwise.design.inputs import band_of, bands_of, compared_of, numbers_of
from leastwise.estimators.estimates import Estimation
from leastwise.formula.curves import Bands
from leastwise.formula.terms import Variable
from leastwise.formula.tree import Node
from leastwise.sources.table import level_codes


class Inputs(NamedTuple):
    """Columns of the data by name. Each has n values, or a single one that stands for every row."""

    numbers: Mapping[str, Any]
    codes: Mapping[str, Any]  # of the columns of levels

    @staticmethod
    def of(block: Block) -> "Inputs":
        """Return the inputs of a block's rows."""
        return Inputs(block.rows.numbers, block.rows.codes)

    def taking(self, other: "Inputs", names: Iterable[str]) -> "Inputs":
        """Return these inputs, with the other's values for the named columns."""
        wanted = set(names)
        numbers = {name: values for name, values in other.numbers.items() if name in wanted}
        codes = {name: values for name, values in other.codes.items() if name in wanted}
        return Inputs({**self.numbers, **numbers}, {**self.codes, **codes})

    def updated(self, *others: "Inputs") -> "Inputs":
        """Return these inputs overlaid with others, of which the last wins. A column is read only if it is used."""
        layers: list[Any] = [*reversed(others), self]
        numbers = ChainMap(*(layer.numbers for layer in layers))
        codes = ChainMap(*(layer.codes for layer in layers))
        return Inputs(numbers, codes)

    def at_rows(self, rows: Integers | np.intp) -> "Inputs":
        """Return the inputs of one row, or of several."""

        def select(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values[rows] if np.ndim(values) else values for name, values in columns.items()}

        return Inputs(select(self.numbers), select(self.codes))


NO_INPUTS = Inputs({}, {})


def regressor_variables(design: Design) -> list[Variable]:
    """Return the variables in the regressors. Instrumented ones come first, since they are what the fit is about."""
    terms = [term for role in ("endogenous", "exogenous") for term in design.formula.terms if term.role == role]
    return list(dict.fromkeys(variable for term in terms for variable in term.variables))


@dataclass(frozen=True, eq=False)
class Regressors:
    """The function from any inputs to a design's K regressors. It holds no data, so workers can be sent a copy."""

    design: Design
    numbers: tuple[str, ...]  # the inputs that are used as numbers
    label_counts: Mapping[str, int]  # for each input that is used by its labels, how many it has
    lookups: Mapping[str, Integers]  # from a factor's codes to the positions of its levels, or −1 for no level
    signs: Signs
    rounding: Mapping[str, float] = field(default_factory=dict)

    @staticmethod
    def of(estimation: Estimation, design: Design | None = None) -> "Regressors":
        """Return those of a fit, or of another design, for inputs that are coded as the fit's table codes them."""
        design = design or estimation.estimates.design
        table = estimation.sample.table
        labels = table.schema.labels
        variables = regressor_variables(design)
        expressions = [variable.value for variable in variables if not design.is_factor(variable)]
        factors = [variable.name for variable in variables if design.is_factor(variable)]
        return Regressors(
            design,
            numbers=numbers_of(expressions),
            lookups={name: np.array(level_codes(labels[name], design.levels[name])) for name in factors},
            label_counts={name: len(labels[name]) for name in (*factors, *compared_of(expressions))},
            signs=bind(expressions, table, design.scales),
            rounding=table.schema.rounding,
        )

    @staticmethod
    def saved(design: Design) -> "Regressors":
        """Return those of a design with no table, which cannot compare text.

        A factor's codes are the positions of its levels. Bands are the exception, as the sample may have lacked some.
        """
        variables = regressor_variables(design)
        expressions = [variable.value for variable in variables if not design.is_factor(variable)]
        factors = [variable.name for variable in variables if design.is_factor(variable)]
        label_counts = {name: len(design.levels[name]) for name in factors}
        lookups = {name: np.arange(count) for name, count in label_counts.items()}
        for bands in bands_of(variables):
            lookups[bands.name] = np.array(level_codes(pl.Series(bands.labels), design.levels[bands.name]))
        return Regressors(design, numbers_of(expressions), label_counts, lookups, signs={})

    @cached_property
    def bands(self) -> tuple[Bands, ...]:
        """The factors that are made by cutting a column of numbers."""
        return bands_of(regressor_variables(self.design))

    def with_bands(self, inputs: Inputs) -> Inputs:
        """Return the inputs with the codes of the bands that their numbers fall in."""
        codes = {}
        for bands in self.bands:
            if bands.column in inputs.numbers:
                codes[bands.name] = band_of(inputs.numbers[bands.column], bands, self.rounding.get(bands.column))
        return inputs.updated(Inputs({}, codes))

    def made_from(self, names: set[str]) -> list[int]:
        """Return the positions of the regressors that are made from any of these inputs."""
        positions = []
        for position, column in enumerate(self.design.regressors):
            variables = column.term.variables if column.term else ()
            if any(names.intersection(variable.inputs) for variable in variables):
                positions.append(position)
        return positions

    def evaluator(self, inputs: Inputs) -> Evaluator:
        """Return the function from an expression to its values at these inputs."""
        return Evaluator(inputs.numbers, inputs.codes, self.signs, self.design.constants, self.rounding)

    def columns(self, inputs: Inputs, positions: Sequence[int] | None = None) -> list[Any]:
        """Return the regressors at these positions, or all of them. Each has n values, or one for every row."""
        return self.products(inputs, self._at(positions))

    def products(self, inputs: Inputs, columns: Sequence[Column]) -> list[Any]:
        """Return any products of the regressors' variables at these inputs."""
        return self._evaluate(self.evaluator(inputs), columns)

    def derivatives(self, inputs: Inputs, positions: Sequence[int], by: str) -> list[Any]:
        """Return the derivatives by one input of the regressors at these positions."""
        return list(map(_slope_of, self._evaluate(self._differentiator(inputs, by), self._at(positions))))

    def derivative(self, node: Node, inputs: Inputs, by: str) -> Any:
        """Return the derivative by one input of any expression in the inputs."""
        with np.errstate(all="ignore"):
            return _slope_of(self._differentiator(inputs, by)(node))

    def _differentiator(self, inputs: Inputs, by: str) -> Differentiator:
        return Differentiator(inputs.numbers, inputs.codes, self.signs, self.design.constants, self.rounding, column=by)

    def linear_predictor(self, coefficients: Floats, inputs: Inputs) -> Floats:
        """Return x′b at these inputs, given K coefficients."""
        return weighted_sum(coefficients, self.columns(inputs))

    def _at(self, positions: Sequence[int] | None) -> Sequence[Column]:
        regressors = self.design.regressors
        return regressors if positions is None else [regressors[position] for position in positions]

    def _evaluate(self, evaluate: Evaluator, columns: Sequence[Column]) -> list[Any]:
        """Return some regressors in the evaluator's arithmetic. Only the inputs that they use need to be known."""
        factors = {name for column in columns for name, _ in column.dummies}
        levels = {name: self.lookups[name][evaluate.codes[name]] for name in factors}
        with np.errstate(all="ignore"):
            return column_values(columns, evaluate, levels)


def _slope_of(value: Any) -> Any:
    return value.slope if isinstance(value, Moving) else 0.0


def weighted_sum(coefficients: Floats, columns: Sequence[Any]) -> Floats:
    """Return Σ bⱼxⱼ, where each column has n values or one for every row."""
    with np.errstate(all="ignore"):
        return np.asarray(sum(b * column for b, column in zip(coefficients, columns, strict=True)))
