"""A precedence-climbing parser for formulas, conditions and hypotheses."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.tree import NOT, POWER, PRECEDENCE, SIGN, TILDE, Node, error_at

MAX_LENGTH = 100_000
MAX_NESTING = 100
# Each level of brackets may hold an operator too; signs and powers nest with no brackets at all.
_MAX_DEPTH = 2 * MAX_NESTING + 4

# Takes the text and a position, and gives the name that starts there and its end.
NameFinder = Callable[[str, int], tuple[str, int] | None]

_NOT_SPACE = re.compile(r"\S")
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
    """A piece of the text. A "word" may be a column, a function or an operator, but a "name" is surely a name."""

    kind: str  # one of the groups of _TOKEN, or "end"
    word: str
    at: int

    def is_symbol(self, symbol: str) -> bool:
        """Return whether the token is this operator or bracket."""
        return self.kind == "symbol" and self.word == symbol

    def is_word(self, word: str) -> bool:
        """Return whether the token is this word, without backticks or quotes."""
        return self.kind == "word" and self.word == word


def parse(text: str, what: str, find_name: NameFinder | None = None) -> Node:
    """Return the tree of one expression. `what` is what a refusal calls the text, such as "formula"."""
    first, *others = parse_list(text, what, find_name)
    if others:
        comma = text.rfind(",", 0, others[0].at)
        raise error_at(text, comma, f"A comma cannot stand here in a {what}.{_advice_on_joining(what)}")
    return first


def _advice_on_text(what: str) -> str:
    """Return a sentence for a user who gave something other than text."""
    if what == "formula":
        return "Check the arguments' order: the formula names the columns, and comes first, as in ols('y ~ x', data)."
    return "Put it in quotes."


def _advice_on_joining(what: str) -> str:
    """Return a sentence, with a space before it, on what to write in place of a comma."""
    return {"formula": " Join the regressors with +.", "condition": " Join conditions with &."}.get(what, "")


def parse_list(text: object, what: str, find_name: NameFinder | None = None) -> list[Node]:
    """Return the trees of expressions that are separated by commas."""
    if not isinstance(text, str):
        raise LeastwiseError(f"The {what} must be text, not {type(text).__name__}. {_advice_on_text(what)}")
    if len(text) > MAX_LENGTH:
        raise LeastwiseError(f"The {what} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    if not text.strip():
        raise LeastwiseError(f"The {what} is empty.")
    nodes = _ExpressionParser(text, find_name).read_all()
    for node in nodes:
        _check_height(node, text)
    return nodes


def with_single_equals(text: str, find_name: NameFinder) -> str:
    """Return the text with = for each ==, but for those within a name."""
    for token in reversed(list(_tokenize(text, find_name))):
        if token.is_symbol("=="):
            text = text[: token.at] + text[token.at + 1 :]
    return text


def split_at_symbol(text: str, symbol: str) -> tuple[str, str]:
    """Return the text before and after the first such symbol outside brackets. With none, all of it comes before."""
    depth = 0
    for token in _tokenize(text, None):
        if token.is_symbol("(") or token.is_symbol("["):
            depth += 1
        elif token.is_symbol(")") or token.is_symbol("]"):
            depth -= 1
        elif token.is_symbol(symbol) and depth == 0:
            return text[: token.at], text[token.at :].lstrip(symbol)
    return text, ""


def _tokenize(text: str, find_name: NameFinder | None) -> Iterator[Token]:
    """Yield the tokens of the text, and then one that marks its end."""
    end = 0
    while start := _NOT_SPACE.search(text, end):
        token, end = _read_token(text, start.start(), find_name)
        yield token
    yield Token("end", "", len(text))


def _read_token(text: str, at: int, find_name: NameFinder | None) -> tuple[Token, int]:
    """Return the token that starts at this position, and where it ends."""
    known_name = find_name(text, at) if find_name else None
    if known_name:
        name, end = known_name
        return Token("name", name, at), end

    match = _TOKEN.match(text, at)
    if not match or not match.lastgroup:
        if text[at] in "`'\"":
            raise error_at(text, at, f"This {text[at]} is never closed.")
        advice = "For a product, write *." if text[at] in "×·" else "Put an unusual name in `backticks`."
        raise error_at(text, at, f"{quoted(text[at])} has no meaning here. {advice}")
    kind = match.lastgroup
    word = match[kind]
    if kind == "text":
        word = word[1:-1]  # without its quotes
    elif kind == "symbol":
        word = _SYNONYMS.get(word, word)
    return Token(kind, word, at), match.end()


class _ExpressionParser:
    """The state of one parse. Each `read` method takes the tokens of one construct and returns its tree."""

    def __init__(self, text: str, find_name: NameFinder | None) -> None:
        self._text = text
        self._tokens = list(_tokenize(text, find_name))
        self._position = 0
        self._nesting = 0  # of brackets
        self._depth = 0  # of expressions

    def read_all(self) -> list[Node]:
        """Read expressions, separated by commas, up to the end of the text."""
        nodes = self._read_list()
        if self._next.kind != "end":
            raise self._unexpected()
        return nodes

    @property
    def _next(self) -> Token:
        return self._tokens[self._position]

    def _take(self) -> Token:
        token = self._next
        self._position += 1
        return token

    def _accept(self, symbol: str) -> bool:
        """Take the next token if it is this symbol, and return whether it was."""
        if not self._next.is_symbol(symbol):
            return False
        self._take()
        return True

    def _next_operator(self) -> str:
        """Return the next token as PRECEDENCE would spell it, without taking it."""
        token = self._next
        if token.kind == "symbol":
            return token.word
        if token.is_word("not") and self._tokens[self._position + 1].is_word("in"):
            return "%in%"
        if token.kind == "word":
            return _WORD_OPERATORS.get(token.word, "")
        return ""

    def _read_list(self) -> list[Node]:
        nodes = [self._read_expression(TILDE)]
        while self._accept(","):
            nodes.append(self._read_expression(TILDE))
        return nodes

    def _read_expression(self, weakest: int) -> Node:
        """Read up to the first operator that binds more weakly than `weakest`."""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise _too_deep(self._text, self._next.at)
        node = self._read_operand()
        while True:
            operator = self._next_operator()
            if operator not in PRECEDENCE or PRECEDENCE[operator] < weakest:
                break
            node = self._read_membership(node) if operator == "%in%" else self._read_chain(node, PRECEDENCE[operator])
        self._depth -= 1
        return node

    def _read_chain(self, first: Node, precedence: int) -> Node:
        """Read the operators of one precedence that follow the first operand, and their operands."""
        at = self._next.at
        operands = [first]
        operators: list[str] = []
        # Only powers group from the right: a^b^c is a^(b^c).
        weakest = precedence if precedence == POWER else precedence + 1
        while True:
            operator = self._next_operator()
            if operator == "%in%" or PRECEDENCE.get(operator) != precedence:
                return Node("chain", at, "", tuple(operands), tuple(operators))
            self._take()
            operators.append(operator)
            operands.append(self._read_expression(weakest))

    def _read_membership(self, column: Node) -> Node:
        """Read g in (a, b), or R's g %in% c(a, b), as g == a | g == b, and g not in (a, b) as its negation."""
        operator = self._take()
        at = operator.at
        if operator.word == "not":
            return Node("prefix", at, "!", (self._read_membership(column),))
        if self._next.is_word("c"):
            self._take()
        opener = self._take()
        has_list = opener.is_symbol("(") or opener.is_symbol("[")
        if not has_list or column.kind != "name":
            raise error_at(self._text, at, "This takes a column and a list, as in g in ('a', 'b').")
        values = self._read_enclosed(at, ")" if opener.word == "(" else "]")
        tests = tuple(Node("chain", at, "", (column, value), ("==",)) for value in values)
        if len(tests) == 1:
            return tests[0]
        return Node("chain", at, "", tests, ("|",) * (len(tests) - 1))

    def _read_operand(self) -> Node:
        token = self._take()
        at = token.at
        if token.kind == "end":
            raise error_at(self._text, at, "A name or a number is missing at the end.")
        if token.kind == "number":
            return Node("number", at, token.word)
        if token.kind == "text":
            return Node("text", at, token.word)
        if token.kind == "word" and self._accept("("):
            arguments = self._read_enclosed(at, ")")
            if token.word == "not" and len(arguments) == 1:
                return Node("prefix", at, "!", arguments)
            return Node("call", at, token.word, arguments)

        # With no name after it, "not" is itself the name of a column.
        is_spelt_negation = token.is_word("not") and self._next.kind in ("word", "name")
        if token.is_symbol("!") or is_spelt_negation:
            return Node("prefix", at, "!", (self._read_expression(NOT),))
        if token.kind != "symbol":
            if self._accept("["):
                return Node("sloped", at, token.word, self._read_enclosed(at, "]"))
            return Node("name", at, token.word)
        if token.word in ("+", "-"):
            return Node("prefix", at, token.word, (self._read_expression(SIGN),))
        if token.word == ".":
            return Node("dot", at, token.word)
        if token.word in ("(", "["):
            inside = self._read_enclosed(at, ")" if token.word == "(" else "]")
            return self._make_bracketed(token, inside)
        raise error_at(self._text, at, f"A name or a number is missing before {quoted(token.word)}.")

    def _make_bracketed(self, opener: Token, inside: tuple[Node, ...]) -> Node:
        """Return the node for brackets that follow no name."""
        if len(inside) > 1:
            if self._text[: opener.at].rstrip().endswith("="):  # as in knots=(10, 20)
                return Node("call", opener.at, "c", inside)
            raise error_at(self._text, inside[1].at, "A comma cannot stand inside these brackets.")
        if opener.word == "(":
            return inside[0]
        return Node("brackets", opener.at, "", inside)

    def _read_enclosed(self, opened_at: int, closer: str) -> tuple[Node, ...]:
        """Read the expressions after an opening bracket, and the closing bracket."""
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise _too_deep(self._text, self._next.at)
        inside = self._read_list()
        if not self._accept(closer):
            if self._next.kind == "end":
                raise error_at(self._text, opened_at, f"A closing {quoted(closer)} is missing for this.")
            raise self._unexpected()
        self._nesting -= 1
        return tuple(inside)

    def _unexpected(self) -> LeastwiseError:
        """Return the refusal of a token that follows a whole expression."""
        token = self._next
        if token.kind == "symbol":
            message = f"{quoted(token.word)} cannot stand here. Put an unusual name in `backticks`."
        else:
            message = "An operator, such as +, is missing here. Put a name that has spaces in `backticks`."
        return error_at(self._text, token.at, message)


def _check_height(root: Node, text: str) -> None:
    """Refuse a tree that is too tall.

    Left operands deepen the tree with no recursion in the parser, and whatever reads the tree does recurse.
    """
    layer = [root]
    for _ in range(_MAX_DEPTH):
        layer = [operand for parent in layer for operand in parent.operands]
        if not layer:
            return
    raise _too_deep(text, layer[0].at)


def _too_deep(text: str, at: int) -> LeastwiseError:
    return error_at(text, at, f"This is nested more than {MAX_NESTING} levels deep.")
