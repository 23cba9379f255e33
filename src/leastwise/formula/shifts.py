"""lag, lead and diff. Each is rewritten in terms of shifted columns, which are then read like any other."""

from dataclasses import replace
from typing import NamedTuple

from leastwise.formula.tree import INTERACTION, Node, error_at, spell

SHIFTS = ("lag", "lead", "diff")
MOST_PERIODS = 5000
_MOST_DIFFERENCES = 6  # Each one doubles the size of the tree.


class Shift(NamedTuple):
    """A column of the data as of another period."""

    column: str
    periods: int  # how many back, so that a lead is negative

    @property
    def name(self) -> str:
        """The name of the shifted column, such as lag(x, 2)."""
        function = "lag" if self.periods > 0 else "lead"
        return f"{function}({self.column}, {abs(self.periods)})"


def is_shift(node: Node) -> bool:
    """Return whether the node is a call of lag, lead or diff."""
    return node.is_call(*SHIFTS)


def each_period(call: Node, text: str) -> list[Node]:
    """Return the call for each period of its range, in the one spelling that terms have.

    So lag(x, -1:1) gives lead(x, 1), x and lag(x, 1).
    """
    return [_at_period(call, periods, text) for periods in _read_periods(call, text)]


def _at_period(call: Node, periods: int, text: str) -> Node:
    """Return the one spelling of the call with this number of periods."""
    argument = call.operands[0]
    function = call.word
    if function == "diff" and periods < 1:
        raise error_at(text, call.at, "diff(x, k) is x less its value k periods earlier, so k is at least 1.")
    if function == "diff" and periods == 1:
        return Node("call", call.at, function, (argument,))
    if periods == 0:
        return argument
    if periods < 0:
        function = "lead" if function == "lag" else "lag"
    count = Node("number", call.at, str(abs(periods)))
    return Node("call", call.at, function, (argument, count))


def _read_periods(call: Node, text: str) -> range:
    """Return the periods that a call asks for, in the order in which they are written."""
    _, *options = call.operands
    if not options:
        return range(1, 2)
    given = options[0]
    nodes = given.operands if given.precedence == INTERACTION else (given,)
    ends = [spell(node) for node in nodes]
    if len(options) > 1 or len(ends) > 2 or not all(map(_is_count_of_periods, ends)):
        forms = f"{call.word}(x), {call.word}(x, 2) or {call.word}(x, 1:4)"
        raise error_at(text, call.at, f"Write {forms}, with whole numbers up to {MOST_PERIODS:,}.")
    first = int(ends[0])
    last = int(ends[-1])
    step = 1 if first <= last else -1
    return range(first, last + step, step)


def _is_count_of_periods(spelling: str) -> bool:
    return spelling.removeprefix("-").isdigit() and abs(float(spelling)) <= MOST_PERIODS


def spelt(node: Node, text: str) -> Node:
    """Return the expression with each lag, lead and diff in its one spelling."""
    operands = tuple(spelt(operand, text) for operand in node.operands)
    node = replace(node, operands=operands)
    if not is_shift(node):
        return node
    first, *others = each_period(node, text)
    if others:
        raise error_at(text, node.at, "A range makes several terms, so it must be the outermost part of a term.")
    return first


def shift_columns(root: Node, text: str) -> tuple[Node, tuple[Shift, ...]]:
    """Return the expression with no call of lag, lead or diff left in it, and the shifted columns that it then reads.

    So diff(log(x)) becomes log(x) - log(`lag(x, 1)`).
    """
    shifts: dict[str, Shift] = {}

    def rewrite(node: Node, periods: int, differences: int) -> Node:
        """Return the node as of so many periods ago. It lies within so many calls of diff."""
        if node.kind == "name" and periods and node.word.casefold() not in ("true", "false"):
            shift = Shift(node.word, periods)
            shifts[shift.name] = shift
            return replace(node, word=shift.name)
        if not is_shift(node):
            operands = tuple(rewrite(operand, periods, differences) for operand in node.operands)
            return replace(node, operands=operands)

        argument = node.operands[0]
        step = _read_periods(node, text).start
        if any(part.is_call("center", "scale", "spline") for part in argument.walk()):
            raise error_at(text, node.at, f"Put {node.word}() inside, as in scale({node.word}(x)).")
        if node.word == "lag":
            return rewrite(argument, periods + step, differences)
        if node.word == "lead":
            return rewrite(argument, periods - step, differences)
        if differences == _MOST_DIFFERENCES:
            raise error_at(text, node.at, f"diff() nests at most {_MOST_DIFFERENCES} deep.")
        now = rewrite(argument, periods, differences + 1)
        before = rewrite(argument, periods + step, differences + 1)
        return Node("chain", node.at, "", (now, before), ("-",))

    rewritten = rewrite(root, periods=0, differences=0)
    return rewritten, tuple(shifts.values())
