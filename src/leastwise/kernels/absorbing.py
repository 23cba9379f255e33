"""Inner loops for absorbed effects: in C where it was built, and else their twins on SciPy's sparse matrices."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from leastwise import kernels
from leastwise.arrays import Flags, Floats, Integers
from leastwise.kernels.cell_table import LANES, Cells, Part, Schur

Values = TypeVar("Values", Floats, Integers)

try:
    from leastwise.kernels import _effects
except ImportError:
    compiled = False
else:
    compiled = bool(kernels.fused_width)


def _twins() -> Any:
    from leastwise.kernels import sparse

    return sparse


def tally(levels: Integers, values: Floats | None, out: Floats) -> None:
    """Add each row's value, or 1, to its level's."""
    if compiled:
        _effects.tally(levels, None if values is None else np.ascontiguousarray(values), out)
    else:
        out += np.bincount(levels, values, len(out))


def run_sums(bounds: Integers, left: Floats, right: Floats | None = None) -> Floats:
    """Return the sums between these bounds of each of an array's rows, or of its products with another's."""
    if not compiled:
        return np.add.reduceat(left if right is None else left * right, bounds[:-1], axis=1)
    out = np.empty((len(left), len(bounds) - 1))
    _effects.run_sums(bounds, np.ascontiguousarray(left), None if right is None else np.ascontiguousarray(right), out)
    return out


def sizes_of(codes: Integers, counts: Floats | None, levels: int) -> Floats:
    """How many rows each level has, where a row may count several times."""
    if counts is None and levels * codes.itemsize <= 12 and len(codes) > 10_000:  # A few sums wait on each other.
        return np.array([np.count_nonzero(codes == level) for level in range(levels)], np.float64)
    tally(codes.astype(np.int32, copy=False), counts, sizes := np.zeros(levels))
    return sizes


def lower(levels: Integers, values: Floats, out: Floats) -> None:
    """Keep the least of each level's values."""
    if compiled:
        _effects.tally(levels, np.ascontiguousarray(values), out, True)
    else:
        np.minimum.at(out, levels, values)


def gather(table: Values, levels: Integers) -> Values:
    """Each level's entry, or the nearest if it is out of range."""
    if not compiled or levels.dtype != np.int32:
        return table.take(levels, mode="clip")
    _effects.gather(table, levels, out := np.empty(len(levels), table.dtype), table.dtype == np.float64)
    return out


def look_up(table: Integers, keys: Any, low: int) -> Integers:
    """The entries for whole numbers, in a table of int32 that starts at `low`."""
    if not _takes(keys):
        return np.asarray(table.take(np.subtract(keys, low, dtype=np.int64, casting="unsafe"), mode="clip"))
    _effects.look_up(table, keys, low, out := np.empty(len(keys), np.int32), keys.itemsize == 8)
    return out


def tick(table: Integers, keys: Any, low: int) -> None:
    """Set those entries to 1."""
    if _takes(keys):
        _effects.look_up(table, keys, low, None, keys.itemsize == 8)
    else:
        table[np.subtract(keys, low, dtype=np.int64, casting="unsafe")] = 1


def _takes(keys: Any) -> bool:
    return bool(compiled and keys.dtype in (np.int32, np.int64) and keys.flags.c_contiguous and keys.flags.aligned)


def compress(values: Values, kept: Flags, size: int) -> Values:
    """The `size` values whose flags are set."""
    if not (compiled and values.flags.c_contiguous and kept.flags.c_contiguous):
        return values.compress(kept)
    _effects.compress(values, kept, out := np.empty(size + 1, values.dtype))
    return out[:size]


def put(places: Integers, values: Values, out: Values) -> None:
    if compiled and out.dtype in (np.float64, np.int32):
        _effects.put(places, np.ascontiguousarray(values), out, out.dtype == np.float64)
    else:
        out[places] = values


def places(levels: Integers, free: Integers) -> Integers:
    """A counting sort: each row takes the first free place of its level, which moves on."""
    if not compiled:
        return _twins().places(levels, free)
    _effects.places(np.ascontiguousarray(levels, np.int32), free, found := np.empty(len(levels), dtype=np.int64))
    return found


