"""The wild bootstrap with the null imposed, by row or by cluster, with no refit.

As in Roodman, Nielsen, MacKinnon and Webb (2019), a draw's statistic depends on the data only through sums over units
of the unit's weight times a few fixed numbers. Those are linear in the null value, so inverting the test is free.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, choice, counted, quoted, whole_number
from leastwise.execution.reduction import add
from leastwise.execution.sums import GroupSums
from leastwise.inference.hypotheses.written import Restrictions, wald_test
from leastwise.inference.infer import infer
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest
from leastwise.notes import note
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.covariance import Vcov
from leastwise.variance.directions import leans_on
from leastwise.variance.expanded import expanded, padded
from leastwise.variance.liang_zeger import small_sample_factor
from leastwise.variance.registry import STATA
from leastwise.variance.scores import Scores, summable

_WEIGHTS = {"rademacher": np.array([1.0, -1.0]), "webb": np.outer([1, -1], np.sqrt([1, 0.5, 1.5])).ravel()}
_RUN = 64  # units that share a random stream, so that a unit's draws depend on its position and not on the blocks
_MOST_VALUES = 5e7
_TIE = 1e-9


@dataclass(frozen=True)
class _Draws:
    values: Floats
    reps: int
    seed: int
    enumerated: bool = False

    def _for_run(self, run: int) -> Floats:
        base = len(self.values)
        if self.enumerated:
            digits = round(np.log(self.reps) / np.log(base))
            return self.values[np.indices((base,) * digits).reshape(digits, -1)]
        return self.values.take(np.random.default_rng([self.seed, run]).integers(0, base, (_RUN, self.reps), np.uint8))

    def sums(self, units: Integers, counts: Floats | None, linear: Floats, square: Floats) -> tuple[Floats, Floats]:
        """For each draw v, Σ v·linear and Σ v²·square over the units, which are in increasing order."""
        first, second = np.zeros((self.reps, linear.shape[1])), np.zeros((self.reps, square.shape[1]))
        runs = units if counts is not None else units // _RUN
        edges = [0, *(np.flatnonzero(np.diff(runs)) + 1), len(units)]
        for rows in map(slice, edges, edges[1:]):
            run = int(runs[rows.start])
            if counts is None:
                v = self._for_run(run)[units[rows] % _RUN]
                squared = v * v if len(self.values) > 2 else np.ones((len(v), 1))
            else:  # Each copy of a repeated row has a weight of its own.
                shares = np.full(len(self.values), 1 / len(self.values))
                tally = np.random.default_rng([self.seed, run]).multinomial(int(counts[rows.start]), shares, self.reps)
                v, squared = (tally @ self.values)[None], (tally @ self.values**2)[None]
            first += v.T @ linear[rows]
            second += squared.T @ square[rows]
        return first, second


class _Units(NamedTuple):
    """Some rows or clusters, in increasing order, with what the bootstrap needs of each."""

    numbers: Integers
    counts: Floats | None  # how often each occurs
    scores: Floats  # s = Q′e, as (unit, k)
    leanings: Floats  # H·C for the tested contrasts C, as (unit, k, q)
    squares: Floats  # e′e


@dataclass(frozen=True)
class _Studentised:
    """The t statistic of one contrast c. Restricted scores are s + H·c·d, where the gap d to the null may vary."""

    contrasts: Floats

    def summarise(self, draws: _Draws, units: _Units) -> tuple[Any, ...]:
        leanings = units.leanings[:, :, 0]
        parts = np.stack([units.scores, leanings], axis=1)
        along = parts @ self.contrasts[:, 0]
        size = len(parts)
        linear = np.hstack([parts.reshape(size, -1), (along[:, :, None] * leanings[:, None]).reshape(size, -1)])
        square = (along[:, :, None] * along[:, None]).reshape(size, -1)
        counted_leanings = leanings if units.counts is None else leanings * units.counts[:, None]
        return *draws.sums(units.numbers, units.counts, linear, square), counted_leanings.T @ leanings

    def finish(self, summary: tuple[Any, ...]) -> tuple[Floats, Floats]:
        """Return each draw's estimate by part, as (draw, 2), and its variance by pair of parts, as (draw, 2, 2)."""
        linear, square, leanings = summary
        change, mixed = linear.reshape(len(linear), 2, 2, -1).swapaxes(0, 1)
        across = mixed @ change.mT
        refit = change @ leanings @ change.mT
        return change @ self.contrasts[:, 0], square.reshape(-1, 2, 2) - across - across.mT + refit


