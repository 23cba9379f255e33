"""Slips in conditions that read well as English, but are true of every row or of none."""

import operator
from collections import defaultdict
from collections.abc import Sequence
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


class _Comparison(NamedTuple):
    """A comparison of something with a constant on its right."""

    subject: Node
    symbol: str
    constant: Node

    @staticmethod
    def of(node: Node) -> "_Comparison | None":
        if node.precedence != COMPARISON or len(node.operands) != 2:
            return None
        subject, constant = node.operands
        if _is_constant(subject) or not _is_constant(constant):
            return None
        return _Comparison(subject, node.operators[0], constant)


def _is_constant(node: Node) -> bool:
    return all(part.kind != "name" and part.precedence != COMPARISON for part in node.walk())


def _number(node: Node) -> float | None:
    try:
        return float(spell(node))
    except ValueError:
        return None


def _advice(comparisons: Sequence[_Comparison], bare_values: Sequence[Node] = ()) -> str:
    """The spelling of what such comparisons of one subject are meant to say."""
    subject, symbol, _ = comparisons[0]
    if subject.kind != "name" or symbol[0] in "<>":
        return "Write each comparison in full: x > 1 & x < 5 is a range, and x < 1 | x > 5 is what lies outside it."
    values = [*(comparison.constant for comparison in comparisons), *bare_values]
    membership = "not in" if symbol == "!=" else "in"
    return f"Write {typed(subject.word)} {membership} ({', '.join(map(spell, values))})."


def _refuse_bare_values(logic: Node, text: str) -> None:
    """In g == 1 or 2, the 2 is a condition of its own, and a true one."""
    if not (values := [operand for operand in logic.operands if _is_constant(operand)]):
        return
    earlier = [_Comparison.of(operand) for operand in logic.operands if operand.at < values[0].at]
    comparisons = [comparison for comparison in earlier if comparison]
    advice = "Compare a column with it, as in g in (1, 2)."
    if comparisons:
        subject = spell(comparisons[-1].subject)
        advice = _advice([comparison for comparison in comparisons if spell(comparison.subject) == subject], values)
    raise error_at(text, values[0].at, f"{spell(values[0])} alone is not a condition. {advice}")


def _refuse_lists(chain: Node, text: str) -> None:
    """These are g == (1 or 2), g == (1, 2) and g == 1 == 2."""
    subject, *others = chain.operands
    first = others[0]
    is_list = first.precedence in (AND, OR) or (first.kind == "call" and first.word == "c")
    values = first.operands if is_list else others
    if not _is_constant(subject) and (is_list or len(values) > 1) and all(map(_is_constant, values)):
        advice = _advice([_Comparison(subject, chain.operators[0], value) for value in values])
        raise error_at(text, first.at, f"A comparison takes one value. {advice}")


def _is_foregone(comparisons: Sequence[_Comparison], either: bool) -> bool:
    """Whether one of them always holds (for `either`), or one always fails, whatever the subject's value."""
    numbers = [_number(comparison.constant) for comparison in comparisons]
    limits = [number for number in numbers if number is not None]
    if len(limits) < len(numbers):
        # Text has no order here, and two spellings can name one date or period.
        symbols = ("!=",) if either else ("=", "==")
        words = {comparison.constant.word for comparison in comparisons if comparison.symbol in symbols}
        return sum(not any(map(str.isdigit, word)) for word in words if word) > 1
    if len(set(limits)) == 1:  # x < 0 | x >= 0 asks for the rows that have an x.
        return False
    ends = sorted(limits)
    trials = [-float("inf"), *ends, *((low + high) / 2 for low, high in pairwise(ends)), float("inf")]
    relations = [_RELATIONS[comparison.symbol] for comparison in comparisons]
    return all(
        any(relation(trial, limit) == either for relation, limit in zip(relations, limits, strict=True))
        for trial in trials
    )


def _refuse_foregone(logic: Node, text: str) -> None:
    """These are g != 1 | g != 2, g == 1 & g == 2 and x > 18 | x < 65."""
    by_subject: dict[str, list[_Comparison]] = defaultdict(list)
    for comparison in filter(None, map(_Comparison.of, logic.operands)):
        by_subject[spell(comparison.subject, backticks=True)].append(comparison)
    either = logic.precedence == OR
    for comparisons in by_subject.values():
        if 1 < len(comparisons) <= _MOST_COMPARISONS and _is_foregone(comparisons, either):
            subject = quoted(spell(comparisons[0].subject))
            cause = f"This holds for {'every' if either else 'no'} value of {subject}."
            raise error_at(text, logic.at, f"{cause} {_advice(comparisons)}")


def refuse_slips(root: Node, text: str) -> None:
    """Refuse any slip within an expression, with the spelling that works."""
    splines = (node for node in root.walk() if node.kind == "call" and node.word == "spline")
    keywords = {argument.at for spline in splines for argument in spline.operands[1:]}  # as in knots=(10, 20)
    for node in root.walk():
        if node.precedence == COMPARISON and node.at not in keywords:
            _refuse_lists(node, text)
        elif node.precedence in (AND, OR, NOT):
            _refuse_bare_values(node, text)
            _refuse_foregone(node, text)
