"""The charts of one fit against its rows: the fitted line, the added-variable plot and the diagnostic plots."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.diagnostics.statistics.graphical import leverage_scatter, normal_quantiles, residual_scatter
from leastwise.errors import LeastwiseError, choice, counted, listed, quoted
from leastwise.inference.added_variable import added_variable
from leastwise.inference.margins.partial import PartialResiduals, partial_residuals
from leastwise.inference.margins.products import expand_stored_products
from leastwise.model.model import Model
from leastwise.model.results import Summary
from leastwise.options import confidence_level
from leastwise.output.captions import fit_name, on_index_scale, variance_clause
from leastwise.output.numbers import percent
from leastwise.output.plots.records import Band, Curve, ScatterChart
from leastwise.output.sets import irregularity, pieces_of, set_sentence, weak_iv_robust_rows

Truth = Sequence[float] | Callable[[Floats], ArrayLike]  # an intercept and a slope, or a function of x

# The intervals that each choice of `bands` asks for.
_BANDS = {
    "both": ("confidence", "prediction"),
    "confidence": ("confidence",),
    "prediction": ("prediction",),
    "none": (),
}
_BUILT_IN_SLOPE = "A slope here is no fault: this estimator lets residuals go with the regressor."
_ZERO_RULE = ("", 0.0)
_MOST_LISTED_ROWS = 3  # of leverage 1, which is as many as `leverage_scatter` names


def true_curve(truth: Truth | None, x: Floats) -> list[Curve]:
    """Return the line that the user says is true, if there is one."""
    if truth is None:
        return []
    try:
        if callable(truth):
            y = np.broadcast_to(np.asarray(truth(x), dtype=float), x.shape)
        else:
            intercept, slope = np.asarray(truth, dtype=float)
            y = intercept + slope * x
    except (TypeError, ValueError) as error:
        raise LeastwiseError(
            "truth takes an intercept and a slope, or a function of an array of x.", option="truth"
        ) from error
    return [Curve("truth", "true line", x, y)]


def _least_squares_curve(x: Floats, y: Floats | None) -> list[Curve]:
    """Return the line of least squares, if it is to be shown beside another estimator's."""
    return [] if y is None else [Curve("rival", "least squares", x, y)]


def _held_value(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.4g}" if abs(value) < 1e3 else f"{value:.0f}"


def held_sentence(held: Mapping[str, float | str]) -> str:
    """Return the sentence that gives the values at which the other regressors are held."""
    settings = [f"{name} = {_held_value(value)}" for name, value in held.items()]
    return f"At {listed(settings, 4)}; the points are adjusted to match."


def _drawable_intervals(bands: str | bool, summary: Summary) -> tuple[Sequence[str], str]:
    """Return the kinds of interval to draw, and any caution about them.

    Bands are Wald's. They would mislead where weak instruments leave a confidence set that is no interval.
    """
    if isinstance(bands, bool):
        every_band = "confidence" if summary.likelihood else "both"  # Under a link there is none for a new row.
        bands = every_band if bands else "none"
    intervals = _BANDS[choice("bands", bands, list(_BANDS))]
    weak_iv_robust = weak_iv_robust_rows(summary)
    if not intervals or not weak_iv_robust:
        return intervals, ""
    for row in weak_iv_robust:
        if irregularity(row):
            return (), f"No bands, as the confidence set for {row.name} is {irregularity(row)}."
    return intervals, "The bands are Wald's, which need strong instruments."


def _bands_of_line(partial: PartialResiduals) -> list[Band]:
    """Return a band for each interval around the fitted line."""
    bands = []
    for kind, interval in partial.intervals.items():
        share = percent(interval.level)
        if kind == "confidence":
            bands.append(Band("inner", f"{share} for the mean", partial.line.x, interval.low, interval.high))
        else:
            bands.append(Band("outer", f"{share} for a new row", partial.line.x, interval.low, interval.high))
    return bands


def _notes_on_line(partial: PartialResiduals, weights: str | None) -> list[str]:
    """Return what the fitted line and its bands take as given, and where they fail. `weights` names the precisions."""
    notes = [held_sentence(partial.held)] if partial.held else []
    for interval in partial.intervals.values():
        if (np.isnan(interval.low) & ~np.isnan(partial.line.y)).any():
            notes.append("Where an interval is missing, it is not estimable.")
    if partial.extrapolates:
        notes.append("Beyond the points, the line and its bands rest on the model's form alone.")
    if partial.weight is not None and "prediction" in partial.intervals:
        notes.append(f"A new row has {weights} = {partial.weight:.4g}.")
    return notes


