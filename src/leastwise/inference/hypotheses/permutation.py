"""Fisher's (1935) permutation test, which deals out the treatment again as the trial did, and fits each draw.

Its hypothesis is *sharp*: the treatment changes every outcome by just what is stated, so the outcomes under any other
assignment are known, and the p-value is exact. Each draw is studentised by HC1 or CR1. That keeps the test valid in
large samples where only the average effect is as stated (Chung and Romano 2013; Wu and Ding 2021).

    X   the p regressors that move with the treatment, net of all that is fixed
    A   the q × p weights of the restrictions Aβ = r on their coefficients
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse

from leastwise.arrays import Flags, Floats, Integers
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.ols import OLS
from leastwise.execution.progress import progress
from leastwise.execution.threads import ordered_map
from leastwise.inference.change_variance import with_columns
from leastwise.inference.hypotheses.reassignments import Reassignments
from leastwise.inference.hypotheses.resampling import (
    TIE,
    DrawnT,
    checked_draws,
    share_as_extreme,
    with_p_value_and_interval,
)
from leastwise.inference.hypotheses.restrictions import Restrictions
from leastwise.inference.hypotheses.trial import Trial, read_trial, treatment_of
from leastwise.inference.hypotheses.wald import wald_test
from leastwise.inference.infer import infer
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest
from leastwise.notes import Note, note
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import STATA

_BATCH_VALUES = 1 << 17  # draws times rows times moving regressors, so that a batch stays in the cache
_MOST_WORK = 3e10  # the same over all draws, which takes some minutes
_SPANNED = 1e-9  # the share of its length below which a fixed column adds nothing to the others
_RIDGE = 1e-14  # which gives even a draw that is collinear with the other regressors some statistic
_FEW_ASSIGNMENTS = 100
_PERFECT = 1e16  # a Wald statistic beyond which the residuals are rounding error


@dataclass(frozen=True, eq=False)
class _FixedColumns:
    """The function that takes all that is fixed out of some columns, which are the rows of its argument."""

    basis: Floats  # (column, n), orthonormal, and orthogonal to the next
    effect: sparse.csr_array | None  # (level and part, n): the orthonormal columns of the largest effect

    @staticmethod
    def of(trial: Trial) -> "_FixedColumns":
        """Return the function for a trial's rows."""
        parts, n = trial.effect_basis.shape
        effect = None
        if parts:
            places = trial.effect_levels * parts + np.arange(parts)[:, None]
            effect = sparse.csr_array((trial.effect_basis.ravel(), (places.ravel(), np.tile(np.arange(n), parts))))
        lengths = np.linalg.norm(trial.fixed, axis=1, keepdims=True)
        net = _FixedColumns(np.empty((0, n)), effect)(trial.fixed / np.where(lengths > 0, lengths, 1.0))
        _, sizes, axes = np.linalg.svd(net, full_matrices=False)
        return _FixedColumns(axes[sizes > _SPANNED], effect)

    def __call__(self, columns: Floats) -> Floats:
        net: Floats = columns - (columns @ self.basis.T) @ self.basis
        if self.effect is not None:
            net -= (self.effect.T @ (self.effect @ columns.T)).T
        return net


@dataclass(frozen=True, eq=False)
class _Refitter:
    """The function from some assignments to the estimates of Aβ under each, for m outcomes, and their variances."""

    trial: Trial
    net_of_fixed: _FixedColumns
    weights: Floats  # A
    outcomes: Floats  # (m, n), net of all that is fixed
    unit_starts: Integers | None  # where each unit's rows begin, unless each has just one

    def __call__(self, arms: Integers) -> tuple[Floats, Floats]:
        """Return the estimates as (draw, q m), and their sandwich variance as (draw, q m, q m)."""
        draws = len(arms)
        p, n = self.trial.rests.shape
        x = self.net_of_fixed(_moving_columns(self.trial, arms).reshape(-1, n)).reshape(draws, p, n)
        gram = x @ x.mT
        inverse = np.linalg.inv(gram + _RIDGE * np.diag(np.square(self.trial.rests).sum(axis=1)))
        coefficients = inverse @ (x @ self.outcomes.T)  # (draw, p, m)
        residuals = self.outcomes - np.einsum("dpm,dpn->dmn", coefficients, x)
        loadings = np.einsum("dqp,dpn->dqn", self.weights @ inverse, x)
        scores = (loadings[:, :, None] * residuals[:, None]).reshape(draws, -1, n)
        if self.unit_starts is not None:
            scores = np.add.reduceat(scores, self.unit_starts, axis=-1)
        return (self.weights @ coefficients).reshape(draws, -1), np.einsum("dan,dbn->dab", scores, scores)


