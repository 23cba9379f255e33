"""The route for independent rows, with no n × n matrix.

For a contrast c, let wᵢ = (zᵢ′c)² / (1 − hᵢ)^(2 power) and M = I − H. The sum over pairs is Σᵢⱼ wᵢ wⱼ Mᵢⱼ². It is at
least Σ wᵢ² Mᵢᵢ² and at most Σ wᵢ² (M²)ᵢᵢ, so with many rows the bound is as good as the sum.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows
from leastwise.variance.covariance import Contrasts
from leastwise.variance.degrees import JointSums
from leastwise.variance.directions import span_of, whitened
from leastwise.variance.leverage import pair_sums
from leastwise.variance.leverage.pair_sums import PairPoints, Tier, between_groups, row_multipliers
from leastwise.variance.leverage.route import Answer, Bounds, Correction, FirstPass, TestKind
from leastwise.variance.leverage.rows.hat import Hat, Measured, hat_of, influence_meat
from leastwise.variance.leverage.rows.joint import joint_sums_by_row
from leastwise.variance.leverage.rows.products import Products
from leastwise.variance.scores import Scores

_AS_NORMAL = 1213  # degrees of freedom, from which a critical value is within 0.1% of any with more
_EVEN_LEVERAGE = 1.25e-4  # moves the shrunk F by at most 8 times as large a share of itself
_UNDAMPED = 0.25  # a leverage up to which the shrunk F neither damps an estimate nor warns of it
_SETTING_UP = 1e7  # flops that take as long as gathering the rows of a small sample


def _bound_weights(hat: Hat, power: float, rows: Measured) -> tuple[Floats, Floats, Floats]:
    """Return 1 − h, and what each row's (z′c)⁴ is multiplied by in the lower and in the upper bound.

    A row of leverage 1 has infinite room, and so no weight.
    """
    room = 1 - rows.leverage
    squared = room if hat.signs is None else room - rows.leverage + hat.reach * rows.lengths  # (M²)ᵢᵢ, or more
    is_seen = rows.leverage < FULL_LEVERAGE
    if not is_seen.all():
        room = np.where(is_seen, room, np.inf)
    lower = is_seen.astype(np.float64) if rows.counts is None else is_seen * rows.counts
    if power > 0.5:
        lower = lower / np.square(room)
    return room, lower, lower * squared / np.square(room)


def _fourth_moments(loaded: Floats, weights: Floats, singles: Floats, joint: Floats) -> Floats:
    """Return Σ weight (z′c)⁴ for each single contrast and last for the joint ones, with a column for each weight."""
    squares = np.hstack([singles, joint]).T @ loaded
    squares *= squares
    together = squares[singles.shape[1] :].sum(axis=0)
    alone = squares[: singles.shape[1]]
    alone *= alone
    return np.vstack([alone @ weights.T, np.square(together) @ weights.T])


class _Sums(NamedTuple):
    """What the first pass adds up."""

    meat: Floats
    mean: Floats | None
    bounds: Floats  # the lower and the upper one, for each single contrast and last for the joint ones
    leverages: list[float]  # of which the largest is that of all rows


def _summarise(hat: Hat, power: float, singles: Floats, joint: Floats, rows: Measured) -> _Sums:
    """Return some rows' part of the first pass, for the cases that the fused kernel does not take."""
    room, *weights = _bound_weights(hat, power, rows)
    loaded, residuals = rows.loaded[:-1], rows.loaded[-1]
    in_mean = np.isfinite(room) * (1.0 if rows.counts is None else rows.counts) / room ** round(2 * power - 1)
    return _Sums(
        meat=kernels.gram(MappedRows.of(loaded, np.sqrt(in_mean / room) * residuals)),
        mean=kernels.gram(MappedRows.of(loaded, np.sqrt(in_mean))),
        bounds=_fourth_moments(loaded, np.array(weights), singles, joint),
        leverages=[rows.leverage.max()],
    )


def _rows_of_leverage_one(scores: Scores) -> tuple[Floats | None, list[int], float]:
    """Return the directions that lie in one row, those rows, and the largest leverage among the others."""
    rows = scores.rows

    def summarise(block: Block) -> tuple[list[float], list[tuple[int, Floats]]]:
        q = kernels.transform(rows(block))[:-1]
        leverage = np.einsum("ij,ij->j", q, q)
        is_full = leverage >= FULL_LEVERAGE
        lone = zip(block.rows.positions[is_full].tolist(), q.T[is_full], strict=True)
        return [leverage[~is_full].max(initial=0.0)], list(lone)

    largest, lone = scores.sample.total(summarise)
    if not lone:
        return None, [], max(largest)
    positions, directions = zip(*lone, strict=True)
    return span_of(np.array(directions).T), list(positions), max(largest)


