"""Inner loops for absorbed effects: in C where it was built, and otherwise on NumPy or by the twins in sparse.py.

cell_table.py has the notation. `levels` always holds the level of each of n rows.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.kernels.cell_table import LANES, Cells, Part, Schur
from leastwise.kernels.dispatch import fused_width

Values = TypeVar("Values", Floats, Integers)

try:
    from leastwise.kernels import _effects
except ImportError:
    compiled = False
else:
    compiled = bool(fused_width)

# Sums into a few levels wait on each other, so a scan for each level is quicker. That holds where the scans read at
# most so many bytes of each row in all, and the rows are many.
_SCANNED_BYTES = 12
_MANY_ROWS = 10_000
_FILL_ROOM = 8  # entries that an approximate factor may have for each end of an edge


def _twins() -> ModuleType:
    """Return sparse.py, which is imported on use since it needs SciPy."""
    from leastwise.kernels import sparse

    return sparse


def tally(levels: Integers, values: Floats | None, out: Floats) -> None:
    """Add each row's value, or 1 if there are no values, to its level's entry in `out`."""
    if not compiled:
        out += np.bincount(levels, values, len(out))
        return
    if values is not None:
        values = np.ascontiguousarray(values)
    _effects.tally(levels, values, out)


def run_sums(bounds: Integers, left: Floats, right: Floats | None = None) -> Floats:
    """Return the sums of `left`, or of `left * right`, between these bounds on the last axis, as (vector, run)."""
    if not compiled:
        terms = left if right is None else left * right
        return np.add.reduceat(terms, bounds[:-1], axis=1)
    if right is not None:
        right = np.ascontiguousarray(right)
    out = np.empty((len(left), len(bounds) - 1))
    _effects.run_sums(bounds, np.ascontiguousarray(left), right, out)
    return out


def sizes_of(codes: Integers, counts: Floats | None, levels: int) -> Floats:
    """Return how many rows each of so many levels has, where a row occurs `counts` times."""
    if counts is None and levels * codes.itemsize <= _SCANNED_BYTES and len(codes) > _MANY_ROWS:
        return np.array([np.count_nonzero(codes == level) for level in range(levels)], np.float64)
    sizes = np.zeros(levels)
    tally(codes.astype(np.int32, copy=False), counts, sizes)
    return sizes


def lower(levels: Integers, values: Floats, out: Floats) -> None:
    """Lower each level's entry in `out` to the least of its rows' values."""
    if compiled:
        _effects.tally(levels, np.ascontiguousarray(values), out, True)
    else:
        np.minimum.at(out, levels, values)


def gather(table: Values, levels: Integers) -> Values:
    """Return table[levels], with the nearest entry for a level that is out of range."""
    if not compiled or levels.dtype != np.int32:
        return table.take(levels, mode="clip")
    out = np.empty(len(levels), table.dtype)
    _effects.gather(table, levels, out, table.dtype == np.float64)
    return out


def _kernel_takes(keys: Any) -> bool:
    """Say whether the C can read these whole numbers where they lie."""
    if not compiled or keys.dtype not in (np.int32, np.int64):
        return False
    return keys.flags.c_contiguous and keys.flags.aligned


def look_up(table: Integers, keys: Any, low: int) -> Integers:
    """Return table[keys − low], for whole numbers of any type and a table of int32."""
    if not _kernel_takes(keys):
        positions = np.subtract(keys, low, dtype=np.int64, casting="unsafe")
        return np.asarray(table.take(positions, mode="clip"))
    out = np.empty(len(keys), np.int32)
    _effects.look_up(table, keys, low, out, keys.itemsize == 8)
    return out


def tick(table: Integers, keys: Any, low: int) -> None:
    """Set table[keys − low] to 1, which marks the keys that occur."""
    if _kernel_takes(keys):
        _effects.look_up(table, keys, low, None, keys.itemsize == 8)
    else:
        positions = np.subtract(keys, low, dtype=np.int64, casting="unsafe")
        table[positions] = 1


def compress(values: Values, kept: Flags, size: int) -> Values:
    """Return values[kept], where `size` is the number of flags that are set."""
    if not (compiled and values.flags.c_contiguous and kept.flags.c_contiguous):
        return values.compress(kept)
    # The C writes every value and moves on only past a kept one, so it needs a spare place.
    out = np.empty(size + 1, values.dtype)
    _effects.compress(values, kept, out)
    return out[:size]


def put(places: Integers, values: Values, out: Values) -> None:
    """Set out[places] to the values."""
    if compiled and out.dtype in (np.float64, np.int32):
        _effects.put(places, np.ascontiguousarray(values), out, out.dtype == np.float64)
    else:
        out[places] = values


def places(levels: Integers, free: Integers) -> Integers:
    """Return each row's place in a counting sort. It takes its level's first free place, and `free` moves on."""
    if not compiled:
        return _twins().places(levels, free)
    out = np.empty(len(levels), dtype=np.int64)
    _effects.places(np.ascontiguousarray(levels, np.int32), free, out)
    return out


def mix(matrix: Floats, levels: Integers | None, values: Floats, lower: bool = False) -> Floats:
    """Multiply each row's values in place by its level's upper triangle, or if `lower` by the transpose of that.

    `matrix` is (rank, rank, level) and `values` is (rank, row). With no levels, each level in turn has four rows.
    """
    if compiled:
        _effects.mix(matrix.reshape(len(values) ** 2, -1), levels, values, lower)
        return values
    triangles = matrix.repeat(LANES, axis=2) if levels is None else matrix.take(levels, axis=2)
    subscripts = "jir,ir->jr" if lower else "ijr,ir->jr"
    values[:] = np.einsum(subscripts, triangles, values)
    return values


def components(left: Integers, right: Integers, nodes: int) -> Integers:
    """Return for each node the first that it is connected with, in the graph whose edges have these two ends."""
    if not compiled:
        return _twins().components(left, right, nodes)
    roots = np.empty(nodes, dtype=np.int32)
    _effects.components(left, right, roots)
    return roots


def subtract(columns: Sequence[Floats], parts: Sequence[Part], out: Floats) -> None:
    """Fill `out`, as (column, row), with up to four columns less their effects. The first part is an intercept."""
    if compiled:
        contiguous = [np.ascontiguousarray(column) for column in columns]
        _effects.subtract(contiguous, list(parts), out)
    else:
        _twins().subtract(columns, parts, out)


def sweeper(cells: Cells) -> Callable[[Floats | None, Floats | None, Floats | None], object]:
    """Return the function of (v, along, out) that sets along = A′Bv, and adds B′(Bv − A along) to out.

    Any of the three may be None, and without v, `along` is taken as it is given. v and `out` are (column of B, lane).
    `along` has a row for each of A's ranks, with the four lanes of each level in turn.
    """
    if compiled:
        return partial(_effects.sweep, cells)
    return _twins().sweeper(cells)


def schur(cells: Cells, border: int, room: int) -> Schur:
    """Return the first `border` columns of S, its diagonal, and its graph's edges if they number at most `room`."""
    if not compiled:
        return _twins().schur(cells, border, room)
    dense = np.zeros((cells.width, border))
    diagonal = np.zeros(cells.width)
    ends = np.empty((2, room), dtype=np.int32)
    weights = np.empty(room)
    edge_count = _effects.schur(cells, border, dense, diagonal, ends, weights)
    has_room = edge_count >= 0
    return Schur(dense, diagonal, ends[:, :edge_count] if has_room else None, weights[:edge_count])


