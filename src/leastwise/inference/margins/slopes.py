"""Average slopes: of the fit in a column, or between its levels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.inference.margins.averages import Quantity
from leastwise.inference.margins.contrasts import absorbed_columns, averaged, contrasts_of, gathered, untested
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.settings import Columns
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.notes import note


def slopes(model: Model, of: Sequence[str], by: Sequence[str], at: object, level: float, data: object) -> Margins:
    model = expand_stored_products(model, *of, *by, *(at if isinstance(at, Mapping) else ()))
    columns, formula = Columns.of(model, by, data), model.estimates.design.formula
    names = [columns.named("of", name) for name in of] or columns.names
    changes = [(name, change) for name in names for change in columns.changes(name)]
    if not changes:
        raise LeastwiseError("The fit has no regressors that vary, and so no slopes.")
    settings, groups = columns.settings(at), columns.groups()
    quantities = [
        Quantity(setting.inputs.updated(change.to), change.column, change.against)
        for (_, change), setting in product(changes, settings)
    ]
    averages = averaged(columns, quantities, groups)
    keys = list(product(changes, settings, averages.groups))
    contrasts, notes = contrasts_of(model, [change.term for (_, change), _, _ in keys], averages.gradients, level)

    absorbed, rows = absorbed_columns(formula), []
    for ((name, change), setting, group), contrast in zip(keys, contrasts, strict=True):
        known = replace(untested(contrast), estimate=np.nan) if name in absorbed else contrast
        rows.append(Margin(change.term, group, setting.shown, known))
    if shared := [quoted(name) for name in names if name in absorbed]:
        template = "No slope for {terms}: the absorbed effects move with it too."
        notes.append(note("no margin", template, terms=listed(shared)))
    return gathered("slopes", formula.outcome.name, columns, settings, groups, rows, notes)
