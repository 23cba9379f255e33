"""The normal equations of B once A is eliminated: S x = b, with S = B′B − B′ΦΦ′B.

The border's columns are solved for directly, and those of large effects by conjugate gradients. If one large effect has
no slopes, and nor has A, its block of S is the Laplacian of a graph whose nodes are its levels.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from leastwise.absorb import direct
from leastwise.absorb.direct import NULL_PIVOT, SetRoot, inverse_root
from leastwise.absorb.gradients import Operator, conjugate_gradients, dots
from leastwise.absorb.rank import LargeEffect, Rank, known_redundancies, linked
from leastwise.absorb.sorting import columns_of, cuts
from leastwise.absorb.structure import EffectStructure
from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import ordered_map
from leastwise.kernels import absorbing
from leastwise.kernels.cell_table import LANES, Cells, Schur, in_lanes

MOST_STEPS = 20_000
_EDGES = 100_000  # the fewest that are worth a thread
_EDGES_PER_ROW = 4  # up to which a list of the edges is quicker than sweeping the rows
_MOST_SHARES = 8  # of the rows or of the edges, each of which one thread takes
_WORTH_SPLITTING = 48  # columns, past which S is factored one connected set at a time
# The graph counts as badly connected if so many steps leave more than this share of the squared residual.
_TRIAL_STEPS = 8
_TRIAL_GAIN = 1e-6


class SpannedCells(LeastwiseError):
    """The other effects leave an event study's cells nothing to be told apart by."""


