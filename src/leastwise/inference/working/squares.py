"""What least squares makes least: the squared residuals about the fitted line, and about any other."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.estimators.ols import OLS
from leastwise.inference.prediction.observations import Observer
from leastwise.model.model import Model
from leastwise.model.results import Record, plain
from leastwise.model.contrasts.distributions import critical_value
from leastwise.notes import Note

MOST_POINTS = 1000
_LARGEST = 1e100  # Squares of such numbers stay within float64.


class Point(NamedTuple):
    """One observation, and its part in the fit."""

    x: float
    y: float
    fitted: float
    residual: float
    leverage: float
    cooks_distance: float


class GivenLine(NamedTuple):
    """A line of the user's choice, and the sum of the squared residuals about it."""

    intercept: float
    slope: float
    ss_residual: float


@dataclass(frozen=True, repr=False)
class SquaresFields(Record):
    """The numbers of a `Squares`, which describes them."""

    outcome: str
    regressor: str
    vcov: str
    level: float
    intercept: float
    slope: float
    std_error: float
    r_squared: float
    x_mean: float
    y_mean: float
    sum_of_residuals: float
    sum_of_products: float  # of the residuals with the regressor
    ss_total: float
    ss_explained: float
    ss_residual: float
    given_line: GivenLine | None
    points: tuple[Point, ...]
    notes: tuple[Note, ...]
