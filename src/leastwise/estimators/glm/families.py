"""Each model's log likelihood in one row, with its first two derivatives by the index."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, gammaln, xlogy

from leastwise.arrays import Floats
from leastwise.estimators.links import LOG, LOGIT, PROBIT, Link

# The index is held within these, where a mean is at its bound to far more digits than float64 has.
LARGEST_EXPONENT = 300.0
_LARGEST_DEVIATE = 24.0
_TABULATED = 1024  # the counts below which log y! is looked up, which is ten times as fast
_LOG_FACTORIALS = gammaln(np.arange(_TABULATED) + 1.0)


class RowTerms(NamedTuple):
    """The score s, the information w and the log likelihood of n rows. The last lacks its terms in y alone."""

    scores: Floats
    information: Floats
    log_likelihood: Floats


def _poisson(outcome: Floats, index: Floats) -> RowTerms:
    index = index.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    mean = np.exp(index)
    return RowTerms(outcome - mean, mean, outcome * index - mean)


def _logit(outcome: Floats, index: Floats) -> RowTerms:
    index = index.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    odds = np.exp(index)
    chance_of_zero = 1 / (1 + odds)
    # This is y − μ, in a form that keeps its digits where μ is near 1.
    scores = (outcome - (1 - outcome) * odds) * chance_of_zero
    return RowTerms(scores, odds * np.square(chance_of_zero), outcome * index + np.log(chance_of_zero))


def _probit(outcome: Floats, index: Floats, is_observed: bool = False) -> RowTerms:
    """Work with the two sides of the normal curve, the thin *tail* beyond |η| and the *bulk*, so that none cancels."""
    distance = np.minimum(np.abs(index), _LARGEST_DEVIATE)
    density = np.exp(-0.5 * distance * distance) / np.sqrt(2 * np.pi)
    tail_ratio = np.sqrt(2 / np.pi) / erfcx(distance / np.sqrt(2))  # the density over the tail's area
    tail = density / tail_ratio
    bulk_ratio = density / (1 - tail)
    in_bulk = np.where(index > 0, outcome, 1 - outcome)
    in_tail = 1 - in_bulk

    scores = np.where(index > 0, 1.0, -1.0) * (in_bulk * bulk_ratio - in_tail * tail_ratio)
    if is_observed:
        information = in_bulk * bulk_ratio * (bulk_ratio + distance) + in_tail * tail_ratio * (tail_ratio - distance)
    else:
        information = bulk_ratio * tail_ratio
    return RowTerms(scores, information, in_bulk * np.log1p(-tail) + in_tail * np.log(tail))


def _probit_observed(outcome: Floats, index: Floats) -> RowTerms:
    return _probit(outcome, index, is_observed=True)


def _saturated_poisson(outcome: Floats) -> Floats:
    return outcome * (np.log(np.maximum(outcome, np.finfo(float).tiny)) - 1)


def _saturated_binary(outcome: Floats) -> Floats:
    return xlogy(outcome, outcome) + xlogy(1 - outcome, 1 - outcome)


def _log_factorial(outcome: Floats) -> Floats:
    if outcome.max() < _TABULATED:
        counts = outcome.astype(np.intp)
        if (counts == outcome).all():
            return _LOG_FACTORIALS[counts]
    return gammaln(outcome + 1)


@dataclass(frozen=True)
class Family:
    """A model of the outcome's distribution about its mean. Each function takes the outcome, and any index."""

    name: str
    link: Link
    upper: float  # the bound of the outcome from above. From below it is 0.
    expected: Callable[[Floats, Floats], RowTerms]  # with the mean of the information
    observed: Callable[[Floats, Floats], RowTerms]  # with the information itself, which differs only for probit
    saturated: Callable[[Floats], Floats]  # the log likelihood where μ is y
    log_normaliser: Callable[[Floats], Floats] | None = None  # what comes off the log likelihood to complete it

    @property
    def is_binary(self) -> bool:
        """Whether the outcome lies between 0 and 1."""
        return self.upper == 1

    def sides(self, outcome: Floats) -> Floats:
        """Return −1 for each row at the lower bound, 1 for each at the upper one, and 0 for the others."""
        return (outcome == self.upper) * 1.0 - (outcome == 0)


POISSON_FAMILY = Family("poisson", LOG, np.inf, _poisson, _poisson, _saturated_poisson, _log_factorial)
LOGIT_FAMILY = Family("logit", LOGIT, 1.0, _logit, _logit, _saturated_binary)
PROBIT_FAMILY = Family("probit", PROBIT, 1.0, _probit, _probit_observed, _saturated_binary)
