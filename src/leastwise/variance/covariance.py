"""What a variance is, what is asked of it, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from leastwise.arrays import Flags, Floats
from leastwise.design.sample import Sample
from leastwise.execution.lazy import Lazy
from leastwise.notes import Note, Private, note
from leastwise.variance.joint_sums import JointSums
from leastwise.variance.scores import Scores

# A contrast leans on a direction if more than this share of its squared length lies there.
LEANING = 1e-14
_UNDAMPED = 1.5  # the value of 1 / (1 − leverage) up to which the shrunk F takes estimates as they are
_ROUNDING = 1e-20  # the share of the classical variance below which a robust one is rounding error
POOLED_SHARE = 0.05  # of a contrast's variance, up to which rows of leverage 1 take the pooled variance


class Contrasts(NamedTuple):
    """What will be asked of the variance at once, so that it can be found in the same pass."""

    singles: Floats  # contrasts of length 1, as columns
    joint: Floats  # orthonormal columns, tested together
    later: tuple[Floats, ...] = ()  # more such sets, whose degrees of freedom will be asked for next
    shrunk: bool = False  # whether sets are to be tested by the shrunk F, and not by Hotelling's test

    @property
    def hotelling(self) -> Floats:
        """The set whose Hotelling's η is wanted, which is empty under the shrunk F."""
        return self.joint[:, :0] if self.shrunk and self.joint.shape[1] > 1 else self.joint

    @staticmethod
    def none(k: int) -> "Contrasts":
        return Contrasts(np.empty((k, 0)), np.empty((k, 0)))


class DegreesOfFreedom(NamedTuple):
    df: Floats
    bounded: Flags  # where df is only a lower bound


class Persistence(NamedTuple):
    """What HAR makes of a series' errors."""

    rho: float  # of the AR(1) that it is calibrated to
    cosines: int


class Degrees(Protocol):
    """Degrees of freedom that differ from one contrast to the next."""

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Bell–McCaffrey, for each column of length 1."""

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Hotelling's η, for orthonormal columns together."""

    @property
    def working(self) -> Floats | None:
        """The variance of θ that the estimate has on average under the working model, unless that is I."""

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """The shrunk F's sums, for columns that are orthonormal under `working`."""


class Shrinkage(NamedTuple):
    """All that the shrunk F of some q contrasts takes from the regressors."""

    restating: Floats  # q × q, which makes them orthonormal under the working model
    damping: Floats  # q × q, which then shortens their estimates along directions of high leverage
    largest_leverage: float  # the largest eigenvalue of J
    largest_noise: float  # that of Ψ
    total_noise: float  # tr Ψ
    trace_df: float  # ν, the degrees of freedom of the trace of their estimated variance
    is_approximate: bool


def is_tight(least: float, most: float, q: int) -> bool:
    """Say whether two bounds on the shrunk F's sum over pairs put its critical value within 0.1%."""
    low, high = np.array([[q * q / most], [q * q / least if least > 0 else np.inf]])
    return bool(close_enough(low, high, math.isqrt(q) + 1)[0])


def shrinkage_of(degrees: Degrees, contrasts: Floats) -> Shrinkage:
    """Return what the shrunk F of orthonormal contrasts takes from the regressors."""
    q = contrasts.shape[1]
    working = degrees.working
    restating = np.eye(q) if working is None else symmetric_power(contrasts.T @ working @ contrasts, -0.5)
    sums = degrees.joint_sums(whitened(contrasts, working, jointly=True))
    # Residuals understate the noise where leverage is high, so the estimates count for less there.
    leverages, axes = np.linalg.eigh(sums.leverage)
    damping = axes * np.sqrt(_UNDAMPED / np.maximum(leverages, _UNDAMPED)) @ axes.T
    return Shrinkage(
        restating=restating,
        damping=damping,
        largest_leverage=float(leverages[-1]),
        largest_noise=float(np.linalg.eigvalsh(sums.noise)[-1]),
        total_noise=float(sums.noise.trace()),
        trace_df=q * q / float(sums.most) if sums.most > 0 else np.nan,
        is_approximate=bool(sums.most > 0) and not is_tight(sums.least, sums.most, q),
    )


