"""A scenario's parameters, their sliders, and the checks on the values that users give them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from leastwise.errors import LeastwiseError, choice, quoted, refusal_of, suggestion, whole_number

# The options of `simulate`, which are suggested for a misspelt parameter too.
SIMULATE_OPTIONS = ("n", "reps", "seed", "level", "estimators", "effects", "null", "threads")

_LARGEST = 1e12  # Fourth powers of products of such numbers stay within float64.
_MOST_VALUES = 100  # in a list of sizes, effects or names
_LEAST_RELATIVE_SD = 1e-9  # A spread below this share of the values would be lost in rounding.
_UNSTATED_X_SD = 20  # stands in for the spread of x, where no parameter gives it


def read_number(name: str, value: object, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    """Return the value as a float, and refuse anything but a number in the range."""
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:  # Only NaN differs from itself.
        raise refusal_of(name, f"{name} must be a number, not {quoted(value)}.")
    if not least <= value <= most:  # type: ignore[operator]
        wanted = f"from {least:g} to {most:g}"
        if most == _LARGEST and least >= 0 and value <= 0:
            wanted = "above 0" if least else "0 or more"
        raise refusal_of(name, f"{name} must be {wanted}, not {quoted(value)}.")
    return float(value)


def read_list(name: str, value: object) -> list[Any]:
    """Return one value, or a collection of them, as a list."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not 0 < len(values) <= _MOST_VALUES:
        raise LeastwiseError(f"{name} takes from 1 to {_MOST_VALUES} values, not {len(values):,}.")
    return values


Stops = tuple[float, ...]  # the values at which a slider can rest, in rising order

_ROUND_MULTIPLES = (1, 1.5, 2, 3, 4, 5, 7)  # of each power of ten


def evenly(low: float, high: float, step: float) -> Stops:
    """Return stops that are one step apart."""
    count = round((high - low) / step)
    return tuple(round(low + index * step, 10) for index in range(count + 1))


def by_ratios(low: float, high: float) -> Stops:
    """Return stops at round numbers, which are about evenly spaced on a log scale."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = (round(multiple * 10**power, 10) for power in powers for multiple in _ROUND_MULTIPLES)
    return tuple(int(value) if value == int(value) else value for value in values if low <= value <= high)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a scenario: a number in a range, or one of some words."""

    label: str  # a few words, for its control
    default: float | str | None
    meaning: str
    stops: Stops = ()  # the range that teaches, which is narrower than the valid one
    holds: float | str | None = None  # the value at which the scenario's assumption holds
    least: float = -_LARGEST
    most: float = _LARGEST
    choices: tuple[str, ...] = ()
    whole: bool = False  # whether it must be a whole number
    optional: bool = False  # whether it may be None
    effect: bool = False  # whether it is the one that `effects` varies

    def with_default(self, default: float | str, stops: Stops = ()) -> Self:
        """Return the same parameter with another default, and with any other stops."""
        return replace(self, default=default, stops=stops or self.stops)

    def read(self, name: str, value: object) -> Any:
        """Return the user's value, or refuse it."""
        if self.choices:
            return choice(name, value, self.choices)
        if self.whole:
            return whole_number(name, value, int(self.least), int(self.most))
        if self.optional and value is None:
            return None
        return read_number(name, value, self.least, self.most)


def positive(label: str, default: float, meaning: str) -> Parameter:
    """Return a parameter that must be above 0. Its slider runs from a fifth of the default to four times it."""
    return Parameter(label, default, meaning, by_ratios(default / 5, 4 * default), least=1 / _LARGEST)


def one_of(label: str, meaning: str, *choices: str) -> Parameter:
    """Return a parameter that takes one of some words. The first is its default."""
    return Parameter(label, choices[0], meaning, choices=choices)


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
            raise refusal_of(name, f"{name} would be lost in rounding beside values of {size:g}. Make it larger.")
