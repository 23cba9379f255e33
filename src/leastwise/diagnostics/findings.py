"""The records that the diagnostics return. The names of their fields are the keys of their JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leastwise.errors import quoted, suggestion
from leastwise.inference.call_text import Suggestion
from leastwise.model.results import Record

# problem: a printed estimate or interval misleads.
# minor: a departure that does no harm that can be shown. untested: the data cannot tell, or were not asked.
Status = Literal["fine", "minor", "problem", "untested"]
NOTHING = "Nothing to do."


@dataclass(frozen=True, repr=False)
class Check(Record):
    """One check of one assumption: its evidence, the verdict, what that means for this fit, and what to do."""

    name: str
    title: str
    assumption: str
    status: Status
    verdict: str
    evidence: str = ""
    meaning: str = ""
    advice: str = ""  # what to try next; a line that starts with two spaces is a call
    statistic: float = math.nan
    df: tuple[float, ...] = ()
    p_value: float = math.nan
    size: float = math.nan  # of the departure, in the terms that the evidence gives
    gist: str = ""  # a few words, for the scoreboard
    needs_action: bool = False  # as every problem does, and a note that only the user can settle
    suggestions: tuple[Suggestion, ...] = ()  # the calls of the advice, as values


class Inflation(NamedTuple):
    """The largest variance inflation among a term's columns."""

    factor: float
    among_unrelated: float  # where that is high, the same without the terms that are made of the same variables


class InfluentialRow(NamedTuple):
    """A row with one of the largest Cook's distances, and what it does to the coefficient that it moves most."""

    row: str
    position: int
    leverage: float
    studentised: float
    cooks_distance: float
    term: str  # the coefficient that it moves most
    dfbetas: float
    estimate: float
    estimate_without: float


class GroupSpread(NamedTuple):
    """The standard deviation of the residuals in a group of rows with similar fitted values."""

    group: str
    rows: int
    sd: float


@dataclass(frozen=True, repr=False)
class Checks(Record):
    """All the checks of one fit, by name, with a headline verdict and the tables behind them."""

    formula: str
    n: int
    vcov: str
    verdict: str
    checks: Mapping[str, Check]
    influential_rows: tuple[InfluentialRow, ...]
    estimates_without: Mapping[str, float]  # without all the rows that the influence check names
    spread_by_group: tuple[GroupSpread, ...]
    variance_inflation: Mapping[str, float]
    inflation_by_term: Mapping[str, Inflation]
    condition_number: float
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Check:
        if name not in self.checks:
            raise KeyError(f"There is no check {quoted(name)}. {suggestion(str(name), self.checks)}")
        return self.checks[name]


class Bound(NamedTuple):
    """The estimate if an omitted variable is `times` as strong as the benchmark, and acts in the worst direction."""

    times: float
    r_squared_regressor: float  # the omitted variable's partial R² with the regressor
    r_squared_outcome: float  # its partial R² with the outcome
    estimate: float
    std_error: float
    conf_low: float
    conf_high: float


@dataclass(frozen=True, repr=False)
class Sensitivity(Record):
    """How strong an omitted variable must be to explain one coefficient away (Cinelli and Hazlett 2020)."""

    term: str
    outcome: str
    estimate: float
    std_error: float
    vcov: str
    level: float
    partial_r_squared: float
    robustness_value: float  # the strength at which the estimate reaches 0
    robustness_value_interval: float  # the strength at which the interval reaches 0
    benchmark: str | None
    bounds: tuple[Bound, ...]
    notes: tuple[str, ...]


class CoefficientChange(NamedTuple):
    """One coefficient in a short regression and in a long one, and the added terms' parts in the difference."""

    short: float
    long: float
    change: float  # short − long
    parts: Mapping[str, float]  # by added term; they add up to the change


@dataclass(frozen=True, repr=False)
class Omitted(Record):
    """What the terms that a long regression adds do to the coefficients of a short one (Gelbach 2016)."""

    short: str
    long: str
    n: int
    terms: Mapping[str, CoefficientChange]
    notes: tuple[str, ...]
