"""Which of the collinear columns go, chosen so that no printed coefficient depends on how levels are labelled.

The solver finds the combinations of columns that vanish. Everything here is algebra on those few vectors.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.design import Design
from leastwise.estimators.solver.basis import Coefficients
from leastwise.formula.terms import Term


class _NullSpace:
    """The vanishing combinations that no dropped column has yet resolved, scaled so that noise is at most 1."""

    def __init__(self, coefficients: Coefficients) -> None:
        self.sizes = coefficients.sizes
        self.kept = np.ones(len(self.sizes), dtype=bool)
        vectors = coefficients.null * self.sizes[:, None]
        # An empty cell's column vanishes alone, and has no bearing on the others.
        takes_part = np.abs(vectors) > 1
        first_columns = takes_part.argmax(axis=0)
        is_empty_cell = (takes_part.sum(axis=0) == 1) & (coefficients.basis.shift[first_columns] == 0)
        self.kept[first_columns[is_empty_cell]] = False
        self.vectors = vectors[:, ~is_empty_cell]  # (regressor, combination)

    def still_kept(self, columns: list[int]) -> list[int]:
        """Return those of the columns that have not been dropped."""
        return [column for column in columns if self.kept[column]]

    def spanned_by_others(self, columns: list[int]) -> Floats:
        """Return an orthonormal basis of the combinations of these columns that the other columns span."""
        if not (np.abs(self.vectors[columns]) > 1).any():
            return np.empty((len(columns), 0))
        axes, singular_values, _ = np.linalg.svd(self.vectors[columns], full_matrices=False)
        return axes[:, singular_values > 1]

    def drop(self, columns: list[int]) -> None:
        """Drop these columns, and with them the combinations that they take part in."""
        resolved = np.linalg.qr(self.vectors[columns].T).Q
        self.vectors = self.vectors - self.vectors @ resolved @ resolved.T
        self.kept[columns] = False

    def unresolved(self) -> Floats:
        """Return a basis of the combinations that are left, as columns in the regressors' own units."""
        axes, singular_values, _ = np.linalg.svd(self.vectors, full_matrices=False)
        is_left = singular_values > 1
        return axes[:, is_left] * singular_values[is_left] / self.sizes[:, None]


def _margins(design: Design, term: Term, columns: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each set of the term's columns that runs through every level of some factors, after its base column."""
    cells = {column: dict(design.regressors[column].dummies) for column in columns}
    # A factor whose base the user chose comes first.
    factors = sorted(filter(design.is_factor, term.variables), key=lambda variable: variable.base is None)
    bases = {}
    for factor in factors:
        if any(cell[factor.name] == design.base(factor) for cell in cells.values()):
            bases[factor.name] = design.base(factor)

    for count in range(1, len(bases) + 1):
        for names in combinations(bases, count):
            margins = defaultdict(list)
            for column, cell in cells.items():
                other_levels = tuple(level for name, level in cell.items() if name not in names)
                margins[other_levels].append(column)
            for margin in margins.values():
                for column in margin:
                    if all(cells[column][name] == bases[name] for name in names):
                        yield column, margin


def _drop_spanned_terms(null_space: _NullSpace, terms: Mapping[Term, list[int]]) -> None:
    """Drop each term that the others span, whole: the one with fewer columns first, and else the later one."""
    for columns in sorted(terms.values(), key=lambda columns: (len(columns), -columns[0])):
        kept = null_space.still_kept(columns)
        if kept and null_space.spanned_by_others(kept).shape[1] == len(kept):
            null_space.drop(kept)


def _drop_base_levels(null_space: _NullSpace, design: Design, term: Term, columns: list[int]) -> None:
    """Drop the base level of each factor that has a column for every level, if the others span their sum."""
    kept = null_space.still_kept(columns)
    spanned = null_space.spanned_by_others(kept)
    if not spanned.size:
        return
    for base, margin in _margins(design, term, kept):
        total = null_space.sizes[kept] * np.isin(kept, margin) * null_space.kept[kept]
        outside_span = total - spanned @ (spanned.T @ total)
        if null_space.kept[base] and np.linalg.norm(outside_span) < 1e-4 * total.max():
            null_space.drop([base])
            spanned = null_space.spanned_by_others(kept)


def choose_columns(design: Design, coefficients: Coefficients) -> tuple[Flags, Floats]:
    """Return the regressors to keep, and the vanishing combinations that only an arbitrary choice resolved."""
    null_space = _NullSpace(coefficients)
    terms = defaultdict(list)
    for index, column in enumerate(design.regressors):
        if column.term:
            terms[column.term].append(index)

    _drop_spanned_terms(null_space, terms)
    for term, columns in reversed(terms.items()):
        _drop_base_levels(null_space, design, term, columns)
    overlap = null_space.unresolved()
    if overlap.size:  # No rule settles these, so the later columns go.
        first_slope = int(design.formula.intercept)
        for index in reversed(range(first_slope, len(null_space.kept))):
            if np.linalg.norm(null_space.vectors[index]) > 1:
                null_space.drop([index])
    return null_space.kept, overlap