class Answers(NamedTuple):
    """The degrees of freedom of the Contrasts that were asked."""

    singles: Lazy[DegreesOfFreedom]
    joint: Lazy[DegreesOfFreedom | None]  # Hotelling's η for the part of the set that is not blind,
    shrinkage: Lazy[Shrinkage | None]  # or in its place what the shrunk F of that part needs


@dataclass(frozen=True, eq=False)
class Covariance:
    name: str
    label: str
    matrix: Floats  # the variance of θ
    df: float  # the same for every contrast, unless there are `answers`
    df_label: str
    leverage_one: Floats | None = (
        None  # directions that the residuals cannot see, of length 1 if they see nothing of them
    )
    cause: Note = field(default_factory=Note)  # a clause that says why
    refuses_leverage_one: bool = False  # whether a contrast that leans on them has no standard error
    answers: Answers | None = None
    clusters: tuple[int, ...] = ()
    effective_clusters: Floats | None = None  # for each of the single contrasts that were asked
    scarcer_ways: tuple[int, ...] = ()  # with two cluster columns, the one that each of those numbers counts
    notes: tuple[Note, ...] = ()
    quiet: tuple[Floats, Floats] | None = None  # orthonormal directions of far less variance, and the variance there
    tolerated: float = LEANING  # the share of a contrast that may be blind, since a pooled variance stands in for it
    calibration: tuple[Floats, Floats] | None = None  # under a working model: the variance of θ, and the matrix's mean
    floors: tuple[Floats, ...] = ()  # other matrices, of which a contrast takes the largest variance
    skew: Floats | None = None  # the covariances of θ with the relative error in 1 / σ², then that error's variance
    persistence: Persistence | None = None  # of the working model of a time series
    degrees: Degrees | None = None

    @property
    def singles(self) -> DegreesOfFreedom | None:
        return self.answers and self.answers.singles.value

    @property
    def joint(self) -> DegreesOfFreedom | None:
        return self.answers and self.answers.joint.value

    @property
    def shrinkage(self) -> Shrinkage | None:
        return self.answers and self.answers.shrinkage.value

    def leans_on_leverage_one(self, directions: Floats) -> Flags:
        return leans_on(self.leverage_one, directions, self.tolerated)

    def any_leans_on_leverage_one(self, joint: Floats) -> bool:
        """Whether it is blind to some combination of these orthonormal contrasts."""
        return bool(visible_part(self.leverage_one, joint, self.tolerated).shape[1] < joint.shape[1])


@dataclass(frozen=True, eq=False)
class Variance:
    """A way to estimate the variance, and all that the rest of the program may know of it."""

    name: str
    compute: Callable[[Scores, Contrasts, "Vcov"], Covariance]
    ways: tuple[int, ...] = (0,)  # how many cluster columns it can take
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
    df: str | None = None
    sampled: bool = False  # whether the weights are sampling weights, which say nothing of a row's noise
    persistence: Persistence | None = None  # of a time series' errors, if it is not to be estimated
    method: str | None = None  # of testing, if the user chose one

    @property
    def shrinks(self) -> bool:
        """Whether joint tests are the shrunk F, unless one is asked for by another method."""
        return self.variance.shrinks and self.method != "hotelling"

    @property
    def name(self) -> str:
        return self.variance.name

    @property
    def label(self) -> str:
        return f"{self.name} (clustered by {' and '.join(self.cluster)})" if self.cluster else f"{self.name} (robust)"

    def estimate(self, scores: Scores, asked: Contrasts) -> Covariance:
        # The working model of sampling weights is about residuals, so other scores take that of precision weights.
        has_other_scores = scores.influence is not None and scores.influence.residuals is None
        covariance = self.variance.compute(scores, asked, replace(self, sampled=False) if has_other_scores else self)
        if covariance.leverage_one is not None and np.abs(covariance.matrix).max() < _ROUNDING * scores.classical.max():
            covariance = replace(covariance, matrix=np.zeros_like(covariance.matrix))  # Every direction is blind.
        if self.df == "normal":
            return replace(covariance, df=np.inf, df_label="normal")
        return replace(covariance, df=scores.df_residual, df_label="n - k") if self.df else covariance


def lone_rows(sample: Sample, rows: list[int]) -> Note:
    one = len(rows) == 1
    which = Private(sample.locate(rows), "one row" if one else f"{len(rows):,} rows")
    return note("leverage 1", "{rows} has leverage 1" if one else "{rows} have leverage 1", rows=which)


