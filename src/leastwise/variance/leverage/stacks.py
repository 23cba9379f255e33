"""Groups of about one size, stacked so that NumPy can multiply all their matrices in one call."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Flags, Floats, Integers

_IN_CACHE = 1 << 18  # values
_MANY = 50  # matrices for each of their columns, from which they are factorised all at once
_RIDGE, _TINY = 1e-14, 1e-200


class Stack(NamedTuple):
    """Some groups and their rows. A shorter group is filled up with rows that count as 0."""

    groups: Integers
    rows: Integers  # as (group, row)
    is_real: Flags | None  # for each of those, unless none was filled in

    def of(self, columns: Floats) -> Floats:
        """Return the values of an array that has a column for each row, as (group, value, row)."""
        stacked = columns.take(self.rows, axis=1)
        if self.is_real is not None:
            stacked.reshape(len(columns), self.rows.size)[:, np.flatnonzero(~self.is_real)] = 0.0
        return stacked.swapaxes(0, 1)

    def put(self, stacked: Floats, columns: Floats) -> None:
        """Write values that stand as (group, value, row) into an array that has a column for each row."""
        if self.is_real is None:
            columns[:, self.rows] = stacked.swapaxes(0, 1)
        else:
            columns[:, self.rows[self.is_real]] = stacked.swapaxes(0, 1)[:, self.is_real]


def stacks_of(bounds: Integers, width: int) -> Iterator[Stack]:
    """Yield stacks of the groups between these bounds. Each stays in the cache if a row has `width` values."""
    sizes = np.diff(bounds)
    by_size = [np.arange(len(sizes))]
    if sizes.max() * len(sizes) > 1.5 * (bounds[-1] - bounds[0]):
        classes = np.ceil(2 * np.log2(sizes) + 0.5)
        by_size = [np.flatnonzero(classes == own) for own in np.unique(classes)]
    for members in by_size:
        places = np.arange(sizes[members].max())
        step = max(_IN_CACHE // (len(places) * max(width, 1)), 1)
        for start in range(0, len(members), step):
            groups = members[start : start + step]
            is_real = places < sizes[groups, None]
            rows = bounds[groups, None] + places * is_real
            yield Stack(groups, rows, None if is_real.all() else is_real)


def stacks_by_key(keys: Integers, width: int) -> Iterator[Stack]:
    """Yield stacks of the rows that share a key, wherever they stand."""
    order = np.argsort(keys, kind="stable")
    for stack in stacks_of(bounds_of(np.bincount(renumbered(keys)[1])), width):
        yield stack._replace(rows=order[stack.rows])


def _cholesky(matrices: Floats) -> Floats:
    """Return the upper Cholesky factors of a stack of matrices, or raise an error if one has none."""
    count, width, _ = matrices.shape
    if count < _MANY * width:
        return np.asarray(np.linalg.cholesky(matrices, upper=True), np.float64)
    # LAPACK would spend its time starting on each matrix. With the stack on the last axis, NumPy's loops are long.
    factor = np.ascontiguousarray(matrices.transpose(1, 2, 0))
    for row in range(width):
        factor[row, :row] = 0.0
        factor[row, row:] -= np.einsum("ig,ijg->jg", factor[:row, row], factor[:row, row:])
        if not factor[row, row].min() > 0:
            raise np.linalg.LinAlgError
        factor[row, row:] /= np.sqrt(factor[row, row])
    return factor.transpose(2, 0, 1)


def stand_ins(products: Floats) -> Floats:
    """Return rows with the given cross-products, as (group, row, column)."""
    ridged = products.copy()
    diagonal = np.einsum("gii->gi", ridged)
    # They are often singular, and a ridge of about their rounding gets past that as a rule.
    diagonal *= 1 + _RIDGE
    diagonal += _TINY
    try:
        return _cholesky(ridged)
    except np.linalg.LinAlgError:
        lengths = np.sqrt(diagonal)[:, None]
        values, vectors = np.linalg.eigh(products / lengths / lengths.mT)
        return vectors.mT * np.sqrt(np.maximum(values, 0))[..., None] * lengths


def renumbered(keys: Integers) -> tuple[Integers, Integers]:
    """Return the distinct keys in order, and each one's place among them. In a narrow range that needs no sorting."""
    if (most := int(keys.max(initial=0))) > 16 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(most + 1, np.bool_)
    occurs[keys] = True
    distinct = np.flatnonzero(occurs)
    places = np.empty(most + 1, np.int32)
    places[distinct] = np.arange(len(distinct), dtype=np.int32)
    return distinct, places.take(keys)
