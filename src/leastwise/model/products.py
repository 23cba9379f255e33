"""Regressors that are stored as the square or the product of others, as expersq is of exper."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.model.predictive import thinning
from leastwise.sources.table import level_codes

_ROWS, _MOST_COLUMNS = 400, 60  # that are searched
_ROUNDING = 2e-6  # of a column's largest value: single precision, or six digits


class Product(NamedTuple):
    """scale × (left − left_origin) × (right − right_origin) + offset; or left × the dummy for a `level` of right."""

    left: str
    right: str
    scale: float = 1.0
    left_origin: float = 0.0
    right_origin: float = 0.0
    offset: float = 0.0
    level: int | None = None

    def of(self, rows: Mapping[str, Floats]) -> Floats:
        """A factor's rows hold the positions of its levels."""
        right = rows[self.right] - self.right_origin if self.level is None else rows[self.right] == self.level
        return self.scale * (rows[self.left] - self.left_origin) * right + self.offset


def _fitted(left: str, right: str, rows: Mapping[str, Floats], column: Floats) -> Product | None:
    """A plain multiple of the product if that will do, and else one of columns that were centred first."""
    a, b = rows[left], rows[right]
    plain = Product(left, right, float(f"{(a * b) @ column / ((a * b) @ (a * b)):.6g}"))
    if np.abs(plain.of(rows) - column).max() <= _ROUNDING * np.abs(column).max():
        return plain
    # With free origins, a product fits any function of four cells, and a square any function of three values.
    if len(np.unique(a + 1j * b)) <= 4:
        return None
    x, y = (a - a.mean()) / a.std(), (b - b.mean()) / b.std()
    constant, of_x, of_y, both = np.linalg.lstsq(np.column_stack([x**0, x, y, x * y]), column, rcond=1e-9)[0]
    origins = []
    for own, shift in ((a, of_y / both), (b, of_x / both)):
        origin = own.mean() - shift * own.std()
        origins.append(origin if abs(origin) > _ROUNDING * own.std() else 0.0)
        # Over a narrow range any smooth curve is a parabola, with its origin far away.
        if origins[-1] and abs(origin - own.mean()) > 1.5 * np.ptp(own):
            return None
    scale = float(f"{both / a.std() / b.std():.8g}")
    return Product(left, right, scale, float(origins[0]), float(origins[1]), float(constant - of_x * of_y / both))


def _candidates(rows: Mapping[str, Floats]) -> dict[str, Product]:
    """A column is the product of two if their product lies in its span with theirs and a constant's."""
    names, values = list(rows), np.array(list(rows.values()))
    values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    # A dummy's square is only itself again.
    graded = [len(np.unique(own)) > 2 for own in values]
    pairs = np.array([(a, b) for a, b in combinations_with_replacement(range(len(names)), 2) if a != b or graded[a]])
    products = values[pairs[:, 0]] * values[pairs[:, 1]]
    products -= products.mean(axis=1, keepdims=True)
    slopes = products @ np.linalg.pinv(values, rcond=1e-10)
    spanned = np.square(products - slopes @ values).sum(axis=1) < 1e-6 * np.square(products).sum(axis=1)
    found: dict[str, Product] = {}

    def sources(name: str) -> set[str]:
        return {name}.union(*(map(sources, found[name][:2]) if name in found else ()))

    for pair, own in zip(pairs[spanned], np.abs(slopes[spanned]), strict=True):
        own[pair], (left, right) = 0.0, (names[at] for at in pair)
        name = names[own.argmax()]
        # Income is also size × income a head. What a user made stands after one of its parts, or is named for it.
        made = own.argmax() > pair.min() or left in name or right in name
        if own.max() > 1e-3 and made and name not in found and name not in sources(left) | sources(right):
            found |= {name: product} if (product := _fitted(left, right, rows, rows[name])) else {}
    return found


def _with_levels(rows: Mapping[str, Floats], factors: Mapping[str, Floats]) -> Iterator[tuple[str, Product]]:
    """The columns that are another in one level of a factor, and 0 in the rest."""
    for name, values in rows.items():
        for factor, levels in factors.items():
            if np.ptp(own := levels[values != 0]) == 0 and np.ptp(values[inside := levels == own[0]]):
                for other in rows:
                    if rows[other][~inside].any() and np.allclose(rows[other][inside], values[inside], _ROUNDING, 0):
                        yield name, Product(other, factor, level=int(own[0]))


def products_of(fitted: Estimation) -> dict[str, Product]:
    """Found in a few rows, and confirmed in all."""
    design, sample = fitted.estimates.design, fitted.problem.sample
    bare = (v.name for column in design.regressors for v in column.numbers if v.column and not v.value.shifts)
    names = [name for name in dict.fromkeys(bare) if name not in fitted.estimates.aliased][:_MOST_COLUMNS]
    if len(names) < 2:
        return {}

    chosen, labels = thinning(sample.row_counts.rows, _ROWS), sample.table.schema.labels
    mains = (term.variables[0] for term in design.formula.terms if len(term.variables) == 1)
    factors = [v.name for v in mains if design.is_factor(v) and not v.bands and v.name not in names]
    lookups = {name: np.array(level_codes(labels[name], design.levels[name]), np.float64) for name in factors}

    def columns(block: Block) -> Mapping[str, Floats]:
        levels = {name: lookup[block.rows.codes[name]] for name, lookup in lookups.items()}
        return {name: block.rows.numbers[name] for name in names} | levels

    def picked(block: Block) -> list[Floats]:
        rows = np.flatnonzero(chosen(block))
        return [np.array([own[rows] for own in columns(block).values()])]

    values: Floats = np.hstack(sample.over_rows(Reduction(picked)))
    rows = {name: own for name, own in zip(names, values, strict=False) if len(own) and 1e-50 < np.ptp(own) < 1e50}
    # In so few rows, any column would be spanned.
    if len(rows) < 2 or len(values.T) < len(rows) + 4:
        return {}
    crossed = {v.name for term in design.formula.terms if len(term.variables) > 1 for v in term.variables}
    found = _candidates(rows)
    for name, own in _with_levels(rows, dict(zip(factors, values[len(names) :], strict=True))):
        if (
            not {name, own.left} & found.keys()
            and name not in crossed
            and all(name not in p[:2] for p in found.values())
        ):
            found[name] = own
    if not found:
        return {}

    def largest(block: Block) -> Floats:
        numbers = columns(block)
        return np.array(
            [np.abs([own.of(numbers) - numbers[name], numbers[name]]).max(axis=1) for name, own in found.items()]
        )

    sizes: Floats = sample.over_rows(Reduction(largest, np.maximum))
    return {
        name: own for (name, own), (miss, size) in zip(found.items(), sizes, strict=True) if miss <= _ROUNDING * size
    }