def leans_on(leverage_one: Floats | None, contrasts: Floats, share: float = LEANING) -> Flags:
    if leverage_one is None:
        return np.zeros(contrasts.shape[1], dtype=bool)
    leaning: Flags = ((leverage_one.T @ contrasts) ** 2).sum(axis=0) > share
    return leaning


def visible_part(leverage_one: Floats | None, joint: Floats, share: float = LEANING) -> Floats:
    """The combinations of orthonormal contrasts that lean on no blind direction."""
    if leverage_one is None or not joint.size:
        return joint
    overlap = leverage_one.T @ joint
    if (overlap**2).sum() <= share:
        return joint
    # Eigenvalues are several times as quick as singular values, and just sharp enough.
    squares, axes = np.linalg.eigh(overlap.T @ overlap)
    visible: Floats = joint @ axes[:, squares < share]
    return joint if visible.shape == joint.shape else visible


def span_of(directions: Floats) -> Floats | None:
    """Columns that are orthonormal, but for their lengths' rounding."""
    return directions / np.linalg.norm(directions, axis=0) if directions.size else None


def joined_span(*directions: Floats) -> Floats:
    """Return orthonormal columns that span all these sets of directions."""
    axes, sizes, _ = np.linalg.svd(np.hstack(directions), full_matrices=False)
    spanning: Floats = axes[:, sizes > 1e-6]
    return spanning


def symmetric_power(matrix: Floats, power: float) -> Floats:
    """Of a symmetric matrix with no negative eigenvalue, leaving out its null space."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-14 * values.max(initial=0.0)
    result: Floats = vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T
    return result


def whitened(contrasts: Floats, expected: Floats | None, jointly: bool) -> Floats:
    """Contrasts whose variance estimates have mean 1, and jointly are uncorrelated, where `expected` is its mean."""
    if expected is None:
        return contrasts
    if jointly:
        return contrasts @ symmetric_power(contrasts.T @ expected @ contrasts, -0.5)
    scaled: Floats = contrasts / np.sqrt(np.einsum("ij,ij->j", expected @ contrasts, contrasts))
    return scaled


def answered(degrees: Degrees, asked: Contrasts, covariance: Covariance) -> Covariance:
    """The covariance with degrees of freedom for all that was asked and can be seen."""

    @Lazy
    def singles() -> DegreesOfFreedom:
        wanted = ~covariance.leans_on_leverage_one(asked.singles)
        df, bounded = np.full(len(wanted), np.nan), np.zeros_like(wanted)
        if wanted.any():
            df[wanted], bounded[wanted] = degrees.single(asked.singles[:, wanted])
        return DegreesOfFreedom(df, bounded)

    visible = Lazy(lambda: visible_part(covariance.leverage_one, asked.joint, covariance.tolerated))

    def is_shrunk() -> bool:
        return asked.shrunk and visible.value.shape[1] > 1

    @Lazy
    def joint() -> DegreesOfFreedom | None:
        tested = visible.value
        if tested.shape[1] == 1 and len(same := np.flatnonzero(np.abs(tested[:, 0] @ asked.singles) == 1)):
            return DegreesOfFreedom(singles.value.df[same[:1]], singles.value.bounded[same[:1]])
        return degrees.joint(tested) if tested.size and not is_shrunk() else None

    shrinkage = Lazy(lambda: shrinkage_of(degrees, visible.value) if is_shrunk() else None)
    return replace(covariance, answers=Answers(singles, joint, shrinkage), degrees=degrees)


def close_enough(low: Floats, high: Floats, restrictions: int = 1, share: float = 1e-3) -> Flags:
    """Whether the 97.5% critical value moves by at most this share between two bounds on the degrees of freedom.

    A joint test's statistic is scaled by 1 − (q − 1)/η, which makes it q times as sensitive.
    """
    close: Flags = low >= 1.212 / share * restrictions  # and so that near the normal's, whatever the upper bound
    # The critical value is convex in 1 / df, and below 1 + 6 / df times the normal's. That rules out most of the rest.
    open_ = ~close & (restrictions * 1.21 * (1 / low - 1 / high) <= share * (1 + 6 / high))
    close[open_] = restrictions * (stdtrit(low[open_], 0.975) / stdtrit(high[open_], 0.975) - 1) <= share
    return close
