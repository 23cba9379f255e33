"""The twins of dispatch.py's kernels on NumPy and BLAS: for wide models, and for all where the C was not built."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich

# Values in a piece: small enough for the cache, large enough that the interpreter lock is seldom wanted.
_PIECE = 1 << 18
_SHORTEST_PIECE = 1024  # rows
# With columns of fewer rows, a call for each would keep the threads waiting for the interpreter.
_WORTH_A_CALL = 10_000
# A triangular matrix is cut into about so many panels, of at least so many columns.
_PANELS = 8
_NARROWEST_PANEL = 24
_FEW_COLUMNS = 6  # for which packing them for BLAS's syrk costs more than the products do
# What one group's matrix product costs, in products of two values: so many, and so many more for each pair of columns.
_GROUP_COST = 3000
_PAIR_COST = 8


def all_finite(column: Floats) -> bool:
    """Say whether a column is free of NaN and infinity."""
    return bool(np.isfinite(column).all())


def _shifted_pieces(rows: MappedRows) -> Iterator[tuple[slice, Floats]]:
    """Yield each piece's rows and its shifted and scaled columns, in a buffer that the next piece overwrites."""
    size = len(rows.columns[0])
    width = len(rows.columns)
    # The step is not a power of two, which would put every column in one cache set.
    step = max(_PIECE // width, _SHORTEST_PIECE) | 8
    buffer = np.empty((width, min(step, size)))
    for start in range(0, size, step):
        piece = slice(start, start + step)
        stacked = buffer[:, : min(step, size - start)]
        if step > _WORTH_A_CALL:
            for column, shift, out in zip(rows.columns, rows.shift, stacked, strict=True):
                np.subtract(column[piece], shift, out=out)
        else:
            np.stack([column[piece] for column in rows.columns], out=stacked)
            stacked -= rows.shift[:, None]
        if rows.scale is not None:
            stacked *= rows.scale[piece]
        yield piece, stacked


def _only_residualises(matrix: Floats) -> bool:
    """Say whether the map leaves every column but the last alone, as on a first pass."""
    inputs, outputs = matrix.shape
    leading = matrix[:, :-1]
    if outputs != inputs or np.count_nonzero(leading) != inputs - 1:
        return False
    return bool((leading.diagonal() == 1).all())


def _mapped_pieces(rows: MappedRows) -> Iterator[tuple[slice, Floats]]:
    """Yield each piece's rows and its part of Z′, which the caller may overwrite."""
    only_residualises = _only_residualises(rows.matrix)
    for piece, stacked in _shifted_pieces(rows):
        if only_residualises:
            stacked[-1] = rows.matrix[:, -1] @ stacked
            yield piece, stacked
        else:
            yield piece, _product(rows.matrix, stacked)


def _product(matrix: Floats, stacked: Floats) -> Floats:
    """Return matrix′ stacked, by panels that skip the zeros of a triangular matrix. NumPy has no trmm."""
    outputs = matrix.shape[1]
    out = np.empty((outputs, stacked.shape[1]))
    panel_width = max(_NARROWEST_PANEL, outputs // _PANELS)
    for start in range(0, outputs, panel_width):
        stop = start + panel_width
        panel = matrix[:, start:stop]
        nonzero = np.flatnonzero(panel.any(axis=1))
        used = slice(nonzero[0], nonzero[-1] + 1) if len(nonzero) else slice(0, 1)
        np.matmul(panel[used].T, stacked[used], out=out[start:stop])
    return out


def _cross_products(columns: Floats) -> Floats:
    """Return the m × m cross-products of columns that stand as an (m, n) array."""
    width = len(columns)
    if width > _FEW_COLUMNS:
        return columns @ columns.T
    products = np.empty((width, width))
    for i, j in combinations_with_replacement(range(width), 2):
        products[i, j] = products[j, i] = np.dot(columns[i], columns[j])
    return products


def transform(rows: MappedRows) -> Floats:
    """Return the m × n matrix Z′."""
    out = np.empty((rows.matrix.shape[1], len(rows.columns[0])))
    for piece, mapped in _mapped_pieces(rows):
        out[:, piece] = mapped
    return out


def lengths(rows: MappedRows) -> Floats:
    """Return the squared length of each of the n rows of Z."""
    pieces = [np.einsum("ij,ij->j", mapped, mapped) for _, mapped in _mapped_pieces(rows)]
    return np.concatenate(pieces)


def gram(rows: MappedRows) -> Floats:
    """Return the m × m matrix Z′Z."""
    width = rows.matrix.shape[1]
    total = np.zeros((width, width))
    # The solver sees an overflow, and changes the units.
    with np.errstate(over="ignore", invalid="ignore"):
        for _, mapped in _mapped_pieces(rows):
            total += _cross_products(mapped)
    return total


def sandwich(rows: MappedRows, power: int, contrasts: Floats, first: int, counts: Floats | None) -> Sandwich:
    """Return the sums that `Sandwich` defines over the rows of Z = [Q e], each of which occurs `counts` times."""
    k = rows.matrix.shape[1] - 1
    meat = np.zeros((k, k))
    fourth = np.zeros(contrasts.shape[1] + 1)
    largest_leverage = 0.0
    for piece, mapped in _mapped_pieces(rows):
        q = mapped[:-1]
        residuals = mapped[-1]
        frequencies = 1.0 if counts is None else counts[piece]
        if not power:
            q *= residuals if counts is None else residuals * np.sqrt(frequencies)
            meat += _cross_products(q)
            continue

        h = np.einsum("ij,ij->j", q, q)
        largest_leverage = max(largest_leverage, float(h.max()))
        # This is 1 / (1 − h), but 0 for a row of leverage 1, which is so left out.
        inflation = np.divide(1.0, 1.0 - h, out=np.zeros_like(h), where=h < FULL_LEVERAGE)
        if power == 1:
            weights = frequencies * inflation
            # The loadings q′c are squared twice in place.
            powers = _product(contrasts, q)
            powers *= powers
            powers *= powers
            fourth[:-1] += powers @ weights
            partial_leverage = h - np.einsum("ij,ij->j", q[:first], q[:first])
            fourth[-1] += partial_leverage**2 @ weights
        q *= residuals * np.sqrt(frequencies * inflation**power)
        meat += _cross_products(q)
    return Sandwich(meat, fourth, largest_leverage)


def prefers_group_products(pairs: int, rows: int, groups: int) -> bool:
    """Say whether a matrix product for each group is a quicker way to scatter than a sum for each pair of columns."""
    return pairs > _PAIR_COST and rows * pairs > groups * (_GROUP_COST + _PAIR_COST * pairs)


def scatter(
    z: Floats, table: Floats, codes: Integers, left: Sequence[int] | Integers, right: Sequence[int] | Integers
) -> None:
    """Sum products by group, given Z′: table[codes[i], j] += z[left[j], i] z[right[j], i] for every row i."""
    codes = codes.astype(np.intp)
    sizes = np.bincount(codes)
    groups = np.flatnonzero(sizes)
    if prefers_group_products(len(left), len(codes), len(groups)):
        # Short integers are sorted by radix.
        order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
        wanted = np.ravel_multi_index((np.asarray(left), np.asarray(right)), (len(z), len(z)))
        boundaries = sizes[groups].cumsum()[:-1]
        parts = np.split(z.take(order, axis=1), boundaries, axis=1)
        for group, part in zip(groups, parts, strict=True):
            table[group] += (part @ part.T).take(wanted)
    else:
        # Number the groups that occur from 0, so that the sums are no longer than they need be.
        renumbered = (np.cumsum(sizes > 0) - 1)[codes]
        sums = [np.bincount(renumbered, z[i] * z[j]) for i, j in zip(left, right, strict=True)]
        table[groups] += np.array(sums).T
