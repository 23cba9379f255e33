"""Inner loops on arrays. Narrow models go to the fused C kernel where it was built, and the rest to BLAS."""

import os
from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels import blas, indexed
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich, SparseColumns

try:
    from leastwise.kernels import _fused
except ImportError:
    fused_width = 0
else:
    # With two-lane vectors, BLAS overtakes the kernel much sooner.
    fused_width = 16 if _fused.instructions() == "portable" else _fused.MAX_WIDTH
    fused_width *= os.environ.get("LEASTWISE_KERNEL") != "blas"


def in_use() -> str:
    return f"C kernel ({_fused.instructions()}) and BLAS" if fused_width else "BLAS only"


def _narrow(rows: MappedRows) -> bool:
    return bool(rows.matrix.size and max(rows.matrix.shape) <= fused_width)


def _operands(rows: MappedRows) -> tuple[Sequence[Floats], Floats, Floats, Floats | None]:
    return rows.columns, np.ascontiguousarray(rows.shift), np.ascontiguousarray(rows.matrix), rows.scale


def all_finite(column: Floats) -> bool:
    return _fused.all_finite(column) if fused_width else blas.all_finite(column)


def transform(rows: MappedRows) -> Floats:
    """Z′."""
    if not _narrow(rows):
        return blas.transform(rows)
    out = np.empty((rows.matrix.shape[1], len(rows.columns[0])))
    _fused.transform(*_operands(rows), out)
    return out


def lengths(rows: MappedRows) -> Floats:
    """The squared length of each row of Z."""
    if not _narrow(rows):
        return blas.lengths(rows)
    out = np.empty((1, len(rows.columns[0])))
    _fused.lengths(*_operands(rows), out)
    return out.ravel()


def gram(rows: MappedRows) -> Floats:
    """Z′Z."""
    if isinstance(rows.columns, SparseColumns) and (found := indexed.gram(rows)) is not None:
        return found
    if not _narrow(rows):
        return blas.gram(rows)
    out = np.empty((rows.matrix.shape[1],) * 2)
    _fused.gram(*_operands(rows), out)
    return out


def sandwich(rows: MappedRows, power: int, contrasts: Floats, first: int, counts: Floats | None) -> Sandwich:
    """Each row counts `counts` times. Fourth moments are taken only when the power is 1."""
    if counts is not None or not _narrow(rows) or contrasts.shape[1] > fused_width:
        return blas.sandwich(rows, power, contrasts, first, counts)
    meat, fourth = np.empty((len(contrasts),) * 2), np.zeros(contrasts.shape[1] + 1)
    largest = _fused.sandwich(
        *_operands(rows), meat, np.ascontiguousarray(contrasts), fourth, power, first, FULL_LEVERAGE
    )
    return Sandwich(meat, fourth, largest)


def scatter(
    rows: MappedRows, table: Floats, codes: Integers, left: Sequence[int] | Integers, right: Sequence[int] | Integers
) -> None:
    """table[codes[i], j] += Z[i, left[j]] Z[i, right[j]] for every row i."""
    if not _narrow(rows) or (len(left) > 200 and blas.by_groups(len(left), len(codes), len(table))):
        blas.scatter(transform(rows), table, codes, left, right)
    else:
        places = (np.ascontiguousarray(indices, dtype=np.int64) for indices in (left, right))
        _fused.scatter(*_operands(rows), table, np.ascontiguousarray(codes, dtype=np.int32), *places)
