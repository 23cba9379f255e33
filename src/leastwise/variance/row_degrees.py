"""Degrees of freedom for HC2, with no n × n matrix.

For a contrast c of length 1, let wᵢ = (qᵢ′c)² / (1 − hᵢ) and M = I − QQ′. Bell and McCaffrey (2002) match two moments
of the variance estimate under equal variances, which gives 1 / df = Σᵢⱼ wᵢ wⱼ Mᵢⱼ². That sum lies between Σ (qᵢ′c)⁴
and Σ (qᵢ′c)⁴ / (1 − hᵢ), so with many rows the bound is as good as the sum. Tipton and Pustejovsky (2015) extend it to
several contrasts, which gives Hotelling's η as a sum of terms of the same form.

The jackknife has (1 − hᵢ)² in wᵢ, and sampling weights have another M. Their contrasts are scaled so that Σ wᵢ Mᵢᵢ = 1,
and the upper bound is Σ wᵢ² (M²)ᵢᵢ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels.linear import FULL_LEVERAGE
from leastwise.variance.covariance import Contrasts, Freedom, close_enough, whitened
from leastwise.variance.hat import Hat, Measured
from leastwise.variance.joint_sums import JointSums
from leastwise.variance.row_joint import joint_sums_by_row
from leastwise.variance.row_pairs import RowPairs, flops
from leastwise.variance.scores import Scores
from leastwise.variance.squares import Squares, upper_pairs

EXACT_ROWS, EXACT_TERMS = 10_000, 50
_AFFORDABLE_FLOPS = 2e10
_AFFORDABLE_VALUES = 4e6
_SETTING_UP = 1e7  # flops
_AS_NORMAL = 1213  # degrees of freedom, from which a critical value is within 0.1% of any with more
_PIECE = 1 << 16
_EVEN_LEVERAGE = 1.25e-4  # moves the shrunk F by at most 8 times as large a share of itself
_WHITE = 1e-5  # how far apart the variances of contrasts may be that count as whitened


def is_small(scores: Scores) -> bool:
    return scores.sample.census.rows <= EXACT_ROWS and scores.k <= EXACT_TERMS


def _pair_sums(
    sample: Sample, hat: Hat, squares: Squares, power: int, features: Callable[[Floats], Floats] | None, count: int
) -> Floats:
    """Σᵢⱼ wᵢ wⱼ Mᵢⱼ² with w = f / (1 − h)^power, for each of `count` features f of z.

    Without features, it is the matrix of such sums for each pair of the products of z.
    """
    step = max(_PIECE // max(squares.size, count), 256)

    def inner(a: Floats, b: Floats) -> Floats:
        product: Floats = np.einsum("ij,ij->i", a, b) if features else a @ b.T
        return product

    def summarise(block: Block) -> tuple[Floats, Floats, list[Floats]]:
        z = kernels.transform(rows := hat.rows(block))[:-1]
        leverage, high = hat.leverage(z), []
        # Near leverage 1 the two sums below would cancel. At most 2k rows are there, and they go pair by pair.
        if not (low := leverage <= 0.5).all():
            high = [z[:, ~low & (leverage < FULL_LEVERAGE)]]
        inflation = low / (1 - leverage * low) ** power
        once = inflation if block.counts is None else inflation * block.counts
        twice = once * inflation * (1 - 2 * leverage * low)
        if not features:
            return *squares.grams(rows, z, twice, once), high
        own, spread = np.zeros(count), np.zeros((count, squares.size))
        for piece in (slice(start, start + step) for start in range(0, block.rows.size, step)):
            own += np.square(values := features(z[:, piece])) @ twice[piece]
            spread += (values * once[piece]) @ squares.products(z[:, piece]).T
        return own, spread, high

    own, spread, high = sample.total(summarise)
    total = own + inner(through := squares.through_hat(spread), spread)
    if high:
        z = np.hstack(high)
        annihilator = np.eye(z.shape[1]) - z.T @ hat.signed(z)
        w = (features or squares.products)(z) / annihilator.diagonal() ** power
        across = inner(w @ squares.products(z).T, through)
        total += across + across.T + inner(w @ annihilator**2, w)
    return total


def bounding(hat: Hat, power: int, rows: Measured) -> tuple[Floats, Floats, float]:
    """1 − h; what each row's (z′c)⁴ is multiplied by in the upper bound; and the most of that which may be too much.

    A row of leverage 1 has infinite room, and so no weight.
    """
    room = 1 - rows.leverage
    squared = room if hat.signs is None else room - rows.leverage + hat.reach * rows.lengths
    if rows.leverage.max() >= FULL_LEVERAGE:
        seen = rows.leverage < FULL_LEVERAGE
        room, squared = np.where(seen, room, np.inf), np.where(seen, squared, 1.0)
    weight = squared / np.square(room)
    slack = 1 - 1 / max(weight.max(), 1.0)
    if power > 1:
        weight /= np.square(room)
    return room, weight if rows.counts is None else weight * rows.counts, slack


def fourth_moments(loaded: Floats, weight: Floats, singles: Floats, joint: Floats) -> Floats:
    """The upper bound for each single contrast, and last for the joint ones."""
    squares = np.hstack([singles, joint]).T @ loaded
    squares *= squares
    together, squares = squares[singles.shape[1] :].sum(axis=0), squares[: singles.shape[1]]
    squares *= squares
    return np.append(squares @ weight, np.square(together) @ weight)


class Known(NamedTuple):
    """Upper bounds that came with the sandwich."""

    asked: Contrasts
    bounds: Floats  # for each single contrast, and last for the joint ones
    guess: Floats  # the joint ones as they were whitened for that, before the estimate's mean was known
    slack: float | None = None  # the share by which the bounds may be too large, if that is not the largest leverage


@dataclass(frozen=True, eq=False)
class RowDegrees:
    scores: Scores
    hat: Hat
    power: int
    leverage: float  # the largest, rows of leverage 1 apart
    expected: Floats | None  # the mean of the variance estimate, where that is not I
    unseen: Floats | None  # the part of it that a pooled variance stands in for
    known: Known | None

    def single(self, contrasts: Floats) -> Freedom:
        count = contrasts.shape[1]
        if count > self.scores.k and self._common:
            return Freedom(np.full(count, self._common), np.zeros(count, dtype=bool))
        known = self.known if self.known and np.array_equal(self.known.asked.singles, contrasts) else None
        contrasts = self._whitened(contrasts, jointly=False)
        inward, pooled = self.hat.inward(contrasts), np.zeros(count)
        if self.unseen is not None:
            share = np.einsum("ij,ij->j", self.unseen @ contrasts, contrasts)
            pooled = share * (2 - share) / self.scores.df_residual
        few = self.scores.sample.census.rows <= EXACT_ROWS  # for a bound on many contrasts to be close
        if is_small(self.scores) or (few and count > self.scores.k and self._affordable(count)):
            return Freedom(1 / (self._exact(inward) + pooled), np.zeros(count, dtype=bool))
        if count > self.scores.k:
            bound, slack = np.einsum("ij,ij->j", self._envelope @ contrasts, contrasts) * (inward**2).sum(axis=0), 1.0
        elif known:
            growth = (contrasts**2).sum(axis=0) / (known.asked.singles**2).sum(axis=0)
            bound, slack = known.bounds[:-1] * growth**2, known.slack or self.leverage
        else:
            bound, slack = self._bounds(contrasts, jointly=False)
        most = self.scores.df_residual
        df = np.clip(1 / (bound + pooled), 1, most)
        loose = ~close_enough(df, df / np.maximum(1 - slack, df / most))
        if loose.any() and self._affordable(int(loose.sum())):
            df[loose] = 1 / (self._exact(inward[:, loose]) + pooled[loose])
            loose[:] = False
        return Freedom(df, loose)

    def joint(self, contrasts: Floats) -> Freedom:
        q = contrasts.shape[1]
        known = self.known if self.known and np.array_equal(self.known.asked.joint, contrasts) else None
        contrasts = self._whitened(contrasts, jointly=True)
        inward, count, pooled = self.hat.inward(contrasts), q * (q + 1) // 2, 0.0
        if self.unseen is not None:
            share = contrasts.T @ self.unseen @ contrasts
            pooled = (2 * share.trace() - (share**2).sum()) / self.scores.df_residual
        if not is_small(self.scores):
            means: Floats = np.ones(1)
            if known and self.expected is not None:
                means = np.linalg.eigvalsh(known.guess.T @ self._mean @ known.guess).astype(np.float64)
            if known and means[-1] < (1 + _WHITE) * means[0]:
                bound, slack = known.bounds[-1:] / means[0] ** 2, known.slack or self.leverage
            else:
                bound, slack = self._bounds(contrasts, jointly=True)
            low = count / (bound + pooled)
            close = close_enough(low, low / max(1 - slack, 1e-9), q)
            if close.all() or not self._affordable(count):
                return Freedom(low, ~close)
        if self._pairs_are_quicker(q, self._flops(count if self._squares.size >= 2 * count else None)):
            total = self._row_pairs.joint(inward)[0]
        elif self._squares.size < 2 * count or "_quartic" in vars(self):
            total = (self._quartic * self._squares.form(inward)).sum()
        else:
            own = Squares(*upper_pairs(q))
            total = own.through_hat(self._pair_sums(lambda rows: own.products(inward.T @ rows), count)).sum()
        return Freedom(np.array([count / (total + pooled)]), np.zeros(1, dtype=bool))

    @property
    def working(self) -> Floats | None:
        return None if self.expected is None else self._mean

    def joint_sums(self, contrasts: Floats) -> JointSums:
        sums = self._slight_sums(contrasts) or joint_sums_by_row(self.scores.sample, self.hat, contrasts)
        return sums if self.unseen is None else sums.with_pooled(self.scores.df_residual)

    def _slight_sums(self, contrasts: Floats) -> JointSums | None:
        """Return sums that need no pass, where no row has enough leverage for the exact ones to matter.

        No eigenvalue of Ψ passes twice the largest leverage, and they add up to twice the sandwich's fourth moment.
        """
        known, q = self.known, contrasts.shape[1]
        if is_small(self.scores) or not known or self.expected is not None or self.unseen is not None:
            return None
        fourth = float(known.bounds[-1])
        if not np.array_equal(known.asked.joint, contrasts) or self.leverage - fourth / q > _EVEN_LEVERAGE:
            return None
        least = fourth * (1 - self.leverage)
        return JointSums(2 * fourth / q * np.eye(q), np.eye(q), np.eye(q), least, fourth)

    @property
    def _mean(self) -> Floats:
        assert self.expected is not None
        return self.expected + (0 if self.unseen is None else self.unseen)

    def _whitened(self, contrasts: Floats, jointly: bool) -> Floats:
        return contrasts if self.expected is None else whitened(contrasts, self._mean, jointly)

    def _pair_sums(self, features: Callable[[Floats], Floats] | None, count: int) -> Floats:
        return _pair_sums(self.scores.sample, self.hat, self._squares, self.power, features, count)

    def _bounds(self, contrasts: Floats, jointly: bool) -> tuple[Floats, float]:
        """Upper bounds on the sums, and the share by which they may be too large."""
        hat, power, (k, q), sample = self.hat, self.power, contrasts.shape, self.scores.sample
        if self.expected is None and not jointly:
            return self.scores.sandwich(1, contrasts, 0).fourth[:-1], self.leverage
        if self.expected is None:
            # Rotate the contrasts to the end of the basis, where the kernel sums their squares.
            rotated = self.scores.rotated(np.linalg.qr(contrasts, mode="complete")[0][:, ::-1])
            return rotated.sandwich(1, contrasts[:, :0], k - q).fourth, self.leverage
        asked = Contrasts(contrasts[:, :0], contrasts) if jointly else Contrasts(contrasts, contrasts[:, :0])

        def summarise(rows: Measured) -> tuple[Floats, list[float]]:
            _, weight, slack = bounding(hat, power, rows)
            return fourth_moments(rows.loaded[:-1], weight, asked.singles, asked.joint), [slack]

        bounds, slacks = hat.total(sample, summarise)
        return bounds if jointly else bounds[:-1], max(slacks)

    def _affordable(self, count: int) -> bool:
        pairs = self._squares.size
        features = min(count, pairs)
        # Forming the products of q costs about as much as 40 features do at BLAS's speed.
        work = self.scores.sample.census.rows * pairs * (features + 40)
        return work <= _AFFORDABLE_FLOPS and pairs * features <= _AFFORDABLE_VALUES

    def _flops(self, features: int | None) -> float:
        """About what the moments cost, for so many features or for the quartic."""
        squares, rows = self._squares, self.scores.sample.census.rows
        mapping = 0 if squares.change is None else squares.size**2 * (2 * (features or squares.size) + 200)
        if features is None:
            return (
                mapping
                + 2 * squares.size**3
                + rows * (squares.size * (2 * squares.size + 200) if squares.lookup is None else 10_000)
            )
        return mapping + rows * squares.size * (2 * features + 200)

    def _pairs_are_quicker(self, features: int, otherwise: float) -> bool:
        pairs = flops(self.scores.sample.census.rows, self.hat.width, features) + _SETTING_UP
        return pairs < otherwise and "_quartic" not in vars(self)

    @cached_property
    def _row_pairs(self) -> RowPairs:
        return RowPairs.of(self.scores.sample, self.hat, self.power)

    def _exact(self, contrasts: Floats) -> Floats:
        pairs, count = self._squares.size, contrasts.shape[1]
        quartic, own = self._flops(None), self._flops(count)
        if self._pairs_are_quicker(count, min(quartic, own) / 2):
            return self._row_pairs.single(contrasts)
        if own < quartic and count < pairs and "_quartic" not in vars(self):
            return self._pair_sums(lambda z: (contrasts.T @ z) ** 2, count)
        step = _PIECE // pairs + 1
        packed = (self._squares.weights(contrasts[:, start : start + step]) for start in range(0, count, step))
        return np.concatenate([np.einsum("ij,ij->j", self._quartic @ part, part) for part in packed])

    @cached_property
    def _common(self) -> float | None:
        """A bound for every contrast, if it is so high that their own could not matter."""
        if self.expected is not None or self.unseen is not None or self.scores.sample.census.rows <= EXACT_ROWS:
            return None
        # The envelope is at most h / (1 − h) times I, which saves its pass where that is ten times as close as need be.
        if (least := 1 / self.leverage - 1) < 10 * _AS_NORMAL:
            least = float(1 / np.linalg.eigvalsh(self._envelope)[-1])
        return min(least, self.scores.df_residual) if least > _AS_NORMAL else None

    @cached_property
    def _squares(self) -> Squares:
        return Squares.of(self.scores.sample, self.hat)

    @cached_property
    def _quartic(self) -> Floats:
        """1 / df as a quadratic form in the products of c, for many contrasts at the price of one pass."""
        return self._pair_sums(None, self._squares.size)

    @cached_property
    def _envelope(self) -> Floats:
        """K such that 1 / df ≤ |c|² c′Kc for every contrast, because (z′c)² ≤ |z|² |c|²."""
        hat, power = self.hat, self.power

        def summarise(rows: Measured) -> Floats:
            loaded = rows.loaded[:-1]
            envelope: Floats = (loaded * (bounding(hat, power, rows)[1] * rows.lengths)) @ loaded.T
            return envelope

        return hat.total(self.scores.sample, summarise)
