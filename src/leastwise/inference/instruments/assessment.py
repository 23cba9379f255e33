"""The instruments' strength, the need for them, their agreement, and a set that allows for their weakness."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import listed, quoted
from leastwise.estimators.estimates import Estimates, Stages
from leastwise.estimators.iv import combined
from leastwise.inference.auxiliary import Addition, added_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.reduced_form import ReducedForm
from leastwise.model.results import ChiSquareTest, Instruments, JointTest
from leastwise.model.wald import calibrating, f_critical_value, f_test, normalised
from leastwise.notes import note
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.liang_zeger import CR0
from leastwise.variance.robust import HC1
from leastwise.variance.scores import Influence, Scores
from leastwise.variance.series.hac import HAC

_Regress = Callable[[str, Vcov, Floats], Addition]
WEAK = 10  # Staiger and Stock's (1997) rule of thumb


def _on_instruments(stages: Stages, name: str, vcov: Vcov, outcome: Floats) -> Addition:
    """Regress a combination of [Q_x e] on all the instruments, and test the excluded ones."""
    width = len(stages.projection)

    def columns(block: Block) -> Block:
        return replace(block, columns=[*block.columns[:width], *combined(block.columns[width:], outcome[:, None])])

    return added_columns(name, stages.sample.derive(columns), stages.exogenous, vcov, stages.effects)


def _from_reduced_form(
    form: ReducedForm, found: Covariance, regressor: Floats, name: str, vcov: Vcov, outcome: Floats
) -> Addition:
    """The same with no pass, for a combination of the residual and the one endogenous regressor."""
    weights = form.units * [outcome[-1], outcome @ regressor / (regressor @ regressor)]
    m = len(form.slopes)
    variances = tuple(np.einsum("a,aibj,b->ij", weights, v.reshape(2, m, 2, m), weights) for v in form.variances)
    covariance, values = (
        replace(found, matrix=variances[0], floors=variances[1:], calibration=None),
        form.slopes @ weights,
    )
    return Addition(f_test(name, covariance, np.eye(m), values, found.joint), np.nan, values, variances, covariance)


def _partialled(stages: Stages, position: int) -> Floats:
    """A regressor less its 2SLS fit on the others, in the coordinates [Q_x e]."""
    coordinates = stages.coordinates / np.abs(stages.coordinates).max(axis=0)
    own, others = stages.coordinates[:, position], np.delete(coordinates, position, axis=1)
    others = np.linalg.qr(others)[0]
    fit = np.linalg.lstsq(stages.projection @ others, stages.projection @ own, rcond=None)[0]
    return np.append(own - others @ fit, 0.0)


def _conditional_first_stage(stages: Stages, name: str, vcov: Vcov, position: int) -> JointTest:
    """Sanderson and Windmeijer's (2016) test that the instruments move a regressor otherwise than they move the rest.

    Each other endogenous regressor uses up one combination of the instruments: its own fitted values. Those are
    controls here, and only the remaining combinations are tested. Under the classical variance that is their F. Under
    a robust one, testing the used combinations too would find strength where a subgroup has none.
    """
    width, first = len(stages.projection), stages.exogenous
    others = [other for other in stages.endogenous.values() if other != position]
    used = (stages.projection @ stages.coordinates[:, others])[first:]
    rotation = np.eye(width)
    rotation[first:, first:] = np.linalg.qr(used, mode="complete")[0]
    outcome = _partialled(stages, position)

    def columns(block: Block) -> Block:
        values = np.array(block.columns)
        return replace(block, columns=[*(rotation.T @ values[:width]), outcome @ values[width:]])

    return added_columns(name, stages.sample.derive(columns), first + len(others), vcov, stages.effects).test


def _wu_hausman(estimates: Estimates, stages: Stages, vcov: Vcov) -> JointTest:
    width, k = stages.projection.shape
    # The first-stage residuals' span, with any regressor that the instruments fit exactly left out.
    _, correlations, directions = np.linalg.svd(stages.projection)
    unexplained = directions[correlations < 1 - 1e-10].T
    residuals = np.vstack([-stages.projection @ unexplained, unexplained])
    name, q = "exogeneity (Wu–Hausman)", residuals.shape[1]
    if q >= estimates.df_residual:
        why = note("no df", "The test of {test} is not estimable: it needs more rows.", test=name)
        return JointTest(name, np.nan, q, np.nan, np.nan, vcov.name, notes=(why,))

    def columns(block: Block) -> Block:
        added = combined(block.columns[:-1], residuals)
        return replace(block, columns=[*block.columns[width:-1], *added, block.columns[-1]])

    return added_columns(name, stages.sample.derive(columns), k, vcov, stages.effects).test


def _overidentification(estimates: Estimates, stages: Stages, vcov: Vcov) -> ChiSquareTest:
    """Sargan's (1958) test under the classical variance, and else Hansen's (1982) J."""
    width, k = stages.projection.shape
    name, df = "Hansen J" if vcov.variance.robust else "Sargan", width - k
    if not df:
        return ChiSquareTest(name, np.nan, 0, np.nan)
    axes = np.linalg.qr(stages.projection, mode="complete")[0]
    if vcov.variance.serial and vcov.variance.small_sample:
        # A persistent series is far from the large-sample law, so this is the calibrated F test on the χ² scale.
        def columns(block: Block) -> Block:
            return replace(block, columns=[*(axes.T @ np.array(block.columns[:width])), block.columns[-1]])

        test = added_columns("over-identification", stages.sample.derive(columns), k, vcov, stages.effects).test
        return ChiSquareTest(name, float(chdtri(df, test.p_value)), df, test.p_value, test.notes)
    spare = axes[:, k:]
    matrix = np.zeros((width + k + 1, df + 1))
    matrix[:width, :-1], matrix[-1, -1] = spare, 1.0
    # The test is a large-sample one, so its variance counts no degrees of freedom but the absorbed effects'.
    n = estimates.n - (stages.effects.rank if stages.effects else 0)
    classical = estimates.ss_residual / n * np.eye(df)
    scores = Scores(
        stages.sample, lambda b: MappedRows(b.columns, np.zeros(len(matrix)), matrix, b.scale), classical, n, False
    )
    variance = vcov.variance
    if variance.robust:
        variance = CR0 if vcov.cluster else variance if variance.repeats else HAC if variance.serial else HC1
    covariance = replace(vcov, variance=variance, df="normal").estimate(scores, Contrasts.none(df))
    test = f_test("over-identification", covariance, np.eye(df), spare.T @ stages.moments, None)
    return ChiSquareTest(name, test.statistic * df, df, test.p_value, test.notes)


def _anderson_rubin(
    estimates: Estimates, stages: Stages, vcov: Vcov, first: Addition, level: float, regress: _Regress
) -> tuple[tuple[float, float], ...] | None:
    """The values β that a regression of y − βx on the instruments does not reject (Anderson and Rubin 1949)."""
    (position,) = stages.endogenous.values()
    regressor = _partialled(stages, position)
    unit = np.sqrt(estimates.ss_residual) / np.linalg.norm(regressor)
    residual = np.eye(len(regressor))[-1]
    at_estimate = regress("AR", vcov, residual)
    test, q = at_estimate.test, at_estimate.test.df_num
    if not at_estimate.covariance or not np.isfinite([test.statistic, first.test.statistic]).all():
        return None
    if at_estimate.covariance.persistence is not None:  # One working model serves every β.
        vcov = replace(vcov, persistence=at_estimate.covariance.persistence)
        first = regress("AR", vcov, regressor)
    parts = at_estimate, regress("AR", vcov, residual - unit * regressor), first
    hotelling = (test.df_den + q - 1) / test.df_den if at_estimate.covariance.joint else 1.0
    critical = q * f_critical_value(q, test.df_den, level) * hotelling
    if not critical < 1e8:  # There are next to no degrees of freedom, and rounding alone would place any gap.
        return ((-np.inf, np.inf),)
    # At β = b + t·unit, the test accepts where critical·V(t) − g(t)g(t)′ = A + Bt + Ct² has no negative eigenvalue,
    # for any one of the variances.
    quadratics, crossings = [], []
    for variances in zip(*(part.variances for part in parts), strict=False):
        a, whole, c = (
            (critical * variance - np.outer(part.values, part.values)) / estimates.ss_residual
            for part, variance in zip(parts, variances, strict=True)
        )
        c = c * unit**2
        b = whole - a - c
        companion = np.block([[np.zeros((q, q)), np.eye(q)], [-np.linalg.solve(c, a), -np.linalg.solve(c, b)]])
        roots = np.linalg.eigvals(companion)
        quadratics.append((a, b, c))
        crossings += roots.real[np.abs(roots.imag) <= 1e-9 * np.abs(roots)].tolist()
    edges = [-np.inf, *sorted(crossings), np.inf]
    estimate = estimates.coefficients.each()[0][position]
    accepted: list[tuple[float, float]] = []
    for low, high in pairwise(edges):
        t = (low + high) / 2 if np.isfinite([low, high]).all() else None
        if any(np.linalg.eigvalsh(c if t is None else a + b * t + c * t * t)[0] >= 0 for a, b, c in quadratics):
            start, stop = float(estimate + unit * low), float(estimate + unit * high)
            accepted.append((accepted.pop()[0] if accepted and accepted[-1][1] == start else start, stop))
    return tuple(accepted)


def reduced_form(stages: Stages, vcov: Vcov) -> tuple[ReducedForm, Covariance]:
    """The residual and the endogenous regressors on all the instruments, with the joint variance of their slopes."""
    (width, k), sample, first = stages.projection.shape, stages.sample, stages.exogenous
    positions = tuple(stages.endogenous.values())
    outcomes = np.zeros((k + 1, 1 + len(positions)))
    outcomes[-1, 0], outcomes[:-1, 1:] = 1.0, normalised(stages.coordinates[:, positions])[0]
    fitted = np.column_stack([stages.projection, stages.moments]) @ outcomes
    leftover, origin = np.vstack([-fitted, outcomes]), np.zeros(width + k + 1)
    totals = sample.total(lambda b: kernels.gram(MappedRows(b.columns, origin, leftover, b.root_total_weights)))
    totals += fitted[first:].T @ fitted[first:]
    sizes = np.sqrt(totals.diagonal())
    leftover /= sizes
    basis = np.column_stack([np.eye(len(origin), width), leftover[:, 0]])

    def residuals(block: Block) -> Floats:
        return kernels.transform(MappedRows(block.columns, origin, leftover, block.scale))

    def scores(block: Block, z: Floats) -> tuple[Floats, Floats]:
        # Z is in the units of the working model, which under sampling weights are those before weighting.
        scale = 1.0 if block.sampling is None or len(z) == width + 1 else np.sqrt(block.sampling)
        return z[:-1] * (residuals(block) / scale)[:, None], z[:0]

    excluded, df = np.eye(width)[:, first:], stages.df_residual
    plain = Scores(
        sample, lambda b: MappedRows(b.columns, origin, basis, b.scale), np.eye(width) / df, df, effects=stages.effects
    )
    bread = np.kron(np.eye(len(sizes)), excluded.T).astype(np.float64)
    joint = Influence(plain, scores, bread, residuals=residuals).as_scores(np.eye(len(bread)))
    asked = Contrasts(excluded[:, :0], excluded) if vcov.variance.small_sample else Contrasts.none(joint.k)
    found = vcov.estimate(joint, asked)
    df_joint = found.df if found.joint is None else float(found.joint.df[0])
    scaling = np.kron(np.eye(len(sizes)), calibrating(found, excluded))
    variances = tuple(scaling @ matrix @ scaling.T for matrix in (found.matrix, *found.floors))
    short = all(
        np.linalg.matrix_rank(v[: width - first, : width - first], hermitian=True) < width - first for v in variances
    )
    form = ReducedForm(
        positions=positions,
        slopes=fitted[first:] / sizes,
        variances=variances,
        df=np.nan if short or found.any_leans_on_leverage_one(excluded) else df_joint,
        totals=totals / sizes / sizes[:, None],
        units=sizes * np.append(1.0, normalised(stages.coordinates[:, positions])[1]),
    )
    return form, found


def assess(
    estimates: Estimates,
    stages: Stages,
    vcov: Vcov,
    level: float,
    reduced: tuple[ReducedForm, Covariance] | None = None,
    weak_iv_robust: bool = False,
) -> Instruments:
    """Return the tests of the instruments. `weak_iv_robust` says that the fit's own intervals hold under weak ones."""
    regress: _Regress = partial(_on_instruments, stages)
    if reduced and len(stages.endogenous) == 1 and not vcov.variance.serial and reduced[1].leverage_one is None:
        form, regressor = reduced[0], _partialled(stages, *stages.endogenous.values())
        if form.estimable and np.linalg.eigvalsh(form.totals - form.slopes.T @ form.slopes)[0] > 1e-6:
            regress = partial(_from_reduced_form, *reduced, regressor)
    first_stage, robust_set = {}, None
    for name, position in stages.endogenous.items():
        title = f"the first stage of {name}"
        if len(stages.endogenous) > 1:
            first_stage[name] = _conditional_first_stage(stages, title, vcov, position)
            continue
        first = regress(title, vcov, _partialled(stages, position))
        first_stage[name] = first.test
        if estimates.ss_residual:
            robust_set = _anderson_rubin(estimates, stages, vcov, first, level, regress)
    wu_hausman = _wu_hausman(estimates, stages, vcov)
    overidentification = _overidentification(estimates, stages, vcov)
    notes = [*(note for test in (*first_stage.values(), wu_hausman) for note in test.notes), *overidentification.notes]
    if weak := [quoted(name) for name, test in first_stage.items() if test.statistic < WEAK]:
        template = f"The instruments are weak for {{terms}} (first-stage F below {WEAK}), so 2SLS leans towards OLS"
        if weak_iv_robust:
            template += ". The interval and the p-value allow for that, and the standard error does not."
        else:
            template += f" and its intervals may not cover.{' Rely on the Anderson–Rubin set.' if robust_set else ''}"
        notes.append(note("weak instruments", template, terms=listed(weak)))
    if any(np.isnan(test.statistic) for test in first_stage.values()) and vcov.variance.robust:
        plain = assess(estimates, stages, Vcov(CLASSICAL), level).first_stage
        found = listed(f"{test.statistic:.3g} for {quoted(name)}" for name, test in plain.items())
        template = f"The classical first-stage F is {{found}}. Below {WEAK}, the instruments are weak."
        notes.append(note("classical first stage", template, found=found))
    if robust_set == () and not weak_iv_robust:
        template = "The Anderson–Rubin set is empty: at no value do the instruments agree with one another."
        notes.append(note("empty set", template))
    return Instruments(first_stage, wu_hausman, overidentification, robust_set, tuple(notes))
