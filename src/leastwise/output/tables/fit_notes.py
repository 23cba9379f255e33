"""A fit's own notes, as they bear on what a table shows of it."""

from collections.abc import Collection
from itertools import compress

import numpy as np

from leastwise.model.contrasts.advice import few_clusters_notes
from leastwise.model.contrasts.uncertainty import Uncertainty
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.notes import Note
from leastwise.output.side_by_side import Terms


def _coefficients_uncertainty(model: Model) -> Uncertainty:
    """Return the coefficients' standard errors, and why any is missing. It takes no pass over the rows."""
    _, contrasts = model.estimates.coefficients.each()
    return model.uncertainty(contrasts, with_df=False)


def notes_on_shown(
    model: Model, summary: Summary, terms: Terms, shown: Collection[str], stats: Collection[str]
) -> list[Note]:
    """Return the summary's notes, without those on hidden terms and on tests that have no row.

    A note that names several terms, or the worst of them, is made anew for the terms that are shown.
    """
    names = model.estimates.terms
    visible = np.array([terms.spelling[name] in shown for name in names])
    uncertainty = _coefficients_uncertainty(model)
    unwanted = {note.public for note in model.explain_uncertainty(names, uncertainty)}
    unwanted.update(note for note in summary.notes if note.kind == "few clusters")
    unwanted.update(summary.f_test.notes)
    unwanted.update(note for name, row in summary.coefficients.items() if name not in shown for note in row.notes)
    # Why a p-value that has a row is missing is said in the table itself.
    if summary.pre_trend and ("pre_trend" not in stats or np.isnan(summary.pre_trend.p_value)):
        unwanted.update(summary.pre_trend.notes)
    remade = [
        *model.explain_uncertainty(list(compress(names, visible)), uncertainty.of(visible)),
        *few_clusters_notes(model.estimates, model.covariance, model.vcov, uncertainty, visible),
    ]
    kept = [note for note in summary.notes if note not in unwanted]
    return kept + [note.public for note in remade]


def causes_of_missing_errors(model: Model, terms: Terms) -> dict[str, str]:
    """Return a clause that says why, for each term that has no standard error."""
    uncertainty = _coefficients_uncertainty(model)
    causes: dict[str, str] = {}
    for position in np.flatnonzero(np.isnan(uncertainty.std_error)):
        name = terms.spelling[model.estimates.terms[position]]
        if uncertainty.negative[position]:
            causes[name] = "the two-way variance is negative"
        elif uncertainty.leverage_one[position]:
            causes[name] = model.covariance.cause.public
        else:
            causes[name] = "its variance is too small beside the others to resolve"
    return causes
