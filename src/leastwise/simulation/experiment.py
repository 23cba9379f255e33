"""What a scenario hands to the runner: how to draw samples, what to estimate, and what theory expects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.batched.least_squares import CONSTANT, LeastSquares
from leastwise.simulation.random_numbers import StreamUse, stream

# A batch's columns stay in the cache, and are long enough that the interpreter's share of the work is small. The size
# fixes which random numbers a replication gets, so changing it changes every seeded result.
BATCH_VALUES = 1 << 15
KEPT = "kept"  # a column of 0 and 1, in a scenario whose sample is only some of the rows drawn

_T = TypeVar("_T")
Columns = dict[str, Floats]  # each (reps, n), or (1, n) if it is the same in every replication
Draw = Callable[[np.random.Generator, int], Columns]  # for so many replications
Curve = Callable[[Floats], Floats]


class SampleBatch:
    """The samples of `count` consecutive replications. Replications count from 0, and `first` is the earliest."""

    def __init__(self, columns: Columns, first: int, count: int) -> None:
        self.columns = columns
        self.first = first
        self.count = count
        self.refusals: dict[str, str] = {}  # for an estimator of the user's, the first reason it gave for no answer
        self.notes: list[str] = []
        self._cache: dict[object, Any] = {}

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    def cached(self, key: object, compute: Callable[[], _T]) -> _T:
        """Return what `compute` gives, working it out once for all the estimators that ask by this key."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def fit(self, y: str = "y", x: str = "x", controls: Sequence[str] = ()) -> LeastSquares:
        """Return least squares of y on a constant, the controls and x."""
        regressors = [self[name] for name in (*controls, x)]
        return self.cached((y, x, *controls), lambda: LeastSquares(self[y], [CONSTANT, *regressors]))

    def table(self, index: int) -> Any:
        """Return one of the batch's samples, as an analyst would get it."""
        columns = {name: column[0 if len(column) == 1 else index] for name, column in self.columns.items()}
        frame = pl.DataFrame(columns)
        return frame.filter(pl.col(KEPT) == 1).drop(KEPT) if KEPT in self.columns else frame


class Theory(NamedTuple):
    """An estimator's mean and standard deviation in theory. What is not exact holds in large samples."""

    mean: float = np.nan
    sd: float = np.nan
    exact_mean: bool = True
    exact_sd: bool = True


Measures = Mapping[str, Callable[[Floats, Theory], float]]  # further summaries of each method's estimates, by name


@dataclass(frozen=True)
class Method:
    """An estimator with one kind of interval, and what theory expects of it."""

    meaning: str
    compute: Callable[[SampleBatch], BatchEstimate]
    theory: Theory = field(default_factory=Theory)
    other_target: str = ""  # set for an estimator that is not of the main target on the main outcome
    truth: float | None = None  # where that differs from the experiment's
    same_as: str = ""  # the estimator with the same estimates, where only the interval differs
    runs_user_code: bool = False
    coverage: Callable[[float], float] | None = None  # from the level to the exact coverage, where theory has it


class SampleTally(NamedTuple):
    """A number from each replication, and the sentence that reports its mean."""

    compute: Callable[[SampleBatch], Floats]
    sentence: str
    report_zero: bool = True  # whether the sentence is printed even if the mean is 0


class PointCloud(NamedTuple):
    """The points to plot for those rows of a sample where `rows` is not 0."""

    label: str
    rows: Callable[[SampleBatch], Floats | float] = lambda batch: 1.0
    columns: tuple[str, str] = ("x", "y")
    estimator: str = ""  # the one that is fitted to these points alone, and whose colour they take


class Scene(NamedTuple):
    """What the picture of one sample shows."""

    truths: Mapping[str, Curve]
    fits: Sequence[str] = ()  # the estimators whose lines are drawn beside that of ols
    # A second cloud is set apart, such as the rows that are never seen.
    clouds: Sequence[PointCloud] = (PointCloud("sample"),)
    axes: tuple[str, str] = ("x", "y")
    # These take the place of lines, for estimates that are not slopes.
    curves: Callable[[SampleBatch], Mapping[str, Curve]] | None = None
    # From a sample and a level to the half-widths of an inner and an outer band about the line of ols.
    margins: Callable[[SampleBatch, float], Mapping[str, Curve]] | None = None
    compares_lines: bool = False  # whether a further panel shows the lines of many samples


class Distribution(NamedTuple):
    """The distribution of a test statistic in theory."""

    label: str
    density: Curve
    beyond: Curve  # the chance that the statistic's size is above a value


class TradeOff(NamedTuple):
    """Each estimator's mean squared error in theory, as a function of the true mean's curvature."""

    most_curvature: float  # to plot
    squared_errors: Mapping[str, Curve]


def normal_density(z: Floats) -> Floats:
    """Return the density of the standard normal distribution."""
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def straight_line(intercept: Floats | float, slope: Floats | float) -> Curve:
    """Return the line with these coefficients, which may be one replication's estimates."""
    return lambda x: np.ravel(intercept) + np.ravel(slope) * x


def _refuse_after_pickling(*arguments: object) -> NoReturn:
    raise LeastwiseError("A simulation that was pickled cannot draw its samples. Run it again with the same seed.")


@dataclass(frozen=True)
class Experiment:
    """A scenario at one sample size and one setting of its parameters."""

    n: int
    truth: float
    draw: Draw
    methods: Mapping[str, Method]
    scene: Scene | None = None
    target: str = "slope"  # what is estimated, in words
    remarks: Sequence[str] = ()
    tallies: Mapping[str, SampleTally] = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    shown: Sequence[str] = ()  # further fields of each Performance that the lesson needs printed
    trade_off: TradeOff | None = None
    distributions: Mapping[str, Distribution] = field(default_factory=dict)  # by the name of a statistic's method
    rows_per_unit: int = 1  # where n counts units
    fixed_reps: int | None = None  # where the samples are not drawn but given

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only what the results are shown with. The functions are closures, which cannot be pickled."""
        methods = {
            name: replace(method, compute=_refuse_after_pickling, coverage=None)
            for name, method in self.methods.items()
        }
        return Experiment, (self.n, self.truth, _refuse_after_pickling, methods), {"shown": self.shown}

    def __deepcopy__(self, memo: object) -> Self:
        """Share the frozen experiment, since a copy by way of `__reduce__` would lose its functions."""
        return self

    def truth_of(self, method: Method) -> float:
        """Return the true value of what a method estimates."""
        return self.truth if method.truth is None else method.truth

    @property
    def runs_user_code(self) -> bool:
        """Whether any of its methods does."""
        return any(method.runs_user_code for method in self.methods.values())

    @property
    def reps_per_stream(self) -> int:
        """How many replications share a random stream."""
        return max(BATCH_VALUES // (self.n * self.rows_per_unit), 1)

    def batch(self, seed: int, first: int, count: int) -> SampleBatch:
        """Return some replications of one stream. All of it is drawn, so a longer run begins with a shorter one."""
        stream_number, offset = divmod(first, self.reps_per_stream)
        random = stream(seed, StreamUse.SCENARIO_SAMPLES, self.n, stream_number)
        drawn = self.draw(random, self.reps_per_stream)
        wanted = slice(offset, offset + count)
        columns = {name: column if len(column) == 1 else column[wanted] for name, column in drawn.items()}
        return SampleBatch(columns, first, count)
