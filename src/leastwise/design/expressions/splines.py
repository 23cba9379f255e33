"""Natural cubic splines. Column j is 1 at knot j and 0 at the others, so its coefficient is the rise from knot 0."""

from functools import lru_cache

import numpy as np

from leastwise.arrays import Floats, Integers


@lru_cache(maxsize=16)
def _cubics(knots: tuple[float, ...]) -> Floats:
    """As (column, power, piece), in the distance from the piece's start. The first and last pieces are straight."""
    widths, heights = np.diff(knots)[:, None], np.eye(len(knots))
    chords, bends = np.diff(heights, axis=0) / widths, np.zeros_like(heights)
    joins = np.diag(2 * (widths[:-1, 0] + widths[1:, 0])) + sum(
        np.diag(widths[1:-1, 0], side) for side in (-1, 1) if len(knots) > 3
    )
    bends[1:-1] = np.linalg.solve(joins, 6 * np.diff(chords, axis=0))
    starts = chords - widths * (2 * bends[:-1] + bends[1:]) / 6
    end = chords[-1:] + widths[-1:] * bends[-2:-1] / 6
    curved = (np.pad(part, ((1, 1), (0, 0))) for part in (bends[:-1] / 2, np.diff(bends, axis=0) / widths / 6))
    return np.array([np.vstack([heights[:1], heights]), np.vstack([starts[:1], starts, end]), *curved]).transpose(
        2, 0, 1
    )


def placed(x: Floats, knots: tuple[float, ...]) -> tuple[Integers, Floats]:
    """Each value's piece, and its distance from the start of that."""
    pieces = np.asarray(sum(x >= knot for knot in knots))
    return pieces, x - np.take((knots[0], *knots), pieces)


def spline_column(
    pieces: Integers, distance: Floats, knots: tuple[float, ...], column: int, slope: bool = False
) -> Floats:
    table = _cubics(knots)[column]
    *lower, total = (power.take(pieces) for power in (table[1:] * [[1], [2], [3]] if slope else table))
    for coefficient in reversed(lower):
        total = total * distance + coefficient
    return np.asarray(total)
