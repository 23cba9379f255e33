"""The arguments of poly, cut and spline, each of which stands for several columns."""

import math
from itertools import pairwise
from typing import NamedTuple

from leastwise.formula.tree import ATOM, Node, error_at, spell

MOST_PIECES = 100  # powers, edges, knots or columns of one curve


class Bands(NamedTuple):
    """A factor that is made by cutting a column of numbers at some edges."""

    column: str
    edges: tuple[str, ...]  # as they were written

    @property
    def name(self) -> str:
        """The call that makes the factor, as it is printed."""
        return f"cut({self.column}, {', '.join(self.edges)})"

    @property
    def labels(self) -> list[str]:
        """The names of the levels in rising order, of which there is one more than there are edges."""
        inner = [f"{low} to {high}" for low, high in pairwise(self.edges)]
        return [f"below {self.edges[0]}", *inner, f"{self.edges[-1]} and up"]


class SplineLayout(NamedTuple):
    """The second argument of spline."""

    node: Node  # the number of columns, or else a call of c() with the inner knots
    columns: int
    spelling: str


def read_bands(call: Node, column: Node, text: str) -> Bands:
    """Return the bands of cut(x, 25, 40). `column` is its first argument, once any lag has become a column."""
    edges = _read_rising(call.operands[1:]) if column.kind == "name" else None
    if not edges:
        usage = "Write cut(x, 25, 40): a column, and then the edges of its bands in rising order."
        raise error_at(text, call.at, usage)
    return Bands(column.word, edges)


def powers(call: Node, text: str) -> list[Node]:
    """Return the nodes x, x^2 and x^3 for poly(x, 3)."""
    base, *options = call.operands
    degree = _read_count(options[0]) if len(options) == 1 else None
    if degree is None:
        raise error_at(text, call.at, "Write poly(x, 3) for x + x^2 + x^3.")
    if base.precedence != ATOM:
        base = Node("call", call.at, "I", (base,))
    nodes = [base]
    for power in range(2, degree + 1):
        exponent = Node("number", call.at, str(power))
        nodes.append(Node("chain", call.at, "", (base, exponent), ("^",)))
    return nodes


def read_spline_layout(call: Node, text: str) -> SplineLayout:
    """Return the layout of spline(x, 4), spline(x, df=4) or spline(x, knots=(10, 20))."""
    _, *options = call.operands
    if len(options) == 1:
        keyword, value = _split_keyword(options[0])
        count = _read_count(value) if keyword in ("", "df") else None
        if count:
            return SplineLayout(value, count, str(count))
        knots = _read_rising((value,)) if keyword == "knots" else None
        if knots:
            numbers = tuple(Node("number", call.at, knot) for knot in knots)
            node = Node("call", call.at, "c", numbers)
            return SplineLayout(node, len(knots) + 1, f"knots=({', '.join(knots)})")
    raise error_at(text, call.at, "Write spline(x, 4) for 4 columns, or spline(x, knots=(10, 20)) in rising order.")


def _split_keyword(argument: Node) -> tuple[str, Node]:
    """Return an argument's keyword, which is empty if it has none, and its value."""
    if argument.operators != ("=",):
        return "", argument
    keyword, value = argument.operands
    return keyword.word, value


def _read_rising(nodes: tuple[Node, ...]) -> tuple[str, ...] | None:
    """Return the spellings of finite numbers in rising order, which may be inside c(). Return None for all else."""
    if len(nodes) == 1 and nodes[0].is_call("c"):
        nodes = nodes[0].operands
    if not 0 < len(nodes) <= MOST_PIECES or not all(map(_is_signed_number, nodes)):
        return None
    spellings = tuple(map(spell, nodes))
    values = [-math.inf, *map(float, spellings), math.inf]
    is_rising = all(low < high for low, high in pairwise(values))
    return spellings if is_rising else None


def _is_signed_number(node: Node) -> bool:
    if node.kind == "prefix" and node.word == "-":
        node = node.operands[0]
    return node.kind == "number"


def _read_count(node: Node) -> int | None:
    """Return the node as a whole number from 1 to MOST_PIECES, or None if it is not one."""
    if node.kind == "number" and node.word.isdigit() and 0 < float(node.word) <= MOST_PIECES:
        return int(node.word)
    return None
