"""What a variance is, what is asked of it, and what it gives back.

A `Variance` is an estimator, such as CR2. A `Vcov` is one with the user's settings, such as the cluster columns.
Given a fit's `Scores` and the `Contrasts` that will be tested, it estimates a `Covariance`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.sample import Sample
from leastwise.execution.lazy import Lazy
from leastwise.notes import Note, Private, note
from leastwise.variance.degrees import Degrees, DegreesOfFreedom, Shrinkage, shrinkage_of
from leastwise.variance.directions import LEANING, leans_on, visible_part
from leastwise.variance.scores import Scores

_ROUNDING = 1e-20  # the share of the classical variance below which a robust one is rounding error
POOLED_SHARE = 0.05  # of a contrast's variance, up to which rows of leverage 1 take the pooled variance


class Contrasts(NamedTuple):
    """The contrasts that will be tested at once, so that a variance can find their degrees of freedom in its pass.

    Each array has k rows and a column for each contrast.
    """

    singles: Floats  # contrasts of length 1, each tested alone
    joint: Floats  # orthonormal contrasts, tested together
    later: tuple[Floats, ...] = ()  # more such sets, whose degrees of freedom will be asked for next
    shrunk: bool = False  # whether sets are to be tested by the shrunk F, and not by Hotelling's test

    @property
    def hotelling(self) -> Floats:
        """The set whose Hotelling's η is wanted, which is empty under the shrunk F."""
        return self.joint[:, :0] if self.shrunk and self.joint.shape[1] > 1 else self.joint

    @staticmethod
    def none(k: int) -> "Contrasts":
        """Return a request for no contrasts at all."""
        return Contrasts(np.empty((k, 0)), np.empty((k, 0)))


class Persistence(NamedTuple):
    """The two settings of HAR, which it chooses from the persistence of a series' errors."""

    rho: float  # the coefficient of the AR(1) that it is calibrated to
    cosines: int  # how many it projects the scores on


class AskedDegrees(NamedTuple):
    """The degrees of freedom of the `Contrasts` that were asked, each found when it is first wanted.

    Of the joint set, only the part that leans on no direction of leverage one is covered.
    """

    singles: Lazy[DegreesOfFreedom]
    joint: Lazy[DegreesOfFreedom | None]  # Hotelling's η, or None under the shrunk F
    shrinkage: Lazy[Shrinkage | None]  # what the shrunk F needs, or None under Hotelling's test


@dataclass(frozen=True, eq=False)
class Covariance:
    """The estimated variance of θ, with all that tests and intervals need besides.

    A new variance need give only the first five fields.
    """

    name: str  # such as CR2
    label: str  # as printed, with its settings
    matrix: Floats  # k × k
    df: float  # the same for every contrast, unless there are `answers`
    df_label: str

    # Directions that the residuals cannot see, as columns. One has length 1 if they see nothing of it.
    leverage_one: Floats | None = None
    cause: Note = field(default_factory=Note)  # a clause that says why there are such directions
    refuses_leverage_one: bool = False  # whether a contrast that leans on them has no standard error
    tolerated: float = LEANING  # the share of a contrast that may lie in them, since a pooled variance stands in for it

    # Degrees of freedom that differ by contrast. A saved model keeps the first of these, and loses the second.
    answers: AskedDegrees | None = None
    degrees: Degrees | None = None  # for any other contrast

    clusters: tuple[int, ...] = ()  # how many there are in each cluster column
    effective_clusters: Floats | None = None  # for each of the single contrasts that were asked
    scarcer_ways: tuple[int, ...] = ()  # with two cluster columns, the one that each of those numbers counts
    notes: tuple[Note, ...] = ()

    # Orthonormal directions whose variance is so small that `matrix` loses it in rounding, and the variance there.
    quiet: tuple[Floats, Floats] | None = None
    # Under a working model, the true variance of θ and the mean of `matrix`. A contrast is rescaled by their ratio.
    calibration: tuple[Floats, Floats] | None = None
    floors: tuple[Floats, ...] = ()  # other matrices, of which a contrast takes the largest variance
    skew: Floats | None = None  # the k covariances of θ with the relative error in 1 / σ², then that error's variance
    persistence: Persistence | None = None  # of the working model of a time series

    @property
    def singles(self) -> DegreesOfFreedom | None:
        """The degrees of freedom of each single contrast that was asked, if they differ."""
        return self.answers.singles.value if self.answers else None

    @property
    def joint(self) -> DegreesOfFreedom | None:
        """Hotelling's η for the joint set that was asked, if its test needs one."""
        return self.answers.joint.value if self.answers else None

    @property
    def shrinkage(self) -> Shrinkage | None:
        """What the shrunk F needs for the joint set that was asked, if that is its test."""
        return self.answers.shrinkage.value if self.answers else None

    def leans_on_leverage_one(self, directions: Floats) -> Flags:
        """Say for each contrast of length 1 whether it leans on the directions of leverage one."""
        return leans_on(self.leverage_one, directions, self.tolerated)

    def visible_part(self, joint: Floats) -> Floats:
        """Return the combinations of orthonormal contrasts that lean on no direction of leverage one."""
        return visible_part(self.leverage_one, joint, self.tolerated)

    def any_leans_on_leverage_one(self, joint: Floats) -> bool:
        """Say whether some combination of these orthonormal contrasts leans on the directions of leverage one."""
        return bool(self.visible_part(joint).shape[1] < joint.shape[1])


