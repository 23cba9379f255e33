"""The kinds of plot, and their options. Matplotlib is imported when one is drawn."""

from collections.abc import Callable, Iterable, Mapping, Sequence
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
from leastwise.output.plots.binned_chart import binned_chart
from leastwise.output.plots.charts import Truth
from leastwise.output.plots.density_chart import densities_chart
from leastwise.output.plots.estimate_charts import coefficient_chart
from leastwise.output.plots.event_chart import event_chart
from leastwise.output.plots.records import Chart, ScatterChart
from leastwise.output.side_by_side import Models
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A function from a model, and from the options that are its keywords, to a chart or to several panels.
ChartMaker = Callable[..., Chart | list[ScatterChart]]

KINDS: Mapping[str, ChartMaker] = {
    "fit": charts.fit_chart,
    "binned": binned_chart,
    "densities": densities_chart,
    "added-variable": charts.added_variable_chart,
    "residuals": charts.residual_chart,
    "scale-location": charts.scale_location_chart,
    "qq": charts.qq_chart,
    "influence": charts.influence_chart,
    "diagnostics": charts.diagnostic_charts,
    "coefficients": coefficient_chart,
    "event": event_chart,
}
_OPTIONS = {
    kind: [name for name, parameter in signature(make).parameters.items() if parameter.kind == parameter.KEYWORD_ONLY]
    for kind, make in KINDS.items()
}
_OPTIONS_WITH_BY = {"x", "at", "level"}


def kind_of(kind: object, options: Iterable[str]) -> str:
    """Return the kind's own spelling, once it is known that none of these options belongs only to other kinds."""
    if str(kind).casefold().endswith((".png", ".svg", ".pdf")):
        raise LeastwiseError(
            f"The first argument is the kind of plot. To save it, give path={quoted(kind)}.", option="kind"
        )
    name = "fit" if kind is None else choice("kind", str(kind).replace("_", "-"), list(KINDS))
    for option in options:
        owners = [quoted(other) for other, known in _OPTIONS.items() if option in known]
        if owners and option not in options_of(name):
            raise LeastwiseError(
                f"The plot {quoted(name)} has no option {option}. It belongs to {listed(owners)}.", option=option
            )
    return name


def options_of(kind: str) -> list[str]:
    """Return the names of the options that belong to one kind of plot, beside its title and its axes' labels."""
    return [*_OPTIONS[kind], "by"] if kind == "fit" else _OPTIONS[kind]


def _given(**options: object) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def _usual_kind(model: Model, x: str | None) -> str:
    """Return the kind of plot that a model gets when none is named."""
    if model.study and x is None:
        return "event"
    return "added-variable" if model.estimates.absorbed else "fit"


def _make_and_draw(
    make: ChartMaker, models: Models, texts: Mapping[str, str], ax: "Axes | None", path: PathLike | None
) -> "Figure":
    """Return the figure of the chart that `make` gives for the models, and save it if there is a path."""
    from leastwise.output.plots import draw, style

    if path is not None:
        style.format_of(path)  # A bad name is refused before the passes over the rows.
    with serial_blas():
        chart = make(models)
    return draw.picture(chart, texts, ax, path)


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
    slices: int | None = None,
    bins: int | None = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    cumulative: bool = False,
    data: object = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: "Axes | None" = None,
    path: PathLike | None = None,
) -> "Figure":
    """Draw on `ax` or on a new figure, and save it to `path` if given. An option left at None is the kind's default."""
    options = _given(
        x=x,
        at=at,
        bands=bands,
        level=level,
        noise=noise,
        segments=segments or None,
        truth=truth,
        xlim=xlim,
        label=label,
        names=names,
        slices=slices,
        bins=bins,
        data=data,
        keep=keep,
        drop=drop,
        order=order,
        labels=labels,
        cumulative=cumulative or None,
    )
    texts = captions(title, xlabel, ylabel)
    if by is not None and kind_of(kind, options) == "binned":
        options["by"] = by
    elif by is not None:
        from leastwise.output.plots.margin_plots import fit_by_group

        if kind_of(kind, options) != "fit" or options.keys() - _OPTIONS_WITH_BY:
            raise LeastwiseError("by belongs to the plot 'binned', and to 'fit' with x, at and level alone.")
        with serial_blas():
            expanded = expand_stored_products(model, x, by, *(at or ()))
        return _make_and_draw(partial(fit_by_group, by=by, **options), expanded, texts, ax, path)

    name = kind_of(kind or _usual_kind(model, x), options)
    if name == "diagnostics" and _given(ax=ax, xlabel=xlabel, ylabel=ylabel):
        raise LeastwiseError(
            "The plot 'diagnostics' has several panels: it takes no ax or axis label. Draw each alone."
        )
    if kind is None and name != "event" and not options:
        return _make_and_draw(charts.usual_chart, model, texts, ax, path)
    return _make_and_draw(partial(KINDS[name], **options), model, texts, ax, path)


def plot_coefficients(
    models: Models,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
    cumulative: bool = False,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: "Axes | None" = None,
    path: PathLike | None = None,
) -> "Figure":
    """Draw the estimates and intervals of several models."""
    make = partial(
        coefficient_chart, keep=keep, drop=drop, order=order, labels=labels, level=level, cumulative=bool(cumulative)
    )
    return _make_and_draw(make, models, captions(title, xlabel, ylabel), ax, path)
