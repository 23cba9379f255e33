"""The analysis of variance: the outcome's sum of squares, split among the terms and the residuals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates
from leastwise.model.contrasts.distributions import f_tail
from leastwise.model.model import Model
from leastwise.model.results import JointTest, Record
from leastwise.notes import Note


class AnovaLine(NamedTuple):
    """One line of the table. Its F is the classical one: its mean square over that of the residuals."""

    name: str
    df: int
    sum_of_squares: float
    mean_square: float
    statistic: float = math.nan
    p_value: float = math.nan


@dataclass(frozen=True, repr=False)
class Anova(Record):
    """The sums of squares of a least-squares fit, with their degrees of freedom and F tests."""

    formula: str
    centred: bool  # whether the sums of squares are about the mean
    terms: tuple[AnovaLine, ...]  # what each adds to those before it, after any absorbed effects
    explained: AnovaLine
    residual: AnovaLine
    total: AnovaLine
    has_p_values: bool  # False where the fit's own options say that the classical test does not hold
    f_test: JointTest  # of all slopes, under the fit's own variance
    notes: tuple[Note, ...]


def anova(model: Model) -> Anova:
    """Return the analysis of variance, which needs no pass over the rows."""
    estimates = model.estimates
    if not estimates.least_squares:
        name = estimates.estimator.name
        raise LeastwiseError(f"The sums of squares add up only under least squares, and not after {name}.")
    vcov = model.vcov
    has_p_values = not (vcov.cluster or vcov.sampled or vcov.variance.serial)
    df_residual = estimates.df_residual
    error_variance = estimates.ss_residual / df_residual

    def tested(name: str, df: int, sum_of_squares: float) -> AnovaLine:
        mean_square = sum_of_squares / df if df else math.nan
        statistic = mean_square / error_variance if error_variance else math.nan
        p_value = f_tail(statistic, df, df_residual) if has_p_values and df else math.nan
        return AnovaLine(name, df, sum_of_squares, mean_square, statistic, p_value)

    df_total = estimates.n - 1 if estimates.centred else estimates.n
    return Anova(
        formula=estimates.design.formula.text,
        centred=estimates.centred,
        terms=tuple(tested(*part) for part in _sequential_sums(estimates)),
        explained=tested("explained", df_total - df_residual, estimates.ss_explained),
        residual=AnovaLine("residual", df_residual, estimates.ss_residual, error_variance),
        total=AnovaLine("total", df_total, estimates.ss_total, estimates.ss_total / df_total),
        has_p_values=has_p_values,
        f_test=model.summary.f_test,
        notes=model.summary.notes,
    )


def _sequential_sums(estimates: Estimates) -> Iterator[tuple[str, int, float]]:
    """Yield each term's name, its degrees of freedom, and the sum of squares that it adds to the terms before it."""
    formula = estimates.design.formula
    if estimates.absorbed:
        rank = estimates.n - estimates.df_residual - estimates.k
        yield "absorbed effects", rank - 1, max(estimates.ss_total - estimates.absorbed.ss_within, 0.0)
    elif estimates.centred and not formula.intercept:
        return  # The constant is spread over the terms, so no term's own part is about the mean.

    # Dropping the last j regressors loses the part of θ that lies along their contrasts. So axes that span those
    # contrasts, from the last one back, give each regressor's part as one coordinate.
    _, contrasts = estimates.coefficients.each()
    axes, _ = np.linalg.qr(contrasts[:, ::-1])
    theta = estimates.overall @ estimates.overall_values
    squares = (axes.T @ theta)[::-1] ** 2

    columns = compress(estimates.design.regressors, estimates.coefficients.kept)
    for term, group in groupby(zip(columns, squares.tolist(), strict=True), key=lambda pair: pair[0].term):
        if term is not None:
            parts = [square for _, square in group]
            yield term.name, len(parts), sum(parts)
