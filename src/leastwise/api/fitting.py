"""The verbs that fit a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

from leastwise.api.fit.fit import Fit
from leastwise.api.inputs import Data, VerbInput, resolve_input
from leastwise.api.many_fits import Many
from leastwise.design.inputs import Sampling, study_of
from leastwise.design.problem import prepare
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.estimators.registry import ESTIMATORS, ESTIMATORS_FOR_MANY, estimate
from leastwise.execution.threads import serial_blas
from leastwise.formula.expansion import parse_formula
from leastwise.inference.infer import infer
from leastwise.model.model import DataOrigin
from leastwise.options import (
    FITTING,
    LEVEL,
    READING,
    SAMPLING,
    THREADS,
    VARIANCE,
    FitOptions,
    FitOptionsButPanel,
    Names,
    Option,
    Options,
    checked,
    checked_with,
    distinct_column_names,
    given,
    reading_of,
    refuse_unknown,
    user_defaults,
)
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import choose
from leastwise.writing import PathLike

# What `fit_by_formula` takes beside the options of `ols`: an estimator's name, and the options of every estimator.
ESTIMATOR_OPTIONS: Options = {
    "estimator": Option(
        str,
        "NAME",
        f"{listed(ESTIMATORS, last='or')}. As a rule the formula and options settle it.",
        choices=tuple(ESTIMATORS),
    ),
    **{name: option for estimator in ESTIMATORS.values() for name, option in estimator.options.items()},
}
MANY_OPTIONS: Options = {
    "estimator": Option(
        str, "NAME", f"{listed(ESTIMATORS_FOR_MANY, last='or')}: ols unless given.", choices=ESTIMATORS_FOR_MANY
    ),
    **{name: option for estimator in ESTIMATORS_FOR_MANY for name, option in ESTIMATORS[estimator].options.items()},
}


class FitSettings(NamedTuple):
    """The options that all estimators share, checked and sorted by where they go."""

    sampling: Sampling
    vcov: Vcov
    level: float
    origin: DataOrigin


def fit_settings(estimator: str, source: VerbInput) -> FitSettings:
    """Return a call's settings. The variance is the named estimator's default unless the options choose one."""
    options = source.options
    own = given(options, ESTIMATORS[estimator].options)
    sampling = Sampling(**given(options, SAMPLING), offset=own.get("offset"), exposure=own.get("exposure"))
    level = given(options, LEVEL).get("level") or user_defaults().level or LEVEL["level"].default
    vcov = choose(sampling, ESTIMATORS[estimator].variances, **given(options, VARIANCE))
    origin = DataOrigin(source.path, given(options, {**READING, **THREADS}), source.name)
    return FitSettings(sampling, vcov, level, origin)


def fit_with(estimator: str, formula: str, data: Data, options: Mapping[str, Any]) -> Fit:
    """Fit with the estimator of that name in `ESTIMATORS`. Every single fit is made here.

    Of `options` it takes those of `ols` and the estimator's own, and passes over any others.
    """
    source = resolve_input(data, options)
    settings = fit_settings(estimator, source)
    parameters = given(options, ESTIMATORS[estimator].options)
    with serial_blas():
        reading = reading_of(settings.origin.options)
        study = study_of(settings.sampling, parameters)
        problem = prepare(formula, source.data, settings.sampling, reading, options.get("threads"), study)
        estimation = estimate(ESTIMATORS[estimator], problem, parameters)
        return Fit(infer(estimation, settings.vcov, settings.level, settings.origin))


def fit_by_formula(formula: str, data: Data, options: Mapping[str, Any]) -> Fit:
    """Fit with the estimator that `options` name, or else with the one that the formula and the options imply.

    Instruments imply `iv`, and an estimator's own option implies that estimator. With neither it is `ols`.

    Examples
    --------
    >>> from leastwise import api
    >>> api.fit_by_formula("testscr ~ str", "example:caschool", {"reliability": {"str": 0.8}}).summary().estimator
    'eiv'
    """
    other_options = dict(options)
    implied = _implied_estimator(formula, options)
    named = other_options.pop("estimator", implied)
    estimator = choice("estimator", str(named).replace("-", "_"), tuple(ESTIMATORS))
    _refuse_others_options(estimator, other_options)
    refuse_unknown(other_options, [*ESTIMATORS[estimator].options, *FITTING])
    return fit_with(estimator, formula, data, other_options)


def _refuse_others_options(estimator: str, options: Iterable[str]) -> None:
    """Refuse an option that only other estimators have."""
    for option in options:
        owners = [name for name, other in ESTIMATORS.items() if option in other.options]
        if owners and estimator not in owners:
            raise LeastwiseError(f"{option} belongs to {listed(owners)}, and not to {estimator}.", option=option)


def _implied_estimator(formula: str, options: Mapping[str, Any]) -> str:
    """Return the name of the estimator that the instruments or its own options ask for, or else that of `ols`."""
    has_instruments = parse_formula(formula).instrumented
    # An option that several estimators share, as an offset is, implies none of them.
    own = [name for name in options if sum(name in estimator.options for estimator in ESTIMATORS.values()) == 1]
    implied = [
        name
        for name, estimator in ESTIMATORS.items()
        if estimator.options.keys() & own or (estimator.instrumented and has_instruments)
    ]
    if len(implied) > 1:
        raise LeastwiseError(
            f"The formula and options ask for {listed(implied)}, which cannot be combined. Choose one."
        )
    return implied[0] if implied else "ols"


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
    level: float | None = None,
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
        Of the intervals: 0.95 unless given.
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
    return fit_with("ols", formula, data, locals())


@checked_with(FitOptions)
def fgls(formula: str, data: Data, **options: Unpack[FitOptions]) -> Fit:
    """Fit by least squares, with weights from a model of the variance. The parameters are those of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.fgls("wage ~ education", lw.example("cps1985")).coef["education"], 2)
    0.55
    """
    return fit_with("fgls", formula, data, options)


@checked_with(FitOptions)
def iv(formula: str, data: Data, **options: Unpack[FitOptions]) -> Fit:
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
    return fit_with("iv", formula, data, options)


@checked_with(FitOptions)
def truncated(
    formula: str, data: Data, *, lower: float | None = None, upper: float | None = None, **options: Unpack[FitOptions]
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
    return fit_with("truncated", formula, data, {**options, "lower": lower, "upper": upper})


@checked_with(FitOptions)
def eiv(
    formula: str, data: Data, *, reliability: Mapping[str, float] | None = None, **options: Unpack[FitOptions]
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
    return fit_with("eiv", formula, data, {**options, "reliability": reliability})


@checked_with(FitOptions)
def poisson(
    formula: str, data: Data, *, offset: str | None = None, exposure: str | None = None, **options: Unpack[FitOptions]
) -> Fit:
    """Fit the log of the mean of an outcome from 0 up, whole or not. The other parameters are those of `ols`.

    The outcome need not have a Poisson distribution: the default variance, the jackknife, holds without it.

    Parameters
    ----------
    offset
        A column or an expression that is added to the index, with a coefficient of 1.
    exposure
        The column of how long or how much each row was at risk. Its log is added to the index.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.poisson("wage ~ education", lw.example("cps1985")).coef["education"], 3)
    0.085
    """
    return fit_with("poisson", formula, data, {**options, "offset": offset, "exposure": exposure})


@checked_with(FitOptions)
def logit(
    formula: str, data: Data, *, offset: str | None = None, bias: str | None = None, **options: Unpack[FitOptions]
) -> Fit:
    """Fit the log odds of an outcome between 0 and 1. The other parameters are those of `ols`.

    Parameters
    ----------
    offset
        As in `poisson`.
    bias
        With absorbed effects it is the conditional logit, and dummies that would bias the slopes are refused. "keep"
        gives plain maximum likelihood.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.logit("I(union == 'yes') ~ age", lw.example("cps1985")).coef["age"], 3)
    0.026
    """
    return fit_with("logit", formula, data, {**options, "offset": offset, "bias": bias})


@checked_with(FitOptions)
def probit(
    formula: str, data: Data, *, offset: str | None = None, bias: str | None = None, **options: Unpack[FitOptions]
) -> Fit:
    """Fit the chance of an outcome between 0 and 1 by the normal curve. It is as `logit`, but absorbs no effects.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.probit("I(union == 'yes') ~ age", lw.example("cps1985")).coef["age"], 3)
    0.015
    """
    return fit_with("probit", formula, data, {**options, "offset": offset, "bias": bias})


@checked_with(FitOptionsButPanel)
def event_study(
    formula: str,
    data: Data,
    *,
    panel: str,
    time: str,
    first_treated: str,
    never: float | str | None = None,
    controls: str | None = None,
    anticipation: int | None = None,
    reference: int | None = None,
    average_by: str | None = None,
    bins: tuple[int, int] | None = None,
    pooled: bool = False,
    window: tuple[int, int] | None = None,
    **options: Unpack[FitOptionsButPanel],
) -> Fit:
    """Compare each cohort with the untreated, before and after its treatment starts (Sun and Abraham 2021).

    The terms are ``event[-3]`` to ``event[5]``, relative to ``event[-1]``. The other options are those of `ols`.

    Parameters
    ----------
    formula
        ``"y ~ 1"``, or the outcome and covariates. Unit and period effects are absorbed.
    panel, time
        The columns of units and of periods. A unit may have several rows in a period, as a state has in a survey.
    first_treated
        A column with each unit's first treated period, which is missing for those never treated.
    never
        The value of `first_treated` that marks a unit as never treated, such as 0. A blank then drops the unit.
    controls
        "never", unless given: the units that are never treated. "not yet" adds all others until they are treated.
        It has no terms before treatment, and it allows a trend for each unit, as in ``"y ~ 1 | state[year]"``.
    anticipation
        How many periods before treatment the units may already respond. Those are neither tested nor averaged.
    reference
        The event time that the terms are relative to: the last before any anticipation, unless given.
    average_by
        "event", unless given. "cohort" or "period" gives terms such as ``cohort[2004]`` after treatment.
    bins
        Two event times, such as (-3, 3). Each is averaged with all beyond it, as ``event[<=-3]`` and ``event[>=3]``.
    pooled
        Fit the plain two-way event study, which is biased if the effects differ by cohort.
    window
        The first and last event times to show. The estimates do not change.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.event_study("log(violent) ~ 1", lw.example("guns"), panel="state", time="year", first_treated="first")
    >>> round(fit.average.estimate, 3)
    0.031
    """
    study = {
        "panel": panel,
        "time": time,
        "first_treated": first_treated,
        "never": never,
        "controls": controls,
        "anticipation": anticipation,
        "reference": reference,
        "average_by": average_by,
        "bins": bins,
        "pooled": pooled or None,
        "window": window,
    }
    return fit_with("event_study", formula, data, {**options, **study})


@checked_with(FitOptions)
def many(
    formulas: str | Sequence[str],
    data: Data,
    *,
    by: Names = None,
    same_sample: bool = False,
    estimator: str = "ols",
    offset: str | None = None,
    exposure: str | None = None,
    bias: str | None = None,
    **options: Unpack[FitOptions],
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
    estimator
        "ols", "fgls", "poisson", "logit" or "probit".
    offset, exposure, bias
        The options of those estimators that have them.

    Examples
    --------
    >>> import leastwise as lw
    >>> list(lw.many(["wage ~ education", "log(wage) ~ education"], lw.example("cps1985"), by="gender"))
    ['(1) female', '(1) male', '(2) female', '(2) male']
    """
    from leastwise.inference.many import fit_all

    texts = _distinct_formulas(formulas)
    groups = distinct_column_names("by", by)
    chosen = ESTIMATORS[choice("estimator", estimator, ESTIMATORS_FOR_MANY)]
    own = {"offset": offset, "exposure": exposure, "bias": bias}
    _refuse_others_options(chosen.name, [name for name, value in own.items() if value is not None])
    source = resolve_input(data, {**options, **own})
    sampling, vcov, level, origin = fit_settings(chosen.name, source)
    parameters = given(own, chosen.options)
    with serial_blas():
        attempts, notes = fit_all(
            texts, source.data, groups, bool(same_sample), sampling, vcov, level, origin, chosen, parameters
        )
        return Many(attempts, notes)


def _distinct_formulas(formulas: object) -> list[str]:
    """Return one formula or several as a list, each once."""
    texts = [formulas] if isinstance(formulas, str) else formulas
    if not isinstance(texts, list | tuple) or not texts or not all(isinstance(text, str) for text in texts):
        raise LeastwiseError("many takes a formula or a list of formulas, and then the data.")
    return list(dict.fromkeys(texts))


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
