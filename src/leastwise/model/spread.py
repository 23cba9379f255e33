"""The uncertainty of contrasts, and what must be said of it."""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import listed, quoted
from leastwise.estimators.estimates import Estimates
from leastwise.model.reduced_form import Pieces
from leastwise.model.results import Instruments
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance, Vcov

FEW_CLUSTERS = 15


class Uncertainty(NamedTuple):
    """The uncertainty of some contrasts."""

    std_error: Floats
    df: Floats
    leverage_one: Flags
    negative: Flags
    skew: Floats | None  # each one's covariance with the relative error in 1 / σ²
    notes: tuple[Note, ...]

    def of(self, chosen: Flags) -> "Uncertainty":
        """That of the chosen contrasts alone."""
        skew = None if self.skew is None else self.skew[chosen]
        return Uncertainty(
            self.std_error[chosen], self.df[chosen], self.leverage_one[chosen], self.negative[chosen], skew, self.notes
        )


def set_notes(name: str, pieces: Pieces | None, instruments: Instruments | None) -> list[Note]:
    if pieces is None:
        template = (
            "The test of {term} that allows for weak instruments is not estimable: too few rows or clusters bear on "
            "so many instruments. Use fewer, or if they are strong, method='wald'."
        )
    elif not pieces:
        template = "The confidence set for {term} is empty: at no value do the instruments agree with one another."
    elif np.isinf([pieces[0][0], pieces[-1][1]]).any():
        template = "The confidence set for {term} is unbounded: the instruments {why} to rule out huge values."
    elif len(pieces) > 1:
        template = "The confidence set for {term} is in pieces: the values between them are rejected."
    else:
        return []
    why = "disagree too much" if instruments and instruments.disagree else "are too weak"
    if instruments and not instruments.disagree and len(instruments.first_stage) > 1:
        why = "say too little of one of the endogenous terms"
    return [note("confidence set", template, term=quoted(name), why=why)]


def _few_clusters_advice(estimates: Estimates, covariance: Covariance) -> str:
    if covariance.answers is not None or covariance.floors:
        return f"{covariance.name[0].upper()}{covariance.name[1:]} allows for that, at the price of wide intervals."
    if len(covariance.clusters) > 1:  # To cluster one way would ignore the dependence along the other.
        return "Intervals may be too short; prefer the default, two-way CR3."
    if estimates.least_squares:
        return "Intervals may be too short; prefer one-way CR2, or the wild bootstrap."
    return "Intervals may be too short; prefer one-way CR2."


def _few_periods_notes(estimates: Estimates, covariance: Covariance, effective: Floats) -> list[Note]:
    """The note on the slopes that rest on only a few of DK's periods, which number one more than its df."""
    few = np.flatnonzero(effective < min(FEW_CLUSTERS, (covariance.df + 1) / 2))
    template = (
        "Few periods bear on {terms}, so DK's errors there are probably too small. If the units are independent, "
        "cluster by unit."
    )
    terms = listed(quoted(estimates.terms[term]) for term in few)
    return [note("few periods for a term", template, terms=terms)] if few.size else []


def few_clusters_notes(
    estimates: Estimates, covariance: Covariance, vcov: Vcov, spread: Uncertainty, shown: Flags | None = None
) -> list[Note]:
    """The note on the slope that rests on the fewest clusters. Given the terms `shown`, it covers each of those."""
    if covariance.effective_clusters is None:
        return []
    slopes = np.arange(estimates.k) >= (estimates.design.formula.intercept and estimates.k > 1)
    judged = slopes & (spread.std_error > 0) & ~spread.leverage_one & (True if shown is None else shown)
    effective = np.where(judged, covariance.effective_clusters, np.inf)
    if not covariance.clusters:
        return _few_periods_notes(estimates, covariance, effective)
    few = np.flatnonzero(effective < FEW_CLUSTERS - 1e-6)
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
    return [note("few clusters", f"{template}. {_few_clusters_advice(estimates, covariance)}", **fields)]


def _way_to_errors(estimates: Estimates, vcov: Vcov) -> Note:
    """The advice for a fit in which no term has a standard error."""
    unit = "cluster" if vcov.cluster else "period" if vcov.variance.serial else "row"
    template = "For standard errors, merge or drop the terms that rest on one {unit}"
    if unit == "row":
        template += ", or assume normal errors of equal variance with vcov='classical'."
    elif unit == "cluster":
        template += ". Smaller clusters would ignore the dependence within these, and can give errors far too small."
    else:
        template += "."
    formula = estimates.design.formula
    if vcov.cluster and (estimates.sampling.panel or formula.absorbed) and not formula.study:
        template += " If one unit of a panel is treated, event_study borrows the variance of the other units."
    return note("no errors", template, unit=unit)


def design_notes(estimates: Estimates, covariance: Covariance, vcov: Vcov, spread: Uncertainty) -> list[Note]:
    """The notes on a design that leaves the variance little to go on."""
    notes: list[Note] = []
    if covariance.leverage_one is not None:
        notes += estimates.lone_bases
    notes += few_clusters_notes(estimates, covariance, vcov, spread)
    if np.isnan(spread.std_error).all() and spread.leverage_one.any():
        notes.append(_way_to_errors(estimates, vcov))
    return notes
