"""The same coefficients under another variance, or under every one that applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.inputs import Sampling, study_of
from leastwise.design.problem import prepare
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.registry import estimate
from leastwise.inference.infer import infer
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Record
from leastwise.options import reading_of
from leastwise.variance.registry import VARIANCES, alternatives, choose


@dataclass(frozen=True, repr=False)
class Comparison(Record):
    rows: tuple[Contrast, ...]  # by term, then by variance


def with_columns(model: Model, sampling: Sampling, data: Any, keys: Sequence[str] = ()) -> Estimation:
    """A fit keeps only the columns it uses, so new ones mean going back to the data, which must give the same fit."""
    assert model.origin
    old, (path, options, where) = model.estimates, model.origin
    if data is None and path is None:
        raise LeastwiseError("This fit did not keep that column. Give the table that holds it, as data=.")
    problem = prepare(
        old.design.formula.text,
        path if data is None else data,
        replace(sampling, where=where or sampling.where),
        reading_of(options),
        options.get("threads"),
        study_of(sampling, old.parameters),
        keys,
    )
    fitted = estimate(old.estimator, problem, old.parameters)
    new = fitted.estimates
    same = (new.n, new.terms) == (old.n, old.terms)
    if not same or not np.allclose(new.coefficients.each()[0], old.coefficients.each()[0], rtol=1e-10, atol=0):
        raise LeastwiseError(
            "With that column the estimates change, because it has missing values or the data has been edited. "
            "Fit the model again with the option."
        )
    return fitted


def with_variance(model: Model, options: Mapping[str, Any], data: Any) -> Model:
    """What is not given is kept from the fit, wherever the new variance can use it."""
    fitted, own, sampling = model.rows("with_vcov"), model.vcov, model.estimates.sampling
    name, cluster, lags = (options.get(option) for option in ("vcov", "cluster", "lags"))
    variance = {key.casefold(): found for key, found in VARIANCES.items()}.get(str(name).casefold())
    if name is None and cluster is None and lags is None:
        name, cluster, lags = own.name, own.cluster, own.lags
    elif cluster is None:
        cluster = sampling.cluster if name and (variance is None or max(variance.ways)) else ()
    if lags is None and variance and variance.takes_lags:
        lags = own.lags
    time = options.get("time", sampling.time)
    wanted = replace(sampling, cluster=cluster, time=time, step=sampling.step if time == sampling.time else None)
    vcov = choose(wanted, model.estimates.estimator.variances, name, lags, options.get("df"), own.method)
    if not set(cluster) <= set(sampling.key_columns) or wanted.time != sampling.time:
        fitted = with_columns(model, wanted, data)
    return infer(fitted, vcov, model.level, model.origin)


def compare(model: Model) -> Comparison:
    fitted, tables = model.rows("compare_vcov"), {}
    for label, vcov in alternatives(model.estimates.sampling, model.estimates.estimator.variances, model.vcov).items():
        try:
            tables[label] = infer(fitted, vcov, model.level).table
        except LeastwiseError:
            if not vcov.variance.serial:  # With repeated times, such a variance is not among those that apply.
                raise
    rows = (replace(table[term], vcov=label) for term in model.estimates.terms for label, table in tables.items())
    return Comparison(tuple(rows))
