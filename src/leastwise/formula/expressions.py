"""Row-by-row expressions: which are allowed, and which columns they read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from leastwise.errors import quoted, suggestion
from leastwise.formula.conditions import refuse_slips
from leastwise.formula.shifts import SHIFTS, Shift, is_shift, shifted, spelt
from leastwise.formula.tree import COMPARISON, INTERACTION, TILDE, Node, error_at, spell

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "asinh")
STANDARDISERS = ("center", "scale")
FACTOR_CALLS = ("C", "factor")
TRUTH = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}
_ADVICE = {
    "ln": "The natural logarithm is log().",
    "np.log": "Write log().",
    "ns": "Write spline().",
    "bs": "Write spline(), which is a natural cubic spline.",
    "arcsinh": "Write asinh().",
    "as.factor": "Write C() or factor().",
    "offset": "Subtract it on the left: y - z ~ x.",
}


@dataclass(frozen=True, eq=False)
class Expression:
    """A checked expression with a number for each row."""

    node: Node
    numbers: tuple[str, ...]  # columns read as numbers
    compared: tuple[tuple[str, str], ...]  # (column, text) for each column that is compared with text
    shifts: tuple[Shift, ...] = ()  # those of the columns that are lags or leads of the data's
    written: Node | None = None  # before lags became columns

    @property
    def name(self) -> str:
        return spell(self.written or self.node)

    @property
    def readings(self) -> list[Shift]:
        """The data's columns that it reads, each with how many periods back: 0 for the row's own."""
        shifts = {shift.name: shift for shift in self.shifts}
        names = dict.fromkeys([*self.numbers, *(name for name, _ in self.compared)])
        return [shifts.get(name, Shift(name, 0)) for name in names]


def moment(text: str) -> datetime | None:
    """The date or time that the text spells in ISO's way."""
    try:
        return datetime.fromisoformat(text) if text[4:5] == text[7:8] == "-" else None
    except ValueError:
        return None


def compared_with_text(left: Node, right: Node) -> tuple[str, str] | None:
    """The column and the text of g == 'a', which are compared by the column's labels.

    So is a whole number that float64 would round. A date in quotes is not: it counts days.
    """
    for column, constant in ((left, right), (right, left)):
        text = spell(constant) if constant.kind in ("number", "prefix") else ""
        if column.kind == "name" and re.fullmatch(r"-?[0-9]{16,4000}", text) and abs(int(text)) >= 2**53:
            return column.word, text
        if column.kind == "name" and constant.kind == "text" and not moment(constant.word):
            return column.word, constant.word
    return None


def unknown_function(node: Node, text: str, known: tuple[str, ...]) -> Exception:
    advice = _ADVICE.get(node.word) or suggestion(node.word, known)
    return error_at(text, node.at, f"There is no function {quoted(node.word)}. {advice}")


def expression(root: Node, text: str, standardisers: bool = True) -> Expression:
    if root.kind == "name":
        return Expression(root, (root.word,), ())
    if not standardisers:  # It is an option's. A formula is searched for slips as a whole.
        refuse_slips(root, text)
    written, shifts = None, dict[str, Shift]()
    if any(map(is_shift, root.walk())):
        written = spelt(root, text)
        root = shifted(written, text, shifts)
    known = (*FUNCTIONS, "I", *(STANDARDISERS if standardisers else ()))
    numbers: dict[str, None] = {}
    compared: list[tuple[str, str]] = []
    pending = [root]
    while pending:
        node = pending.pop()
        operands = node.operands
        if node.kind == "name":
            numbers[node.word] = None
        elif node.kind == "call":
            if node.word in FACTOR_CALLS:
                raise error_at(text, node.at, f"{node.word}() makes dummies, which cannot be used in arithmetic.")
            if node.word in ("poly", "cut", "spline"):
                raise error_at(
                    text, node.at, f"{node.word}() makes several columns, so it goes outside any arithmetic."
                )
            if node.word not in known:
                raise unknown_function(node, text, (*known, *SHIFTS))
            if len(operands) != 1:
                raise error_at(text, node.at, f"{node.word}() takes one argument.")
        elif node.kind == "text":
            raise error_at(text, node.at, "Text in quotes can only be compared with a column. Names go in `backticks`.")
        elif node.kind in ("dot", "brackets", "sloped") or node.precedence in (TILDE, INTERACTION):
            raise error_at(text, node.at, "This cannot be used in arithmetic.")
        elif node.precedence == COMPARISON:
            operands = tuple(_numeric_sides(node, compared))
        pending.extend(reversed(operands))
    return Expression(root, tuple(numbers), tuple(compared), tuple(shifts.values()), written)


def is_literal(node: Node) -> bool:
    """Whether it is a date in quotes, True or False, which stand for numbers in a comparison."""
    return bool(moment(node.word)) if node.kind == "text" else node.kind == "name" and node.word in TRUTH


def _numeric_sides(chain: Node, compared: list[tuple[str, str]]) -> Iterator[Node]:
    seen = None
    for left, right in zip(chain.operands, chain.operands[1:], strict=False):
        if pair := compared_with_text(left, right):
            compared.append(pair)
        else:
            yield from (side for side in (left, right) if side is not seen and not is_literal(side))
            seen = right