def _moving_columns(trial: Trial, arms: Integers) -> Floats:
    """Return the regressors that move, under each of some assignments, as (draw, p, n)."""
    arm_of_row = arms if len(trial.units) == len(trial.arms) else arms[:, trial.units]
    columns: Floats = np.stack([parts.take(arm_of_row) for parts in trial.arm_parts.T], axis=1)
    columns *= trial.rests
    return columns


def _refuse_unsuitable(model: Model, restrictions: Restrictions) -> None:
    """Refuse a fit whose draws would need more than least squares, or whose units are not independent."""
    if model.estimates.estimator is not OLS or not restrictions.linear:
        advice = " After iv, test the instrument in fit.reduced_form()." if model.instrumented else ""
        raise LeastwiseError(f"A permutation test is of a linear hypothesis after ols.{advice}")
    if len(model.vcov.cluster) > 1 or model.vcov.variance.serial:
        raise LeastwiseError("A permutation test needs independent rows or one-way clusters. Use the default method.")


def _with_strata(model: Model, estimation: Estimation, strata: Sequence[str], data: object) -> Estimation:
    """Return the estimation, fitted again if it has not kept the columns of the strata."""
    selection = estimation.problem.selection
    unread = [name for name in strata if name not in (*selection.coded, *selection.numbers)]
    if not unread:
        return estimation
    sampling = model.estimates.sampling
    return with_columns(model, sampling, data, [*unread, *model.vcov.cluster])


def _restriction_weights(model: Model, restrictions: Restrictions, trial: Trial) -> Floats:
    """Return A, from the restrictions' contrasts."""
    _, contrasts = model.estimates.coefficients.each()
    terms = model.estimates.terms
    positions = [terms.index(column.name) for column in trial.moving]
    lengths = np.linalg.norm(contrasts[:, positions], axis=0)
    scaled, *_ = np.linalg.lstsq(contrasts[:, positions] / lengths, restrictions.contrasts)
    weights: Floats = (scaled / lengths[:, None] * restrictions.involved[positions]).T
    return weights


def _arms_in_question(trial: Trial, weights: Floats) -> Flags:
    """Flag the arms that the hypothesis compares. The base is among them, unless it only compares others."""
    is_tested = (trial.arm_parts @ np.abs(weights).sum(axis=0)) > 0
    sums = weights @ trial.arm_parts[is_tested].sum(axis=0)
    compares_with_base = is_tested.sum() < 2 or (np.abs(sums) > TIE * np.abs(weights).max(axis=1)).any()
    is_base = ~trial.arm_parts.any(axis=1)
    in_question: Flags = is_tested | (is_base & compares_with_base)
    return in_question


