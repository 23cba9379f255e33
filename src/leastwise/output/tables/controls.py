"""The rows of yes and no that tell a table's reader what else each model holds fixed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from leastwise.design.design import INTERCEPT, Column
from leastwise.inference.margins.moments import moments_of
from leastwise.model.model import Model
from leastwise.output.labels import Labels, effect_rows
from leastwise.output.markup import joined
from leastwise.output.side_by_side import Terms
from leastwise.output.tables.columns import TableColumn


class Control(NamedTuple):
    """An intercept, or a slope, for each combination of some columns' levels, whether dummies or absorbed."""

    factors: frozenset[str]
    slope_on: frozenset[str] = frozenset()  # the numbers that are multiplied; none for an intercept

    @staticmethod
    def of(column: Column) -> "Control":
        """Return the control that a dummy, or its product with numbers, is a part of."""
        factors = frozenset(name for name, _ in column.dummies)
        return Control(factors, frozenset(variable.name for variable in column.numbers))

    def spans(self, other: "Control") -> bool:
        """Return whether it includes the other, as effects for each state and year include those for each year."""
        return self.slope_on == other.slope_on and self.factors >= other.factors


def _controls(model: Model) -> Iterator[Control]:
    """Yield all that a model controls for, by dummies or by absorbed effects."""
    design = model.estimates.design
    for column in design.regressors:
        if column.dummies:
            yield Control.of(column)
    for effect in design.formula.absorbed:
        factors = frozenset(effect.columns)
        yield Control(factors)
        for slope in effect.slopes:
            yield Control(factors, frozenset([slope.name]))


def _holds_fixed(model: Model, control: Control) -> bool:
    """Return whether the model holds this control fixed, under any spelling."""
    if any(held.spans(control) for held in _controls(model)):
        return True
    name, *others = control.factors
    if others or control.slope_on:
        return False
    return name in model.estimates.terms and name in moments_of(model).binary  # A column of 0 and 1 is its own dummy.


def _hidden_regressors(table_column: TableColumn, terms: Terms, shown: Sequence[str]) -> list[Column]:
    """Return the regressors that have an estimate, and no row in the table. A slope is a row for all that it moves."""
    model = table_column.model
    not_hidden = {INTERCEPT, *shown}
    if table_column.result is not None:
        moved = table_column.columns_behind(shown)
        for column in model.estimates.design.regressors:
            if moved.issuperset([*column.inputs, *(name for name, _ in column.dummies)]):
                not_hidden.add(terms.spelling[column.name])
    estimated = model.summary.shown
    return [
        column
        for column in model.estimates.design.regressors
        if column.name in estimated and terms.spelling[column.name] not in not_hidden
    ]


def _dummy_labels(hidden: Iterable[Column], terms: Terms, shown: Sequence[str], labels: Labels) -> dict[Control, str]:
    """Return a label for each factor that has hidden dummies."""
    dummies: dict[Control, str] = {}
    for column in hidden:
        if column.term and column.dummies and Control.of(column) not in dummies:
            name = terms.spelling[column.term.name]
            other = "" if set(shown).isdisjoint(terms.members.get(name, ())) else "Other "
            dummies[Control.of(column)] = joined([other, labels.get(name, name), " dummies"])
    return dummies


def _effect_labels(models: Sequence[Model], labels: Labels) -> dict[Control, str]:
    """Return a label for each absorbed effect that a formula names."""
    effects: dict[Control, str] = {}
    for model in models:
        for effect in model.estimates.design.formula.absorbed:
            if not effect.names:
                continue
            for slope, label in effect_rows(effect, labels):
                control = Control(frozenset(effect.columns), frozenset([slope] if slope else []))
                effects.setdefault(control, label)
    return effects


def control_rows(
    columns: Sequence[TableColumn], terms: Terms, shown: Sequence[str], labels: Labels
) -> list[tuple[str, list[str]]]:
    """Return a label and each model's answer: for each hidden factor, the other hidden regressors, and each effect."""
    models = [column.model for column in columns]
    hidden = [_hidden_regressors(column, terms, shown) for column in columns]
    dummies = _dummy_labels(chain(*hidden), terms, shown, labels)
    effects = _effect_labels(models, labels)

    def answers(control: Control) -> list[bool]:
        return [_holds_fixed(model, control) for model in models]

    # A factor that one model has as dummies and another absorbs has one row, under the effect's label.
    rows = [(effects.get(control, label), answers(control)) for control, label in dummies.items()]
    hides_numbers = [any(not column.dummies for column in of_model) for of_model in hidden]
    if any(hides_numbers):
        rows.append(("Other regressors", hides_numbers))
    rows += [(label, answers(control)) for control, label in effects.items() if control not in dummies]
    return [(label, ["yes" if held else "no" for held in row]) for label, row in rows]
