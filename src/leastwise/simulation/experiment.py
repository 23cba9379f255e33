"""What a scenario hands to the runner: how to draw samples, what to estimate, and what theory expects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, cast

import numpy as np
import polars as pl

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.simulation.batched.estimators import Estimate, LeastSquares

# A batch's columns stay in the cache, and are long enough that the interpreter's share of the work is small. The size
# fixes which random numbers a replication gets, so changing it changes every seeded result.
BATCH_VALUES = 1 << 15
KEPT = "kept"  # a column of 0 and 1, in a scenario whose sample is only some of the rows drawn

T = TypeVar("T")
Columns = dict[str, Floats]
Draw = Callable[[np.random.Generator, int], Columns]  # for so many replications
Curve = Callable[[Floats], Floats]


def stream(seed: int, *place: int) -> np.random.Generator:
    """Random numbers that depend on the seed and on what they are for, and not on who draws them or when."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=place)))


class Batch:
    """The samples of some consecutive replications."""

    def __init__(self, columns: Columns, first: int, count: int) -> None:
        self.columns, self.first, self.count = columns, first, count
        self._shared: dict[object, Any] = {}
        self.refusals: dict[str, str] = {}  # for an estimator of the user's, the first reason it gave for no answer
        self.notes: list[str] = []

    def __getitem__(self, name: str) -> Floats:
        return self.columns[name]

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """Work that several estimators need is done once."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def fit(self, y: str = "y", x: str = "x", controls: Sequence[str] = ()) -> LeastSquares:
        columns = [None, *(self[name] for name in (*controls, x))]
        return self.shared((y, x, *controls), lambda: LeastSquares(self[y], columns))

    def table(self, index: int) -> Any:
        """One sample, as an analyst would get it."""
        frame = pl.DataFrame({name: column[index % len(column)] for name, column in self.columns.items()})
        return frame.filter(pl.col(KEPT) == 1).drop(KEPT) if KEPT in self.columns else frame


class Theory(NamedTuple):
    """Of an estimator. What is not exact holds in large samples."""

    mean: float = np.nan
    sd: float = np.nan
    exact_mean: bool = True
    exact_sd: bool = True


Measures = Mapping[str, Callable[[Floats, Theory], float]]  # of a method's estimates


@dataclass(frozen=True)
class Method:
    meaning: str
    compute: Callable[[Batch], Estimate]
    theory: Theory = field(default_factory=Theory)
    topic: str = ""  # set for an estimator that is not of the main target on the main outcome
    truth: float | None = None  # where that differs from the experiment's
    same_as: str = ""  # the estimator with the same estimates, where only the interval differs
    own: bool = False  # whether it runs the user's code


class Tally(NamedTuple):
    """A number from each replication, and the sentence that reports its mean."""

    compute: Callable[[Batch], Floats]
    sentence: str
    always: bool = True  # or only where the mean is not 0


class Points(NamedTuple):
    """Those rows of a sample where `rows` is not 0."""

    label: str
    rows: Callable[[Batch], Floats | float] = lambda batch: 1.0
    columns: tuple[str, str] = ("x", "y")


class Scene(NamedTuple):
    """How to draw one sample."""

    truths: Mapping[str, Curve]
    fits: Sequence[str] = ()  # the estimators whose lines are drawn beside that of ols
    clouds: Sequence[Points] = (Points("sample"),)  # A second is set apart, such as the rows that are never seen.
    axes: tuple[str, str] = ("x", "y")
    curves: Callable[[Batch], Mapping[str, Curve]] | None = None  # in place of lines, for estimates that are no slopes


def straight(intercept: Any, slope: Any) -> Curve:
    return lambda x: np.ravel(intercept) + np.ravel(slope) * x


def _left_behind(*arguments: object) -> NoReturn:
    raise LeastwiseError("A simulation that was pickled cannot draw its samples. Run it again with the same seed.")


@dataclass(frozen=True)
class Experiment:
    """A scenario at one sample size and one setting of its parameters."""

    n: int
    truth: float
    draw: Draw
    methods: Mapping[str, Method]
    scene: Scene | None = None
    target: str = "slope"
    remarks: Sequence[str] = ()
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    shown: Sequence[str] = ()  # further fields of each Performance that the lesson needs printed
    trade_off: tuple[float, Mapping[str, Curve]] | None = None  # mean squared error by curvature, and a range for it
    rows_each: int = 1  # where n counts units
    fixed_reps: int | None = None  # where the samples are not drawn but given

    def __reduce__(self) -> tuple[Any, ...]:
        """Its functions are closures, which cannot be pickled. What the results are shown with travels without them."""
        methods = {name: replace(method, compute=_left_behind) for name, method in self.methods.items()}
        return Experiment, (self.n, self.truth, _left_behind, methods), {"shown": self.shown}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def truth_of(self, method: Method) -> float:
        return self.truth if method.truth is None else method.truth

    @property
    def step(self) -> int:
        """How many replications share a random stream."""
        return max(BATCH_VALUES // (self.n * self.rows_each), 1)

    def batch(self, seed: int, first: int, count: int) -> Batch:
        """Replications within one step. The whole step is drawn, so that a longer run begins with a shorter one."""
        number, offset = divmod(first, self.step)
        columns = self.draw(stream(seed, 1, self.n, number), self.step)
        kept = {name: rows if len(rows) == 1 else rows[offset : offset + count] for name, rows in columns.items()}
        return Batch(kept, first, count)
