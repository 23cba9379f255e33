"""The one way from a fit to a variance that is corrected for leverage, and the choice of its route."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.notes import Note, note
from leastwise.variance.clustering import Clusters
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
    "Two fixed effects have many levels, so a step in the standard errors (the leverages) is approximate. That moves "
    "a standard error by under 0.5%.",
)

# All but the first are the route over groups, and differ in where it gets each group's rows from.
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
    # Effects that are nested in the clusters change no cluster's adjustment, and the route can then ignore them.
    if effects and not drop_out(effects, correction.clusters, correction.is_sampled):
        return "cross-products with dummies" if suits_dummies(correction) else "sorted rows with effects"
    if correction.clusters is None:
        return "single rows"
    return "cross-products" if suits_cross_products(correction) else "sorted rows"


def corrected_covariance(correction: Correction, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Σ P_g′e_g e_g′P_g, with what it cannot see, and its degrees of freedom if those are wanted."""
    scores = correction.scores
    least_squares = scores.least_squares
    route = _start_route(correction)
    first_pass = _make_first_pass(route, correction, asked)
    covariance = Covariance(
        name=vcov.name,
        label=vcov.label,
        matrix=first_pass.meat,
        df=least_squares.df_residual,
        df_label="n - k",
        leverage_one=first_pass.leverage_one,
        cause=_cause(correction, first_pass.lone),
        refuses_leverage_one=True,
        notes=(_APPROXIMATE,) if first_pass.is_approximate else (),
    )
    if correction.clusters:
        covariance = _with_cluster_counts(covariance, correction.clusters, first_pass, asked)

    # No residual shows the error of a row of leverage one. HC2 gives it the pooled variance σ̂² of the other rows.
    may_pool = correction.pools and not scores.influence and first_pass.meat.any()
    pooled = first_pass.hidden if may_pool else None
    if pooled is not None:
        sigma_squared = least_squares.classical[0, 0]
        covariance = replace(covariance, matrix=first_pass.meat + sigma_squared * pooled, tolerated=POOLED_SHARE)
    if correction.is_calibrated:
        # Under the working model, the true variance is I and the estimate has this mean.
        assert first_pass.mean is not None
        covariance = replace(covariance, calibration=(np.eye(least_squares.k), first_pass.mean))
    if not correction.with_df:
        return covariance
    degrees = Satterthwaite(route, first_pass.answers, first_pass.mean, pooled, least_squares.df_residual)
    return replace(attach_degrees(degrees, asked, covariance), df_label="Bell–McCaffrey")


def find_leverage_one(correction: Correction) -> tuple[Floats | None, Note]:
    """Return the directions that the residuals of least squares cannot see, and the cause in words."""
    first_pass = _search_for_leverage_one(correction)
    return first_pass.leverage_one, _cause(correction, first_pass.lone)


def _start_route(correction: Correction) -> Route:
    """Return the quickest route, which has not yet made its first pass."""
    return ROUTES[choose_route(correction)](correction)


def _make_first_pass(route: Route, correction: Correction, asked: Contrasts) -> FirstPass:
    """Return a route's first pass, with the two things put right that can take a pass of their own."""
    first_pass = route.first_pass(asked)
    influence = correction.scores.influence
    if correction.clusters and influence and not influence.residuals:
        # These scores are not Q times a residual, which is all that the route for clusters adjusts.
        first_pass = first_pass._replace(meat=influence_meat(influence, correction.clusters, correction.power))
    if correction.is_sampled and first_pass.leverage_one is not None:
        # A small weight makes the part that is hidden look slight, so it is measured again without the weights.
        unweighted = _search_for_leverage_one(correction)
        first_pass = first_pass._replace(leverage_one=unweighted.leverage_one, lone=unweighted.lone)
    return first_pass


def _search_for_leverage_one(correction: Correction) -> FirstPass:
    """Make a first pass for the directions of leverage one alone. They do not depend on the working model."""
    scores = correction.scores.least_squares
    search = Correction(scores, correction.clusters, power=1.0, searches_above=correction.searches_above)
    return _start_route(search).first_pass(Contrasts.none(scores.k))


def _with_cluster_counts(
    covariance: Covariance, clusters: Clusters, first_pass: FirstPass, asked: Contrasts
) -> Covariance:
    """Return the covariance with its number of clusters G, its effective numbers, and G − 1 degrees of freedom."""
    count = clusters.require_two(first_pass.groups)
    has_leverage_one = leans_on(first_pass.leverage_one, asked.singles)
    effective = np.where(has_leverage_one, np.nan, first_pass.effective_groups)
    return replace(covariance, df=count - 1, df_label="clusters - 1", clusters=(count,), effective_clusters=effective)


def _cause(correction: Correction, lone: list[int]) -> Note:
    """Return a clause that names these groups, which hold the directions of leverage one."""
    if not lone:
        return Note()
    sample = correction.scores.sample
    return correction.clusters.cause(sample, lone) if correction.clusters else lone_rows(sample, lone)
