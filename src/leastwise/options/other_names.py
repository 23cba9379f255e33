"""What Stata, R and statsmodels call things, each with the sentence that gives the way to do it here.

These names are never accepted. They only make a refusal helpful.
"""

from collections.abc import Collection
from typing import NamedTuple

from leastwise.errors import suggestion


class Counterpart(NamedTuple):
    """The advice on another program's option."""

    option: str  # The advice suits any verb that takes this option of ours.
    advice: str


def _each(names: str, value: str) -> dict[str, str]:
    """Return the value under each of the names, which are separated by spaces."""
    return dict.fromkeys(names.split(), value)


_ROBUST = Counterpart("vcov", "Standard errors are robust by default. For those of Stata's robust, give vcov='HC1'.")
_VARIANCE = Counterpart("vcov", "Choose the standard errors with vcov=, as in vcov='HC1' or vcov='classical'.")
_ROWS = Counterpart("where", "Select rows with where=, which takes a condition.")
_COVERAGE = Counterpart("level", "Give the coverage of the intervals with level=, such as 0.9 for tests at 10%.")
_CONSTANT = Counterpart("vcov", "A model has an intercept unless its formula starts with 0, as in y ~ 0 + x.")
_EFFECTS = Counterpart("vcov", "Fixed effects go after a bar in the formula, as in y ~ x | firm + year.")

_OPTIONS = {
    "robust": _ROBUST,
    "caption": Counterpart("label", "A table's caption is its title=."),
    "check": Counterpart("vcov", "The checks are a method of the fit, and a command of their own, called check."),
    "plot": Counterpart("vcov", "Pictures are a method of the fit, and a command of their own, called plot."),
    **dict.fromkeys(["cov_type", "vce", "se", "se_type"], _VARIANCE),
    **dict.fromkeys(["subset", "if", "filter"], _ROWS),
    **dict.fromkeys(["alpha", "conf_level"], _COVERAGE),
    **dict.fromkeys(["intercept", "fit_intercept", "constant", "noconstant"], _CONSTANT),
    **dict.fromkeys(["absorb", "fe", "fixef"], _EFFECTS),
}

_ATTRIBUTES = {
    **_each("params coefficients coef_ beta", "The estimates are in fit.coef, by the name of each term."),
    **_each("intercept intercept_", "The intercept is fit.coef['Intercept']."),
    **_each("bse std_errors stderr", "The standard errors are in fit.se."),
    **_each("tvalues tstat", "The t statistics are in fit.statistic."),
    **_each("pvalues pvalue", "The p-values are in fit.p_value."),
    **_each("rsquared r2 score", "R² is fit.r_squared."),
    **_each("rsquared_adj", "Adjusted R² is fit.adj_r_squared."),
    **_each("sst sse ssr tss ess rss", "The sums of squares are fit.ss_total, fit.ss_explained and fit.ss_residual."),
    **_each("resid", "The residuals are in fit.residuals."),
    **_each("fittedvalues", "The fitted values are in fit.fitted."),
    **_each("nobs", "The number of observations is fit.n."),
    **_each("cov_params", "The covariance matrix of the estimates is fit.covariance."),
    **_each("confint", "The intervals come from fit.conf_int()."),
    **_each("t_test wald_test", "Test any hypothesis with fit.test, as in fit.test('x = 1')."),
    **_each("fit", "The model is fitted already. Print it for the summary."),
}


def advice_on_option(name: str, known: Collection[str]) -> str | None:
    """Return the advice for another program's option, if the verb with the `known` options has its counterpart."""
    counterpart = _OPTIONS.get(name)
    return counterpart.advice if counterpart and counterpart.option in known else None


def advice_on_attribute(name: str, known: Collection[str]) -> str:
    """Return what a fit calls another program's attribute, or else the nearest of the `known` ones."""
    return _ATTRIBUTES.get(name) or suggestion(name, known)
