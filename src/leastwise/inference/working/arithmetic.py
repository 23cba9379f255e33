"""From the sums to one coefficient's interval, by the textbook's formulas."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.inference.working.partialling import Partialled, position_of
from leastwise.inference.working.records import OtherRegressor, RobustWorking, Working
from leastwise.inference.working.sums import ALL_ROWS, ResidualPass, ResidualSums, SecondPass, ends_of, sum_products
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.contrasts.distributions import critical_value, p_values
from leastwise.model.model import Model
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Vcov
from leastwise.variance.liang_zeger import small_sample_factor

_SAME_VARIANCE = 1e-7  # the relative difference within which a worked variance is the fit's own
_ROUNDING = 1e-9  # the share of its terms' sizes below which a sum is 0


def work_out(model: Model, term: str | None) -> Working:
    """Return the arithmetic behind one coefficient of a least-squares fit."""
    estimates = model.estimates
    if not estimates.least_squares:
        name = estimates.estimator.name
        raise LeastwiseError(f"steps shows the arithmetic of least squares, which {name} is not. Ask it of an ols fit.")
    estimation = model.require_estimation("steps")
    with estimation.sample.kept() as sample, np.errstate(over="ignore", invalid="ignore"):
        return _work_out(model, estimation.on(sample), position_of(estimates, term))


def _work_out(model: Model, estimation: Estimation, position: int) -> Working:
    estimates = model.estimates
    other_names = estimates.terms
    term = other_names.pop(position)
    others = np.flatnonzero(estimates.coefficients.kept).tolist()
    x = Partialled.of(estimation, others.pop(position), others)
    y = Partialled.of(estimation, len(estimates.coefficients.kept), others)

    products = sum_products(estimation.sample, x, y)
    if not 0 < products.xx < math.inf:
        raise LeastwiseError("These numbers are too large or too small to square by hand. Change their units.")
    estimate = products.xy / products.xx
    second_pass = _residuals(model, estimation, x, y, products.xx, estimate, products.y / products.weight)
    sums = ResidualSums(*second_pass.sums.tolist())

    error_variance = sums.ss_residual / estimates.df_residual
    classical_variance = error_variance / products.xx
    row = model.table[term]
    sandwich = None
    std_error = math.sqrt(classical_variance)
    if not row.std_error > 0:
        std_error = row.std_error
    elif model.vcov.variance.robust:
        sandwich = _sandwich(model, estimation, sums, second_pass.cluster_scores, row.std_error**2)
        std_error = math.sqrt(sandwich.variance)
    statistic = estimate / std_error if std_error else math.nan
    critical = float(critical_value(np.array(row.df), model.level))

    row_count = estimation.sample.row_counts.rows
    rows = second_pass.rows if row_count <= ALL_ROWS else ends_of(second_pass.rows)
    in_whole_model = y.coefficients - estimate * x.coefficients
    by_other = np.column_stack([x.coefficients, y.coefficients, in_whole_model]).tolist()
    has_intercept = estimates.design.formula.intercept
    return Working(
        formula=estimates.design.formula.text,
        outcome=model.summary.outcome,
        term=term,
        is_intercept=has_intercept and position == 0,
        has_intercept=has_intercept and position > 0,
        others=tuple(OtherRegressor(name, *values) for name, values in zip(other_names, by_other, strict=True)),
        absorbed=tuple(estimates.absorbed.levels) if estimates.absorbed else (),
        weights=_weights_in_words(estimates),
        freq_weights=estimates.sampling.freq_weights,
        n=estimates.n,
        rows=tuple(rows),
        rows_left_out=row_count - len(rows),
        total_weight=products.weight,
        sum_x=products.x,
        sum_y=products.y,
        sum_xx=products.xx,
        sum_xy=products.xy,
        estimate=estimate,
        sum_residuals=_without_rounding(sums.residuals, math.sqrt(sums.ss_residual * products.weight)),
        sum_x_residuals=_without_rounding(sums.x_residuals, sums.absolute_x_residuals),
        centred=estimates.centred,
        ss_total=sums.ss_total,
        ss_explained=sums.ss_explained if estimates.ss_explained else 0.0,
        ss_residual=sums.ss_residual,
        r_squared=_r_squared(estimates, sums),
        df_residual=estimates.df_residual,
        error_variance=error_variance,
        sigma=math.sqrt(error_variance),
        classical_variance=classical_variance,
        classical_std_error=math.sqrt(classical_variance),
        vcov=model.vcov.name,
        sandwich=sandwich,
        std_error=std_error,
        df=row.df,
        df_method=model.summary.df_method,
        even_rows=1 / sums.squared_shares,
        statistic=statistic,
        p_value=float(p_values(np.array(statistic), np.array(row.df))),
        level=model.level,
        critical_value=critical,
        conf_low=estimate - critical * std_error,
        conf_high=estimate + critical * std_error,
        notes=model.summary.notes,
    )


def _residuals(
    model: Model, estimation: Estimation, x: Partialled, y: Partialled, sum_xx: float, estimate: float, mean_y: float
) -> SecondPass:
    """Make the second pass, with the leverages or the clusters that the fit's variance needs."""
    vcov = model.vcov
    power = _leverage_power(vcov)
    scores = estimation.scores
    residuals = ResidualPass(
        x=x,
        y=y,
        sum_xx=sum_xx,
        estimate=estimate,
        centre=mean_y if model.estimates.centred else 0.0,
        is_perfect=not model.estimates.ss_residual,
        leverage=partial(_leverages, scores.rows, scores.leverage) if power else None,
        leverage_power=power,
        clusters=Clusters.of(estimation.sample, vcov.cluster[0]) if vcov.cluster else None,
    )
    return residuals.run(estimation.sample)


