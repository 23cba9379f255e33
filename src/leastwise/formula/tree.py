"""The syntax tree that formulas, conditions and hypotheses share, and how it prints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from leastwise.errors import FormulaPlace, LeastwiseError, printable

# R's precedence, weakest first.
TILDE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, INTERACTION, SIGN, POWER, ATOM = range(11)
PRECEDENCE = {
    "~": TILDE,
    "|": OR,
    "&": AND,
    **dict.fromkeys(("=", "==", "!=", "<", "<=", ">", ">=", "%in%"), COMPARISON),
    "+": SUM,
    "-": SUM,
    "*": PRODUCT,
    "/": PRODUCT,
    ":": INTERACTION,
    "^": POWER,
}
_CONTEXT = 36  # characters that a refusal shows on each side of its caret, so that the line fits 80 columns

NodeKind = Literal[
    "number",  # 2.5
    "name",  # wage, or `hourly wage`
    "text",  # 'north'
    "dot",  # the . that stands for all other columns
    "call",  # log(x)
    "prefix",  # -x, +x or !x
    "chain",  # a + b - c
    "brackets",  # [x ~ z]
    "sloped",  # state[year]
]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A node of the syntax tree.

    A run of operators of one precedence is one chain, so that a sum of 5,000 terms is not 5,000 deep.
    """

    kind: NodeKind
    at: int  # its position in the text, which for a chain is that of the first operator
    word: str = ""  # the name, the literal, the function or the prefix
    operands: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()  # those between a chain's operands

    @property
    def precedence(self) -> int:
        """The strength with which the node's operator binds, which is ATOM if it has none."""
        if self.kind == "chain":
            return PRECEDENCE[self.operators[0]]
        if self.kind == "prefix":
            return NOT if self.word == "!" else SIGN
        return ATOM

    def is_call(self, *functions: str) -> bool:
        """Return whether the node is a call of one of these functions."""
        return self.kind == "call" and self.word in functions

    def walk(self) -> Iterator["Node"]:
        """Yield the node and all below it, parents first and from left to right."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.operands))


def spell(node: Node, backticks: bool = False) -> str:
    """Return the one spelling of an expression. With backticks it also tells the column `x^2` from the square of x."""
    if node.kind == "name":
        return f"`{node.word}`" if backticks else node.word
    if node.kind == "text":
        return f'"{node.word}"' if "'" in node.word else f"'{node.word}'"
    if node.kind in ("number", "dot"):
        return node.word

    parts = []
    for position, operand in enumerate(node.operands):
        part = spell(operand, backticks)
        parts.append(f"({part})" if _needs_parentheses(node, position) else part)

    if node.kind == "prefix":
        return node.word + parts[0]
    if node.kind == "call":
        return f"{node.word}({', '.join(parts)})"
    if node.kind == "sloped":
        return f"{node.word}[{', '.join(parts)}]"
    if node.kind == "brackets":
        return f"[{parts[0]}]"
    gap = "" if node.precedence in (POWER, INTERACTION) else " "
    later = zip(node.operators, parts[1:], strict=True)
    return parts[0] + "".join(f"{gap}{operator}{gap}{part}" for operator, part in later)


def _needs_parentheses(parent: Node, position: int) -> bool:
    """Return whether the operand at this position would be parsed otherwise without parentheses."""
    if parent.precedence == ATOM:
        return False
    operand = parent.operands[position]
    is_exponent = parent.precedence == POWER and position > 0
    if is_exponent and operand.precedence == SIGN:  # as in x^-1
        return False
    return operand.precedence <= parent.precedence


def error_at(text: str, at: int, message: str) -> LeastwiseError:
    """Return a refusal that shows the text, with a caret under the position `at`."""
    start = max(0, at - _CONTEXT)
    stop = at + _CONTEXT
    before = printable(text[start:at])
    if start > 0:
        before = "…" + before
    after = printable(text[at:stop])
    if stop < len(text):
        after += "…"
    return LeastwiseError(f"{message}\n  {before}{after}\n  {' ' * len(before)}^", place=FormulaPlace(text, at))
