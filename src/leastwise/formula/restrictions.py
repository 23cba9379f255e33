"""Hypotheses and functions of coefficients, in which names are the terms as they are printed."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, permutations
from typing import NamedTuple

from leastwise.formula.parser import parse, parse_list, with_single_equals
from leastwise.formula.tree import COMPARISON, Node, error_at

_NUMBER = re.compile(r"[0-9.]+(?:[eE][+-]?[0-9]+)?")
_LEVEL = re.compile(r"[\w.]{1,200}\[[^][]{0,200}\]")  # as in region[north]
_SPACES_AND_BACKTICKS = re.compile(r"[\s`]")

# These bound the work on very long names and very high interactions.
_MOST_PERMUTED = 3  # variables of an interaction that may be written in any order
_LONGEST_PREFIX = 300
_LONGEST_TERM = 1000


class TermMatch(NamedTuple):
    """A term's printed name, and where its spelling ends in the text."""

    name: str
    end: int


class TermFinder:
    """A `NameFinder` for the longest term that starts at a position, however it is spaced."""

    def __init__(self, names: Iterable[str]) -> None:
        terms = [name for name in names if not _NUMBER.fullmatch(name)]
        self._terms = set(terms)
        self._by_spelling = {_normalize(term): term for term in terms}
        for term in terms:
            for spelling in _other_spellings(term):
                self._by_spelling.setdefault(_normalize(spelling), term)
        if "Intercept" in self._terms:
            self._by_spelling.setdefault("(Intercept)", "Intercept")  # R's name
            self._by_spelling.setdefault("_cons", "Intercept")  # Stata's
        self._prefixes = {
            spelling[:length]
            for spelling in self._by_spelling
            for length in range(min(len(spelling), _LONGEST_PREFIX) + 1)
        }

    def __call__(self, text: str, at: int) -> TermMatch | None:
        """Return the term that starts at this position, if there is one."""
        if in_backticks := self._match_backticks(text, at):
            return in_backticks
        longest = self._match_longest(text, at)
        # A level that is no term is read whole, so that the refusal can name it.
        level = _LEVEL.match(text, at)
        if level and (longest is None or longest.end < level.end()):
            return TermMatch(level.group(), level.end())
        return longest

    def _look_up(self, spelling: str) -> str | None:
        """Return the term that is spelt exactly so, or else loosely so."""
        if spelling in self._terms:
            return spelling
        return self._by_spelling.get(_normalize(spelling))

    def _match_backticks(self, text: str, at: int) -> TermMatch | None:
        """Return the term that stands whole between a pair of backticks."""
        if text[at] != "`":
            return None
        closing = text.find("`", at + 1)
        if closing < 0:
            return None
        name = self._look_up(text[at + 1 : closing])
        end = closing + 1
        if not name or text.startswith(("[", ":"), end):
            return None
        return TermMatch(name, end)

    def _match_longest(self, text: str, at: int) -> TermMatch | None:
        """Return the longest term that starts here and does not end within a word or within backticks."""
        longest = None
        furthest = min(len(text), at + _LONGEST_TERM)
        for end in range(at + 1, furthest + 1):
            if text[end - 1].isspace():
                continue
            spelling = text[at:end]
            prefix = _normalize(spelling).removesuffix("*")  # It may be the first half of **.
            if prefix[:_LONGEST_PREFIX] not in self._prefixes:
                break
            name = self._look_up(spelling)
            is_within_backticks = spelling.count("`") % 2 == 1
            if name is not None and not _runs_on(text, end) and not is_within_backticks:
                longest = TermMatch(name, end)
        return longest


def _normalize(name: str) -> str:
    """Return a name with no spaces or backticks, and with one spelling of powers and of quotes."""
    bare = _SPACES_AND_BACKTICKS.sub("", name)
    return bare.replace("**", "^").replace('"', "'")


def _other_spellings(term: str) -> Iterator[str]:
    """Yield the term with its powers inside I(), and with its variables in every order."""
    variables = term.split(":")
    yield ":".join(f"I({variable})" if "^" in variable else variable for variable in variables)
    if len(variables) <= _MOST_PERMUTED:
        yield from map(":".join, permutations(variables))


def _runs_on(text: str, end: int) -> bool:
    """Return whether a name that ended here would be the start of a longer word, or a function that is called."""
    following = text[end : end + 1]
    return _is_in_word(text[end - 1]) and (_is_in_word(following) or following == "(")


def _is_in_word(character: str) -> bool:
    return character.isalnum() or character in ("_", ".")


def parse_function(text: str, names: Iterable[str]) -> Node:
    """Return the tree of a function of the coefficients with these names, such as a / b."""
    node = parse(text, "expression", TermFinder(names))
    if node.precedence <= COMPARISON:
        raise error_at(text, node.at, "An estimate takes an expression with no comparison. For a hypothesis, use test.")
    return node


def as_equation(text: str, find_name: TermFinder) -> str:
    """Return a hypothesis as it is printed: with =, and with the 0 that an expression on its own is set to."""
    nodes = parse_list(text, "hypothesis", find_name)
    if all(node.precedence > COMPARISON for node in nodes):
        return f"{text} = 0"
    return with_single_equals(text, find_name)


def parse_hypothesis(text: str, find_name: TermFinder) -> Iterator[tuple[Node, Node]]:
    """Yield the two sides of each restriction. An expression on its own is set to zero."""
    for node in parse_list(text, "hypothesis", find_name):
        if node.precedence > COMPARISON:
            yield node, Node("number", node.at, "0")
        elif node.precedence == COMPARISON and set(node.operators) <= {"=", "=="}:
            yield from pairwise(node.operands)
        else:
            advice = "Join restrictions with commas, and for one side use alternative='less' or 'greater'."
            raise error_at(text, node.at, f"A hypothesis is an equation, such as x = 0. {advice}")
