"""A formula's tree becomes an outcome and a list of terms, by R's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.absorbed import Effect, absorbed_effects
from leastwise.formula.conditions import refuse_slips
from leastwise.formula.curves import Bands, bands, powers, spline_layout
from leastwise.formula.expressions import FACTOR_CALLS, Expression, expression
from leastwise.formula.parser import parse
from leastwise.formula.shifts import each_period, is_shift
from leastwise.formula.tree import COMPARISON, INTERACTION, OR, POWER, PRODUCT, SUM, TILDE, Node, error_at, spell

MAX_COLUMNS = 5_000

Role = Literal["exogenous", "endogenous", "instrument"]


@dataclass(frozen=True, eq=False)
class Variable:
    """One ingredient of a term: a column, a column read as levels, or an expression."""

    name: str
    value: Expression
    column: str | None = None  # set for a bare column and for C(column)
    factor: bool = False
    base: str | None = None
    bands: Bands | None = None  # that its column is made of
    spline: str | None = None  # that it is one column of

    @property
    def stem(self) -> str:
        """What the names of its dummies start with."""
        return self.bands.column if self.bands else self.name


@dataclass(frozen=True, eq=False)
class Term:
    variables: tuple[Variable, ...]
    role: Role = "exogenous"

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @property
    def families(self) -> set[str]:
        """The names that stand for all its columns, and for those of the other terms of a spline."""
        return {
            self.name,
            *(":".join(v.spline or getattr(v, name) for v in self.variables) for name in ("name", "stem")),
        }


class Study(NamedTuple):
    """The columns of an event study, which adds a term and three effects to its formula."""

    panel: str
    time: str
    first_treated: str
    never: str | None = None  # the value of `first_treated` for a unit that is never treated, if not a blank

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its three columns in the data."""
        return self.panel, self.time, self.first_treated


EVENT, CELL = "event", "cohort and period"  # the columns that it makes
EVENT_TAKEN = f"An event study names its own terms {quoted(EVENT)}. Rename the column of that name."


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcome: Expression
    intercept: bool
    terms: tuple[Term, ...]
    rest: tuple[str, ...] | None  # the columns that a dot stands for; None if there is no dot
    removed: tuple[str, ...]  # columns taken out by name
    self_crossed: tuple[Variable, ...]  # those that a product takes with themselves, which R's rules ignore
    absorbed: tuple[Effect, ...]  # They span the constant, so there is then no intercept.
    bar: int  # where the terms end in the text
    study: Study | None = None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @property
    def effect_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for effect in self.absorbed for column in effect.columns))

    @property
    def effect_slopes(self) -> tuple[Expression, ...]:
        return tuple(slope for effect in self.absorbed for slope in effect.slopes)

    def adding(self, terms: str) -> str:
        """The text with more terms."""
        return f"{self.text[: self.bar].rstrip()} + {terms} {self.text[self.bar :]}".rstrip()

    @property
    def instrumented(self) -> bool:
        return any(term.role != "exogenous" for term in self.terms)


def too_many_levels(name: str, count: int) -> LeastwiseError:
    return too_wide(f"{quoted(name)} has {count:,} levels. To absorb them, write it after a bar, as in y ~ x | {name}.")


def too_wide(what: str) -> LeastwiseError:
    return LeastwiseError(f"The design would pass the limit of {MAX_COLUMNS:,} columns: {what}")


# A term under construction is the set of its variables' positions. A dict keeps terms distinct and in order.
_Terms = dict[frozenset[int], Role]


