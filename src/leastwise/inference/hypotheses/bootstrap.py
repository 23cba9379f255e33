"""Tests and intervals by the wild bootstrap with the null imposed, by row or by cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import LeastwiseError, choice, counted, quoted, whole_number
from leastwise.inference.hypotheses.restrictions import Restrictions
from leastwise.inference.hypotheses.wald import wald_test
from leastwise.inference.hypotheses.wild_draws import WildDraws, WildF, WildT, draw_statistics
from leastwise.inference.infer import infer
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.model.results import Contrast, JointTest
from leastwise.notes import note
from leastwise.variance.classical import CLASSICAL
from leastwise.variance.covariance import Vcov
from leastwise.variance.directions import leans_on
from leastwise.variance.expanded import expanded, padded
from leastwise.variance.liang_zeger import small_sample_factor
from leastwise.variance.registry import STATA

_WEIGHTS = {"rademacher": np.array([1.0, -1.0]), "webb": np.outer([1, -1], np.sqrt([1, 0.5, 1.5])).ravel()}
_FEWEST_REPS = 19  # with which a p-value can reach 0.05
_MOST_REPS = 1_000_000
_MOST_ENUMERATED_UNITS = 20  # beyond which even two weights make more draws than can be asked for
_FEW_UNITS = 10  # below which Rademacher's weights give only coarse p-values
_MOST_VALUES = 5e7  # draws times coefficients, since each draw holds its change in every one
_TIE = 1e-9  # a draw this close to the sample's statistic counts as equal to it, whatever the rounding
_LEAST_VARIANCE = 1e-30  # of a draw, relative to the sample's: it keeps a draw with none from dividing by 0

# The search for an interval's end, in standard errors.
_FIRST_STEP = 0.5
_STEP_GROWTH = 1.25
_UNBOUNDED = 1e4
_BISECTIONS = 45
_LEVEL_ROUNDING = 1e-12  # so that a p-value of exactly 1 − level rejects


def wild_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, reps: int, seed: int | None, weights: str
) -> Contrast | JointTest:
    """Return the wild bootstrap's test of linear restrictions. For one restriction it has an interval too."""
    estimation = model.require_estimation("the wild bootstrap")
    cluster = model.vcov.cluster
    weights = choice("weights", weights, tuple(_WEIGHTS))
    reps = whole_number("reps", reps, _FEWEST_REPS, _MOST_REPS)
    seed = int(np.random.default_rng().integers(1 << 31)) if seed is None else whole_number("seed", seed, 0)
    _refuse_unsuitable(model, restrictions)

    # Each draw of one restriction is studentised by HC1 or CR1, and so the sample's own statistic is too.
    variance = STATA.suiting(cluster, None)
    robust = model if model.vcov.variance is variance else infer(estimation, Vcov(variance, cluster), level)
    is_joint = len(restrictions.values) > 1
    studentiser = infer(estimation, Vcov(CLASSICAL), level) if is_joint else robust
    observed = wald_test(studentiser, restrictions, level, alternative)
    if np.isnan(observed.statistic):
        return observed
    scores = expanded(estimation.scores, "The wild bootstrap", "Use the default method.", *cluster)
    if reps * scores.k > _MOST_VALUES:
        raise LeastwiseError(
            f"{counted(reps, 'draw')} of {quoted(observed.name)} would take too much memory. Use fewer."
        )

    unit_count = robust.covariance.clusters[0] if cluster else model.estimates.n
    draws = _plan_draws(model, _WEIGHTS[weights], unit_count, reps, seed)
    observed = replace(observed, method=_describe(draws, weights, bool(cluster)), notes=())
    directions, lengths = normalised(restrictions.contrasts)
    orthonormal, root = np.linalg.qr(directions)
    if leans_on(robust.covariance.leverage_one, orthonormal).any():
        return _not_estimable(observed, robust.covariance.cause)
    if weights == "rademacher" and unit_count < _FEW_UNITS:
        template = (
            "With only {units}, the bootstrap has so few distinct samples that no p-value can be below {least:.3g}. "
            "Try Webb weights, which give more."
        )
        caution = note("few draws", template, units=counted(unit_count, "unit"), least=2 / 2**unit_count)
        observed = replace(observed, notes=(caution,))

    contrasts = padded(orthonormal, scores.k)
    if isinstance(observed, JointTest):
        gap = np.linalg.solve(root.T, restrictions.values / lengths)
        explained, residual = draw_statistics(scores, cluster, WildF(contrasts, gap), draws)
        # This is F* ≥ F with no division, as a draw's residual sum of squares may be 0.
        threshold = observed.statistic * (1 - _TIE) * residual / estimation.scores.df_residual
        return replace(observed, df_den=np.nan, p_value=_p_value(draws, explained / len(gap) >= threshold))

    estimates, variances = draw_statistics(scores, cluster, WildT(contrasts), draws)
    variances *= small_sample_factor(estimation.scores, cluster, unit_count)
    sign = root[0, 0]  # QR may have turned the one contrast round.
    drawn = _DrawnT(draws, estimates, variances, sign, gap_per_error=observed.std_error / lengths[0] * sign)
    return _with_p_value_and_interval(observed, drawn, level, alternative)


