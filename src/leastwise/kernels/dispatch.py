"""The kernels for an n × m matrix Z. Narrow models go to the fused C kernel where it was built, and others to BLAS."""

import os
from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels import blas, indexed
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich, SparseColumns

_PORTABLE_WIDTH = 16  # With two-lane vectors, BLAS overtakes the C kernel much sooner.
_MANY_PAIRS = 200  # of columns, past which a matrix product for each group may be quicker than the C kernel

# The most columns that go to the C kernel, which is 0 if that is not in use.
fused_width: int
try:
    from leastwise.kernels import _fused
except ImportError:
    fused_width = 0
else:
    if os.environ.get("LEASTWISE_KERNEL") == "blas":
        fused_width = 0
    elif _fused.instructions() == "portable":
        fused_width = _PORTABLE_WIDTH
    else:
        fused_width = _fused.MAX_WIDTH


def in_use() -> str:
    """Return the name of the kernels in use, as `leastwise --version` prints it."""
    if fused_width:
        return f"C kernel ({_fused.instructions()}) and BLAS"
    return "BLAS only"


def _is_narrow(rows: MappedRows) -> bool:
    """Say whether the C kernel takes a map of this size."""
    return rows.matrix.size > 0 and max(rows.matrix.shape) <= fused_width


def _operands(rows: MappedRows) -> tuple[Sequence[Floats], Floats, Floats, Floats | None]:
    """Return the four arguments with which each C function begins."""
    shift = np.ascontiguousarray(rows.shift)
    matrix = np.ascontiguousarray(rows.matrix)
    return rows.columns, shift, matrix, rows.scale


def all_finite(column: Floats) -> bool:
    """Say whether a column is free of NaN and infinity."""
    if fused_width:
        return _fused.all_finite(column)
    return blas.all_finite(column)


def transform(rows: MappedRows) -> Floats:
    """Return Z′, the m × n matrix of the mapped rows themselves."""
    if not _is_narrow(rows):
        return blas.transform(rows)
    out = np.empty((rows.matrix.shape[1], len(rows.columns[0])))
    _fused.transform(*_operands(rows), out)
    return out


def lengths(rows: MappedRows) -> Floats:
    """Return the squared length of each of the n rows of Z."""
    if not _is_narrow(rows):
        return blas.lengths(rows)
    out = np.empty((1, len(rows.columns[0])))
    _fused.lengths(*_operands(rows), out)
    return out.ravel()


def gram(rows: MappedRows) -> Floats:
    """Return the m × m matrix of cross-products Z′Z."""
    if isinstance(rows.columns, SparseColumns):
        by_slots = indexed.gram(rows)
        if by_slots is not None:
            return by_slots
    if not _is_narrow(rows):
        return blas.gram(rows)
    width = rows.matrix.shape[1]
    out = np.empty((width, width))
    _fused.gram(*_operands(rows), out)
    return out


def sandwich(rows: MappedRows, power: int, contrasts: Floats, first: int, counts: Floats | None) -> Sandwich:
    """Return the meat Σ q q′ e² / (1 − h)^power over the rows of Z = [Q e], each of which occurs `counts` times.

    When the power is 1, the fourth moments are taken too: of the columns of the k × c matrix `contrasts`, and of Q's
    columns from `first` on.
    """
    k, contrast_count = contrasts.shape
    if counts is not None or not _is_narrow(rows) or contrast_count > fused_width:
        return blas.sandwich(rows, power, contrasts, first, counts)
    meat = np.empty((k, k))
    fourth = np.zeros(contrast_count + 1)
    contrasts = np.ascontiguousarray(contrasts)
    largest_leverage = _fused.sandwich(*_operands(rows), meat, contrasts, fourth, power, first, FULL_LEVERAGE)
    return Sandwich(meat, fourth, largest_leverage)


def scatter(
    rows: MappedRows, table: Floats, codes: Integers, left: Sequence[int] | Integers, right: Sequence[int] | Integers
) -> None:
    """Sum products of Z's columns by group: table[codes[i], j] += Z[i, left[j]] Z[i, right[j]] for every row i."""
    pairs = len(left)
    if not _is_narrow(rows) or (pairs > _MANY_PAIRS and blas.prefers_group_products(pairs, len(codes), len(table))):
        blas.scatter(transform(rows), table, codes, left, right)
        return
    _fused.scatter(
        *_operands(rows),
        table,
        np.ascontiguousarray(codes, dtype=np.int32),
        np.ascontiguousarray(left, dtype=np.int64),
        np.ascontiguousarray(right, dtype=np.int64),
    )
