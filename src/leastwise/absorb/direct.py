"""The direct solution of the effects' equations: pivoted Cholesky factors, one connected set at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from leastwise.absorb.sorting import cuts
from leastwise.arrays import Floats, Integers
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import Cells

NULL_PIVOT = 1e-10  # a pivot's share of its column's squared length, below which it is rounding error
FIRST_ROWS = 1 << 14  # that as a rule show how the effects are connected


class PivotedFactor(NamedTuple):
    """The Cholesky factor of a matrix's independent columns."""

    upper: Floats  # in its upper triangle
    places: Integers  # of those columns
    scale: Floats  # that gave every column a length of 1 beforehand


class SetRoot(NamedTuple):
    """The inverse root of one connected set's block of S."""

    columns: Integers
    root: Floats  # as (column, rank)


def pivoted_factor(matrix: Floats, lengths: Floats) -> PivotedFactor:
    """Factorise a matrix of cross-products, given the squared lengths that its columns are judged against."""
    scale = np.divide(1.0, np.sqrt(lengths), out=np.zeros(len(lengths)), where=lengths > 0)
    scaled = matrix * scale * scale[:, None]
    if not (scaled.diagonal() > NULL_PIVOT).any():
        return PivotedFactor(np.zeros((0, 0)), np.zeros(0, dtype=np.int32), scale)
    upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, tol=NULL_PIVOT, overwrite_a=True)
    return PivotedFactor(upper[:rank, :rank], pivots[:rank] - 1, scale)


def rank_of(matrix: Floats, lengths: Floats) -> int:
    """Return the rank of a matrix of cross-products."""
    return len(pivoted_factor(matrix, lengths).places)


def inverse_root(matrix: Floats, lengths: Floats) -> Floats:
    """Return R with as many columns as the matrix has rank, such that RR′ is a generalised inverse of it."""
    upper, places, scale = pivoted_factor(matrix, lengths)
    root = np.zeros((len(matrix), len(upper)))
    if len(upper):
        inverse, _ = scipy.linalg.lapack.dtrtri(upper)
        root[places] = np.triu(inverse)
    root *= scale[:, None]
    return root


def connected_sets(cells: Cells) -> Integers:
    """Return a number for each column of B, which two columns share if a chain of A's levels joins them."""
    columns_of_b: Integers = np.arange(cells.width, dtype=np.int32)
    firsts = columns_of_b
    # The rows go a few at a time, since the first few mostly connect everything.
    for low, high in cuts(cells.bounds, FIRST_ROWS):
        bounds = cells.bounds[low : high + 1]
        columns = cells.columns[:, bounds[0] : bounds[-1]]
        first_in_run = np.repeat(cells.columns[0, bounds[:-1]], np.diff(bounds))
        anchors = np.tile(first_in_run, len(columns))
        firsts = absorbing.components(np.append(columns_of_b, columns), np.append(firsts, anchors), cells.width)
        if not firsts.any():
            break
    return np.unique(firsts, return_inverse=True)[1]


def roots_by_set(matrix: Floats, lengths: Floats, sets: Integers) -> list[SetRoot]:
    """Return the inverse roots of the blocks of a matrix that has no entry between two sets."""
    members = np.split(np.argsort(sets, kind="stable"), np.bincount(sets).cumsum()[:-1])
    if len(members) == 1:
        return [SetRoot(members[0], inverse_root(matrix, lengths))]
    return [SetRoot(columns, inverse_root(matrix[np.ix_(columns, columns)], lengths[columns])) for columns in members]


def side_by_side(roots: Sequence[SetRoot], size: int) -> Floats:
    """Return the whole matrix's inverse root, in which each set has columns of its own."""
    ends = np.cumsum([root.shape[1] for _, root in roots])
    whole = np.zeros((size, ends[-1]))
    for (columns, root), end in zip(roots, ends, strict=True):
        whole[columns, end - root.shape[1] : end] = root
    return whole


def folded(roots: Sequence[SetRoot], size: int) -> Floats:
    """Return the same with all sets sharing the first columns, which serves products within one set."""
    whole = np.zeros((size, max(root.shape[1] for _, root in roots)))
    for columns, root in roots:
        whole[columns, : root.shape[1]] = root
    return whole
