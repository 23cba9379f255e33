"""How easily a row would match the sums or the means of other rows by accident.

In one column, the chance is the gap between the row's number and the sum or mean, as a share of the scale on which that
number might have fallen. It is NaN where the gap is more than rounding explains. The chance of a row is the product
over its columns. These are rough weights of evidence, and no exact probabilities.
"""

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.sources.totals.digest import Digest
from leastwise.sources.totals.near_sums import MOST_ROUNDING

_SMALLEST_CHANCE = 1e-4  # Closer agreement in one column proves no more, since 1/3 + 2/3 = 1 is no total.
_MEAN_TOLERANCE = 0.02  # standard deviations by which a row may miss a mean, beyond rounding
_NEAR_A_HALF = 0.005  # A largest part that is so close to half the sum suggests a doubling series.
_NEARLY_ALL = 0.98  # A sum that has so large a share in one part only repeats that part.
_PROPORTIONAL_DECIMALS = 9  # to which the shares of two columns agree if they are proportional


def chance_of_labelled_summaries(digest: Digest, entries: Integers) -> Floats:
    """Return for each of these entries the chance that it holds sums or means by accident, which is 1 if it does not.

    The entries are in order, and cut the other rows into groups. Each is compared with the group above it, the group
    below it, all the rows above it, and all the rows. The best match counts.
    """
    is_data = ~np.isin(np.arange(digest.size), entries)
    sums_before = _running_sums(digest.sums * is_data)
    counts_before = _running_sums(digest.counts * is_data)
    standard_deviations = digest.standard_deviations(is_data)
    filled_cells = digest.counts[:, entries].sum(axis=0)

    bounds = np.concatenate([[0], entries, [digest.size]])
    group_above = (bounds[:-2], entries)
    group_below = (entries, bounds[2:])
    all_above = (bounds[:1], entries)
    all_rows = (bounds[:1], bounds[-1:])

    best = np.ones(len(entries))
    for start, stop in (group_above, group_below, all_above, all_rows):
        sums = sums_before[:, stop] - sums_before[:, start]
        counts = counts_before[:, stop] - counts_before[:, start]
        as_sums = _chances_as_sums(digest, entries, sums, counts)
        # The total of one row repeats it in every column.
        misses_a_column = np.isfinite(as_sums).sum(axis=0) < filled_cells
        as_sums[(counts < 2) & misses_a_column] = np.nan

        as_means = _chances_as_means(digest, entries, sums / counts, standard_deviations)
        as_means = np.where(counts < 2, np.nan, as_means)
        # Means count only in a row that matches in most of its columns.
        matches = np.isfinite(np.fmin(as_sums, as_means)).sum(axis=0)
        as_means[:, 2 * matches <= filled_cells] = np.nan

        best = np.minimum(best, np.nanprod(np.fmin(as_sums, as_means), axis=0))
    return best


def chance_of_unlabelled_sum(digest: Digest, entry: int, others: Integers, columns: Flags, fewest_parts: int) -> float:
    """Return the chance that an entry holds the sums of these others by accident.

    Only the flagged columns count, and of them only those that add up at least so many nonzero parts.
    """
    parts = digest.sums[:, others]
    sums = parts.sum(axis=1, keepdims=True)
    counts = digest.counts[:, others].sum(axis=1, keepdims=True)
    chances = _chances_as_sums(digest, np.array([entry]), sums, counts)[:, 0]
    largest_part = np.nan_to_num(digest.cells[:, others]).max(axis=1, initial=0)
    largest_share = largest_part / digest.sums[:, entry]

    is_evidence = columns & np.isfinite(chances) & (np.count_nonzero(parts, axis=1) >= fewest_parts)
    # Each term of a doubling series is the sum of those before it.
    is_evidence &= np.abs(largest_share - 0.5) > _NEAR_A_HALF
    is_evidence &= largest_share < _NEARLY_ALL
    # Proportional columns say the same twice.
    _, distinct = np.unique(largest_share[is_evidence].round(_PROPORTIONAL_DECIMALS), return_index=True)
    # A row that towers over many small ones is less of an accident.
    weighted = chances * (2 * largest_share) ** 2
    return float(np.prod(weighted[is_evidence][distinct]))


def chance_of_unlabelled_means(digest: Digest, entry: int, others: Integers) -> float:
    """Return the chance that an entry holds the means of these others by accident, or NaN if it misses any."""
    sums = digest.sums[:, others].sum(axis=1, keepdims=True)
    counts = digest.counts[:, others].sum(axis=1, keepdims=True)
    chances = _chances_as_means(digest, np.array([entry]), sums / counts, digest.standard_deviations(others))
    chances = chances[digest.counts[:, entry] > 0]
    if len(chances) > 2:  # Columns that give the very same chance count once.
        chances = np.unique(chances)
    return float(np.prod(chances))


def _running_sums(values: Floats) -> Floats:
    """Return for each column the sum before each entry, and last the sum of all."""
    return np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))


def _chances_as_sums(digest: Digest, entries: Integers, sums: Floats, counts: Floats) -> Floats:
    """Return the columns × entries chances of coming so close to these sums, each of so many numbers."""
    cells = digest.cells[:, entries]
    scale = np.abs(cells)
    # The total is off by up to half a unit, and the errors of its parts grow with the root of their number.
    rounding = digest.rounding_units * (0.5 + np.sqrt(counts))
    tolerance = np.minimum(rounding, MOST_ROUNDING * scale) + _SMALLEST_CHANCE * scale
    return _chances(digest, np.abs(cells - sums), tolerance, scale)


def _chances_as_means(digest: Digest, entries: Integers, means: Floats, standard_deviations: Floats) -> Floats:
    """Return the columns × entries chances of coming so close to these means."""
    gaps = np.abs(digest.cells[:, entries] - means)
    tolerance = digest.rounding_units / 2 + _MEAN_TOLERANCE * standard_deviations
    return _chances(digest, gaps, tolerance, standard_deviations)


def _chances(digest: Digest, gaps: Floats, tolerance: Floats, scale: Floats) -> Floats:
    """Return the gaps as shares of the scale, or NaN beyond the tolerance. None counts as less than half a unit."""
    shares = np.fmax(gaps, digest.rounding_units / 2) / scale
    return np.where(gaps <= tolerance, np.clip(shares, _SMALLEST_CHANCE, 1), np.nan)
