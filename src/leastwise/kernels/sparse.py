"""The kernels for absorbed effects on NumPy and SciPy, for where the C was not built. absorbing.py describes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from leastwise.arrays import Floats, Integers
from leastwise.kernels.cell_table import LANES, Cells, Part, Schur

_MOST_FILL = 30_000  # edges, past which an exact factor may take far longer than iterating does


def by_rows(columns: Integers, values: Floats | None, width: int) -> Any:
    """The sparse matrix that has, for each array column, a row with these values in these columns."""
    each, size = columns.shape
    entries = np.ones(columns.size) if values is None else values.T.ravel()
    return scipy.sparse.csr_array(
        (entries, columns.T.ravel(), np.arange(size + 1, dtype=np.int32) * each), (size, width)
    )


def dense_product(matrix: Any, dense: Floats) -> Floats:
    """Return a sparse matrix times a dense one. Once it is a twentieth full, a dense product is the quicker."""
    is_full = 20 * matrix.nnz > matrix.shape[0] * matrix.shape[1]
    return np.asarray((matrix.toarray() if is_full else matrix) @ dense)


def matrices(cells: Cells) -> tuple[Any, Any]:
    """A and B."""
    rows, sizes = slice(cells.bounds[0], cells.bounds[-1]), np.diff(cells.bounds)
    basis = np.repeat(sizes**-0.5, sizes)[None] if cells.basis is None else cells.basis[:, rows]
    places = (
        np.repeat(np.arange(len(sizes), dtype=np.int32) * len(basis), sizes)
        + np.arange(len(basis), dtype=np.int32)[:, None]
    )
    values = None if cells.values is None else cells.values[:, rows]
    return by_rows(places, basis, len(sizes) * len(basis)), by_rows(cells.columns[:, rows], values, cells.width)


def places(levels: Integers, free: Integers) -> Integers:
    order, sizes = np.argsort(levels, kind="stable"), np.bincount(levels, minlength=len(free))
    found = np.empty(len(levels), dtype=np.int64)
    found[order] = np.arange(len(levels)) + np.repeat(free - (sizes.cumsum() - sizes), sizes)
    free += sizes
    return found


def components(left: Integers, right: Integers, nodes: int) -> Integers:
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(
        scipy.sparse.coo_array((np.ones(len(left), dtype=bool), (left, right)), (nodes, nodes)), False
    )[1]
    first: Integers = np.unique(labels, return_index=True)[1][labels]
    return first


def subtract(columns: Sequence[Floats], parts: Sequence[Part], out: Floats) -> None:
    first, *others = (part.effects.take(part.levels, axis=0) for part in parts)
    rest = sum(
        fit if part.values is None else fit * part.values[:, None] for fit, part in zip(others, parts[1:], strict=True)
    )
    for lane, column in enumerate(columns):
        np.subtract(column, first[:, lane], out=out[lane])
        out[lane] -= rest[:, lane] if others else 0.0  # type: ignore[index]


def sweeper(cells: Cells) -> Callable[[Floats | None, Floats | None, Floats | None], None]:
    a, b = matrices(cells)

    def sweep(v: Floats | None, along: Floats | None, out: Floats | None) -> None:
        fit = 0.0 if v is None else b @ v
        if along is not None and v is None:
            found = along.reshape(cells.ranks, -1, LANES).swapaxes(0, 1).reshape(-1, LANES)
        else:
            found = a.T @ fit
            if along is not None:
                along[:] = found.reshape(-1, cells.ranks, LANES).swapaxes(0, 1).reshape(along.shape)
        if out is not None:
            out += b.T @ (fit - a @ found)

    return sweep


def schur(cells: Cells, border: int, room: int) -> Schur:
    a, b = matrices(cells)
    cross, ends, weights = a.T.tocsr() @ b, None, np.empty(0)
    dense = (b.T @ b[:, :border] - cross.T @ cross[:, :border]).toarray()
    own, shared = (np.bincount(part.indices, part.data**2, cells.width) for part in (b, cross))
    large = cross[:, border:]
    if room and ((met := np.diff(large.indptr).astype(np.int64)) * (met - 1) // 2).sum() <= room:
        edges = scipy.sparse.triu(large.T @ large, 1, "coo")
        ends, weights = np.array([edges.row, edges.col], dtype=np.int32), edges.data
    return Schur(dense, np.subtract(own, shared, dtype=np.float64), ends, weights)


def leverages(cells: Cells, inverse: Floats, beyond: Floats) -> Floats:
    (a, b), border = matrices(cells), len(inverse)
    cross, size, ranks = a.T.tocsr() @ b, b.shape[0], cells.ranks
    places, basis = a.indices.reshape(size, ranks), a.data.reshape(size, ranks)
    columns, values = b.indices.reshape(size, -1), b.data.reshape(size, -1)
    out, before = np.array([(basis**2).sum(axis=1), np.zeros(size)]), (columns < border).all(axis=0)
    # b̃′S⁺b̃ with b̃ = b − C′φ, for the columns before the border and then for those after it.
    near, far = (slice(border), before), (slice(border, None), ~before)
    for side, (span, parts) in enumerate((near, far)):
        own, index, value = cross[:, span], columns[:, parts] - (span.start or 0), values[:, parts]
        solved = (own * beyond).tocsr() if side else own @ inverse
        for f in range(index.shape[1]):
            across = beyond[index[:, f]] * value[:, f] if side else (inverse[index[:, [f]], index] * value).sum(axis=1)
            out[side] += value[:, f] * (
                across - 2 * sum(basis[:, j] * solved[places[:, j], index[:, f]] for j in range(ranks))
            )
        for i, j in np.ndindex(ranks, ranks) if index.size else ():
            out[side] += (
                basis[:, i] * basis[:, j] * (own[i::ranks] * solved[j::ranks]).sum(axis=1)[places[:, 0] // ranks]
            )
    return out


def laplacian(ends: Integers, weights: Floats, nodes: int) -> Any:
    links = scipy.sparse.csr_array((weights, (ends[0], ends[1])), (nodes, nodes))
    links = links + links.T
    return (scipy.sparse.diags_array(links.sum(axis=1)) - links).tocsr()


def factor(laplacian: Any, roots: Integers) -> Callable[[Floats], Floats] | None:
    """An exact factor, with one node of each component held at 0."""
    from scipy.sparse.linalg import splu

    if laplacian.nnz > 3 * _MOST_FILL:
        return None
    free = np.flatnonzero(roots != np.arange(len(roots)))
    solve = splu(laplacian[free][:, free].tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def substitute(v: Floats) -> Floats:
        out = np.zeros_like(v)
        out[free] = solve(v[free])
        return out

    return substitute