def leverages(cells: Cells, inverse: Floats, beyond: Floats) -> Floats:
    """Return each row's leverage in [A B], as a (2, row) array of two parts that add up to it.

    The first comes from A, and from S⁺ up to the border, which is `inverse`. The second comes from the diagonal
    `beyond`, which stands in for the rest of S⁺.
    """
    if not compiled:
        return _twins().leverages(cells, inverse, beyond)
    out = np.empty((2, cells.columns.shape[1]))
    _effects.leverages(cells, inverse, beyond, out)
    return out


def laplacian(ends: Integers, weights: Floats, nodes: int) -> Callable[[Floats], Floats]:
    """Return the function that multiplies a (node, lane) array by the Laplacian of the graph with these edges."""
    if not compiled:
        return _twins().laplacian(ends, weights, nodes).__matmul__

    def multiply(v: Floats) -> Floats:
        out = np.zeros(v.shape)
        _effects.laplacian(ends, weights, v, out)
        return out

    return multiply


def factor(ends: Integers, weights: Floats, roots: Integers) -> Callable[[Floats], Floats] | None:
    """Return a solver for a graph's Laplacian that is good enough to precondition with, or None if none is cheap.

    `roots` is what `components` gives for the graph.
    """
    nodes = len(roots)
    if not compiled:
        twins = _twins()
        return twins.factor(twins.laplacian(ends, weights, nodes), roots)
    from scipy.sparse import csr_array

    # The compressed form sums the weights of an edge that is repeated.
    upper = csr_array((weights, (ends.min(axis=0), ends.max(axis=0))), (nodes, nodes)).tocoo()
    distinct_ends = np.column_stack([upper.row, upper.col]).astype(np.int32).ravel()

    room = _FILL_ROOM * len(distinct_ends) + 1
    order = np.empty(nodes, np.int32)
    neighbours = np.empty(room, np.int32)
    starts = np.empty(nodes + 1, np.int64)
    pivots = np.empty(nodes)
    shares = np.empty(room)
    triangle = (order, neighbours, starts, pivots, shares)
    if _effects.eliminate(distinct_ends, upper.data, triangle) < 0:
        return None

    def solve(v: Floats) -> Floats:
        solved = v.copy()
        _effects.substitute(triangle, solved)
        return solved

    return solve
