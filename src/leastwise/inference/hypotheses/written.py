"""Hypotheses written as text, and the delta method, with derivatives carried exactly through the expression."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.expressions.derivatives import DERIVATIVES
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.estimators.estimates import Estimates
from leastwise.formula.curves import powers
from leastwise.formula.expressions import FACTOR_CALLS, FUNCTIONS, unknown_function
from leastwise.formula.restrictions import TermFinder, as_equation, parse_function, parse_hypothesis
from leastwise.formula.shifts import each_period, is_shift, spelt
from leastwise.formula.tree import POWER, PRODUCT, SUM, Node, error_at, spell
from leastwise.inference.instruments.assessment import WEAK
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest
from leastwise.notes import Note, note

T = TypeVar("T", bound=Contrast | JointTest)


class _Dual(NamedTuple):
    value: np.float64
    gradient: Floats
    offset: np.float64 | None  # the value where all coefficients are 0, if the function is linear

    @property
    def constant(self) -> bool:
        return self.offset is not None and not self.gradient.any()

    def times(self, factor: np.float64 | float) -> "_Dual":
        return _Dual(self.value * factor, self.gradient * factor, None if self.offset is None else self.offset * factor)

    def plus(self, other: "_Dual") -> "_Dual":
        offset = None if self.offset is None or other.offset is None else self.offset + other.offset
        return _Dual(self.value + other.value, self.gradient + other.gradient, offset)

    def through(self, value: np.float64, slope: np.float64) -> "_Dual":
        return _Dual(value, self.gradient, value) if self.constant else _Dual(value, self.gradient * slope, None)


def _product(a: _Dual, b: _Dual) -> _Dual:
    if a.constant or b.constant:
        return b.times(a.value) if a.constant else a.times(b.value)
    return _Dual(a.value * b.value, a.gradient * b.value + b.gradient * a.value, None)


def _power(a: _Dual, b: _Dual) -> _Dual:
    value = a.value**b.value
    result = a.through(value, b.value * a.value ** (b.value - 1))
    return result if b.constant else _Dual(value, result.gradient + b.gradient * value * np.log(a.value), None)


class _Reader:
    def __init__(self, estimates: Estimates, text: str) -> None:
        self.text, self.kept = text, estimates.coefficients.kept
        self.positions = {column.name: index for index, column in enumerate(estimates.design.regressors)}
        self.values = np.zeros(len(self.positions))
        self.values[self.kept] = estimates.coefficients.each()[0]
        self.factors: dict[str, list[int]] = {}
        for index, column in enumerate(estimates.design.regressors):
            for name in column.term.families - self.positions.keys() if column.term else ():
                self.factors.setdefault(name, []).append(index)
        self.design = estimates.design
        self.names = [*self.positions, *self.factors]

    def coefficient(self, index: int) -> _Dual:
        return _Dual(self.values[index], np.eye(1, len(self.values), index)[0], np.float64(0))

    def several(self, node: Node) -> list[_Dual]:
        """A factor's bare name stands for each of its dummies, and a range for each of its lags."""
        if is_shift(node) or (node.kind == "call" and node.word == "poly"):
            parts = (each_period if is_shift(node) else powers)(node, self.text)
            names = (Node("name", node.at, spell(spelt(part, self.text))) for part in parts)
            return [dual for name in names for dual in self.several(name)]
        name = node.operands[0] if node.kind == "call" and node.word in FACTOR_CALLS else node
        if name.kind == "name" and name.word in self.factors:
            dummies = self.factors[name.word]
            return [self.coefficient(index) for index in [i for i in dummies if self.kept[i]] or dummies]
        return [self(node)]

    def refuse_lookalike(self, node: Node) -> None:
        """Arithmetic on coefficients that is spelled as a formula would spell a term."""
        names = [operand.word if operand.kind == "name" else "" for operand in node.operands]
        meant: list[str] = []
        first = self.text[node.operands[0].at : node.at] if node.kind == "chain" else ""
        if first.count(")") > first.count("("):  # (x)^2 is plainly arithmetic.
            return
        if node.precedence == PRODUCT:
            pairs = list(zip(names, node.operators, names[1:], strict=False))
            products = [{a, b} for a, operator, b in pairs if operator == "*" and a and b]
            meant = [term for term in self.names for pair in products if len(pair) > 1 and pair <= set(term.split(":"))]
            meant += [term for a, operator, b in pairs if (term := f"I({a} {operator} {b})") in self.positions]
            meant += [f"{pair.pop()}^2" for pair in products if len(pair) == 1]
        elif node.precedence == POWER or (node.kind == "call" and node.word == "log"):
            meant = [spell(node)] if names[0] in self.positions and not any(names[1:]) else []
        if meant:
            term = quoted(meant[0])
            way = f"For the term, write {term}" if meant[0] in self.names else f"The model has no term {term}"
            advice = f"{way}; for arithmetic, use estimate, or brackets as in (x)^2 and (a) * b."
            raise error_at(self.text, node.at, f"This could mean a term, or arithmetic on coefficients. {advice}")

    def __call__(self, node: Node) -> _Dual:
        if node.kind == "number":
            return _Dual(np.float64(node.word), np.zeros(len(self.values)), np.float64(node.word))
        if node.kind == "name":
            if node.word in self.positions:
                return self.coefficient(self.positions[node.word])
            if len(dummies := self.factors.get(node.word, [])) == 1:
                return self.coefficient(dummies[0])
            if node.word in self.design.formula.effect_columns:
                raise error_at(
                    self.text, node.at, f"{quoted(node.word)} is absorbed. To test it, write it as C({node.word})."
                )
            factor, _, level = node.word.removesuffix("]").partition("[")
            if level in self.design.levels.get(factor, ()) and factor in self.factors:
                raise error_at(self.text, node.at, f"{quoted(level)} is the base level, whose coefficient is 0.")
            if dummies:
                example = quoted(self.names[dummies[0]])
                raise error_at(
                    self.text, node.at, f"{quoted(node.word)} has several dummies. Name one, as in {example}."
                )
            raise error_at(
                self.text, node.at, f"There is no term {quoted(node.word)}. {suggestion(node.word, self.names)}"
            )
        if is_shift(node):
            if len(found := self.several(node)) > 1:
                raise error_at(self.text, node.at, f"This is several terms. For their total, write sum({spell(node)}).")
            return found[0]
        if node.kind == "call" and node.word == "sum":
            return reduce(_Dual.plus, (dual for operand in node.operands for dual in self.several(operand)))
        if node.kind == "call":
            if node.word not in FUNCTIONS or len(node.operands) != 1:
                raise unknown_function(node, self.text, (*FUNCTIONS, "sum"))
            inner = self(node.operands[0])
            return inner.through(getattr(np, node.word)(inner.value), DERIVATIVES[node.word](inner.value))
        if node.kind == "prefix" and node.word != "!":
            return self(node.operands[0]).times(-1.0 if node.word == "-" else 1.0)
        if node.precedence not in (SUM, PRODUCT, POWER):
            raise error_at(self.text, node.at, f"This is not a term. {suggestion(self.text[node.at :], self.names)}")
        result = self(node.operands[0])
        for operator, operand in zip(node.operators, map(self, node.operands[1:]), strict=True):
            if operator in "+-":
                result = result.plus(operand.times(-1.0 if operator == "-" else 1.0))
            elif operator == "^":
                result = _power(result, operand)
            else:
                inverse = operand.through(1 / operand.value, -1 / operand.value**2)
                result = _product(result, operand if operator == "*" else inverse)
        return result