def mix(matrix: Floats, levels: Integers | None, values: Floats, lower: bool = False) -> Floats:
    """In place, each row's values times its level's upper triangle, or if `lower` the transpose of that.

    With no levels, `values` has four rows for each level in turn.
    """
    if compiled:
        _effects.mix(matrix.reshape(len(values) ** 2, -1), levels, values, lower)
    else:
        own = matrix.repeat(LANES, axis=2) if levels is None else matrix.take(levels, axis=2)
        values[:] = np.einsum("jir,ir->jr" if lower else "ijr,ir->jr", own, values)
    return values


def components(left: Integers, right: Integers, nodes: int) -> Integers:
    """For each node of a graph, the first node that it is connected with."""
    if not compiled:
        return _twins().components(left, right, nodes)
    _effects.components(left, right, found := np.empty(nodes, dtype=np.int32))
    return found


def subtract(columns: Sequence[Floats], parts: Sequence[Part], out: Floats) -> None:
    """Up to four columns, less their effects. The first part is an intercept."""
    if compiled:
        _effects.subtract([np.ascontiguousarray(column) for column in columns], list(parts), out)
    else:
        _twins().subtract(columns, parts, out)


def sweeper(cells: Cells) -> Callable[[Floats | None, Floats | None, Floats | None], object]:
    """Given v, along and out, any of which may be None, it sets along = A′Bv, and adds B′(Bv − A along) to out.

    `along` has a row for each of A's ranks, with the four lanes of each level in turn.
    """
    return partial(_effects.sweep, cells) if compiled else _twins().sweeper(cells)


def schur(cells: Cells, border: int, room: int) -> Schur:
    """`room` is the most edges that are wanted."""
    if not compiled:
        return _twins().schur(cells, border, room)
    dense, diagonal = np.zeros((cells.width, border)), np.zeros(cells.width)
    ends, weights = np.empty((2, room), dtype=np.int32), np.empty(room)
    edges = _effects.schur(cells, border, dense, diagonal, ends, weights)
    return Schur(dense, diagonal, None if edges < 0 else ends[:, :edges], weights[:edges])


def leverages(cells: Cells, inverse: Floats, beyond: Floats) -> Floats:
    """Each row's leverage in [A B], in two parts: S⁺ is `inverse` up to the border, then the diagonal `beyond`."""
    if not compiled:
        return _twins().leverages(cells, inverse, beyond)
    _effects.leverages(cells, inverse, beyond, out := np.empty((2, cells.columns.shape[1])))
    return out


def laplacian(ends: Integers, weights: Floats, nodes: int) -> Callable[[Floats], Floats]:
    """Multiplies four columns by the Laplacian of the graph with these edges."""
    if not compiled:
        return _twins().laplacian(ends, weights, nodes).__matmul__

    def times(v: Floats) -> Floats:
        _effects.laplacian(ends, weights, v, out := np.zeros(v.shape))
        return out

    return times


def factor(ends: Integers, weights: Floats, roots: Integers) -> Callable[[Floats], Floats] | None:
    """A solver for a graph's Laplacian that is good enough to precondition with, if one is cheap."""
    if not compiled:
        return _twins().factor(laplacian=_twins().laplacian(ends, weights, len(roots)), roots=roots)
    from scipy.sparse import csr_array

    nodes = len(roots)
    entries = csr_array((weights, (ends.min(axis=0), ends.max(axis=0))), (nodes, nodes)).tocoo()  # Repeats are summed.
    ends = np.column_stack([entries.row, entries.col]).astype(np.int32).ravel()
    room = 8 * len(ends) + 1
    found = (
        np.empty(nodes, np.int32),
        np.empty(room, np.int32),
        np.empty(nodes + 1, np.int64),
        np.empty(nodes),
        np.empty(room),
    )

    def substitute(v: Floats) -> Floats:
        _effects.substitute(found, solved := v.copy())
        return solved

    return substitute if _effects.eliminate(ends, entries.data, found) >= 0 else None
