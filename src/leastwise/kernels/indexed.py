"""Sums over columns in slots, at a cost that does not grow with a factor's levels. Dense kernels are their twins."""

from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows, Sandwich, SparseColumns

_GRAM = -1  # in place of a power, for rows that are not weighted by their squared residuals


class Forms(NamedTuple):
    """For rows x with q = T′x: the matrices that give |q|² and the part of it from `first` on, and each Tc."""

    hat: Floats
    tail: Floats
    contrasts: Floats
    asked: int  # how many of those are not padding

    @staticmethod
    def of(mapping: Floats, contrasts: Floats, first: int) -> "Forms":
        padded, count = np.vstack([mapping, np.zeros((2, mapping.shape[1]))]), contrasts.shape[1]
        tail, along = padded[:, first:] @ padded[:, first:].T, np.zeros((len(padded), -(-count // 16) * 16))
        along[:, :count] = padded @ contrasts
        return Forms(tail + padded[:, :first] @ padded[:, :first].T, tail, along, count)


def _halves(
    rows: MappedRows, counts: Floats | None, power: int, groups: Integers | None, count: int, *more: Any
) -> tuple[Floats, float]:
    """For each group, the sum of each product in one of its two cells; and the largest leverage."""
    from leastwise.kernels import _fused

    columns = rows.columns
    assert isinstance(columns, SparseColumns)
    side, shifts = len(columns) + 1, np.zeros(len(columns.values))
    shifts[columns.owners] = rows.shift
    out, residual = np.zeros((count * side, side)), np.append(rows.matrix[:, -1], 0.0) if rows.matrix.size else None
    arguments = (columns.values, shifts, rows.scale, columns.places, counts, residual, out, side, power, FULL_LEVERAGE)
    largest = _fused.indexed(*arguments, groups, count, *more)
    return out.reshape(count, side, side)[:, :-1, :-1], largest


def completed(halves: Floats) -> Floats:
    """The symmetric matrices."""
    total = halves + halves.mT
    np.einsum("...ii->...i", total)[:] /= 2
    return total


def weighted_gram(columns: SparseColumns, weights: Floats | None) -> Floats:
    rows = MappedRows(columns, np.zeros(len(columns)), np.empty(0), None)
    return completed(_halves(rows, weights, _GRAM, None, 1)[0][0])


def group_grams(rows: MappedRows, weights: Floats | None, groups: Integers, count: int) -> Floats:
    """Of rows [X e], the cross-products within each group, which are yet to be completed."""
    return _halves(rows, weights, _GRAM, np.ascontiguousarray(groups, np.int32), count)[0]


def gram(rows: MappedRows) -> Floats | None:
    """None unless the map only picks columns and forms a residual, as on a first pass."""
    lead = rows.matrix[:, :-1]
    assert isinstance(rows.columns, SparseColumns)
    if rows.shift[rows.columns.shared].any() or lead[-1].any():
        return None
    if np.count_nonzero(lead) != lead.shape[1] or (lead.sum(axis=0) != 1).any():
        return None
    total = completed(_halves(rows, None, _GRAM, None, 1)[0][0])
    picked = np.append(lead.argmax(axis=0), len(lead) - 1)
    return total.take(picked, axis=0).take(picked, axis=1)


def sandwich(rows: MappedRows, power: int, forms: Forms, counts: Floats | None) -> Sandwich:
    """Of rows [X e], so that the meat is yet to be mapped."""
    fourth = np.zeros(forms.contrasts.shape[1] + 1)
    (meat,), largest = _halves(rows, counts, power, None, 1, *forms[:3], fourth, len(fourth) - 1)
    return Sandwich(completed(meat[:-1, :-1]), np.append(fourth[: forms.asked], fourth[-1]), largest)
