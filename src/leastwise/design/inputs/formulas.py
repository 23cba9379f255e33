"""Which columns some formulas ask of the data, and in which role."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from leastwise.design.calendar.periods import Step
from leastwise.design.inputs.derivation import Derivation, Opened, distinct, open_inputs
from leastwise.design.inputs.sampling import Sampling, parse_condition
from leastwise.errors import LeastwiseError, quoted, typed
from leastwise.formula.curves import Bands
from leastwise.formula.expressions import Expression
from leastwise.formula.shifts import Shift
from leastwise.formula.study import CELL, EVENT, EVENT_TAKEN
from leastwise.formula.terms import MAX_COLUMNS, Formula, Variable
from leastwise.sources import Reading
from leastwise.sources.names import MissingColumn
from leastwise.sources.table import Request

_STATA_FACTOR = "i."  # the prefix by which Stata asks for dummies
_PRINTED_POWER = re.compile("(?P<base>.+?)(?P<exponent>[⁰¹²³⁴⁵⁶⁷⁸⁹]+)")


def numbers_of(values: Iterable[Expression]) -> tuple[str, ...]:
    """Return the columns that these expressions read as numbers, each once."""
    return distinct(*(value.numbers for value in values))


def compared_of(values: Iterable[Expression]) -> tuple[str, ...]:
    """Return the columns that these expressions compare with text, each once."""
    return distinct(column for value in values for column, _ in value.compared)


def shifts_of(values: Iterable[Expression]) -> tuple[Shift, ...]:
    """Return the lags and leads in these expressions, each once."""
    return tuple(dict.fromkeys(shift for value in values for shift in value.shifts))


def bands_of(variables: Iterable[Variable]) -> tuple[Bands, ...]:
    """Return the calls of cut() among these variables, each once."""
    return tuple(dict.fromkeys(variable.bands for variable in variables if variable.bands))


def request_for(formula: Formula, where: Expression | None, sampling: Sampling) -> Request:
    """Return the columns that one formula and the options ask of the data."""
    # A bare name may turn out to hold numbers or text. In any other expression, a column's role is plain.
    bare = [variable.name for variable in formula.variables if variable.column and not variable.factor]
    values = [formula.outcome]
    values += [variable.value for variable in formula.variables if not variable.column]
    if where:
        values.append(where)
    values += formula.effect_slopes

    # An event study reads some columns, and makes others that the data do not have.
    studied = formula.study.columns if formula.study else ()
    made = (EVENT, CELL) if formula.study else ()
    factors = [variable.name for variable in formula.variables if variable.factor and variable.name not in made]
    effects = [name for name in formula.effect_columns if name not in made]
    return Request(
        numbers=distinct(numbers_of(values), sampling.number_columns),
        factors=distinct(factors),
        keys=distinct(compared_of(values), effects, sampling.key_columns, studied),
        either=distinct(bare, sampling.time_columns),
        rest=formula.rest is not None,
        most_columns=MAX_COLUMNS,
        without=distinct(
            formula.removed,
            effects,
            sampling.number_columns,
            sampling.key_columns,
            sampling.time_columns,
            studied,
        ),
    )


def _join_requests(first: Request, second: Request) -> Request:
    """Return the request for the columns of both."""
    return replace(
        first,
        numbers=distinct(first.numbers, second.numbers),
        factors=distinct(first.factors, second.factors),
        keys=distinct(first.keys, second.keys),
        either=distinct(first.either, second.either),
        without=distinct(first.without, second.without),
        rest=first.rest or second.rest,
    )


def _derivation_for(formulas: Sequence[Formula], where: Expression | None, sampling: Sampling) -> Derivation:
    """Return the columns that must be made for these formulas from the data's own."""
    values = []
    variables: list[Variable] = []
    for formula in formulas:
        values.append(formula.outcome)
        values += [variable.value for variable in formula.variables]
        values += formula.effect_slopes
        variables += formula.variables
    if where:
        values.append(where)
    return Derivation(
        shifts=shifts_of(values),
        bands=bands_of(variables),
        time=sampling.time,
        panel=sampling.panel,
        weights=sampling.number_columns,
        step=Step.parse(sampling.step) if sampling.step else None,
        is_study=formulas[0].study is not None,
    )


def open_formulas(
    formulas: Sequence[Formula],
    data: Any,
    sampling: Sampling,
    reading: Reading,
    threads: int | None,
    keys: Sequence[str] = (),
) -> Opened:
    """Open every column that the formulas and the options use, and the further `keys` as levels."""
    where = parse_condition(sampling.where)
    request, *others = (request_for(formula, where, sampling) for formula in formulas)
    if keys:
        others.append(Request(keys=tuple(keys), without=tuple(keys)))
    for other in others:
        request = _join_requests(request, other)
    if formulas[0].study and EVENT in request.keys:
        raise LeastwiseError(EVENT_TAKEN)

    derivation = _derivation_for(formulas, where, sampling)
    try:
        return open_inputs(data, request, reading, derivation, threads)
    except MissingColumn as error:
        advice = _advice_on_spelling(error.column)
        if where and _is_compared_for_equality(error.column, where):
            raise LeastwiseError(f"{error} If it is a value, put it in quotes: {quoted(error.column)}.") from error
        if not advice:
            raise
        raise LeastwiseError(f"There is no column {quoted(error.column)}. {advice}") from error


def _is_compared_for_equality(name: str, condition: Expression) -> bool:
    """Say whether a bare name stands to the right of == or !=, where a value without its quotes would."""
    comparisons = (node for node in condition.node.walk() if set(node.operators) & {"==", "=", "!="})
    return any(node.operands[-1].kind == "name" and node.operands[-1].word == name for node in comparisons)


def _advice_on_spelling(name: str) -> str | None:
    """Return how to write a term that was typed as in Stata or in print, and so was taken for a column's name."""
    if name.startswith(_STATA_FACTOR):
        return f"For dummies, write C({name.removeprefix(_STATA_FACTOR)})."
    if power := _PRINTED_POWER.fullmatch(name):
        exponent = unicodedata.normalize("NFKC", power["exponent"])  # which turns ² into 2
        return f"For a power, write {typed(power['base'])}^{exponent}."
    return None
