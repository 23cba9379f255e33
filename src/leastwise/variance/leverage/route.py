"""What is asked of a route to the leverages, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Protocol

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.variance.clustering import Clusters
from leastwise.variance.covariance import Contrasts
from leastwise.variance.degrees import JointSums
from leastwise.variance.scores import Scores

# Up to so many rows and terms, degrees of freedom are exact however long they take.
EXACT_ROWS = 10_000
EXACT_TERMS = 50
# In a larger sample, a group with less than this share of a contrast's variance is left out of the pairs between
# groups. All such pairs add at most twice this times the mean of h / (1 − h) to 1 / df, and a critical value moves by
# 0.1% when that sum moves by 0.0008.
LIGHT_SHARE = 2.5e-4


@dataclass(frozen=True, eq=False)
class Correction:
    """A correction for leverage that is wanted for one fit."""

    scores: Scores
    clusters: Clusters | None  # None if each row is a group
    power: float  # of (I − H_gg)⁻¹, which is ½ or 1
    is_sampled: bool = False  # whether the working model is that of sampling weights
    with_df: bool = False  # whether degrees of freedom will be asked for
    is_calibrated: bool = False  # whether the variance will be divided by its mean under the working model
    pools: bool = False  # whether the pooled variance may stand in for a row of leverage 1
    searches_above: float = 0.0  # the share of some direction of Q below which a cluster is passed over altogether

    @property
    def is_small(self) -> bool:
        """Whether the sample is so small that no shortcut may be taken."""
        return self.scores.sample.row_counts.rows <= EXACT_ROWS

    @property
    def needs_mean(self) -> bool:
        """Whether the estimate's mean under the working model is wanted, and may differ from I."""
        return self.is_calibrated or (self.is_sampled and self.with_df)

    @property
    def is_always_exact(self) -> bool:
        """Whether the degrees of freedom must be exact, however long they take."""
        return self.is_small and self.scores.least_squares.k <= EXACT_TERMS

    @cached_property
    def floor(self) -> float:
        """The share of a contrast's variance that a group must pass to count in the pairs between groups."""
        if self.is_small:
            return 0.0
        if not self.is_sampled:
            return LIGHT_SHARE
        # A group with r times the mean weight passes its error on to all residuals. The squares of those shares add up
        # to about r² k / G, which takes the place of h / (1 − h) in the bound on what is left out.
        sample = self.scores.sample
        rows = sample.row_counts.rows
        largest_weights, total_weight = sample.total(_weight_summary)
        weight_ratio = max(largest_weights) * rows / total_weight
        groups = self.clusters.count if self.clusters else rows
        passed_on = weight_ratio**2 * (self.scores.least_squares.k + 1) / groups
        return LIGHT_SHARE / max(passed_on, 1.0)


def _weight_summary(block: Block) -> tuple[list[float], float]:
    """Return a block's largest sampling weight and the sum of them. The first is in a list, so blocks can be added."""
    assert block.sampling is not None
    return [float(block.sampling.max(initial=0.0))], float(block.sampling.sum())


class TestKind(Enum):
    """A use of q whitened contrasts. Each use has its own sum over pairs of groups, and the values spell them out."""

    # One t test for each contrast, with df = 1 / sum.
    SINGLE = "Σ Γ_gh², for each contrast by itself"
    # Hotelling's test, with η = q (q + 1) / (2 sum): Pustejovsky and Tipton (2018), equation 13.
    HOTELLING = "½ Σ tr(Γ_gh²) + tr(Γ_gh)², for all together"
    # The shrunk F, with ν = q² / sum.
    SHRUNK = "Σ ‖Γ_gh‖², for all together"


class Bounds(NamedTuple):
    """What is known of some sums over pairs. The two bounds are equal where a sum itself is known."""

    least: Floats  # one for each single contrast, or just one for a joint test
    most: Floats
    is_sure: bool = True  # False if `most` is only a guide to the size of the sum

    def scaled(self, factors: Floats) -> "Bounds":
        """Return the bounds of the sums times these factors."""
        return Bounds(self.least * factors, self.most * factors, self.is_sure)


class Answer(NamedTuple):
    """Sums over pairs that came with the first pass, and so may spare a later one.

    The mean of the variance estimate is not known until that pass is over. So single contrasts stand as they were
    asked, and a set stands as the route whitened it beforehand. `Satterthwaite` rescales the sums where it can.
    """

    contrasts: Floats  # k × q
    test: TestKind
    sums: Bounds | JointSums  # the second for the shrunk F


class FirstPass(NamedTuple):
    """All that a covariance takes from a route."""

    meat: Floats  # k × k
    mean: Floats | None  # of the meat under the working model, Σ P_g′M_gg P_g, if that was wanted
    leverage_one: Floats | None  # the directions that the residuals cannot see, as columns
    hidden: Floats | None  # the k × k variance of θ in those directions, under the working model
    lone: list[int]  # the groups that hold them: clusters' codes, or rows' positions
    groups: int  # how many groups have rows
    effective_groups: Floats  # for each single contrast that was asked (Carter, Schnepel and Steigerwald 2017)
    answers: Sequence[Answer] = ()
    is_approximate: bool = False  # whether the leverages are only approximate


class Route(Protocol):
    """A way to the sums over groups. The first pass comes first, and the other methods take whitened contrasts."""

    def first_pass(self, asked: Contrasts) -> FirstPass:
        """Return the meat, and whatever is cheap to find with it about the contrasts that were asked."""

    def bounds(self, contrasts: Floats, test: TestKind) -> Bounds:
        """Return bounds on the sums over pairs. In a small sample they are the sums themselves."""

    def exact(self, contrasts: Floats, test: TestKind) -> Floats | None:
        """Return the sums over pairs, or None if they would take too long."""

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, with bounds on the one over pairs."""