@dataclass(frozen=True, eq=False)
class Restrictions:
    """Functions of the coefficients that the hypothesis sets to zero, made linear at the estimates."""

    name: str
    values: Floats
    contrasts: Floats
    involved: Flags  # which kept coefficients each one draws on
    linear: bool
    problem: Note | None  # why they are not estimable, if so


def _reduced(gradients: Floats, constants: Floats, sizes: Floats, text: str) -> tuple[Floats, Floats]:
    """The same restrictions by Gaussian elimination, less any that follow from the others.

    Pivots are the terms with the largest errors. So x = z = 0 becomes z = 0, x = 0, whatever the units of x and z.
    """
    rows, done = np.column_stack([gradients.T, constants]), []
    if (np.count_nonzero(gradients, axis=1) <= 1).all() and (weights := np.abs(gradients.T) * sizes).any(axis=1).all():
        order = np.argsort(-weights.max(axis=1), kind="stable")  # No two share a term.
        return gradients[:, order], constants[order]
    while len(rows) and (weights := np.abs(rows[:, :-1]) * sizes).any():
        row, column = np.unravel_index(weights.argmax(), weights.shape)
        done.append(rows[row].copy())
        rows = np.delete(rows, row, axis=0)
        touched = np.flatnonzero(rows[:, column])
        rest = rows[touched] - np.outer(rows[touched, column] / done[-1][column], done[-1])
        rows[touched] = np.where(np.abs(rest) > 1e-10 * np.abs(rows[touched]), rest, 0.0)
    if rows[:, -1].any():
        raise LeastwiseError(f"The restrictions in {quoted(text)} contradict one another.")
    return np.array(done)[:, :-1].T, np.array(done)[:, -1]


