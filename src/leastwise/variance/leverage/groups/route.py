"""The route that adds up pieces of whole groups. It decides what is asked in which pass, and what is too much work."""

from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.progress import progress
from leastwise.variance.covariance import Contrasts
from leastwise.variance.degrees import JointSums
from leastwise.variance.directions import whitened
from leastwise.variance.leverage.groups.adjusted_pieces import AdjustedPieces
from leastwise.variance.leverage.groups.diagonal_sums import largest_lambda
from leastwise.variance.leverage.groups.questions import SLIGHT_NOISE, PairQuestion, ask, conclude
from leastwise.variance.leverage.groups.totals import sum_pieces
from leastwise.variance.leverage.pair_sums import MOST_FLOPS, MOST_VALUES, flops
from leastwise.variance.leverage.pieces.effects_hat import TINY
from leastwise.variance.leverage.pieces.piece import PieceSource
from leastwise.variance.leverage.route import Answer, Bounds, Correction, FirstPass, TestKind

# Up to so many rows and values of features, the adjusted pieces are kept for later contrasts.
KEPT_ROWS = 1 << 16
KEPT_VALUES = 1 << 22
_FEW_GROUPS = 300  # Among so few groups the bounds are seldom close.
_AT_ONCE = 1 << 19  # contrasts times values of features in one pass, where there are very many contrasts
_FLOPS_PER_VALUE = 300  # what a pass is taken to cost for each contrast and value of a feature
# The rows that are heavy in one contrast mostly are so in others too, so all have at most about so many times as many.
_HEAVY_IN_ANY = 4


