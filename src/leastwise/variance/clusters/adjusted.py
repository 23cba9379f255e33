"""Cluster-robust variances that allow for leverage, and CR2 (Bell and McCaffrey 2002)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.kernels.linear import Linear
from leastwise.notes import Note
from leastwise.variance.absorbed.corrections import adjusted_groups
from leastwise.variance.absorbed.expanded import Padded, as_columns, padded
from leastwise.variance.cluster_leverage import SERIES_LIMIT, Batch, ClusterLeverage, Held, suits_slots
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.clusters.joint import joint_sums_by_cluster
from leastwise.variance.clusters.liang_zeger import one_way
from leastwise.variance.covariance import (
    Contrasts,
    Covariance,
    Freedom,
    Variance,
    Vcov,
    answered,
    close_enough,
    leans_on,
    visible_part,
    whitened,
)
from leastwise.variance.hat import Hat, hat_of
from leastwise.variance.joint_sums import JointSums
from leastwise.variance.pair_sums import AFFORDABLE_FLOPS, AFFORDABLE_VALUES, Tests
from leastwise.variance.row_degrees import EXACT_ROWS
from leastwise.variance.scores import Influence, Scores, summable

_CUBED_PER_ROW = 150
_Answer = tuple[Floats, int, Freedom]  # contrasts, how many are tested at once, and their degrees of freedom


class _Sweep(NamedTuple):
    meat: Floats
    expected: Floats | None  # the meat's mean under the working model, on request
    concentration: Floats  # Σ (c′H_g c)² for each of some contrasts
    leverages: list[float]
    summaries: tuple[tuple[Any, ...], ...]


def _concentration(batch: Batch, singles: Floats) -> Floats:
    along = batch.along(singles)
    shares = np.einsum("km,gkm->gm", singles, along) if batch.outer is None else np.einsum("gim,gim->gm", along, along)
    total: Floats = np.einsum("gm,gm->m", shares, shares)
    return total


def _slight_sweep(held: Held, asked: Contrasts, power: float, threads: int) -> tuple[_Sweep, list[_Answer]]:
    """Where no cluster's leverage passes λ, the sum behind the df is within 1 / (1 − λ) of each cluster's own part."""
    joint, largest = asked.hotelling, held.leverage

    def summarise(batch: Batch) -> tuple[Floats, Floats, float]:
        # The matrices are small and many, so the clusters go on the last axis, where NumPy's loops are long.
        hat, scores = (np.ascontiguousarray(np.moveaxis(part, 0, -1)) for part in (batch.hat, batch.residual[:, :, 0]))
        term = scores
        for order in range(1, int(np.log(1e-17) / np.log(max(largest, 1e-17))) + 1):  # the binomial series
            term = np.einsum("ijg,jg->ig", hat, term) * ((power + order - 1) / order)
            scores = scores + term
        if batch.outer is None:
            shares = np.einsum("im,img->mg", asked.singles, asked.singles.T @ hat)
            concentration, gamma = np.vecdot(shares, shares), np.tensordot(joint.T, joint.T @ hat, 1)
        else:
            scores, along = np.einsum("gij,ig->jg", batch.inner, scores), batch.along(joint)
            concentration, gamma = _concentration(batch, asked.singles), (along @ along.swapaxes(1, 2)).T
        return scores @ scores.T, concentration, np.square(gamma).sum() + np.square(np.einsum("ssg->g", gamma)).sum()

    meat, concentration, own = held.total(summarise, threads, 4 * held.k**2)
    q = joint.shape[1]
    found = ((asked.singles, 1, 1 / concentration), (joint, q, np.array([q * (q + 1) / (own or 1.0)])))
    answers = [(c, size, Freedom(df * (1 - largest), np.zeros(len(df), dtype=bool))) for c, size, df in found]
    return _Sweep(meat, None, concentration, [largest], ()), answers


def _sweep(held: Held, power: float, threads: int, families: list[Tests], singles: Floats, general: bool) -> _Sweep:
    """`general` is for any variance that is not unbiased under the working model, as CR2 is."""

    def summarise(batch: Batch) -> tuple[Any, ...]:
        adjustment, leverage = batch.adjustment(power)
        scores = batch.lift(adjustment @ batch.residual)[:, :, 0]
        # the covariance of the adjusted residuals, where that is not the identity
        kept = adjustment @ (adjustment - batch.hat @ adjustment) if general else None
        expected = None if kept is None else batch.lift(kept @ batch.inner).sum(axis=0)
        found = tuple(
            tests.summed(
                batch.lift(along if kept is None else kept @ along), batch.lift(adjustment @ along), leverage > 0.5
            )
            for tests in families
            for along in [batch.along(tests.contrasts)]
        )
        if batch.signs is not None:
            leverage = np.einsum("gij,gij->g", batch.inner, batch.inner)
        return scores.T @ scores, expected, _concentration(batch, singles), [leverage.max()], found

    each = held.k * max([1, singles.shape[1], *(family.contrasts.shape[1] for family in families)])
    # A batch's work must outweigh adding up its sums, so it may hold as many values as they do.
    sums = max([held.k**2, *(f.count * (held.k * f.q) ** 2 for f in families if f.method == "moments")])
    return _Sweep(*held.total(summarise, threads, each, sums))


def _freedom(contrasts: Floats, q: int, power: float, general: bool, threads: int, held: Held) -> Freedom:
    step = q if q > 1 else max(int(AFFORDABLE_VALUES) // (held.k * min(held.k, held.count)), 1)
    found = []
    for start in range(0, contrasts.shape[1], step):
        tests = Tests(contrasts[:, start : start + step], q, held.count, held.signs)
        found.append(tests.finish(_sweep(held, power, threads, [tests], contrasts[:, :0], general).summaries[0]))
    return Freedom(np.concatenate([part.df for part in found]), np.concatenate([part.bounded for part in found]))


class _Found(NamedTuple):
    sweep: _Sweep
    clusters: int
    blind: Floats | None
    owners: list[int]
    answers: list[_Answer]
    held: Held | None  # kept where it is small, to save a pass for each new contrast
    joint_sums: tuple[Floats, JointSums] | None = None  # some contrasts, and the shrunk F's sums for them


@dataclass(frozen=True, eq=False)
class ClusterDegrees:
    source: ClusterLeverage
    power: float
    expected: Floats | None
    found: _Found

    def single(self, contrasts: Floats) -> Freedom:
        (k, tests), hat, count = contrasts.shape, self.source.hat, self.found.clusters
        if tests > k and count * tests * hat.width**2 > AFFORDABLE_FLOPS / 10:
            # No eigenvalue of the estimate's quadratic form passes λ / (1 − λ)^(2 power), and they add up to 1.
            largest = min(max(self.found.sweep.leverages), 1.0)
            size = 1.0 if hat.signs is None else 1 + hat.reach
            low = np.full(tests, max((1 - largest) ** (2 * self.power) / (largest * size), 1.0))
            return Freedom(low, ~close_enough(low, np.full(tests, float(count))))
        return self._find(contrasts, 1)

    def joint(self, contrasts: Floats) -> Freedom:
        return self._find(contrasts, contrasts.shape[1])

    @property
    def working(self) -> Floats | None:
        return self.expected

    def joint_sums(self, contrasts: Floats) -> JointSums:
        known, sample = self.found.joint_sums, self.source.sample
        if known and known[0].shape == contrasts.shape and np.allclose(known[0], contrasts, rtol=1e-12, atol=1e-14):
            return known[1]
        may_bound = sample.census.rows > EXACT_ROWS
        task = partial(joint_sums_by_cluster, self.source.hat.inward(contrasts), may_bound, sample.executor.threads)
        return task(self.found.held) if self.found.held else self.source.run(task)

    def _find(self, contrasts: Floats, q: int) -> Freedom:
        for known, together, freedom in self.found.answers:
            if together == q and np.array_equal(known, contrasts):
                return freedom
        inward, general = self.source.hat.inward(whitened(contrasts, self.expected, q > 1)), self.expected is not None
        task = partial(_freedom, inward, q, self.power, general, self.source.sample.executor.threads)
        return task(self.found.held) if self.found.held else self.source.run(task)


def _first_sweep(
    asked: Contrasts, power: float, with_df: bool, general: bool, may_bound: bool, threads: int, held: Held
) -> _Found:
    blind, owners = held.blind() if held.signs is None else (None, [])
    families, kept = [], held if held.is_small else None
    now = with_df and (may_bound or not kept)  # Exact degrees of freedom can wait if they need no second pass.
    if not general and held.leverage < SERIES_LIMIT and (may_bound or not now):
        sweep, answers = _slight_sweep(held, asked, power, threads)
        # The bounds must be closer than elsewhere, since the exact sums are seldom dear.
        closeness = (close_enough(f.df, f.df / (1 - held.leverage), q, 1e-4) for c, q, f in answers if c.size)
        if not now or all(close.all() for close in closeness):
            return _Found(sweep, held.count, blind, owners, answers if now else [], kept)
    if now and not general:  # Contrasts need no scaling, so their degrees of freedom come in the same sweep.
        singles, joint = asked.singles[:, ~leans_on(blind, asked.singles)], visible_part(blind, asked.hotelling)
        families = [Tests(c, q, held.count, None) for c, q in ((singles, 1), (joint, joint.shape[1])) if c.size]
    singles_alone = Tests(asked.singles, 1, held.count, held.signs)
    if now and general and asked.singles.size and singles_alone.method != "bound":
        sweep = _sweep(held, power, threads, [singles_alone], asked.singles, general)
        # A lone contrast can be scaled afterwards, since the sum is of the fourth degree in it.
        assert sweep.expected is not None
        means = np.einsum("ij,ij->j", sweep.expected @ asked.singles, asked.singles)
        with np.errstate(all="ignore"):  # for contrasts that are not estimable
            df, bounded = singles_alone.finish(sweep.summaries[0])
            answer = (asked.singles, 1, Freedom(df * means**2, bounded))
        return _Found(sweep._replace(summaries=()), held.count, blind, owners, [answer], kept)
    sweep = _sweep(held, power, threads, families, asked.singles, general)
    answers = [
        (tests.contrasts, tests.q, tests.finish(found)) for tests, found in zip(families, sweep.summaries, strict=True)
    ]
    return _Found(sweep._replace(summaries=()), held.count, blind, owners, answers, kept)


def _with_joint_sums(
    first_sweep: Callable[[Held], _Found], hat: Hat, joint: Floats, may_bound: bool, threads: int, held: Held
) -> _Found:
    """Run the first sweep, and find the shrunk F's sums too if the clusters will not be at hand later."""
    found = first_sweep(held)
    visible = visible_part(found.blind, joint)
    if found.held or visible.shape[1] < 2:
        return found
    expected = found.sweep.expected
    contrasts = whitened(visible, None if expected is None else hat.outward(expected), jointly=True)
    return found._replace(
        joint_sums=(contrasts, joint_sums_by_cluster(hat.inward(contrasts), may_bound, threads, held))
    )


