"""The kernels on NumPy and BLAS: for wide models, and for every model where the C kernel was not built."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich

# Values in a piece: small enough for the cache, large enough that the interpreter lock is seldom wanted.
_PIECE = 1 << 18


def all_finite(column: Floats) -> bool:
    return bool(np.isfinite(column).all())


def _pieces(rows: MappedRows) -> Iterator[tuple[slice, Floats]]:
    """The shifted and scaled columns, stacked, in a buffer that the next piece overwrites."""
    size, width = len(rows.columns[0]), len(rows.columns)
    step = max(_PIECE // width, 1024) | 8  # Not a power of two, which would put every column in one cache set.
    buffer = np.empty((width, min(step, size)))
    for start in range(0, size, step):
        piece = slice(start, start + step)
        stacked = buffer[:, : min(step, size - start)]
        if step > 10_000:
            for column, shift, out in zip(rows.columns, rows.shift, stacked, strict=True):
                np.subtract(column[piece], shift, out=out)
        else:  # With many short columns, a call for each would keep the threads waiting for the interpreter.
            np.stack([column[piece] for column in rows.columns], out=stacked)
            stacked -= rows.shift[:, None]
        if rows.scale is not None:
            stacked *= rows.scale[piece]
        yield piece, stacked


def _only_residualises(matrix: Floats) -> bool:
    """Whether the map leaves every column but the last alone, as on a first pass."""
    width = len(matrix)
    lead = matrix[:, :-1]
    return matrix.shape[1] == width and np.count_nonzero(lead) == width - 1 and bool((lead.diagonal() == 1).all())


def _mapped(rows: MappedRows) -> Iterator[tuple[slice, Floats]]:
    cheap = _only_residualises(rows.matrix)
    for piece, stacked in _pieces(rows):
        if cheap:
            stacked[-1] = rows.matrix[:, -1] @ stacked
        yield piece, stacked if cheap else _product(rows.matrix, stacked)


def _product(matrix: Floats, stacked: Floats) -> Floats:
    """matrix′ stacked, by panels that skip the zeros of a triangular matrix. NumPy has no trmm."""
    out = np.empty((matrix.shape[1], stacked.shape[1]))
    panel = max(24, matrix.shape[1] // 8)
    for start in range(0, matrix.shape[1], panel):
        part = matrix[:, start : start + panel]
        used = np.flatnonzero(part.any(axis=1))
        inner = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
        np.matmul(part[inner].T, stacked[inner], out=out[start : start + panel])
    return out


def _square(rows: Floats) -> Floats:
    """rows rows′. For a few rows, packing them for syrk costs more than the products do."""
    if len(rows) > 6:
        return rows @ rows.T
    square = np.empty((len(rows), len(rows)))
    for i, j in combinations_with_replacement(range(len(rows)), 2):
        square[i, j] = square[j, i] = np.dot(rows[i], rows[j])
    return square


def transform(rows: MappedRows) -> Floats:
    out = np.empty((rows.matrix.shape[1], len(rows.columns[0])))
    for piece, mapped in _mapped(rows):
        out[:, piece] = mapped
    return out


def lengths(rows: MappedRows) -> Floats:
    return np.concatenate([np.einsum("ij,ij->j", mapped, mapped) for _, mapped in _mapped(rows)])


def gram(rows: MappedRows) -> Floats:
    total = np.zeros((rows.matrix.shape[1],) * 2)
    with np.errstate(over="ignore", invalid="ignore"):  # The solver sees an overflow, and changes the units.
        for _, mapped in _mapped(rows):
            total += _square(mapped)
    return total


def sandwich(rows: MappedRows, power: int, contrasts: Floats, first: int, counts: Floats | None) -> Sandwich:
    k = rows.matrix.shape[1] - 1
    meat, fourth, largest = np.zeros((k, k)), np.zeros(contrasts.shape[1] + 1), 0.0
    for piece, mapped in _mapped(rows):
        q, residual = mapped[:-1], mapped[-1]
        times = 1.0 if counts is None else counts[piece]
        if not power:
            q *= residual if counts is None else residual * np.sqrt(times)
            meat += _square(q)
            continue
        leverage = np.einsum("ij,ij->j", q, q)
        largest = max(largest, float(leverage.max()))
        inflation = np.divide(1.0, 1.0 - leverage, out=np.zeros_like(leverage), where=leverage < FULL_LEVERAGE)
        if power == 1:
            weight = times * inflation
            powers = _product(contrasts, q)
            powers *= powers
            powers *= powers
            fourth[:-1] += powers @ weight
            fourth[-1] += (leverage - np.einsum("ij,ij->j", q[:first], q[:first])) ** 2 @ weight
        q *= residual * np.sqrt(times * inflation**power)
        meat += _square(q)
    return Sandwich(meat, fourth, largest)


def by_groups(pairs: int, rows: int, groups: int) -> bool:
    """Whether a product of matrices for each group is the quicker way to scatter."""
    return pairs > 8 and rows * pairs > groups * (3000 + 8 * pairs)


def scatter(
    z: Floats, table: Floats, codes: Integers, left: Sequence[int] | Integers, right: Sequence[int] | Integers
) -> None:
    codes = codes.astype(np.intp)
    sizes = np.bincount(codes)
    groups = np.flatnonzero(sizes)
    if by_groups(len(left), len(codes), len(groups)):
        order, pairs = (
            np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable"),
            (np.asarray(left), np.asarray(right)),
        )
        places = np.ravel_multi_index(pairs, (len(z), len(z)))
        for group, part in zip(
            groups, np.split(z.take(order, axis=1), sizes[groups].cumsum()[:-1], axis=1), strict=True
        ):
            table[group] += (part @ part.T).take(places)
    else:
        members = (np.cumsum(sizes > 0) - 1)[codes]
        table[groups] += np.array([np.bincount(members, z[a] * z[b]) for a, b in zip(left, right, strict=True)]).T
