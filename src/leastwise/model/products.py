"""Regressors that are stored as the square or the product of others, as expersq is of exper.

They are looked for in a few hundred rows, and then confirmed in all. Here `rows` maps a column's name to its values.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.reduction import Reduction
from leastwise.model.predictive import thinning
from leastwise.sources.table import level_codes

_ROWS = 400  # that are searched
_MOST_COLUMNS = 60  # that are searched
_SPARE_ROWS = 4  # beyond the number of columns. In fewer rows, any column would be spanned.
_SAFE_WIDTHS = (1e-50, 1e50)  # of a column's range, within which its fourth power is a number
_ROUNDING = 2e-6  # of a column's largest value: single precision, or six digits
_SPANNED = 1e-6  # the share of a product's sum of squares that may lie outside the columns' span
_LEAST_SLOPE = 1e-3  # of a product on the standardised column that it is taken to be
_FURTHEST_ORIGIN = 1.5  # from a column's mean, in widths of its range


class Product(NamedTuple):
    """scale × (left − left_origin) × (right − right_origin) + offset; or left × the dummy for a `level` of right.

    It is saved.
    """

    left: str
    right: str
    scale: float = 1.0
    left_origin: float = 0.0
    right_origin: float = 0.0
    offset: float = 0.0
    level: int | None = None

    def of(self, rows: Mapping[str, Floats]) -> Floats:
        """Return the product's value in these rows, where a factor's column holds the positions of its levels."""
        right = rows[self.right] - self.right_origin if self.level is None else rows[self.right] == self.level
        return self.scale * (rows[self.left] - self.left_origin) * right + self.offset


def products_of(estimation: Estimation) -> dict[str, Product]:
    """Return the regressors of a fit that are products of others, by name."""
    design = estimation.estimates.design
    sample = estimation.problem.sample
    names = _bare_columns(estimation.estimates)
    if len(names) < 2:
        return {}
    main_effects = (term.variables[0] for term in design.formula.terms if len(term.variables) == 1)
    factors = [
        main.name for main in main_effects if design.is_factor(main) and not main.bands and main.name not in names
    ]
    labels = sample.table.schema.labels
    lookups = {name: np.array(level_codes(labels[name], design.levels[name]), np.float64) for name in factors}
    is_picked = thinning(sample.row_counts.rows, _ROWS)

    def columns(block: Block) -> Mapping[str, Floats]:
        levels = {name: lookup[block.rows.codes[name]] for name, lookup in lookups.items()}
        return {name: block.rows.numbers[name] for name in names} | levels

    def pick(block: Block) -> list[Floats]:
        picked = np.flatnonzero(is_picked(block))
        return [np.array([column[picked] for column in columns(block).values()])]

    table: Floats = np.hstack(sample.over_rows(Reduction(pick)))
    rows = {name: column for name, column in zip(names, table[: len(names)], strict=True) if _is_searchable(column)}
    if len(rows) < 2 or table.shape[1] < len(rows) + _SPARE_ROWS:
        return {}

    products = _products_of_numbers(rows)
    interactions = (term for term in design.formula.terms if len(term.variables) > 1)
    interacted = {variable.name for term in interactions for variable in term.variables}
    for name, product in _products_with_levels(rows, dict(zip(factors, table[len(names) :], strict=True))):
        is_part = any(name in (other.left, other.right) for other in products.values())
        if not (name in products or product.left in products or name in interacted or is_part):
            products[name] = product
    return _confirmed(sample, columns, products) if products else {}


def _bare_columns(estimates: Estimates) -> list[str]:
    """Return the data's columns of numbers that the regressors use as they stand, unless they were aliased."""
    variables = (variable for regressor in estimates.design.regressors for variable in regressor.numbers)
    bare = dict.fromkeys(variable.name for variable in variables if variable.column and not variable.value.shifts)
    aliased = estimates.aliased
    return [name for name in bare if name not in aliased][:_MOST_COLUMNS]


def _is_searchable(column: Floats) -> bool:
    narrowest, widest = _SAFE_WIDTHS
    return bool(len(column) and narrowest < np.ptp(column) < widest)


def _confirmed(
    sample: Sample, columns: Callable[[Block], Mapping[str, Floats]], products: Mapping[str, Product]
) -> dict[str, Product]:
    """Return those of the products that match their columns in every row, to within rounding."""

    def largest_miss_and_size(block: Block) -> Floats:
        rows = columns(block)
        pairs = ([product.of(rows) - rows[name], rows[name]] for name, product in products.items())
        return np.array([np.abs(pair).max(axis=1) for pair in pairs])

    largest: Floats = sample.over_rows(Reduction(largest_miss_and_size, np.maximum))
    confirmed = (name for name, (miss, size) in zip(products, largest, strict=True) if miss <= _ROUNDING * size)
    return {name: products[name] for name in confirmed}


