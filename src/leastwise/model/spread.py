"""The uncertainty of contrasts, and what must be said of it."""

from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import quoted
from leastwise.estimators.estimates import Estimates
from leastwise.model.reduced_form import Pieces
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance, Vcov

FEW_CLUSTERS = 15


class Spread(NamedTuple):
    """The uncertainty of some contrasts."""

    std_error: Floats
    df: Floats
    blind: Flags
    negative: Flags
    skew: Floats | None  # each one's covariance with the relative error in 1 / σ²
    notes: tuple[Note, ...]


def set_notes(name: str, pieces: Pieces | None, disagree: bool) -> list[Note]:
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
    why = "disagree too much" if disagree else "are too weak"
    return [note("confidence set", template, term=quoted(name), why=why)]


def design_notes(estimates: Estimates, covariance: Covariance, vcov: Vcov, spread: Spread) -> list[Note]:
    """On a design that leaves the variance little to go on."""
    notes: list[Note] = []
    if covariance.blind is not None:
        notes += estimates.lone_bases
    if covariance.effective_clusters is not None:
        slopes = np.arange(estimates.k) >= (estimates.design.formula.intercept and estimates.k > 1)
        effective = np.where(slopes & (spread.std_error > 0) & ~spread.blind, covariance.effective_clusters, np.inf)
        if effective.min() < FEW_CLUSTERS - 1e-6:
            name = covariance.name
            advice = f"{name[0].upper()}{name[1:]} allows for that, at the price of wide intervals."
            if covariance.answers is None and not covariance.floors:
                advice = "Intervals may be too short; prefer one-way CR2"
                advice += ", or the wild bootstrap." if estimates.least_squares else "."
            template, worst = "Few effective clusters: {term} rests on about {effective:.1f}", effective.argmin()
            fields: dict[str, str | float] = {"term": quoted(estimates.terms[worst])}
            if covariance.scarcer_ways:
                way = covariance.scarcer_ways[worst]
                fields |= {"clusters": covariance.clusters[way], "column": quoted(vcov.cluster[way])}
                template += " of the {clusters:,} in {column}. "
            else:
                fields["clusters"] = min(covariance.clusters)
                template += " of the {clusters:,}. "
            notes.append(note("few clusters", template + advice, effective=float(effective[worst]), **fields))
    if np.isnan(spread.std_error).all() and spread.blind.any():
        template = "For standard errors, merge or drop the terms that rest on one {unit}"
        if covariance.clusters:
            template += ", absorb any dummies for the clusters (y ~ x | group), or cluster at a finer level."
        else:
            template += ", or assume equal variances with vcov='classical'."
        notes.append(note("no errors", template, unit="cluster" if covariance.clusters else "row"))
    return notes
