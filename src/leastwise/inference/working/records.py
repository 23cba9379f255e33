"""The numbers of a worked regression, in the order in which they are found."""

from dataclasses import dataclass
from typing import NamedTuple

from leastwise.model.results import Record
from leastwise.notes import Note


class OtherRegressor(NamedTuple):
    """A regressor that is partialled out, which may be the intercept."""

    name: str
    in_x: float  # its coefficient in the regression of X on the others
    in_y: float  # the same for Y
    coefficient: float  # in the whole model, which is in_y − b in_x


class WorkedRow(NamedTuple):
    """One observation's line in the tables."""

    number: int  # in the data, from 1
    frequency: float  # f
    weight: float  # W
    x: float
    y: float
    x_deviation: float  # X̃
    y_deviation: float  # Ỹ
    estimator_weight: float  # w
    residual: float
    leverage: float  # NaN unless the variance uses it


class RobustWorking(NamedTuple):
    """How a robust variance comes from the scores w ε̂, as `factor` times `total`."""

    total: float  # the sum of the squared scores, or of the squares of their sums within clusters
    leverage_power: int  # of the 1 − h by which each squared score is divided
    cluster: str | None  # the column within whose clusters the scores are summed
    clusters: int
    factor: float
    is_by_hand: bool  # False if the factor is only read off the fit's own variance, since it takes matrices
    variance: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Working(Record):
    """Every number between the data and one coefficient's interval. Sums are weighted by f W."""

    formula: str
    outcome: str
    term: str
    is_intercept: bool  # whether the term is
    has_intercept: bool  # whether the first of the other regressors is
    others: tuple[OtherRegressor, ...]
    absorbed: tuple[str, ...]
    weights: str | None  # what W is, in words
    freq_weights: str | None
    n: int
    rows: tuple[WorkedRow, ...]  # all of a few, or the first and last of many
    rows_left_out: int  # between those

    total_weight: float
    sum_x: float
    sum_y: float
    sum_xx: float  # Σ X̃²
    sum_xy: float  # Σ X̃ Ỹ
    estimate: float
    sum_residuals: float
    sum_x_residuals: float

    centred: bool  # whether the sums of squares are about the mean
    ss_total: float
    ss_explained: float
    ss_residual: float
    r_squared: float

    df_residual: int
    error_variance: float
    sigma: float
    classical_variance: float
    classical_std_error: float

    vcov: str
    sandwich: RobustWorking | None  # None for the classical variance, and where there is no standard error
    std_error: float
    df: float
    df_method: str
    even_rows: float  # (Σ X̃²)² / Σ X̃⁴, the number of equally informative rows that the sample is worth
    statistic: float
    p_value: float
    level: float
    critical_value: float
    conf_low: float
    conf_high: float
    notes: tuple[Note, ...]
