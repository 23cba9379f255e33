"""The part of a formula after the bar: firm + state^year + state[year]."""

from collections.abc import Iterator
from typing import NamedTuple

from leastwise.formula.expressions import FACTOR_CALLS, Expression, expression
from leastwise.formula.tree import INTERACTION, POWER, SUM, Node, error_at, spell

MAX_PARTS = 16  # effects and their slopes, which the kernels take together


class Effect(NamedTuple):
    """An intercept for each combination of the columns' levels, and a slope on each of some variables."""

    names: tuple[str, ...]  # as written: `a + a[t]` is one effect
    columns: tuple[str, ...]
    slopes: tuple[Expression, ...]

    @property
    def name(self) -> str:
        """The name of the grouping without its slopes, such as state^year."""
        return "^".join(self.columns)


def parse_effects(sides: tuple[Node, ...], text: str) -> tuple[Effect, ...]:
    """Return the effects to absorb, one for each set of columns. `sides` holds what follows each bar."""
    root, *later_sides = sides
    if later_sides:
        raise error_at(text, later_sides[0].at, "A formula has one |. Instruments go before it, in [x ~ z].")
    is_sum = root.precedence == SUM and "-" not in root.operators
    summands = root.operands if is_sum else (root,)

    effects: dict[frozenset[str], Effect] = {}
    for node in summands:
        effect = _parse_effect(node, text)
        key = frozenset(effect.columns)
        earlier = effects.get(key, Effect((), effect.columns, ()))
        effects[key] = _merge(earlier, effect)

    if sum(1 + len(effect.slopes) for effect in effects.values()) > MAX_PARTS:
        raise error_at(text, root.at, f"At most {MAX_PARTS} effects and slopes can be absorbed. Combine or drop some.")
    return tuple(effects.values())


def _parse_effect(node: Node, text: str) -> Effect:
    """Return the effect that one summand stands for."""
    parts = list(_crossed_columns(node, text))
    columns = tuple(dict.fromkeys(part.word for part in parts))
    slopes = tuple(expression(slope, text, standardisers=False) for part in parts for slope in part.operands)
    if any(slope.compared or not slope.numbers for slope in slopes):
        raise error_at(text, node.at, "A slope is on a column of numbers, as in state[year].")
    return Effect((_as_written(node),), columns, slopes)


def _merge(earlier: Effect, later: Effect) -> Effect:
    """Return one effect for two on the same columns, with each slope once."""
    slopes = {slope.name: slope for slope in earlier.slopes + later.slopes}
    return Effect(earlier.names + later.names, earlier.columns, tuple(slopes.values()))


def _crossed_columns(node: Node, text: str) -> Iterator[Node]:
    """Yield each column of a^b or a:b, as a node whose operands are its slopes."""
    if node.precedence in (POWER, INTERACTION):
        for operand in node.operands:
            yield from _crossed_columns(operand, text)
    elif node.kind in ("name", "sloped"):
        yield node
    elif node.is_call(*FACTOR_CALLS) and [operand.kind for operand in node.operands] == ["name"]:
        yield node.operands[0]
    else:
        raise error_at(text, node.at, "After | come columns to absorb, as in | firm + state^year + state[year].")


def _as_written(node: Node) -> str:
    """Return an effect's spelling without the parentheses that `spell` would give a^b^c."""
    if node.kind != "chain":
        return spell(node)
    return node.operators[0].join(map(_as_written, node.operands))
