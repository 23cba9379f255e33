"""The user's own data-generating function and estimators."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats
from leastwise.design.design import INTERCEPT
from leastwise.design.inputs import Sampling
from leastwise.design.problem import prepare
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.estimators.ols import OLS
from leastwise.formula.expansion import parse_formula
from leastwise.formula.terms import Formula
from leastwise.inference.infer import infer
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.reduced_form import Pieces
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.simulation.batched.estimators import Ends, Estimate, LeastSquares, dot
from leastwise.simulation.experiment import KEPT, Batch, Draw, Experiment, Method, stream
from leastwise.simulation.parameters import OPTIONS
from leastwise.simulation.scenarios.catalogue import DEFAULT
from leastwise.sources import Reading
from leastwise.variance.covariance import Vcov
from leastwise.variance.leverage.variances import HC2

Answer = tuple[float, float, Pieces]  # the estimate, its standard error and its confidence set
_TUPLES = "(estimate, std_error) or (estimate, low, high)"
_MOST_BATCHED_TERMS = 12


class _Mistake(LeastwiseError):
    """A fault in the user's request, which no other sample would mend."""


def _copied(table: Any) -> Any:
    if type(table) is dict:  # For the usual table, deepcopy's bookkeeping would cost more than the draws.
        return {name: v.copy() if isinstance(v, np.ndarray) else deepcopy(v) for name, v in table.items()}
    return deepcopy(table)


class _Tables(Batch):
    def __init__(self, tables: list[Any], first: int) -> None:
        super().__init__({}, first, len(tables))
        self.tables = tables

    def table(self, index: int) -> Any:
        return _copied(self.tables[index])


@dataclass(frozen=True, kw_only=True)
class OwnExperiment(Experiment):
    generate: Callable[[np.random.Generator], Any]
    draw: Draw = lambda random, reps: {}
    shown: Sequence[str] = ("median", "mean_std_error", "mean_width")

    def batch(self, seed: int, first: int, count: int) -> Batch:
        tables, idle = [], False
        for rep in range(first, first + count):
            random = stream(seed, 2, self.n, rep)
            before = None if rep else str(random.bit_generator.state)
            # Copied, since a function may fill in the same table each time.
            tables.append(_copied(self.generate(random)))
            if tables[-1] is None:
                raise LeastwiseError("The data-generating function returned nothing. Return a table, or a dict.")
            idle |= not rep and before == str(random.bit_generator.state)
        batch = _Tables(tables, first)
        if idle:
            batch.notes = ["The function drew nothing from its first argument, so the seed does not fix the result."]
        return batch


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Some compiled functions have none to read.
        return inspect.signature(lambda *arguments, **keywords: None)


def defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Of the function's parameters after the generator and n."""
    return {p.name: p.default for p in list(_signature(function).parameters.values())[2:] if p.default is not p.empty}


