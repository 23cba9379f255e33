"""From averages to tests, and from those to the record of results: the steps that slopes and means share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from leastwise.arrays import Flags
from leastwise.errors import listed, quoted
from leastwise.formula.terms import Formula
from leastwise.inference.combinations import Combinations
from leastwise.inference.hypotheses.restrictions import Restrictions
from leastwise.inference.hypotheses.wald import weak_iv_robust_test
from leastwise.inference.margins.averages import Averages
from leastwise.inference.margins.effect_errors import hides_effects
from leastwise.inference.margins.groups import RowGroups
from leastwise.inference.margins.settings import InputColumns, Setting
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.notes import Note, note

NO_ERRORS = note(
    "no errors",
    (
        "There are no standard errors, since those of the absorbed effects are not computed. To get them, write the "
        "effects as dummies, as in y ~ x + C(g)."
    ),
)


UNSEEN_EFFECTS = note(
    "unseen effects",
    "Each level of an effect lies within one cluster, so these standard errors leave out the effects' own error. The "
    "default variance allows for it.",
)
_AT_BOUNDS = note("no margin", "A group whose rows are all predicted perfectly (separated) has no standard error.")


def notes_on_effects(model: Model, columns: InputColumns) -> list[Note]:
    """Return the note that a variance which other programs use has missed the errors of the effects, if it has."""
    assert columns.estimation
    return [UNSEEN_EFFECTS] if not model.vcov.variance.small_sample and hides_effects(model, columns.estimation) else []


def contrasts_of(
    model: Model, names: Sequence[str], averages: Averages, level: float, extra_variance: float = 0.0
) -> tuple[list[Contrast], list[Note]]:
    """Return each average with its test and interval, and notes on any that has none.

    The rows count as fixed, so an average has the variance and the degrees of freedom of a′b for its gradient a.
    `extra_variance` is that of anything else in it, which is taken to be independent of b.
    """
    coefficients = model.estimates.coefficients
    is_undefined = np.asarray(~np.isfinite(averages.gradients).all(axis=0))
    gradients = np.where(is_undefined, 0.0, averages.gradients)
    is_unidentified = ~is_undefined & (coefficients.needs_dropped(gradients) | coefficients.arbitrary(gradients))
    is_separated = np.zeros_like(is_undefined)
    if model.estimates.separated and averages.values is not None:
        is_separated = np.isnan(averages.values) & ~is_undefined
    added = extra_variance if averages.effect_variances is None else extra_variance + averages.effect_variances
    at_bounds = np.zeros_like(is_undefined) if averages.at_bounds is None else averages.at_bounds
    is_flat = ~is_undefined & ~is_separated & ~at_bounds & ~gradients.any(axis=0) & (added == 0)
    has_no_result = is_undefined | is_unidentified | is_separated
    notes = list(_notes_on_gaps(names, is_undefined, is_unidentified & ~is_separated, is_flat, is_separated))
    if at_bounds.any():
        notes.append(_AT_BOUNDS)

    combinations = Combinations.of(model, np.where(is_unidentified, 0.0, gradients))
    uncertainty = combinations.uncertainty()
    # The averages that have a note already are given a harmless standard error, so that they get no second one.
    unexplained_errors = np.where(has_no_result | ~gradients.any(axis=0), 1.0, uncertainty.std_error)
    notes += model.explain_uncertainty(names, uncertainty._replace(std_error=unexplained_errors))

    values = combinations.values if averages.values is None else averages.values
    std_errors = np.hypot(uncertainty.std_error, np.sqrt(extra_variance))
    df = uncertainty.df
    if averages.effect_variances is not None:
        std_errors = np.sqrt(np.maximum(np.square(std_errors) + averages.effect_variances, 0.0))
        df = np.where(gradients.any(axis=0), df, model.covariance.df)
    has_no_error = has_no_result | at_bounds
    uncertainty = uncertainty._replace(
        std_error=np.where(has_no_error, np.nan, std_errors), df=np.where(has_no_error, np.nan, df)
    )
    rows = model.t_tests(names, np.where(has_no_result, np.nan, values), uncertainty, level)
    if model.reduced_form:
        involved = gradients[coefficients.kept] != 0
        is_linear = model.estimates.link.is_identity
        for i, row in enumerate(rows):
            contrast = combinations.contrasts[:, [i]]
            restriction = Restrictions(row.name, values[[i]], contrast, involved[:, [i]], is_linear, problem=None)
            rows[i] = weak_iv_robust_test(model, restriction, row)
    for row in rows:
        notes += row.notes
    return rows, notes


def _notes_on_gaps(
    names: Sequence[str], is_undefined: Flags, is_unidentified: Flags, is_flat: Flags, is_separated: Flags
) -> Iterator[Note]:
    """Yield a note for each reason that some averages have no test."""
    for flags, template in (
        (is_undefined, "No result for {terms}: some term is infinite or undefined there."),
        (is_unidentified, "No result for {terms}: that needs a term that was dropped as collinear."),
        (is_separated, "No result for {terms}: that changes a term that has no estimate, because of separation."),
        (is_flat, "The slope of {terms} is 0, as the fit is flat there. For a step, compare means at two values."),
    ):
        terms = dict.fromkeys(compress(names, flags.tolist()))
        if terms:
            yield note("no margin", template, terms=listed(map(quoted, terms)))


def untested(row: Contrast) -> Contrast:
    """Return a result with its estimate alone."""
    nan = np.nan
    return replace(row, std_error=nan, df=nan, statistic=nan, p_value=nan, conf_low=nan, conf_high=nan)


def absorbed_columns(formula: Formula) -> set[str]:
    """Return the columns that the absorbed effects move with."""
    slope_columns = [name for slope in formula.effect_slopes for name in slope.numbers]
    return {*formula.effect_columns, *slope_columns}


def gather_margins(
    kind: str,
    outcome: str,
    columns: InputColumns,
    settings: Sequence[Setting],
    groups: RowGroups,
    rows: Iterable[Margin],
    notes: Iterable[Note],
) -> Margins:
    """Return the record of some slopes or means, adding the notes on their settings and groups."""
    model = columns.model
    notes = [*model.readings, *notes, *columns.extrapolation_notes(settings)]
    if groups.incomplete:
        missing = listed(map(quoted, groups.incomplete), last="or")
        notes.append(note("no group", "Rows with a missing {columns} are in no group.", columns=missing))
    export = columns.estimation.sample.table.export if columns.estimation else None
    return Margins(kind, outcome, model.covariance.label, tuple(rows), tuple(dict.fromkeys(notes)), export)