@dataclass(frozen=True, eq=False)
class Variance:
    """A way to estimate the variance, and all that the rest of the program may know of it."""

    name: str
    compute: Callable[[Scores, Contrasts, "Vcov"], Covariance]
    ways: tuple[int, ...] = (0,)  # the numbers of cluster columns that it can take
    robust: bool = True  # whether it allows for unequal variances
    serial: bool = False  # whether it allows for correlation over time, which the wild bootstrap does not follow
    takes_lags: bool = False
    repeats: bool = False  # whether a serial one takes several rows at a time, as a panel has
    small_sample: bool = False  # whether it allows for leverage, and so holds in small samples
    shrinks: bool = False  # whether its joint tests are the shrunk F


@dataclass(frozen=True)
class Vcov:
    """A variance with the user's settings."""

    variance: Variance
    cluster: tuple[str, ...] = ()
    time: str | None = None
    lags: int | None = None
    df: str | None = None  # the user's rule for the degrees of freedom, in place of the variance's own
    sampled: bool = False  # whether the weights are sampling weights, which say nothing of a row's noise
    persistence: Persistence | None = None  # of a time series' errors, if it is not to be estimated
    method: str | None = None  # of testing, if the user chose one

    @property
    def shrinks(self) -> bool:
        """Whether joint tests are the shrunk F, unless one is asked for by another method."""
        return self.variance.shrinks and self.method != "hotelling"

    @property
    def name(self) -> str:
        """The name of the variance, such as HC2."""
        return self.variance.name

    @property
    def label(self) -> str:
        """The name as it is printed, for a variance that has no settings but its clusters."""
        if self.cluster:
            return f"{self.name} (clustered by {' and '.join(self.cluster)})"
        return f"{self.name} (robust)"

    def estimate(self, scores: Scores, asked: Contrasts) -> Covariance:
        """Return the variance of a fit, ready to test the contrasts that are asked."""
        # The working model of sampling weights is about residuals, so other scores take that of precision weights.
        has_other_scores = scores.influence is not None and scores.influence.residuals is None
        settings = replace(self, sampled=False) if has_other_scores else self
        covariance = self.variance.compute(scores, asked, settings)
        if covariance.leverage_one is not None and np.abs(covariance.matrix).max() < _ROUNDING * scores.classical.max():
            # Every direction has leverage one.
            covariance = replace(covariance, matrix=np.zeros_like(covariance.matrix))
        if self.df == "normal":
            return replace(covariance, df=np.inf, df_label="normal")
        if self.df:
            return replace(covariance, df=scores.df_residual, df_label="n - k")
        return covariance


def lone_rows(sample: Sample, rows: list[int]) -> Note:
    """Return the clause that blames these rows for the directions of leverage one."""
    places = sample.locate(rows)
    if len(rows) == 1:
        template = "{rows} alone determines a part of the fit (leverage 1)"
        return note("leverage 1", template, rows=Private(places, "one row"))
    template = "{rows} each determine a part of the fit alone (leverage 1)"
    return note("leverage 1", template, rows=Private(places, f"{len(rows):,} rows"))


def attach_degrees(degrees: Degrees, asked: Contrasts, covariance: Covariance) -> Covariance:
    """Return the covariance with degrees of freedom for each contrast, to be found when they are first wanted.

    A single contrast that leans on a direction of leverage one has NaN.
    """
    visible = Lazy(lambda: covariance.visible_part(asked.joint))

    def is_shrunk() -> bool:
        return asked.shrunk and visible.value.shape[1] > 1

    @Lazy
    def singles() -> DegreesOfFreedom:
        wanted = ~covariance.leans_on_leverage_one(asked.singles)
        df = np.full(len(wanted), np.nan)
        bounded = np.zeros_like(wanted)
        if wanted.any():
            df[wanted], bounded[wanted] = degrees.single(asked.singles[:, wanted])
        return DegreesOfFreedom(df, bounded)

    @Lazy
    def joint() -> DegreesOfFreedom | None:
        tested = visible.value
        if not tested.size or is_shrunk():
            return None
        if tested.shape[1] == 1:
            # A set of one may be among the single contrasts, whose degrees of freedom then serve.
            same = np.flatnonzero(np.abs(tested[:, 0] @ asked.singles) == 1)[:1]
            if len(same):
                return DegreesOfFreedom(singles.value.df[same], singles.value.bounded[same])
        return degrees.joint(tested)

    @Lazy
    def shrinkage() -> Shrinkage | None:
        return shrinkage_of(degrees, visible.value) if is_shrunk() else None

    return replace(covariance, answers=AskedDegrees(singles, joint, shrinkage), degrees=degrees)
