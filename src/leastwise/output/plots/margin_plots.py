"""A line and a band for each group: of the fit, or of its slopes and means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from numbers import Real
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.inference.margins.fitted_values import as_days, is_date
from leastwise.inference.margins.partial import partial_residuals
from leastwise.inference.margins.settings import levels_of
from leastwise.inference.scatter import Points
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.output.captions import variance_clause
from leastwise.output.numbers import percent
from leastwise.output.plots import draw, style
from leastwise.output.plots.charts import MOST_TERMS, Forest, held_text
from leastwise.output.text.summary import margin_keys, margin_name
from leastwise.writing import PathLike

_MARKED = 12  # points of a line, up to which each is marked


class Strand(NamedTuple):
    x: Floats
    y: Floats
    low: Floats
    high: Floats
    points: Points | None = None


@dataclass(frozen=True, eq=False)
class Strands:
    title: str
    x_label: str
    y_label: str
    strands: Mapping[str, Strand]
    note: str
    zero: bool = False  # whether to draw a rule there
    groups: Sequence[str] = ()  # where x counts groups
    dates: bool = False


def _strands(ax: Axes, chart: Strands, alone: bool) -> None:
    if chart.zero:
        ax.axhline(0, color=style.INK, linewidth=0.8)
    looks = zip(chart.strands.items(), cycle(style.PALETTE), cycle(style.MARKERS), strict=False)
    for index, ((label, (x, y, low, high, points)), colour, marker) in enumerate(looks):
        if points is not None:
            ax.scatter(
                points.x, points.y, 12, colour, marker=marker, alpha=0.35, linewidths=0, rasterized=len(points.x) > 1000
            )
        if chart.groups:
            x = x + 0.5 * ((index + 0.5) / len(chart.strands) - 0.5)
            ax.vlines(x, low, high, colour)
        else:
            ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        look = (marker if len(x) <= _MARKED or chart.groups else "") + ("" if chart.groups else "-")
        ax.plot(x, y, look, color=colour, markersize=5, label=style.literal(label, 40, 1))
    draw.finish(ax, chart.title, chart.x_label, chart.y_label, chart.note, alone, chart.groups, (chart.dates, False))


def figure_of(chart: Strands | Forest, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    chart = replace(chart, **texts)  # type: ignore[arg-type]
    if isinstance(chart, Forest):
        return style.handed_over(draw.draw(chart, ax), path)
    with style.drawing(ax) as axes:
        _strands(axes, chart, ax is None)
    return style.handed_over(style.figure_of(axes), path)


def fit_by_group(
    model: Model, by: str, *, x: str | None = None, at: Mapping[str, object] | None = None, level: float | None = None
) -> Strands:
    (by, levels), strands = levels_of(model, by), {}
    if len(levels) > len(style.PALETTE):
        raise LeastwiseError(
            f"A plot tells up to {len(style.PALETTE)} groups apart, and {quoted(by)} has {len(levels):,}."
        )
    for value in levels:
        found = partial_residuals(
            model,
            x,
            {**(at or {}), by: value},
            intervals=["confidence"],
            level=level,
            noise=None,
            segments=False,
            only=by,
        )
        band, points = found.intervals["confidence"], found.cloud if isinstance(found.cloud, Points) else None
        strands[f"{by} = {value}"] = Strand(found.line.x, found.line.y, band.low, band.high, points)
    held = [held_text(name, value) for name, value in found.held.items() if name != by]
    note = f"At {listed(held, 4)}; the points are adjusted to match. " if held else ""
    note += f"{percent(band.level)} for the mean; {variance_clause(model.summary)}."
    outcome, axis = model.summary.outcome, found.axis.name
    return Strands(
        f"{outcome} against {axis}, by {by}", axis, outcome, strands, note, groups=found.groups, dates=found.dates[0]
    )


def _along(rows: Sequence[Margin]) -> str | None:
    """The first number or date in `at` that takes several values."""
    for name, value in rows[0].at.items():
        if (isinstance(value, Real) or is_date(value)) and len({row.at[name] for row in rows}) > 1:
            return name
    return None


def _lines(rows: Sequence[Margin], along: str, several_terms: bool) -> dict[str, Strand]:
    points: dict[str, list[tuple[float, ...]]] = {}
    for row in rows:
        at = dict(row.at)
        value, found = at.pop(along), row.contrast
        label = margin_name(row._replace(term=row.term if several_terms else None, at=at), whole="")
        x = as_days(along, value) if isinstance(value, str) else value
        points.setdefault(label, []).append((x, found.estimate, found.conf_low, found.conf_high))
    return {label: Strand(*np.array(sorted(own)).T) for label, own in points.items()}


def _chart(margins: Margins) -> Strands | Forest:
    rows, slopes = margins.rows, margins.kind == "slopes"
    what, level = "slope" if slopes else "prediction", percent(rows[0].contrast.level)
    title = f"Average {what}s of {margins.outcome}{margin_keys(rows[0])}"
    terms = {row.term for row in rows} - {None}
    if (along := _along(rows)) and len(lines := _lines(rows, along, len(terms) > 1)) <= len(style.PALETTE):
        label = f"average {what}" + (f" in {rows[0].term}" if len(terms) == 1 else "")
        note = f"{level} intervals; {margins.variance}."
        return Strands(title, along, label, lines, note, zero=slopes, dates=is_date(rows[0].at[along]))
    if len(rows) > MOST_TERMS:
        raise LeastwiseError(f"A plot shows up to {MOST_TERMS} estimates, not {len(rows):,}. Ask for fewer.")
    shown = {margin_name(row): row.contrast for row in rows}
    label = f"average {what} and {level} interval"
    return Forest(title, {name: name for name in shown}, {"": shown}, label, f"{margins.variance}.", zero=slopes)


def plot_margins(margins: Margins, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    return figure_of(_chart(margins), texts, ax, path)
