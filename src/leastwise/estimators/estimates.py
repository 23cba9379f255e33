"""What every estimator produces before a variance is chosen."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.fingerprint import DataFingerprint, may_change
from leastwise.design.inputs import Sampling
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.estimators.links import IDENTITY, Link
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.estimators.solver.solve import Solution
from leastwise.notes import Note
from leastwise.options import Options
from leastwise.variance.registry import SMALL_SAMPLE, Defaults
from leastwise.variance.scores import Scores


class Group(NamedTuple):
    """One side of a lone 0/1 regressor."""

    label: str
    size: int
    mean: float


def is_binary(mean: float, variance: float) -> bool:
    return 0 < mean < 1 and abs(variance - mean * (1 - mean)) < 1e-9


class Absorbed(NamedTuple):
    levels: Mapping[str, int]  # for each effect as it was written
    ss_within: float  # of the outcome, once they are taken out
    binary: tuple[str, ...]  # the regressors and outcome that have the moments of a column of 0 and 1


@dataclass(frozen=True, eq=False)
class Skedastic:
    """Estimated weights: log variance is linear in the regressors."""

    basis: Basis
    offset: float

    def weights(self, block: Block) -> Floats:
        return np.exp(-self.offset - self.basis.unweighted(block)).ravel()


class Caveats(NamedTuple):
    """What each kind of output must add about an estimator that is not least squares."""

    statements: str = ""  # what the coefficients are about
    assumptions: str = ""
    line: str = ""  # under the plot of the fit
    checks: str = ""
    predictions: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimator:
    """A way to fit, and all that the rest of the program may know of it."""

    name: str
    title: str
    abbreviation: str
    purpose: str  # the command's help
    fit: Callable[..., "Estimation"]  # takes a Problem, and those of its own options that were given
    options: Options = field(default_factory=dict)
    variances: Defaults = SMALL_SAMPLE
    link: Link = IDENTITY
    instrumented: bool = False  # whether its formulas have instruments
    absorbs: bool = False  # whether its formulas may have absorbed effects
    least_squares: bool = False  # whether it has leverages, and the checks and plots that rest on them
    shows_errors: bool = True  # whether its residuals are a sample of its errors
    reweights: bool = False  # whether it estimates weights of its own
    structural: bool = False  # whether it lets the residuals go with a regressor, and so does not compare rows
    scenario: str = ""  # the one in the laboratory that shows it at work
    caveats: Caveats = field(default_factory=Caveats)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """Everything here is O(k²), holds no row of the data, and is saved with a model."""

    estimator: Estimator
    design: Design
    sampling: Sampling
    coefficients: Coefficients
    n: int
    df_residual: int
    dropped: Mapping[str, int]
    ss_total: float
    ss_explained: float
    ss_residual: float
    sigma: float
    centred: bool  # whether the columns span a constant
    classical: Floats  # the classical variance of θ
    overall: Floats  # orthonormal contrasts for everything but the constant,
    overall_values: Floats  # and their values
    link: Link = IDENTITY
    absorbed: Absorbed | None = None
    notes: tuple[Note, ...] = ()
    groups: tuple[Group, ...] = ()
    lone_bases: tuple[Note, ...] = ()  # for use if the residuals turn out to be blind
    skedastic: Skedastic | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the values of the estimator's own options
    details: Mapping[str, float] = field(default_factory=dict)  # numbers that only this estimator has
    input_noise: float = 0.0  # the variance that errors in a new row's regressors add to its prediction
    mean_outcome: float = np.nan  # with the user's weights
    log_likelihood: float = np.nan
    descriptions: Mapping[str, str] = field(default_factory=dict)  # the file's labels for the columns that were used

    @property
    def terms(self) -> list[str]:
        return [
            column.name for column, kept in zip(self.design.regressors, self.coefficients.kept, strict=True) if kept
        ]

    @property
    def aliased(self) -> list[str]:
        return [self.design.regressors[index].name for index in np.flatnonzero(~self.coefficients.kept)]

    @property
    def least_squares(self) -> bool:
        return self.estimator.least_squares

    @property
    def bounds(self) -> tuple[float, float] | None:
        """Those at which the outcome was cut, if it was."""
        lower, upper = self.parameters.get("lower", -np.inf), self.parameters.get("upper", np.inf)
        return (lower, upper) if np.isfinite([lower, upper]).any() else None

    @property
    def k(self) -> int:
        return len(self.classical)

    @property
    def r_squared(self) -> float:
        if not self.ss_total:
            return np.nan
        # For least squares the first form keeps its digits near 0. For other estimators the parts do not add up.
        adds_up = self.ss_explained + self.ss_residual == self.ss_total
        return self.ss_explained / self.ss_total if adds_up else 1 - self.ss_residual / self.ss_total

    @property
    def r_squared_within(self) -> float:
        return 1 - self.ss_residual / self.absorbed.ss_within if self.absorbed and self.absorbed.ss_within else np.nan

    @property
    def adj_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * (self.n - self.centred) / self.df_residual

    @property
    def aic(self) -> float:
        return self._criterion(2)

    @property
    def bic(self) -> float:
        return self._criterion(np.log(self.n))

    def _criterion(self, penalty: float) -> float:
        """As in R, σ is a parameter, and so is each absorbed effect that is not redundant."""
        return float(penalty * (self.n - self.df_residual + 1) - 2 * self.log_likelihood)


@dataclass(frozen=True, eq=False)
class Estimation:
    """Estimates, with the way back to the rows that they came from."""

    estimates: Estimates
    problem: Problem
    scores: Scores
    solution: Solution  # least squares on the regressors, with the weights that were used
    stages: "Stages | None" = None
    fingerprints: tuple[DataFingerprint, ...] = field(init=False)

    def __post_init__(self) -> None:
        fingerprints = dict.fromkeys([self.solution.fingerprint, *([self.stages.fingerprint] if self.stages else [])])
        table, time = self.sample.table, self.problem.sampling.time
        if time and time in table.schema.rounding and may_change(table):
            fingerprints[DataFingerprint.of_time(self.problem.sample, time)] = None
        object.__setattr__(self, "fingerprints", tuple(fingerprints))

    @property
    def sample(self) -> Sample:
        """Blocks of the regressors and the outcome."""
        return self.solution.sample

    def on(self, sample: Sample, estimates: Estimates | None = None) -> "Estimation":
        """The same, with another way to the same blocks, or another account of the same estimates."""
        twin = copy(self)
        object.__setattr__(twin, "estimates", estimates or self.estimates)
        object.__setattr__(twin, "solution", replace(self.solution, sample=sample))
        return twin


@dataclass(frozen=True, eq=False)
class Stages:
    """The two stages of an instrumented fit, in blocks of orthonormal columns [Q_z Q_x e], unweighted."""

    sample: Sample
    projection: Floats  # Q_z′Q_x
    moments: Floats  # Q_z′e
    exogenous: int  # how many of the leading columns of Q_z are regressors too
    coordinates: Floats  # each regressor in Q_x, as columns
    endogenous: Mapping[str, int]  # positions among the regressors
    df_residual: int  # of a regression on the instruments
    effects: Absorber | None
    fingerprint: DataFingerprint  # of the instruments
