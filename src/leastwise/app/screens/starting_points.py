"""The sets of points that the screen of the line can start from."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import polars as pl

from leastwise import api

MOST_POINTS = 200
OWN_DATA = "data"  # stands for two columns of the user's data, beside the names of `STARTS`


class Points(NamedTuple):
    """The two coordinates of each point."""

    x: list[float]
    y: list[float]


def points_in(table: pl.DataFrame, x: str, y: str) -> Points:
    """Return the rows that have both numbers. Of too many, some are taken at even steps."""
    pairs = (
        pl.DataFrame({"x": table[x], "y": table[y]}).cast(pl.Float64).filter(pl.all_horizontal(pl.all().is_finite()))
    )
    count = min(pairs.height, MOST_POINTS)
    taken = pairs[[index * pairs.height // count for index in range(count)]]
    return Points(taken["x"].to_list(), taken["y"].to_list())


def _of_example(name: str, x: str, y: str) -> Points:
    return points_in(api.example(name), x, y)


class Start(NamedTuple):
    """A set of points to offer."""

    title: str
    points: Callable[[], Points]


_OUTLIER = Points([1, 2, 2.5, 3, 4, 4.5, 5, 6, 6.5, 14], [2.2, 2.6, 3.9, 3.4, 5.1, 4.7, 6.2, 6.4, 7.6, 2])
# The line rises within each group, and falls across them.
_TWO_GROUPS = Points(
    [1, 1.5, 2, 2.5, 3, 3.5, 6.5, 7, 7.5, 8, 8.5, 9], [6.1, 7, 6.8, 7.9, 7.7, 8.8, 2, 2.9, 2.7, 3.6, 4.3, 4.1]
)

STARTS: Mapping[str, Start] = {
    "example-5-2": Start("Example 5.2", partial(_of_example, "example_5_2", "X", "Y")),
    **{
        f"anscombe-{number}": Start(f"Anscombe {number}", partial(_of_example, "anscombe", f"x{number}", f"y{number}"))
        for number in range(1, 5)
    },
    "outlier": Start("An outlier", lambda: _OUTLIER),
    "two-groups": Start("Two groups", lambda: _TWO_GROUPS),
}
