"""The records of an estimator, and of what it produces before a variance is chosen."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber, Within
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.fingerprint import DataFingerprint, may_change
from leastwise.design.inputs import Sampling
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.design.selection import NoRows, only
from leastwise.estimators.links import IDENTITY, Link
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.estimators.solver.solution import Solution
from leastwise.notes import Note
from leastwise.options import Options
from leastwise.sources.table import CodebookEntry
from leastwise.variance.registry import SMALL_SAMPLE, Defaults
from leastwise.variance.scores import Scores

SEPARATED = "separated"  # the cause under which perfectly predicted rows are dropped

# The checks of `diagnostics` that apply after an estimator, by name. Each set holds the one before it.
CHECKS_OF_REGRESSORS = frozenset({"variance_inflation"})
CHECKS_OF_ERRORS = CHECKS_OF_REGRESSORS | {"jarque_bera", "heavy_tails"}
EVERY_CHECK = CHECKS_OF_ERRORS | {"reset", "breusch_pagan", "white", "spread_by_group", "influence", "breusch_godfrey"}


class Caveats(NamedTuple):
    """The sentences that each kind of output must add about an estimator that is not ordinary least squares."""

    statements: str = ""  # what the coefficients are about
    assumptions: str = ""  # what the estimates rest on
    line: str = ""  # under the plot of the fit
    checks: str = ""
    predictions: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimator:
    """A way to fit, and all that the rest of the program may know of it."""

    name: str  # of its function and its command
    title: str
    abbreviation: str
    purpose: str  # the command's help
    fit: Callable[..., "Estimation"]  # takes a Problem, and those of its own options that were given
    options: Options = field(default_factory=dict)
    variances: Defaults = SMALL_SAMPLE
    link: Link = IDENTITY
    instrumented: bool = False  # whether its formulas have instruments
    absorbs: bool = False  # whether its formulas may have absorbed effects
    has_leverages: bool = False  # whether its scores are those of one least-squares solve, under any weights
    checks: frozenset[str] = CHECKS_OF_REGRESSORS  # those that hold after it
    shows_errors: bool = True  # whether its residuals are a sample of its errors
    reweights: bool = False  # whether it estimates weights of its own
    structural: bool = False  # whether it lets the residuals go with a regressor, and so does not compare rows
    scenario: str = ""  # the one in the laboratory that shows it at work
    caveats: Caveats = field(default_factory=Caveats)

    @property
    def least_squares(self) -> bool:
        """Whether its coefficients minimise a weighted sum of squared residuals of the outcome itself."""
        return self.has_leverages and self.link.is_identity


class Group(NamedTuple):
    """The rows with one value of a lone 0/1 regressor, and their mean outcome."""

    label: str
    size: int
    mean: float


def is_binary(mean: float, variance: float) -> bool:
    """Say whether a column has the moments of one that holds only 0 and 1."""
    return 0 < mean < 1 and abs(variance - mean * (1 - mean)) < 1e-9


class Absorbed(NamedTuple):
    """What a fit reports of its absorbed effects."""

    levels: Mapping[str, int]  # the number of levels of each effect, named as it was written
    ss_within: float  # the outcome's sum of squares once they are taken out
    binary: tuple[str, ...]  # the regressors and outcome that have the moments of a column of 0 and 1


class LikelihoodFit(NamedTuple):
    """What a fit by maximum likelihood reports in place of the sums of squares."""

    iterations: int
    log_likelihood_null: float  # of an intercept and any offset, on the same rows
    deviance: float
    null_deviance: float
    dispersion: float  # Pearson's χ² over the residual degrees of freedom
    is_conditional: bool  # whether the likelihood is conditional on each level's total, and so has no effects for them
    conditioned_levels: int  # how many such levels there are

    @property
    def pseudo_r_squared(self) -> float:
        """The share of the null model's deviance that is explained. For an outcome of 0 and 1 it is McFadden's."""
        # Where the model is the null model, the two deviances differ by rounding alone.
        return round(1 - self.deviance / self.null_deviance, 13) + 0.0 if self.null_deviance else np.nan


@dataclass(frozen=True, eq=False)
class Skedastic:
    """A fitted model of the errors' variance, whose logarithm is linear in the regressors."""

    basis: Basis  # maps a row to one number, its log variance less the offset
    offset: float

    def weights(self, block: Block) -> Floats:
        """Return 1 over each row's fitted variance."""
        return np.exp(-self.offset - self.basis.unweighted(block)).ravel()


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """The point estimates and the statistics of a fit, which take O(k²) space, hold no row, and are saved.

    A statistic that does not apply to the estimator is NaN, and no output shows it. Those that only it has are in
    `details`.
    """

    estimator: Estimator
    design: Design
    sampling: Sampling
    coefficients: Coefficients
    n: int
    df_residual: int
    dropped: Mapping[str, int]  # the number of rows that were left out for each cause
    ss_total: float
    ss_explained: float
    ss_residual: float
    sigma: float  # the errors' standard deviation, which is exactly 0 for a perfect fit
    centred: bool  # whether the columns span a constant
    classical: Floats  # (k, k), the variance of θ under the textbook's assumptions
    overall: Floats  # (k, q), orthonormal contrasts for everything but the constant, which the overall F tests
    overall_values: Floats  # (q,), their estimates
    link: Link = IDENTITY
    absorbed: Absorbed | None = None
    notes: tuple[Note, ...] = ()
    groups: tuple[Group, ...] = ()
    lone_bases: tuple[Note, ...] = ()  # notes that are shown only if some row turns out to have a leverage of 1
    skedastic: Skedastic | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)  # the values of the estimator's own options
    details: Mapping[str, float] = field(default_factory=dict)  # numbers that only this estimator has
    input_noise: float = 0.0  # the variance that errors in a new row's regressors add to its prediction
    mean_outcome: float = np.nan  # with the user's weights
    log_likelihood: float = np.nan
    likelihood_fit: LikelihoodFit | None = None
    separated: tuple[str, ...] = ()  # the regressors that only perfectly predicted rows could tell of
    descriptions: Mapping[str, str] = field(default_factory=dict)  # the file's labels for the columns that were used
    codebook: Mapping[str, CodebookEntry] = field(default_factory=dict)  # for those that are of a bundled data set

    @property
    def terms(self) -> list[str]:
        """The names of the regressors that were kept."""
        return [column.name for column in compress(self.design.regressors, self.coefficients.kept)]

    @property
    def leading_term(self) -> str:
        """The coefficient that is meant when none is named: the first number's, or else a dummy's or the intercept."""
        regressors = list(compress(self.design.regressors, self.coefficients.kept))
        slopes = [column for column in regressors if column.term and column.name not in self.separated]
        numbers = [column for column in slopes if not column.dummies]
        return (numbers or slopes or regressors)[0].name

    @property
    def aliased(self) -> list[str]:
        """The names of the regressors that were dropped as collinear."""
        dropped = compress(self.design.regressors, ~self.coefficients.kept)
        return [column.name for column in dropped if column.name not in self.separated]

    @property
    def is_conditional(self) -> bool:
        """Whether some effects were conditioned away, so that there is no fitted mean."""
        return bool(self.likelihood_fit and self.likelihood_fit.is_conditional)

    @property
    def least_squares(self) -> bool:
        """Whether the coefficients minimise a weighted sum of squared residuals of the outcome itself."""
        return self.estimator.least_squares

    @property
    def has_leverages(self) -> bool:
        """Whether each row has a leverage, and so a measure of its influence."""
        return self.estimator.has_leverages

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lower and upper bounds at which the outcome was cut, if it was."""
        lower = self.parameters.get("lower", -np.inf)
        upper = self.parameters.get("upper", np.inf)
        return (lower, upper) if np.isfinite([lower, upper]).any() else None

    @property
    def k(self) -> int:
        """The number of coefficients, which leaves out the absorbed effects."""
        return len(self.classical)

    @property
    def r_squared(self) -> float:
        """The share of the outcome's sum of squares that is not left in the residuals."""
        if not self.ss_total:
            return np.nan
        # For least squares the parts add up, and this form keeps its digits near 0.
        if self.ss_explained + self.ss_residual == self.ss_total:
            return self.ss_explained / self.ss_total
        return 1 - self.ss_residual / self.ss_total

    @property
    def r_squared_within(self) -> float:
        """The R² of what the absorbed effects leave of the outcome."""
        if not (self.absorbed and self.absorbed.ss_within):
            return np.nan
        return 1 - self.ss_residual / self.absorbed.ss_within

    @property
    def adj_r_squared(self) -> float:
        """The R² with each sum of squares over its degrees of freedom."""
        df_total = self.n - 1 if self.centred else self.n
        return 1 - (1 - self.r_squared) * df_total / self.df_residual

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._information_criterion(2)

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return self._information_criterion(np.log(self.n))

    def _information_criterion(self, penalty: float) -> float:
        # As in R, σ is a parameter, and so is each absorbed effect that is not redundant.
        parameters = self.n - self.df_residual
        if not np.isnan(self.sigma):
            parameters += 1
        if self.likelihood_fit:
            parameters -= self.likelihood_fit.conditioned_levels
        return float(penalty * parameters - 2 * self.log_likelihood)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stages:
    """The two stages of an instrumented fit, where Q_z and Q_x are orthonormal bases of instruments and regressors."""

    sample: Sample  # Its blocks hold [Q_z Q_x e], unweighted.
    projection: Floats  # Q_z′Q_x
    moments: Floats  # Q_z′e
    exogenous: int  # how many of the leading columns of Q_z are regressors too
    coordinates: Floats  # each regressor in Q_x, as columns
    endogenous: Mapping[str, int]  # the endogenous regressors' positions among those that were kept
    df_residual: int  # of a regression on the instruments
    effects: Absorber | None
    fingerprint: DataFingerprint  # of the instruments