class GroupRoute:
    """The sums over groups, from any source of pieces."""

    def __init__(self, correction: Correction, source: PieceSource) -> None:
        self._correction = correction
        self._source = source
        self._k = correction.scores.least_squares.k
        self._feature_values = source.feature_count * source.row_count
        are_kept = correction.is_small or (source.row_count <= KEPT_ROWS and self._feature_values <= KEPT_VALUES)
        self._pieces = AdjustedPieces(correction, source, are_kept)
        # Where bounds are unlikely to serve, the pairs between groups are summed at the first asking.
        self._expects_pairs = correction.is_small or correction.is_sampled or source.group_count <= _FEW_GROUPS

    def first_pass(self, asked: Contrasts) -> FirstPass:
        """Return the meat, and the sums for the contrasts that were asked unless the pieces will be at hand."""
        singles = asked.singles
        questions: list[PairQuestion] = []
        if self._correction.with_df and not self._pieces.are_kept:
            singles, questions = self._first_questions(asked)
        totals = sum_pieces(self._pieces, asked.singles, questions)
        meat = totals.meat
        influence = self._correction.scores.influence
        if influence and influence.residuals:
            meat = influence.bread @ meat @ influence.bread.T
        leverage_one = totals.leverage_one()
        replies = zip(questions, totals.replies, strict=True)
        return FirstPass(
            meat=meat,
            mean=totals.mean,
            leverage_one=leverage_one,
            hidden=None if leverage_one is None else totals.hidden,
            lone=[] if leverage_one is None else sorted(set(totals.lone)),
            groups=self._source.group_count,
            effective_groups=totals.effective_groups,
            answers=[self._first_answer(singles, question, reply) for question, reply in replies],
            is_approximate=totals.doubts is not None,
        )

    def bounds(self, contrasts: Floats, test: TestKind) -> Bounds:
        """Return bounds on the sums over pairs, or the sums themselves where the bounds would not serve."""
        if not self._are_too_many(contrasts):
            return self._ask_in_batches(contrasts, test, self._expects_pairs)
        # The sum is at most Σ Γ_g Λ_g, and the Γ_g add up to 1. It is least if they are all equal.
        most = self._largest_lambda * np.einsum("ij,ij->j", contrasts, contrasts)
        least = np.minimum(most, 1 / self._source.group_count)
        return Bounds(least, most, is_sure=not self._correction.is_sampled)

    def exact(self, contrasts: Floats, test: TestKind) -> Floats | None:
        """Return the sums over pairs, or None if they would take too long."""
        if self._expects_pairs:  # `bounds` has tried already.
            return None
        if not self._may_sum_pairs(min(contrasts.shape[1], 2 * self._k), test) or self._are_too_many(contrasts):
            return None
        bounds = self._ask_in_batches(contrasts, test, with_pairs=True)
        return bounds.most if np.array_equal(bounds.least, bounds.most) else None

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums."""
        sums = ask(self._pieces, self._question(contrasts, TestKind.SHRUNK, self._expects_pairs))
        assert isinstance(sums, JointSums)
        return sums

    def _first_questions(self, asked: Contrasts) -> tuple[Floats, list[PairQuestion]]:
        """Return all the single contrasts that were asked, and the questions for the first pass.

        The contrasts must be whitened by the estimate's mean, which is not known yet. Unless a part of the loadings is
        lost it is the source's `seen_gram` for HC2 and CR2. So that is used, and only those two ask about sets.
        """
        sets = [contrasts for contrasts in (*asked.later, asked.joint) if contrasts.size]
        sets_of_one = [contrasts for contrasts in sets if contrasts.shape[1] == 1]
        larger_sets = [contrasts for contrasts in sets if contrasts.shape[1] > 1]
        singles = np.hstack([asked.singles, *sets_of_one])
        mean = self._source.seen_gram
        questions = []
        if singles.size:
            white = whitened(singles, mean, jointly=False)
            questions.append(self._question(white, TestKind.SINGLE, self._expects_pairs))
        if self._correction.power < 1:
            test = TestKind.SHRUNK if asked.shrunk else TestKind.HOTELLING
            for contrasts in larger_sets:
                questions.append(self._question(whitened(contrasts, mean, jointly=True), test, self._expects_pairs))
        return singles, questions

    def _first_answer(self, singles: Floats, question: PairQuestion, reply: tuple[Any, list[Any]]) -> Answer:
        """Return a first pass's answer. Single contrasts go back to the lengths that they were asked with."""
        sums = conclude(self._pieces, question, reply)
        if question.test is TestKind.SINGLE and isinstance(sums, Bounds):
            # The sum over pairs is of the fourth degree in the contrast.
            growth = np.square(singles).sum(axis=0) / np.square(question.contrasts).sum(axis=0)
            return Answer(singles, TestKind.SINGLE, sums.scaled(np.square(growth)))
        return Answer(question.contrasts, question.test, sums)

    def _question(self, contrasts: Floats, test: TestKind, with_pairs: bool) -> PairQuestion:
        """Return the question about some whitened contrasts. It asks for the pairs only if they are within reach."""
        q = contrasts.shape[1]
        # Among G equal clusters, the bound on Ψ is about 2 (q + 2) / G.
        noise_may_be_slight = 2 * (q + 2) < SLIGHT_NOISE * self._source.group_count
        has_clusters = self._correction.clusters is not None
        by_traces = test is TestKind.SHRUNK and has_clusters and not with_pairs and noise_may_be_slight
        return PairQuestion(contrasts, test, with_pairs and self._may_sum_pairs(q, test), by_traces)

    def _may_sum_pairs(self, q: int, test: TestKind) -> bool:
        """Say whether q contrasts' features are sure to fit in memory, and for rows to be summed in good time."""
        correction = self._correction
        halves = 2 if correction.is_sampled else 1
        # A contrast's shares add up to about 1, so it has at most about 1 / floor heavy groups.
        heavy_groups = min(self._source.group_count, q / max(correction.floor, TINY))
        if correction.clusters:
            return heavy_groups * q * halves * self._k <= MOST_VALUES
        hat = self._source.hat
        assert hat
        width = halves * (self._k + hat.roots(is_folded=True).root.shape[1])
        tests = {TestKind.SINGLE: q, TestKind.SHRUNK: 1, TestKind.HOTELLING: q * (q + 1) // 2}[test]
        if correction.is_small:
            return heavy_groups * tests <= MOST_VALUES
        heavy_groups = min(heavy_groups, _HEAVY_IN_ANY / correction.floor)
        fits_in_memory = heavy_groups * (width + tests) <= MOST_VALUES
        return fits_in_memory and flops(heavy_groups, width, tests, 1) <= MOST_FLOPS

    def _are_too_many(self, contrasts: Floats) -> bool:
        """Say whether there are so many contrasts, as for a column of predictions, that no pass can take them all."""
        if self._correction.is_always_exact:
            return False
        count = contrasts.shape[1]
        # Kept pieces take the contrasts in batches, so time is their limit. Otherwise memory is.
        limit = MOST_FLOPS / _FLOPS_PER_VALUE if self._pieces.are_kept else MOST_VALUES
        return count > 2 * self._k and count * self._feature_values > limit

    def _ask_in_batches(self, contrasts: Floats, test: TestKind, with_pairs: bool) -> Bounds:
        """Return the bounds for any number of contrasts. Single ones go a batch at a time if the pieces are kept."""
        count = contrasts.shape[1]
        step = count
        if test is TestKind.SINGLE and self._pieces.are_kept:
            step = max(_AT_ONCE // self._feature_values, 2 * self._k)
        parts = []
        with progress("Degrees of freedom") as report:
            for start in range(0, count, step):
                part = ask(self._pieces, self._question(contrasts[:, start : start + step], test, with_pairs))
                if isinstance(part, JointSums):
                    part = Bounds(np.array([part.least]), np.array([part.most]))
                parts.append(part)
                report(min((start + step) / count, 1.0))
        return Bounds(
            least=np.concatenate([part.least for part in parts]),
            most=np.concatenate([part.most for part in parts]),
            is_sure=all(part.is_sure for part in parts),
        )

    @cached_property
    def _largest_lambda(self) -> float:
        """The largest Λ = c′P_g′P_g c of any group, for any contrast c of length 1."""
        identity = np.eye(self._k)
        return max(self._pieces.map(lambda adjusted: largest_lambda(adjusted.piece, adjusted.loadings(identity))))
