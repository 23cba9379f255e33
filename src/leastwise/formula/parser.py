"""A precedence-climbing parser for formulas, conditions and hypotheses."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.tree import NOT, POWER, PRECEDENCE, SIGN, TILDE, Node, error_at

MAX_LENGTH = 100_000
MAX_NESTING = 100

# Takes the text and a position, and gives the name that starts there and its end.
NameFinder = Callable[[str, int], tuple[str, int] | None]

_SPACE = re.compile(r"\s*")
_NAME_REST = r"[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"  # \w leaves out combining marks
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<word>\.?[^\W\d]{_NAME_REST})
      | `(?P<name>[^`]+)`
      | (?P<text>'[^']*'|"[^"]*")
      | (?P<symbol>%in%|\*\*|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=(),.\[\]\u2212])""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "\u2212": "-"}
_WORD_OPERATORS = {"and": "&", "or": "|", "in": "%in%"}


class Token(NamedTuple):
    kind: str
    word: str
    at: int


def _tokens(text: str, find_name: NameFinder | None) -> Iterator[Token]:
    at = 0
    while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
        if find_name and (found := find_name(text, at)):
            yield Token("name", found[0], at)
            at = found[1]
            continue
        match = _TOKEN.match(text, at)
        if not match or not (kind := match.lastgroup):
            if text[at] in "`'\"":
                raise error_at(text, at, f"This {text[at]} is never closed.")
            raise error_at(text, at, f"{quoted(text[at])} has no meaning here. Put an unusual name in `backticks`.")
        word = match[kind][1:-1] if kind == "text" else match[kind]
        yield Token(kind, _SYNONYMS.get(word, word) if kind == "symbol" else word, at)
        at = match.end()
    yield Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str, find_name: NameFinder | None) -> None:
        self.text = text
        self.tokens = list(_tokens(text, find_name))[::-1]
        self.nesting = 0
        self.depth = 0

    def accept(self, symbol: str) -> bool:
        token = self.tokens[-1]
        return token.kind == "symbol" and token.word == symbol and bool(self.tokens.pop())

    def operator(self) -> str:
        token = self.tokens[-1]
        if token[:2] == ("word", "not") and self.tokens[-2][:2] == ("word", "in"):
            return "%in%"
        if token.kind == "word":
            return _WORD_OPERATORS.get(token.word, "")
        return token.word if token.kind == "symbol" else ""

    def too_deep(self) -> LeastwiseError:
        return error_at(self.text, self.tokens[-1].at, f"This is nested more than {MAX_NESTING} levels deep.")

    def expression(self, weakest: int) -> Node:
        # Each level of brackets may hold an operator too; signs and powers nest with no brackets at all.
        self.depth += 1
        if self.depth > 2 * MAX_NESTING + 4:
            raise self.too_deep()
        left = self.operand()
        while (level := PRECEDENCE.get(self.operator(), -1)) >= weakest:
            if self.operator() == "%in%":
                left = self.membership(left)
                continue
            at, operands, operators = self.tokens[-1].at, [left], []
            while PRECEDENCE.get(self.operator()) == level and self.operator() != "%in%":
                operators.append(self.operator())
                self.tokens.pop()
                operands.append(self.expression(level if level == POWER else level + 1))
            left = Node("chain", at, "", tuple(operands), tuple(operators))
        self.depth -= 1
        return left

    def membership(self, left: Node) -> Node:
        """g in (a, b), or R's g %in% c(a, b), is g == a | g == b. And g not in (a, b) is its negation."""
        _, word, at = self.tokens.pop()
        if word == "not":
            return Node("prefix", at, "!", (self.membership(left),))
        if self.tokens[-1][:2] == ("word", "c"):
            self.tokens.pop()
        closer = ")" if self.accept("(") else "]" if self.accept("[") else None
        if closer is None or left.kind != "name":
            raise error_at(self.text, at, "This takes a column and a list, as in g in ('a', 'b').")
        tests = tuple(Node("chain", at, "", (left, value), ("==",)) for value in self.enclosed(at, closer))
        return Node("chain", at, "", tests, ("|",) * (len(tests) - 1)) if len(tests) > 1 else tests[0]

    def operand(self) -> Node:
        kind, word, at = self.tokens[-1]
        if kind == "end":
            raise error_at(self.text, at, "A name or a number is missing at the end.")
        self.tokens.pop()
        if kind == "number":
            return Node("number", at, word)
        if kind == "text":
            return Node("text", at, word)
        if kind == "word" and self.accept("("):
            inside = self.enclosed(at, ")")
            return (
                Node("prefix", at, "!", inside[:1])
                if (word, len(inside)) == ("not", 1)
                else Node("call", at, word, inside)
            )
        if (word == "!" and kind == "symbol") or (
            word == "not" and kind == "word" and self.tokens[-1].kind in ("word", "name")
        ):
            return Node("prefix", at, "!", (self.expression(NOT),))
        if kind != "symbol":
            return Node("sloped", at, word, self.enclosed(at, "]")) if self.accept("[") else Node("name", at, word)
        if word in "+-":
            return Node("prefix", at, word, (self.expression(SIGN),))
        if word == ".":
            return Node("dot", at, word)
        if word in "([":
            inside = self.enclosed(at, ")" if word == "(" else "]")
            if len(inside) > 1 and self.text[:at].rstrip().endswith("="):  # as in knots=(10, 20)
                return Node("call", at, "c", inside)
            if len(inside) > 1:
                raise error_at(self.text, inside[1].at, "A comma cannot stand inside these brackets.")
            return inside[0] if word == "(" else Node("brackets", at, "", inside)
        raise error_at(self.text, at, f"A name or a number is missing before {quoted(word)}.")

    def enclosed(self, opened: int, closer: str) -> tuple[Node, ...]:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise self.too_deep()
        inside = [self.expression(TILDE)]
        while self.accept(","):
            inside.append(self.expression(TILDE))
        if not self.accept(closer):
            if self.tokens[-1].kind == "end":
                raise error_at(self.text, opened, f"A closing {quoted(closer)} is missing for this.")
            raise self.unexpected()
        self.nesting -= 1
        return tuple(inside)

    def unexpected(self) -> LeastwiseError:
        kind, word, at = self.tokens[-1]
        if kind == "symbol":
            return error_at(self.text, at, f"{quoted(word)} cannot stand here. Put an unusual name in `backticks`.")
        return error_at(self.text, at, "An operator is missing here. Put a name that has spaces in `backticks`.")