def check_call(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    signature = _signature(function)
    known = list(signature.parameters)[2:]
    if all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
        for name in given:
            if name not in known:
                near = suggestion(name, [*known, "truth", "formula", "term", *OPTIONS])
                advice = "Add one, to use effects." if name == "effect" else near
                raise LeastwiseError(f"The data-generating function has no parameter {quoted(name)}. {advice}")
    try:
        signature.bind(None, 0, **given)
    except TypeError as error:
        raise LeastwiseError(f"The data-generating function cannot be called as f(rng, n, …): {error}.") from None


def first_term(names: list[str]) -> str:
    return next((name for name in names if name != INTERCEPT), INTERCEPT)


def term_among(term: str | None, names: list[str]) -> str:
    if term is not None and term not in names:
        raise LeastwiseError(f"The fit has no term {quoted(term)}. {suggestion(term, names)}")
    return term or first_term(names)


def _of_contrast(row: Contrast) -> Answer:
    return row.estimate, row.std_error, ((row.conf_low, row.conf_high),) if row.conf_set is None else row.conf_set


def _wald(value: float, error: float, df: float, level: float) -> Answer:
    margin = float(critical_value(np.array(df), level)) * error
    return value, error, ((value - margin, value + margin),)


def _answer(name: str, found: Any, term: str | None, level: float) -> Answer:
    if isinstance(model := getattr(found, "model", None), Model):
        rows = model.table if model.level == level else model.table_at(level)
        return _of_contrast(rows[term_among(term, list(rows))])
    if isinstance(found, Contrast):
        if found.wald and found.level != level:
            raise _Mistake(f"The estimator {quoted(name)} returned a set at another level. Give it level={level:g}.")
        return _of_contrast(found) if found.level == level else _wald(found.estimate, found.std_error, found.df, level)
    found = found.tolist() if isinstance(found, np.ndarray) else found
    values = list(found) if isinstance(found, tuple | list) else [found]
    if not 1 <= len(values) <= 3 or not all(isinstance(value, Real) for value in values):
        kind = f"a value of type {type(found).__name__}"
        raise _Mistake(f"The estimator {quoted(name)} returned {kind}. Return a fit, a number, {_TUPLES}.")
    if (len(values) == 2 and values[1] < 0) or (len(values) == 3 and values[1] > values[2]):
        fault = "a negative standard error" if len(values) == 2 else "an interval that ends before it begins"
        raise _Mistake(f"The estimator {quoted(name)} returned {fault}. Return {_TUPLES}.")
    if len(values) == 2:
        return _wald(values[0], values[1], np.inf, level)
    return values[0], np.nan, ((values[1], values[2]) if len(values) == 3 else (np.nan, np.nan),)


def _one_by_one(name: str, batch: Batch, answer: Callable[[Any], Answer], found: Floats) -> Estimate:
    """Fill in the replications that have no estimate yet."""
    broken = {}  # the sets that are not one interval
    for index in np.flatnonzero(np.isnan(found[0])).tolist():
        try:
            value, error, pieces = answer(batch.table(index))
            found[:, index] = value, error, *((pieces[0][0], pieces[-1][1]) if pieces else (np.nan, np.nan))
            if len(pieces) != 1:
                broken[index] = pieces
        except _Mistake as mistake:
            raise LeastwiseError(str(mistake)) from None
        except LeastwiseError as refusal:
            batch.refusals.setdefault(name, str(refusal))
        except Exception as error:
            error.add_note(f"In the estimator {quoted(name)}, on replication {batch.first + index + 1:,}.")
            raise

    def excludes(value: float) -> Flags:
        missed = [index for index, pieces in broken.items() if not any(low <= value <= high for low, high in pieces)]
        return np.isin(np.arange(batch.count), missed)

    return Estimate(found[0], found[1], own_ends=lambda _: Ends(found[2], found[3], excludes))


def _plain_columns(formula: Formula) -> list[str]:
    """The regressors and then the outcome, if each is a column as it stands."""
    lone = [term.variables[0] for term in formula.terms if len(term.variables) == 1]
    names = [variable.column for variable in lone if variable.column and not variable.factor]
    simple = formula.rest is None and not formula.instrumented and formula.outcome.node.kind == "name"
    return [*names, formula.outcome.name] if simple and len(formula.terms) == len(names) <= _MOST_BATCHED_TERMS else []


def _stacked(batch: Batch, name: str) -> Floats | None:
    if not isinstance(batch, _Tables):
        return batch.columns.get(name) if KEPT not in batch.columns else None
    try:
        columns = (table[name] for table in batch.tables)
        stack = np.array([np.asarray(column) for column in columns if not isinstance(column, np.ma.MaskedArray)])
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    # Single precision has a coarser rule for collinearity, which the public fit knows.
    fine = stack.ndim == 2 and len(stack) == batch.count and (stack.dtype == np.float64 or stack.dtype.kind in "iu")
    return stack.astype(np.float64, copy=False) if fine else None


def _at_once(batch: Batch, formula: Formula, term: str | None, level: float) -> Floats:
    """Least squares on plain numeric columns. Any sample that is in the least delicate is left as NaN."""
    found, names = np.full((4, batch.count), np.nan), _plain_columns(formula)
    stacks = [stack for name in names if (stack := _stacked(batch, name)) is not None]
    if len(stacks) < len(names) or len({stack.shape[1] for stack in stacks}) != 1:
        return found
    *regressors, y = stacks
    columns: dict[str, Floats | None] = {INTERCEPT: None} if formula.intercept else {}
    columns |= dict(zip(names, regressors, strict=False))
    term = term or first_term(list(columns))
    if term not in columns or y.shape[1] <= len(columns):
        return found
    columns[term] = columns.pop(term)
    with np.errstate(all="ignore"):
        fit = LeastSquares(y, list(columns.values()))
        estimate = fit.under()
        sound = (fit.leverage.max(axis=1, keepdims=True) < 0.999) & (fit.ss_residual > 1e-10 * dot(y, y))
        for *above, diagonal in fit.root:
            sound &= diagonal**2 > 1e-10 * sum(part**2 for part in above)
        figures = np.broadcast_arrays(estimate.value, estimate.std_error, *estimate.ends(level)[:2])
        found[:] = np.where(sound, np.hstack(figures), np.nan).T
    return found


def method_of(name: object, estimator: object, term: str | None, level: float) -> Method:
    """From a formula for least squares, or from a function of one sample."""
    if not isinstance(name, str) or not (isinstance(estimator, str) or callable(estimator)):
        raise LeastwiseError(f"The estimator {quoted(name)} needs a text as its name, and a formula or a function.")
    formula = parse_formula(estimator) if isinstance(estimator, str) else None

    def answer(table: Any) -> Answer:
        if callable(estimator):
            return _answer(name, estimator(table), term, level)
        fitted = OLS.fit(prepare(estimator, table, Sampling(), Reading(), 1))
        rows = infer(fitted, Vcov(HC2), level).table
        first = first_term([column.name for column in fitted.estimates.design.regressors])
        return _of_contrast(rows[term_among(term or first, list(rows))])

    def compute(batch: Batch) -> Estimate:
        known = _at_once(batch, formula, term, level) if formula else np.full((4, batch.count), np.nan)
        return _one_by_one(name, batch, answer, known)

    return Method(f"least squares of {estimator}, {DEFAULT}" if formula else "your function", compute, own=True)
