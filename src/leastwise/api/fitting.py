"""The verbs that fit a model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from leastwise.api.fit.answers import Data
from leastwise.api.fit.fit import Fit
from leastwise.design.problem import Sampling, prepare, study_of
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimator
from leastwise.estimators.registry import ESTIMATORS, estimate
from leastwise.execution.threads import serial_blas
from leastwise.inference.infer import infer
from leastwise.model.model import Origin
from leastwise.options import (
    LEVEL,
    READING,
    SAMPLING,
    THREADS,
    VARIANCE,
    Names,
    checked,
    column_names,
    given,
    reading_of,
)
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import choose
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from leastwise.api.fits import Many


def settled(estimator: Estimator, data: Data, values: Mapping[str, Any]) -> tuple[Sampling, Vcov, float, Origin]:
    sampling, level = Sampling(**given(values, SAMPLING)), given(values, LEVEL).get("level", 0.95)
    vcov = choose(sampling, estimator.variances, **given(values, VARIANCE))
    path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    return sampling, vcov, level, Origin(path, given(values, {**READING, **THREADS}))


def fit_with(estimator: Estimator, formula: str, data: Data, values: Mapping[str, Any]) -> Fit:
    """The one way from options, by name, to a fit."""
    sampling, vcov, level, origin = settled(estimator, data, values)
    parameters = given(values, estimator.options)
    with serial_blas():
        problem = prepare(
            formula, data, sampling, reading_of(origin.options), values.get("threads"), study_of(sampling, parameters)
        )
        return Fit(infer(estimate(estimator, problem, parameters), vcov, level, origin))


@checked
def ols(
    formula: str,
    data: Data,
    *,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Fit a regression by least squares.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + log(z) + C(g)"``.
    data
        A pandas, Polars, Arrow or Dask table, a dict of columns, or a path, glob or folder.
    vcov
        The variance: HC2 unless given, CR2 with clusters, CR3 with two cluster columns, and HAR with `time` alone.
        Others are classical, HC0, HC1, HC3, CR0, CR1, jackknife, HAC, DK and stata.
    cluster
        A column, or two, within which rows may be dependent.
    panel, time
        The columns of units and of periods, which `lag`, `lead` and `diff` go by. A panel is clustered by unit.
    step
        The length of a period: a number, or a unit of the calendar with an optional count, such as "2 weeks". Unless
        it is given, whole numbers go up by 1 and dates by the unit that they follow.
    lags
        How many HAC or DK takes.
    df
        "residual" or "normal", in place of the variance's own degrees of freedom.
    method
        "hotelling" gives the joint tests of R's clubSandwich, in place of the shrunk F.
    weights
        A column of precisions: the inverse of each row's variance.
    sampling_weights
        A column of population or survey weights, which say nothing of a row's noise.
    freq_weights
        A column that says how often each row occurs.
    where
        A condition that selects rows, such as ``"wage > 0 & sex == 'f'"``.
    level
        Of the intervals.
    threads
        The most cores to use, which does not change the result.
    sep, decimal, encoding, sheet, skip, na, date_format, level_case, totals, scheduler
        How the data are read, as in `read`.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.ols("testscr ~ str", lw.example("caschool"), vcov="HC1")
    >>> round(fit.coef["str"], 2), round(fit.se["str"], 2)
    (-2.28, 0.52)
    """
    return fit_with(ESTIMATORS["ols"], formula, data, locals())


