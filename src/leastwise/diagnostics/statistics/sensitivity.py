"""How strong an unseen variable would have to be to explain a coefficient away (Cinelli and Hazlett 2020).

Its strength is two partial R²: with the regressor, and with the outcome. The bias is algebra on sums of squares,
whatever the variance. Only the intervals take the fit's own standard errors.
"""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.findings import Bound, Sensitivity
from leastwise.diagnostics.statistics.omitted import positions_by_term
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.estimators.estimates import Estimates
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model


def _positions_of(estimates: Estimates, name: str) -> list[int]:
    """Return the positions of the slopes that a term's name, or a coefficient's, stands for."""
    known = positions_by_term(estimates)
    known |= {term: [position] for position, term in enumerate(estimates.terms)}
    if estimates.design.formula.intercept:
        del known[estimates.terms[0]]
    if not isinstance(name, str) or name.strip("`") not in known:
        raise LeastwiseError(f"{quoted(name)} is not a regressor. {suggestion(str(name), known)}")
    return known[name.strip("`")]


def _benchmark_names(benchmark: str | Sequence[str] | None) -> list[str]:
    if benchmark is None:
        return []
    return list(benchmark) if isinstance(benchmark, list | tuple) else [str(benchmark)]


def _robustness_value(f: float, critical: float = 0.0) -> float:
    """Return the least strength, with regressor and outcome alike, that brings Cohen's partial f down to `critical`.

    See the paper's section 4.2 and its supplement.
    """
    if f <= critical:
        return 0.0
    if f * critical > 1:
        return (f**2 - critical**2) / (1 + f**2)
    return float(2 / (1 + np.sqrt(1 + 4 / (f - critical) ** 2)))


class _BenchmarkStrength(NamedTuple):
    """How strong the regressors are with which the unseen variable is compared."""

    with_regressor: float  # their partial R² with the regressor
    outcome_odds: float  # R² / (1 − R²), for their partial R² with the outcome


def _measure_benchmark(estimates: Estimates, position: int, benchmark: list[int]) -> _BenchmarkStrength:
    values, contrasts = estimates.coefficients.each()
    directions, lengths = normalised(contrasts)
    axes, root = np.linalg.qr(directions[:, benchmark])
    with_regressor = float(np.sum((directions[:, position] @ axes) ** 2))
    explained = np.sum(np.linalg.solve(root.T, (values / lengths)[benchmark]) ** 2)
    return _BenchmarkStrength(with_regressor, explained / estimates.ss_residual)


def _bound(model: Model, name: str, scale: float, benchmark: _BenchmarkStrength, times: float) -> Bound | None:
    """Return the bound for a variable `times` as strong as the benchmark, or None if none can be so strong.

    This is the paper's equation 22, with the same multiple for the regressor and for the outcome. `scale` is the
    coefficient's classical standard error times the root of the residual degrees of freedom.
    """
    row = model.table[name]
    df = model.estimates.df_residual
    with_regressor = times * benchmark.with_regressor / (1 - benchmark.with_regressor)
    if not with_regressor < 1:
        return None
    with_benchmark = with_regressor * benchmark.with_regressor / (1 - times * benchmark.with_regressor)
    if with_benchmark >= 1:
        return None
    eta_squared = (np.sqrt(times) + np.sqrt(with_benchmark)) ** 2 / (1 - with_benchmark)
    with_outcome = min(eta_squared * benchmark.outcome_odds, 1.0)

    bias = scale * np.sqrt(with_outcome * with_regressor / (1 - with_regressor))
    estimate = row.estimate - np.copysign(bias, row.estimate)
    std_error = row.std_error * np.sqrt((1 - with_outcome) / (1 - with_regressor) * df / (df - 1))
    if with_outcome == 1:
        std_error = np.nan
    margin = critical_value(np.array(row.df), model.level) * std_error
    return Bound(
        times=float(times),
        r_squared_regressor=float(with_regressor),
        r_squared_outcome=float(with_outcome),
        estimate=float(estimate),
        std_error=float(std_error),
        conf_low=float(estimate - margin),
        conf_high=float(estimate + margin),
    )


