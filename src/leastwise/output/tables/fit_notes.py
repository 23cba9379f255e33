"""A fit's own notes, as they bear on what a table shows of it."""

from collections.abc import Collection
from itertools import compress

import numpy as np

from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.model.spread import few_clusters_notes
from leastwise.notes import Note
from leastwise.output.side_by_side import Terms


def notes_on_shown(
    model: Model, summary: Summary, terms: Terms, shown: Collection[str], stats: Collection[str]
) -> list[Note]:
    """The summary's notes without those on hidden terms and on tests that have no row.

    A note that names several terms, or the worst of them, is made anew for the terms that are shown.
    """
    names = model.estimates.terms
    visible = np.array([terms.spelling[name] in shown for name in names])
    spread = model.spread(model.estimates.coefficients.each()[1], with_df=False)
    unwanted = {note.public for note in model.explain_spread(names, spread)}
    unwanted.update(note for note in summary.notes if note.kind == "few clusters")
    unwanted.update(summary.f_test.notes)
    unwanted.update(note for name, row in summary.coefficients.items() if name not in shown for note in row.notes)
    # Why a p-value that has a row is missing is said in the table itself.
    if summary.pre_trend and ("pre_trend" not in stats or np.isnan(summary.pre_trend.p_value)):
        unwanted.update(summary.pre_trend.notes)
    remade = [
        *model.explain_spread([*compress(names, visible)], spread.of(visible)),
        *few_clusters_notes(model.estimates, model.covariance, model.vcov, spread, visible),
    ]
    return [*(note for note in summary.notes if note not in unwanted), *(note.public for note in remade)]


def causes_of_missing_errors(model: Model, terms: Terms) -> dict[str, str]:
    """For each term without a standard error, a clause that says why."""
    spread = model.spread(model.estimates.coefficients.each()[1], with_df=False)
    causes: dict[str, str] = {}
    for position in np.flatnonzero(np.isnan(spread.std_error)):
        name = terms.spelling[model.estimates.terms[position]]
        if spread.negative[position]:
            causes[name] = "the two-way variance is negative"
        elif spread.leverage_one[position]:
            causes[name] = model.covariance.cause.public
        else:
            causes[name] = "its variance is too small beside the others to resolve"
    return causes
