"""Degrees of freedom from a route's sums over pairs: by its bounds where those are close, and else exactly.

Each test goes the same way. It whitens its contrasts, and takes bounds from the first pass if that gave any, or else
from the route. Only if the bounds leave the critical value in doubt does it ask for the exact sum. If that would take
too long, the upper bound stands, and the degrees of freedom are marked as a lower bound.

Under HC2, rows of leverage one may hold a part S of the whitened contrasts' variance, for which S σ̂² stands in. Under
the working model σ̂² has the variance 2 / (n − k). Its covariance with the rest of the estimate, whose mean is I − S, is
2 (I − S) / (n − k). So the sum over pairs gains (2 tr S − ‖S‖²) / (n − k), which is the *pooled term*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.variance.degrees import DegreesOfFreedom, JointSums, close_enough, is_tight
from leastwise.variance.directions import whitened
from leastwise.variance.leverage.route import Answer, Bounds, Route, TestKind

_SAME = 1e-7  # the distance within which two sets of contrasts count as the same
_NEAR = 1e-3  # that within which the bounds for one are worth rescaling for the other


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Bell and McCaffrey's degrees of freedom for any contrasts of one fit, and their kin for joint tests."""

    route: Route
    answers: Sequence[Answer]  # the sums that came with the first pass
    mean: Floats | None  # of the variance estimate under the working model, where that is not I
    pooled: Floats | None  # the k × k part of the variance of θ that σ̂² stands in for
    df_residual: int

    @cached_property
    def working(self) -> Floats | None:
        """The mean of the whole variance estimate, where that is not I."""
        return self.mean if self.mean is None or self.pooled is None else self.mean + self.pooled

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return the degrees of freedom of each column."""
        white = whitened(contrasts, self.working, jointly=False)
        bounds = self._known_singles(contrasts, white) or self.route.bounds(white, TestKind.SINGLE)
        pooled_term = np.zeros(contrasts.shape[1])
        if self.pooled is not None:
            share = np.einsum("ij,ij->j", self.pooled @ white, white)
            pooled_term = share * (2 - share) / self.df_residual
        df, is_loose = self._from_bounds(bounds, pooled_term, q=1)
        sums = self.route.exact(white[:, is_loose], TestKind.SINGLE) if is_loose.any() else None
        if sums is not None:
            df[is_loose] = 1 / (sums + pooled_term[is_loose])
            is_loose[:] = False
        return DegreesOfFreedom(df, bounded=is_loose)

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Hotelling's η for orthonormal columns together."""
        q = contrasts.shape[1]
        if q == 1:
            return self.single(contrasts)
        white = whitened(contrasts, self.working, jointly=True)
        bounds = self._known_hotelling(white) or self.route.bounds(white, TestKind.HOTELLING)
        pooled_term = np.zeros(1)
        if self.pooled is not None:
            share = white.T @ self.pooled @ white
            pooled_term += (2 * share.trace() - np.square(share).sum()) / self.df_residual
        eta, is_loose = self._from_bounds(bounds, pooled_term, q)
        sums = self.route.exact(white, TestKind.HOTELLING) if is_loose.any() else None
        if sums is None:
            return DegreesOfFreedom(eta, bounded=is_loose)
        return DegreesOfFreedom(q * (q + 1) / 2 / (sums + pooled_term), bounded=np.zeros(1, np.bool_))

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, for columns that are orthonormal under `working`."""
        sums = self._known_shrunk(contrasts) or self.route.joint_sums(contrasts)
        is_loose = sums.least < sums.most and not is_tight(sums.least, sums.most, contrasts.shape[1])
        exact = self.route.exact(contrasts, TestKind.SHRUNK) if is_loose else None
        if exact is not None:
            sums = sums.exactly(float(exact[0]))
        return sums if self.pooled is None else sums.with_pooled(self.df_residual)

    def _from_bounds(self, bounds: Bounds, pooled_term: Floats, q: int) -> DegreesOfFreedom:
        """Return the least degrees of freedom that the bounds allow, marked where the most would matter."""
        entries = q * (q + 1) / 2  # the distinct ones in the variance of q contrasts
        low_df = entries / (np.maximum(bounds.most, bounds.least) + pooled_term)
        is_loose = bounds.least < bounds.most if bounds.is_sure else np.ones(len(low_df), np.bool_)
        if not is_loose.any():
            return DegreesOfFreedom(low_df, bounded=is_loose)
        # Whatever the bounds say, one contrast has between 1 and n − k degrees of freedom.
        low_df = np.clip(low_df, 1, self.df_residual if q == 1 else np.inf)
        if bounds.is_sure:
            least_sum = np.maximum(bounds.least + pooled_term, 1 / self.df_residual)
        else:
            least_sum = np.zeros(len(low_df))  # A mere guide serves only where it gives nearly the normal's quantile.
        high_df = entries / np.maximum(least_sum, 1e-300)
        return DegreesOfFreedom(low_df, bounded=is_loose & ~close_enough(low_df, high_df, q))

    @cached_property
    def _singles(self) -> dict[bytes, tuple[float, float, bool]]:
        """The fields of the first pass's `Bounds` for each of its single contrasts, by the contrast's bytes."""
        known = {}
        for contrasts, test, bounds in self.answers:
            if test is TestKind.SINGLE and isinstance(bounds, Bounds):
                for contrast, least, most in zip(contrasts.T, bounds.least, bounds.most, strict=True):
                    known[contrast.tobytes()] = (least, most, bounds.is_sure)
        return known

    def _known_singles(self, contrasts: Floats, white: Floats) -> Bounds | None:
        """Return the bounds for the whitened contrasts, if the first pass gave them for all."""
        if not 0 < contrasts.shape[1] <= len(self._singles):
            return None
        known = [self._singles.get(contrast.tobytes()) for contrast in contrasts.T]
        if None in known:
            return None
        least, most, is_sure = np.array(known).T
        # Whitening only rescales a single contrast, and the sum over pairs grows as the fourth power of its length.
        growth = np.square(white).sum(axis=0) / np.square(contrasts).sum(axis=0)
        return Bounds(least, most, bool(is_sure.all())).scaled(np.square(growth))

    def _known_shrunk(self, white: Floats) -> JointSums | None:
        """Return the shrunk F's sums for a whitened set of contrasts, if the first pass gave them."""
        for contrasts, _, sums in self.answers:
            if isinstance(sums, JointSums) and _distance(contrasts, white) <= _SAME:
                return sums
        return None

    def _known_hotelling(self, white: Floats) -> Bounds | None:
        """Return the bounds for a whitened set of contrasts, if the first pass gave them for nearly the same set.

        The sum is half the expected squared distance of the estimated variance D from its mean. For the contrasts CT,
        D becomes T′DT. So the sum changes by a factor between the fourth powers of T's extreme singular values.
        """
        for contrasts, test, bounds in self.answers:
            if test is TestKind.HOTELLING and isinstance(bounds, Bounds) and _distance(contrasts, white) <= _NEAR:
                change = np.linalg.lstsq(contrasts, white, rcond=None)[0]
                if _distance(contrasts @ change, white) <= _SAME:
                    stretches = np.linalg.svd(change, compute_uv=False)
                    least = bounds.least * stretches.min() ** 4
                    most = bounds.most * stretches.max() ** 4
                    return Bounds(least, most, bounds.is_sure)
        return None


def _distance(first: Floats, second: Floats) -> float:
    """Return the largest difference between two sets of contrasts, relative to their size."""
    if first.shape != second.shape:
        return np.inf
    return float(np.abs(first - second).max() / np.abs(second).max())
