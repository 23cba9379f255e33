"""The kinds of plot, and their options. Matplotlib is imported when one is drawn."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError, choice, listed, quoted
from leastwise.execution.threads import serial_blas
from leastwise.inference.margins.products import expand_stored_products
from leastwise.model.model import Model
from leastwise.model.results import captions
from leastwise.options import Names
from leastwise.output.labels import LabelOption
from leastwise.output.plots import charts
from leastwise.output.plots.charts import Chart, Forest, Truth
from leastwise.output.plots.event_chart import EventChart, event_chart
from leastwise.output.side_by_side import Models
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KINDS: Mapping[str, Callable[..., Chart | EventChart | Forest | list[Chart]]] = {
    "fit": charts.fit_chart,
    "added-variable": charts.added_variable_chart,
    "residuals": charts.residual_chart,
    "scale-location": charts.scale_location_chart,
    "qq": charts.qq_chart,
    "influence": charts.influence_chart,
    "diagnostics": charts.diagnostic_charts,
    "coefficients": charts.coefficient_chart,
    "event": event_chart,
}
_OPTIONS = {kind: list(signature(function).parameters)[1:] for kind, function in KINDS.items()}


def kind_of(kind: object, options: Iterable[str]) -> str:
    """The kind's own spelling, once it is known that none of these options belongs only to other kinds."""
    name = "fit" if kind is None else choice("kind", str(kind).replace("_", "-"), [*KINDS])
    for option in options:
        owners = [quoted(other) for other, known in _OPTIONS.items() if option in known]
        if owners and option not in _OPTIONS[name]:
            raise LeastwiseError(f"The plot {quoted(name)} has no option {option}. It belongs to {listed(owners)}.")
    return name


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _figure(
    make: Callable[..., Chart | EventChart | Forest | list[Chart]],
    models: Models,
    texts: Mapping[str, str],
    ax: "Axes | None",
    path: PathLike | None,
) -> "Figure":
    from leastwise.output.plots import draw, style

    if path is not None:
        style.format_of(path)
    with serial_blas():
        chart = make(models)
    if isinstance(chart, list):
        return style.handed_over(draw.draw_panels(chart, texts.get("title")), path)
    return style.handed_over(draw.draw(replace(chart, **texts), ax), path)  # type: ignore[arg-type]


def plot(
    model: Model,
    kind: str | None = None,
    *,
    x: str | None = None,
    by: str | None = None,
    at: Mapping[str, object] | None = None,
    bands: str | bool | None = None,
    level: float | None = None,
    noise: str | None = None,
    segments: bool = False,
    truth: Truth | None = None,
    xlim: Sequence[float] | None = None,
    label: str | None = None,
    names: int | None = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: "Axes | None" = None,
    path: PathLike | None = None,
) -> "Figure":
    """Draw on `ax` or on a new figure, and save it to `path` if given. An option left at None is the kind's default."""
    options = _given(x=x, at=at, bands=bands, level=level, noise=noise, segments=segments or None, truth=truth)
    options |= _given(xlim=xlim, label=label, names=names, keep=keep, drop=drop, order=order, labels=labels)
    if by is not None:
        from leastwise.output.plots import margin_plots

        if kind_of(kind, options) != "fit" or options.keys() - {"x", "at", "level"}:
            raise LeastwiseError("by belongs to the plot 'fit', where it goes with x, at and level alone.")
        with serial_blas():
            chart = margin_plots.fit_by_group(expand_stored_products(model, x, by, *(at or ())), by, **options)
        return margin_plots.figure_of(chart, captions(title, xlabel, ylabel), ax, path)
    if kind is None and model.study and x is None:
        kind = "event"
    name = kind_of(kind or ("added-variable" if model.estimates.absorbed else None), options)
    if name == "diagnostics" and _given(ax=ax, xlabel=xlabel, ylabel=ylabel):
        raise LeastwiseError(
            "The plot 'diagnostics' has several panels: it takes no ax or axis label. Draw each alone."
        )
    make = charts.usual_chart if kind is None and not options else partial(KINDS[name], **options)
    return _figure(make, model, captions(title, xlabel, ylabel), ax, path)


def plot_coefficients(
    models: Models,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: "Axes | None" = None,
    path: PathLike | None = None,
) -> "Figure":
    """The estimates and intervals of several models."""
    make = partial(charts.coefficient_chart, keep=keep, drop=drop, order=order, labels=labels, level=level)
    return _figure(make, models, captions(title, xlabel, ylabel), ax, path)
