"""A formula that may be unfinished, and the edits that a front end makes to it with one click."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from leastwise.errors import LeastwiseError, quoted, typed
from leastwise.formula.expressions import FACTOR_CALLS
from leastwise.formula.parser import parse, split_at_symbol
from leastwise.formula.tree import INTERACTION, POWER, PRODUCT, SUM, TILDE, Node, spell


@dataclass(frozen=True)
class Summand:
    """One of the parts that + or - joins."""

    sign: str
    node: Node


@dataclass(frozen=True)
class FormulaDraft:
    """A formula in which the outcome or the regressors may still be missing. Each edit returns a new draft.

    Examples
    --------
    >>> from leastwise import api
    >>> draft = api.FormulaDraft.of("wage ~ education * gender")
    >>> draft.with_log("wage").without("gender").with_square("education").text
    'log(wage) ~ education + I(education^2)'
    """

    outcome: Node | None = None
    regressors: tuple[Summand, ...] = ()
    effects: tuple[Summand, ...] = ()

    @classmethod
    def of(cls, text: str) -> "FormulaDraft":
        """Return the draft that a text spells. Any side may be blank, but a side that is there must parse."""
        left, right = split_at_symbol(text, "~")
        regressors, effects = split_at_symbol(right, "|")
        outcome = parse(left, "formula") if left.strip() else None
        return cls(outcome, _read_summands(regressors), _read_summands(effects))

    @property
    def text(self) -> str:
        """The formula, as `ols` takes it once the draft is complete."""
        if self == FormulaDraft():
            return ""
        left = written(self.outcome) if self.outcome else ""
        text = f"{left} ~ {_written_sum(self.regressors)}"
        if self.effects:
            text = f"{text.rstrip()} | {_written_sum(self.effects)}"
        return text.lstrip()

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns that the outcome is made of."""
        return tuple(dict.fromkeys(_columns(self.outcome))) if self.outcome else ()

    @property
    def effect_columns(self) -> tuple[str, ...]:
        """The columns after the bar."""
        return tuple(dict.fromkeys(column for effect in self.effects for column in _columns(effect.node)))

    def regressor_columns(self, all_columns: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Return the columns that the terms are made of. A dot stands for those of `all_columns` that are left."""
        added = [summand.node for summand in self.regressors if summand.sign == "+"]
        columns = [column for node in added for column in _columns(node)]
        if self._has_dot():
            taken_out = {summand.node.word for summand in self.regressors if summand.sign == "-"}
            columns += [name for name in all_columns if name not in {*taken_out, *self.outcome_columns}]
        return tuple(dict.fromkeys(columns))

    def predictor_columns(self, all_columns: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Return the columns that a prediction needs: those of the terms and the effects, and no instruments."""

        def uninstrumented(node: Node) -> Node | None:
            return node.operands[0] if node.precedence == TILDE else None

        terms = tuple(replace(summand, node=_rewritten(summand.node, uninstrumented)) for summand in self.regressors)
        columns = replace(self, regressors=terms).regressor_columns(all_columns)
        return tuple(dict.fromkeys([*columns, *self.effect_columns]))

    def with_outcome(self, column: str) -> "FormulaDraft":
        """Return the draft with this column as the outcome, and nowhere else."""
        others = replace(self, regressors=_without(self.regressors, column), effects=_without(self.effects, column))
        return replace(others, outcome=_name(column))

    def with_regressor(self, column: str) -> "FormulaDraft":
        """Return the draft with this column as a regressor, and nowhere else."""
        others = self._unmentioned(column)
        return others if others._has_dot() else others._adding(_name(column))

    def with_effect(self, column: str) -> "FormulaDraft":
        """Return the draft with the levels of this column absorbed, and the column nowhere else."""
        others = self.without(column)
        return replace(others, effects=(*others.effects, Summand("+", _name(column))))

    def without(self, column: str) -> "FormulaDraft":
        """Return the draft with nothing that is made of this column."""
        others = self._unmentioned(column)
        if not others._has_dot():
            return others
        return replace(others, regressors=(*others.regressors, Summand("-", _name(column))))

    def with_log(self, column: str) -> "FormulaDraft":
        """Return the draft with the column in logs. A column that is not in it yet is added."""
        return self._wrapping(column, "log")

    def with_category(self, column: str) -> "FormulaDraft":
        """Return the draft with a dummy for each of the column's values. A column that is not in it yet is added."""
        # Dummies cannot be squared, and need not be, since they follow any curve.
        kept = tuple(summand for summand in self.regressors if not _does_arithmetic_on(summand.node, column))
        return replace(self, regressors=kept)._wrapping(column, "C")

    def with_square(self, column: str) -> "FormulaDraft":
        """Return the draft with the column's square beside it. A column in logs gets the square of its log."""
        draft = self._including(column)
        variable = draft._variable(column)
        if variable.is_call(*FACTOR_CALLS):
            return draft
        power = Node("chain", 0, "", (variable, Node("number", 0, "2")), ("^",))
        return draft._adding(_call("I", power))

    def with_interaction(self, column: str, other: str) -> "FormulaDraft":
        """Return the draft with the product of two columns, and with each of them alone."""
        draft = self._including(other)._including(column)
        return draft._adding(Node("chain", 0, "", (draft._variable(other), draft._variable(column)), (":",)))

    def on_instruments(self, dotted: Sequence[str]) -> "FormulaDraft":
        """Return the draft with the instruments in place of each [x ~ z], and these columns in place of any dot.

        Examples
        --------
        >>> from leastwise import api
        >>> api.FormulaDraft.of("y ~ w + [x ~ z1 + z2] | g").on_instruments([]).text
        'y ~ w + z1 + z2 | g'
        """

        def rewrite(node: Node) -> Node | None:
            if node.kind == "dot":
                return _sum(tuple(Summand("+", _name(name)) for name in dotted)) if dotted else Node("number", 0, "1")
            is_instrumented = node.kind == "brackets" and node.operands[0].precedence == TILDE
            return node.operands[0].operands[1] if is_instrumented else None

        brackets = [summand.node for summand in self.regressors if summand.node.kind == "brackets"]
        bracketed = {node.word for root in brackets for node in root.walk() if node.kind == "name"} - set(dotted)
        regressors: list[Summand] = []
        for summand in self.regressors:
            if summand.sign == "-" and summand.node.kind == "name" and summand.node.word in bracketed:
                continue  # It only kept that column out of the dot.
            node = _rewritten(summand.node, rewrite)
            regressors += _summands(node) if summand.sign == "+" else [Summand("-", node)]
        return replace(self, regressors=tuple(regressors))

    def _has_dot(self) -> bool:
        return any(node.kind == "dot" for summand in self.regressors for node in summand.node.walk())

    def _unmentioned(self, column: str) -> "FormulaDraft":
        """Return the draft with no mention of the column. A dot may still stand for it."""
        outcome = None if column in self.outcome_columns else self.outcome
        return FormulaDraft(outcome, _without(self.regressors, column), _without(self.effects, column))

    def _including(self, column: str) -> "FormulaDraft":
        """Return the draft with the column among the regressors, in whatever form it has there already."""
        return self if column in self.regressor_columns((column,)) else self.with_regressor(column)

    def _adding(self, term: Node) -> "FormulaDraft":
        """Return the draft with a term at the end, unless it has that term. It takes the place of a lone 1."""
        if any(summand.sign == "+" and written(summand.node) == written(term) for summand in self.regressors):
            return self
        kept = () if _written_sum(self.regressors) == "1" else self.regressors
        return replace(self, regressors=(*kept, Summand("+", term)))

    def _variable(self, column: str) -> Node:
        """Return the column in the form that the terms give it: in logs, as a category, or plain."""
        for summand in self.regressors:
            for node in summand.node.walk():
                if node.is_call("log", *FACTOR_CALLS) and _is_column(node.operands[0], column):
                    return node
        return _name(column)

    def _wrapping(self, column: str, function: str) -> "FormulaDraft":
        """Return the draft with a function of the column wherever the column stands, in place of any log or C."""

        def wrap(node: Node) -> Node | None:
            is_wrapped = node.is_call("log", *FACTOR_CALLS) and _is_column(node.operands[0], column)
            if is_wrapped and node.word == function:
                return node
            return _call(function, _name(column)) if is_wrapped or _is_column(node, column) else None

        if self.outcome and column in self.outcome_columns:
            return replace(self, outcome=_rewritten(self.outcome, wrap))
        if column not in self.regressor_columns():
            return self.without(column)._adding(_call(function, _name(column)))
        regressors = [replace(summand, node=_rewritten(summand.node, wrap)) for summand in self.regressors]
        return replace(self, regressors=tuple(regressors))


def _name(column: str) -> Node:
    if "`" in column:
        raise LeastwiseError(f"A formula cannot name {quoted(column)}, which has a backtick. Rename the column.")
    return Node("name", 0, column)


def _call(function: str, argument: Node) -> Node:
    return Node("call", 0, function, (argument,))


def _is_column(node: Node, column: str) -> bool:
    return node.kind == "name" and node.word == column


def _columns(node: Node) -> Iterator[str]:
    """Yield the columns in an expression. A keyword's name and value, as in C(g, ref=north), are not columns."""
    if node.kind in ("name", "sloped"):
        yield node.word
    if node.operators != ("=",):
        for operand in node.operands:
            yield from _columns(operand)


def _does_arithmetic_on(term: Node, column: str) -> bool:
    """Say whether a term raises the column to a power, or hands it to a function other than log and C."""
    for node in term.walk():
        is_function = node.kind == "call" and not node.is_call("log", *FACTOR_CALLS)
        if (is_function or node.precedence == POWER) and column in _columns(node):
            return True
    return False


def _rewritten(node: Node, change: Callable[[Node], Node | None]) -> Node:
    """Return the tree with each outermost node replaced for which `change` gives another."""
    return change(node) or replace(node, operands=tuple(_rewritten(operand, change) for operand in node.operands))


def _read_summands(text: str) -> tuple[Summand, ...]:
    return _summands(parse(text, "formula")) if text.strip() else ()


def _summands(node: Node) -> tuple[Summand, ...]:
    """Return the parts of a sum, or else the node as the only one."""
    if node.precedence != SUM:
        return (Summand("+", node),)
    return tuple(map(Summand, ("+", *node.operators), node.operands))


def _sum(summands: tuple[Summand, ...]) -> Node:
    """Return the sum of one or more parts. A first part that is taken away is taken from the intercept."""
    if summands[0].sign == "-":
        summands = (Summand("+", Node("number", 0, "1")), *summands)
    first, *others = summands
    if not others:
        return first.node
    return Node("chain", 0, "", tuple(part.node for part in summands), tuple(part.sign for part in others))


def written(node: Node) -> str:
    """Return an expression as a user would type it, with backticks around the names that need them."""

    def as_typed(part: Node) -> Node:
        word = typed(part.word) if part.kind in ("name", "sloped") else part.word
        return replace(part, word=word, operands=tuple(map(as_typed, part.operands)))

    return spell(as_typed(node))


def _written_sum(summands: tuple[Summand, ...]) -> str:
    return written(_sum(summands)) if summands else ""


def _without(summands: tuple[Summand, ...], column: str) -> tuple[Summand, ...]:
    """Return what is left of a sum's parts once every term that is made of the column has gone."""
    pruned = ((summand.sign, _pruned(summand.node, column)) for summand in summands)
    return tuple(Summand(sign, node) for sign, node in pruned if node)


def _pruned(node: Node, column: str) -> Node | None:
    """Return the terms of a node that are not made of the column, or None if there are none."""
    if column not in _columns(node):
        return node
    if node.precedence == SUM:
        left = _without(_summands(node), column)
        return _sum(left) if left else None
    if node.kind == "brackets" and node.operands[0].precedence == TILDE:
        return _pruned_instrumented(node, column)
    if node.precedence not in (PRODUCT, INTERACTION, POWER):
        return None

    operands = [_pruned(operand, column) for operand in node.operands]
    kept = tuple(operand for operand in operands if operand)
    if len(kept) == len(operands):
        return replace(node, operands=kept)
    if set(node.operators) != {"*"} or not kept:  # Only a * b has terms that lack one of its sides.
        return None
    return kept[0] if len(kept) == 1 else replace(node, operands=kept, operators=node.operators[: len(kept) - 1])


def _pruned_instrumented(brackets: Node, column: str) -> Node | None:
    """Return what is left of [x ~ z]. A regressor that loses its last instrument becomes an ordinary one."""
    equation = brackets.operands[0]
    endogenous = _pruned(equation.operands[0], column)
    instruments = _pruned(equation.operands[1], column)
    if endogenous is None or instruments is None:
        return endogenous
    return replace(brackets, operands=(replace(equation, operands=(endogenous, instruments), operators=("~",)),))
