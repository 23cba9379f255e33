"""The user's own estimators, as methods.

A function is called on each sample. A formula of plain numeric columns is fitted to the whole batch at once, and only
the samples that are in the least delicate go to the public fit.
"""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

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
from leastwise.simulation.batched.estimate import BatchEstimate, ConfidenceSets
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares, dot
from leastwise.simulation.experiment import KEPT, Method, SampleBatch
from leastwise.simulation.runner import Draws
from leastwise.simulation.scenarios.custom_model import TableBatch
from leastwise.simulation.scenarios.parts import WITH_DEFAULT_INTERVAL
from leastwise.sources import Reading
from leastwise.variance.covariance import Vcov
from leastwise.variance.leverage.variances import HC2

_TUPLES = "(estimate, std_error) or (estimate, low, high)"
_MOST_BATCHED_TERMS = 12
# A sample is left to the public fit if a leverage reaches the first of these, or if the regressors leave no more than
# the second of the sum of squares of the outcome or of a later regressor.
_DELICATE_LEVERAGE = 0.999
_DELICATE_SHARE = 1e-10


class _SampleAnswer(NamedTuple):
    """What an estimator says of one sample."""

    estimate: float
    std_error: float
    confidence_set: Pieces


class _RequestError(LeastwiseError):
    """A fault in the user's request, which no other sample would mend."""


def custom_method(name: object, estimator: object, term: str | None, level: float) -> Method:
    """Return the method of a formula for least squares, or of a function of one sample."""
    if not isinstance(name, str) or not (isinstance(estimator, str) or callable(estimator)):
        raise LeastwiseError(f"The estimator {quoted(name)} needs a text as its name, and a formula or a function.")
    if isinstance(estimator, str):
        return _formula_method(name, estimator, term, level)

    def answer(table: Any) -> _SampleAnswer:
        return _read_answer(name, estimator(table), term, level)

    def compute(batch: SampleBatch) -> BatchEstimate:
        return _answer_remaining(name, batch, answer, _no_answers(batch))

    return Method("your function", compute, runs_user_code=True)


def _formula_method(name: str, text: str, term: str | None, level: float) -> Method:
    """Return the method that fits a formula to the whole batch if it can, and to the other samples one by one."""
    formula = parse_formula(text)

    def compute(batch: SampleBatch) -> BatchEstimate:
        answers = _fit_whole_batch(batch, formula, term, level)
        return _answer_remaining(name, batch, partial(_fit_one_sample, text, term, level), answers)

    return Method(f"least squares of {text}, {WITH_DEFAULT_INTERVAL}", compute, runs_user_code=True)


def _first_term(names: list[str]) -> str:
    return next((name for name in names if name != INTERCEPT), INTERCEPT)


def choose_term(term: str | None, names: list[str]) -> str:
    """Return the term that was asked for if the fit has it, or with none the first after the intercept."""
    if term is not None and term not in names:
        raise LeastwiseError(f"The fit has no term {quoted(term)}. {suggestion(term, names)}")
    return term or _first_term(names)


def _no_answers(batch: SampleBatch) -> Draws:
    return Draws(*np.full((len(Draws._fields), batch.count), np.nan))


def _answer_remaining(
    name: str, batch: SampleBatch, answer: Callable[[Any], _SampleAnswer], answers: Draws
) -> BatchEstimate:
    """Fill in the replications that have no estimate yet, one by one, and return the answers of the whole batch."""
    broken_sets = {}  # those that are not one interval, by their place in the batch
    for index in np.flatnonzero(np.isnan(answers.estimate)).tolist():
        try:
            estimate, std_error, pieces = answer(batch.table(index))
            answers.estimate[index] = estimate
            answers.std_error[index] = std_error
            answers.conf_low[index] = pieces[0][0] if pieces else np.nan
            answers.conf_high[index] = pieces[-1][1] if pieces else np.nan
            if len(pieces) != 1:
                broken_sets[index] = pieces
        except _RequestError as mistake:
            raise LeastwiseError(str(mistake)) from None
        except LeastwiseError as refusal:
            batch.refusals.setdefault(name, str(refusal))
        except Exception as error:
            error.add_note(f"In the estimator {quoted(name)}, on replication {batch.first + index + 1:,}.")
            raise

    def excludes(value: float) -> Flags:
        is_excluded = np.zeros(batch.count, dtype=bool)
        for index, pieces in broken_sets.items():
            is_excluded[index] = not any(low <= value <= high for low, high in pieces)
        return is_excluded

    sets = ConfidenceSets(answers.conf_low, answers.conf_high, excludes)
    return BatchEstimate(answers.estimate, answers.std_error, sets_at=lambda _: sets)


def _read_answer(name: str, returned: Any, term: str | None, level: float) -> _SampleAnswer:
    """Return the answer in what the user's function returned: a fit, a contrast, or up to three numbers."""
    model = getattr(returned, "model", None)
    if isinstance(model, Model):
        rows = model.table if model.level == level else model.table_at(level)
        return _contrast_answer(rows[choose_term(term, list(rows))])
    if not isinstance(returned, Contrast):
        return _read_numbers(name, returned, level)
    if returned.level == level:
        return _contrast_answer(returned)
    if returned.wald:
        raise _RequestError(f"The estimator {quoted(name)} returned a set at another level. Give it level={level:g}.")
    return _wald_answer(returned.estimate, returned.std_error, returned.df, level)


