"""t and F tests of contrasts, under any variance."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import chdtrc, chdtri, fdtrc, fdtri, stdtr, stdtrit

from leastwise import kernels
from leastwise.arrays import Flags, Floats
from leastwise.errors import counted
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.results import F_TESTS, HOTELLING, WALD, Contrast, JointTest
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance
from leastwise.variance.degrees import DegreesOfFreedom
from leastwise.variance.directions import symmetric_power

ALTERNATIVES = ("two-sided", "less", "greater")
# A variance below this share of the terms that make it up is rounding error.
CANCELLED = 1e-13
_MANY = 300
_SMOOTH = 12  # degrees of freedom


@cache
def _interpolation(degree: int) -> tuple[Floats, Floats]:
    """Chebyshev's points, and the map from a function's values there to its series."""
    nodes = chebyshev.chebpts1(degree + 1)
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, degree)).astype(np.float64)


def critical_value(df: Floats, level: float) -> Floats:
    tail = (1 - level) / 2
    if np.ndim(df) and df.size > 1 and (df == df.flat[0]).all():
        return np.full(df.shape, -stdtrit(df.flat[0], tail))
    if np.size(df) < _MANY:
        return np.asarray(-stdtrit(df, tail))
    # The logarithm is so smooth in 1 / df that a short series has every digit, at a twentieth of the cost.
    small = ~(df >= _SMOOTH)
    inverse = 1 / np.where(small, np.inf, df)
    low, width = inverse.min(), np.ptp(inverse) + 1e-9
    nodes, fitting = _interpolation(int(-37 / np.log(width)))
    series = fitting @ np.log(-stdtrit(1 / (low + width * (nodes + 1) / 2), tail))
    result: Floats = np.exp(chebyshev.chebval((inverse - low) * (2 / width) - 1, series))
    if small.any():
        distinct, places = np.unique(df[small], return_inverse=True)
        result[small] = -stdtrit(distinct, tail)[places]
    return result


def skewed_ends(values: Floats, critical: Floats, errors: Floats, skew: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """`rate` is the relative standard error of 1 / σ², and `skew` each value's covariance with that relative error."""
    angle = np.minimum(critical * rate, 300.0)
    middle, margin = values - skew / rate**2 * (np.cosh(angle) - 1), errors / rate * np.sinh(angle)
    return middle - margin, middle + margin


def p_values(statistic: Floats, df: Floats, alternative: str = "two-sided") -> Floats:
    point = -np.abs(statistic) if alternative == "two-sided" else statistic if alternative == "less" else -statistic
    tail: Floats = stdtr(df, point)
    return 2 * tail if alternative == "two-sided" else tail


def f_tail(statistic: float, df_num: int, df_den: float) -> float:
    return float(chdtrc(df_num, statistic * df_num) if np.isinf(df_den) else fdtrc(df_num, df_den, statistic))


def f_critical_value(df_num: int, df_den: float, level: float) -> float:
    return float(chdtri(df_num, 1 - level) / df_num if np.isinf(df_den) else fdtri(df_num, df_den, level))


def with_critical_value(test: Contrast | JointTest, level: float) -> Contrast | JointTest:
    if isinstance(test, JointTest):
        known = test.method in F_TESTS
        critical = f_critical_value(test.df_num, test.df_den, level) if known else np.nan
    else:
        known, share = (
            test.method in ("t", "delta method"),
            (1 + level) / 2 if test.alternative == "two-sided" else level,
        )
        critical = float(stdtrit(test.df, share)) * (-1 if test.alternative == "less" else 1) if known else np.nan
    return replace(test, level=level, critical_value=critical)


def normalised(contrasts: Floats) -> tuple[Floats, Floats]:
    """Columns of length 1, and the lengths that they had."""
    with np.errstate(over="ignore"):
        length = np.sqrt(np.einsum("ij,ij->j", contrasts, contrasts))
    if length.min(initial=1.0) > 1e-140 and length.max(initial=1.0) < 1e140:
        return contrasts / length, length
    largest = np.abs(contrasts).max(axis=0)
    scaled = contrasts / np.where(largest > 0, largest, 1.0)
    length = np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), 1.0)
    return scaled / length, length * largest


class Errors(NamedTuple):
    values: Floats  # for contrasts of length 1; NaN where there is none
    leverage_one: Flags
    negative: Flags


