"""The mean of the outcome in the control group of each regressor that has one."""

from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Column
from leastwise.estimators.estimates import Estimation
from leastwise.sources.table import level_names

_FEWEST_ROWS = 2  # in a group whose mean is kept, since a saved model holds nothing of a single row


def control_key(column: Column) -> str:
    """Return the name that a regressor's control mean goes by. All the dummies of a factor share the factor's."""
    is_of_factor = len(column.dummies) == 1 and not column.numbers
    return column.dummies[0][0] if is_of_factor else column.name


def _is_zero_or_one(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _control_sums(base_codes: dict[str, int], positions: list[int], block: Block) -> Floats:
    """Return, for each factor and then each column, four sums: w y, w, rows, and values other than 0 and 1."""
    controls = [block.rows.codes[name] == code for name, code in base_codes.items()]
    controls += [block.columns[position] == 0 for position in positions]
    others = [False] * len(base_codes) + [not _is_zero_or_one(block.columns[position]) for position in positions]
    weights = block.total_weights_or_ones
    summands = np.array([weights * block.columns[-1], weights, block.frequencies])
    return np.column_stack([[summands @ is_control for is_control in controls], others])


def control_means_of(estimation: Estimation) -> dict[str, float]:
    """Return the outcome's weighted mean at each factor's base level, and where each column of 0 and 1 is 0."""
    problem = estimation.problem
    design = problem.design
    sample = problem.sample
    base_codes = {}
    products = []
    for position, column in enumerate(design.columns):
        if not column.term:
            continue
        name = control_key(column)
        if name == column.name:
            products.append(position)
        elif name not in base_codes:
            base = design.levels[name][design.base(column.term.variables[0])]
            base_codes[name] = level_names(sample.table.schema.labels[name]).index(base)
    # A few rows rule out most columns, and often the whole pass.
    binary = sample.on_first_rows(lambda block: [at for at in products if _is_zero_or_one(block.columns[at])])
    names = [*base_codes, *(design.columns[position].name for position in binary)]
    if not names:
        return {}
    sums = sample.total(partial(_control_sums, base_codes, binary))
    return {
        name: total / weight if rows >= _FEWEST_ROWS else np.nan
        for name, (total, weight, rows, others) in zip(names, sums.tolist(), strict=True)
        if not others
    }
