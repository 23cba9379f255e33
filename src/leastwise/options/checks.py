"""Checks on the values of options. Each returns the value in its usual form, or refuses it."""

import re
from numbers import Real

from leastwise.errors import LeastwiseError, choice, quoted, refusal_of

FIT_METHODS = ("shrunk", "hotelling", "robust", "wald", "wild", "permutation")
RESAMPLING_METHODS = ("wild", "permutation")  # These apply to a hypothesis, and not to a fit.
_LEAST_LEVEL = 0.5  # so that a significance level such as 0.05 is not taken for a coverage


def column_name(option: str, value: object) -> str:
    """Return the name of a column, without any backticks around it."""
    if not (isinstance(value, str) and value):
        given = "an empty text" if isinstance(value, str) else f"a value of type {type(value).__name__}"
        raise refusal_of(option, f"{option} takes the name of a column, not {given}.")
    is_in_backticks = len(value) > 2 and value[0] == value[-1] == "`"
    return value[1:-1] if is_in_backticks else value


def column_names(option: str, value: object) -> tuple[str, ...]:
    """Return the names of columns, from one name or a list of them."""
    names = value if isinstance(value, list | tuple) else [value]
    return tuple(column_name(option, name) for name in names)


def distinct_column_names(option: str, value: object) -> tuple[str, ...]:
    """Return the names of columns, each once. None gives no names."""
    if value is None:
        return ()
    return tuple(dict.fromkeys(column_names(option, value)))


def confidence_level(level: object) -> float:
    """Return the coverage of an interval as a share. 95 and "95%" are read as 0.95."""
    if isinstance(level, str) and re.fullmatch(r"[0-9]*\.?[0-9]+%?", level):
        level = float(level.removesuffix("%"))
    if isinstance(level, Real) and not isinstance(level, bool):
        number = float(level)
        share = number / 100 if number > 1 else number
        if _LEAST_LEVEL <= share < 1:
            return share
        if 0 < share < _LEAST_LEVEL:
            advice = f"It is the interval's coverage, so for a significance level of {share:g} give {1 - share:g}."
            raise LeastwiseError(f"level must be at least 0.5, not {number:g}. {advice}", option="level")
    raise LeastwiseError(
        f"level must be a share such as 0.95, or a percentage such as 95, not {quoted(level)}.", option="level"
    )


def period_length(option: str, value: object) -> str:
    """Return the length of a period as text, which the calendar reads."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    if not (isinstance(value, str) and value):
        raise refusal_of(option, f"{option} takes a number, or text such as 'month' or '2 weeks', not {quoted(value)}.")
    return value


def fit_method(option: str, value: object) -> str | None:
    """Return a fit's method of testing. The names of the defaults give None."""
    method = choice(option, value, FIT_METHODS)
    if method in RESAMPLING_METHODS:
        name = "The wild bootstrap" if method == "wild" else "Permutation"
        raise refusal_of(option, f"{name} applies to a hypothesis. Give method={method!r} to test.")
    return method if method in ("hotelling", "wald") else None
