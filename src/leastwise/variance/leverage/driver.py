"""The one way from a fit to a variance that is corrected for leverage, and the choice of its route."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.notes import Note, note
from leastwise.variance.covariance import POOLED_SHARE, Contrasts, Covariance, Vcov, attach_degrees, lone_rows
from leastwise.variance.directions import leans_on
from leastwise.variance.leverage.groups.influence import influence_meat
from leastwise.variance.leverage.groups.route import GroupRoute
from leastwise.variance.leverage.pieces.cross_products import CrossProducts, suits_cross_products, suits_dummies
from leastwise.variance.leverage.pieces.effects_hat import drop_out
from leastwise.variance.leverage.pieces.sorted_rows import SortedRows
from leastwise.variance.leverage.route import Correction, FirstPass, Route
from leastwise.variance.leverage.rows.route import RowRoute
from leastwise.variance.leverage.satterthwaite import Satterthwaite

_APPROXIMATE = note(
    "approximate leverage",
    "Two effects have many levels, so leverages are approximate. That moves a standard error by under 0.5%.",
)

ROUTES: dict[str, Callable[[Correction], Route]] = {
    "single rows": RowRoute,
    "cross-products": lambda correction: GroupRoute(correction, CrossProducts(correction, with_effects=False)),
    "cross-products with dummies": lambda correction: GroupRoute(
        correction, CrossProducts(correction, with_effects=True)
    ),
    "sorted rows": lambda correction: GroupRoute(correction, SortedRows(correction, with_effects=False)),
    "sorted rows with effects": lambda correction: GroupRoute(correction, SortedRows(correction, with_effects=True)),
}


def choose_route(correction: Correction) -> str:
    """Return the name of the quickest route that applies."""
    effects = correction.scores.effects
    if effects and not drop_out(effects, correction.clusters, correction.is_sampled):
        return "cross-products with dummies" if suits_dummies(correction) else "sorted rows with effects"
    if correction.clusters is None:
        return "single rows"
    return "cross-products" if suits_cross_products(correction) else "sorted rows"


def _cause(correction: Correction, lone: list[int]) -> Note:
    """Return a clause that names the groups which hide a part of the fit."""
    sample, clusters = correction.scores.sample, correction.clusters
    if not lone:
        return Note()
    return clusters.cause(sample, lone) if clusters else lone_rows(sample, lone)


def find_leverage_one(correction: Correction) -> tuple[Floats | None, Note]:
    """Return the directions that the residuals of least squares cannot see, and the cause in words."""
    found = _search(correction)
    return found.leverage_one, _cause(correction, found.lone)


def _search(correction: Correction) -> FirstPass:
    """Make a first pass for the blind directions alone. They do not depend on the working model."""
    scores = correction.scores.least_squares
    plain = Correction(scores, correction.clusters, 1.0, searches_above=correction.searches_above)
    return ROUTES[choose_route(plain)](plain).first_pass(Contrasts.none(scores.k))


def corrected_covariance(correction: Correction, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Σ P_g′e_g e_g′P_g, with what it cannot see, and its degrees of freedom if those are wanted."""
    scores, clusters = correction.scores, correction.clusters
    plain = scores.least_squares
    route = ROUTES[choose_route(correction)](correction)
    found = route.first_pass(asked)
    meat = found.meat
    if clusters and scores.influence and not scores.influence.residuals:
        meat = influence_meat(scores.influence, clusters, correction.power)
    if correction.is_sampled and found.leverage_one is not None:
        # A small weight makes the part that is hidden look slight, so it is measured again without the weights.
        unweighted = _search(correction)
        found = found._replace(leverage_one=unweighted.leverage_one, lone=unweighted.lone)
    covariance = Covariance(
        name=vcov.name,
        label=vcov.label,
        matrix=meat,
        df=plain.df_residual,
        df_label="n - k",
        leverage_one=found.leverage_one,
        cause=_cause(correction, found.lone),
        refuses_leverage_one=True,
        notes=(_APPROXIMATE,) if found.is_approximate else (),
    )
    if clusters:
        count = clusters.require_two(found.groups)
        effective = np.where(leans_on(found.leverage_one, asked.singles), np.nan, found.effective_groups)
        covariance = replace(
            covariance, df=count - 1, df_label="clusters - 1", clusters=(count,), effective_clusters=effective
        )
    pooled = found.hidden if correction.pools and not scores.influence and meat.any() else None
    if pooled is not None:
        covariance = replace(covariance, matrix=meat + plain.classical[0, 0] * pooled, tolerated=POOLED_SHARE)
    if correction.is_calibrated:
        assert found.mean is not None
        covariance = replace(covariance, calibration=(np.eye(plain.k), found.mean))
    if not correction.with_df:
        return covariance
    degrees = Satterthwaite(route, found.answers, found.mean, pooled, plain.df_residual)
    return replace(attach_degrees(degrees, asked, covariance), df_label="Bell–McCaffrey")