def _products_of_numbers(rows: Mapping[str, Floats]) -> dict[str, Product]:
    """Return the columns that seem to be the product of two others.

    A column is the product of two if their product lies in its span with theirs and a constant's.
    """
    names = list(rows)
    values = np.array(list(rows.values()))
    values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    is_dummy = [len(np.unique(column)) <= 2 for column in values]  # whose square is only itself again
    all_pairs = combinations_with_replacement(range(len(names)), 2)
    pairs = np.array([(left, right) for left, right in all_pairs if left != right or not is_dummy[left]])
    multiplied = values[pairs[:, 0]] * values[pairs[:, 1]]
    multiplied -= multiplied.mean(axis=1, keepdims=True)
    slopes = multiplied @ np.linalg.pinv(values, rcond=1e-10)
    is_spanned = np.square(multiplied - slopes @ values).sum(axis=1) < _SPANNED * np.square(multiplied).sum(axis=1)

    products: dict[str, Product] = {}

    def ingredients(name: str) -> set[str]:
        """Return a column with all those that it is made of."""
        if name not in products:
            return {name}
        return {name} | ingredients(products[name].left) | ingredients(products[name].right)

    for pair, sizes in zip(pairs[is_spanned], np.abs(slopes[is_spanned]), strict=True):
        left, right = (names[position] for position in pair)
        sizes[pair] = 0.0
        name = names[sizes.argmax()]
        # Income is also size × income a head. What a user made stands after one of its parts, or is named for it.
        seems_made = sizes.argmax() > pair.min() or left in name or right in name
        is_new = name not in products and name not in ingredients(left) | ingredients(right)
        if sizes.max() > _LEAST_SLOPE and seems_made and is_new:
            product = _fit_product(left, right, rows, rows[name])
            if product:
                products[name] = product
    return products


def _fit_product(left: str, right: str, rows: Mapping[str, Floats], column: Floats) -> Product | None:
    """Return a column as a plain multiple of left × right if that will do, and else of the two centred first."""
    a = rows[left]
    b = rows[right]
    multiple = (a * b) @ column / ((a * b) @ (a * b))
    plain = Product(left, right, float(f"{multiple:.6g}"))
    if np.abs(plain.of(rows) - column).max() <= _ROUNDING * np.abs(column).max():
        return plain

    # With free origins, a product fits any function of four cells, and a square any function of three values.
    distinct_pairs = len(np.unique(a + 1j * b))
    if distinct_pairs <= 4:
        return None
    x = (a - a.mean()) / a.std()
    y = (b - b.mean()) / b.std()
    design = np.column_stack([np.ones(len(x)), x, y, x * y])
    constant, of_x, of_y, of_both = np.linalg.lstsq(design, column, rcond=1e-9)[0]
    # The fit is of_both (x + of_y / of_both) (y + of_x / of_both) + offset.
    left_origin = _origin(a, of_y / of_both)
    right_origin = _origin(b, of_x / of_both)
    if left_origin is None or right_origin is None:
        return None
    scale = float(f"{of_both / a.std() / b.std():.8g}")
    return Product(left, right, scale, left_origin, right_origin, offset=float(constant - of_x * of_y / of_both))


def _origin(column: Floats, shift: float) -> float | None:
    """Return the value that lies `shift` standard deviations below a column's mean, or None if that is far outside."""
    origin = column.mean() - shift * column.std()
    if not abs(origin) > _ROUNDING * column.std():
        return 0.0
    # Over a narrow range any smooth curve is a parabola, with its origin far away.
    if abs(origin - column.mean()) > _FURTHEST_ORIGIN * np.ptp(column):
        return None
    return float(origin)


def _products_with_levels(rows: Mapping[str, Floats], factors: Mapping[str, Floats]) -> Iterator[tuple[str, Product]]:
    """Yield the columns that are another in one level of a factor, and 0 in the rest."""
    for name, column in rows.items():
        for factor, levels in factors.items():
            levels_where_nonzero = levels[column != 0]
            if np.ptp(levels_where_nonzero) != 0:
                continue
            level = levels_where_nonzero[0]
            is_inside = levels == level
            if not np.ptp(column[is_inside]):
                continue
            for other_name, other in rows.items():
                if other[~is_inside].any() and np.allclose(other[is_inside], column[is_inside], _ROUNDING, atol=0):
                    yield name, Product(other_name, factor, level=int(level))
