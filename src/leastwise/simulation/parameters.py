"""A scenario's parameters, and the checks on the values that users give them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from leastwise.errors import LeastwiseError, choice, quoted, suggestion, whole_number

# The options of `simulate`, which are suggested for a misspelt parameter too.
SIMULATE_OPTIONS = ("n", "reps", "seed", "level", "estimators", "effects", "null", "threads")

_LARGEST = 1e12  # Fourth powers of products of such numbers stay within float64.
_MOST_VALUES = 100  # in a list of sizes, effects or names
_LEAST_RELATIVE_SD = 1e-9  # A spread below this share of the values would be lost in rounding.
_UNSTATED_X_SD = 20  # stands in for the spread of x, where no parameter gives it


def read_number(name: str, value: object, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    """Return the value as a float, and refuse anything but a number in the range."""
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:  # Only NaN differs from itself.
        raise LeastwiseError(f"{name} must be a number, not {quoted(value)}.")
    if not least <= value <= most:  # type: ignore[operator]
        wanted = f"from {least:g} to {most:g}"
        if most == _LARGEST and least >= 0 and value <= 0:
            wanted = "above 0" if least else "0 or more"
        raise LeastwiseError(f"{name} must be {wanted}, not {quoted(value)}.")
    return float(value)


def read_list(name: str, value: object) -> list[Any]:
    """Return one value, or a collection of them, as a list."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not 0 < len(values) <= _MOST_VALUES:
        raise LeastwiseError(f"{name} takes from 1 to {_MOST_VALUES} values, not {len(values):,}.")
    return values


@dataclass(frozen=True)
class Parameter:
    """One parameter of a scenario: a number in a range, or one of some words."""

    default: float | str | None
    meaning: str
    least: float = -_LARGEST
    most: float = _LARGEST
    choices: tuple[str, ...] = ()
    whole: bool = False  # whether it must be a whole number
    optional: bool = False  # whether it may be None
    effect: bool = False  # whether it is the one that `effects` varies

    def with_default(self, default: float | str) -> Self:
        """Return the same parameter with another default."""
        return replace(self, default=default)

    def read(self, name: str, value: object) -> Any:
        """Return the user's value, or refuse it."""
        if self.choices:
            return choice(name, value, self.choices)
        if self.whole:
            return whole_number(name, value, int(self.least), int(self.most))
        if self.optional and value is None:
            return None
        return read_number(name, value, self.least, self.most)


def positive(default: float, meaning: str) -> Parameter:
    """Return a parameter that must be above 0."""
    return Parameter(default, meaning, least=1 / _LARGEST)


def one_of(meaning: str, *choices: str) -> Parameter:
    """Return a parameter that takes one of some words. The first is its default."""
    return Parameter(choices[0], meaning, choices=choices)


def read_parameters(scenario: str, parameters: Mapping[str, Parameter], given: Mapping[str, object]) -> dict[str, Any]:
    """Return the value of each of a scenario's parameters, which is its default unless given."""
    for name in given:
        if name not in parameters:
            advice = suggestion(name, [*parameters, *SIMULATE_OPTIONS])
            raise LeastwiseError(f"{scenario} has no parameter {quoted(name)}. {advice}")
    values = {name: parameter.read(name, given.get(name, parameter.default)) for name, parameter in parameters.items()}
    _refuse_lost_noise(values)
    return values


def _refuse_lost_noise(values: Mapping[str, Any]) -> None:
    """Refuse noise that is lost in rounding. Every interval would miss, for a reason that is not statistical."""
    x_sd = values.get("x_sd", values.get("z_sd", _UNSTATED_X_SD))
    x_size = abs(values.get("x_mean", 0)) + x_sd
    y_size = abs(values.get("intercept", 0)) + abs(values.get("slope", 0)) * x_size
    for name, size in (("x_sd", x_size), ("sigma", y_size)):
        if values.get(name, math.inf) < _LEAST_RELATIVE_SD * size:
            raise LeastwiseError(f"{name} would be lost in rounding beside values of {size:g}. Make it larger.")
