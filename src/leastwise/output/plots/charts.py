"""What a picture shows, as numbers and plain text. A chart's size does not grow with the data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.design.design import INTERCEPT
from leastwise.diagnostics.statistics.graphical import leverage_scatter, normal_quantiles, residual_scatter
from leastwise.errors import LeastwiseError, choice, counted, listed, quoted
from leastwise.inference.margins.partial import added_variable, partial_residuals
from leastwise.inference.margins.products import expand_stored_products
from leastwise.inference.scatter import Density, Named, Points
from leastwise.model.model import Model
from leastwise.model.results import Contrast
from leastwise.options import Names, confidence_level
from leastwise.output.captions import variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.numbers import percent
from leastwise.output.sets import oddity, pieces_of, set_sentence, weak_iv_robust_rows
from leastwise.output.side_by_side import Models, Terms, headed

Truth = Sequence[float] | Callable[[Floats], ArrayLike]
MOST_TERMS = 200
_BANDS = {
    "both": ("confidence", "prediction"),
    "confidence": ("confidence",),
    "prediction": ("prediction",),
    "none": (),
}
_BUILT_IN_SLOPE = "A slope here is no fault: this estimator lets residuals go with the regressor."


class Curve(NamedTuple):
    role: Literal["fit", "trend", "truth", "rival", "guide"]
    label: str
    x: Floats
    y: Floats


class Band(NamedTuple):
    role: Literal["inner", "outer"]
    label: str
    x: Floats
    low: Floats  # an infinite end runs to the edge of the picture
    high: Floats


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x_label: str
    y_label: str
    cloud: Points | Density
    curves: Sequence[Curve] = ()
    bands: Sequence[Band] = ()
    rules: Sequence[tuple[str, float]] = ()  # horizontal lines, with a label or none
    named: Sequence[Named] = ()
    groups: Sequence[str] = ()  # where x counts groups, whose curves and bands are then marks and bars
    dates: tuple[bool, bool] = (False, False)  # whether x, and whether y, counts days since 1970
    note: str = ""
    name: str = ""  # of a fit, which another may join on the same axes
    x_limits: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Forest:
    """Coefficients with their intervals."""

    title: str
    terms: Mapping[str, str]  # and their labels
    models: Mapping[str, Mapping[str, Contrast]]
    x_label: str
    note: str = ""
    y_label: str = ""
    zero: bool = True  # whether to draw a rule there


def _true_curve(truth: Truth | None, x: Floats) -> list[Curve]:
    if truth is None:
        return []
    try:
        if callable(truth):
            y = np.broadcast_to(np.asarray(truth(x), dtype=float), x.shape)
        else:
            intercept, slope = np.asarray(truth, dtype=float)
            y = intercept + slope * x
    except (TypeError, ValueError) as error:
        raise LeastwiseError("truth takes an intercept and a slope, or a function of an array of x.") from error
    return [Curve("truth", "true line", x, y)]


def _rival(x: Floats, y: Floats | None) -> list[Curve]:
    return [] if y is None else [Curve("rival", "least squares", x, y)]


def held_text(name: str, value: float | str) -> str:
    return f"{name} = {value if isinstance(value, str) else format(value, '.4g' if abs(value) < 1e3 else '.0f')}"


def fit_chart(
    model: Model,
    *,
    x: str | None = None,
    at: Mapping[str, object] | None = None,
    bands: str | bool = "both",
    level: float | None = None,
    noise: str | None = None,
    segments: bool = False,
    truth: Truth | None = None,
    xlim: Sequence[float] | None = None,
    label: str | None = None,
) -> Chart:
    if isinstance(bands, bool):
        bands = "both" if bands else "none"
    intervals: Sequence[str] = _BANDS[choice("bands", bands, [*_BANDS])]
    caution = ""
    if intervals and (weak_iv_robust := weak_iv_robust_rows(model.summary)):
        caution = "The bands are Wald's, which need strong instruments."
        if odd := next(filter(oddity, weak_iv_robust), None):
            intervals, caution = (), f"No bands, as the confidence set for {odd.name} is {oddity(odd)}."
    found = partial_residuals(
        expand_stored_products(model, x, *(at if isinstance(at, Mapping) else ())),
        x,
        {} if at is None else at,
        intervals=intervals,
        level=level,
        noise=noise,
        segments=segments,
        xlim=xlim,
    )
    estimates, outcome, line = model.estimates, model.summary.outcome, found.line
    shown, notes = [], []
    if found.held:
        notes.append(
            f"At {listed(map(held_text, found.held, found.held.values()), 4)}; the points are adjusted to match."
        )
    for kind, interval in found.intervals.items():
        inner = kind == "confidence"
        words = f"{percent(interval.level)} for {'the mean' if inner else 'a new row'}"
        shown.append(Band("inner" if inner else "outer", words, line.x, interval.low, interval.high))
        if (np.isnan(interval.low) & ~np.isnan(line.y)).any():
            notes.append("Where an interval is missing, it is not estimable.")
    if found.extrapolates:
        notes.append("Beyond the points, the line and its bands rest on the model's form alone.")
    if found.weight is not None and "prediction" in intervals:
        notes.append(f"A new row has {estimates.sampling.weights} = {found.weight:.4g}.")
    notes += [estimates.estimator.caveats.line, caution, f"{variance_clause(model.summary)}." if intervals else ""]
    bounds = [bound for bound in estimates.bounds or () if np.isfinite(bound) and not found.held]
    fitted = Curve("fit", str(label or ("fitted mean" if found.groups else "fitted line")), line.x, line.y)
    return Chart(
        f"{outcome} {'by' if found.groups else 'against'} {found.axis.name}" if found.axis.inputs else outcome,
        found.axis.name,
        outcome,
        found.cloud,
        curves=[fitted, *_rival(line.x, found.least_squares), *_true_curve(truth, line.x)],
        bands=shown,
        rules=list(zip(("bound", "upper bound"), bounds, strict=False)),
        groups=found.groups,
        dates=found.dates,
        note=" ".join(filter(None, notes)),
        name=str(label or ", where ".join(filter(None, [model.summary.formula, model.summary.where]))),
        x_limits=(line.x[0], line.x[-1]) if xlim is not None else None,
    )


def _wedge(label: str, x: Floats, slopes: tuple[float, float]) -> Band:
    """Between two lines through the origin, either of which may be upright."""
    places = np.array([x[0], *[np.clip(0.0, x[0], x[-1])] * 2, x[-1]])
    sides = np.sign(places[[0, 0, -1, -1]])
    low, high = np.sort([np.where(sides, sides, 1) * s if np.isinf(s) else places * s for s in slopes], axis=0)
    return Band("inner", label, places, low, high)


def added_variable_chart(model: Model, *, x: str | None = None, level: float | None = None) -> Chart:
    summary = model.summary if level is None else model.summary_at(confidence_level(level))
    found = added_variable(model, x, summary)
    row, line = found.coefficient, found.line
    if np.isnan(row.estimate):
        raise LeastwiseError(f"{quoted(row.name)} has no estimate, as terms overlap in part. Choose another with x.")
    label, pieces = f"{percent(row.level)} for the slope", pieces_of(row)
    note = "The slope's interval is not estimable." if pieces is None else f"{variance_clause(summary)}."
    others = (
        "the effects" + " and other terms" * (len(summary.coefficients) > 1) if summary.absorbed else "the other terms"
    )
    return Chart(
        f"Added variable: {row.name}",
        f"{row.name}, net of {others}",
        f"{summary.outcome}, net of {others}",
        found.cloud,
        curves=[Curve("fit", f"slope {row.estimate:.4g}", line.x, line.y), *_rival(line.x, found.least_squares)],
        bands=[_wedge("" if index else label, line.x, piece) for index, piece in enumerate(pieces or ())],
        note=f"{set_sentence(row, 'the slope')} {note}" if row.conf_set is not None else note,
    )


def usual_chart(model: Model) -> Chart:
    """The fit, unless collinear terms leave no way to move its first regressor alone."""
    model.rows("a plot of the data")
    try:
        return fit_chart(model)
    except LeastwiseError:
        return added_variable_chart(model)


def _standardised(model: Model) -> str:
    return "quantile residual" if model.estimates.bounds else "standardised residual"


def _left_out(model: Model, lost: int) -> str:
    why = "of leverage 1" if model.estimates.least_squares else "on a bound"
    return f"Not shown: {counted(lost, 'row')} {why}." if lost else ""


def _residuals(model: Model, x: str | None, spread: bool, y_label: str) -> Chart:
    found, outcome = residual_scatter(model, x, spread), model.summary.outcome
    fit = f"{outcome} as fitted from the instruments" if found.projected else f"fitted {outcome}"
    sloping = model.estimates.estimator.structural and not (spread or found.projected)
    return Chart(
        "Scale and location" if spread else f"Residuals against {found.against or 'the fit'}",
        found.against or fit,
        y_label,
        found.scatter.cloud,
        curves=[Curve("trend", "local mean", found.trend.x, found.trend.y)] if found.trend else [],
        rules=[] if spread else [("", 0.0)],
        dates=(found.dates, False),
        note=_BUILT_IN_SLOPE if sloping else _left_out(model, found.lost),
    )


def residual_chart(model: Model, *, x: str | None = None) -> Chart:
    estimates = model.estimates
    plain = "weighted residual" if estimates.sampling.weights or estimates.skedastic else "residual"
    return _residuals(model, x, False, "quantile residual" if estimates.bounds else plain)


def scale_location_chart(model: Model, *, x: str | None = None) -> Chart:
    return _residuals(model, x, True, f"√|{_standardised(model)}|")


def qq_chart(model: Model) -> Chart:
    found = normal_quantiles(model)
    ends = found.points.x[[0, -1]]
    return Chart(
        "Normal Q-Q",
        "normal quantile",
        _standardised(model),
        found.points,
        curves=[Curve("guide", "", ends, ends)],
        bands=[Band("inner", "95% for each point, if errors are normal", found.scores, found.low, found.high)],
        note=_left_out(model, found.lost),
    )


def influence_chart(model: Model, *, names: int = 5) -> Chart:
    found = leverage_scatter(model, names)
    notes = ["Named: the rows with the largest Cook's distance."] if names else []
    if found.lost:
        rows = f"{found.first_lost} and more" if found.lost > 3 else found.first_lost
        notes.append(f"Not shown: {counted(found.lost, 'row')} of leverage 1 ({rows}).")
    return Chart(
        "Influence",
        "leverage",
        "standardised weighted residual" if model.summary.sampling_weights else _standardised(model),
        found.scatter.cloud,
        curves=[Curve("guide", f"Cook's distance {found.distance}", found.contour.x, found.contour.y)],
        rules=[("", 0.0)],
        named=found.scatter.named,
        note=" ".join(notes),
    )


def diagnostic_charts(model: Model) -> list[Chart]:
    charts = [residual_chart(model), scale_location_chart(model), qq_chart(model)]
    return [*charts, influence_chart(model)] if model.estimates.least_squares else charts


def _gaps(rows: Sequence[Contrast], labels: Mapping[str, str]) -> Iterator[str]:
    """What a reader would not guess from the marks."""
    if weak_iv_robust := dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.wald):
        yield f"Intervals for {listed(weak_iv_robust, 3)} hold under weak instruments, and are not Wald's"
    if "unbounded" in map(oddity, rows):
        yield "An arrow has no end"
    if any(pieces_of(row) is None for row in rows):
        what = "an estimate or its interval" if np.isnan([row.estimate for row in rows]).any() else "an interval"
        yield f"Where {what} is missing, it is not estimable"
    if empty := dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.conf_set == ()):
        yield f"The set for {listed(empty, 3)} is empty"


def coefficient_chart(
    models: Models,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
) -> Forest:
    columns = headed(models)
    fits = list(columns.values())
    share, names = fits[0].level if level is None else confidence_level(level), checked_labels(labels, fits)
    every = Terms.of(fits)
    summaries = {heading: every.aligned(model.summary_at(share)) for heading, model in columns.items()}
    terms = every.shown(keep, drop, order)
    terms = [term for term in terms if any(term in summary.coefficients for summary in summaries.values())]
    if keep is None and len(terms) > 1:  # The intercept is on another scale, and would flatten the rest.
        terms = [term for term in terms if term != INTERCEPT]
    if not 0 < len(terms) <= MOST_TERMS:
        raise LeastwiseError(f"A plot shows 1 to {MOST_TERMS} estimated terms, not {len(terms):,}. Choose with keep.")
    variances: dict[str, list[str]] = {}
    for heading, summary in summaries.items():
        variances.setdefault(variance_clause(summary), []).append(heading)
    rows = {heading: summary.coefficients for heading, summary in summaries.items()}
    # A long caption is cut short, so what keeps the marks from misleading comes first.
    notes = [*_gaps([found[term] for found in rows.values() for term in terms if term in found], names)]
    notes += [f"{', '.join(which)}: {text}" if len(variances) > 1 else text for text, which in variances.items()]
    outcomes = dict.fromkeys(names.get(summary.outcome, summary.outcome) for summary in summaries.values())
    return Forest(
        f"Coefficients for {listed(outcomes, 3)}",
        {term: names.get(term, term) for term in terms},
        rows,
        f"estimate and {percent(share)} interval",
        ". ".join(notes) + ".",
    )
