"""The numbers that a fit holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.inference.prediction.observations import Observer
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Instruments, JointTest, SimultaneousBand

T = TypeVar("T")


class ByTerm(dict[str, T]):
    """A dict with a value for each term, which offers the terms' names when it is asked for another."""

    def __missing__(self, name: object) -> NoReturn:
        raise KeyError(f"There is no term {quoted(name)}. {suggestion(str(name), self)}")


@dataclass(frozen=True, eq=False, repr=False)
class FitAttributes:
    """The part of `Fit` that is read, and not called."""

    model: Model

    def _by_term(self, column: str) -> Mapping[str, float]:
        """Return one column of the table of coefficients."""
        return ByTerm({term: getattr(row, column) for term, row in self.model.table.items()})

    def _named(self, values: Floats) -> Mapping[str, float]:
        """Return an array with a value for each term as a mapping by term."""
        estimates = self.model.estimates
        pairs = zip(estimates.terms, values.tolist(), strict=True)
        return ByTerm((term, value) for term, value in pairs if term not in estimates.separated)

    def _by_row(self, column: str) -> Floats:
        """Return the n values of "fitted", "residual" or "leverage", from a pass over the rows."""
        estimation = self.model.verified().require_estimation(column)
        estimator = self.model.estimates.estimator
        wants_leverage = column == "leverage"
        if wants_leverage and not estimator.has_leverages:
            raise LeastwiseError(f"Leverage belongs to least squares, and {estimator.name} has none.")
        observe = Observer.of(estimation, wants_leverage)
        pieces = estimation.sample.each(lambda block: observe(block, influence=False)[column])
        return np.concatenate(list(pieces))

    @property
    def coef(self) -> Mapping[str, float]:
        """The estimates by term, in the formula's order.

        Examples
        --------
        >>> round(fit.coef["str"], 2)
        -2.28
        """
        coefficients = self.model.estimates.coefficients
        estimates, _ = coefficients.each()
        return self._named(coefficients.determined(estimates))

    @property
    def se(self) -> Mapping[str, float]:
        """The standard errors by term.

        Examples
        --------
        >>> round(fit.se["str"], 2)
        0.52
        """
        return self._named(self.model.std_errors)

    @property
    def df(self) -> Mapping[str, float]:
        """The degrees of freedom by term.

        Examples
        --------
        >>> round(fit.df["str"], 0)
        115.0
        """
        return self._by_term("df")

    @property
    def statistic(self) -> Mapping[str, float]:
        """The t statistics by term, for the hypothesis that each is 0.

        Examples
        --------
        >>> round(fit.statistic["str"], 2)
        -4.37
        """
        return self._by_term("statistic")

    @property
    def p_value(self) -> Mapping[str, float]:
        """The two-sided p-values by term.

        Examples
        --------
        >>> round(fit.p_value["str"], 5)
        3e-05
        """
        return self._by_term("p_value")

    @property
    def covariance(self) -> Floats:
        """The coefficients' covariance matrix, in the order of `coef`.

        Examples
        --------
        >>> fit.covariance.shape
        (2, 2)
        """
        return self.model.covariance_matrix()

    @property
    def formula(self) -> str:
        """The formula as it was written.

        Examples
        --------
        >>> fit.formula
        'testscr ~ str'
        """
        return self.model.estimates.design.formula.text

    @property
    def vcov(self) -> str:
        """The name of the variance.

        Examples
        --------
        >>> fit.vcov
        'HC2'
        """
        return self.model.vcov.name

    @property
    def n(self) -> int:
        """The number of rows used, each counted as often as its frequency weight says.

        Examples
        --------
        >>> fit.n
        420
        """
        return self.model.estimates.n

    @property
    def df_residual(self) -> int:
        """The rows less the coefficients and any absorbed effects.

        Examples
        --------
        >>> fit.df_residual
        418
        """
        return self.model.estimates.df_residual

    @property
    def r_squared(self) -> float:
        """The share of the outcome's variation that the fit accounts for; about 0 if there is no constant.

        Examples
        --------
        >>> round(fit.r_squared, 3)
        0.051
        """
        return self.model.estimates.r_squared

    @property
    def r_squared_within(self) -> float:
        """With absorbed effects, the share of what they leave that the regressors account for. Else NaN.

        Examples
        --------
        >>> round(lw.ols("testscr ~ str | county", schools).r_squared_within, 3)
        0.012
        """
        return self.model.estimates.r_squared_within

    @property
    def absorbed(self) -> Mapping[str, int]:
        """The number of levels of each absorbed effect, as it was written.

        Examples
        --------
        >>> lw.ols("testscr ~ str | county", schools).absorbed
        {'county': 41}
        """
        return dict(self.model.summary.absorbed)

    @property
    def adj_r_squared(self) -> float:
        """R², adjusted for the number of coefficients.

        Examples
        --------
        >>> round(fit.adj_r_squared, 3)
        0.049
        """
        return self.model.estimates.adj_r_squared

    @property
    def sigma(self) -> float:
        """The estimate of the errors' standard deviation.

        Examples
        --------
        >>> round(fit.sigma, 1)
        18.6
        """
        return self.model.estimates.sigma

    @property
    def ss_total(self) -> float:
        """The total sum of squares.

        Examples
        --------
        >>> round(fit.ss_total, 0)
        152110.0
        """
        return self.model.estimates.ss_total

    @property
    def ss_explained(self) -> float:
        """The explained sum of squares.

        Examples
        --------
        >>> round(fit.ss_explained, 0)
        7794.0
        """
        return self.model.estimates.ss_explained

    @property
    def ss_residual(self) -> float:
        """The residual sum of squares.

        Examples
        --------
        >>> round(fit.ss_residual, 0)
        144315.0
        """
        return self.model.estimates.ss_residual

    @property
    def aic(self) -> float:
        """Akaike's criterion, as R has it: σ counts as a parameter.

        Only `ols` and `truncated` have one, and not under sampling weights. Otherwise it is NaN.

        Examples
        --------
        >>> round(fit.aic, 1)
        3650.5
        """
        return self.model.estimates.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, which is counted as `aic` is, and is NaN where that is.

        Examples
        --------
        >>> round(fit.bic, 1)
        3662.6
        """
        return self.model.estimates.bic

    @property
    def durbin_watson(self) -> float:
        """The Durbin–Watson statistic, which is about 2 if neighbouring residuals are unrelated.

        The residuals are taken in the order of `time`, or else of the rows.

        Examples
        --------
        >>> round(fit.durbin_watson, 3)
        0.129
        """
        from leastwise.diagnostics.statistics.row_order import durbin_watson

        return durbin_watson(self.model.verified().require_estimation("Durbin–Watson"))

    @property
    def f_test(self) -> JointTest:
        """The test that all slopes are 0, under the fit's variance.

        Examples
        --------
        >>> round(fit.f_test.statistic, 1)
        19.1
        """
        return self.model.summary.f_test

    @property
    def clusters(self) -> tuple[int, ...]:
        """The number of clusters in each cluster column.

        Examples
        --------
        >>> lw.ols("testscr ~ str", schools, cluster="county").clusters
        (45,)
        """
        return self.model.covariance.clusters

    @property
    def aliased(self) -> list[str]:
        """The terms that were dropped as collinear.

        Examples
        --------
        >>> lw.ols("testscr ~ str + I(2 * str)", schools).aliased
        ['I(2 * str)']
        """
        return self.model.estimates.aliased

    @property
    def dropped_rows(self) -> Mapping[str, int]:
        """How many rows were left out, by cause.

        Examples
        --------
        >>> lw.ols("testscr ~ str", schools, where="str < 20").dropped_rows
        {'where': 182}
        """
        return dict(self.model.estimates.dropped)

    @property
    def notes(self) -> list[str]:
        """The notes that the summary prints.

        Examples
        --------
        >>> fit.notes
        []
        """
        return list(self.model.summary.notes)

    @property
    def instruments(self) -> Instruments | None:
        """After `iv`, the tests of the instruments.

        Examples
        --------
        >>> fit.instruments is None
        True
        """
        return self.model.instruments

    @property
    def average(self) -> Contrast | None:
        """After `event_study`, the average over all treated periods.

        Examples
        --------
        >>> fit.average is None
        True
        """
        return self.model.summary.average

    @property
    def pre_trend(self) -> JointTest | None:
        """After `event_study`, the test that every term before treatment, and before any anticipation, is 0.

        Examples
        --------
        >>> fit.pre_trend is None
        True
        """
        return self.model.summary.pre_trend

    @property
    def band(self) -> SimultaneousBand | None:
        """After `event_study`, intervals that cover all the shown terms at once, and their critical value.

        Examples
        --------
        >>> fit.band is None
        True
        """
        return self.model.summary.band

    @property
    def unrestricted(self) -> Mapping[str, Contrast] | None:
        """After `event_study` with controls="not yet", the terms of the fit that leaves the earlier periods free.

        Examples
        --------
        >>> fit.unrestricted is None
        True
        """
        return self.model.summary.unrestricted

    @property
    def base(self) -> str | None:
        """After `event_study`, the event time that every term is relative to, if there is just one.

        Examples
        --------
        >>> fit.base is None
        True
        """
        return self.model.summary.base

    @property
    def bases(self) -> Mapping[str, str]:
        """After `event_study`, the event time of each cohort's reference period.

        Examples
        --------
        >>> fit.bases
        {}
        """
        return self.model.summary.bases

    @property
    def fitted(self) -> Floats:
        """The fitted value of each row that was used.

        Examples
        --------
        >>> fit.fitted.shape
        (420,)
        """
        return self._by_row("fitted")

    @property
    def residuals(self) -> Floats:
        """The residual of each row that was used.

        Examples
        --------
        >>> fit.residuals[:2].round(1).tolist()
        [32.7, 11.3]
        """
        return self._by_row("residual")

    @property
    def leverage(self) -> Floats:
        """The leverage of each row that was used.

        Examples
        --------
        >>> round(float(fit.leverage.sum()), 6)
        2.0
        """
        return self._by_row("leverage")