class _Expansion:
    def __init__(self, text: str, outcome: Expression, rest: Sequence[str]) -> None:
        self.text = text
        self.rest = [name for name in rest if name not in outcome.numbers]
        self.has_dot = False
        self.intercept = True
        self.positions: dict[tuple[str, bool, str | None], int] = {}
        self.variables: list[Variable] = []
        self.removed: list[str] = []
        self.self_crossed: set[int] = set()
        self.work = 0

    def terms(self, node: Node, top: bool = False, sign: str = "+") -> _Terms:
        if node.kind == "number":
            if not top or float(node.word) not in (0, 1):
                advice = f"Put arithmetic in I(), and a column named {node.word[:20]} in `backticks`."
                raise error_at(self.text, node.at, f"A number is not a term. {advice}")
            self.intercept = (float(node.word) == 1) == (sign == "+")
            return {}
        if node.kind == "dot":
            self.has_dot = True
            return self.limited({self.single(Node("name", node.at, name)): "exogenous" for name in self.rest})
        if node.kind == "brackets":
            return self.instruments(node, top and sign == "+")
        if node.kind == "prefix" and node.word != "!":
            if node.word == "-" and node.operands[0].kind != "number":
                raise error_at(self.text, node.at, "There is nothing to take this term from. To negate it, use I().")
            return self.terms(node.operands[0], top, "+" if node.word == sign else "-")
        if node.precedence == SUM:
            return self.sum(node, top and sign == "+")
        if node.precedence in (PRODUCT, INTERACTION):
            return self.product(node)
        if node.kind == "call" and node.word == "poly":
            return {self.single(part): "exogenous" for part in powers(node, self.text)}
        if node.kind == "call" and node.word == "spline":
            return {self.position(variable): "exogenous" for variable in self.spline(node)}
        if is_shift(node):
            return self.limited({self.single(part): "exogenous" for part in each_period(node, self.text)})
        return {self.single(node): "exogenous"}

    def sum(self, node: Node, top: bool) -> _Terms:
        total: _Terms = {}
        for sign, operand in zip(("+", *node.operators), node.operands, strict=True):
            terms = self.terms(operand, top, sign)
            if sign == "-" and operand.kind == "name" and (self.has_dot or not terms.keys() & total.keys()):
                if not self.has_dot:
                    raise error_at(
                        self.text,
                        operand.at,
                        "This term is not in the formula, so it cannot be taken out. For a difference, use I(a - b).",
                    )
                self.removed.append(operand.word)
            for term, role in terms.items():
                if sign == "-":
                    total.pop(term, None)
                elif total.setdefault(term, role) != role:
                    if "endogenous" in (role, total[term]):
                        raise error_at(self.text, operand.at, "A regressor cannot be both endogenous and exogenous.")
                    total[term] = "exogenous"
            self.limited(total, len(terms))
        return total

    def product(self, node: Node) -> _Terms:
        if "/" in node.operators:
            raise error_at(self.text, node.at, "a / b is ambiguous. Write I(a / b) for a ratio, or a + a:b to nest.")
        left = self.terms(node.operands[0])
        for operand in node.operands[1:]:
            right = self.terms(operand)
            self.limited({}, len(left) * len(right))
            # (a + b) * (a + b) and x * . are R's ways to ask for every pair.
            if (len(left) == 1 or left != right) and all(part.kind != "dot" for part in node.operands):
                self.self_crossed |= set().union(*left) & set().union(*right)
            crossed: _Terms = {a | b: "exogenous" for a in left for b in right}
            left = self.limited(left | right | crossed if node.precedence == PRODUCT else crossed)
        return left

    def limited(self, terms: _Terms, work: int = 0) -> _Terms:
        self.work += work
        if len(terms) > MAX_COLUMNS or self.work > 40 * MAX_COLUMNS:
            raise too_wide("the formula has too many terms.")
        return terms

    def instruments(self, node: Node, top: bool) -> _Terms:
        inside = node.operands[0]
        if not top or inside.operators != ("~",):
            raise error_at(self.text, node.at, "Square brackets hold instruments, as in y ~ w + [x ~ z1 + z2].")
        endogenous, instruments = (self.terms(side) for side in inside.operands)
        if endogenous.keys() & instruments.keys():
            raise error_at(self.text, node.at, "A regressor cannot be its own instrument.")
        terms: _Terms = dict.fromkeys(endogenous, "endogenous")
        terms.update(dict.fromkeys(instruments, "instrument"))
        return terms

    def single(self, node: Node) -> frozenset[int]:
        return self.position(self.variable(node))

    def spline(self, call: Node) -> list[Variable]:
        inner, (layout, count, spelling) = expression(call.operands[0], self.text), spline_layout(call, self.text)
        if not inner.numbers:
            raise error_at(self.text, call.at, "This term uses no column of numbers.")
        whole, name, variables = (
            Node("call", call.at, "spline", (inner.node, layout)),
            f"spline({inner.name}, {spelling})",
            [],
        )
        for index in range(1, count + 1):
            node = Node("call", call.at, "basis", (whole, Node("number", call.at, str(index))))
            value = replace(inner, node=node, written=Node("name", call.at, f"{name}[{index}]"))
            variables.append(Variable(value.name, value, spline=name))
        return variables

    def position(self, variable: Variable) -> frozenset[int]:
        key = (spell(variable.value.node, backticks=True), variable.factor, variable.base)
        if key not in self.positions:
            self.positions[key] = len(self.variables)
            self.variables.append(variable)
        return frozenset((self.positions[key],))

    def variable(self, node: Node) -> Variable:
        if node.kind == "call" and node.word in FACTOR_CALLS:
            return self.factor(node)
        if node.kind == "call" and node.word == "cut":
            source = expression(node.operands[0], self.text)
            made = bands(node, source.node, self.text)
            return Variable(
                made.name,
                Expression(Node("name", node.at, made.name), (), (), source.shifts),
                made.name,
                True,
                bands=made,
            )
        if node.precedence == POWER and node.operands[0].kind in ("chain", "dot"):
            advice = "Write I((a + b)^2) for the square, or a * b for the interaction."
            raise error_at(self.text, node.at, f"A power of several terms is ambiguous. {advice}")
        if node.kind == "call" and node.word == "I" and len(node.operands) == 1:
            inner = node.operands[0]
            if inner.precedence == POWER and inner.operands[0].kind in ("name", "call"):
                node = inner
        elif node.kind in ("chain", "prefix") and node.precedence != POWER:
            node = Node("call", node.at, "I", (node,))
        value = expression(node, self.text)
        if not value.numbers and not value.compared:
            raise error_at(self.text, node.at, "This term uses no column.")
        return Variable(
            value.name, value, value.node.word if value.name == value.node.word and value.node.kind == "name" else None
        )

    def factor(self, call: Node) -> Variable:
        column, *options = call.operands
        value = expression(column, self.text) if is_shift(column) else Expression(column, (), ())
        column = value.node
        usage = error_at(self.text, call.at, f"Write {call.word}(column) or {call.word}(column, ref='level').")
        if column.kind != "name" or len(options) > 1:
            raise usage
        base = None
        for option in options:
            if option.operators != ("=",) or option.operands[0].word != "ref":
                raise usage
            level = option.operands[1]
            base = level.word if level.kind == "text" else spell(level)
        return Variable(column.word, Expression(column, (), (), value.shifts), column.word, factor=True, base=base)


