"""The columns that a fit's regressors are made from, and the values that they can be set to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.inference.change_variance import with_columns
from leastwise.inference.margins.groups import RowGroups, codes_by_label, distinct_values, refuse_too_many
from leastwise.inference.margins.moments import moments_of
from leastwise.inference.margins.offsets import Offsets
from leastwise.inference.margins.regressors import NO_INPUTS, Inputs, Regressors
from leastwise.inference.margins.user_values import as_days, as_number, exact_date_text, is_date, pick
from leastwise.model.model import Model
from leastwise.notes import Note, note
from leastwise.sources.table import SINGLE_ROUNDING

_LARGEST_SHOWN_WHOLE = 1e15  # beyond which float64 does not hold every digit of a whole number
_LARGEST_SINGLE = 1e38  # about the most that float32 holds


class Setting(NamedTuple):
    """One value for each of some columns."""

    shown: Mapping[str, str | float]  # as they are printed
    inputs: Inputs


def _join(settings: Sequence[Setting]) -> Setting:
    shown = {name: value for setting in settings for name, value in setting.shown.items()}
    return Setting(shown, NO_INPUTS.updated(*(setting.inputs for setting in settings)))


@dataclass(frozen=True, eq=False)
class InputColumns:
    """A model's inputs, with what is known of them from its rows or from its saved file."""

    model: Model
    estimation: Estimation | None  # None for a saved model
    by: tuple[str, ...] = ()  # the columns that group the rows

    @staticmethod
    def of(model: Model, by: Sequence[str], data: object) -> "InputColumns":
        """Return the model's inputs. A column in `by` that the fit did not keep is read again."""
        if not by:
            return InputColumns(model, model.live)
        estimation = model.require_estimation("by=")
        kept = (*estimation.problem.selection.coded, *estimation.problem.selection.numbers)
        spellings = {name.casefold(): name for name in kept} if data is None else {}
        respelt = [name if name in kept else spellings.get(name.casefold(), name) for name in by]
        names = tuple(dict.fromkeys(respelt))
        unread = [name for name in names if name not in kept]
        if unread:
            estimation = with_columns(model, model.estimates.sampling, data, unread)
        return InputColumns(model, estimation, names)

    @cached_property
    def regressors(self) -> Regressors:
        """The function from these inputs to the regressors."""
        design = self.model.estimates.design
        return Regressors.of(self.estimation, design) if self.estimation else Regressors.saved(design)

    @cached_property
    def offsets(self) -> Offsets:
        """The function from these inputs to any offset and exposure."""
        return Offsets.of(self.model.estimates.sampling, self.regressors)

    @cached_property
    def names(self) -> list[str]:
        """The inputs' names, in the formula's order."""
        terms = [term for term in self.regressors.design.formula.terms if term.role != "instrument"]
        variables = [variable for term in terms for variable in term.variables]
        return list(dict.fromkeys(name for variable in variables for name in variable.inputs))

    def named(self, option: str, name: object) -> str:
        """Return the input that an option names. A column that is used only in bands stands for them."""
        meanings = {bands.column: bands.name for bands in self.regressors.bands}
        meanings |= {column: column for column in self.names}
        return meanings[pick(option, name, list(meanings))]

    def has_levels(self, name: str) -> bool:
        """Say whether an input is used by its labels: as a factor, or in a comparison with text."""
        if name in self.regressors.label_counts:
            return True
        if not self.estimation and name in self.names and name not in self.regressors.numbers:
            raise LeastwiseError(
                f"A saved model does not hold the levels of {quoted(name)}, which its formula compares with text. "
                "Fit it again from the data."
            )
        return False

    def levels(self, name: str) -> dict[str, int]:
        """Return an input's levels in the sample, with their codes."""
        lookup = self.regressors.lookups.get(name)
        if lookup is None:  # It is compared with text, and so the design has no list of its levels.
            assert self.estimation
            codes = distinct_values(self.estimation, name, coded=True)
            return codes_by_label(self.estimation.sample.table.schema, name, codes)
        levels = self.regressors.design.levels[name]
        return {levels[lookup[code]]: int(code) for code in np.flatnonzero(lookup >= 0)}

    def is_binary(self, name: str) -> bool:
        """Say whether a column of numbers holds 0 and 1, and nothing else."""
        if not self.estimation:
            return self.model.ranges[name] == (0, 1) and name in moments_of(self.model).binary
        return np.array_equal(distinct_values(self.estimation, name, coded=False, most=2), [0, 1])

    def groups(self) -> RowGroups:
        """Return the groups that the columns in `by` make."""
        return RowGroups.of(self.estimation, self.by)

    def setting(self, name: str, value: object) -> Setting:
        """Return the setting of one column to a value that the user gave."""
        if self.has_levels(name):
            return self._level_setting(name, value)
        shown, number = self._number(name, value)
        inputs = self.regressors.with_bands(Inputs({name: number}, {}))
        for bands in self.regressors.bands:
            if bands.column == name and bands.labels[inputs.codes[bands.name]] not in self.levels(bands.name):
                raise LeastwiseError(f"No row of the sample is in the band of {quoted(name)} that {shown} falls in.")
        return Setting({name: shown}, inputs)

    def _level_setting(self, name: str, value: object) -> Setting:
        """Return the setting of a column to one of its levels. The number 2.0 names the level 2."""
        levels = self.levels(name)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        level = pick(f"The level of {quoted(name)}", value, list(levels))
        numbers = {}
        if name in self.regressors.numbers:  # The formula uses it both ways.
            _, numbers[name] = self._number(name, level)
        return Setting({name: level}, self.regressors.with_bands(Inputs(numbers, {name: levels[level]})))

    def _number(self, name: str, value: object) -> tuple[str | float, np.float64]:
        """Return a number or a date as it is printed, and as the column would store it."""
        is_dated = name in self.estimation.sample.table.schema.dates if self.estimation else is_date(value)
        if is_dated:
            days = as_days(name, value)
            return exact_date_text(days), np.float64(days)
        number = as_number(name, value)
        shown = int(number) if number.is_integer() and abs(number) < _LARGEST_SHOWN_WHOLE else number
        if self.regressors.rounding.get(name) == SINGLE_ROUNDING and abs(number) < _LARGEST_SINGLE:
            return shown, np.float64(np.float32(number))
        return shown, np.float64(number)

    def settings(self, at: object) -> list[Setting]:
        """Return every combination of the values in `at`. With no values, that is one setting of nothing."""
        if not isinstance(at, Mapping | None):
            raise LeastwiseError("at takes values for some columns, as in at={'age': [30, 40]}.")
        choices: dict[str, list[Setting]] = {}
        for key, given in (at or {}).items():
            name = pick("A column in at", key, self._settable())
            if name in choices:
                raise LeastwiseError(f"at names {quoted(name)} twice. Give all its values in one list.")
            is_several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
            values = list(given) if is_several else [given]
            if not values:
                raise LeastwiseError(f"at has no value for {quoted(name)}.")
            refuse_too_many(len(values) * prod(map(len, choices.values())))
            choices[name] = [self.setting(name, value) for value in values]
        return [_join(combination) for combination in product(*choices.values())]

    def held(self, at: object, moving: Sequence[str], also_settable: Sequence[str]) -> Inputs:
        """Return the inputs that `at` holds at one value each, while the `moving` ones run along a plot's axis."""
        if not isinstance(at, Mapping):
            raise LeastwiseError("at takes the values at which to hold other columns, as in at={'age': 40}.")
        known = [*self._settable(moving), *also_settable]
        settings = [self.setting(pick("A column in at", key, known), value) for key, value in at.items()]
        return _join(settings).inputs

    def _settable(self, moving: Sequence[str] = ()) -> list[str]:
        """Return the inputs, the columns that bands are cut from and the offsets, less those that are moving."""
        cut_columns = [bands.column for bands in self.regressors.bands if bands.name not in moving]
        names = dict.fromkeys([*self.names, *cut_columns, *self.offsets.own_inputs])
        return [name for name in names if name not in moving]

    def extrapolation_notes(self, settings: Sequence[Setting]) -> Iterator[Note]:
        """Yield a note for each column that is set to a number outside its range in the sample."""
        first = settings[0]  # They all set the same columns.
        for name in first.inputs.numbers:
            if name not in self.regressors.numbers:
                continue
            low, high = self.model.ranges[name]
            if all(low <= setting.inputs.numbers[name] <= high for setting in settings):
                continue
            is_dated = is_date(first.shown[name])
            low_text, high_text = (exact_date_text(end) if is_dated else f"{end:.6g}" for end in (low, high))
            roughly = "" if self.model.live else "which lies within "  # A saved range is rounded outward.
            template = (
                f"Extrapolating beyond the range of {{name}}, {roughly}{{low}} to {{high}}. "
                "The data cannot show whether the model holds there."
            )
            yield note("outside", template, name=quoted(name), low=low_text, high=high_text)


def levels_of(model: Model, column: str) -> tuple[str, Sequence[str | int]]:
    """Return the fit's spelling of a column that a plot is split by, and the values that it takes."""
    columns = InputColumns(model, model.require_estimation("a plot"))
    name = columns.named("by", column)
    if columns.has_levels(name):
        return name, list(columns.levels(name))
    if not columns.is_binary(name):
        raise LeastwiseError(
            f"by takes a factor or a column of 0 and 1, and {quoted(name)} is neither. Try means with at=."
        )
    return name, (0, 1)
