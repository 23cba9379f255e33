"""The columns of a natural cubic spline.

Column j is 1 at knot j and 0 at the other knots, so its coefficient is the rise from knot 0. K knots cut the line into
K + 1 *pieces*. The first and the last of these lie outside the knots, and the spline is straight in them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers


class SplinePlaces(NamedTuple):
    """Where n values lie among the knots, which is the same for all of a spline's columns."""

    pieces: Integers  # (n,): the piece that holds each value
    distances: Floats  # (n,): from the start of that piece, or for the first piece from the first knot

    @staticmethod
    def of(x: Floats, knots: tuple[float, ...]) -> "SplinePlaces":
        """Place each value among the knots."""
        pieces = np.asarray(sum(x >= knot for knot in knots))
        piece_starts = (knots[0], *knots)
        return SplinePlaces(pieces, x - np.take(piece_starts, pieces))


def _second_derivatives(widths: Floats, chord_slopes: Floats) -> Floats:
    """Return each column's second derivative at each knot, as (knot, column).

    It is 0 at both ends. At the inner knots it solves the tridiagonal equations that make the slope continuous.
    `widths` has the K − 1 distances between knots, and `chord_slopes` is (K − 1, column).
    """
    knot_count = len(widths) + 1
    tridiagonal = np.diag(2 * (widths[:-1] + widths[1:]))
    if knot_count > 3:
        tridiagonal += np.diag(widths[1:-1], -1) + np.diag(widths[1:-1], 1)
    second = np.zeros((knot_count, knot_count))
    second[1:-1] = np.linalg.solve(tridiagonal, 6 * np.diff(chord_slopes, axis=0))
    return second


@lru_cache(maxsize=16)
def _coefficients(knots: tuple[float, ...]) -> Floats:
    """Return the cubics' coefficients as (column, power, piece), for powers 0 to 3 of the distance within the piece."""
    heights = np.eye(len(knots))  # (knot, column)
    widths = np.diff(knots)[:, None]
    chord_slopes = np.diff(heights, axis=0) / widths
    second = _second_derivatives(widths[:, 0], chord_slopes)
    start_slopes = chord_slopes - widths * (2 * second[:-1] + second[1:]) / 6
    end_slope = chord_slopes[-1:] + widths[-1:] * second[-2:-1] / 6

    # Each of these is (piece, column). The two outer pieces go on from the end knots, with no curvature.
    outer_pieces = ((1, 1), (0, 0))
    constant = np.vstack([heights[:1], heights])
    linear = np.vstack([start_slopes[:1], start_slopes, end_slope])
    quadratic = np.pad(second[:-1] / 2, outer_pieces)
    cubic = np.pad(np.diff(second, axis=0) / widths / 6, outer_pieces)
    return np.array([constant, linear, quadratic, cubic]).transpose(2, 0, 1)


def spline_column(places: SplinePlaces, knots: tuple[float, ...], column: int, slope: bool = False) -> Floats:
    """Return the n values of one of the spline's columns, or with `slope` those of its derivative."""
    coefficients = _coefficients(knots)[column]
    if slope:
        coefficients = coefficients[1:] * [[1], [2], [3]]
    # This is Horner's rule.
    total = coefficients[-1].take(places.pieces)
    for of_power in coefficients[-2::-1]:
        total = total * places.distances + of_power.take(places.pieces)
    return np.asarray(total)