def _studying(formula: Formula, study: Study) -> Formula:
    if EVENT in (
        *study.columns,
        *formula.outcome.numbers,
        *formula.effect_columns,
        *(n for v in formula.variables for n in (v.name, *v.value.numbers)),
    ):
        raise LeastwiseError(EVENT_TAKEN)
    event = Variable(EVENT, Expression(Node("name", 0, EVENT), (), ()), EVENT, factor=True)
    given = {effect.columns for effect in formula.absorbed}
    effects = [Effect((name,), (name,), ()) for name in (study.panel, study.time) if (name,) not in given]
    absorbed = (*effects, *formula.absorbed, Effect((), (CELL,), ()))
    return replace(formula, intercept=False, terms=(Term((event,)), *formula.terms), absorbed=absorbed, study=study)


def parse_formula(text: str, rest: Sequence[str] | None = None, study: Study | None = None) -> Formula:
    """`rest` is what a dot may stand for. A formula that comes with it has been accepted before, and maybe saved."""
    if not isinstance(text, str):
        parse(text, "formula")
    formula = _parse_formula(text, tuple(rest or ()), is_new=rest is None)
    if study:
        return _studying(formula, study)
    if not formula.terms and not formula.intercept and (rest or formula.rest is None):
        if formula.absorbed:
            raise LeastwiseError(
                "With absorbed effects a formula needs a regressor. For an effect's values, write C(g)."
            )
        raise LeastwiseError("The formula has no intercept and no regressor, so there is nothing to estimate.")
    return formula


@lru_cache(maxsize=16)  # A loop over groups or samples fits one formula again and again.
def _parse_formula(text: str, rest: tuple[str, ...], is_new: bool) -> Formula:
    tilde = "A formula needs a ~ between the outcome and the regressors, as in y ~ x + z."
    if text.strip() and "~" not in text:
        raise error_at(text, 0, tilde)
    root = parse(text, "formula")
    if root.precedence != TILDE:
        raise error_at(text, root.at, tilde)
    if len(root.operands) > 2:
        raise error_at(
            text,
            text.find("~", root.at + 1),
            "A formula has one ~. Instruments go in [x ~ z], as in y ~ w + [x ~ z] | g.",
        )
    left, right = root.operands
    absorbed: tuple[Effect, ...] = ()
    bar = right.at if right.precedence == OR else len(text)
    if right.precedence == OR:
        right, absorbed = right.operands[0], absorbed_effects(right.operands[1:], text)
    if right.precedence <= COMPARISON:
        raise error_at(text, right.at, "A comparison goes inside I(), as in I(x < 20).")
    if is_new:
        for arithmetic in (left, *(node for node in right.walk() if node.kind == "call")):
            refuse_slips(arithmetic, text)
    outcome = expression(left, text)
    if not outcome.numbers and not outcome.compared:
        raise error_at(text, left.at, "The outcome uses no column. Put a name that is a number in `backticks`.")
    expansion = _Expansion(text, outcome, rest)
    found = expansion.terms(right, top=True)
    terms = tuple(
        Term(tuple(expansion.variables[position] for position in sorted(term)), found[term])
        for term in sorted(found, key=len)
    )
    if any(term.name == outcome.name for term in terms):
        raise LeastwiseError(f"{quoted(outcome.name)} is on both sides of the formula. Take it out of the right side.")
    dot = tuple(rest) if expansion.has_dot else None
    crossed = tuple(expansion.variables[position] for position in sorted(expansion.self_crossed))
    return Formula(
        text,
        outcome,
        expansion.intercept and not absorbed,
        terms,
        dot,
        tuple(expansion.removed),
        crossed,
        absorbed,
        bar,
    )