def quadratic(matrix: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """c′Vc for each column c, and the size of the terms that make it up."""
    sizes = np.abs(directions)
    return np.einsum("ij,ij->j", matrix @ directions, directions), np.einsum("ij,ij->j", np.abs(matrix) @ sizes, sizes)


def standard_errors(covariance: Covariance, directions: Floats, is_perfect: bool = False) -> Errors:
    """Return the standard errors of contrasts of length 1. `is_perfect` says that every residual is 0."""
    matrix, (k, count) = covariance.matrix, directions.shape
    ordinary = count > _MANY and covariance.leverage_one is None and not (covariance.floors or covariance.calibration)
    if ordinary and not covariance.quiet and _is_positive(matrix, 1e-8 * matrix.trace()):  # Nothing can cancel.
        variance = kernels.lengths(
            MappedRows(list(directions), np.zeros(k), np.linalg.cholesky(matrix).astype(np.float64), None)
        )
        return Errors(np.sqrt(variance), *np.zeros((2, count), dtype=bool))
    variance, terms = quadratic(matrix, directions)
    if covariance.quiet:
        axes, block = covariance.quiet
        inside = np.abs(directions - axes @ (axes.T @ directions)).max(axis=0) < 1e-12
        variance[inside], terms[inside] = quadratic(block, axes.T @ directions[:, inside])
    for floor in covariance.floors:
        variance = np.maximum(variance, quadratic(floor, directions)[0])
    # Residuals that should be 0 come out near 1e-16 of the others.
    leverage_one, zero = covariance.leans_on_leverage_one(directions), terms <= 1e-26 * np.abs(matrix).max()
    negative, lost = ~zero & (variance < -CANCELLED * terms), ~zero & (variance <= CANCELLED * terms)
    # Where the residuals are blind, a variance of 0 says nothing, except in a perfect fit.
    missing = lost | (leverage_one & (covariance.refuses_leverage_one | zero) & (not is_perfect))
    if covariance.calibration:
        working, expected = (quadratic(part, directions)[0] for part in covariance.calibration)
        variance = variance * working / np.where(expected > 0, expected, np.inf)
    return Errors(np.where(missing, np.nan, np.sqrt(np.abs(variance)) * ~zero), leverage_one, negative)


def calibrating(covariance: Covariance, directions: Floats) -> Floats:
    """A such that AVA′ is unbiased under the working model, where V is the variance of these contrasts."""
    if not covariance.calibration:
        return np.eye(directions.shape[1])
    working, expected = (directions.T @ part @ directions for part in covariance.calibration)
    inverse = symmetric_power(working, -0.5)
    return working @ inverse @ symmetric_power(inverse @ expected @ inverse, -0.5) @ inverse


def _is_positive(variance: Floats, noise: float) -> bool:
    try:
        np.linalg.cholesky(variance - noise * np.eye(len(variance)))
    except np.linalg.LinAlgError:
        return False
    return True


def f_test(
    name: str, covariance: Covariance, directions: Floats, values: Floats, eta: DegreesOfFreedom | None
) -> JointTest:
    """Wald's F for orthonormal contrasts, with Hotelling's correction where `eta` is given."""
    q = len(values)
    method = HOTELLING if eta is not None and q > 1 else WALD

    def unknown(*notes: Note) -> JointTest:
        return JointTest(name, np.nan, q, np.nan, np.nan, covariance.name, method, notes)

    def because(kind: str, reason: str, **fields: str) -> JointTest:
        return unknown(note(kind, "The test of {test} is not estimable" + reason, test=name, **fields))

    if not q or (not covariance.matrix.any() and covariance.leverage_one is None):
        return unknown()
    if (covariance.refuses_leverage_one or not covariance.matrix.any()) and covariance.any_leans_on_leverage_one(
        directions
    ):
        return because("blind test", " under {vcov}, because {cause}.", vcov=covariance.name, cause=covariance.cause)
    variance, *others = (directions.T @ matrix @ directions for matrix in (covariance.matrix, *covariance.floors))
    noise = CANCELLED * max(variance.trace(), np.abs(covariance.matrix).max())
    usable = [candidate for candidate in (variance, *others) if _is_positive(candidate, noise)]
    if not usable or (others and q >= min(covariance.clusters)):
        spectrum = np.linalg.eigvalsh(variance)
        if spectrum[0] < -noise and not others:
            return because("negative test", ": the two-way variance is negative in one direction. Cluster one way.")
        have = f"{counted(q, 'restriction')}, and the variance has rank {np.count_nonzero(spectrum > noise)} there"
        if others:
            have = f"{counted(q, 'restriction')}, which is too many"
        cause = f" (with {counted(min(covariance.clusters), 'cluster')})" if covariance.clusters else ""
        return because("short of rank", ": it has {have}.", have=have + cause)
    if covariance.calibration:
        working, expected = (directions.T @ part @ directions for part in covariance.calibration)
        if not _is_positive(expected, CANCELLED * working.trace()):
            return because("short of rank", ": the series is too short.")
        values = np.linalg.solve(calibrating(covariance, directions), values).astype(np.float64)
    statistic = min(float(values @ np.linalg.solve(candidate, values) / q) for candidate in usable)
    df, notes = covariance.df, []
    if eta is not None:
        df = float(eta.df[0]) - q + 1
        if not df > 1e-8:
            reason = ": with {restrictions}, {vcov} has no degrees of freedom left."
            return because("no df", reason, restrictions=counted(q, "restriction"), vcov=covariance.name)
        statistic *= df / float(eta.df[0])
        if eta.bounded[0]:
            template = "The test of {test} uses a lower bound on its degrees of freedom, so it is conservative."
            notes.append(note("bounded test", template, test=name))
    return JointTest(name, statistic, q, df, f_tail(statistic, q, df), covariance.name, method, tuple(notes))
