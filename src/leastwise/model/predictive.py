"""What prediction needs to know about the sample, found in one pass when it is first wanted."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction, add
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.noise import NoiseModel, fit_noise, most_rows, tail_quantiles
from leastwise.model.ranges import rounded_outward

# For each logarithm, the natural logarithm of its base.
LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}
_LEAST_ROOM = 1e-6  # 1 − leverage, at or below which a residual says nothing of the noise
_NO_LOADING = 1e-9  # an entry of Q that is 0 but for rounding


@dataclass(frozen=True)
class Predictive:
    """All that prediction needs besides the estimates and their variance. It is saved, so it holds no row's values."""

    ranges: Mapping[str, tuple[float, float]]  # of the regressors' number columns, rounded outward
    smearing: float  # the mean of exp(residual) for a logarithmic outcome (Duan 1983), else NaN
    smearing_variance: float  # of its logarithm
    noise: NoiseModel
    exposed_rows: int  # of leverage 1, which the estimates and their variance give away
    quantiles: tuple[float, ...] | None = None  # of the standardised residuals' sizes, at LEVELS; format 1 has none
    two_values: tuple[float, float] | None = None  # of an outcome that has no others


def logarithm_of(design: Design) -> str | None:
    """Return the name of the logarithm that the outcome is, if it is one."""
    node = design.formula.outcome.node
    while node.kind == "call" and node.word == "I":
        node = node.operands[0]
    return node.word if node.kind == "call" and node.word in LOGARITHMS else None


def thinning(rows: int, most: int) -> Callable[[Block], Flags]:
    """Return the function that picks about `most` of so many rows, by their positions and so whatever the blocks."""
    threshold = np.uint64(min(int(2**64 * most / rows), 2**64 - 1))
    return lambda block: block.rows.scrambled <= threshold


class _Sums(NamedTuple):
    """What the pass finds in some blocks."""

    smearing_moments: Floats  # the mean cross-products of 1, e and exp(e), with e in natural logarithms
    # For each block, the rows picked for the noise model as (column, row): its variables, then the squared residuals,
    # the population weights and the frequencies.
    picked: list[Floats]
    exposed_rows: int
    tallies: list[dict[float, float] | None]  # for each block


def predictive_of(estimation: Estimation, ranges: Mapping[str, tuple[float, float]]) -> Predictive:
    """Return what prediction needs, from one pass over the rows. `ranges` are the exact ones."""
    # The functions below go to workers, so they must not refer to the estimation itself.
    estimates = estimation.estimates
    least_squares = estimates.least_squares
    basis = estimates.coefficients.basis
    least_squares_basis = estimation.solution.basis
    leverage_of = estimation.solution.scores.leverage
    n = estimates.n
    variance = estimates.sigma**2
    log_of_base = LOGARITHMS.get(logarithm_of(estimates.design) or "")
    is_picked = thinning(estimation.sample.row_counts.rows, most_rows(len(estimates.design.regressors)))

    def summarise(block: Block) -> _Sums:
        z = basis.unweighted(block)
        residuals = z[-1]
        q = z[:-1] if least_squares else least_squares_basis.unweighted(block)[:-1]
        leverages = leverage_of(block, q if block.scale is None else q * block.scale)
        # A row that only its absorbed effects fit exactly gives nothing away.
        q_of_exact_rows = q[:, np.flatnonzero(leverages >= FULL_LEVERAGE)]
        is_exposed = (np.abs(q_of_exact_rows) > _NO_LOADING).any(axis=0)
        return _Sums(
            smearing_moments=_smearing_sums(block, residuals, log_of_base) / n,
            picked=[_rows_for_noise(block, is_picked(block), residuals, leverages if least_squares else None)],
            exposed_rows=int(np.count_nonzero(is_exposed)),
            tallies=[_tally_of_two(block)],
        )

    def merge(left: _Sums, right: _Sums) -> _Sums:
        return _Sums(*add(left, right))

    def finish(sums: _Sums) -> Predictive:
        smearing = sums.smearing_moments[0, 2]
        # A row moves the logarithm of the factor by exp(e) / factor − 1, less the e that the intercept takes up.
        with np.errstate(invalid="ignore"):
            influence = np.array([-1, -1, 1 / smearing])
            smearing_variance = abs(float(influence @ sums.smearing_moments @ influence)) / n
        noise, quantiles = _noise_and_quantiles(np.hstack(sums.picked), variance)
        return Predictive(
            ranges={name: rounded_outward(*ends) for name, ends in ranges.items()},
            smearing=float(smearing),
            smearing_variance=smearing_variance,
            noise=noise,
            exposed_rows=sums.exposed_rows,
            quantiles=quantiles,
            two_values=_two_values(sums.tallies) if variance else None,
        )

    return estimation.sample.in_cache.run(Reduction(summarise, merge, finish))


