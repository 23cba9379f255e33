"""Groups of about one size, stacked so that NumPy can multiply all their matrices in one call."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.absorb.sorting import bounds_of
from leastwise.arrays import Flags, Floats, Integers

_IN_CACHE = 1 << 18  # the values that one stack may hold
_MOST_PADDING = 1.5  # how many times their rows the groups may come to, when all are filled up to the longest
_MANY = 50  # matrices for each of their columns, from which they are factorised all at once
_RIDGE = 1e-14  # the share by which a diagonal is raised, which is about its rounding
_TINY = 1e-200  # what is added to it besides, for a column of zeros
_WIDE_RANGE = 16  # the possible keys for each one given, past which sorting is quicker than a table of them all


class Stack(NamedTuple):
    """Some groups and their rows. A shorter group is filled up with rows that count as 0."""

    groups: Integers  # their numbers
    rows: Integers  # the rows' positions, as (group, row)
    is_real: Flags | None  # False for each of those that was filled in, or None if none was

    def of(self, columns: Floats) -> Floats:
        """Return the values of an array that has a column for each row, as (group, value, row)."""
        stacked = columns.take(self.rows, axis=1)
        if self.is_real is not None:
            padding = np.flatnonzero(~self.is_real)
            stacked.reshape(len(columns), self.rows.size)[:, padding] = 0.0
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
    if sizes.max() * len(sizes) > _MOST_PADDING * (bounds[-1] - bounds[0]):
        # Within one of these classes, sizes differ by less than a factor of √2.
        classes = np.ceil(2 * np.log2(sizes) + 0.5)
        by_size = [np.flatnonzero(classes == size_class) for size_class in np.unique(classes)]
    for members in by_size:
        places = np.arange(sizes[members].max())
        step = max(_IN_CACHE // (len(places) * max(width, 1)), 1)
        for start in range(0, len(members), step):
            groups = members[start : start + step]
            is_real = places < sizes[groups, None]
            rows = bounds[groups, None] + places * is_real  # The padding points at the group's first row.
            yield Stack(groups, rows, None if is_real.all() else is_real)


def stacks_by_key(keys: Integers, width: int) -> Iterator[Stack]:
    """Yield stacks of the rows that share a key, wherever they stand."""
    order = np.argsort(keys, kind="stable")
    for stack in stacks_of(_bounds_by_key(keys), width):
        yield stack._replace(rows=order[stack.rows])


def _bounds_by_key(keys: Integers) -> Integers:
    """Return the bounds that the runs of equal keys would have, if the keys were sorted."""
    _, places = renumbered(keys)
    return bounds_of(np.bincount(places))


def _cholesky(matrices: Floats) -> Floats:
    """Return the upper Cholesky factors of a stack of matrices, or raise an error if one has none."""
    count, width, _ = matrices.shape
    if count < _MANY * width:
        return np.asarray(np.linalg.cholesky(matrices, upper=True), np.float64)
    # LAPACK would spend its time starting on each matrix. With the stack on the last axis, NumPy's loops are long.
    factor = np.ascontiguousarray(matrices.transpose(1, 2, 0))
    for row in range(width):  # U_rj = (A_rj − Σ_{i<r} U_ir U_ij) / U_rr
        factor[row, :row] = 0.0
        factor[row, row:] -= np.einsum("ig,ijg->jg", factor[:row, row], factor[:row, row:])
        if not factor[row, row].min() > 0:
            raise np.linalg.LinAlgError
        factor[row, row:] /= np.sqrt(factor[row, row])
    return factor.transpose(2, 0, 1)


def stand_ins(products: Floats) -> Floats:
    """Return for each group a square matrix R whose R′R is its given cross-products, as (group, row, column).

    Whatever depends on a group's rows only through their cross-products can use these few rows in their place.
    """
    ridged = products.copy()
    diagonal = np.einsum("gii->gi", ridged)  # a view, through which `ridged` is changed
    # Cross-products are often singular, and a ridge of about their rounding gets past that as a rule.
    diagonal *= 1 + _RIDGE
    diagonal += _TINY
    try:
        return _cholesky(ridged)
    except np.linalg.LinAlgError:
        # Columns are scaled to length 1, so that short ones keep their digits.
        lengths = np.sqrt(diagonal)[:, None]
        values, vectors = np.linalg.eigh(products / lengths / lengths.mT)
        return vectors.mT * np.sqrt(np.maximum(values, 0))[..., None] * lengths


def renumbered(keys: Integers) -> tuple[Integers, Integers]:
    """Return the distinct keys in order, and each one's place among them. In a narrow range that needs no sorting."""
    largest = int(keys.max(initial=0))
    if largest > _WIDE_RANGE * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(largest + 1, np.bool_)
    occurs[keys] = True
    distinct = np.flatnonzero(occurs)
    places = np.empty(largest + 1, np.int32)
    places[distinct] = np.arange(len(distinct), dtype=np.int32)
    return distinct, places.take(keys)
