"""Slips in conditions that read well as English, but are true of every row or of none."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from leastwise.errors import quoted, typed
from leastwise.formula.tree import AND, COMPARISON, NOT, OR, Node, error_at, spell

_RELATIONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MOST_COMPARISONS = 50  # in one run of & or |; a longer one was written by a program


class _ConstantComparison(NamedTuple):
    """A comparison of something with a constant on its right, such as log(x) > 2."""

    subject: Node
    symbol: str
    constant: Node


def refuse_slips(root: Node, text: str) -> None:
    """Refuse any slip within an expression, with the spelling that works."""
    splines = (node for node in root.walk() if node.is_call("spline"))
    keywords = {argument.at for spline in splines for argument in spline.operands[1:]}  # as in knots=(10, 20)
    for node in root.walk():
        if node.precedence == COMPARISON and node.at not in keywords:
            _refuse_lists(node, text)
        elif node.precedence in (AND, OR, NOT):
            _refuse_bare_values(node, text)
            _refuse_foregone(node, text)


def _refuse_lists(chain: Node, text: str) -> None:
    """Refuse a comparison with several values: g == (1 or 2), g == (1, 2) and g == 1 == 2."""
    subject, *others = chain.operands
    first = others[0]
    is_list = first.precedence in (AND, OR) or first.is_call("c")
    if not is_list and len(others) == 1:
        return
    values = first.operands if is_list else others
    if not _is_constant(subject) and all(map(_is_constant, values)):
        comparisons = [_ConstantComparison(subject, chain.operators[0], value) for value in values]
        raise error_at(text, first.at, f"A comparison takes one value. {_advise(comparisons)}")


def _refuse_bare_values(logic: Node, text: str) -> None:
    """Refuse g == 1 or 2, in which the 2 is a condition of its own, and a true one."""
    values = [operand for operand in logic.operands if _is_constant(operand)]
    if not values:
        return
    first = values[0]
    earlier = _comparisons_among(operand for operand in logic.operands if operand.at < first.at)
    if earlier:
        subject = spell(earlier[-1].subject)
        of_subject = [comparison for comparison in earlier if spell(comparison.subject) == subject]
        advice = _advise(of_subject, values)
    else:
        advice = "Compare a column with it, as in g in (1, 2)."
    raise error_at(text, first.at, f"{spell(first)} alone is not a condition. {advice}")


def _refuse_foregone(logic: Node, text: str) -> None:
    """Refuse comparisons whose result is foregone: g != 1 | g != 2, g == 1 & g == 2 and x > 18 | x < 65."""
    by_subject: dict[str, list[_ConstantComparison]] = defaultdict(list)
    for comparison in _comparisons_among(logic.operands):
        by_subject[spell(comparison.subject, backticks=True)].append(comparison)
    is_or = logic.precedence == OR
    for comparisons in by_subject.values():
        if 1 < len(comparisons) <= _MOST_COMPARISONS and _is_foregone(comparisons, is_or):
            subject = quoted(spell(comparisons[0].subject))
            cause = f"This holds for {'every' if is_or else 'no'} value of {subject}."
            raise error_at(text, logic.at, f"{cause} {_advise(comparisons)}")


def _is_foregone(comparisons: Sequence[_ConstantComparison], is_or: bool) -> bool:
    """Return whether, whatever the subject's value, one of them holds (under |) or one of them fails (under &)."""
    try:
        limits = [float(spell(comparison.constant)) for comparison in comparisons]
    except ValueError:
        return _is_foregone_for_text(comparisons, is_or)
    if len(set(limits)) == 1:  # x < 0 | x >= 0 asks for the rows that have an x.
        return False

    # The comparisons change only at the limits, so it is enough to try those and a value in each interval.
    ordered = sorted(limits)
    midpoints = [(low + high) / 2 for low, high in pairwise(ordered)]
    relations = [_RELATIONS[comparison.symbol] for comparison in comparisons]
    for value in (-math.inf, *ordered, *midpoints, math.inf):
        results = [relation(value, limit) for relation, limit in zip(relations, limits, strict=True)]
        holds = any(results) if is_or else all(results)
        if holds != is_or:
            return False
    return True


def _is_foregone_for_text(comparisons: Sequence[_ConstantComparison], is_or: bool) -> bool:
    """Return whether the subject must equal two texts at once, or may differ from either of two."""
    # Text has no order here, and two spellings can name one date or period.
    symbols = ("!=",) if is_or else ("=", "==")
    words = {comparison.constant.word for comparison in comparisons if comparison.symbol in symbols}
    without_digits = [word for word in words if word and not any(map(str.isdigit, word))]
    return len(without_digits) > 1


def _comparisons_among(nodes: Iterable[Node]) -> list[_ConstantComparison]:
    """Return those of the nodes that compare something with one constant on its right."""
    comparisons = []
    for node in nodes:
        if node.precedence != COMPARISON or len(node.operands) != 2:
            continue
        subject, constant = node.operands
        if not _is_constant(subject) and _is_constant(constant):
            comparisons.append(_ConstantComparison(subject, node.operators[0], constant))
    return comparisons


def _is_constant(node: Node) -> bool:
    """Return whether the expression holds no column and no comparison."""
    return all(part.kind != "name" and part.precedence != COMPARISON for part in node.walk())


def _advise(comparisons: Sequence[_ConstantComparison], bare_values: Sequence[Node] = ()) -> str:
    """Return advice on how to spell what these comparisons of one subject are meant to say."""
    first = comparisons[0]
    if first.subject.kind != "name" or first.symbol.startswith(("<", ">")):
        return "Write each comparison in full: x > 1 & x < 5 is a range, and x < 1 | x > 5 is what lies outside it."
    values = [comparison.constant for comparison in comparisons]
    values += bare_values
    membership = "not in" if first.symbol == "!=" else "in"
    return f"Write {typed(first.subject.word)} {membership} ({', '.join(map(spell, values))})."
