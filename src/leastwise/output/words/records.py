"""What a fit's coefficients compare, as numbers and phrases from which the sentences are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leastwise.model.results import Contrast, JointTest, Summary
from leastwise.output.words.vocabulary import Vocabulary

# How a difference in the outcome is told: as it is, as a percentage for a logarithm or a log link, in points for a 0/1
# outcome, as a percentage of the odds after logit, or on the scale of the index after probit.
Unit = Literal["level", "percent", "points", "odds", "index"]
PERCENTAGES = ("percent", "odds")


class EffectSize(NamedTuple):
    """A coefficient measured against the spread of the data."""

    regressor_sd: float  # NaN for a dummy
    change: float  # in the outcome, for that step or from one group to the other
    in_sds: float  # the same, in standard deviations of the outcome


class Statement(NamedTuple):
    """That some step in a regressor goes with some difference."""

    words: str  # the step, such as "one unit more of x"
    row: Contrast  # the difference, in the outcome's `Unit`
    term: str = ""  # for an interaction, the term whose coefficient differs, in place of the outcome
    against: str = ""  # for a dummy, the other group


@dataclass(frozen=True)
class TermReading:
    """How to read one term, or a few that move together."""

    heading: str
    row: Contrast | None = None  # the coefficient
    comparisons: Sequence[Statement] = ()
    conditions: Sequence[str] = ()  # under which it holds, such as "x is 0"
    size: EffectSize | None = None
    test: JointTest | None = None  # that terms which move together are all 0
    remark: str = ""
    elasticity: float | None = None
    is_fitted_value: bool = False  # as an intercept is, and not a difference


@dataclass(frozen=True)
class Meaning:
    """How to read a whole fit."""

    summary: Summary
    outcome: str  # inside the logarithm, if there is one
    unit: Unit
    vocabulary: Vocabulary
    readings: Sequence[TermReading]
    has_more_terms: bool  # than are worth a paragraph each
    notes: Sequence[str]
    events: Sequence[Contrast]  # an event study's own shown terms, in the outcome's unit
    average: Contrast | None  # its average after treatment, in that unit too
