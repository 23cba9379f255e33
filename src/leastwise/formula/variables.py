"""The variables that one node of a formula stands for, where that node is no sum or product of terms."""

from dataclasses import replace

from leastwise.formula.curves import powers, read_bands, read_spline_layout
from leastwise.formula.expressions import FACTOR_CALLS, Expression, expression
from leastwise.formula.shifts import Shift, each_period, is_shift
from leastwise.formula.terms import Variable
from leastwise.formula.tree import POWER, Node, error_at, spell


def read_variables(node: Node, text: str) -> list[Variable]:
    """Return the node's variables. It has several only if it is poly, spline or a range of lags."""
    if node.is_call("spline"):
        return _read_spline(node, text)
    if node.is_call("poly"):
        parts = powers(node, text)
    elif is_shift(node):
        parts = each_period(node, text)
    else:
        parts = [node]
    return [_read_variable(part, text) for part in parts]


def _read_variable(node: Node, text: str) -> Variable:
    if node.is_call(*FACTOR_CALLS):
        return _read_factor(node, text)
    if node.is_call("cut"):
        return _read_cut(node, text)
    if node.precedence == POWER and node.operands[0].kind in ("chain", "dot"):
        advice = "Write I((a + b)^2) for the square, or a * b for the interaction."
        raise error_at(text, node.at, f"A power of several terms is ambiguous. {advice}")

    node = _in_usual_spelling(node)
    value = expression(node, text)
    if not value.numbers and not value.compared:
        raise error_at(text, node.at, "This term uses no column.")
    is_column = value.node.kind == "name" and value.node.word == value.name
    return Variable(value.name, value, column=value.node.word if is_column else None)


def _in_usual_spelling(node: Node) -> Node:
    """Return I(x^2) as x^2, and any other arithmetic inside I(), so that each variable has one name."""
    if node.is_call("I") and len(node.operands) == 1:
        inner = node.operands[0]
        is_plain_power = inner.precedence == POWER and inner.operands[0].kind in ("name", "call")
        return inner if is_plain_power else node
    if node.kind in ("chain", "prefix") and node.precedence != POWER:
        return Node("call", node.at, "I", (node,))
    return node


def _read_factor(call: Node, text: str) -> Variable:
    """Return the variable of C(g) or C(g, ref='level'), where g may be a lag."""
    column, *options = call.operands
    shifts: tuple[Shift, ...] = ()
    if is_shift(column):
        lagged = expression(column, text)
        column = lagged.node
        shifts = lagged.shifts
    if column.kind != "name" or len(options) > 1 or not all(map(_is_reference_level, options)):
        raise error_at(text, call.at, f"Write {call.word}(column) or {call.word}(column, ref='level').")
    base = None
    if options:
        _, level = options[0].operands
        base = level.word if level.kind == "text" else spell(level)
    value = Expression(column, numbers=(), compared=(), shifts=shifts)
    return Variable(column.word, value, column=column.word, factor=True, base=base)


def _is_reference_level(option: Node) -> bool:
    return option.operators == ("=",) and option.operands[0].word == "ref"


def _read_cut(call: Node, text: str) -> Variable:
    """Return the variable of cut(x, 25, 40), which is a factor on a column of that very name."""
    source = expression(call.operands[0], text)
    bands = read_bands(call, source.node, text)
    column = Node("name", call.at, bands.name)
    value = Expression(column, numbers=(), compared=(), shifts=source.shifts)
    return Variable(bands.name, value, column=bands.name, factor=True, bands=bands)


def _read_spline(call: Node, text: str) -> list[Variable]:
    """Return a variable for each column of a spline. The tree of the j-th is basis(spline(x, layout), j)."""
    argument = expression(call.operands[0], text)
    layout = read_spline_layout(call, text)
    if not argument.numbers:
        raise error_at(text, call.at, "This term uses no column of numbers.")
    spline = Node("call", call.at, "spline", (argument.node, layout.node))
    name = f"spline({argument.name}, {layout.spelling})"

    variables = []
    for j in range(1, layout.columns + 1):
        index = Node("number", call.at, str(j))
        node = Node("call", call.at, "basis", (spline, index))
        written = Node("name", call.at, f"{name}[{j}]")
        value = replace(argument, node=node, written=written)
        variables.append(Variable(value.name, value, spline=name))
    return variables
