"""From written text to a set of independent restrictions, made linear at the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.expressions.derivatives import Moving
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.estimates import Estimates
from leastwise.formula.restrictions import TermFinder, as_equation, parse_function, parse_hypothesis
from leastwise.inference.hypotheses.functions import Affine, FunctionEvaluator, FunctionValue
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.notes import Note, note

_LARGEST_NUMBER = 1e200  # which leaves float64 room for the products that a test forms
_CANCELLED = 1e-10  # the share of an entry that elimination may leave behind as rounding error
_SPARE_RESTRICTIONS = 100  # that a hypothesis may have beyond twice the model's names, since some may be redundant


@dataclass(frozen=True, eq=False)
class Restrictions:
    """The q functions of the coefficients that a hypothesis sets to zero, made linear at the estimates."""

    name: str
    values: Floats  # (q,)
    contrasts: Floats  # (k, q)
    involved: Flags  # (k, q): which kept coefficients each one draws on
    linear: bool
    problem: Note | None  # why they are not estimable, in which case the arrays tell only how many there are


def read_hypothesis(estimates: Estimates, text: str) -> Restrictions:
    """Return the restrictions in a hypothesis such as "a = b = 0"."""
    evaluate = FunctionEvaluator(estimates, text)
    find_term = TermFinder(evaluate.names)
    differences: list[FunctionValue] = []
    with np.errstate(all="ignore"):
        for left, right in parse_hypothesis(text, find_term):
            for node in (*left.walk(), *right.walk()):
                evaluate.refuse_lookalike(node)
            # Either side may stand for several values. Comparing each with the other side's first makes all equal.
            lefts = evaluate.each(left)
            rights = evaluate.each(right)
            differences += [value - rights[0] for value in lefts]
            differences += [lefts[0] - value for value in rights[1:]]
            if len(differences) > 2 * len(evaluate.names) + _SPARE_RESTRICTIONS:
                raise LeastwiseError("The hypothesis has far more restrictions than the model has coefficients.")
        restrictions = _linearise(estimates, text, differences)
    return replace(restrictions, name=_single_spaced(as_equation(text, find_term)))


def read_function(estimates: Estimates, text: str) -> Restrictions:
    """Return an expression such as "a / b" as the one restriction that it is 0."""
    evaluate = FunctionEvaluator(estimates, text)
    with np.errstate(all="ignore"):
        value = evaluate(parse_function(text, evaluate.names))
        return _linearise(estimates, text, [value])


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _linearise(estimates: Estimates, text: str, functions: Sequence[FunctionValue]) -> Restrictions:
    """Return the restrictions that these functions are 0, less any that follow from the others."""
    coefficients = estimates.coefficients
    name = _single_spaced(text)
    no_gradient = np.zeros(len(coefficients.kept))
    duals = [value if isinstance(value, Moving) else Affine(value, no_gradient, value) for value in functions]
    values = np.array([dual.value for dual in duals])
    gradients = np.array([dual.slope for dual in duals]).T
    offsets = [dual.offset for dual in duals if isinstance(dual, Affine)]
    is_linear = len(offsets) == len(duals)
    is_finite = bool(np.isfinite(values).all() and np.isfinite(gradients).all())

    problem = _why_not_estimable(estimates, name, gradients, is_linear, is_finite)
    if problem:
        return Restrictions(name, values, gradients, gradients != 0, is_linear, problem)
    if not is_finite:
        raise LeastwiseError(f"{quoted(text)} has no finite value or derivative at the estimates.")
    if max(np.abs(values).max(), np.abs(gradients).max()) > _LARGEST_NUMBER:
        raise LeastwiseError(f"{quoted(text)} holds numbers too large to test in float64. Rescale it.")
    if not gradients.any(axis=0).all():
        raise LeastwiseError(f"{quoted(text)} has a part that does not depend on the coefficients.")

    # Linear restrictions carry their offsets, and a′b is added at the end. The basis forms that with less cancellation
    # than a sum of rounded coefficients has.
    constants = np.array(offsets) if is_linear else values
    if len(duals) > 1:
        gradients, constants = _independent(estimates, gradients, constants, text)
    combined, contrasts = coefficients.combination(gradients)
    values = combined + constants if is_linear else constants
    return Restrictions(name, values, contrasts, gradients[coefficients.kept] != 0, is_linear, problem=None)


def _why_not_estimable(
    estimates: Estimates, name: str, gradients: Floats, is_linear: bool, is_finite: bool
) -> Note | None:
    """Return the note on restrictions that depend on which collinear regressors were dropped, if they do."""
    coefficients = estimates.coefficients
    is_separated = [column.name in estimates.separated for column in estimates.design.regressors]
    if gradients[is_separated].any() and is_finite and coefficients.needs_dropped(gradients).any():
        template = "{test} is not estimable: it needs a term that has no estimate, because of separation."
        return note("needs separated", template, test=quoted(name))
    uses_dropped = gradients[~coefficients.kept] != 0  # (dropped regressor, restriction)
    if uses_dropped.any():
        # A linear function may name a dropped term and still be estimable, as a + b is where the two are equal.
        is_estimable = (
            is_linear and is_finite and not coefficients.needs_dropped(gradients)[uses_dropped.any(axis=0)].any()
        )
        if not is_estimable:
            dropped = compress(estimates.design.regressors, ~coefficients.kept)
            needed = [column.name for column, used in zip(dropped, uses_dropped, strict=True) if used.any()]
            template = (
                "{test} is not estimable: it needs {terms}, dropped as collinear with other terms. Ask only about "
                "the terms that were kept."
            )
            return note("needs aliased", template, test=quoted(name), terms=listed(map(quoted, needed)))
    if is_finite and coefficients.arbitrary(gradients).any():
        template = (
            "{test} is not estimable: terms overlap in part, so the answer would depend on which of them was "
            "dropped. Take one of them out of the formula."
        )
        return note("undetermined test", template, test=quoted(name))
    return None


def _independent(estimates: Estimates, gradients: Floats, constants: Floats, text: str) -> tuple[Floats, Floats]:
    """Return the gradients and constants of equivalent restrictions that are linearly independent."""
    coefficients = estimates.coefficients
    _, contrasts = coefficients.each()
    _, lengths = normalised(contrasts)
    error_sizes = np.zeros(len(gradients))
    error_sizes[coefficients.kept] = lengths / lengths.max()
    reduced_gradients, reduced_constants = _eliminate(gradients, constants, error_sizes, text)
    if len(reduced_constants) == 1:  # They all say the same, so the first is tested as it was written.
        return gradients[:, :1], constants[:1]
    return reduced_gradients, reduced_constants


def _eliminate(gradients: Floats, constants: Floats, error_sizes: Floats, text: str) -> tuple[Floats, Floats]:
    """Return the same restrictions by Gaussian elimination, less any that follow from the others.

    Pivots are the terms with the largest errors. So x = z = 0 becomes z = 0, x = 0, whatever the units of x and z.
    """
    weights = np.abs(gradients.T) * error_sizes
    share_no_term = (np.count_nonzero(gradients, axis=1) <= 1).all()
    if share_no_term and weights.any(axis=1).all():  # Elimination would only put them in order.
        order = np.argsort(-weights.max(axis=1), kind="stable")
        return gradients[:, order], constants[order]

    rows = np.column_stack([gradients.T, constants])
    pivot_rows = []
    while weights.any():
        row, column = np.unravel_index(weights.argmax(), weights.shape)
        pivot_row = rows[row].copy()
        pivot_rows.append(pivot_row)
        rows = np.delete(rows, row, axis=0)
        touched = np.flatnonzero(rows[:, column])
        remainders = rows[touched] - np.outer(rows[touched, column] / pivot_row[column], pivot_row)
        rows[touched] = np.where(np.abs(remainders) > _CANCELLED * np.abs(rows[touched]), remainders, 0.0)
        weights = np.abs(rows[:, :-1]) * error_sizes
    if rows[:, -1].any():  # What is left says that a constant is 0.
        raise LeastwiseError(f"The restrictions in {quoted(text)} contradict one another.")
    reduced = np.array(pivot_rows)
    return reduced[:, :-1].T, reduced[:, -1]