def _leverage_power(vcov: Vcov) -> int:
    """Return the power of 1 − h by which a variance divides each squared residual, or 0 if it does no such thing."""
    if vcov.name == "HC2":
        # Under sampling weights it has another working model, in which a residual's variance is not 1 − h.
        return 0 if vcov.sampled else 1
    return 2 if vcov.name == "HC3" else 0


def _leverages(
    rows: Callable[[Block], MappedRows], leverage: Callable[[Block, Floats], Floats], block: Block
) -> Floats:
    return leverage(block, kernels.transform(rows(block))[:-1])


def _sandwich(
    model: Model, estimation: Estimation, sums: ResidualSums, cluster_scores: Floats, fits_variance: float
) -> RobustWorking:
    """Return the robust variance, by its own formula where a table of rows can hold that.

    The others start from the same sum and adjust it with matrices, so their factor is read off the fit's variance.
    """
    vcov = model.vcov
    cluster = vcov.cluster[0] if vcov.cluster else None
    clusters = model.covariance.clusters[0] if cluster else 0
    total = float(cluster_scores @ cluster_scores) if cluster else sums.squared_scores
    power = _leverage_power(vcov)

    factor = 1.0
    if vcov.name in ("HC1", "CR1"):
        factor = small_sample_factor(estimation.scores, vcov.cluster, clusters or model.estimates.n)
    has_formula = vcov.name in ("HC0", "HC1", "CR0", "CR1") or power > 0
    # The formula may still not be the fit's, as with two cluster columns or a row of leverage 1.
    if has_formula and math.isclose(factor * total, fits_variance, rel_tol=_SAME_VARIANCE):
        return RobustWorking(total, power, cluster, clusters, factor, True, factor * total)
    if not cluster:
        total = sums.plain_squared_scores
    return RobustWorking(
        total, 0, cluster, clusters, fits_variance / total if total else math.nan, False, fits_variance
    )


def _r_squared(estimates: Estimates, sums: ResidualSums) -> float:
    if not estimates.ss_total:
        return math.nan
    return 1 - sums.ss_residual / sums.ss_total if estimates.ss_explained else 0.0


def _without_rounding(total: float, size: float) -> float:
    return 0.0 if abs(total) <= _ROUNDING * size else total


def _weights_in_words(estimates: Estimates) -> str | None:
    """Return what the weights W are, or None if there are none."""
    sampling = estimates.sampling
    if estimates.estimator.reweights:
        return f"the weight that {estimates.estimator.name} estimated"
    if sampling.sampling_weights:
        return f"{sampling.sampling_weights}, scaled to a mean of 1"
    return sampling.weights
