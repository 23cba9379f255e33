"""What a variance is, what is asked of it, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import stdtrit

from leastwise.arrays import Flags, Floats
from leastwise.design.sample import Sample
from leastwise.execution.later import Later
from leastwise.notes import Note, Private, note
from leastwise.variance.scores import Scores

# A contrast leans on a direction if more than this share of its squared length lies there.
LEANING = 1e-14
_ROUNDING = 1e-20  # the share of the classical variance below which a robust one is rounding error
POOLED_SHARE = 0.05  # of a contrast's variance, up to which rows of leverage 1 take the pooled variance


class Contrasts(NamedTuple):
    """What will be asked of the variance at once, so that it can be found in the same pass."""

    singles: Floats  # contrasts of length 1, as columns
    joint: Floats  # orthonormal columns, tested together
    later: tuple[Floats, ...] = ()  # more such sets, whose degrees of freedom will be asked for next

    @staticmethod
    def none(k: int) -> "Contrasts":
        return Contrasts(np.empty((k, 0)), np.empty((k, 0)))


class Freedom(NamedTuple):
    df: Floats
    bounded: Flags  # where df is only a lower bound


class Degrees(Protocol):
    """Degrees of freedom that differ from one contrast to the next."""

    def single(self, contrasts: Floats) -> Freedom:
        """Bell–McCaffrey, for each column of length 1."""

    def joint(self, contrasts: Floats) -> Freedom:
        """Hotelling's η, for orthonormal columns together."""


class Answers(NamedTuple):
    """The degrees of freedom of the Contrasts that were asked."""

    singles: Later[Freedom]
    joint: Later[Freedom | None]
    visible: Later[Floats] | None = None  # the part of the joint test that is not blind


@dataclass(frozen=True, eq=False)
class Covariance:
    name: str
    label: str
    matrix: Floats  # the variance of θ
    df: float  # the same for every contrast, unless there are `answers`
    df_label: str
    blind: Floats | None = None  # directions that the residuals cannot see, of length 1 if they see nothing of them
    cause: Note = field(default_factory=Note)  # a clause that says why
    refuses_blind: bool = False  # whether a contrast that leans on them has no standard error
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
    persistence: float | None = None  # of the working model of a time series
    degrees: Degrees | None = None

    @property
    def singles(self) -> Freedom | None:
        return self.answers and self.answers.singles.value

    @property
    def joint(self) -> Freedom | None:
        return self.answers and self.answers.joint.value

    def blind_to(self, directions: Floats) -> Flags:
        return leans_on(self.blind, directions, self.tolerated)

    def blind_to_any(self, joint: Floats) -> bool:
        """Whether it is blind to some combination of these orthonormal contrasts."""
        return bool(visible_part(self.blind, joint, self.tolerated).shape[1] < joint.shape[1])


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


@dataclass(frozen=True)
class Vcov:
    """A variance with the user's settings."""

    variance: Variance
    cluster: tuple[str, ...] = ()
    time: str | None = None
    lags: int | None = None
    df: str | None = None
    sampled: bool = False  # whether the weights are sampling weights, which say nothing of a row's noise
    persistence: float | None = None  # of a time series' errors, if it is not to be estimated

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
        if covariance.blind is not None and np.abs(covariance.matrix).max() < _ROUNDING * scores.classical.max():
            covariance = replace(covariance, matrix=np.zeros_like(covariance.matrix))  # Every direction is blind.
        if self.df == "normal":
            return replace(covariance, df=np.inf, df_label="normal")
        return replace(covariance, df=scores.df_residual, df_label="n - k") if self.df else covariance


def lone_rows(sample: Sample, rows: list[int]) -> Note:
    one = len(rows) == 1
    which = Private(sample.locate(rows), "one row" if one else f"{len(rows):,} rows")
    return note("leverage 1", "{rows} has leverage 1" if one else "{rows} have leverage 1", rows=which)


def leans_on(blind: Floats | None, contrasts: Floats, share: float = LEANING) -> Flags:
    if blind is None:
        return np.zeros(contrasts.shape[1], dtype=bool)
    leaning: Flags = ((blind.T @ contrasts) ** 2).sum(axis=0) > share
    return leaning


def visible_part(blind: Floats | None, joint: Floats, share: float = LEANING) -> Floats:
    """The combinations of orthonormal contrasts that lean on no blind direction."""
    if blind is None or not joint.size:
        return joint
    overlap = blind.T @ joint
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

    @Later
    def singles() -> Freedom:
        wanted = ~covariance.blind_to(asked.singles)
        df, bounded = np.full(len(wanted), np.nan), np.zeros_like(wanted)
        if wanted.any():
            df[wanted], bounded[wanted] = degrees.single(asked.singles[:, wanted])
        return Freedom(df, bounded)

    visible = Later(lambda: visible_part(covariance.blind, asked.joint, covariance.tolerated))

    @Later
    def joint() -> Freedom | None:
        tested = visible.value
        if tested.shape[1] == 1 and len(same := np.flatnonzero(np.abs(tested[:, 0] @ asked.singles) == 1)):
            return Freedom(singles.value.df[same[:1]], singles.value.bounded[same[:1]])
        return degrees.joint(tested) if tested.size else None

    return replace(covariance, answers=Answers(singles, joint, visible), degrees=degrees)


def close_enough(low: Floats, high: Floats, restrictions: int = 1, share: float = 1e-3) -> Flags:
    """Whether the 97.5% critical value moves by at most this share between two bounds on the degrees of freedom.

    A joint test's statistic is scaled by 1 − (q − 1)/η, which makes it q times as sensitive.
    """
    close: Flags = low >= 1.212 / share * restrictions  # and so that near the normal's, whatever the upper bound
    # The critical value is convex in 1 / df, and below 1 + 6 / df times the normal's. That rules out most of the rest.
    open_ = ~close & (restrictions * 1.21 * (1 / low - 1 / high) <= share * (1 + 6 / high))
    close[open_] = restrictions * (stdtrit(low[open_], 0.975) / stdtrit(high[open_], 0.975) - 1) <= share
    return close
