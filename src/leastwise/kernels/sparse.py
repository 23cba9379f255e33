"""The twins of absorbing.py's kernels on SciPy's sparse matrices, for where the C was not built.

cell_table.py has the notation. Here C = A′B, so that the Schur complement is S = B′B − C′C.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from leastwise.arrays import Floats, Integers
from leastwise.kernels.cell_table import LANES, Cells, Part, Schur

_MOST_FILL = 30_000  # edges, past which an exact factor may take far longer than iterating does
_ENTRIES_PER_EDGE = 3  # of a Laplacian: two off the diagonal, and at most about one on it
_DENSE_SPEED = 20  # how many entries a dense product takes in the time that a sparse one takes for one


def by_rows(columns: Integers, values: Floats | None, width: int) -> Any:
    """Return the sparse n × width matrix whose row i has values[:, i] in the columns[:, i]. None stands for ones."""
    entries_per_row, n = columns.shape
    entries = np.ones(columns.size) if values is None else values.T.ravel()
    row_starts = np.arange(n + 1, dtype=np.int32) * entries_per_row
    return scipy.sparse.csr_array((entries, columns.T.ravel(), row_starts), (n, width))


def dense_product(matrix: Any, dense: Floats) -> Floats:
    """Return a sparse matrix times a dense one, by a dense product if it is so full that this is quicker."""
    height, width = matrix.shape
    if _DENSE_SPEED * matrix.nnz > height * width:
        matrix = matrix.toarray()
    return np.asarray(matrix @ dense)


def matrices(cells: Cells) -> tuple[Any, Any]:
    """Return A and B as sparse matrices with a row for each row of the cells. A's columns go level by level."""
    rows = slice(cells.bounds[0], cells.bounds[-1])
    sizes = np.diff(cells.bounds)
    basis = np.repeat(sizes**-0.5, sizes)[None] if cells.basis is None else cells.basis[:, rows]
    ranks = len(basis)
    first_columns = np.repeat(np.arange(len(sizes), dtype=np.int32) * ranks, sizes)
    a_columns = first_columns + np.arange(ranks, dtype=np.int32)[:, None]
    a = by_rows(a_columns, basis, len(sizes) * ranks)

    b_values = None if cells.values is None else cells.values[:, rows]
    b = by_rows(cells.columns[:, rows], b_values, cells.width)
    return a, b


def places(levels: Integers, free: Integers) -> Integers:
    """Return each row's place in a counting sort, and move on each level's first free place."""
    order = np.argsort(levels, kind="stable")
    sizes = np.bincount(levels, minlength=len(free))
    starts_when_sorted = sizes.cumsum() - sizes
    out = np.empty(len(levels), dtype=np.int64)
    out[order] = np.arange(len(levels)) + np.repeat(free - starts_when_sorted, sizes)
    free += sizes
    return out


def components(left: Integers, right: Integers, nodes: int) -> Integers:
    """Return for each node the first that it is connected with, in the graph whose edges have these two ends."""
    from scipy.sparse.csgraph import connected_components

    graph = scipy.sparse.coo_array((np.ones(len(left), dtype=bool), (left, right)), (nodes, nodes))
    _, labels = connected_components(graph, directed=False)
    _, first_nodes = np.unique(labels, return_index=True)
    return first_nodes[labels]


def _fitted(part: Part) -> Floats:
    """Return what a part adds to each row, as (row, lane)."""
    effects = part.effects.take(part.levels, axis=0)
    return effects if part.values is None else effects * part.values[:, None]


def subtract(columns: Sequence[Floats], parts: Sequence[Part], out: Floats) -> None:
    """Fill `out`, as (column, row), with up to four columns less their effects. The first part is an intercept."""
    intercept, *others = parts
    first = intercept.effects.take(intercept.levels, axis=0)
    rest: Any = sum(_fitted(part) for part in others)
    for lane, column in enumerate(columns):
        np.subtract(column, first[:, lane], out=out[lane])
        if others:
            out[lane] -= rest[:, lane]


def sweeper(cells: Cells) -> Callable[[Floats | None, Floats | None, Floats | None], None]:
    """Return the function of (v, along, out) that sets along = A′Bv, and adds B′(Bv − A along) to out."""
    a, b = matrices(cells)

    def sweep(v: Floats | None, along: Floats | None, out: Floats | None) -> None:
        fitted = 0.0 if v is None else b @ v
        # `along` goes rank by rank, and A's columns level by level.
        if along is not None and v is None:
            by_rank = along.reshape(cells.ranks, -1, LANES)
            coefficients = by_rank.swapaxes(0, 1).reshape(-1, LANES)
        else:
            coefficients = a.T @ fitted
            if along is not None:
                by_level = coefficients.reshape(-1, cells.ranks, LANES)
                along[:] = by_level.swapaxes(0, 1).reshape(along.shape)
        if out is not None:
            out += b.T @ (fitted - a @ coefficients)

    return sweep


