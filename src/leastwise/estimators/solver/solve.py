"""Least squares by passes of cross-products, as many and as precise as the conditioning calls for.

Each pass takes the cross-products of [X y] in the current basis, and their Cholesky factor improves the basis. A sound
design needs one pass. A second, on rows that are nearly orthonormal already, makes it an orthogonal factorisation
(CholeskyQR2; Yamamoto, Nakatsukasa, Yanagisawa and Fukaya 2015). Where the change of basis itself cancels too much for
float64, it is done in double-double, and the passes are also steps of iterative refinement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.fingerprint import DataFingerprint, Squares
from leastwise.design.sample import PILOT_ROWS, Sample
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.estimators.solver.digits import last_place
from leastwise.estimators.solver.factor import Step, factor
from leastwise.estimators.solver.starting_values import distinct_rows, first_basis, typical, units_for, whole_numbers
from leastwise.execution.reduction import Reduction, unchanged
from leastwise.kernels.doubled import Double
from leastwise.sources.table import DOUBLE_ROUNDING
from leastwise.variance.scores import Scores

_MOST_PASSES = 12
_PRECISE_ROOM = 64
_NEARLY = 1e5  # how much smaller than its parts a combination of columns must be before their digits are looked at
_CHEAP_VALUES = 100_000  # below this the precise route takes milliseconds, so it is taken more readily


class NothingLeft(LeastwiseError):
    """Every regressor was dropped."""


class _Limits(NamedTuple):
    """Multiples of the unit roundoff that may be lost."""

    step: float  # in factorising cross-products
    basis: float  # in changing the basis in float64


_STRICT, _EASY = _Limits(100, 50), _Limits(1e3, 1e4)
_RESCALE = "The values are too large or too small to square in float64. Rescale the columns."


@dataclass(frozen=True, eq=False)
class Solution:
    sample: Sample
    fingerprint: DataFingerprint
    coefficients: Coefficients
    root: Floats  # the triangular R of the shifted [X y], less the columns that were dropped
    ss_residual: float
    sound: bool  # whether the columns are so well conditioned that they may be squared as they stand
    effects: Absorber | None = None
    mild: bool = False  # whether float64 gives Q and e well, even if a coefficient next to 0 needed more

    @property
    def basis(self) -> Basis:
        return self.coefficients.basis

    @property
    def k(self) -> int:
        return len(self.root) - 1

    @property
    def theta(self) -> Floats:
        """Q′y, for the shifted y."""
        return self.root[:-1, -1]

    @property
    def df_residual(self) -> int:
        return self.sample.row_counts.n - self.k - (self.effects.rank if self.effects else 0)

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.ss_residual / self.df_residual))

    @property
    def scores(self) -> Scores:
        basis = replace(self.basis, precise=False) if self.mild else self.basis
        rows = basis.rows if self.ss_residual else basis.then(np.diag([1.0] * self.k + [0.0])).rows
        unmapped = None
        if self.sound and self.ss_residual:
            matrix = self.basis.matrix.high
            residual = Double.of(np.column_stack([np.eye(len(matrix), len(matrix) - 1), matrix[:, -1]]))
            unmapped = replace(self.basis, matrix=residual).rows, matrix[:-1, :-1]
        classical, slotted = self.sigma**2 * np.eye(self.k), bool(unmapped and self.sample.in_slots)
        return Scores(
            self.sample, rows, classical, self.df_residual, effects=self.effects, unmapped=unmapped, slotted=slotted
        )


def _cross_products(basis: Basis, block: Block) -> Floats:
    return kernels.gram(basis.linear(block, block.root_total_weights))


def _squaring(basis: Basis) -> Reduction[Block, Floats, Floats]:
    return Reduction(partial(_cross_products, basis), groups=len(basis.shift) * (len(basis.shift) > 500))


def _gram(sample: Sample, basis: Basis) -> Floats:
    return sample.cross_products(_squaring(basis))


def squared(sample: Sample, intercept: bool) -> Squares | None:
    """A first pass that any choice among the columns can start from, unless some column's units are extreme."""
    shift, units, _ = sample.pilot(partial(typical, intercept))
    if (units != 1).any():
        return None
    basis = Basis(shift, Double.of(np.eye(len(shift))), precise=False)
    gram = _gram(sample, basis)
    return Squares(shift, gram, DataFingerprint.of(sample, _squaring(basis), gram)) if np.isfinite(gram).all() else None