def _draw_all(refit: _Refitter, draws: Reassignments, threads: int) -> tuple[Floats, Floats]:
    """Return what `refit` gives for every draw."""
    work = refit.trial.rests.size
    if work * draws.count > _MOST_WORK:
        most = int(_MOST_WORK / work)
        raise LeastwiseError(
            f"{counted(draws.count, 'draw')} would take too long. Give reps={most} or fewer.", option="reps"
        )
    batch = max(_BATCH_VALUES // work, 1)

    def refit_batch(start: int) -> tuple[Floats, Floats]:
        return refit(draws.draw(start, min(start + batch, draws.count)))

    pieces = []
    with progress("Permuting") as report:
        for piece in ordered_map(refit_batch, range(0, draws.count, batch), threads):
            pieces.append(piece)
            report(min(len(pieces) * batch / draws.count, 1.0))
    estimates, variances = map(np.concatenate, zip(*pieces, strict=True))
    return estimates, variances


def _describe(draws: Reassignments, cluster: str | None, strata: Sequence[str]) -> str:
    """Return the method as it is printed, with all that is needed to repeat it."""
    kind = "permutation" + (f" of {cluster}" if cluster else "") + (f" within {listed(strata)}" if strata else "")
    if draws.is_enumerated:
        return f"{kind}, all {draws.count:,} assignments"
    return f"{kind}, {draws.count:,} draws, seed {draws.seed}"


def _wald_statistics(estimates: Floats, variances: Floats) -> Floats:
    """Return each draw's Wald statistic, from the variances of its estimates once they are standardised."""
    errors = np.sqrt(np.maximum(np.einsum("dqq->dq", variances), 1e-300))
    standardised = estimates / errors
    inverses = np.linalg.pinv(variances / errors[:, None] / errors[:, :, None], hermitian=True)
    statistics: Floats = np.einsum("da,dab,db->d", standardised, inverses, standardised)
    return statistics


@dataclass(frozen=True, eq=False)
class _Experiment:
    """A trial as it was observed, with the ways that it might have been assigned."""

    refit: _Refitter  # for the observed outcome
    draws: Reassignments
    estimates: Floats  # (q,), of Aβ
    effects: Floats  # (q, n): what each of those, if it were one more, would add to the rows' outcomes
    threads: int

    @staticmethod
    def of(trial: Trial, weights: Floats, draws: Reassignments, threads: int) -> "_Experiment":
        """Return the experiment in which Aβ is in question."""
        net_of_fixed = _FixedColumns.of(trial)
        _, starts = np.unique(trial.units, return_index=True)
        unit_starts = starts if len(starts) < len(trial.units) else None
        refit = _Refitter(trial, net_of_fixed, weights, net_of_fixed(trial.outcome[None]), unit_starts)
        (estimates,), _ = refit(trial.arms[None])
        x = net_of_fixed(_moving_columns(trial, trial.arms[None])[0])
        return _Experiment(refit, draws, estimates, np.linalg.pinv(weights).T @ x, threads)

    def p_value(self, stated: Floats, alternative: str) -> float:
        """Return the p-value of Wald's statistic, under the null that Aβ is as stated."""
        refit = replace(self.refit, outcomes=self.refit.outcomes - stated @ self.effects)

        def statistics(estimates: Floats, variances: Floats) -> Floats:
            wald = np.minimum(_wald_statistics(estimates, variances), _PERFECT)
            direction = {"greater": 1.0, "less": -1.0}.get(alternative)
            return wald if direction is None else direction * np.sign(estimates[:, 0]) * wald

        own = statistics(*refit(refit.trial.arms[None]))
        is_as_extreme = statistics(*_draw_all(refit, self.draws, self.threads)) >= own - TIE * np.abs(own)
        return share_as_extreme(is_as_extreme, self.draws.is_enumerated)

    def t_statistics(self, std_error: float) -> DrawnT:
        """Return each draw's t statistic under any null of one restriction, given the sample's standard error.

        The outcomes without treatment are linear in the null, so two columns serve for every null.
        """
        untreated = self.refit.outcomes - self.estimates @ self.effects
        refit = replace(self.refit, outcomes=np.vstack([untreated, self.effects]))
        _, own_variance = refit(refit.trial.arms[None])
        estimates, variances = _draw_all(refit, self.draws, self.threads)
        small_sample_factor = std_error**2 / own_variance[0, 0, 0]
        variances *= small_sample_factor
        return DrawnT(self.draws.is_enumerated, estimates, variances, sign=1.0, gap_per_error=std_error)


def _few_assignments(draws: Reassignments) -> tuple[Note, ...]:
    """Return a note, if there are too few assignments for a small p-value."""
    if draws.count >= _FEW_ASSIGNMENTS or not draws.is_enumerated:
        return ()
    template = "There are only {count} ways to assign the treatment, so every p-value is a multiple of {least:.3g}."
    return (note("few draws", template, count=draws.count, least=1 / draws.count),)


def permutation_test(
    model: Model,
    restrictions: Restrictions,
    level: float,
    alternative: str,
    reps: int,
    seed: int | None,
    strata: Sequence[str],
    data: object,
) -> Contrast | JointTest:
    """Return the permutation test of linear restrictions on a treatment. For one it has an interval too."""
    own_estimation = model.require_estimation("a permutation test")
    reps, seed = checked_draws(reps, seed)
    _refuse_unsuitable(model, restrictions)
    clusters = model.vcov.cluster
    cluster = clusters[0] if clusters else None
    variance = STATA.suiting(clusters, None)
    robust = model if model.vcov.variance is variance else infer(own_estimation, Vcov(variance, clusters), level)
    wald = wald_test(robust, restrictions, level, alternative)
    is_perfect = not model.estimates.sigma
    if np.isnan(wald.statistic) and not is_perfect:
        return wald  # Its notes say why there is no standard error to studentise by.

    estimation = _with_strata(model, own_estimation, strata, data)
    kept = list(compress(estimation.estimates.design.regressors, estimation.estimates.coefficients.kept))
    tested = [kept[position] for position in np.flatnonzero(restrictions.involved.any(axis=1))]
    trial = read_trial(estimation, treatment_of(estimation, tested, cluster), cluster, strata)
    weights = _restriction_weights(model, restrictions, trial)
    draws = Reassignments.of(trial.arms, trial.strata, _arms_in_question(trial, weights)[trial.arms], reps, seed)
    if draws.count == 1:
        cause = "No stratum holds two of its arms" if strata else "It does not compare two arms"
        raise LeastwiseError(f"{quoted(wald.name)} has nothing to be permuted. {cause}.")

    experiment = _Experiment.of(trial, weights, draws, estimation.sample.executor.threads)
    result = replace(wald, method=_describe(draws, cluster, strata), notes=_few_assignments(draws))
    if isinstance(result, Contrast) and not is_perfect:
        return with_p_value_and_interval(result, experiment.t_statistics(result.std_error), level, alternative)
    p_value = experiment.p_value(experiment.estimates - restrictions.values, alternative)
    if isinstance(result, JointTest):
        return replace(result, df_den=np.nan, p_value=p_value)
    return replace(result, df=np.nan, p_value=p_value)