@checked
def event_study(
    formula: str,
    data: Data,
    *,
    panel: str,
    time: str,
    first_treated: str,
    never: float | str | None = None,
    window: tuple[int, int] | None = None,
    step: str | float | None = None,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Compare each cohort with the untreated, before and after its treatment starts (Sun and Abraham 2021).

    The terms are ``event[-3]`` to ``event[5]``, relative to ``event[-1]``. The other options are those of `ols`.

    Parameters
    ----------
    formula
        ``"y ~ 1"``, or the outcome and covariates. Unit and period effects are absorbed.
    panel, time
        The columns of units and of periods.
    first_treated
        A column with each unit's first treated period, which is missing for those never treated.
    never
        The value of `first_treated` that marks a unit as never treated, such as 0. A blank then drops the unit.
    window
        The first and last event times to show. The estimates do not change.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.event_study("log(violent) ~ 1", lw.example("guns"), panel="state", time="year", first_treated="first")
    >>> round(fit.average.estimate, 3)
    0.031
    """
    return fit_with(ESTIMATORS["event_study"], formula, data, locals())


@checked
def many(
    formulas: str | Sequence[str],
    data: Data,
    *,
    by: Names = None,
    same_sample: bool = False,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Many:
    """Fit several formulas, or one in each group, from one reading of the data. The options are those of `ols`.

    Parameters
    ----------
    formulas
        One or several. Any that has instruments is fitted as by `iv`.
    by
        Columns whose groups each get a fit. A group that cannot be fitted is listed with the reason.
    same_sample
        Fit every formula on the rows that all of them can use.

    Examples
    --------
    >>> import leastwise as lw
    >>> list(lw.many(["wage ~ education", "log(wage) ~ education"], lw.example("cps1985"), by="gender"))
    ['(1) female', '(1) male', '(2) female', '(2) male']
    """
    values = locals()
    from leastwise.api.fits import Many
    from leastwise.inference.many import fit_all

    texts = [formulas] if isinstance(formulas, str) else formulas
    if not isinstance(texts, list | tuple) or not texts or not all(isinstance(text, str) for text in texts):
        raise LeastwiseError("many takes a formula or a list of formulas, and then the data.")
    groups = () if by is None else tuple(dict.fromkeys(column_names("by", by)))
    sampling, chosen, share, origin = settled(ESTIMATORS["ols"], data, values)
    with serial_blas():
        return Many(
            *fit_all(list(dict.fromkeys(texts)), data, groups, bool(same_sample), sampling, chosen, share, origin)
        )


@checked
def fgls(
    formula: str,
    data: Data,
    *,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Fit by least squares, with weights from a model of the variance. The parameters are those of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.fgls("wage ~ education", lw.example("cps1985")).coef["education"], 2)
    0.55
    """
    return fit_with(ESTIMATORS["fgls"], formula, data, locals())


@checked
def iv(
    formula: str,
    data: Data,
    *,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Fit by two-stage least squares. The other parameters are those of `ols`.

    Parameters
    ----------
    formula
        With the endogenous regressors and their instruments in brackets: ``"y ~ w + [x ~ z1 + z2]"``.
    method
        An endogenous term's interval and p-value hold under weak instruments, unless this is "wald". With
        "hotelling", joint tests are as in `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.iv("log(packs) ~ [log(rprice) ~ salestax]", lw.example("cigarettes"))
    >>> round(fit.coef["log(rprice)"], 2)
    -1.08
    """
    return fit_with(ESTIMATORS["iv"], formula, data, locals())


@checked
def truncated(
    formula: str,
    data: Data,
    *,
    lower: float | None = None,
    upper: float | None = None,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Fit a sample that was cut on its outcome, by maximum likelihood. The other parameters are those of `ols`.

    Parameters
    ----------
    lower, upper
        The bounds beyond which no row could be in the sample. Give one or both.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.truncated("testscr ~ str", lw.example("caschool"), where="testscr < 670", upper=670)
    >>> round(fit.coef["str"], 1)
    -0.9
    """
    return fit_with(ESTIMATORS["truncated"], formula, data, locals())


@checked
def eiv(
    formula: str,
    data: Data,
    *,
    reliability: Mapping[str, float] | None = None,
    vcov: str | None = None,
    cluster: str | Sequence[str] | None = None,
    panel: str | None = None,
    time: str | None = None,
    step: str | float | None = None,
    lags: int | None = None,
    df: str | None = None,
    method: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    freq_weights: str | None = None,
    where: str | None = None,
    level: float = 0.95,
    threads: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    na: str | float | Sequence[str | float] | None = None,
    date_format: str | None = None,
    level_case: str | None = None,
    totals: str | None = None,
    scheduler: object = None,
) -> Fit:
    """Fit with a correction for noise in the regressors. The other parameters are those of `ols`.

    Parameters
    ----------
    reliability
        For each noisy regressor, the share of its variance that is signal.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.eiv("testscr ~ str", lw.example("caschool"), reliability={"str": 0.8}).coef["str"], 2)
    -2.85
    """
    return fit_with(ESTIMATORS["eiv"], formula, data, locals())


@checked
def load(path: PathLike) -> Fit:
    """Open a model that `Fit.save` wrote, in this release or an earlier one.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.ols("testscr ~ str", lw.example("caschool")).save("model.json")
    >>> lw.load("model.json").n
    420
    """
    from leastwise.model.saved.storage import load

    return Fit(load(path))