def _smearing_sums(block: Block, residuals: Floats, log_of_base: float | None) -> Floats:
    """Return the weighted cross-products of 1, e and exp(e), or NaN unless the outcome is a logarithm."""
    if not log_of_base:
        return np.full((3, 3), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        natural = log_of_base * residuals
        terms = np.array([np.ones(block.rows.size), natural, np.exp(natural)])
        return (terms * block.population_weights) @ terms.T


def _rows_for_noise(block: Block, is_picked: Flags, residuals: Floats, leverages: Floats | None) -> Floats:
    """Return a block's part of `_Sums.picked`. A row of leverage 1 has NaN for its squared residual."""
    picked = np.flatnonzero(is_picked)
    residuals = residuals[picked]
    squares = block.precisions[picked] * residuals**2
    if leverages is not None:
        room = 1 - leverages[picked]
        squares = np.where(room > _LEAST_ROOM, squares / np.maximum(room, _LEAST_ROOM), np.nan)
    *columns, outcome = (column[picked] for column in block.observed)
    fitted_values = outcome - residuals
    return np.array([*columns, fitted_values, squares, block.population_weights[picked], block.frequencies[picked]])


def _noise_and_quantiles(picked: Floats, variance: float) -> tuple[NoiseModel, tuple[float, ...]]:
    """Fit the noise model to the picked rows, and return it with the quantiles of their standardised residuals."""
    *_, all_squares, _, _ = picked
    picked = picked.compress(~np.isnan(all_squares), axis=1)
    variables = picked[:-3]
    squares, weights, frequencies = picked[-3:]
    # Uneven sampling weights leave fewer rows' worth of evidence (Kish 1965).
    sum_of_squared_weights = weights @ (weights / frequencies)
    evidence = weights * (weights.sum() / (sum_of_squared_weights or 1.0))
    noise = fit_noise(variables, squares, evidence, variance)
    if not (variance and picked.size):
        return noise, ()
    return noise, tail_quantiles(squares / noise.variance(list(variables)), weights)


def _tally_of_two(block: Block) -> dict[float, float] | None:
    """Return how many rows have each value of the outcome, or None if it has more than two."""
    outcome = block.observed[-1]
    rows_by_value = {float(end): outcome == end for end in (outcome.min(), outcome.max())}
    if sum(map(np.count_nonzero, rows_by_value.values())) < len(outcome):
        return None
    return {value: float(block.frequencies[rows].sum()) for value, rows in rows_by_value.items()}


def _two_values(tallies: list[dict[float, float] | None]) -> tuple[float, float] | None:
    """Return the outcome's lower and upper values, if the blocks' tallies show that it has just two."""
    counts: Counter[float] = Counter()
    for tally in tallies:
        if tally is None:
            return None
        counts.update(tally)
    if len(counts) != 2:
        return None
    # A value that occurs once is one person's, and a sign that there are others to come.
    if min(counts.values()) < 2 and counts.keys() != {0, 1}:
        return None
    return min(counts), max(counts)