def _bounds(
    model: Model, term: str, position: int, scale: float, names: list[str], times: Sequence[float]
) -> tuple[list[Bound], list[str]]:
    """Return the bound at each multiple of the named benchmark, as far as they go, and any notes on them."""
    estimates = model.estimates
    positions = sorted({index for name in names for index in _positions_of(estimates, name)})
    if position in positions:
        raise LeastwiseError(f"The benchmark must be another regressor than {quoted(term)}.")
    benchmark = _measure_benchmark(estimates, position, positions)
    bounds: list[Bound] = []
    notes: list[str] = []
    for multiple in times:
        if not isinstance(multiple, Real) or not multiple > 0:
            raise LeastwiseError(f"times must hold positive numbers, not {quoted(multiple)}.")
        bound = _bound(model, estimates.terms[position], scale, benchmark, multiple)
        if bound is None:
            notes.append(
                f"No omitted variable can be {multiple:g} times as strong: too little of {quoted(term)} is left."
            )
            break
        if bound.r_squared_outcome == 1:
            notes.append(
                "Where the omitted variable would explain all that is left of the outcome, there is no interval."
            )
        bounds.append(bound)
    return bounds, notes


def sensitivity(
    model: Model, term: str | None, benchmark: str | Sequence[str] | None, times: Sequence[float]
) -> Sensitivity:
    """Return one coefficient's robustness values, and its bounds at these multiples of a benchmark's strength."""
    estimates = model.estimates
    df = estimates.df_residual
    if not estimates.least_squares or not estimates.sigma or df < 2:
        raise LeastwiseError("sensitivity needs a least-squares fit with residual variation to spare.")
    slopes = estimates.terms[estimates.design.formula.intercept :]
    if not slopes:
        raise LeastwiseError("sensitivity needs a regressor, and this model has none.")
    if term is None:
        term = estimates.leading_term
    position, *others = _positions_of(estimates, term)
    if others:
        raise LeastwiseError(
            f"{quoted(term)} has several dummies. Name one, as in {quoted(estimates.terms[position])}."
        )
    row = model.table[estimates.terms[position]]
    if np.isnan(row.estimate):
        raise LeastwiseError(f"{quoted(row.name)} has no estimate, as terms overlap in part. Name another term.")

    _, contrasts = estimates.coefficients.each()
    _, lengths = normalised(contrasts)
    scale = float(lengths[position] * np.sqrt(estimates.ss_residual))
    f = abs(row.estimate) / scale  # Cohen's partial f, which is the classical t over √df
    # The unseen variable would take one degree of freedom.
    critical_t = float(critical_value(np.array(min(row.df, df - 1.0)), model.level)) * np.sqrt(df / (df - 1))
    critical_f = critical_t * row.std_error / scale

    names = _benchmark_names(benchmark)
    bounds, notes = _bounds(model, term, position, scale, names, times) if names else ([], [])
    if model.vcov.variance.robust:
        notes.append(
            "The intervals are approximate: they assume that the omitted variable would change the "
            f"{model.covariance.name} standard error by the same factor as a classical one."
        )
    return Sensitivity(
        term=row.name,
        outcome=estimates.design.formula.outcome.name,
        estimate=row.estimate,
        std_error=row.std_error,
        vcov=model.covariance.name,
        level=model.level,
        partial_r_squared=f**2 / (1 + f**2),
        robustness_value=_robustness_value(f),
        robustness_value_interval=_robustness_value(f, critical_f) if row.std_error > 0 else np.nan,
        benchmark=listed(names) or None,
        bounds=tuple(bounds),
        notes=tuple(dict.fromkeys(notes)),
    )