@dataclass(frozen=True)
class _Classical:
    """The classical F of orthonormal contrasts C whose estimates lie a gap d from the null (Mammen 1993)."""

    contrasts: Floats
    gap: Floats

    def summarise(self, draws: _Draws, units: _Units) -> tuple[Any, ...]:
        restricted = units.scores + units.leanings @ self.gap
        squares = units.squares + (units.scores + restricted) @ (self.contrasts @ self.gap)
        return draws.sums(units.numbers, units.counts, restricted, squares[:, None])

    def finish(self, summary: tuple[Any, ...]) -> tuple[Floats, Floats]:
        """Return each draw's sums of squares: that which the contrasts explain, and the residual one."""
        change, squares = summary
        return np.square(change @ self.contrasts).sum(axis=1), squares[:, 0] - np.square(change).sum(axis=1)


def _by_row(scores: Scores, test: _Studentised | _Classical, draws: _Draws) -> tuple[Floats, Floats]:
    rows, sample = scores.rows, scores.sample
    # Enumeration needs the units numbered without gaps, and happens only with a handful of rows.
    order = np.concatenate(list(sample.each(lambda block: block.rows.positions))) if draws.enumerated else None

    def pieces(block: Block) -> Iterator[_Units]:
        z = kernels.transform(rows(block)).T
        numbers = block.rows.positions if order is None else order.searchsorted(block.rows.positions)
        step = max((1 << 20) // test.contrasts.size, _RUN)
        for start in range(0, len(z), step):
            part = slice(start, start + step)
            q, e = z[part, :-1], z[part, -1]
            counts = None if block.counts is None else block.counts[part]
            yield _Units(numbers[part], counts, q * e[:, None], q[:, :, None] * (q @ test.contrasts)[:, None], e * e)

    def summarise(block: Block) -> Any:
        return reduce(add, (test.summarise(draws, units) for units in pieces(block)))

    # A draw costs a row as much as thousands of columns would, so blocks are cut short to let Ctrl-C in.
    return test.finish(sample.derive(lambda block: block, draws.reps).total(summarise))


def _by_cluster(
    scores: Scores, clusters: Clusters, test: _Studentised | _Classical, draws: _Draws
) -> tuple[Floats, Floats]:
    rows, (k, q) = scores.rows, test.contrasts.shape

    def extended(block: Block) -> tuple[Integers, MappedRows, list[Any]]:
        return clusters(block), summable(rows(block), block, test.contrasts), []

    def pieces(table: Floats) -> Iterator[_Units]:
        for start in range(0, len(table), 64 * _RUN):
            part = table[start : start + 64 * _RUN]
            products = part[:, :-2].reshape(-1, k, q + 1)
            yield _Units(start + np.arange(len(part)), None, products[:, :, 0], products[:, :, 1:], part[:, -2])

    def finish(sums: GroupSums) -> tuple[Floats, Floats]:
        table = sums.settled()
        return test.finish(reduce(add, (test.summarise(draws, units) for units in pieces(table[table[:, -1] > 0]))))

    # The products of Q with e and with QC, then e with itself, and last a constant that tells which clusters have rows.
    constant = k + q + 1
    pairs = ([*np.repeat(np.arange(k), q + 1), k, constant], [*list(range(k, constant)) * k, k, constant])
    return group_sums(scores.sample, clusters.count, pairs, extended, finish)


def _edge(accepts: Callable[[float], bool], step: float) -> float:
    """Going out from 0, the last value that the test accepts."""
    inside = 0.0
    while accepts(inside + step):
        inside, step = inside + step, step * 1.25
        if abs(inside) > 1e4:
            return float(np.copysign(np.inf, step))
    for _ in range(45):
        step /= 2
        inside += step * accepts(inside + step)
    return inside


def wild_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, reps: int, seed: int | None, weights: str
) -> Contrast | JointTest:
    fitted, cluster = model.rows("the wild bootstrap"), model.vcov.cluster
    weights, reps = choice("weights", weights, tuple(_WEIGHTS)), whole_number("reps", reps, 19, 1_000_000)
    seed = int(np.random.default_rng().integers(1 << 31)) if seed is None else whole_number("seed", seed, 0)
    if not model.estimates.least_squares or not restrictions.linear:
        raise LeastwiseError("The wild bootstrap tests linear hypotheses after ols or fgls. Use the default method.")
    if len(cluster) > 1 or model.vcov.variance.serial:
        raise LeastwiseError("The wild bootstrap needs independent rows or one-way clusters. Use the default method.")
    # Each draw of one restriction is studentised by HC1 or CR1, and so the sample's own statistic is too.
    variance = STATA.suiting(cluster, None)
    reference = model if model.vcov.variance is variance else infer(fitted, Vcov(variance, cluster), level)
    is_joint = len(restrictions.values) > 1
    observed = wald_test(
        infer(fitted, Vcov(CLASSICAL), level) if is_joint else reference, restrictions, level, alternative
    )
    if np.isnan(observed.statistic):
        return observed
    directions, lengths = normalised(restrictions.contrasts)
    directions, root = np.linalg.qr(directions)
    scores = expanded(fitted.scores, "The wild bootstrap", "Use the default method.", *cluster)
    gap, k, q = np.linalg.solve(root.T, restrictions.values / lengths), scores.k, directions.shape[1]
    if reps * k > _MOST_VALUES:
        raise LeastwiseError(
            f"{counted(reps, 'draw')} of {quoted(observed.name)} would take too much memory. Use fewer."
        )

    covariance, n = reference.covariance, model.estimates.n
    units, values = covariance.clusters[0] if cluster else n, _WEIGHTS[weights]
    enumerated = (
        units < 21 and len(values) ** units <= reps and bool(cluster or not model.estimates.sampling.freq_weights)
    )
    draws = _Draws(values, len(values) ** units if enumerated else reps, seed, enumerated)
    test = _Classical(padded(directions, k), gap) if is_joint else _Studentised(padded(directions, k))
    clusters = Clusters.of(scores.sample, cluster[0]) if cluster else None
    drawn_parts = _by_cluster(scores, clusters, test, draws) if clusters else _by_row(scores, test, draws)

    def share(extreme: Any) -> float:
        return float(np.mean(extreme) if enumerated else (1 + np.sum(extreme)) / (1 + draws.reps))

    how = f"all {draws.reps:,}" if enumerated else f"{draws.reps:,}"
    method = f"wild {'cluster ' if cluster else ''}bootstrap, {how} {weights.title()} draws"
    method += "" if enumerated else f", seed {seed}"
    notes = []
    if weights == "rademacher" and units < 10:
        template = "With {units}, no p-value can be below {least:.3g}. Try Webb weights."
        notes.append(note("few draws", template, units=counted(units, "unit"), least=2 / 2**units))
    if leans_on(covariance.leverage_one, directions).any():
        template = "The wild bootstrap of {test} is not estimable, because {cause}."
        cause = note("blind test", template, test=quoted(observed.name), cause=covariance.cause)
        blank = {"conf_low": np.nan, "conf_high": np.nan} if q == 1 else {}
        return replace(observed, statistic=np.nan, p_value=np.nan, method=method, notes=(cause,), **blank)  # type: ignore[arg-type]
    if isinstance(observed, JointTest):
        explained, residual = drawn_parts
        p_value = share(explained / q >= observed.statistic * (1 - _TIE) * residual / fitted.scores.df_residual)
        return replace(observed, df_den=np.nan, p_value=p_value, method=method, notes=tuple(notes))

    changes, variances = drawn_parts
    variances *= small_sample_factor(fitted.scores, cluster, units)
    unit = observed.std_error / lengths[0] * root[0, 0]

    def p_at(t: float, side: str = "two-sided") -> float:
        """At the null from which the estimate is t standard errors away."""
        d = t * unit
        variance = variances[:, 0, 0] + 2 * d * variances[:, 0, 1] + d * d * variances[:, 1, 1]
        drawn = root[0, 0] * (changes[:, 0] + d * changes[:, 1]) / np.sqrt(np.maximum(variance, 1e-30 * unit**2))
        gaps = {"two-sided": np.abs(drawn) - abs(t), "less": t - drawn, "greater": drawn - t}
        return share(gaps[side] >= -_TIE * max(abs(t), 1) ** 2)

    low, high = (
        observed.estimate - observed.std_error * _edge(lambda t: p_at(t) > 1 - level + 1e-12, step)
        for step in (0.5, -0.5)
    )
    if np.isinf([low, high]).any():
        template = "The interval is unbounded: with so few units, the test accepts values however far away."
        notes.append(note("unbounded", template))
    p_value = p_at(observed.statistic, alternative)
    return replace(
        observed, df=np.nan, p_value=p_value, conf_low=low, conf_high=high, method=method, notes=tuple(notes)
    )