def _precise_cross_products(basis: Basis, probe: bool, block: Block) -> tuple[Floats, Double, Floats]:
    """Z′Z; its last column again, to all its digits; and what the inputs' rounding would do to Z, squared."""
    columns, mass = block.doubles(), block.total_weights
    z = basis.product(columns)
    residual = z[-1:] if mass is None else z[-1:] * Double.of(mass)
    noise = np.zeros((len(z.high),) * 2)
    if probe:
        moved = basis.matrix.high.T @ (block.doubles(jitter=True) - columns).high
        noise = (moved if mass is None else moved * mass) @ moved.T
    return (z.high if mass is None else z.high * mass) @ z.high.T, z @ residual.T, noise


def _largest(shift: Floats, block: Block) -> Floats:
    scale = block.root_total_weights
    with np.errstate(over="ignore"):
        shifted = (column - offset for column, offset in zip(block.columns, shift, strict=True))
        return np.array([np.abs(values if scale is None else values * scale).max() for values in shifted])


def lengths(columns: Floats) -> Floats:
    """Euclidean, with no overflow in the squares."""
    result: Floats = np.hypot.reduce(columns, axis=0) if len(columns) > 1 else np.abs(columns).sum(axis=0)
    return result


class _Search:
    """The state of the passes. `kept` covers the outcome too, which is never dropped."""

    def __init__(
        self,
        sample: Sample,
        intercept: bool,
        rounding: Floats | None,
        computed: Flags | None,
        within: Within | None,
        known: Squares | None,
        each_digit: bool,
    ) -> None:
        self.sample, self.effects, self.each_digit = sample, within and within.effects, each_digit
        self.within, self.known = within, known or (within and within.squares)
        if self.known is None:
            self.shift, self.units, self.pilot = sample.pilot(partial(typical, intercept))
        else:
            self.shift, self.units, self.pilot = self.known.shift, np.ones(len(self.known.shift)), None
        width = len(self.shift)
        self.rounding = np.full(width, DOUBLE_ROUNDING) if rounding is None else rounding
        self.computed = np.zeros(width, dtype=bool) if computed is None else computed
        self.least_noise, self.least_sizes = np.zeros(width), np.zeros(width)
        if within:  # What is left of a column is judged against the column as it was.
            self.least_noise, self.least_sizes = within.floor(self.rounding), within.lengths
            self.computed, self.rounding = np.zeros(width, dtype=bool), np.full(width, DOUBLE_ROUNDING)
        self.kept = np.ones(width, dtype=bool)
        self.sizes, self.whole_sizes = np.zeros(width), np.zeros(width)  # the columns' lengths, shifted and not
        self.null: list[tuple[Floats, float]] = []

    def first_pass(self) -> tuple[Basis, Floats, Floats]:
        if self.units.max() > 1e280:
            raise LeastwiseError(_RESCALE)
        basis, root = first_basis(self.shift, self.units, self.pilot, self.kept)
        sample = self.sample.in_slots if self.sample.in_slots and (self.units == 1).all() else self.sample
        gram = _gram(sample, basis) if self.known is None else self.known.gram[np.ix_(self.kept, self.kept)]
        if not 1e-200 < gram.diagonal().min() <= gram.diagonal().max() < 1e200:
            # A column is empty, or the first rows misled us about its units.
            largest: Floats = self.sample.run(Reduction(partial(_largest, self.shift), np.maximum))
            if not np.isfinite(largest).all() or ((largest > 0) & (largest < 1e-280)).any():
                raise LeastwiseError(_RESCALE)
            if not np.isfinite(gram).all() or (units_for(largest) != self.units).any():
                self.units, self.pilot = units_for(largest), None
                basis, root = first_basis(self.shift, self.units, None, self.kept)
                gram = _gram(sample := self.sample, basis)
        last = root[:, -1] / root[-1, -1]
        squares = np.append(gram.diagonal()[:-1], max(last @ gram @ last, 0.0))
        self.sizes[self.kept] = np.sqrt(squares) / self.units[self.kept]
        self.whole_sizes = self.sizes + np.abs(self.shift) * self.sizes[0]
        earlier = self.within or self.known
        self.fingerprint = earlier.fingerprint if earlier else DataFingerprint.of(sample, _squaring(basis), gram)
        return basis, root, gram

    def floor(self, basis: Basis) -> Floats:
        """Noise that every column is granted: the last bit of a stored column, or the limit of double-double."""
        stored = np.maximum(np.where(self.computed, 0.0, 1e-15 * self.sizes), self.least_noise)
        noise = basis.matrix.high * np.maximum(stored, 1e-21 * self.whole_sizes)[:, None]
        return noise.T @ noise

    def run(self) -> Solution:
        while (solution := self.attempt()) is None or self.drop_rounded(solution):
            pass
        return solution

    def attempt(self) -> Solution | None:
        """Make passes until the basis is orthonormal. None if a column was dropped, and the search must start again."""
        basis, root, gram = first = self.first_pass()
        limits = _STRICT if self.each_digit and self.sample.row_counts.rows * len(root) <= _CHEAP_VALUES else _EASY
        noise, probe, doubted = np.zeros_like(gram), False, False
        for _ in range(_MOST_PASSES):
            noise = noise + self.floor(basis)
            step = factor(gram, noise)
            improved = basis.then(step.matrix)
            if step.vanishing[:-1].any():
                self.drop(improved, step, noise)
                return None
            troubled = bool(step.weak.any() or step.vanishing[-1])
            if basis.precise:
                basis, root = improved, step.inverse @ root
                if not step.weak.any() and _is_orthogonal(gram[:-1, :-1] if step.vanishing[-1] else gram):
                    return self.solution(basis, root, perfect=bool(step.vanishing[-1]))
            elif doubted:  # The second look in float64 found no exact dependence, and its step is not to be trusted.
                basis = replace(basis, precise=True)
            else:
                basis, root = improved, step.inverse @ root
                doubted = bool(step.weak[:-1].any())
                probe = troubled or self.growth(basis, self.rounding * self.whole_sizes).max() > 0.01
                if not doubted and (probe or self.cancels(basis, limits)):
                    basis = replace(basis, precise=True)
                elif not doubted and step.growth <= limits.step:
                    return self.solution(basis, root, sound=gram is first[2] and limits is _EASY)
            if basis.precise:  # Its many temporary arrays stay in the cache only if the blocks are short.
                self.sample = self.sample.derive(unchanged, _PRECISE_ROOM * len(self.shift))
                gram, last, noise = self.sample.total(partial(_precise_cross_products, basis, probe))
                gram[-1] = gram[:, -1] = last.high[:, 0]
            else:
                gram, noise = _gram(self.sample, basis), np.zeros_like(gram)
        raise LeastwiseError("The regressors are too nearly collinear to solve. Centre them, or drop some.")

    @staticmethod
    def growth(basis: Basis, sizes: Floats) -> Floats:
        """What errors of these sizes in the columns become in each column of the basis."""
        scaled = basis.matrix.high * sizes[:, None]
        growths: Floats = np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
        return growths

    @cached_property
    def rounded(self) -> Flags:
        """The columns that float64 has rounded. A product of whole numbers, such as the square of a year, is exact."""
        return self.computed & ~self.sample.pilot(whole_numbers) if self.computed.any() else self.computed

    def losses(self, basis: Basis) -> Floats:
        """The multiples of the unit roundoff that float64 loses in each column of the basis."""
        return self.growth(basis, np.where(self.rounded, self.whole_sizes, self.sizes))

    def cancels(self, basis: Basis, limits: _Limits) -> bool:
        growths = self.losses(basis)
        growth, columns = float(growths.max()), growths[:-1].max()
        if growth > limits.basis or (limits is _EASY and columns <= _STRICT.basis):
            return growth > limits.basis
        # Rounding moves a coefficient in proportion to the residuals, which is much for one that is tiny beside them.
        values, contrasts = self.coefficients(basis).each()
        smallest = (np.abs(values) / lengths(contrasts)).min()
        if limits is _STRICT:
            return bool(growth > limits.basis * 10 * smallest * np.sqrt(self.sample.row_counts.n))
        # It averages out over rows that differ, and not over repeats of one.
        return bool(columns > 10 * limits.basis * smallest * np.sqrt(self.sample.pilot(distinct_rows)))

    def drop(self, basis: Basis, step: Step, noise: Floats) -> None:
        columns = np.flatnonzero(self.kept)
        vanishing = np.flatnonzero(step.vanishing[:-1])
        for index, j in enumerate(vanishing):
            combination = basis.matrix.high[:-1, j]
            # One that vanishes only with the help of another is judged again without it.
            if not combination[columns[vanishing[:index]]].any():
                self.kept[columns[j]] = False
                self.null.append((combination, float(np.sqrt(abs(step.matrix[:, j] @ noise @ step.matrix[:, j])))))
        if not self.kept[:-1].any():
            raise NothingLeft("Every regressor is zero in every row, so there is nothing to estimate.")

    def drop_rounded(self, solution: Solution) -> bool:
        """Drop a column that depends on others but for the digits it was saved with, as shares that sum to 1 do."""
        basis = solution.basis
        if (stored := self.growth(basis, self.sizes * ~self.computed)[:-1]).max() < _NEARLY:
            return False
        # Powers and products move with their inputs, so the inputs' digits say nothing of a dependence among them.
        nearly = stored > np.maximum(_NEARLY, 100 * self.growth(basis, self.sizes * self.computed)[:-1])
        places = self.sample.pilot(lambda block: [last_place(column[:PILOT_ROWS]) for column in block.columns])

        def summarise(block: Block) -> tuple[float, list[Floats]]:
            return block.total_weights_or_ones.sum(), [np.abs(basis.unweighted(block)[:-1]).max(axis=1)]

        mass, largest = self.sample.total(summarise)
        errors: Floats = np.sqrt([mass * np.mean(unit**2) / 12 for unit in places])
        noise = self.growth(basis, np.where(self.computed, 0.0, errors))[:-1]
        # Rounding must account for what is left in every row, and not only on average.
        most = np.array([unit.max() for unit in places]) * ~self.computed @ np.abs(basis.matrix.high[:, :-1])
        for j in np.flatnonzero(nearly & (noise > 0.5) & (np.max(largest, axis=0) <= 0.75 * most))[:1]:
            self.null.append((basis.matrix.high[:-1, j], float(noise[j])))
            self.kept[np.flatnonzero(self.kept)[j]] = False
            return True
        return False

    def coefficients(self, basis: Basis) -> Coefficients:
        sizes = np.where(self.sizes > 0, self.sizes, np.where(self.whole_sizes > 0, self.whole_sizes, 1.0))
        sizes = np.maximum(sizes, self.least_sizes)[:-1]
        null = [v / max(1e-9 * np.abs(v * sizes).max(), 30 * noise) for v, noise in self.null]
        resolution = 1e-22 * float(self.whole_sizes[-1]) if basis.precise else 0.0
        return Coefficients(basis, self.kept[:-1].copy(), np.array(null).reshape(-1, len(sizes)).T, sizes, resolution)

    def solution(self, basis: Basis, root: Floats, perfect: bool = False, sound: bool = False) -> Solution:
        n, k = self.sample.row_counts.n, len(root) - 1
        if n <= (spent := k + (self.effects.rank if self.effects else 0)):
            raise too_few(n, spent)
        high, low = basis.matrix.high.copy(), basis.matrix.low.copy()
        if basis.precise:
            last = basis.matrix[:, -1] / basis.matrix[-1, -1]
            high[:, -1], low[:, -1] = last.high, last.low
        else:
            high[:, -1] /= high[-1, -1]
        high[-1, -1], low[-1, -1] = 1.0, 0.0
        if not (perfect or 1e-140 < root[-1, -1] < 1e140) or self.sizes[-1] > 1e150:
            raise LeastwiseError(_RESCALE)
        final = Basis(basis.shift, Double(high, low), basis.precise)
        ss_residual = 0.0 if perfect else float(root[-1, -1] ** 2)
        sound = sound and bool((self.units == 1).all()) and ss_residual < 1e200
        mild = basis.precise and not perfect and bool(self.losses(basis).max() <= _STRICT.basis)
        coefficients = self.coefficients(final)
        return Solution(self.sample, self.fingerprint, coefficients, root, ss_residual, sound, self.effects, mild)