def influence_meat(source: ClusterLeverage, influence: Influence, power: float, held: Held | None = None) -> Floats:
    """The variance of θ when each cluster's scores are multiplied by (I − H_g)^−power."""
    hat, clusters, scores, bread = source.hat, source.clusters, influence.scores, influence.bread
    shapes = source.sample.pilot(lambda b: [len(part) for part in scores(b, kernels.transform(hat.rows(b)))])
    size = shapes[0] * hat.width

    def rows(block: Block) -> tuple[Integers, Linear, list[Any]]:
        groups, others = scores(block, kernels.transform(hat.rows(block)))
        columns = [*groups.reshape(size, -1), *others, ones(block.rows.size)]
        return clusters(block), summable(Linear.of(columns), block), []

    width = size + shapes[1]
    totals = group_sums(source.sample, clusters.count, (range(width), [width] * width), rows, lambda s: s.settled())

    def meat(batch: Batch) -> Floats:
        own = totals[batch.codes]
        groups = batch.adjusted(own[:, :size].reshape(len(own), -1, hat.width).swapaxes(1, 2), power)
        errors = hat.errors(bread, groups.T, own[:, size:].T)
        return errors @ errors.T

    def total(held: Held) -> Floats:
        return held.total(meat, 1, width)

    return total(held) if held else source.run(total)


