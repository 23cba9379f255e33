"""The one table of options. The command's flags, the checks on keywords and the reproduced call all come from it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from numbers import Real
from typing import Any, NamedTuple, ParamSpec, TypeVar

from leastwise.errors import LeastwiseError, choice, quoted, suggestion, whole_number
from leastwise.sources import Reading

P = ParamSpec("P")
R = TypeVar("R")


class Option(NamedTuple):
    """A keyword in Python, and the flag of the same name."""

    kind: Any  # what the command takes; a list is a flag that may be repeated
    placeholder: str
    help: str
    check: Callable[[str, Any], Any] | None = None  # from its name and a value, the value in its usual form
    parse: Callable[[Any], Any] | None = None  # from the command's value to Python's


Options = Mapping[str, Option]
Names = str | Sequence[str] | None


def column_name(option: str, value: object) -> str:
    if not (isinstance(value, str) and value):
        given = "an empty text" if isinstance(value, str) else f"a value of type {type(value).__name__}"
        raise LeastwiseError(f"{option} takes the name of a column, not {given}.")
    return value[1:-1] if len(value) > 2 and value[0] == value[-1] == "`" else value


def column_names(option: str, value: object) -> tuple[str, ...]:
    return tuple(column_name(option, name) for name in (value if isinstance(value, list | tuple) else [value]))


def confidence_level(level: object) -> float:
    """95 and "95%" are read as 0.95."""
    if isinstance(level, str) and re.fullmatch(r"[0-9]*\.?[0-9]+%?", level):
        level = float(level.removesuffix("%"))
    if isinstance(level, Real) and not isinstance(level, bool):
        share = float(level) / 100 if float(level) > 1 else float(level)
        if 0.5 <= share < 1:
            return share
        if 0 < share < 0.5:
            advice = f"It is the interval's coverage, so for a significance level of {share:g} give {1 - share:g}."
            raise LeastwiseError(f"level must be at least 0.5, not {float(level):g}. {advice}")
    raise LeastwiseError(f"level must be a share such as 0.95, or a percentage such as 95, not {quoted(level)}.")


def _step(option: str, value: object) -> str:
    """Return a step as text, which the calendar reads."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    if not (isinstance(value, str) and value):
        raise LeastwiseError(f"{option} takes a number, or text such as 'month' or '2 weeks', not {quoted(value)}.")
    return value


def _method(option: str, value: object) -> str | None:
    """Return a fit's method of testing. The names of the defaults give None."""
    method = choice(option, value, ("shrunk", "hotelling", "robust", "wald", "wild"))
    if method == "wild":
        raise LeastwiseError("The wild bootstrap applies to a hypothesis. Give method='wild' to test.")
    return method if method in ("hotelling", "wald") else None


# These have a say in which rows are used, and are the fields of `Sampling`.
SAMPLING: Options = {
    "cluster": Option(list[str], "COLUMN", "Cluster by this column. Give it twice for two-way clusters.", column_names),
    "panel": Option(str, "COLUMN", "The column of a panel's units, which are then the clusters.", column_name),
    "time": Option(str, "COLUMN", "The column of periods, which orders a series and gives lags.", column_name),
    "step": Option(str, "LENGTH", 'The length of a period, such as 5, month or "2 weeks".', _step),
    "weights": Option(
        str, "COLUMN", 'The inverse of each row\'s variance: a column, or such as "1 / x^2".', column_name
    ),
    "sampling_weights": Option(str, "COLUMN", "Population or survey weights.", column_name),
    "freq_weights": Option(str, "COLUMN", "How often each row occurs.", column_name),
    "where": Option(str, "CONDITION", "Use only rows such as \"wage > 0 & sex == 'f'\"."),
}
VARIANCE: Options = {
    "vcov": Option(str, "NAME", "The variance, such as classical, HC1, CR1 or stata."),
    "lags": Option(int, "N", "Lags for HAC or DK.", partial(whole_number, least=0)),
    "method": Option(
        str,
        "NAME",
        "hotelling for joint tests; wald for iv's usual intervals; wild to bootstrap each --test.",
        _method,
    ),
    "df": Option(
        str, "residual|normal", "Override the degrees of freedom.", partial(choice, known=("residual", "normal"))
    ),
}
LEVEL: Options = {
    "level": Option(str, "SHARE", "Of the intervals: 0.95 unless given.", lambda _, level: confidence_level(level))
}
THREADS: Options = {"threads": Option(int, "N", "The most cores to use.")}
# These are the fields of `Reading`, which checks them.
READING: Options = {
    "sep": Option(str, "MARK", "The separator in a text file: , ; | tab or space."),
    "decimal": Option(str, "MARK", "The decimal mark: . or ,"),
    "encoding": Option(str, "NAME", "The encoding of a text file."),
    "sheet": Option(str, "NAME", "The sheet of a workbook."),
    "skip": Option(int, "N", "Lines above the header."),
    "na": Option(list[str], "TEXT", "A marker for a missing value. May be repeated."),
    "date_format": Option(str, "PATTERN", "Such as %d/%m/%Y."),
    "level_case": Option(str, "keep|fold", "Whether levels that differ only in letter case are distinct."),
    "totals": Option(str, "skip|keep", "Skip the rows that may be totals or means, or keep every row."),
    "scheduler": Option(str, "ADDRESS", "Have the workers of this Dask cluster read and reduce the files."),
}
FITTING: Options = {**VARIANCE, **SAMPLING, **LEVEL, **THREADS, **READING}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given(values: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Those of the options that have a value, checked. `values` is as a rule a public function's `locals()`."""
    found = ((name, option.check, values.get(name)) for name, option in options.items())
    return {name: check(name, value) if check else value for name, check, value in found if value is not None}


def reading_of(values: Mapping[str, Any]) -> Reading:
    return Reading(**given(values, READING))


def refuse_unknown(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise LeastwiseError(f"There is no option {quoted(name)}. {suggestion(name, known)}")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse an unknown keyword with the nearest known one, where Python would raise a bare TypeError."""
    code = function.__code__
    known = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name != "self"]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        refuse_unknown(keywords, known)
        return function(*arguments, **keywords)

    return call
