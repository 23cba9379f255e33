"""The evidence that several checks share, each piece found once, and the checks' titles."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.diagnostics.findings import Check, Inflation, Status
from leastwise.diagnostics.statistics.collinearity import Collinearity, inflation_by_term, variance_inflation
from leastwise.diagnostics.statistics.gram import LagrangeTest
from leastwise.diagnostics.statistics.heteroskedasticity import SpreadByFit, spread_by_fit
from leastwise.diagnostics.statistics.influence import (
    Candidate,
    RowInfluence,
    find_influential_rows,
    slopes_of_interest,
)
from leastwise.diagnostics.statistics.residuals import (
    FitResiduals,
    StandardisedMoments,
    power_sums,
    standardised_moments,
)
from leastwise.diagnostics.verdicts.wording import CANNOT_BE_TESTED
from leastwise.estimators.estimates import Estimation
from leastwise.inference.call_text import Replication, Suggestion
from leastwise.inference.infer import infer
from leastwise.model.predictive import logarithm_of
from leastwise.model.results import Contrast, JointTest
from leastwise.variance.covariance import Vcov
from leastwise.variance.leverage.variances import HC2

# By name, each check's title and the assumption that it is about.
_TITLES = {
    "reset": ("RESET", "A linear mean"),
    "breusch_pagan": ("Breusch–Pagan", "Equal variances"),
    "white": ("White", "Equal variances"),
    "spread_by_group": ("Spread by group", "Equal variances"),
    "jarque_bera": ("Jarque–Bera", "Normal errors"),
    "influence": ("Influential rows", "No large outliers"),
    "heavy_tails": ("Heavy tails", "No large outliers"),
    "breusch_godfrey": ("Breusch–Godfrey", "Independent rows"),
    "variance_inflation": ("Variance inflation", "Variation in the regressors"),
}
# Over a narrow range a logarithm is a straight line, as it is for most outcomes that are in logs already.
_LEAST_SD_OF_LOGS = 0.2
# Logs suit an outcome that is at least so skewed, if they take at least so much of that away.
_LONG_TAIL_SKEWNESS = 0.7
_LEAST_SKEWNESS_REMOVED = 0.3
_ROUNDING = 1e-6  # in a kurtosis


def new_check(name: str, status: Status, verdict: str, evidence: str = "") -> Check:
    """Return the check of this name, under its title. Its other fields are filled in with `replace`."""
    title, assumption = _TITLES[name]
    return Check(name, title, assumption, status, verdict, evidence)


def untestable(name: str, reason: str) -> Check:
    """Return the check of this name for data on which it cannot be run."""
    return new_check(name, "untested", CANNOT_BE_TESTED, reason)


def with_test(check: Check, test: LagrangeTest | JointTest) -> Check:
    """Return the check with the statistic, degrees of freedom and p-value of a χ² test or an F test."""
    df = (test.df,) if isinstance(test, LagrangeTest) else (test.df_num, test.df_den)
    return replace(check, statistic=test.statistic, df=df, p_value=test.p_value)


class OutcomeShape(NamedTuple):
    """What the advice must know of the outcome's distribution."""

    is_binary: bool
    suits_logs: bool  # whether it is positive, with a long right tail that logs would take away


def _outcome_shape(estimation: Estimation) -> OutcomeShape:
    mean = estimation.estimates.mean_outcome

    def sums(block: Block) -> tuple[int, int, Floats]:
        """Count the values that are not 0 or 1 and those that are not positive, and sum 3 powers of y and log y."""
        y = block.observed[-1] if block.response is None else block.response
        not_binary = int(np.count_nonzero((y != 0) & (y != 1)))
        not_positive = int(np.count_nonzero(y <= 0))
        if not_positive or not mean > 0:
            return not_binary, not_positive, np.zeros((3, 2))
        powers = [power_sums(values, block.counts)[:3] for values in (y / mean - 1, np.log(y / mean))]
        return not_binary, 0, np.transpose(powers)

    not_binary, not_positive, powers = estimation.sample.total(sums)
    first, second, third = powers / estimation.estimates.n
    variances = second - first**2
    _, variance_of_logs = variances
    if not_positive or variance_of_logs < _LEAST_SD_OF_LOGS**2:
        return OutcomeShape(is_binary=not not_binary, suits_logs=False)
    skewness, skewness_of_logs = (third - 3 * first * second + 2 * first**3) / variances**1.5
    suits_logs = skewness > _LONG_TAIL_SKEWNESS and abs(skewness_of_logs) < skewness - _LEAST_SKEWNESS_REMOVED
    return OutcomeShape(is_binary=False, suits_logs=bool(suits_logs))


class FitMoments(NamedTuple):
    """The skewness and kurtosis of a fit's residuals and regressors."""

    residuals: StandardisedMoments
    regressors: dict[int, StandardisedMoments]  # by design column, for the numeric ones with more than two values


