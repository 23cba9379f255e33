"""The evidence that several checks share, each piece found once."""

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.diagnostics.findings import Check, Inflation
from leastwise.diagnostics.statistics.collinearity import inflation_by_term, variance_inflation
from leastwise.diagnostics.statistics.influence import (
    Candidate,
    Influence,
    influence,
    slopes_of_interest,
)
from leastwise.diagnostics.statistics.residuals import Bin, Lagrange, Moments, Residuals, SpreadTest, power_sums
from leastwise.estimators.estimates import Estimation
from leastwise.inference.call_text import Replication
from leastwise.inference.infer import infer
from leastwise.model.predictive import logarithm_of
from leastwise.variance.covariance import Vcov
from leastwise.variance.leverage.variances import HC2

LINEAR, EQUAL, NORMAL = "A linear mean", "Equal variances", "Normal errors"
OUTLIERS, INDEPENDENT, VARIATION = "No large outliers", "Independent rows", "Variation in the regressors"
TITLES = {
    "reset": ("RESET", LINEAR),
    "breusch_pagan": ("Breusch–Pagan", EQUAL),
    "white": ("White", EQUAL),
    "spread_by_group": ("Spread by group", EQUAL),
    "jarque_bera": ("Jarque–Bera", NORMAL),
    "influence": ("Influential rows", OUTLIERS),
    "heavy_tails": ("Heavy tails", OUTLIERS),
    "breusch_godfrey": ("Breusch–Godfrey", INDEPENDENT),
    "variance_inflation": ("Variance inflation", VARIATION),
}


def outcome(name: str, *arguments: Any, **fields: Any) -> Check:
    return Check(name, *TITLES[name], *arguments, **fields)


def lagrange_fields(test: Lagrange) -> dict[str, Any]:
    return {"statistic": test.statistic, "df": (test.df,), "p_value": test.p_value}


class Shape(NamedTuple):
    """Of the outcome."""

    binary: bool
    wants_logs: bool  # whether it is positive, with a long right tail that logs would take away


class Examination:
    def __init__(self, calls: Replication, fitted: Estimation) -> None:
        self.model, self.calls, self.estimates, self.fitted = calls.model, calls, calls.model.estimates, fitted
        self.notes: list[str] = []
        self.named: list[Candidate] = []

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals(self.fitted, self.model.vcov)

    @cached_property
    def continuous(self) -> list[int]:
        """The design columns that take more than a few values, as far as the formula and the moments tell."""
        columns = enumerate(self.estimates.design.regressors)
        return [i for i, c in columns if c.numbers and not c.dummies and self.estimates.coefficients.kept[i]]

    @cached_property
    def moments(self) -> tuple[Moments, dict[int, Moments]]:
        residual, *others = self.residuals.moments(self.continuous)
        # Kurtosis exceeds squared skewness by exactly 1 only for a variable with two values.
        pairs = zip(self.continuous, others, strict=True)
        return residual, {index: m for index, m in pairs if m.kurtosis - m.skewness**2 > 1 + 1e-6}

    @cached_property
    def spread(self) -> tuple[list[Bin], SpreadTest]:
        return self.residuals.spread_by_fit()

    @cached_property
    def rows(self) -> Influence:
        return influence(self.fitted, self.errors)

    @cached_property
    def inflation(self) -> tuple[dict[str, float], float]:
        return variance_inflation(self.fitted)

    @cached_property
    def inflation_by_term(self) -> dict[str, Inflation]:
        return inflation_by_term(self.model, self.inflation[0])

    @cached_property
    def shape(self) -> Shape:
        mean = self.estimates.mean_outcome

        def sums(block: Block) -> tuple[int, int, Floats]:
            y = block.observed[-1]
            others, unfit = int(np.count_nonzero((y != 0) & (y != 1))), int(np.count_nonzero(y <= 0))
            if unfit or not mean > 0:
                return others, unfit, np.zeros((3, 2))
            return others, 0, np.transpose([power_sums(v, block.counts)[:3] for v in (y / mean - 1, np.log(y / mean))])

        others, unfit, powers = self.fitted.sample.total(sums)
        first, second, third = powers / self.estimates.n
        variance = second - first**2
        # Over a narrow range a logarithm is a straight line, as it is for most outcomes that are in logs already.
        if unfit or variance[1] < 0.2**2:
            return Shape(not others, False)
        levels, logs = (third - 3 * first * second + 2 * first**3) / variance**1.5
        return Shape(False, bool(levels > 0.7 and abs(logs) < levels - 0.3))

    def in_logs(self) -> str | None:
        """The call with the outcome in logs, if they suit it."""
        formula = self.estimates.design.formula
        logged = logarithm_of(self.estimates.design) or re.match(r"(?i:ln|log[\W_])", formula.outcome.name)
        if logged or not self.shape.wants_logs:
            return None
        left, right = formula.text.split("~", 1)
        return self.calls.fit(None, f"log({left.strip()}) ~{right}") if left.count("`") % 2 == 0 else None

    @cached_property
    def reference(self) -> Vcov:
        """The default variance for rows that depend as the fit says. Its tests keep their size where others' do not."""
        return self.residuals.dependence or Vcov(HC2, sampled=self.model.vcov.sampled)

    @cached_property
    def errors(self) -> Floats:
        """The standard errors as they are printed."""
        return np.array([row.std_error or np.nan for row in self.model.table.values()])

    @cached_property
    def margins(self) -> Floats:
        """Half the width of each printed interval."""
        return np.array([(r.conf_high - r.conf_low) / 2 or np.nan for r in self.model.table.values()])

    def error_ratios(self, vcov: Vcov) -> Floats:
        """Of the standard errors under another variance to the printed ones."""
        other = infer(self.fitted, vcov, self.model.level)
        return other.spread(self.estimates.coefficients.each()[1]).std_error / self.errors

    @cached_property
    def error_ratio(self) -> float:
        """Of the robust to the classical standard error, for the slope where they differ most."""
        ratios = self.error_ratios(Vcov(HC2, df="residual"))[slopes_of_interest(self.estimates)]
        ratios = ratios[ratios > 0]
        return float(ratios[np.abs(np.log(ratios)).argmax()]) if len(ratios) else 1.0
