"""The first stage and the reduced form of an instrumented fit, as fits in their own right."""

from dataclasses import replace

from leastwise.design.design import Column
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.ols import OLS
from leastwise.formula.editing import FormulaDraft, written
from leastwise.formula.expansion import parse_formula
from leastwise.formula.parser import parse
from leastwise.formula.tree import Node
from leastwise.model.model import Model


def _instrumented(model: Model, wanted: str) -> Estimation:
    """Return the way back to the rows of an instrumented fit, and refuse any other."""
    if not model.estimates.design.formula.instrumented:
        raise LeastwiseError(f"Only a fit by iv has {wanted}. Its formula has instruments, as in y ~ w + [x ~ z].")
    return model.require_estimation(wanted)


def _endogenous_column(estimation: Estimation, term: str | None) -> Column:
    """Return the endogenous regressor that is named, or else the only one."""
    design = estimation.estimates.design
    columns = {column.name: column for column in design.regressors if column.role == "endogenous"}
    if term is None and len(columns) > 1:
        example = f"fit.first_stage({next(iter(columns))!r})"
        raise LeastwiseError(f"There is a first stage for each of {listed(map(quoted, columns))}. Ask for {example}.")
    if term is None:
        return next(iter(columns.values()))
    for name, column in columns.items():
        if sorted(name.split(":")) == sorted(str(term).split(":")):  # A product may be written in any order.
            return column
    raise LeastwiseError(f"{quoted(term)} is no endogenous regressor. {suggestion(str(term), columns)}")


def _as_outcome(estimation: Estimation, column: Column) -> Node:
    """Return the expression of a regressor, as the left side of a formula has it."""
    levels = estimation.estimates.design.levels
    assert column.term
    if any(variable.spline or variable.bands for variable in column.term.variables):
        raise LeastwiseError(f"{quoted(column.name)} cannot be an outcome. Make it a column of the data first.")
    factors = [variable.value.written or variable.value.node for variable in column.numbers]
    for name, position in column.dummies:
        sides = (Node("name", 0, name), Node("text", 0, levels[name][position]))
        factors.append(Node("chain", 0, "", sides, ("==",)))
    if len(factors) == 1 and not column.dummies:
        return factors[0]
    product = " * ".join(f"({written(factor)})" for factor in factors) if len(factors) > 1 else written(factors[0])
    return parse(f"I({product})", "formula")


def _on_instruments(estimation: Estimation, outcome: Node | None) -> Estimation:
    """Return least squares on the instruments and the exogenous regressors, in the fit's own rows."""
    problem = estimation.problem
    original = problem.design.formula
    dotted = [name for name in original.rest or () if name not in original.outcome.numbers]
    draft = FormulaDraft.of(original.text).on_instruments(dotted)
    formula = parse_formula(replace(draft, outcome=outcome or draft.outcome).text)
    return OLS.fit(problem.with_formula(formula))


def first_stage(model: Model, term: str | None) -> Estimation:
    """Return the regression of an endogenous regressor on all the instruments."""
    estimation = _instrumented(model, "a first stage")
    return _on_instruments(estimation, _as_outcome(estimation, _endogenous_column(estimation, term)))


def reduced_form(model: Model) -> Estimation:
    """Return the regression of the outcome on all the instruments."""
    return _on_instruments(_instrumented(model, "a reduced form"), None)
