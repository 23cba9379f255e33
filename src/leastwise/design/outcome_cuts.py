"""Whether a condition on the rows cuts the sample on the outcome, which biases least squares."""

from collections.abc import Iterator
from itertools import pairwise

from leastwise.errors import quoted
from leastwise.formula.expressions import Expression
from leastwise.formula.terms import Formula
from leastwise.formula.tree import COMPARISON, Node, spell
from leastwise.notes import Note, note

CUT = "cut on the outcome"  # the kind of the note


def _inequalities(where: Expression) -> Iterator[tuple[Node, Node]]:
    """Yield the smaller and the larger side of each inequality.

    A != is left aside, since leaving out one value, such as a code for a missing one, is no cut.
    """
    for node in where.node.walk():
        if node.precedence != COMPARISON:
            continue
        for operator, (left, right) in zip(node.operators, pairwise(node.operands), strict=True):
            if operator.startswith("<"):
                yield left, right
            elif operator.startswith(">"):
                yield right, left


def _cuts_outcome(formula: Formula, where: Expression) -> bool:
    """Say whether an inequality bounds all that the outcome is made of, apart from regressors.

    So a bound on pop is no cut on gdp / pop.
    """
    in_regressors = {name for variable in formula.variables for name in variable.value.numbers}
    only_in_outcome = set(formula.outcome.numbers) - in_regressors
    if not only_in_outcome:
        return False
    for smaller, larger in _inequalities(where):
        bounded = {node.word for side in (smaller, larger) for node in side.walk() if node.kind == "name"}
        # Rows that have no logarithm are lost whatever the condition says.
        is_domain_of_log = spell(smaller) == "0" and formula.outcome.name == f"log({spell(larger)})"
        if only_in_outcome <= bounded and not is_domain_of_log:
            return True
    return False


def cut_notes(formula: Formula, where: Expression | None) -> list[Note]:
    """Return a note if the condition cuts the sample on the outcome, and otherwise none."""
    if where is None or not _cuts_outcome(formula, where):
        return []
    template = (
        "where= cuts the sample on the outcome {outcome}, which biases the slopes, as a rule towards 0. Choose rows "
        "by the regressors only, or correct for the cut: fit with truncated, and give the bound as lower= or upper=."
    )
    return [note(CUT, template, outcome=quoted(formula.outcome.name))]