def bound_rules(model: Model, partial: PartialResiduals) -> list[tuple[str, float]]:
    """Return a rule at each bound of a truncated outcome. They do not hold for points that have been adjusted."""
    bounds = [] if partial.held else [bound for bound in model.estimates.bounds or () if np.isfinite(bound)]
    return list(zip(("bound", "upper bound"), bounds, strict=False))


def fit_chart(
    model: Model,
    *,
    x: str | None = None,
    at: Mapping[str, object] | None = None,
    bands: str | bool = True,
    level: float | None = None,
    noise: str | None = None,
    segments: bool = False,
    truth: Truth | None = None,
    xlim: Sequence[float] | None = None,
    label: str | None = None,
) -> ScatterChart:
    """Return the fitted line along one column, with its bands, over the partial residuals."""
    estimates = model.estimates
    summary = model.summary
    intervals, caution = _drawable_intervals(bands, summary)
    set_columns = list(at) if isinstance(at, Mapping) else []
    partial = partial_residuals(
        expand_stored_products(model, x, *set_columns),
        x,
        {} if at is None else at,
        intervals=intervals,
        level=level,
        noise=noise,
        segments=segments,
        xlim=xlim,
    )
    line = partial.line

    notes = _notes_on_line(partial, estimates.sampling.weights)
    notes += [estimates.estimator.caveats.line, caution]
    if intervals:
        notes.append(f"{variance_clause(summary)}.")

    usual_label = "fitted mean" if partial.groups or summary.likelihood else "fitted line"
    title = summary.outcome
    if partial.axis.inputs:
        title += f" {'by' if partial.groups else 'against'} {partial.axis.name}"
    return ScatterChart(
        title=title,
        x_label=partial.axis.name,
        y_label=summary.outcome,
        cloud=partial.cloud,
        curves=[
            Curve("fit", str(label or usual_label), line.x, line.y),
            *_least_squares_curve(line.x, partial.least_squares),
            *true_curve(truth, line.x),
        ],
        bands=_bands_of_line(partial),
        rules=bound_rules(model, partial),
        groups=partial.groups,
        dates=partial.dates,
        note=" ".join(filter(None, notes)),
        name=str(label or fit_name(summary)),
        x_limits=None if xlim is None else (line.x[0], line.x[-1]),
    )


def _wedge(label: str, x: Floats, slopes: tuple[float, float]) -> Band:
    """Return the band between two lines through the origin, either of which may be upright."""
    # The origin comes twice, so that an upright line can jump there from one infinity to the other.
    origin = np.clip(0.0, x[0], x[-1])
    places = np.array([x[0], origin, origin, x[-1]])
    sides = np.sign([x[0], x[0], x[-1], x[-1]])
    sides[sides == 0] = 1
    edges = [sides * slope if np.isinf(slope) else places * slope for slope in slopes]
    low, high = np.sort(edges, axis=0)
    return Band("inner", label, places, low, high)


def _other_terms(summary: Summary) -> str:
    """Return the words for what an added-variable plot takes out of both axes."""
    if not summary.absorbed:
        return "the other terms"
    return "the effects and other terms" if len(summary.coefficients) > 1 else "the effects"


def added_variable_chart(model: Model, *, x: str | None = None, level: float | None = None) -> ScatterChart:
    """Return the outcome against one regressor, both net of the others, so that the slope is the coefficient."""
    summary = model.summary if level is None else model.summary_at(confidence_level(level))
    added = added_variable(model, x, summary)
    row = added.coefficient
    line = added.line
    if np.isnan(row.estimate):
        raise LeastwiseError(f"{quoted(row.name)} has no estimate, as terms overlap in part. Choose another with x.")

    pieces = pieces_of(row)
    label = f"{percent(row.level)} for the slope"
    note = "The slope's interval is not estimable." if pieces is None else f"{variance_clause(summary)}."
    if row.conf_set is not None:
        note = f"{set_sentence(row, 'the slope')} {note}"
    return ScatterChart(
        title=f"Added variable: {row.name}",
        x_label=f"{row.name}, net of {_other_terms(summary)}",
        y_label=f"{on_index_scale(summary, summary.outcome)}, net of {_other_terms(summary)}",
        cloud=added.cloud,
        curves=[
            Curve("fit", f"slope {row.estimate:.4g}", line.x, line.y),
            *_least_squares_curve(line.x, added.least_squares),
        ],
        bands=[_wedge(label if index == 0 else "", line.x, piece) for index, piece in enumerate(pieces or ())],
        note=note,
    )


def usual_chart(model: Model) -> ScatterChart:
    """Return the chart of the fit, unless collinear terms leave no way to move its first regressor alone."""
    model.require_estimation("a plot of the data")
    try:
        return fit_chart(model)
    except LeastwiseError:
        return added_variable_chart(model)