def _heavy_rows(
    hat: Hat, power: float, contrasts: Floats, test: TestKind, floor: float, block: Block
) -> tuple[Floats, list[tuple[Floats, Floats, Floats]]]:
    """Return a block's own part of the sums. Then, for its rows that count: Z, the adjusted loadings and the copies."""
    z = kernels.transform(hat.rows(block))[:-1]
    room = 1 - hat.leverage(z)
    is_seen = room > 1 - FULL_LEVERAGE
    loadings = contrasts.T @ z * (is_seen * np.where(is_seen, room, 1.0) ** -power)
    shares = np.square(loadings)
    own = shares if test is TestKind.SINGLE else shares.sum(axis=0, keepdims=True)
    own_part = np.square(own) @ (np.square(room) * block.frequencies)
    if floor:
        is_heavy = shares.max(axis=0) * block.frequencies > floor
        return own_part, [(z[:, is_heavy], loadings[:, is_heavy], block.frequencies[is_heavy])]
    return own_part, [(z, loadings, block.frequencies)]


class RowRoute:
    """The sums over single rows of a fit with no absorbed effects."""

    def __init__(self, correction: Correction) -> None:
        self._correction = correction
        self._scores = correction.scores.least_squares
        self._sample = correction.scores.sample
        self._hat = hat_of(self._scores, correction.is_sampled)
        self._products = Products(self._sample, self._hat, correction.power)
        self._is_always_exact = correction.is_always_exact
        self._is_fused = not (correction.is_sampled or correction.is_calibrated)  # whether the kernel has the bounds
        self._largest_leverage = 1.0  # among the rows that the residuals see, once the first pass is made

    def first_pass(self, asked: Contrasts) -> FirstPass:
        """Return the meat, and in a large sample the bounds for the contrasts that were asked."""
        correction, scores, hat, k = self._correction, self._scores, self._hat, self._scores.k
        asked = asked if correction.with_df and not self._is_always_exact else Contrasts.none(k)
        singles = asked.singles
        if self._is_fused:
            joint = np.eye(k)[:, k - asked.joint.shape[1] :]  # The kernel takes the last axes together.
            sums = self._fused(scores, singles, k - joint.shape[1])
        else:
            joint = whitened(asked.joint, hat.outward(np.eye(hat.width)), jointly=True)
            sums = _Sums(*hat.total(self._sample, partial(_summarise, hat, correction.power, singles, joint)))
        meat = sums.meat
        if correction.scores.influence:
            meat = influence_meat(self._sample, hat, correction.scores.influence, correction.power)
        leverage_one, lone, hidden = None, list[int](), None
        self._largest_leverage = max(sums.leverages)
        if self._largest_leverage >= FULL_LEVERAGE:
            leverage_one, lone, self._largest_leverage = _rows_of_leverage_one(scores)
        if leverage_one is not None:
            hidden = leverage_one @ (leverage_one.T @ hat.outward(np.eye(hat.width)))
        least, most = self._completed(sums.bounds)
        answers = [Answer(singles, TestKind.SINGLE, Bounds(least[:-1], most[:-1]))]
        if joint.shape[1] == 1 and np.array_equal(joint, asked.joint):
            answers.append(Answer(joint, TestKind.SINGLE, Bounds(least[-1:], most[-1:])))
        elif joint.size:
            answers.append(Answer(joint, TestKind.HOTELLING, Bounds(least[-1:], most[-1:])))
            if (
                asked.shrunk
                and leverage_one is None
                and (slight := self._slight_sums(joint.shape[1], least[-1], most[-1]))
            ):
                answers.append(Answer(joint, TestKind.SHRUNK, slight))
        mean = sums.mean if correction.needs_mean else None
        return FirstPass(meat, mean, leverage_one, hidden, lone, self._sample.row_counts.rows, np.empty(0), answers)

    def _fused(self, scores: Scores, singles: Floats, first_joint: int) -> _Sums:
        """Make a pass by the kernel, which gives only the upper bounds."""
        meat, fourth, leverage = scores.sandwich(round(2 * self._correction.power), singles, first_joint)
        return _Sums(meat, None, fourth[:, None], [leverage])

    def _completed(self, bounds: Floats) -> tuple[Floats, Floats]:
        """Return the lower and the upper bounds from a pass. The kernel's differ by at most the largest leverage."""
        most = bounds[:, -1]
        return most * (1 - self._largest_leverage) if self._is_fused else bounds[:, 0], most

    def _slight_sums(self, q: int, least: float, most: float) -> JointSums | None:
        """Return the shrunk F's sums from the bounds on Hotelling's, where the shape of Ψ cannot matter.

        The eigenvalues of Ψ add up to twice the own part. Without weights, none passes twice the largest leverage.
        """
        own_part = most if self._is_fused else least
        largest = min(own_part, self._largest_leverage) if self._is_fused else own_part
        if largest - own_part / q > _EVEN_LEVERAGE or self._largest_leverage > _UNDAMPED:
            return None
        return JointSums(2 * own_part / q * np.eye(q), np.eye(q), np.eye(q), float(least), float(most))

    def bounds(self, contrasts: Floats, test: TestKind) -> Bounds:
        """Return bounds on the sums over pairs, or in a small sample the sums themselves."""
        hat, power, (k, q) = self._hat, self._correction.power, contrasts.shape
        if self._is_always_exact and (sums := self.exact(contrasts, test)) is not None:
            return Bounds(sums, sums)
        if q > k:
            return Bounds(np.zeros(q), self._from_envelope(contrasts))
        none = contrasts[:, :0]
        singles, joint = (contrasts, none) if test is TestKind.SINGLE else (none, contrasts)
        if not self._is_fused:
            bounds = hat.total(self._sample, partial(_bounds_alone, hat, power, singles, joint))
        elif test is TestKind.SINGLE:
            bounds = self._fused(self._scores, singles, 0).bounds
        else:  # The contrasts are rotated to the end of the basis.
            rotated = self._scores.rotated(np.linalg.qr(contrasts, mode="complete")[0][:, ::-1])
            bounds = self._fused(rotated, none, k - q).bounds
        return Bounds(*self._completed(bounds[:-1] if test is TestKind.SINGLE else bounds[-1:]))

    def _from_envelope(self, contrasts: Floats) -> Floats:
        """Return upper bounds for very many contrasts, by one pass at most."""
        if self._is_fused:
            # The envelope is at most h / (1 − h) times I, which saves its pass if that is ten times too close.
            common = self._largest_leverage / (1 - self._largest_leverage)
            if common > 0.1 / _AS_NORMAL:
                common = float(np.linalg.eigvalsh(self._envelope)[-1])
            if common < 1 / _AS_NORMAL:
                return np.full(contrasts.shape[1], common)
        inward = self._hat.inward(contrasts)
        return np.asarray(np.einsum("ij,ij->j", self._envelope @ contrasts, contrasts) * np.square(inward).sum(axis=0))

    @cached_property
    def _envelope(self) -> Floats:
        """K such that the sum is at most |c|² c′Kc for every contrast, because (z′c)² ≤ |z|² |c|²."""
        hat, power = self._hat, self._correction.power

        def summarise(rows: Measured) -> Floats:
            loaded = rows.loaded[:-1]
            return np.asarray((loaded * (_bound_weights(hat, power, rows)[2] * rows.lengths)) @ loaded.T)

        return hat.total(self._sample, summarise)

    def prefers_products(self, contrasts: int, test: TestKind) -> bool | None:
        """Say whether moments of products are quicker than gathering the rows, or None if both would take too long."""
        rows, width = float(self._sample.row_counts.rows), self._hat.width
        tests = contrasts if test is TestKind.SINGLE else contrasts * (contrasts + 1) // 2
        heavy = min(rows, contrasts / max(self._correction.floor, 1e-300))
        by_rows = _SETTING_UP + pair_sums.flops(heavy, width, tests, 1) + rows * (width + contrasts) * (width + 100)
        if heavy * (width + tests) > pair_sums.MOST_VALUES or by_rows > pair_sums.MOST_FLOPS:
            by_rows = np.inf
        by_products = self._products.flops(contrasts, test)
        return None if by_rows == by_products == np.inf and not self._is_always_exact else by_products <= by_rows

    def exact(self, contrasts: Floats, test: TestKind) -> Floats | None:
        """Return the sums over pairs, or None if they would take too long."""
        correction, hat = self._correction, self._hat
        if test is TestKind.SHRUNK:
            return np.array([self.joint_sums(contrasts).most])
        inward = hat.inward(contrasts)
        by_products = self.prefers_products(contrasts.shape[1], test)
        if by_products is None:
            return None
        if by_products:
            return self._products.sums(inward, test)
        own_part, parts = self._sample.total(
            partial(_heavy_rows, hat, correction.power, inward, test, correction.floor)
        )
        z, loadings, copies = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        features = np.ascontiguousarray((hat.paired(z) * np.sqrt(copies)).T)
        multipliers, weights = row_multipliers(loadings, test)
        points = PairPoints([Tier(None, features[None])], multipliers, hat.signs is not None, copies=copies)
        between = between_groups(points, own_part, self._sample.executor.threads)
        return np.asarray(own_part + (between if weights is None else between @ weights))

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, which one pass gives exactly."""
        return joint_sums_by_row(self._sample, self._hat, contrasts)


def _bounds_alone(hat: Hat, power: float, singles: Floats, joint: Floats, rows: Measured) -> Floats:
    """Return some rows' part of the bounds."""
    return _fourth_moments(rows.loaded[:-1], np.array(_bound_weights(hat, power, rows)[1:]), singles, joint)