def _refuse_unsuitable(model: Model, restrictions: Restrictions) -> None:
    """Refuse a fit or a hypothesis whose draws would need a refit, or whose units are not independent."""
    if not model.estimates.least_squares or not restrictions.linear:
        raise LeastwiseError("The wild bootstrap tests linear hypotheses after ols or fgls. Use the default method.")
    if len(model.vcov.cluster) > 1 or model.vcov.variance.serial:
        raise LeastwiseError("The wild bootstrap needs independent rows or one-way clusters. Use the default method.")


def _plan_draws(model: Model, values: Floats, unit_count: int, reps: int, seed: int) -> WildDraws:
    """Return random draws, or every possible one if those are no more than were asked for."""
    has_repeated_units = model.estimates.sampling.freq_weights and not model.vcov.cluster
    if unit_count <= _MOST_ENUMERATED_UNITS and not has_repeated_units:
        possible = len(values) ** unit_count
        if possible <= reps:
            return WildDraws(values, possible, seed, enumerated=True)
    return WildDraws(values, reps, seed)


def _describe(draws: WildDraws, weights: str, is_clustered: bool) -> str:
    """Return the method as it is printed, with all that is needed to repeat it."""
    kind = "wild cluster bootstrap" if is_clustered else "wild bootstrap"
    count = f"{draws.reps:,} {weights.title()} draws"
    return f"{kind}, all {count}" if draws.enumerated else f"{kind}, {count}, seed {draws.seed}"


def _not_estimable(observed: Contrast | JointTest, cause: str) -> Contrast | JointTest:
    """Return the result for restrictions that rest on a unit with leverage 1, whose residuals say nothing."""
    template = "The wild bootstrap of {test} is not estimable, because {cause}."
    reason = note("test of leverage one", template, test=quoted(observed.name), cause=cause)
    if isinstance(observed, Contrast):
        observed = replace(observed, conf_low=np.nan, conf_high=np.nan)
    return replace(observed, statistic=np.nan, p_value=np.nan, notes=(reason,))


def _p_value(draws: WildDraws, is_as_extreme: Flags) -> float:
    """Return the share of draws that are as extreme as the sample, which counts as one more unless it is among them."""
    if draws.enumerated:
        return float(np.mean(is_as_extreme))
    return float((1 + np.sum(is_as_extreme)) / (1 + draws.reps))


@dataclass(frozen=True, eq=False)
class _DrawnT:
    """Each draw's t statistic as a function of the null, from the parts that `WildT` finds."""

    draws: WildDraws
    estimates: Floats  # (draw, 2)
    variances: Floats  # (draw, 2, 2)
    sign: float  # of the tested contrast against the one that was drawn
    gap_per_error: float  # the gap d at a null that lies one standard error below the estimate

    def p_value(self, t: float, alternative: str = "two-sided") -> float:
        """Return the p-value of the null at which the sample's statistic is t."""
        d = t * self.gap_per_error
        estimate = self.estimates[:, 0] + d * self.estimates[:, 1]
        variance = self.variances[:, 0, 0] + 2 * d * self.variances[:, 0, 1] + d * d * self.variances[:, 1, 1]
        variance = np.maximum(variance, _LEAST_VARIANCE * self.gap_per_error**2)
        drawn = self.sign * estimate / np.sqrt(variance)
        if alternative == "two-sided":
            excess = np.abs(drawn) - abs(t)
        elif alternative == "less":
            excess = t - drawn
        else:
            excess = drawn - t
        return _p_value(self.draws, excess >= -_TIE * max(abs(t), 1) ** 2)


def _with_p_value_and_interval(observed: Contrast, drawn: _DrawnT, level: float, alternative: str) -> Contrast:
    """Return the sample's result with the bootstrap's p-value, and the interval that comes of inverting the test."""

    def accepts(t: float) -> bool:
        return drawn.p_value(t) > 1 - level + _LEVEL_ROUNDING

    low = observed.estimate - observed.std_error * _last_accepted(accepts, _FIRST_STEP)
    high = observed.estimate - observed.std_error * _last_accepted(accepts, -_FIRST_STEP)
    notes = observed.notes
    if np.isinf([low, high]).any():
        template = "The interval is unbounded: with so few rows or clusters, the test cannot rule out even huge values."
        notes = (*notes, note("unbounded", template))
    p_value = drawn.p_value(observed.statistic, alternative)
    return replace(observed, df=np.nan, p_value=p_value, conf_low=low, conf_high=high, notes=notes)


def _last_accepted(accepts: Callable[[float], bool], step: float) -> float:
    """Return the last t that the test accepts, going out from 0 in the direction of `step`."""
    accepted = 0.0
    while accepts(accepted + step):
        accepted += step
        step *= _STEP_GROWTH
        if abs(accepted) > _UNBOUNDED:
            return float(np.copysign(np.inf, step))
    for _ in range(_BISECTIONS):
        step /= 2
        if accepts(accepted + step):
            accepted += step
    return accepted
