"""Which of the collinear columns go, chosen so that no printed coefficient depends on how levels are labelled.

The solver finds the combinations of columns that vanish. Everything here is algebra on those few vectors.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.design import Design
from leastwise.estimators.solver.basis import Coefficients
from leastwise.formula.terms import Term


class _Dependences:
    """The vanishing combinations that are still to be resolved, in units where 1 is the most that noise explains."""

    def __init__(self, coefficients: Coefficients) -> None:
        self.sizes = coefficients.sizes
        self.null = coefficients.null * self.sizes[:, None]
        self.kept = np.ones(len(self.sizes), dtype=bool)
        # An empty cell's column vanishes alone, and has no bearing on the others.
        involved = np.abs(self.null) > 1
        empty = (involved.sum(axis=0) == 1) & (coefficients.basis.shift[involved.argmax(axis=0)] == 0)
        self.kept[involved[:, empty].argmax(axis=0)] = False
        self.null = self.null[:, ~empty]

    def live(self, columns: list[int]) -> list[int]:
        return [column for column in columns if self.kept[column]]

    def span(self, columns: list[int]) -> Floats:
        """An orthonormal basis of the combinations of these columns that the others span."""
        if not (np.abs(self.null[columns]) > 1).any():
            return np.empty((len(columns), 0))
        axes, sizes, _ = np.linalg.svd(self.null[columns], full_matrices=False)
        spanned: Floats = axes[:, sizes > 1]
        return spanned

    def drop(self, columns: list[int]) -> None:
        used = np.linalg.qr(self.null[columns].T)[0]
        self.null = self.null - self.null @ used @ used.T
        self.kept[columns] = False


def _margins(design: Design, term: Term, columns: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Each set of the term's columns that runs through every level of some factors, and the one at their bases."""
    cells = {column: dict(design.regressors[column].dummies) for column in columns}
    factors = sorted(filter(design.is_factor, term.variables), key=lambda variable: variable.base is None)
    bases = {v.name: design.base(v) for v in factors if any(cell[v.name] == design.base(v) for cell in cells.values())}
    for count in range(1, len(bases) + 1):
        for names in combinations(bases, count):
            margins = defaultdict(list)
            for column, cell in cells.items():
                margins[tuple(level for name, level in cell.items() if name not in names)].append(column)
            for margin in margins.values():
                yield from ((c, margin) for c in margin if all(cells[c][name] == bases[name] for name in names))


def choose_columns(design: Design, coefficients: Coefficients) -> tuple[Flags, Floats]:
    """The regressors to keep, and the vanishing combinations that were resolved by an arbitrary choice."""
    found, terms = _Dependences(coefficients), defaultdict(list)
    for index, column in enumerate(design.regressors):
        if column.term:
            terms[column.term].append(index)
    # A term that the others span goes whole: the one with fewer columns, else the later.
    for columns in sorted(terms.values(), key=lambda columns: (len(columns), -columns[0])):
        if (live := found.live(columns)) and found.span(live).shape[1] == len(live):
            found.drop(live)
    # A factor that has a column for every level, and whose sum over them the others span, loses its base.
    for term, columns in reversed(terms.items()):
        spanned = found.span(live := found.live(columns))
        for base, margin in _margins(design, term, live) if spanned.size else ():
            total = found.sizes[live] * np.isin(live, margin) * found.kept[live]
            if found.kept[base] and np.linalg.norm(total - spanned @ (spanned.T @ total)) < 1e-4 * total.max():
                found.drop([base])
                spanned = found.span(live)
    axes, sizes, _ = np.linalg.svd(found.null, full_matrices=False)
    overlap = axes[:, sizes > 1] * sizes[sizes > 1] / found.sizes[:, None]
    for index in reversed(range(design.formula.intercept, len(found.kept))) if overlap.size else ():
        if np.linalg.norm(found.null[index]) > 1:
            found.drop([index])
    return found.kept, overlap
