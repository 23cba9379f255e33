"""Average predictions, in the outcome's units or with its logarithm undone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.inference.margins.averages import NOTHING, Quantity
from leastwise.inference.margins.contrasts import absorbed_columns, averaged, contrasts_of, gathered, untested
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.settings import Columns
from leastwise.inference.prediction.back_transform import BackTransform
from leastwise.inference.prediction.predict import Wanted
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.notes import note


def _in_levels(row: Contrast, back: BackTransform) -> Contrast:
    """That a mean of positive numbers is not 0 needs no test."""
    logs = np.array([[row.estimate], [row.std_error], [row.conf_low], [row.conf_high]])
    mean, error, low, high = np.ravel(back.in_levels(list(logs))).tolist()
    row = replace(row, estimate=mean, std_error=error, conf_low=low, conf_high=high)
    return replace(row, statistic=np.nan, p_value=np.nan, conf_set=None, wald=None)


def means(model: Model, by: Sequence[str], at: object, level: float, how: str | None, data: object) -> Margins:
    model = expand_stored_products(model, *by, *(at if isinstance(at, Mapping) else ()))
    estimates, formula = model.estimates, model.estimates.design.formula
    back = BackTransform(model, Wanted.of(model, None, level, how, None).back_transform)
    if back.method == "normal" and (estimates.sampling.weights or estimates.skedastic):
        raise LeastwiseError(
            "With precision weights each row has a variance of its own. Use back_transform='smearing'."
        )
    columns = Columns.of(model, by, data)
    settings, groups = columns.settings(at), columns.groups()
    if moved := [quoted(name) for name in settings[0].shown if name in absorbed_columns(formula)]:
        raise LeastwiseError(f"at cannot set {listed(moved)}, which the absorbed effects move with. Use by=.")
    quantities = [Quantity(setting.inputs) for setting in settings]
    averages = averaged(columns, quantities, groups, back.rate if back.method else 0.0, bool(formula.absorbed))
    gradients, offsets = averages.gradients, averages.effects

    factor, variance = back.factor(estimates.sigma**2 + estimates.input_noise, estimates.df_residual)
    if back.method:  # The logarithm of the mean, which moves with the coefficients as the gradient says.
        linear = estimates.coefficients.combination(np.nan_to_num(gradients))[0]
        offsets = np.log(averages.levels) / back.rate + factor - linear
    if formula.absorbed:  # A dropped regressor is then part of the effects, unless it is moved.
        observed = np.tile(averaged(columns, [Quantity(NOTHING)], groups).gradients, len(settings))
        gradients = gradients - observed
        gradients[np.abs(gradients) <= 1e-12 * np.abs(observed)] = 0.0
        offsets = offsets + estimates.coefficients.combination(observed)[0]
    contrasts, notes = contrasts_of(model, ["mean"] * len(offsets), gradients, level, offsets, float(variance))
    if formula.absorbed:
        contrasts = list(map(untested, contrasts))
        notes = [note("no errors", "There are no standard errors, as absorbing does not find the effects' variance.")]

    rows = [
        Margin(None, group, setting.shown, _in_levels(contrast, back) if back.method else contrast)
        for (setting, group), contrast in zip(product(settings, averages.groups), contrasts, strict=True)
    ]
    outcome = formula.outcome.name
    if back.method:
        outcome = outcome.removeprefix(f"{back.function}(").removesuffix(")")
    return gathered("means", outcome, columns, settings, groups, rows, notes)
