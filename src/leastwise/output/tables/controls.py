"""The rows of yes and no that tell a table's reader what else each model holds fixed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leastwise.design.design import INTERCEPT, Column
from leastwise.inference.margins.sizes import moments_of
from leastwise.model.model import Model
from leastwise.output.labels import Labels, effect_rows
from leastwise.output.markup import joined
from leastwise.output.side_by_side import Terms


class Control(NamedTuple):
    """An intercept, or a slope, for each combination of some columns' levels, whether dummies or absorbed."""

    factors: frozenset[str]
    slope_on: frozenset[str] = frozenset()  # the numbers that are multiplied; none for an intercept

    @staticmethod
    def of(column: Column) -> "Control":
        return Control(frozenset(dict(column.dummies)), frozenset(variable.name for variable in column.numbers))

    def spans(self, other: "Control") -> bool:
        """Effects for each state and year are effects for each year too."""
        return self.slope_on == other.slope_on and self.factors >= other.factors


def _controls(model: Model) -> Iterator[Control]:
    design = model.estimates.design
    yield from (Control.of(column) for column in design.regressors if column.dummies)
    for effect in design.formula.absorbed:
        yield Control(frozenset(effect.columns))
        yield from (Control(frozenset(effect.columns), frozenset([slope.name])) for slope in effect.slopes)


def _holds(model: Model, control: Control) -> bool:
    if any(held.spans(control) for held in _controls(model)):
        return True
    # A column of 0 and 1 is its own dummy.
    name, *others = control.factors
    return not others and not control.slope_on and name in model.estimates.terms and name in moments_of(model).binary


def _hidden(model: Model, terms: Terms, shown: Sequence[str]) -> list[Column]:
    """The regressors that have an estimate, and no row in the table."""
    seen = {INTERCEPT, *shown}
    estimated = model.summary.shown
    return [c for c in model.estimates.design.regressors if c.name in estimated and terms.spelling[c.name] not in seen]


def _absorbed(model: Model, labels: Labels) -> Iterator[tuple[Control, str]]:
    """The effects that the formula names, with their labels."""
    for effect in model.estimates.design.formula.absorbed:
        for slope, label in effect_rows(effect, labels) if effect.names else ():
            yield Control(frozenset(effect.columns), frozenset([slope] if slope else [])), label


def included(
    models: Sequence[Model], terms: Terms, shown: Sequence[str], labels: Labels
) -> list[tuple[str, list[str]]]:
    """The label and the answers for each hidden factor, for the other hidden regressors, and for each effect."""
    hidden = [_hidden(model, terms, shown) for model in models]
    dummies: dict[Control, str] = {}
    for column in (column for columns in hidden for column in columns):
        if column.term and column.dummies and Control.of(column) not in dummies:
            name = terms.spelling[column.term.name]
            other = "" if set(shown).isdisjoint(terms.members[name]) else "Other "
            dummies[Control.of(column)] = joined([other, labels.get(name, name), " dummies"])
    effects: dict[Control, str] = {}
    for model in models:
        for control, label in _absorbed(model, labels):
            effects.setdefault(control, label)

    def answers(control: Control) -> list[bool]:
        return [_holds(model, control) for model in models]

    rows = [(effects.get(control, label), answers(control)) for control, label in dummies.items()]
    hides_numbers = [any(not column.dummies for column in columns) for columns in hidden]
    if any(hides_numbers):
        rows.append(("Other regressors", hides_numbers))
    rows += [(label, answers(control)) for control, label in effects.items() if control not in dummies]
    return [(label, ["yes" if held else "no" for held in row]) for label, row in rows]