def _read_numbers(name: str, returned: Any, level: float) -> _SampleAnswer:
    """Return the answer in an estimate that stands alone, with its standard error, or with its interval's ends."""
    if isinstance(returned, np.ndarray):
        returned = returned.tolist()
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not 1 <= len(values) <= 3 or not all(isinstance(value, Real) for value in values):
        kind = f"a value of type {type(returned).__name__}"
        raise _RequestError(f"The estimator {quoted(name)} returned {kind}. Return a fit, a number, {_TUPLES}.")
    if len(values) == 1:
        return _SampleAnswer(values[0], np.nan, ((np.nan, np.nan),))
    if len(values) == 2:
        estimate, std_error = values
        if std_error < 0:
            raise _RequestError(f"The estimator {quoted(name)} returned a negative standard error. Return {_TUPLES}.")
        return _wald_answer(estimate, std_error, np.inf, level)
    estimate, low, high = values
    if low > high:
        raise _RequestError(
            f"The estimator {quoted(name)} returned an interval that ends before it begins. Return {_TUPLES}."
        )
    return _SampleAnswer(estimate, np.nan, ((low, high),))


def _contrast_answer(row: Contrast) -> _SampleAnswer:
    pieces = ((row.conf_low, row.conf_high),) if row.conf_set is None else row.conf_set
    return _SampleAnswer(row.estimate, row.std_error, pieces)


def _wald_answer(estimate: float, std_error: float, df: float, level: float) -> _SampleAnswer:
    margin = float(critical_value(np.array(df), level)) * std_error
    return _SampleAnswer(estimate, std_error, ((estimate - margin, estimate + margin),))


def _fit_one_sample(formula: str, term: str | None, level: float, table: Any) -> _SampleAnswer:
    """Return the answer of the public least squares, under HC2."""
    fitted = OLS.fit(prepare(formula, table, Sampling(), Reading(), 1))
    rows = infer(fitted, Vcov(HC2), level).table
    first = _first_term([column.name for column in fitted.estimates.design.regressors])
    return _contrast_answer(rows[choose_term(term or first, list(rows))])


def _fit_whole_batch(batch: SampleBatch, formula: Formula, term: str | None, level: float) -> Draws:
    """Return least squares on plain numeric columns. It is NaN for other formulas, and for delicate samples."""
    names = _plain_regressors(formula)
    if names is None:
        return _no_answers(batch)
    y = _stack_column(batch, formula.outcome.name)
    if y is None:
        return _no_answers(batch)
    n = y.shape[1]
    columns: dict[str, Floats | None] = {INTERCEPT: CONSTANT} if formula.intercept else {}
    for name in names:
        column = _stack_column(batch, name)
        if column is None or column.shape[1] != n:
            return _no_answers(batch)
        columns[name] = column
    term = term or _first_term(list(columns))
    if term not in columns or n <= len(columns):
        return _no_answers(batch)
    columns[term] = columns.pop(term)  # Inference is about the last column.

    answers = _no_answers(batch)
    with np.errstate(all="ignore"):
        fit = LeastSquares(y, list(columns.values()))
        estimate = fit.estimate()
        sets = estimate.confidence_sets(level)
        is_sound = _is_well_conditioned(fit)
    for kept, figure in zip(answers, (estimate.value, estimate.std_error, sets.low, sets.high), strict=True):
        kept[:] = np.where(is_sound, figure, np.nan).ravel()
    return answers


def _is_well_conditioned(fit: LeastSquares) -> Flags:
    """Return whether each sample is far from a leverage of 1, from a perfect fit and from collinearity."""
    is_sound = fit.leverage.max(axis=1, keepdims=True) < _DELICATE_LEVERAGE
    is_sound = is_sound & (fit.ss_residual > _DELICATE_SHARE * dot(fit.y, fit.y))
    for *above, diagonal in fit.root:
        is_sound &= diagonal**2 > _DELICATE_SHARE * sum(part**2 for part in above)
    return is_sound


def _plain_regressors(formula: Formula) -> list[str] | None:
    """Return the regressors' names, if they are few and each of them and the outcome is a column as it stands."""
    if formula.rest is not None or formula.instrumented or formula.outcome.node.kind != "name":
        return None
    if len(formula.terms) > _MOST_BATCHED_TERMS:
        return None
    lone_variables = [term.variables[0] for term in formula.terms if len(term.variables) == 1]
    names = [variable.column for variable in lone_variables if variable.column and not variable.factor]
    return names if len(names) == len(formula.terms) else None


def _stack_column(batch: SampleBatch, name: str) -> Floats | None:
    """Return a column of every sample as one array, or None if they are not all plain numbers of one length."""
    if not isinstance(batch, TableBatch):
        return None if KEPT in batch.columns else batch.columns.get(name)
    try:
        columns = (table[name] for table in batch.tables)
        stack = np.array([np.asarray(column) for column in columns if not isinstance(column, np.ma.MaskedArray)])
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    if stack.ndim != 2 or len(stack) != batch.count:
        return None
    # Single precision has a coarser rule for collinearity, which the public fit knows.
    if stack.dtype != np.float64 and stack.dtype.kind not in "iu":
        return None
    return stack.astype(np.float64, copy=False)
