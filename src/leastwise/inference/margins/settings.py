"""The columns that a fit's regressors are made from: the values that they can be set to, and their groups."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.inference.change_variance import with_columns
from leastwise.inference.margins.averages import NOTHING, Groups
from leastwise.inference.margins.fitted_values import (
    Inputs,
    Regressors,
    as_days,
    as_number,
    date_text,
    inputs_of,
    is_date,
    pick,
    regressor_variables,
)
from leastwise.inference.margins.sizes import moments_of
from leastwise.model.model import Model
from leastwise.notes import Note, note
from leastwise.sources.table import SINGLE_ROUNDING, level_names

MOST_ROWS = 5000


class Setting(NamedTuple):
    shown: Mapping[str, str | float]  # each column's value, as it is printed
    inputs: Inputs


class Change(NamedTuple):
    """What one row of slopes measures: a derivative by a column, or the difference between two settings."""

    term: str
    to: Inputs = NOTHING
    column: str | None = None
    against: Inputs | None = None


def refuse_too_many(rows: float) -> None:
    if rows > MOST_ROWS:
        raise LeastwiseError(f"That would be over {MOST_ROWS:,} rows of results. Take fewer groups or values.")


def _joined(settings: Sequence[Setting]) -> Setting:
    shown = {name: value for setting in settings for name, value in setting.shown.items()}
    return Setting(shown, NOTHING.updated(*(setting.inputs for setting in settings)))


@dataclass(frozen=True, eq=False)
class Columns:
    model: Model
    fitted: Estimation | None  # None for a saved model
    by: tuple[str, ...] = ()

    @staticmethod
    def of(model: Model, by: Sequence[str], data: object) -> "Columns":
        """A column in `by` that the fit did not keep is read again."""
        if not by:
            return Columns(model, model.live)
        fitted = model.rows("by=")
        kept = (*fitted.problem.selection.coded, *fitted.problem.selection.numbers)
        spellings = {name.casefold(): name for name in kept} if data is None else {}
        names = tuple(dict.fromkeys(name if name in kept else spellings.get(name.casefold(), name) for name in by))
        if others := [name for name in names if name not in kept]:
            fitted = with_columns(model, model.estimates.sampling, data, others)
        return Columns(model, fitted, names)

    @cached_property
    def regressors(self) -> Regressors:
        design = self.model.estimates.design
        return Regressors.of(self.fitted, design) if self.fitted else Regressors.saved(design)

    @cached_property
    def names(self) -> list[str]:
        terms = (term for term in self.regressors.design.formula.terms if term.role != "instrument")
        return list(dict.fromkeys(name for term in terms for v in term.variables for name in inputs_of(v)))

    def named(self, option: str, name: object) -> str:
        """A column that is used only in bands stands for them."""
        known = {bands.column: bands.name for bands in self.regressors.bands} | {own: own for own in self.names}
        return known[pick(option, name, list(known))]

    def distinct(self, name: str, coded: bool, most: int = MOST_ROWS) -> Floats:
        """The column's values in the sample, in order. If there are more than `most`, one more than that."""
        assert self.fitted

        def own(block: Block) -> Floats:
            if coded:  # A missing level is -1.
                return np.flatnonzero(np.bincount(block.rows.codes[name] + 1))[: most + 1].astype(np.float64) - 1
            return np.unique(block.rows.numbers[name])[: most + 1]

        sample = self.fitted.problem.sample
        found = sample.pilot(own)
        return found if len(found) > most else sample.run(Reduction(own, lambda a, b: np.union1d(a, b)[: most + 1]))

    def _labelled(self, name: str, values: Floats) -> dict[str, int]:
        assert self.fitted
        refuse_too_many(len(values))
        codes = values[values >= 0].astype(np.int64)
        labels = level_names(self.fitted.sample.table.schema.labels[name], codes)
        return dict(zip(labels, codes.tolist(), strict=True))

    def levels(self, name: str) -> dict[str, int]:
        """Those in the sample, with their codes."""
        if (lookup := self.regressors.lookups.get(name)) is None:
            return self._labelled(name, self.distinct(name, coded=True))
        known = self.regressors.design.levels[name]
        return {known[lookup[code]]: int(code) for code in np.flatnonzero(lookup >= 0)}

    def is_binary(self, name: str) -> bool:
        if not self.fitted:
            return self.model.ranges[name] == (0, 1) and name in moments_of(self.model).binary
        return np.array_equal(self.distinct(name, coded=False, most=2), [0, 1])

    def _number(self, name: str, value: object) -> tuple[str | float, np.float64]:
        """As it is printed, and as the column would store it."""
        dated = name in self.fitted.sample.table.schema.dates if self.fitted else is_date(value)
        if dated:
            days = as_days(name, value)
            return _day_text(days), np.float64(days)
        number = as_number(name, value)
        shown = int(number) if number.is_integer() and abs(number) < 1e15 else number
        single = self.regressors.rounding.get(name) == SINGLE_ROUNDING and abs(number) < 1e38
        return shown, np.float64(np.float32(number) if single else number)

    def setting(self, name: str, value: object) -> Setting:
        regressors = self.regressors
        if name in regressors.sizes:
            levels = self.levels(name)
            whole = int(value) if isinstance(value, float) and value.is_integer() else value
            level = pick(f"The level of {quoted(name)}", whole, list(levels))
            numbers = {name: self._number(name, level)[1]} if name in regressors.numbers else {}
            return Setting({name: level}, regressors.banded(Inputs(numbers, {name: levels[level]})))
        shown, number = self._number(name, value)
        inputs = regressors.banded(Inputs({name: number}, {}))
        for bands in regressors.bands:
            if bands.column == name and bands.labels[inputs.codes[bands.name]] not in self.levels(bands.name):
                raise LeastwiseError(f"No row of the sample is in the band of {quoted(name)} that {shown} falls in.")
        return Setting({name: shown}, inputs)

    def held(self, at: object, free: Sequence[str] = (), others: Sequence[str] = ()) -> Inputs:
        """One value for each column in `at`, which cannot be a `free` one, and may be among the `others`."""
        if not isinstance(at, Mapping):
            raise LeastwiseError("at takes the values at which to hold other columns, as in at={'age': 40}.")
        known = [*self._settable(free), *others]
        return _joined([self.setting(pick("A column in at", key, known), value) for key, value in at.items()]).inputs

    def _settable(self, free: Sequence[str] = ()) -> list[str]:
        sources = (bands.column for bands in self.regressors.bands if bands.name not in free)
        return [name for name in dict.fromkeys([*self.names, *sources]) if name not in free]

    def settings(self, at: object) -> list[Setting]:
        """Every combination of the values in `at`."""
        if not isinstance(at, Mapping | None):
            raise LeastwiseError("at takes values for some columns, as in at={'age': [30, 40]}.")
        choices: dict[str, list[Setting]] = {}
        for key, given in (at or {}).items():
            name = pick("A column in at", key, self._settable())
            values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            if not values:
                raise LeastwiseError(f"at has no value for {quoted(name)}.")
            refuse_too_many(len(values) * prod(map(len, choices.values())))
            choices[name] = [self.setting(name, value) for value in values]
        return [_joined(each) for each in product(*choices.values())]

    def changes(self, name: str) -> Iterator[Change]:
        design = self.regressors.design
        if name in self.regressors.sizes:
            factor = next((v for v in regressor_variables(design) if v.name == name and design.is_factor(v)), None)
            levels = list(self.levels(name))
            base = self.setting(name, levels.pop(design.base(factor) if factor else 0)).inputs
            for level in levels:
                yield Change(
                    f"{factor.stem if factor else name}[{level}]", self.setting(name, level).inputs, None, base
                )
        elif self.is_binary(name):
            yield Change(name, self.setting(name, 1).inputs, against=self.setting(name, 0).inputs)
        else:
            yield Change(name, column=name)

    def _number_labels(self, name: str, values: Floats) -> list[str]:
        assert self.fitted
        schema = self.fitted.sample.table.schema
        if name in schema.dates:
            return list(map(_day_text, values))
        stored = values.astype(np.float32) if schema.rounding[name] == SINGLE_ROUNDING else values
        return [str(number).removesuffix(".0") for number in stored]

    def groups(self) -> Groups:
        coded = frozenset(self.by) & set(self.fitted.problem.selection.coded if self.fitted else ())
        values = {name: self.distinct(name, name in coded) for name in self.by}
        refuse_too_many(prod(map(len, values.values())))
        labels = {
            name: list(self._labelled(name, own)) if name in coded else self._number_labels(name, own)
            for name, own in values.items()
        }
        incomplete = tuple(name for name in self.by if name in coded and values[name][0] < 0)
        for name in incomplete:
            if not labels[name]:
                raise LeastwiseError(f"{quoted(name)} is missing in every row of the sample.")
            values[name] = values[name][1:]
        return Groups(values, labels, coded, incomplete)

    def extrapolation(self, settings: Sequence[Setting]) -> Iterator[Note]:
        names = [name for name in settings[0].inputs.numbers if name in self.regressors.numbers]
        for name in names:
            low, high = self.model.ranges[name]
            if not all(low <= setting.inputs.numbers[name] <= high for setting in settings):
                dated = is_date(settings[0].shown[name])
                low_text, high_text = (_day_text(end) if dated else f"{end:.6g}" for end in (low, high))
                roughly = "" if self.model.live else "which lies within "  # A saved range is rounded outward.
                template = "Extrapolating beyond the range of {name}, " + roughly + "{low} to {high}."
                yield note("outside", template, name=quoted(name), low=low_text, high=high_text)


def _day_text(days: float) -> str:
    return date_text(days, 0).removesuffix(" 00:00:00")


def levels_of(model: Model, column: str) -> tuple[str, Sequence[str | int]]:
    """A regressor's own spelling, and its groups."""
    columns = Columns(model, model.rows("a plot"))
    if (name := columns.named("by", column)) in columns.regressors.sizes:
        return name, list(columns.levels(name))
    if not columns.is_binary(name):
        raise LeastwiseError(
            f"by takes a factor or a column of 0 and 1, and {quoted(name)} is neither. Try means with at=."
        )
    return name, (0, 1)