def _standardised_name(model: Model) -> str:
    if model.estimates.likelihood_fit:
        return "standardised Pearson residual"
    return "quantile residual" if model.estimates.bounds else "standardised residual"


def _rows_not_shown(model: Model, count: int) -> str:
    """Return the sentence on the rows that have no standardised residual, if there are any."""
    if not count:
        return ""
    cause = "of leverage 1" if model.estimates.has_leverages else "on a bound"
    return f"Not shown: {counted(count, 'row')} {cause}."


def _chart_of_residuals(model: Model, x: str | None, y_label: str, *, is_spread: bool) -> ScatterChart:
    """Return the residuals, or with `is_spread` the roots of their sizes, against a column or else the fit."""
    residuals = residual_scatter(model, x, is_spread)
    outcome = on_index_scale(model.summary, model.summary.outcome)
    fit_label = f"{outcome} as fitted from the instruments" if residuals.projected else f"fitted {outcome}"
    may_slope = model.estimates.estimator.structural and not is_spread and not residuals.projected
    trend = residuals.trend
    return ScatterChart(
        title="Scale and location" if is_spread else f"Residuals against {residuals.against or 'the fit'}",
        x_label=residuals.against or fit_label,
        y_label=y_label,
        cloud=residuals.scatter.cloud,
        curves=[Curve("trend", "local mean", trend.x, trend.y)] if trend else [],
        rules=[] if is_spread else [_ZERO_RULE],
        dates=(residuals.dates, False),
        note=_BUILT_IN_SLOPE if may_slope else _rows_not_shown(model, residuals.lost),
    )


def residual_chart(model: Model, *, x: str | None = None) -> ScatterChart:
    """Return the residuals against a column, or else against the fitted values."""
    estimates = model.estimates
    if estimates.bounds:
        y_label = "quantile residual"
    elif estimates.likelihood_fit:
        y_label = "Pearson residual"
    elif estimates.sampling.weights or estimates.skedastic:
        y_label = "weighted residual"
    else:
        y_label = "residual"
    return _chart_of_residuals(model, x, y_label, is_spread=False)


def _refuse_under_a_link(model: Model, assumption: str) -> None:
    """Refuse a plot that checks an assumption which only a linear model makes."""
    estimator = model.estimates.estimator
    if not estimator.link.is_identity:
        raise LeastwiseError(
            f"This plot looks for {assumption}, which {estimator.name} does not assume. Plot the residuals.",
            option="kind",
        )


def scale_location_chart(model: Model, *, x: str | None = None) -> ScatterChart:
    """Return the root of each standardised residual's size, whose trend shows unequal variances."""
    _refuse_under_a_link(model, "equal variances")
    return _chart_of_residuals(model, x, f"√|{_standardised_name(model)}|", is_spread=True)


def qq_chart(model: Model) -> ScatterChart:
    """Return the standardised residuals against the quantiles of the normal distribution."""
    _refuse_under_a_link(model, "normal errors")
    quantiles = normal_quantiles(model)
    ends = quantiles.points.x[[0, -1]]
    band = Band("inner", "95% for each point, if errors are normal", quantiles.scores, quantiles.low, quantiles.high)
    return ScatterChart(
        title="Normal Q-Q",
        x_label="normal quantile",
        y_label=_standardised_name(model),
        cloud=quantiles.points,
        curves=[Curve("guide", "", ends, ends)],
        bands=[band],
        note=_rows_not_shown(model, quantiles.lost),
    )


def influence_chart(model: Model, *, names: int = 5) -> ScatterChart:
    """Return the standardised residuals against leverage, naming the `names` rows of largest Cook's distance."""
    influence = leverage_scatter(model, names)
    notes = ["Named: the rows with the largest Cook's distance."] if names else []
    if influence.lost:
        rows = f"{influence.first_lost} and more" if influence.lost > _MOST_LISTED_ROWS else influence.first_lost
        notes.append(f"Not shown: {counted(influence.lost, 'row')} of leverage 1 ({rows}).")
    contour = influence.contour
    return ScatterChart(
        title="Influence",
        x_label="leverage",
        y_label="standardised weighted residual" if model.summary.sampling_weights else _standardised_name(model),
        cloud=influence.scatter.cloud,
        curves=[Curve("guide", f"Cook's distance {influence.distance}", contour.x, contour.y)],
        rules=[_ZERO_RULE],
        named=influence.scatter.named,
        note=" ".join(notes),
    )


def diagnostic_charts(model: Model) -> list[ScatterChart]:
    """Return those of the four diagnostic charts that apply to the estimator."""
    charts = [residual_chart(model)]
    if model.estimates.link.is_identity:
        charts += [scale_location_chart(model), qq_chart(model)]
    if model.estimates.has_leverages:
        charts.append(influence_chart(model))
    return charts
