"""From quantities to their averages, and from those to tests: the steps that slopes and means share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.formula.terms import Formula
from leastwise.inference.hypotheses.written import Restrictions, weak_iv_robust_test
from leastwise.inference.margins.averages import Averager, Groups, Quantity
from leastwise.inference.margins.fitted_values import Inputs, every_coefficient
from leastwise.inference.margins.settings import Columns, Setting, refuse_too_many
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.notes import Note, note


class Averages(NamedTuple):
    """Each array has a column for each quantity, and within that for each group that has rows."""

    gradients: Floats  # a row for each regressor
    effects: Floats  # the absorbed effects' part of the fit
    levels: Floats  # the mean of exp(rate × fit)
    groups: Sequence[Mapping[str, str]]


def _without_rows(columns: Columns, quantities: Sequence[Quantity], rate: float, effects: bool) -> Averages:
    """A quantity that does not depend on the columns left unset is its own average."""
    regressors, slopes = columns.regressors, every_coefficient(columns.model.estimates.coefficients)
    unknown = Inputs(dict.fromkeys(regressors.numbers, np.float64(np.nan)), {})
    gradients = np.zeros((len(slopes), len(quantities)))
    for gradient, quantity in zip(gradients.T, quantities, strict=True):
        places = quantity.places(regressors)
        try:
            gradient[places] = quantity.values(regressors, places, unknown)
        except KeyError:  # A level that was not set.
            gradient[:] = np.nan
    if effects or np.isnan(gradients).any():
        raise LeastwiseError(
            "A saved model holds no rows to average over. Set the other columns with at=, or fit it again."
        )
    return Averages(gradients, np.zeros(len(quantities)), np.exp(rate * slopes @ gradients), [{}])


def averaged(
    columns: Columns, quantities: Sequence[Quantity], groups: Groups, rate: float = 0.0, effects: bool = False
) -> Averages:
    """With a `rate`, each row counts by its prediction in levels."""
    refuse_too_many(len(quantities) * groups.count)
    if not (fitted := columns.fitted):
        return _without_rows(columns, quantities, rate, effects)
    coefficients = fitted.estimates.coefficients

    def residual(block: Block) -> Floats:
        residuals: Floats = coefficients.basis.unweighted(block)[-1]
        return residuals

    slopes = every_coefficient(coefficients)
    averager = Averager(columns.regressors, quantities, groups, slopes, rate, residual if effects else None)
    sample = fitted.sample if effects else fitted.problem.sample
    sums, masses = replace(sample, width=max(sample.width, 16)).total(averager)
    present = masses > 0
    sums = sums[:, present].reshape(-1, len(slopes) + 2).T
    weights = sums[-1]
    levels = weights / np.tile(masses[present], len(quantities))
    return Averages(sums[:-2] / weights, sums[-2] / weights, levels, list(compress(groups, present)))


def _gaps(names: Sequence[str], undefined: Flags, lost: Flags, flat: Flags) -> Iterator[Note]:
    for flags, template in (
        (undefined, "No result for {terms}: some term is infinite or undefined there."),
        (lost, "No result for {terms}: that needs a term that was dropped as collinear."),
        (flat, "The slope of {terms} is 0, as the fit is flat there. For a step, compare means at two values."),
    ):
        if terms := dict.fromkeys(compress(names, flags.tolist())):
            yield note("no margin", template, terms=listed(map(quoted, terms)))


def contrasts_of(
    model: Model,
    names: Sequence[str],
    gradients: Floats,
    level: float,
    offsets: Floats | float = 0.0,
    variance: float = 0.0,
) -> tuple[list[Contrast], list[Note]]:
    """The combinations of the coefficients in the columns, plus offsets that have this variance."""
    coefficients = model.estimates.coefficients
    undefined = ~np.isfinite(gradients).all(axis=0)
    gradients = np.where(undefined, 0.0, gradients)
    lost = ~undefined & (coefficients.needs_dropped(gradients) | coefficients.arbitrary(gradients))
    flat = ~undefined & ~gradients.any(axis=0)
    notes = list(_gaps(names, np.asarray(undefined), np.asarray(lost), np.asarray(flat)))

    involved = gradients[coefficients.kept] != 0
    values, contrasts = coefficients.combination(np.where(lost, 0.0, gradients))
    spread = model.uncertainty(contrasts, involved)
    explained = flat | lost | undefined
    notes += model.explain_uncertainty(names, spread._replace(std_error=np.where(explained, 1.0, spread.std_error)))
    known = np.where(undefined | lost, np.nan, 1.0)
    spread = spread._replace(std_error=np.hypot(spread.std_error, np.sqrt(variance)) * known, df=spread.df * known)
    rows = model.t_tests(names, (values + offsets) * known, spread, level)
    if model.reduced_form:
        for i, row in enumerate(rows):
            restriction = Restrictions(row.name, values[[i]], contrasts[:, [i]], involved[:, [i]], True, None)
            rows[i] = weak_iv_robust_test(model, restriction, row)
    return rows, [*notes, *(found for row in rows for found in row.notes)]


def untested(row: Contrast) -> Contrast:
    nan = np.nan
    return replace(row, std_error=nan, df=nan, statistic=nan, p_value=nan, conf_low=nan, conf_high=nan)


def absorbed_columns(formula: Formula) -> set[str]:
    """Those that the absorbed effects move with."""
    return {*formula.effect_columns, *(name for slope in formula.effect_slopes for name in slope.numbers)}


def gathered(
    kind: str,
    outcome: str,
    columns: Columns,
    settings: Sequence[Setting],
    groups: Groups,
    rows: Iterable[Margin],
    notes: Iterable[Note],
) -> Margins:
    notes = [*columns.model.readings, *notes, *columns.extrapolation(settings)]
    if groups.incomplete:
        missing = listed(map(quoted, groups.incomplete), last="or")
        notes.append(note("no group", "Rows with a missing {columns} are in no group.", columns=missing))
    export = columns.fitted.sample.table.export if columns.fitted else None
    return Margins(kind, outcome, columns.model.covariance.label, tuple(rows), tuple(dict.fromkeys(notes)), export)
