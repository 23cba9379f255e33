"""A formula's text becomes an outcome and a list of terms, by R's rules.

a + b has the terms of both, and a - b those of a that b lacks. a:b has the product of each term of a with each term of
b, and a * b is a + b + a:b. A variable times itself is that variable.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.absorbed import Effect, parse_effects
from leastwise.formula.conditions import refuse_slips
from leastwise.formula.expressions import Expression, expression
from leastwise.formula.parser import parse
from leastwise.formula.study import CELL, EVENT, EVENT_TAKEN, Study
from leastwise.formula.terms import MAX_COLUMNS, Formula, Role, Term, Variable, too_wide
from leastwise.formula.tree import COMPARISON, INTERACTION, OR, PRODUCT, SUM, TILDE, Node, error_at, spell
from leastwise.formula.variables import read_variables

# Terms that may be formed on the way, since a formula can make a great many and take them out again.
_MOST_WORK = 40 * MAX_COLUMNS

# A term under construction is the set of its variables' positions. A dict keeps terms distinct and in order.
_Terms = dict[frozenset[int], Role]


def parse_formula(text: str, rest: Sequence[str] | None = None, study: Study | None = None) -> Formula:
    """Return the parsed formula, with the term and the effects of any event study.

    `rest` is what a dot may stand for. A formula that comes with it has been accepted before, and maybe saved.
    """
    if not isinstance(text, str):
        parse(text, "formula")  # It refuses in words what the cache could not even hash.
    formula = _parse_formula(text, tuple(rest or ()), is_new=rest is None)
    if study:
        return _add_event_study(formula, study)

    has_unfilled_dot = formula.rest is not None and not rest
    if formula.terms or formula.intercept or has_unfilled_dot:
        return formula
    if formula.absorbed:
        raise LeastwiseError("With absorbed effects a formula needs a regressor. For an effect's values, write C(g).")
    raise LeastwiseError("The formula has no intercept and no regressor, so there is nothing to estimate.")


@lru_cache(maxsize=16)  # A loop over groups or samples fits one formula again and again.
def _parse_formula(text: str, rest: tuple[str, ...], is_new: bool) -> Formula:
    left, right = _parse_sides(text)
    absorbed: tuple[Effect, ...] = ()
    bar = len(text)
    if right.precedence == OR:
        bar = right.at
        absorbed = parse_effects(right.operands[1:], text)
        right = right.operands[0]
    if right.precedence <= COMPARISON:
        raise error_at(text, right.at, "A comparison goes inside I(), as in I(x < 20).")
    if is_new:
        calls = [node for node in right.walk() if node.kind == "call"]
        for arithmetic in (left, *calls):
            refuse_slips(arithmetic, text)

    outcome = expression(left, text)
    if not outcome.numbers and not outcome.compared:
        raise error_at(text, left.at, "The outcome uses no column. Put a name that is a number in `backticks`.")
    expansion = _TermExpansion(text, outcome, rest)
    terms = expansion.list_terms(right)
    if any(term.name == outcome.name for term in terms):
        raise LeastwiseError(f"{quoted(outcome.name)} is on both sides of the formula. Take it out of the right side.")
    return Formula(
        text=text,
        outcome=outcome,
        intercept=expansion.has_intercept and not absorbed,
        terms=terms,
        rest=rest if expansion.has_dot else None,
        removed=tuple(expansion.removed),
        self_crossed=expansion.variables_at(expansion.self_crossed),
        absorbed=absorbed,
        bar=bar,
    )


def _parse_sides(text: str) -> tuple[Node, Node]:
    """Return the trees to the left and to the right of the ~."""
    no_tilde = "A formula needs a ~ between the outcome and the regressors, as in y ~ x + z."
    if text.strip() and "~" not in text:
        raise error_at(text, 0, no_tilde)
    root = parse(text, "formula")
    if root.precedence != TILDE:
        raise error_at(text, root.at, no_tilde)
    left, right, *others = root.operands
    if others:
        second_tilde = text.find("~", root.at + 1)
        message = "A formula has one ~. Instruments go in [x ~ z], as in y ~ w + [x ~ z] | g."
        raise error_at(text, second_tilde, message)
    return left, right


def _add_event_study(formula: Formula, study: Study) -> Formula:
    """Return the formula with a factor for event time, and with effects for the unit, the period and their cell."""
    taken = {*study.columns, *formula.outcome.numbers, *formula.effect_columns}
    for variable in formula.variables:
        taken |= {variable.name, *variable.value.numbers}
    if EVENT in taken:
        raise LeastwiseError(EVENT_TAKEN)

    column = Expression(Node("name", 0, EVENT), numbers=(), compared=())
    event = Variable(EVENT, column, column=EVENT, factor=True, has_named_levels=True)
    given = {effect.columns for effect in formula.absorbed}
    two_way = [
        Effect(names=(name,), columns=(name,), slopes=()) for name in (study.panel, study.time) if (name,) not in given
    ]
    cells = [] if study.pooled else [Effect(names=(), columns=(CELL,), slopes=())]
    return replace(
        formula,
        intercept=False,
        terms=(Term((event,)), *formula.terms),
        absorbed=(*two_way, *formula.absorbed, *cells),
        study=study,
    )


class _TermExpansion:
    """The expansion of one formula's right side, and what is learnt on the way."""

    def __init__(self, text: str, outcome: Expression, rest: Sequence[str]) -> None:
        self.has_dot = False
        self.has_intercept = True
        self.removed: list[str] = []
        self.self_crossed: set[int] = set()
        self._text = text
        self._rest = [name for name in rest if name not in outcome.numbers]
        self._variables: list[Variable] = []  # in the order in which they first appear
        self._positions: dict[tuple[str, bool, str | None], int] = {}
        self._work = 0

    def list_terms(self, root: Node) -> tuple[Term, ...]:
        """Return the terms of the right side, with those of fewer variables first."""
        roles = self._expand(root, is_top=True)
        return tuple(Term(self.variables_at(term), roles[term]) for term in sorted(roles, key=len))

    def variables_at(self, positions: Iterable[int]) -> tuple[Variable, ...]:
        """Return the variables at these positions, in the formula's order."""
        return tuple(self._variables[position] for position in sorted(positions))

    def _expand(self, node: Node, is_top: bool = False, sign: str = "+") -> _Terms:
        """Return a node's terms. Only a summand of the whole right side `is_top`, and `sign` stands before it."""
        if node.kind == "number":
            self._set_intercept(node, is_top, sign)
            return {}
        if node.kind == "dot":
            self.has_dot = True
            return self._main_effects(Node("name", node.at, name) for name in self._rest)
        if node.kind == "brackets":
            return self._expand_instruments(node, is_top and sign == "+")
        if node.kind == "prefix" and node.word != "!":
            operand = node.operands[0]
            if node.word == "-" and operand.kind != "number":
                raise error_at(self._text, node.at, "There is nothing to take this term from. To negate it, use I().")
            return self._expand(operand, is_top, "+" if node.word == sign else "-")
        if node.precedence == SUM:
            return self._expand_sum(node, is_top and sign == "+")
        if node.precedence in (PRODUCT, INTERACTION):
            return self._expand_product(node)
        return self._main_effects([node])

    def _set_intercept(self, number: Node, is_top: bool, sign: str) -> None:
        """Take + 1 and - 0 to ask for an intercept, and + 0 and - 1 for none."""
        value = float(number.word)
        if not is_top or value not in (0, 1):
            advice = f"Put arithmetic in I(), and a column named {number.word[:20]} in `backticks`."
            raise error_at(self._text, number.at, f"A number is not a term. {advice}")
        self.has_intercept = value == 1 if sign == "+" else value == 0

    def _main_effects(self, nodes: Iterable[Node]) -> _Terms:
        """Return a term for each variable that these nodes stand for."""
        terms: _Terms = {}
        for node in nodes:
            for variable in read_variables(node, self._text):
                terms[frozenset([self._register(variable)])] = "exogenous"
        self._check_size(terms)
        return terms

    def _register(self, variable: Variable) -> int:
        """Return the variable's position, which is the same each time that it is written."""
        key = (spell(variable.value.node, backticks=True), variable.factor, variable.base)
        if key not in self._positions:
            self._positions[key] = len(self._variables)
            self._variables.append(variable)
        return self._positions[key]

    def _expand_sum(self, node: Node, is_top: bool) -> _Terms:
        total: _Terms = {}
        for sign, operand in zip(("+", *node.operators), node.operands, strict=True):
            terms = self._expand(operand, is_top, sign)
            if sign == "+":
                self._add(total, terms, operand)
            else:
                self._subtract(total, terms, operand)
            self._work += len(terms)
            self._check_size(total)
        return total

    def _add(self, total: _Terms, terms: _Terms, operand: Node) -> None:
        """Add the operand's terms to the total. A term that is both a regressor and an instrument is exogenous."""
        for term, role in terms.items():
            earlier_role = total.setdefault(term, role)
            if earlier_role == role:
                continue
            if "endogenous" in (role, earlier_role):
                raise error_at(self._text, operand.at, "A regressor cannot be both endogenous and exogenous.")
            total[term] = "exogenous"

    def _subtract(self, total: _Terms, terms: _Terms, operand: Node) -> None:
        """Take the operand's terms out of the total."""
        if operand.kind == "name":
            if self.has_dot:
                self.removed.append(operand.word)
            elif total.keys().isdisjoint(terms):
                message = "This term is not in the formula, so it cannot be taken out. For a difference, use I(a - b)."
                raise error_at(self._text, operand.at, message)
        for term in terms:
            total.pop(term, None)

    def _expand_product(self, node: Node) -> _Terms:
        if "/" in node.operators:
            raise error_at(self._text, node.at, "a / b is ambiguous. Write I(a / b) for a ratio, or a + a:b to nest.")
        first, *others = node.operands
        has_dot = any(operand.kind == "dot" for operand in node.operands)
        left = self._expand(first)
        for operand in others:
            right = self._expand(operand)
            self._work += len(left) * len(right)
            self._check_size(left)  # before the work is done
            # (a + b) * (a + b) and x * . are R's ways to ask for every pair.
            asks_for_pairs = has_dot or (len(left) > 1 and left == right)
            if not asks_for_pairs:
                self.self_crossed |= set().union(*left) & set().union(*right)
            crossed: _Terms = {one | other: "exogenous" for one in left for other in right}
            left = left | right | crossed if node.precedence == PRODUCT else crossed
            self._check_size(left)
        return left

    def _expand_instruments(self, brackets: Node, is_top: bool) -> _Terms:
        """Return the terms of [x ~ z], of which x is endogenous and z is an instrument."""
        inside = brackets.operands[0]
        if not is_top or inside.operators != ("~",):
            raise error_at(self._text, brackets.at, "Square brackets hold instruments, as in y ~ w + [x ~ z1 + z2].")
        left, right = inside.operands
        endogenous = self._expand(left)
        instruments = self._expand(right)
        if endogenous.keys() & instruments.keys():
            raise error_at(self._text, brackets.at, "A regressor cannot be its own instrument.")
        terms: _Terms = dict.fromkeys(endogenous, "endogenous")
        terms.update(dict.fromkeys(instruments, "instrument"))
        return terms

    def _check_size(self, terms: _Terms) -> None:
        if len(terms) > MAX_COLUMNS or self._work > _MOST_WORK:
            raise too_wide("the formula has too many terms.")