class _Graph:
    """The large effect's block of S as a graph's Laplacian."""

    def __init__(self, parts: Sequence[Schur], nodes: int, threads: int) -> None:
        self.ends: Integers = np.concatenate([part.ends for part in parts if part.ends is not None], axis=1)
        self.weights = np.concatenate([part.weights for part in parts])
        self.firsts = absorbing.components(self.ends[0], self.ends[1], nodes)  # of each node's connected set
        self._threads = threads
        shares = int(np.clip(len(self.weights) // max(_EDGES, 8 * nodes), 1, _MOST_SHARES))
        edges = zip(np.array_split(self.ends, shares, axis=1), np.array_split(self.weights, shares), strict=True)
        self._terms = [absorbing.laplacian(ends, weights, nodes) for ends, weights in edges]

    def times(self, lanes: Floats) -> Floats:
        """Return the Laplacian's product with four columns."""
        return reduce(np.add, ordered_map(lambda term: term(lanes), self._terms, self._threads))


class Equations:
    """The equations of B under one set of weights."""

    def __init__(
        self,
        cells: Cells,
        lengths: Floats,
        border: int,
        large: Sequence[LargeEffect],
        structure: EffectStructure,
        restrictions: Floats | None = None,
    ) -> None:
        """`lengths` are the squared ones of B's columns. `restrictions` are combinations of effects to hold at 0."""
        self.cells = cells
        self.lengths = lengths
        self.border = border
        self.large = large
        self._structure = structure
        self._restrictions = restrictions
        self._threads = structure.sample.executor.threads

        # The pieces depend on the data alone, so that threads change no digit.
        rows = int(cells.bounds[-1])
        count = int(np.clip(min(rows // (4 * cells.width * max(border, LANES)), rows >> 16), 1, _MOST_SHARES))
        self._ranges = list(cuts(cells.bounds, -(-rows // count)))
        pieces = [cells._replace(bounds=cells.bounds[low : high + 1]) for low, high in self._ranges]
        self._sweepers = [absorbing.sweeper(piece) for piece in pieces]

        def part_of_s(piece: Cells) -> Schur:
            most_edges = _EDGES_PER_ROW * int(np.ptp(piece.bounds)) if self._may_be_graph else 0
            return absorbing.schur(piece, border, most_edges)

        parts = list(ordered_map(part_of_s, pieces, self._threads))
        self._border_columns: Floats = reduce(np.ndarray.__iadd__, (part.border for part in parts))  # of S
        diagonal = reduce(np.add, (part.diagonal for part in parts))[border:]
        # The inverse of S's diagonal past the border, which is Jacobi's preconditioner and stands in for S⁺ there.
        self.beyond: Floats = 1 / np.where(diagonal > NULL_PIVOT * lengths[border:], diagonal, np.inf)
        has_edges = all(part.ends is not None for part in parts)
        self._graph = _Graph(parts, len(diagonal), self._threads) if has_edges else None
        self._approximate_factor: Operator | None = None
        self._has_chosen_preconditioner = False

    @property
    def _may_be_graph(self) -> bool:
        return len(self.large) == 1 and not self.large[0].has_slopes and self.cells.ranks == 1

    @property
    def anchors(self) -> Integers | None:
        """For each column past the border, the first in its connected set. None unless those make up a graph."""
        return self._graph.firsts + self.border if self._graph else None

    def linked(self, part: int, other: int | None = None) -> Integers:
        """Return for each column of B the first that it is connected with: through A's levels, or another part's."""
        return linked(self.cells, part, other)

    def sweep(self, effects: Floats | None, along: Floats | None = None, back: bool = True) -> Floats:
        """For four columns v of effects, put Φ′Bv into `along`, and if `back`, return B′(Bv − Φ along).

        With no effects, `along` is read and not written.
        """

        def sweep_piece(index: int) -> Floats:
            image = np.zeros((self.cells.width if back else 0, LANES))
            low, high = self._ranges[index]
            of_piece = None if along is None else along[:, low * LANES : high * LANES]
            self._sweepers[index](effects, of_piece, image if back else None)
            return image

        return reduce(np.ndarray.__iadd__, ordered_map(sweep_piece, range(len(self._sweepers)), self._threads))

    # The border

    @cached_property
    def sets(self) -> Integers:
        """A number for each column's connected set. S has no entry between two sets."""
        if self.large or self._restrictions is not None or self.cells.width <= _WORTH_SPLITTING:
            return np.zeros(self.cells.width, np.int64)
        if self._structure.connected_sets is None:
            self._structure.connected_sets = direct.connected_sets(self.cells)
        return self._structure.connected_sets

    @cached_property
    def _roots_by_set(self) -> list[SetRoot]:
        border = self.border
        roots = direct.roots_by_set(self._border_columns[:border], self.lengths[:border], self.sets[:border])
        return roots if self._restrictions is None else [self._restricted(roots[0], self._restrictions)]

    def _restricted(self, whole: SetRoot, restrictions: Floats) -> SetRoot:
        """Return the inverse root for effects that keep the restrictions. All columns must be within the border."""
        along = whole.root.T @ restrictions
        is_estimable = np.abs(self._border_columns @ (whole.root @ along) - restrictions).max() <= 1e-6
        if not is_estimable:
            raise SpannedCells(
                "Some cohorts share no periods with the controls, or other effects span them. Leave those out."
            )
        free = np.linalg.qr(along, mode="complete")[0][:, along.shape[1] :]
        return SetRoot(whole.columns, whole.root @ free)

    @cached_property
    def root(self) -> Floats:
        """The inverse root of the border's own block of S. With the diagonal `beyond`, it stands in for S⁺."""
        return direct.side_by_side(self._roots_by_set, self.border)

    @cached_property
    def folded_root(self) -> Floats:
        """`root` with all connected sets sharing the first columns."""
        return direct.folded(self._roots_by_set, self.border)

    @cached_property
    def inverse(self) -> Floats:
        """`root` times its transpose."""
        if len(self._roots_by_set) == 1:
            return self.root @ self.root.T
        inverse = np.zeros((self.border, self.border))
        for columns, root in self._roots_by_set:
            inverse[np.ix_(columns, columns)] = root @ root.T
        return inverse

    # The large effects

    @cached_property
    def _large_on_border(self) -> Floats | None:
        """The large effects' products with an orthonormal basis of the border, if they span no part of it.

        The border can then be eliminated first, which takes no iteration. The proof is that it keeps its rank within
        some spells, in which all the other effects are fixed.
        """
        cells = self.cells
        border = self.border
        has_slopes = cells.ranks > 1 or any(effect.has_slopes for effect in self.large)
        if not border or not self.large or has_slopes:
            return None
        bounds = cells.bounds[: cells.bounds.searchsorted(direct.FIRST_ROWS) + 1]
        large_columns = cells.columns[self.large[0].part :, : bounds[-1]]
        spells = np.union1d(bounds, np.flatnonzero(np.diff(large_columns).any(axis=0)) + 1)
        basis, columns, values = columns_of((cells.basis, cells.columns, cells.values), slice(bounds[-1]))
        if basis is not None:
            spell_lengths = np.sqrt(np.add.reduceat(basis[0] ** 2, spells[:-1]))
            basis = basis / np.repeat(spell_lengths, np.diff(spells))
        within_spells = absorbing.schur(Cells(spells, basis, columns, values, cells.width), border, 0).border
        if direct.rank_of(within_spells[:border], self.lengths[:border]) != self.root.shape[1]:
            return None
        return self._border_columns[border:] @ self.root

    def _large_times(self, lanes: Floats) -> Floats:
        """Return the product with the large effects' block of S, once the border is eliminated if it goes first."""
        if self._graph:
            image = self._graph.times(lanes)
        else:
            image = self.sweep(np.vstack([np.zeros((self.border, LANES)), lanes]))[self.border :]
        if self._large_on_border is not None:
            image -= self._large_on_border @ (self._large_on_border.T @ lanes)
        return image

    def _iterate(self, solution: Floats, residual: Floats, goals: Floats, steps: int) -> bool:
        jacobi = np.repeat(self.beyond[:, None], LANES, axis=1)
        precondition = self._approximate_factor or jacobi.__mul__
        return conjugate_gradients(self._large_times, precondition, solution, residual, goals, steps)

    def _choose_preconditioner(self, graph: _Graph, solution: Floats, residual: Floats, goals: Floats) -> None:
        """Take a few steps with the diagonal, and factorise the graph approximately if they gain too little."""
        size_before = dots(residual, residual * self.beyond[:, None])
        self._iterate(solution, residual, goals, _TRIAL_STEPS)
        size = dots(residual, residual * self.beyond[:, None])
        if (size > np.maximum(goals, _TRIAL_GAIN * size_before)).any():
            self._approximate_factor = absorbing.factor(graph.ends, graph.weights, graph.firsts)
        was_a_fair_trial = bool((size_before > 1e9 * goals).any())
        self._has_chosen_preconditioner = was_a_fair_trial or self._approximate_factor is not None

    def _solve_large(self, right: Floats, goals: Floats) -> Floats:
        """Solve the large effects' block for some right sides, to within these squared errors."""
        if not self.large or not right.size:
            return np.zeros(right.shape)

        def solve(problem: tuple[Floats, Floats, Floats]) -> Floats:
            solution, residual, lane_goals = problem
            if not self._iterate(solution, residual, lane_goals, MOST_STEPS):
                raise LeastwiseError(
                    "The absorbed effects did not converge: their levels are too weakly connected. Absorb fewer of "
                    "them, or leave out the levels that few rows link."
                )
            return solution

        lanes = zip(in_lanes(right), in_lanes(goals[None]), strict=True)
        problems = [(np.zeros_like(residual), residual, lane_goals[0]) for residual, lane_goals in lanes]
        if self._graph and not self._has_chosen_preconditioner:
            self._choose_preconditioner(self._graph, *problems[0])
        threads = self._threads if self._graph else 1  # A sweep has its own threads.
        return np.hstack(list(ordered_map(solve, problems, threads)))[:, : len(goals)]

    @cached_property
    def _border_on_large(self) -> tuple[Floats, Floats]:
        """The border's columns regressed on the large effects, and the inverse root of what that leaves of them."""
        border = self.border
        block, across = np.vsplit(self._border_columns, [border])
        if not self.large:
            return across, self.root
        slopes = self._solve_large(across, 1e-16 * self.lengths[:border])
        if slopes.size:  # In this form the slopes' error enters only as its square.
            image = np.hstack([self._large_times(lanes) for lanes in in_lanes(slopes)])[:, :border]
            block = block - across.T @ slopes + slopes.T @ (image - across)
        return slopes, inverse_root(block, self.lengths[:border])

    def solve(self, right: Floats, goals: Floats, start: Floats | None = None) -> Floats:
        """Solve for some right sides, until each one's squared error in the fitted values is about its goal."""
        if start is not None:
            image = np.hstack([self.sweep(lanes) for lanes in in_lanes(start)])[:, : len(goals)]
            return start + self.solve(right - image, goals)
        of_border, of_large = np.vsplit(right, [self.border])
        on_border = self._large_on_border
        if on_border is not None:
            along = self.root.T @ of_border
            far = self._solve_large(of_large - on_border @ along, goals)
            return np.vstack([self.root @ (along - on_border.T @ far), far])
        slopes, root = self._border_on_large
        near = root @ (root.T @ (of_border - slopes.T @ of_large))
        return np.vstack([near, self._solve_large(of_large - self._border_columns[self.border :] @ near, goals)])

    @cached_property
    def rank(self) -> Rank:
        """The rank of S."""
        root = self._border_on_large[1] if self._large_on_border is None else self.root
        columns = root.shape[1] + int(np.count_nonzero(self.lengths[self.border :]))
        if not self.large:
            return Rank(columns, True)
        if self._graph:  # Each connected set costs one level.
            return Rank(columns - len(np.unique(self._graph.firsts)), True)
        return Rank(columns - known_redundancies(self.cells, self.large, self._threads), self._may_be_graph)
