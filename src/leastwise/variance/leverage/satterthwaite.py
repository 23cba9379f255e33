"""Degrees of freedom from a route's sums over pairs: by its bounds where those are close, and else exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.variance.degrees import DegreesOfFreedom, JointSums, close_enough, is_tight
from leastwise.variance.directions import whitened
from leastwise.variance.leverage.route import Answer, Bounds, Route, Test

# How far the first pass's whitening of a set of contrasts may be from the true one, for its sums or bounds to serve.
_SAME, _NEAR = 1e-7, 1e-3


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Bell and McCaffrey's degrees of freedom for any contrasts of one fit, and their kin for joint tests."""

    route: Route
    answers: Sequence[Answer]  # that the first pass gave
    mean: Floats | None  # of the variance estimate under the working model, where that is not I
    pooled: Floats | None  # the part of the variance that the pooled one stands in for
    df_residual: int

    @cached_property
    def working(self) -> Floats | None:
        """The mean of the whole variance estimate, where that is not I."""
        return self.mean if self.mean is None or self.pooled is None else self.mean + self.pooled

    def single(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return the degrees of freedom of each column."""
        white = whitened(contrasts, self.working, jointly=False)
        bounds = self._known_singles(contrasts, white) or self.route.bounds(white, Test.SINGLE)
        pooled = np.zeros(contrasts.shape[1])
        if self.pooled is not None:
            share = np.einsum("ij,ij->j", self.pooled @ white, white)
            pooled = share * (2 - share) / self.df_residual
        df, is_loose = self._from_bounds(bounds, pooled, 1)
        if is_loose.any() and (sums := self.route.exact(white[:, is_loose], Test.SINGLE)) is not None:
            df[is_loose] = 1 / (sums + pooled[is_loose])
            is_loose[:] = False
        return DegreesOfFreedom(df, is_loose)

    def joint(self, contrasts: Floats) -> DegreesOfFreedom:
        """Return Hotelling's η for orthonormal columns together."""
        q = contrasts.shape[1]
        if q == 1:
            return self.single(contrasts)
        white = whitened(contrasts, self.working, jointly=True)
        bounds = self._known_hotelling(white) or self.route.bounds(white, Test.HOTELLING)
        pooled = np.zeros(1)
        if self.pooled is not None:
            share = white.T @ self.pooled @ white
            pooled += (2 * share.trace() - np.square(share).sum()) / self.df_residual
        eta, is_loose = self._from_bounds(bounds, pooled, q)
        if is_loose.any() and (sums := self.route.exact(white, Test.HOTELLING)) is not None:
            return DegreesOfFreedom(q * (q + 1) / 2 / (sums + pooled), ~is_loose)
        return DegreesOfFreedom(eta, is_loose)

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, for columns that are orthonormal under `working`."""
        sums = self._known_shrunk(contrasts) or self.route.joint_sums(contrasts)
        is_loose = sums.least < sums.most and not is_tight(sums.least, sums.most, contrasts.shape[1])
        if is_loose and (exact := self.route.exact(contrasts, Test.SHRUNK)) is not None:
            sums = sums.exactly(float(exact[0]))
        return sums if self.pooled is None else sums.with_pooled(self.df_residual)

    def _from_bounds(self, bounds: Bounds, pooled: Floats, q: int) -> DegreesOfFreedom:
        """Return the least degrees of freedom that the bounds allow, and where the most would matter."""
        entries = q * (q + 1) / 2
        low = entries / (np.maximum(bounds.most, bounds.least) + pooled)
        is_loose = bounds.least < bounds.most if bounds.is_sure else np.ones(len(low), np.bool_)
        if not is_loose.any():
            return DegreesOfFreedom(low, is_loose)
        low = np.clip(low, 1, self.df_residual if q == 1 else np.inf)
        least = np.maximum(bounds.least + pooled, 1 / self.df_residual) if bounds.is_sure else np.zeros(len(low))
        high = entries / np.maximum(least, 1e-300)
        return DegreesOfFreedom(low, is_loose & ~close_enough(low, high, q))

    @cached_property
    def _singles(self) -> dict[bytes, tuple[float, float, bool]]:
        """The first pass's bounds for each of its single contrasts."""
        known = {}
        for contrasts, test, bounds in self.answers:
            if test is Test.SINGLE and isinstance(bounds, Bounds):
                for contrast, least, most in zip(contrasts.T, bounds.least, bounds.most, strict=True):
                    known[contrast.tobytes()] = least, most, bounds.is_sure
        return known

    def _known_singles(self, contrasts: Floats, white: Floats) -> Bounds | None:
        """Return the bounds for the whitened contrasts, if the first pass gave them for all."""
        if not 0 < contrasts.shape[1] <= len(self._singles):
            return None
        known = [self._singles.get(contrast.tobytes()) for contrast in contrasts.T]
        if None in known:
            return None
        least, most, is_sure = np.array(known).T
        # The sum over pairs is of the fourth degree in the contrast.
        growth = np.square(white).sum(axis=0) / np.square(contrasts).sum(axis=0)
        return Bounds(least, most, bool(is_sure.all())).scaled(np.square(growth))

    def _known_shrunk(self, white: Floats) -> JointSums | None:
        """Return the shrunk F's sums for a whitened set of contrasts, if the first pass gave them."""
        for contrasts, _, sums in self.answers:
            if isinstance(sums, JointSums) and _distance(contrasts, white) <= _SAME:
                return sums
        return None

    def _known_hotelling(self, white: Floats) -> Bounds | None:
        """Return the bounds for a whitened set of contrasts, if the first pass gave them for nearly the same set."""
        for contrasts, test, bounds in self.answers:
            if test is Test.HOTELLING and isinstance(bounds, Bounds) and _distance(contrasts, white) <= _NEAR:
                change = np.linalg.lstsq(contrasts, white, rcond=None)[0]
                if _distance(contrasts @ change, white) <= _SAME:
                    stretches = np.linalg.svd(change, compute_uv=False)
                    return Bounds(bounds.least * stretches[-1] ** 4, bounds.most * stretches[0] ** 4, bounds.is_sure)
        return None


def _distance(first: Floats, second: Floats) -> float:
    """Return the largest difference between two sets of contrasts, relative to their size."""
    return float(np.abs(first - second).max() / np.abs(second).max()) if first.shape == second.shape else np.inf
