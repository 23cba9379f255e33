"""The fit at chosen values of its inputs: one regressor moves along an axis, while the others are held still."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.design import Design, column_values
from leastwise.design.expressions.comparisons import bind
from leastwise.design.expressions.evaluate import Evaluator, Signs
from leastwise.design.inputs import band_of, bands_of, compared_of, numbers_of
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Coefficients
from leastwise.execution.reduction import Reduction
from leastwise.formula.curves import Bands
from leastwise.formula.terms import Variable
from leastwise.formula.tree import Node
from leastwise.sources.table import level_codes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Inputs(NamedTuple):
    """Columns of the data, or single values that stand for every row."""

    numbers: Mapping[str, Any]
    codes: Mapping[str, Any]

    @staticmethod
    def of(block: Block) -> "Inputs":
        return Inputs(block.rows.numbers, block.rows.codes)

    def taking(self, other: "Inputs", names: Iterable[str]) -> "Inputs":
        wanted = set(names)
        pairs = zip(self, other, strict=True)
        return Inputs(*({**own, **{k: v for k, v in new.items() if k in wanted}} for own, new in pairs))

    def updated(self, *others: "Inputs") -> "Inputs":
        """Later values win. A column that is never used is never read."""
        return Inputs(*(ChainMap(*reversed(parts)) for parts in zip(self, *others, strict=True)))


class Axis(NamedTuple):
    name: str
    node: Node | None  # None where the axis counts the levels of a column
    inputs: tuple[str, ...]


def date_text(days: float, span: float) -> str:
    """As finely as is of use in a column that covers `span` days."""
    try:
        moment = _EPOCH + timedelta(seconds=round(days * 86_400))
    except OverflowError:
        return f"{days:.12g}"
    return moment.isoformat(" ")[: 10 if span >= 10 else 16 if span > 0.01 else 19]


def inputs_of(variable: Variable) -> tuple[str, ...]:
    if variable.column:
        return (variable.column,)
    return tuple(dict.fromkeys((*variable.value.numbers, *compared_of([variable.value]))))


def regressor_variables(design: Design) -> list[Variable]:
    """Those that are instrumented come first, since they are what the fit is about."""
    terms = (term for role in ("endogenous", "exogenous") for term in design.formula.terms if term.role == role)
    return list(dict.fromkeys(variable for term in terms for variable in term.variables))


def every_coefficient(coefficients: Coefficients) -> Floats:
    """One for each regressor: 0 for one that was dropped."""
    values = np.zeros(len(coefficients.kept))
    values[coefficients.kept] = coefficients.each()[0]
    return values


def pick(option: str, name: object, known: Sequence[str]) -> str:
    """The known name that `name` spells: exactly, in backticks, or uniquely in any letter case."""
    text = str(name)
    for found in ([text], [text.strip("`")], [other for other in known if other.casefold() == text.casefold()]):
        if len(found) == 1 and found[0] in known:
            return found[0]
    raise LeastwiseError(f"{option} cannot be {quoted(name)}. {suggestion(text, known)}")


@dataclass(frozen=True, eq=False)
class Regressors:
    """Evaluates the design on any inputs. It holds no data."""

    design: Design
    numbers: tuple[str, ...]
    sizes: Mapping[str, int]  # how many labels each column of levels has
    lookups: Mapping[str, Integers]  # from a factor's codes to its levels
    signs: Signs
    rounding: Mapping[str, float] = field(default_factory=dict)

    @staticmethod
    def of(fitted: Estimation, design: Design | None = None) -> "Regressors":
        """For the fit's rows, and its own design unless another is given."""
        design, schema = design or fitted.estimates.design, fitted.sample.table.schema
        variables = regressor_variables(design)
        values = [variable.value for variable in variables if not design.is_factor(variable)]
        factors = [variable.name for variable in variables if design.is_factor(variable)]
        lookups = {name: np.array(level_codes(schema.labels[name], design.levels[name])) for name in factors}
        sizes = {name: len(schema.labels[name]) for name in (*factors, *compared_of(values))}
        signs = bind(values, fitted.sample.table, design.scales)
        return Regressors(design, numbers_of(values), sizes, lookups, signs, schema.rounding)

    @staticmethod
    def saved(design: Design) -> "Regressors":
        """With no table, a factor's codes are its levels, those of bands aside, and text cannot be compared."""
        variables = regressor_variables(design)
        sizes = {v.name: len(design.levels[v.name]) for v in variables if design.is_factor(v)}
        numbers = numbers_of(variable.value for variable in variables if not design.is_factor(variable))
        lookups = {name: np.arange(size) for name, size in sizes.items()}
        for bands in bands_of(variables):
            lookups[bands.name] = np.array(level_codes(pl.Series(bands.labels), design.levels[bands.name]))
        return Regressors(design, numbers, sizes, lookups, {})

    @cached_property
    def bands(self) -> tuple[Bands, ...]:
        return bands_of(regressor_variables(self.design))

    def banded(self, inputs: Inputs) -> Inputs:
        """With the bands that its numbers fall in."""
        codes = {
            bands.name: band_of(inputs.numbers[bands.column], bands, self.rounding.get(bands.column))
            for bands in self.bands
            if bands.column in inputs.numbers
        }
        return inputs.updated(Inputs({}, codes))

    def axes(self) -> dict[str, Axis]:
        """What can move alone, with the default first: a variable with columns all its own, or else a column."""
        variables = regressor_variables(self.design)
        uses = Counter(name for variable in variables for name in inputs_of(variable))
        uses.update(bands.column for bands in self.bands)
        found = {}
        for variable in variables:
            inputs = inputs_of(variable)
            if not variable.column and all(uses[name] == 1 for name in inputs):
                found[variable.name] = Axis(variable.name, variable.value.node, inputs)
            if variable.bands:
                if (column := variable.bands.column) not in self.numbers:
                    found[column] = found[variable.name] = Axis(variable.name, None, inputs)
                continue
            for name in inputs:
                if name in self.lookups or name in self.numbers:
                    moved = (name, *(bands.name for bands in self.bands if bands.column == name))
                    found[name] = Axis(name, None if name in self.lookups else Node("name", 0, name), moved)
        return found

    def _evaluator(self, inputs: Inputs) -> Evaluator:
        return Evaluator(inputs.numbers, inputs.codes, self.signs, self.design.constants, self.rounding)

    def position(self, axis: Axis, inputs: Inputs) -> Floats:
        with np.errstate(all="ignore"):
            if axis.node is None:
                return np.asarray(self.lookups[axis.name][inputs.codes[axis.name]], dtype=float)
            return np.asarray(self._evaluator(inputs)(axis.node), dtype=float)

    def columns(self, inputs: Inputs) -> list[Any]:
        """Return each regressor's values at these inputs."""
        levels = {name: lookup[inputs.codes[name]] for name, lookup in self.lookups.items()}
        with np.errstate(all="ignore"):
            return column_values(self.design.regressors, self._evaluator(inputs), levels)

    def combined(self, coefficients: Floats, inputs: Inputs) -> Floats:
        """x′b, given a coefficient for every regressor."""
        with np.errstate(all="ignore"):
            return np.asarray(sum(b * column for b, column in zip(coefficients, self.columns(inputs), strict=True)))


