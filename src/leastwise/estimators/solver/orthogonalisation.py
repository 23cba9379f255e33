"""The passes that improve a basis until it is orthonormal, dropping collinear columns on the way."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import Within
from leastwise.arrays import Flags, Floats
from leastwise.design.fingerprint import DataFingerprint, FirstCrossProducts
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, counted
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.estimators.solver.factor import BasisStep, factor
from leastwise.estimators.solver.passes import gram_in, largest_values, precise_gram_in, squaring
from leastwise.estimators.solver.precision import ColumnPrecision, Dependence
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.starting_values import StartingValues, distinct_rows, starting_values, units_for
from leastwise.execution.reduction import unchanged
from leastwise.kernels.doubled import Double

_MOST_PASSES = 12
_PRECISE_ROOM = 64  # the temporary values that double-double makes for each one in a block
_CHEAP_VALUES = 100_000  # Below this the precise passes take milliseconds, so they are made more readily.
_RESCALE = "The values are too large or too small to square in float64. Rescale the columns."


class NoEstimate(LeastwiseError):
    """The rows are too few, or the regressors too alike, for any estimate."""


class NothingLeft(NoEstimate):
    """Every regressor was dropped."""


class _AllowedLoss(NamedTuple):
    """The multiples of the unit roundoff that may be lost before a further or a more precise pass is made."""

    in_factoring: float  # cross-products
    in_basis: float  # in changing the basis in float64


_STRICT = _AllowedLoss(100, 50)
_LENIENT = _AllowedLoss(1e3, 1e4)


def too_few_rows(n: int, k: int) -> LeastwiseError:
    """Return the refusal of a fit that has no more rows than coefficients."""
    need = "A fit needs more rows than coefficients."
    return NoEstimate(f"The sample has {counted(n, 'row')} for {counted(k, 'coefficient')}. {need}")


class Orthogonalisation:
    """The state of one solve. Its arguments are those of `solve`."""

    def __init__(
        self,
        sample: Sample,
        intercept: bool,
        rounding: Floats | None,
        computed: Flags | None,
        within: Within | None,
        first_pass: FirstCrossProducts | None,
        each_digit: bool,
    ) -> None:
        self._sample = sample
        self._within = within
        self._each_digit = each_digit
        self._known_pass = first_pass or (within.squares if within else None)
        if self._known_pass:
            self._start = StartingValues(self._known_pass.shift, np.ones(len(self._known_pass.shift)))
        else:
            self._start = sample.on_first_rows(partial(starting_values, intercept))
        width = len(self._start.shift)
        self._precision = ColumnPrecision.of(sample, width, rounding, computed, within)
        self._kept = np.ones(width, dtype=bool)  # It covers the outcome too, which is never dropped.
        self._dependences: list[Dependence] = []

    def run(self) -> Solution:
        """Return the solution on the columns that are kept so far, less any that turn out to be collinear."""
        while True:
            solution = self._attempt()
            if solution is None:
                continue
            rounded = self._precision.rounded_dependence(solution.basis, self._sample)
            if rounded is None:
                return solution
            position, dependence = rounded
            self._drop(np.flatnonzero(self._kept)[position], dependence)

    def keep_only(self, regressors: Flags) -> None:
        """Have the next run start from these regressors."""
        self._kept = np.append(regressors, True)

    def _attempt(self) -> Solution | None:
        """Make passes until the basis is orthonormal. Return None if a column was dropped, so that we start again."""
        basis, root, gram = self._first_pass()
        is_cheap = self._sample.row_counts.rows * len(root) <= _CHEAP_VALUES
        allowed = _STRICT if self._each_digit and is_cheap else _LENIENT
        noise = np.zeros_like(gram)
        probes_noise = False
        is_second_look = False  # at columns that one pass in float64 could not tell from collinear ones
        for passes_before in range(_MOST_PASSES):
            noise = noise + self._precision.noise_floor(basis)
            step = factor(gram, noise)
            is_perfect_fit = bool(step.vanishing[-1])
            if step.vanishing[:-1].any():
                self._drop_vanishing(basis.then(step.matrix), step, noise)
                return None

            if is_second_look and not basis.precise:
                # It found no exact dependence, so its step is not to be trusted.
                basis = replace(basis, precise=True)
            else:
                basis = basis.then(step.matrix)
                root = step.inverse @ root
                if basis.precise:
                    if not step.weak.any() and _is_orthogonal(gram[:-1, :-1] if is_perfect_fit else gram):
                        return self._solution(basis, root, is_perfect_fit=is_perfect_fit)
                elif step.weak[:-1].any():
                    is_second_look = probes_noise = True
                else:
                    is_outcome_spanned = is_perfect_fit or bool(step.weak[-1])
                    probes_noise = is_outcome_spanned or self._precision.input_noise(basis).max() > 0.01
                    if probes_noise or self._cancels_too_much(basis, allowed):
                        basis = replace(basis, precise=True)
                    elif step.growth <= allowed.in_factoring:
                        took_one_pass = passes_before == 0 and allowed is _LENIENT
                        return self._solution(basis, root, took_one_pass=took_one_pass)
            gram, noise = self._next_pass(basis, probes_noise)
        raise LeastwiseError("The regressors are too nearly collinear to solve. Centre them, or drop some.")

    def _first_pass(self) -> tuple[Basis, Floats, Floats]:
        """Return the first basis, the inverse of its matrix, and its cross-products. Note the columns' lengths too."""
        if self._start.units.max() > 1e280:
            raise LeastwiseError(_RESCALE)
        basis, root = self._start.first_basis(self._kept)
        sample = self._sample if self._start.is_rescaled else self._sample.in_slots or self._sample
        gram = self._known_pass.gram[np.ix_(self._kept, self._kept)] if self._known_pass else gram_in(basis, sample)
        if not 1e-200 < gram.diagonal().min() <= gram.diagonal().max() < 1e200:
            # A column is empty, or the first rows misled us about its units.
            units = self._units_from_all_rows()
            if not np.isfinite(gram).all() or (units != self._start.units).any():
                self._start = StartingValues(self._start.shift, units)
                basis, root = self._start.first_basis(self._kept)
                sample = self._sample
                gram = gram_in(basis, sample)

        outcome = root[:, -1] / root[-1, -1]  # with the rough fit put back
        squares = np.append(gram.diagonal()[:-1], max(outcome @ gram @ outcome, 0.0))
        self._precision.record_lengths(self._kept, np.sqrt(squares) / self._start.units[self._kept], self._start.shift)
        earlier = self._within or self._known_pass
        self._fingerprint = earlier.fingerprint if earlier else DataFingerprint.of(sample, squaring(basis), gram)
        return basis, root, gram

    def _units_from_all_rows(self) -> Floats:
        largest = largest_values(self._start.shift, self._sample)
        is_tiny = (largest > 0) & (largest < 1e-280)
        if not np.isfinite(largest).all() or is_tiny.any():
            raise LeastwiseError(_RESCALE)
        return units_for(largest)

    def _next_pass(self, basis: Basis, probes_noise: bool) -> tuple[Floats, Floats]:
        """Return the cross-products in a basis, and those of their noise."""
        if not basis.precise:
            gram = gram_in(basis, self._sample)
            return gram, np.zeros_like(gram)
        # The many temporary arrays of double-double stay in the cache only if the blocks are short.
        self._sample = self._sample.derive(unchanged, _PRECISE_ROOM * len(basis.shift))
        return precise_gram_in(basis, self._sample, probes_noise)

    def _cancels_too_much(self, basis: Basis, allowed: _AllowedLoss) -> bool:
        """Say whether forming this basis in float64 would cost a column, or some coefficient, too many digits."""
        losses = self._precision.float64_losses(basis)
        largest_loss = float(losses.max())
        loss_in_q = losses[:-1].max()
        if largest_loss > allowed.in_basis:
            return True
        if allowed is _LENIENT and loss_in_q <= _STRICT.in_basis:
            return False
        # Rounding moves a coefficient in proportion to the residuals, which is much for one that is tiny beside them.
        values, contrasts = self._coefficients(basis).each()
        smallest = (np.abs(values) / _column_lengths(contrasts)).min()
        if allowed is _STRICT:
            return bool(largest_loss > allowed.in_basis * 10 * smallest * np.sqrt(self._sample.row_counts.n))
        # It averages out over rows that differ, and not over repeats of one.
        return bool(loss_in_q > 10 * allowed.in_basis * smallest * np.sqrt(self._sample.on_first_rows(distinct_rows)))

    def _drop(self, column: int, dependence: Dependence) -> None:
        self._kept[column] = False
        self._dependences.append(dependence)

    def _drop_vanishing(self, basis: Basis, step: BasisStep, noise: Floats) -> None:
        """Drop the regressors that a step found to vanish. `basis` is the one after that step."""
        columns = np.flatnonzero(self._kept)
        vanishing = np.flatnonzero(step.vanishing[:-1])
        for index, j in enumerate(vanishing):
            combination = basis.matrix.high[:-1, j]
            # One that vanishes only with the help of another is judged again without it.
            if not combination[columns[vanishing[:index]]].any():
                squared_noise = step.matrix[:, j] @ noise @ step.matrix[:, j]
                self._drop(columns[j], Dependence(combination, float(np.sqrt(abs(squared_noise)))))
        if not self._kept[:-1].any():
            raise NothingLeft("Every regressor is zero in every row, so there is nothing to estimate.")

    def _coefficients(self, basis: Basis) -> Coefficients:
        sizes = self._precision.regressor_sizes()
        null = np.empty((len(self._dependences), len(sizes)))
        for row, (combination, noise) in zip(null, self._dependences, strict=True):
            # In these units, 1 is the most that noise can explain.
            row[:] = combination / max(1e-9 * np.abs(combination * sizes).max(), 30 * noise)
        resolution = 1e-22 * float(self._precision.unshifted_lengths[-1]) if basis.precise else 0.0
        return Coefficients(basis, self._kept[:-1].copy(), null.T, sizes, resolution)

    def _solution(
        self, basis: Basis, root: Floats, is_perfect_fit: bool = False, took_one_pass: bool = False
    ) -> Solution:
        """Return the solution in an orthonormal basis, where [X y] − shift is that basis times `root`."""
        effects = self._within.effects if self._within else None
        n = self._sample.row_counts.n
        parameters = len(root) - 1 + (effects.rank if effects else 0)
        if n <= parameters:
            raise too_few_rows(n, parameters)
        residual_length = root[-1, -1]
        can_be_squared = is_perfect_fit or 1e-140 < residual_length < 1e140
        if not can_be_squared or self._precision.lengths[-1] > 1e150:
            raise LeastwiseError(_RESCALE)

        ss_residual = 0.0 if is_perfect_fit else float(residual_length**2)
        rows_need_float64_only = False
        if basis.precise and not is_perfect_fit:
            rows_need_float64_only = bool(self._precision.float64_losses(basis).max() <= _STRICT.in_basis)
        return Solution(
            sample=self._sample,
            fingerprint=self._fingerprint,
            coefficients=self._coefficients(_with_plain_residuals(basis)),
            root=root,
            ss_residual=ss_residual,
            is_well_conditioned=took_one_pass and not self._start.is_rescaled and ss_residual < 1e200,
            rows_need_float64_only=rows_need_float64_only,
            effects=effects,
            effect_tables=self._within.tables if self._within else [],
        )


def _with_plain_residuals(basis: Basis) -> Basis:
    """Return the basis with its last column in the outcome's units, so that it is e and not e / |e|."""
    high = basis.matrix.high.copy()
    low = basis.matrix.low.copy()
    if basis.precise:
        residuals = basis.matrix[:, -1] / basis.matrix[-1, -1]
        high[:, -1] = residuals.high
        low[:, -1] = residuals.low
    else:
        high[:, -1] /= high[-1, -1]
    high[-1, -1] = 1.0
    low[-1, -1] = 0.0
    return Basis(basis.shift, Double(high, low), basis.precise)


def _column_lengths(matrix: Floats) -> Floats:
    """Return the Euclidean length of each column, with no overflow in the squares."""
    if len(matrix) > 1:
        return np.hypot.reduce(matrix, axis=0)
    return np.abs(matrix).sum(axis=0)


def _is_orthogonal(gram: Floats) -> bool:
    lengths = np.sqrt(gram.diagonal())
    cosines = gram / lengths / lengths[:, None]
    return bool(np.abs(cosines - np.eye(len(gram))).max() < 1e-6)
