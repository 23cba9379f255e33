"""Row-by-row expressions: which are allowed, and which columns they read."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from leastwise.errors import quoted, suggestion
from leastwise.formula.conditions import refuse_slips
from leastwise.formula.shifts import SHIFTS, Shift, is_shift, shift_columns, spelt
from leastwise.formula.tree import COMPARISON, INTERACTION, TILDE, Node, error_at, spell

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "asinh")
STANDARDISERS = ("center", "scale")
FACTOR_CALLS = ("C", "factor")
TRUTH = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}

# For the functions of other packages.
_ADVICE = {
    "ln": "The natural logarithm is log().",
    "np.log": "Write log().",
    "ns": "Write spline().",
    "bs": "Write spline(), which is a natural cubic spline.",
    "arcsinh": "Write asinh().",
    "as.factor": "Write C() or factor().",
    "offset": "Subtract it on the left: y - z ~ x.",
}
_EXACT_INTEGERS = 2**53  # Below this, float64 holds every whole number.
_LONG_INTEGER = r"-?[0-9]{16,4000}"  # 2^53 has 16 digits, and Python's int() refuses over 4,300.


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
        """The expression as it is printed."""
        return spell(self.written or self.node)

    @property
    def readings(self) -> list[Shift]:
        """The data's columns that it reads, each with how many periods back: 0 for the row's own."""
        shifts = {shift.name: shift for shift in self.shifts}
        compared = [column for column, _ in self.compared]
        columns = dict.fromkeys([*self.numbers, *compared])
        return [shifts.get(column, Shift(column, 0)) for column in columns]


def expression(root: Node, text: str, standardisers: bool = True) -> Expression:
    """Check a tree as arithmetic on columns, and return it with the columns that it reads.

    `standardisers` says whether center and scale are allowed, as they are in a formula but not in an option.
    """
    if root.kind == "name":
        return Expression(root, (root.word,), ())
    known = (*FUNCTIONS, "I", *STANDARDISERS) if standardisers else (*FUNCTIONS, "I")
    if not standardisers:  # It is an option's. A formula is searched for slips as a whole.
        refuse_slips(root, text)

    written = None
    shifts: tuple[Shift, ...] = ()
    if any(map(is_shift, root.walk())):
        written = spelt(root, text)
        root, shifts = shift_columns(written, text)

    numbers = []
    compared = []
    pending = [root]
    while pending:
        node = pending.pop()
        _check_arithmetic(node, text, known)
        if node.kind == "name":
            numbers.append(node.word)
        elif node.precedence == COMPARISON:
            numeric_sides, with_text = _split_comparison(node)
            compared += with_text
            pending.extend(reversed(numeric_sides))
        else:
            pending.extend(reversed(node.operands))
    return Expression(root, tuple(dict.fromkeys(numbers)), tuple(compared), shifts, written)


def _check_arithmetic(node: Node, text: str, known: tuple[str, ...]) -> None:
    """Refuse a node that does not give one number for each row. `known` are the functions that may be called."""
    if node.kind == "text":
        raise error_at(text, node.at, "Text in quotes can only be compared with a column. Names go in `backticks`.")
    if node.kind in ("dot", "brackets", "sloped") or node.precedence in (TILDE, INTERACTION):
        raise error_at(text, node.at, "This cannot be used in arithmetic.")
    if node.kind != "call":
        return
    if node.word in FACTOR_CALLS:
        raise error_at(text, node.at, f"{node.word}() makes dummies, which cannot be used in arithmetic.")
    if node.word in ("poly", "cut", "spline"):
        raise error_at(text, node.at, f"{node.word}() makes several columns, so it goes outside any arithmetic.")
    if node.word not in known:
        raise unknown_function(node, text, (*known, *SHIFTS))
    if len(node.operands) != 1:
        raise error_at(text, node.at, f"{node.word}() takes one argument.")


def _split_comparison(chain: Node) -> tuple[list[Node], list[tuple[str, str]]]:
    """Return the sides of a comparison that are computed as numbers, and each column and text that it compares."""
    numeric_sides: list[Node] = []
    with_text = []
    previous = None  # The middle of a < b < c is in two pairs, but is one side.
    for left, right in pairwise(chain.operands):
        if column_and_text := compared_with_text(left, right):
            with_text.append(column_and_text)
        else:
            numeric_sides += [side for side in (left, right) if side is not previous and not is_literal(side)]
            previous = right
    return numeric_sides, with_text


def compared_with_text(left: Node, right: Node) -> tuple[str, str] | None:
    """Return the column and the text of g == 'a', which are compared by the column's labels.

    So is a whole number that float64 would round. A date in quotes is not: it counts days.
    """
    for column, constant in ((left, right), (right, left)):
        if column.kind != "name":
            continue
        if _is_rounded_integer(constant):
            return column.word, spell(constant)
        if constant.kind == "text" and not moment(constant.word):
            return column.word, constant.word
    return None


def _is_rounded_integer(node: Node) -> bool:
    """Return whether the node is a whole number that float64 may not hold exactly."""
    if node.kind not in ("number", "prefix"):
        return False
    spelling = spell(node)
    if not re.fullmatch(_LONG_INTEGER, spelling):
        return False
    return abs(int(spelling)) >= _EXACT_INTEGERS


def is_literal(node: Node) -> bool:
    """Return whether the node is a date in quotes, True or False, which stand for numbers in a comparison."""
    if node.kind == "text":
        return moment(node.word) is not None
    return node.kind == "name" and node.word in TRUTH


def moment(text: str) -> datetime | None:
    """Return the date or time that the text spells as in 2020-01-31, or None if it spells none."""
    # Python also takes 20200131 and 2020-W05-5, which are more likely to be labels.
    if not re.match(r"(?s).{4}-..-", text):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def unknown_function(node: Node, text: str, known: tuple[str, ...]) -> Exception:
    """Return the refusal of a call, with our name for the function or else the nearest known one."""
    advice = _ADVICE.get(node.word) or suggestion(node.word, known)
    return error_at(text, node.at, f"There is no function {quoted(node.word)}. {advice}")