class Examination:
    """One fit while it is being checked. Each piece of evidence is computed when a check first asks for it."""

    def __init__(self, calls: Replication, estimation: Estimation) -> None:
        self.calls = calls  # writes the fit's call again, with changes, for the advice
        self.estimation = estimation
        self.model = calls.model
        self.estimates = estimation.estimates
        # The checks fill these in as they run.
        self.notes: list[str] = []
        self.named_rows: list[Candidate] = []  # those that the verdict on influence is about

    @cached_property
    def residuals(self) -> FitResiduals:
        """The fit's rows in standard units."""
        return FitResiduals(self.estimation, self.model.vcov)

    @cached_property
    def moments(self) -> FitMoments:
        """The skewness and kurtosis of the residuals and of the continuous regressors."""
        numeric = [
            index
            for index, column in enumerate(self.estimates.design.regressors)
            if column.numbers and not column.dummies and self.estimates.coefficients.kept[index]
        ]
        of_residuals, *of_columns = standardised_moments(self.residuals, numeric)
        # Kurtosis exceeds squared skewness by exactly 1 only for a variable with two values.
        continuous = {
            index: moments
            for index, moments in zip(numeric, of_columns, strict=True)
            if moments.kurtosis - moments.skewness**2 > 1 + _ROUNDING
        }
        return FitMoments(of_residuals, continuous)

    @cached_property
    def spread(self) -> SpreadByFit:
        """The residuals' spread in groups by fitted value."""
        return spread_by_fit(self.residuals)

    @cached_property
    def influence(self) -> RowInfluence:
        """The rows that matter most to the fit."""
        return find_influential_rows(self.estimation, self.std_errors)

    @cached_property
    def collinearity(self) -> Collinearity:
        """The variance inflation of each slope, and the condition number."""
        return variance_inflation(self.estimation)

    @cached_property
    def inflation_by_term(self) -> dict[str, Inflation]:
        """The variance inflation of each term of the formula."""
        return inflation_by_term(self.model, self.collinearity.factors)

    @cached_property
    def outcome_shape(self) -> OutcomeShape:
        """Whether the outcome is binary, and whether logs suit it."""
        return _outcome_shape(self.estimation)

    def call_in_logs(self) -> Suggestion | None:
        """Return the fit's call with the outcome in logs, if they suit it."""
        formula = self.estimates.design.formula
        if logarithm_of(self.estimates.design) or re.match(r"(?i:ln|log[\W_])", formula.outcome.name):
            return None
        if not self.estimates.link.is_identity or not self.outcome_shape.suits_logs:
            return None
        left, right = formula.text.split("~", 1)
        if left.count("`") % 2:  # That tilde is inside a quoted name.
            return None
        return self.calls.suggest_fit("Take the log of the outcome", formula=f"log({left.strip()}) ~{right}")

    def call_to_plot(self, kind: str) -> Suggestion:
        """Return the call that draws one of the fit's plots."""
        return self.calls.suggest_method(f"Show the {kind} plot", "plot", "kind", kind)

    @cached_property
    def default_vcov(self) -> Vcov:
        """The default variance for rows that depend as the fit says. Its tests keep their size where others' do not."""
        return self.residuals.dependence or Vcov(HC2, sampled=self.model.vcov.sampled)

    @cached_property
    def std_errors(self) -> Floats:
        """The k standard errors as they are printed, with NaN for 0."""
        return self._of_each_coefficient(lambda row: row.std_error)

    @cached_property
    def margins(self) -> Floats:
        """Half the width of each of the k printed intervals, with NaN for 0."""
        return self._of_each_coefficient(lambda row: (row.conf_high - row.conf_low) / 2)

    def _of_each_coefficient(self, measure: Callable[[Contrast], float]) -> Floats:
        """Return a measure of each printed row, with NaN for 0 and for a term that has no row."""
        table = self.model.table
        return np.array([measure(table[term]) or np.nan if term in table else np.nan for term in self.estimates.terms])

    def error_ratios(self, vcov: Vcov) -> Floats:
        """Return the k standard errors under another variance, each divided by the printed one."""
        other = infer(self.estimation.on(self.estimation.sample, self.model.estimates), vcov, self.model.level)
        _, contrasts = self.estimates.coefficients.each()
        return other.uncertainty(contrasts).std_error / self.std_errors

    @cached_property
    def robust_error_ratio(self) -> float:
        """The robust standard error over the printed one, for the slope where they differ most."""
        ratios = self.error_ratios(Vcov(HC2, df="residual"))[slopes_of_interest(self.estimates)]
        ratios = ratios[ratios > 0]
        if not len(ratios):
            return 1.0
        return float(ratios[np.abs(np.log(ratios)).argmax()])
