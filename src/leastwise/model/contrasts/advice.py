"""The notes on a design that leaves the variance little to go on: few clusters or periods, or leverage one."""

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import listed, quoted
from leastwise.estimators.estimates import Estimates
from leastwise.model.contrasts.uncertainty import Uncertainty
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance, Vcov

FEW_CLUSTERS = 15  # effective ones, below which a slope has a note
_ROUNDING = 1e-6  # so that exactly that many equal clusters have none


def design_notes(estimates: Estimates, covariance: Covariance, vcov: Vcov, uncertainty: Uncertainty) -> list[Note]:
    """Return all such notes on a fit, given its coefficients' uncertainty."""
    notes: list[Note] = []
    if covariance.leverage_one is not None:
        notes += estimates.lone_bases
    notes += few_clusters_notes(estimates, covariance, vcov, uncertainty)
    if np.isnan(uncertainty.std_error).all() and uncertainty.leverage_one.any():
        notes.append(_no_errors_note(estimates, vcov))
    return notes


def few_clusters_notes(
    estimates: Estimates, covariance: Covariance, vcov: Vcov, uncertainty: Uncertainty, shown: Flags | None = None
) -> list[Note]:
    """Return any note on the slope that rests on the fewest clusters. Given the terms `shown`, it covers each."""
    if covariance.effective_clusters is None:
        return []
    is_judged = (uncertainty.std_error > 0) & ~uncertainty.leverage_one
    if estimates.design.formula.intercept and estimates.k > 1:
        is_judged[0] = False
    if shown is not None:
        is_judged &= shown
    effective = np.where(is_judged, covariance.effective_clusters, np.inf)
    if not covariance.clusters:
        return _few_periods_notes(estimates, covariance, effective)
    few = np.flatnonzero(effective < FEW_CLUSTERS - _ROUNDING)
    if not few.size:
        return []

    worst = effective.argmin()
    template = "Few effective clusters: {term} rests on about {effective:.1f} of the {clusters:,}"
    fields: dict[str, str | float] = {
        "term": quoted(estimates.terms[worst]),
        "effective": float(effective[worst]),
        "clusters": min(covariance.clusters),
    }
    if covariance.scarcer_ways:
        way = covariance.scarcer_ways[worst]
        fields |= {"clusters": covariance.clusters[way], "column": quoted(vcov.cluster[way])}
        template += " in {column}"
    if shown is not None and few.size > 1:
        fields["others"] = listed(quoted(estimates.terms[term]) for term in few if term != worst)
        template += f", and {{others}} on under {FEW_CLUSTERS}"
    template += ". A standard error from so few clusters is itself uncertain. "
    template += _few_clusters_advice(estimates, covariance)
    return [note("few clusters", template, **fields)]


def _few_clusters_advice(estimates: Estimates, covariance: Covariance) -> str:
    """Return the sentence that says what few clusters do to this variance, and what to use instead."""
    if covariance.answers is not None or covariance.floors:
        return f"The {covariance.name} intervals are made wider to allow for that."
    if len(covariance.clusters) > 1:  # To cluster one way would ignore the dependence along the other.
        return "The intervals may be too short, so use vcov='CR3', which allows for that."
    if estimates.least_squares:
        return "The intervals may be too short, so use vcov='CR2', which allows for that, or the wild bootstrap."
    return "The intervals may be too short, so use vcov='CR2', which allows for that."


def _few_periods_notes(estimates: Estimates, covariance: Covariance, effective: Floats) -> list[Note]:
    """Return any note on the slopes that rest on only a few of DK's periods."""
    periods = covariance.df + 1
    few = np.flatnonzero(effective < min(FEW_CLUSTERS, periods / 2))
    if not few.size:
        return []
    template = (
        "Few periods bear on {terms}, so the Driscoll–Kraay (DK) standard errors there are probably too small. If "
        "the units are independent of each other, cluster by unit instead."
    )
    terms = listed(quoted(estimates.terms[term]) for term in few)
    return [note("few periods for a term", template, terms=terms)]


def _no_errors_note(estimates: Estimates, vcov: Vcov) -> Note:
    """Return the advice for a fit in which no term has a standard error."""
    template = "To get standard errors, drop the terms that rest on one {unit}, or merge rare categories"
    if vcov.cluster:
        unit = "cluster"
        template += (
            ". Do not just choose smaller clusters: they ignore the dependence within these, and can give standard "
            "errors that are far too small."
        )
        formula = estimates.design.formula
        borrowing = "which borrows the variance of the other units."
        if formula.study and formula.study.pooled:
            template += f" If only one unit is treated, leave out pooled. That gives the usual study, {borrowing}"
        elif (estimates.sampling.panel or formula.absorbed) and not formula.study:
            template += f" If only one unit of a panel is treated, use event_study, {borrowing}"
    elif vcov.variance.serial:
        unit = "period"
        template += "."
    else:
        unit = "row"
        template += ". Or use vcov='classical', which assumes normal errors of equal variance."
    return note("no errors", template, unit=unit)
