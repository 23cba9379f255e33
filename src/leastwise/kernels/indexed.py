"""Sums over columns in slots, at a cost that does not grow with a factor's levels.

These run only in C, and the dense kernels are their twins. The C adds the product of two slots to just one of its two
cells in a symmetric matrix. Such sums are called *halves*, and `completed` makes the matrices of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich, SparseColumns

_GRAM = -1  # in place of a power, for rows that are not weighted by their squared residuals
_CONTRASTS_AT_ONCE = 16  # The C takes contrasts in runs of this many.


class Forms(NamedTuple):
    """The matrices that give a row's leverage and loadings from its p regressors x, where q = T′x.

    Each has p + 2 rows. The last two are 0, and serve the outcome and a slot that is in no column.
    """

    hat: Floats  # TT′, so that x′ hat x = |q|²
    tail: Floats  # the same for the part of q from `first` on
    contrasts: Floats  # Tc for each contrast c, padded with columns of 0
    asked: int  # how many of those columns are not padding

    @staticmethod
    def of(mapping: Floats, contrasts: Floats, first: int) -> "Forms":
        """Return the forms for the p × k mapping T and a k × c matrix of contrasts."""
        padded = np.vstack([mapping, np.zeros((2, mapping.shape[1]))])
        leading = padded[:, :first]
        trailing = padded[:, first:]
        tail = trailing @ trailing.T
        hat = tail + leading @ leading.T

        asked = contrasts.shape[1]
        padded_count = math.ceil(asked / _CONTRASTS_AT_ONCE) * _CONTRASTS_AT_ONCE
        mapped_contrasts = np.zeros((len(padded), padded_count))
        mapped_contrasts[:, :asked] = padded @ contrasts
        return Forms(hat, tail, mapped_contrasts, asked)


def _halves(
    rows: MappedRows,
    counts: Floats | None,
    power: int,
    groups: Integers | None,
    group_count: int,
    *leverage_operands: Any,
) -> tuple[Floats, float]:
    """Return the halves of the cross-products of [X e] as (group, column, column), and the largest leverage."""
    from leastwise.kernels import _fused

    columns = rows.columns
    assert isinstance(columns, SparseColumns)
    slot_shifts = np.zeros(len(columns.values))
    slot_shifts[columns.owners] = rows.shift
    # A further row and column take the values that are in no column, such as a base level's.
    side = len(columns) + 1
    out = np.zeros((group_count * side, side))
    residual_map = np.append(rows.matrix[:, -1], 0.0) if rows.matrix.size else None
    largest_leverage = _fused.indexed(
        columns.values,
        slot_shifts,
        rows.scale,
        columns.places,
        counts,
        residual_map,
        out,
        side,
        power,
        FULL_LEVERAGE,
        groups,
        group_count,
        *leverage_operands,
    )
    halves = out.reshape(group_count, side, side)
    return halves[:, :-1, :-1], largest_leverage


def completed(halves: Floats) -> Floats:
    """Return the symmetric matrices whose halves are on the last two axes."""
    total = halves + halves.mT
    diagonals = np.einsum("...ii->...i", total)  # a view
    diagonals /= 2
    return total


def weighted_gram(columns: SparseColumns, weights: Floats | None) -> Floats:
    """Return the p × p matrix X′WX of p columns as they stand."""
    rows = MappedRows(columns, np.zeros(len(columns)), np.empty(0), None)
    halves, _ = _halves(rows, weights, _GRAM, None, 1)
    return completed(halves[0])


def group_grams(rows: MappedRows, weights: Floats | None, groups: Integers, count: int) -> Floats:
    """Return the halves of the cross-products of [X e] within each of `count` groups, as (group, column, column)."""
    halves, _ = _halves(rows, weights, _GRAM, np.ascontiguousarray(groups, np.int32), count)
    return halves


def gram(rows: MappedRows) -> Floats | None:
    """Return Z′Z if the map only picks columns and forms a residual, as on a first pass, and otherwise None."""
    assert isinstance(rows.columns, SparseColumns)
    picking = rows.matrix[:, :-1]
    # A shifted dummy is no longer sparse, and the outcome's place is taken by the residual.
    if rows.shift[rows.columns.shared].any() or picking[-1].any():
        return None
    if np.count_nonzero(picking) != picking.shape[1] or (picking.sum(axis=0) != 1).any():
        return None
    halves, _ = _halves(rows, None, _GRAM, None, 1)
    total = completed(halves[0])
    picked = np.append(picking.argmax(axis=0), len(picking) - 1)
    return total.take(picked, axis=0).take(picked, axis=1)


def sandwich(rows: MappedRows, power: int, forms: Forms, counts: Floats | None) -> Sandwich:
    """Return the sandwich's sums for rows [X e]. The meat M is that of X, and Q's is T′MT."""
    padded_count = forms.contrasts.shape[1]
    fourth = np.zeros(padded_count + 1)
    halves, largest_leverage = _halves(
        rows, counts, power, None, 1, forms.hat, forms.tail, forms.contrasts, fourth, padded_count
    )
    meat = completed(halves[0, :-1, :-1])
    without_padding = np.append(fourth[: forms.asked], fourth[-1])
    return Sandwich(meat, without_padding, largest_leverage)
