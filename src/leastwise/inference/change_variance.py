"""The same coefficients under another variance, or under every one that applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.inputs import Sampling, study_of
from leastwise.design.problem import prepare
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.estimators.registry import estimate
from leastwise.inference.infer import infer
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Record
from leastwise.options import reading_of
from leastwise.variance.registry import VARIANCES, alternatives, choose

_REFIT_ROUNDING = 1e-10  # the relative change in a coefficient that fitting the same rows again may bring


@dataclass(frozen=True, repr=False)
class Comparison(Record):
    """Each coefficient's test under every variance that applies."""

    rows: tuple[Contrast, ...]  # by term, then by variance


def with_columns(model: Model, sampling: Sampling, data: Any, keys: Sequence[str] = ()) -> Estimation:
    """Return the same fit, with the further columns that `sampling` and `keys` name.

    A fit keeps only the columns it uses, so new ones mean going back to the data, which must give the same fit.
    """
    origin = model.origin
    assert origin
    if data is None and origin.path is None:
        raise LeastwiseError("This fit did not keep that column. Give the table that holds it, as data=.")
    estimates = model.estimates
    # A column of clusters that has cost some rows must do so again, even if it no longer names the clusters.
    with_gaps = [name for name in estimates.sampling.cluster if estimates.dropped.get(f"missing {name}")]
    problem = prepare(
        origin.rows_of or estimates.design.formula.text,
        origin.path if data is None else data,
        replace(sampling, where=origin.where or sampling.where),
        reading_of(origin.options),
        origin.options.get("threads"),
        study_of(sampling, estimates.parameters),
        keys=[*keys, *with_gaps],
        complete=with_gaps,
    )
    if origin.rows_of:
        problem = problem.with_formula(estimates.design.formula)
    refitted = estimate(estimates.estimator, problem, estimates.parameters)
    if not _is_same_fit(refitted.estimates, estimates):
        raise LeastwiseError(
            "With that column the estimates change, because it has missing values or the data has been edited. "
            "Fit the model again with the option."
        )
    return refitted


def _is_same_fit(new: Estimates, old: Estimates) -> bool:
    """Say whether a refit has the same rows, terms and coefficients, up to rounding."""
    if new.n != old.n or new.terms != old.terms:
        return False
    new_values, _ = new.coefficients.each()
    old_values, _ = old.coefficients.each()
    return np.allclose(new_values, old_values, rtol=_REFIT_ROUNDING, atol=0)


def with_variance(model: Model, options: Mapping[str, Any], data: Any) -> Model:
    """Return the model under another variance. What is not given is kept, wherever the new variance can use it."""
    estimation = model.require_estimation("with_vcov")
    sampling = model.estimates.sampling
    name = options.get("vcov")
    cluster = options.get("cluster")
    lags = options.get("lags")
    by_any_case = {key.casefold(): variance for key, variance in VARIANCES.items()}
    variance = by_any_case.get(str(name).casefold())

    if name is None and cluster is None and lags is None:
        name = model.vcov.name
        cluster = model.vcov.cluster
        lags = model.vcov.lags
    elif cluster is None:
        may_take_clusters = variance is None or max(variance.ways) > 0
        cluster = sampling.cluster if name and may_take_clusters else ()
    if lags is None and variance and variance.takes_lags:
        lags = model.vcov.lags

    time = options.get("time", sampling.time)
    is_same_time = time == sampling.time
    step = sampling.step if is_same_time else None
    new_sampling = replace(sampling, cluster=cluster, time=time, step=step)
    defaults = model.estimates.estimator.variances
    vcov = choose(new_sampling, defaults, name, lags, options.get("df"), model.vcov.method)
    has_clusters = set(cluster) <= set(sampling.key_columns)
    if not (has_clusters and is_same_time):
        estimation = with_columns(model, new_sampling, data)
    return infer(estimation, vcov, model.level, model.origin)


def compare(model: Model) -> Comparison:
    """Return the coefficients' tests under every variance that applies to the fit."""
    estimation = model.require_estimation("compare_vcov")
    estimates = model.estimates
    candidates = alternatives(estimates.sampling, estimates.estimator.variances, model.vcov)
    tables = {}
    for label, vcov in candidates.items():
        try:
            tables[label] = infer(estimation, vcov, model.level).table
        except LeastwiseError:
            if not vcov.variance.serial:  # With repeated times, such a variance is not among those that apply.
                raise
    rows = (replace(table[term], vcov=label) for term in model.table for label, table in tables.items())
    return Comparison(tuple(rows))
