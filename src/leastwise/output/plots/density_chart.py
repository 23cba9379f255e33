"""The chart of the outcome's distribution at several values of one regressor, about the fitted line."""

from collections.abc import Mapping

import numpy as np

from leastwise.diagnostics.statistics.slices import FEWEST_FOR_DENSITY, Slice, Slices, residual_slices
from leastwise.errors import LeastwiseError, counted, listed, quoted, whole_number
from leastwise.estimators.links import IDENTITY
from leastwise.inference.margins.partial import PartialResiduals, partial_residuals
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.margins.user_values import date_text
from leastwise.model.model import Model
from leastwise.output.plots.charts import Truth, bound_rules, held_sentence, true_curve
from leastwise.output.plots.records import Curve, DensitiesChart, DensityCurve, SidewaysDensity

_USUAL_SLICES = 4
_MOST_SLICES = 8
_MOST_GROUPS = 20
_NORMAL_SCORES = np.linspace(-3.2, 3.2, 129)


def _sideways_density(piece: Slice, partial: PartialResiduals) -> SidewaysDensity:
    """Return a slice's curves, set about the height of the line at its mean position."""
    x = float(round(piece.x)) if partial.groups else piece.x
    line = float(np.interp(x, partial.line.x, partial.line.y))
    heights = np.exp(-(_NORMAL_SCORES**2) / 2) / (np.sqrt(2 * np.pi) * piece.model_sd)
    normal = DensityCurve("normal, as modelled", line + piece.model_sd * _NORMAL_SCORES, heights)
    rows = counted(piece.rows, "row")
    if not len(piece.density):
        return SidewaysDensity(x, rows, normal)
    observed = DensityCurve("observed", line + piece.residuals, piece.density)
    sd = f"{piece.sd:.3g}" if piece.sd < 999 else f"{piece.sd:,.0f}"
    return SidewaysDensity(x, f"{rows}\nsd {sd}", normal, observed, mean=line + piece.mean)


def _notes_on_slices(sliced: Slices, partial: PartialResiduals) -> list[str]:
    """Return the sentences that say which rows each curve is made of."""
    notes = []
    if len(sliced.cuts):
        is_dated, _ = partial.dates
        span = float(np.ptp(partial.line.x))
        cuts = [date_text(cut, span) if is_dated else f"{cut:.12g}" for cut in sliced.cuts]
        notes.append(f"The rows are cut into slices at {listed(cuts, _MOST_SLICES)}. Each slice is drawn at its mean.")
    if any(not len(piece.density) for piece in sliced.slices):
        notes.append(f"With under {FEWEST_FOR_DENSITY} rows, only the model's curve is drawn.")
    return notes


def densities_chart(
    model: Model,
    *,
    x: str | None = None,
    at: Mapping[str, object] | None = None,
    slices: int | None = None,
    truth: Truth | None = None,
) -> DensitiesChart:
    """Return the outcome's density in slices of one column, beside the normal curve that the model gives it there."""
    count = _USUAL_SLICES if slices is None else whole_number("slices", slices, 1, _MOST_SLICES)
    estimates = model.estimates
    sample = model.require_estimation("a plot of the data").sample
    if estimates.estimator.link != IDENTITY or np.isnan(estimates.sigma):
        raise LeastwiseError("The plot 'densities' is for a linear model with an error variance. Plot the fit.")
    if not estimates.sigma:
        raise LeastwiseError("The fit is perfect, so the outcome has no spread about the line. Plot the fit.")
    set_columns = list(at) if isinstance(at, Mapping) else []
    expanded = expand_stored_products(model, x, *set_columns)
    settings = {} if at is None else at
    partial = partial_residuals(expanded, x, settings, intervals=(), level=None, noise=None, segments=False)
    axis = partial.axis.name
    if partial.groups and slices is not None:
        raise LeastwiseError("Each group has a curve of its own here. Leave out slices.", option="slices")
    if len(partial.groups) > _MOST_GROUPS:
        raise LeastwiseError(
            f"The plot 'densities' has room for {_MOST_GROUPS} groups, and {quoted(axis)} has "
            f"{len(partial.groups):,}. Choose another x, or plot the fit."
        )

    # The points are as measured, so their spread about the line holds any noise in the regressors too.
    sigma = float(np.sqrt(estimates.sigma**2 + estimates.input_noise))
    sliced = residual_slices(sample, partial.exact_marks, sigma, count, len(partial.groups))
    densities = [_sideways_density(piece, partial) for piece in sliced.slices]

    notes = _notes_on_slices(sliced, partial)
    if partial.held:
        notes.append(held_sentence(partial.held))
    notes.append(estimates.estimator.caveats.line)
    outcome = model.summary.outcome
    title = f"The distribution of {outcome}"
    if partial.axis.inputs:
        title += f" by {axis}" if partial.groups else f" at several values of {axis}"
    line = partial.line
    return DensitiesChart(
        title=title,
        x_label=axis,
        y_label=outcome,
        note=" ".join(filter(None, notes)),
        groups=partial.groups,
        dates=partial.dates,
        cloud=partial.cloud,
        curves=[
            Curve("fit", "fitted mean" if partial.groups else "fitted line", line.x, line.y),
            *true_curve(truth, line.x),
        ],
        rules=bound_rules(model, partial),
        densities=[density for density in densities if np.isfinite(density.normal.x).all()],
    )
