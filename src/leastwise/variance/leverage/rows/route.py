"""The route for independent rows: what each pass is asked for, and which way a sum over pairs is taken."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.kernels.mapped_rows import FULL_LEVERAGE, MappedRows
from leastwise.variance.covariance import Contrasts
from leastwise.variance.degrees import JointSums
from leastwise.variance.directions import span_of, whitened
from leastwise.variance.leverage import pair_sums
from leastwise.variance.leverage.route import Answer, Bounds, Correction, FirstPass, TestKind
from leastwise.variance.leverage.rows.bounds import RowTotals, row_bounds, row_envelope, row_totals
from leastwise.variance.leverage.rows.gathered_rows import sums_by_gathering
from leastwise.variance.leverage.rows.hat import hat_of
from leastwise.variance.leverage.rows.influence import influence_meat
from leastwise.variance.leverage.rows.joint import joint_sums_by_row
from leastwise.variance.leverage.rows.product_moments import ProductMoments, count_numerators
from leastwise.variance.scores import Scores

_AS_NORMAL = 1213  # degrees of freedom, from which a critical value is within 0.1% of any with more
# How far an eigenvalue of Ψ / 2 may lie above their mean. That moves the shrunk F by at most 8 times this share.
_EVEN_LEVERAGE = 1.25e-4
_UNDAMPED = 0.25  # a leverage up to which the shrunk F neither damps an estimate nor warns of it
_SETTING_UP = 1e7  # the flops that take as long as gathering the rows of a small sample


class RowRoute:
    """The sums over single rows of a fit with no absorbed effects."""

    def __init__(self, correction: Correction) -> None:
        self._correction = correction
        self._scores = correction.scores.least_squares
        self._sample = correction.scores.sample
        self._hat = hat_of(self._scores, correction.is_sampled)
        self._moments = ProductMoments(self._sample, self._hat, correction.power)
        self._is_always_exact = correction.is_always_exact
        # The kernel knows no sampling weights, and does not give the mean that a calibration needs.
        self._uses_kernel = not (correction.is_sampled or correction.is_calibrated)
        self._largest_leverage = 1.0  # among the rows that are seen, once the first pass is made

    # The first pass

    def first_pass(self, asked: Contrasts) -> FirstPass:
        """Return the meat, and in a large sample the bounds for the contrasts that were asked."""
        correction = self._correction
        if not correction.with_df or self._is_always_exact:
            asked = Contrasts.none(self._scores.k)
        joint, totals = self._first_totals(asked)
        meat = totals.meat
        if correction.scores.influence:
            meat = influence_meat(self._sample, self._hat, correction.scores.influence, correction.power)

        leverage_one = None
        hidden = None
        lone: list[int] = []
        self._largest_leverage = max(totals.largest_leverages)
        if self._largest_leverage >= FULL_LEVERAGE:
            leverage_one, lone, self._largest_leverage = _rows_of_leverage_one(self._scores)
        if leverage_one is not None:
            hidden = leverage_one @ (leverage_one.T @ self._hat.loading_gram)
        return FirstPass(
            meat=meat,
            mean=totals.mean if correction.needs_mean else None,
            leverage_one=leverage_one,
            hidden=hidden,
            lone=lone,
            groups=self._sample.row_counts.rows,
            effective_groups=np.empty(0),
            answers=self._first_answers(asked, joint, totals.bounds, are_all_seen=leverage_one is None),
        )

    def _first_totals(self, asked: Contrasts) -> tuple[Floats, RowTotals]:
        """Make the first pass. Return the set of contrasts that it took together, and its totals."""
        if self._uses_kernel:
            # The kernel can take only the last axes together. `Satterthwaite` checks if those are the set it wants.
            k = self._scores.k
            first_joint = k - asked.joint.shape[1]
            return np.eye(k)[:, first_joint:], self._totals_by_kernel(self._scores, asked.singles, first_joint)
        joint = whitened(asked.joint, self._hat.loading_gram, jointly=True)
        summarise = partial(row_totals, self._hat, self._correction.power, asked.singles, joint)
        return joint, RowTotals(*self._hat.total(self._sample, summarise))

    def _totals_by_kernel(self, scores: Scores, singles: Floats, first_joint: int) -> RowTotals:
        """Make a pass by the kernel, whose joint test is of the axes from `first_joint` on."""
        sandwich = scores.sandwich(round(2 * self._correction.power), singles, first_joint)
        return RowTotals(sandwich.meat, None, bounds=sandwich.fourth[:, None], largest_leverages=[sandwich.leverage])

    def _both_bounds(self, table: Floats) -> Bounds:
        """Return the bounds in some rows of a pass's table, which is laid out as in `RowTotals`."""
        most = table[:, -1]
        if self._uses_kernel:
            # It gives no lower bound. But a row's term in that is 1 − h times its term in the upper one.
            return Bounds(most * (1 - self._largest_leverage), most)
        return Bounds(table[:, 0], most)

    def _first_answers(self, asked: Contrasts, joint: Floats, table: Floats, are_all_seen: bool) -> list[Answer]:
        """Return what the first pass's table of bounds says of the single contrasts, and of the set `joint`."""
        answers = [Answer(asked.singles, TestKind.SINGLE, self._both_bounds(table[:-1]))]
        joint_bounds = self._both_bounds(table[-1:])
        q = joint.shape[1]
        if q == 1 and np.array_equal(joint, asked.joint):
            answers.append(Answer(joint, TestKind.SINGLE, joint_bounds))
        elif joint.size:
            answers.append(Answer(joint, TestKind.HOTELLING, joint_bounds))
            shrunk_sums = self._shrunk_from_hotelling(q, joint_bounds) if asked.shrunk and are_all_seen else None
            if shrunk_sums is not None:
                answers.append(Answer(joint, TestKind.SHRUNK, shrunk_sums))
        return answers

    def _shrunk_from_hotelling(self, q: int, bounds: Bounds) -> JointSums | None:
        """Return the shrunk F's sums from the bounds on Hotelling's, or None if the shape of its noise Ψ could matter.

        The eigenvalues of Ψ / 2 add up to the diagonal part. Without sampling weights, none passes the largest
        leverage. If they must all be near their mean, Ψ is taken to be a multiple of I, which spares a pass.
        """
        least = float(bounds.least[0])
        most = float(bounds.most[0])
        diagonal_part = most if self._uses_kernel else least
        largest_eigenvalue = min(diagonal_part, self._largest_leverage) if self._uses_kernel else diagonal_part
        if largest_eigenvalue - diagonal_part / q > _EVEN_LEVERAGE or self._largest_leverage > _UNDAMPED:
            return None
        noise = 2 * diagonal_part / q * np.eye(q)
        return JointSums(noise, inflation=np.eye(q), seen=np.eye(q), least=least, most=most)

    # Bounds for further contrasts

    def bounds(self, contrasts: Floats, test: TestKind) -> Bounds:
        """Return bounds on the sums over pairs, or in a small sample the sums themselves."""
        sums = self.exact(contrasts, test) if self._is_always_exact else None
        if sums is not None:
            return Bounds(sums, sums)
        k, q = contrasts.shape
        if q > k:
            return Bounds(np.zeros(q), self._from_envelope(contrasts))
        no_contrasts = contrasts[:, :0]
        if test is TestKind.SINGLE:
            return self._both_bounds(self._table_of_bounds(contrasts, no_contrasts)[:-1])
        return self._both_bounds(self._table_of_bounds(no_contrasts, contrasts)[-1:])

    def _table_of_bounds(self, singles: Floats, joint: Floats) -> Floats:
        """Make a pass for the bounds of some single contrasts or of one set, and return the table of `RowTotals`."""
        if not self._uses_kernel:
            return self._hat.total(self._sample, partial(row_bounds, self._hat, self._correction.power, singles, joint))
        k, q = joint.shape
        if not q:
            return self._totals_by_kernel(self._scores, singles, first_joint=0).bounds
        axes = np.linalg.qr(joint, mode="complete").Q[:, ::-1]  # of which the last q span the set
        return self._totals_by_kernel(self._scores.rotated(axes), singles, first_joint=k - q).bounds

    def _from_envelope(self, contrasts: Floats) -> Floats:
        """Return upper bounds for very many single contrasts, by one pass at most."""
        if self._uses_kernel:
            # One bound may serve all. The envelope is at most h / (1 − h) times I for the largest leverage h, and if
            # that is a tenth of what is needed, the envelope's pass is spared.
            common_bound = self._largest_leverage / (1 - self._largest_leverage)
            if common_bound > 0.1 / _AS_NORMAL:
                common_bound = float(np.linalg.eigvalsh(self._envelope)[-1])
            if common_bound < 1 / _AS_NORMAL:
                return np.full(contrasts.shape[1], common_bound)
        squared_lengths = np.square(self._hat.in_coordinates(contrasts)).sum(axis=0)
        return np.einsum("ij,ij->j", self._envelope @ contrasts, contrasts) * squared_lengths

    @cached_property
    def _envelope(self) -> Floats:
        """The k × k matrix E for which the sum of every contrast c is at most |Kc|² c′Ec."""
        return self._hat.total(self._sample, partial(row_envelope, self._hat, self._correction.power))

    # Exact sums

    def exact(self, contrasts: Floats, test: TestKind) -> Floats | None:
        """Return the sums over pairs, or None if they would take too long."""
        if test is TestKind.SHRUNK:
            return np.array([self.joint_sums(contrasts).most])
        by_products = self.prefers_products(contrasts.shape[1], test)
        if by_products is None:
            return None
        z_contrasts = self._hat.in_coordinates(contrasts)
        if by_products:
            return self._moments.sums(z_contrasts, test)
        return sums_by_gathering(self._correction, self._hat, z_contrasts, test)

    def prefers_products(self, q: int, test: TestKind) -> bool | None:
        """Say whether moments of products are quicker than gathering the rows, or None if both would take too long."""
        by_gathering = self._flops_by_gathering(q, test)
        by_products = self._moments.flops(q, test)
        if by_gathering == by_products == np.inf and not self._is_always_exact:
            return None
        return by_products <= by_gathering

    def _flops_by_gathering(self, q: int, test: TestKind) -> float:
        """Return about what the sums for q contrasts cost from gathered rows, or infinity if that is too much."""
        rows = float(self._sample.row_counts.rows)
        width = self._hat.width
        tests = count_numerators(q, test)
        # A contrast's shares add up to about 1, so it has at most about 1 / floor heavy rows.
        heavy_rows = min(rows, q / max(self._correction.floor, 1e-300))
        for_the_pass = rows * (width + q) * (width + 100)
        flops = _SETTING_UP + pair_sums.flops(heavy_rows, width, tests, 1) + for_the_pass
        if heavy_rows * (width + tests) > pair_sums.MOST_VALUES or flops > pair_sums.MOST_FLOPS:
            return np.inf
        return flops

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums, which one pass gives exactly."""
        return joint_sums_by_row(self._sample, self._hat, contrasts)


def _rows_of_leverage_one(scores: Scores) -> tuple[Floats | None, list[int], float]:
    """Return the directions of leverage one, the positions of their rows, and the largest leverage among the rest."""
    largest_leverages, lone_rows = scores.sample.total(partial(_lone_rows, scores.rows))
    largest_leverage = max(largest_leverages)
    if not lone_rows:
        return None, [], largest_leverage
    positions, directions = zip(*lone_rows, strict=True)
    return span_of(np.array(directions).T), list(positions), largest_leverage


def _lone_rows(rows: Callable[[Block], MappedRows], block: Block) -> tuple[list[float], list[tuple[int, Floats]]]:
    """Return a block's largest leverage below 1, in a list, and the position and the q of each row of leverage one."""
    q = kernels.transform(rows(block))[:-1]
    leverages = np.einsum("ij,ij->j", q, q)
    is_lone = leverages >= FULL_LEVERAGE
    lone_rows = zip(block.rows.positions[is_lone].tolist(), q.T[is_lone], strict=True)
    return [leverages[~is_lone].max(initial=0.0)], list(lone_rows)
