"""Hypotheses and functions of coefficients, in which names are the terms as they are printed."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, permutations

from leastwise.formula.parser import parse, parse_list, with_single_equals
from leastwise.formula.tree import COMPARISON, Node, error_at

_NUMBER = re.compile(r"[0-9.]+(?:[eE][+-]?[0-9]+)?")
_LEVEL = re.compile(r"[\w.]{1,200}\[[^][]{0,200}\]")
_NOISE = re.compile(r"[\s`]")


def _squeezed(name: str) -> str:
    return _NOISE.sub("", name).replace("**", "^").replace('"', "'")


class TermFinder:
    """Finds the longest term that starts at a position, however it is spaced."""

    def __init__(self, names: Iterable[str]) -> None:
        self.exact = {name: name for name in names if not _NUMBER.fullmatch(name)}
        self.loose = {_squeezed(name): name for name in self.exact}
        for name in self.exact:
            parts = [f"I({part})" if "^" in part else part for part in name.split(":")]
            for spelling in (parts, *(permutations(name.split(":")) if len(parts) <= 3 else ())):
                self.loose.setdefault(_squeezed(":".join(spelling)), name)
        if "Intercept" in self.exact:
            self.loose = {"(Intercept)": "Intercept", "_cons": "Intercept", **self.loose}
        self.starts = {spelling[:end] for spelling in self.loose for end in range(min(len(spelling), 300) + 1)}

    def __call__(self, text: str, at: int) -> tuple[str, int] | None:
        if text[at] == "`":
            end = text.find("`", at + 1)
            inside = text[at + 1 : end]
            name = end > 0 and (self.exact.get(inside) or self.loose.get(_squeezed(inside)))
            if name and text[end + 1 : end + 2] not in ("[", ":"):
                return name, end + 1
        found, seen = None, ""
        level = _LEVEL.match(text, at)
        for end in range(at + 1, min(len(text), at + 1000) + 1):
            if text[end - 1].isspace():
                continue
            seen = _squeezed(text[at:end])
            if seen.removesuffix("*")[:300] not in self.starts:
                break
            runs_on = _is_wordy(text[end - 1]) and (_is_wordy(text[end : end + 1]) or text[end : end + 1] == "(")
            if seen in self.loose and not runs_on and text.count("`", at, end) % 2 == 0:
                found = self.exact.get(text[at:end], self.loose[seen]), end
        # A level that is no term is read whole, so that the refusal can name it.
        return (level[0], level.end()) if level and (not found or found[1] < level.end()) else found


def _is_wordy(character: str) -> bool:
    return character.isalnum() or character in ("_", ".")


def parse_function(text: str, names: Iterable[str]) -> Node:
    node = parse(text, "expression", TermFinder(names))
    if node.precedence <= COMPARISON:
        raise error_at(text, node.at, "An estimate takes an expression with no comparison. For a hypothesis, use test.")
    return node


def as_equation(text: str, find_name: TermFinder) -> str:
    """A hypothesis as it is printed: with =, and with the 0 that an expression on its own is set to."""
    if all(node.precedence > COMPARISON for node in parse_list(text, "hypothesis", find_name)):
        return f"{text} = 0"
    return with_single_equals(text, find_name)


def parse_hypothesis(text: str, find_name: TermFinder) -> Iterator[tuple[Node, Node]]:
    """The two sides of each restriction. An expression on its own is set to zero."""
    for node in parse_list(text, "hypothesis", find_name):
        if node.precedence > COMPARISON:
            yield node, Node("number", node.at, "0")
        elif node.precedence == COMPARISON and set(node.operators) <= {"=", "=="}:
            yield from pairwise(node.operands)
        else:
            advice = "Join restrictions with commas, and for one side use alternative='less' or 'greater'."
            raise error_at(text, node.at, f"A hypothesis is an equation, such as x = 0. {advice}")
