"""What a table says of base levels: which they are, and the outcome's mean in the control group."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leastwise.design.design import Column
from leastwise.errors import LeastwiseError, quoted
from leastwise.formula.study import EVENT
from leastwise.model.control_means import control_key
from leastwise.model.model import Model
from leastwise.output.column_parts import parts_of
from leastwise.output.labels import Labels
from leastwise.output.markup import joined
from leastwise.output.side_by_side import Terms
from leastwise.output.tables.columns import TableColumn


def _shown_regressors(column: TableColumn, terms: Terms, shown: Sequence[str]) -> list[Column]:
    """Return the regressors behind a column's rows, in the table's order and without the intercept."""
    regressors = {terms.spelling[regressor.name]: regressor for regressor in column.model.estimates.design.regressors}
    row_terms = column.row_terms
    names = shown if row_terms is None else [row_terms[name] for name in shown if name in row_terms]
    return [regressors[name] for name in dict.fromkeys(names) if name in regressors and regressors[name].term]


def _level_label(model: Model, factor: str, labels: Labels) -> str:
    """Return the user's label for a factor's base level, or else the level."""
    design = model.estimates.design
    variable = next(variable for variable in design.formula.variables if variable.name == factor)
    level = design.levels[factor][design.base(variable)]
    return labels.get(variable.dummy_name(level), level)


def base_level_sentences(column: TableColumn, terms: Terms, shown: Sequence[str], labels: Labels) -> Iterator[str]:
    """Yield a sentence for each factor whose shown dummies are differences from a level that has none."""
    model = column.model
    design = model.estimates.design
    stems = {}
    for regressor in _shown_regressors(column, terms, shown):
        kin = [other for other in design.regressors if other.term is regressor.term] if regressor.dummies else []
        for part in parts_of(design, regressor):
            variable = part.variable
            if part.level is None or variable.has_named_levels or variable.name in stems:
                continue
            base = (variable.name, design.base(variable))
            if not any(base in other.dummies for other in kin):
                stems[variable.name] = variable.stem
    for factor, stem in stems.items():
        yield joined(["The base level of ", labels.get(stem, stem), " is ", _level_label(model, factor, labels), "."])


class ControlMean(NamedTuple):
    """The outcome's mean in the control group, and the sentence that says which rows those are."""

    value: float
    sentence: str


def control_mean(column: TableColumn, terms: Terms, shown: Sequence[str], labels: Labels) -> ControlMean:
    """Return the outcome's mean at the base level of a column's first shown term, which must be 0/1 or a factor."""
    model = column.model
    if model.live is None and model.known.control_means is None:
        return ControlMean(math.nan, "A model that an earlier release saved has no control mean.")
    first = next(iter(_shown_regressors(column, terms, shown)), None)
    means = model.verified(model.known.control_means is None).control_means
    if first is None or control_key(first) not in means:
        what = f"{quoted(first.name)} is neither" if first else "there is none"
        raise LeastwiseError(
            f"mean_control needs a first term that is 0 or 1, or a factor, and {what}. Put the treatment first with "
            "keep= or order=.",
            option="stats",
        )
    name = control_key(first)
    if name == first.name:
        rows = joined(["where ", labels.get(name, name), " is 0"])
    elif model.study and name == EVENT:
        rows = "in the rows that have no term of the study"
    else:
        rows = joined(["where ", labels.get(name, name), " is ", _level_label(model, name, labels)])
    return ControlMean(means[name], joined(["The control mean is that of the outcome ", rows, "."]))