def with_single_equals(text: str, find_name: NameFinder) -> str:
    """The text with = for each ==, but for those within a name."""
    for token in reversed(list(_tokens(text, find_name))):
        if token[:2] == ("symbol", "=="):
            text = text[: token.at] + text[token.at + 1 :]
    return text


def parse_list(text: object, what: str, find_name: NameFinder | None = None) -> list[Node]:
    """Expressions separated by commas."""
    if not isinstance(text, str):
        raise LeastwiseError(f"The {what} must be text, not {type(text).__name__}. Check the arguments' order.")
    if len(text) > MAX_LENGTH:
        raise LeastwiseError(f"The {what} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    if not text.strip():
        raise LeastwiseError(f"The {what} is empty.")
    parser = _Parser(text, find_name)
    nodes = [parser.expression(TILDE)]
    while parser.accept(","):
        nodes.append(parser.expression(TILDE))
    if parser.tokens[-1].kind != "end":
        raise parser.unexpected()
    for node in nodes:
        _check_height(node, text)
    return nodes


def parse(text: str, what: str, find_name: NameFinder | None = None) -> Node:
    first, *others = parse_list(text, what, find_name)
    if others:
        raise error_at(text, text.rfind(",", 0, others[0].at), f"A comma cannot stand here in a {what}.")
    return first


def _check_height(node: Node, text: str) -> None:
    """Left operands deepen the tree with no recursion in the parser, and whatever reads the tree does recurse."""
    layer = [node]
    for _ in range(2 * MAX_NESTING + 4):
        if not (layer := [operand for parent in layer for operand in parent.operands]):
            return
    raise error_at(text, layer[0].at, f"This is nested more than {MAX_NESTING} levels deep.")
