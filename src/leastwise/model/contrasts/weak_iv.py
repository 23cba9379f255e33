"""The p-value and confidence set that replace the t test's for an endogenous coefficient."""

from dataclasses import replace

import numpy as np

from leastwise.errors import quoted
from leastwise.estimators.estimates import Estimates
from leastwise.model.contrasts.reduced_form import Pieces, ReducedForm
from leastwise.model.results import Contrast, Instruments
from leastwise.notes import Note, note


def weak_iv_robust(
    estimates: Estimates,
    form: ReducedForm,
    instruments: Instruments | None,
    row: Contrast,
    position: int,
    factor: float,
) -> Contrast:
    """Make the t test of `factor` times the coefficient at this position, plus a constant, hold under weak instruments.

    The estimate and its standard error stay, and the usual interval moves to the field `wald`.
    """
    which = form.positions.index(position)
    p_value = float(form.p_values(which, np.array([-row.estimate / factor]))[0])
    if row.alternative != "two-sided":
        favours_alternative = (row.estimate > 0) == (row.alternative == "greater")
        p_value = p_value / 2 if favours_alternative else 1 - p_value / 2

    pieces = None
    if form.estimable:
        gaps = form.accepted_gaps(which, _rough_error(estimates, row, position, factor), row.level)
        ends = sorted(row.estimate + factor * end for piece in gaps for end in piece)
        pieces = tuple(zip(ends[::2], ends[1::2], strict=True))
    low, high = _outer_ends(pieces)
    return replace(
        row,
        p_value=p_value,
        conf_low=low,
        conf_high=high,
        conf_set=pieces,
        wald=(row.conf_low, row.conf_high),
        method="robust to weak instruments",
        notes=(*row.notes, *_notes_on_set(row.name, pieces, instruments)),
    )


def _rough_error(estimates: Estimates, row: Contrast, position: int, factor: float) -> float:
    """Return the coefficient's standard error, or if it has none, a number of about that size."""
    if row.std_error > 0:
        return float(row.std_error / abs(factor))
    _, contrasts = estimates.coefficients.each()
    return float(estimates.sigma * np.linalg.norm(contrasts[:, position]))


def _outer_ends(pieces: Pieces | None) -> tuple[float, float]:
    """Return the least and the greatest value of a confidence set, which are NaN if it is empty or not estimable."""
    if not pieces:
        return np.nan, np.nan
    low, _ = pieces[0]
    _, high = pieces[-1]
    return low, high


def _notes_on_set(name: str, pieces: Pieces | None, instruments: Instruments | None) -> list[Note]:
    """Return a note on a confidence set, unless it is one bounded interval."""
    if pieces is None:
        template = (
            "The test of {term} that allows for weak instruments is not estimable: too few rows or clusters bear on "
            "so many instruments. Use fewer, or if they are strong, method='wald'."
        )
    elif not pieces:
        template = (
            "The confidence set for {term} is empty: at no value do the instruments agree with one another. One may "
            "be invalid, so fit with each alone, and compare."
        )
    elif np.isinf(_outer_ends(pieces)).any():
        template = (
            "The confidence set for {term} is unbounded: the instruments {why} to rule out huge values. So the "
            "estimate says little by itself."
        )
    elif len(pieces) > 1:
        template = (
            "The confidence set for {term} is in pieces: the data reject the values between them. Report all the "
            "pieces."
        )
    else:
        return []

    if instruments and instruments.disagree:
        why = "disagree too much"
    elif instruments and len(instruments.first_stage) > 1:
        why = "say too little of one of the endogenous terms"
    else:
        why = "are too weak"
    return [note("confidence set", template, term=quoted(name), why=why)]