def _column_squares(matrix: Any) -> Any:
    """Return the sum of squares of each column of a matrix that is compressed by rows."""
    return np.bincount(matrix.indices, matrix.data**2, matrix.shape[1])


def _pairs_within_rows(matrix: Any) -> int:
    """Count the pairs of entries that share a row, in a matrix that is compressed by rows."""
    entries = np.diff(matrix.indptr).astype(np.int64)
    return (entries * (entries - 1) // 2).sum()


def schur(cells: Cells, border: int, room: int) -> Schur:
    """Return the first `border` columns of S, its diagonal, and its graph's edges if they number at most `room`."""
    a, b = matrices(cells)
    c = a.T.tocsr() @ b
    dense = (b.T @ b[:, :border] - c.T @ c[:, :border]).toarray()
    diagonal = np.subtract(_column_squares(b), _column_squares(c), dtype=np.float64)

    # Each level of A links every pair of the columns that it meets.
    past_border = c[:, border:]
    if not room or _pairs_within_rows(past_border) > room:
        return Schur(dense, diagonal, None, np.empty(0))
    edges = scipy.sparse.triu(past_border.T @ past_border, 1, "coo")
    ends = np.array([edges.row, edges.col], dtype=np.int32)
    return Schur(dense, diagonal, ends, edges.data)


def leverages(cells: Cells, inverse: Floats, beyond: Floats) -> Floats:
    """Return each row's leverage in [A B], as a (2, row) array: the part up to the border, and the part beyond it.

    For a row [φ b], that is |φ|² + b̃′S⁺b̃, where b̃ = b − C′φ. The second term is b′S⁺b − 2 φ′CS⁺b + φ′CS⁺C′φ.
    """
    a, b = matrices(cells)
    c = a.T.tocsr() @ b
    n = b.shape[0]
    ranks = cells.ranks
    border = len(inverse)
    a_columns = a.indices.reshape(n, ranks)
    phi = a.data.reshape(n, ranks)
    b_columns = b.indices.reshape(n, -1)
    b_values = b.data.reshape(n, -1)

    def add_form(out: Floats, c_side: Any, columns: Integers, values: Floats, is_beyond: bool) -> None:
        """Add b̃′S⁺b̃ for the columns on one side of the border. `columns` and `values` give b, as (row, part)."""
        solved = (c_side * beyond).tocsr() if is_beyond else c_side @ inverse  # CS⁺
        for part in range(columns.shape[1]):
            column = columns[:, part]
            # These are the entries of S⁺b and of S⁺C′φ in this part's column.
            if is_beyond:
                solved_b = beyond[column] * values[:, part]
            else:
                solved_b = (inverse[column[:, None], columns] * values).sum(axis=1)
            solved_phi = sum(phi[:, j] * solved[a_columns[:, j], column] for j in range(ranks))
            out += values[:, part] * (solved_b - 2 * solved_phi)
        if not columns.size:
            return
        levels = a_columns[:, 0] // ranks
        for i, j in np.ndindex(ranks, ranks):
            by_level = (c_side[i::ranks] * solved[j::ranks]).sum(axis=1)  # CS⁺C′, within each level of A
            out += phi[:, i] * phi[:, j] * by_level[levels]

    out = np.array([(phi**2).sum(axis=1), np.zeros(n)])
    is_near = (b_columns < border).all(axis=0)  # for each part
    add_form(out[0], c[:, :border], b_columns[:, is_near], b_values[:, is_near], is_beyond=False)
    add_form(out[1], c[:, border:], b_columns[:, ~is_near] - border, b_values[:, ~is_near], is_beyond=True)
    return out


def laplacian(ends: Integers, weights: Floats, nodes: int) -> Any:
    """Return the sparse Laplacian of the graph whose edges have these ends, as (2, edge), and these weights."""
    one_way = scipy.sparse.csr_array((weights, (ends[0], ends[1])), (nodes, nodes))
    adjacency = one_way + one_way.T
    degrees = scipy.sparse.diags_array(adjacency.sum(axis=1))
    return (degrees - adjacency).tocsr()


def factor(laplacian: Any, roots: Integers) -> Callable[[Floats], Floats] | None:
    """Return an exact solver for a Laplacian that holds each component's root at 0, or None if it is too large."""
    from scipy.sparse.linalg import splu

    if laplacian.nnz > _ENTRIES_PER_EDGE * _MOST_FILL:
        return None
    free = np.flatnonzero(roots != np.arange(len(roots)))
    definite = laplacian[free][:, free].tocsc()
    factors = splu(definite, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})

    def solve(v: Floats) -> Floats:
        out = np.zeros_like(v)
        out[free] = factors.solve(v[free])
        return out

    return solve
