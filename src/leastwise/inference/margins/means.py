"""Average predictions, in the outcome's units or with its logarithm undone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.links import IDENTITY, Link
from leastwise.inference.margins.averages import Averages, Quantity, average
from leastwise.inference.margins.contrasts import (
    NO_ERRORS,
    absorbed_columns,
    contrasts_of,
    gather_margins,
    notes_on_effects,
    untested,
)
from leastwise.inference.margins.groups import RowGroups
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.settings import InputColumns
from leastwise.inference.prediction.back_transform import BackTransform
from leastwise.inference.prediction.columns import PredictedColumns
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.model.results import Contrast

_ROUNDING = 1e-12  # the relative change in a regressor's average below which it has not moved


def means(
    model: Model, by: Sequence[str], at: object, level: float, back_transform: str | None, data: object
) -> Margins:
    """Return the average prediction at each setting and in each group."""
    model.refuse_if_conditional("Means")
    set_columns = at if isinstance(at, Mapping) else ()
    model = expand_stored_products(model, *by, *set_columns)
    estimates = model.estimates
    formula = estimates.design.formula
    back = _checked_back_transform(model, level, back_transform)
    columns = InputColumns.of(model, by, data)
    settings = columns.settings(at)
    groups = columns.groups()
    unsettable = [quoted(name) for name in settings[0].shown if name in absorbed_columns(formula)]
    if unsettable:
        raise LeastwiseError(f"at cannot set {listed(unsettable)}, which the absorbed effects move with. Use by=.")

    quantities = [Quantity(setting.inputs) for setting in settings]
    link = back.link if back else estimates.link
    averages = average(columns, quantities, groups, link, with_effects=bool(formula.absorbed))
    factor_variance = 0.0
    if back:
        averages, factor_variance = _in_logarithms(averages, back)
    lacks_errors = bool(formula.absorbed) and averages.effect_variances is None
    if lacks_errors:
        # Another link's gradients weight the rows by μ′, and so would differ from the sample's with nothing moved.
        plain = averages if link.is_identity else average(columns, quantities, groups, IDENTITY)
        averages = averages._replace(gradients=_moves(columns, groups, plain.gradients))
    cells = list(product(settings, averages.groups))
    contrasts, notes = contrasts_of(model, ["mean"] * len(cells), averages, level, factor_variance)
    if formula.absorbed and not lacks_errors:
        lacks_errors = bool(notes_on_effects(model, columns))  # Most of a mean's error is that of the effects.
    if lacks_errors:
        contrasts = list(map(untested, contrasts))
        notes = [NO_ERRORS]
    if not estimates.link.is_identity:
        contrasts = [_within_bounds(contrast, estimates.link) for contrast in contrasts]

    outcome = formula.outcome.name
    if back:
        contrasts = [_in_levels(contrast, back) for contrast in contrasts]
        outcome = outcome.removeprefix(f"{back.function}(").removesuffix(")")
    rows = [
        Margin(None, group, setting.shown, contrast)
        for (setting, group), contrast in zip(cells, contrasts, strict=True)
    ]
    return gather_margins("means", outcome, columns, settings, groups, rows, notes)


def _within_bounds(row: Contrast, link: Link) -> Contrast:
    """Return a mean whose interval is made on the link's scale and mapped back. It has no test, as 0 is its bound."""
    with np.errstate(all="ignore"):
        index = link.function(np.array([row.estimate]))
        margin = (row.conf_high - row.estimate) / link.slope(index)
        low, high = link.inverse(np.r_[index - margin, index + margin]).tolist()
    return replace(row, statistic=np.nan, p_value=np.nan, conf_low=low, conf_high=high)


def _checked_back_transform(model: Model, level: float, method: str | None) -> BackTransform | None:
    """Return the back-transform that was asked for, if any, or refuse one that does not suit the model."""
    method = PredictionOptions.of(model, level=level, back_transform=method).back_transform
    if method == "normal" and (model.estimates.sampling.weights or model.estimates.skedastic):
        raise LeastwiseError(
            "With precision weights each row has a variance of its own. Use back_transform='smearing'."
        )
    return BackTransform(model, method) if method else None


def _moves(columns: InputColumns, groups: RowGroups, set_averages: Floats) -> Floats:
    """Return how far each setting moves the regressors' averages from those in the sample, as (K, q).

    With absorbed effects, that is what decides whether a mean is identified. A regressor that was dropped as collinear
    is part of the effects, unless it is moved.
    """
    in_each_group = average(columns, [Quantity()], groups, IDENTITY).gradients
    observed = np.tile(in_each_group, set_averages.shape[1] // in_each_group.shape[1])
    moves = set_averages - observed
    moves[np.abs(moves) <= _ROUNDING * np.abs(observed)] = 0.0
    return moves


def _in_logarithms(averages: Averages, back: BackTransform) -> tuple[Averages, float]:
    """Return the logarithms of the means in levels, and the variance that the back-transform's factor adds to them.

    The intervals are found on this scale, on which the means are more nearly linear in b.
    """
    assert averages.values is not None
    estimates = back.model.estimates
    factor, factor_variance = back.factor(estimates.sigma**2 + estimates.input_noise, estimates.df_residual)
    with np.errstate(all="ignore"):
        values = np.log(averages.values) / back.rate + factor
        gradients = averages.gradients / (back.rate * averages.values)
    return averages._replace(gradients=gradients, values=values), float(factor_variance)


def _in_levels(row: Contrast, back: BackTransform) -> Contrast:
    """Return a result with its logarithm undone. It has no test, as a mean of positive numbers cannot be 0."""
    logs = PredictedColumns(*np.array([[row.estimate], [row.std_error], [row.conf_low], [row.conf_high]]))
    mean, std_error, low, high = (column.item() for column in back.in_levels(logs).present())
    row = replace(row, estimate=mean, std_error=std_error, conf_low=low, conf_high=high)
    return replace(row, statistic=np.nan, p_value=np.nan, conf_set=None, wald=None)
