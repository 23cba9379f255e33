"""How many of the large effects' columns are redundant, which a solve by iteration does not show."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from leastwise.absorb.direct import rank_of
from leastwise.arrays import Integers
from leastwise.execution.threads import ordered_map
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import Cells

_MOST_RELATIONS = 2000  # up to which their own dependences are found too


class LargeEffect(NamedTuple):
    """An effect of B that lies past the border."""

    part: int  # its first, which is its intercept
    columns: slice  # of that part
    has_slopes: bool


class Rank(NamedTuple):
    """The rank of S."""

    value: int
    is_exact: bool  # False if that is only an upper bound


def linked(cells: Cells, part: int, other: int | None = None) -> Integers:
    """Return for each column of B the first that it is connected with, through the levels of A or of B."""
    columns = cells.columns[part]
    if other is not None:
        return absorbing.components(columns, cells.columns[other], cells.width)
    first_in_run = np.repeat(columns[cells.bounds[:-1]], np.diff(cells.bounds))
    return absorbing.components(columns, first_in_run, cells.width)


def _relations(cells: Cells, effects: Sequence[LargeEffect]) -> Any:
    """Return the combinations of columns that vanish for one effect beside A, or for two, as rows of a sparse matrix.

    Within each connected set, a constant can move from the one effect to the other.
    """
    firsts = linked(cells, *(effect.part for effect in effects))
    columns = [np.arange(cells.width)[effect.columns] for effect in effects]
    signs = np.concatenate([np.full(len(members), sign) for members, sign in zip(columns, (1.0, -1.0), strict=False)])
    sets = np.unique(firsts[np.concatenate(columns)], return_inverse=True)[1]
    return scipy.sparse.csr_array((signs, (sets, np.concatenate(columns))), (sets.max() + 1, cells.width))


def known_redundancies(cells: Cells, large: Sequence[LargeEffect], threads: int) -> int:
    """Return the number of independent redundancies that connected sets show. There may be others."""
    choices = [*combinations(large, 1), *combinations(large, 2)]
    relations = list(ordered_map(lambda effects: _relations(cells, effects), choices, threads))
    if len(large) > 1 and sum(part.shape[0] for part in relations) <= _MOST_RELATIONS:
        stacked = scipy.sparse.vstack(relations)
        gram = (stacked @ stacked.T).toarray()
        return rank_of(gram, gram.diagonal())
    # Those of each effect with A are sure to be independent.
    return sum(part.shape[0] for part in relations[: len(large)])