class Refit(NamedTuple):
    """A fit by maximum likelihood, made again with other regressors."""

    solution: Solution  # of its last step's regression
    rows: Sample | Within  # of the same
    deviance_saved: float


@dataclass(frozen=True, eq=False)
class Estimation:
    """What an estimator returns: its estimates, with the way back to the rows that they came from."""

    estimates: Estimates
    problem: Problem
    scores: Scores
    solution: Solution  # least squares on the regressors, with the weights that were used
    stages: Stages | None = None
    unrestricted: "Estimation | None" = None  # of an event study against the not yet treated, with its earlier terms
    # After maximum likelihood, this fits again once a change to each block has left so many regressors.
    refit: Callable[[Callable[[Block], Block], int], Refit] | None = None
    fingerprints: tuple[DataFingerprint, ...] = field(init=False)  # of every column that later work may read again

    def __post_init__(self) -> None:
        fingerprints = [self.solution.fingerprint]
        if self.stages and self.stages.fingerprint is not self.solution.fingerprint:
            fingerprints.append(self.stages.fingerprint)
        table = self.sample.table
        time = self.problem.sampling.time
        has_numeric_times = time in table.schema.rounding
        if time and has_numeric_times and may_change(table):
            fingerprints.append(DataFingerprint.of_time(self.problem.sample, time))
        object.__setattr__(self, "fingerprints", tuple(fingerprints))

    @property
    def sample(self) -> Sample:
        """The blocks of the regressors and the outcome, with any effects taken out."""
        return self.solution.sample

    @cached_property
    def separated_rows(self) -> Sample | None:
        """The perfectly predicted rows that count in an average, with the same columns, if there are any.

        If some singletons were dropped, those at a bound do not count either, as that would choose rows by outcome.
        """
        selection = self.problem.selection
        separations = [exclusion for exclusion in selection.exclusions if exclusion.cause == SEPARATED]
        if not separations:
            return None
        accompanied = self.problem.company_with(SEPARATED) if self.estimates.dropped.get("singleton") else None
        rows = self.problem.sample_under(replace(selection, exclusions=(only(separations),), accompanied=accompanied))
        try:
            return rows if rows.row_counts.rows else None
        except NoRows:
            return None

    @property
    def as_least_squares(self) -> "Estimation":
        """This estimation, or after maximum likelihood its last step, whose scaled residuals are Pearson's."""
        if not self.estimates.likelihood_fit:
            return self
        solution = self.solution
        return self.on(self.sample, replace(self.estimates, sigma=solution.sigma, ss_residual=solution.ss_residual))

    def on(self, sample: Sample, estimates: Estimates | None = None) -> "Estimation":
        """Return this estimation with another way to the same blocks, or another account of the same estimates."""
        twin = copy(self)  # `replace` would take the fingerprints again, and so accept data that have changed.
        object.__setattr__(twin, "estimates", estimates or self.estimates)
        object.__setattr__(twin, "solution", replace(self.solution, sample=sample))
        return twin
