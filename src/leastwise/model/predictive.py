"""What prediction needs to know about the sample, found in one pass when it is first wanted."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.estimators.estimates import Estimation
from leastwise.execution.reduction import Reduction
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.noise import NoiseModel, fit_noise, most_rows, tail_quantiles
from leastwise.model.ranges import rounded_outward

# For each logarithm, the natural logarithm of its base.
LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}


@dataclass(frozen=True)
class Predictive:
    ranges: Mapping[str, tuple[float, float]]  # of the regressors' number columns, rounded outward
    smearing: float  # the mean of exp(residual) for a logarithmic outcome (Duan 1983), else NaN
    smearing_variance: float  # of its logarithm
    noise: NoiseModel
    quantiles: tuple[float, ...] | None  # of the standardised residuals' sizes, at LEVELS; format 1 has none
    exposed_rows: int  # of leverage 1, which the estimates and their variance give away
    two_values: tuple[float, float] | None = None  # of an outcome that has no others


def logarithm_of(design: Design) -> str | None:
    node = design.formula.outcome.node
    while node.kind == "call" and node.word == "I":
        node = node.operands[0]
    return node.word if node.kind == "call" and node.word in LOGARITHMS else None


def number_columns(design: Design) -> list[str]:
    return list(dict.fromkeys(name for c in design.regressors for v in c.numbers for name in v.value.numbers))


def thinning(rows: int, most: int) -> Callable[[Block], Flags]:
    """Picks about `most` rows by their positions."""
    threshold = np.uint64(min(int(2**64 * most / rows), 2**64 - 1))
    return lambda block: block.rows.scrambled <= threshold


_Summary = tuple[Floats, list[Floats], int, list[dict[float, float] | None]]


def _tally_of_two(block: Block) -> dict[float, float] | None:
    """How many rows have each value of the outcome, or None if it has more than two."""
    outcome = block.observed[-1]
    ends = {float(end): outcome == end for end in (outcome.min(), outcome.max())}
    if sum(map(np.count_nonzero, ends.values())) < len(outcome):
        return None
    return {end: float(block.frequencies[rows].sum()) for end, rows in ends.items()}


def _two_values(tallies: list[dict[float, float] | None]) -> tuple[float, float] | None:
    counts: Counter[float] = Counter()
    for tally in tallies:
        if tally is None:
            return None
        counts.update(tally)
    # A value that occurs once is one person's, and a sign that there are others to come.
    if len(counts) != 2 or (min(counts.values()) < 2 and counts.keys() != {0, 1}):
        return None
    return min(counts), max(counts)


def ranges_of(fitted: Estimation) -> dict[str, tuple[float, float]]:
    names = number_columns(fitted.estimates.design)

    def extremes(block: Block) -> Floats:
        return np.array([(-block.rows.numbers[name].min(), block.rows.numbers[name].max()) for name in names])

    found: Floats = fitted.problem.sample.over_rows(Reduction(extremes, np.maximum))
    return {name: (-float(low), float(high)) for name, (low, high) in zip(names, found, strict=True)}


def predictive_of(fitted: Estimation, ranges: Mapping[str, tuple[float, float]]) -> Predictive:
    estimates, least_squares = fitted.estimates, fitted.estimates.least_squares
    basis, n = estimates.coefficients.basis, estimates.n
    rate, variance = LOGARITHMS.get(logarithm_of(estimates.design) or ""), estimates.sigma**2
    chosen = thinning(fitted.sample.row_counts.rows, most_rows(len(estimates.design.regressors)))

    plain, leverage_of = fitted.solution.basis, fitted.solution.scores.leverage

    def summarise(block: Block) -> _Summary:
        z, pick = basis.unweighted(block), np.flatnonzero(chosen(block))
        q = (z if least_squares else plain.unweighted(block))[:-1]
        leverage = leverage_of(block, q if block.scale is None else q * block.scale)
        smear = np.full((3, 3), np.nan)
        if rate:
            with np.errstate(over="ignore", invalid="ignore"):
                terms = np.array([np.ones(block.rows.size), rate * z[-1], np.exp(rate * z[-1])])
                smear = (terms * block.population_weights) @ terms.T / n
        weights, residual = block.precisions[pick], z[-1, pick]
        room = 1 - leverage[pick] * least_squares
        squares = np.where(room > 1e-6, weights * residual**2 / np.maximum(room, 1e-6), np.nan)
        *columns, outcome = (column[pick] for column in block.observed)
        picked = np.array(
            [*columns, outcome - residual, squares, block.population_weights[pick], block.frequencies[pick]]
        )
        return (
            smear,
            [picked],
            int(np.count_nonzero((np.abs(q[:, np.flatnonzero(leverage >= FULL_LEVERAGE)]) > 1e-9).any(axis=0))),
            [_tally_of_two(block)],
        )

    def finish(summary: _Summary) -> Predictive:
        smear, pieces, exposed, tallies = summary
        rows = np.hstack(pieces)
        rows = rows.compress(~np.isnan(rows[-3]), axis=1)
        variables, (squares, shares, times) = rows[:-3], rows[-3:]
        # A row moves the logarithm of the factor by exp(e) / factor − 1, less the e that the intercept takes up.
        with np.errstate(invalid="ignore"):
            influence = np.array([-1, -1, 1 / smear[0, 2]])
            spread = abs(float(influence @ smear @ influence)) / n
        # Uneven sampling weights leave fewer rows' worth of evidence (Kish 1965).
        worth = shares * (shares.sum() / (shares @ (shares / times) or 1.0))
        noise = fit_noise(variables, squares, worth, variance)
        quantiles = tail_quantiles(squares / noise.variance(list(variables)), shares) if variance and rows.size else ()
        rounded = {name: rounded_outward(*ends) for name, ends in ranges.items()}
        two_values = _two_values(tallies) if variance else None
        return Predictive(rounded, float(smear[0, 2]), spread, noise, quantiles, exposed, two_values)

    return fitted.sample.in_cache.run(Reduction(summarise, finish=finish))
