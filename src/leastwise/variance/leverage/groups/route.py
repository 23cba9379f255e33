"""The route that adds up pieces of whole groups."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.execution.progress import progress
from leastwise.execution.reduction import R, add
from leastwise.execution.threads import ordered_map
from leastwise.variance.covariance import Contrasts
from leastwise.variance.degrees import JointSums
from leastwise.variance.directions import whitened
from leastwise.variance.leverage.adjustment.adjusted import LOST, Adjusted, adjusted_piece
from leastwise.variance.leverage.adjustment.stand_in import Doubts, refine
from leastwise.variance.leverage.groups.cluster_pairs import between_clusters, cluster_features, fewest_loadings
from leastwise.variance.leverage.groups.own_sums import OwnSums, as_joint_sums, largest_share, own_sums
from leastwise.variance.leverage.groups.row_pairs import between_rows, row_features
from leastwise.variance.leverage.pair_sums import MOST_FLOPS, MOST_VALUES, flops
from leastwise.variance.leverage.pieces.piece import Piece, Source
from leastwise.variance.leverage.route import Answer, Bounds, Correction, FirstPass, Test

KEPT_ROWS, KEPT_VALUES = 1 << 16, 1 << 22  # up to which the adjusted pieces are kept for later contrasts
_SLIGHT_NOISE = 5e-4  # the eigenvalue of Ψ up to which an error of half its size moves the shrunk F by under 0.1%
_FEW = 300  # groups, among which the bounds are seldom close
_AT_ONCE = 1 << 19  # values, for a share of very many contrasts


class _Question(NamedTuple):
    """Some whitened contrasts, and what is wanted for them."""

    contrasts: Floats
    test: Test
    with_pairs: bool  # whether the part between groups is to be summed, and not only bounded
    by_traces: bool = False  # whether the shrunk F's noise is so slight that a bound on it will do


class _Totals(NamedTuple):
    """What the first pass adds up."""

    meat: Floats
    mean: Floats | None
    hidden: Floats
    lone: list[int]
    shares: Floats  # for each single contrast, the sum and the sum of squares of the groups' squared loadings
    doubts: tuple[Floats, ...] | None
    replies: tuple[Any, ...]  # to the questions


def _concentrated(piece: Piece, least: float) -> Piece | None:
    """Return the clusters that hold over this share of some direction of Q, if there are any."""
    traces = piece.lengths(piece.loadings)
    chosen = []
    for group in np.flatnonzero(traces > least):
        assert piece.bounds is not None
        own = piece.loadings[:, piece.bounds[group] : piece.bounds[group + 1]]
        products = own @ own.T
        if np.vdot(products, products) > least**2 and np.linalg.eigvalsh(products)[-1] > least:
            chosen.append(group)
    return piece.take(np.array(chosen)) if chosen else None


class GroupRoute:
    """The sums over groups, from any source of pieces."""

    def __init__(self, correction: Correction, source: Source) -> None:
        self._correction = correction
        self._source = source
        self._k = correction.scores.least_squares.k
        self._threads = correction.scores.sample.executor.threads
        width, rows = source.shape
        self._values = width * rows
        self._is_kept = correction.is_small or (rows <= KEPT_ROWS and self._values <= KEPT_VALUES)
        self._expects_pairs = correction.is_small or correction.is_sampled or source.groups <= _FEW

    def _adjusted(self, piece: Piece) -> Adjusted | None:
        if self._correction.searches_above:
            concentrated = _concentrated(piece, self._correction.searches_above)
            return adjusted_piece(concentrated, self._correction) if concentrated else None
        return adjusted_piece(piece, self._correction)

    @cached_property
    def _kept(self) -> list[Adjusted]:
        return list(filter(None, self._source.map(self._adjusted)))

    def _map(self, task: Callable[[Adjusted], R]) -> Iterator[R]:
        """Yield the task's answer for each adjusted piece."""
        if self._is_kept:
            return ordered_map(task, self._kept, self._threads)

        def on_piece(piece: Piece) -> list[R]:
            adjusted = self._adjusted(piece)
            return [task(adjusted)] if adjusted else []

        return (answer for answers in self._source.map(on_piece) for answer in answers)

    def first_pass(self, asked: Contrasts) -> FirstPass:
        """Return the meat, and the sums for the contrasts that were asked unless the pieces will be at hand."""
        correction, k = self._correction, self._k
        singles, questions = self._questions(asked) if correction.with_df and not self._is_kept else (asked.singles, [])
        parts = self._map(partial(self._summarise, asked.singles, questions))
        nothing = _Totals(np.zeros((k, k)), None, np.zeros((k, k)), [], np.zeros((2, 0)), None, ())
        totals = _Totals(*reduce(add, parts, next(parts, nothing)))
        totals = self._refined(totals)
        influence = correction.scores.influence
        meat = totals.meat
        if influence and influence.residuals:
            meat = influence.bread @ meat @ influence.bread.T
        leverage_one = None
        if totals.lone:
            shares, axes = np.linalg.eigh(totals.hidden)
            leverage_one = axes[:, shares > LOST] * np.sqrt(shares[shares > LOST]) if shares[-1] > LOST else None
        lengths, squares = totals.shares
        return FirstPass(
            meat=meat,
            mean=totals.mean,
            leverage_one=leverage_one,
            hidden=None if leverage_one is None else totals.hidden,
            lone=[] if leverage_one is None else sorted(set(totals.lone)),
            groups=self._source.groups,
            effective_groups=np.square(lengths) / np.maximum(squares, 1e-300),
            answers=[self._answer(singles, *pair) for pair in zip(questions, totals.replies, strict=True)],
            is_approximate=totals.doubts is not None,
        )

    def _refined(self, totals: _Totals) -> _Totals:
        """Return the totals corrected by exact solves, where a stand-in for the leverages may matter."""
        hat = self._source.hat
        doubts = Doubts(*totals.doubts) if totals.doubts else None
        if not (hat and doubts and doubts.matter):
            return totals
        change = refine(self._correction, hat, doubts, totals.meat, self._map)
        if change is None:
            return totals
        hidden = totals.hidden + change.hidden
        return totals._replace(meat=totals.meat + change.meat, hidden=hidden, lone=totals.lone + change.lone)

    def _questions(self, asked: Contrasts) -> tuple[Floats, list[_Question]]:
        """Return all the single contrasts that were asked, and the questions for the first pass.

        The estimate's mean is not known yet. Unless a part of the loadings is lost it is Q′WQ, or I, for HC2 and CR2.
        """
        sets = [contrasts for contrasts in (*asked.later, asked.joint) if contrasts.size]
        singles = np.hstack([asked.singles, *(contrasts for contrasts in sets if contrasts.shape[1] == 1)])
        mean = self._source.weighted_gram
        wanted = [(whitened(singles, mean, jointly=False), Test.SINGLE)] if singles.size else []
        if self._correction.power < 1:
            test = Test.SHRUNK if asked.shrunk else Test.HOTELLING
            wanted += [(whitened(part, mean, jointly=True), test) for part in sets if part.shape[1] > 1]
        return singles, [self._question(*pair, self._expects_pairs) for pair in wanted]

    def _summarise(self, singles: Floats, questions: list[_Question], adjusted: Adjusted) -> _Totals:
        """Return one piece's part of the first pass."""
        correction, piece = self._correction, adjusted.piece
        scores = adjusted.scores()
        mean = None
        if correction.needs_mean:
            right = adjusted.seen if correction.power < 1 else adjusted.loadings(np.eye(self._k))
            mean = (adjusted.seen if piece.copies is None else adjusted.seen * piece.copies) @ right.T
        shares = np.zeros((singles.shape[1], 0))
        if correction.clusters and singles.size:
            along = singles.T @ piece.loadings
            shares = piece.sums(along, along)
        hidden, lone = adjusted.hidden()
        return _Totals(
            meat=scores @ scores.T,
            mean=mean,
            hidden=hidden,
            lone=lone,
            shares=np.array([shares.sum(axis=1), np.vecdot(shares, shares)]),
            doubts=Doubts.of(adjusted) if adjusted.blocks.has_stand_in else None,
            replies=tuple(self._reply(question, adjusted) for question in questions),
        )

    def _question(self, contrasts: Floats, test: Test, with_pairs: bool) -> _Question:
        q = contrasts.shape[1]
        # Among equal clusters, the bound on Ψ is about 2 (q + 2) / G.
        may_be_slight = not with_pairs and 2 * (q + 2) < _SLIGHT_NOISE * self._source.groups
        by_traces = test is Test.SHRUNK and may_be_slight and self._correction.clusters is not None
        return _Question(contrasts, test, with_pairs and self._may_gather(q, test), by_traces)

    def _may_gather(self, contrasts: int, test: Test) -> bool:
        """Say whether the groups' features are sure to fit in memory, and for rows to be summed in good time."""
        correction, hat = self._correction, self._source.hat
        halves = 2 if correction.is_sampled else 1
        groups = min(self._source.groups, contrasts / max(correction.floor, 1e-300))
        if correction.clusters:
            return groups * contrasts * halves * self._k <= MOST_VALUES
        assert hat
        width = halves * (self._k + hat.roots(is_folded=True)[0].shape[1])
        tests = {Test.SINGLE: contrasts, Test.SHRUNK: 1, Test.HOTELLING: contrasts * (contrasts + 1) // 2}[test]
        if correction.is_small:
            return groups * tests <= MOST_VALUES
        # The rows that weigh much in one contrast mostly do so in others too, so this many is ample.
        groups = min(groups, 4 / correction.floor)
        return groups * (width + tests) <= MOST_VALUES and flops(groups, width, tests, 1) <= MOST_FLOPS

    def _reply(self, question: _Question, adjusted: Adjusted) -> tuple[OwnSums, list[Any]]:
        """Return one piece's own sums, and on request the features of its groups that count."""
        correction, piece, contrasts = self._correction, adjusted.piece, question.contrasts
        loadings = adjusted.loadings(contrasts)
        sums = own_sums(
            piece, contrasts.T @ adjusted.seen, loadings, correction.power, question.test, question.by_traces
        )
        if not question.with_pairs:
            return sums, []
        if question.test is Test.SHRUNK and piece.bounds is not None:
            loadings = fewest_loadings(piece, loadings, self._source.longest)
        shares = piece.sums(loadings, loadings)
        counted = shares if piece.copies is None else shares * piece.copies
        heavy = np.flatnonzero((counted > correction.floor).any(axis=0))
        if not len(heavy):
            return sums, []
        blocks = adjusted.blocks.take(heavy)
        if blocks is not adjusted.blocks:
            loadings, shares = loadings.take(piece.rows_of(heavy), axis=1), shares[:, heavy]
        if piece.bounds is None:
            return sums, [(row_features(blocks.piece), loadings)]
        return sums, [cluster_features(blocks, loadings, shares)]

    def _bounds(self, question: _Question, sums: OwnSums, features: list[Any]) -> Bounds:
        """Return what all pieces' replies to a question say of its sums over pairs."""
        correction, test = self._correction, question.test
        between: Floats | None = np.zeros(len(sums.own)) if question.with_pairs else None
        if features and correction.clusters:
            operands = self._source.hat, correction.is_sampled, test, sums.own, correction.floor
            between = between_clusters(features, *operands, self._threads)
        elif features:
            between = between_rows(features, test, sums.own, self._threads)
        if between is None:
            # Under sampling weights I − H is no projection, and the bound is only a guide.
            return Bounds(sums.own, sums.own + sums.between, is_sure=not correction.is_sampled)
        whole = sums.own + between
        return Bounds(whole, whole)

    def _finished(self, question: _Question, reply: tuple[Any, list[Any]]) -> Bounds | JointSums:
        sums = OwnSums(*reply[0])
        bounds = self._bounds(question, sums, reply[1])
        if question.test is not Test.SHRUNK:
            return bounds
        least = float(bounds.least[0]) if bounds.is_sure else 0.0
        joint_sums = as_joint_sums(sums, least, float(bounds.most[0]))
        if not question.by_traces:
            return joint_sums
        if np.linalg.eigvalsh(joint_sums.noise)[-1] > _SLIGHT_NOISE:
            return self._ask(question._replace(by_traces=False))
        return joint_sums._replace(least=least / question.contrasts.shape[1])

    def _answer(self, singles: Floats, question: _Question, reply: tuple[Any, list[Any]]) -> Answer:
        """Return a first pass's answer. Single contrasts go back to the lengths that they were asked with."""
        sums = self._finished(question, reply)
        if question.test is Test.SINGLE and isinstance(sums, Bounds):
            growth = np.square(singles).sum(axis=0) / np.square(question.contrasts).sum(axis=0)
            return Answer(singles, Test.SINGLE, sums.scaled(np.square(growth)))
        return Answer(question.contrasts, question.test, sums)

    def _ask(self, question: _Question) -> Bounds | JointSums:
        """Make a pass for one question."""
        return self._finished(question, reduce(add, self._map(partial(self._reply, question))))

    def _ask_each(self, contrasts: Floats, test: Test, with_pairs: bool) -> Bounds:
        """Return the bounds for any number of contrasts, which go a share at a time if they are single."""
        step = contrasts.shape[1]
        if test is Test.SINGLE and self._is_kept:
            step = max(_AT_ONCE // self._values, 2 * self._k)
        parts = []
        with progress("Degrees of freedom") as report:
            for start in range(0, contrasts.shape[1], step):
                part = self._ask(self._question(contrasts[:, start : start + step], test, with_pairs))
                if isinstance(part, JointSums):
                    part = Bounds(np.array([part.least]), np.array([part.most]))
                parts.append(part)
                report(min((start + step) / contrasts.shape[1], 1.0))
        least, most, is_sure = zip(*parts, strict=True)
        return Bounds(np.concatenate(least), np.concatenate(most), all(is_sure))

    def _are_too_many(self, contrasts: Floats) -> bool:
        """Say whether there are so many contrasts, as for a column of predictions, that no pass can take them all."""
        if self._correction.is_always_exact:
            return False
        count = contrasts.shape[1]
        return count > 2 * self._k and count * self._values > (MOST_FLOPS / 300 if self._is_kept else MOST_VALUES)

    @cached_property
    def _largest_share(self) -> float:
        """A bound on every group's Λ for any contrast of length 1."""
        return max(self._map(lambda adjusted: largest_share(adjusted.piece, adjusted.loadings(np.eye(self._k)))))

    def bounds(self, contrasts: Floats, test: Test) -> Bounds:
        """Return bounds on the sums over pairs, or the sums themselves where the bounds would not serve."""
        if not self._are_too_many(contrasts):
            return self._ask_each(contrasts, test, self._expects_pairs)
        # The sum is at most Σ Γ_g Λ_g, and the Γ_g add up to 1. It is least if they are all equal.
        most = self._largest_share * np.einsum("ij,ij->j", contrasts, contrasts)
        least = np.minimum(most, 1 / self._source.groups)
        return Bounds(least, most, is_sure=not self._correction.is_sampled)

    def exact(self, contrasts: Floats, test: Test) -> Floats | None:
        """Return the sums over pairs, or None if they would take too long."""
        is_refused = self._expects_pairs or not self._may_gather(min(contrasts.shape[1], 2 * self._k), test)
        if is_refused or self._are_too_many(contrasts):
            return None
        least, most, _ = self._ask_each(contrasts, test, with_pairs=True)
        return most if np.array_equal(least, most) else None

    def joint_sums(self, contrasts: Floats) -> JointSums:
        """Return the shrunk F's sums."""
        sums = self._ask(self._question(contrasts, Test.SHRUNK, self._expects_pairs))
        assert isinstance(sums, JointSums)
        return sums
