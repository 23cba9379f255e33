"""Average slopes of the outcome's mean: its derivative by a column, or its differences between a column's levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.links import IDENTITY
from leastwise.inference.margins.averages import Quantity, average
from leastwise.inference.margins.contrasts import (
    NO_ERRORS,
    absorbed_columns,
    contrasts_of,
    gather_margins,
    notes_on_effects,
    untested,
)
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.regressors import regressor_variables
from leastwise.inference.margins.settings import InputColumns
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.notes import note


class _Slope(NamedTuple):
    """What one row of the table measures, before any settings or groups."""

    column: str
    term: str  # as it is printed
    quantity: Quantity


def slopes(model: Model, of: Sequence[str], by: Sequence[str], at: object, level: float, data: object) -> Margins:
    """Return the average slopes in the columns `of`, or in every input, at each setting and in each group."""
    model.refuse_if_conditional("Average slopes")
    set_columns = at if isinstance(at, Mapping) else ()
    model = expand_stored_products(model, *of, *by, *set_columns)
    formula = model.estimates.design.formula
    link = model.estimates.link
    columns = InputColumns.of(model, by, data)
    names = [columns.named("of", name) for name in of] or columns.names
    wanted = [slope for name in names for slope in _slopes_in(columns, name)]
    if not wanted:
        raise LeastwiseError("The fit has no regressors that vary, and so no slopes.")
    settings = columns.settings(at)
    groups = columns.groups()
    quantities = [
        replace(slope.quantity, at=setting.inputs.updated(slope.quantity.at))
        for slope, setting in product(wanted, settings)
    ]

    # Under any link but the identity, a slope depends on the absorbed effects, whose variance is not always found.
    needs_effects = bool(formula.absorbed) and not link.is_identity
    averages = average(columns, quantities, groups, link, with_effects=needs_effects)
    lacks_errors = needs_effects and averages.effect_variances is None
    if lacks_errors:  # Whether a slope is identified then depends only on the regressors that it moves.
        averages = averages._replace(gradients=average(columns, quantities, groups, IDENTITY).gradients)
    cells = list(product(wanted, settings, averages.groups))
    contrasts, notes = contrasts_of(model, [slope.term for slope, _, _ in cells], averages, level)
    if needs_effects and not lacks_errors:
        notes += notes_on_effects(model, columns)
    if lacks_errors:
        contrasts = list(map(untested, contrasts))
        notes = [*(remark for remark in notes if remark.kind == "no margin"), NO_ERRORS]

    absorbed = absorbed_columns(formula)
    rows = []
    for (slope, setting, group), contrast in zip(cells, contrasts, strict=True):
        shown = replace(untested(contrast), estimate=np.nan) if slope.column in absorbed else contrast
        rows.append(Margin(slope.term, group, setting.shown, shown))
    without_slope = [quoted(name) for name in names if name in absorbed]
    if without_slope:
        template = "No slope for {terms}: the absorbed effects change with it too, so it cannot change alone."
        notes.append(note("no margin", template, terms=listed(without_slope)))
    return gather_margins("slopes", formula.outcome.name, columns, settings, groups, rows, notes)


def _slopes_in(columns: InputColumns, name: str) -> Iterator[_Slope]:
    """Yield a column's slopes: each level against the base, 1 against 0 for a dummy, or else the derivative."""
    if columns.has_levels(name):
        yield from _against_base_level(columns, name)
    elif columns.is_binary(name):
        one = columns.setting(name, 1).inputs
        zero = columns.setting(name, 0).inputs
        yield _Slope(name, name, Quantity(one, against=zero))
    else:
        yield _Slope(name, name, Quantity(slope_in=name))


def _against_base_level(columns: InputColumns, name: str) -> Iterator[_Slope]:
    """Yield each level's difference from the base, which is the first for a column that is only compared with text."""
    design = columns.regressors.design
    factors = (variable for variable in regressor_variables(design) if design.is_factor(variable))
    factor = next((variable for variable in factors if variable.name == name), None)
    stem = factor.stem if factor else name
    levels = list(columns.levels(name))
    base_level = design.levels[name][design.base(factor)] if factor else levels[0]
    levels.remove(base_level)
    base = columns.setting(name, base_level).inputs
    for level in levels:
        yield _Slope(name, f"{stem}[{level}]", Quantity(columns.setting(name, level).inputs, against=base))
