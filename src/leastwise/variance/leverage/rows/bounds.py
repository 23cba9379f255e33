"""The meat of independent rows and the bounds on their sum over pairs, for one band of rows at a time.

The terms with i = j give a lower bound. Since 2 m_i m_j ≤ m_i² + m_j², there is an upper one too:

    Σ m_i² M_ii²  ≤  Σ_ij m_i m_j M_ij²  ≤  Σ m_i² (M²)_ii.

Each is a weighted sum of the fourth powers (l_i′c)⁴. Without sampling weights M² = M, and a row's two terms differ by
the factor 1 − h_i. So with many rows a bound is as good as the sum. For a joint test, |C′l_i|⁴ takes the place of
(l_i′c)⁴.

For the common variances, `Scores.sandwich` has the kernel find the meat and the upper bound. This file serves the rest.
"""

from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows
from leastwise.variance.leverage.rows.hat import Hat, LoadedRows


class RowTotals(NamedTuple):
    """What the first pass adds up."""

    meat: Floats  # k × k
    mean: Floats | None  # of the meat under the working model, which the kernel does not give
    # A row for each single contrast, and a last one for the joint test. The columns are the lower and the upper bound,
    # of which the kernel gives only the second.
    bounds: Floats
    largest_leverages: list[float]  # one for each band, in a list so that bands can be added


class _RowWeights(NamedTuple):
    """What each row counts for in the sums. A row of leverage one counts for nothing."""

    residual_variances: Floats  # M_ii = 1 − h, or infinity at leverage one, so that dividing by it gives 0
    lower: Floats  # the weight of (l′c)⁴ in the lower bound
    upper: Floats  # and in the upper bound


def row_totals(hat: Hat, power: float, singles: Floats, joint: Floats, rows: LoadedRows) -> RowTotals:
    """Return some rows' part of the first pass, for the contrasts that are tested singly and those tested jointly."""
    weights = _row_weights(hat, power, rows)
    variances = weights.residual_variances
    frequencies = np.isfinite(variances) * (1.0 if rows.frequencies is None else rows.frequencies)
    # The meat has e² / (1 − h)^(2 power), and the mean of e² is 1 − h.
    mean_weights = frequencies / variances ** round(2 * power - 1)
    adjusted_residuals = np.sqrt(mean_weights / variances) * rows.residuals
    return RowTotals(
        meat=kernels.gram(MappedRows.of(rows.loadings, adjusted_residuals)),
        mean=kernels.gram(MappedRows.of(rows.loadings, np.sqrt(mean_weights))),
        bounds=_fourth_moments(rows.loadings, weights, singles, joint),
        largest_leverages=[rows.leverages.max()],
    )


def row_bounds(hat: Hat, power: float, singles: Floats, joint: Floats, rows: LoadedRows) -> Floats:
    """Return some rows' part of the bounds alone, laid out as in `RowTotals`."""
    return _fourth_moments(rows.loadings, _row_weights(hat, power, rows), singles, joint)


def row_envelope(hat: Hat, power: float, rows: LoadedRows) -> Floats:
    """Return some rows' part of the k × k *envelope* E, which bounds the sum of every contrast c by |Kc|² c′Ec.

    It is the upper bound with (l′c)⁴ ≤ (l′c)² |z|² |Kc|², by the inequality of Cauchy and Schwarz.
    """
    weights = _row_weights(hat, power, rows).upper * rows.squared_lengths
    return (rows.loadings * weights) @ rows.loadings.T


def _row_weights(hat: Hat, power: float, rows: LoadedRows) -> _RowWeights:
    """Return each row's weights, for a power of ½ or 1."""
    variances = 1 - rows.leverages
    if hat.signs is None:
        diagonal_of_square = variances  # (M²)_ii
    else:
        # (M²)_ii = 1 − 2h + z′J Z′Z J z, and this is no less.
        diagonal_of_square = variances - rows.leverages + hat.largest_eigenvalue * rows.squared_lengths
    is_seen = rows.leverages < FULL_LEVERAGE
    if not is_seen.all():
        variances = np.where(is_seen, variances, np.inf)
    # m² M_ii² is (l′c)⁴ (1 − h)^(2 − 4 power).
    lower = is_seen.astype(np.float64) if rows.frequencies is None else is_seen * rows.frequencies
    if power > 0.5:
        lower = lower / np.square(variances)
    return _RowWeights(variances, lower, upper=lower * diagonal_of_square / np.square(variances))


def _fourth_moments(loadings: Floats, weights: _RowWeights, singles: Floats, joint: Floats) -> Floats:
    """Return Σ weight (l′c)⁴ for each single contrast and then Σ weight |C′l|⁴, with a column for each bound."""
    count = singles.shape[1]
    squares = np.hstack([singles, joint]).T @ loadings
    squares *= squares
    joint_powers = np.square(squares[count:].sum(axis=0))
    single_powers = squares[:count]
    single_powers *= single_powers
    both_weights = np.array([weights.lower, weights.upper]).T
    return np.vstack([single_powers @ both_weights, joint_powers @ both_weights])
