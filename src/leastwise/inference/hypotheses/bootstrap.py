"""Tests and intervals by the wild bootstrap with the null imposed, by row or by cluster."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, choice, counted, quoted
from leastwise.inference.hypotheses.resampling import (
    TIE,
    DrawnT,
    checked_draws,
    share_as_extreme,
    with_p_value_and_interval,
)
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
_MOST_ENUMERATED_UNITS = 20  # beyond which even two weights make more draws than can be asked for
_FEW_UNITS = 10  # below which Rademacher's weights give only coarse p-values
_MOST_VALUES = 5e7  # draws times coefficients, since each draw holds its change in every one


def wild_test(
    model: Model, restrictions: Restrictions, level: float, alternative: str, reps: int, seed: int | None, weights: str
) -> Contrast | JointTest:
    """Return the wild bootstrap's test of linear restrictions. For one restriction it has an interval too."""
    estimation = model.require_estimation("the wild bootstrap")
    cluster = model.vcov.cluster
    weights = choice("weights", weights, tuple(_WEIGHTS))
    reps, seed = checked_draws(reps, seed)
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
        threshold = observed.statistic * (1 - TIE) * residual / estimation.scores.df_residual
        p_value = share_as_extreme(explained / len(gap) >= threshold, draws.enumerated)
        return replace(observed, df_den=np.nan, p_value=p_value)

    estimates, variances = draw_statistics(scores, cluster, WildT(contrasts), draws)
    variances *= small_sample_factor(estimation.scores, cluster, unit_count)
    sign = root[0, 0]  # QR may have turned the one contrast round.
    drawn = DrawnT(draws.enumerated, estimates, variances, sign, gap_per_error=observed.std_error / lengths[0] * sign)
    return with_p_value_and_interval(observed, drawn, level, alternative)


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
