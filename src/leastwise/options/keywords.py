"""The shared options as Python's keywords: their types, and the decorators that refuse an unknown one.

A function that takes ``**options: Unpack[FitOptions]`` shows each option in an editor. Its decorator,
``@checked_with(FitOptions)``, shows each in ``help()`` too. A test holds these types to the table of options.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, signature
from typing import ParamSpec, TypedDict, TypeVar

from leastwise.errors import LeastwiseError, listed
from leastwise.options.fitting import FITTING
from leastwise.options.option import refuse_unknown

P = ParamSpec("P")
R = TypeVar("R")


class ReadOptions(TypedDict, total=False):
    """The options that say how data are read, which `leastwise.read` describes."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    skip: int | None
    na: str | float | Sequence[str | float] | None
    date_format: str | None
    level_case: str | None
    totals: str | None
    scheduler: object


class FitOptionsButPanel(ReadOptions, total=False):
    """The options of a fit but for `panel` and `time`, for a function that requires those two."""

    vcov: str | None
    cluster: str | Sequence[str] | None
    step: str | float | None
    lags: int | None
    df: str | None
    method: str | None
    weights: str | None
    sampling_weights: str | None
    freq_weights: str | None
    where: str | None
    level: float | None
    threads: int | None


class FitOptions(FitOptionsButPanel, total=False):
    """The options of a fit, which `leastwise.ols` describes."""

    panel: str | None
    time: str | None


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function refuse an unknown keyword and offer the nearest, where Python would raise a bare TypeError."""
    code = function.__code__
    parameter_names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return _refusing_others(function, parameter_names)


def checked_with(shared: type, **defaults: object) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator like `checked`, for a function whose ``**options`` are the keys of the TypedDict `shared`.

    The signature shows each option's default from the table, unless `defaults` has another.
    """
    types = shared.__annotations__
    shared_parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(name, option.default), annotation=types[name])
        for name, option in FITTING.items()
        if name in types
    ]

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        declared = signature(function)
        named = [parameter for parameter in declared.parameters.values() if parameter.kind != Parameter.VAR_KEYWORD]
        spelt_out = declared.replace(parameters=[*named, *shared_parameters])
        wrapper = _refusing_others(function, list(spelt_out.parameters))
        wrapper.__signature__ = spelt_out  # type: ignore[attr-defined]
        return wrapper

    return decorate


def _refusing_others(function: Callable[P, R], parameter_names: Sequence[str]) -> Callable[P, R]:
    """Return the function, wrapped so that it refuses any keyword but these, and too many arguments without one."""
    known = [name for name in parameter_names if name != "self"]
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if len(arguments) > len(positional):
            raise _too_many_arguments(function.__name__, positional)
        refuse_unknown(keywords, known)
        return function(*arguments, **keywords)

    return call


def _too_many_arguments(verb: str, positional: Sequence[str]) -> LeastwiseError:
    """Return the refusal of a call with more arguments than the verb takes without their names."""
    names = [name for name in positional if name != "self"]
    if names == ["fits"]:
        return LeastwiseError(f"{verb} takes its fits as one list. Put them in square brackets: {verb}([a, b]).")
    if names == ["formula", "data"]:
        usage = f"{verb}('y ~ x', data)"
        return LeastwiseError(f"{verb} takes one formula and then the data, as in {usage}. Give each option by name.")
    return LeastwiseError(f"{verb} takes {listed(names) or 'nothing'} by position. Give each other option by name.")