def _as_dummies(
    scores: Scores, asked: Contrasts, vcov: Vcov, clusters: Clusters, power: float, with_df: bool
) -> tuple[Covariance, Floats | None] | None:
    """Few effects in large clusters are quickest as dummies in slots. None for others, or if a slope is blind."""
    effects, k = scores.effects, scores.k
    assert effects
    own, others, owners = effects.whitening[0].size, k + effects.layout.starts[-1], clusters.owners(effects)
    used = others + (own if owners is None else len(effects.whitening) * int(np.bincount(owners).max()))
    # Each cluster takes the eigenvectors of a matrix with two rows for each column that it uses.
    quicker = clusters.count * (2 * used) ** 3 <= _CUBED_PER_ROW * scores.sample.census.rows
    if scores.influence or not (effects.exact and quicker and suits_slots(scores.sample, clusters, 2 * (own + others))):
        return None
    if not (wide := as_columns(scores)).slotted:
        return None
    whole = Contrasts(padded(asked.singles, wide.k), padded(asked.joint, wide.k), shrunk=asked.shrunk)
    found, expected = adjusted_clusters(
        replace(wide, sample=scores.sample), whole, vcov, clusters, power, with_df=with_df
    )
    if found.blind is not None and leans_on(found.blind, np.eye(wide.k, k)).any():
        return None
    result = replace(found, matrix=found.matrix[:k, :k], blind=None, cause=Note())
    result = answered(Padded(found.degrees, k, wide.k), asked, result) if found.degrees else result
    return result, None if expected is None else expected[:k, :k]