def _restrictions(estimates: Estimates, text: str, duals: list[_Dual]) -> Restrictions:
    coefficients, name = estimates.coefficients, " ".join(text.split())
    gradients, values = np.array([dual.gradient for dual in duals]).T, np.array([dual.value for dual in duals])
    linear = all(dual.offset is not None for dual in duals)
    dropped = gradients[~coefficients.kept] != 0
    finite = np.isfinite(values).all() and np.isfinite(gradients).all()
    if dropped.any() and not (
        linear and finite and not coefficients.needs_dropped(gradients)[dropped.any(axis=0)].any()
    ):
        needed = listed(quoted(term) for term, used in zip(estimates.aliased, dropped, strict=True) if used.any())
        template = "{test} is not estimable: it needs {terms}, dropped as collinear."
        problem = note("needs aliased", template, test=quoted(name), terms=needed)
        return Restrictions(name, values, gradients, dropped, linear, problem)
    if finite and coefficients.arbitrary(gradients).any():
        template = "{test} is not estimable: terms overlap in part, and it depends on which column went."
        problem = note("undetermined test", template, test=quoted(name))
        return Restrictions(name, values, gradients, dropped, linear, problem)
    if not finite:
        raise LeastwiseError(f"{quoted(text)} has no finite value or derivative at the estimates.")
    if max(np.abs(values).max(), np.abs(gradients).max()) > 1e200:
        raise LeastwiseError(f"{quoted(text)} holds numbers too large to test in float64. Rescale it.")
    if not gradients.any(axis=0).all():
        raise LeastwiseError(f"{quoted(text)} has a part that does not depend on the coefficients.")
    constants = np.array([dual.offset for dual in duals]) if linear else values
    if len(duals) > 1:
        sizes = np.zeros(len(gradients))
        sizes[coefficients.kept] = normalised(coefficients.each()[1])[1]
        reduced = _reduced(gradients, constants, sizes / sizes.max(), text)
        gradients, constants = reduced if len(reduced[1]) > 1 else (gradients[:, :1], constants[:1])
    combined, contrasts = coefficients.combination(gradients)
    # The basis forms a′b with less cancellation than a sum of rounded coefficients has.
    values = combined + constants if linear else constants
    return Restrictions(name, values, contrasts, gradients[coefficients.kept] != 0, linear, None)


def read_hypothesis(estimates: Estimates, text: str) -> Restrictions:
    reader = _Reader(estimates, text)
    find_term = TermFinder(reader.names)
    duals = []
    with np.errstate(all="ignore"):
        for left, right in parse_hypothesis(text, find_term):
            for node in (*left.walk(), *right.walk()):
                reader.refuse_lookalike(node)
            lefts, rights = reader.several(left), reader.several(right)
            pairs = [(a, rights[0]) for a in lefts] + [(lefts[0], b) for b in rights[1:]]
            duals += [a.plus(b.times(-1.0)) for a, b in pairs]
            if len(duals) > 2 * len(reader.names) + 100:
                raise LeastwiseError("The hypothesis has far more restrictions than the model has coefficients.")
        restrictions = _restrictions(estimates, text, duals)
    return replace(restrictions, name=" ".join(as_equation(text, find_term).split()))


def read_function(estimates: Estimates, text: str) -> Restrictions:
    reader = _Reader(estimates, text)
    with np.errstate(all="ignore"):
        return _restrictions(estimates, text, [reader(parse_function(text, reader.names))])


def default_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, method: str | None = None
) -> Contrast | JointTest:
    """Wald's, but for one endogenous coefficient the test that its own interval comes from."""
    return weak_iv_robust_test(model, restrictions, wald_test(model, restrictions, level, alternative, method))


def weak_iv_robust_test(model: Model, restrictions: Restrictions, result: T) -> T | Contrast:
    form = model.reduced_form
    involved = np.flatnonzero(restrictions.involved.any(axis=1)).tolist()
    if form is None or restrictions.problem or not set(involved) & set(form.positions):
        return result
    if isinstance(result, Contrast) and restrictions.linear and len(involved) == 1:
        own = model.estimates.coefficients.each()[1][:, involved[0]]
        at = np.abs(own).argmax()
        return model.weak_iv_robust(result, involved[0], float(restrictions.contrasts[at, 0] / own[at]))
    assert model.instruments
    if all(test.statistic >= WEAK for test in model.instruments.first_stage.values()):
        return result
    caution = note(
        "wald under weakness", "{test} is by Wald's method, which needs stronger instruments.", test=quoted(result.name)
    )
    return replace(result, notes=(*result.notes, caution))


def wald_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, method: str | None = None
) -> Contrast | JointTest:
    """Test under the fit's variance. `method` may name the joint test."""
    name, values, vcov = restrictions.name, restrictions.values, model.covariance.name
    if len(values) > 1:
        if alternative != "two-sided":
            raise LeastwiseError(f"A one-sided test takes one restriction, and {quoted(name)} has {len(values)}.")
        if restrictions.problem:
            return JointTest(name, np.nan, len(values), np.nan, np.nan, vcov, notes=(restrictions.problem,))
        return model.joint_test(name, restrictions.contrasts, values, restrictions.involved, method)
    if restrictions.problem:
        nan = np.nan
        return Contrast(
            name, nan, nan, nan, nan, nan, nan, nan, level, vcov, alternative, notes=(restrictions.problem,)
        )
    spread = model.uncertainty(restrictions.contrasts, restrictions.involved)
    (contrast,) = model.t_tests([name], values, spread, level, alternative)
    how = "t" if restrictions.linear else "delta method"
    return replace(contrast, method=how, notes=tuple(model.explain_uncertainty([name], spread)))
