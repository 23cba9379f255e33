"""Pearson's correlations among k columns, each from the rows that have both columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.descriptive.variables import formula_of, number_variables, parse_variable
from leastwise.design.block import ones
from leastwise.design.inputs import Sampling, open_formulas
from leastwise.design.problem import Plan
from leastwise.design.sample import Passes
from leastwise.design.selection import RowCounts, Selection
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Span
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note
from leastwise.sources import Reading

MOST_CORRELATED = 500
_WIDTH_PER_COLUMN = 8  # A block's working arrays are several times as wide as its columns, so it gets fewer rows.
_ROUNDING_SHARE = 1e-13  # A column is constant if centring leaves no more than this share of its squares.


class CorrelationMatrix(NamedTuple):
    """The correlations among some columns."""

    columns: tuple[str, ...]
    values: Floats  # k × k, with NaN where a column is constant in the rows that a pair shares
    rows: Floats  # k × k: how many rows have both columns
    notes: tuple[Note, ...]


def correlations(data: Any, columns: Sequence[str], where: str | None, reading: Reading) -> CorrelationMatrix:
    """Return the correlations among these columns, or with none named, among all the columns of numbers."""
    sampling = Sampling(where)
    variables = [parse_variable(f"`{name.strip('`')}`") for name in columns]  # Each is a name, and never a call.
    opened = open_formulas([formula_of(variables, every_column=not variables)], data, sampling, reading, None)
    schema = opened.table.schema
    if columns:
        names = [name.strip("`") for name in dict.fromkeys(columns)]
    else:
        names = [variable.name for variable in number_variables(schema, (), sampling)]
    for name in names:
        if name not in schema.rounding:
            raise LeastwiseError(
                f"{quoted(name)} holds levels, and a correlation needs numbers. Try describe with by=."
            )
    if not 2 <= len(names) <= MOST_CORRELATED:
        raise LeastwiseError(f"Correlations take 2 to {MOST_CORRELATED} columns of numbers, not {len(names):,}.")

    # The plan has no columns of its own, so it drops no row for a missing value.
    plan = Plan.of(formula_of([]), opened, sampling)
    read_block = partial(_read_with_gaps, plan.selection, names)
    passes: Passes[Floats] = Passes(opened.table, opened.executor, read_block, _WIDTH_PER_COLUMN * len(names))
    with np.errstate(all="ignore"):
        # Sums are taken about a value of each column, so that a large mean does not swamp its spread.
        origins = passes.on_first_rows(_first_finite_values)
        rows, sums, squares, products = passes.total(partial(_pairwise_sums, origins))
        centred_squares = squares - sums**2 / rows
        centred_squares = np.where(centred_squares > _ROUNDING_SHARE * squares, centred_squares, np.nan)
        centred_products = products - sums * sums.T / rows
        values = np.clip(centred_products / np.sqrt(centred_squares * centred_squares.T), -1, 1)
    return CorrelationMatrix(tuple(names), values, rows, plan.notes)


def _read_with_gaps(
    selection: Selection, names: Sequence[str], span: Span, known: RowCounts | None
) -> tuple[RowCounts, Any]:
    """Return a span's counts of rows, and its selected rows as a k × n array with NaN where missing, or else None."""
    row_counts, rows = selection(span, known)
    values = np.array([span.partition.numbers[name](span.start, span.stop) for name in names])
    if not rows.size:
        return row_counts, None
    if rows.kept is not None:
        values = values[:, rows.kept]
    return row_counts, values


def _first_finite_values(values: Floats) -> Floats:
    """Return the first finite value in each column of a k × n block, or 0 if it has none."""
    first_finite = np.isfinite(values).argmax(axis=1)
    return np.nan_to_num(values[np.arange(len(values)), first_finite], posinf=0, neginf=0)


def _pairwise_sums(origins: Floats, values: Floats) -> Floats:
    """Return four k × k matrices of sums over the rows that have both xᵢ and xⱼ: Σ 1, Σ xᵢ, Σ xᵢ² and Σ xᵢ xⱼ.

    With dᵢ for the dummy of xᵢ being present, and 0 in the gaps of xᵢ, these are dᵢ'dⱼ, xᵢ'dⱼ, (xᵢ²)'dⱼ and xᵢ'xⱼ. So
    all four are parts of one Gram matrix.
    """
    values = values - origins[:, None]
    k, n = values.shape
    dummies = [ones(n)]  # The columns with no gaps share this one.
    dummy_places = np.zeros(k, np.intp)
    for index in np.flatnonzero(np.isnan(values.sum(axis=1))):
        is_missing = np.isnan(values[index])
        values[index][is_missing] = 0.0
        dummy_places[index] = len(dummies)
        dummies.append(1.0 - is_missing)
    value_places = len(dummies) + np.arange(k)
    square_places = value_places + k

    gram = kernels.gram(MappedRows.of([*dummies, *values, *np.square(values)]))
    rows = gram[np.ix_(dummy_places, dummy_places)]
    sums = gram[np.ix_(value_places, dummy_places)]
    squares = gram[np.ix_(square_places, dummy_places)]
    products = gram[np.ix_(value_places, value_places)]
    return np.array([rows, sums, squares, products])