def adjusted_clusters(
    scores: Scores, asked: Contrasts, vcov: Vcov, clusters: Clusters, power: float, *, with_df: bool
) -> tuple[Covariance, Floats | None]:
    """Σ u_g u_g′ with u_g = (I − H_g)^−power s_g, and Bell and McCaffrey's df on request; and its mean if not I."""
    # Effects that are nested in the clusters drop out of every H_g, which leaves a fit like any other.
    if (effects := scores.effects) and (
        effects.equations or vcov.sampled or scores.influence or clusters.owners(effects) is None
    ):
        if vcov.sampled and (quick := _as_dummies(scores, asked, vcov, clusters, power, with_df)):
            return quick
        result, expected = adjusted_groups(scores, asked, vcov, clusters, power, with_df)
        if power > 0.5 and asked.singles.size:  # Its sums then give each cluster more than its share.
            effective = one_way(scores.least_squares, clusters, asked.singles).effective
            result = replace(
                result, effective_clusters=np.where(leans_on(result.blind, asked.singles), np.nan, effective)
            )
        return result, expected
    plain, sample = scores.least_squares, scores.sample
    hat = hat_of(plain, vcov.sampled)
    source, general = ClusterLeverage(sample, hat, clusters), hat.signs is not None or (power > 0.5 and with_df)
    with_df = with_df and vcov.df is None
    if hat.loading is not None:
        inward = hat.inward(asked.singles)
        first = asked._replace(singles=inward / np.linalg.norm(inward, axis=0))
    else:
        first = asked
    may_bound = sample.census.rows > EXACT_ROWS
    threads = sample.executor.threads
    sweep: Callable[[Held], _Found] = partial(_first_sweep, first, power, with_df, general, may_bound, threads)
    if with_df and asked.shrunk:
        sweep = partial(_with_joint_sums, sweep, hat, asked.joint, may_bound, threads)
    found = source.run(sweep)
    if hat.loading is not None:  # Any answer is for the single contrasts, in the hat matrix's coordinates.
        found = found._replace(answers=[(asked.singles, *answer[1:]) for answer in found.answers])
    blind, cause = found.blind, clusters.cause(sample, found.owners)
    if hat.signs is not None and max(found.sweep.leverages) > 0.99:
        # What the residuals cannot see does not depend on the working model.
        blind, cause = ClusterLeverage(sample, hat_of(plain), clusters).blind()
    expected = None if found.sweep.expected is None else hat.outward(found.sweep.expected)
    meat = influence_meat(source, scores.influence, power, found.held) if scores.influence else None
    result = Covariance(
        name=vcov.name,
        label=vcov.label,
        matrix=hat.outward(found.sweep.meat) if meat is None else meat,
        df=found.clusters - 1,
        df_label="clusters - 1",
        blind=blind,
        cause=cause,
        refuses_blind=True,
        clusters=(found.clusters,),
        effective_clusters=np.where(leans_on(blind, asked.singles), np.nan, 1 / found.sweep.concentration),
    )
    if with_df:
        degrees = ClusterDegrees(source, power, expected, found)
        result = replace(answered(degrees, asked, result), df_label="Bell–McCaffrey")
    return result, expected


def _cr2(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    return adjusted_clusters(scores, asked, vcov, Clusters.of(scores.sample, vcov.cluster[0]), 0.5, with_df=True)[0]


CR2 = Variance("CR2", _cr2, ways=(1,), small_sample=True, shrinks=True)