class End(NamedTuple):
    """A row at one end of an axis."""

    position: float
    inputs: Inputs


class Extent(NamedTuple):
    """Where the rows lie: the ends of an axis, and the totals that typical values come from."""

    low: End
    high: End
    binary: bool
    sums: Mapping[str, Floats]  # of each column of numbers, or for a column of levels the rows at each
    examples: Mapping[str, Floats]  # for a column used both ways, its number at each code

    def merge(self, other: "Extent") -> "Extent":
        return Extent(
            other.low if other.low.position < self.low.position else self.low,
            other.high if other.high.position > self.high.position else self.high,
            self.binary and other.binary,
            {name: total + other.sums[name] for name, total in self.sums.items()},
            {name: np.fmax(values, other.examples[name]) for name, values in self.examples.items()},
        )


def extent_of(fitted: Estimation, regressors: Regressors, axis: Axis) -> Extent:
    means = (*regressors.numbers, *filter(None, [fitted.estimates.sampling.weights]))

    def summarise(block: Block) -> Extent:
        inputs, sizes = Inputs.of(block), regressors.sizes
        x = np.broadcast_to(regressors.position(axis, inputs), block.rows.size)
        low, high = (
            End(float(x[row]), Inputs(*({name: values[row] for name, values in part.items()} for part in inputs)))
            for row in (x.argmin(), x.argmax())
        )
        sums = {name: np.asarray((block.frequencies * inputs.numbers[name]).sum()) for name in means}
        sums |= {name: np.bincount(inputs.codes[name], block.frequencies, size) for name, size in sizes.items()}
        examples = {name: np.full(sizes[name], np.nan) for name in means if name in sizes}
        for name, values in examples.items():
            values[inputs.codes[name]] = inputs.numbers[name]
        return Extent(low, high, bool(((x == 0) | (x == 1)).all()), sums, examples)

    return fitted.sample.run(Reduction(summarise, Extent.merge))


def typical_inputs(regressors: Regressors, found: Extent, n: int) -> Inputs:
    """Numbers at their means, and levels at the most common one."""
    numbers = {name: float(total) / n for name, total in found.sums.items() if not total.ndim}
    codes = {name: int(found.sums[name].argmax()) for name in regressors.sizes}
    numbers |= {name: values[codes[name]] for name, values in found.examples.items()}
    return regressors.banded(Inputs(numbers, codes))


def is_date(value: object) -> bool:
    return isinstance(value, date | np.datetime64) or bool(
        re.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?", str(value))
    )


def as_days(name: str, value: object) -> float:
    try:
        moment = datetime.fromisoformat(str(value) if isinstance(value, date | np.datetime64 | str) else "")
    except ValueError:
        raise LeastwiseError(
            f"{quoted(name)} can be held only at a date, such as 2020-03-31, not at {quoted(value)}."
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(1)


def as_number(name: str, value: object) -> float:
    try:
        if isinstance(value, Real | str) and np.isfinite(float(value)):
            return float(value)
    except ValueError:
        pass
    raise LeastwiseError(f"{quoted(name)} can be held only at a number, not at {quoted(value)}.")


def path(regressors: Regressors, found: Extent, axis: Axis) -> Inputs:
    """Values of the axis's own columns that take it from one end to the other."""
    if axis.node is None:
        lookup = regressors.lookups[axis.name]
        present = np.flatnonzero(found.sums[axis.name])
        order = present[lookup[present].argsort()]
        numbers = {name: values[order] for name, values in found.examples.items() if name == axis.name}
        return regressors.banded(Inputs(numbers, {axis.name: order}))
    # Steps crowd towards both ends, where a logarithm or a reciprocal moves fastest.
    crowded = np.geomspace(1e-7, 0.1, 25)
    steps = np.array([0.0, 1.0] if found.binary else np.unique([*np.linspace(0, 1, 121), *crowded, *(1 - crowded)]))
    low, high = found.low.inputs, found.high.inputs
    numbers = {name: low.numbers[name] * (1 - steps) + high.numbers[name] * steps for name in low.numbers}
    codes = {name: np.where(steps > 0, high.codes[name], low.codes[name]) for name in low.codes}
    return regressors.banded(Inputs(numbers, codes))