def _is_orthogonal(gram: Floats) -> bool:
    sizes = np.sqrt(gram.diagonal())
    return bool(np.abs(gram / sizes / sizes[:, None] - np.eye(len(gram))).max() < 1e-6)


def too_few(n: int, k: int) -> LeastwiseError:
    need = "A fit needs more rows than coefficients."
    return LeastwiseError(f"The sample has {counted(n, 'row')} for {counted(k, 'coefficient')}. {need}")


def solve(
    sample: Sample,
    intercept: bool,
    rounding: Floats | None = None,
    computed: Flags | None = None,
    choose: Callable[[Coefficients], tuple[Flags, Floats]] | None = None,
    within: Within | None = None,
    known: Squares | None = None,
    each_digit: bool = True,
) -> Solution:
    """Regress each block's last column on the others, the first of which is the constant if there is an intercept.

    For each column, `rounding` is that of its inputs, and `computed` says whether double-double would add digits. Of
    collinear columns the later ones go, unless `choose` says which to keep and where that choice is arbitrary.
    `within` says what the columns were before effects were absorbed. `known` saves the first pass. A test needs
    only the fit, and not `each_digit` of a coefficient that is next to 0.
    """
    search = _Search(sample, intercept, rounding, computed, within, known, each_digit)
    solution = search.run()
    found = solution.coefficients
    if choose is None or found.kept.all():
        return solution
    kept, overlap = choose(found)
    if (kept != found.kept).any():
        search.kept = np.append(kept, True)
        if (chosen := search.run()).k == solution.k:
            solution = chosen
        else:  # The columns are too ill conditioned to say which of them take part.
            overlap = found.null
    coefficients = replace(solution.coefficients, null=found.null, sizes=found.sizes)
    return replace(solution, coefficients=replace(coefficients, overlap=overlap if overlap.size else None))
